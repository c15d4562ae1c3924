"""Writing among a user's files: luckproof replaces or deletes only what it wrote and nobody has changed."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from luckproof.errors import InputError
from luckproof.protocol.files import sha256_file, write_atomically
from luckproof.protocol.text import some
from luckproof.records.bundle import files_under
from luckproof.records.stored import sound_lines

LIST = ".luckproof-wrote.jsonl"
KEPT = "kept"
RESULTS = ("estimates.csv", "robustness.csv", "coefficients.csv", "heterogeneity.csv", "report.html")


class _Written(msgspec.Struct):
    """A line of the list."""

    format: Literal[1]
    file: str
    sha256: str


class Outputs:
    """What luckproof wrote in a folder, by paths within it. Anything else that is in the way goes to kept/.

    The list only grows, and a line is added before its file is written. So it needs no lock, and a line that
    is lost, like the list of an older release's folder, only makes a file count as the user's.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._hashes: dict[str, set[str]] = {}
        lines = (folder / LIST).read_bytes().splitlines() if (folder / LIST).is_file() else []
        for written in sound_lines(lines, _Written):
            path = PurePosixPath(written.file)
            if not path.is_absolute() and ".." not in path.parts:
                self._hashes.setdefault(written.file, set()).add(written.sha256)

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, just as luckproof wrote it."""
        return name in self._hashes and self._hash(name) in self._hashes[name]

    def is_edited(self, name: str) -> bool:
        return name in self._hashes and os.path.lexists(self.folder / name) and not self.is_ours(name)

    def ours(self, *prefixes: str) -> list[str]:
        return [name for name in sorted(self._hashes) if name.startswith(prefixes) and self.is_ours(name)]

    def write(self, files: Mapping[str, bytes | str], editable: tuple[str, ...] = ()) -> None:
        """Writes files. An edited one under the `editable` prefixes stays, with the new beside it as .new.

        What luckproof wrote there before and does not write now is deleted, since it would pass for current.
        """
        edited = [name for name in files if name.startswith(editable) and self.is_edited(name)]
        contents = {
            f"{name}.new" if name in edited else name: text.encode() if isinstance(text, str) else text
            for name, text in files.items()
        }
        self.remove(name for name in self.ours(*editable) if name not in contents)
        self._make_room({name: hashlib.sha256(content).hexdigest() for name, content in contents.items()})
        for name, content in contents.items():
            write_atomically(self.folder / name, content)
        for name in edited:
            beside = "Its current version is beside it, ending in .new."
            print(f"Kept your edits in {self.folder / name}. {beside}", file=sys.stderr)

    def write_copy(self, name: str, text: str) -> None:
        """Writes a copy of a file that the user gave. Where they gave this very file, it stays theirs."""
        path = self.folder / name
        if not (path.is_file() and path.read_text("utf-8-sig", errors="replace") == text):
            self.write({name: text})

    def move_in(self, name: str, draft: Path) -> None:
        """Moves in a finished file or folder from the same disk. A folder then holds nothing else."""
        drafts = {name: draft}
        if draft.is_dir():
            drafts = {f"{name}/{inner}": path for inner, path in files_under(draft).items()}
            self.remove(old for old in self.files_in(name) if old not in drafts)
        self._make_room({new: sha256_file(path) for new, path in drafts.items()})
        for new, path in drafts.items():
            (self.folder / new).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.folder / new)

    def remove(self, names: Iterable[str], known: Collection[str] = ()) -> None:
        """Deletes luckproof's files, and moves others to kept/. `known` are luckproof's even if unlisted."""
        moved = []
        for name in list(names):
            if name in known or self.is_ours(name):
                (self.folder / name).unlink(missing_ok=True)
            elif os.path.lexists(self.folder / name):
                moved.append(self._keep(name))
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):  # Only an empty folder goes.
                    (self.folder / parent).rmdir()
        self._tell_of(moved)

    def back_up(self, names: Iterable[str]) -> None:
        """Backs up the user's own among these files, which a program such as Snakemake may delete."""
        copies = []
        for name in names:
            digest = self._hash(name)
            if digest and not self.is_ours(name) and not (copy := self._place_for(name, digest)).exists():
                write_atomically(copy, (self.folder / name).read_bytes())
                copies.append(copy)
        self._tell_of(copies)

    def files_in(self, name: str) -> list[str]:
        """Everyone's files in a subfolder. A link to a folder is not followed."""
        path = self.folder / name
        if path.is_symlink() or not path.is_dir():
            return [name]
        return [f"{name}/{inner}" for inner in files_under(path, links=True)]

    def _make_room(self, hashes: Mapping[str, str]) -> None:
        """Clears the way for files that are about to be written, and lists them."""
        in_the_way = [
            name
            for name, digest in hashes.items()
            if os.path.lexists(self.folder / name) and not self.is_ours(name) and self._hash(name) != digest
        ]
        self._tell_of([self._keep(name) for name in in_the_way])
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / LIST).open("ab", buffering=0) as file:
            for name, digest in hashes.items():
                if digest not in self._hashes.setdefault(name, set()):
                    line = json.dumps(msgspec.to_builtins(_Written(1, name, digest)))
                    file.write(f"{line}\n".encode())
                    self._hashes[name].add(digest)

    def _keep(self, name: str) -> Path:
        place = self._place_for(name, self._hash(name))
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.folder / name, place)
        return place

    def _place_for(self, name: str, digest: str | None) -> Path:
        """The first place in kept/ that is free, or holds these very bytes."""
        path, place, number = PurePosixPath(name), f"{KEPT}/{name}", 1
        while os.path.lexists(self.folder / place) and not (digest and self._hash(place) == digest):
            number += 1
            place = f"{KEPT}/{path.with_stem(f'{path.stem}-{number}')}"
        return self.folder / place

    def _hash(self, name: str) -> str | None:
        path = self.folder / name
        return sha256_file(path) if path.is_file() and not path.is_symlink() else None

    def _tell_of(self, kept: list[Path]) -> None:
        if kept:
            names = some([path.relative_to(self.folder / KEPT).as_posix() for path in kept])
            said = f"Kept in {self.folder / KEPT}/, since they may hold your work: {names}."
            print(said, file=sys.stderr)


def back_up_results(folder: Path) -> None:
    """Backs up edited results, since Snakemake deletes a rule's outputs whoever has changed them."""
    outputs = Outputs(folder)
    outputs.back_up([*RESULTS, *filter(outputs.is_edited, (path.name for path in folder.glob("*.parquet")))])


def require_replaceable(path: Path, option: str) -> None:
    """Refuses to replace a file that is the user's own: they probably named it by mistake."""
    if os.path.lexists(path) and not Outputs(path.parent).is_ours(path.name):
        raise InputError(
            f"{option} {path} exists, and is not as luckproof wrote it, so it was left alone.",
            way_out="Name another file, or delete that one.",
        )


def write_named(path: Path, content: bytes | str, option: str) -> None:
    """Writes the one file that an option names."""
    require_replaceable(path, option)
    Outputs(path.parent).write({path.name: content})
