"""A run's manifests: the first one, then one for each amendment. Each lies beside the files it hashes."""

import difflib
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Required, TypedDict

import rfc8785

from luckproof.errors import InputError, RecordError
from luckproof.protocol.addresses import without_private_addresses
from luckproof.protocol.calls import Json, Key
from luckproof.protocol.code_files import is_code_path
from luckproof.protocol.files import now, sha256_file, sync_folder, write_atomically
from luckproof.protocol.materials import BUILT, Materials, excerpt_path, is_material_path, sha256_text
from luckproof.protocol.protocols import protocol_path
from luckproof.protocol.text import read_text
from luckproof.protocol.world_rows import Excerpt
from luckproof.records.journal import Heads
from luckproof.records.run_journals import RunJournals
from luckproof.records.stored import RESTORE, read_stored

FORMAT = 2
"""Version 1 froze a table of worlds whole. Version 2 has `sources` where it holds an excerpt."""
MANIFEST = "manifest.json"
DIFF = "changes.diff"
_IN_EVERY_AMENDMENT = ("reason", "replies_seen", "heads", "changed", "withdrawn")


class _StoredExcerpt(TypedDict):
    rows: int | None
    fields: list[list[str]]
    as_text: list[str]


class Source(TypedDict):
    """A table of worlds, of which the registration holds an excerpt."""

    sha256: str
    excerpt: _StoredExcerpt


class Mention(TypedDict):
    """A pilot, or the registration that this one follows."""

    name: str
    manifest: str
    created: str
    replies: int


class OtherRun(TypedDict, total=False):
    """A run that the study folder knew of. One of another study has only its mode, and a mark for a hash."""

    name: str
    mode: Required[str]
    manifest: Required[str]
    created: str
    study: str
    replies: int


class PowerAnalysis(TypedDict):
    lines: list[str]
    on_these_files: bool


class Fields(TypedDict, total=False):
    """What a manifest holds."""

    created: Required[str]
    mode: Required[str]
    protocol: Required[str]
    files: Required[dict[str, str]]
    documents: Required[dict[str, str]]
    methods: Required[dict[str, int]]
    weights: dict[str, str]
    software: dict[str, str]
    sources: dict[str, Source]
    # Of a confirmatory run:
    beacon_height: int
    pilots: list[Mention]
    follows: Mention
    other_runs: list[OtherRun]
    power: PowerAnalysis
    # Of an amendment:
    previous: str
    reason: str
    replies_seen: int
    heads: Heads
    changed: list[str]
    withdrawn: list[str]
    given_up: list[str]
    replaced_judges: dict[str, list[str]]
    closed_at: dict[str, int]


@dataclass(frozen=True)
class Manifest:
    folder: Path
    hash: str
    fields: Fields
    files: Mapping[str, str]
    """The text of each frozen file, checked against its hash."""

    @property
    def path(self) -> Path:
        return self.folder / MANIFEST

    def lines_before(self, journal: str) -> int:
        """How long the journal of that name was when this manifest was written."""
        head = self.fields.get("heads", {}).get(journal)
        return head["lines"] if head else 0


def is_frozen(run_folder: Path) -> bool:
    return (run_folder / "registration" / MANIFEST).exists()


def manifest_folder(run_folder: Path, number: int) -> Path:
    return run_folder / ("registration" if number == 0 else f"registration/amendments/{number}")


def write_manifest(
    folder: Path, fields: Json, files: Mapping[str, str], documents: Mapping[str, str]
) -> None:
    """Writes a manifest and its files, all or nothing. `documents` are texts for people, hashed alike."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    for path, text in {**files, **documents}.items():
        write_atomically(draft / path, text)
    manifest = {
        "format": FORMAT,
        "created": now(),
        "files": {path: sha256_text(text) for path, text in files.items()},
        "documents": {path: sha256_text(text) for path, text in documents.items()},
        **fields,
    }
    # Canonical JSON has no line end for a checkout to convert.
    write_atomically(draft / MANIFEST, rfc8785.dumps(manifest))
    if folder.exists() and any(folder.iterdir()):
        raise RecordError(f"{folder} exists but has no {MANIFEST}.", way_out=RESTORE)
    draft.replace(folder)
    sync_folder(folder.parent)


def read_manifests(run_folder: Path) -> list[Manifest]:
    manifests = [_read(manifest_folder(run_folder, 0), "registration")]
    for number in range(1, len(list(run_folder.glob("registration/amendments/[!.]*"))) + 1):
        name = f"registration/amendments/{number}"
        amendment = _read(manifest_folder(run_folder, number), name)
        if amendment.fields.get("previous") != manifests[-1].hash:
            raise RecordError(f"{name}/{MANIFEST} is not linked to the manifest before it.")
        if lacking := [key for key in _IN_EVERY_AMENDMENT if key not in amendment.fields]:
            raise RecordError(f"{name}/{MANIFEST} lacks `{lacking[0]}`.")
        manifests.append(amendment)
    return manifests


def registration_number(manifests: Sequence[Manifest]) -> int:
    """Which manifest was in force at the first reply: 0, or an amendment made before it."""
    late = [number for number, m in enumerate(manifests) if number and m.fields.get("replies_seen")]
    return min(late, default=len(manifests)) - 1


def is_amended_after_replies(manifests: Sequence[Manifest]) -> bool:
    return registration_number(manifests) < len(manifests) - 1


def changed_files(manifest: Manifest, root: Path) -> list[str]:
    """The working files that differ from their frozen copies. Of a table, only the part in use counts."""
    sources = manifest.fields.get("sources", {})
    tables = {excerpt_path(path): path for path in sources}

    def is_changed(path: str, frozen: str) -> bool:
        if not (root / path).is_file():
            # Git ignores built files, and a later release may build them under other names.
            return not path.startswith(f"{BUILT}/")
        text = _working_text(root, path, manifest)
        if path not in sources:
            return frozen not in (text, without_private_addresses(text))
        is_untouched = sha256_text(text) == sources[path]["sha256"]
        return not is_untouched and Excerpt(**sources[path]["excerpt"]).of(text, path) != frozen

    working = {tables.get(path, path): frozen for path, frozen in manifest.files.items()}
    return [path for path, frozen in working.items() if is_changed(path, frozen)]


def _working_text(root: Path, path: str, manifest: Manifest) -> str:
    if path != protocol_path(manifest.fields["protocol"]):
        return read_text(root / path, path)
    materials = Materials(root)
    with suppress(InputError):  # A protocol that can no longer be read has changed.
        materials.protocol(path, path)
    return materials.used.get(path, "")


def _read(folder: Path, name: str) -> Manifest:
    fields = read_stored(folder / MANIFEST, Fields, f"{name}/{MANIFEST}", FORMAT)
    fields["methods"].setdefault("language", 1)  # Releases 1 and 2 did not name it.
    texts = {}
    for path, digest in {**fields["files"], **fields["documents"]}.items():
        is_inside = is_code_path(path) if path in fields["files"] else is_material_path(f"protocol/./{path}")
        if not is_inside or path[0] == "/":
            raise RecordError(f"{name}/{MANIFEST} names a file outside the registration: {path!r}.")
        try:
            texts[path] = read_text(folder / path, f"{name}/{path}")
        except InputError as error:
            raise RecordError.of(error.problems) from None
        if sha256_text(texts[path]) != digest:
            raise RecordError(f"{name}/{path} differs from its hash in the manifest.", way_out=RESTORE)
    return Manifest(folder, sha256_file(folder / MANIFEST), fields, {p: texts[p] for p in fields["files"]})


def changed_paths(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))


def diff_text(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    lines = (
        line
        for path in changed_paths(before, after)
        for line in difflib.unified_diff(
            before.get(path, "").split("\n"),
            after.get(path, "").split("\n"),
            f"a/{path}",
            f"b/{path}",
            lineterm="",
        )
    )
    return "".join(f"{line}\n" for line in lines)


def check_amendment(manifests: Sequence[Manifest], number: int) -> None:
    before, fields = manifests[number - 1], manifests[number].fields
    name = f"registration/amendments/{number}/manifest.json"
    for key in ("mode", "protocol", "beacon_height"):
        if fields.get(key) != before.fields.get(key):
            raise RecordError(f"{name} changes the run's `{key}`, which no amendment may.")
    if fields["changed"] != changed_paths(before.files, manifests[number].files):
        raise RecordError(f"{name} does not list the files that it changed.")
    if any(endpoint not in fields["withdrawn"] for endpoint in before.fields.get("withdrawn", [])):
        raise RecordError(f"{name} brings back an endpoint that was withdrawn.")
    if not set(before.fields.get("given_up", [])) <= set(fields.get("given_up", [])):
        raise RecordError(f"{name} opens a call again that was given up.")


def newly_given_up(manifests: Sequence[Manifest], number: int) -> list[str]:
    earlier = set(manifests[number - 1].fields.get("given_up", [])) if number else set()
    return [call for call in manifests[number].fields.get("given_up", []) if call not in earlier]


def check_given_up(manifests: Sequence[Manifest], journals: RunJournals) -> None:
    """Raise unless each closed call had used up its retries, has no reply, and was never sent again."""
    for number, manifest in enumerate(manifests):
        for call in newly_given_up(manifests, number):
            if cause := _why_not_closable(call, manifest, journals):
                who = f"Amendment {number}" if number else "The registration"
                raise RecordError(f"{who} gives up the call {call!r}, but {cause}.")


def _why_not_closable(call: str, manifest: Manifest, journals: RunJournals) -> str:
    try:
        key = Key.parse(call)
    except ValueError:
        return "that names no call"
    if journals.find(key):
        return "it has a reply"
    journal, history = journals.journal_of(key), journals.history(key)
    if not (journal and history.used_up and str(key) == call):
        return "the journal does not show that it used up its retries"
    if history.last_line > manifest.lines_before(journal.name):
        return "it was tried after that"
    return ""
