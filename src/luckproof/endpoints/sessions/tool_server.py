"""A session's tools, served over MCP. What each call gives was settled when the study made its request."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mcp.types as types
from aiohttp import web
from jsonschema import Draft202012Validator
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from luckproof.protocol.calls import Json

_LONGEST_ARGUMENTS = 2**16


@dataclass
class ScriptedTools:
    """The tools of one session."""

    tools: Sequence[Json]
    calls: list[Json]
    """The tool calls that came, up to one more than `most_calls`."""
    most_calls: int
    _tries: Counter[str] = field(default_factory=Counter)

    def offered(self, only: str) -> list[Json]:
        return [tool for tool in self.tools if only in ("", tool["name"])]

    def call(self, name: str, arguments: Json, only: str) -> Json:
        """Answers and notes a tool call. It checks the name and arguments, which the library does not."""
        tool = next((tool for tool in self.offered(only) if tool["name"] == name), None)
        text, failed = json.dumps(arguments), True
        if not tool:
            result = "There is no such tool."
        elif len(text) > _LONGEST_ARGUMENTS:
            result, text = "The arguments are too long.", "{}"
        elif wrong := next(Draft202012Validator(tool["parameters"]).iter_errors(arguments), None):
            result = f"Invalid arguments: {wrong.message}"
        else:
            self._tries[name] += 1
            failed = tool["fails"] is True or self._tries[name] <= tool["fails"]
            result = tool["error"] if failed else tool["returns"]
        call = {"name": name[:200], "arguments": text, "result": result, "failed": failed}
        if len(self.calls) <= self.most_calls:
            self.calls.append(call)
        return call


class ToolServer:
    """The MCP server for all the sessions of a job. It keeps no state: each request brings its tools."""

    def __init__(self) -> None:
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # A client is told of its own mistakes.
        server: Server[Any] = Server("tools", on_list_tools=_list_tools, on_call_tool=_call_tool)
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._is_up, self._is_done = asyncio.Event(), asyncio.Event()
        self._running = asyncio.create_task(self._run())

    async def close(self) -> None:
        self._is_done.set()
        await self._running

    async def _run(self) -> None:
        async with self._manager.run():
            self._is_up.set()
            await self._is_done.wait()

    async def serve(
        self, tools: ScriptedTools, request: web.BaseRequest, body: bytes, only: str
    ) -> web.Response:
        """Answers one HTTP request, by translating between the gateway's server and the library's ASGI."""
        if request.method != "POST":  # A stateless server has no stream to listen to.
            return web.Response(status=405, headers={"Allow": "POST"})
        await self._is_up.wait()
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        scope = {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": headers}
        incoming: asyncio.Queue[Json] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        sent: list[MutableMapping[str, Any]] = []

        async def send(message: MutableMapping[str, Any]) -> None:
            sent.append(message)

        await self._manager.handle_request(scope | {"tools": (tools, only)}, incoming.get, send)
        start, *parts = sent
        return web.Response(
            status=start["status"],
            headers={name.decode(): value.decode() for name, value in start["headers"]},
            body=b"".join(part.get("body", b"") for part in parts),
        )


async def _list_tools(context: Any, params: Any) -> types.ListToolsResult:
    tools, only = context.request.scope["tools"]
    offered = [
        types.Tool(name=tool["name"], description=tool["description"], input_schema=tool["parameters"])
        for tool in tools.offered(only)
    ]
    return types.ListToolsResult(tools=offered)


async def _call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    tools, only = context.request.scope["tools"]
    call = tools.call(params.name, params.arguments or {}, only)
    return types.CallToolResult(content=[types.TextContent(text=call["result"])], is_error=call["failed"])
