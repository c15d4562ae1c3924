"""The files, pipes and sockets that this process has open. Only Linux lists them."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Descriptor(NamedTuple):
    number: int
    path: str
    """A pipe or a socket has a name that begins with no slash."""
    mode: int


def open_descriptors() -> set[Descriptor]:
    found = set()
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            mode = fcntl.fcntl(int(link.name), fcntl.F_GETFL) & os.O_ACCMODE
            found.add(Descriptor(int(link.name), str(link.readlink()), mode))
    return found
