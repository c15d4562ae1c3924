"""One endpoint's place in a job: its journal, and whether a call goes out now, in a batch, or later.

The client, caller and batcher are opened at the first call that needs them, so that a finished job needs no
key, model or heavy import.
"""

import asyncio
import gc
import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from luckproof.designs.study import Stage
from luckproof.endpoints.attempt import Client, SimulatedClient
from luckproof.endpoints.batch.offers import is_batched
from luckproof.endpoints.budget import Budget
from luckproof.endpoints.caching import Caching
from luckproof.endpoints.caller import Caller, DeferredCallError, OpenCallError, Recorder
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.endpoints.pacing import DepthFirstPace, Pace
from luckproof.endpoints.prices import price_of
from luckproof.endpoints.seen import Seen
from luckproof.endpoints.stopping import MissingReplies
from luckproof.errors import RecordError
from luckproof.pipeline.experiment import PILOT, REHEARSAL
from luckproof.pipeline.forecast import caching_in
from luckproof.pipeline.jobs import Job
from luckproof.pipeline.playing import Player
from luckproof.pipeline.reuse import EarlierReplies
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.spending import require_agreed, require_prices
from luckproof.pipeline.stop_request import Signals, StopRequest
from luckproof.protocol.calls import Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings
from luckproof.records.journal import JournalWriter
from luckproof.records.progress_notes import Progress, read_progress, save_progress
from luckproof.records.run_journals import journal_path

if TYPE_CHECKING:
    from luckproof.endpoints.batch.batcher import Batcher
    from luckproof.endpoints.hosted.hosted_client import HostedClient
    from luckproof.endpoints.sessions.sessions import Sessions

_HELD_UP = "waiting for room in the budget, which other calls under way have reserved."
_NOTES_PER_RATE = 2400
"""How many notes the rate of calls spans: many minutes' worth, as a large local model answers in bursts."""


@dataclass(frozen=True)
class Assignment:
    """A job, with all that its seats share."""

    root: Path
    run: Run
    job: Job
    settings: Settings
    shards: int
    signals: Signals

    @property
    def stage(self) -> Stage:
        return self.run.experiment.stage(self.job.stage)


class Seat:
    """Makes one endpoint's calls in a job, and notes their progress beside its journal."""

    def __init__(
        self, assignment: Assignment, endpoint: Endpoint, journal: JournalWriter, budget: Budget | None
    ) -> None:
        run, job, settings = assignment.run, assignment.job, assignment.settings
        self._assignment, self._run, self._job, self._settings = assignment, run, job, settings
        self.endpoint, self.journal, self._budget = endpoint, journal, budget
        self.concurrency = max(1, settings.concurrency_of(endpoint) // assignment.shards)
        may_pause = endpoint.kind == "hosted" and endpoint.id not in settings.go_on
        self.player = Player(assignment.stage, endpoint, may_pause)
        self.held_back = {call for call, history in journal.histories.items() if history.final_fault}
        """Calls that failed in an earlier run. They go last, so that they cannot stop the others again."""
        self.failed: set[Key] = set()
        """The calls that this job has stopped trying."""
        self.batcher: Batcher | None = None
        self._caller: Caller | None = None
        self._sessions: Sessions | None = None
        self._in_batches = is_batched(endpoint, settings)
        self._earlier = EarlierReplies(run, endpoint, journal, settings) if run.mode == PILOT else None
        self._replies_by_time: deque[tuple[float, int]] = deque(maxlen=_NOTES_PER_RATE)

    async def call(self, key: Key, request: Request) -> Reply:
        """The reply to a call that the journal has not closed. `OpenCallError` leaves it for later."""
        if key.call in self.journal.batched:
            batcher = await self.opened_batcher
            return await batcher.answer(key, request)
        if self._job.cancels or key in self.failed or key.call in self.held_back or self.player.pause:
            raise OpenCallError
        if not self._earlier:
            return await self._call_afresh(key, request)
        if reply := await self._earlier.reuse(key, request):
            return reply
        self._earlier.fresh_calls += 1
        try:
            return await self._call_afresh(key, request)
        finally:
            self._earlier.fresh_calls -= 1

    async def _call_afresh(self, key: Key, request: Request) -> Reply:
        if self.batcher and self.batcher.is_not_offered:
            self._in_batches = False
        if self._in_batches and not request.runs_a_program:
            batcher = await self.opened_batcher
            await batcher.add(key, request)
            raise OpenCallError

        tally = self.journal.tally
        if not self._in_batches and tally.open_batches != tally.incomplete_batches:
            raise OpenCallError  # Live calls wait for those: whatever stopped one would leave them lying.
        caller = await self._opened_caller
        try:
            if self._runs_program(request):
                return await self._open_sessions(caller).call(key, request)
            return await caller.call(key, request)
        except DeferredCallError:
            raise
        except OpenCallError:
            self.failed.add(key)
            raise

    async def note_progress(self) -> None:
        message = ""
        if caller := self._caller:
            caller.stop_if_unwanted()
            message = _HELD_UP if caller.budget and caller.budget.holds_up else caller.trouble
        await self.note("running", message)

    async def note(self, state: str, message: str = "", failing: Iterable[Key] = ()) -> None:
        """Writes the note that `status` and the progress screen read."""
        journal = self.journal
        # Replies from a batch come all at once, and say nothing of when the next will.
        self._replies_by_time.append((time.monotonic(), journal.tally.answered - journal.tally.batched))
        (began, before), (ended, after) = self._replies_by_time[0], self._replies_by_time[-1]
        rate = (after - before) / (ended - began) if ended > began else 0.0
        progress = Progress(
            state, message, journal.version, rate, deepcopy(journal.tally), sorted(map(str, failing))
        )
        with suppress(OSError):  # A full disk is the journal's to report.
            await journal.sync()  # After a power cut, the note must not claim more than the journal holds.
            save_progress(journal.path, progress)

    async def close(self) -> None:
        if self.batcher:
            await self.batcher.close()
        if self._sessions:
            await self._sessions.close()
        if self._caller:
            await self._caller.client.close()

    def _runs_program(self, request: Request) -> bool:
        """Whether the program runs. A simulated agent replaces a command, and in a rehearsal a function."""
        if request.session:
            return self.endpoint.kind != "simulated"
        return bool(request.function) and self._run.mode != REHEARSAL

    def _open_sessions(self, caller: Caller) -> "Sessions":
        from luckproof.endpoints.sessions.sessions import Sessions

        frozen = self._run.manifests[-1].files
        self._sessions = self._sessions or Sessions(caller, self._assignment.root, frozen, self.concurrency)
        return self._sessions

    @cached_property
    def opened_batcher(self) -> "asyncio.Task[Batcher]":
        """The task that opens the batcher. Many calls await it, and all get its result or its error."""
        return asyncio.create_task(self._new_batcher())

    @cached_property
    def _opened_caller(self) -> asyncio.Task[Caller]:
        return asyncio.create_task(self._new_caller())

    async def _new_batcher(self) -> "Batcher":
        from luckproof.endpoints.batch.batcher import Batcher

        caller = await self._opened_caller
        self.batcher = await Batcher.open(caller, await self._hosted_client(), self._job.stage, self.failed)
        return self.batcher

    async def _new_caller(self) -> Caller:
        run, settings, endpoint = self._run, self._settings, self.endpoint
        if run.is_sealed:
            raise RecordError(
                f"journal/{self.journal.name} lost calls since the run was sealed.", way_out="Restore it."
            )
        require_prices(run.folder, run.experiment, settings, [endpoint])
        recorder = Recorder(endpoint, self.journal, run.manifests[-1].hash, price_of(endpoint, settings))
        client, require_wanted = await self._client(), StopRequest(run.folder).require_none
        missing, agreed = self._missing_replies(), partial(require_agreed, run, settings, endpoint)
        self._caller = Caller(
            recorder, client, settings, self._pace(), self._budget, missing, require_wanted, agreed
        )
        if endpoint.kind == "hosted":
            self._assignment.signals.pass_to(self._caller.stop)
        gc.freeze()  # The imports' objects live for ever, and collections would keep walking them.
        return self._caller

    async def _client(self) -> Client:
        """What answers for this kind of endpoint."""
        run, settings, endpoint = self._run, self._settings, self.endpoint
        client: Client
        if endpoint.kind == "simulated":
            client = SimulatedClient(endpoint.model, partial(run.experiment.design.simulate, endpoint))
        elif endpoint.kind == "local":
            client = self._local_client()
        else:
            caching = caching_in(run.experiment, endpoint, self._assignment.stage, settings)
            client = await self._hosted_client(caching)
        if run.mode != REHEARSAL:
            Seen(run.folder).note_server(endpoint)
        return client

    def _local_client(self) -> Client:
        # Before torch loads. Threads that spin while they wait are ruinous on a busy machine.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        from luckproof.endpoints.local.local_model import LocalClient

        root, run, job = self._assignment.root, self._run, self._job
        weights = run.manifests[-1].fields["weights"][self.endpoint.id]
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads, today = max(1, min(job.threads, cores)), run.manifests[0].fields["created"]
        return LocalClient(self.endpoint, job.stage, root, weights, run.experiment.seed, threads, today)

    async def _hosted_client(self, caching: Caching | None = None) -> "HostedClient":
        from luckproof.endpoints.hosted.hosted_client import HostedClient
        from luckproof.pipeline.checks.sent_requests import check_sent_parameters
        from luckproof.pipeline.checks.trial_calls import Trial

        experiment, endpoint, stage = self._run.experiment, self.endpoint, self._assignment.stage
        where = experiment.protocol.where(endpoint)
        await check_sent_parameters(endpoint, stage.name, where)
        if stage.bans and endpoint.sees_tokens:
            # The server may have changed since freezing, and no reply shows that a ban was ignored.
            await Trial(endpoint, stage.name, where, self._settings).require_bans()
        return HostedClient(endpoint, where, self._settings.timeout_s, READER.at(experiment.methods), caching)

    def _pace(self) -> Pace:
        if self.endpoint.kind == "local":
            return DepthFirstPace(self.concurrency)
        limits = self._settings.limits.get(self.endpoint.id, {}) if self.endpoint.kind == "hosted" else {}
        rates = {name: limits[name] / self._assignment.shards for name in ("rpm", "tpm") if name in limits}
        return Pace(self.concurrency, **rates)

    def _missing_replies(self) -> MissingReplies:
        """The count of missing replies, which goes on from the earlier stages."""
        names = [stage.name for stage in self._run.experiment.design.stages]
        earlier = [
            read_progress(journal_path(self._run.folder, name, self.endpoint.id, self._job.shard)).tally
            for name in names[: names.index(self._job.stage)]
        ]
        return MissingReplies([*earlier, self.journal.tally])
