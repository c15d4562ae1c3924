"""What a user of release 3 meets: a stop where something is at stake, and only there."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from luckproof.pipeline.comments import commented_files
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.freeze import write_registration
from luckproof.pipeline.runs.run import open_run, run_folder
from luckproof.protocol.settings import load_settings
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
    shutil.unpack_archive(GOLDEN / "factorial-3.zip", tmp_path / "old")
    return open_run(tmp_path / "old").manifests[0]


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


def test_a_pilot_that_froze_its_table_whole_goes_on_while_its_files_are_the_same(study, manifest):
    root = study.root
    (root / MINE).write_text(PROTOCOL)
    old = working_experiment(root, "mine", "pilot", methods=manifest.fields["methods"])
    begun = run_folder(root, old, "pilot")
    write_registration(root, begun, old, "pilot", load_settings(root))
    (root / "records/mine/pilot-0").mkdir()  # A freeze that was killed.

    (root / MINE).write_text(PROTOCOL.replace("number.", "figure."))
    assert run_folder(root, working_experiment(root, "mine", "pilot"), "pilot") != begun
    (root / MINE).write_text(PROTOCOL)
    study.run("pilot")
    assert list(root.glob("records/mine/pilot-*/estimates.csv")) == [begun / "estimates.csv"]
    study.run("pilot")
    assert len(list(root.glob("records/mine/pilot-*/estimates.csv"))) == 2
