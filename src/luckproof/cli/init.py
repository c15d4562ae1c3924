"""`luckproof init DIR`: lay out a study folder."""

import argparse
import shlex

from luckproof.cli import Command
from luckproof.tasks.planning.scaffold import init_folder


def add_arguments(parser: Command) -> None:
    parser.path("folder", "DIR", "made if it is missing; no file is overwritten")


def run(arguments: argparse.Namespace) -> int:
    init_folder(arguments.folder)
    print("The study folder is ready. Next:")
    print(f"  cd {shlex.quote(str(arguments.folder))}")
    print("  luckproof new --list                     # the shipped protocols")
    print("  luckproof new mine --from anchoring      # the start of an experiment of your own")
    print("  luckproof run mine --target rehearsal    # try it on simulated agents, at no cost")
    return 0
