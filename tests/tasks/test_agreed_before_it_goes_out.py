"""What is made public, and downloaded code that would run, waits for its user's word."""

import json
from unittest import mock

import pytest
from stand_ins.calendar import Calendar
from stand_ins.explorer import Explorer, ToyChain
from stand_ins.zenodo import Zenodo
from study_folder import DESIGN

from luckproof.designs.echo import code_repair
from luckproof.protocol.shipped import shipped_folder
from luckproof.records.registration import bitcoin

ECHOES = [{"id": "sim", "model": "simulated/echoes"}]


@pytest.fixture
def zenodo(monkeypatch):
    monkeypatch.setenv("ZENODO_TOKEN", Zenodo.TOKEN)
    with Zenodo() as server:
        yield server


def test_items_from_transcripts_wait_for_agreement(study, zenodo):
    study.luckproof(
        "repeats", shipped_folder() / "examples/made-up-traces.jsonl", "--items", "worlds/mine.jsonl"
    )
    study.write_protocol(ECHOES, study="echo", items="./worlds/mine.jsonl")
    study.run()
    named = "items that quote your transcripts: worlds/mine.jsonl"
    assert named in study.run("publish", expect=2)
    assert not (study.records.parent / "bundle.zip").exists()
    assert named in study.luckproof("deposit", study.records / "registration", "--url", zenodo.url, expect=2)
    assert not zenodo.requests
    assert f"as you agreed, {named}" in study.run("publish", "--config", "publish_private=true")


def test_the_command_that_packs_a_pending_bundle_again_keeps_the_agreement(study, zenodo, monkeypatch):
    traces = shipped_folder() / "examples/made-up-traces.jsonl"
    study.luckproof("repeats", traces, "--items", "worlds/mine.jsonl")
    study.write_protocol(ECHOES, study="echo", items="worlds/mine.jsonl")
    words = "deposit", "records/mine/bundle.zip", "--url", zenodo.url, "--publish", "--publish-private"
    with Calendar() as calendar:
        monkeypatch.setenv("LUCKPROOF_CALENDARS", calendar.url)
        study.run()
        study.run("publish", "--config", "publish_private=true")
        command = study.luckproof(*words, expect=1).split("`")[1]
        assert "Wrote and verified" in study.luckproof(*command.split()[1:])


def test_items_written_by_hand_need_none(study, zenodo):
    item = {"messages": [{"role": "user", "content": "Go."}], "failed_action": "go()", "error": "No."}
    (study.root / "worlds/mine.jsonl").write_text(
        "".join(json.dumps(item | {"id": n}) + "\n" for n in range(4))
    )
    study.write_protocol(ECHOES, study="echo", items="worlds/mine.jsonl")
    study.freeze()
    study.luckproof("deposit", study.records / "registration", "--url", zenodo.url, "--publish")
    assert zenodo.depositions


def test_own_code_is_named_in_a_draft_and_public_only_once_agreed_to(study, zenodo):
    lessons, decisions = DESIGN["stages"]
    study.write_protocol(stages=[lessons | {"function": "writer:write", "argument": {}}, decisions])
    (study.root / "writer.py").write_text("def write(argument):\n    return 'A lesson.'  # A remark.\n")
    study.freeze()
    words = "deposit", study.records / "registration", "--url", zenodo.url
    assert "with their comments: writer.py" in study.luckproof(*words, "--publish", expect=2)
    assert not zenodo.requests
    said = study.luckproof(*words)
    assert "What goes out:" in said and "writer.py" in said and "every prompt" not in said
    (draft,) = zenodo.depositions.values()
    assert not draft["submitted"]
    study.luckproof(*words, "--publish", "--publish-private")
    assert draft["submitted"]


def test_a_downloaded_set_of_problems_runs_only_once_trusted(study):
    problem = {
        "task_id": 1,
        "prompt": "Add.",
        "code": "def f(a): return a",
        "test_list": ["assert f(1) == 1"],
    }
    (study.root / "worlds/mbpp.json").write_text(json.dumps([problem]))
    keys = {"environment": "code", "plan": "analysis/echo-code.yaml", "ingredients": "worlds/mbpp.json"}
    study.write_protocol(ECHOES, 2, study="echo", **keys)
    with mock.patch.object(code_repair, "run_tests", wraps=code_repair.run_tests) as run_tests:
        for command in ("preview", "check", "run"):
            assert "trust_ingredients: true" in study.luckproof(command, "mine", expect=2)
        assert not run_tests.called
        study.write_protocol(ECHOES, 2, study="echo", trust_ingredients=True, **keys)
        assert "gives at most" in study.luckproof("preview", "mine", expect=2)
        assert run_tests.called


@pytest.mark.parametrize("waits", [True, False])
def test_a_pending_timestamp_is_published_only_if_told(study, zenodo, monkeypatch, waits):
    monkeypatch.setattr(bitcoin, "difficulty_floor", lambda height: 0)  # No test can mine at Bitcoin's.
    study.write_protocol(worlds=2)
    words, chain = ("deposit", "records/mine/bundle.zip", "--url", zenodo.url), ToyChain()
    with Calendar() as calendar, Explorer(chain) as node:
        monkeypatch.setenv("LUCKPROOF_CALENDARS", calendar.url)
        monkeypatch.setenv("LUCKPROOF_EXPLORERS", node.node_url)
        study.run()
        study.run("publish")
        assert "--publish-pending" in study.luckproof(*words, "--publish", expect=1)
        assert not zenodo.requests
        assert "still pending" in study.luckproof(*words)
        if waits:
            calendar.confirm(chain)
            chain.mine(8)
            study.run("publish")
    study.luckproof(*words, "--publish", *([] if waits else ["--publish-pending"]))
    (deposition,) = zenodo.depositions.values()
    assert deposition["submitted"]
    assert deposition["files"]["mine-bundle.zip"] == (study.records.parent / "bundle.zip").read_bytes()
