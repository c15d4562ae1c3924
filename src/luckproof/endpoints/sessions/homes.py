"""The homes that sessions leave, each under the hash of its list of files. They are never published.

A program can leave anything in its home, so nothing here follows a link.
"""

import difflib
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from luckproof.errors import RecordError
from luckproof.protocol.calls import Json
from luckproof.protocol.files import write_atomically
from luckproof.records.stored import decode

MOST_FILES = 20_000
_MOST_DEPTH = 64
_MOST_CHANGES = 200
_LARGEST_NOTES_BYTES = 256 * 2**10
_MOST_CHARACTERS_SHOWN = 64_000
_FOLDER, _FILE, _LINK = "folder", "file", "link"


class _Item(NamedTuple):
    kind: str
    content: str = ""
    """A file's hash, or where a link points."""
    size: int = 0
    mode: int = 0o755
    changed_ns: int = 0


Listing = dict[str, _Item]


class Homes:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "work/homes-1"

    def listing(self, digest: str) -> Listing:
        return decode(self._read(digest), Listing)

    def first(self, files: Mapping[str, str]) -> Listing:
        """The listing of a frozen home."""
        return {
            path: _Item(_FILE, self._keep(text.encode()), len(text.encode()), _mode_of(text))
            for path, text in files.items()
        }

    def lay_out(self, home: Path, listing: Listing, given: Mapping[str, str]) -> None:
        """Writes a home from its listing. The `given` files are new each time, and replace what is there."""
        folders = {str(parent) for path in given for parent in PurePosixPath(path).parents}
        for path, item in listing.items():
            in_the_way = path in folders and item.kind != _FOLDER
            if in_the_way or any(str(part) in given for part in (path, *PurePosixPath(path).parents)):
                continue
            target = home / path
            (target if item.kind == _FOLDER else target.parent).mkdir(parents=True, exist_ok=True)
            if item.kind == _LINK:
                target.symlink_to(item.content)
            elif item.kind == _FILE:
                _write(target, self._read(item.content), item.mode)
                if item.changed_ns:
                    os.utime(target, ns=(item.changed_ns, item.changed_ns))
        for path, text in given.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            _write(home / path, text.encode(), _mode_of(text))

    def keep(self, home: Path, given: Collection[str]) -> tuple[str, Listing]:
        """Stores a home in which nothing runs any more."""
        listing: Listing = {}
        for path, found in sorted(_walk(home)):
            if stat.S_ISDIR(found.st_mode):
                listing[path] = _Item(_FOLDER)
            elif stat.S_ISLNK(found.st_mode):
                listing[path] = _Item(_LINK, str((home / path).readlink()))
            elif stat.S_ISREG(found.st_mode) and path not in given:
                (home / path).chmod(mode := found.st_mode & 0o777 | 0o600)
                digest = self._keep((home / path).read_bytes())
                listing[path] = _Item(_FILE, digest, found.st_size, mode, found.st_mtime_ns)
        return self._keep(json.dumps(listing).encode()), listing

    def changes(self, before: Listing, after: Listing, notes: Sequence[str]) -> list[Json]:
        """Lists changed files for the record: name, size, and the lines of those that match `notes`."""
        old, new = ({p: item for p, item in one.items() if item.kind == _FILE} for one in (before, after))
        same = {path for path in old.keys() & new.keys() if old[path].content == new[path].content}
        changed = list({*old, *new} - same)
        are_notes = {path for path in changed if any(fnmatch(path, pattern) for pattern in notes)}
        changes, room = [], _MOST_CHARACTERS_SHOWN
        # The latest come first, since a program unpacks its own files before it learns anything.
        changed.sort(key=lambda p: (p not in are_notes, -new[p].changed_ns if p in new else 0, p))
        for path in changed[:_MOST_CHANGES]:
            kind = "added" if path not in old else "removed" if path not in new else "changed"
            name = os.fsencode(path).decode(errors="replace")
            change: Json = {"path": name, "change": kind, "bytes": new[path].size if path in new else 0}
            if path in are_notes and (lines := self._changed_lines(old.get(path), new.get(path))):
                size = sum(map(len, [*lines["added"], *lines["removed"]]))
                if size <= room:
                    change, room = change | lines, room - size
            changes.append(change)
        return changes

    def _changed_lines(self, old: _Item | None, new: _Item | None) -> dict[str, list[str]] | None:
        if any(item and item.size > _LARGEST_NOTES_BYTES for item in (old, new)):
            return None
        try:
            was, now = (self._read(item.content).decode().splitlines() if item else [] for item in (old, new))
        except UnicodeDecodeError:
            return None
        edits = [edit for edit in difflib.SequenceMatcher(None, was, now).get_opcodes() if edit[0] != "equal"]
        return {
            "added": [line for *_, start, end in edits for line in now[start:end]],
            "removed": [line for _, start, end, *_ in edits for line in was[start:end]],
        }

    def _keep(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not (self._folder / digest).exists():
            write_atomically(self._folder / digest, content)
        return digest

    def _read(self, digest: str) -> bytes:
        with suppress(FileNotFoundError):
            if hashlib.sha256(content := (self._folder / digest).read_bytes()).hexdigest() == digest:
                return content
        raise RecordError(
            f"a home that an earlier session left is missing or damaged in {self._folder}.",
            way_out="Copy that folder from where the run began, and run the same command.",
        )


def is_too_large(home: Path, most_bytes: int) -> bool:
    size = 0
    for count, (path, found) in enumerate(_walk(home)):
        size += 0 if stat.S_ISDIR(found.st_mode) else found.st_size
        if size > most_bytes or count >= MOST_FILES or path.count("/") > _MOST_DEPTH or len(path) > 1000:
            return True
    return False


def remove(folder: Path) -> None:
    with suppress(RecursionError):
        for _ in _walk(folder):  # It unlocks every folder.
            pass
        shutil.rmtree(folder, ignore_errors=True)


def _walk(home: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything in a home, which may be changing. It opens the folders that the program has locked."""
    with suppress(OSError):
        home.chmod(0o700)
    for folder, folders, files, descriptor in os.fwalk(home) if home.exists() else ():
        inside = Path(folder).relative_to(home)
        for name in (*folders, *files):
            with suppress(OSError, NotImplementedError, ValueError):
                found = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                yield str(inside / name), found
                if stat.S_ISDIR(found.st_mode) and found.st_mode & 0o700 != 0o700:
                    os.chmod(name, 0o700, dir_fd=descriptor, follow_symlinks=False)


def _mode_of(text: str) -> int:
    """A file's mode: executable if it starts with `#!`. A registration keeps only a file's text."""
    return 0o755 if text.startswith("#!") else 0o644


def _write(path: Path, content: bytes, mode: int) -> None:
    path.write_bytes(content)
    path.chmod(mode)
