"""What a user of release 3 meets: a stop where something is at stake, and only there."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from luckproof.pipeline.comments import commented_files
from luckproof.pipeline.runs.run import open_run
from luckproof.tasks.publishing.privacy import _is_all_used

GOLDEN = Path(__file__).parents[1] / "golden"
TABLE, MINE = "worlds/rivers.csv", "protocol/mine.yaml"
PROTOCOL = """\
study: factorial
worlds: {from: worlds/rivers.csv}
factors: {anchor: [low, high]}
stages:
  - name: guesses
    messages: [{user: "The {{ world.river }} and a {{ anchor }} number. End with KM: <number>."}]
    answers: {guess: {line: KM, type: number}}
    measures: {ratio: guess / world.km}
plan:
  question: Does it move?
  contrasts: [{name: anchoring, tier: confirmatory, plus: {anchor: high}, minus: {anchor: low}}]
timestamp: {require: none}
endpoints: [{id: lab, model: simulated/as-assumed}]
"""


@pytest.fixture
def manifest(tmp_path):
    shutil.unpack_archive(GOLDEN / "factorial-3.zip", tmp_path)
    return open_run(tmp_path).manifests[0]


def holding(manifest, protocol):
    return replace(manifest, files={**manifest.files, MINE: protocol})


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("# yaml-language-server: $schema=../schemas/protocol.schema.json", False),
        ('authors: []   # for the citation and Zenodo, as ["Family, Given"]', False),
        ("# yaml-language-server: $schema=../schemas/protocol.schema.json, says the boss", True),
        ("authors: []   # ask the boss", True),
    ],
)
def test_only_an_authors_own_comment_may_be_private(manifest, line, is_named):
    assert commented_files(holding(manifest, f"{line}\n{PROTOCOL}")) == ([MINE] if is_named else [])


@pytest.mark.parametrize(
    ("old", "new", "is_all_used"),
    [
        ("", "", True),
        ("rivers.csv}", "rivers.csv, count: 2}", False),
        ("guess / world.km", "guess", False),
        ("guess / world.km", "\"guess / world['KM'|lower]\"", False),
    ],
)
def test_only_a_table_with_something_unused_may_be_private(manifest, old, new, is_all_used):
    assert _is_all_used(holding(manifest, PROTOCOL.replace(old, new)), TABLE) is is_all_used


@pytest.mark.parametrize("key", ["inference: betting", "robustness: {gee: true}"])
def test_no_plan_is_registered_with_a_method_that_would_not_be_used(study, key):
    (study.root / TABLE).write_text("river,km\nNile,6650\nRhine,1230\n")
    protocol = PROTOCOL.replace("guess / world.km", "guess > world.km")
    (study.root / MINE).write_text(protocol.replace("plan:\n", f"plan:\n  {key}\n"))
    assert "is retired. Remove it" in study.run("freeze", expect=2)
    assert not (study.records / "registration").exists()
