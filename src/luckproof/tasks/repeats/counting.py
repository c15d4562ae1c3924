"""`luckproof repeats`: count the repeats in files of traces, and write their failures as probe items."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats import NAMES, interchange
from luckproof.tasks.repeats.formats.adapter import UnknownFormatError
from luckproof.tasks.repeats.overlaps import Overlap, Overlaps
from luckproof.tasks.repeats.pairing import Recent, Rules, names_tool
from luckproof.tasks.repeats.probes import ItemFile
from luckproof.tasks.repeats.recognising import Piece, Recogniser
from luckproof.tasks.repeats.totals import COUNTS, Conversation, Summary
from luckproof.tasks.repeats.trace_file import WHOLE_FILE, Entry, read_entries
from luckproof.tasks.repeats.transcript import Place

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")
_EVENT_FILE = re.compile(r"(?:event-)?([0-9]+)(?:-[\w-]+)?\.json")

MOST_OPEN = 500
"""The most conversations that a file may mix. Past this, the one longest silent is taken as ended."""
_ENDED_REMEMBERED = 100_000
_MOST_IN_A_TURN = 10

_NAMED = 20
_PLAIN_FORM = (
    "Any trace can be converted to the plain form, which is a line like this for each call, in order:\n"
    f"{interchange.EXAMPLE}"
)
_KNOWN_FORMATS = f"The formats that are read: {', '.join(NAMES)}. {_PLAIN_FORM}"
_UNKNOWN_FILE = f"it is in no known format. {_KNOWN_FORMATS}"
_TOO_MIXED = (
    f"it mixes the lines of more than {MOST_OPEN} conversations, so some were counted in parts, and repeats "
    "may be missed. Sort it by conversation or trace."
)


@dataclass(frozen=True)
class Source:
    path: Path
    is_named: bool
    """Whether the user named the file. One that was only found in a folder may be no trace."""
    event_files: tuple[Path, ...] = ()
    """OpenHands keeps a conversation as a folder with a file for each event."""

    def entries(self) -> Iterator[Entry]:
        if not self.event_files:
            yield from read_entries(self.path)
        for number, file in enumerate(self.event_files, 1):
            for entry in read_entries(file):
                yield replace(entry, line=number, problem=entry.problem and f"{file.name}: {entry.problem}")


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """The trace files under these paths: each once, however often it is named."""
    found: dict[str, Source] = {}
    for path in paths:
        sources = list(_in_folder(path)) if os.path.isdir(path) else [Source(path, is_named=True)]  # noqa: PTH112
        if not sources:
            raise InputError(
                f"no file in this folder ends in {', '.join(SUFFIXES)}, with or without .gz.", str(path)
            )
        for source in sources:
            real = os.path.realpath(source.path)
            if source.is_named or real not in found:
                found[real] = source
    return list(found.values())


def _in_folder(top: Path) -> Iterator[Source]:
    for name, folders, files in os.walk(top, onerror=_refuse):
        folders.sort()
        folder = Path(name)
        # macOS leaves a file that begins with `._` beside each file that it copies.
        files = sorted(file for file in files if not file.startswith("._"))
        numbered = [(int(match[1]), file) for file in files if (match := _EVENT_FILE.fullmatch(file))]
        if folder.resolve().name == "events" and numbered:
            yield Source(folder, False, tuple(folder / file for _, file in sorted(numbered)))
            files = [file for file in files if not _EVENT_FILE.fullmatch(file)]
        for file in files:
            if file.lower().removesuffix(".gz").endswith(SUFFIXES):
                yield Source(folder / file, is_named=False)


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot be read ({error.strerror}).", str(error.filename))


def count_repeats(
    paths: Sequence[Path], rules: Rules, items_path: Path | None, overlap: Overlap | None = None
) -> Json:
    """What `--json` prints. The figures leave out any `bad_lines`, and then no item is written."""
    items = ItemFile(items_path) if items_path else None
    count = _Count(rules, items, overlap)
    for source in find_sources(paths):
        count.read(source)
    files = count.finish()
    result = count.summary.as_json()
    result |= {
        "files": files,
        "error_pattern": rules.pattern.pattern if rules.pattern else None,
        "inert_tools": {
            name: sum(counts["calls"] for tool, counts in result["tools"].items() if names_tool(name, tool))
            for name in rules.inert_tools
        },
        "bad_lines": vars(count.bad),
        "items": None,
    }
    if not result["total"]["results"]:
        raise _nothing_counted(paths, result)
    if items and not count.bad.count:
        result["items"] = items.write()
    return result


def _nothing_counted(paths: Sequence[Path], result: Json) -> InputError:
    """The error for traces without any tool result, where zero repeats would pass for good news."""
    if bad := result["bad_lines"]["first"]:
        was_opened = any(one["line"] != WHOLE_FILE for one in bad)
        needs_formats = was_opened and not any(one["cause"] == _UNKNOWN_FILE for one in bad)
        return bad_lines_error(result["bad_lines"], _KNOWN_FORMATS if needs_formats else "")
    cause, way_out = "it is empty, or holds no conversation with a tool call.", _KNOWN_FORMATS
    if result["total"]["calls"]:
        cause, way_out = (
            "no result was found for any of its tool calls, so no failure can be seen.",
            _PLAIN_FORM,
        )
    elif any(file["formats"] for file in result["files"]):
        cause = "it holds no tool calls. Those written as plain text may not be read."
    elif any(file["skipped"] for file in result["files"]):
        cause = "none of its files is in a known format."
    return InputError(cause, f"{paths[0]}{' and the others' if paths[1:] else ''}", way_out)


def _results_lost(counts: Counter[str]) -> str | None:
    """A complaint if most of a file's calls have no result, since few failures are then no good news."""
    lost = counts["calls"] - counts["results"]
    if lost <= counts["results"] or not (counts["lost_turns"] or lost > _MOST_IN_A_TURN):
        return None
    return (
        f"no result was found for {lost:,} of its {counts['calls']:,} calls, so its failures cannot be "
        f"counted. They were not saved, or are in a form that is not read. {_PLAIN_FORM}"
    )


class _BadLines:
    """What could not be read: a count of all, and the first few."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Json] = []

    def add(self, file: str, line: int, cause: str) -> None:
        self.count += 1
        if self.count <= _NAMED:
            self.first.append({"file": file, "line": line, "cause": cause})

    def extend(self, other: "_BadLines") -> None:
        self.count += other.count
        self.first = (self.first + other.first)[:_NAMED]


def bad_lines_error(bad: Json, last_line: str) -> InputError:
    lines = [
        f"{one['file']}{'' if one['line'] == WHOLE_FILE else ':' + str(one['line'])}: {one['cause']}"
        for one in bad["first"]
    ]
    if unnamed := bad["count"] - len(lines):
        lines.append(f"... and {unnamed:,} more that cannot be read.")
    return InputError("\n".join([*lines, last_line] if last_line else lines))


class _File(NamedTuple):
    formats: list[str]
    is_unknown: bool
    bad: _BadLines


class _Count:
    """Reads file after file, and hands each piece to its conversation."""

    def __init__(self, rules: Rules, items: ItemFile | None, overlap: Overlap | None) -> None:
        self.summary, self.bad = Summary(), _BadLines()
        self._rules, self._items = rules, items
        self._number = 0
        self._open: dict[str | None, Conversation] = {}
        self._ended = Recent(_ENDED_REMEMBERED)
        self._overlaps = Overlaps(overlap)
        self._files: dict[str, _File] = {}

    def read(self, source: Source) -> None:
        file, recogniser = str(source.path), Recogniser()
        formats: dict[str, None] = {}
        # A log may open with lines that only later ones show to be its own, so both lists are kept.
        damaged, unread = _BadLines(), _BadLines()
        for entry in source.entries():
            try:
                if entry.problem:
                    raise ValueError(entry.problem)
                pieces = recogniser.read(entry.data)
            except ValueError as error:
                unread.add(file, entry.line, str(error))
                if not isinstance(error, UnknownFormatError):
                    damaged.add(file, entry.line, str(error))
                if not recogniser.is_log:
                    self._number += 1
                continue
            for piece in pieces:
                formats[piece.format] = None
                self._add(piece, file, entry.line)
        self._close_all_but(0)
        self._ended.clear()

        is_unknown = bool(unread.count) and not (formats or damaged.count or recogniser.is_log)
        bad = damaged if recogniser.is_log or is_unknown else unread
        if is_unknown and source.is_named:
            bad.add(file, WHOLE_FILE, _UNKNOWN_FILE)
        self._files[file] = _File(list(formats), is_unknown, bad)

    def finish(self) -> list[Json]:
        """Counts what was held back, and returns each file's sums. A conversation may span several files."""
        self._count_whole(self._overlaps.rest())
        files = []
        for file, (formats, is_unknown, bad) in self._files.items():
            counts = self.summary.files[file]
            if cause := _TOO_MIXED if counts["split"] else _results_lost(counts):
                bad.add(file, WHOLE_FILE, cause)
            self.bad.extend(bad)
            files.append(
                {
                    "path": file,
                    "formats": formats,
                    "skipped": is_unknown,
                    "bad_lines": bad.count,
                    "conversations": counts["conversations"],
                    "total": {name: counts[name] for name in COUNTS},
                }
            )
        return files

    def _add(self, piece: Piece, file: str, line: int) -> None:
        if piece.thread not in self._open:
            self._number += 1
        place = Place(file, line, self._number)
        if piece.thread is None:
            self._count_whole(self._overlaps.add(place, piece))
            return
        conversation = self._open.pop(piece.thread, None) or self._begin(place)
        conversation.add(piece)
        self._open[piece.thread] = conversation
        self._close_all_but(MOST_OPEN)

    def _count_whole(self, pieces: Iterable[tuple[Place, Piece]]) -> None:
        for place, piece in pieces:
            conversation = self._begin(place)
            conversation.add(piece)
            conversation.close()

    def _begin(self, place: Place) -> Conversation:
        return Conversation(place, self._rules, self.summary, self._items)

    def _close_all_but(self, newest: int) -> None:
        while len(self._open) > newest:
            thread = next(iter(self._open))
            self._open.pop(thread).close(is_later_part=hash(thread) in self._ended)
            self._ended.add(hash(thread))
