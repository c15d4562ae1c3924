"""`luckproof status [NAME]`: how far a run is. Exit 0 once it is finished, and 1 before."""

import argparse
import sys
from pathlib import Path

from luckproof.cli import Command, chosen_protocol
from luckproof.pipeline.describing.progress_screen import show
from luckproof.pipeline.experiment import (
    CONFIRMATORY,
    PILOT,
    REHEARSAL,
    frozen_experiment,
    working_experiment,
)
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.pipeline.spending import budget_sentence
from luckproof.records.registration.gate import standing
from luckproof.records.registration.manifest import is_frozen


def add_arguments(parser: Command) -> None:
    parser.protocol(default="the protocol that ran last")
    parser.value(
        "--run",
        "RUN",
        "confirmatory, pilot or rehearsal (default: the one that ran last)",
        dest="which",
        default="*",
    )


def chosen_run(arguments: argparse.Namespace) -> Run | None:
    """The run that the arguments mean. If there is none, it says so."""
    name = chosen_protocol(arguments).get("protocol")
    if not (folder := latest_folder(name, arguments.which)):
        target = arguments.which if arguments.which in (PILOT, REHEARSAL) else CONFIRMATORY
        print(
            f"No such run has started here. Start one with: luckproof run {name or 'NAME'} --target {target}"
        )
        return None
    return open_run(folder)


def latest_folder(name: str | None, which: str = "*") -> Path | None:
    """The folder of the run that was active last, among those of one protocol or of all."""
    if name and not Path("records", name).is_dir():
        working_experiment(Path(), name)  # Names a misspelt protocol.
    folders = filter(is_frozen, Path().glob(f"records/{name or '*'}/{which.rstrip('*')}*"))
    return max(folders, key=_last_activity, default=None)


def run(arguments: argparse.Namespace) -> int:
    if not (latest := chosen_run(arguments)):
        return 1
    folder = latest.folder
    print(f"{folder}: {standing(folder, latest.manifests, latest.policy).sentence}")
    experiment = frozen_experiment(latest.manifests[-1])
    statuses = endpoint_statuses(folder, experiment, latest.withdrawn, given_up=latest.given_up)
    show(statuses, sys.stdout)
    if not all(status.simulated for status in statuses) and (budget := budget_sentence(folder)):
        has_unpriced = any(status.tally.unpriced or status.tally.unbounded for status in statuses)
        print(f"{budget} Calls of unknown cost are not counted." if has_unpriced else budget)
    if latest.given_up:
        print(f"Calls given up by amendment, which count as missing: {len(latest.given_up):,}.")
    return 0 if all(status.finished for status in statuses) else 1


def _last_activity(folder: Path) -> float:
    return max(path.stat().st_mtime for path in (folder / "registration", *folder.glob("journal/*/*.jsonl")))
