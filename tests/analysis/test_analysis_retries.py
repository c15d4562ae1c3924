"""Retries that select on the reply, and estimates past their extremes."""

import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text
from golden.make import finish

from luckproof.analysis.fit import analyse
from luckproof.analysis.notes import Reason, remarks_of
from luckproof.analysis.results import Doubts, Retries
from luckproof.errors import UnfinishedError
from luckproof.pipeline.results import read_results, stored_analysis
from luckproof.pipeline.verifying.record import verify
from luckproof.protocol.settings import load_settings
from luckproof.records.run_journals import RunJournals
from luckproof.report.hypotheses import answers
from luckproof.report.result_tables import cell_table
from luckproof.report.summary import summary_lines

PLAN = plan_text(HIGH_LESS_LOW, more="margin: 0.1")
ONE_FACTOR = {"anchor": ["low", "high"]}


def is_slow(row):
    """Its first reply would have been a yes. It timed out, and the second was a quick no."""
    return row["anchor"] == "high" and row["world"] % 3 == 0


def with_retries(version):
    study = Declared(PLAN, lambda row: 0, worlds=96, binary=True, crossed=ONE_FACTOR, estimator=version)
    without = study.but(answer=lambda row: None if is_slow(row) else 0).tables
    slow = {row["call"] for row in study.tables["guesses"] if is_slow(row)}
    doubts = study.plan.estimator.heeded(Doubts(slow, slow, slow))
    retries = Retries(doubts.repeated, without if doubts.timed_out else None)
    study.results = analyse(study.plan, study.tables, study.panel, "seed", retries)
    return study


def test_a_bound_that_retries_may_have_made_is_fragile():
    study = with_retries(2)
    assert (study.row()["estimate"], study.row()["verdict"], study.row()["fragile"]) == (0, "bounded", True)
    assert remarks_of(study.row()) == ((Reason.TIMED_OUT, {}),)
    assert study.variant("timeouts_missing")["n"] == 64
    assert study.variant("timeouts_high")["estimate"] == pytest.approx(1 / 3)
    assert [study.row(f"repeated:y:{cell}")["estimate"] for cell in ("high", "low")] == pytest.approx(
        [1 / 3, 0]
    )
    assert "Sent again" in cell_table(study.found, study.plan.measure("y")).header
    assert "With the calls that timed out set to missing" in "\n".join(summary_lines(study.found))


def test_calls_that_timed_out_reach_the_results_of_a_record_that_verifies(study, provider):
    study.write_protocol([provider.endpoint()])
    study.job("lessons", "lab")
    provider.delay = 60
    study.configure(concurrency=1, timeout_s=0.05)
    with pytest.raises(UnfinishedError):
        study.job("decisions", "lab")
    provider.delay = 0
    study.configure()
    run = study.freeze()
    finish(study.root, run, load_settings(study.root))

    results, slow = read_results(run.folder), {fault["call"] for fault in study.entries("fault")}
    counts = [row["estimate"] * row["n"] for row in results.starting("repeated:worse:", "lab").values()]
    assert sum(counts) == len(slow) > 0
    assert "timeouts_high" in [row["variant"] for row in results.variants("bad_luck", "pooled")]
    list(verify(run.folder))

    # The report reads the stored results, unless their reasons are gone. Then it fits the tables again.
    stored = stored_analysis(run, RunJournals(run.folder))
    (run.folder / "work/reasons.json").unlink()
    recomputed = stored_analysis(run, RunJournals(run.folder))
    assert recomputed.tables and not stored.tables
    assert recomputed.results.row("bad_luck", "pooled")["n"] == results.row("bad_luck", "pooled")["n"]


def test_version_1_stays_as_it_was():
    study = with_retries(1)
    assert not study.row()["fragile"] and study.results.find("repeated:y:high", "pooled") is None


@pytest.mark.parametrize("version", [1, 2])
def test_an_estimate_outside_its_extremes_is_flagged(version):
    def answer(row):
        """The sets that lack their control have a yes, so none of them can be below zero."""
        if row["world"] % 2:
            return 1 if row["anchor"] == "high" else None
        return int(row["anchor"] == "low")

    study = Declared(PLAN, answer, binary=True, crossed=ONE_FACTOR, estimator=version)
    assert study.row()["estimate"] == -1 < study.variant("missing_low")["estimate"]
    assert answers(study.found)[0].evidence.count(Reason.OUTSIDE_EXTREMES.value) == 1
    assert (study.row()["flags"] == "outside_extremes") is (version == 2)
