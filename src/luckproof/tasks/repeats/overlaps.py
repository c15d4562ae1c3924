"""Conversations that hold the same calls, as the lines of a log of requests do. Each call counts once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from luckproof.errors import InputError
from luckproof.tasks.repeats.formats import RUNS
from luckproof.tasks.repeats.pairing import Recent
from luckproof.tasks.repeats.recognising import Piece
from luckproof.tasks.repeats.transcript import Call, Place, Result, Said, Spoken

Overlap = Literal["same", "separate"]
"""The value of --overlap: whether conversations that begin alike are one, where no id tells."""
MOST_HELD = 32_000_000
"""The most characters of conversations that are held back, in case a later line continues them."""
_AN_EVENT = 500
"""The memory that a held event takes besides its text, in characters."""
_CALLS_REMEMBERED, _HISTORIES_REMEMBERED = 100_000, 10_000
_RANDOM = re.compile(r".*(?:\d[A-Za-z]|[a-z][A-Z].*[a-z][A-Z])|.{20}")


@dataclass(eq=False)
class _Held:
    place: Place
    piece: Piece
    calls: dict[int, int]
    """The key of each call that can be known again, with its position among the events."""
    history: int
    """The hash of all that was said, where no call was made."""

    def __post_init__(self) -> None:
        texts = (event.text for event in self.piece.events if isinstance(event, Spoken))
        self.size = _AN_EVENT + sum(_AN_EVENT + len(text) for text in texts)
        self.last = next(reversed(self.calls), 0)


class Overlaps:
    """Joins conversations that share calls. Each is held back until newer ones need its room."""

    def __init__(self, overlap: Overlap | None) -> None:
        self._overlap, self._size = overlap, 0
        self._held: dict[_Held, None] = {}
        self._holding: dict[int, _Held] = {}
        self._ending: dict[int, _Held] = {}
        self._counted = Recent(_CALLS_REMEMBERED)
        """By a call's key: whether its conversation ended with it."""
        self._openings, self._middles, self._ends = (Recent(_HISTORIES_REMEMBERED) for _ in range(3))

    def add(self, place: Place, piece: Piece) -> Iterator[tuple[Place, Piece]]:
        if any(isinstance(event, Call | Result) and event.time is not None for event in piece.events):
            yield place, piece  # Each span is saved once, and in no order.
            return
        new = self._read(place, piece)
        if not (new.calls or new.history):
            yield place, piece
            return
        ended = next((key for key in reversed(new.calls) if key in self._ending), new.last)
        if old := self._ending.get(ended) or self._holding.get(ended):
            self._drop(old)
            new = _joined(old, new, ended)
        elif new.last not in self._counted and any(map(self._counted.get, new.calls)):
            raise InputError(
                "it goes on with a conversation from too far back to be joined to it.",
                f"{place.file}:{place.line}",
                "Sort the log by conversation, or keep only each one's last line.",
            )
        self._held[new] = None
        self._size += new.size
        self._holding |= dict.fromkeys(new.calls, new)
        if new.calls:
            self._ending[new.last] = new
        while self._size > MOST_HELD and len(self._held) > 1:
            yield from self._release_oldest()

    def rest(self) -> Iterator[tuple[Place, Piece]]:
        while self._held:
            yield from self._release_oldest()

    def _read(self, place: Place, piece: Piece) -> _Held:
        """The conversation with a key for each call: its random id, or else a hash of all before it."""
        may_be_a_request = piece.format not in RUNS and self._overlap != "separate"
        calls: dict[int, int] = {}
        unsure: list[int] = []
        history, has_calls = 0, False
        for position, event in enumerate(piece.events):
            # A system turn may differ from one request to the next, if only by the time of day.
            if not isinstance(event, Spoken) or (isinstance(event, Said) and event.role == "system"):
                continue
            if history and may_be_a_request and not has_calls:
                self._openings.add(history)
            history = hash((history, piece.format, event.id if isinstance(event, Call) else "", event.text))
            if isinstance(event, Call):
                has_calls, by_id = True, hash((event.id, event.tool, event.arguments.normalised))
                if _has_a_random_id(event) and by_id not in calls:
                    calls[by_id] = position
                elif calls or (may_be_a_request and self._overlap == "same"):
                    calls[history] = position
            if has_calls and may_be_a_request and not calls:
                unsure.append(history)
        if unsure:
            last = piece.events[-1]
            self._refuse_overlap(place, unsure, isinstance(last, Said) and last.role == "assistant")
        return _Held(place, piece, calls, history if may_be_a_request and not has_calls else 0)

    def _refuse_overlap(self, place: Place, histories: list[int], is_finished: bool) -> None:
        """Refuses a conversation that begins with another, where no id tells whether their calls are one.

        Equal finished ones pass as two runs, since a log has no cause to save a finished one again.
        """
        *middles, end = histories
        earlier = map(self._ends.get, middles if is_finished else histories)
        if other := self._middles.get(end) or next(filter(None, earlier), None):
            raise InputError(
                f"conversations {place.conversation} and {other.conversation} ({other.file}:{other.line}) "
                "are the same as far as the shorter goes, and no random id shows whether their calls were "
                "made once or twice.",
                f"{place.file}:{place.line}",
                "Add `--overlap same` if this is a log of requests, or `--overlap separate` if each is a run "
                "of its own.",
            )
        for history in middles:
            self._middles.add(history, place)
        self._ends.add(end, place)

    def _drop(self, held: _Held) -> None:
        del self._held[held]
        self._size -= held.size
        for index in (self._holding, self._ending):
            for key in held.calls:
                if index.get(key) is held:
                    del index[key]

    def _release_oldest(self) -> Iterator[tuple[Place, Piece]]:
        """Yields the oldest conversation. Calls counted before stay as copies, since it may repeat them."""
        held = next(iter(self._held))
        self._drop(held)
        if held.history in self._openings:
            return  # A request from before its conversation's first call.
        events = list(held.piece.events)
        for key, position in held.calls.items():
            if key not in self._counted:
                self._counted.add(key, key == held.last)
            elif isinstance(call := events[position], Call):
                events[position] = replace(call, is_copy=True)
        yield held.place, replace(held.piece, events=events)


def _has_a_random_id(call: Call) -> bool:
    """Whether a call's id looks random, unlike `call_2` or `get_weather:0`, which recur in every run."""
    return any(map(_RANDOM.match, re.findall("[A-Za-z0-9]{8,}", call.id.replace(call.tool, ""))))


def _joined(old: _Held, new: _Held, shared: int) -> _Held:
    """Two conversations joined at a shared call, from the longer part before it and the longer after.

    A request may leave out early turns.
    """
    # Of two equal beginnings the shorter request's is taken, since a later one may have cleared old results.
    head = max(old, new, key=lambda one: (list(one.calls).index(shared), -len(one.calls)))
    tail = max(old, new, key=lambda one: len(one.piece.events) - one.calls[shared])
    cut, start = head.calls[shared], tail.calls[shared]
    calls = {key: at for key, at in head.calls.items() if at < cut}
    calls |= {key: at - start + cut for key, at in tail.calls.items() if at >= start}
    copies = old.piece.copies + new.piece.copies + len(old.calls.keys() & new.calls.keys())
    events = head.piece.events[:cut] + tail.piece.events[start:]
    return _Held(tail.place, replace(tail.piece, events=events, copies=copies), calls, 0)
