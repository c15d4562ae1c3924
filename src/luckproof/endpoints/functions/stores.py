"""Finds a file through which one call of a function can reach another.

Three kinds of file pass. A log is never read, a scratch file is begun anew, and a download holds nothing of a
run.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any

from .descriptors import open_descriptors
from .readings import NO_FILES

_LEAST_DOWNLOAD_BYTES = 2**16
"""A new file of this size counts as a download, since a vocabulary holds any tool's name."""
_SHORTEST_SIGN = 4


class Stores:
    """The files that a process reads and writes, through its import and its one call."""

    def __init__(self, notes: str, is_only_process: bool) -> None:
        """`notes` is a folder for the whole run. It lists the versions in which calls have left each file."""
        self._notes, self._is_only_process = Path(notes), is_only_process
        self._own_descriptors = open_descriptors()
        self._call_began, self._is_watching = 0.0, True
        # Each has the version in which a file was first opened.
        self._read: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self._read_by_the_call: dict[str, str] = {}
        self._begun_anew: set[str] = set()
        self._read_back: set[str] = set()

    def opened(self, path: str, flags: int) -> None:
        if not self._is_watching:
            return
        version, mode = _version(path), flags & os.O_ACCMODE
        if mode != os.O_RDONLY:
            if self._call_began or not flags & os.O_TRUNC:  # Each import may write its settings anew.
                self._written.setdefault(path, version)
            if flags & os.O_TRUNC or not version:
                self._begun_anew.add(path)
        if mode != os.O_WRONLY:
            if path in self._begun_anew:
                self._read_back.add(path)
            elif version:
                self._read.setdefault(path, version)
                self._read_by_the_call.setdefault(path, version)

    def begin_call(self) -> None:
        """Starts the call's account. What the import has read, or still holds open, is part of it."""
        self._written = {path: _version(path) for path in self._written}
        self._read_by_the_call.clear()
        self._begun_anew.clear()
        self._read_back.clear()
        self._call_began = time.time()
        for path in self._held_open():
            self.opened(path, os.O_RDWR)

    def end_call(self, run: object) -> dict[str, Any]:
        """The error that a shared file makes, or nothing. `run` is what the call was given and returned."""
        self._is_watching = False
        # A compiled library opens its database unseen.
        unseen = {path for path in self._held_open() - set(self._written) if self._is_recent(path)}
        changed = unseen | {path for path, version in self._written.items() if _version(path) != version}
        left = {path for path in changed if path not in self._begun_anew or _holds_a_line_of(run, path)}
        earlier = {path: self._versions_left(path) for path in {*self._read, *left}}
        for path in left:
            self._note(path)

        shared = [path for path, version in self._read.items() if path in changed or version in earlier[path]]
        shared += [path for path in unseen if earlier.get(path)]
        # Such a library may also save a file unseen, as torch does.
        shared += [path for path, was in self._read_by_the_call.items() if _version(path) not in (was, "")]
        if shared:
            error = f"reads {min(shared)}, which changes as it runs, so one run can leak into another"
            return {"error": error, "way_out": "NO_STORE"}
        contested = [path for path in left & self._read_back if earlier[path]]
        if contested and not self._is_only_process:
            error = f"reads back {min(contested)}, which its other processes write too"
            return {"error": error, "way_out": "ONE_PROCESS"}
        return {}

    def _note_of(self, path: str) -> Path:
        return self._notes / hashlib.sha256(os.fsencode(path)).hexdigest()

    def _versions_left(self, path: str) -> list[str]:
        note = self._note_of(path)
        return note.read_text().split() if note.exists() else []

    def _note(self, path: str) -> None:
        if version := _version(path):
            self._notes.mkdir(parents=True, exist_ok=True)
            with self._note_of(path).open("a") as note:
                print(version, file=note)

    def _held_open(self) -> set[str]:
        """The files that are open for both reading and writing."""
        paths = {path for _, path, mode in open_descriptors() - self._own_descriptors if mode == os.O_RDWR}
        return {path for path in paths if not path.startswith(NO_FILES) and not path.endswith("-shm")}

    def _is_recent(self, path: str) -> bool:
        return bool(_version(path)) and Path(path).stat().st_mtime >= self._call_began


def _version(path: str) -> str:
    """A file's size and date, or "" if it holds nothing. SQLite may put its changes into a second file."""
    marks = []
    for file in (path, f"{path}-wal"):
        with suppress(OSError, ValueError):
            stat = Path(file).stat()
            if stat.st_size and S_ISREG(stat.st_mode):
                marks.append(f"{stat.st_size}@{stat.st_mtime_ns}")
    return "+".join(marks)


def _holds_a_line_of(run: object, path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_LEAST_DOWNLOAD_BYTES)
    except OSError:
        return False
    if len(content) == _LEAST_DOWNLOAD_BYTES:
        return False
    lines = {line for line in _lines_in(run) if len(line) >= _SHORTEST_SIGN}
    forms = lines | {json.dumps(line)[1:-1] for line in lines}
    return any(form.encode(errors="replace") in content for form in forms)


def _lines_in(value: object) -> list[str]:
    if isinstance(value, dict):
        return _lines_in(list(value.values()))
    if isinstance(value, (list, tuple)):
        return [line for item in value for line in _lines_in(item)]
    return value.splitlines() if isinstance(value, str) else []
