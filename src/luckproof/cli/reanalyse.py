"""`luckproof reanalyse RECORD --out DIR`: a record's replies under another plan, parser or measures."""

import argparse

from luckproof.cli import Command
from luckproof.protocol.text import one_line


def add_arguments(parser: Command) -> None:
    parser.record()
    parser.path("--plan", "FILE", "an analysis plan (default: the record's own)")
    parser.path("--measures", "FILE", "more measures, as STAGE: {NAME: EXPRESSION}")
    parser.flag("--newest-parser", "read the replies again with it")
    parser.path("--out", "DIR", "a folder for the results", required=True)


def run(arguments: argparse.Namespace) -> int:
    from luckproof.report.first_screen import first_screen
    from luckproof.tasks.publishing.reanalyse import CHANGED, reanalyse

    found = reanalyse(
        arguments.record, arguments.out, arguments.plan, arguments.measures, arguments.newest_parser
    )
    print(*map(one_line, first_screen(found).lines), sep="\n")
    print(f"\nReport:    {arguments.out / 'report.html'}\nEstimates: {arguments.out / 'estimates.csv'}")
    if found.results.coefficients:
        print(f"Models:    {arguments.out / 'coefficients.csv'}")
    if arguments.newest_parser:
        print(f"Readings:  {arguments.out / CHANGED}")
    return 0
