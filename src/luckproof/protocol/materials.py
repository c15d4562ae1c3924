"""The files that a protocol uses. Whatever is read through here is what gets frozen.

A protocol and one that it extends are joined into one text, so a registration or a copy holds it whole.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.code_files import (
    MOST_FILES,
    files_under,
    imports_of,
    is_code_path,
    module_paths,
    paths_on_disk,
)
from luckproof.protocol.files import write_atomically
from luckproof.protocol.templates import Render, compile_template
from luckproof.protocol.text import NotTextError, read_text
from luckproof.protocol.validation import NAME, did_you_mean, validated
from luckproof.protocol.yaml_text import Document, key_blocks, parse_yaml

EXTENDS = "extends"
FOLDERS = ("protocol", "worlds", "analysis")
BUILT = "worlds/built"
EXCERPT = ".used.jsonl"
_CREATE_IT = "Create it, or correct the name."


def whole_protocol(path: str, text: str, read: Callable[[str, str], str]) -> tuple[str, Document]:
    """A protocol's text with its inherited keys, and a document that knows the file of each key."""
    document = parse_yaml(text, path)
    if not isinstance(document.data, dict) or EXTENDS not in document.data:
        return text, document
    where = document.where(EXTENDS)
    name = validated(document, {"type": "object", "properties": {EXTENDS: NAME}})[EXTENDS]
    base_path = f"protocol/{name.removesuffix('.yaml')}.yaml"
    base_text = read(base_path, where)
    base = parse_yaml(base_text, base_path)
    if not isinstance(base.data, dict) or EXTENDS in base.data:
        raise InputError(f"{base_path} must be a whole protocol, which extends no other.", where)
    own_blocks, base_blocks = key_blocks(document, text), key_blocks(base, base_text)
    inherited = [key for key in base_blocks if key not in own_blocks]
    start, end = own_blocks[EXTENDS]
    lines_kept = "\n" * text.count("\n", start, end)
    note = f"# The keys after this protocol's own are those of {name}."
    head = text[:start] + note + lines_kept + text[end:]
    blocks = [head, *(base_text[slice(*base_blocks[key])] for key in inherited)]
    whole = "".join(block.rstrip("\n") + "\n\n" for block in blocks)
    return whole, replace(parse_yaml(whole, path), written_in={(key,): base.part(key) for key in inherited})


def is_material_path(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return len(parts) > 1 and parts[0] in FOLDERS and ".." not in parts and not set(path) & set("\\:\0\n")


def excerpt_path(path: str) -> str:
    """Where a record holds the part of a table that its study used."""
    return PurePosixPath(path).with_suffix(EXCERPT).as_posix()


def checked_path(path: str, named_by: str) -> str:
    path = PurePosixPath(path.replace("\\", "/")).as_posix()
    if not is_material_path(path):
        raise InputError(f"{path} must lie under {', '.join(FOLDERS)} in the study folder.", named_by)
    return path


def sha256_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Materials:
    def __init__(
        self,
        root: Path | None,
        given: Mapping[str, str] | None = None,
        alike: Mapping[str, str] | None = None,
    ) -> None:
        """Reads files from `given`, and else from under `root`.

        `alike` are the same files but for their comments. What was built from those is not built again.
        """
        self._root, self._alike = root, alike or {}
        self._given = given or {}
        self.used: dict[str, str] = {}
        self.code: set[str] = set()
        """The paths among `used` that are a user's program, or a home for it."""
        self._modules: set[str] = set()
        self._is_only_given = False
        self.tables: dict[str, str] = {}
        """The whole text of each of the user's tables. It may be private, so only an excerpt is frozen."""
        self.sources: dict[str, Json] = {}
        """For the manifest: each table's hash, and which part of it the excerpt holds."""

    def is_given(self, path: str) -> bool:
        return path in self._given

    def exists(self, path: str) -> bool:
        return path in self._given or (self._root is not None and (self._root / path).is_file())

    def text(self, path: str, named_by: str) -> str:
        if path not in self.used:
            path = checked_path(path, named_by)
        return self._use(path, named_by)

    def folder(self, path: str, named_by: str, with_hidden: bool = False) -> dict[str, str]:
        """A user's own files at or under a path, by their paths in the study folder."""
        names = set(files_under(self._given, ".", [path]))
        if self._root is not None:
            names |= set(islice(paths_on_disk(self._root, path, with_hidden, named_by), MOST_FILES + 1))
        if not names:
            raise InputError(f"{path} is missing, or holds no file.", named_by, _CREATE_IT)
        if len(names) > MOST_FILES:
            way_out = "Name only your own code, and install what it depends on."
            raise InputError(f"{path} holds over {MOST_FILES:,} files.", named_by, way_out)
        self.code |= names
        try:
            return {name: self._use(name, named_by) for name in sorted(names)}
        except NotTextError as error:
            (problem,) = error.problems
            way_out = f"{problem.way_out} If it is no text, move it out of {path}: only text is frozen."
            raise InputError(problem.cause, problem.place, way_out) from None

    def module(self, folder: str, name: str, named_by: str) -> bool:
        """Freezes a module and those that it imports, where that folder has them. Returns whether it does."""
        # A protocol that is no file, such as an audit's, has no folder whose modules would be the user's.
        is_there = self.is_given if self._is_only_given else self.exists
        found = {(PurePosixPath(folder) / inside).as_posix(): inside for inside in module_paths(name)}
        found = {path: inside for path, inside in found.items() if is_code_path(path) and is_there(path)}
        for path in found:
            if path not in self._modules:
                self._modules.add(path)
                self.code.add(path)
                for imported in imports_of(found[path], self._use(path, named_by)):
                    self.module(folder, imported, named_by)
        return bool(found)

    def _use(self, path: str, named_by: str) -> str:
        if path not in self.used:
            self.used[path] = self._read(path, named_by)
        return self.used[path]

    def protocol(self, path: str, named_by: str) -> Document:
        """Reads a protocol, with the keys of one that it extends. That whole text is what gets frozen."""
        self.used[path] = self._read(path, named_by)  # Even if broken, it is searched for keys.
        self._is_only_given = self._root is None or not (self._root / path).is_file()
        self.used[path], document = whole_protocol(path, self.used[path], self._read)
        return document

    def table(self, path: str, named_by: str) -> str:
        """Reads a table's file. Unlike `text`, this does not freeze it."""
        if path not in self.tables:
            self.tables[path] = self._read(path, named_by)
        return self.tables[path]

    def to_copy(self, path: str) -> tuple[str, str] | None:
        """The path and text that a new protocol takes for a file. A record has only a table's excerpt."""
        texts = self.used | self.tables
        return next(((name, texts[name]) for name in (path, excerpt_path(path)) if name in texts), None)

    def yaml(self, path: str, named_by: str, schema: Json) -> Any:
        return validated(parse_yaml(self.text(path, named_by), path), schema)

    def template(
        self, path: str, named_by: str, offered: Iterable[str], required: Iterable[str] = ()
    ) -> Render:
        return compile_template(self.text(path, named_by), path, offered, required)

    def built(self, name: str, recipe: Json, build: Callable[[], str], slow: bool = True) -> tuple[str, str]:
        """The path and text of data that takes execution or search to make. `recipe` is all it depends on.

        It is built once and then frozen like any file. A frozen copy has no root, so it never builds.
        """
        path = f"{BUILT}/{name}-{sha256_text(json.dumps(recipe, sort_keys=True))[:12]}.jsonl"
        if self._root is not None and not self.exists(path):
            known = [text for other, text in self._alike.items() if other.startswith(f"{BUILT}/{name}-")]
            if slow and not known:
                print(f"Building {path}. This is done once.", file=sys.stderr)
            write_atomically(self._root / path, known[0] if known else build())
        return path, self.text(path, "the built items")

    def _read(self, path: str, named_by: str) -> str:
        if path in self._given:
            return self._given[path]
        if self._root is not None and self.exists(path):
            return read_text(self._root / path, path)
        beside = [file.name for file in (self._root / path).parent.glob("*.*")] if self._root else []
        hint = did_you_mean(PurePosixPath(path).name, beside) if beside else _CREATE_IT
        raise InputError(f"the file {path} is missing.", named_by, hint)


class TemplateFolder:
    """Loads templates by name from the folder that a protocol's key names, and keeps their texts."""

    def __init__(self, materials: Materials, folder: str, named_by: str) -> None:
        self._materials, self._folder, self._named_by = materials, folder, named_by
        self.texts: dict[str, str] = {}

    def __call__(self, name: str, offered: Iterable[str] = (), required: Iterable[str] = ()) -> Render:
        self.texts[name] = self._materials.text(f"{self._folder}/{name}.j2", self._named_by)
        return self._materials.template(f"{self._folder}/{name}.j2", self._named_by, offered, required)
