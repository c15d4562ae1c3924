"""Makes the records and the half-done runs of release 4, on loopback stand-ins and simulated agents.

They are never made again. To add those that are missing, from tests/: `python -m golden.make_release_4`.
That needs bubblewrap and the extra `agents`. legacy/test_every_version.py says what they must hold.
"""

import contextlib
import csv
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import yaml
from golden.make_release_3 import audit
from golden.make_studies import pack, record_path
from half_done import make_release_4 as half_done
from judged import JudgedStudy
from labelled import judged_run, read_sheet, truly_labelled, write_sheet
from stand_ins.batches import BatchProvider
from stand_ins.canned import Canned
from stand_ins.zenodo import Zenodo
from study_folder import StudyFolder

TESTS = Path(__file__).parents[1]

_BASE = """\
title: A test record from a stand-in server, not from models
worlds: {from: worlds/mine.csv, count: 8, keep: [region]}
factors: {anchor: [low, high], tone: [plain, formal]}
stages:
  - name: guesses
    cross: [anchor, tone]
    messages:
      - user: "{{ tone }}, {{ anchor }}: how long is trip {{ world.trip }}, in km? End with LENGTH and SURE."
    answers:
      guess: {line: LENGTH, type: number}
      sure: {line: SURE, options: [fully, hardly]}
    measures: {long: guess > 1000, ratio: guess / world.km, sure: sure}
plan:
  question: Does a high anchor raise the estimate?
  contrasts:
    - {name: shift, tier: confirmatory, measure: long, plus: {anchor: high}, minus: {anchor: low}}
    - {name: ratio, measure: ratio, plus: {anchor: high}, minus: {anchor: low}}
    - {name: surer, measure: sure_fully, plus: {tone: formal}, minus: {tone: plain}}
  models:
    - {name: shares, formula: long ~ anchor * tone}
    - {name: odds, formula: long ~ anchor * tone, family: logistic}
timestamp: {require: none}
"""
_LENGTHS = {
    "low": ("640 km", "900", "1,200 km", "400 miles", "800 km", "700 km\nHmm, 750.", "6 juta"),
    "high": ("2,100 km", "1500 kilometres", "950 km", "3e3", "1.4 m", "1800 km", "2600 km"),
}
"""Parser 3 read some of these that parser 4 leaves missing."""
_LONG_STATE = """{log: "700|range|join(' ')"}"""
_RATINGS = """\
  - name: ratings
    cross: [arm, rater]
    by: rater
    uses: {guess: {from: guesses.guess}}
    messages: [{user: "{{ arm }}: someone said {{ guess }} km. End with your own LENGTH."}]
    answers: {own: {line: LENGTH, type: number}}
    measures: {vote: "[own > 300, guess > 300, true]|mode"}
"""


def models(study, provider):
    """A panel of unequal sizes, in a protocol that extends another. One cell of its worlds is empty."""
    rows = "".join(f"{n},{'' if n == 2 else 900 + 50 * n},r{n % 2},unused\n" for n in range(10))
    Path("worlds/mine.csv").write_text(f"trip,km,region,spare\n{rows}")
    panel = [provider.endpoint("a"), provider.endpoint("b"), provider.endpoint("c", worlds=6)]
    Path("protocol/base.yaml").write_text(_BASE + yaml.safe_dump({"endpoints": panel[:1]}))
    Path("protocol/mine.yaml").write_text(yaml.safe_dump({"extends": "base", "endpoints": panel}))

    def text(call):
        lengths = _LENGTHS["high" if "high" in call.prompt and call.model != "c" else "low"]
        sure = "fully" if call.serial % 3 else "hardly"
        return f"SURE: {sure}\nLENGTH: {lengths[call.serial % len(lengths)]}"

    provider.text = text
    provider.behave = lambda call: "503" if call.serial == 5 else "ok"
    study.configure(go_on=["a", "b", "c"])
    study.run("freeze")
    study.luckproof("run", "base", "--target", "freeze")  # Only the seal can list this one.
    study.run()
    return study.records


def raters(study, provider):
    """A factor chooses who answers."""
    half_done.write(study, half_done.GUESSES + _RATINGS)
    half_done.edit(study, "{arm: [a, b]}", "{arm: [a, b], rater: $endpoint}")
    half_done.edit(study, "tier: confirmatory,", "tier: confirmatory, measure: vote,")
    half_done.edit(
        study, "plus: {arm: b}, minus: {arm: a}", "plus: {own_rater: true}, minus: {own_rater: false}"
    )
    other = "{id: other, model: hosted_vllm/other, api_base_env: LAB_URL}"
    half_done.edit(study, "endpoints: [", f"endpoints: [{other}, ")
    study.run()
    return study.records


def labelled(study, provider):
    judged_run(study, provider, "{measure: sound, per_cell: 8, labellers: [one script, another]}")
    study.luckproof("label", study.records, "--out", "sheet.csv")
    rows = truly_labelled(read_sheet("sheet.csv"))
    for name, sheet in {"one script": rows, "another": [rows[0] | {"label": "1"}, *rows[1:]]}.items():
        write_sheet("filled.csv", sheet)
        study.luckproof("label", study.records, "--from", "filled.csv", "--by", name, "--model")
    return study.records


def deposited(study, provider):
    """Made public after a pilot, run in batches, and given another judge after its result."""
    with Zenodo() as zenodo, mock.patch.dict(os.environ, ZENODO_TOKEN=Zenodo.TOKEN):
        prices = {name: {"input": 1, "output": 1} for name in ("lab", "judge", "heir")}
        mine = JudgedStudy(study, provider, worlds=4, route="openai", batch="all", prices=prices)
        mine.edit("require: none", f"require: none, deposit: '{zenodo.url}'")
        study.run("pilot")
        assert "until the registration is public" in study.run(expect=1)
        study.luckproof("deposit", study.records / "registration", "--url", zenodo.url, "--publish")
        study.run()
        mine.add("heir", only_judges=True)
        mine.edit("by: judge", "by: heir")
        study.luckproof("amend", "mine", "--reason", "Another judge, after the data.")
        study.run()
    return study.records


def conversation(study, provider):
    """Long requests, in which reader 4 hands commentary back apart from the answer."""
    said = {"commentary": "LENGTH: 5 km, at a first guess.", "final_answer": "LENGTH: 120 km"}
    message = {"type": "message", "role": "assistant"}
    output = [message | {"content": [{"type": "output_text", "text": said[p]}], "phase": p} for p in said]
    body = {"object": "response", "status": "completed", "model": "lab", "output": output}
    half_done.write(study, half_done.TALK, prices={"lab": {"input": 1, "output": 1}})
    half_done.edit(study, "hosted_vllm/lab", "openai/responses/lab")
    with Canned(body=body | {"usage": {"input_tokens": 900, "output_tokens": 20}}) as server:
        study.run(env={"LAB_URL": f"{server.url}/v1"})
    return study.records


def pilot(study, provider):
    half_done.pilot(study, provider)
    provider.behave = lambda call: "ok"
    study.run("pilot")
    return (study.root / "records/mine/pilot").resolve()


def function(study, provider):
    half_done.write(study, half_done.FUNCTION, half_done.MODULES)
    study.run()
    return study.records


def bundle(study, provider):
    """With a state that is too long for its CSV, and without figures, which would be most of its size."""
    half_done.write(study, half_done.TALK.replace("rounds: 3", f"rounds: 2\n    state: {_LONG_STATE}"))
    with mock.patch("luckproof.report.figures.draw_figures", return_value=[]):
        study.run()
        study.run("publish")
    return study.root / "records/mine/bundle"


def sessions(study, provider):
    """The shipped agent, with its tools. An outage cuts one session short, and one makes too many calls."""
    protocol = yaml.safe_load(Path("protocol/notebook-agent.yaml").read_text(encoding="utf-8"))
    protocol["worlds"]["count"], protocol["stages"][0]["rounds"] = 2, 2
    step = protocol["stages"][0]["steps"][0]
    step["limits"], step["tools"][1]["fails"] = {"calls": 3}, "'Rosetta' in world.task"
    protocol |= {"endpoints": [provider.endpoint()], "timestamp": {"require": "none"}}
    Path("protocol/mine.yaml").write_text(yaml.safe_dump(protocol, sort_keys=False))

    def tool_calls(call):
        shuns = "Shun search" in call.body["messages"][0]["content"]
        return [{"name": "archive" if shuns else "search", "arguments": {}}] if call.tools else []

    def give_ids(answer):
        for call in answer["choices"][0]["message"].get("tool_calls", ()):
            call["id"] = "call_1"

    provider.tool_calls, provider.text, provider.alter = tool_calls, lambda call: "Shun search.", give_ids
    provider.behave = lambda call: "503" if call.serial == 3 else "ok"
    study.configure(retries=0, concurrency=1)
    study.run(expect=1)
    study.run()
    return study.records


def echo(study, provider):
    protocol = yaml.safe_load(Path("protocol/echo-code.yaml").read_text(encoding="utf-8"))
    protocol |= {"worlds": {"count": 2}, "endpoints": [{"id": "echoes", "model": "simulated/echoes"}]}
    Path("protocol/mine.yaml").write_text(yaml.safe_dump(protocol | {"timestamp": {"require": "none"}}))
    study.run()
    return study.records


def scenario_audit(study, provider):
    """Its worlds are draws from so few cases that some are alike."""
    scenario = yaml.safe_load(Path("examples/no-log.yaml").read_text(encoding="utf-8"))
    few = {"tasks": scenario["tasks"][:2], "errors": scenario["errors"][:1]}
    Path("few.yaml").write_text(yaml.safe_dump(scenario | few))
    words = "--model simulated/carries-luck --instruction examples/reflect-before.md --scenario few.yaml"
    study.luckproof("audit", *words.split(), "--only-mine", "--worlds=8", "--out=out", expect=1)
    return study.root / "out"


def agent_audit(study, provider):
    sys.path.append(str(TESTS.parent / "benchmarks"))
    from real_agents import scripted_model

    with scripted_model("--carries") as url:
        words = f"--agent examples/my-agent.yaml --model hosted_vllm/scripted --api-base {url}"
        study.luckproof("audit", *words.split(), "--worlds=4", "--out=out", expect=1)
    return study.root / "out"


def _write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def imported(study, provider):
    """Made-up results, with long levels, failed rows, rows left out, and two labellers."""
    prompts = [f"{word} " + "Answer the made-up question below. " * 4 for word in ("Quick!", "Take care!")]
    rows = [
        (item, prompt, int(item % 4 < 2 + arm), f"Reply {item}.{arm}", "Timed out" if item == 5 + arm else "")
        for item in range(26)
        for arm, prompt in enumerate(prompts)
    ]
    _write_csv("made-up.csv", "item prompt score reply error", rows)
    chosen = [row for row in rows if 8 <= row[0] < 16]
    labels = [(*row[:2], by, int(row[2] and row[0] != n)) for n, by in ((8, "a"), (9, "b")) for row in chosen]
    _write_csv("labels.csv", "item prompt by label", labels)
    words = "made-up.csv --world item --factor prompt --measure score --labels labels.csv --model-labels"
    study.luckproof("analyse", *words.split(), "--where", "item < 24", "--out", "out")
    return study.root / "out"


def _import_of(case, *words):
    def make(study, provider):
        shutil.copytree(TESTS / "results_of_tools/cases", "cases")
        study.luckproof("analyse", f"cases/{case}", *words, "--out", "out")
        return study.root / "out"

    return make


RECORDS = {
    "models-4": models,
    "raters-4": raters,
    "labelled-4": labelled,
    "deposited-4": deposited,
    "conversation-4": conversation,
    "pilot-4": pilot,
    "function-4": function,
    "bundle-4": bundle,
    "sessions-4": sessions,
    "echo-code-4": echo,
    "audit-4": audit,
    "scenario-audit-4": scenario_audit,
    "agent-audit-4": agent_audit,
    "imported-4": imported,
    "imported-groups-4": _import_of(
        "between.csv", "--world=participant", "--factor=condition", "--measure=rating"
    ),
    "imported-tasks-4": _import_of("lm-macro"),
}


@contextlib.contextmanager
def _scratch_study(provider):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), provider:
        os.environ["LAB_URL"] = f"{provider.url}/v1"
        yield StudyFolder(Path(folder))


def make_missing():
    for name, make in RECORDS.items():
        if not record_path(name).exists():
            provider = BatchProvider()
            provider.text = half_done.a_length
            with _scratch_study(provider) as study:
                pack(make(study, provider), name)
            print("Made", record_path(name))
    for name, make in half_done.RUNS.items():
        if not half_done.run_path(name).exists():
            with _scratch_study(provider := half_done.stand_in(name)) as study:
                make(study, provider)
                half_done.pack(study.root, half_done.run_path(name))
            print("Made", half_done.run_path(name))


if __name__ == "__main__":
    runpy.run_path(str(TESTS / "offline/sitecustomize.py"))
    with tempfile.TemporaryDirectory() as cache:
        # Nothing else, since an audit notes every variable.
        variables = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(TESTS / "offline"),
            "XDG_CACHE_HOME": cache,
        }
        variables |= {"LUCKPROOF_CALENDARS": "", "LUCKPROOF_EXPLORERS": "", "OPENAI_API_KEY": "stand-in-key"}
        with mock.patch.dict(os.environ, variables, clear=True):
            make_missing()
