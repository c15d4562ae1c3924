"""One job of a stage: the calls in one shard of the worlds, of one endpoint or of all that play together.

The job passes the gate, takes its journals, and gives each endpoint a seat. Then it plays its worlds. Each
reply that a world asks for comes from the journal, or else from the seat of its endpoint.
"""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Iterable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from luckproof.endpoints.budget import Budget, BudgetUsedUpError
from luckproof.endpoints.caller import OpenCallError, PausedError
from luckproof.endpoints.stopping import advice_on_cuts
from luckproof.errors import InputError, LuckproofError, RecordError, UnfinishedError
from luckproof.pipeline.freeze import refuse_if_changed
from luckproof.pipeline.jobs import Job, endpoints_of
from luckproof.pipeline.playing import OpenCallsError, Player, open_calls_error, play_world
from luckproof.pipeline.runs.replay import GIVEN_UP, recorded_reply, unanswered
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.seat import Assignment, Seat
from luckproof.pipeline.spending import open_budget, ways_on, with_kept_prices
from luckproof.pipeline.stop_request import InterruptedRunError, Signals, interruption
from luckproof.protocol.calls import Key, Reply, Request
from luckproof.protocol.files import locked
from luckproof.protocol.settings import Settings
from luckproof.records.journal import JournalWriter
from luckproof.records.progress_notes import require_whole
from luckproof.records.registration.gate import require_open
from luckproof.records.registration.manifest import read_manifests
from luckproof.records.run_journals import RunJournals, fix_shards, journal_path
from luckproof.records.stored import RESTORE

T = TypeVar("T")
_Visit = tuple[Player, int]
"""An endpoint in a world."""
_LOCK_RETRY_S = 0.2
_AGAIN = "Run the same command again."
_STATE_AFTER: dict[type, str] = {PausedError: "paused", InterruptedRunError: "interrupted"}


def run_job(root: Path, run: Run, job: Job, settings: Settings) -> None:
    """Runs one job by itself, and fails if any call stays open."""
    asyncio.run(_do_job(root, run, job, settings, Signals()))


async def make_calls(root: Path, run: Run, job: Job, settings: Settings, signals: Signals) -> None:
    """Runs one job of a whole run. Open calls fail it only if no later stage needs this one."""
    try:
        await _do_job(root, run, job, settings, signals)
    except OpenCallsError:
        # Failing here would hold back the later stages, most of whose calls can be made.
        if not any(job.stage in stage.needs for stage in run.experiment.design.stages):
            raise


async def _do_job(root: Path, run: Run, job: Job, settings: Settings, signals: Signals) -> None:
    # The gate is here, where calls are made, so no flag of Snakemake's gets round it.
    if not job.cancels:
        refuse_if_changed(root, run)
    require_open(run.folder, run.manifests, run.policy)
    endpoints = [e for e in endpoints_of(run.experiment, job) if e.id not in run.withdrawn]
    if not endpoints:
        return

    settings = with_kept_prices(run.folder, run.experiment, settings)
    shards = fix_shards(run.folder, settings.shards)
    if not 0 <= job.shard < shards:
        raise InputError(f"This run has {shards} shard(s), numbered from 0.", way_out=_AGAIN)
    assignment = Assignment(root, run, job, settings, shards, signals)

    with ExitStack() as opened:
        journals = [opened.enter_context(closing(await _take_journal(assignment, e.id))) for e in endpoints]
        budget = open_budget(run, journals, settings)
        seats = [Seat(assignment, e, journal, budget) for e, journal in zip(endpoints, journals, strict=True)]
        with locked(run.folder / "work/freeze.lock"):  # An amendment holds this until it is written.
            if read_manifests(run.folder)[-1].hash != run.manifests[-1].hash:
                raise UnfinishedError("The run was amended just now.", way_out=_AGAIN)
        await _Worker(assignment, seats, budget).work()


async def _take_journal(assignment: Assignment, endpoint: str) -> JournalWriter:
    """Opens a journal once no other worker has it. It never blocks: other jobs have calls in flight."""
    run, job = assignment.run, assignment.job
    path = journal_path(run.folder, job.stage, endpoint, job.shard)
    require_whole(path)
    if not path.exists() and run.is_sealed:
        raise RecordError(f"{path} is gone from this finished run.", way_out=RESTORE)
    header = {"stage": job.stage, "endpoint": endpoint, "shard": job.shard, "manifest": run.manifests[0].hash}
    tries = 0
    while not assignment.signals.caught:
        with suppress(BlockingIOError):
            return JournalWriter(path, header, wait=False)
        tries += 1
        if tries == 2:  # The first may only have met a look at the run's status.
            waiting = "another process is making these calls. Waiting for it to end."
            print(f"{endpoint}: {waiting}", file=sys.stderr)
        await asyncio.sleep(_LOCK_RETRY_S)
    raise interruption()


class _Worker:
    """Plays a job's worlds until each is finished, or no further call can be made."""

    def __init__(self, assignment: Assignment, seats: list[Seat], budget: Budget | None) -> None:
        self._assignment, self._run, self._job = assignment, assignment.run, assignment.job
        self._seats, self._budget = seats, budget
        self._seat_of = {seat.endpoint.id: seat for seat in seats}
        self._journals = RunJournals(self._run.folder, opened=[seat.journal for seat in seats])
        self._given_up = set(self._run.given_up)
        self._blamed = seats[0]
        """The seat whose trouble ends the job, if any does."""

    async def work(self) -> None:
        """Makes the calls, and leaves a note beside each journal that says how the job ended."""
        await self._note("running")
        try:
            is_finished = await self._make_calls()
        except LuckproofError as error:
            explained = await self._with_ways_on(error)
            failing = self._failing() if isinstance(error, OpenCallsError) else ()
            for seat in self._seats:
                if seat is self._blamed:
                    await seat.note(_STATE_AFTER.get(type(error), "stopped"), str(explained), failing)
                else:
                    await seat.note("waiting")
            raise explained.prefixed(self._blamed.endpoint.id) from None
        await self._note("done" if is_finished else "interrupted")

    async def _make_calls(self) -> bool:
        """Plays the worlds, and returns whether all are finished. Only a job that cancels may leave any."""
        ticker = asyncio.create_task(self._note_every_second())
        try:
            for seat in self._seats:
                if seat.journal.tally.open_batches:  # They are paid for, whatever the settings are by now.
                    await self._blaming(seat, seat.opened_batcher)
            unfinished = await self._play_out(self._visits())
            if any(seat.held_back for seat in self._seats):  # Those calls get their turn after all others.
                for seat in self._seats:
                    seat.held_back.clear()
                unfinished = await self._play_out(unfinished)
            for seat in self._seats:
                seat.journal.require_in_place()
            if not self._job.cancels:
                self._require_finished(unfinished)
            return not unfinished
        finally:
            ticker.cancel()
            for seat in self._seats:
                await seat.close()

    def _visits(self) -> list[_Visit]:
        """Every world of each endpoint, in its seeded order. Endpoints take turns, to advance together."""
        experiment, stage, shards = self._run.experiment, self._assignment.stage, self._assignment.shards
        orders = []
        for endpoint in endpoints_of(experiment, self._job):
            # A withdrawn endpoint has no seat, but a guest may be due one more move in its episodes.
            seat = self._seat_of.get(endpoint.id)
            player = seat.player if seat else Player(stage, endpoint, may_pause=False)
            worlds = [w for w in experiment.design.worlds_of(endpoint) if w % shards == self._job.shard]
            orders.append([(player, world) for world in worlds if stage.calls(endpoint, [world])])
        return [visit for turn in itertools.zip_longest(*orders) for visit in turn if visit]

    async def _play_out(self, visits: list[_Visit]) -> list[_Visit]:
        """Makes one pass for live calls, and several for batches. Returns the unfinished visits."""
        visits = await self._play_once(visits)
        while await self._wait_for_batches():
            visits = await self._play_once(visits)
        return visits

    async def _play_once(self, visits: list[_Visit]) -> list[_Visit]:
        """Makes one pass, in lanes that each play one world at a time. Returns the unfinished visits."""
        waiting, finished = iter(visits), set()

        async def lane() -> None:
            for player, world in waiting:
                if await play_world(partial(player.play, world), self._ask):
                    finished.add((player, world))

        await _all_to_their_end(lane() for seat in self._seats for _ in range(seat.concurrency))
        return [visit for visit in visits if visit not in finished]

    async def _ask(self, key: Key, request: Request) -> Reply:
        """The reply to one call. `OpenCallError` says that there is none yet."""
        run, job = self._run, self._job
        if reply := recorded_reply(run.experiment, self._journals, key, request):
            return reply
        if self._given_up and str(key) in self._given_up:
            return Reply("", GIVEN_UP)
        if key.stage == job.stage and (seat := self._seat_of.get(key.endpoint)):
            return await self._blaming(seat, seat.call(key, request))

        # The call was another job's to make. It stays open if this job only cancels, or that one failed.
        if key.endpoint not in run.withdrawn:
            if job.cancels:
                raise OpenCallError
            if self._journals.history(key).used_up or self._journals.incomplete_batch(key):
                self._blamed.failed.add(key)
                raise OpenCallError
        return unanswered(key, run.withdrawn)

    async def _wait_for_batches(self) -> bool:
        """Sends the batches and waits for one to end. Returns whether another pass is due."""
        job, waits = self._job, []
        for seat in self._seats:
            # Cancelling one endpoint's batches leaves those of its fellow players alone.
            if seat.batcher and (seat.endpoint.id == job.endpoint or not job.cancels):
                waits.append(self._blaming(seat, seat.batcher.wait(job.cancels)))
        return any(await _all_to_their_end(waits))

    def _require_finished(self, unfinished: list[_Visit]) -> None:
        """Raises the first cause that there is: a pause, calls that keep failing, or any open call."""
        for seat in self._seats:
            if unfinished and seat.player.pause:
                self._blamed = seat
                raise seat.player.pause
        if failing := self._failing():
            self._blamed = next(seat for seat in self._seats if seat.failed)
            raise open_calls_error(self._run, self._journals, failing)
        if unfinished:
            raise UnfinishedError("some calls are still open.", way_out="Run the same command to make them.")

    def _failing(self) -> set[Key]:
        return {key for seat in self._seats for key in seat.failed}

    async def _with_ways_on(self, error: LuckproofError) -> LuckproofError:
        """Adds what the rest will cost to the error of a used-up budget. Any other stays as it is."""
        if not (isinstance(error, BudgetUsedUpError) and self._budget):
            return error
        await self._note("running")  # The forecast of the rest reads these notes.
        root, settings = self._assignment.root, self._assignment.settings
        # In a thread, since other jobs in this process may have calls in flight.
        advice = await asyncio.to_thread(ways_on, root, self._run, settings, self._budget.needed_usd)
        histories = [history for seat in self._seats for history in seat.journal.histories.values()]
        if ages_s := [age for history in histories for age in history.cut_after_s]:
            cuts = f"Tries that were cut off, and count at the most that they may cost: {len(ages_s):,}."
            advice = f"{cuts} {advice_on_cuts(ages_s)}\n{advice}"
        return BudgetUsedUpError(str(error), way_out=advice)

    async def _blaming(self, seat: Seat, work: Awaitable[T]) -> T:
        """Awaits the work. If it fails, the job's error will name this seat's endpoint."""
        try:
            return await work
        except LuckproofError:
            self._blamed = seat
            raise

    async def _note(self, state: str) -> None:
        for seat in self._seats:
            await seat.note(state)

    async def _note_every_second(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self._budget:
                self._budget.update()
            for seat in self._seats:
                await seat.note_progress()


async def _all_to_their_end(works: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but an error is raised only once all have ended: their calls in flight are paid for."""
    results = []
    for outcome in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
