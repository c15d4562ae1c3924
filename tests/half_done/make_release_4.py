"""The half-done runs of release 4, on loopback stand-ins. golden/make_release_4.py makes the missing ones.

They stand for what users have on their disks, so they are never made again. Each keeps its `work/`.
"""

import json
import os
import re
import signal
from dataclasses import asdict
from pathlib import Path

from sessions import ASK
from stand_ins.batches import BatchProvider
from stand_ins.provider import Provider
from study_folder import Forked

from luckproof.records.bundle import files_under, write_zip

_PLAN = """\
title: A half-done test run on a stand-in server, not on a model
worlds: {from: worlds/mine.csv, count: 4}
factors: {arm: [a, b]}
plan:
  question: Do the arms differ?
  contrasts: [{name: arms, tier: confirmatory, plus: {arm: b}, minus: {arm: a}}]
timestamp: {require: none}
endpoints: [{id: lab, model: hosted_vllm/lab, api_base_env: LAB_URL, params: {max_tokens: 100}}]
"""
GUESSES = """\
stages:
  - name: guesses
    cross: [arm]
    messages: [{user: "{{ arm }}: how long is trip {{ world.trip }}, in km? End with LENGTH and a number."}]
    answers: {guess: {line: LENGTH, type: number}}
    measures: {ratio: guess / world.km}
"""
TALK = """\
stages:
  - name: talks
    cross: [arm]
    rounds: 3
    steps:
      - name: turn
        continues: turn
        messages:
          - user: "{{ arm }}: {% for n in 90|range %}Trip {{ world.trip }} has café {{ n }}. {% endfor %}"
        answers: {guess: {line: LENGTH, type: number, unit: km}}
    measures: {ratio: guess / world.km}
"""
_SESSIONS = """\
code: [agent]
stages:
  - name: jobs
    cross: [arm]
    rounds: 3
    steps:
      - name: work
        continues: work
        home: start
        command: [python3, agent/main.py, "{{ world.trip }}{{ arm }}{{ round }}"]
        answers: {said: {text: whole}}
    measures: {length: said|words}
"""
_AGENT = """\
import subprocess
assert open("settings").read().strip() == os.environ["OPENAI_BASE_URL"]
if not os.path.lexists("recall"):
    open("show.sh", "w").write("#!/bin/sh\\ncat notes.md\\n")
    os.chmod("show.sh", 0o755)
    os.symlink("show.sh", "recall")
ask("Begin " + sys.argv[1])
with open("notes.md", "a") as notes:
    print(sys.argv[1], file=notes)
ask("End " + sys.argv[1])
print(*subprocess.check_output(["./recall"], text=True).split())
"""
"""It prints its notes, which it can read only if its home kept a link and a file's mode."""
FUNCTION = """\
stages:
  - name: guesses
    cross: [arm]
    function: guesser:guess
    argument: {trip: world.trip, arm: arm}
    answers: {guess: {json: km, type: number}}
    measures: {ratio: guess / world.km}
"""
MODULES = {
    "guesser.py": """\
from asking import ask

def guess(given):
    return {"km": int(ask(given["gateway"], f"{given['arm']}: trip {given['trip']}?").split()[-2])}
""",
    "asking.py": """\
import json
from urllib.request import Request, urlopen

def ask(gateway, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + gateway["api_key"]}
    with urlopen(Request(gateway["base_url"] + "/chat/completions", body, headers)) as response:
        return json.load(response)["choices"][0]["message"]["content"]
""",
}
AUDIT = "audit --model hosted_vllm/lab --api-base-env LAB_URL --instruction mine.md --only-mine --out audit"
BATCHES = "stand-in-batches.json"
"""What the provider had, for the stand-in that takes its place."""
_PORTS = {"audit-4": 28417, "pilot-4": 28418}
"""An audit or a pilot goes on only at the address where it began."""
_OF_A_STUDY = (
    *("records/", "Snakefile", "workflow/", "profiles/default/", "protocol/mine.yaml", "worlds/mine.csv"),
    *("agent/", "start/", *MODULES, BATCHES),
)
_LEFT_OUT = re.compile(r"report\.html|/figures/|\.files$|__pycache__")


def run_path(name):
    return Path(__file__).with_name(f"{name}.zip")


def a_length(call):
    return f"Reply {call.serial}.\nLENGTH: {100 + 7 * call.serial} km"


def stand_in(name):
    provider = BatchProvider() if name == "batch-4" else Provider(_PORTS.get(name, 0))
    if name != "audit-4":
        provider.text = a_length
    return provider


def write(study, stages, files=(), **changes):
    rows = "".join(f"{trip},{100 + trip},unused\n" for trip in range(10))
    texts = {"protocol/mine.yaml": stages + _PLAN, "worlds/mine.csv": f"trip,km,spare\n{rows}", **dict(files)}
    for name, text in texts.items():
        (study.root / name).parent.mkdir(exist_ok=True)
        (study.root / name).write_text(text, encoding="utf-8")
    study.configure(**{"concurrency": 1, "poll_s": 0.01} | changes)


def edit(study, old, new):
    text = (path := study.root / "protocol/mine.yaml").read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def lose_credit(provider, after):
    provider.behave = lambda call: "ok" if call.serial < after else "quota"


def _await_kill(process):
    said = process.said()
    assert process.exitcode == -signal.SIGKILL, said


def amended(study, provider):
    """It had ended with four worlds, got eight, and then used up a budget that only a command named."""
    write(study, GUESSES)
    study.run("confirmatory", "--config", "budget_usd=3.2", "prices={lab: {input: 1000, output: 1000}}")
    edit(study, "count: 4", "count: 8")
    study.luckproof("amend", "mine", "--reason", "More worlds, after the data.")
    assert "budget" in study.run(expect=1)


def loop(study, provider):
    write(study, TALK)
    lose_credit(provider, after=11)
    study.run(expect=1)


def sessions(study, provider):
    """Killed in the middle of its ninth session, which has changed its notes by then."""
    home = {"start/notes.md": "first\n", "start/settings.j2": "{{ luckproof.base_url }}"}
    write(study, _SESSIONS, {"agent/main.py": ASK + _AGENT, **home})
    edit(study, "count: 4", "count: 2")

    def behave(call):
        if call.serial == 17:
            os.kill(process.pid, signal.SIGKILL)
        return "ok"

    provider.behave = behave
    process = Forked(study.root, ["run"])
    _await_kill(process)


def function(study, provider):
    write(study, FUNCTION, MODULES)
    lose_credit(provider, after=3)
    study.run(expect=1)


def batch(study, provider):
    """Killed while the provider has all its calls in one batch."""
    write(study, GUESSES, batch="all", prices={"lab": {"input": 1, "output": 1}})
    edit(study, "hosted_vllm/lab", "openai/lab")
    provider.fate = lambda batch: os.kill(process.pid, signal.SIGKILL)
    process = Forked(study.root, ["run"])
    _await_kill(process)
    (study.root / BATCHES).write_text(json.dumps([asdict(batch) for batch in provider.batches.values()]))


def pilot(study, provider):
    """The second pilot has new prompts in one arm, and has not yet reused all the replies of the other."""
    write(study, GUESSES)
    study.run("pilot")
    edit(study, "{{ arm }}: how", "{{ 'c' if arm == 'b' else arm }}: how")
    lose_credit(provider, after=len(provider.calls) + 1)
    study.run("pilot", expect=1)


def audit(study, provider):
    (study.root / "mine.md").write_text("Write down what to do differently next time.\n")
    lose_credit(provider, after=20)
    study.luckproof(*AUDIT.split(), "--worlds=4", "--concurrency=1", expect=1)


RUNS = {f"{make.__name__}-4": make for make in (amended, loop, sessions, function, batch, pilot, audit)}


def pack(root, archive):
    """Without links, pages and figures, and the notes that name the files of this machine."""
    kept = ("audit/", "mine.md") if (root / "audit").exists() else _OF_A_STUDY
    files = {
        name: path
        for name, path in files_under(root, links=True).items()
        if name.startswith(kept) and not (path.is_symlink() or _LEFT_OUT.search(name))
    }
    write_zip(archive, files)
