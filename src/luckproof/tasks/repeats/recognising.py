"""Find the format of each JSON value in a file, and turn the value into pieces of conversations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats import FORMATS, chat
from luckproof.tasks.repeats.formats.adapter import (
    Document,
    Log,
    UnknownFormatError,
    inside,
    list_of,
    objects_in,
    tools_of,
)
from luckproof.tasks.repeats.transcript import Call, Event, check_depth

_DOCUMENTS = [format_ for format_ in FORMATS if isinstance(format_, Document)]
_LOGS = [format_ for format_ in FORMATS if isinstance(format_, Log)]
_LISTS = ("conversation", "history", "trajectory", "items")
_RECORD_LISTS = ("events", "contents", "spans")
_REQUESTS = ("request", "request_body", "body")


@dataclass(frozen=True)
class Piece:
    """A conversation, or the next events of one."""

    format: str
    events: list[Event]
    tools: str = ""
    """The tools' definitions as JSON, where they were saved."""
    thread: str | None = None
    """A key of the conversation that this piece continues. `None` where the piece is a whole one."""
    identity: str = ""
    copies: int = 0
    """How often its calls were saved again, in lines that were joined into it."""


def holds_conversations(data: Any) -> bool:
    """Whether this is a list of conversations, and not one conversation's list of messages."""
    if not (isinstance(data, list) and data):
        return False
    first = data[0]
    if not isinstance(first, dict):
        return isinstance(first, list)
    if chat.is_message(first) or _log_of([first]):
        return False
    keys = {"messages", *_LISTS, *_RECORD_LISTS, "input", "output"}
    return bool(_request_in(first).keys() & keys or _document_of(first))


def _request_in(line: Json) -> Json:
    """The request inside a log's line, or else the line. A response's calls recur in the next request."""
    requests = (inside(line, key) for key in _REQUESTS if "messages" not in line)
    return next((request for request in requests if request.keys() & {"messages", "input"}), line)


class Recogniser:
    """Reads one file's values in order, since what a line is can depend on those before it."""

    def __init__(self) -> None:
        self._log: Log | None = None
        self._headers = 0
        self._has_whole = False

    @property
    def is_log(self) -> bool:
        """Whether the file is a log of events. A log has many kinds, so an unknown one is no fault."""
        return self._log is not None and not self._has_whole

    def read(self, data: Any) -> list[Piece]:
        """The pieces in one JSON value. Raises UnknownFormatError, or ValueError if it is damaged."""
        check_depth(data)
        if isinstance(data, dict):
            if "messages" not in data and (log := self._log_for(data)):
                return list(self._record(log, data))
            # An event of a log may list messages that have lines of their own too.
            if self.is_log and "type" in data:
                return []
        pieces = _whole(data)
        if self.is_log and not any(isinstance(e, Call) for piece in pieces for e in piece.events):
            return []
        self._has_whole = self._has_whole or any(piece.events for piece in pieces)
        return pieces

    def _log_for(self, record: Json) -> Log | None:
        if self._log and (self._log.recognises(record) or self._log.also_reads(record)):
            return self._log
        if log := _log_of([record]):
            return log
        return chat.MESSAGE_LINES if chat.MESSAGE_LINES.recognises(record) and not self._has_whole else None

    def _record(self, log: Log, record: Json) -> Iterator[Piece]:
        if self._log is None or log is not chat.MESSAGE_LINES:
            self._log = log
        self._headers += log.is_header(record)
        for one in log.unpack(record):
            if events := list(log.events(one)):
                thread = f"{log.name} {self._headers} {log.thread(one)}"
                yield Piece(log.name, events, thread=thread, identity=log.identity(one))

    def _joined(self, log: Log, records: list[Json]) -> list[Piece]:
        whole: dict[str | None, list[Event]] = {}
        for record in records:
            if log.recognises(record) or log.also_reads(record):
                for piece in self._record(log, record):
                    whole.setdefault(piece.thread, []).extend(piece.events)
        return [Piece(log.name, events) for events in whole.values() or [[]]]


def _whole(data: Any) -> list[Piece]:
    if not isinstance(data, dict | list):
        raise UnknownFormatError("not a conversation. Give a list of messages, or an object with `messages`.")
    holder = data if isinstance(data, dict) else {"messages": data}
    if document := _document_of(holder):
        parts = document.unpack(holder)
        return [Piece(document.name, list(document.events(part)), document.tools(part)) for part in parts]
    holder = _request_in(holder)
    entries = _entries(holder)
    # OpenHands has saved its events in pairs.
    records = [one for entry in entries for one in objects_in(entry if isinstance(entry, list) else [entry])]
    if log := _log_of(records):
        return Recogniser()._joined(log, records)
    return [Piece(chat.NAME, list(chat.conversation(holder, entries)), tools_of(holder))]


def _document_of(data: Json) -> Document | None:
    return next((document for document in _DOCUMENTS if document.recognises(data)), None)


def _log_of(records: list[Json]) -> Log | None:
    return next((log for log in _LOGS if any(map(log.recognises, records))), None)


def _entries(data: Json) -> list[Any]:
    if "messages" in data:
        return list_of(data["messages"], "`messages`")
    if chat.is_message(data):
        raise UnknownFormatError("one message, not a conversation as on the other lines.")
    for key in _LISTS:
        if isinstance(data.get(key), list):
            return list(data[key])
    if data.keys() >= {"instance_id", "test_result"}:  # OpenHands saves no history of a run that broke down.
        return []
    asked, answered = data.get("input"), data.get("output")
    if isinstance(asked, list) or isinstance(answered, list):
        opening = asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
        return opening + (answered if isinstance(answered, list) else [])
    for key in _RECORD_LISTS:
        if objects_in(data.get(key)):
            return list(data[key])
    raise UnknownFormatError("no `messages`, and in no other known format.")
