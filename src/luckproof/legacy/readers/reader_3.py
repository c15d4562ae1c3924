"""Reader, version 3. It joins a turn's commentary to its answer, and hands back no phase."""

from luckproof.endpoints.attempt import Attempt
from luckproof.endpoints.hosted import reader
from luckproof.endpoints.hosted.messages import offered_tools
from luckproof.endpoints.hosted.native_turns import Native, with_native, with_tools
from luckproof.endpoints.hosted.reply_formats import Answer, attempt_of
from luckproof.protocol.calls import Json


def read_response(status: int, body: bytes, request: Json) -> Attempt:
    return reader.read_response(status, body, request, _as_one_turn)


def _as_one_turn(answer: Answer, data: Json, request: Json) -> Attempt:
    return with_native(attempt_of(answer, data, request), data, request, _native_of)


def _native_of(data: Json, request: Json) -> Native:
    return with_tools(data) if offered_tools(request) else ({}, [])
