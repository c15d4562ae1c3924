"""How far a run is, per endpoint. It never looks at what the replies say."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from luckproof.endpoints.pins import pinned, provider_change
from luckproof.pipeline.experiment import Experiment
from luckproof.pipeline.runs.run import open_run
from luckproof.protocol.text import one_line
from luckproof.records.progress_notes import Progress, read_progress
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.run_journals import endpoint_of, fixed_shards, journal_path, journal_paths
from luckproof.records.tally import Batch, Tally

HEADINGS = ("endpoint", "state", "done", "calls/s", "errors", "missing", "spend", "left")
_MOST_URGENT_FIRST = ("running", "stopped", "paused", "interrupted", "waiting", "done")


@dataclass
class EndpointStatus:
    id: str
    simulated: bool
    state: str = "done"
    planned: int = 0
    calls_per_second: float = 0.0
    tally: Tally = field(default_factory=Tally)
    messages: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.state in ("done", "withdrawn")

    def cells(self) -> tuple[str, ...]:
        rate, tally = self.calls_per_second, self.tally
        return (
            f"{self.id} (simulated)" if self.simulated else self.id,
            self.state,
            f"{tally.answered:,}/{self.planned:,}",
            f"{rate:.1f}" if rate else "-",
            f"{tally.errors:,}",
            f"{sum(tally.missing.values()):,}",
            tally.spend,
            duration((self.planned - tally.answered) / rate) if rate else "-",
        )

    def line(self) -> str:
        name, state, *cells = self.cells()
        parts = (
            f"{heading} {cell}" for heading, cell in zip(HEADINGS[2:], cells, strict=True) if cell != "-"
        )
        return f"{name}: {state}, {', '.join(parts)}"

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(self.messages))
        for name, batch in self.tally.batches.items():
            if batch["state"] != "closed" or batch.get("stray_count"):
                notes.append(batch_sentence(name, batch))
        if len(self.tally.served) > 1:
            served = ", ".join(f"{model!r} ({count:,})" for model, count in self.tally.served.items())
            notes.append(f"the served model changed during the run: {served}.")
        if change := provider_change(self.pinned, self.tally.providers):
            notes.append(f"it {change}")
        return [f"{self.id}: {note}" for note in notes]


def endpoint_statuses(
    folder: Path,
    experiment: Experiment,
    withdrawn: Collection[str] = (),
    read: Callable[[Path], Progress] = read_progress,
    given_up: Collection[str] = (),
) -> list[EndpointStatus]:
    shards = fixed_shards(folder) or 1
    statuses = []
    for endpoint in experiment.protocol.endpoints:
        status = EndpointStatus(endpoint.id, endpoint.kind == "simulated")
        status.pinned = pinned(endpoint.params, endpoint.stage_params)
        worlds = experiment.design.worlds_of(endpoint)
        for stage in experiment.design.stages:
            for shard in range(shards):
                planned = stage.calls(endpoint, (world for world in worlds if world % shards == shard))
                progress = read(journal_path(folder, stage.name, endpoint.id, shard))
                if progress.state == "stopped" and any(call in given_up for call in progress.failing):
                    progress = replace(progress, state="waiting", message="")  # That is dealt with.
                _add(status, progress, planned, stage.usual_share, bool(experiment.closed))
        if endpoint.id in withdrawn:
            status.state, status.messages = "withdrawn", []
        statuses.append(status)
    return statuses


def still_calling(folder: Path, experiment: Experiment) -> list[str]:
    """The endpoints with calls left to make."""
    run = open_run(folder) if is_frozen(folder) else None
    if run and run.is_sealed:
        return []
    statuses = endpoint_statuses(folder, experiment, run.withdrawn if run else ())
    return [status.id for status in statuses if not status.finished]


def noted_tally(folder: Path, endpoint: str | None = None, stage: str | None = None) -> Tally:
    """The tally of a run's calls, from the workers' notes where current, and else from the journals."""
    paths = (path for path in journal_paths(folder) if endpoint in (None, endpoint_of(path)))
    return Tally.total(read_progress(path).tally for path in paths if stage in (None, path.parent.name))


def batch_sentence(name: str, batch: Batch) -> str:
    known_as = f" ({one_line(batch['id'])})" if "id" in batch else ""
    text = f"batch {name}{known_as}, of {batch['calls']:,} calls, "
    if batch["state"] == "unsent":
        return f"{text}is not sent yet."
    if batch["state"] == "sending":
        return f"{text}was sent at {batch['sent'][:16]}Z, and is being looked for at the provider."
    if batch["state"] == "incomplete":
        return f"{text}has ended. Only {batch['replies']:,} replies came, and the provider counts more."
    if batch["state"] == "closed":
        text += f"is {batch['ending']}, with {batch['replies']:,} replies."
        if strays := batch.get("stray_count"):
            text += f" {strays:,} of its lines were a second result or no known call's: see work/private/."
        return text
    kept = f"expire at {batch['kept_until']}" if batch["kept_until"] else "have no stated expiry"
    return f"{text}is {batch['state']}. It ends by {batch['ends_by']}, and its results {kept}."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _add(
    status: EndpointStatus, progress: Progress, planned: int, usual_share: float, is_closed: bool
) -> None:
    # A closed run's journals also hold replies in worlds that it left out, so their count says nothing.
    has_enough = progress.tally.answered >= planned and not (is_closed and planned)
    complete = progress.state == "done" or (has_enough and progress.state != "stopped")
    # A finished job may have made fewer calls: none is due where an earlier reply is missing.
    # Like a forecast, it counts on no reminders.
    status.planned += max(progress.tally.answered, 0 if complete else round(planned * usual_share))
    status.state = min(status.state, "done" if complete else progress.state, key=_MOST_URGENT_FIRST.index)
    status.calls_per_second += progress.calls_per_second if progress.state == "running" else 0
    status.tally.merge(progress.tally)
    if progress.message:
        status.messages.append(progress.message)
