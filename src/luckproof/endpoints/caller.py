"""Makes the calls that a journal lacks: intent, request, outcome, with retries only for faults."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from luckproof.endpoints.attempt import Attempt, Client, Fault, Prepared
from luckproof.endpoints.budget import Budget
from luckproof.endpoints.hosted.error_formats import GATEWAY_TIMEOUTS
from luckproof.endpoints.pacing import Pace, backoff, limits_new_schemas, rest
from luckproof.endpoints.prices import Price
from luckproof.endpoints.stopping import FailedCalls, MissingReplies, advice_on_cuts
from luckproof.errors import LuckproofError, Problem, UnfinishedError, WayOut
from luckproof.protocol.calls import Json, Key, Reply, Request, session_of
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings
from luckproof.records.journal import JournalWriter, request_digest

MAX_RETRY_AFTER_S = 900
AFTER_THE_OUTAGE = "Run the same command when the provider is back."
_CUT_RETRIES = 1
"""A provider may finish, and bill, each call that we or a gateway stopped waiting for."""
_BAD_GATEWAY = 502
_AT_ONCE_S = 1
_LONG_SILENCE = 1 / 20
"""Of `timeout_s`, so 30 s by default."""
_BYTES_PER_TOKEN = 4
_LOOK_AGAIN_S = 0.05


class PausedError(UnfinishedError):
    pass


class OpenCallError(Exception):
    """This call has no reply for now. The others can go on."""


class DeferredCallError(OpenCallError):
    """A call that has not failed, but waits for a later pass, when this job's batches give back room."""


@dataclass(frozen=True)
class Recorder:
    """Writes an endpoint's attempts as journal entries, however they were sent."""

    endpoint: Endpoint
    journal: JournalWriter
    manifest: str
    price: Price | None

    def limits(self, prepared: Prepared) -> Json:
        """The most that an attempt can use and cost. Its intent reserves it, and its result frees it."""
        tokens = prepared.most_tokens
        most_usd = self.price.for_prompt(tokens[0]).of(tokens) if self.price and tokens else None
        return {"most_tokens": tokens, "most_usd": most_usd}

    def intent(self, key: Key, request: Request, **more: object) -> None:
        asked = self.endpoint.full_request(key.stage, request)
        self.journal.append("intent", call=key.call, manifest=self.manifest, request=asked, **_present(more))

    def result(
        self, call: str, request: Request, attempt: Attempt, limits: Json, seconds: float, **more: object
    ) -> None:
        result = attempt.result
        fields = {"call": call, "seconds": round(seconds, 4), "usage": attempt.usage}
        fields |= self._cost(attempt, request, more.get("batch"))
        fields |= _present({"received": attempt.received, "provider": attempt.provider, **limits, **more})
        if isinstance(result, Fault):
            private = {"message": result.message, **(attempt.private or {})}
            fault = {"kind": result.kind, "retry_after": result.retry_after}
            self.journal.append("fault", private, **fields, fault=fault)
            return
        usable = "unjudged"
        try:
            usable = request.judge(result)
        finally:  # A bug in a parser must not cost the reply.
            fields |= {"reply": result.as_json(), "usable": usable, "served_model": attempt.served_model}
            self.journal.append("outcome", attempt.private, **fields)

    def _cost(self, attempt: Attempt, request: Request, batch: object) -> Json:
        """What the provider billed, for the call or for its whole batch. Failing that, tokens times price."""
        if isinstance(batch, str) and self.journal.tally.is_billed(batch):
            return {"cost_usd": None, "billed": "batch"}
        if attempt.cost_usd is not None:
            return {"cost_usd": attempt.cost_usd, "billed": "call"}
        if attempt.gateway_usd or not (self.price and attempt.usage):
            return {"cost_usd": attempt.gateway_usd}
        params = self.endpoint.params_in(self.journal.path.parent.name, request)
        whole = {**(attempt.received or {}), **(attempt.private or {})}
        return {"cost_usd": self.price.of_response(attempt.usage, whole, params)}


def _present(fields: Json) -> Json:
    """The fields without those that are None or False, which the journal leaves out."""
    return {name: value for name, value in fields.items() if value is not None and value is not False}


@dataclass
class _Tries:
    """How one call has fared in this process."""

    settings: Settings
    failures: int = 0
    cut_after_s: list[float] = field(default_factory=list)
    sent_at: float = 0.0

    def last_problem(self, fault: Fault) -> Problem | None:
        """Why no further try follows this fault, if so."""
        was_cut_too_often = len(self.cut_after_s) > _CUT_RETRIES
        if not fault.retryable:
            return fault.problem
        if self.failures <= self.settings.retries and not was_cut_too_often:
            return None
        if fault.kind == "timeout":
            seconds = self.settings.timeout_s
            cause = f"was slower than the timeout ({seconds:g} s), and each try may have been billed."
            return Problem(cause, way_out=WayOut.RAISE_TIMEOUT)
        if was_cut_too_often:
            return Problem(f"was cut off ({fault.message}).", way_out=advice_on_cuts(self.cut_after_s))
        return Problem(f"failed {self.failures} times ({fault.message}).", way_out=AFTER_THE_OUTAGE)

    def wait_after(self, fault: Fault) -> float:
        asked_s = fault.retry_after or 0
        if asked_s > MAX_RETRY_AFTER_S:
            cause = f"the provider asks for a wait of {asked_s:,.0f} s."
            raise UnfinishedError(cause, way_out="Run the same command after it.")
        if asked_s and fault.kind == "throttled":
            return asked_s
        return max(asked_s, backoff(self.settings.backoff_s, self.failures))


@dataclass
class Caller:
    """Makes one endpoint's live calls in a job."""

    recorder: Recorder
    client: Client
    settings: Settings
    pace: Pace
    budget: Budget | None
    missing: MissingReplies
    require_wanted: Callable[[], None]
    """Raises if the run has been told to stop."""
    require_agreed: Callable[[Request], None]
    """Raises unless the user has agreed to calls like this one, whose cost the budget cannot count."""

    def __post_init__(self) -> None:
        self.failure: LuckproofError | None = None
        self.trouble = ""
        """Why calls are failing, until one succeeds."""
        self.stopped = asyncio.Event()
        self._journal, self._endpoint = self.recorder.journal, self.recorder.endpoint
        self._paid = self._endpoint.kind == "hosted"
        self._failed = FailedCalls()
        self._last_failure = Problem("")
        self._trying = 0
        self._known_schemas: set[bytes] = set()
        self._first_with_schema: dict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)

    def stop(self, failure: LuckproofError) -> None:
        """Lets no further request leave. Those in flight are still recorded."""
        self.failure = self.failure or failure
        self.stopped.set()

    @contextmanager
    def stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except LuckproofError as failure:
            self.stop(failure)
            raise
        except OSError as error:
            self.stop(UnfinishedError(f"{error}.", way_out="Once that is mended, run the same command."))
            raise self.failure or error from None

    def stop_if_unwanted(self) -> None:
        """Stops the caller if the run was told to stop. Calls that wait for their turn would not notice."""
        try:
            self.require_wanted()
        except LuckproofError as failure:
            self.stop(failure)

    def stop_unless_agreed(self, request: Request) -> None:
        """Stops further calls unless their cost is agreed. It does not raise: this reply is paid for."""
        try:
            if not self.failure:
                self.require_agreed(request)
        except LuckproofError as failure:
            self.stop(failure)

    async def call(self, key: Key, request: Request) -> Reply:
        if request.schema and limits_new_schemas(self._endpoint):
            # A schema's first call goes alone, since all that leave before it is compiled may count as new.
            digest = request_digest(request.schema)
            async with self._first_with_schema[digest]:
                if digest not in self._known_schemas:
                    reply = await self._call(key, request)
                    self._known_schemas.add(digest)
                    return reply
        return await self._call(key, request)

    async def _call(self, key: Key, request: Request) -> Reply:
        await self.pace.enter()
        try:
            with self.stopping_on_failure():
                await self._wait_out_doubt()
                self._trying += 1
                try:
                    return await self._with_retries(key, request)
                finally:
                    self._trying -= 1
        finally:
            self.pace.leave()

    def require_not_stopped(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)
        self.require_wanted()
        self._journal.require_in_place()

    def require_running(self) -> None:
        self.require_not_stopped()
        self._require_not_paused()

    def _require_not_paused(self) -> None:
        may_pause = self._paid and self._endpoint.id not in self.settings.go_on
        if may_pause and (reason := self.missing.reason_to_pause(self._journal.path.parents[2])):
            raise PausedError(reason, "", WayOut.GO_ON, self._endpoint.id)

    async def wait_for_turn(self, tokens: float, limits: Json) -> None:
        """Waits until the pace and the budget let a call leave. Journal its intent at once after this."""
        await self.pace.turn(tokens, self.stopped)
        has_room = not self.budget or await self.budget.claim(self._journal, limits, self.stopped)
        self.require_running()
        if not has_room:
            raise DeferredCallError

    async def _wait_out_doubt(self) -> None:
        """After a row of failures, waits for calls under way. Raises on an outage or too many failures."""
        while self._failed.may_be_an_outage and self._trying and not self.stopped.is_set():
            await rest(_LOOK_AGAIN_S, self.stopped)
        if not self.failure and (self._failed.may_be_an_outage or self._failed.too_many):
            raise self._error_on_last_failure(f"{self._failed}. The last one ")

    def _error_on_last_failure(self, lead: str) -> UnfinishedError:
        return UnfinishedError.of([replace(self._last_failure, cause=lead + self._last_failure.cause)])

    async def _with_retries(self, key: Key, request: Request) -> Reply:
        tries, failed_before = _Tries(self.settings), self.has_failed_before(key)
        while True:
            if self.failure:  # The files are looked at only once, just before the request leaves.
                raise self.failure.with_traceback(None)
            self._require_not_paused()
            result = await self._attempt(key, request, tries)
            if isinstance(result, Reply):
                self.pace.succeeded()
                self._failed.add(False)
                self.trouble = ""
                return result
            if problem := tries.last_problem(result):
                self._last_failure = problem
                if not self._may_be_the_prompt(key, result):
                    raise self._error_on_last_failure("a call " if result.retryable else "")
                if not failed_before:
                    self._failed.add(True)
                raise OpenCallError
            wait = tries.wait_after(result)
            if tries.failures > 1:
                self.trouble = f"retrying: {result.message}"
            if result.kind == "throttled":
                self.pace.throttled(tries.sent_at, wait)
            else:
                await rest(wait, self.stopped)

    def _may_be_the_prompt(self, key: Key, fault: Fault) -> bool:
        if fault.kind == "blocked":
            return self._journal.histories[key.call].singled_out
        if fault.kind == "request":  # Until some call gets through, it is more likely a parameter.
            return self._journal.tally.answered > 0
        return fault.kind in ("transient", "timeout")

    def has_failed_before(self, key: Key) -> bool:
        """Whether an earlier run gave up on this call. Its next failure then says nothing of the provider."""
        history = self._journal.histories.get(key.call)
        return bool(history and history.final_fault)

    async def _attempt(self, key: Key, request: Request, tries: _Tries) -> Reply | Fault:
        tally = self._journal.tally
        replies = tally.answered + tally.inner
        prepared = await self.client.prepare(key, request)
        expected, limits = self._expected_tokens(prepared), self.recorder.limits(prepared)
        await self.wait_for_turn(expected, limits)
        with self.budget.in_flight(self._journal) if self.budget else nullcontext():
            self.recorder.intent(key, request, sent=prepared.sent, **limits)
            if self._paid:
                await self._journal.sync()
            tries.sent_at = time.monotonic()
            attempt = await prepared.send()
            if isinstance(attempt.result, Reply) and attempt.result.impossible_score:
                fault = Fault("score", f"a log-probability of {attempt.result.logprob}")
                attempt = replace(attempt, result=fault)
            result, seconds = attempt.result, time.monotonic() - tries.sent_at
            if was_cut := self._was_cut(attempt, seconds):
                tries.cut_after_s.append(seconds)
            last_try = False
            if isinstance(result, Fault):
                # Being throttled while other calls get through is a busy provider, not a broken one.
                is_busy = result.kind == "throttled" and tally.answered + tally.inner > replies
                tries.failures = 1 if is_busy else tries.failures + 1
                last_try = bool(tries.last_problem(result))
            self.recorder.result(key.call, request, attempt, limits, seconds, last_try=last_try, cut=was_cut)
        if attempt.may_be_billed and not self.recorder.price:
            self.stop_unless_agreed(request)
        if attempt.usage:
            self.pace.charge(sum(attempt.usage) - expected)
        if isinstance(result, Fault):
            return result
        if not session_of(key.call):  # Whether a program's call was of use shows in its session's reply.
            self.missing.add(self._journal.tally.recent[-1])
        return result.counted(attempt.usage)

    def _was_cut(self, attempt: Attempt, seconds: float) -> bool:
        """Whether an attempt ended while the model may still have been at work."""
        fault, status = attempt.result, (attempt.received or {}).get("status")
        if not isinstance(fault, Fault) or fault.kind not in ("timeout", "transient"):
            return False
        if fault.kind == "timeout":
            return True
        if not self._paid or seconds < _AT_ONCE_S:
            return False
        may_be_billed = attempt.usage is None or status == _BAD_GATEWAY
        was_long_silent = seconds > self.settings.timeout_s * _LONG_SILENCE
        return status in GATEWAY_TIMEOUTS or (may_be_billed and was_long_silent)

    def _expected_tokens(self, prepared: Prepared) -> float:
        tally = self._journal.tally
        if (calls := tally.inner or tally.metered) and sum(tally.tokens):
            return sum(tally.tokens) / calls
        most_input, most_output = prepared.most_tokens or (0, 0)
        return most_input / _BYTES_PER_TOKEN + most_output
