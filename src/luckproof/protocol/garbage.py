"""Python's collector of cycles, set for processes whose objects mostly live until the end."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    """Makes garbage collection rare. By default it takes a third of a replay, and of importing LiteLLM."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Or everything is walked once more on the way out.
