"""An audit or a pilot speaks only of the code and the server that it has seen."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from audited import learning_text, runner
from stand_ins.provider import Provider

from luckproof.cli import main

WRITER = """
import json, pathlib, subprocess, tempfile, time

def write(run):
    import rules  # Only when it is called.
    with open("own.log", "a") as log:
        log.write("x")
    pathlib.Path("scratch").write_text(str(time.time()))
    pathlib.Path("scratch").read_text()
    with tempfile.TemporaryDirectory() as scratch:
        pathlib.Path(scratch, "note").write_text(run["tool"])
    subprocess.run("echo $$ > from-a-program", shell=True)
    pathlib.Path("from-a-program").read_text()
    other = next(tool for tool in run["tools"] if tool != run["tool"])
    blamed = rules.BLAMED + pathlib.Path("blamed.txt").read_text()
    is_gone = "for good" in run["error"]
    return f"Start with {other}." if is_gone or (run["error"] and blamed) else "CHANGE NOTHING"

def read(turn):
    return turn["tools"][len(pathlib.Path("blamed.txt").read_text()) % 2]
"""
EDITS = {"rules.py": "BLAMED = 'every failure'", "blamed.txt": "every failure"}
CODE = ("--writer=mine:write", "--processes=1", "--only-mine")


@pytest.fixture
def audit(provider, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(WRITER)
    Path("rules.py").write_text("BLAMED = ''")
    Path("blamed.txt").write_text("")
    provider.text = learning_text
    return runner(provider, capsys, monkeypatch, own=CODE)


def journals(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("journal/*/*")}


def stop_half_way(audit, provider):
    provider.behave = lambda call: "ok" if call.serial < 10 else "quota"
    assert "error" in audit(expect=1)
    provider.behave = lambda call: "ok"


@pytest.mark.parametrize("change", ["an imported module", "the weights"])
def test_a_pass_is_not_given_again_for_what_has_changed(audit, provider, change):
    assert audit("--margin=0.25", worlds=16, expect=0)["passed"]
    first = journals("out")
    if change == "the weights":
        provider.text = lambda call: "FIRST TOOL: none of them"
    else:
        Path("rules.py").write_text(EDITS["rules.py"])
    result = audit("--margin=0.25", "--go-on", worlds=16, expect=1)
    assert result["findings"][0]["result"] == ("fragile" if change == "the weights" else "misleads")
    assert "out/earlier/1" in result["notes"][0] and journals("out/earlier/1") == first
    assert main(["verify", "out/earlier/1"]) == main(["verify", "out"]) == 0
    assert main(["compare", "out/earlier/1", "out"]) == 0


@pytest.mark.parametrize("file", EDITS)
def test_a_half_done_audit_does_not_go_on_with_other_code(audit, provider, file):
    stop_half_way(audit, provider)
    first = journals("out")
    Path(file).write_text(EDITS[file])
    result = audit(expect=1)
    assert f"since {file} changed" in result["notes"][0] and journals("out/earlier/1") == first
    assert result["findings"][0]["harm"]["estimate"] == 1


def test_nor_where_the_same_name_now_imports_another_package(audit, provider, monkeypatch):
    Path("mine.py").write_text(f"import package\n{WRITER}")
    for version in "12":
        Path(version).mkdir()
        Path(version, "package.py").write_text(f"VERSION = {version}")
    monkeypatch.setenv("PYTHONPATH", "1", prepend=":")
    stop_half_way(audit, provider)
    monkeypatch.setenv("PYTHONPATH", "2", prepend=":")
    assert "since 2/package.py" in audit(expect=1)["notes"][0]


@pytest.mark.parametrize(
    ("variable", "is_new"),
    [("WARY", True), ("OPENAI_BASE_URL", True), ("MY_KEY_ID", False), ("UNREAD", False), ("TERM", False)],
)
def test_nor_where_a_variable_that_bears_on_it_has_changed(audit, provider, monkeypatch, variable, is_new):
    Path("rules.py").write_text("import os\nBLAMED, TERM = os.getenv('WARY', ''), os.getenv('MY_KEY_ID')")
    monkeypatch.setenv("DATABASE_URL", "no business of the audit")
    stop_half_way(audit, provider)
    assert "DATABASE_URL" not in Path("out/work/surroundings-1/marks.json").read_text()
    monkeypatch.setenv(variable, provider.url)
    result = audit(expect=1)
    assert (f"since the variable {variable} changed" in result["notes"][0]) == is_new
    assert result["findings"][0]["harm"]["estimate"] == (variable == "WARY")
    assert not Path("out/work/surroundings-1/marks.json").exists()


def test_nor_under_another_limit_for_the_dead_tool(audit, provider):
    stop_half_way(audit, provider)
    assert "other options (--max-dead-calls)" in audit("--max-dead-calls=0.9", expect=2)["error"]


def test_it_goes_on_after_its_codes_own_writing_and_other_edits(audit, provider):
    stop_half_way(audit, provider)
    Path("unrelated.py").write_text("A = 1")
    Path("mine.py").write_text(WRITER)
    assert "It goes on from the audit" in audit(expect=1)["notes"][0]
    assert not Path("out/earlier").exists() and len(Path("own.log").read_text()) == 4 * 5


@pytest.mark.parametrize("is_same", [True, False])
def test_one_of_release_3_goes_by_the_hash_that_it_kept(audit, provider, is_same):
    stop_half_way(audit, provider)
    shutil.rmtree("out/work/seen-1")
    source = hashlib.sha256((WRITER if is_same else "").encode()).hexdigest()
    Path("out/writer.json").write_text(json.dumps({"source_sha256": source, "earlier_entries": 0}))
    audit(expect=1)
    assert Path("out/earlier").exists() is not is_same


def test_code_that_changes_under_way_gets_no_verdict(audit, provider, monkeypatch):
    from luckproof.pipeline import runner as steps

    def edit_before_the_decisions(experiment, stage, shards, jobs_of=steps.jobs_of):
        if stage == "decisions":
            Path("mine.py").write_text(f"{WRITER}\n# Edited.")
        return jobs_of(experiment, stage, shards)

    monkeypatch.setattr(steps, "jobs_of", edit_before_the_decisions)
    assert "mine.py was changed while the audit ran" in audit("--reader=mine:read", expect=1)["error"]
    assert "findings" in audit("--reader=mine:read", expect=1)


def test_a_move_that_was_cut_short_is_completed(audit):
    audit(expect=1)
    first = journals("out")
    Path("out/earlier/.moving").mkdir(parents=True)
    Path("out/registration").rename("out/earlier/.moving/registration")
    audit(expect=1)
    assert journals("out/earlier/1") == first and main(["verify", "out/earlier/1"]) == 0


@pytest.mark.parametrize("answered", [0, 10, 1000])
def test_another_server_answers_every_call_of_its_audit(audit, provider, monkeypatch, capsys, answered):
    Path("mine.md").write_text("Reflect.")
    words = "audit --model=hosted_vllm/lab --api-base-env=LAB --instruction=mine.md --only-mine --worlds=4"
    monkeypatch.setattr("luckproof.pipeline.results.write_page", lambda *_: None)
    provider.behave = lambda call: "ok" if call.serial < answered else "quota"
    with Provider() as other:
        for server in (provider, other):
            monkeypatch.setenv("LAB", f"{server.url}/v1")
            main([*words.split(), "--out=out"])
    assert len(other.calls) == 4 * 15 and Path("out/earlier").exists() == bool(answered)


def test_a_pilot_is_made_anew_once_finished_or_on_another_server(study, provider):
    protocol = {
        "study": "factorial",
        "worlds": {"generate": "two-tools", "count": 4},
        "factors": {"anchor": ["low", "high"]},
        "stages": [
            {
                "name": "guesses",
                "cross": ["anchor"],
                "messages": [{"user": "More than {{ anchor }}?"}],
                "answers": {"said": {"text": "whole"}},
                "measures": {"long": {"value": "said|length > 9"}},
            }
        ],
        "plan": {
            "question": "Does it anchor?",
            "margin": 0.1,
            "contrasts": [{"name": "c", "plus": [{"anchor": "high"}], "minus": [{"anchor": "low"}]}],
        },
        "endpoints": [{"id": "lab", "model": "hosted_vllm/lab", "api_base_env": "LAB"}],
    }
    (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol))
    provider.behave = lambda call: "ok" if call.serial < 3 else "quota"
    study.run("pilot", env={"LAB": f"{provider.url}/v1"}, expect=1)
    with Provider() as other:
        study.run("pilot", env={"LAB": f"{other.url}/v1"})
        assert len(other.calls) == 8
        said = study.snakemake("pilot", env={"LAB": f"{other.url}/v1"})
        assert [call.prompt for call in other.calls[8:]] == ["Reply with the word OK."]  # Who answers now?
        assert "8 of 8 replies were reused" in said
    pilots = sorted(study.root.glob("records/mine/pilot-*"))
    assert [(pilot / "report.html").exists() for pilot in pilots] == [False, True, True]
    assert f"{pilots[2].name}/report.html" in said
