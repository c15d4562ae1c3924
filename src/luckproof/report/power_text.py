"""A design's diagnosis in sentences and a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.ticker import NullLocator, PercentFormatter

from luckproof.analysis.plan.terms import EQUIVALENCE, Contrast
from luckproof.analysis.precision import tidy
from luckproof.protocol.calls import Json
from luckproof.report.figure_style import ACCENT, DASHES, GREY, MARKERS, house_style, new_figure, saved
from luckproof.report.numbers import counted, percent


@dataclass(frozen=True)
class Diagnosis:
    contrast: Contrast
    rows: Sequence[Json]
    """A row for each size and effect, in order of worlds."""
    by_spread: Sequence[Json]
    """The rows at the expected effect, in order of the spread between worlds, and then of worlds."""
    expected: float
    target: float
    alpha: float
    planned_worlds: int
    endpoints: int
    costs: Mapping[int, str]
    """The calls and the cost in words, by the number of worlds."""
    assumptions: str
    caveats: Sequence[str]

    def at(self, effect: float) -> list[Json]:
        return [row for row in self.rows if row["effect"] == effect]

    def spreads(self) -> dict[float, list[Json]]:
        found: dict[float, list[Json]] = {}
        for row in self.by_spread:
            found.setdefault(row["world_spread"], []).append(row)
        return found

    def enough(self, rows: Sequence[Json], measure: str = "claim") -> Json | None:
        return next((row for row in rows if row[measure] >= self.target), None)

    def as_planned(self, rows: Sequence[Json]) -> Json:
        return next(row for row in rows if row["worlds"] == self.planned_worlds)


def power_summary(diagnosis: Diagnosis) -> Json:
    """The diagnosis as JSON. `worlds_needed` is the fewest of those tried, or None if none is enough."""

    def answer(rows: Sequence[Json]) -> Json:
        enough = diagnosis.enough(rows)
        planned, here = diagnosis.as_planned(rows), diagnosis.enough(rows, "claim_here")
        return {
            "power": planned["claim"],
            "worlds_needed": enough["worlds"] if enough else None,
            "power_here": planned["claim_here"],
            "worlds_needed_here": here["worlds"] if here else None,
        }

    return {
        "contrast": diagnosis.contrast.name,
        "test": diagnosis.contrast.test,
        "effect": diagnosis.expected,
        "target": diagnosis.target,
        "studies": diagnosis.rows[0]["studies"],
        "assumptions": diagnosis.assumptions,
        "worlds": diagnosis.planned_worlds,
        **answer(diagnosis.at(diagnosis.expected)),
        "by_spread": [
            {"world_spread": spread, **answer(rows)} for spread, rows in diagnosis.spreads().items()
        ],
    }


def power_lines(diagnosis: Diagnosis) -> list[str]:
    contrast, expected = diagnosis.contrast, diagnosis.expected
    is_equivalence = contrast.test == EQUIVALENCE
    goal, verb = f"To detect {contrast.name} = {expected:.4g}", "detect"
    if is_equivalence:
        within = f"within {contrast.margin:g} of {contrast.null}"
        goal = f"To show that {contrast.name} is {within} when it is {expected:.4g}"
        verb = "show equivalence at"
    planned = [row for row in diagnosis.rows if row["worlds"] == diagnosis.planned_worlds]
    no_effect = next((row for row in planned if row["truth"] == tidy(contrast.against)), None)
    powers = "; ".join(
        f"{r['truth']:.4g} in {_share(r, 'claim')}" for r in planned if r is not no_effect or is_equivalence
    )
    lines = [
        f"Simulated: {diagnosis.rows[0]['studies']:,} studies of {counted(diagnosis.endpoints, 'endpoint')} "
        "for each size and effect; ± is the Monte Carlo error. A fragile verdict counts as no success.",
        diagnosis.assumptions,
        f"{goal} with {100 * diagnosis.target:g}% power, {_needed(diagnosis, expected, 'claim')}.",
    ]
    if any(row["claim_here"] != row["claim"] for row in diagnosis.at(expected)):
        lines.append(
            f"To show it only in the worlds that are run, {_needed(diagnosis, expected, 'claim_here')}."
        )
    if contrast.margin is not None and no_effect and not is_equivalence:
        what = f"its distance from {contrast.null}" if contrast.against else "it"
        needed = _needed(diagnosis, no_effect["effect"], "bound")
        lines.append(f"To bound {what} under {contrast.margin:g} when it is {contrast.null}, {needed}.")
    return [
        *lines,
        f"The protocol's {diagnosis.planned_worlds:,} worlds ({diagnosis.costs[diagnosis.planned_worlds]}) "
        f"{verb} {powers or 'no effect, since none was simulated'}.",
        _by_spread(diagnosis),
        _errors(diagnosis.rows),
        *diagnosis.caveats,
    ]


def _needed(diagnosis: Diagnosis, effect: float, measure: str) -> str:
    rows = diagnosis.at(effect)
    row = diagnosis.enough(rows, measure) or rows[-1]
    outcome = f"{_share(row, measure)} of studies; {diagnosis.costs[row['worlds']]}"
    if row[measure] < diagnosis.target:
        advice = "Add larger sizes to the plan's `power.worlds`"
        if measure != "bound" and row["hypothesis_is_false"]:
            advice = "Check that the means which you assume make its hypothesis true"
        elif row[measure] + row["fragile"] >= diagnosis.target:
            advice = f"Missing answers make {percent(row['fragile'])} of verdicts fragile: try to lose fewer"
        return f"{row['worlds']:,} worlds are too few ({outcome}). {advice}"
    if row is rows[0]:
        return f"{row['worlds']:,} worlds, the fewest tried, are enough ({outcome})"
    return f"you need {row['worlds']:,} worlds, of the sizes tried ({outcome})"


def _by_spread(diagnosis: Diagnosis) -> str:
    parts = []
    for spread, rows in diagnosis.spreads().items():
        enough = diagnosis.enough(rows)
        needed = f"{enough['worlds']:,}" if enough else f"over {rows[-1]['worlds']:,}"
        parts.append(f"at {spread:.3g}, {percent(diagnosis.as_planned(rows)['claim'])} and {needed} worlds")
    return f"By the spread between worlds, the protocol's power and the size needed: {'; '.join(parts)}."


def _errors(rows: Sequence[Json]) -> str:
    worst, false = min(rows, key=lambda row: row["coverage"]), max(rows, key=lambda row: row["false_any"])
    text = (
        f"Over all sizes and effects, the lowest coverage is {_share(worst, 'coverage')} "
        f"({worst['worlds']:,} worlds, effect {worst['truth']:.4g})"
    )
    if any(row["hypothesis_is_false"] for row in rows):
        text += f", and the highest false-positive rate {_share(false, 'false_any')}"
    biased = max((row for row in rows if row["bias"] is not None), key=lambda r: abs(r["bias"]), default=None)
    if biased:
        text += f". The largest bias is {biased['bias']:+.4f} ± {biased['bias_mcse']:.4f}"
    return f"{text}."


def _share(row: Json, measure: str) -> str:
    return f"{percent(row[measure])} ± {100 * row[f'{measure}_mcse']:.1f}"


def power_figure(diagnosis: Diagnosis) -> dict[str, bytes]:
    contrast = diagnosis.contrast
    panels = [("claim", "Shown equivalent" if contrast.test == EQUIVALENCE else "Detected", diagnosis.target)]
    if contrast.margin is not None and contrast.test != EQUIVALENCE:
        panels.append(("bound", f"Bounded under {contrast.margin:g}", diagnosis.target))
    panels.append(("coverage", "Coverage", 1 - diagnosis.alpha))
    sizes = sorted(diagnosis.costs)
    costs = " ".join(f"{size:,} worlds: {diagnosis.costs[size]}." for size in (sizes[0], sizes[-1]))
    footer = (
        f"SIMULATED DATA. {diagnosis.assumptions} Bars are two Monte Carlo errors; grey lines mark the "
        f"target and the protocol's size. {costs}"
    )
    with house_style():
        figure = new_figure(8, 3.3, footer)
        for axes, (measure, title, line) in zip(figure.subplots(1, len(panels)), panels, strict=True):
            axes.axhline(line, color=GREY, linewidth=0.6)
            axes.axvline(diagnosis.planned_worlds, color=GREY, linewidth=0.6)
            for number, effect in enumerate(sorted({row["effect"] for row in diagnosis.rows})):
                rows = diagnosis.at(effect)
                axes.errorbar(
                    [row["worlds"] for row in rows],
                    [row[measure] for row in rows],
                    [2 * row[f"{measure}_mcse"] for row in rows],
                    label=f"{rows[0]['truth']:.4g}",
                    color=ACCENT if effect == diagnosis.expected else GREY,
                    marker=MARKERS[number % len(MARKERS)],
                    markersize=4,
                    linestyle=DASHES[number % len(DASHES)],
                    linewidth=1,
                )
            axes.set(title=title, xlabel="Worlds", xscale="log")
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.xaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            lowest = min(line, *(row[measure] for row in diagnosis.rows)) - 0.04
            axes.set_ylim((lowest, 1.005) if measure == "coverage" else (-0.03, 1.03))
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, title=f"True {contrast.name}", loc="outside upper center", ncols=7)
        return {kind: saved(figure, kind) for kind in ("svg", "pdf")}
