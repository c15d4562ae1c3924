from luckproof.report.hypotheses import scope

__all__ = ["scope"]
