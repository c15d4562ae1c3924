"""Models as formulas, and the test between endpoints, on simulated answers."""

import random

import numpy as np
import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text
from scipy import optimize, special, stats

from luckproof.analysis.models import between_endpoints, equal_contrasts, firth
from luckproof.analysis.notes import Reason, reasons_of
from luckproof.analysis.plan.plan_text import definition
from luckproof.analysis.plan.terms import term_name
from luckproof.analysis.sets import MatchedSets
from luckproof.errors import InputError
from luckproof.report.result_tables import model_tables, whether_endpoints_differ

BOTH = "anchor[high]:wording[formal]"
INTERACTION = (
    "name: c, tier: confirmatory, by: told, "
    "plus: [{anchor: high, wording: formal}, {anchor: low, wording: plain}], "
    "minus: [{anchor: high, wording: plain}, {anchor: low, wording: formal}]"
)


def noisy(row):
    place = [row[key] for key in ("endpoint", "world", "anchor", "wording", "sample")]
    return random.Random(str(place)).gauss(row["world"] % 3 + (row["anchor"] == "high"))


def study(formula, answer=noisy, keys="", contrast=INTERACTION, **options):
    return Declared(
        plan_text(contrast, more=f"models: [{{name: m, formula: '{formula}', {keys}}}]"), answer, **options
    )


def rows_of(found, endpoint="pooled"):
    return {row["term"]: row for row in found.results.coefficients if row["endpoint"] == endpoint}


@pytest.mark.parametrize("samples", [1, 3])
def test_the_linear_interaction_is_the_contrast_on_complete_data(samples):
    found = study("y ~ anchor * wording", endpoints=("a", "b"), samples=samples, worlds=12)
    for endpoint in ("pooled", "a", "b"):
        row, contrast = rows_of(found, endpoint)[BOTH], found.results.row("c", endpoint)
        assert (row["estimate"], row["se"]) == pytest.approx((contrast["estimate"], contrast["se"]))
        assert row["df"] == 11
    pooled, each = model_tables(found.found, found.plan.models[0])
    assert [row[1] for row in pooled.rows] == ["reference", "difference", "difference", "interaction"]
    assert [row[-1] for row in pooled.rows] == ["", "", "", "c"] and len(each.rows) == 2


def test_a_dealt_factor_enters_with_the_reference_that_where_gives():
    found = study("y ~ anchor * wording * told", keys="where: {told: [false, true]}", worlds=12)
    told, untold = (found.results.row(f"c:told={at}", "pooled")["estimate"] for at in ("true", "false"))
    rows = rows_of(found)
    assert (rows[BOTH]["estimate"], rows[f"{BOTH}:told[true]"]["estimate"]) == pytest.approx(
        (untold, told - untold)
    )
    assert rows[BOTH]["df"] == 5
    assert list(equal_contrasts(found.plan, found.plan.models[0]).values()) == [
        ("c:told=false", "c, told = false", 1)
    ]


@pytest.mark.parametrize(
    ("formula", "keys", "expected"),
    [
        ("y ~ anchor + wording", "", {"anchor[high]": 1}),
        ("y ~ anchor", "where: {anchor: [high, low]}", {"anchor[low]": -1}),
        ("y ~ anchor * wording", "", {}),
        ("y ~ anchor", "where: {told: true}", {}),
        ("y ~ anchor", "where: {wording: plain}", {}),
    ],
)
def test_only_a_term_with_a_contrasts_weights_is_called_that_contrast(formula, keys, expected):
    plan = study(formula, keys=keys, contrast=HIGH_LESS_LOW).plan
    assert {term_name(t): sign for t, (*_, sign) in equal_contrasts(plan, plan.models[0]).items()} == expected


def test_the_table_says_where_missing_answers_part_a_term_from_its_contrast():
    found = study("y ~ anchor * wording", lambda row: None if row["call"] == "0" else noisy(row))
    pooled, _ = model_tables(found.found, found.plan.models[0])
    assert pooled.rows[-1][-1] == "c (note 1)" and "estimates differ" in pooled.notes[0]


def test_a_nested_term_has_every_level_as_in_r():
    terms = study("y ~ anchor + anchor:wording").plan.models[0].terms
    assert list(map(term_name, terms))[2:] == ["anchor[low]:wording[formal]", BOTH]


@pytest.mark.parametrize(
    ("formula", "keys", "said"),
    [
        ("y ~ log(anchor)", "", "only names"),
        ("y ~ anchor ~ wording", "", "only names"),
        ("y ~ anchor - 1", "", "not a factor"),
        ("y ~ anchor ** wording", "", "no name beside it"),
        ("y ~ ankor", "", "Known: anchor"),
        ("z ~ anchor", "", "not a measure"),
        ("y ~ anchor:wording", "", "lower terms"),
        ("y ~ anchor", "where: {anchor: low}", "one level"),
        ("y ~ anchor", "where: {wording: rude}", "is no wording"),
        ("y ~ anchor", "family: logistic", "from 0 to 1"),
    ],
)
def test_a_bad_model_is_refused_at_its_place(formula, keys, said):
    with pytest.raises(InputError, match=f"plan.yaml.*models.*{said}"):
        _ = study(formula, keys=keys).plan


def test_a_model_that_would_confound_two_factors_is_refused():
    def is_run(cell):
        return cell != {"anchor": "low", "wording": "formal"}

    with pytest.raises(InputError, match="unlike mixes of wording"):
        _ = study(
            "y ~ anchor", contrast="name: c, tier: descriptive, plus: [{anchor: high}]", where=is_run
        ).plan


def test_an_earlier_estimator_refuses_models_and_alone_keeps_the_gee():
    with pytest.raises(InputError, match="--upgrade"):
        _ = study("y ~ anchor", estimator=3).plan
    old, new = (
        Declared(plan_text(HIGH_LESS_LOW, more="robustness: {gee: true}"), estimator=n).plan for n in (3, 4)
    )
    assert old.robustness["gee"] and not new.robustness["gee"] and "logistic" in str(new.faults[0])


def test_a_cell_without_answers_takes_only_the_terms_that_need_it():
    def answer(row):
        return None if (row["anchor"], row["wording"]) == ("high", "plain") else noisy(row)

    rows, whole = rows_of(study("y ~ anchor * wording", answer)), rows_of(study("y ~ anchor * wording"))
    assert reasons_of(rows[BOTH]) == reasons_of(rows["anchor[high]"]) == [Reason.TERM_UNKNOWN]
    assert rows["wording[formal]"]["estimate"] == pytest.approx(whole["wording[formal]"]["estimate"])
    assert rows_of(study("y ~ anchor", lambda row: None))["intercept"]["estimate"] is None


def test_answers_that_never_vary_get_no_linear_interval():
    row = rows_of(study("y ~ anchor", lambda row: 0.1 + (row["anchor"] == "high")))["anchor[high]"]
    assert (row["estimate"], row["p"], reasons_of(row)) == (1, None, [Reason.NO_SPREAD])


def test_cells_without_events_get_half_of_one_and_a_wide_error():
    def answer(row):
        return float((row["anchor"], row["wording"]) == ("high", "formal") and row["world"] < 10)

    row = rows_of(study("y ~ anchor * wording", answer, "family: logistic", binary=True))[BOTH]
    assert row["estimate"] == pytest.approx(np.log(10.5 / 30.5) - np.log(0.5 / 40.5))
    assert row["se"] == pytest.approx(np.sqrt(3 / 0.5 + 3 / 40.5 + 1 / 10.5 + 1 / 30.5), rel=0.02)


def test_an_unsaturated_logistic_model_maximises_firths_penalised_likelihood():
    design, point = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1.0]]), np.tile(np.arange(4), 20)
    values = (np.random.default_rng(0).random(80) < np.array([0, 0.3, 0, 0.6])[point]).astype(float)

    def loss(beta):
        rows = design[point]
        p = special.expit(rows @ beta)
        return (
            -stats.bernoulli.logpmf(values, p).sum() - np.linalg.slogdet(rows.T * (p * (1 - p)) @ rows)[1] / 2
        )

    best = optimize.minimize(loss, np.zeros(3)).x
    assert firth(design, point, values, np.arange(80) // 4).estimates == pytest.approx(best, abs=1e-3)


def panel_of(values):
    return [[MatchedSets(row[:, None], np.arange(len(row)), np.ones(1), -np.inf, np.inf)] for row in values]


def test_two_endpoints_are_compared_by_the_paired_t_test():
    draws = np.random.default_rng(0)
    values = draws.normal(size=(2, 15)) + 10 * draws.normal(size=15) + [[0], [1]]
    assert between_endpoints(panel_of(values), 0.05)["p"] == pytest.approx(stats.ttest_rel(*values).pvalue)


def test_alike_endpoints_are_seldom_said_to_differ():
    draws = np.random.default_rng(1)
    studies = draws.normal(size=(400, 5, 24)) * np.arange(1, 6)[:, None] + 5 * draws.normal(size=(400, 1, 24))
    assert 0.015 < np.mean([between_endpoints(panel_of(one), 0.05)["p"] < 0.05 for one in studies]) < 0.075


def test_a_panels_spread_is_found_and_said():
    def answer(row):
        return noisy(row) + (row["anchor"] == "high") * "abc".index(row["endpoint"])

    found = Declared(plan_text(HIGH_LESS_LOW), answer, endpoints=("a", "b", "c"))
    (row,) = found.results.heterogeneity
    assert 0 < row["low"] < 1 < row["high"] and row["estimate"] == pytest.approx(1, abs=0.25)
    assert "differs between the 3 endpoints" in whether_endpoints_differ(found.found, ["c"])


def test_a_mean_over_rounds_reads_as_a_sentence():
    crossed = {"anchor": ["low", "high"], "round": list(range(1, 11))}
    contrasts = Declared(
        plan_text(HIGH_LESS_LOW, "name: s, slope: round, plus: {anchor: low}"), crossed=crossed
    ).plan.contrasts
    assert definition(contrasts["c"]) == (
        "the mean of “y” where anchor is high, minus that where anchor is low, taken over round 1 to 10"
    )
    assert definition(contrasts["s"]) == (
        "the least-squares change in the mean of “y” for one unit of round where anchor is low, "
        "taken over round 1 to 10"
    )
