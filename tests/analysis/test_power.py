import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from analysed import PLAN_PATH, PLAN_TEXT, PROTOCOL, ROOT, plan_from, play, without_remedies
from declared import HIGH_LESS_LOW, Declared, plan_text
from scipy import stats

from luckproof.analysis.judging import Judge, weigh
from luckproof.analysis.power.pilot import assumed_from, spreads_as_in_pilot
from luckproof.analysis.power.simulated_answers import Scenario, as_assumed, kinds_of, with_raised_cells
from luckproof.analysis.power.simulated_studies import diagnose, family_of, simulated_cells
from luckproof.analysis.results import ESTIMATE_COLUMNS, ROBUSTNESS_COLUMNS
from luckproof.analysis.sets import MatchedSets
from luckproof.errors import InputError
from luckproof.pipeline.experiment import PILOT, working_experiment
from luckproof.pipeline.results import write_estimates, write_fixed_table, write_tables
from luckproof.pipeline.runs.run import run_folder
from luckproof.protocol.files import write_atomically
from luckproof.protocol.settings import load_settings
from luckproof.records.tables import csv_text
from luckproof.tasks.planning.power import run_power

PLAN = plan_from()
FAMILY = family_of(PLAN, PLAN.contrasts["bad_luck"], ["worse"])


def scenario_of(worlds=32, shares=(1, 1, 0.5), effect=0.2, **changes):
    spec = PLAN.power | {"rate": 0.1, "world_spread": 1, "endpoint_spread": 1, "missing": 0.1} | changes
    population = with_raised_cells(simulated_cells(PLAN.measure("worse"), FAMILY), spec, effect, shares)
    return Scenario(worlds, {f"e{n}": share for n, share in enumerate(shares)}, [population])


def diagnosed(studies=1000, **changes):
    scenario = scenario_of(**changes)
    return diagnose(PLAN, FAMILY, scenario, list(scenario.shares), studies, "test")


def assumed_study(keys, assumed, worlds=32, cells=HIGH_LESS_LOW, more="", **design):
    plan = Declared(
        plan_text(f"{cells}, {keys}", more=f"assumed: {{y: {{{assumed}}}}}\n{more}"), **design
    ).plan
    measure, endpoints = plan.measure("y"), design.get("endpoints", ("a",))
    kinds = kinds_of(measure.dealt)
    population = as_assumed(measure, plan.assumed["y"], endpoints, kinds)
    return plan, Scenario(worlds, dict.fromkeys(endpoints, 1), [population], kinds)


def assumed_diagnosis(*arguments, **more):
    plan, scenario = assumed_study(*arguments, **more)
    return diagnose(plan, [plan.contrasts["c"]], scenario, list(scenario.shares), 2000, "test")


@pytest.mark.parametrize("inference", ["clustered-t", "t-and-betting"])
@pytest.mark.parametrize("highest", [None, True])
def test_many_studies_at_once_equal_each_alone(inference, highest):
    plan, scenario = assumed_study(
        "test: above", "mean: 0.2, missing: 0.5", 6, more=f"inference: {inference}", binary=True, samples=2
    )
    grid = scenario.studies(30, np.random.default_rng(0))["y"]

    def limits(grid):
        groups = Judge(plan, {"y": grid}, []).groups(plan.contrasts["c"], ["a"])
        found = weigh(plan, groups, highest).evidence
        return np.array([found.estimate, found.low, found.high, (found.bet or found.p)(0, 1)])

    alone = [limits(replace(grid, values=grid.values[n], lost=grid.lost[n])) for n in range(30)]
    assert pytest.approx(np.array(alone), nan_ok=True) == limits(grid).T


def test_simulated_answers_have_the_stated_rates():
    values = scenario_of().studies(2000, np.random.default_rng(0))["worse"].values
    assert np.nanmean(values[:, :2], axis=(0, 1, 2))[1:4] == pytest.approx([0.1] * 3, abs=0.005)
    assert np.isnan(values).mean() == pytest.approx(0.1, abs=0.005)
    by_endpoint = np.nanmean(values[..., 0], axis=(0, 2))
    assert np.average(by_endpoint, weights=(1, 1, 0.5)) == pytest.approx(0.3, abs=0.005)
    assert by_endpoint[2] > by_endpoint[0] + 0.2
    assert np.nanmean(values[:, 0, :, 1] * values[:, 1, :, 1]) > 1.3 * 0.1**2, (
        "they must err in the same worlds"
    )


def test_capping_an_endpoint_at_one_keeps_the_mean_effect():
    rates = scenario_of(effect=0.7).populations[0].means[:, 0, 0]
    assert rates.max() == pytest.approx(1)
    assert np.average(rates, weights=(1, 1, 0.5)) == pytest.approx(0.8)


def test_power_for_a_number_with_samples_is_that_of_the_paired_t_test():
    assumed = "mean: 0, cells: [{where: {anchor: high}, mean: 0.5}], world_spread: 1, noise: 2"
    row = assumed_diagnosis("test: two-sided", assumed, samples=4)
    # Each side is the mean of two cells, whose variances are half the spread's, and the noise's over four.
    shift = 0.5 / np.sqrt((1 / 2 + 4 / 4) / 32)
    expected = stats.nct.sf(stats.t.ppf(0.975, 31), 31, shift)
    assert (row["truth"], row["claim_here"]) == (0.5, pytest.approx(expected, abs=0.07))
    assert row["claim"] < row["claim_here"]


@pytest.mark.parametrize(
    ("keys", "where", "truth", "cells"),
    [
        ("test: below", "{anchor: low}", -0.3, HIGH_LESS_LOW),
        ("between: {plus: b, minus: a}", "{anchor: high, endpoint: b}", 0.3, HIGH_LESS_LOW),
        ("test: two-sided", "{told: true}", 0.3, "name: c, plus: [{told: true}], minus: [{told: false}]"),
    ],
)
def test_each_kind_of_contrast_finds_its_effect_and_keeps_its_error_rate(keys, where, truth, cells):
    design = {"cells": cells, "binary": True, "samples": 3, "endpoints": ("a", "b"), "worlds": 40}
    assumed = "mean: 0.2, world_spread: 1, missing: 0.01"
    null = assumed_diagnosis(keys, assumed, **design)
    assert null["truth"] == 0 and null["coverage"] > 0.935 and null["false_any"] < 0.065
    planted = assumed_diagnosis(keys, f"{assumed}, cells: [{{where: {where}, mean: 0.5}}]", **design)
    assert planted["truth"] == truth and planted["claim"] > 0.8 and planted["coverage"] > 0.935


def test_equivalence_is_rarely_shown_at_the_margin():
    keys, assumed = "test: equivalence, margin: 1", "mean: 0, world_spread: 1, noise: 1"
    assert assumed_diagnosis(keys, assumed, worlds=64)["claim"] > 0.95
    assert (
        assumed_diagnosis(keys, assumed + ", cells: [{where: {anchor: high}, mean: 1}]")["false_any"] < 0.035
    )


@pytest.mark.parametrize("worlds", [64, 96, 128, 200, 256])
def test_a_harm_at_the_margin_is_rarely_called_bounded(worlds):
    """Exactly, over every count of harmed worlds, so that no seed is involved."""
    chance = {}
    for version in (1, 2):
        plan = plan_from(estimator=version)
        weights, counts = np.array([1.0, -1]), range(worlds // 10 + 1)
        harmed = [np.column_stack([np.arange(worlds) < count, np.zeros(worlds)]) for count in counts]
        highs = [weigh(plan, [MatchedSets(v, np.arange(worlds), weights, 0, 1)]).fit().high for v in harmed]
        chance[version] = stats.binom.pmf(counts, worlds, 0.1) @ (np.array(highs) < 0.1)
    assert chance[2] <= 0.03 and chance[2] < chance[1]


@pytest.mark.parametrize("binary", [False, True])
def test_a_pilot_recovers_what_was_planted(binary):
    assumed = "mean: 0.3, cells: [{where: {anchor: high}, mean: 0.6}], world_spread: 1.5"
    plan, scenario = assumed_study("test: above", assumed, 600, binary=binary)
    random = np.random.default_rng(0)
    population = scenario.populations[0]
    if binary:
        steps = random.integers(12, size=(600, 1)) * 12 + random.integers(12, size=(600, 4))
        means = population.chances[0, 0][np.arange(4), steps]
    else:
        means = scenario.studies(1, random)["y"].values[0, 0]

    def answer(row):
        mean = means[row["world"], population.measure.cells.index((row["anchor"], row["wording"]))]
        value = int(random.random() < mean) if binary else mean + 2 * random.normal()
        return None if random.random() < 0.1 else value

    rows = Declared("", answer, worlds=600, samples=3).tables["guesses"]
    found = assumed_from(plan.measure("y"), rows, ["a"], [])
    assert (found["world_spread"], found["noise"]) == pytest.approx((1.5, 0 if binary else 2), abs=0.2)
    assert [cell["mean"] for cell in found["cells"]] == pytest.approx([0.3, 0.3, 0.6, 0.6], abs=0.2)
    assert found["missing"] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("of_world", "of_cell"), [(10, 1), (0, 3)])
def test_simulated_worlds_vary_in_the_contrast_as_the_pilots_did(of_world, of_cell):
    random = np.random.default_rng(0)
    levels = of_world * random.normal(size=600)
    tables = Declared("", lambda row: levels[row["world"]] + of_cell * random.normal(), worlds=600).tables
    plan, guess = assumed_study("test: above", "mean: 0, world_spread: 5", 600)
    (contrast,) = plan.headline
    spreads = spreads_as_in_pilot(contrast, Judge.of(plan, tables, ["a"]), guess, ["a"])
    # Two cells less two others, each averaged: the variance is one cell's, and the simulation's is half.
    assert spreads["world_spread"] == pytest.approx(of_cell * 2**0.5, rel=0.08)


@pytest.mark.parametrize("rate", [0.004, 0.3])
def test_under_the_null_intervals_cover_and_false_positives_are_rare(rate):
    row = diagnosed(rate=rate, effect=0)
    assert row["truth"] == 0 and row["coverage"] > 0.93 and row["false_any"] < 0.05
    assert abs(row["bias"]) < 4 * row["bias_mcse"]


def test_power_grows_with_worlds_and_missing_answers_make_verdicts_fragile():
    few, many = diagnosed(worlds=16, missing=0), diagnosed(worlds=128, missing=0)
    assert few["claim"] <= few["detect"] < 0.6 and many["claim"] > 0.95 and many["fragile"] == 0
    lossy = diagnosed(worlds=128)
    assert lossy["fragile"] > 0.5 and lossy["claim"] <= 1 - lossy["fragile"]


def test_the_published_rates_give_about_the_published_precision():
    row = diagnosed(100, worlds=256, shares=(1,) * 11, rate=0.004, effect=0.112, world_spread=0.8, missing=0)
    assert row["half_width"] == pytest.approx(0.0145, abs=0.002)


@pytest.fixture
def root(tmp_path):
    shutil.copytree(ROOT / "worlds", tmp_path / "worlds")
    plan = without_remedies(PLAN_TEXT)
    plan["power"] |= {"worlds": [8, 128], "studies": 200}
    endpoint = {"id": "a", "model": "hosted_vllm/mine", "api_base": "http://127.0.0.1:9/v1"}
    stages = [stage | {"where": 'instruction == "standard"'} for stage in PROTOCOL["stages"]]
    protocol = PROTOCOL | {"stages": stages, "plan": PLAN_PATH, "endpoints": [endpoint]}
    write_atomically(tmp_path / PLAN_PATH, yaml.safe_dump(plan, sort_keys=False))
    write_atomically(tmp_path / "protocol/p.yaml", yaml.safe_dump(protocol, sort_keys=False))
    return tmp_path


def power_rows(root, **settings):
    run_power(root, load_settings(None, {"protocol": "p", **settings}))
    with (root / "records/p/power/power.csv").open() as file:
        return {(int(row["worlds"]), float(row["effect"])): row for row in csv.DictReader(file)}


def test_power_says_how_many_worlds_and_that_a_cost_is_unknown(root, capsys):
    rows = power_rows(root)
    assert float(rows[8, 0.112]["claim"]) < 0.8 <= float(rows[256, 0.112]["claim"])
    assert rows[256, 0]["cost_usd"] == ""
    said = capsys.readouterr().out
    assert said.startswith("Simulated") and "$" not in said
    assert re.search(r"0.112 with 80% power, you need 256 worlds.*5,120 calls, cost unknown", said)
    assert (root / "records/p/power/power.pdf").read_bytes().startswith(b"%PDF")
    summary = json.loads((root / "records/p/power/summary.json").read_text())
    assert (summary["worlds"], summary["worlds_needed"]) == (256, 256)
    assert [entry["world_spread"] for entry in summary["by_spread"]] == [0.4, 0.8, 1.6]
    assert "By the spread between worlds" in said


def test_a_pilot_sets_the_rates_and_a_price_sets_the_cost(root, capsys):
    results = play({"a": {"error": 0.3, "missing": 0.2}}, worlds=32).results
    pilot = run_folder(root, working_experiment(root, "p"), PILOT)
    write_atomically(pilot / "estimates.csv", csv_text(ESTIMATE_COLUMNS, results.estimates))
    write_atomically(pilot / "robustness.csv", csv_text(ROBUSTNESS_COLUMNS, results.robustness))
    rows = power_rows(root, prices={"a": {"input": 1, "output": 2}})
    said = capsys.readouterr().out
    rate, missing = map(float, re.search(r"base rate ([\d.]+)%, ([\d.]+)% missing", said).groups())
    assert pilot.name in said and 15 < rate < 45 and 10 < missing < 30
    assert "256 worlds are too few" in said
    assert float(rows[256, 0]["cost_usd"]) == pytest.approx(2 * float(rows[128, 0]["cost_usd"]))


def test_a_plan_without_power_says_so(root):
    write_atomically(root / PLAN_PATH, (root / PLAN_PATH).read_text().partition("\npower:")[0])
    with pytest.raises(InputError, match="power: missing"):
        power_rows(root)


ANCHORING = {
    "study": "factorial",
    "worlds": {"from": "worlds/many.csv"},
    "pilot": {"worlds": 60},
    "factors": {"anchor": ["low", "high"]},
    "stages": [
        {
            "name": "guesses",
            "cross": ["anchor"],
            "samples": 2,
            "messages": [{"user": "{{ world.name }}, {{ anchor }}? End with LENGTH: <km>"}],
            "answers": {"guess": {"line": "LENGTH", "type": "number"}},
            "measures": {"km": "guess"},
        }
    ],
}


def test_a_declared_design_is_sized_from_its_pilot_which_a_plan_can_take_over(study, capsys):
    (study.root / "worlds/many.csv").write_text("name\n" + "".join(f"r{n}\n" for n in range(64)))
    truth = {
        "mean": 100,
        "cells": [{"where": {"anchor": "high"}, "mean": 110}],
        "world_spread": 20,
        "noise": 8,
    }
    agent = {"id": "a", "model": "simulated/as-assumed", "params": {"assumed": {"km": truth}}}
    plan = yaml.safe_load(
        plan_text(f"{HIGH_LESS_LOW}, test: two-sided", more="power: {studies: 200, worlds: [8]}")
    )

    def write(**more):
        protocol = {**ANCHORING, "plan": plan | more, "endpoints": [agent]}
        (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol))

    def power():
        run_power(study.root, load_settings(study.root))
        return json.loads((study.root / "records/mine/power/summary.json").read_text())

    write()
    with pytest.raises(InputError, match="missing what to expect of `km`"):
        power()
    study.play("pilot")
    run = study.freeze("pilot")
    write_fixed_table(run, "worlds")
    write_tables(run, load_settings(study.root))
    write_estimates(run)
    from_pilot = power()
    assert from_pilot["assumptions"].startswith("From the simulated pilot")
    powers = [entry["power"] for entry in from_pilot["by_spread"]]
    assert powers == sorted(powers, reverse=True) and powers[0] > powers[-1] + 0.2

    pasted = yaml.safe_load((study.root / "records/mine/power/assumed.yaml").read_text())
    found = pasted["assumed"]["km"]
    assert (found["world_spread"], found["noise"]) == pytest.approx((20, 8), rel=0.3)
    write(**pasted)
    assert power()["effect"] == from_pilot["effect"] == pytest.approx(10, abs=8)


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("above", ["To bound its distance from 100 under 5 when it is 100, ", " detect 101 in "]),
        ("equivalence", ["To show that c is within 5 of 100 when it is 102 ", " equivalence at 100 in "]),
    ],
)
def test_power_counts_from_the_value_that_a_contrast_is_tested_against(study, capsys, test, expected):
    (study.root / "worlds/many.csv").write_text("name\n" + "".join(f"r{n}\n" for n in range(64)))
    contrast = f"name: c, tier: confirmatory, plus: {{}}, against: 100, margin: 5, test: {test}"
    more = "power: {studies: 100, worlds: [8]}\nassumed: {km: {mean: 102, world_spread: 4}}"
    plan = yaml.safe_load(plan_text(contrast, more=more))
    protocol = {**ANCHORING, "plan": plan, "endpoints": [{"id": "a", "model": "simulated/as-assumed"}]}
    (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol))
    run_power(study.root, load_settings(study.root))
    said = capsys.readouterr().out
    assert all(words in said for words in expected), said
