"""A line of a batch's results: whose it is, and the ordinary response that it wraps.

`verify` reads stored lines with this too, so how a line is read must never change.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from luckproof.endpoints.hosted.server_text import DECODER
from luckproof.errors import RecordError
from luckproof.protocol.calls import Json
from luckproof.records.journal_entries import Entry

_ANTHROPIC_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_GOOGLE_STATUS = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}
"""Google gives a line's error a gRPC code, which its live API would have sent as this status."""
_OPENROUTER_TYPES = {
    400: "invalid_request invalid_prompt context_length_exceeded max_tokens_exceeded token_limit_exceeded "
    "string_too_long content_policy_violation refusal unprocessable payload_too_large",
    401: "authentication",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    429: "rate_limit_exceeded",
}
_OPENROUTER_STATUS = {name: status for status, names in _OPENROUTER_TYPES.items() for name in names.split()}
_ITEM = re.compile(r"\s*[\[,]\s*(?![\s\]])")
_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')


class Line(NamedTuple):
    id: str
    status: int | None
    """The status that a live call would have had. None if the request was never run, as when it expired."""
    body: bytes
    wrapper: str
    """The line as it came, with `null` in the body's place."""


class _Place(NamedTuple):
    id: Any
    path: tuple[str, ...] = ()
    """The keys that lead to the body."""
    status: int | None = None
    """The response's status. None where it follows from the error in the body."""


def read_line(raw: bytes) -> Line | None:
    """Reads one line of a batch's results. None if it is no call's result."""
    text = raw.decode(errors="surrogateescape").strip()
    try:
        place = _place(DECODER.decode(text))
        if not isinstance(place.id, str):
            return None
        if not place.path:
            return Line(place.id, None, b"", text)
        start, end = _span(text, place.path)
        body = text[start:end]
        if body.startswith('"'):  # An error's body can come as JSON within a text.
            body = DECODER.decode(body).encode(errors="replace").decode()
        elif len(place.path) == 1 and place.status is None:
            body = f'{{"error":{body}}}'
        data = body.encode(errors="surrogateescape")
        return Line(place.id, place.status or error_status(data), data, f"{text[:start]}null{text[end:]}")
    except (ValueError, RecursionError, AttributeError, TypeError):
        return None


def rows_in(page: bytes, key: str) -> Iterator[bytes]:
    """The items of the list under `key`, each as one line that is otherwise as it came."""
    text = page.decode(errors="surrogateescape")
    end, _ = _span(text, (key,))
    while item := _ITEM.match(text, end):
        _, end = DECODER.raw_decode(text, item.end())
        yield text[item.end() : end].replace("\n", " ").encode(errors="surrogateescape")


def check_batch_result(intent: Entry, entry: Entry) -> None:
    """Raise unless a result is the one that its line gives to this very request."""
    call, received = entry["call"], entry.get("received")
    if intent.get("batch") != entry.get("batch"):
        raise RecordError(f"call {call}: its result is not from the batch that it was sent in.")
    if "batch" not in entry or not (received or "wrapper" in entry):
        return
    place, may_hold_an_error = place_in(entry["wrapper"].encode())
    if received and not place.path and may_hold_an_error:
        place = place._replace(path=("error",))
    if bool(place.path) != bool(received):
        raise RecordError(f"call {call}: the response in its batch's line is not the one recorded.")
    if received and place.id != intent["batch_line"]:
        raise RecordError(f"call {call}: its batch's line answers another request.")
    if received and (place.status or received.keys() != {"status"}):  # A fault's body is private.
        status = place.status or error_status(received.get("body", "").encode())
        if received["status"] != status:
            raise RecordError(f"call {call}: the recorded status differs from its batch's line.")


def place_in(wrapper: bytes) -> tuple[_Place, bool]:
    """Where a line's body stood, and whether it has a `null` where OpenRouter puts an error."""
    line = DECODER.decode(wrapper.decode())
    return _place(line), line.get("error", "absent") is None


def _place(line: Json) -> _Place:
    if "key" in line:  # Gemini
        if "response" in line:
            return _Place(line["key"], ("response",), 200)
        return _Place(line["key"], next(((name,) for name in ("error", "status") if name in line), ()))
    if "result" in line:  # Anthropic
        kind = line["result"].get("type")
        if kind == "succeeded":
            return _Place(line.get("custom_id"), ("result", "message"), 200)
        return _Place(line.get("custom_id"), ("result", "error") if kind == "errored" else ())
    response = line.get("response") or {}
    if "body" in response and type(response.get("status_code")) is int:
        return _Place(line.get("custom_id"), ("response", "body"), response["status_code"])
    if isinstance(error := line.get("error"), dict) and error.get("error_type"):  # OpenRouter
        return _Place(line.get("custom_id"), ("error",))
    return _Place(line.get("custom_id"))


def error_status(body: bytes) -> int:
    try:
        error = json.loads(body)["error"]
        code = error.get("code")
        if type(code) is int:
            return code if 400 <= code < 600 else _GOOGLE_STATUS.get(code, 500)
        if error.get("error_type"):
            return _OPENROUTER_STATUS.get(error["error_type"], 500)
        return _ANTHROPIC_STATUS.get(error.get("type"), 500)
    except (ValueError, KeyError, TypeError, AttributeError):
        return 500


def _span(text: str, path: tuple[str, ...]) -> tuple[int, int]:
    """Where a value stands in a JSON text, so that it is kept byte for byte."""
    start = end = 0
    for wanted in path:
        name, end = None, start
        while name != wanted:
            if not (member := _NAME.match(text, end)):
                raise ValueError(wanted)
            name, start = DECODER.decode(member[1]), member.end()
            _, end = DECODER.raw_decode(text, start)
    return start, end
