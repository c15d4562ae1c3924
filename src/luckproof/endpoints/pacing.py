"""When an endpoint's next request may leave."""

import asyncio
import random
import time
from collections import deque
from contextlib import suppress

from luckproof.protocol.protocols import Endpoint

PER_MINUTE = 20
"""How many new schemas Anthropic takes a minute. It gives no figure: this is the least that users report."""
_SHRINK = 0.7
_MAX_BACKOFF_STEPS = 6
_CATCH_UP_S = 0.05
"""How much of a late wake-up is made up for. With none, a busy machine would never reach the limit."""


def limits_new_schemas(endpoint: Endpoint) -> bool:
    return endpoint.kind == "hosted" and ("anthropic" in endpoint.model or "claude" in endpoint.model)


class Pace:
    """Limits on the requests and tokens in a minute, and on open calls. Throttling lowers the last."""

    def __init__(self, concurrency: int, rpm: float | None = None, tpm: float | None = None) -> None:
        self._ceiling = concurrency
        self._window = float(concurrency)
        self._rpm, self._tpm = rpm, tpm
        self._open = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._turnstile = asyncio.Lock()
        self._next_request = self._next_token = self._held_until = self._shrunk_at = 0.0

    async def enter(self) -> None:
        """Take one of the places for open calls, first come first served, which keeps the seeded order."""
        if self._open < int(self._window) and not self._queue:
            self._open += 1
        else:
            self._queue.append(asyncio.get_running_loop().create_future())
            await self._queue[-1]

    def leave(self) -> None:
        self._open -= 1
        self._admit()

    def _admit(self) -> None:
        while self._queue and self._open < int(self._window):
            if not (waiter := self._queue.popleft()).done():
                self._open += 1
                waiter.set_result(None)

    async def turn(self, tokens: float, stopped: asyncio.Event) -> None:
        """Wait for the configured rates, and for any pause that the provider asked for."""
        async with self._turnstile:
            while not stopped.is_set():
                now = time.monotonic()
                wait = max(self._next_request, self._next_token, self._held_until) - now
                if wait <= 0:
                    if self._rpm:
                        self._next_request = max(self._next_request, now - _CATCH_UP_S) + 60 / self._rpm
                    self._next_token = max(self._next_token, now - _CATCH_UP_S)
                    self.charge(tokens)
                    return
                await rest(wait, stopped)

    def charge(self, tokens: float) -> None:
        """Counts tokens against the pace. Once a call's usage is known, it takes the signed difference."""
        if self._tpm:
            self._next_token += 60 * tokens / self._tpm

    def succeeded(self) -> None:
        self._window = min(self._ceiling, self._window + 1 / self._window)

    def throttled(self, sent_at: float, pause: float) -> None:
        now = time.monotonic()
        self._held_until = max(self._held_until, now + pause)
        # Requests that left together are refused together, and count as one signal.
        if sent_at >= self._shrunk_at:
            self._window = max(1.0, self._window * _SHRINK)
            self._shrunk_at = now


class DepthFirstPace(Pace):
    """A call that follows at once on another takes over its place, ahead of those that wait.

    So a conversation runs to its end while a local model still has its earlier turns in the cache.
    """

    async def enter(self) -> None:
        if self._open < int(self._window):
            self._open += 1
        else:
            await super().enter()

    def leave(self) -> None:
        self._open -= 1
        asyncio.get_running_loop().call_soon(self._admit)


def backoff(first_s: float, failures: int) -> float:
    longest: float = first_s * 2 ** min(failures - 1, _MAX_BACKOFF_STEPS)
    return longest * random.uniform(0.5, 1)


async def rest(seconds: float, stopped: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await stopped.wait()
