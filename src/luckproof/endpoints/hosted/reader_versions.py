"""The reader's versions. A reader says what a provider's raw status and bytes mean."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from luckproof.endpoints.attempt import Attempt
from luckproof.endpoints.hosted.reader import read_response
from luckproof.endpoints.hosted.reply_formats import read_oversized
from luckproof.endpoints.hosted.sent_request import Difference
from luckproof.legacy.readers import reader_1, reader_2, reader_3, requests_1
from luckproof.protocol.calls import Json
from luckproof.protocol.method_versions import Method

KEPT_OF_OVERSIZED = 2**16


class Reader(NamedTuple):
    read_response: Callable[[int, bytes, Json], Attempt | None]
    """Reads a status and a body, given the journal's request. None leaves the format to LiteLLM."""
    read_oversized: Callable[[int, bytes], Attempt] = read_oversized
    exact_requests: bool = True
    """Whether a request is held back if its bytes differ from what the journal says of it."""
    lets_pass: Callable[[Difference, Json, Json], bool] = lambda difference, *_: difference.is_opaque
    """Whether a request with this difference from its record could have been sent."""
    read_through_litellm: Callable[[Json, bytes], Awaitable[Attempt]] | None = None


READER: Method[Reader] = Method(
    "reader",
    {
        1: Reader(
            reader_1.read_call,
            reader_1.read_oversized,
            exact_requests=False,
            lets_pass=requests_1.lets_pass,
            read_through_litellm=reader_1.read_through_litellm,
        ),
        2: Reader(reader_2.read_response),
        3: Reader(reader_3.read_response),
        4: Reader(read_response),
    },
)
