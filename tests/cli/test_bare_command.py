"""What runs when nothing is chosen, and the two commands from one's own models to a registered run."""

import json

import pytest
import yaml
from stand_ins.calendar import Calendar
from study_folder import Forked, StudyFolder

from luckproof.designs.study import requests_of
from luckproof.errors import InputError
from luckproof.pipeline.experiment import working_experiment
from luckproof.tasks.planning.scaffold import init_folder


@pytest.fixture
def fresh(tmp_path):
    init_folder(tmp_path / "fresh")
    return StudyFolder(tmp_path / "fresh", as_it_is=True)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.end_to_end
def test_the_bare_command_runs_the_papers_design_and_says_so_first(fresh):
    said = fresh.snakemake("confirmatory", "--dry-run")
    opening = said[: said.index("Building DAG")]
    assert "Protocol: first-run" in opening and "--config protocol=NAME" in opening
    assert "SmolLM2" in opening and "carries-luck (simulated)" in opening

    first, paper = (working_experiment(fresh.root, n, seed="1") for n in ("first-run", "lessons-from-luck-2"))
    controls = [endpoint for endpoint in first.protocol.endpoints if endpoint.kind == "simulated"]
    assert [first.planned_calls(endpoint) for endpoint in controls] == [256 * 44] * 2
    assert first.plan.path == paper.plan.path
    ours, theirs = (
        [r.messages for r in requests_of(e.design, e.protocol.endpoints[1], [0], lambda _: "x").values()]
        for e in (first, paper)
    )
    assert ours == theirs


@pytest.mark.parametrize("target", ["rehearsal", "freeze", "power", "publish"])
def test_every_target_first_says_what_it_runs(study, target):
    study.write_protocol()
    process = Forked(study.root, ["run", "--target", target])
    assert process.said().startswith("Protocol: mine")


def test_an_extending_protocol_is_frozen_whole_and_without_what_it_replaces(study):
    study.write_protocol(title="The private title")
    (study.root / "protocol/second.yaml").write_text("extends: mine\ntitle: Second\n")
    study.configure(protocol="second")
    study.run()
    frozen = study.root / "records/second/confirmatory/registration/protocol"
    assert [file.name for file in frozen.glob("*.yaml")] == ["second.yaml"]
    assert "private title" not in (frozen / "second.yaml").read_text()
    study.luckproof("verify", "records/second/confirmatory")

    edit(study.root / "protocol/mine.yaml", "The private title", "Another")
    study.run()
    edit(study.root / "protocol/mine.yaml", "count: 4", "count: 8")
    assert "Changed since `second` was frozen" in study.run(expect=2)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("title: T\nstages: []\nseed: [1]\n", r"protocol/base.yaml:3: seed"),
        ("extends: second\n", "must be a whole protocol"),
        ("{title: T}", "start of a line"),
        (None, "second.yaml:1: extends: the file protocol/base.yaml is missing"),
    ],
)
def test_a_fault_is_named_in_the_file_that_has_it(study, base, message):
    (study.root / "protocol/second.yaml").write_text("extends: base\n")
    if base:
        (study.root / "protocol/base.yaml").write_text(base)
    with pytest.raises(InputError, match=message):
        working_experiment(study.root, "second")


def test_own_models_are_two_commands_from_a_registered_run(fresh, provider):
    def choose_the_first(call):
        if not (schema := call.body.get("response_format")):
            return "A lesson."
        tools = schema["json_schema"]["schema"]["properties"]["first_tool"]["enum"]
        return json.dumps({"first_tool": tools[0], "reason": "It is first."})

    provider.text = choose_the_first
    models = ["--model", "hosted_vllm/org/small", "--model", "small"]
    fresh.luckproof("new", "mine", *models, "--api-base", f"{provider.url}/v1")
    edit(fresh.root / "protocol/mine.yaml", "count: 256", "count: 4")
    with Calendar() as calendar:
        fresh.luckproof("run", "mine", env={"LUCKPROOF_CALENDARS": calendar.url})
        assert calendar.received
    assert {call.model for call in provider.calls} == {"org/small", "small"}
    assert len(provider.calls) == 2 * 4 * 44


def test_a_copy_keeps_its_judge_and_a_bad_address_writes_nothing(fresh):
    words = ["new", "mine", "--from", "luck-follow-up", "--model", "hosted_vllm/m"]
    assert "give a URL" in fresh.luckproof(*words, "--api-base", "localhost:8000", expect=2)
    assert "--model" in fresh.luckproof("new", "mine", "--api-base", "http://127.0.0.1:1", expect=2)
    said = fresh.luckproof(*words)
    assert "The judge or opponent `" in said and "Its `timestamp` is {require: " in said
    panel = yaml.safe_load((fresh.root / "protocol/mine.yaml").read_text())["endpoints"]
    assert [entry.get("only_judges", False) for entry in panel] == [False, True]
    assert panel[0]["params"]["max_tokens"]
    assert working_experiment(fresh.root, "mine").protocol.subjects[0].model == "hosted_vllm/m"


def test_an_endpoint_may_keep_its_cut_off_lessons(study, provider):
    provider.behave = lambda call: "ok" if call.is_decision else "cut_off"
    study.write_protocol([provider.endpoint("kept", keep_cut_off=True), provider.endpoint("plain")])
    statuses = {(row["endpoint"], row["status"]) for row in study.play()["lessons"]}
    assert statuses == {("kept", "ok"), ("plain", "cut_off")}
