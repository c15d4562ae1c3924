"""Moved to reanalyse.py."""

from luckproof.tasks.publishing.reanalyse import redraw

__all__ = ["redraw"]
