"""A finished run's seal: the journals' last hashes, stamped like a manifest. An amendment gets a new one."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

import msgspec
import rfc8785

from luckproof.errors import RecordError
from luckproof.protocol.files import locked, now, write_atomically
from luckproof.protocol.settings import Settings
from luckproof.records.journal import Heads
from luckproof.records.registration.calendars import stamp
from luckproof.records.registration.fetching import UnavailableError
from luckproof.records.registration.gate import is_confirmatory
from luckproof.records.registration.manifest import Manifest, OtherRun
from luckproof.records.stored import RESTORE, read_stored

FORMAT = 2
"""In format 1, each of `other_runs` has a name."""


class Seal(TypedDict):
    format: int
    created: str
    manifest: str
    heads: Heads
    other_runs: NotRequired[list[OtherRun]]
    """The study folder's runs that the registration could not list."""


def seal_path(folder: Path, amendments: int) -> Path:
    return folder / "seals" / f"{amendments}.json"


def is_sealed(folder: Path, manifests: Sequence[Manifest]) -> bool:
    return seal_path(folder, len(manifests) - 1).exists()


def seal(
    folder: Path,
    manifests: Sequence[Manifest],
    heads: Heads,
    settings: Settings,
    other_runs: Sequence[OtherRun] = (),
) -> None:
    path = seal_path(folder, len(manifests) - 1)
    with locked(folder / "work/seal.lock"):
        if not path.exists():
            fields = Seal(format=FORMAT, created=now(), manifest=manifests[-1].hash, heads=heads)
            if other_runs:
                fields["other_runs"] = list(other_runs)
            write_atomically(path, rfc8785.dumps(msgspec.to_builtins(fields)))
        require_sealed_heads(path, manifests[-1], heads)
        if is_confirmatory(manifests):
            # A finished run is not held up for this. `publish` tries again, and `verify` says how it stands.
            with suppress(UnavailableError):
                stamp(path, settings.calendars, required=False)


def read_seal(path: Path, manifest: Manifest) -> Seal:
    fields = read_stored(path, Seal, f"seals/{path.name}", FORMAT)
    if fields["manifest"] != manifest.hash:
        raise RecordError(f"seals/{path.name} seals another registration than this run's.")
    return fields


def require_sealed_heads(path: Path, manifest: Manifest, heads: Heads) -> None:
    sealed = read_seal(path, manifest)["heads"]
    for name in sorted({*sealed, *heads}):
        if sealed.get(name) != heads.get(name):
            raise RecordError(
                f"journal/{name} differs from what seals/{path.name} sealed when the run finished.",
                way_out=RESTORE,
            )
