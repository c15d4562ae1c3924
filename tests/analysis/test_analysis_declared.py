"""The plan's keys on a declared design's tables, against planted effects and sums done apart."""

import random
from dataclasses import replace

import numpy as np
import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text
from scipy import stats

from luckproof.analysis.notes import Reason, reasons_of
from luckproof.analysis.plan.plan_text import describe_plan
from luckproof.errors import InputError
from luckproof.report import result_tables
from luckproof.report.figures import draw_figures
from luckproof.report.summary import summary_lines


def noise(row, *keys):
    return random.Random(str([row[key] for key in keys])).gauss(0, 1)


def planted(effect, spread=1):
    """Worlds differ far more than cells do, so only a paired analysis finds anything."""

    def answer(row):
        size = effect(row) if callable(effect) else effect
        return 100 * noise(row, "world") + spread * noise(row, "call") + size * (row["anchor"] == "high")

    return answer


def said(study):
    return "\n".join(summary_lines(study.found))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("test: above", ["reversed", "inconclusive", "effect"]),
        ("margin: 1", ["reversed", "bounded", "effect"]),
        ("margin: 5", ["reversed", "bounded", "small"]),
        ("test: below, margin: 1", ["effect", "bounded", "reversed"]),
        ("test: two-sided", ["effect", "inconclusive", "effect"]),
        ("test: two-sided, margin: 5", ["small", "bounded", "small"]),
        ("test: equivalence, margin: 1", ["different", "equivalent", "different"]),
        ("test: equivalence, margin: 2", ["inconclusive", "equivalent", "inconclusive"]),
    ],
)
def test_each_test_on_a_negative_effect_none_and_a_positive_one(keys, words):
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, {keys}"))
    assert [study.but(answer=planted(effect)).row()["verdict"] for effect in (-2, 0, 2)] == words


def test_a_negative_result_is_said_in_words():
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, margin: 1, says: {{bounded: Harmless}}"), planted(-2))
    assert "where the plan predicted higher" in said(study) and "Harmless" not in said(study)


def test_samples_are_averaged_and_are_no_more_worlds():
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, test: two-sided"), planted(0.3), samples=3)
    values = np.array([row["y"] for row in study.tables["guesses"]]).reshape(40, 2, 6).mean(axis=2)
    expected, row = stats.ttest_rel(values[:, 1], values[:, 0]), study.row()
    assert (row["n"], row["estimate"] / row["se"]) == (40, pytest.approx(expected.statistic))
    plain = expected.confidence_interval()
    assert row["low"] <= plain.low + 1e-9 and row["high"] >= plain.high - 1e-9
    assert row["high"] - row["low"] < 1.1 * (plain.high - plain.low)
    copies = study.but(answer=lambda row: noise(row, "world", "anchor"))
    assert copies.row() == pytest.approx(copies.but(samples=1).row())


def test_the_extremes_fill_each_missing_sample():
    def answer(row):
        return None if row["anchor"] == "high" and row["sample"] == 0 else 0

    study = Declared(plan_text(f"{HIGH_LESS_LOW}, margin: 0.2"), answer, samples=4, binary=True)
    assert (study.row()["estimate"], study.row()["verdict"], study.row()["fragile"]) == (0, "bounded", True)
    assert study.variant("missing_high")["estimate"] == study.row("missing:y:high/plain")["estimate"] == 0.25


def test_a_two_sided_effect_whose_sign_could_flip_is_fragile():
    def answer(row):
        return None if row["world"] >= 15 else int(row["anchor"] == "high")

    study = Declared(plan_text(f"{HIGH_LESS_LOW}, test: two-sided"), answer, worlds=200, binary=True)
    assert study.variant("missing_low")["verdict"] == study.row()["verdict"] == "effect"
    assert study.row()["fragile"]


def test_a_cell_that_is_often_missing_does_not_change_the_mix():
    def answer(row):
        is_lost = (row["anchor"], row["wording"]) == ("high", "formal") and row["world"] % 2
        return None if is_lost else planted(0)(row) + 50 * (row["wording"] == "formal")

    study = Declared(plan_text(f"{HIGH_LESS_LOW}, test: two-sided"), answer)
    assert study.row()["n"] == 40 and -1 < study.row()["low"] < 0 < study.row()["high"] < 1
    never = study.but(answer=lambda row: None if row["wording"] == "formal" else 1)
    assert never.row()["estimate"] is None and reasons_of(never.row()) == [Reason.NO_ANSWERS]


def test_between_endpoints_is_paired_by_world_and_has_one_row():
    text = plan_text(
        f"{HIGH_LESS_LOW}, between: {{plus: b, minus: a}}, by: [told]",
        more="robustness: {leave_one_out: true}",
    )
    effect = planted(lambda row: 20 * noise(row, "world", "told") + 3 * (row["endpoint"] == "b"))
    study = Declared(text, effect, endpoints=("a", "b", "z"))
    assert 2 < study.row()["low"] < 3 < study.row()["high"] < 4 and study.row()["n"] == 40
    assert {row["endpoint"] for row in study.results.estimates if row["contrast"].startswith("c")} == {
        "pooled"
    }
    assert study.variant("without:a")["estimate"] is None
    assert study.variant("without:z")["low"] == study.row()["low"]
    assert "on b, less the same on a" in describe_plan(study.plan)["Hypotheses"]
    assert not result_tables.endpoint_table(study.found, study.plan.contrasts["c"]).rows


@pytest.mark.parametrize(("factor", "level"), [("wording", "formal"), ("told", True), ("size", 1)])
def test_holds_in_each(factor, level):
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, holds_in_each: {factor}"), planted(3))
    assert study.row(f"c:holds_in_each:{factor}")["verdict"] == "pass"
    partly = study.but(answer=planted(lambda row: 6 if row[factor] == level else -1))
    assert partly.row()["verdict"] == "effect"
    assert partly.row(f"c:{factor}={str(level).lower()}")["estimate"] == pytest.approx(6, abs=1)
    assert partly.row(f"c:holds_in_each:{factor}")["verdict"] == "fail"
    assert f"is not shown where {factor} is" in said(partly)
    assert len(result_tables.main_table(partly.found).rows) == 4


def test_a_dealt_factor_is_compared_between_worlds():
    interaction = (
        "name: c, tier: confirmatory, plus: [{told: true, anchor: high}, {told: false, anchor: low}], "
        "minus: [{told: true, anchor: low}, {told: false, anchor: high}]"
    )
    across = (
        HIGH_LESS_LOW.replace("name: c", "name: d") + ", across: {column: told, plus: true, minus: false}"
    )
    plain = "name: e, plus: [{told: true}], minus: [{told: false}]"
    study = Declared(plan_text(interaction, across, plain), planted(lambda row: 4 * row["told"]))
    assert study.row()["low"] < 4 < study.row()["high"] < 6
    assert study.row("d")["low"] == pytest.approx(study.row()["low"])
    means = np.array([row["y"] for row in study.tables["guesses"]]).reshape(40, 4).mean(axis=1)
    assert study.row("e")["estimate"] / study.row("e")["se"] == pytest.approx(
        stats.ttest_ind(means[::2], means[1::2]).statistic
    )
    assert study.row("y:high/plain:told=true")["n"] == 20


def test_a_stage_that_crosses_nothing_and_levels_that_are_no_text():
    study = Declared(
        plan_text("name: c, tier: confirmatory, plus: [{}]"), lambda row: 5 + noise(row, "call"), crossed={}
    )
    assert study.row()["estimate"] == study.row("y:all")["estimate"] == pytest.approx(5, abs=0.5)
    text = plan_text("name: c, plus: [{dose: 1}], minus: [{dose: 0.5}]")
    crossed = {"dose": [0.5, 1.0], "loud": [True, False]}
    assert Declared(text, lambda row: row["dose"], crossed=crossed).row()["estimate"] == 0.5


def test_unlike_mixes_are_refused_until_the_levels_are_named():
    study = Declared(
        plan_text(HIGH_LESS_LOW), where=lambda cell: cell != {"anchor": "low", "wording": "formal"}
    )
    with pytest.raises(
        InputError, match=r"plan.yaml:4: contrasts\[0\].minus\[0\]: .* unlike mixes of wording"
    ):
        _ = study.plan
    named = study.but(text=plan_text(HIGH_LESS_LOW, more="measures: {y: {assume: {wording: plain}}}"))
    assert named.plan.contrasts["c"].weights == {("high", "plain"): 1, ("low", "plain"): -1}


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [
        ("test: equivalence", "", "test: needs a `margin`"),
        ("test: twosided", "", "Did you mean `two-sided`"),
        ("between: {plus: a, minus: b}", "", "between.minus: `b` is not an endpoint"),
        ("holds_in_each: wordng", "", "Did you mean `wording`"),
        ("holds_in_each: anchor", "", "nothing to split"),
        ("measure: z", "", "`z` is not a measure"),
        ("across: {column: told, plus: yes, minus: false}", "", "`yes` is no told"),
        ("title: T", "inference: t-and-betting", "Give it a `range` under `measures.y`"),
        ("title: T", "measures: {y: {column: z}}", "the design sets this"),
        ("title: T", "measures: {z: {label: z}}", "not a measure of this design"),
        ("title: T", "rules: [{name: r, bounded: [c]}]", "has no `margin`"),
        (
            "title: T",
            "assumed: {y: {mean: 1, cells: [{where: {anchor: hgh}, mean: 2}]}}",
            "Did you mean `high`",
        ),
        (
            "title: T",
            "assumed: {y: {mean: 1, cells: [{where: {ancor: high}, mean: 2}]}}",
            "Did you mean `anchor`",
        ),
        ("title: T", "measures: {y: {range: [0, 1]}}\nassumed: {y: {mean: 10}}", "outside the range"),
    ],
)
def test_a_mistake_is_named_with_its_line(keys, more, message):
    with pytest.raises(InputError, match=rf"^plan.yaml:\d+: .*{message}"):
        _ = Declared(plan_text(f"{HIGH_LESS_LOW}, {keys}", more=more)).plan


def test_version_1_refuses_what_it_would_pass_over():
    with pytest.raises(InputError, match=r"contrasts\[0\].test: .* `--upgrade`"):
        _ = Declared(plan_text(f"{HIGH_LESS_LOW}, test: below", more="margin: 1"), estimator=1).plan


def test_without_figures_the_report_draws_cell_means_and_a_forest_plot():
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, holds_in_each: told"), planted(3))
    cells, endpoints, levels = draw_figures(study.found)
    assert "anchor high, wording formal: +" in cells.described and "c, a: +" in endpoints.described
    assert "told false: +" in levels.described
    assert study.plan.browser["answer"] == "y"
    assert not study.but(text=plan_text(HIGH_LESS_LOW, more="figures: []")).plan.figures


@pytest.mark.parametrize(
    ("count", "caption"), [(40, ""), (57, "These are the first 40 of 57 subgroups; the tables have all.")]
)
def test_a_figure_says_that_it_leaves_out_subgroups(count, caption):
    crossed = {"anchor": ["low", "high"], "subject": [f"s{n}" for n in range(count)]}
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, by: subject"), planted(3), worlds=4, crossed=crossed)
    found = replace(study.found, plan=replace(study.plan, figures=study.plan.figures[-1:]))
    (levels,) = draw_figures(found)
    assert (levels.described.count("subject s"), levels.caption) == (40, caption)


def test_a_rule_that_asks_two_things_of_one_contrast_names_both():
    rules = "rules: [{name: r, bounded: [c], above_zero: [c]}]"
    study = Declared(plan_text(f"{HIGH_LESS_LOW}, margin: 1", more=rules), planted(3))
    assert study.row("r")["verdict"] == "fail"
    assert "The rule asks that this stay under 1 and come out higher." in said(study)
