"""`luckproof report RECORD --out FILE`: verify a record, and draw its report afresh."""

import argparse

from luckproof.cli import Command


def add_arguments(parser: Command) -> None:
    parser.record()
    parser.path("--out", "FILE", "the page to write", required=True)


def run(arguments: argparse.Namespace) -> int:
    from luckproof.tasks.publishing.reanalyse import redraw

    redraw(arguments.record, arguments.out)
    print(f"The record verifies. Its report, drawn from what was computed again: {arguments.out}")
    return 0
