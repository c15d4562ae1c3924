"""`luckproof preview [NAME]`: a design's cells, and their messages."""

import argparse
import sys
from pathlib import Path

from luckproof.cli import Command, chosen_protocol
from luckproof.pipeline.describing.progress_screen import print_table
from luckproof.pipeline.experiment import working_experiment
from luckproof.protocol.protocols import refuse_retired
from luckproof.protocol.settings import load_settings
from luckproof.protocol.text import printable
from luckproof.report.numbers import counted
from luckproof.tasks.planning.preview import Cell, cells_of, message_lines, picked


def add_arguments(parser: Command) -> None:
    parser.protocol()
    parser.value(
        "--cell", "LEVELS", "show the messages of each cell that has these, such as anchor=high,plain"
    )
    parser.value("--world", "N", "the world to show (default 0)", type=int, default=0)


def run(arguments: argparse.Namespace) -> int:
    name = load_settings(Path(), chosen_protocol(arguments)).protocol
    # Not the protocol's own seed, so that looking shows nobody the worlds that will be registered.
    experiment = working_experiment(Path(), name, seed="example")
    refuse_retired(experiment.protocol.document)
    cells = cells_of(experiment, arguments.world)
    if arguments.cell is None:
        shown = []
        for stage in experiment.design.stages:
            if of_stage := [cell for cell in cells if cell.stage is stage]:
                _list_cells(of_stage)
                shown += [cell for cell in of_stage if _is_shown_first(cell, of_stage[0])]
        print(
            f"The first cell of each stage in world {arguments.world}. Pick others with --cell and --world.\n"
        )
    else:
        shown = picked(cells, arguments.cell)
    for cell in shown:
        print(printable("\n".join(message_lines(cell))), end="\n\n")
    for warning in experiment.design.warnings():
        print(f"Warning: {warning}", file=sys.stderr)
    return 0


def _is_shown_first(cell: Cell, first: Cell) -> bool:
    """Whether a cell is shown without --cell: the stage's first episode, up to a loop's second round."""
    return cell.episode == first.episode and ("round" not in cell.moments or int(cell.levels["round"]) <= 2)


def _list_cells(calls: list[Cell]) -> None:
    stage, cells = calls[0].stage, list({cell.episode: cell for cell in calls}.values())
    who = f"by the judge {stage.by}" if stage.by else "for each endpoint"
    print(
        f"Stage {stage.name}: {counted(len(cells), 'cell')}; {counted(stage.calls_per_world, 'call')} a "
        f"world {who}."
    )
    if names := [name for name in cells[0].levels if name not in cells[0].moments]:
        print_table(names, [[cell.levels[name] for name in names] for cell in cells], text_columns=len(names))
    if "round" in cells[0].moments:
        print("It is a loop, played here on made-up replies. To see a later round: --cell round=3")
    print()
