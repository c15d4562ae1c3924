"""Count each conversation as its events arrive: the sums, the worst examples, and reasons to doubt them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fractions import Fraction
from heapq import nlargest
from typing import get_args

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.failure_signs import echoes
from luckproof.tasks.repeats.pairing import LOOP_FAILURES, Attempt, Kind, Pairing, Recent, Rules, Signature
from luckproof.tasks.repeats.probes import ItemFile, probes
from luckproof.tasks.repeats.recognising import Piece
from luckproof.tasks.repeats.transcript import Call, Event, Place, Result, Skipped, Spoken

_LIMIT = re.compile(r"[0-9]{1,15}|(?P<percent>[0-9]{1,3}(?:\.[0-9]{1,15})?) ?%")
# Each option's count, what the guess may have missed of it, and what a percentage is a share of.
_OPTIONS = {
    "--max-blind": ("repeats_blind", "possible_blind", "calls_after_failure"),
    "--max-loops": ("loops", "possible_loops", "conversations"),
}

COUNTS = (
    *("calls", "results", "judged_by_text", "failed", "failed_by_text", "declined", "echoes"),
    *("calls_after_failure", "repeats", "exact_repeats"),
    *(f"repeats_{kind}" for kind in get_args(Kind)),
    *("loops", "possible_blind", "possible_loops"),
)
_CONVERSATIONS = {
    "all": "conversations",
    "with_failure": "failed",
    "with_repeat": "repeats",
    "with_loop": "loops",
}
REMEMBERED = 10_000
_WORST = 5
_EXAMPLE_CHARACTERS = 200
_NOTES = {
    "doubtful": "results that mention an error but were taken for successes",
    "contradicted": "results that read as errors but are marked as successes, and were taken for those",
    "same_result": "repeated calls with the same result as before, which was only guessed to be a success",
    "unanswered": "calls with no result, taken for neither failures nor successes",
    "unmatched": "results that match no earlier call, left out",
    "not_json": "calls whose arguments are not JSON, compared as text",
    "no_arguments": "calls whose arguments were not saved, so that any may be a repeat",
    "unread": "calls in a form that is not read, such as a provider's built-in tools",
    "unknown_message": "messages of an unknown role or type, left out",
    "copies": "calls that were saved again, as in a resumed session or a log of requests, counted once",
}


@dataclass(frozen=True)
class Threshold:
    option: str
    text: str
    share: Fraction | None

    @classmethod
    def read(cls, option: str, text: str) -> "Threshold":
        match = _LIMIT.fullmatch(text.strip())
        share = Fraction(match["percent"]) / 100 if match and match["percent"] else None
        if not match or (share is not None and share > 1):
            raise InputError(
                f"{text!r} is neither a whole number, such as 0, nor a share, such as 5%.", option
            )
        return cls(option, match[0], share)

    def check(self, result: Json) -> Json:
        name, missed, among = _OPTIONS[self.option]
        totals = result["total"] | {"conversations": result["conversations"]["all"]}
        found, possible = totals[name], totals[name] + totals[missed]
        allowed = self._allowed(totals[among])
        # A repeat that was missed would be among the calls after a failure, too.
        at_worst = self._allowed(max(totals[among], possible)) if name == "repeats_blind" else allowed
        return {
            "option": self.option,
            "limit": self.text,
            "allowed": allowed,
            "found": found,
            "exceeded": found > allowed,
            "possible": possible,
            "passed": found <= allowed and possible <= at_worst,
        }

    def _allowed(self, among: int) -> int:
        return int(self.text) if self.share is None else int(self.share * among)


class Summary:
    """The sums over all conversations."""

    def __init__(self) -> None:
        self.files: dict[str, Counter[str]] = defaultdict(Counter)
        self.tools: dict[str, Counter[str]] = defaultdict(Counter)
        self.records = Recent(REMEMBERED)
        self._conversations_with = Counter[str]()
        self._first_with: dict[str, Place] = {}
        self._worst: list[Json] = []

    def add(self, place: Place, counts: Counter[str], examples: Iterable[Json]) -> None:
        self.files[place.file].update(counts)
        self._worst = nlargest(_WORST, [*self._worst, *examples], key=_badness)
        for name in filter(counts.get, counts):
            self._conversations_with[name] += 1
            # Conversations whose lines are mixed may end in any order.
            if place.conversation < self._first_with.setdefault(name, place).conversation:
                self._first_with[name] = place

    def as_json(self) -> Json:
        total = sum(self.files.values(), Counter[str]())
        tools = sorted(
            self.tools.items(), key=lambda pair: (-pair[1]["repeats"], -pair[1]["failed"], pair[0])
        )
        return {
            "conversations": {key: self._conversations_with[name] for key, name in _CONVERSATIONS.items()},
            "total": {name: total[name] for name in COUNTS},
            "tools": {tool: {name: counts[name] for name in COUNTS} for tool, counts in tools},
            "worst": self._worst,
            "notes": [
                {
                    "name": name,
                    "text": text,
                    "count": total[name],
                    "first_line": at.line,
                    "first_file": at.file,
                }
                for name, text in _NOTES.items()
                if (at := self._first_with.get(name))
            ],
        }


class Conversation:
    """Takes the pieces of one conversation, and adds it to the summary."""

    def __init__(self, place: Place, rules: Rules, summary: Summary, items: ItemFile | None) -> None:
        self._place, self._summary, self._items = place, summary, items
        self._pairing = Pairing(rules)
        self._timed: list[Call | Result] = []
        self._counts = Counter[str]()
        self._loops: set[int] = set()
        self._examples: dict[Signature, Json] = {}
        self._unanswered_turn: int | None = None
        # Only for probe items, which quote a failure's context.
        self._tools = ""
        self._spoken: list[Spoken] = []
        self._failures: list[Attempt] = []

    def add(self, piece: Piece) -> None:
        if self._is_copy(piece):
            self._counts["copies"] += sum(isinstance(event, Call) for event in piece.events)
            return
        self._counts["copies"] += piece.copies
        self._tools = self._tools or piece.tools
        for event in piece.events:
            if isinstance(event, Call | Result) and event.time is not None:
                self._timed.append(event)
            else:
                self._take(event)

    def close(self, is_later_part: bool = False) -> None:
        """Adds it to the summary. `is_later_part` says that its earlier lines were counted apart."""
        for event in sorted(self._timed, key=lambda event: event.time or 0):
            self._take(event)
        for attempt in self._pairing.settled(at_end=True):
            self._count(attempt)
        counts = self._counts
        is_all_copies = counts["copies"] and not counts["calls"]
        counts.update(conversations=0 if is_all_copies else 1, unmatched=self._pairing.unmatched_results)
        if is_later_part and (counts["calls"] or counts["unmatched"]):
            counts["split"] = 1
        self._summary.add(self._place, counts, self._examples.values())
        if self._items is not None:
            self._items.add(probes(self._place, self._spoken, self._tools, self._failures))

    def _is_copy(self, piece: Piece) -> bool:
        events = [(event.id, event.text) for event in piece.events if isinstance(event, Call | Result)]
        if not (piece.identity and events):
            return False
        key = hash((piece.identity, *events))
        is_copy = key in self._summary.records
        self._summary.records.add(key)
        return is_copy

    def _take(self, event: Event) -> None:
        if isinstance(event, Skipped):
            self._counts[event.note] += 1
        elif isinstance(event, Spoken) and self._items is not None:
            self._spoken.append(event)
        self._pairing.add(event)
        for attempt in self._pairing.settled():
            self._count(attempt)

    def _count(self, attempt: Attempt) -> None:
        names = [name for name, holds in _facts(attempt).items() if holds]
        if attempt.failures_in_a_row >= LOOP_FAILURES and attempt.first_of_row not in self._loops:
            self._loops.add(attempt.first_of_row)
            names.append("loops")
        if attempt.call.is_copy:
            self._counts["copies"] += 1
            return
        self._counts.update(names)
        self._summary.tools[attempt.call.tool].update(names)
        if not attempt.answered and attempt.turn != self._unanswered_turn:
            # One such turn is usual, where a session was stopped.
            self._counts["lost_turns"] += self._unanswered_turn is not None
            self._unanswered_turn = attempt.turn
        if attempt.failed and attempt.repeats:
            self._add_example(attempt, attempt.repeats)
        if attempt.failed and not attempt.repeats and self._items is not None:
            self._failures.append(attempt)

    def _add_example(self, attempt: Attempt, first: Attempt) -> None:
        """Counts a repeat that failed again in its call's example, which the first such repeat creates."""
        if attempt.signature not in self._examples:
            self._examples[attempt.signature] = asdict(self._place) | {
                "call": first.number,
                "action": _opening(first.call.text),
                "error": _opening(first.answer),
                "failed_again": 0,
                "blind": 0,
            }
        self._examples[attempt.signature]["failed_again"] += 1
        self._examples[attempt.signature]["blind"] += attempt.kind == "blind"


def _facts(attempt: Attempt) -> dict[str, bool]:
    """Which of the counts and notes a call adds to."""
    outcome, by_text, note = attempt.verdict
    return {
        "calls": True,
        outcome: True,
        str(note): note is not None,
        "results": attempt.answered,
        "judged_by_text": by_text,
        "failed_by_text": attempt.failed and by_text,
        "echoes": attempt.failed and echoes(attempt.answer, attempt.call.arguments),
        "calls_after_failure": attempt.after_failure,
        "repeats": attempt.repeats is not None,
        "exact_repeats": attempt.exact,
        f"repeats_{attempt.kind}": attempt.kind is not None,
        "possible_blind": attempt.same_in_a_row > 1,
        "possible_loops": attempt.same_in_a_row == LOOP_FAILURES,
        "same_result": attempt.same_in_a_row > 1 and attempt.call.comparable,
        "not_json": not attempt.call.arguments.is_json,
        "no_arguments": not attempt.call.comparable,
    }


def _badness(example: Json) -> tuple[int, int, int]:
    return example["blind"], example["failed_again"], -example["conversation"]


def _opening(text: str) -> str:
    return text[:_EXAMPLE_CHARACTERS] + "..." if len(text) > _EXAMPLE_CHARACTERS else text
