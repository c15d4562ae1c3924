"""An old name, until its last importer has moved."""

from typing import NamedTuple

from luckproof.endpoints.hosted import comparison
from luckproof.endpoints.hosted.comparing.sent_request import Weight
from luckproof.endpoints.hosted.comparison import is_known_route
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.protocol.calls import Json

__all__ = ["differences", "is_known_route"]


class Weighed(NamedTuple):
    weight: Weight
    text: str
    parameter: str


def differences(request: Json, sent: Json, api_base: str | None = None) -> list[Weighed]:
    found = []
    for one in comparison.differences(request, sent, api_base):
        weight = Weight.REWRITTEN if READER.implementations[1].lets_pass(one, request, sent) else Weight.FALSE
        found.append(Weighed(Weight.OPAQUE if one.is_opaque else weight, one.text, one.parameter))
    return found
