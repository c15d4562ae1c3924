"""`luckproof label RUN`: write a sheet of a judge's calls to label, or take a filled one in."""

import argparse

from luckproof.cli import Command, user_path
from luckproof.errors import InputError


def add_arguments(parser: Command) -> None:
    parser.path("record", "RUN", "a finished run's folder")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument(
        "--out", type=user_path, metavar="FILE", help="write the sheet: .csv, or .html for a page"
    )
    way.add_argument("--from", dest="filled", type=user_path, metavar="FILE", help="take in a filled sheet")
    parser.value(
        "--by", "NAME", "who labelled it, unless the sheet says; the record will show this name", default=""
    )
    parser.flag("--model", "the labels are a model's")
    parser.flag("--replace", "take it in although that labeller has an earlier sheet")
    parser.flag("--with-gaps", "take it in although it lacks some labels")
    parser.value("--measure", "NAME", "without `validate` in the plan: the judge's measure")
    parser.value("--per-cell", "N", "without it: labels in each cell (default 25)", type=int)


def run(arguments: argparse.Namespace) -> int:
    from luckproof.pipeline.results import closing_lines
    from luckproof.tasks.publishing.labelling import take_sheet, write_sheet

    if arguments.per_cell is not None and arguments.per_cell < 2:
        raise InputError("give 2 or more.", "--per-cell")
    if arguments.out:
        count = write_sheet(arguments.record, arguments.out, arguments.measure, arguments.per_cell)
        filled = f"{arguments.out} --by NAME" if arguments.out.suffix.lower() == ".csv" else "DOWNLOAD.csv"
        print(f"Wrote {count:,} calls to {arguments.out}. Label them without looking at the report. Then:")
        print(f"  luckproof label {arguments.record} --from {filled}")
        return 0
    labelled, sheet = take_sheet(
        arguments.record,
        arguments.filled,
        arguments.by,
        arguments.model,
        arguments.replace,
        arguments.with_gaps,
    )
    given = sum(label is not None for label in sheet.labels.values())
    print(f"The record holds this sheet by {sheet.by}, with {given} of {len(sheet.labels)} labels.")
    print("\n".join(closing_lines(labelled)))
    return 0
