"""All the journals of one run: where each lies, and looking a call up among them."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec

from luckproof.errors import RecordError
from luckproof.protocol.calls import Json, Key, Reply, session_of
from luckproof.protocol.files import locked, write_atomically
from luckproof.records.journal import Answer, Heads, Inspect, Journal, read_private
from luckproof.records.stored import RESTORE, read_stored
from luckproof.records.tally import History, Repeats, Tally

_LAYOUT = "journal/layout.json"


class _Layout(msgspec.Struct):
    shards: Annotated[int, msgspec.Meta(ge=1)]


def fixed_shards(folder: Path) -> int | None:
    return read_stored(folder / _LAYOUT, _Layout, _LAYOUT).shards if (folder / _LAYOUT).exists() else None


def fix_shards(folder: Path, wanted: int) -> int:
    """The run's number of shards. It is set once: with another, calls would be sought in the wrong file."""
    with locked(folder / "work/layout.lock"):
        if (shards := fixed_shards(folder)) is None:
            if journal_paths(folder):
                raise RecordError(f"{_LAYOUT} is missing.", way_out=RESTORE)
            write_atomically(folder / _LAYOUT, json.dumps({"format": 1, "shards": wanted}))
    return shards or wanted


def journal_path(folder: Path, stage: str, endpoint: str, shard: int) -> Path:
    return folder / "journal" / stage / f"{endpoint}.{shard}.jsonl"


def journal_paths(folder: Path) -> list[Path]:
    return sorted((folder / "journal").glob("*/*.jsonl"))


def endpoint_of(path: Path) -> str:
    return path.name.rsplit(".", 2)[0]


def _key_text(journal: Journal, call: str) -> str:
    return f"{journal.path.parent.name}/{endpoint_of(journal.path)}/{call}"


class RunJournals:
    """A run's journals. Each is read once, when it is first needed."""

    def __init__(
        self,
        folder: Path,
        inspector: Callable[[Path], Inspect] | None = None,
        opened: Iterable[Journal] = (),
    ) -> None:
        self.folder = folder
        self._inspector = inspector
        self._journals = {journal.path: journal for journal in opened}
        self._places: dict[tuple[str, str, int], Journal | None] = {}

    @cached_property
    def _shards(self) -> int:
        return fixed_shards(self.folder) or 1

    def all(self) -> list[Journal]:
        return [self._open(path) for path in journal_paths(self.folder)]

    def journal_of(self, key: Key) -> Journal | None:
        place = (key.stage, key.endpoint, key.world % self._shards)
        if place not in self._places:
            path = journal_path(self.folder, *place)
            self._places[place] = self._open(path) if path.exists() else None
        return self._places[place]

    def find(self, key: Key) -> tuple[Journal, Answer] | None:
        journal = self.journal_of(key)
        answer = journal.answers.get(key.call) if journal else None
        return (journal, answer) if journal and answer else None

    def reply(self, key: Key) -> Reply | None:
        journal = self.journal_of(key)
        return journal.reply(journal.answers[key.call]) if journal and key.call in journal.answers else None

    def history(self, key: Key) -> History:
        journal = self.journal_of(key)
        return (journal.histories.get(key.call) if journal else None) or History()

    def repeated(self) -> dict[str, Repeats]:
        """The answered calls that took more than one attempt, by `str(key)`."""
        return {
            _key_text(journal, call): Repeats(
                history.attempts, history.timed_out, history.turned_away == history.attempts
            )
            for journal in self.all()
            for call, history in journal.histories.items()
            if history.attempts and call in journal.answers
        }

    def used_up(self, endpoint: str) -> list[str]:
        """An endpoint's calls that have no reply, and have used up their retries."""
        calls = (
            _key_text(journal, call)
            for journal in self._of(endpoint, None)
            for call in journal.histories | journal.batched
            if not session_of(call)
        )
        return [call for call in calls if self.is_used_up(Key.parse(call))]

    def is_used_up(self, key: Key) -> bool:
        if not (journal := self.journal_of(key)) or key.call in journal.answers:
            return False
        if key.call in journal.batched:
            return self.incomplete_batch(key) is not None
        return self.history(key).used_up

    def incomplete_batch(self, key: Key) -> str | None:
        """The batch that has ended without handing out this call's result."""
        if (journal := self.journal_of(key)) and (name := journal.batched.get(key.call)):
            return name if journal.tally.batches[name]["state"] == "incomplete" else None
        return None

    def last_fault(self, key: Key) -> str:
        if name := self.incomplete_batch(key):
            return f"the results of batch {name} lack its line"
        fault: Json = dict(self.history(key).final_fault or {})
        if journal := self.journal_of(key):
            fault |= read_private(journal.path, fault.get("private"))
        return str(fault.get("message", f"{fault.get('kind')} (its text is not on this machine)"))

    def first_request(self, stage: str, endpoint: str) -> Json:
        journal = next(j for j in self._of(endpoint, stage) if j.answers)
        return journal.entry_at(next(iter(journal.answers.values())).intent_at)["request"]

    def heads(self) -> Heads:
        return {one.name: {"lines": one.head.lines, "hash": one.head.hash} for one in self.all()}

    def tally(self, endpoint: str | None = None, stage: str | None = None) -> Tally:
        return Tally.total(journal.tally for journal in self._of(endpoint, stage))

    def _of(self, endpoint: str | None, stage: str | None) -> Iterator[Journal]:
        for path in journal_paths(self.folder):
            if endpoint in (None, endpoint_of(path)) and stage in (None, path.parent.name):
                yield self._open(path)

    def _open(self, path: Path) -> Journal:
        if path not in self._journals:
            self._journals[path] = Journal(path, self._inspector(path) if self._inspector else None)
        return self._journals[path]
