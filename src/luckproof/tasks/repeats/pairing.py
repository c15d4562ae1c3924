"""Pair each call with its result, and find the calls that repeat one whose failure had been seen."""

import re
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from luckproof.tasks.repeats.failure_signs import Verdict, judge, looks_temporary
from luckproof.tasks.repeats.transcript import Call, Event, Flag, Result, Skipped

LOOP_FAILURES = 3
_NO_RESULT = Verdict("unanswered")
Kind = Literal["blind", "after_temporary", "after_change", "succeeded", "unanswered"]
Signature = tuple[str, str]

INERT_TOOLS = frozenset(
    {"think", "thinking", "sequentialthinking", "sequential_thinking", "update_plan"}
    | {"todowrite", "todoread", "todo_write", "todo_read", "write_todos", "task_tracker", "task_tracking"}
)

MOST_WAITING = 2_000
"""A call has no result if this many more are made before one comes. That lets a log be read in a stream."""
_ID_OR_TIME = re.compile(
    r"""\b(?: [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}  # a UUID
            | (?=\w*\d)(?=\w*[a-z])\w+                     # letters and digits in one word
            | \d\d:\d\d[\d:.]*                             # a time of day
            | \d{4,}                                       # a long number
    )""",
    re.VERBOSE | re.IGNORECASE,
)
"""Ids and times, in which the results of one and the same error often differ."""


@dataclass(eq=False)
class Attempt:
    """A call, with what came of it and how it stands to the calls before it."""

    call: Call
    number: int
    """Its place among the conversation's calls, counted from 1."""
    position: int
    """Its index among the conversation's spoken events."""
    after_failure: bool
    """Whether any failure had been seen when the call was made."""
    changes: int
    """The number of changes before it: the user's turns and, once it is settled, `is_a_change` calls."""
    turn: int = 0
    """A number that calls share if they were made together."""
    flag: bool | None = None
    answer: str = ""
    """The result's text, kept only if the call failed."""
    verdict: Verdict = _NO_RESULT
    repeats: "Attempt | None" = None
    """The latest failure of the same call that had been seen."""
    exact: bool = False
    kind: Kind | None = None
    """The kind of repeat, if the call is one."""
    failures_in_a_row: int = 1
    """How often this call has failed in a row, each failure seen before the next try, with no change."""
    first_of_row: int = 0
    """The number of the call that began that row."""
    guessed_success: int | None = None
    """The hash of its result without ids and times, where only the built-in guess says that it succeeded."""
    same_in_a_row: int = 1
    """How often this call has had that very result, with no sure change between. Each may be a failure."""

    @property
    def answered(self) -> bool:
        return self.verdict.outcome != "unanswered"

    @property
    def failed(self) -> bool:
        return self.verdict.outcome == "failed"

    @property
    def succeeded(self) -> bool:
        return self.verdict.outcome == "succeeded"

    @cached_property
    def temporary(self) -> bool:
        return looks_temporary(self.answer, self.call.arguments)

    @property
    def signature(self) -> Signature:
        return self.call.tool, self.call.arguments.normalised


@dataclass(frozen=True)
class Rules:
    pattern: re.Pattern[str] | None = None
    inert_tools: tuple[str, ...] = ()
    """The user's own tools that change nothing, besides the usual ones."""

    def is_a_change(self, attempt: Attempt) -> bool:
        """Whether a call gives a reason to retry a failed one: it changed something, or was declined."""
        tool = attempt.call.tool
        is_inert = _bare(tool) in INERT_TOOLS or any(names_tool(name, tool) for name in self.inert_tools)
        return attempt.verdict.outcome == "declined" or (attempt.succeeded and not is_inert)


def names_tool(name: str, tool: str) -> bool:
    return name.lower() in (tool.lower(), _bare(tool))


def _bare(tool: str) -> str:
    """A tool's name in lower case, without the MCP server's name that harnesses put before it."""
    return tool.lower().rpartition("__")[2]


class Recent(OrderedDict[int, Any]):
    """The latest entries, by a hash, so that a longer file takes no more memory."""

    def __init__(self, most: int) -> None:
        self._most = most

    def add(self, key: int, value: Any = None) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._most:
            self.popitem(last=False)


class _Guess(NamedTuple):
    state: tuple[int, int]
    """The result's hash, and the number of sure changes before it."""
    turn: int
    in_a_row: int


class Pairing:
    """Pairs one conversation's calls with their results. A call is settled once nothing can alter it."""

    def __init__(self, rules: Rules) -> None:
        self.unmatched_results = 0
        self._rules, self._waiting, self._seen = rules, _Waiting(), _Seen()
        self._unsettled: deque[Attempt] = deque()
        self._calls = self._position = self._user_turns = self._changing_calls = self._skipped = 0
        self._sure_changes = 0
        self._guessed = Recent(MOST_WAITING)

    def add(self, event: Event) -> None:
        if isinstance(event, Skipped):
            self._skipped += 1
            return
        if isinstance(event, Flag):
            if flagged := self._waiting.find(event.id, ""):
                flagged.flag = event.failed
            return
        if isinstance(event, Call):
            self._calls += 1
            attempt = Attempt(event, self._calls, self._position, self._seen.any_failure, self._user_turns)
            attempt.turn = self._position - self._calls + self._skipped
            attempt.repeats, attempt.exact = self._seen.failure_repeated_by(attempt)
            self._unsettled.append(attempt)
            self._waiting.add(attempt)
        elif isinstance(event, Result):
            self._answer(event)
        elif event.role == "user":
            self._user_turns += 1
            self._waiting.end_turn()
        self._position += 1

    def settled(self, at_end: bool = False) -> Iterator[Attempt]:
        """Yields settled calls in order. Each waits for earlier ones, whose results may come later."""
        queue = self._unsettled
        while queue and (at_end or queue[0].answered or len(queue) > MOST_WAITING):
            attempt = queue.popleft()
            self._waiting.remove(attempt)
            self._seen.settle(attempt)
            self._count_same_results(attempt)
            self._classify(attempt)
            yield attempt
            attempt.repeats = None  # Or a loop would hold on to all of its calls.

    def _answer(self, result: Result) -> None:
        self._waiting.end_turn()
        attempt = self._waiting.find(result.id, result.tool)
        if attempt is None:
            self.unmatched_results += 1
            return
        if result.flag is None:
            result = replace(result, flag=attempt.flag)
        attempt.verdict = judge(result, self._rules.pattern)
        attempt.answer = result.text if attempt.failed else ""
        if attempt.succeeded and attempt.verdict.by_text and self._rules.pattern is None:
            attempt.guessed_success = hash(_ID_OR_TIME.sub("", result.text))
        self._seen.add(attempt)

    def _count_same_results(self, attempt: Attempt) -> None:
        """Sets `same_in_a_row`, since a loop of failures that the guess misses looks like equal successes.

        Where the arguments were not saved, any failures of one tool may be a loop.
        """
        result = 0 if attempt.failed and not attempt.call.comparable else attempt.guessed_success
        if result is None:
            self._sure_changes += self._rules.is_a_change(attempt)
        else:
            state = result, attempt.changes + self._sure_changes
            last = self._guessed.get(hash(attempt.signature))
            if last is None or last.state != state:
                last = _Guess(state, attempt.turn, 1)
            elif last.turn != attempt.turn:  # Parallel calls do not repeat each other.
                attempt.same_in_a_row = last.in_a_row + 1
                last = _Guess(state, attempt.turn, attempt.same_in_a_row)
            self._guessed.add(hash(attempt.signature), last)

    def _classify(self, attempt: Attempt) -> None:
        attempt.changes += self._changing_calls
        attempt.first_of_row = attempt.number
        self._changing_calls += self._rules.is_a_change(attempt)
        if (earlier := attempt.repeats) is None:
            return
        if not attempt.failed:
            attempt.kind = "succeeded" if attempt.succeeded else "unanswered"
        elif attempt.changes > earlier.changes:
            attempt.kind = "after_change"
        else:
            attempt.kind = "after_temporary" if earlier.temporary else "blind"
            attempt.failures_in_a_row = earlier.failures_in_a_row + 1
            attempt.first_of_row = earlier.first_of_row


class _Waiting:
    """Calls without a result. Ids can be absent or used again, so the newest turn's calls come first."""

    def __init__(self) -> None:
        self._turn = 0
        self._queues: dict[tuple[str, str], tuple[int, deque[Attempt]]] = {}

    def end_turn(self) -> None:
        self._turn += 1

    def add(self, attempt: Attempt) -> None:
        for key in self._keys(attempt.call):
            if key not in self._queues or self._queues[key][0] != self._turn:
                self._queues[key] = (self._turn, deque())
            self._queues[key][1].append(attempt)

    def find(self, id_: str, tool: str) -> Attempt | None:
        for key in [(id_, tool), (id_, "")] if id_ else [("", tool)]:
            queue = self._queues[key][1] if key in self._queues else deque()
            while queue and queue[0].answered:
                queue.popleft()
            if queue:
                return queue[0]
        return None

    def remove(self, oldest: Attempt) -> None:
        for key in self._keys(oldest.call) & self._queues.keys():
            queue = self._queues[key][1]
            if queue and queue[0] is oldest:
                queue.popleft()
            if not queue:
                del self._queues[key]

    @staticmethod
    def _keys(call: Call) -> set[tuple[str, str]]:
        return {(id_, tool) for id_ in (call.id, "") for tool in (call.tool, "")}


class _Seen:
    """Results so far. Calls are compared by number, so the order of parallel results changes nothing."""

    def __init__(self) -> None:
        self.any_failure = False
        self._failures: dict[Signature, Attempt] = {}
        self._failed_text: dict[tuple[str, str], int] = {}
        self._succeeded: dict[Signature, int] = {}

    def add(self, attempt: Attempt) -> None:
        signature, text = attempt.signature, (attempt.call.tool, attempt.call.arguments.text)
        self.any_failure = self.any_failure or attempt.failed
        if not attempt.call.comparable:
            return
        if attempt.succeeded:
            self._succeeded[signature] = max(self._succeeded.get(signature, 0), attempt.number)
        elif attempt.failed:
            self._failed_text[text] = max(self._failed_text.get(text, 0), attempt.number)
            if self._failures.setdefault(signature, attempt).number < attempt.number:
                self._failures[signature] = attempt

    def settle(self, attempt: Attempt) -> None:
        """Forgets a success that mends no failure. By now, all failures before it are known."""
        signature = attempt.signature
        if signature not in self._failures and self._succeeded.get(signature) == attempt.number:
            del self._succeeded[signature]

    def failure_repeated_by(self, attempt: Attempt) -> tuple[Attempt | None, bool]:
        failure, mended = self._failures.get(attempt.signature), self._succeeded.get(attempt.signature, 0)
        if failure is None or failure.number < mended or not attempt.call.comparable:
            return None, False
        return failure, self._failed_text.get((attempt.call.tool, attempt.call.arguments.text), 0) > mended
