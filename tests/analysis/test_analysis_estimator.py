"""The estimator against sums written out by hand, which share no code with it."""

import math

import numpy as np
import pytest
from analysed import plan_from
from scipy import stats

from luckproof.analysis.intervals import Evidence
from luckproof.analysis.notes import Reason, because
from luckproof.analysis.other_fits import bootstrap
from luckproof.analysis.sets import MatchedSets
from luckproof.analysis.verdicts import claims, holm, p_values, passes, verdict
from luckproof.legacy.gee import logistic_gee
from luckproof.legacy.linear_model import fit

NAN = math.nan


def sets(values, worlds, weights=(1, -1), least=0, most=1):
    return MatchedSets(
        np.array(values, dtype=float), np.array(worlds), np.array(weights, dtype=float), least, most
    )


def test_a_case_small_enough_for_paper():
    # Differences by world: (1, 1), (0, 1), (0, -1), and one set that lacks a cell.
    values = [[1, 0], [1, 0], [0, 0], [1, 0], [1, 1], [0, 1], [1, NAN]]
    found = fit([sets(values, [0, 0, 1, 1, 2, 2, 3])], alpha=0.5)
    scatter = (2 - 2 / 3) ** 2 + (1 - 2 / 3) ** 2 + (-1 - 2 / 3) ** 2
    se = math.sqrt(3 / 2 * 11 / 10 * scatter / 36 + 2 / 36)
    t_75_on_2 = math.sqrt(2 / 3)
    assert (found.n, found.worlds) == (6, 3)
    assert (found.estimate, found.se) == pytest.approx((1 / 3, se))
    assert (found.low, found.high) == pytest.approx((1 / 3 - t_75_on_2 * se, 1 / 3 + t_75_on_2 * se))
    assert found.p == pytest.approx(stats.t.sf(1 / 3 / se, 2))


def test_no_event_at_all_still_gives_an_interval():
    found = fit([sets([[0, 0]] * 16, range(16))], 0.05)
    assert (found.estimate, found.high) == pytest.approx((0, 2.131449546 * math.sqrt(2) / 16))
    assert found.low == -found.high


def test_an_interval_stays_within_what_is_possible():
    found = fit([sets([[1]] * 8, range(8), weights=[1])], 0.05)
    assert found.high == 1 and 0 < found.low < 1


def test_copies_of_an_endpoint_add_no_certainty_about_worlds():
    values = [[1, 0], [0, 0]] * 50
    once = fit([sets(values, range(100))], 0.05)
    tenfold = fit([sets(values * 10, list(range(100)) * 10)], 0.05)
    assert tenfold.se == pytest.approx(once.se, rel=0.05)


def test_a_measure_on_another_scale_scales_its_interval():
    values = np.array([[1, 0], [0, 0], [1, 0.5], [0, 0]] * 5)
    small, large = fit([sets(values, range(20))], 0.05), fit([sets(10 * values, range(20), most=10)], 0.05)
    assert (large.low, large.high) == pytest.approx((10 * small.low, 10 * small.high))


def test_too_little_data_is_explained():
    nothing = fit([sets([[1, NAN]], [0])], 0.05)
    assert nothing.estimate is None and nothing.note == because(Reason.NO_ANSWERS)
    one_world = fit([sets([[1, 0], [0, 0]], [5, 5])], 0.05)
    assert (one_world.estimate, one_world.low) == (0.5, None) and one_world.note == because(Reason.ONE_WORLD)


@pytest.mark.parametrize(
    ("family", "rejected"),
    [
        ({"a": 0.012, "b": 0.024}, {"a", "b"}),
        ({"a": 0.012, "b": 0.025}, {"a"}),
        ({"a": 0.0125, "b": 0.02}, set()),
        ({"a": 0.02, "b": None}, set()),
    ],
)
def test_holm(family, rejected):
    passed = holm([np.array([p], dtype=float) for p in family.values()], 0.025)
    assert {name for name, stands in zip(family, passed, strict=True) if stands} == rejected


@pytest.mark.parametrize(
    ("p", "high", "pooled", "word"),
    [
        (0.001, 0.10, True, "effect"),
        (0.001, 0.0999, True, "small"),
        (0.3, 0.0999, True, "bounded"),
        (0.3, 0.10, True, "inconclusive"),
        (0.02, 0.3, True, "inconclusive"),
        (0.02, 0.3, False, "effect"),
        (None, None, True, "inconclusive"),
    ],
)
def test_verdicts_at_their_boundaries(p, high, pooled, word):
    plan = plan_from()
    contrast, (p, high) = plan.contrasts["bad_luck"], np.array([p, high], dtype=float)
    evidence = Evidence(high / 2, -high, high, high, lambda *_: p)
    tested = {"bad_luck": p_values(contrast, evidence), "lucky_success": np.array([0.5])}
    passed = passes(plan, tested, [list(tested)] if pooled else [])
    assert verdict(contrast, claims(plan, contrast, evidence, passed["bad_luck"], np.False_)) == word


def common_events():
    random = np.random.default_rng(1)
    world = np.tile(np.arange(200), 3)
    chance = np.column_stack([random.uniform(0.1, 0.9, 200), np.full(200, 0.2)])[world]
    return sets(random.random(chance.shape) < chance, world)


def test_the_bootstrap_resamples_worlds_and_follows_its_seed():
    groups = [common_events()]
    main, found = fit(groups, 0.05), bootstrap(groups, 0.05, 2000, "a")
    assert (found.low, found.high) == pytest.approx((main.low, main.high), abs=0.005)
    assert found == bootstrap(groups, 0.05, 2000, "a") != bootstrap(groups, 0.05, 2000, "b")


def test_a_bootstrap_of_zero_width_is_withheld():
    found = bootstrap([sets([[0, 0]] * 16, range(16))], 0.05, 200, "a")
    assert found.low is None and found.note == because(Reason.BOOTSTRAP_NO_SPREAD)


def test_the_gee_is_the_log_odds_ratio_with_a_sandwich_variance():
    group = common_events()
    rate = group.values.mean(axis=0)
    influence = (group.values - rate) / (600 * rate * (1 - rate)) @ [1, -1]
    se = math.sqrt((np.bincount(group.world, influence) ** 2).sum())
    estimate = np.log(rate / (1 - rate)) @ [1, -1]
    found = logistic_gee([group], 0.05)
    assert (found.estimate, found.high) == pytest.approx((estimate, estimate + stats.t.ppf(0.975, 199) * se))


def test_the_gee_says_why_it_cannot_be_fitted():
    found = logistic_gee([sets([[1, 0], [0, 0]] * 20, range(40))], 0.05)
    assert found.estimate is None and found.note == because(Reason.GEE_FEW_EVENTS, needed=5, rarest=0)
