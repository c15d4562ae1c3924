"""Whatever is amended after replies, the registered result stays the confirmatory one."""

import json
import re
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest
from accounts import account_on, in_full
from golden.make import finish
from small_record import CARRIER, PROTOCOL, SETTINGS, amend_and_finish, edit, finished, frozen
from study_folder import DECISION_PROMPT, panel_line, simulated

import luckproof
from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.results import SINCE_VERSION_4
from luckproof.cli import main
from luckproof.designs.simulation import PRESETS
from luckproof.errors import UnfinishedError
from luckproof.pipeline.amending.differences import forewarning
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.results import read_results, write_page
from luckproof.pipeline.runs.replay import Replay
from luckproof.pipeline.verifying.record import verified, verify
from luckproof.pipeline.worker import Job, run_job
from luckproof.records.run_journals import RunJournals
from luckproof.records.tally import Repeats

PLAN, PANEL = "analysis/p.yaml", "protocol/p.yaml"
OTHER_CELL = (PLAN, "plus: [{memory: own}]", "plus: [{memory: directive}]")
OLD = panel_line(simulated("old"))
AMENDED = "not confirmatory: “Bad luck” is higher, by"
CHANGES = {
    "changes the cells of bad_luck": OTHER_CELL,
    "changes the margin of the plan from 0.1 to 0.9": (PLAN, "margin: 0.1", "margin: 0.9"),
    "changes the alpha of the plan from 0.05 to 0.4": (PLAN, "alpha: 0.05", "alpha: 0.4"),
    "changes the tier of obeyed from secondary to confirmatory": (PLAN, "secondary", "confirmatory"),
    "drops the contrast bad_luck; adds the contrast luck": (PLAN, "name: bad_luck", "name: luck"),
    "changes the test of bad_luck from above to below": (PLAN, "    says:", "    test: below\n    says:"),
    "changes the rule of inference of the plan": (PLAN, "alpha:", "inference: t-and-betting\nalpha:"),
    "raises the worlds of a from 8 to 16": (PANEL, "count: 8", "count: 16"),
    "adds b to the panel": (PANEL, "endpoints:\n", f"endpoints:\n{CARRIER}"),
}


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    root = tmp_path_factory.mktemp("sealed")
    return root, finished(root)


@pytest.fixture
def root(sealed, tmp_path):
    return shutil.copytree(sealed[0], tmp_path / "copy")


def by_tier(run):
    rows = read_results(run.folder).estimates
    return [r for r in rows if r["tier"] != "amended"], [r for r in rows if r["tier"] == "amended"]


@pytest.mark.parametrize("effect", CHANGES)
def test_a_change_after_the_seal_leaves_every_registered_row_as_it_was(sealed, root, effect):
    path, old, new = CHANGES[effect]
    edit(root / path, old, new)
    warning = forewarning(sealed[1], Replay(working_experiment(root, "p"), RunJournals(sealed[1].folder)))
    assert effect in warning[0] and "registered result stays the confirmatory one" in warning[1]

    run = amend_and_finish(root)
    registered, amended = by_tier(run)
    assert registered == read_results(sealed[1].folder).estimates
    assert amended and all(row["contrast"].startswith("amended:") for row in amended)
    with verified(run.folder) as record:
        assert record.findings.results.estimates == registered
        assert effect in dict(record.strength.aspects())["Amendments"]
        assert not record.strength.meets()["unamended"]


def test_the_amended_result_stands_beside_the_registered_one_everywhere(root, capsys):
    edit(root / OTHER_CELL[0], *OTHER_CELL[1:])
    run = amend_and_finish(root)
    write_page(run)
    assert main(["verify", str(run.folder)]) == 0
    texts = [capsys.readouterr().out, "\n".join(in_full(run)), account_on(run.folder / "report.html")]
    for text in texts:
        assert "Lessons carry bad luck" not in text
        assert text.index("In the tables: 0.000") < text.index(AMENDED)
    for text in (*texts, (run.folder / "paper/methods.md").read_text().replace("\\", "")):
        assert "changes the cells of bad_luck" in text and AMENDED in text
    assert main(["verify", "--json", str(run.folder)]) == 0
    said = json.loads(capsys.readouterr().out)
    found = [(row["tier"], row["estimate"]) for row in said["results"] + said["amended_results"]]
    assert found == [("confirmatory", 0), ("amended", 1)]


def test_a_record_of_estimator_1_keeps_its_files_and_is_still_told_truly(tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        for later in sorted(ESTIMATOR.implementations)[1:]:
            patch.delitem(ESTIMATOR.implementations, later)
        finished(tmp_path)
    edit(tmp_path / OTHER_CELL[0], *OTHER_CELL[1:])
    run = amend_and_finish(tmp_path)
    with pytest.warns(UserWarning, match="amended after its first reply"):
        stored = luckproof.load(run.folder)["estimates"].iloc[0]
    assert (stored["tier"], stored["estimate"]) == ("amended", 1)
    assert read_results(run.folder).estimates[0]["tier"] == "confirmatory"
    assert main(["verify", str(run.folder)]) == 0
    said = capsys.readouterr().out
    assert "estimates.csv calls the results as amended" in said
    assert main(["report", str(run.folder), "--out", str(tmp_path / "page.html")]) == 0
    for text in (said, "\n".join(in_full(run)), account_on(tmp_path / "page.html")):
        assert text.index("In the tables: 0.000") < text.index(AMENDED)

    run = amend_and_finish(tmp_path, upgrade=True)
    first = read_results(run.folder, "registered_").estimates
    assert by_tier(run)[0] == [row | dict.fromkeys(SINCE_VERSION_4) for row in first]
    assert (
        "It changes the rule of inference of the plan from clustered-t to t-and-gaffke; "
        f"takes version {ESTIMATOR.newest} of the estimator in place of 1."
    ) in "\n".join(in_full(run))


def test_a_change_of_words_alone_adds_no_analysis_and_cannot_reword_the_claim(root):
    edit(root / PLAN, "Nothing is settled", "It is proved")
    edit(root / PANEL, "A small study", "A better title")
    run = amend_and_finish(root)
    said = "\n".join(in_full(run))
    assert not by_tier(run)[1] and "Nothing is settled" in said and "It is proved" not in said
    assert "rewords the plan; changes `title` from A small study to A better title" in said


def test_an_amendment_before_any_reply_becomes_the_registration(tmp_path):
    run = frozen(tmp_path)
    edit(tmp_path / OTHER_CELL[0], *OTHER_CELL[1:])
    warning = forewarning(run, Replay(working_experiment(tmp_path, "p"), RunJournals(run.folder)))
    assert "becomes the registered one" in warning[-1]
    run = amend_and_finish(tmp_path)
    assert not by_tier(run)[1]
    edit(tmp_path / PLAN, "plus: [{memory: directive}]", "plus: [{memory: own}]")
    run = amend_and_finish(tmp_path)
    results = read_results(run.folder)
    assert [results.row(name, "pooled")["estimate"] for name in ("bad_luck", "amended:bad_luck")] == [1, 0]
    with verified(run.folder) as record:
        assert record.strength.timestamp.text.startswith("of amendment 1, which was made before any reply")


def half_done(root):
    """`a` has answered everything, and `old` nothing."""
    run = frozen(root, PROTOCOL + OLD)
    for stage in ("lessons", "decisions"):
        run_job(root, run, Job(stage, "a"), SETTINGS)
    return run


SWAPS = {
    "withdraws old; adds b in place of old": (OLD, OLD + CARRIER, ["old"]),
    "old (simulated) was registered as simulated/as-assumed, which never answered": (
        OLD,
        panel_line(simulated("old", carry=1) | {"model": "simulated/another"}),
        [],
    ),
}


@pytest.mark.parametrize("estimator", sorted(ESTIMATOR.implementations)[1:])
@pytest.mark.parametrize("told", SWAPS)
def test_a_model_chosen_after_replies_stands_beside_the_registered_panel(
    tmp_path, monkeypatch, capsys, told, estimator
):
    with monkeypatch.context() as patch:
        for later in [version for version in ESTIMATOR.implementations if version > estimator]:
            patch.delitem(ESTIMATOR.implementations, later)
        half_done(tmp_path)
    monkeypatch.setitem(PRESETS, "another", PRESETS["as-assumed"])
    old, new, withdrawn = SWAPS[told]
    edit(tmp_path / PANEL, old, new)
    run = amend_and_finish(tmp_path, withdrawn)
    write_page(run)
    assert main(["verify", str(run.folder)]) == 0
    said = capsys.readouterr().out
    for text in (said, "\n".join(in_full(run)), account_on(run.folder / "report.html")):
        assert text.index("In the tables: 0.000") < text.index("not confirmatory: “Bad luck” is")
        assert told in text

    row = read_results(run.folder).row("bad_luck", "pooled")
    assert (row["n"], row["estimate"]) == ((16, 0.5) if estimator == 2 else (8, 0))
    assert ("estimates.csv calls the results as amended" in said) == (estimator == 2)
    with pytest.warns(UserWarning, match="amended after") if estimator == 2 else nullcontext():
        luckproof.load(run.folder)


def test_an_endpoint_that_has_answered_everything_leaves_no_place_to_fill(root):
    edit(root / PANEL, "endpoints:\n", f"endpoints:\n{CARRIER}")
    run = amend_and_finish(root, ["a"])
    results = read_results(run.folder)
    assert [results.row(name, "pooled")["n"] for name in ("bad_luck", "amended:bad_luck")] == [8, 16]
    write_page(run)
    assert "b (simulated, added after the data)" in (run.folder / "report.html").read_text()


def test_stopping_early_by_lowering_a_count_leaves_the_rest_missing(tmp_path):
    half_done(tmp_path)
    edit(tmp_path / PANEL, "{id: old,", "{id: old, worlds: 4,")
    run = amend_and_finish(tmp_path)
    results = read_results(run.folder)
    missing = "missing:worse:good/failure/own"
    assert [results.row(name, "old")["estimate"] for name in (missing, f"amended:{missing}")] == [0.5, 0]
    assert "lowers the worlds of old from 8 to 4" in "\n".join(in_full(run))


def test_a_corrected_parameter_is_a_deviation_but_another_prompt_is_another_study(tmp_path):
    half_done(tmp_path)
    edit(tmp_path / PANEL, OLD, panel_line(simulated("old", carry=1)))
    run = amend_and_finish(tmp_path)
    assert read_results(run.folder).row("bad_luck", "pooled")["n"] == 16 and not by_tier(run)[1]
    assert "changes `params` of old" in "\n".join(in_full(run))

    run_job(other := tmp_path / "other", frozen(other), Job("lessons", "a"), SETTINGS)
    edit(other / DECISION_PROMPT, "Choose", "Pick")
    results = read_results(amend_and_finish(other).folder)
    assert [results.row(name, "pooled")["n"] for name in ("bad_luck", "amended:bad_luck")] == [0, 8]


def test_another_rule_for_cut_off_lessons_counts_by_what_it_yields(tmp_path, provider):
    worlds = {}

    def cut_off_in_two_worlds(call):
        log = re.search(r"- \w+: \d+ of", call.prompt)[0]
        return "cut_off" if worlds.setdefault(log, len(worlds)) < 2 and not call.is_decision else "ok"

    provider.behave = cut_off_in_two_worlds
    endpoint = f"  - {json.dumps(provider.endpoint(worlds=4))}\n"
    finish(tmp_path, run := frozen(tmp_path, PROTOCOL.partition("  - ")[0] + endpoint), SETTINGS)
    before = read_results(run.folder).estimates
    edit(tmp_path / PANEL, '"name": "lessons"', '"name": "lessons", "cut_off": "use"')
    run = amend_and_finish(tmp_path)
    assert by_tier(run)[0] == before
    assert "changes `stages.lessons.cut_off`" in "\n".join(in_full(run))
    results = read_results(run.folder)
    assert [results.row(name, "pooled")["n"] for name in ("bad_luck", "amended:bad_luck")] == [2, 4]


def test_a_call_that_was_given_up_is_a_disclosed_deviation(tmp_path, provider):
    def fail_the_first_prompt_of_a_decision(call):
        return (
            "500"
            if call.is_decision and call.prompt == next(c for c in provider.calls if c.is_decision).prompt
            else "ok"
        )

    provider.behave = fail_the_first_prompt_of_a_decision
    endpoint = f"  - {json.dumps(provider.endpoint(worlds=4))}\n"
    run = frozen(tmp_path, PROTOCOL.partition("  - ")[0] + endpoint)
    with pytest.raises(UnfinishedError):
        finish(tmp_path, run, replace(SETTINGS, retries=1))
    run = amend_and_finish(tmp_path, give_up=["lab"])
    said = "\n".join(in_full(run))
    assert (
        "It gives up 1 call of lab." in said and "lab gave no reply to 1 call" in said and not by_tier(run)[1]
    )
    assert any("except 1 call given up" in claim.text for claim in verify(run.folder))

    # It has nothing left to answer, so an endpoint that comes in its place would only enlarge the sample.
    edit(tmp_path / PANEL, "endpoints:\n", f"endpoints:\n  - {json.dumps(provider.endpoint('new'))}\n")
    provider.behave = lambda call: "ok"
    registered, amended = by_tier(amend_and_finish(tmp_path, withdraw=["lab"]))
    assert "new" in {row["endpoint"] for row in amended} - {row["endpoint"] for row in registered}


def test_calls_that_timed_out_reach_the_registered_and_the_amended_analysis(root, monkeypatch):
    slow = {"decisions/a/0/good/failure/own/1": Repeats(1, timed_out=True)}
    monkeypatch.setattr(RunJournals, "repeated", lambda journals: slow)
    edit(root / PANEL, "count: 8", "count: 12")
    run = amend_and_finish(root)
    rows = [row for row in read_results(run.folder).robustness if row["variant"] == "timeouts_missing"]
    assert {("bad_luck", 7), ("amended:bad_luck", 11)} <= {(row["contrast"], row["n"]) for row in rows}
    verify(run.folder)
