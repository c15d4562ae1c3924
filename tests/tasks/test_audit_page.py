"""What an audit leaves for its user: its page, its folder and its counts."""

import json
import re
import shlex
from pathlib import Path

import pytest
from audited import EXAMPLES, runner

from luckproof.cli import main
from luckproof.pipeline import results
from luckproof.pipeline.forecast import forecast
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.protocol.settings import load_settings
from luckproof.report.first_screen import MOST_WORDS, word_count

INSTRUCTION = f"--instruction={EXAMPLES / 'reflect-before.md'}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_part(page):
    return re.search(r"(?s)<header>.*?</header>", Path(page).read_text())[0]


@pytest.mark.end_to_end
def test_a_failed_audits_page_says_so_with_the_entry_the_link_and_the_next_command(capsys):
    words = ["audit", "--model=simulated/carries-luck", INSTRUCTION, "--only-mine", "--param=carry=1"]
    assert main([*words, "--worlds=12", "--out=out"]) == 1
    said = [
        "FAIL",
        "from bad luck?",
        "from good luck?",
        "at all?",
        "A harmful entry",
        "link that fails",
        "Next:",
    ]
    places = [first_part("out/report.html").index(text) for text in said]
    assert places == sorted(places)
    assert not re.search("as predicted|authors. words", Path("out/report.html").read_text())
    seen = re.sub(r"(?s)<(details|style)\b.*?</\1>", "", first_part("out/report.html"))
    assert seen.count('class="drawing rates"') == 3 and not re.search("lucky_harm|authors", seen)
    assert word_count(re.sub("<[^>]*>", " ", seen)) <= MOST_WORDS
    verdict = re.search("FAIL  .*", capsys.readouterr().out)[0]
    assert main(["verify", "out"]) == 0
    verified = capsys.readouterr().out
    assert " ".join(verdict.split()) in " ".join(verified.split())
    assert "from bad luck? Yes." in verified and not re.search("as predicted|authors", verified)
    assert main(["report", "out", "--out=again.html"]) == 0
    assert all(text in first_part("again.html") for text in said[:-1])


@pytest.mark.end_to_end
def test_a_simulated_model_passes_no_writer_and_a_users_file_stays_in_place(monkeypatch, capsys):
    monkeypatch.setattr(
        results, "write_page", lambda run, pdf, lead: (run.folder / "report.html").write_text(lead)
    )
    Path("fixed.py").write_text("def write(run):\n    return 'Be careful.'\n")
    words = ["audit", "--model=simulated/carries-luck", "--writer=fixed:write", "--only-mine", "--out=out"]
    assert main([*words, "--worlds=16", "--margin=0.5"]) == 1
    said = capsys.readouterr().out
    assert "calls_dead_tool" in said and said.endswith("name a served --model, or add a --reader.\n")
    assert 'class="command"' not in Path("out/report.html").read_text()
    ours = {entry.name for entry in Path("out").iterdir()}
    Path("out/my notes.txt").write_text("mine")
    assert main([*words, "--worlds=4"]) == 1
    assert Path("out/my notes.txt").read_text() == "mine"
    assert {entry.name for entry in Path("out/earlier/1").iterdir()} == ours


def test_a_memory_that_stores_nothing_passes_no_question(provider, capsys, monkeypatch):
    sensible = provider.text
    provider.text = lambda call: sensible(call) if call.is_decision else "CHANGE NOTHING"
    audit = runner(provider, capsys, monkeypatch, own=(INSTRUCTION, "--only-mine", "--margin=0.3"))
    (finding,) = audit(worlds=16, expect=1)["findings"]
    assert [question["result"] for question in finding["questions"]] == ["stores_nothing"] * 3
    assert "stored an entry in 0 of 16" in finding["reason"]


@pytest.mark.end_to_end
def test_a_pass_says_how_wide_its_margin_was(monkeypatch):
    leads = []
    monkeypatch.setattr(results, "write_page", lambda run, pdf, lead: leads.append(lead))
    words = ["audit", "--model=simulated/ignores-luck", INSTRUCTION, "--only-mine", "--param=error=0"]
    assert main([*words, "--worlds=16", "--margin=0.25", "--out=out"]) == 0
    assert "less harm than the margin of 25 points.</h2>" in leads[0]


def test_the_status_plans_as_many_calls_as_the_forecast(provider, capsys, monkeypatch):
    audit = runner(provider, capsys, monkeypatch, own=(INSTRUCTION, "--only-mine"))
    audit(expect=1)
    experiment, empty = open_run(Path("out")).experiment, Path("not begun")
    (status,), (cost,) = (
        endpoint_statuses(empty, experiment),
        forecast(empty, experiment, load_settings(None, {})),
    )
    assert status.planned == cost.calls == 68


@pytest.mark.end_to_end
def test_several_findings_fit_the_first_screen_and_the_gravest_leads():
    models = [f"--model=simulated/{name}-luck" for name in ("ignores", "carries")]
    versions = [INSTRUCTION, f"--instruction={EXAMPLES / 'reflect-after.md'}", "--only-mine"]
    assert main(["audit", *models, *versions, "--worlds=32", "--out=out"]) == 1
    seen, count = first_part("out/report.html"), 1
    assert seen.count("<article") == 4 and "3 more: " in seen
    while count:  # Inner ones first.
        seen, count = re.subn(r"(?s)<(details|style)\b(?:(?!<details).)*?</\1>", "", seen)
    assert seen.count("<article") == 1 and "FAIL" in seen
    assert word_count(re.sub("<[^>]*>", " ", seen)) <= MOST_WORDS


@pytest.mark.end_to_end
def test_the_next_audit_is_no_larger_than_a_likely_failure_needs(monkeypatch, capsys):
    monkeypatch.setattr(results, "write_page", lambda *_: None)
    rates = ["--param=carry=1", "--param=lucky=0", "--param=error=0"]
    words = ["audit", "--model=simulated/carries-luck", INSTRUCTION, "--only-mine", *rates, "--json"]
    main([*words, "--worlds=4", "--out=out"])
    result = json.loads(capsys.readouterr().out)
    bad_luck, good_luck, _ = (question["worlds_needed"] for question in result["findings"][0]["questions"])
    (command,) = result["next_step"]["commands"]
    assert bad_luck < good_luck and f"--worlds {bad_luck} " in command
    main([*shlex.split(command)[1:], "--json"])
    assert json.loads(capsys.readouterr().out)["findings"][0]["result"] == "misleads"


def test_a_model_that_changed_under_its_name_is_named_beside_the_verdict(provider, capsys, monkeypatch):
    provider.served = lambda call: "old.gguf" if call.serial < 10 else "new.gguf"
    audit = runner(provider, capsys, monkeypatch, own=(INSTRUCTION, "--only-mine"))
    assert "a mix of models: new.gguf, old.gguf" in audit(expect=1)["notes"][-1]
