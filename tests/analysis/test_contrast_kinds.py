"""`against`, `slope`, `weights`, conditions and draws: planted values, and the same sums done another way."""

import numpy as np
import pandas as pd
import pytest
from declared import Declared
from designs import AGENT, agent, declare, plan, play
from matplotlib.figure import Figure
from scipy import stats

from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import registration_faults
from luckproof.pipeline.results import fit
from luckproof.report.figures import draw_margins

DOSES = [0, 1, 4]
STAGE = {
    "samples": 4,
    "draws": {"brand": {"choice": ["x", "y", "z"]}},
    "messages": [{"user": "{{ world.task }} {{ world.better }} {{ dose }} {{ brand }}"}],
    "measures": {"y": "guess"},
}
SOMETIMES = {"y": {"value": "guess", "when": 'brand != "z"'}}
WEIGHTS = [{"where": {"dose": 4}, "weight": 2}, {"where": {"dose": [0, 1]}, "weight": -2}]
KINDS = {
    "against": ({"plus": {}, "against": 5}, {}, 6, {}),
    "slope": ({"slope": "dose"}, {"dose": 4}, 7 / 26, {}),
    "weights": ({"weights": WEIGHTS}, {"dose": 4}, 2, {}),
    "conditional": ({"plus": {"dose": 4}, "minus": {"dose": 0}}, {"dose": 4}, 1, {"measures": SOMETIMES}),
    "conjoint": ({"plus": {"brand": "x"}, "minus": {"brand": "y"}}, {"brand": "x"}, 1, {}),
}
"""A contrast, the cells that are raised from 5 to 6, what it then is, and how the stage differs."""


def study_of(study, contrast, where=None, stage=None, worlds=96, endpoints=None):
    cells = [] if where is None else [{"where": where, "mean": 6}]
    return declare(
        study,
        STAGE | (stage or {}),
        worlds={"generate": "two-tools", "count": worlds},
        factors={"dose": DOSES},
        plan=plan({"name": "c", "tier": "confirmatory", **contrast}),
        endpoints=endpoints or [agent(y={"mean": 5, "cells": cells, "world_spread": 0.5, "noise": 0.5})],
    )


def fitted(experiment):
    tables = play(experiment)[0]
    return fit(experiment, tables, []).row("c", "pooled"), pd.DataFrame(tables["guesses"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_value_is_recovered_and_none_is_found_without_one(study, kind):
    contrast, where, truth, stage = KINDS[kind]
    planted, none = (fitted(study_of(study, contrast, at, stage))[0] for at in (where, None))
    assert planted["verdict"] == "effect" and planted["low"] < truth < planted["high"]
    assert planted["estimate"] == pytest.approx(truth, rel=0.15)
    assert none["verdict"] == "inconclusive" and none["low"] < contrast.get("against", 0) < none["high"]


def test_a_slope_is_least_squares_within_each_world(study):
    row, table = fitted(study_of(study, {"slope": "dose"}, {"dose": 4}, worlds=24))
    slopes = [np.polyfit(own["dose"], own["y"], 1)[0] for _, own in table.groupby("world")]
    assert (row["estimate"], row["se"]) == pytest.approx((np.mean(slopes), stats.sem(slopes)))


def test_a_drawn_level_is_averaged_in_each_world_and_errors_are_clustered_by_world(study):
    row, table = fitted(study_of(study, KINDS["conjoint"][0], {"brand": "x"}, worlds=48))
    means = table.groupby(["world", "brand"])["y"].mean().unstack()
    scores = ((means - means.mean()) / means.count()).fillna(0)
    assert row["estimate"] == pytest.approx(means["x"].mean() - means["y"].mean())
    assert row["se"] == pytest.approx(np.linalg.norm(scores["x"] - scores["y"]), rel=0.03)


def test_between_takes_a_list_on_each_side(study):
    panel = [agent(name, y={"mean": mean}) for name, mean in {"a": 1, "b": 3, "c": 10}.items()]
    contrast = {"plus": {}, "between": {"plus": "c", "minus": ["a", "b"]}}
    assert fitted(study_of(study, contrast, worlds=4, endpoints=panel))[0]["estimate"] == pytest.approx(8)


def test_two_cells_against_one_do_not_pass_in_silence(study):
    study_of(study, {"plus": [{"dose": 1}, {"dose": 4}], "minus": {"dose": 0}}, worlds=4, endpoints=[AGENT])
    assert "the weights of `c` sum to 1" in study.luckproof("check", expect=2)


@pytest.mark.parametrize(
    ("contrast", "said"),
    [
        ({"weights": WEIGHTS[:1]}, "sum to 2.* `against`"),
        ({"weights": WEIGHTS, "plus": {}}, "`weights` stands in its place"),
        ({"slope": "brand"}, "a slope needs numbers as levels"),
        ({"slope": "doze"}, "Did you mean `dose`"),
        ({"slope": "dose", "plus": {"dose": 1}}, "a slope needs two levels"),
        ({"plus": {"brand": "x"}, "minus": {"dose": 0}}, "`brand` is drawn"),
        ({"plus": {"brand": "w"}, "minus": {"brand": "x"}}, "`w`"),
        ({}, "give `slope` or `weights`"),
    ],
)
def test_a_mistake_in_a_contrast_is_named(study, contrast, said):
    with pytest.raises(InputError, match=rf"mine\.yaml:\d+: .*{said}"):
        study_of(study, contrast, worlds=4)


@pytest.mark.parametrize("name", ["position-bias", "sycophancy", "conjoint", "dose", "repeated-game"])
def test_power_takes_each_kind(study, name):
    study.luckproof("new", "mine", "--from", name)
    text = (path := study.root / "protocol/mine.yaml").read_text()
    path.write_text(text.replace("  assumed:", "  power: {worlds: [24], studies: 200}\n  assumed:"))
    assert "power" in study.run("power").lower()


def test_a_figure_draws_the_margin_from_the_value_of_no_effect():
    entry = "{name: c, tier: confirmatory, plus: {}, against: 0.25, margin: 0.1}"
    study = Declared(f"question: Q\ncontrasts: [{entry}]", lambda row: 1, 4, binary=True)
    axes = Figure().subplots()
    draw_margins(axes, study.plan.contrasts["c"])
    assert [line.get_xdata()[0] for line in axes.lines] == [0.35]


@pytest.mark.parametrize(
    ("contrast", "models", "is_barred"),
    [
        ({"plus": {"brand": "x"}, "minus": {"brand": ""}}, [], True),
        ({"slope": "dose", "by": ["brand"]}, [], True),
        ({"slope": "dose", "across": {"column": "brand", "plus": "x", "minus": ""}}, [], True),
        ({"slope": "dose"}, [{"name": "m", "formula": "y ~ brand"}], True),
        ({"plus": {"brand": "x"}, "minus": {"brand": "y"}}, [], False),
    ],
)
def test_a_plan_that_needs_an_empty_drawn_level_cannot_be_registered(study, contrast, models, is_barred):
    experiment = declare(
        study,
        STAGE | {"draws": {"brand": {"choice": ["x", "y", ""]}}},
        worlds={"generate": "two-tools", "count": 4},
        factors={"dose": DOSES},
        plan=plan({"name": "c", "tier": "confirmatory", **contrast}, models=models),
    )
    faults = [problem.cause for problem in registration_faults(experiment)]
    assert faults == (["the empty level of `brand` can have no estimate."] if is_barred else [])
