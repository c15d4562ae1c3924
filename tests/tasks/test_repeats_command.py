"""`luckproof repeats` on many files, with thresholds, and on long logs."""

import gzip
import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from test_repeats import ERROR, FINE, conversation, f, repeats, totals
from test_repeats_formats import FILES, TRACES, USUAL, counts, values

from luckproof.cli import main
from luckproof.tasks.repeats import pairing
from luckproof.tasks.repeats import totals as summary
from luckproof.tasks.repeats.counting import count_repeats
from luckproof.tasks.repeats.pairing import Rules

__all__ = ["repeats"]


@pytest.fixture
def run(capsys):
    def run(*words, expect=0):
        assert main(["repeats", *map(str, words), "--json"]) == expect
        return json.loads(capsys.readouterr().out)

    return run


def test_the_command_gives_a_line_for_each_file_and_one_verdict():
    command = [sys.executable, "-m", "luckproof", "repeats", TRACES, "--max-loops", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout.endswith("EXCEEDED --max-loops 0: found 1, allowed 0.\n")
    assert [Path(line.split("  ")[0]).name for line in done.stdout.split("\n\n")[0].split("\n")[1:]] == FILES


def test_folders_files_and_gzip_add_up(run, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.jsonl.gz").write_bytes(gzip.compress((TRACES / "pi.jsonl").read_bytes()))
    named = shutil.copy(TRACES / "tau2.json", tmp_path / "b.json")
    (tmp_path / "config.json").write_text('{"model": "x"}')
    (tmp_path / "notes.txt").write_text("No trace.")
    (tmp_path / "talk.jsonl").write_text(json.dumps(conversation([])))
    result = run(named, tmp_path, TRACES / "atif.json", "--items", tmp_path / "items")
    assert counts(result) == {key: 3 * n for key, n in USUAL.items()}
    assert [(Path(one["path"]).name, one["total"]["calls"], one["skipped"]) for one in result["files"]] == [
        *(("b.json", 3, False), ("config.json", 0, True), ("talk.jsonl", 0, False)),
        *(("a.jsonl.gz", 3, False), ("atif.json", 3, False)),
    ]
    assert [Path(example["file"]).name for example in result["worst"]] == [
        "b.json",
        "a.jsonl.gz",
        "atif.json",
    ]
    assert len({json.loads(line)["id"] for line in (tmp_path / "items").read_text().splitlines()}) == 3


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot be read"), ("{}", "Claude Code"), ("{", "not JSON")]
)
def test_a_named_file_that_is_not_read_outranks_a_threshold(run, tmp_path, content, cause):
    if content:
        (tmp_path / "x").write_text(content)
    result = run(tmp_path / "x", TRACES / "pi.jsonl", "--max-blind", "0", expect=2)
    [bad] = result["bad_lines"]["first"]
    assert counts(result) == USUAL and bad["file"] == str(tmp_path / "x") and cause in bad["cause"]


def test_a_folder_without_traces_is_bad_input(run, tmp_path):
    assert "no file in this folder" in run(tmp_path, expect=2)["error"]
    (tmp_path / "config.json").write_text("{}")
    assert "none of its files is in a known format" in run(tmp_path, expect=2)["error"]


def test_a_folder_of_events_is_one_conversation(run, tmp_path):
    (tmp_path / "events").mkdir()
    for number, event in enumerate(values("openhands-events.json")[0], 6):
        (tmp_path / f"events/{number}.json").write_text(json.dumps(event, indent=1))
    result = run(tmp_path)
    assert counts(result) == USUAL and len(result["files"]) == 1 and not result["notes"]


@pytest.mark.parametrize(
    ("option", "limit", "code"),
    [
        *(("--max-blind", "3", 0), ("--max-blind", "2", 1), ("--max-blind", "50%", 0)),
        *(("--max-blind", "49.9%", 1), ("--max-loops", "1", 0), ("--max-loops", "0", 1)),
        *(("--max-loops", "100%", 0), ("--max-loops", "99%", 1)),
        *(("--max-blind", bad, 2) for bad in ("0.05", "101%", "", "many")),
    ],
)
def test_a_threshold_at_its_boundary(run, option, limit, code):
    result = run(TRACES / "think-hides-loop.jsonl", option, limit, expect=code)
    assert option in result["error"] if code == 2 else result["thresholds"][0]["exceeded"] == code


def test_a_tool_that_changes_nothing_hides_no_loop(repeats):
    def looping(tool):
        return [conversation([[f(ERROR)], [(tool, {}, FINE)]] * 3)]

    assert [totals(looping(tool)[0])["loops"] for tool in ("TodoWrite", "mcp__x__think", "Note")] == [1, 1, 0]
    assert repeats(looping("Note"), "--inert-tool", "x", "--inert-tool", "note")["total"]["loops"] == 1
    assert (
        "--inert-tool nose names no tool"
        in repeats(looping("Note"), "--inert-tool", "nose", as_json=False)[0]
    )


def test_a_declined_repeat_neither_fails_nor_mends_the_call():
    found = totals(conversation([[f(ERROR)], [f("[Request interrupted by user for tool use]")], [f(ERROR)]]))
    assert [found[name] for name in ("failed", "repeats_unanswered", "repeats_after_change")] == [2, 1, 1]


def test_a_result_is_awaited_for_a_limited_number_of_calls(monkeypatch):
    monkeypatch.setattr(pairing, "MOST_WAITING", 3)
    assert [totals(conversation([[f(FINE)] * n]))["results"] for n in (3, 4)] == [3, 3]


def test_one_session_of_ten_times_the_length_takes_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(pairing, "MOST_WAITING", 20)
    monkeypatch.setattr(summary, "REMEMBERED", 20)
    lines = [json.dumps(line | {"uuid": "u#"}) for line in values("claude-code.jsonl")]
    text = "\n".join(lines).replace("E1", "E#").replace('"c', '"#c').replace('"#content', '"content') + "\n"
    peaks = []
    for rounds in (40, 40, 400):
        with (tmp_path / "t").open("w") as file:
            file.write(lines[2] + "\n")  # A call that is never answered.
            file.writelines(text.replace("#", str(number)) for number in range(rounds))
        tracemalloc.start()
        result = count_repeats([tmp_path / "t"], Rules(), None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result["total"]["results"] == 3 * rounds
    assert peaks[2] < 1.5 * peaks[1]


def test_a_log_that_mixes_too_many_conversations_passes_no_threshold(run, tmp_path):
    def log(conversations):
        """Sorted by step, as agents that run side by side leave it."""
        call = {"tool": "book", "arguments": {}, "result": "It is taken.", "failed": True}
        lines = [json.dumps({"conversation": number} | call) for number in range(conversations)] * 3
        (tmp_path / "log.jsonl").write_text("\n".join(lines))
        return tmp_path / "log.jsonl"

    assert run(log(500), "--max-blind", 0, expect=1)["total"]["repeats_blind"] == 1000
    (bad,) = run(log(501), "--max-blind", 0, expect=2)["bad_lines"]["first"]
    assert "more than 500 conversations" in bad["cause"]


def test_copies_from_far_back_and_the_same_names_in_another_file_split_no_conversation(run, tmp_path):
    attributes = {"gen_ai.tool.name": "book", "gen_ai.tool.call.result": "Booked."}
    spans = [json.dumps({"trace_id": n, "span_id": "s", "attributes": attributes}) for n in range(501)]
    (tmp_path / "a.jsonl").write_text("\n".join(spans * 2))
    (tmp_path / "b.jsonl").write_text(spans[0].replace('"s"', '"t"'))
    assert run(tmp_path)["total"]["calls"] == 502
