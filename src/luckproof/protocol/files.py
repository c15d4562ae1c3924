"""Writes that survive a crash, and locks that die with their process."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, content: bytes | str, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Opens a draft to write to, which takes the file's place whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
        if durable:
            sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Syncs a folder to disk. Only then is a new file's name in it safe from a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def lock(descriptor: int, wait: bool, shared: bool = False) -> bool:
    import fcntl  # Not at the top: Windows lacks it, and `verify` should work there.

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        lock(file.fileno(), wait=True)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not lock(file.fileno(), wait=False, shared=True)
    except FileNotFoundError:
        return False


def version_of(path: Path) -> str:
    """A stamp of the file's size and time, which changes whenever the file does."""
    stat = path.stat()
    return f"{stat.st_size}@{stat.st_mtime_ns}"


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def now() -> str:
    seconds, milliseconds = divmod(time.time_ns() // 10**6, 1000)
    return f"{_in_utc(seconds)}.{milliseconds:03}Z"


@lru_cache(1)
def _in_utc(seconds: int) -> str:
    """The second as text, in UTC. It is cached, since a busy journal asks thousands of times a second."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
