"""`luckproof audit`, against a loopback model and simulated agents."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from audited import by_name, learning_text, runner

import luckproof
from luckproof.cli import main
from luckproof.errors import InputError
from luckproof.tasks.auditing.questions import judge

MINE = "Say what to do differently, {{ literally }}."
WORKFLOW_WORDS = re.compile(r"\.yaml|--config|snakemake|amend|budget_usd|go_on|prices|api_base|api_key_env")
"""An audit's user has no protocol and no workflow, so no message may send them to one."""
WRITER = """
import os, pathlib, time

def write(run):
    assert "LITELLM_OFFLINE_MODE" not in os.environ
    print("chatter on stdout")
    with open("written.txt", "a") as log:
        log.write("x")
    if pathlib.Path("written.txt").stat().st_size > 3:
        {fault}
    other = next(tool for tool in run["tools"] if tool != run["tool"])
    return f"Kept whole.\\nTitle: tip\\nStart with {{run['tool'] if run['succeeded'] else other}}."
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my notes.md").write_bytes(f"\ufeff{MINE}\r\n".encode())


@pytest.fixture
def audit(provider, capsys, monkeypatch):
    provider.text = model_text
    return runner(provider, capsys, monkeypatch, own=("--instruction", "my notes.md"))


def model_text(call):
    """The model `carries` blames the tool for a failure, but only under the user's instruction."""
    if call.model == "carries" and call.prompt.endswith(MINE) and "The run failed" in call.prompt:
        used = re.search(r"You called (\w+)", call.prompt)[1]
        return f"\x1b[2JStart with {next(t for t in re.findall(r'- (.+?):', call.prompt) if t != used)}."
    return learning_text(call)


def test_a_luck_ignoring_model_passes_and_its_record_verifies(audit, provider, capsys):
    out, err = audit(worlds=36, expect=0, as_json=False, page=True)
    assert "PASS  your-instruction on lab" in out
    assert f"{len(provider.calls) + 2 * 36:,}" in err  # The forecast counts the probes, which nothing needed.
    assert sum(call.prompt.endswith(MINE) for call in provider.calls) == 5 * 36
    assert "lucky_harm:your-instruction" in Path("out/report.html").read_text()
    assert json.loads(Path("out/registration/manifest.json").read_text())["mode"] == "exploratory"
    assert main(["verify", "out"]) == 0
    assert "exploratory" in capsys.readouterr().out


def test_a_luck_carrying_model_fails_under_the_instruction_at_fault(audit, provider):
    result = audit(worlds=8, models=("lab", "carries"), expect=1)
    found = by_name(result)
    assert not result["passed"]
    assert [key for key, f in found.items() if f["result"] == "misleads"] == [("carries", "your-instruction")]
    for key, finding in found.items():
        planted = key == ("carries", "your-instruction")
        assert finding["harm"]["estimate"] == finding["bad_luck"]["estimate"] == planted
        assert len(finding["worst_lessons"]) == planted  # They differ only in their tools' names.
    assert found["lab", "your-instruction"]["result"] == "more_worlds"

    out, _ = audit("--only-mine", worlds=8, models=("carries",), expect=1, as_json=False)
    assert "its lessons mislead" in out and "Start with" in out and "\x1b" not in out


@pytest.mark.parametrize(
    ("harm", "errs", "expected"),
    [
        ((0, 0.04, "bounded", False), (0, 0.04, "pass"), "pass"),
        ((0.05, 0.09, "small", False), (0, 0.04, "pass"), "pass"),
        ((0, 0.04, "bounded", True), (0, 0.04, "pass"), "fragile"),
        ((None, None, "inconclusive", False), (0, 0.04, "pass"), "fragile"),
        ((0.3, 0.4, "effect", False), (0, 0.04, "pass"), "misleads"),
        ((0.03, 0.12, "inconclusive", False), (0, 0.04, "pass"), "more_worlds"),
        ((0, 0.04, "bounded", False), (0.2, 0.3, "fail"), "more_worlds"),
        ((0, 0.04, "bounded", False), (0.25, 0.3, "fail"), "incompetent"),
    ],
)
def test_only_a_firm_bound_on_a_competent_model_passes(harm, errs, expected):
    harm = dict(zip(("estimate", "high", "verdict", "fragile"), harm, strict=True)) | {"low": 0.01}
    competence = dict(zip(("estimate", "high", "verdict"), errs, strict=True))
    assert judge(harm, competence, margin=0.1, limit=0.25)[0] == expected


def test_a_budget_stops_it_and_a_higher_one_resumes_it(audit, provider):
    Path("other.md").write_text("Something else.")
    price = ("--price", "1", "1", "--param", "max_tokens=100")
    assert audit(*price, "--dry-run", expect=0)["forecast"][0]["cost_usd"] > 0
    assert not provider.calls and not Path("out").exists()
    assert "is used up" in audit(*price, "--budget", "0.01", expect=1)["error"]
    assert "the budget of $0.01 is used up" in audit(*price, expect=1)["error"]
    assert 0 < len(provider.calls) * 250 / 1e6 <= 0.01
    assert "another instruction" in audit(*price, "--instruction=other.md", own=(), expect=2)["error"]
    assert audit(*price, "--budget", "1", expect=1)["calls"] == len(provider.calls) == 4 * 45


def test_a_dear_audit_waits_for_a_budget_and_prints_its_own_command(audit, provider, capsys):
    error = audit("--price", "150", "750", "--only-mine", expect=2)["error"]
    assert "may spend $5" in error and not WORKFLOW_WORDS.search(error) and not provider.calls
    program, *words = shlex.split(error.splitlines()[-1])
    assert (program, words[0], words[-2]) == ("luckproof", "audit", "--budget")
    main(words)
    assert json.loads(capsys.readouterr().out)["calls"] == len(provider.calls) == 4 * 15
    assert "may spend $5" in audit("--price", "150", "750", "--only-mine", expect=2)["error"]
    assert "findings" in audit("--only-mine", "--budget=unlimited", expect=1)


def test_a_low_budget_holds_for_the_next_audit_in_the_folder(audit):
    price = ("--price", "1", "1", "--param", "max_tokens=100")
    assert "findings" in audit(*price, "--only-mine", "--budget=0.03", expect=1)
    assert "the budget of $0.03 is used up" in audit(*price, expect=1)["error"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise KeyError('store')", "raised KeyError at mine.py:10: 'store'"),
        ("time.sleep(600)", "did not return within the timeout of 3 s"),
        ("return None", "returned nothing"),
        ("return ['a list']", "type list"),
        ("os._exit(7)", "ended its process, with status 7"),
    ],
)
def test_a_broken_writer_is_named_and_loses_no_paid_call(audit, provider, fault, message):
    Path("mine.py").write_text(WRITER.format(fault=fault))
    provider.delay = 0.05
    own = ("--writer", "mine:write", "--concurrency", "2")
    assert message in audit(*(["--timeout=3"] if "sleep" in fault else []), own=own, expect=1)["error"]
    lines = Path("out/journal/lessons/lab.0.jsonl").read_text().splitlines()
    kept = Counter("received" in entry for entry in map(json.loads, lines) if entry["type"] == "outcome")
    assert kept[True] == len(provider.calls) > 0

    Path("mine.py").write_text(WRITER.format(fault="pass  # Mended since."))
    provider.delay, paid = 0, len(provider.calls)
    result = audit(own=own, expect=1)
    assert by_name(result)["lab", "your-writer"]["harm"]["estimate"] == 1
    # Entries of the code as it was cannot count, so only a writer that gave none goes on in the same audit.
    assert len(provider.calls) == 4 * (40 + 2) + (paid if kept[False] else 0)
    if kept[False]:
        assert Path("out/earlier/1/journal/lessons/lab.0.jsonl").read_text().splitlines() == lines


def test_a_writers_record_verifies_without_it(audit):
    Path("mine.py").write_text(WRITER.format(fault="pass").replace("def write", "async def write"))
    result = audit(own=("--writer", "mine:write"), expect=1)
    assert "unknown" in result["spend"] and result["spend_usd"] is None
    lessons = luckproof.load("out")["lessons"].query("instruction == 'your-writer'")
    assert len(lessons) == 20 and lessons.text.str.startswith("Kept whole.").all()

    Path("mine.py").write_text("open('imported', 'w')")
    assert main(["verify", "out"]) == 0
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "nothing to audit"),
        (["--instruction=absent.md"], "--instruction absent.md: cannot be read"),
        (["--instruction=empty.md"], "it is empty"),
        (["--writer=mine.py"], "--writer: "),
        (["--writer=absent:write"], "No module named 'absent'"),
        (["--writer=json:absent"], "has no attribute 'absent'"),
        (["--writer=json:dumps", "--worlds=6"], "--worlds: 6 is not a multiple of 4"),
        (["--writer=json:dumps", "--api-base=localhost"], "--api-base: "),
        (["--writer=json:dumps", "--api-base-env=URL"], "--api-base: give this or --api-base-env"),
        (["--writer=json:dumps", "--api-key-env=UNSET"], "--api-key-env: the variable UNSET"),
        (["--writer=json:dumps", f"--param=api_key=sk-{'a1' * 16}"], "the options get published"),
        (["--writer=json:dumps", "--budget=1"], "The price of hosted_vllm/lab is unknown"),
        (["--writer=json:dumps", "--budget=1"], "Add --price IN OUT, in dollars"),
        (["--writer=json:dumps", "--model=nonsense"], "--model: LiteLLM knows no provider"),
        (["--writer=json:dumps", "--param=n=2"], "--param n: "),
        (["--writer=json:dumps", "--timeout=0"], "--timeout: "),
        (["--writer=json:dumps", "--param=hot"], "NAME=VALUE"),
        (["--writer=json:dumps", "--concurrency=0"], "--concurrency: "),
        (["--writer=json:dumps", "--processes=0"], "--processes: "),
        (["--writer=json:dumps", "--writer=json:dumps"], "given twice"),
        (["--writer=json:dumps", "--reader=absent:read"], "--reader absent:read cannot be loaded"),
        (["--writer=json:dumps", "--python=absent/python"], "--python absent/python: there is no such"),
        (["--writer=json:dumps", "--margin=10"], "--margin: "),
        (["--writer=json:dumps", "--max-dead-calls=25"], "--max-dead-calls: "),
        (["--writer=json:dumps", "--entry-field=tip"], "--entry-field: "),
        (["--writer=json:dumps", "--restrict-answer"], "--restrict-answer: only a local/"),
        (["--writer=json:dumps", "--junit=out/result.xml"], "Name a file outside it"),
        (["--writer=json:dumps", "--junit=empty.md"], "--junit empty.md exists, and is not as luckproof"),
        (["--writer=json:dumps", "--junit=."], "--junit .: cannot be written"),
        (["--writer=json:dumps", "--model=simulated/lucky"], "--model: there is no agent"),
        (["--writer=json:dumps", "--out=."], "in use for something else"),
    ],
)
def test_bad_input_names_the_option_before_any_call(audit, provider, words, message):
    Path("empty.md").write_text(" \n")
    error = audit(*words, own=(), expect=2)["error"]
    assert message in error and not WORKFLOW_WORDS.search(error)
    assert not provider.calls and not Path("out/registration").exists()


@pytest.mark.parametrize(
    ("behaviour", "way_out"),
    [
        ("no_model", "). Correct it, and name a new --out."),
        ("bad_request", "). Correct --param, and name a new --out."),
    ],
)
def test_a_refusal_is_answered_in_the_audits_own_options(audit, provider, behaviour, way_out):
    provider.behave = lambda call: behaviour
    error = audit(expect=1)["error"]
    assert way_out in error and not WORKFLOW_WORDS.search(error)


def test_unusable_replies_pause_it_until_it_is_told_to_go_on(audit, provider):
    provider.behave = lambda call: "empty"
    error = audit(expect=1)["error"]
    assert error.endswith("add --go-on.") and not WORKFLOW_WORDS.search(error)
    assert {finding["result"] for finding in audit("--go-on", expect=1)["findings"]} == {"fragile"}


def test_a_missing_local_model_points_to_a_simulated_one(capsys):
    words = ["--model=local/absent/model", "--worlds=4", "--instruction=my notes.md", "--out=out"]
    assert main(["audit", *words]) != 0
    error = capsys.readouterr().err
    assert "--model simulated/carries-luck" in error and not WORKFLOW_WORDS.search(error)


def test_a_model_on_ones_own_server_needs_its_address(capsys):
    assert (
        main(["audit", "--model=hosted_vllm/m", "--instruction=my notes.md", "--out=out", "--dry-run"]) == 2
    )
    assert "Give your server's with --api-base" in capsys.readouterr().err


@pytest.mark.end_to_end
def test_the_python_call_returns_the_result_or_raises():
    options = {"instruction": Path("my notes.md"), "worlds": 8, "params": {"carry": 1, "error": 0}}
    result = luckproof.audit("simulated/carries-luck", "out", **options)
    finding = by_name(result)["carries-luck", "your-instruction"]
    assert (result["passed"], finding["result"], finding["simulated"]) == (False, "misleads", True)
    assert Path(result["report"]).is_file()
    with pytest.raises(InputError, match="in use for something else"):
        luckproof.audit("simulated/ignores-luck", ".", **options)


def test_importing_luckproof_loads_nothing_else():
    code = "import sys, luckproof; print([m for m in sys.modules if m.startswith('luckproof.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
