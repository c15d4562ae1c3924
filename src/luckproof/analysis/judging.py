"""From grids to claims. A real run and the simulations of `power` both go through here."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from luckproof.analysis.gaffke import Bound
from luckproof.analysis.grid import CORRECTION, UNCORRECTED, Grid, grid_of
from luckproof.analysis.intervals import ByWorld, Evidence, PValue, by_world, clustered_t, t_and_betting
from luckproof.analysis.notes import Note, Reason, because
from luckproof.analysis.plan.terms import GENERAL, T_AND_BETTING, TWO_SIDED, Contrast, Measure, Part, Plan
from luckproof.analysis.precision import tidy, tidy_p
from luckproof.analysis.results import Fit, Labels, Tables
from luckproof.analysis.sets import Flags, Floats, Groups, Integers, MatchedSets
from luckproof.analysis.verdicts import claims_here, contrary_p_values, holm, one_sided, p_values, passes
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json


def corrected(measure: Measure, rows: Iterable[Json], labels: Labels) -> Iterator[Json]:
    """A judge's rows, corrected by labels. `rows` is gone through twice. A cell without labels has no value.

    A labelled value becomes J + (Y - J) / chance, from the judge's J and the label Y. The mean of a cell then
    has no bias, however the judge errs. No value is clipped, since that would bring the bias back.
    """
    judged, chosen, given = Counter[object](), Counter[object](), Counter[object]()
    seen = {label for label in labels.values.values() if label is not None}
    for row in rows:
        if row[measure.column] is not None:
            place = row[measure.endpoint], measure.cell_of(row)
            judged[place] += 1
            chosen[place] += row["call"] in labels.values
            given[place] += labels.values.get(row["call"]) is not None
            seen = {min(row[measure.column], *seen), max(row[measure.column], *seen)}
    # Where the range has no end, the furthest value seen stands in for it.
    least = measure.least if math.isfinite(measure.least) else min(seen)
    most = measure.most if math.isfinite(measure.most) else max(seen)
    for row in rows:
        value, place = row[measure.column], (row[measure.endpoint], measure.cell_of(row))
        if value is None or not given[place]:
            yield row | {measure.column: None, CORRECTION: (0, 0, 0)}
            continue
        # The estimate takes a skipped label for one that was never chosen. The extremes do not.
        leverage, planned = judged[place] / given[place], judged[place] / chosen[place]
        label = labels.values.get(row["call"], value)
        shift = 0 if label is None else leverage * (label - value)
        ends = (least, most) if label is None else (label, label)
        slack = (planned * (end - value) - shift for end in ends)
        yield row | {measure.column: value + shift, UNCORRECTED: value, CORRECTION: (*slack, leverage)}


@dataclass(frozen=True)
class Weighed:
    """A contrast's evidence, and the totals behind it."""

    evidence: Evidence
    totals: Sequence[ByWorld]
    bound: Bound | None = None

    def fit(self, contrast: Contrast | None = None) -> Fit:
        """One study's row, with the p-value of the contrast's test."""
        # The levels of a draw come from the same sets.
        together = np.max if self.totals[0].is_drawn else np.sum
        found, sizes = self.evidence, together([total.answered for total in self.totals], axis=0)
        n, worlds = int(sizes.sum()), int((sizes > 0).sum())
        if not len(sizes):
            return Fit(0, 0, note=because(Reason.NOT_ASKED))
        if np.isnan(found.estimate):
            return Fit(n, worlds, note=because(Reason.NO_ANSWERS))
        if np.isnan(found.low):
            too_few = min(int(total.worlds) for total in self.totals) < 2
            reason = Reason.ONE_WORLD if too_few else Reason.NO_SPREAD
            return Fit(n, worlds, tidy(found.estimate), note=because(reason))

        def tested(p: PValue) -> float | None:
            if contrast is None:
                return None
            sides = 2 if contrast.test == TWO_SIDED else 1
            least = one_sided(contrast, lambda value, direction: p(value + contrast.against, direction))
            return tidy_p(min(sides * float(least), 1))

        se = None if np.isnan(found.se) else tidy(found.se)
        fit = Fit(n, worlds, tidy(found.estimate), tidy(found.low), tidy(found.high), se, tested(found.p))
        if self.bound is None:
            return fit
        low, high = map(tidy, self.bound.limits())
        if found.general:
            fit = replace(fit, low=max(tidy(found.low), low), high=min(tidy(found.high), high))
        assert found.freedom is not None
        general_p = tested(found.general or self.bound.p)
        return replace(fit, general_low=low, general_high=high, general_p=general_p, df=tidy(found.freedom))


@dataclass(frozen=True)
class Judged:
    contrast: Contrast
    weighed: Weighed
    claims: Integers


def weigh(plan: Plan, groups: Groups, highest: bool | None = None) -> Weighed:
    """A contrast's evidence. With `highest`, each missing answer is first set to raise it, or to lower it."""
    if highest is not None:
        groups = [sets.at_extreme(highest) for sets in groups]
    return plan.estimator.weigh(plan, groups)


def pooled(plan: Plan, groups: Groups) -> tuple[Groups, list[ByWorld]]:
    """The groups and their totals, weighted as the plan has it."""
    if plan.weighs_worlds_equally:
        return groups, [total.evened() for total in by_world(groups)]
    if plan.estimator.weighs_endpoints_equally(plan):
        groups = [part for group in groups for part in group.by_size_of_endpoint()]
    return groups, by_world(groups)


def by_inference(plan: Plan, whole: Groups, is_cell: bool) -> Weighed:
    """Computes both intervals, and the tests that the plan's `inference` names. A cell gets no bet."""
    groups, totals = pooled(plan, whole)
    # The levels of a draw share their sets, which can be counted only before a split by endpoint.
    counted = by_world(whole) if whole[0].is_drawn and len(groups) > len(whole) else totals
    is_bet = plan.inference == T_AND_BETTING and not is_cell and groups[0].correction is None
    first = (t_and_betting if is_bet else clustered_t)(groups, totals, plan.alpha)
    bound = Bound(groups, totals, first, plan.alpha)
    if plan.inference != GENERAL:
        return Weighed(first, counted, bound=bound)
    general = cache(bound.p)

    def p(value: float, direction: int) -> Floats:
        """The p-value for these worlds. A general one that is proved holds for them too, so it caps this."""
        usual = first.p(value, direction)
        return np.minimum(usual, general(value, direction)) if bound.is_proved else usual

    return Weighed(replace(first, p=p, general=general), counted, bound=bound)


class Judge:
    def __init__(self, plan: Plan, grids: Mapping[str, Grid], worlds: Iterable[Json]) -> None:
        """Judges a plan's contrasts on these grids. `worlds` is the table that gives the kinds of world."""
        self.plan, self.grids, self.worlds = plan, grids, worlds
        self._units: dict[tuple[str, str], dict[str, set[str]]] = {}

    @classmethod
    def of(
        cls,
        plan: Plan,
        tables: Tables,
        ids: Sequence[str],
        without: Collection[str] = (),
        labels: Labels | None = None,
    ) -> "Judge":
        grids = {}
        for measure in plan.measures:
            rows, first_of = tables[measure.table], plan.clusters(measure.table)
            is_corrected = labels is not None and labels.measure == measure.name
            if labels and is_corrected:
                rows = corrected(measure, rows, labels)
            grids[measure.name] = grid_of(measure, rows, ids, plan.path, without, first_of, is_corrected)
        return cls(plan, grids, tables[plan.subgroups] if plan.subgroups else [])

    def range_note(self, measure: Measure) -> Note | None:
        found = self.grids[measure.name].measure
        if found == measure:
            return None
        return because(Reason.RANGE_WIDENED, measure=measure.name, least=found.least, most=found.most)

    def units_by(self, unit: str, column: str) -> dict[str, set[str]]:
        if (unit, column) not in self._units:
            found = self._units[unit, column] = {}
            for row in sorted((r for r in self.worlds if r[column] is not None), key=lambda r: r[column]):
                found.setdefault(level(row[column]), set()).add(level(row[unit]))
        return self._units[unit, column]

    def split(self, contrast: Contrast, factor: str) -> dict[str, Contrast]:
        """The contrast at each level of a factor, a draw or a column of the worlds."""
        drawn, unit = contrast.measure.drawn, contrast.measure.unit
        levels = contrast.within.get(factor) or drawn.get(factor) or self.units_by(unit, factor)
        return {value: contrast.at(factor, value) for value in levels}

    def sets(
        self, grid: Grid, part: Part, ids: Sequence[str], between: Mapping[str, float] | None = None
    ) -> MatchedSets:
        draws = {name: value for name, value in part.worlds.items() if name in grid.measure.drawn}
        worlds = {name: value for name, value in part.worlds.items() if name not in draws}
        kinds = [self.units_by(grid.measure.unit, column).get(at, set()) for column, at in worlds.items()]
        units = set.intersection(*kinds) if kinds else None
        return replace(grid.given(draws).sets(part, ids, units, between), is_drawn=bool(draws))

    def groups(self, contrast: Contrast, ids: Sequence[str]) -> list[MatchedSets]:
        grid = self.grids[contrast.measure.name]
        return [self.sets(grid, part, ids, contrast.between) for part in contrast.signed_parts]

    def judge(
        self,
        contrasts: Sequence[tuple[Contrast, Groups]],
        family: Sequence[str],
        highest: bool | None = None,
        across: Mapping[str, Flags] | None = None,
    ) -> dict[str, Judged]:
        """Each contrast's claims, with Holm's adjustment over `family` and each family that the plan names.

        `across` says which tests have stood a further one, across the endpoints.
        """
        plan = self.plan
        named: dict[str, list[str]] = {}
        for contrast in plan.contrasts.values():
            if contrast.family:
                named.setdefault(contrast.family, []).append(contrast.name)
        weighed = [(contrast, weigh(plan, groups, highest)) for contrast, groups in contrasts]
        sought, contrary = (
            passes(plan, {c.name: test(c, found.evidence) for c, found in weighed}, [family, *named.values()])
            for test in (p_values, contrary_p_values)
        )
        judged = {}
        for contrast, found in weighed:
            name = contrast.name
            passed, refuted = (tests[name] & (across or {}).get(name, True) for tests in (sought, contrary))
            all_pass = (np.asarray(tests.all(axis=0)) for tests in (passed, refuted))
            claims = plan.estimator.claims(plan, contrast, found.evidence, *all_pass)
            if found.bound:
                claims = claims | claims_here(contrast, found.evidence, passed[0] | refuted[0])
            judged[name] = Judged(contrast, found, claims)
        return judged

    def stands_across(self, contrast: Contrast, ids: Sequence[str], highest: bool | None) -> Flags:
        """Whether each endpoint's test, or its contrary, passes Holm's adjustment across endpoints."""
        found = [weigh(self.plan, self.groups(contrast, [id_]), highest).evidence for id_ in ids]
        sought, contrary = (
            holm([test(contrast, evidence) for evidence in found], self.plan.alpha / 2)
            for test in (p_values, contrary_p_values)
        )
        return sought | contrary
