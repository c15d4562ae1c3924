"""What the Snakefile needs: a protocol's jobs, their marker files, and the checks before them.

A study folder keeps the Snakefile and rules of the release that made it, so `Workflow` keeps its place here
and every public name.
"""

import json
import logging
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from luckproof.designs.study import Stage
from luckproof.errors import LuckproofError
from luckproof.pipeline.describing.progress_screen import Watch, show_unfinished
from luckproof.pipeline.experiment import CONFIRMATORY, REHEARSAL, Experiment, working_experiment
from luckproof.pipeline.jobs import Job, endpoints_of, jobs_before, jobs_of
from luckproof.pipeline.preflight import (
    announce,
    announce_rehearsal,
    experiment_or_ways_on,
    require_affordable,
    require_ready,
    run_to_resume,
)
from luckproof.pipeline.runs.run import open_run, run_folder
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.pipeline.stop_request import StopRequest, turn_at
from luckproof.protocol.garbage import collect_seldom
from luckproof.protocol.settings import load_settings
from luckproof.records.outputs import back_up_results
from luckproof.records.progress_notes import last_note, read_progress
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.run_journals import fixed_shards, journal_path

# A step that fails has already said why, so Snakemake's account of its exit status adds nothing.
_CHATTER = re.compile(
    r"Select jobs|Execute \S+ jobs|Touching output|Finished job|Using shell|Provided cores|Rules claiming"
    r"|RuleException:\s+CalledProcessError.*exit status [12]\.",
    re.DOTALL,
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except LuckproofError as error:
        print(error, file=sys.stderr, flush=True)
        # Snakemake would bury any exception, SystemExit too, under a traceback. No job has started yet.
        os._exit(error.exit_code)


class Workflow:
    """A study as rules see it. Snakemake deletes their outputs, so markers stand in for what must last."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        collect_seldom()
        self._root = Path()
        with _plain_errors():
            self._settings = load_settings(self._root, config)
            self._experiment = experiment_or_ways_on(self._root, self._settings.protocol)
        announce(self._experiment.protocol, "--config protocol=NAME")
        # Each is asked once. The next pilot's folder is another as soon as this one is finished.
        self._folder_of = cache(partial(run_folder, self._root, self._experiment))
        self._loaded = cache(partial(working_experiment, self._root, self._settings.protocol))
        self._config = json.dumps(dict(config))
        self._watching = ExitStack()
        self._mode: str | None = None
        self._affordable: set[str] = set()
        self.fixed_tables = tuple(table.name for table in self._experiment.design.fixed_tables)
        self.stages = self._experiment.design.stages
        self.folder = f"records/{self._settings.protocol}/{{run}}"
        # Changed files or a new amendment give new markers, so every step looks again.
        amendments = len(list(self._folder_of(CONFIRMATORY).glob("registration/amendments/[!.]*")))
        self._steps = f"work/steps/{self._experiment.materials_hash}-{amendments}"

    def command(self, step: str) -> str:
        words = shlex.join([sys.executable, "-m", "luckproof", "step", step, "--config", self._config])
        return words.replace("{", "{{").replace("}", "}}")

    def marker(self, name: str) -> str:
        return f"{self.folder}/{self._steps}/{name}.done"

    def table(self, name: str) -> str:
        return f"{self.folder}/{name}.parquet"

    def before_table(self, name: str) -> str:
        position = self.fixed_tables.index(name)
        return self.table(self.fixed_tables[position - 1]) if position else self.marker("stamp")

    def before_stage(self, stage: Stage, wildcards: Any) -> list[str]:
        job = Job(stage.name, wildcards.endpoint, int(wildcards.shard))
        earlier = jobs_before(self._experiment, job, self._shards(wildcards.run))
        return [self.marker("stamp"), *map(self.table, self.fixed_tables), *map(self._marker_of, earlier)]

    def all_calls(self, run: str) -> list[str]:
        shards = self._shards(run)
        jobs = (job for stage in self.stages for job in jobs_of(self._experiment, stage.name, shards))
        return list(map(self._marker_of, jobs))

    def threads(self, wildcards: Any, cores: int) -> int:
        """The cores of a job. A hosted one mostly waits and takes none, so a panel advances at once."""
        jobs = (Job(s.name, wildcards.endpoint) for s in self.stages if wildcards.endpoint in s.guests[:1])
        calling = [e for job in jobs for e in endpoints_of(self._experiment, job)]
        kinds = {e.kind for e in (*calling, self._experiment.protocol.endpoint(wildcards.endpoint))}
        needs = {"hosted": 0, "simulated": 1, "local": cores}
        return 1 if wildcards.run == REHEARSAL else max(needs[kind] for kind in kinds)

    def run_name(self, mode: str) -> str:
        return self._folder_of(mode).name

    def target(self, mode: str, dry_run: bool, stamp_only: bool = False) -> list[str]:
        """A target's inputs. Snakemake asks for them before any job, which makes this the place to check.

        It asks from inside its event loop, so nothing here may start another in the same thread.
        """
        if self._mode != mode:
            self._mode = mode
            if mode == REHEARSAL:
                announce_rehearsal()
            with _plain_errors():
                self._check(mode, dry_run)
        if not (dry_run or stamp_only or mode in self._affordable):
            with _plain_errors():
                require_affordable(self._root, self._folder_of(mode), self._in_mode(mode), self._settings)
            self._affordable.add(mode)
        run = self.run_name(mode)
        files = [self.marker("freeze"), self.marker("stamp")]
        if not stamp_only:
            files += [*self.all_calls(run), *map(self.table, self._experiment.tables)]
            files += [f"{self.folder}/{name}" for name in ("estimates.csv", "robustness.csv", "report.html")]
        return [file.format(run=run) for file in files]

    def worth_logging(self, record: logging.LogRecord) -> bool:
        """Whether to show a line of Snakemake's log. Those on each job would scroll our progress away."""
        return not _CHATTER.match(record.getMessage()) and str(getattr(record, "event", "")) != "progress"

    def start_watching(self) -> None:
        if mode := self._mode:
            folder, experiment = self._folder_of(mode), self._in_mode(mode)
            self._watching.enter_context(turn_at(folder))
            StopRequest(folder).make_on_sigterm()
            self._watching.callback(StopRequest(folder).clear)
            self._watching.enter_context(Watch(lambda: endpoint_statuses(folder, experiment, read=last_note)))

    def stop_watching(self, failed: bool) -> None:
        self._watching.close()
        if failed and self._mode and fixed_shards(folder := self._folder_of(self._mode)):
            with _plain_errors():
                withdrawn = open_run(folder).withdrawn if is_frozen(folder) else ()
                show_unfinished(endpoint_statuses(folder, self._in_mode(self._mode), withdrawn))

    def _shards(self, run: str) -> int:
        return fixed_shards(Path(self.folder.format(run=run))) or self._settings.shards

    def _marker_of(self, job: Job) -> str:
        return self.marker(f"{job.stage}/{job.endpoint}.{job.shard}")

    def _in_mode(self, mode: str) -> Experiment:
        return self._experiment if mode == CONFIRMATORY else self._loaded(mode)

    def _check(self, mode: str, dry_run: bool) -> None:
        folder = self._folder_of(mode)
        run = run_to_resume(self._root, self._experiment, mode, self._settings)
        if dry_run:
            return
        back_up_results(folder)
        require_ready(folder, self._in_mode(mode), self._settings, bool(run))
        if run:
            self._forget_unfinished_jobs(folder, run.withdrawn)
        else:
            shutil.rmtree(folder / "work/steps", ignore_errors=True)

    def _forget_unfinished_jobs(self, folder: Path, withdrawn: list[str]) -> None:
        """Deletes the marker of each job whose journals are no longer as the finished job left them."""
        for marker in folder.glob(f"{self._steps}/*/*.done"):
            endpoint, shard = marker.stem.rsplit(".", 1)
            job = Job(marker.parent.name, endpoint, int(shard))
            ids = [e.id for e in endpoints_of(self._experiment, job) if e.id not in withdrawn]
            journals = [journal_path(folder, job.stage, id_, job.shard) for id_ in ids]
            if any(read_progress(journal).state != "done" for journal in journals):
                marker.unlink(missing_ok=True)
