"""An old name, until its last importer has moved."""

from enum import Enum

from luckproof.endpoints.hosted.sent_request import leaves, read_request

__all__ = ["Weight", "leaves", "read_request"]


class Weight(Enum):
    FALSE = 1
    REWRITTEN = 2
    OPAQUE = 3
