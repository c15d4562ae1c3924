"""The declared types accept all that a release wrote, and a file of another shape gets a clear error."""

import gzip
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

import pytest

from luckproof.errors import RecordError
from luckproof.records.journal import Journal, chained_line
from luckproof.records.journal_entries import read_entry
from luckproof.records.label_files import read_sheets
from luckproof.records.progress_notes import Progress, last_note, save_progress
from luckproof.records.registration.manifest import Fields, read_manifests, write_manifest
from luckproof.records.registration.seal import Seal
from luckproof.records.stored import decode, sound_lines
from luckproof.records.tally import Tally

ROOT = Path(__file__).parents[2]
ARCHIVES = sorted(
    path for at in ("tests/golden", "tests/half_done", "examples") for path in ROOT.glob(f"{at}/*.zip")
)
PILOT = {"mode": "pilot", "protocol": "mine", "methods": {"parser": 2}}
SHEET = {
    "by": "A",
    "is_model": False,
    "created": "",
    "amendments": 0,
    "measure": "m",
    "per_cell": 1,
    "labels": {},
}


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_nothing_that_a_release_stored_is_refused_or_dropped(archive):
    manifests = 0
    with zipfile.ZipFile(archive) as packed:
        for name in packed.namelist():
            path = Path(name)
            if path.name == "manifest.json":
                stored = json.loads(packed.read(name))
                assert decode(packed.read(name), Fields) | {"format": stored["format"]} == stored
                manifests += 1
            elif path.match("seals/*.json"):
                assert decode(packed.read(name), Seal) == json.loads(packed.read(name))
            elif path.match("work/progress/*/*.json"):
                stored = json.loads(packed.read(name))["tally"]
                tally = asdict(decode(packed.read(name), Progress).tally)
                assert all(tally[key] == stored[key] for key in tally.keys() & stored.keys())
            elif path.match("journal/*/*.jsonl*"):
                raw = gzip.decompress(packed.read(name)) if path.suffix == ".gz" else packed.read(name)
                for line in raw.split(b"\n")[:-1]:
                    assert json.loads(json.dumps(read_entry(line))) == json.loads(line)  # Copies are tuples.
    assert manifests or archive.stem.startswith("imported-")  # An import has no registration.


@pytest.mark.parametrize(
    "odd",
    [{"methods": []}, {"mode": None}, {"given_up": [1]}, {"closed_at": {"a": True}}, {"heads": {"a": {}}}],
)
def test_a_manifest_with_a_value_of_another_type_is_damaged(tmp_path, odd):
    write_manifest(tmp_path / "registration", PILOT | odd, {}, {})
    with pytest.raises(RecordError, match=r"registration/manifest\.json is missing or damaged\. Restore it"):
        read_manifests(tmp_path)


def test_an_amendment_says_which_key_it_lacks(tmp_path):
    write_manifest(tmp_path / "registration", PILOT, {}, {})
    linked = {"previous": read_manifests(tmp_path)[0].hash}
    write_manifest(tmp_path / "registration/amendments/1", PILOT | linked, {}, {})
    with pytest.raises(RecordError, match=r"amendments/1/manifest\.json lacks `reason`"):
        read_manifests(tmp_path)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "is missing or damaged"),
        ("[" * 100_000, "is missing or damaged"),
        (json.dumps(SHEET), "is missing or damaged"),
        (json.dumps(SHEET | {"format": 1, "per_cell": 0}), "is missing or damaged"),
        (json.dumps({"format": 3, "all": "new"}), "has format 3. Upgrade"),
    ],
    ids=["empty", "deep", "no format", "out of range", "later"],
)
def test_a_later_format_is_told_from_damage(tmp_path, text, error):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/1.json").write_text(text)
    with pytest.raises(RecordError, match=f"labels/1.json {error}"):
        read_sheets(tmp_path)


@pytest.mark.parametrize(
    ("header", "error"),
    [
        ({"format": 3, "shard": "0"}, r"line 1, is damaged: .*\$\.shard"),
        ({"format": 99}, "Upgrade luckproof"),
    ],
)
def test_a_journal_names_the_line_and_key_that_it_cannot_read(tmp_path, header, error):
    (tmp_path / "a.0.jsonl").write_bytes(chained_line("0" * 64, {"type": "header", **header})[1])
    with pytest.raises(RecordError, match=error):
        Journal(tmp_path / "a.0.jsonl")


def test_a_note_keeps_whatever_python_wrote(tmp_path):
    journal = tmp_path / "journal/stage/a.0.jsonl"
    save_progress(journal, Progress("stopped", "half a pair: \ud83d", tally=Tally(3, cost_usd=float("inf"))))
    note = last_note(journal)
    assert (note.message, note.tally.answered, note.format) == ("half a pair: \ud83d", 3, 4)


def test_a_list_skips_what_a_merge_left():
    assert list(sound_lines(["[1]", "<<<<<<< HEAD", '["a"]', "[2", b"\xff", "[3]"], list[int])) == [[1], [3]]
