"""The journal: append-only, hash-chained JSON Lines. docs/records.md describes the entries."""

import asyncio
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypedDict, cast

import msgspec
import orjson

from luckproof.errors import RecordError, UnfinishedError
from luckproof.protocol.calls import Json, Reply, session_of
from luckproof.protocol.files import lock, now, replacing, sync_folder
from luckproof.records.journal_entries import Entry, LongRequest, read_entry
from luckproof.records.repeated_text import AbsurdTextError, CopyFinder, LongTexts, Part, length_of
from luckproof.records.stored import require_known_format
from luckproof.records.tally import History, Tally

_USUAL_LINE_BYTES = 8192
FORMAT = 3
"""Format 2 added batches. Format 3 keeps the text of faults out, and stores long requests in parts."""
_BATCH_FORMAT = 2
_PARTS_FORMAT = 3
_LONG_REQUEST_BYTES = 2048
MAX_LINE_BYTES = 64 * 2**20
_RESULTS = ("outcome", "fault")
_START = "0" * 64
_PREFIX = b'{"hash":"'
_BODY_AT = len(_PREFIX) + 64 + len(b'",')


def request_digest(request: Json) -> bytes:
    return hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS)).digest()


def chained_line(previous: str, entry: Json) -> tuple[str, bytes]:
    """An entry's hash and line. The hash covers the previous hash, and every byte after itself."""
    body = orjson.dumps(entry)[1:]
    digest = hashlib.sha256(previous.encode() + body).hexdigest()
    return digest, b"".join((_PREFIX, digest.encode(), b'",', body, b"\n"))


class Answer(NamedTuple):
    request_digest: bytes
    intent_at: int
    outcome_at: int


class Head(NamedTuple):
    lines: int
    hash: str


class StoredHead(TypedDict):
    """Where a journal stood, as a seal or an amendment has it."""

    lines: int
    hash: str


Heads = dict[str, StoredHead]
"""The head of each journal, by the journal's name."""
Inspect = Callable[[Entry, Entry | None], None]
"""A callback that gets each entry with its whole request and, for a result, the call's intent."""


class Journal:
    """One journal file, read and checked whole. Of its entries, only offsets stay in memory."""

    def __init__(self, path: Path, inspect: Inspect | None = None) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"
        self.answers: dict[str, Answer] = {}
        self.inner: dict[str, Answer] = {}
        """The model calls that a session's program made. They are no calls of the study."""
        self.histories: dict[str, History] = {}
        """The history of each call that had a fault or a second attempt."""
        self.batched: dict[str, str] = {}
        """The name of the batch in which each batched call waits."""
        self.format = 0
        self.tally = Tally()
        self.head = Head(0, _START)
        self.size = 0
        self.torn = b""
        self._intents: dict[str, tuple[bytes, int]] = {}
        self._texts = LongTexts(lambda offset: _parts_of(read_entry(self._line_at(offset))["long"]))
        with path.open("rb") as file:
            for entry, length in self._checked_entries(file):
                offset, intent = self.size, self._intents.get(entry.get("call", ""))
                self._take(entry, length)
                if inspect:
                    asked = self.entry_at(intent[1]) if intent and entry["type"] in _RESULTS else None
                    inspect(self._whole(entry, offset, length), asked)

    def entry_at(self, offset: int) -> Entry:
        """The entry at this offset, as it was appended: a long request is whole again."""
        line = self._line_at(offset)
        return self._whole(read_entry(line), offset, len(line))

    def long_texts(self) -> Iterator[str]:
        """Each long request as JSON, and the body sent for it. A search of the file would miss these."""
        for offset in self._texts.offsets:
            line = self._line_at(offset)
            yield from self._texts_of(read_entry(line)["long"], offset, len(line))

    def open_intent(self, call: str) -> Entry:
        return self.entry_at(self._intents[call][1])

    def reply(self, answer: Answer) -> Reply:
        outcome = self.entry_at(answer.outcome_at)
        return Reply(**outcome["reply"]).counted(outcome.get("usage"))

    def _line_at(self, offset: int) -> bytes:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            return _read_line(descriptor, offset)
        finally:
            os.close(descriptor)

    def _texts_of(self, long: LongRequest, offset: int, length: int) -> tuple[str, str]:
        try:
            text = self._texts.rebuilt(_parts_of(long), offset, length)
        except AbsurdTextError as error:
            raise self._damage(str(error), offset) from None
        middle = sum(map(length_of, long["request"]))
        return text[:middle], text[middle:]

    def _whole(self, entry: Entry, offset: int, length: int) -> Entry:
        if not (long := entry.pop("long", None)):
            return entry
        text, body = self._texts_of(long, offset, length)
        with suppress(ValueError):
            request = entry["request"] = orjson.loads(text)
            if "sent" in entry:
                entry["sent"]["body"] = body
            stated = long["sha256"], long["keys"]
            if isinstance(request, dict) and (request_digest(request).hex(), list(request)) == stated:
                return entry
        raise self._damage("its parts do not make the request that it states", offset)

    def _checked_entries(self, file: BinaryIO) -> Iterator[tuple[Entry, int]]:
        while line := file.readline(MAX_LINE_BYTES):
            body = line.rstrip(b"\r\n")[_BODY_AT:]
            digest = hashlib.sha256(self.head.hash.encode() + body).hexdigest()
            if not line.startswith(_PREFIX + digest.encode() + b'",'):
                if line.endswith(b"\n") or len(line) == MAX_LINE_BYTES:
                    raise self._damage("its hash does not follow from the line before")
                self.torn = line
                return
            try:
                entry = read_entry(line)
            except msgspec.ValidationError as error:
                raise self._damage(f"it is malformed ({error})") from None
            except (ValueError, RecursionError):
                raise self._damage("it is not JSON") from None
            yield entry, len(line)

    def _take(self, entry: Entry, length: int) -> None:
        try:
            self._index(entry)
            self.tally.add(entry)
        except AbsurdTextError as error:
            raise self._damage(str(error)) from None
        except (KeyError, TypeError, ValueError) as error:
            raise self._damage(f"it is malformed ({error!r})") from None
        self.size += length
        self.head = Head(self.head.lines + 1, entry["hash"])

    def _index(self, entry: Entry) -> None:
        kind = entry["type"]
        if kind == "header":
            self._take_header(entry)
        elif not self.format:
            raise self._damage("a journal has one header, on its first line")
        elif "batch" in entry and self.format < _BATCH_FORMAT:
            raise self._damage(f"a journal of format {self.format} has no batches")
        elif kind in ("intent", "outcome", "fault"):
            self._index_call(kind, entry)
        if "long" in entry:
            self._index_parts(entry)

    def _index_parts(self, entry: Entry) -> None:
        if entry["type"] != "intent" or self.format < _PARTS_FORMAT:
            raise self._damage(f"only an intent of format {_PARTS_FORMAT} or later has parts")
        is_also_whole = "request" in entry or "body" in entry.get("sent", ())
        if is_also_whole or ("sent" in entry) != bool(entry["long"]["body"]):
            raise self._damage("its parts must stand for its request and its body, and for no more")
        self._texts.add(_parts_of(entry["long"]), self.size)

    def _take_header(self, entry: Entry) -> None:
        require_known_format(f"journal/{self.name}", entry["format"], FORMAT)
        if entry["format"] <= self.format:
            raise self._damage("a journal has one header, and a second only to raise its format")
        self.format = entry["format"]

    def _index_call(self, kind: str, entry: Entry) -> None:
        call = entry["call"]
        self.batched.pop(call, None)
        if kind == "intent" and "batch" in entry:
            self.batched[call] = entry["batch"]
        session = session_of(call)
        answers = self.inner if session else self.answers
        if session and kind == "intent" and session not in self._intents:
            raise self._damage(f"the call {call} belongs to no session that is under way")
        if call in answers:
            raise self._damage(f"the call {call} is repeated after it was answered")
        if kind == "intent":
            if call in self._intents:  # The attempt before has no result, as after a kill.
                self.histories.setdefault(call, History()).attempts += 1
            if call in self.histories:
                self.histories[call].last_line = self.head.lines + 1
            long = entry.get("long")
            digest = bytes.fromhex(long["sha256"]) if long else request_digest(entry["request"])
            self._intents[call] = (digest, self.size)
        elif call not in self._intents:
            raise self._damage(f"the call {call} has a result but no intent before it")
        elif kind == "outcome":
            if Reply(**entry["reply"]).impossible_score:
                raise self._damage(f"the call {call} has an impossible log-probability")
            answers[call] = Answer(*self._intents.pop(call), self.size)
        else:
            del self._intents[call]
            history = self.histories.setdefault(call, History())
            history.add_fault(entry, self.head.lines + 1, self.tally.answered)

    def _damage(self, cause: str, offset: int | None = None) -> RecordError:
        """The error for a damaged line: the one at `offset`, or else the one that is being read."""
        place = f"line {self.head.lines + 1}" if offset is None else f"the line at byte {offset:,}"
        return RecordError(
            f"journal/{self.name}, {place}, is damaged: {cause}. Nothing was skipped or changed.",
            way_out="Restore the file from a copy.",
        )


class JournalWriter(Journal):
    """A journal locked for appending. A second writer waits for the lock, or raises `BlockingIOError`."""

    def __init__(self, path: Path, header: Json, wait: bool = True) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        self._failure: OSError | None = None
        self._synced = 0
        self._syncing = asyncio.Lock()
        try:
            if not lock(self._descriptor, wait):
                raise BlockingIOError(f"{path} is in use just now")
            super().__init__(path)
            self._mend_tail(header)
            sync_folder(path.parent)
        except BaseException:
            os.close(self._descriptor)
            raise

    def append(self, kind: str, private: Json | None = None, /, **fields: object) -> None:
        """Appends an entry. Of `private`, the journal gets only a hash."""
        if kind != "header" and self.format < FORMAT:  # Not on opening: a sealed journal must stay as it is.
            first = {k: v for k, v in self.entry_at(0).items() if k not in ("hash", "type", "time")}
            self.append("header", **first | {"format": FORMAT})
        entry: Json = {"type": kind, "time": now(), **fields}
        if private:
            about = {key: entry[key] for key in ("time", "call", "batch") if key in entry}
            entry["private"] = _keep_private(self.path, about | private)
        if kind == "intent" and len(text := orjson.dumps(entry["request"])) > _LONG_REQUEST_BYTES:
            entry = self._in_parts(entry, text.decode())
        digest, line = chained_line(self.head.hash, entry)
        if self._is_overwritten():  # A line after someone else's would break the chain.
            raise self._replaced()
        self._write(line)
        self._take(cast(Entry, {"hash": digest, **entry}), len(line))

    def _in_parts(self, intent: Json, text: str) -> Json:
        request, start = intent.pop("request"), self._texts.length
        sent = dict(intent.get("sent", {}))
        body = sent.pop("body", "")
        long: LongRequest = {
            "keys": list(request),
            "sha256": request_digest(request).hex(),
            "request": self._finder.parts(text, start),
            "body": self._finder.parts(body, start + len(text)),
        }
        intent |= {"sent": sent, "long": long} if sent else {"long": long}
        with suppress(AbsurdTextError):  # No line is written that a reader would refuse, or read otherwise.
            if self._texts.rebuilt(_parts_of(long), self.size, len(orjson.dumps(intent))) == text + body:
                return intent
        return intent | {"long": long | {"request": [text], "body": [body] if body else []}}

    @cached_property
    def _finder(self) -> CopyFinder:
        """A finder that knows the journal's earlier texts, so a resumed run does not store them again."""
        finder, start = CopyFinder(), 0
        for text in self.long_texts():
            finder.parts(text, start)
            start += len(text)
        return finder

    def _line_at(self, offset: int) -> bytes:
        # From the file that we hold: another may have taken its name.
        if self._is_overwritten():
            raise self._replaced()
        return _read_line(self._descriptor, offset)

    @property
    def version(self) -> str:
        """The file's size and time, as `version_of` gives them unless someone else has changed the file."""
        return f"{self.size}@{os.fstat(self._descriptor).st_mtime_ns}"

    def require_in_place(self) -> None:
        if self._is_overwritten() or self._has_lost_its_name():
            raise self._replaced()

    async def sync(self) -> None:
        """Wait until all that was appended is on the disk. Waiting callers share one fsync."""
        wanted = self.size
        async with self._syncing:
            if self._synced < wanted:
                reached = self.size
                await asyncio.to_thread(os.fsync, self._descriptor)
                self._synced = reached

    def close(self) -> None:
        try:
            os.fsync(self._descriptor)
            if self._has_lost_its_name():  # It was replaced or deleted. The next run puts this copy back.
                rescued = work_path(self.path, "rescued")
                with open(self._descriptor, "rb", closefd=False) as held, replacing(rescued) as copy:
                    held.seek(0)
                    shutil.copyfileobj(held, copy)
        finally:
            os.close(self._descriptor)

    def _is_overwritten(self) -> bool:
        return not self._failure and os.fstat(self._descriptor).st_size != self.size

    def _has_lost_its_name(self) -> bool:
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self._descriptor))
        except FileNotFoundError:
            return True

    def _replaced(self) -> UnfinishedError:
        return UnfinishedError(
            f"journal/{self.name} was replaced while calls were being made, as `git stash` or `git checkout` "
            "does. No request left after that was seen.",
            way_out="Run the same command to go on.",
        )

    def _mend_tail(self, header: Json) -> None:
        torn, self.torn = self.torn, b""
        os.ftruncate(self._descriptor, self.size)
        if self.size and os.pread(self._descriptor, 1, self.size - 1) != b"\n":
            self._write(b"\n")
            self.size += 1
        if not self.head.lines:
            self.append("header", **header | {"format": FORMAT})
        if torn:
            self.append("torn", {"text": torn.decode(errors="replace")})

    def _write(self, data: bytes) -> None:
        try:
            # After a failed write the file ends in half a line, and only a new writer may mend that.
            while data and not self._failure:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._failure = error
        if self._failure:
            raise UnfinishedError(
                f"journal/{self.name} cannot be written ({self._failure.strerror}).",
                way_out="Free some disk space and run the same command.",
            )


def _read_line(descriptor: int, offset: int) -> bytes:
    """The line at an offset. It uses no file object, which takes longer to make than a line to parse."""
    size = _USUAL_LINE_BYTES
    while True:
        chunk = os.pread(descriptor, size, offset)
        if (end := chunk.find(b"\n") + 1) or len(chunk) < size:
            return chunk[: end or None]
        size *= 8


def _parts_of(long: LongRequest) -> list[Part]:
    return long["request"] + long["body"]


def work_path(journal: Path, kind: str) -> Path:
    """A journal's companion under work/, which is never published."""
    return journal.parents[2] / "work" / kind / journal.parent.name / journal.name


def _keep_private(journal: Path, fields: Json) -> str:
    """Keeps what a server or a function said on this machine: an error can hold a host's name or a password.

    Returns the line's hash. It is salted, so that nobody can test a guess at a password against it.
    """
    line = json.dumps({**fields, "salt": secrets.token_hex(16)}).encode()
    path = work_path(journal, "private")
    with suppress(OSError):  # Nothing depends on this file, so it must not cost a reply.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        with path.open("ab") as file:
            file.write(line + b"\n")
    return hashlib.sha256(line).hexdigest()


def read_private(journal: Path, digest: str | None) -> Json:
    """The private text that has this hash. Empty where its line is not on this machine."""
    with suppress(OSError), work_path(journal, "private").open("rb") as file:
        for line in file:
            if hashlib.sha256(line.rstrip()).hexdigest() == digest:
                return dict(json.loads(line))
    return {}
