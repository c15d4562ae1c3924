from luckproof.report.facts import Arm, Comparison, Disagreement, Imported

__all__ = ["Arm", "Comparison", "Disagreement", "Imported"]
