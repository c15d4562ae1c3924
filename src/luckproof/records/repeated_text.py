"""Long requests, stored as parts: text that is new to their journal, and copies of what it already holds.

Laid end to end, a journal's long texts make one string. A copy is a start and a length in that string, which
is never built: it can be a thousand times the journal's size.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

Part = str | tuple[int, int]
_MOST_WORK = 2**26
_WORK_PER_BYTE = 30_000
"""What rebuilding may take for each byte of a line, in characters read or written."""
_WORK_PER_STEP = 100
_MOST_KEPT = 2**21
_MOST_KNOWN = 1_000_000
_PIECE = re.compile(r"(?s).{1,96}[^\\.}kv7。，।]{0,2000}")
"""A piece of text. It ends before a fairly rare character, so equal stretches soon fall into equal pieces."""


class AbsurdTextError(ValueError):
    def __init__(self) -> None:
        super().__init__("its text would unpack to an absurd size")


class _Line(NamedTuple):
    starts: list[int]
    """Where each part starts, and then where the last ends."""
    parts: Sequence[Part]
    size: int
    """The work of reading it."""

    @classmethod
    def of(cls, parts: Sequence[Part], start: int) -> "_Line":
        size = sum(len(part) if isinstance(part, str) else _WORK_PER_STEP for part in parts)
        return cls(list(accumulate(map(length_of, parts), initial=start)), parts, size)


def length_of(part: Part) -> int:
    return len(part) if isinstance(part, str) else part[1]


class LongTexts:
    """The long texts of one journal. Only offsets, and a few lines, stay in memory."""

    def __init__(self, parts_at: Callable[[int], Sequence[Part]]) -> None:
        self._parts_at = parts_at
        self._starts: list[int] = []
        self.offsets: list[int] = []
        """The file offsets of the lines that have parts."""
        self.length = 0
        self._kept: dict[int, _Line] = {}
        self._kept_size = 0

    def add(self, parts: Sequence[Part], offset: int) -> None:
        end = self.length
        for part in parts:
            if not isinstance(part, str) and not 0 <= part[0] < part[0] + part[1] <= end:
                raise ValueError("it copies text that is not before it")
            end += length_of(part)
        if end - self.length > _MOST_WORK:
            raise AbsurdTextError
        self._starts.append(self.length)
        self.offsets.append(offset)
        self.length = end

    def start_of(self, offset: int) -> int:
        """Where the text of the line at this offset starts. That may be the line which comes next."""
        number = bisect_right(self.offsets, offset - 1)
        return self._starts[number] if number < len(self._starts) else self.length

    def rebuilt(self, parts: Sequence[Part], offset: int, line_bytes: int) -> str:
        """The text of the line at this offset, which has these parts."""
        work = min(_MOST_WORK, _WORK_PER_BYTE * line_bytes)
        first, texts = self.start_of(offset), []
        lines = {first: _Line.of(parts, first)}
        wanted = [(first, end)] if (end := lines[first].starts[-1]) > first else []
        starts, held, _ = lines[first]
        while wanted:
            start, end = wanted.pop()
            if not starts[0] <= start < starts[-1]:
                number = bisect_right(self._starts, start) - 1
                line_start = first if start >= first else self._starts[number]
                if line_start not in lines:
                    lines[line_start] = self._line(number)
                    work -= lines[line_start].size  # Even if it was kept, so that every reader counts alike.
                starts, held, _ = lines[line_start]
            at = bisect_right(starts, start) - 1
            part, skipped, stop = held[at], start - starts[at], starts[at + 1]
            if stop < end:
                wanted.append((stop, end))
            else:
                stop = end
            if isinstance(part, str):
                texts.append(part[skipped : skipped + stop - start])
                work -= stop - start
            else:
                wanted.append((part[0] + skipped, part[0] + skipped + stop - start))
            if (work := work - _WORK_PER_STEP) < 0:
                raise AbsurdTextError
        return "".join(texts)

    def _line(self, number: int) -> _Line:
        if number not in self._kept:
            if self._kept_size > _MOST_KEPT:
                self._kept, self._kept_size = {}, 0
            self._kept[number] = _Line.of(self._parts_at(self.offsets[number]), self._starts[number])
            self._kept_size += self._kept[number].size
        return self._kept[number]


class CopyFinder:
    """Finds what a text has in common with earlier ones. It goes by hashes, so its parts must be checked."""

    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        """By hash, where a piece or a text's beginning first stood. Each new (piece, place) is a key too."""

    def parts(self, text: str, start: int) -> list[Part]:
        """Splits a text at `start` into new and copied parts. Later texts may copy from it."""
        if len(self._places) > _MOST_KNOWN:
            self._places.clear()
        pieces = _PIECE.findall(text)
        ends = list(accumulate(map(len, pieces), initial=0))
        beginnings = list(accumulate(map(hash, enumerate(pieces)), initial=0))
        # However long a conversation is, all that its last request had is then one copy.
        known = next((n for n in range(len(pieces), 0, -1) if beginnings[n] in self._places), 0)
        parts: list[Part] = [(self._places[beginnings[known]], ends[known])] if known else []
        for first, last, source in self._runs(pieces, ends, known, start):
            parts.append(
                text[ends[first] : ends[last]] if source is None else (source, ends[last] - ends[first])
            )
            for number in range(first + 1 if source is None else last, last + 1):
                self._places.setdefault(beginnings[number], start)
        return parts

    def _runs(
        self, pieces: list[str], ends: list[int], first: int, start: int
    ) -> Iterator[tuple[int, int, int | None]]:
        """Yields ranges of pieces, each with the place where it stood before, or None if it is new."""
        source: int | None = None
        for number in range(first, len(pieces)):
            piece, here = pieces[number], start + ends[number]
            next_there = None if source is None else source + ends[number] - ends[first]
            if next_there is not None and next_there < start and hash((piece, next_there)) in self._places:
                continue
            place = self._places.setdefault(hash(piece), here)
            found = place if place < start else None
            if found is None:
                self._places[hash((piece, here))] = here
            if number > first and found != next_there:
                yield first, number, source
                first = number
            if number == first:
                source = found
        if first < len(pieces):
            yield first, len(pieces), source
