"""A run's batches, for people: where each stands, and how to end them early."""

import sys
from pathlib import Path

from luckproof.endpoints.batch.ending import abandon_batch
from luckproof.endpoints.batch.offers import OFFERS, provider_of
from luckproof.errors import InputError, UnfinishedError
from luckproof.pipeline.jobs import Job
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.worker import run_job
from luckproof.protocol.addresses import set_addresses_aside
from luckproof.protocol.files import is_locked
from luckproof.protocol.settings import Settings
from luckproof.records.progress_notes import read_progress, require_whole
from luckproof.records.run_journals import endpoint_of, journal_paths
from luckproof.records.tally import Batch


def batches_of(folder: Path) -> dict[str, tuple[Path, Batch]]:
    """A run's batches by name, each with the path of its journal."""
    return {
        name: (path, batch)
        for path in journal_paths(folder)
        for name, batch in read_progress(path).tally.batches.items()
    }


def cancel(root: Path, run: Run, endpoint: str, settings: Settings) -> None:
    """Cancels an endpoint's open batches, and waits until what was finished is in the journal."""
    offer = OFFERS.get(provider_of(run.experiment.protocol.endpoint(endpoint)))
    batches = batches_of(run.folder).values()
    paths = {path for path, batch in batches if endpoint_of(path) == endpoint and batch["state"] != "closed"}
    if not paths:
        raise InputError(f"it has no open batch in {run.folder}.", f"--cancel {endpoint}")
    for path in paths:
        _require_at_rest(path)
    if offer and not offer.can_cancel:
        doing = "its provider cannot cancel a batch. Waiting for the replies, with no further call."
    else:
        doing = "cancelling, and waiting for the provider to end its batches."
    print(f"{endpoint}: {doing}", file=sys.stderr)
    set_addresses_aside(root, run.name)
    for path in sorted(paths):
        shard = int(path.stem.rpartition(".")[2])
        run_job(root, run, Job(path.parent.name, endpoint, shard, cancels=True), settings)
    for name, (path, batch) in batches_of(run.folder).items():
        if path in paths and batch["state"] == "incomplete":
            raise UnfinishedError(
                f"Batch {name} has ended, and stays open: the provider counts replies that its results lack.",
                way_out=f"Run the same command to download them again, or give them up with "
                f"--abandon {name}.",
            )
        if path in paths and batch["state"] != "closed":
            raise UnfinishedError(
                f"Batch {name} has ended, and stays open: some of its replies are for worlds that still wait "
                "for an earlier stage.",
                way_out=f"Run the study to keep them, or give them up with --abandon {name}.",
            )


def abandon(run: Run, name: str) -> None:
    journals = {
        one: path for one, (path, batch) in batches_of(run.folder).items() if batch["state"] != "closed"
    }
    if not (path := journals.get(name)):
        raise InputError(
            "no open batch has that name.", f"--abandon {name}", "`luckproof batches` lists them."
        )
    _require_at_rest(path)
    require_whole(path)
    abandon_batch(path, name)


def _require_at_rest(journal: Path) -> None:
    if is_locked(journal):
        raise UnfinishedError(
            "The run is waiting for that batch just now.", way_out="Stop it first: nothing is lost."
        )
