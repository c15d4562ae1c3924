"""Every step of a run in one process. Snakemake's rules call the same steps, each in its own."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from luckproof.errors import LuckproofError
from luckproof.pipeline import results
from luckproof.pipeline.describing.progress_screen import Watch, show_unfinished
from luckproof.pipeline.experiment import REHEARSAL
from luckproof.pipeline.freeze import freeze, stamp
from luckproof.pipeline.jobs import Job, endpoints_of, jobs_before, jobs_of
from luckproof.pipeline.preflight import (
    announce,
    announce_rehearsal,
    experiment_or_ways_on,
    require_affordable,
    require_ready,
    run_to_resume,
)
from luckproof.pipeline.runs.run import Run, run_folder
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.pipeline.stop_request import Signals, interruption
from luckproof.pipeline.worker import make_calls
from luckproof.protocol.settings import Settings
from luckproof.records.progress_notes import last_note
from luckproof.records.run_journals import fixed_shards


def registered_run(root: Path, mode: str, settings: Settings, stamp_only: bool = False) -> Run:
    """The run, which is frozen and stamped unless that is done already."""
    experiment = experiment_or_ways_on(root, settings.protocol, mode)
    announce(experiment.protocol, "luckproof run NAME")
    if mode == REHEARSAL:
        announce_rehearsal()
    resumed = run_to_resume(root, experiment, mode, settings)
    folder = run_folder(root, experiment, mode)
    require_ready(folder, experiment, settings, bool(resumed))
    if not stamp_only:
        require_affordable(root, folder, experiment, settings)
    run = resumed or freeze(root, mode, settings)
    stamp(root, run, settings)
    return run


def finish(root: Path, run: Run, settings: Settings, draw: Callable[[Run, bool], None] | None = None) -> None:
    """Takes a run from its registration to its report. Only the calls that are still open are made."""
    experiment = run.experiment
    with Watch(lambda: endpoint_statuses(run.folder, experiment, run.withdrawn, last_note)) as watch:
        for table in experiment.design.fixed_tables:
            results.write_fixed_table(run, table.name)
        failures = [] if run.is_sealed else _make_all_calls(root, run, settings)
        if not failures:
            watch.step = "Reading the replies into tables"
            results.write_tables(run, settings)
            watch.step = "Fitting"
            results.write_estimates(run)
            watch.step = "Drawing the report"
            (draw or results.write_page)(run, settings.pdf)
    if failures:
        statuses = endpoint_statuses(run.folder, experiment, run.withdrawn)
        show_unfinished([replace(status, messages=[]) for status in statuses])  # The error gives those.
        raise type(failures[0]).of(problem for failure in failures for problem in failure.problems)


def _make_all_calls(root: Path, run: Run, settings: Settings) -> list[LuckproofError]:
    """Runs all jobs, and returns their errors. One that fails holds back only those that need its replies."""
    experiment, shards = run.experiment, fixed_shards(run.folder) or settings.shards
    done: set[Job] = set()
    failures: list[LuckproofError] = []
    for stage in experiment.design.stages:
        jobs = jobs_of(experiment, stage.name, shards)
        ready = [job for job in jobs if done.issuperset(jobs_before(experiment, job, shards))]
        for group in _groups(run, ready, settings):
            signals = Signals()
            outcomes = asyncio.run(_at_once(root, run, group, settings, signals))
            for job, outcome in zip(group, outcomes, strict=True):
                if outcome is None:
                    done.add(job)
                elif isinstance(outcome, LuckproofError):
                    failures.append(outcome)
                else:
                    raise outcome
            if signals.caught:
                return failures or [interruption()]
    return failures


def _groups(run: Run, jobs: list[Job], settings: Settings) -> list[list[Job]]:
    """The jobs in groups that run at once. Hosted ones mostly wait and go together; any other runs alone."""
    hosted = [job for job in jobs if all(e.kind == "hosted" for e in endpoints_of(run.experiment, job))]
    # Each job starts that many processes, and a limit of one is meant for a store that cannot be shared.
    together = [] if settings.function_processes else hosted
    return [together, *([job] for job in jobs if job not in together)]


async def _at_once(
    root: Path, run: Run, jobs: list[Job], settings: Settings, signals: Signals
) -> list[BaseException | None]:
    threads = os.cpu_count() or 1
    calls = (make_calls(root, run, replace(job, threads=threads), settings, signals) for job in jobs)
    return await asyncio.gather(*calls, return_exceptions=True)
