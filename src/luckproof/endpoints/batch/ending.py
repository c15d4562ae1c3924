"""The end of a batch: its lines become outcomes and faults, and its other calls can be made again."""

import os
import tempfile
from collections.abc import Container, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.batch.batch_api import ApiError, BatchApi, Remote
from luckproof.endpoints.batch.result_lines import Line, place_in, read_line
from luckproof.endpoints.caller import Recorder
from luckproof.endpoints.hosted.hosted_client import HostedClient
from luckproof.endpoints.hosted.public import least
from luckproof.endpoints.hosted.server_text import encodable, excerpt
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.records.journal import MAX_LINE_BYTES, JournalWriter
from luckproof.records.journal_entries import Entry
from luckproof.records.tally import History

_STRAYS_KEPT = 100
_KEPT_OF_A_STRAY = 2**16


def close_batch(
    journal: JournalWriter, name: str, ending: str, billed: bool, stray_count: int = 0, **said: object
) -> None:
    """Closes a batch. `billed`: the provider may have charged for it. What it `said` stays private."""
    was_waited_out = name in journal.tally.incomplete_batches
    for call in [call for call, batch in journal.batched.items() if batch == name]:
        _note_no_result(journal, call, ending, billed, last_try=was_waited_out)
    strays = {"stray_count": stray_count} if stray_count else {}
    private = {key: value for key, value in said.items() if value}
    journal.append("batch", private, batch=name, state="closed", ending=ending, **strays)


def _note_no_result(journal: JournalWriter, call: str, ending: str, billed: bool, last_try: bool) -> None:
    name = journal.batched[call]
    journal.append(
        "fault",
        {"message": f"no result came: batch {name} is {ending}"},
        call=call,
        batch=name,
        seconds=0,
        usage=None if billed else (0, 0),
        **_limits_of(journal.open_intent(call)),
        fault={"kind": "batch", "retry_after": None},
        **({"billed": "batch"} if journal.tally.is_billed(name) else {}),
        **({"last_try": True} if last_try else {}),
    )


def _limits_of(intent: Entry) -> Json:
    """The limits that an intent reserved. Its result frees exactly these, whatever the prices are by then."""
    return {key: value for key, value in intent.items() if key in ("most_tokens", "most_usd")}


def abandon_batch(path: Path, name: str) -> None:
    """Closes a batch in the journal at `path`, without asking the provider."""
    with closing(JournalWriter(path, {})) as journal:
        if name in journal.tally.open_batches:
            close_batch(journal, name, "abandoned", billed=journal.tally.batches[name]["state"] != "unsent")


class Results:
    """The lines of a batch that has ended. They lie in a temporary file, so that memory does not grow."""

    def __init__(self, api: BatchApi) -> None:
        self._api = api
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.found: dict[str, int] = {}
        """Where each id's line starts."""
        self.replies: set[str] = set()
        self.stray_count = 0
        self.strays: list[Json] = []

    async def download(self, urls: tuple[str, ...], ids: Container[str]) -> None:
        for url in urls:
            start = self.file.tell()
            await self._api.download(url, self.file)
            is_result = (b'"custom_id"' in raw or read_line(raw) is not None for _, raw in self._lines(start))
            if next(is_result, None) is False and not any(is_result):  # As a gateway's web page.
                raise ApiError(Fault("transient", "what was downloaded is no file of results"))
            self.file.seek(0, os.SEEK_END)
            self.file.write(b"\n")
        for offset, raw in self._lines(0):
            line = read_line(raw)
            if line is None or line.id not in ids:
                self._note_stray("unknown id" if line else "unreadable", raw)
            elif line.id in self.found and (line.id in self.replies or line.status != 200):
                # The first reply stands, whatever it says: to choose between two would select on them.
                self._note_stray("second result", raw)
            else:
                if line.id in self.found:
                    self._note_stray("second result", self._raw(line.id))
                self.found[line.id] = offset
                if line.status == 200:
                    self.replies.add(line.id)

    def line(self, line_id: str) -> Line | None:
        return read_line(self._raw(line_id)) if line_id in self.found else None

    def _raw(self, line_id: str) -> bytes:
        _, raw = next(self._lines(self.found[line_id]))
        return raw

    def _lines(self, offset: int) -> Iterator[tuple[int, bytes]]:
        """The lines from this offset on that are not blank, each with its own offset."""
        while True:
            self.file.seek(offset)
            if not (raw := self.file.readline(MAX_LINE_BYTES)):
                return
            if raw.strip():
                yield offset, raw
            offset += len(raw)

    def _note_stray(self, cause: str, raw: bytes) -> None:
        self.stray_count += 1
        if len(self.strays) < _STRAYS_KEPT:
            kept = self._api.without_secrets(raw.strip())[:_KEPT_OF_A_STRAY]
            self.strays.append({"cause": cause, "line": kept.decode(errors="replace")})


@dataclass
class Collection:
    """A batch that has ended, while its results are taken into the journal."""

    name: str
    remote: Remote
    results: Results
    client: HostedClient
    recorder: Recorder
    retries: int
    any_was_run: bool = False
    lasting_fault: Fault | None = None
    """The first fault that no retry can mend. A refused request, maybe one prompt's, gives way to others."""

    async def record(self, key: Key, request: Request) -> tuple[Reply | Fault | None, bool]:
        """The call's result, if it has a line, and whether that was its last try."""
        journal = self.recorder.journal
        intent = journal.open_intent(key.call)
        if not (line := self.results.line(intent["batch_line"])):
            return None, self._note_no_line(key)
        attempt, wrapper = await self._read(self.recorder.endpoint.full_request(key.stage, request), line)
        attempt = replace(attempt, provider=attempt.provider or self.remote.provider)
        result, last_try = attempt.result, False
        was_run = line.status is not None or self.remote.ending == "finished"
        self.any_was_run |= was_run
        if isinstance(result, Fault):
            last_try = not result.retryable or (was_run and self._is_last_try(key))
            if not result.retryable and (not self.lasting_fault or self.lasting_fault.kind == "request"):
                self.lasting_fault = result
        more = {"batch": self.name, "wrapper": wrapper, "last_try": last_try, "not_run": not was_run}
        self.recorder.result(key.call, request, attempt, _limits_of(intent), 0, **more)
        return result.counted(attempt.usage) if isinstance(result, Reply) else result, last_try

    @property
    def is_taken(self) -> bool:
        """Whether all its lines are recorded. A study skips a world that waits for an earlier stage."""
        return not any(line in self.results.found for line in self._open_lines())

    @cached_property
    def is_short(self) -> bool:
        """Whether the provider may have replies, which are paid for, that this download lacks."""
        counted = self.remote.replies
        if all(line in self.results.found for line in self._open_lines()):
            return False
        return self.remote.ending == "finished" if counted is None else len(self.results.replies) < counted

    def close(self) -> None:
        """Closes the batch in the journal."""
        results, ending = self.results, self.remote.ending or "finished"
        said = {"strays": results.strays, "cause": self.remote.cause}
        billed = ending != "failed" or bool(results.found)
        close_batch(self.recorder.journal, self.name, ending, billed, results.stray_count, **said)

    def _open_lines(self) -> list[str]:
        journal = self.recorder.journal
        calls = (call for call, batch in journal.batched.items() if batch == self.name)
        return [journal.open_intent(call)["batch_line"] for call in calls]

    def _note_no_line(self, key: Key) -> bool:
        """Records a fault if a finished batch lacks a call's line. Returns whether it was the last try."""
        if self.remote.ending != "finished" or self.is_short:
            return False
        last_try = self._is_last_try(key)
        _note_no_result(self.recorder.journal, key.call, "finished", billed=True, last_try=last_try)
        return last_try

    def _is_last_try(self, key: Key) -> bool:
        # Counted in the journal, since a command that waits for days is often stopped.
        return self.recorder.journal.histories.get(key.call, History()).attempts >= self.retries

    async def _read(self, asked: Json, line: Line) -> tuple[Attempt, str]:
        """The attempt, and as much of the line around it as shows whose it is."""
        wrapper = self.client.redactor.data(encodable(line.wrapper).encode(), is_reply=True)
        if line.status is None:
            attempt = Attempt(Fault("transient", f"its batch did not run it: {excerpt(wrapper)}"))
        else:
            attempt = await self.client.read(asked, line.status, line.body)
        private = {**(attempt.private or {}), "wrapper": wrapper.decode()}
        return replace(attempt, private=private), least(wrapper, place_in).decode()
