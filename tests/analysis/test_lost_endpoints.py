"""An endpoint that lacks many answers, as a withdrawn one does, keeps its weight in the pooled result."""

import numpy as np
import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text

from luckproof.analysis.judging import weigh
from luckproof.analysis.sets import MatchedSets

ONE_FACTOR = {"anchor": ["low", "high"]}


def opposed(worlds_left, more="", **keys):
    """The anchor raises `a` as much as it lowers `b`, so the panel has no effect."""

    def answer(row):
        if row["endpoint"] == "b" and row["world"] >= worlds_left:
            return None
        return int(row["world"] % 2 == 0 and row["anchor"] == ("high" if row["endpoint"] == "a" else "low"))

    text = plan_text(HIGH_LESS_LOW, more=more)
    return Declared(text, answer, worlds=200, endpoints=("a", "b"), binary=True, crossed=ONE_FACTOR, **keys)


def test_an_endpoint_that_stops_halfway_gives_no_false_effect():
    row = opposed(100).row()
    assert (row["estimate"], row["n"], row["verdict"]) == (0, 300, "inconclusive")


@pytest.mark.parametrize("keys", [{"estimator": 3}, {"more": "weigh_endpoints: by-worlds"}])
def test_by_its_worlds_it_weighs_half(keys):
    row = opposed(100, **keys).row()
    assert (row["estimate"], row["verdict"], row["fragile"]) == (pytest.approx(1 / 6), "effect", True)


@pytest.mark.parametrize("worlds_left", [0, 1])
def test_one_with_no_spread_to_show_leaves_the_others_their_interval(worlds_left):
    study = opposed(worlds_left)
    for key in ("estimate", "low", "high", "n"):
        assert study.row()[key] == study.row(endpoint="a")[key]
    assert study.row()["fragile"]


@pytest.mark.parametrize("worlds_left", [4, 32])
def test_the_pooled_interval_still_covers_the_panels_mean(worlds_left):
    plan, random, covered = opposed(0).plan, np.random.default_rng(0), []
    world, member = np.tile(np.arange(64), 3), np.repeat(np.arange(3), 64)
    rates = np.array([[0.5, 0.2], [0.5, 0.2], [0.1, 0.7]])[member]
    for _ in range(300):
        values = (random.random(rates.shape) < rates).astype(float)
        values[128 + worlds_left :] = np.nan
        found = weigh(plan, [MatchedSets(values, world, np.array([1.0, -1]), 0, 1, member=member)]).evidence
        covered.append(found.low <= 0 <= found.high)
    assert np.mean(covered) > 0.93


def test_a_level_is_registered_only_with_the_value_that_means_no_effect():
    level = "name: c, tier: confirmatory, plus: [{anchor: high}]"
    (fault,) = Declared(plan_text(level), binary=True).plan.faults
    assert "say with `against`" in str(fault)
    assert not Declared(plan_text(f"{level}, against: 0.5"), binary=True).plan.faults
