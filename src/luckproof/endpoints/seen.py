"""The code and the servers that have answered a run so far, so that it never goes on with other ones.

The notes name files of this machine, so they lie under work/, which is not published.
"""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from luckproof.endpoints.functions.readings import OWN_OUTPUT, Reading, fingerprint
from luckproof.protocol.files import write_atomically
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.protocols import Endpoint
from luckproof.records.progress_notes import read_progress
from luckproof.records.run_journals import endpoint_of, journal_paths
from luckproof.records.stored import read_stored


class Seen:
    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self.folder = run_folder / "work/seen-1"
        self._noted: set[Reading] = set()

    def note_server(self, endpoint: Endpoint) -> None:
        address = _address_in(endpoint.api_base_env or "")
        write_atomically(self.folder / f"{endpoint.id}.server", json.dumps([endpoint.api_base_env, address]))

    def note_files(self, readings: Sequence[Reading]) -> None:
        """Stores those that are new. Each copy of a function's process reports the same ones again."""
        if new := [reading for reading in readings if reading not in self._noted]:
            write_atomically(self.folder / f"{uuid.uuid4().hex}.files", json.dumps(new))
            self._noted.update(new)

    def mixed(self, loaded_now: Sequence[Reading] = ()) -> list[str]:
        """The modules and files that the functions have read in more than one version."""
        first: dict[str, str] = {}
        readings = self.inputs(loaded_now)
        return sorted({path for name, path, mark in readings if first.setdefault(name, mark) != mark})

    def changed(self, loaded_now: Sequence[Reading] = ()) -> list[str]:
        """The files and servers that are no longer those which gave the replies."""
        files = {(path, mark) for _, path, mark in self.inputs()}
        edited = {path for path, mark in files if fingerprint(path) != mark}
        return [*sorted({*edited, *self.mixed(loaded_now)}), *self._other_servers()]

    def inputs(self, more: Sequence[Reading] = ()) -> list[Reading]:
        """What a function writes itself, such as its store or a cache, is no part of its version."""
        notes = (read_stored(file, list[Reading], str(file)) for file in self.folder.glob("*.files"))
        readings = [*chain.from_iterable(notes), *more]
        outputs = {path for _, path, mark in readings if mark == OWN_OUTPUT}
        return [reading for reading in readings if reading[1] not in outputs]

    def _other_servers(self) -> Iterator[str]:
        journals = journal_paths(self._run_folder)
        for file in sorted(self.folder.glob("*.server")):
            variable, address = read_stored(file, tuple[str | None, str | None], str(file))
            if variable and address and _address_in(variable) not in (None, address):
                its_journals = (path for path in journals if endpoint_of(path) == file.stem)
                if any(read_progress(path).tally.answered for path in its_journals):
                    yield f"the server in {variable}"


def _address_in(variable: str) -> str | None:
    """As a hash, since the address is private."""
    address = os.environ.get(variable, "").strip().rstrip("/")
    return sha256_text(address) if address else None
