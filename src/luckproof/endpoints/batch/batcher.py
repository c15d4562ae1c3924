"""One job's calls in batches: fill them, wait for one to end, and collect it.

A study is played in passes. In one, its open calls are added to batches. In the next, once a batch has
ended, the same calls are answered from its results. The study sees only calls that stay open for a while.
"""

import asyncio
import math
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.batch.batch_api import ApiError, Remote
from luckproof.endpoints.batch.ending import Collection, close_batch
from luckproof.endpoints.batch.offers import FIRST_BATCH_CALLS, OFFERS, provider_of
from luckproof.endpoints.batch.provider_apis import APIS
from luckproof.endpoints.batch.tracking import Draft, NeverCreatedError, Tracker, explaining_lasting_faults
from luckproof.endpoints.caller import AFTER_THE_OUTAGE, Caller, OpenCallError, PausedError
from luckproof.endpoints.hosted.hosted_client import HostedClient
from luckproof.endpoints.hosted.translate import Wire
from luckproof.endpoints.pacing import backoff, rest
from luckproof.endpoints.stopping import FailedCalls
from luckproof.errors import UnfinishedError
from luckproof.protocol.calls import Json, Key, Reply, Request

_TOO_MUCH_AT_ONCE = (413, 429)
_CANCEL_POLL_S = 10
_GO_LIVE = "or take the endpoint out of `batch` to call it live."


class _Setbacks:
    """What has gone wrong with a job's batches, and what follows from it for the next one."""

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self.halt: UnfinishedError | None = None
        """Why no batch may follow. Those under way are paid for, so they are collected first."""
        self.queue_limit: int | None = None
        """The most calls that may wait at once, where the provider has refused more."""
        self.one_schema_each = False
        """Whether the provider has refused a batch that mixed schemas."""
        self.refusals = 0
        self._idle_batches = 0

    def note_refusal(self, fault: Fault, too_many_calls: int | None = None) -> None:
        self.refusals += 1
        if too_many_calls:
            self.queue_limit = max(1, too_many_calls // 2)
        is_lasting = not fault.retryable and not too_many_calls
        if is_lasting or self.refusals > self._retries:
            self.halt = UnfinishedError(
                f"the provider did not take a batch, and none of it was billed ({fault.message}).",
                way_out=f"Mend that and run the same command, {_GO_LIVE}",
            )

    def note_ending(self, collection: Collection, calls: int, is_closed: bool) -> None:
        remote = collection.remote
        if collection.results.found:
            self.refusals = 0
            if self.queue_limit:
                self.queue_limit += max(1, self.queue_limit // 2)
        elif remote.ending == "failed" and is_closed:
            self.one_schema_each |= remote.mixed_schemas
            fault = Fault("transient" if remote.mixed_schemas else "request", remote.cause or "it failed")
            self.note_refusal(fault, calls if remote.queue_is_full else None)

        was_idle = remote.ending == "expired" and not collection.any_was_run and is_closed
        self._idle_batches = self._idle_batches + 1 if was_idle else 0
        if self._idle_batches > self._retries:
            self.halt = UnfinishedError(
                f"{self._idle_batches} batches in a row expired with no result.",
                way_out=f"Run the same command to try again, {_GO_LIVE}",
            )


class Batcher:
    """Makes one endpoint's calls in batches. A pass calls `add` or `answer` for each, and then `wait`."""

    def __init__(self, caller: Caller, client: HostedClient, wire: Wire, failed: set[Key]) -> None:
        """`failed` gains the calls that use up their retries."""
        self._caller, self._client, self._failed = caller, client, failed
        self._journal, self._settings = caller.recorder.journal, caller.settings
        price = caller.recorder.price
        self._recorder = replace(caller.recorder, price=price.in_batches() if price else None)
        provider = provider_of(self._recorder.endpoint)
        self._offer, self._api_type = OFFERS[provider], APIS[provider]
        api = self._api_type(client, wire, self._settings.timeout_s)
        self._tracker = Tracker(api, self._offer, self._journal, self._settings, caller.stopped)
        self._setbacks = _Setbacks(self._settings.retries)
        self.is_not_offered = False
        """Whether the provider has no batches of this model, so that under `batch=all` its calls go live."""

        self._adding = asyncio.Lock()
        self._draft: Draft | None = None
        self._was_refused = self._pass_is_full = False

        self._collection: Collection | None = None
        self._unanswered = FailedCalls()
        self._short_downloads: Counter[str] = Counter()
        self._set_aside: set[str] = set()
        """Batches that have ended, and stay open for a later job to take their other lines."""
        self._drop_unsent()

    @classmethod
    async def open(cls, caller: Caller, client: HostedClient, stage: str, failed: set[Key]) -> "Batcher":
        return cls(caller, client, await client.sample_wire(stage), failed)

    # Filling and sending

    async def add(self, key: Key, request: Request) -> None:
        """Puts a call into the next batch. One that does not fit stays open for a later pass."""
        async with self._adding:
            if self._collection or not self._may_add():
                return
            wire, prepared = await self._client.wire(key, request), await self._client.prepare(key, request)
            if self._draft and not self._fits(self._draft, wire, request):
                await self._send()
                if self._pass_is_full:
                    return
            budget, limits = self._caller.budget, self._recorder.limits(prepared)
            if budget and not await budget.claim(self._journal, limits, self._caller.stopped, in_batch=True):
                self._pass_is_full = True
                self._caller.require_not_stopped()
                return
            if not self._draft:
                api = self._api_type(self._client, wire, self._settings.timeout_s)
                self._draft = Draft(api, request.schema)
            place: Json = {"batch": self._draft.name, "batch_line": self._draft.next_id}
            self._recorder.intent(key, request, sent=prepared.sent, **limits, **place)
            self._draft.add(wire)

    def _may_add(self) -> bool:
        """Whether this pass takes another call. If not, it notes why: a halt, or a full pass."""
        if self._setbacks.halt or self._pass_is_full:
            return False
        try:
            self._caller.require_running()
        except PausedError as pause:
            self._setbacks.halt = pause
            return False
        if self._unanswered.too_many:
            self._setbacks.halt = UnfinishedError(f"{self._unanswered}.", way_out=AFTER_THE_OUTAGE)
            return False
        self._pass_is_full = len(self._journal.batched) >= self._most_waiting()
        return not self._pass_is_full

    def _most_waiting(self) -> float:
        """How many calls may be in batches at once: few, until replies show that the endpoint works."""
        limit = self._setbacks.queue_limit or math.inf
        go_on = self._recorder.endpoint.id in self._settings.go_on
        is_proven = self._journal.tally.answered > 0 and (go_on or self._caller.missing.are_few)
        return limit if is_proven else min(limit, FIRST_BATCH_CALLS)

    def _fits(self, draft: Draft, wire: Wire, request: Request) -> bool:
        return (
            draft.calls < self._offer.most_calls
            and draft.size_with(wire.body) <= self._offer.most_bytes
            and draft.api.url == wire.url.partition("?")[0]
            and (draft.schema == request.schema or not self._setbacks.one_schema_each)
        )

    async def _send(self) -> None:
        if not (draft := self._draft):
            return
        try:
            await self._tracker.create(draft, self._caller.require_not_stopped)
        except ApiError as error:
            close_batch(self._journal, draft.name, "refused", billed=False, cause=error.fault.message)
            self._was_refused = self._pass_is_full = True
            name = self._recorder.endpoint.id
            if draft.api.offers_none(error) and name not in self._settings.batch:
                self.is_not_offered = True
                print(f"{name}: OpenRouter has no batches for it, so it is called live.", file=sys.stderr)
            else:
                too_many_calls = draft.calls if error.status in _TOO_MUCH_AT_ONCE else None
                self._setbacks.note_refusal(error.fault, too_many_calls)
        draft.file.close()
        self._draft = None

    # Waiting

    async def wait(self, cancel: bool = False) -> bool:
        """Ends a pass. Returns whether another is due, as soon as one is."""
        if self._collection:
            await self._end_collection(self._collection)
            return True
        await self._send()
        was_refused = self._was_refused
        self._was_refused = self._pass_is_full = False
        if self._awaited():
            await self._poll(cancel and self._offer.can_cancel)
            return True
        if self._setbacks.halt:
            raise self._setbacks.halt
        if was_refused:
            await self._back_off(self._setbacks.refusals)
        return was_refused

    def _awaited(self) -> list[str]:
        return [name for name in self._journal.tally.open_batches if name not in self._set_aside]

    async def _poll(self, cancel: bool) -> None:
        """Asks the provider again and again, until a batch has ended."""
        pause_s = min(self._settings.poll_s, _CANCEL_POLL_S) if cancel else self._settings.poll_s
        failed_looks = 0
        while True:
            self._caller.require_not_stopped()
            try:
                if await self._look_at_all(cancel):
                    return
                failed_looks = 0
            except ApiError as error:
                failed_looks += 1
                if not error.fault.retryable or failed_looks > self._settings.retries:
                    raise UnfinishedError(
                        f"its batches cannot be reached ({error}).",
                        way_out="They go on at the provider: run the same command to collect them.",
                    ) from None
            await rest(pause_s, self._caller.stopped)

    async def _look_at_all(self, cancel: bool) -> bool:
        """Asks about the awaited batches, and downloads the first that has ended. Returns if one has."""
        running: list[str] = []
        first_ended: tuple[str, Remote] | None = None
        for name in self._awaited():
            try:
                with explaining_lasting_faults(name):
                    remote = await self._tracker.look(name)
            except NeverCreatedError:
                close_batch(self._journal, name, "never created", billed=False)
                self._setbacks.note_refusal(Fault("transient", "no batch came of the request"))
                return True
            if remote and remote.ending:
                first_ended = first_ended or (name, remote)
                if not cancel:  # To cancel, it must see all that are still running.
                    break
            elif remote:
                running.append(name)
        for name in running:
            if cancel and self._journal.tally.batches[name]["state"] == "waiting":
                await self._tracker.cancel(name)
        if first_ended:
            name, remote = first_ended
            with explaining_lasting_faults(name):
                results = await self._tracker.results(name, remote)
            self._tracker.note_bill(name, remote)
            retries = self._settings.retries
            self._collection = Collection(name, remote, results, self._client, self._recorder, retries)
        return first_ended is not None

    async def _back_off(self, failures: int) -> None:
        await rest(backoff(self._settings.backoff_s, failures), self._caller.stopped)

    # Collecting

    async def answer(self, key: Key, request: Request) -> Reply:
        """The reply to a call that is in a batch. Raises `OpenCallError` if there is none in this pass."""
        name = self._journal.batched[key.call]
        if not (self._collection and self._collection.name == name):
            if name in self._set_aside and name in self._journal.tally.incomplete_batches:
                self._failed.add(key)
            raise OpenCallError
        failed_before = self._caller.has_failed_before(key)
        result, last_try = await self._collection.record(key, request)
        if isinstance(result, Reply):
            self._unanswered.add(False)
            self._caller.missing.add(self._journal.tally.recent[-1])
            return result
        if last_try:
            self._failed.add(key)
            if not failed_before:
                self._unanswered.add(True)
        raise OpenCallError

    async def _end_collection(self, collection: Collection) -> None:
        name, tally = collection.name, self._journal.tally
        calls = tally.batches[name]["calls"]
        collection.results.file.close()
        if not collection.is_taken:
            self._set_aside.add(name)
        elif collection.is_short:  # The batch stays open, so that what is paid for is not bought again.
            self._short_downloads[name] += 1
            if self._short_downloads[name] > self._settings.retries:
                self._set_aside.add(name)
                if name not in tally.incomplete_batches:
                    self._journal.append("batch", batch=name, state="incomplete")
        else:
            collection.close()
        self._collection = None

        self._setbacks.note_ending(collection, calls, is_closed=name not in tally.open_batches)
        fault = collection.lasting_fault
        # Once any call has got through, a refused request may be that prompt's doing.
        if fault and (fault.kind != "request" or not tally.answered):
            self._setbacks.halt = UnfinishedError.of([fault.problem])
        if name in self._awaited():
            await self._back_off(self._short_downloads[name])

    # Closing

    async def close(self) -> None:
        if self._draft:
            self._draft.file.close()
        if self._collection:
            self._collection.results.file.close()
        with suppress(UnfinishedError):  # If the journal cannot be written, the next worker does this.
            self._drop_unsent()
        await self._client.close()

    def _drop_unsent(self) -> None:
        for name in self._journal.tally.open_batches:
            if self._journal.tally.batches[name]["state"] == "unsent":
                close_batch(self._journal, name, "never sent", billed=False)
