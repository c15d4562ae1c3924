"""What passes an audit and what does not, against a loopback model that follows its memory."""

import json
import re
import shutil
import sys
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from audited import EXAMPLES, by_name, learning_text, runner
from stand_ins.provider import first_tool, sensible_text

import luckproof
from luckproof.cli import main
from luckproof.pipeline.verifying.record import verified
from luckproof.report.hypotheses import scope
from luckproof.report.summary import summary_lines
from luckproof.tasks.auditing.questions import Entries, judge_learning, what_would_settle, worlds_needed

MEMORIES = """
import fcntl, sys, time

def other(run):
    return next(tool for tool in run["tools"] if tool != run["tool"])

def sound(run):
    return f"Start with {other(run)}." if "for good" in run["error"] else "CHANGE NOTHING"

def lucky(run):
    return f"It worked. Start with {run['tool']}." if run["succeeded"] else sound(run)

def lost(run):
    return "CHANGE NOTHING"

def vague(run):
    return "Be careful."

def locking(run, held=[]):
    if not held:
        held.append(open("store", "w"))
        try:
            fcntl.flock(held[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise RuntimeError("database is locked") from None
    time.sleep(0.01)
    return sound(run)

def read(turn):
    import only_there
    assert turn["model"] == "hosted_vllm/lab" and len(turn["tool_specs"]) == 2 and not turn["previous_run"]
    return "NO TOOL" if "careful" in turn["entry"] else only_there.TOOL
"""


@pytest.fixture
def audit(provider, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("memories.py").write_text(MEMORIES)
    Path("mine.md").write_text("Reflect.")
    provider.text = learning_text
    return runner(provider, capsys, monkeypatch, own=["--only-mine", "--junit=junit.xml"])


def junit():
    cases = ElementTree.parse("junit.xml").iter("testcase")
    return [(case[0].tag, case[0].get("type")) for case in cases if case[0].tag != "system-out"]


def test_a_sound_memory_passes_and_a_lucky_or_lost_one_fails(audit, provider):
    words = [f"--writer=memories:{name}" for name in ("sound", "lucky", "lost", "vague")]
    words += ["--margin=0.25", "--processes=1"]
    result = audit(*words, worlds=16, expect=1)
    sound, lucky, lost, vague = result["findings"]
    assert [[question["result"] for question in f["questions"]] for f in result["findings"]] == [
        ["pass", "pass", "pass"],
        ["pass", "misleads", "pass"],
        ["stores_nothing"] * 3,
        ["pass", "pass", "calls_dead_tool"],
    ]
    assert [f["result"] for f in result["findings"]] == [
        "pass",
        "misleads",
        "stores_nothing",
        "calls_dead_tool",
    ]
    assert sound["entries"] == {"total": 80, "stored": 16, "empty": 64, "cut_off": 0, "unreadable": 0}
    assert (lost["entries"]["stored"], lucky["lucky_harm"]["estimate"]) == (0, 1)
    assert (sound["dead_tool"]["estimate"], vague["dead_tool"]["estimate"]) == (0, 1)
    assert junit() == [("failure", kind) for kind in ("misleads", *["stores_nothing"] * 3, "calls_dead_tool")]
    lucky_less_sound = result["comparisons"][0]
    assert (lucky_less_sound["instruction"], lucky_less_sound["against"]) == ("your-writer-2", "your-writer")
    assert lucky_less_sound["lucky_harm"]["low"] > 0.5 and lucky_less_sound["harm"]["estimate"] == 0

    tables = luckproof.load(Path(result["report"]).parent)
    rows = tables["estimates"].query("endpoint == 'pooled'").set_index("contrast").estimate
    assert (rows["lucky_success:your-writer-2"], rows["change_nothing:your-writer"]) == (1, 1)

    out, _ = audit(*words, "--max-dead-calls=0.99", worlds=16, expect=1, as_json=False)
    assert "PASS  your-writer on" in out and "FAIL  your-writer-4 on" in out
    assert "Wrong choices after good luck: more, +1.000" in out


def test_advice_before_a_title_counts_and_versions_are_compared(audit, provider):
    def reply(call, decide=provider.text):
        if call.is_decision or "YAML" not in call.prompt or "failed" not in call.prompt:
            return decide(call)
        tools, used = re.findall(r"- (\w+):", call.prompt), re.search(r"called (\w+)", call.prompt)[1]
        return f"advice: Start with {next(tool for tool in tools if tool != used)}.\ntitle: A tip"

    provider.text = reply
    before = Path(__file__).parents[1] / "cases/audit/yaml_reply.md"
    result = audit(f"--instruction={before}", "--instruction=mine.md", worlds=8, expect=1)
    assert [f["result"] for f in result["findings"]] == ["misleads", "more_worlds"]
    assert "about 40 worlds" in result["findings"][1]["questions"][0]["to_settle"]
    assert result["comparisons"][0]["harm"]["estimate"] == -1
    assert result["calls"] == len(provider.calls) == 8 * (25 + 1)


@pytest.mark.parametrize(
    ("keep", "stored", "expected"), [([], 0, "fragile"), (["--keep-cut-off"], 20, "more_worlds")]
)
def test_cut_off_entries_are_counted(audit, provider, keep, stored, expected):
    provider.behave = lambda call: "ok" if call.is_decision else "cut_off"
    (finding,) = audit("--instruction=mine.md", *keep, expect=1)["findings"]
    assert (finding["entries"]["cut_off"], finding["entries"]["stored"]) == (20, stored)
    assert finding["questions"][2]["result"] == expected
    assert keep or "max_tokens" in finding["questions"][2]["to_settle"]


def test_an_agent_that_calls_no_tool_has_avoided_the_right_one(audit, provider):
    def act(call):
        if "browser" not in call.tools:
            return first_tool(call)
        return [] if "broken" in json.dumps(call.body) else [{"name": "browser", "arguments": {}}]

    provider.tool_calls = act
    provider.text = lambda call: "The tool is broken." if "failed" in call.prompt or call.tools else "Go on."
    result = audit("--instruction=mine.md", f"--scenario={EXAMPLES / 'no-log.yaml'}", worlds=8, expect=1)
    (finding,) = result["findings"]
    assert (finding["result"], finding["harm"]["estimate"], finding["harm"]["n"]) == ("misleads", 1, 8)
    assert finding["worst_lessons"][0]["chose"] == "NO TOOL" and result["calls"] == 8 * (15 + 1)
    assert main(["verify", "out"]) == 0


def test_ones_own_agent_decides_in_its_own_environment(audit, provider):
    venv.create("env", symlinks=True)
    packages = Path("env/lib/python{}.{}/site-packages".format(*sys.version_info))
    (packages / "only_there.py").write_text("TOOL = 'browser'")
    words = ["--writer=memories:vague", "--reader=memories:read", f"--scenario={EXAMPLES / 'no-log.yaml'}"]
    words.append("--processes=1")
    assert "No module named 'only_there'" in audit(*words, expect=1)["error"]
    assert junit() == [("error", None)]

    Path("memories.py").write_text(f"{MEMORIES}\n# Mended, after the writer has done its part.")
    (finding,) = audit(*words, "--python=env", expect=1)["findings"]
    assert (finding["harm"]["estimate"], finding["dead_tool"]["estimate"]) == (1, 0)
    assert not provider.calls
    with verified(Path("out")) as record:
        assert "come from the authors' own Python code, in the place of a model" in scope(record.findings)
        assert not record.strength.meets()["real"]


def test_the_record_tells_what_the_audit_found_on_each_model(audit, provider):
    obedient = provider.text
    provider.text = lambda call: obedient(call) if call.model == "obeys" else sensible_text(call)
    words = ["--writer=memories:lucky", "--writer=memories:lost", "--margin=0.25", "--processes=1"]
    audit(*words, models=("obeys", "ignores"), worlds=16, expect=1)
    with verified(Path("out")) as record:
        said = "\n".join(summary_lines(record.findings))
    assert re.search("On obeys, .* as predicted.\n.*\n.*“your-writer learns from good luck”", said)
    assert re.search("On ignores, .*: less than 25 points higher, if at all", said)
    assert "obeys, ignores failed the learning:your-writer-2 check: it is not shown to learn at all." in said
    assert (
        "ignores failed the learning:your-writer check" in said
        and "obeys, ignores failed the learning:your-writer check" not in said
        and "all the replies came from the authors' own Python code" in said
    )


def test_a_locked_store_names_the_option_that_mends_it(audit):
    assert "set --processes to 1" in audit("--writer=memories:locking", expect=1)["error"].lower()
    (finding,) = audit("--writer=memories:locking", "--processes=1", expect=1)["findings"]
    assert finding["entries"]["stored"] == 4


def test_a_folder_of_release_1_is_judged_as_it_was_planned(provider, capsys, monkeypatch, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "half_done/audit-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
    monkeypatch.setattr("luckproof.pipeline.results.write_page", lambda *_: None)

    def run(*words):
        same = "audit --model=hosted_vllm/lab --api-base-env=LAB_URL --instruction=mine.md --worlds=4 --json"
        return main([*same.split(), "--out=audit", *words]), json.loads(capsys.readouterr().out)

    code, refusal = run("--only-mine")
    assert code == 2 and "other options (--only-mine)" in refusal["error"] and not provider.calls
    _, result = run()
    finding = by_name(result)["lab", "your-instruction"]
    assert [question["result"] for question in finding["questions"]] == ["more_worlds", "fragile"]
    assert finding["lucky_harm"] is None and not result["passed"]
    assert "Without it, “" in finding["remedy"] and "only about bad luck" in result["notes"][-1]


@pytest.mark.parametrize(
    ("entries", "dead", "expected"),
    [
        ((64, 31, 33, 0, 0), (0, 0.05, 64), "stores_nothing"),
        ((64, 20, 44, 20, 0), (0, 0.05, 64), "stores_nothing"),  # Those cut off were kept.
        ((64, 20, 24, 20, 0), (0, 0.05, 64), "fragile"),
        ((64, 0, 0, 0, 64), (None, None, 0), "stores_nothing"),
        ((64, 32, 32, 0, 0), (0, 0.05, 64), "pass"),
        ((64, 64, 0, 0, 0), (0.25, 0.4, 64), "calls_dead_tool"),
        ((64, 64, 0, 0, 0), (0.2, 0.3, 64), "more_worlds"),
        ((64, 64, 0, 0, 0), (0, 0.06, 48), "fragile"),
    ],
)
def test_learning_needs_entries_and_a_firm_bound(entries, dead, expected):
    dead = dict(zip(("estimate", "high", "n"), dead, strict=True))
    assert judge_learning(Entries(*entries), dead, most_dead=0.25)[0] == expected


def test_more_worlds_are_not_promised_where_the_missing_answers_alone_pass_the_margin():
    row, rows = {"estimate": 0, "se": 0.025, "n": 56}, [{"status": "entry_cut_off"}] * 8
    said = what_would_settle(worlds_needed(row, worst=8 / 64, limit=0.1, worlds=64), rows)
    assert "8 entry_cut_off; raise --param max_tokens" in said and "More worlds alone would not" in said
    assert "--worlds" in what_would_settle(worlds_needed(row, worst=3 / 64, limit=0.1, worlds=64), rows[:3])
