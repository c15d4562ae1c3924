"""The part of a server's response that goes into a record: what the model wrote, and what the reader needs.

The journal holds the reading of just those bytes, so `verify` can repeat it. The rest stays private.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.batch.result_lines import error_status
from luckproof.endpoints.hosted.reader_versions import Reader
from luckproof.endpoints.hosted.server_text import parsed, received_bytes, stored_bytes
from luckproof.protocol.calls import Json


def _keys(names: str, kind: Any = True) -> Json:
    return dict.fromkeys(names.split(), kind)


# What is kept of an answer. A key's value is kept whole (True), or cut down by the shape that stands there.
_NUMBERS, _MODEL = "only its numbers", "a model's name"
_CALL = _keys("id type index extra_content") | {"function": _keys("name arguments")}
_PART = _keys(
    "type id text refusal thinking signature data name input arguments call_id summary encrypted_content "
    "status role phase closed thought thoughtSignature functionCall toolUse reasoningContent"
)
_PART |= {"content": _PART, "citationsContent": _PART}
_MESSAGE = _keys("role refusal reasoning reasoning_content reasoning_details thinking tool_plan")
_MESSAGE |= {"content": _PART, "tool_calls": _CALL}
_ANSWER = {
    **_keys("id responseId object type role status created created_at provider service_tier prompt_logprobs"),
    **_keys("stop_reason stopReason finish_reason done done_reason response prompt_eval_count eval_count"),
    **_keys("usage usageMetadata", _NUMBERS),
    **_keys("model modelVersion", _MODEL),
    "choices": _keys("index finish_reason native_finish_reason logprobs") | {"message": _MESSAGE},
    "candidates": _keys("index finishReason") | {"content": {"role": True, "parts": _PART}},
    "promptFeedback": _keys("blockReason"),
    "incomplete_details": _keys("reason"),
    "content": _PART,
    "message": _MESSAGE,
    "output": _PART | {"message": _MESSAGE},
}
_PLAIN_NAME = re.compile(r"\w[\w.:@+ -]*(/\w[\w.:@+-]*)?|\[private [0-9a-f]{3}\]|")
_MOST_WORDS = 30
"""The most words tried at each end of an error's message. The reader goes by the first or last few."""


def for_the_record(attempt: Attempt, reader: Reader, request: Json) -> Attempt:
    """The reading of a whole response, split into what is recorded and what stays private."""
    received = attempt.received or {}
    status, whole = received["status"], received_bytes(received)
    if isinstance(attempt.result, Fault):
        return replace(attempt, received={"status": status}, private=received)
    if received.get("truncated"):
        # Nothing reads it, beyond seeing that it is JSON.
        blank = {"status": status, "body": "{".ljust(len(whole)), "truncated": True}
        return replace(attempt, received=blank, private=received)

    def reading(body: bytes) -> tuple[Attempt | None, int]:
        read = reader.read_response(status, body, request)
        return read and replace(read, served_model=None), error_status(body)

    public = known_fields(whole, request["model"]) if status < 300 else b""
    if public == whole:
        return attempt
    read = reader.read_response(status, public, request)
    if not (read and replace(read, served_model=attempt.served_model, received=received) == attempt):
        if reading(whole)[0] is None:
            return attempt  # Reader 1 left this format to LiteLLM.
        public = least(whole, reading)
        read = reader.read_response(status, public, request)
    assert read
    return replace(read, received={"status": status, **stored_bytes(public)}, private=received)


def known_fields(body: bytes, asked_for: str) -> bytes:
    """An answer without what its server added. If that is nothing, these are the same bytes."""

    def kept(value: Any, shape: Any) -> Any:
        if shape is True:
            return value
        if shape == _MODEL:
            return public_name(value, asked_for) if isinstance(value, str) else None
        if isinstance(value, list):
            return [kept(item, shape) for item in value]
        if isinstance(value, dict) and shape == _NUMBERS:
            return {key: kept(item, shape) for key, item in value.items() if not isinstance(item, str)}
        if isinstance(value, dict):
            return {key: kept(item, shape[key]) for key, item in value.items() if key in shape}
        return None if isinstance(value, str) and shape is not _PART else value

    data = parsed(body)
    try:
        public = kept(data, _ANSWER)
        return body if public == data else json.dumps(public).encode()
    except RecursionError:
        return b""


def public_name(served: str, asked_for: str) -> str:
    """A served model's name, or a short hash where it may be a path, as with vLLM and llama.cpp."""
    if served in asked_for or _PLAIN_NAME.fullmatch(served):
        return served
    return f"[private {hashlib.sha256(served.encode(errors='replace')).hexdigest()[:3]}]"


def least(body: bytes, reading: Callable[[bytes], object]) -> bytes:
    """The JSON body without each field and word that can go while its reading stays the same."""
    wanted = reading(body)

    def reads_the_same(data: Any) -> bool:
        return reading(json.dumps(data).encode()) == wanted

    with suppress(RecursionError):
        if reads_the_same(data := parsed(body)):
            return json.dumps(_shrunk(data, reads_the_same)).encode()
    return body


def _shrunk(value: Any, will_do: Callable[[Any], bool]) -> Any:
    if isinstance(value, str):
        quoted = parsed(value.encode(errors="replace"))  # A router quotes its provider's error.
        if isinstance(quoted, dict) and will_do(json.dumps(quoted)):
            return json.dumps(_shrunk(quoted, lambda less: will_do(json.dumps(less))))
        return next(filter(will_do, _ends(value)), value)
    if isinstance(value, list):
        items = _shrunk(dict(enumerate(value)), lambda less: will_do(list(less.values())))
        return list(items.values())
    if isinstance(value, dict):
        for key in list(value):
            if will_do(others := {name: item for name, item in value.items() if name != key}):
                value = others
            else:
                value = _with_less_under(key, value, will_do)
    return value


def _with_less_under(key: Any, fields: Json, will_do: Callable[[Any], bool]) -> Json:
    return fields | {key: _shrunk(fields[key], lambda less: will_do(fields | {key: less}))}


def _ends(text: str) -> Iterator[str]:
    """Ever longer runs of a text's first and last words."""
    words = text.split(" ")
    for count in range(min(len(words), _MOST_WORDS)):
        yield " ".join(words[:count])
        yield " ".join(words[len(words) - count :])
