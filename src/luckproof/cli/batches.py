"""`luckproof batches [NAME]`: list a run's batches, or end them early."""

import argparse
from pathlib import Path

from luckproof.cli import Command, status
from luckproof.pipeline import batches
from luckproof.pipeline.runs.status import batch_sentence
from luckproof.protocol.settings import load_settings
from luckproof.records.run_journals import endpoint_of


def add_arguments(parser: Command) -> None:
    status.add_arguments(parser)
    parser.repeatable(
        "--cancel", "ID", "cancel this endpoint's open batches, and collect what is finished; may be repeated"
    )
    parser.repeatable(
        "--abandon",
        "BATCH",
        "give up a batch that cannot be found or fetched; its calls may be paid for twice",
    )


def run(arguments: argparse.Namespace) -> int:
    if not (chosen := status.chosen_run(arguments)):
        return 1
    for name in dict.fromkeys(arguments.abandon):
        batches.abandon(chosen, name)
    for endpoint in dict.fromkeys(arguments.cancel):
        settings = load_settings(Path(), {"protocol": chosen.manifests[0].fields["protocol"]})
        batches.cancel(Path(), chosen, endpoint, settings)
    found = batches.batches_of(chosen.folder)
    for name, (path, batch) in found.items():
        print(f"{endpoint_of(path)}, {path.parent.name}: {batch_sentence(name, batch)}")
    if not found:
        print(f"{chosen.folder} has no batches.")
    if arguments.cancel or arguments.abandon:
        print("Run the study again to make the open calls. They go live unless `batch` names their endpoint.")
    return 0
