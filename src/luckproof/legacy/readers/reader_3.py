"""Reader, version 3. It joins a turn's commentary to its answer, and hands back no phase."""

from functools import partial

from luckproof.endpoints.attempt import Attempt
from luckproof.endpoints.hosted import reader
from luckproof.endpoints.hosted.native_turns import for_tools, with_native
from luckproof.protocol.calls import Json


def read_response(status: int, body: bytes, request: Json) -> Attempt:
    return reader.read_response(status, body, request, read_turn=partial(with_native, read=for_tools))
