"""`luckproof analyse RESULTS --out DIR`: a comparison of results that were collected elsewhere."""

import argparse

from luckproof.cli import Command


def add_arguments(parser: Command) -> None:
    kinds = "tables, or the results of Inspect, promptfoo or lm-evaluation-harness"
    parser.path("paths", "RESULTS", kinds, nargs="+")
    parser.path("--out", "DIR", "the folder to write", required=True)
    for flag, metavar, meaning in (
        ("--world", "COLUMN", "what names an item"),
        ("--factor", "COLUMN", "what is compared"),
        ("--measure", "COLUMN", 'the result: a column, or an expression such as "reply|words"'),
        ("--baseline", "LEVEL", "what the other levels are compared with (default: the first)"),
        ("--where", "EXPRESSION", "keep only the rows that meet it, such as \"status == 'ok'\""),
        ("--accept", "NAME", "go on though this setting or column differs too"),
    ):
        parser.repeatable(flag, metavar, f"{meaning}; can be repeated")
    parser.flag("--wide", "compare the columns given as --measure")
    parser.flag("--count-errors", "count a row with an error as it was scored, not as missing")
    parser.value("--endpoint", "COLUMN", "the model, where several answered the same items")
    parser.value("--cluster", "COLUMN", "what groups items that belong together")
    parser.path("--plan", "FILE", "an analysis plan, in place of the default")
    parser.path("--labels", "FILE", "labels that correct the first measure")
    parser.flag("--model-labels", "those labels are a model's")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.protocol.text import one_line
    from luckproof.report.first_screen import first_screen
    from luckproof.tasks.importing.analysing import Options, analyse_into
    from luckproof.tasks.importing.result_files import read_paths
    from luckproof.tasks.importing.source import Roles

    roles = Roles(
        arguments.world,
        arguments.factor,
        arguments.measure,
        arguments.endpoint,
        arguments.cluster,
        where=arguments.where,
        accepted=arguments.accept,
        is_wide=arguments.wide,
        counts_errors=arguments.count_errors,
    )
    options = Options(arguments.baseline, arguments.plan, arguments.labels, arguments.model_labels)
    found = analyse_into(arguments.out, read_paths(arguments.paths, roles), options)
    print(*map(one_line, first_screen(found).lines), sep="\n")
    print(f"\nIn full:   luckproof verify {arguments.out}")
    print(f"Report:    {arguments.out / 'report.html'}\nEstimates: {arguments.out / 'estimates.csv'}")
    if found.facts.imported and found.facts.imported.shows_texts:
        print("The folder holds questions and replies. Read them before you share it.")
    return 0
