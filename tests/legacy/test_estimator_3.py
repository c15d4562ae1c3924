"""Estimator 3: `inference: betting`, and the verdicts that speak against a hypothesis."""

import math

import numpy as np
import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text

from luckproof.analysis.intervals import by_world
from luckproof.analysis.notes import Reason, reasons_of
from luckproof.analysis.plan.plan_text import describe_plan
from luckproof.analysis.sets import MatchedSets
from luckproof.errors import InputError
from luckproof.legacy.mixture import by_mixture, mixture
from luckproof.report.result_tables import robustness_table

ONE_FACTOR = {"anchor": ["low", "high"]}


def group(values, least=-2, most=2, first=0):
    values = np.array(values, dtype=float)
    return MatchedSets(values[..., None], first + np.arange(values.shape[-1]), np.ones(1), least, most)


def evidence(*groups):
    return mixture(groups, by_world(groups), 0.05)


def wealth(values, m, worst):
    """The formula, written out. `worst` is the end of the range at which the bet loses."""
    weights = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32)
    return sum(
        w * math.prod(1 + 0.9 / 2**j * (d - m) / (m - worst) for d in values) for j, w in enumerate(weights)
    )


@pytest.mark.parametrize(
    ("counts", "up", "down", "limits"),
    [
        ((0, 96, 0), 1, 45.4527, (-0.097095, 0.097095)),
        ((0, 112, 16), 198.278, 0.271933, (0.028788, 0.227148)),
        ((1, 242, 13), 37.7987, 45.3585, (-0.000516, 0.098898)),
    ],
)
def test_the_reference_values(counts, up, down, limits):
    values = np.repeat([-1, 0, 1], counts)
    assert (wealth(values, 0, -2), wealth(values, 0.1, 2)) == pytest.approx((up, down), rel=1e-5)
    found = evidence(group(values))
    assert (1 / found.p(0, 1), 1 / found.p(0.1, -1)) == pytest.approx((up, max(down, 1)), rel=1e-5)
    assert (found.low, found.high) == pytest.approx(limits, abs=1e-6)


def test_each_limit_is_where_its_bet_wins_forty_times():
    random = np.random.default_rng(0)
    studies = random.beta(*random.uniform(0.05, 3, (2, 60, 1)), (60, 40)) * 4 - 2
    studies[:, 2:][random.random((60, 38)) < random.random((60, 1))] = np.nan
    found = evidence(group(studies))
    for study, low, high in zip(studies, found.low, found.high, strict=True):
        values = study[~np.isnan(study)]
        assert (wealth(values, low, -2), wealth(values, high, 2)) == pytest.approx((40, 40), rel=1e-3)


def test_a_rate_that_is_always_at_its_end_has_that_end_as_a_limit():
    found = evidence(group([0] * 20, 0, 1))
    assert found.low == 0 and wealth([0] * 20, found.high, 1) == pytest.approx(40)


def test_the_larger_of_two_groups_loses_no_world():
    found = evidence(group([1] * 30, 0, 1), group([0] * 30 + [-1] * 60, -1, 0, first=30))
    assert found.estimate == pytest.approx(1 / 3)
    assert wealth([1 / 3] * 30, found.low, -1) == pytest.approx(40)


def test_groups_that_share_worlds_get_no_bet():
    found = by_mixture([group([1] * 30), group([0] * 30)], 0.05).fit()
    assert (found.low, found.note) == (None, "No bet: the two groups share worlds.")


def common(row):
    """Rates of 50% against 30%, with a world's two answers unrelated."""
    return int(row["world"] % 2 == 0 if row["anchor"] == "high" else row["world"] // 2 % 10 < 3)


def study(more="", answer=common, contrasts=(HIGH_LESS_LOW,), **keys):
    keys = {"worlds": 260, "binary": True, "crossed": ONE_FACTOR, "estimator": 3} | keys
    return Declared(plan_text(*contrasts, more=more), answer, **keys)


def test_the_mixture_finds_what_the_fixed_stake_misses():
    assert study("inference: t-and-betting").row()["verdict"] == "inconclusive"
    mixed = study("inference: betting")
    assert (mixed.row()["estimate"], mixed.row()["verdict"]) == (0.2, "effect")
    assert "mixture of bets" in describe_plan(mixed.plan)["Estimation"]


def test_its_interval_is_under_robustness_for_a_bounded_measure_only():
    plain, own = study(), study("inference: betting").row()
    assert (plain.variant("betting")["low"], plain.variant("betting")["high"]) == (own["low"], own["high"])
    assert "Mixture of bets" in str(robustness_table(plain.found, plain.plan.contrasts["c"]).rows)
    for other in (study(binary=False), study(estimator=2)):
        assert "betting" not in [row["variant"] for row in other.results.robustness]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"binary": False}, "Give it a `range`"),
        ({"estimator": 2}, "amend with `--upgrade`"),
    ],
)
def test_a_bet_that_cannot_be_made_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        _ = study("inference: betting", **keys).plan


def test_the_next_estimator_registers_no_mixture():
    plan = study("inference: betting", estimator=4).plan
    assert plan.inference == "t-and-gaffke" and "as safe, and sharper" in str(plan.faults[0])


def lower_in(count):
    return lambda row: int(row["anchor"] == "low" and row["world"] < count)


@pytest.mark.parametrize(
    ("test", "verdict"), [("test: above", "reversed"), ("test: equivalence, margin: 0.001", "different")]
)
def test_a_contrary_verdict_needs_holms_adjustment(test, verdict):
    family = [f"{HIGH_LESS_LOW.replace('name: c', f'name: {name}')}, {test}" for name in "cdefg"]
    assert study(answer=lower_in(7), contrasts=family[:1]).row()["verdict"] == verdict
    assert study(answer=lower_in(7), contrasts=family, estimator=2).row()["verdict"] == verdict
    row = study(answer=lower_in(7), contrasts=family).row()
    assert row["verdict"] == "inconclusive" and reasons_of(row) == [Reason.FAILS_HOLM]
    assert study(answer=lower_in(30), contrasts=family).row()["verdict"] == verdict


def test_reversed_needs_the_adjustment_across_endpoints_too():
    def answer(row):
        return lower_in({"a": 7, "b": 30}.get(row["endpoint"], 0))(row)

    panel = study("holm_across_endpoints: true", answer, endpoints=tuple("abcdefg"))
    assert [panel.row(endpoint=e)["verdict"] for e in "ab"] == ["inconclusive", "reversed"]


def test_reversed_needs_the_bet_where_an_effect_would():
    rule = "inference: t-and-betting"
    assert study(rule, lower_in(5), estimator=2).row()["verdict"] == "reversed"
    assert study(rule, lower_in(5)).row()["verdict"] == "inconclusive"
    assert study(rule, lower_in(6)).row()["verdict"] == "reversed"
