"""`luckproof compare A B`: two records side by side, with intervals for the differences."""

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from luckproof.cli import Command
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line
from luckproof.report.numbers import counted, interval, verdict_of

if TYPE_CHECKING:
    from luckproof.tasks.publishing.compare import Comparison


def add_arguments(parser: Command) -> None:
    parser.path("a", "A", "a run's folder, a bundle or its zip")
    parser.path("b", "B", "another; the differences are B less A")
    parser.flag("--json", "print one JSON object instead")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.tasks.publishing.compare import compare

    found = compare(arguments.a, arguments.b)
    if arguments.json:
        print(json.dumps(asdict(found), indent=1))
    else:
        _show(found)
    return 0


def _show(found: "Comparison") -> None:
    print("Both records verify.\n")
    for letter, record in zip("AB", found.records, strict=True):
        print(one_line(f"{letter}: {record['title']} ({record['path']})"))
        models = ", ".join(dict.fromkeys(record["models"].values()))
        for text in (f"{counted(record['worlds'], 'world')} on {models}.", *record["cautions"]):
            print(f"   {one_line(text)}")
        print()
    table = [["Contrast", "Endpoint", "A", "B", "B less A"], *map(_cells, found.rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if found.shared_worlds:
        print(f"\nThey share {counted(found.shared_worlds, 'world')}, in which the differences are paired.")
    else:
        print("\nThey share no world, so nothing is paired.")
    print(
        "The differences are exploratory: 95% intervals, with no adjustment for their number. They speak of "
        "these two panels only.\n"
    )
    heading = "Against A's protocol, B's:" if found.protocol_differences else "The protocols do not differ."
    print(heading, *map(one_line, found.protocol_differences), sep="\n  ")


def _cells(row: Json) -> list[str]:
    sides = [f"{interval(side)} {verdict_of(side)}" if side else "" for side in (row["a"], row["b"])]
    apart = row["note"] or interval(row["difference"])
    return [one_line(text) for text in (row["contrast"], row["endpoint"], *sides, apart)]
