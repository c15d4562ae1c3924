"""Blocking requests to calendars, explorers and Zenodo, which may be dead, slow or wrong."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeVar

from luckproof.protocol.network import PROXY_LOGIN, USER_AGENT, cause_of, open_session, read_at_most, route_to

T = TypeVar("T")
S = TypeVar("S")

PATIENCE_S = 20.0
# The limit that OpenTimestamps clients put on a calendar's reply. An explorer's replies are far smaller.
_SMALL_REPLY_BYTES = 10_000
_LARGE_REPLY_BYTES = 2**28
_CHUNK_BYTES = 2**16


class UnavailableError(Exception):
    """A server gave no usable answer this time. The text never holds its address or what it sent."""


class NotYetError(UnavailableError):
    """The server answered 404: it does not have that yet."""


class Response(NamedTuple):
    status: int
    content_type: str | None
    body: bytes


class _OneThreadLoop(asyncio.SelectorEventLoop):
    """Looks names up in its own thread. Python would wait at its exit for a look-up that hangs in a pool."""

    async def getaddrinfo(self, *arguments: Any, **options: Any) -> Any:
        return socket.getaddrinfo(*arguments, **options)


def request(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    patience_s: float = PATIENCE_S,
    most_bytes: int = _LARGE_REPLY_BYTES,
    upload: BinaryIO | None = None,
    **options: Any,
) -> Response:
    """The server's answer, whatever its status. `options` are aiohttp's, such as `data` and `json`."""
    import aiohttp

    async def chunks(file: BinaryIO, deadline: asyncio.Timeout) -> AsyncIterator[bytes]:
        # aiohttp's own timeout begins only once the whole body is sent.
        while chunk := file.read(_CHUNK_BYTES):
            deadline.reschedule(asyncio.get_running_loop().time() + patience_s)
            yield chunk

    async def send() -> Response:
        timeout = aiohttp.ClientTimeout(sock_connect=PATIENCE_S, sock_read=patience_s)
        arguments = {"headers": {"User-Agent": USER_AGENT, **(headers or {})}, **route_to(url), **options}
        async with open_session(timeout) as session, asyncio.timeout(None) as deadline:
            if upload:
                arguments["data"] = chunks(upload, deadline)
            async with session.request(method, url, **arguments) as answer:
                body = await read_at_most(answer, most_bytes)
                return Response(answer.status, answer.headers.get("content-type"), body)

    try:
        with asyncio.Runner(loop_factory=_OneThreadLoop) as runner:
            response = runner.run(send())
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise UnavailableError(f"cannot be reached: {cause_of(error, url).text}") from None
    if response.status == 407:
        raise UnavailableError(f"cannot be reached: {PROXY_LOGIN}")
    if len(response.body) > most_bytes and response.status < 300:
        raise UnavailableError("its reply is too large")
    return response


def fetch(url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> bytes:
    """The small reply of a calendar or an explorer."""
    method = "GET" if body is None else "POST"
    response = request(method, url, headers, most_bytes=_SMALL_REPLY_BYTES, data=body)
    if response.status == 404:
        raise NotYetError("HTTP 404")
    if response.status >= 300:
        raise UnavailableError(f"HTTP {response.status}")
    return response.body


def ask_all(
    ask: Callable[[S], T], servers: Sequence[S], seconds: float = PATIENCE_S
) -> list[T | UnavailableError]:
    """Asks all servers at once, under one deadline. A socket's timeout misses a slow look-up or trickle."""
    answers: list[T | UnavailableError] = [UnavailableError("no answer in time") for _ in servers]

    def record(position: int) -> None:
        try:
            answers[position] = ask(servers[position])
        except UnavailableError as error:
            answers[position] = error

    threads = [threading.Thread(target=record, args=(n,), daemon=True) for n in range(len(servers))]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return list(answers)
