"""From a contrast's `plus` and `minus`, `weights` or `slope` to a weight for each cell."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from luckproof.analysis.plan.plan_reader import Block, as_list, require_level
from luckproof.analysis.plan.terms import Across, Cell, Measure, Part, Side, spelled
from luckproof.errors import InputError, Place
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json
from luckproof.protocol.text import some
from luckproof.protocol.validation import did_you_mean

MAX_CELLS = 2000
_MOST_NAMED = 6
_FREE_IT = "Leave `{}` out of the cells, or list its levels there."


@dataclass(frozen=True)
class Selection:
    """The cells whose mean one entry under `plus`, `minus` or `weights` stands for."""

    where: Place
    blocks: Sequence[Sequence[Cell]]
    """For each combination of the levels that it names, the cells that are run."""
    unnamed: tuple[str, ...]
    worlds: Sequence[Mapping[str, str]]
    """Each combination of the levels that it names for dealt factors and draws."""
    share: float = 1

    @property
    def cells(self) -> list[Cell]:
        return [cell for block in self.blocks for cell in block]


def read_selections(entry: Block, measure: Measure, averaged: Collection[str]) -> list[Selection]:
    """Reads the cells that a contrast selects. It averages over the `averaged` factors left unnamed."""
    slope = entry.get("slope", "")
    if slope:
        entry.choice("slope", measure.levels, f"a factor of `{measure.name}`")
        if words := [value for value in measure.levels[slope] if not is_number(value)]:
            cause = f"a slope needs numbers as levels, and `{slope}` has `{words[0]}`."
            raise entry.refuse(cause, "Use `weights` instead.", "slope")
    # The measure's `assume` must not fix the factor of a slope.
    measure = replace(measure, assume={f: at for f, at in measure.assume.items() if f != slope})
    found = []
    for selector, share, where in _selectors(entry):
        if slope in measure.uncrossed:
            selection = select(measure, {slope: list(measure.uncrossed[slope]), **selector}, where, averaged)
            found += _slope_between_worlds(selection, slope, share)
        else:
            found.append(replace(select(measure, selector, where, averaged), share=share))
    return found


def _selectors(entry: Block) -> Iterator[tuple[Json, float, Place]]:
    if "weights" in entry:
        for other in ("plus", "minus", "mean"):
            if entry.get(other):
                raise entry.refuse("`weights` stands in its place.", "Remove one of the two.", other)
        weighed = [given for given in entry.entries("weights") if given["weight"]]
        if not weighed:
            raise entry.refuse("every weight is zero.", "Give one another value.", "weights")
        yield from ((given["where"], given["weight"], given.where("where")) for given in weighed)
        return
    if "plus" not in entry and ("slope" not in entry or entry["minus"]):
        raise entry.refuse("missing.", "Add it, or give `slope` or `weights`.", "plus")
    for side, sign in (("plus", 1), ("minus", -1)):
        selectors = entry.get(side, [{}])
        for position, selector in enumerate(selectors):
            yield selector, sign / len(selectors) if entry["mean"] else sign, entry.where(side, position)


def cross(selector: Json, factors: Sequence[str], where: Place) -> list[Cell]:
    """Every combination of the levels that the selector gives for these factors."""
    _require_factors(selector, factors, where)
    for factor in factors:
        if factor not in selector:
            raise InputError(f"`{factor}` is missing.", where, "Give a value, or a list to take their mean.")
    values = [as_list(selector[factor]) for factor in factors]
    if math.prod(map(len, values)) > MAX_CELLS:
        raise InputError(f"this names more than {MAX_CELLS:,} cells.", where, "Shorten its lists.")
    return [tuple(map(level, cell)) for cell in itertools.product(*values)]


def select(measure: Measure, selector: Json, where: Place, averaged: Collection[str]) -> Selection:
    selector = {**measure.assume, **selector}
    _require_factors(selector, (*measure.factors, *measure.uncrossed), where)
    unnamed = tuple(factor for factor in measure.factors if factor in averaged and factor not in selector)
    named = [factor for factor in measure.factors if factor not in unnamed]
    run: dict[Cell, list[Cell]] = {}
    for cell in measure.cells:
        run.setdefault(measure.narrowed(cell, named), []).append(cell)
    wanted = cross({f: selector[f] for f in named if f in selector}, named, where)
    for levels in wanted:
        if levels not in run:
            for factor, value in zip(named, levels, strict=True):
                require_level(factor, value, measure.levels[factor], where)
            way_out = f"Choose one that it has ({'/'.join(named)}): {_some(list(run))}."
            raise InputError(f"the measure `{measure.name}` has no cell {spelled(levels)}.", where, way_out)
    dealt = {factor: selector[factor] for factor in measure.uncrossed if factor in selector}
    kinds = [dict(zip(dealt, kind, strict=True)) for kind in cross(dealt, list(dealt), where)]
    for kind in kinds:
        for factor, value in kind.items():
            require_level(factor, value, measure.uncrossed[factor], where)
    return Selection(where, [run[levels] for levels in wanted], unnamed, kinds)


def _require_factors(selector: Json, factors: Sequence[str], where: Place) -> None:
    for key in selector:
        if key not in factors:
            raise InputError(f"`{key}` is not a factor of these cells.", where, did_you_mean(key, factors))


def _some(cells: Sequence[Cell]) -> str:
    return some(list(map(spelled, cells)), _MOST_NAMED)


def parts_of(measure: Measure, selections: Sequence[Selection], entry: Block, *keys: str) -> tuple[Part, ...]:
    """The weights of the contrast `entry` in each kind of world."""
    _require_like_mixes(measure, selections)
    weights: dict[tuple[tuple[str, str], ...], dict[Cell, float]] = {}
    holders: dict[tuple[object, Cell], list[int]] = {}
    for number, selection in enumerate(selections):
        if differing := selection.worlds[0].keys() ^ selections[0].worlds[0].keys():
            how = "is drawn" if min(differing) in measure.drawn else "varies between worlds"
            cause = f"`{min(differing)}` {how}, and only some of this contrast's cells name it."
            raise InputError(cause, selection.where, "Name it in all of them, or in none.")
        for worlds, block in itertools.product(selection.worlds, selection.blocks):
            kind = tuple(worlds.items())
            in_kind = weights.setdefault(kind, {})
            share = selection.share / (len(selection.worlds) * len(selection.blocks) * len(block))
            for cell in block:
                in_kind[cell] = in_kind.get(cell, 0) + share
                holders.setdefault((kind, cell), []).append(number)
    parts = []
    for kind, in_kind in weights.items():
        if kept := {cell: weight for cell, weight in in_kind.items() if abs(weight) > 1e-12}:
            # Cells form one term where the same selections hold them, with the same weight.
            means = [(holders[kind, cell], weight) for cell, weight in kept.items()]
            parts.append(Part(kept, tuple(map(means.index, means)), dict(kind)))
    if not parts:
        raise entry.refuse("its cells cancel out.", "Change one of them.", *keys)
    if entry.get("slope") in measure.factors:
        parts = [_slope_within_worlds(part, measure, entry["slope"], entry.where("slope")) for part in parts]
    if "slope" in entry or "weights" in entry:
        parts = [replace(part, scale=_heaviest(part)) for part in parts]
    return tuple(parts)


def parts_by_level(
    measure: Measure, selections: Sequence[Selection], factor: str, entry: Block, key: str
) -> dict[str, tuple[Part, ...]]:
    """The parts at each level of a factor. A selection with only one, such as a shared control, is in all."""
    position = measure.factors.index(factor)
    spans = [list(dict.fromkeys(cell[position] for cell in selection.cells)) for selection in selections]
    wide = [levels for levels in spans if len(levels) > 1]
    if not wide:
        cause = f"every cell of this contrast has one fixed `{factor}`, so there is nothing to split."
        raise entry.refuse(cause, _FREE_IT.format(factor), key)
    if any(set(levels) != set(wide[0]) for levels in wide):
        raise entry.refuse(f"the cells have different levels of `{factor}`.", "Give them the same ones.", key)

    def narrowed(value: str) -> Iterator[Selection]:
        for selection, levels in zip(selections, spans, strict=True):
            blocks = ([cell for cell in block if cell[position] == value] for block in selection.blocks)
            yield replace(selection, blocks=list(filter(None, blocks))) if len(levels) > 1 else selection

    return {value: parts_of(measure, list(narrowed(value)), entry, key) for value in wide[0]}


def _require_like_mixes(measure: Measure, selections: Sequence[Selection]) -> None:
    """Refuses cells in which a difference in what is averaged over would pass for one in what is named."""
    mixes = {
        (one.unnamed, frozenset(measure.narrowed(cell, one.unnamed) for cell in block)): (one, block)
        for one in selections
        for block in one.blocks
    }
    for (one, block), (other, other_block) in itertools.combinations(mixes.values(), 2):
        shared = [factor for factor in one.unnamed if factor in other.unnamed]
        here = Counter(measure.narrowed(cell, shared) for cell in block)
        there = Counter(measure.narrowed(cell, shared) for cell in other_block)
        if any(here[mix] * there.total() != there[mix] * here.total() for mix in here):
            raise InputError(
                f"this would compare unlike mixes of {'/'.join(shared)}, since not every combination is run: "
                f"{_some(list(there.elements()))} against {_some(list(here.elements()))}.",
                other.where,
                "Name the levels that you mean in each cell, or under the measure's `assume`.",
            )


def _heaviest(part: Part) -> float:
    sides = ([sign * part.weights[cell] for cell in cells] for cells in part.by_term for sign in (1, -1))
    return max(math.fsum(weight for weight in side if weight > 0) for side in sides)


# Slopes.


def is_number(level: str) -> bool:
    try:
        return math.isfinite(float(level))
    except ValueError:
        return False


def _least_squares(levels: Sequence[float], factor: str, where: Place) -> list[float]:
    """The weights that give the slope of the values at these levels."""
    if len(set(levels)) < 2:
        cause = f"a slope needs two levels of `{factor}`, and some of these cells have only one."
        raise InputError(cause, where, _FREE_IT.format(factor))
    mean, reach = fmean(levels), max(levels) - min(levels)
    centred = [0.0 if abs(level - mean) < 1e-12 * reach else level - mean for level in levels]
    spread = math.fsum(distance * distance for distance in centred)
    if not 1e-12 < reach < 1e7:  # Estimates are kept to ten decimals.
        raise InputError(f"the levels of `{factor}` span {reach:g}.", where, "Give them in another unit.")
    return [distance / spread for distance in centred]


def _slope_between_worlds(selection: Selection, factor: str, share: float) -> list[Selection]:
    levels = list(dict.fromkeys(kind[factor] for kind in selection.worlds))
    weights = _least_squares(list(map(float, levels)), factor, selection.where)
    return [
        replace(selection, share=share * weight, worlds=[k for k in selection.worlds if k[factor] == level])
        for level, weight in zip(levels, weights, strict=True)
    ]


def _slope_within_worlds(part: Part, measure: Measure, factor: str, where: Place) -> Part:
    """The part with the slope of each term's cells in place of their mean."""
    position, weights = measure.factors.index(factor), dict(part.weights)
    for cells in part.by_term:
        others = {cell[:position] + cell[position + 1 :] for cell in cells}
        if len(cells) != len(others) * len({cell[position] for cell in cells}):
            raise InputError(
                f"the levels of `{factor}` are run with unlike mixes of the other factors, which "
                "would pass for a slope.",
                where,
                "Under `plus`, name levels that are run together.",
            )
        share = math.fsum(part.weights[cell] for cell in cells)
        slope = _least_squares([float(cell[position]) for cell in cells], factor, where)
        weights |= {cell: share * weight for cell, weight in zip(cells, slope, strict=True)}
    return replace(part, weights=weights, along=tuple(float(cell[position]) for cell in weights))


# Sides.


def sides_of(
    selections: Sequence[Selection], is_mean: bool, across: Across | None, between: Mapping[str, float] | None
) -> tuple[Side, ...]:
    """A side for each selection, or with `is_mean` for each sign. Each further comparison doubles them."""
    signs = [[one for one in selections if (one.share > 0) == is_added] for is_added in (True, False)]
    groups = list(filter(None, signs)) if is_mean else [[one] for one in selections]
    are_alike = all(one.worlds == group[0].worlds for group in groups for one in group)
    are_means = all(math.isclose(abs(sum(one.share for one in group)), 1) for group in groups)
    if not (are_alike and are_means) or len(between or ()) > 2:
        return ()
    sides = [Side(group[0].share > 0, _mean_weights(group), tuple(group[0].worlds)) for group in groups]
    if across:
        sides = [
            Side(side.is_added == keeps, side.weights, tuple({**w, across.column: kind} for w in side.worlds))
            for keeps, kind in ((True, across.plus), (False, across.minus))
            for side in sides
        ]
    if between:
        sides = [
            replace(side, is_added=side.is_added == keeps, endpoint=endpoint)
            for keeps, endpoint in zip((True, False), between, strict=True)
            for side in sides
        ]
    return tuple(sides)


def _mean_weights(selections: Sequence[Selection]) -> dict[Cell, float]:
    weights: dict[Cell, float] = {}
    for one in selections:
        for block in one.blocks:
            for cell in block:
                weights[cell] = weights.get(cell, 0) + abs(one.share) / (len(one.blocks) * len(block))
    return weights
