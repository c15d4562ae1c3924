"""How a plan's estimator and decision rules behave over many simulated studies."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from luckproof.analysis.judging import Judge, weigh
from luckproof.analysis.plan.terms import ABOVE, BELOW, EQUIVALENCE, Contrast, Measure, Plan
from luckproof.analysis.power.simulated_answers import Scenario
from luckproof.analysis.precision import tidy
from luckproof.analysis.sets import Flags, Floats
from luckproof.analysis.verdicts import INSIDE, confirms, confirms_here, loses_a_claim
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.draws import Draws

_ANSWERS_PER_BATCH = 400_000
_MEANS = {
    "bias": "The mean of the estimate less the truth.",
    "half_width": "The mean half-width of the interval.",
    "coverage": "The share of intervals that hold the truth. A study without an interval counts as a miss.",
    "detect": "Power: the share in which the test passes, and the missing answers could not overturn that.",
    "claim": "The share in which that holds for the contrasts beside it too.",
    "claim_here": "The share in which all of those are at least shown in the worlds that were run.",
    "bound": "The share of verdicts under the margin that the missing answers could not overturn.",
    "fragile": "The share of verdicts that the missing answers could overturn.",
    "false_any": "The share in which a false hypothesis, its own or a confirmatory one, passed its test.",
    "false_bound": "The share in which it was said to be under the margin, and is not.",
}
DIAGNOSIS_COLUMNS = (
    Column("worlds", "integer", "Worlds in each simulated study."),
    Column("effect", "number", "The effect asked for."),
    Column("truth", "number", "The contrast's true value."),
    Column("studies", "integer", "Simulated studies."),
    *itertools.chain.from_iterable(
        (Column(name, "number", meaning), Column(f"{name}_mcse", "number", "Its Monte Carlo error."))
        for name, meaning in _MEANS.items()
    ),
)


def can_simulate(contrast: Contrast) -> bool:
    across, measure = contrast.across, contrast.measure
    return measure.unit == "world" and (across is None or across.column in measure.uncrossed)


def family_of(plan: Plan, target: Contrast, measures: Collection[str]) -> list[Contrast]:
    """The target and the contrasts simulated with it. Others keep their place in Holm's procedure."""
    wanted = {c.name: c for c in (*plan.with_beside(target), *plan.of_tier("confirmatory"))}
    return [c for c in wanted.values() if c.measure.name in measures and can_simulate(c)]


def simulated_cells(measure: Measure, family: Sequence[Contrast]) -> Measure:
    cells = (cell for c in family if c.measure.name == measure.name for cell in c.cells)
    return replace(measure, cells=tuple(dict.fromkeys(cells)))


def true_value(plan: Plan, contrast: Contrast, scenario: Scenario, pool: Sequence[str]) -> float:
    groups = Judge(plan, scenario.truth(), scenario.world_rows()).groups(contrast, pool)
    return tidy(weigh(plan, groups).evidence.estimate)


def diagnose(
    plan: Plan, family: Sequence[Contrast], scenario: Scenario, pool: Sequence[str], studies: int, seed: str
) -> Json:
    """Power, coverage and bias of the family's first contrast, judged with the rest as in a real run."""
    target = family[0]
    truths = {contrast.name: true_value(plan, contrast, scenario, pool) for contrast in family}
    truth = truths[target.name]
    needed = [c for c in family if c is target or c.name in target.besides]
    nulls = [c for c in family if (c is target or c.tier == "confirmatory") and _is_false(c, truths[c.name])]
    sides = (False, True) if any(population.missing for population in scenario.populations) else ()
    label = (scenario.worlds, truth, *(population.world_spread for population in scenario.populations))
    random = np.random.default_rng(int.from_bytes(Draws(seed).digest("power", *label)))
    worlds, step = scenario.world_rows(), max(_ANSWERS_PER_BATCH // scenario.size, 1)

    seen: dict[str, list[Floats | Flags]] = {measure: [] for measure in _MEANS}
    for start in range(0, studies, step):
        judge = Judge(plan, scenario.studies(min(step, studies - start), random), worlds)
        groups = [(contrast, judge.groups(contrast, pool)) for contrast in family]
        main = judge.judge(groups, plan.confirmatory)
        extremes = [judge.judge(groups, plan.confirmatory, highest) for highest in sides] or [main]
        fragile = {
            name: np.any([loses_a_claim(judged.claims, other[name].claims) for other in extremes], axis=0)
            for name, judged in main.items()
        }
        success = {c.name: confirms(c, main[c.name].claims) & ~fragile[c.name] for c in needed}
        result, is_inside = main[target.name].weighed.evidence, main[target.name].claims & INSIDE > 0
        never = np.zeros_like(is_inside)
        shown_here = [confirms_here(c, one[c.name].claims) for c in needed for one in (main, *extremes)]
        batch = {
            "bias": result.estimate - truth,
            "half_width": (result.high - result.low) / 2,
            "coverage": (result.low <= truth) & (truth <= result.high),
            "detect": success[target.name],
            "claim": np.all(list(success.values()), axis=0),
            "claim_here": np.all(shown_here, axis=0),
            "bound": is_inside & ~fragile[target.name],
            "fragile": fragile[target.name],
            "false_any": np.any([never, *(confirms(c, main[c.name].claims) for c in nulls)], axis=0),
            "false_bound": is_inside & _reaches_margin(target, truth),
        }
        for measure, values in batch.items():
            seen[measure].append(values)

    row: Json = {"worlds": scenario.worlds, "effect": truth, "truth": truth, "studies": studies}
    row["hypothesis_is_false"] = _is_false(target, truth)
    for measure, found in seen.items():
        row[measure], row[f"{measure}_mcse"] = _mean_and_error(np.concatenate(found).astype(float))
    return row


def _is_false(contrast: Contrast, truth: float) -> bool:
    if contrast.test == EQUIVALENCE:
        return _reaches_margin(contrast, truth)
    effect = round(truth - contrast.against, 10)
    return {ABOVE: effect <= 0, BELOW: effect >= 0}.get(contrast.test, effect == 0)


def _reaches_margin(contrast: Contrast, truth: float) -> bool:
    effect = round(truth - contrast.against, 10)
    size = {ABOVE: effect, BELOW: -effect}.get(contrast.test, abs(effect))
    return contrast.margin is not None and size >= contrast.margin


def _mean_and_error(values: Floats) -> tuple[float | None, float | None]:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None, None
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))
