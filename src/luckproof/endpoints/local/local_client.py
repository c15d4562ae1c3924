"""An old name, until its last importer has moved."""

from luckproof.endpoints.local.local_model import LocalClient

__all__ = ["LocalClient"]
