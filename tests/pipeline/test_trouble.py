"""Trouble in mid-run: missing replies, poison prompts, outages, timeouts and a journal that is replaced."""

import json
import os
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from forging import rewrite_journal
from stand_ins.provider import USAGE
from study_folder import StudyFolder

from luckproof.cli import main
from luckproof.endpoints.caller import PausedError
from luckproof.errors import RecordError, UnfinishedError
from luckproof.pipeline.playing import OpenCallsError
from luckproof.pipeline.runs.replay import Replay
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.protocol.calls import Key
from luckproof.records.registration.manifest import check_given_up
from luckproof.records.run_journals import RunJournals
from luckproof.records.tally import Repeats

PRICES = {"lab": {"input": 1000, "output": 1000}}
HALF_DONE = Path(__file__).parents[1] / "half_done/study-1.zip"
LESSONS = "journal/lessons/lab.0.jsonl"


def status_of(study):
    return endpoint_statuses(study.records, study.freeze().experiment)[0]


def poison(provider, *serials, behaviour="500"):
    """The prompts of these requests fail from then on."""
    prompts = set()

    def behave(call):
        if call.serial in serials:
            prompts.add(call.prompt)
        return behaviour if call.prompt in prompts else "ok"

    provider.behave = behave


def finish(study):
    for stage in ("lessons", "decisions"):
        study.job(stage, "lab")
    return Replay.of(open_run(study.records), RunJournals(study.records)).tables()


def test_missing_replies_in_mid_run_pause_and_the_same_command_goes_on(study, provider):
    study.configure(concurrency=1)
    study.write_protocol([provider.endpoint()], worlds=28)
    provider.behave = lambda call: "ok" if call.serial < 105 else "cut_off"
    # Seven of them are lessons, so the count goes on across stages.
    with pytest.raises(PausedError, match=r"21 of its last 100.*the same command goes on"):
        study.play()
    assert (len(provider.calls), status_of(study).state) == (126, "paused")
    with pytest.raises(PausedError, match="21 of its last 21"):
        study.play()
    provider.behave = lambda call: "cut_off" if call.serial % 5 == 0 else "ok"  # Exactly 20 in 100.
    study.play()


@pytest.mark.parametrize("behaviour", ["500", "bad_request"])
def test_a_poison_prompt_is_named_and_can_be_given_up(study, provider, monkeypatch, capsys, behaviour):
    monkeypatch.chdir(study.root)
    study.configure(concurrency=1, retries=1)
    study.write_protocol([provider.endpoint()])
    study.job("lessons", "lab")
    assert main(["amend", "--reason", "Early.", "--give-up", "lab"]) == 2
    assert "none of its open calls" in capsys.readouterr().err
    poison(provider, 20, behaviour=behaviour)
    with pytest.raises(OpenCallsError, match="--give-up lab") as stopped:
        study.play()
    (call,) = RunJournals(study.records).used_up("lab")
    assert call in str(stopped.value) and call in status_of(study).notes()[0]
    assert len(study.entries("outcome")) == 79

    assert main(["amend", "--reason", "It always fails.", "--give-up", "lab", "--dry-run"]) == 0
    assert call in capsys.readouterr().out and len(open_run(study.records).manifests) == 1
    for _ in range(2):  # The same command again changes nothing.
        assert main(["amend", "--reason", "It always fails.", "--give-up", "lab"]) == 0
    capsys.readouterr()
    assert main(["status"]) == 1 and "lab: waiting" in capsys.readouterr().out
    run, sent = open_run(study.records), len(provider.calls)
    assert (run.given_up, len(run.manifests)) == ([call], 2)
    missing = [(row["call"], row["status"]) for row in finish(study)["decisions"] if row["worse"] is None]
    assert missing == [(call, "given_up")]
    assert len(provider.calls) == sent and status_of(study).finished
    check_given_up(run.manifests, RunJournals(study.records))


def test_only_a_call_that_used_up_its_retries_can_stand_as_given_up(study, provider, monkeypatch):
    monkeypatch.chdir(study.root)
    study.configure(retries=0)
    study.write_protocol([provider.endpoint()])
    poison(provider, 3)
    with pytest.raises(OpenCallsError):
        study.play()
    assert main(["amend", "--reason", "It always fails.", "--give-up", "lab"]) == 0
    first, last = open_run(study.records).manifests
    answered = f"lessons/lab/{study.entries('outcome')[0]['call']}"
    for fields, cause in [
        ({"given_up": [answered]}, "it has a reply"),
        ({"given_up": ["decisions/lab/0/good/failure/own/1"]}, "does not show that it used up"),
        ({"given_up": ["nonsense"]}, "names no call"),
        ({"heads": {"lessons/lab.0.jsonl": {"lines": 2}}}, "tried after that"),
    ]:
        with pytest.raises(RecordError, match=cause):
            check_given_up([first, replace(last, fields=last.fields | fields)], RunJournals(study.records))


def test_a_denied_prompt_can_be_given_up_only_once_others_were_answered(study, provider):
    study.configure(concurrency=1)
    study.write_protocol([provider.endpoint()])
    poison(provider, 3, behaviour="account_blocked")
    for error, closable in ((UnfinishedError, 0), (OpenCallsError, 1)):
        with pytest.raises(error):
            study.play()
        assert len(RunJournals(study.records).used_up("lab")) == closable


def test_an_empty_account_is_no_reason_to_give_a_call_up(study, provider):
    provider.behave = lambda call: "quota" if call.serial > 3 else "ok"
    study.write_protocol([provider.endpoint()])
    with pytest.raises(UnfinishedError, match="Top it up"):
        study.play()
    assert RunJournals(study.records).used_up("lab") == []


def test_later_stages_go_on_around_a_poison_prompt(study, provider, monkeypatch, capsys):
    monkeypatch.chdir(study.root)
    study.configure(retries=1)
    study.write_protocol([provider.endpoint()])
    poison(provider, 0)
    step = ["step", "calls", "--folder", str(study.freeze().folder), "--endpoint", "lab", "--name"]
    assert [main([*step, stage]) for stage in ("lessons", "decisions")] == [0, 1]
    (call,) = RunJournals(study.records).used_up("lab")
    assert call in capsys.readouterr().err and len(study.entries("outcome")) == 15 + 62
    assert main(["amend", "--reason", "It always fails.", "--give-up", "lab"]) == 0
    statuses = [row["status"] for row in finish(study)["decisions"] if row["worse"] is None]
    assert statuses == ["lesson_given_up"] * 2


@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_outage_stops_the_endpoint_soon_and_leaves_nothing_missing(study, provider, concurrency):
    study.configure(concurrency=concurrency, retries=2)
    study.write_protocol([provider.endpoint()], worlds=8)
    provider.behave = lambda call: "503" if call.serial >= 40 else "ok"
    with pytest.raises(UnfinishedError, match=r"calls in a row got no reply.*when the provider is back"):
        study.play()
    assert len({entry["call"] for entry in study.entries("fault")}) <= 2 * concurrency + 2
    provider.behave = lambda call: "ok"
    assert {row["status"] for row in study.play()["decisions"]} == {"ok"}


def test_a_row_of_poison_prompts_cannot_stop_the_others_twice(study, provider):
    study.configure(concurrency=1, retries=0)
    study.write_protocol([provider.endpoint()])
    poison(provider, 0, 1, 2)
    with pytest.raises(UnfinishedError, match="3 calls in a row"):
        study.play()
    with pytest.raises(OpenCallsError, match="3 calls have used up"):
        study.play()
    assert len(study.entries("outcome")) == 13


def test_a_slow_call_is_tried_twice_and_its_possible_cost_is_shown(study, provider):
    provider.delay = 60
    study.configure(concurrency=1, timeout_s=0.05, prices=PRICES, budget_usd=100)
    study.write_protocol([provider.endpoint()])
    with pytest.raises(UnfinishedError, match=r"slower than the timeout \(0.05 s\)"):
        study.play()
    faults = study.entries("fault")
    assert len(faults) == 3 * 2
    possible = sum(sum(fault["most_tokens"]) for fault in faults) / 1000
    assert status_of(study).tally.spend == f"$0.00 + up to ${possible:,.2f}"

    provider.delay = 0
    study.configure(prices=PRICES)
    tables = study.play()
    assert status_of(study).tally.spend == f"${80 * sum(USAGE) / 1000:.2f} + up to ${possible:,.2f}"
    journals = RunJournals(study.records)
    slow = journals.repeated()
    assert slow == {f"lessons/lab/{fault['call']}": Repeats(2, True) for fault in faults}
    without = replace(Replay.of(open_run(study.records), journals), timed_out=slow).tables()
    assert {row["call"] for row in without["lessons"] if row["status"] == "timed_out"} == set(slow)
    changed = [new for old, new in zip(tables["decisions"], without["decisions"], strict=True) if old != new]
    assert [row["status"] for row in changed] == ["lesson_timed_out"] * 6


@pytest.mark.parametrize(
    ("message", "timed_out"),
    [("no complete answer came (TimeoutError)", True), ("cannot connect (ConnectionTimeoutError)", False)],
)
def test_a_timeout_of_release_1_is_known_by_its_message(study, provider, message, timed_out):
    provider.behave = lambda call: "500" if call.serial == 0 else "ok"
    study.write_protocol([provider.endpoint()])
    study.job("lessons", "lab")

    def reword(entries):
        next(entry for entry in entries if entry["type"] == "fault")["fault"]["message"] = message

    rewrite_journal(study.records / LESSONS, reword)
    ((call, repeats),) = RunJournals(study.records).repeated().items()
    assert (Key.parse(call).stage, repeats) == ("lessons", Repeats(1, timed_out))


def test_attempts_that_never_left_cost_nothing(study, provider):
    study.configure(retries=0, prices=PRICES, budget_usd=100)
    with type(provider)() as gone:
        study.write_protocol([gone.endpoint()])
    with pytest.raises(UnfinishedError, match="cannot connect"):
        study.play()
    assert status_of(study).tally.spend == "$0.00"


def at_request(provider, serial, action):
    def behave(call):
        if call.serial == serial:
            action()
        return "ok"

    provider.behave = behave


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_journal_that_is_replaced_in_mid_run_loses_nothing(study, provider, comes_back):
    study.configure(concurrency=2)
    study.write_protocol([provider.endpoint()])
    path = study.records / LESSONS

    def stash():
        content = path.read_bytes()
        path.unlink()
        if comes_back:
            path.write_bytes(content)

    at_request(provider, 5, stash)
    with pytest.raises(UnfinishedError, match="was replaced"):
        study.play()
    assert len(provider.calls) <= 7
    assert status_of(study).state == "stopped"
    study.play()
    assert len(provider.calls) == len(study.entries("outcome")) == 80


def test_a_journal_that_is_overwritten_in_mid_run_is_not_damaged(study, provider):
    study.configure(concurrency=1)
    study.write_protocol([provider.endpoint()])
    path = study.records / LESSONS
    at_request(provider, 5, lambda: os.truncate(path, len(b"".join(path.read_bytes().splitlines(True)[:5]))))
    with pytest.raises(UnfinishedError, match="was replaced"):
        study.play()
    assert len(provider.calls) == 6
    with pytest.raises(RecordError, match="holds 2 of its 5 replies"):
        study.play()


def test_a_journal_that_is_shorter_than_it_was_stops_the_run(study, provider):
    study.write_protocol([provider.endpoint()])
    study.job("lessons", "lab")
    path, note = study.records / LESSONS, study.records / "work/progress/lessons/lab.0.json"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-3]))
    status = status_of(study)
    assert (status.state, status.tally.answered < 16) == ("stopped", True)
    with pytest.raises(RecordError, match=r"shorter than it was.*Restore it") as stopped:
        study.play()
    assert len(provider.calls) == 16 and str(note) in str(stopped.value)
    note.unlink()
    study.play()


def test_a_note_of_release_1_still_counts(tmp_path):
    shutil.unpack_archive(HALF_DONE, tmp_path)
    folder = tmp_path / "records/mine/confirmatory"
    note = json.loads((folder / "work/progress/lessons/lab.0.json").read_text())
    assert "early_missing" in note["tally"]
    (folder / LESSONS).unlink()
    (status,) = endpoint_statuses(folder, open_run(folder).experiment)
    assert f"it held {note['tally']['answered']} replies" in status.notes()[0]


def test_sigterm_stops_the_spending_under_the_snakefile_of_release_1(tmp_path, provider):
    shutil.unpack_archive(HALF_DONE, tmp_path)
    study, stop = StudyFolder(tmp_path, as_it_is=True), tmp_path / "records/mine/confirmatory/work/stop"
    words = ("--cores", "8", "confirmatory", "--config", "protocol=mine", "concurrency=1")

    def terminate():  # The reply is held back until Snakemake has taken the signal.
        run.send_signal(signal.SIGTERM)
        while not stop.exists() and run.poll() is None:
            time.sleep(0.01)

    at_request(provider, 2, terminate)
    before = len(study.entries("outcome"))
    run = study.start("snakemake", *words, env={"LAB_URL": f"{provider.url}/v1"})
    assert "interrupted" in run.communicate(timeout=900)[0]
    assert len(provider.calls) == len(study.entries("outcome")) - before == 3
    assert run.returncode and not stop.exists()
