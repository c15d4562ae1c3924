"""The page calls what it counts by its name, and an import's first screen stays short."""

import stat
from dataclasses import replace

import pytest
from analysed import play

from luckproof.cli import main
from luckproof.records.journal import JournalWriter, work_path
from luckproof.records.tally import Tally
from luckproof.report import flow
from luckproof.report.first_screen import MOST_WORDS, word_count
from luckproof.report.paper import methods

SCORES = "id,arm,score\n" + "".join(f"{n},{arm},{int(n % 3 > 0)}\n" for n in range(12) for arm in "ab")


@pytest.fixture(scope="module")
def with_tally():
    found = play({"a": {"carry": 0.5, "error": 0}}, worlds=4).found

    def changed(tally):
        endpoints = [replace(endpoint, tally=tally) for endpoint in found.facts.endpoints]
        return replace(found, facts=replace(found.facts, endpoints=endpoints))

    return changed


def calls_row(found):
    table = flow.call_table(found)
    return dict(zip(table.header, table.rows[0], strict=True))


def test_sessions_are_not_called_calls_and_their_model_calls_are_counted(with_tally):
    found = with_tally(Tally(answered=6, attempts=6, to_commands=6, inner=31))
    steps = {name: count for count, name, _ in flow.steps(found)}
    assert "sessions planned" in steps and steps["model calls within them"] == 31
    assert "Sessions planned" in calls_row(found) and calls_row(found)["Model calls within them"] == "31"
    assert "planned sessions, 6 were answered" in methods(found)["This run"]
    plain = with_tally(Tally(answered=6, attempts=6))
    assert flow.steps(plain)[0][1] == "calls planned" and "Model calls within them" not in calls_row(plain)


def test_a_session_that_the_run_ended_is_no_failed_attempt(with_tally, tmp_path):
    journal = JournalWriter(tmp_path / "journal/jobs/a.0.jsonl", {})
    for kind in ("interrupted", "interrupted", "transient"):
        journal.append("intent", call="0/x", request={"session": {}})
        journal.append("fault", {"message": "a password"}, call="0/x", fault={"kind": kind})
    journal.close()
    assert calls_row(with_tally(journal.tally))["Failed attempts"] == "1"
    assert stat.S_IMODE(work_path(journal.path, "private").stat().st_mode) == 0o600


def analysed(folder, capsys, *options):
    words = [str(folder / "in"), "--world", "id", "--measure", "score", "--out", str(folder / "out")]
    assert main(["analyse", *words, *options]) == 0
    return capsys.readouterr().out


def test_a_lone_run_is_said_to_have_nothing_to_compare(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/scores.csv").write_text("id,score\n" + "".join(f"{n},{n % 2}\n" for n in range(12)))
    said = analysed(tmp_path, capsys)
    assert "nothing is compared" in said and "50.0%" in said and "hypothesis" not in said


def test_a_long_account_of_files_is_cut_on_the_first_screen_and_whole_below(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/scores.csv").write_text(SCORES)
    for number in range(10):
        (tmp_path / f"in/{'notes of a day ' * 4}{number}.csv").write_text("a,b\n1,2\n")
    said = analysed(tmp_path, capsys, "--factor", "arm")
    assert word_count(said) <= MOST_WORDS
    assert "Of 24 rows: 24 used." in said and "more on what was read or left out" in said
    assert (tmp_path / "out/report.html").read_text().partition('id="account"')[2].count("Left out:") >= 10
