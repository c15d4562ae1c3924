"""What `power` takes to be true: from the plan's `power` or `assumed`, and from a finished pilot."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from luckproof.analysis.judging import Judge
from luckproof.analysis.plan.plan_schema import DEFAULT_POWER
from luckproof.analysis.plan.terms import Contrast, Measure, Plan
from luckproof.analysis.power.pilot import assumed_from, spreads_as_in_pilot
from luckproof.analysis.power.simulated_answers import (
    Population,
    Scenario,
    as_assumed,
    kinds_of,
    with_raised_cells,
)
from luckproof.analysis.power.simulated_studies import can_simulate, family_of, simulated_cells, true_value
from luckproof.analysis.results import Results
from luckproof.errors import InputError
from luckproof.pipeline.experiment import Experiment
from luckproof.pipeline.results import read_results
from luckproof.pipeline.runs.run import pilots_of
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.protocol.yaml_text import as_yaml
from luckproof.records.tables import read_parquet
from luckproof.report.numbers import interval, percent

_SHARES_OF_THE_EFFECT = (0, 0.5, 1)
_MOST_DRAWS = 1000


@dataclass(frozen=True)
class Expectations:
    spec: Json
    family: Sequence[Contrast]
    """The contrast to plan for, and then those that are judged with it."""
    pool: Sequence[str]
    scenarios: Mapping[float, Scenario]
    """The scenarios to simulate, by their true effect, each with the protocol's own number of worlds."""
    effect: float
    source: str
    caveats: Sequence[str] = ()
    from_pilot: str | None = None
    """The pilot's means and spreads, as YAML for a plan."""


def expectations(root: Path, experiment: Experiment) -> Expectations:
    plan, subjects = experiment.plan, experiment.protocol.subjects
    if plan.power is None and plan.no_power:
        raise InputError(plan.no_power, f"{plan.path}: power")
    pool = [e.id for e in subjects if e.kind != "simulated"] or [e.id for e in subjects]
    counts = {endpoint.id: len(experiment.design.worlds_of(endpoint)) for endpoint in subjects}
    spec = plan.power or DEFAULT_POWER
    finished = [folder for folder in pilots_of(root, experiment) if (folder / "estimates.csv").exists()]
    pilot = finished[-1] if finished else None
    most = max(counts[endpoint] for endpoint in pool)
    panel = Scenario(most, {endpoint: min(count / most, 1) for endpoint, count in counts.items()}, ())
    return (_with_raised_cells if "raises" in spec else _as_assumed)(plan, spec, panel, pool, pilot)


def _with_raised_cells(
    plan: Plan, spec: Json, panel: Scenario, pool: list[str], pilot: Path | None
) -> Expectations:
    target, source = plan.contrasts[spec["contrast"]], "From the plan"
    if pilot:
        spec, source = _rates_of_pilot(target, spec, read_results(pilot), pilot.name)
    family = [c for c in family_of(plan, target, [target.measure.name]) if c.is_plain]
    measure, shares = simulated_cells(target.measure, family), {e: panel.shares[e] for e in pool}
    scenarios = {}
    for effect in map(float, {0, spec["effect"], *spec["effects"]}):
        population = with_raised_cells(measure, spec, effect, list(shares.values()))
        scenarios[effect] = Scenario(panel.worlds, shares, [population])
    source += f": base rate {percent(spec['rate'])}, {percent(spec['missing'])} missing at random."
    return Expectations(spec, family, pool, scenarios, spec["effect"], source)


def _rates_of_pilot(contrast: Contrast, spec: Json, results: Results, name: str) -> tuple[Json, str]:
    """`spec` with the pilot's base rate and missing share, and words that name that source.

    A few worlds say too little about an effect to plan on, so the pilot's only joins those tried.
    """
    measure = contrast.measure
    others = [cell for cell in contrast.weights if cell not in spec["raises"]]
    rates = [results.row(measure.cell_name(cell), POOLED) for cell in others]
    answers = sum(row["n"] for row in rates)
    if not answers:
        return spec, f"From the plan, since {name} has no usable answer"
    events = sum(row["n"] * (row["estimate"] or 0) for row in rates)
    missing = [results.row(measure.missing_name(cell), POOLED)["estimate"] or 0 for cell in contrast.weights]
    found = results.row(contrast.name, POOLED)
    seen = [round(found["estimate"], 3)] if (found["estimate"] or 0) > 0 else []
    changes = {
        # Half an event is added, because none in a small pilot does not show a rate of zero.
        "rate": (events + 0.5) / (answers + 1),
        "missing": sum(missing) / len(missing),
        "effects": [*spec["effects"], *seen],
    }
    label = "the simulated " if found["simulated"] else ""
    return spec | changes, f"From {label}{name}, where {contrast.name} was {interval(found)}"


def _as_assumed(plan: Plan, spec: Json, panel: Scenario, pool: list[str], pilot: Path | None) -> Expectations:
    target = _target(plan, spec)
    piloted = _assumed_by_pilot(plan, pilot, pool) if pilot else {}
    # The plan's means say what effect matters, and a few worlds cannot improve on that.
    assumed = plan.assumed | {
        name: entry | {key: plan.assumed[name][key] for key in ("mean", "cells") if name in plan.assumed}
        for name, entry in piloted.items()
    }
    for contrast in plan.with_beside(target):
        _require_assumptions(plan, contrast, assumed)
    family = family_of(plan, target, assumed)
    if pilot:
        for name, contrast in {c.measure.name: c for c in reversed(family)}.items():
            if name in piloted and not contrast.measure.binary:
                alone = _scenario(panel, [contrast], assumed, target)
                judge = _judge_of_pilot(plan, pilot, contrast.measure, list(panel.shares))
                spreads = spreads_as_in_pilot(contrast, judge, alone, pool)
                piloted[name], assumed[name] = piloted[name] | spreads, assumed[name] | spreads
    whole = _scenario(panel, family, assumed, target)
    scaled = [
        replace(whole, populations=[p.scaled(share, _no_effect(p, family)) for p in whole.populations])
        for share in _SHARES_OF_THE_EFFECT
    ]
    scenarios = {true_value(plan, target, scenario, pool): scenario for scenario in scaled}

    name, source, caveats = target.measure.name, "From the plan", []
    if pilot and name in piloted:
        label = "the simulated " if read_results(pilot).row(target.name, POOLED)["simulated"] else ""
        source = f"Means from the plan, and the rest from {label}{pilot.name}"
        if name not in plan.assumed:
            source = f"From {label}{pilot.name}"
            caveats.append(
                "A pilot's few worlds give its effect only loosely. To plan for the smallest effect that "
                "matters, put those means under `assumed`."
            )
    source += f": {_in_words(whole.populations[0])}"
    text = as_yaml({"assumed": piloted}, compact=True) if piloted else None
    effect = true_value(plan, target, scaled[-1], pool)
    return Expectations(spec, family, pool, scenarios, effect, source, caveats, text)


def _in_words(population: Population) -> str:
    measure, means = population.measure, population.means
    unit = " in log odds" if measure.binary else f", noise {population.noise:.3g}"
    text = (
        f"{measure.name} has means of {means.min():.4g} to {means.max():.4g}, a spread between worlds of "
        f"{population.world_spread:.3g}{unit}, and {percent(population.missing)} missing at random."
    )
    if measure.condition:
        text += f" It applies to {percent(population.applies)} of the rows."
    if measure.has_rounds:
        text += f" Rounds have a persistence of {population.persistence:.2g}."
    return text


def _no_effect(population: Population, family: Sequence[Contrast]) -> float | None:
    """The mean at which a contrast that is no comparison, such as a rate against chance, has no effect."""
    measure = population.measure
    contrast = next(c for c in family if c.measure.name == measure.name)
    if not contrast.total_weight:
        return None
    mean = contrast.against / contrast.total_weight
    return mean if measure.least <= mean <= measure.most else None


def _draws(measure: Measure, named: Collection[str], target: Contrast) -> list[dict[str, str]]:
    drawn = {name: levels for name, levels in measure.drawn.items() if name in named}
    if math.prod(map(len, drawn.values())) > _MOST_DRAWS:
        way_out = "Name fewer draws in `assumed` and in the confirmatory contrasts."
        raise InputError(
            f"`power` takes at most {_MOST_DRAWS:,} combinations of draws.", target.where, way_out
        )
    return kinds_of(drawn)


def _scenario(panel: Scenario, family: Sequence[Contrast], assumed: Json, target: Contrast) -> Scenario:
    measures = [simulated_cells(m, family) for m in {c.measure.name: c.measure for c in family}.values()]
    named = {f for m in measures for entry in assumed[m.name]["cells"] for f in entry["where"]}
    named |= {factor for contrast in family for factor in _dealt_factors(contrast)}
    kinds = kinds_of({f: levels for m in measures for f, levels in m.dealt.items() if f in named})
    if panel.worlds < 2 * len(kinds):
        way_out = f"Use at least {2 * len(kinds)}."
        raise InputError(f"{panel.worlds} worlds give no interval for this.", target.where, way_out)
    populations = [
        as_assumed(m, assumed[m.name], list(panel.shares), kinds, _draws(m, named, target)) for m in measures
    ]
    # Endpoints that were alike in each world would be too easy to tell apart.
    return replace(panel, populations=populations, kinds=kinds, shares_cell_effects=not target.between)


def _target(plan: Plan, spec: Json) -> Contrast:
    if "contrast" in spec:
        return plan.contrasts[spec["contrast"]]
    if judged := plan.of_tier("confirmatory") or plan.of_tier("secondary"):
        return judged[0]
    raise InputError("no contrast has a verdict.", f"{plan.path}: power", "Give one `tier: confirmatory`.")


def _require_assumptions(plan: Plan, contrast: Contrast, assumed: Json) -> None:
    measure, name = contrast.measure, contrast.measure.name
    if not can_simulate(contrast):
        raise InputError(
            "`power` cannot simulate this, which needs one set in each world, and `across` only on a dealt "
            "factor or a draw.",
            contrast.where,
            "Name another under `power.contrast`.",
        )
    if name not in assumed:
        example = f"assumed: {{{name}: {{mean: ...}}}}"
        way_out = f"Run a pilot, or add `{example}` to the plan, as docs/analysis.md shows."
        raise InputError(f"missing what to expect of `{name}`.", f"{plan.path}: power", way_out)
    where = f"{plan.path}: assumed.{name}"
    if measure.condition and "applies" not in assumed[name]:
        way_out = "Add it, as `applies: 0.5`, or run a pilot."
        raise InputError("missing the share of rows to which it applies.", where, way_out)
    if not (measure.binary or assumed[name]["world_spread"] or assumed[name]["noise"]):
        way_out = "Give `world_spread` or `noise`, or run a pilot in which they vary."
        raise InputError("answers that never vary need no sample size.", where, way_out)


def _dealt_factors(contrast: Contrast) -> list[str]:
    columns = [*contrast.parts[0].worlds, *([contrast.across.column] if contrast.across else [])]
    return [column for column in columns if column in contrast.measure.uncrossed]


def _judge_of_pilot(plan: Plan, pilot: Path, measure: Measure, endpoints: Sequence[str]) -> Judge:
    names = filter(None, (measure.table, plan.subgroups))
    tables = {name: read_parquet(pilot / f"{name}.parquet") for name in names}
    return Judge.of(replace(plan, measures=(measure,)), tables, endpoints)


def _assumed_by_pilot(plan: Plan, pilot: Path, pool: Sequence[str]) -> Json:
    def entry(measure: Measure) -> Json | None:
        judged = [c for c in plan.contrasts.values() if c.is_judged and c.measure is measure]
        compared = [endpoint for contrast in judged for endpoint in contrast.between or ()]
        apart = [
            *dict.fromkeys(f for c in judged for f in _dealt_factors(c)),
            *(["endpoint"] if compared else []),
        ]
        rows = read_parquet(pilot / f"{measure.table}.parquet")
        return assumed_from(measure, rows, {*pool, *compared}, apart)

    return {m.name: found for m in plan.measures if m.unit == "world" and (found := entry(m))}
