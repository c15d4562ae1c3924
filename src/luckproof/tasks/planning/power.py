"""The `power` target: simulate the protocol's own design, and say how many worlds it needs at what cost."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

from luckproof.analysis.plan.terms import Contrast, Plan
from luckproof.analysis.power.simulated_answers import Scenario
from luckproof.analysis.power.simulated_studies import DIAGNOSIS_COLUMNS, diagnose
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.forecast import Forecast, assumptions, dollars, forecast, total
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.protocols import refuse_retired
from luckproof.protocol.settings import Settings
from luckproof.records.outputs import Outputs
from luckproof.records.tables import csv_text
from luckproof.report.power_text import Diagnosis, power_figure, power_lines, power_summary
from luckproof.tasks.planning.expectations import expectations

_DISAGREEMENTS = (0.05, 0.1, 0.2)
_NORMAL = NormalDist()

_COLUMNS = (
    *DIAGNOSIS_COLUMNS,
    Column("cost_usd", "number", "The low end of the forecast cost. Empty where it is unknown."),
)
_SPREAD = Column("world_spread", "number", "The spread between worlds.")


def label_sentences(plan: Plan, contrast: Contrast, row: Json, endpoints: int, target: float) -> list[str]:
    """Sentences on power with labels. `row` is the diagnosis at the planned worlds and expected effect."""
    measure, validate = contrast.measure, plan.validate
    if not validate or validate.measure != measure.name:
        return []
    without = "The figures above are for a judge that never errs."
    if not (measure.has_range and row["half_width"]):
        return [f"{without} To learn how many labels are needed, give `{measure.name}` a `range`."]
    calls, span = row["worlds"] * measure.samples, measure.most - measure.least
    critical = _NORMAL.inv_cdf(1 - plan.alpha / 2 / max(len(plan.confirmatory), 1))
    perfect = (row["half_width"] / _NORMAL.inv_cdf(1 - plan.alpha / 2)) ** 2
    weights = sum(weight**2 for part in contrast.signed_parts for weight in part.weights.values())
    weights *= sum(weight**2 for weight in contrast.between.values()) if contrast.between else 1 / endpoints
    effect = abs(row["truth"] - contrast.against)

    def power(labels: int, disagreement: float) -> float:
        sampling = weights * disagreement * span**2 * max(1 / labels - 1 / calls, 0)
        rare = 2 * span**2 * max(1 / labels**2 - 1 / calls**2, 0) / endpoints**2
        return _NORMAL.cdf(effect / math.sqrt(perfect + sampling + rare) - critical)

    sentences = [f"{without} Its errors cost power, which labels buy back:"]
    for share in _DISAGREEMENTS:
        needed = next((labels for labels in range(2, calls + 1) if power(labels, share) >= target), None)
        way = f"{needed:,} labels per cell reach" if needed else "no number of them reaches"
        sentences.append(
            f"If it disagrees with {share:.0%} of the labels, the plan's {validate.per_cell:,} per cell give "
            f"a power of about {power(validate.per_cell, share):.0%}, and {way} {target:.0%}."
        )
    return sentences


def run_power(root: Path, settings: Settings) -> None:
    experiment = working_experiment(root, settings.protocol)
    refuse_retired(experiment.protocol.document)
    experiment.require_plan()
    plan, expected = experiment.plan, expectations(root, experiment)
    spec, planned = expected.spec, expected.scenarios[expected.effect]
    contrast, pooled = expected.family[0], len(expected.pool)

    def diagnosed(scenario: Scenario, worlds: int, effect: float) -> Json:
        sized = replace(scenario, worlds=worlds)
        row = diagnose(plan, expected.family, sized, expected.pool, spec["studies"], experiment.seed)
        return row | {"effect": effect, "world_spread": scenario.populations[0].world_spread}

    forecasts = forecast(root, experiment, settings)
    paid = [f for f in forecasts if f.endpoint.kind != "simulated"] or forecasts
    # Fewer would leave some kind of world without an interval.
    sizes = sorted({planned.worlds, *(size for size in spec["worlds"] if size >= 2 * len(planned.kinds))})
    rows, costs = [], {}
    for worlds in sizes:
        low_usd, costs[worlds] = _cost(paid, worlds / planned.worlds)
        for effect, scenario in sorted(expected.scenarios.items()):
            rows.append(diagnosed(scenario, worlds, effect) | {"cost_usd": low_usd})
    by_spread = [row for row in rows if row["effect"] == expected.effect]
    for scenario in _other_spreads(planned):
        by_spread += [diagnosed(scenario, worlds, expected.effect) for worlds in sizes]
    by_spread.sort(key=lambda row: (row["world_spread"], row["worlds"]))

    as_planned = next(r for r in rows if (r["worlds"], r["effect"]) == (planned.worlds, expected.effect))
    diagnosis = Diagnosis(
        contrast=contrast,
        rows=rows,
        by_spread=by_spread,
        expected=expected.effect,
        target=spec["target"],
        alpha=plan.alpha,
        planned_worlds=planned.worlds,
        endpoints=len(contrast.between or expected.pool),
        costs=costs,
        assumptions=expected.source,
        caveats=[
            *expected.caveats,
            *_caveats(paid, contrast, pooled),
            *label_sentences(plan, contrast, as_planned, pooled, spec["target"]),
        ],
    )
    folder = root / "records" / experiment.protocol.name / "power"
    text = "\n".join(power_lines(diagnosis)) + "\n"
    summary = {"format": 1, "materials": experiment.materials_hash, **power_summary(diagnosis)}
    outputs = Outputs(folder)
    outputs.write(
        {
            **{f"power.{kind}": content for kind, content in power_figure(diagnosis).items()},
            "power.csv": csv_text(_COLUMNS, rows),
            "spread.csv": csv_text((_SPREAD, *DIAGNOSIS_COLUMNS), by_spread),
            "summary.json": json.dumps(summary, indent=2) + "\n",
            "summary.txt": text,
        }
    )
    print(f"{text}Table and figure: {folder.relative_to(root)}")
    if expected.from_pilot:
        outputs.write({"assumed.yaml": expected.from_pilot})
        print("To rehearse with the pilot's means and spreads, paste its assumed.yaml into the plan.")
    else:
        outputs.remove(["assumed.yaml"])


def _other_spreads(scenario: Scenario) -> list[Scenario]:
    """The scenario at two other spreads between worlds, since a researcher can know least about that."""
    first, *others = scenario.populations
    unit = 1 if first.measure.binary else first.noise
    spreads = (first.world_spread / 2, first.world_spread * 2) if first.world_spread else (unit, 2 * unit)
    return [replace(scenario, populations=[replace(first, world_spread=s), *others]) for s in spreads]


def _caveats(paid: Sequence[Forecast], contrast: Contrast, pooled: int) -> list[str]:
    caveats = []
    if pooled > 1 and not contrast.between:
        caveats.append(
            "These sizes are for the pooled result. Verdicts on single endpoints need more worlds."
        )
    if contrast.holds_in_each:
        caveats.append(
            f"A verdict that holds in each {' and '.join(contrast.holds_in_each)} needs more worlds."
        )
    if any(f.live and f.live.high and not f.from_pilot for f in paid):
        caveats.append(f"{assumptions()} Run a pilot to measure the cost.")
    return caveats


def _cost(paid: Sequence[Forecast], scale: float) -> tuple[float | None, str]:
    calls = f"{round(scale * sum(f.calls for f in paid)):,} calls"
    known = total(f.live for f in paid) * scale
    unpriced = sum(f.live is None for f in paid)
    if unpriced == len(paid):
        return None, f"{calls}, cost unknown"
    if unpriced:
        return None, f"{calls}, about {dollars([known])} plus an unknown cost for {unpriced} of the endpoints"
    return known.low, f"{calls}, about {dollars([known])}" if known.high else f"{calls}, no charge"
