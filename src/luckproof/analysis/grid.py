"""A measure's table as arrays over endpoints, units and cells."""

from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luckproof.analysis.plan.terms import Measure, Part, several_rows
from luckproof.analysis.precision import NEGLIGIBLE
from luckproof.analysis.sets import Flags, Floats, Integers, MatchedSets
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import UNAVAILABLE, Json

CORRECTION = ":correction"
"""A corrected row's key for the three numbers of `MatchedSets.correction`."""
UNCORRECTED = ":uncorrected"
"""A corrected row's key for the judge's own value."""
FINEST = 1e-3
"""The smallest step, as a share of the range, so that worlds that all agree still get an interval."""


@dataclass(frozen=True)
class Grid:
    measure: Measure
    endpoints: Sequence[str]
    units: Sequence[str]
    worlds: Integers
    """The world of each unit, or the first world of its cluster."""
    values: Floats
    """The mean of each cell's answered samples. A leading axis may hold many simulated studies."""
    planned: Flags
    lost: Floats | None = None
    """The share of each cell's samples that is missing, where there are several."""
    ends: tuple[Floats, Floats] | None = None
    """Each cell's lowest and highest sample, where there are several."""
    applies: Flags | None = None
    """Whether a cell has any row that counts, where a condition or a draw leaves some out."""
    correction: Floats | None = None
    """As in `MatchedSets`."""
    narrowed: Callable[[frozenset[tuple[str, str]]], "Grid"] | None = None
    step: float = 1
    """The least difference between two replies."""

    def given(self, draws: Mapping[str, str]) -> "Grid":
        """The same grid, from only the rows that drew these levels."""
        return self.narrowed(frozenset(draws.items())) if draws and self.narrowed else self

    def sets(
        self,
        part: Part,
        endpoints: Sequence[str],
        units: Set[str] | None = None,
        between: Mapping[str, float] | None = None,
    ) -> MatchedSets:
        """The part's matched sets. With `between`, a set holds a unit on all those endpoints, weighted."""
        panel = np.array([self.endpoints.index(e) for e in between or endpoints], dtype=np.int64)
        cells = np.array([self.measure.cells.index(cell) for cell in part.weights], dtype=np.int64)
        signs, terms = np.array(list(part.weights.values()), dtype=float), part.terms
        along = np.tile(part.along, len(between) if between else 1) if part.along else None
        planned = self.planned[np.ix_(panel, np.arange(len(self.worlds)), cells)].all(axis=2)
        if units is not None:
            planned &= np.array([unit in units for unit in self.units], dtype=bool)
        if between:
            member, unit = np.nonzero(planned.all(axis=0, keepdims=True))
            at = np.repeat(panel, len(cells))[None, :], unit[:, None], np.tile(cells, len(panel))
            signs = np.concatenate([weight * signs for weight in between.values()])
            terms = tuple(number * len(cells) + term for number in range(len(panel)) for term in terms)
        else:
            member, unit = np.nonzero(planned)
            at = panel[member][:, None], unit[:, None], cells
        places = np.ravel_multi_index(at, self.planned.shape) if len(unit) else np.zeros((0, len(signs)), int)

        def taken(whole: NDArray[Any]) -> NDArray[Any]:
            return whole.reshape(*whole.shape[:-3], self.planned.size).take(places, axis=-1)

        world = self.worlds[unit]
        pairs = len(set(zip(member.tolist(), world.tolist(), strict=True)))
        furthest = None
        if self.ends and len(unit):
            furthest = np.fmin.reduce(taken(self.ends[0]), None), np.fmax.reduce(taken(self.ends[1]), None)
        return MatchedSets(
            taken(self.values),
            world,
            signs,
            self.measure.least,
            self.measure.most,
            per_world=len(world) / pairs if pairs else 1,
            terms=terms,
            lost=None if self.lost is None else taken(self.lost),
            furthest=furthest,
            applies=None if self.applies is None else taken(self.applies),
            along=along,
            scale=part.scale,
            correction=None if self.correction is None else taken(self.correction),
            step=self.step / self.measure.samples,
            member=member,
        )

    def with_ends_of(self, whole: "Grid") -> "Grid":
        """The same grid, in which the furthest values of `whole` stand in for a range's open ends."""
        narrowed = self.narrowed and (lambda at: self.given(dict(at)).with_ends_of(whole.given(dict(at))))
        return replace(self, ends=whole.ends or (whole.values, whole.values), narrowed=narrowed)

    def missing(self) -> "Grid":
        """The same grid, holding the share of each cell's answers that is missing."""
        shares = np.isnan(self.values).astype(float) if self.lost is None else self.lost
        if self.applies is not None:
            shares = np.where(self.applies, shares, np.nan)
        measure = replace(self.measure, least=0, most=1)
        return replace(self, measure=measure, values=shares, lost=None, correction=None, step=1)


def grid_of(
    measure: Measure,
    rows: Iterable[Json],
    endpoints: Sequence[str],
    plan_path: str,
    without: Collection[str] = (),
    first_of: Mapping[int, int] | None = None,
    is_corrected: bool = False,
) -> Grid:
    """A measure's rows as a grid. A row that involves an endpoint of `without` counts as unanswered.

    The range grows to hold every value, since dropping those outside would select on the result.
    A world in `first_of` counts as that world, the first of its cluster.
    Rows that are corrected by labels have a `CORRECTION`, and their values may lie outside the range.
    """
    endpoint_at = {endpoint: position for position, endpoint in enumerate(endpoints)}
    cell_at = {cell: position for position, cell in enumerate(measure.cells)}
    unit_at: dict[tuple[int, str], int] = {}
    places, numbers, applying = array("q"), array("d"), array("b")
    replies, corrections, drawn = array("d"), array("d"), {name: list[str]() for name in measure.drawn}
    for row in rows:  # In one pass that keeps no row, since there may be millions.
        if row["status"] == UNAVAILABLE:
            continue
        unit = unit_at.setdefault((row["world"], level(row[measure.unit])), len(unit_at))
        cell = measure.cell_of(row)
        if cell not in cell_at or row[measure.endpoint] not in endpoint_at:
            continue
        places.extend((endpoint_at[row[measure.endpoint]], unit, cell_at[cell]))
        applying.append(measure.applies_to(row))
        value = row[measure.column] if applying[-1] else None
        if value is not None and not measure.least <= value <= measure.most and not is_corrected:
            measure = replace(measure, least=min(measure.least, value), most=max(measure.most, value))
        if value is None or (without and any(row[column] in without for column in measure.involves)):
            numbers.extend((np.nan, 1))
        else:
            numbers.extend((value, row[measure.lost] if measure.lost else 0))
            replies.append(row[UNCORRECTED] if is_corrected else value)
        corrections.extend(row[CORRECTION] if is_corrected else ())
        for name, levels in drawn.items():
            levels.append(level(row[name]))

    units = sorted(unit_at)
    shape = (len(endpoints), len(units), len(cell_at))
    member, seen_as, column = np.reshape(places, (-1, 3)).astype(np.int64).T
    rank = np.argsort([unit_at[unit] for unit in units]).astype(np.int64)
    at = (member * shape[1] + rank[seen_as]) * shape[2] + column
    asked = np.bincount(at, minlength=int(np.prod(shape))).reshape(shape)
    if (asked > measure.samples).any():
        raise several_rows(measure, measure.cells[np.argwhere(asked > measure.samples)[0][2]], plan_path)
    worlds = np.array([(first_of or {}).get(world, world) for world, _ in units], dtype=np.int64)
    empty = Grid(measure, endpoints, [name for _, name in units], worlds, np.full(shape, np.nan), asked > 0)
    empty = replace(empty, step=smallest_step(measure, np.array(replies)))
    by_row = np.hstack([np.reshape(numbers, (-1, 2)), np.reshape(corrections, (len(at), 3 * is_corrected))])
    drew = {name: np.array(levels, dtype=str) for name, levels in drawn.items()}

    @cache
    def narrowed(draws: frozenset[tuple[str, str]]) -> Grid:
        kept = np.all([applying, *(drew[name] == value for name, value in draws)], axis=0)
        return _filled(empty, at[kept], by_row[kept], bool(draws or measure.condition))

    return replace(narrowed(frozenset()), narrowed=narrowed if measure.drawn else None)


def smallest_step(measure: Measure, replies: Floats) -> float:
    """The least gap among the values that were seen and the range's ends. Zero where the range is open."""
    if not measure.has_range:
        return 0
    span = measure.most - measure.least
    gaps = np.diff(np.unique(np.append(replies, (measure.least, measure.most))))
    return max(float(gaps[gaps > NEGLIGIBLE * span].min(initial=span)), FINEST * span)


def _filled(grid: Grid, at: Integers, by_row: Floats, has_gaps: bool) -> Grid:
    """The grid filled from each row's place and numbers: its value, missing share and any correction."""
    order = np.argsort(by_row[:, 0])  # So that sums do not depend on the order of the rows.
    at, (found, lost, *correction), shape = at[order], by_row[order].T, grid.planned.shape

    def total(weights: Floats | None) -> Floats:
        return np.bincount(at, weights, minlength=grid.planned.size).reshape(shape).astype(float)

    asked, answered = total(None), total((~np.isnan(found)).astype(float))
    values = np.where(answered > 0, total(np.nan_to_num(found)) / np.maximum(answered, 1), np.nan)
    grid = replace(grid, values=values, applies=asked > 0 if has_gaps else None)
    if correction:
        down, up, leverage = (total(part) / np.maximum(answered, 1) for part in correction)
        grid = replace(grid, correction=np.array([down, up, leverage / np.maximum(answered, 1)]))
    if grid.measure.samples == 1 and not grid.measure.lost:
        return grid
    lowest, highest = np.full(shape, np.nan), np.full(shape, np.nan)
    np.fmin.at(lowest.reshape(-1), at, found)
    np.fmax.at(highest.reshape(-1), at, found)
    return replace(grid, lost=total(lost) / np.maximum(asked, 1), ends=(lowest, highest))
