"""One try at one call, as every kind of client reports it, and the simplest client."""

import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from luckproof.errors import Problem, WayOut
from luckproof.protocol.calls import Json, Key, Reply, Request

Tokens = tuple[int, int]
"""Counts of input and output tokens."""
_LASTING: dict[str, tuple[str, str | WayOut]] = {
    "key": ("the provider refused the key", "Export a valid one and run the same command."),
    "blocked": (
        "the provider, or a proxy on the way, denies access",
        "Read its answer, check the account, the key's rights and the network, and run the same command.",
    ),
    "network": ("the request cannot leave this network", "Mend the setting and run the same command."),
    "model": ("the provider does not know this model or address", WayOut.CORRECT_MODEL),
    "function": (
        "your function gave no answer",
        "Mend it and run the same command: every reply so far is kept.",
    ),
    "command": ("your command could not be run", "Mend that and run the same command."),
    "score": (
        "no usable log-probability came, and none was recorded",
        "Check the model's weights, or the server's version and precision, and run the same command.",
    ),
    "quota": ("the account's quota or credit is used up", "Top it up and run the same command."),
    "request": ("the provider refused the request", WayOut.CORRECT_PARAMS),
}
"""The cause and the way out of each kind of fault that is not retried."""


@dataclass(frozen=True)
class Fault:
    """What happened in place of a reply. Unlike a bad reply, it never becomes missing data."""

    kind: str
    """`transient`, `throttled` and `timeout` (slower than `timeout_s`) are retried. Any other is lasting."""
    message: str
    """What went wrong, for the user alone: it is never published."""
    retry_after: float | None = None
    way_out: WayOut | None = None
    """Advice that is more to the point than the usual advice for this kind of fault."""

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "throttled", "timeout")

    @property
    def problem(self) -> Problem:
        """What a user is told of a lasting fault."""
        cause, way_out = _LASTING[self.kind]
        return Problem(f"{cause} ({self.message}).", way_out=self.way_out or way_out)


@dataclass(frozen=True)
class Attempt:
    result: Reply | Fault
    usage: Tokens | None = (0, 0)
    """The tokens used. None if unknown, and then the attempt may have cost anything up to its limit."""
    served_model: str | None = None
    received: Json | None = None
    provider: str | None = None
    """The provider that served the call, where a router names it."""
    cost_usd: float | None = None
    """The call's cost, as the provider reports it."""
    private: Json | None = None
    """What came and is not in `received`, since the study does not use it."""
    gateway_usd: float | None = None
    """The cost in a gateway's header. A record keeps no headers, so there it stands like a price."""
    may_be_billed: bool = False
    """There is a sign that it cost money, and nobody said how much."""


@dataclass(frozen=True)
class Prepared:
    """A request that is ready to leave, once its intent is in the journal."""

    send: Callable[[], Awaitable[Attempt]]
    sent: Json | None = None
    most_tokens: Tokens | None = None


class Client(typing.Protocol):
    async def prepare(self, key: Key, request: Request) -> Prepared: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class SimulatedClient:
    """A study's scripted agent, in the place of a model."""

    model: str
    agent: Callable[[Key, Request], Reply]

    async def prepare(self, key: Key, request: Request) -> Prepared:
        async def send() -> Attempt:
            return Attempt(self.agent(key, request), served_model=self.model)

        return Prepared(send)

    async def close(self) -> None:
        pass
