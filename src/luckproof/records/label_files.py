"""A run's labels: one numbered file for each sheet that was taken in. None is ever changed or removed."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from luckproof.errors import RecordError
from luckproof.protocol.files import sha256_file, write_atomically
from luckproof.records.stored import read_stored

FORMAT = 2
"""A sheet of format 1 has no `previous`."""


@dataclass(frozen=True)
class Sheet:
    by: str
    is_model: bool
    created: str
    amendments: int
    """How many amendments the run had when the sheet was made."""
    measure: str
    per_cell: Annotated[int, Meta(ge=1)]
    labels: dict[str, str | None]
    """The label of each call that was chosen. None where it was skipped."""
    previous: str | None = None
    """The SHA-256 of the sheet before it, or for the first, of the seal that chose the calls."""


def label_paths(folder: Path) -> list[Path]:
    paths = (path for path in folder.glob("labels/*.json") if re.fullmatch("[1-9][0-9]{0,5}", path.stem))
    return sorted(paths, key=lambda path: int(path.stem))


def read_sheets(folder: Path) -> list[Sheet]:
    names = (f"labels/{number}.json" for number in range(1, len(label_paths(folder)) + 1))
    return [read_stored(folder / name, Sheet, name, FORMAT) for name in names]


def add_sheet(folder: Path, sheet: Sheet, seal: str) -> None:
    sheet = replace(sheet, previous=_links(folder, seal)[-1])
    text = json.dumps({"format": FORMAT, **asdict(sheet)}, indent=1, ensure_ascii=False)
    write_atomically(folder / "labels" / f"{len(label_paths(folder)) + 1}.json", text + "\n")


def require_linked(folder: Path, seal: str) -> None:
    """Checks the chain of label sheets, by which a timestamp also fixes earlier sheets and their order."""
    is_linked = False
    for number, (sheet, link) in enumerate(zip(read_sheets(folder), _links(folder, seal), strict=False), 1):
        is_linked = is_linked or sheet.previous is not None
        if is_linked and sheet.previous != link:
            raise RecordError(
                f"labels/{number}.json was sealed after another sheet or run: an earlier sheet was changed, "
                "moved or removed."
            )


def _links(folder: Path, seal: str) -> list[str]:
    return [seal, *map(sha256_file, label_paths(folder))]
