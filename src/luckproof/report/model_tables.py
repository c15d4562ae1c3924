from luckproof.report.paper import describe_models

__all__ = ["describe_models"]
