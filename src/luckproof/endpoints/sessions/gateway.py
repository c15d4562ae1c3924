"""One session's server on loopback. Its model calls go through the endpoint's caller, like any other call."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import orjson
from aiohttp import web

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.caller import Caller, OpenCallError
from luckproof.endpoints.hosted.relay import CHAT, FORMATS, accepted, speaks
from luckproof.endpoints.hosted.reply_formats import read_answer
from luckproof.endpoints.hosted.server_text import parsed, received_bytes
from luckproof.endpoints.sessions.formats import chat_completion, stream_of, translated
from luckproof.errors import UnfinishedError
from luckproof.protocol.calls import Json, Key, Reply, Request, inner_call
from luckproof.records.journal import read_private

MAX_REQUEST_BYTES = 8 * 2**20
_CALLS_OF_A_FUNCTION = 1000
_FORMAT_AT = {f"/v1{format_.path}": name for name, format_ in FORMATS.items()}
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)
_SILENT = logging.Logger(__name__, logging.CRITICAL)
"""A logger that prints nothing. A program is told of its garbled request, and its user needs no traceback."""
ServeTools = Callable[[web.BaseRequest, bytes, str], Awaitable[web.Response]]
"""Answers an MCP request, given its body and the one tool that its address names, if any."""


def new_key() -> str:
    return f"session-{secrets.token_hex(12)}"


def addresses(port: int, api_key: str, model: str) -> dict[str, str]:
    """What a program needs to reach its gateway and its tools."""
    origin = f"http://127.0.0.1:{port}"
    return {
        "origin": origin,
        "base_url": f"{origin}/v1",
        "tools_url": f"{origin}/tools/{api_key}",
        "api_key": api_key,
        "model": model,
    }


class Gateway:
    """Answers the model calls of the program that a request runs. Its intent is the journal's last line."""

    def __init__(self, caller: Caller, key: Key, request: Request, public: Callable[[bytes], bytes]) -> None:
        """`public` takes out of a model call what must not be recorded, and so is not sent either."""
        self._caller, self._key, self._params, self._public = caller, key, request.params, public
        self._most_calls = request.session["limits"]["calls"] if request.session else _CALLS_OF_A_FUNCTION
        self._endpoint, self._journal = caller.recorder.endpoint, caller.recorder.journal
        self._attempt = self._journal.head.lines
        self._started: list[str] = []
        self._pending: set[asyncio.Task[web.Response]] = set()
        self._replies: dict[str, Reply] = {}
        self._is_open = False
        self.quiet_since: float | None = None
        """When the last model call ended."""
        self.has_too_many_calls = False
        self.failure: Exception | None = None
        """Why a call got no reply. The program is not to blame, so its session cannot count."""

    @property
    def calls(self) -> list[str]:
        return [call for call in self._started if call in self._journal.inner]

    @property
    def last_fault(self) -> Fault:
        """The fault of a model call that has used up its retries, given as that of the session."""
        histories = (self._journal.histories.get(call) for call in self._started)
        fault = next((history.final_fault for history in histories if history and history.final_fault), None)
        said = read_private(self._journal.path, fault["private"]).get("message") if fault else None
        return Fault(fault["kind"] if fault else "transient", f"a model call got no reply ({said})")

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    @asynccontextmanager
    async def serving(
        self, listener: socket.socket, api_key: str, tools: ServeTools | None = None
    ) -> AsyncIterator[None]:
        """Serves the program's calls. On leaving it waits for those under way, since they are paid for."""
        handle = partial(self._handle, api_key, tools)
        connections = web.Server(handle, access_log=None, logger=_SILENT, auto_decompress=False)
        server = await asyncio.get_running_loop().create_server(connections, sock=listener)
        self._is_open = True
        try:
            yield
        finally:
            self._is_open = False
            server.close()
            if self._pending:
                await asyncio.wait(self._pending)
            for connection in connections.connections:
                connection.force_close()

    async def _handle(self, api_key: str, tools: ServeTools | None, request: web.BaseRequest) -> web.Response:
        path, headers = request.path.rstrip("/"), request.headers
        is_for_tools = f"{path}/".startswith(f"/tools/{api_key}/")
        given = (headers.get("x-api-key"), headers.get("authorization", "").removeprefix("Bearer "))
        if not (is_for_tools or api_key in given):
            return _error(401 if path.startswith("/v1/") else 404, "This is not the session's key.")
        body = bytearray()
        async for chunk in request.content.iter_any():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return _error(413, f"A request may have {MAX_REQUEST_BYTES // 2**20} MB.")
        if is_for_tools and tools:
            return await tools(request, bytes(body), path.removeprefix(f"/tools/{api_key}").lstrip("/"))
        if path == "/v1/models":
            model = {"id": self._endpoint.model_name, "object": "model", "created": 0, "owned_by": "study"}
            return web.json_response({"object": "list", "data": [model]})
        if request.method != "POST" or path not in _FORMAT_AT:
            return _error(404, f"The gateway takes {', '.join(_FORMAT_AT)}.")
        return await self._take(self._public(bytes(body)), _FORMAT_AT[path])

    async def _take(self, raw: bytes, format_: str) -> web.Response:
        if self.failure or not self._is_open or self._endpoint.kind == "simulated":
            return _error(400, "No model answers this session.")
        try:
            body = orjson.loads(raw)
            request = self._request(body, format_)
        except UnfinishedError as error:
            self.failure = error
            return _error(400, str(error))
        except _MALFORMED as error:
            return _error(400, f"This is no {FORMATS[format_].title} request ({error!r:.200}).")
        if len(self._started) >= self._most_calls:
            self.has_too_many_calls = True
            return _error(400, f"A session may make {self._most_calls:,} model calls.")
        key = self._key._replace(place=inner_call(self._key.place, self._attempt, len(self._started) + 1))
        self._started.append(key.call)
        # A task of its own, so that a program which hangs up cannot cancel a call that is paid for.
        task = asyncio.create_task(self._call(key, request, format_, bool(body.get("stream"))))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return await asyncio.shield(task)

    def _request(self, body: Json, format_: str) -> Request:
        model, spoken = self._endpoint.model, FORMATS[format_]
        if not body[spoken.turns]:
            raise ValueError(f"`{spoken.turns}` is empty")
        relayed = accepted(body, format_)
        orjson.dumps([[[[relayed]]]])  # What is nested too deeply for the journal is refused here.
        if speaks(model, format_):
            return Request((), relayed=relayed, params=self._params)
        if format_ != CHAT:
            raise UnfinishedError(
                f"the program speaks the {spoken.title} format, and {model} does not.",
                way_out="Set the program to Chat Completions, or reach the model by one of these routes: "
                f"{', '.join(spoken.routes)}.",
            )
        registered = self._endpoint.params_in(self._key.stage, Request((), params=self._params))
        request = translated(relayed["body"], registered, self._replies)
        if request.tools and self._endpoint.kind == "local":
            raise UnfinishedError(
                "the program offers native tools, which a local/ model cannot call.",
                way_out="Serve the model with vLLM or llama.cpp, and name it hosted_vllm/NAME.",
            )
        return replace(request, params=request.params | self._params)

    async def _call(self, key: Key, request: Request, format_: str, streams: bool) -> web.Response:
        try:
            reply = await self._caller.call(key, request)
            answer = self._answer(key, request, reply)
        except Exception as error:  # The session raises it again.
            if not self.failure or isinstance(self.failure, OpenCallError):
                self.failure = error
            return _error(400, "No model answers this session.")
        finally:
            self.quiet_since = time.monotonic()
        if answer is None:
            return _error(400, f"The provider gave no answer: {reply.status}.")
        if streams:
            return web.Response(body=stream_of(answer, format_), content_type="text/event-stream")
        return web.Response(body=orjson.dumps(answer), content_type="application/json")

    def _answer(self, key: Key, request: Request, reply: Reply) -> Json | None:
        """A reply in the program's format, made from the journal alone so that nothing private reaches it."""
        outcome = self._journal.entry_at(self._journal.inner[key.call].outcome_at)
        if request.relayed:
            data = parsed(received_bytes(outcome["received"]))
            return dict(data) if read_answer(data) else None
        ids = [f"call{len(self._replies):03}{n:02}" for n, _ in enumerate(reply.tool_calls or ())]
        if ids:
            self._replies[ids[0]] = reply
        return chat_completion(reply, ids, self._endpoint.model_name, outcome.get("usage"))


def _error(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
