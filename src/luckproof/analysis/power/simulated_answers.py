"""Simulated answers with a known truth, for diagnosing a design.

A `Population` is what is true of one measure. A plan gives every mean under `assumed` (`as_assumed`), or its
`power` gives one rate, and raises some cells above it (`with_raised_cells`). A `Scenario` draws studies.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import optimize, special

from luckproof.analysis.grid import FINEST, Grid, smallest_step
from luckproof.analysis.plan.terms import ROUND, Measure
from luckproof.analysis.sets import Flags, Floats, Integers
from luckproof.protocol.assumed import assumed_mean
from luckproof.protocol.calls import Json

STEPS = 12
"""The number of equally likely steps into which a normal spread is cut, for a yes or a no."""
USUAL_PERSISTENCE = 0.8
"""The `persistence` of a plan that gives none. Independent rounds would promise too much power."""


@dataclass(frozen=True)
class Population:
    """What is true of one measure."""

    measure: Measure
    """The plan's measure, with only the cells that are simulated."""
    means: Floats
    """The true means, by endpoint, kind of world and cell. With `draws`, a kind has a row for each."""
    world_spread: float
    """The standard deviation between worlds, in log odds for a yes or a no.

    Half of that variance is shared by all cells of a world, and half is each cell's own.
    """
    noise: float = 0
    """The standard deviation between the samples of one cell, for a number."""
    missing: float = 0
    """The chance that an answer is missing."""
    draws: Sequence[Mapping[str, str]] = ({},)
    """The combinations of drawn levels, each as likely as any other."""
    applies: float = 1
    """The chance that a row meets the measure's condition."""
    persistence: float = 0
    """The chance that a round repeats the luck of the round before."""

    @property
    def needs_single_rows(self) -> bool:
        """Whether samples must be simulated one by one. Otherwise each cell's mean is drawn at once."""
        return bool(self.draws[0] or self.measure.condition or self.persistence)

    def matching(self, levels: frozenset[tuple[str, str]]) -> Flags:
        """Which of `draws` have these levels."""
        return np.array([levels <= set(draw.items()) for draw in self.draws])

    def scaled(self, share: float, centre: float | None = None) -> "Population":
        """The population with only this share of its effects: each mean moves toward the centre."""
        centre = float(self.means.mean()) if centre is None else centre
        return replace(self, means=centre + share * (self.means - centre))

    @cached_property
    def chances(self) -> Floats:
        """The chances of a yes: `chances_around` each of `means`, along one more axis."""
        rows = [chances_around(float(mean), self.world_spread) for mean in self.means.ravel()]
        return np.array(rows).reshape(*self.means.shape, -1)


def kinds_of(dealt: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """Every combination of these factors' levels."""
    return [dict(zip(dealt, levels, strict=True)) for levels in itertools.product(*dealt.values())]


def as_assumed(
    measure: Measure,
    assumed: Json,
    endpoints: Sequence[str],
    kinds: Sequence[Mapping[str, str]],
    draws: Sequence[Mapping[str, str]] = ({},),
) -> Population:
    """The population that the measure's entry under the plan's `assumed` describes."""
    cells = list(map(measure.by_factor, measure.cells))
    means = [
        assumed_mean(assumed, {"endpoint": endpoint, **kind, **draw, **cell})
        for endpoint, kind, draw, cell in itertools.product(endpoints, kinds, draws, cells)
    ]
    return Population(
        measure=measure,
        means=np.reshape(means, (len(endpoints), len(kinds) * len(draws), len(cells))),
        world_spread=assumed["world_spread"],
        noise=assumed["noise"],
        missing=assumed["missing"],
        draws=draws,
        applies=assumed.get("applies", 1),
        persistence=assumed.get("persistence", USUAL_PERSISTENCE) if measure.has_rounds else 0,
    )


def with_raised_cells(measure: Measure, spec: Json, effect: float, taken: Sequence[float]) -> Population:
    """The population that the plan's `power` describes: one rate, and `effect` more in the cells it raises.

    `taken` is each endpoint's share of the worlds.
    """
    effects = _effects_by_endpoint(effect, spec["endpoint_spread"], taken, most=1 - spec["rate"])
    is_raised = [cell in spec["raises"] for cell in measure.cells]
    means = spec["rate"] + np.outer(effects, is_raised)
    return Population(
        measure=replace(measure, binary=True),
        means=means[:, np.newaxis],  # There is one kind of world.
        world_spread=spec["world_spread"],
        missing=spec["missing"],
    )


def _effects_by_endpoint(mean: float, spread: float, weights: Sequence[float], most: float) -> Floats:
    """An effect for each endpoint, with this weighted mean and none above `most`.

    Their relative sizes are evenly spaced quantiles of a gamma distribution whose coefficient of variation is
    `spread`. They are not drawn, since the panel is fixed: an endpoint has the same effect in every study.
    """
    count = len(weights)
    sizes = np.ones(count)
    if spread:
        quantiles = special.gammaincinv(spread**-2, (np.arange(count) + 0.5) / count)
        sizes = np.maximum(quantiles / quantiles.max(), 1e-6)

    def effects(scale: float) -> Floats:
        return np.asarray(np.minimum(scale * sizes, most))

    def excess(scale: float) -> float:
        return float(np.average(effects(scale), weights=weights)) - mean

    largest = 1 / sizes.min()  # At this scale, every endpoint has reached `most`.
    if excess(largest) <= 0:
        return effects(largest)
    return effects(optimize.brentq(excess, 0, largest, xtol=1e-14))


@cache
def chances_around(rate: float, spread: float) -> Floats:
    """The chances of a yes that worlds can have, all equally likely, whose mean is exactly `rate`.

    There is one for each pair of a world's step and a cell's step in log odds.
    """
    if not 1e-12 < rate < 1 - 1e-12:  # Never and always have no log odds.
        return np.full(STEPS**2, float(round(rate)))
    steps = special.ndtri((np.arange(STEPS) + 0.5) / STEPS)
    shifts = spread / math.sqrt(2) / steps.std() * np.add.outer(steps, steps).ravel()

    def excess(centre: float) -> float:
        return float(special.expit(centre + shifts).mean()) - rate

    # Centred on the rate's own log odds, the chances would lean toward one half.
    far = 60 + shifts.max()
    return np.asarray(special.expit(optimize.brentq(excess, -far, far) + shifts))


@dataclass(frozen=True)
class Scenario:
    worlds: int
    shares: Mapping[str, float]
    """The share of the worlds that each endpoint takes."""
    populations: Sequence[Population]
    kinds: Sequence[Mapping[str, str]] = ({},)
    """The combinations of dealt levels, which the worlds take in turn."""
    shares_cell_effects: bool = True
    """Whether a cell that is hard in one world is so for every endpoint."""

    @property
    def taken(self) -> list[int]:
        return [max(round(share * self.worlds), 1) for share in self.shares.values()]

    @property
    def size(self) -> int:
        values = 0
        for one in self.populations:
            per_cell = max(one.measure.samples, len(one.draws)) if one.needs_single_rows else 1
            values += len(one.measure.cells) * per_cell
        return values * len(self.shares) * self.worlds

    @property
    def _kind(self) -> Integers:
        """The kind of each world, as a position in `kinds`."""
        return np.arange(self.worlds) % len(self.kinds)

    def world_rows(self) -> list[Json]:
        return [{"world": world, **self.kinds[kind]} for world, kind in enumerate(self._kind)]

    def truth(self) -> dict[str, Grid]:
        """Each measure's grid with every answer at its expected value."""
        return {p.measure.name: self._expected(p, frozenset()) for p in self.populations}

    def _expected(self, population: Population, draws: frozenset[tuple[str, str]]) -> Grid:
        means = population.means.reshape(len(self.shares), len(self.kinds), len(population.draws), -1)
        grid = self._grid(population, means[:, :, population.matching(draws)].mean(axis=2)[:, self._kind])
        return replace(grid, narrowed=partial(self._expected, population))

    def studies(self, count: int, random: np.random.Generator) -> dict[str, Grid]:
        grids = {}
        for population in self.populations:
            draw = self._by_row if population.needs_single_rows else self._by_cell
            grids[population.measure.name] = draw(population, count, random)
        return grids

    def _by_cell(self, population: Population, count: int, random: np.random.Generator) -> Grid:
        """Draws each cell's mean at once. The axes are study, endpoint, world and cell."""
        measure, kind = population.measure, self._kind
        shape = (count, len(self.shares), self.worlds, len(measure.cells))
        # All endpoints meet the same worlds, which is what makes clustering necessary.
        of_world = (count, 1, self.worlds, 1)
        of_cell = (count, 1 if self.shares_cell_effects else shape[1], *shape[2:])
        answered = np.zeros(shape, dtype=np.int16)
        for _ in range(measure.samples):
            answered += random.random(shape, dtype=np.float32) >= population.missing
        if measure.binary:
            steps = random.integers(STEPS, size=of_world) * STEPS + random.integers(STEPS, size=of_cell)
            starts = np.arange(population.means.size).reshape(population.means.shape)[:, kind] * STEPS**2
            chance = population.chances.take(starts + steps)
            sums = np.zeros(shape)
            for sample in range(measure.samples):
                sums += (random.random(shape, dtype=np.float32) < chance) & (sample < answered)
        else:
            shifts = (random.normal(size=of_world) + random.normal(size=of_cell)) / math.sqrt(2)
            sums = answered * (population.means[:, kind] + population.world_spread * shifts)
            sums += population.noise * np.sqrt(answered) * random.normal(size=shape)
        with np.errstate(invalid="ignore"):
            grid = self._grid(population, sums / answered)
        return grid if measure.samples == 1 else replace(grid, lost=1 - answered / measure.samples)

    def _by_row(self, population: Population, count: int, random: np.random.Generator) -> Grid:
        """Draws each sample by itself. The axes are study, endpoint, world, sample and cell."""
        measure, endpoints, worlds = population.measure, len(self.shares), self.worlds
        cells = len(measure.cells)
        shape = (count, endpoints, worlds, measure.samples, cells)
        of_world, of_sample = (count, 1, worlds, 1, 1), (count, 1, worlds, measure.samples, 1)
        of_cell = (count, 1 if self.shares_cell_effects else endpoints, worlds, len(population.draws), cells)
        lasting = _lasting(measure, population.persistence, random)
        drew = random.integers(len(population.draws), size=of_sample)
        places = np.arange(population.means.size).reshape(endpoints, -1, len(population.draws), cells)
        place = np.take_along_axis(places[None, :, self._kind], drew, axis=3)

        def as_drawn(effects: Any) -> Any:
            """Each row's effect at the level that it drew: a world responds to each in its own way."""
            return np.take_along_axis(lasting(effects), drew, axis=3)

        if measure.binary:
            world_steps = random.integers(STEPS, size=of_world)
            steps = world_steps * STEPS + as_drawn(random.integers(STEPS, size=of_cell))
            values = lasting(random.random(shape)) < population.chances.take(place * STEPS**2 + steps)
        else:
            shifts = (random.normal(size=of_world) + as_drawn(random.normal(size=of_cell))) / math.sqrt(2)
            noise = population.noise * lasting(random.normal(size=shape))
            values = population.means.take(place) + population.world_spread * shifts + noise
        answered = random.random(shape) >= population.missing
        # A condition on an answer can differ in every row. Any other is taken to be alike in all cells.
        by_row = measure.condition and measure.condition.reads_answer and not measure.condition.is_shared
        applies = (lasting(random.random(shape)) if by_row else random.random(of_sample)) < population.applies

        @cache
        @np.errstate(invalid="ignore")
        def narrowed(draws: frozenset[tuple[str, str]]) -> Grid:
            counted = np.broadcast_to(applies & population.matching(draws)[drew], shape)
            asked, given = counted.sum(axis=3), (counted & answered).sum(axis=3)
            grid = self._grid(population, (values * (counted & answered)).sum(axis=3) / given)
            lost = (asked - given) / np.maximum(asked, 1)
            return replace(grid, lost=lost, applies=asked > 0 if draws or measure.condition else None)

        return replace(narrowed(frozenset()), narrowed=narrowed)

    def _grid(self, population: Population, values: Floats) -> Grid:
        worlds = np.arange(self.worlds)
        planned = np.broadcast_to((worlds < np.array(self.taken)[:, None])[..., None], values.shape[-3:])
        measure = population.measure
        step = 1 if measure.binary else smallest_step(measure, np.empty(0)) * FINEST
        return Grid(measure, list(self.shares), list(map(str, worlds)), worlds, values, planned, step=step)


def _lasting(measure: Measure, persistence: float, random: np.random.Generator) -> Callable[[Any], Any]:
    """A function that lets each round keep the last one's random value, by `persistence`. No mean changes."""
    links = []  # A cell's index, that of its episode's round before, and the chance of keeping that.
    latest: dict[object, tuple[int, float]] = {}
    if persistence:
        position = measure.factors.index(ROUND)
        for at, cell in sorted(enumerate(measure.cells), key=lambda pair: float(pair[1][position])):
            episode, number = cell[:position] + cell[position + 1 :], float(cell[position])
            if episode in latest:
                before, its_number = latest[episode]
                links.append((at, before, persistence ** (number - its_number)))
            latest[episode] = at, number

    def lasting(values: Floats) -> Floats:
        for at, before, chance in links:
            keeps = random.random(values.shape[:-1]) < chance
            values[..., at] = np.where(keeps, values[..., before], values[..., at])
        return values

    return lasting
