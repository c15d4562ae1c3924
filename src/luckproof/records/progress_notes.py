"""A worker's note of how far it is, so that watching a run never means reading its journals.

The note also shows when a journal has lost replies, and a copy that its worker rescued is then put back.
"""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from luckproof.errors import RecordError
from luckproof.protocol.files import is_locked, lock, version_of, write_atomically
from luckproof.records.journal import Journal, work_path
from luckproof.records.run_journals import RunJournals, endpoint_of
from luckproof.records.stored import decode
from luckproof.records.tally import Tally

_FORMAT = 4
"""Notes of earlier formats lack some counts, and `failing`."""
_CHUNK_BYTES = 2**20


@dataclass
class Progress:
    state: str = "waiting"
    """waiting, running, done, paused, stopped or interrupted."""
    message: str = ""
    journal_version: str = ""
    calls_per_second: float = 0.0
    tally: Tally = field(default_factory=Tally)
    failing: list[str] = field(default_factory=list)
    """The calls that stopped the worker, by using up their retries."""
    format: int = 1
    """The note's format, which format 1 did not name. `save_progress` writes the current one."""


def _note_path(journal: Path) -> Path:
    return work_path(journal, "progress").with_suffix(".json")


def noted_journals(folder: Path) -> list[Path]:
    """Every journal that a worker has left a note of, whether or not it is still there."""
    notes = sorted(folder.glob("work/progress/*/*.json"))
    return [folder / "journal" / note.parent.name / f"{note.stem}.jsonl" for note in notes]


def save_progress(journal: Path, progress: Progress) -> None:
    write_atomically(_note_path(journal), json.dumps(asdict(progress) | {"format": _FORMAT}), durable=False)


def last_note(journal: Path) -> Progress:
    try:
        note = decode(_note_path(journal).read_bytes(), Progress)
    except (OSError, ValueError):
        return Progress()
    if note.format == 1:  # It put no price on attempts without usage.
        note.tally.unbounded = int(any(note.tally.unsure_tokens))
    return note


def read_progress(journal: Path) -> Progress:
    """A journal's progress: from its worker's note where that is current, and otherwise from the journal."""
    note = last_note(journal)
    if is_locked(journal):
        return note
    if journal.exists() and note.journal_version == version_of(journal):
        if note.state == "running":
            note.state = "interrupted"
        if note.format != _FORMAT:
            note.tally = Journal(journal).tally
            if note.state == "stopped":
                note.failing = RunJournals(journal.parents[2]).used_up(endpoint_of(journal))
        return note
    if _can_restore(journal):
        return Progress("stopped", note.message, tally=note.tally)
    try:
        tally = Journal(journal).tally if journal.exists() else Tally()
    except RecordError as error:
        return Progress("stopped", str(error), tally=note.tally)
    if loss := _loss(journal, note.tally, tally):
        return Progress("stopped", loss, tally=tally)
    return Progress("interrupted" if journal.exists() else "waiting", tally=tally)


def require_whole(journal: Path) -> None:
    """Restores a rescued journal, or raises if one has lost replies: they must not be paid for twice."""
    _restore(journal)
    note = last_note(journal)
    noted_size = note.journal_version.partition("@")[0]
    if journal.exists() and noted_size.isdecimal() and journal.stat().st_size >= int(noted_size):
        return
    if note.tally.attempts:
        tally = Journal(journal).tally if journal.exists() else Tally()
        if loss := _loss(journal, note.tally, tally):
            raise RecordError(loss)


def _loss(journal: Path, before: Tally, now: Tally) -> str:
    again = f"To make those calls again instead, delete {_note_path(journal)}."
    if now.answered >= before.answered:
        # The journal may lose a draft in a power cut, but not a batch that was sent.
        sent = [name for name, batch in before.batches.items() if "sent" in batch]
        if lost := [name for name in sent if "sent" not in now.batches.get(name, {})]:
            return f"{journal} has lost its record of batch {lost[0]}. Restore it from a copy. {again}"
        return ""
    if not now.attempts:
        return f"{journal} is gone, and it held {before.answered:,} replies. Restore it from a copy. {again}"
    return (
        f"{journal} is shorter than it was: it holds {now.answered:,} of its {before.answered:,} replies. "
        f"Restore it from a copy, or from git (`git stash pop`, or the branch that has it). {again}"
    )


def _can_restore(journal: Path) -> bool:
    rescued = work_path(journal, "rescued")
    if not (rescued.exists() and journal.exists()):
        return rescued.exists()
    with journal.open("rb") as file, rescued.open("rb") as copy:
        return _skip_shared_start(file, copy)


def _restore(journal: Path) -> None:
    """Puts a journal's rescued copy back. It only appends, and only if the journal is the copy's start."""
    if not (rescued := work_path(journal, "rescued")).exists():
        return
    journal.parent.mkdir(parents=True, exist_ok=True)
    with journal.open("a+b") as file:
        if not (lock(file.fileno(), wait=False) and rescued.exists()):
            return
        file.seek(0)
        with rescued.open("rb") as copy:
            if _skip_shared_start(file, copy):
                shutil.copyfileobj(copy, file)
                file.flush()
                os.fsync(file.fileno())
                rescued.unlink()


def _skip_shared_start(journal: BinaryIO, copy: BinaryIO) -> bool:
    while chunk := journal.read(_CHUNK_BYTES):
        if copy.read(len(chunk)) != chunk:
            return False
    return True
