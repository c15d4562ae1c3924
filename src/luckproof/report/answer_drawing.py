from luckproof.report.first_screen import Bar, Bars

__all__ = ["Bar", "Bars"]
