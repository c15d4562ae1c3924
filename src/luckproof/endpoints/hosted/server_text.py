"""A server's text, made safe to read, to store and to print."""

import base64
import json
import re
from functools import lru_cache
from typing import Any

from luckproof.protocol.calls import Json

DECODER = json.JSONDecoder(strict=False)
# Listed by hand, since what `isprintable` accepts depends on the version of Python.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]+")


@lru_cache(maxsize=1)
def parsed(body: bytes) -> Any:
    """The body as JSON, or None. Several steps share the result, so none may change it."""
    try:
        return DECODER.decode(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def stored_bytes(body: bytes) -> Json:
    try:
        return {"body": body.decode()}
    except UnicodeDecodeError:
        return {"body_base64": base64.b64encode(body).decode()}


def received_bytes(received: Json) -> bytes:
    return received["body"].encode() if "body" in received else base64.b64decode(received["body_base64"])


def one_line(text: str) -> str:
    """The text on one line and without control characters, so that it cannot drive a terminal."""
    return " ".join(_CONTROLS.sub(" ", encodable(text)).split())


def excerpt(body: bytes) -> str:
    return one_line(body[:2000].decode(errors="replace"))[:400]


def encodable(text: str) -> str:
    """The text with `?` for half a surrogate pair, which a cut reply can hold and UTF-8 cannot store."""
    return text.encode(errors="replace").decode()
