"""The modules and files that a function reads, each with a fingerprint of its version."""

from __future__ import annotations

import hashlib
import inspect
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

NO_FILES = ("/proc/", "/sys/", "/dev/")
Reading = tuple[str, str, str]
"""A module's name or a file's path; its path; and its fingerprint, or OWN_OUTPUT."""
OWN_OUTPUT = "own output"
_LARGEST_HASHED = 2**26
_CLOCK_TICK_S = 0.01


def fingerprint(path: str) -> str:
    """A file's hash. One as large as a model's weights goes by its size and date."""
    try:
        if not Path(path).is_file():
            return "absent"
        stat = Path(path).stat()
        if stat.st_size > _LARGEST_HASHED:
            return f"{stat.st_size}@{stat.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return "unreadable"


class Readings:
    """The modules that this process imports and the files that it opens, which Python tells its hooks of."""

    def __init__(self, opened: Callable[[str, int], None]) -> None:
        """`opened` is told the path and the flags of each file that is opened."""
        self._root, self._opened = f"{Path.cwd()}/", opened
        self._modules = set(sys.modules)
        self._versions: dict[str, object] = {}
        self._new: queue.SimpleQueue[Reading] = queue.SimpleQueue()
        self._hashing = threading.local()
        self.call_began = float("inf")
        sys.addaudithook(self._hook)

    def take(self, own_module: str) -> list[Reading]:
        """Those since the last time."""
        for name in {own_module, *(set(sys.modules) - self._modules)}:
            self._modules.add(name)
            path = file_of(name)
            if isinstance(path, str) and name not in self._versions:
                self._note(path, os.O_RDONLY, name)
        return [self._new.get() for _ in range(self._new.qsize())]

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self._note(arguments[0], arguments[2])
        elif event == "os.rename":
            self._note(arguments[1], os.O_WRONLY | os.O_TRUNC)
        elif event == "sqlite3.connect":
            file = re.sub(r"^file:([^?]*).*", r"\1", os.fsdecode(arguments[0]))
            self._opened(os.path.normpath(Path(file).absolute()), os.O_RDWR)

    def _note(self, given: Any, flags: int, name: str = "") -> None:
        if getattr(self._hashing, "now", False):
            return
        whole = os.path.normpath(Path(os.fsdecode(given)).absolute())
        if whole.startswith(NO_FILES) or "__pycache__" in whole:
            return
        if not name:
            self._opened(whole, flags)
        is_written = flags & os.O_ACCMODE != os.O_RDONLY
        path = whole.removeprefix(self._root)  # The folder may be moved.
        try:
            stat = Path(whole).stat()
            version: object = (stat.st_size, stat.st_mtime_ns)
            # Made since this call began, so by a program that the function has started.
            is_written |= not name and self.call_began - _CLOCK_TICK_S <= stat.st_mtime <= time.time()
        except (OSError, ValueError):
            version = "absent"
        version = OWN_OUTPUT if is_written else version
        if self._versions.get(name or path) not in (version, OWN_OUTPUT):
            self._versions[name or path], self._hashing.now = version, True
            try:
                self._new.put((name or path, path, OWN_OUTPUT if is_written else fingerprint(whole)))
            finally:
                self._hashing.now = False


def file_of(module: str) -> object:
    """A module's path. A lazy one would load itself if it were asked in the usual way."""
    return inspect.getattr_static(sys.modules.get(module), "__file__", None)
