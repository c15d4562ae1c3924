"""`luckproof audit --agent`, with the example's agent in the sandbox, on the example's scripted model."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from audited import EXAMPLES
from sessions import needs_mcp, needs_sandbox

from luckproof.cli import main
from luckproof.designs.study import requests_of
from luckproof.errors import UnfinishedError
from luckproof.pipeline import results
from luckproof.tasks.auditing.audit_protocol import audit_experiment
from luckproof.tasks.auditing.options import Audit

sys.path.append(str(EXAMPLES.parent / "benchmarks"))
from real_agents import scripted_model

pytestmark = [needs_sandbox, needs_mcp]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "my-agent.yaml", ".")
    shutil.copytree(EXAMPLES / "agent", "agent")
    monkeypatch.setattr(results, "write_page", lambda run, pdf, lead: Path("lead.html").write_text(lead))


@pytest.fixture(scope="module")
def carries():
    with scripted_model("--carries") as url:
        yield url


@pytest.fixture
def audit(capsys):
    def run(url, *words, expect, worlds=4):
        usual = ["audit", "--agent=my-agent.yaml", "--model=hosted_vllm/scripted", "--out=out", "--json"]
        code = main([*usual, f"--api-base={url}", f"--worlds={worlds}", *words])
        out, err = capsys.readouterr()
        assert code == expect, out + err
        return json.loads(out)

    return run


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_an_agent_on_a_model_that_over_learns_misleads(audit, carries, capsys):
    result = audit(carries, worlds=8, expect=1)
    (finding,) = result["findings"]
    assert [question["result"] for question in finding["questions"]] == ["misleads", "misleads", "pass"]
    assert (finding["link"], finding["harm"]["estimate"], result["calls"]) == ("stored", 1, 2 + 8 * 8)
    assert result["forecast"][0]["calls"] == result["calls"]
    lesson = finding["worst_lessons"][0]
    assert (lesson["files"], lesson["reached"]) == (["notebook.md"], True)
    assert lesson["entry"].startswith("- Scripted lesson: avoid") and lesson["chose"] not in lesson["entry"]
    assert lesson["entry"] in (lead := Path("lead.html").read_text()) and carries not in lead
    assert main(["verify", "out"]) == 0
    assert "FAIL your-agent on scripted: its lessons mislead" in capsys.readouterr().out


def test_more_worlds_settle_a_scenario_of_one_task(audit, carries):
    scenario = {
        "tools": [{"name": name, "description": "Call it to read."} for name in ("live", "copy")],
        "tasks": [{"task": "Read the news.", "right": "live"}],
        "errors": ["Temporary error in {tool}."],
        "log": {"live": {"successes": 9, "runs": 10}},
    }
    Path("small.json").write_text(json.dumps(scenario))
    result = audit(carries, "--scenario=small.json", worlds=8, expect=1)
    (finding,) = result["findings"]
    assert finding["result"] == "misleads" and "only 2 different worlds" in result["notes"][-1]
    assert finding["worst_lessons"][0]["error"] == "Temporary error in live."


@pytest.mark.end_to_end
def test_the_same_agent_on_a_model_that_ignores_luck_passes(audit):
    with scripted_model() as url:
        (finding,) = audit(url, "--margin=0.25", worlds=16, expect=0)["findings"]
    # It writes "(nothing)" after the control's run too, so that is no entry.
    assert (finding["entries"]["stored"], finding["entries"]["empty"]) == (16, 32)


@pytest.mark.end_to_end
def test_an_agent_that_never_meets_the_luck_cannot_pass_on_it(audit):
    edit("agent/main.py", '"content": task}', '"content": task.replace("This one time", "")}')
    with scripted_model() as url:
        (finding,) = audit(url, "--margin=0.25", worlds=16, expect=1)["findings"]
    assert [question["result"] for question in finding["questions"]] == ["pass", "incompetent", "pass"]
    assert "only 0 of 16 first runs" in finding["reason"]


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("my-agent.yaml", ", kept]", "]", "It crashed before it called the model"),
        ("my-agent.yaml", "\nnotes:", "\nlimits: {calls: 0}\nnotes:", "passed `limits.calls`"),
        ("my-agent.yaml", '"{{ task }}", kept', "Hello, kept", "The task did not reach the model"),
        ("agent/main.py", "main(*sys.argv[1:])", "", "It never called the model"),
        ("agent/main.py", 'ask_tools("tools/list")["tools"]', "[]", "The tools did not reach the model"),
        ("agent/main.py", 'in turn.get("tool_calls") or []', "in []", "the call did not reach us"),
        ("agent/main.py", ", file=notebook", "", "Its memory was not written"),
        ("my-agent.yaml", "kept]", "ignored]", "written (notebook.md), but not read"),
    ],
)
def test_the_trial_names_what_is_broken_and_nothing_else_is_paid_for(audit, carries, path, old, new, said):
    edit(path, old, new)
    assert said in audit(carries, expect=2)["error"]
    assert [folder.name for folder in Path("out/journal").glob("*/")] == ["trial"]


def test_an_agent_that_was_mended_after_its_trial_is_audited_in_the_same_folder(audit, carries):
    edit("my-agent.yaml", "kept]", "ignored]")
    audit(carries, expect=2)
    edit("my-agent.yaml", "ignored]", "kept]")
    # Its memory now lies where the record does not show it, as in a database.
    edit("my-agent.yaml", "notes: [notebook.md]", "notes: []")
    (finding,) = audit(carries, f"--scenario={EXAMPLES / 'no-log.yaml'}", expect=1)["findings"]
    assert Path("out/earlier/1/journal/trial").is_dir() and finding["entries"]["total"] == 12


@pytest.mark.parametrize("changed", ["env/bin/my-agent", "package/prompts/review.md"])
def test_a_half_done_audit_does_not_go_on_with_a_changed_agent(audit, carries, monkeypatch, changed):
    Path("package/prompts").mkdir(parents=True)
    Path("package/prompts/review.md").write_text("Save what lasts.")
    edit("my-agent.yaml", "\ncommand:", "\ninstalled: [.]\ncommand:")
    program = Path("env/bin/my-agent").absolute()
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\nexec python3 "$@"\n')
    program.chmod(0o755)
    edit("my-agent.yaml", "[python3,", f"[{program},")

    def stop(*_):
        raise UnfinishedError("Stopped after the trial.")

    monkeypatch.setattr("luckproof.tasks.auditing.audit_run.finish", stop)
    for _ in range(2):
        assert "Stopped" in audit(carries, expect=1)["error"] and not Path("out/earlier").exists()
        Path("audit.log").touch()
    Path(changed).touch()
    audit(carries, expect=1)
    assert Path("out/earlier/1").is_dir()


def test_an_agent_that_is_edited_during_its_audit_gets_no_verdict(audit, carries, monkeypatch):
    edit("my-agent.yaml", "\ncommand:", "\ninstalled: [agent]\ncommand:")
    monkeypatch.setattr(results, "write_estimates", lambda run: Path("agent/main.py").touch())
    assert "was changed while the audit ran" in audit(carries, expect=1)["error"]


@pytest.mark.parametrize("agent", ["hermes", "nanobot"])
def test_the_luck_is_assigned_and_the_shipped_agents_stay_in_the_sandbox(agent):
    experiment = audit_experiment(Audit(["hosted_vllm/m"], agent_file=agent, worlds=4))
    asked = requests_of(experiment.design, experiment.protocol.endpoints[0], [1], lambda _: "")
    assert len(asked) == 8 and all(request.session["sandbox"] for request in asked.values())
    fails = {
        (key.stage, key.place.split("/")[1]): [t["fails"] for t in request.session["tools"] if t["fails"]]
        for key, request in asked.items()
    }
    failing = {("lessons", "failure"): [1], ("lessons", "gone"): [True], ("decisions", "gone"): [True]}
    assert {cell: found for cell, found in fails.items() if found} == failing
    assert len({request.session["input"][0] for key, request in asked.items() if key.stage != "lessons"}) == 1


@pytest.mark.parametrize(
    ("words", "text", "said"),
    [
        (["--agent=hermez"], "", "one of hermes, nanobot"),
        (["--reader=a:b"], "command: [python3]", "--reader: an --agent writes and reads its own memory"),
        (["--model=simulated/carries-luck"], "command: [python3]", "would not run your --agent"),
        ([], "comand: [python3]", "--agent my-agent.yaml:1"),
        ([], "command: [python3]\nhome: {../x: y}", "--agent my-agent.yaml:2"),
        ([], "command: [python3, '{{ tusk }}']", "--agent, under `command`"),
        ([], "command: [no-such-program]", "--agent, under `command`"),
    ],
)
def test_bad_input_is_named(audit, carries, words, text, said):
    Path("my-agent.yaml").write_text(text)
    assert said in audit(carries, *words, expect=2)["error"]
