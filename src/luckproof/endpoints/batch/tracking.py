"""Create a batch exactly once, and find it again after any kill. The journal says how far each one got."""

import asyncio
import hashlib
import os
import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import IO, TypeVar

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.batch.batch_api import ApiError, BatchApi, Remote
from luckproof.endpoints.batch.ending import Results
from luckproof.endpoints.batch.offers import Offer
from luckproof.endpoints.hosted.translate import Wire
from luckproof.endpoints.pacing import backoff, rest
from luckproof.errors import UnfinishedError
from luckproof.protocol.calls import Json
from luckproof.protocol.settings import Settings
from luckproof.records.journal import JournalWriter
from luckproof.records.tally import Batch

_CLOCKS_DIFFER_S = 24 * 3600
_SETTLING_BACKOFFS = 120
"""How many backoffs a request cut off by a kill may take to create its batch: two minutes, by default."""
_MOST_PAGES = 200
_MINUTE = "%Y-%m-%dT%H:%MZ"
T = TypeVar("T")


class NeverCreatedError(Exception):
    """The provider has no such batch, so nothing of it is billed."""


class Draft:
    """A batch that is being filled. Its requests lie in a temporary file, so that memory does not grow."""

    def __init__(self, api: BatchApi, schema: Json) -> None:
        self.api, self.schema = api, schema
        """`schema` is that of its first request."""
        self.name = f"luckproof-{secrets.token_hex(8)}"
        self.calls = 0
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.file.write(api.start())

    @property
    def next_id(self) -> str:
        return f"{self.name}-{self.calls}"

    def size_with(self, body: bytes) -> int:
        return self.file.tell() + len(self._line(body)) + len(self.api.end)

    def add(self, wire: Wire) -> None:
        self.api.include(wire)
        self.file.write(self._line(wire.body))
        self.calls += 1

    def finish(self) -> None:
        self.file.write(self.api.end)

    def reopened(self) -> IO[bytes]:
        """Opens the draft's file again from the start, since aiohttp closes what it has sent."""
        self.file.flush()
        handle = os.fdopen(os.dup(self.file.fileno()), "rb")
        handle.seek(0)
        return handle

    def _line(self, body: bytes) -> bytes:
        line = self.api.request_line(self.next_id, body)
        return self.api.between + line if self.calls else line


class Tracker:
    """Asks the provider about a job's batches, and journals each step."""

    def __init__(
        self, api: BatchApi, offer: Offer, journal: JournalWriter, settings: Settings, stopped: asyncio.Event
    ) -> None:
        self._api, self._offer, self._journal = api, offer, journal
        self._settings, self._stopped = settings, stopped
        self._ruled_out: set[str] = set()
        self._once_unseen: set[str] = set()

    async def create(self, draft: Draft, require_running: Callable[[], None]) -> None:
        """Uploads and creates a batch. Raises `ApiError` only if it is certain that none was created."""

        async def upload() -> str:
            with draft.reopened() as requests:
                return await draft.api.upload(draft.name, requests)

        draft.finish()
        file_id = await self._patiently(upload)
        require_running()
        self._journal.append("batch", batch=draft.name, state="sending", access=self._access(draft.name))
        await self._journal.sync()
        try:
            with draft.reopened() as requests:
                remote = await _understood(draft.api.create(draft.name, file_id, requests))
        except ApiError as error:
            if error.had_no_effect:
                raise
            return  # It may exist all the same, so it is looked for as after a kill.
        await self._note_created(draft.name, remote)

    async def look(self, name: str) -> Remote | None:
        """Asks the provider how a batch stands. None while it cannot be told whether the batch exists."""
        batch = self._journal.tally.batches[name]
        if batch["state"] == "sending":
            if not (remote := await self._search(name, batch)):
                return None
            await self._note_created(name, remote)
        try:
            return await _understood(self._api.look(batch["id"]))
        except ApiError as error:
            # A new batch may not show at once.
            if error.status != 404 or (name in self._once_unseen and self._has_settled(batch)):
                raise
            self._once_unseen.add(name)
            return None

    def note_bill(self, name: str, remote: Remote) -> None:
        """Journals a batch's provider and cost, once and before its results, so none is counted twice."""
        batch = self._journal.tally.batches[name]
        if (remote.provider or remote.cost_usd is not None) and "provider" not in batch:
            bill = {"provider": remote.provider, "cost_usd": remote.cost_usd}
            self._journal.append("batch", batch=name, state=batch["state"], **bill)

    async def cancel(self, name: str) -> None:
        batch = self._journal.tally.batches[name]
        try:
            await self._patiently(lambda: self._api.cancel(batch["id"]))
        except ApiError:
            if not (await self._patiently(lambda: self._api.look(batch["id"]))).ending:
                raise
        self._journal.append("batch", batch=name, state="cancelling")

    async def results(self, name: str, remote: Remote) -> Results:
        results = Results(self._api)
        ids = {f"{name}-{number}" for number in range(self._journal.tally.batches[name]["calls"])}
        try:
            await _understood(results.download(remote.results, ids))
        except BaseException:
            results.file.close()
            raise
        return results

    async def _search(self, name: str, batch: Batch) -> Remote | None:
        """The batch that an unanswered request to create one has made. None while that cannot be told."""
        since = datetime.fromisoformat(batch["sent"]).timestamp() - _CLOCKS_DIFFER_S
        undecided = not self._has_settled(batch)
        for remote in await _understood(self._listed_since(since, name)):
            if remote.name == name:
                return remote
            if not self._may_be(remote, batch):
                continue
            if not remote.ending:  # Only its results can tell, by their ids.
                undecided = True
                continue
            results = await self.results(name, remote)
            results.file.close()
            if results.found:
                return remote
            self._ruled_out.add(remote.id)
        if undecided:
            return None
        if batch["access"] != self._access(name):
            cause = "it was sent with another key or to another address, and is not listed here"
            raise _cannot_tell(name, cause)
        raise NeverCreatedError

    def _has_settled(self, batch: Batch) -> bool:
        sent = datetime.fromisoformat(batch["sent"]).timestamp()
        return time.time() > sent + _SETTLING_BACKOFFS * self._settings.backoff_s

    async def _listed_since(self, since: float, name: str) -> list[Remote]:
        listed: list[Remote] = []
        pages = 0
        async for page in self._api.pages():
            listed += [remote for remote in page if remote.created >= since or remote.name == name]
            if self._api.lists_newest_first and page and page[-1].created < since:
                break
            if (pages := pages + 1) > _MOST_PAGES:
                raise _cannot_tell(name, "the account has too many batches to search")
        return listed

    def _may_be(self, remote: Remote, batch: Batch) -> bool:
        if self._api.takes_names or remote.calls != batch["calls"] or remote.id in self._ruled_out:
            return False
        return all(remote.id != known.get("id") for known in self._journal.tally.batches.values())

    async def _note_created(self, name: str, remote: Remote) -> None:
        sent, offer = datetime.fromisoformat(self._journal.tally.batches[name]["sent"]), self._offer
        ends = sent + timedelta(hours=offer.hours)
        if isinstance(remote.expires, int):
            ends = datetime.fromtimestamp(remote.expires, sent.tzinfo)
        self._journal.append(
            "batch",
            batch=name,
            state="waiting",
            id=remote.id,
            ends_by=ends.strftime(_MINUTE),
            kept_until=(sent + timedelta(days=offer.days_kept)).strftime(_MINUTE)
            if offer.days_kept
            else None,
        )
        await self._journal.sync()

    def _access(self, name: str) -> str:
        """A hash of the address and key, too short to reveal them. It shows if the account has changed."""
        return hashlib.sha256(f"{name} {self._api.access}".encode()).hexdigest()[:4]

    async def _patiently(self, step: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await _understood(step())
            except ApiError as error:
                failures += 1
                if not error.fault.retryable or failures > self._settings.retries or self._stopped.is_set():
                    raise
            await rest(backoff(self._settings.backoff_s, failures), self._stopped)


@contextmanager
def explaining_lasting_faults(name: str) -> Iterator[None]:
    """Turns an `ApiError` that no retry can mend into advice on this batch."""
    try:
        yield
    except ApiError as error:
        if error.fault.retryable:
            raise
        raise _cannot_tell(name, str(error)) from None


def _cannot_tell(name: str, cause: str) -> UnfinishedError:
    return UnfinishedError(
        f"what became of batch {name} cannot be told: {cause}. Its calls were not sent again.",
        way_out="Mend that and run the same command. If the provider's console shows that the batch is gone, "
        f"or never existed, `luckproof batches --abandon {name}` lets its calls be made again.",
    )


async def _understood(step: Awaitable[T]) -> T:
    try:
        return await step
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        raise ApiError(Fault("transient", "the answer is not in the format of this batch API")) from None
