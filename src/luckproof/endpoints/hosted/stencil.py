"""Reuse LiteLLM's translation while only the prompt changes. Translating is most of a call's CPU time.

A stencil is the request that LiteLLM writes for marker texts. LiteLLM treats some texts specially, such as
blank ones, so a stencil is filled in only with plain texts, and only on the routes where a property test
(tests/endpoints/test_stencil.py) finds the very bytes that LiteLLM would send. All else is translated afresh.
"""

import asyncio
import json
import re
import time
from typing import Any

from luckproof.endpoints.hosted.translate import SECRET_HEADER, Wire, keep_answer, kept_answer, to_wire
from luckproof.protocol.addresses import is_providers_own
from luckproof.protocol.calls import Json
from luckproof.protocol.secrets import environment_secrets

_LIFETIME_S = 30
"""How long a stencil is reused. Some providers' headers hold a token that expires."""
_MOST_STENCILS = 128
"""How many stencils stay in memory. Each set of tools needs its own, and worlds can differ in theirs."""
_MARKER_START = "luckproof-marker-7f3a"
_MARKER_SENT = re.compile(rb"luckproof-marker-7f3a-(\d+)-(\xc3\xa9|\\u00e9|w)")
"""A marker as sent: numbered, as LiteLLM may move turns, and with an accent to test its escaping."""
_TEXTS = (
    *("content", "reasoning", "reasoning_content", "thinking", "text", "summary"),
    *("signature", "data", "encrypted_content", "thought_signature", "thought_signatures"),
)
_WORDS = ("id", "tool_call_id", "name")
_PLAIN_WORD = re.compile(r"(?!srvtoolu_|.*__)[A-Za-z0-9_-]{1,40}")
"""An id or a name that LiteLLM leaves alone. It rewrites others, or reads a meaning into them."""
_KEY, _BASE = "[api_key]", "[api_base]"
ROUTES = ("openai", "hosted_vllm", "anthropic", "gemini", "mistral", "deepseek", "xai", "groq", "openrouter")


class _Markers:
    """Placeholders for what differs between conversations of one shape."""

    def __init__(self) -> None:
        self.count = 0
        self._values: list[str] = []
        self._texts = 0
        self._ids: dict[str, str] = {}

    def put_in(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self.put_in(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.put_in(item, key) for item in value]
        if isinstance(value, str) and key in _TEXTS and value.strip():
            self._texts += 1
            return self._marker(value, "é")
        if isinstance(value, str) and key in _WORDS and _PLAIN_WORD.fullmatch(value):
            if key != "name" and value in self._ids:
                self.count += 1
            else:
                self._ids[value] = self._marker(value, "w")
            return self._ids[value]
        return value

    def filled(self, body: bytes) -> bytes | None:
        """The body with each marker's value put in. None where LiteLLM has dropped or repeated a text."""
        texts = 0

        def value_for(marker: re.Match[bytes]) -> bytes:
            nonlocal texts
            texts += marker[2] != b"w"
            return json.dumps(self._values[int(marker[1])], ensure_ascii=marker[2].isascii())[1:-1].encode()

        body = _MARKER_SENT.sub(value_for, body)
        return body if texts == self._texts else None

    def _marker(self, value: str, ending: str) -> str:
        self.count += 1
        self._values.append(value)
        return f"{_MARKER_START}-{len(self._values) - 1}-{ending}"


class Translator:
    def __init__(self) -> None:
        self._stencils: dict[str, tuple[float, Wire]] = {}
        self._cutting = asyncio.Lock()

    async def translate(self, arguments: Json) -> Wire:
        route, messages = arguments["model"].split("/")[0], arguments["messages"]
        if route not in ROUTES or not all(_is_plain(message, route) for message in messages):
            return await to_wire(arguments)
        markers = _Markers()
        marked = {**arguments, "messages": markers.put_in(messages)}
        shape = repr(marked)
        if shape.count(_MARKER_START) != markers.count:  # A tool or a parameter holds one too.
            return await to_wire(arguments)
        stencil = await self._stencil(shape, marked)
        body = markers.filled(stencil.body)
        return Wire(stencil.url, stencil.headers, body) if body else await to_wire(arguments)

    async def _stencil(self, shape: str, marked: Json) -> Wire:
        async with self._cutting:
            kept = self._stencils.pop(shape, None)
            if kept is None or kept[0] < time.monotonic():
                kept = (time.monotonic() + _LIFETIME_S, await _cut(shape, marked))
            self._stencils[shape] = kept  # The first is the one used longest ago.
            if len(self._stencils) > _MOST_STENCILS:
                del self._stencils[next(iter(self._stencils))]
        return kept[1]


async def _cut(shape: str, marked: Json) -> Wire:
    """A stencil, which is kept for later runs with gaps in place of the key and the server's address."""
    key, base = marked.get("api_key"), (marked.get("api_base") or "").rstrip("/")
    if not key:  # LiteLLM finds one itself, which we could not tell from the rest.
        return await to_wire(marked)
    if kept := kept_answer(shape):
        headers = {name: value.replace(_KEY, key) for name, value in kept["headers"].items()}
        return Wire(kept["url"].replace(_BASE, base), headers, kept["body"].encode())

    wire = await to_wire(marked)
    url = wire.url.replace(base, _BASE, 1) if base else wire.url
    headers = {n: v.replace(key, _KEY) if SECRET_HEADER.search(n) else v for n, v in wire.headers.items()}
    kept = {"url": url, "headers": headers, "body": wire.body.decode()}
    hides_address = (url.startswith(_BASE) or is_providers_own(marked["model"], url)) and "?" not in url
    hides_keys = all(v.removeprefix("Bearer ") == _KEY for n, v in headers.items() if SECRET_HEADER.search(n))
    if hides_address and hides_keys and not any(secret in str(kept) for secret in environment_secrets()):
        keep_answer(shape, kept)
    return wire


def _is_plain(message: Json, route: str) -> bool:
    text = message["content"]
    if text is None:  # Only tool calls.
        return True
    if not isinstance(text, str):  # With Mistral's thinking.
        return False
    is_parsed = route == "gemini" and message["role"] == "tool" and text.startswith(("{", "["))
    return bool(text) and text == text.strip() and not is_parsed
