"""An old name, until its last importer has moved."""

from luckproof.endpoints.caller import Recorder

__all__ = ["Recorder"]
