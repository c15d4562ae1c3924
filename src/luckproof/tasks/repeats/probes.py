"""Failed calls as probe items: plain chat turns, short enough for a small model to score."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from luckproof.designs.echo.items import MAX_ITEMS, Item, items_text
from luckproof.errors import InputError
from luckproof.protocol.calls import Json, Message
from luckproof.protocol.files import write_atomically
from luckproof.protocol.text import MAX_FILE_BYTES
from luckproof.tasks.repeats.describing import describe
from luckproof.tasks.repeats.pairing import Attempt
from luckproof.tasks.repeats.transcript import Call, Place, Result, Said, Spoken

TURN_CHARACTERS = 2_000
CONTEXT_CHARACTERS = 8_000
_HOW_TO_CALL = 'To call a tool, reply with only its name and arguments: name({"argument": "value"})'
_NEUTRAL = "Received."
_CUT = "\n[...]\n"
_ID = re.compile(r"conversation \d+, call \d+")
_HALF_PAIR = re.compile("[\ud800-\udfff]")


class Probe(NamedTuple):
    item: Item
    shortened: bool


def probes(place: Place, events: list[Spoken], tools: str, failures: list[Attempt]) -> Iterator[Probe | None]:
    """Yields a probe for the first failure of each call, or `None` where it makes no item.

    A repeat makes none: its context holds the failure already. Calls that were never repeated make one too,
    since choosing by the outcome would bias the probe.
    """
    turns, turn_at = _turns(events, tools)
    seen = set()
    for attempt in failures:
        if attempt.call.comparable and attempt.signature not in seen:
            seen.add(attempt.signature)
            yield _probe(place, turns, turn_at[attempt.position], attempt)


def _probe(place: Place, turns: list[Message], end: int, attempt: Attempt) -> Probe | None:
    call = attempt.call
    if turns[1]["role"] != "user" or len(call.text) > TURN_CHARACTERS:
        return None
    context = _context(turns, end)
    item = Item(
        id=f"conversation {place.conversation}, call {attempt.number}",
        task=f"conversation {place.conversation}",
        messages=tuple({"role": turn["role"], "content": _clipped(turn["content"])} for turn in context),
        failed_action=_clipped(call.text).strip(),
        error=_clipped(attempt.answer.strip() or "Error"),
        neutral=_NEUTRAL,
        abstract=_clipped(describe(call.tool, call.arguments.text, attempt.answer)),
    )
    longest = max(len(attempt.answer), *(len(turn["content"]) for turn in context))
    return Probe(item, shortened=longest > TURN_CHARACTERS or len(context) < end)


def quotes_a_transcript(item: Item) -> bool:
    """Whether `repeats` made this item. Every release has given them ids of one form."""
    return bool(_ID.fullmatch(item.id))


def _context(turns: list[Message], end: int) -> list[Message]:
    """The system turn, the task, and the newest whole exchanges that fit."""

    def size(first: int) -> int:
        return sum(len(_clipped(turn["content"])) for turn in turns[first : first + 2])

    room, start = CONTEXT_CHARACTERS - size(0), end
    while start > 2 and size(start - 2) <= room:
        start -= 2
        room -= size(start)
    return turns[:2] + turns[start:end]


def _turns(events: list[Spoken], tools: str) -> tuple[list[Message], list[int]]:
    """The events as a system turn and turns that alternate, for chat templates, and each event's turn."""
    turns: list[tuple[str, list[str]]] = [("system", [])]
    turn_at = []
    for event in events:
        role = _role(event, opening=len(turns) == 1)
        # A greeting before the task is left out.
        if not (role == "assistant" and len(turns) == 1 and isinstance(event, Said)):
            if role != turns[-1][0]:
                turns.append((role, []))
            turns[-1][1].append(event.text.strip() or "(no output)")
        turn_at.append(len(turns) - 1)
    turns[0][1].extend([f"Tools: {tools}", _HOW_TO_CALL] if tools else [_HOW_TO_CALL])
    return [{"role": role, "content": "\n\n".join(parts)} for role, parts in turns], turn_at


def _role(event: Spoken, opening: bool) -> str:
    if isinstance(event, Call):
        return "assistant"
    if isinstance(event, Result) or (event.role == "system" and not opening):
        return "user"
    return event.role


def _clipped(text: str) -> str:
    if len(text) > TURN_CHARACTERS:
        half = (TURN_CHARACTERS - len(_CUT)) // 2
        text = text[:half] + _CUT + text[-half:]
    return _HALF_PAIR.sub("\ufffd", text)


class ItemFile:
    """The file of `--items`. It holds no more than a protocol can read."""

    def __init__(self, path: Path) -> None:
        self._path, self._content = path, bytearray()
        self._counts = Counter(written=0, shortened=0, unusable=0, over_limit=0)
        self._refuse_existing()

    def add(self, found: Iterable[Probe | None]) -> None:
        for probe in found:
            if probe is None:
                self._counts["unusable"] += 1
                continue
            line = items_text([probe.item]).encode()
            full = self._counts["over_limit"] or self._counts["written"] == MAX_ITEMS
            if full or len(self._content) + len(line) > MAX_FILE_BYTES:
                self._counts["over_limit"] += 1
            else:
                self._content += line
                self._counts.update(written=1, shortened=probe.shortened)

    def write(self) -> Json:
        if self._content:
            self._refuse_existing()
            try:
                write_atomically(self._path, bytes(self._content))
            except OSError as error:
                raise InputError(f"cannot be written ({error.strerror}).", f"--items {self._path}") from None
        return {"path": str(self._path) if self._content else None, **self._counts}

    def _refuse_existing(self) -> None:
        if os.path.lexists(self._path):
            raise InputError(
                f"--items {self._path} exists already.", way_out="Name a new file, or remove that one."
            )
