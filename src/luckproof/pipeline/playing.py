"""Play one world as far as its replies allow, and say which calls are left open.

A call that cannot be answered yet raises `OpenCallError`. That ends the branch of the study that needs it,
and the other branches go on. No made-up reply is handed to the study, so nothing is asked on its strength.
"""

import asyncio
import shlex
import sys
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from typing import Any

from luckproof.designs.study import Play, Stage
from luckproof.endpoints.caller import OpenCallError, PausedError
from luckproof.endpoints.stopping import MAX_MISSING, advice_on_cuts
from luckproof.errors import Problem, UnfinishedError, WayOut
from luckproof.pipeline.experiment import CONFIRMATORY
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import NO_PROMPT, NO_STATE, NOT_COMPUTABLE, Ask, Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.records.run_journals import RunJournals
from luckproof.records.tally import RECENT_REPLIES

_MOST_CALLS_NAMED = 5
_WITHOUT_PROMPT = {NO_PROMPT, NO_STATE, f"earlier_{NO_PROMPT}", f"earlier_{NO_STATE}"}
_branches: ContextVar[list[asyncio.Task[Any]] | None] = ContextVar("branches", default=None)
"""The tasks that the world in play has started."""


class Player:
    """Plays a stage's worlds for one endpoint, and pauses it where too many prompts cannot be filled in.

    A row with no prompt has no entry in the journal, so the count of missing replies never sees it.
    """

    def __init__(self, stage: Stage, endpoint: Endpoint, may_pause: bool) -> None:
        self._stage, self._endpoint, self._may_pause = stage, endpoint, may_pause
        self._unfinished: dict[int, Play] = {}
        self._rows = self._without_prompt = 0
        self._has_named_a_cause = False
        self.pause: PausedError | None = None
        """The error that pauses this endpoint. Once it is set, no further call is due."""

    async def play(self, world: int, ask: Ask) -> None:
        """Plays a world, from where the last pass left it."""
        if world not in self._unfinished:
            self._unfinished[world] = self._stage.begin(self._endpoint, world)
            self._rows += self._stage.calls(self._endpoint, [world])
        statuses = [row.get("status") for row in await self._unfinished[world](ask)]
        del self._unfinished[world]
        self._without_prompt += sum(status in _WITHOUT_PROMPT for status in statuses)
        if {NO_PROMPT, NO_STATE, NOT_COMPUTABLE} & set(statuses):
            await self._name_the_first_cause(world, ask)
        too_many = self._without_prompt > MAX_MISSING * max(1, self._rows / RECENT_REPLIES)
        if too_many and self._may_pause and not self.pause:
            mend = "Mend the template for those alone, and record that with `luckproof amend`."
            self.pause = PausedError(
                f"{self._without_prompt} of its first {self._rows} prompts in `{self._stage.name}` cannot be "
                "filled in, and are missing.",
                way_out=(mend, WayOut.GO_ON),
                about=self._endpoint.id,
            )

    async def _name_the_first_cause(self, world: int, ask: Ask) -> None:
        if self._has_named_a_cause or not self._stage.failures:
            return
        causes = await self._stage.failures(self._endpoint, world, ask)
        if causes and not self._has_named_a_cause:  # Another world may have got there meanwhile.
            self._has_named_a_cause = True
            print(f"Missing, as is any other row like it: {causes[0]}", file=sys.stderr)


async def play_world(play: Callable[[Ask], Awaitable[object]], ask: Ask) -> bool:
    """Plays a world, and returns whether to its end. Either way, none of its calls is still under way."""
    asyncio.get_running_loop().set_task_factory(_noting_branches)

    async def ask_outside(key: Key, request: Request) -> Reply:
        token = _branches.set(None)  # A client's own tasks are no branches, and may never end.
        try:
            return await ask(key, request)
        finally:
            _branches.reset(token)

    branches: list[asyncio.Task[Any]] = []
    token = _branches.set(branches)
    try:
        await play(ask_outside)
        return True
    except Exception as first:
        # `gather` passes on the first error at once, and leaves its other tasks running.
        errors: list[object] = [first]
        while branches:
            errors += await asyncio.gather(branches.pop(), return_exceptions=True)
        failures = [e for e in errors if isinstance(e, Exception) and not isinstance(e, OpenCallError)]
        if failures:
            raise failures[0] from failures[0].__cause__
        return False
    finally:
        _branches.reset(token)


def _noting_branches(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(coroutine, loop=loop, **options)
    if (branches := _branches.get()) is not None:
        branches.append(task)
    return task


class OpenCallsError(UnfinishedError):
    """Some calls have used up their retries, and all that could be done without them is done."""


def require_none_failing(run: Run, journals: RunJournals) -> None:
    active = (e.id for e in run.experiment.protocol.endpoints if e.id not in run.withdrawn)
    if calls := {call for endpoint in active for call in journals.used_up(endpoint)} - set(run.given_up):
        raise open_calls_error(run, journals, list(map(Key.parse, calls)))


def open_calls_error(run: Run, journals: RunJournals, keys: Collection[Key]) -> OpenCallsError:
    """Names the calls with their last faults, and gives the ways on that suit those faults."""
    one = len(keys) == 1
    count = "1 call has used up its retries" if one else f"{len(keys):,} calls have used up their retries"
    lines: list[str | Problem] = [f"{count}. The other worlds went on."]
    for key in sorted(keys)[:_MOST_CALLS_NAMED]:
        lines.append(f"  {key}: {journals.last_fault(key)}")
    if len(keys) > _MOST_CALLS_NAMED:
        lines.append(f"  and {len(keys) - _MOST_CALLS_NAMED:,} more")
    slow = [history for history in map(journals.history, keys) if history.timed_out]
    if ages_s := [age for history in slow for age in history.cut_after_s]:
        lines.append(advice_on_cuts(ages_s))
    if not all(history.cut_after_s for history in slow):
        cause = "A call that is slower than the timeout may be billed for each try."
        lines.append(Problem(cause, way_out=WayOut.RAISE_TIMEOUT))
    if slow:
        lines.append("Do not give up slow calls: that would drop just the replies that thought longest.")
    name = run.name
    for batch in sorted(set(filter(None, map(journals.incomplete_batch, keys)))):
        pilot = "" if run.mode == CONFIRMATORY else f" --run {run.mode}"
        lines.append(
            f"The provider counts more replies in batch {batch} than its results hold, so it stays open. To "
            f"pay for those calls again: luckproof batches {name}{pilot} --abandon {batch}"
        )
    which = name if run.mode == CONFIRMATORY else f"--record {shlex.quote(str(run.folder))}"
    # An endpoint's calls are given up all together.
    endpoints = {key.endpoint for key in keys} - {k.endpoint for k in keys if journals.history(k).timed_out}
    if flags := " ".join(f"--give-up {endpoint}" for endpoint in sorted(endpoints)):
        lines.append(
            f"The same command tries again. To count {'it' if one else 'them'} as missing: "
            f"luckproof amend {which} --reason TEXT {flags}"
        )
    return OpenCallsError.of(Problem(line) if isinstance(line, str) else line for line in lines)
