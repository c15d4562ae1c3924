"""An old name, until its last importer has moved."""

from luckproof.endpoints.attempt import SimulatedClient

__all__ = ["SimulatedClient"]
