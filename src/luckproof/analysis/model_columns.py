"""These names are now in results.py."""

from luckproof.analysis.results import MODEL_TABLES, Results, model_paths

stored_tables = Results.tables
__all__ = ["MODEL_TABLES", "model_paths", "stored_tables"]
