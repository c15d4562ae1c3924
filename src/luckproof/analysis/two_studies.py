"""One contrast in two studies: the second's less the first's, paired in the worlds that they share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from luckproof.analysis.intervals import by_world, clustered_t
from luckproof.analysis.judging import Judge, Weighed, pooled
from luckproof.analysis.plan.terms import Plan
from luckproof.analysis.results import Fit
from luckproof.protocol.calls import Json

ALPHA = 0.05


@dataclass(frozen=True)
class Side:
    plan: Plan
    tables: Mapping[str, list[Json]]
    endpoints: Sequence[str]

    @cached_property
    def judge(self) -> Judge:
        return Judge.of(self.plan, self.tables, self.endpoints)


def shared_worlds(first: Sequence[Json], second: Sequence[Json]) -> dict[int, int]:
    """For each world of the second table, the number of the world with the same content in the first."""
    columns = sorted((first[0].keys() & second[0].keys()) - {"world"}) if first and second else []
    known, others = _by_content(first, columns), _by_content(second, columns)
    return {number: known[content] for content, number in others.items() if columns and content in known}


def _by_content(rows: Sequence[Json], columns: Sequence[str]) -> dict[object, int]:
    worlds: dict[int, list[object]] = {}
    for row in rows:
        worlds.setdefault(row["world"], []).extend(row[column] for column in columns)
    seen: Counter[object] = Counter()
    numbers: dict[object, int] = {}
    for number, values in worlds.items():
        seen[content := tuple(values)] += 1  # Two worlds of one study may be alike.
        numbers[content, seen[content]] = number
    return numbers


def difference(
    name: str, sides: tuple[Side, Side], ids: tuple[Sequence[str], Sequence[str]], shared: Mapping[int, int]
) -> Fit:
    """A contrast in the second study less that in the first. A shared world pairs them, as one cluster."""
    # Each side is weighted as its own plan has it, so that the difference is that of the two estimates.
    first, second = (
        pooled(side.plan, side.judge.groups(side.plan.contrasts[name], pool))[0]
        for side, pool in zip(sides, ids, strict=True)
    )
    groups = [replace(sets, weights=-sets.weights) for sets in first]
    for sets in second:
        numbers = [shared.get(world, -1 - world) for world in sets.world.tolist()]
        groups.append(replace(sets, world=np.array(numbers, dtype=np.int64)))
    plans = [sides[0].plan] * len(first) + [sides[1].plan] * len(second)
    totals = [
        total.evened() if plan.weighs_worlds_equally else total
        for plan, total in zip(plans, by_world(groups), strict=True)
    ]
    return Weighed(clustered_t(groups, totals, ALPHA), totals).fit()
