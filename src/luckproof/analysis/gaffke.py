"""Gaffke's bound (2005): what the worlds that were run show of the mean over all worlds like them.

Each world gets a weight from a flat Dirichlet, and so does one unseen world that is as bad as can be. The
p-value is the chance that their weighted mean falls short of a value. That is the chance that a weighted sum
of exponentials is negative, which needs no random draws.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import optimize, special

from luckproof.analysis.intervals import ByWorld, Evidence, within
from luckproof.analysis.sets import Floats, Groups

_MOST_EXACT = 512
"""The most distinct values for an exact p. Beyond it, the saddle point alone is good to 1% of p."""
_STEP = 0.15
_NODES = np.arange(0, 15, _STEP)
_MOST_STEPS = 60


@dataclass(frozen=True)
class _Side:
    """The test that the mean is above the estimate less a distance. The unseen world comes last."""

    errors: Floats
    """Each world's part in the estimate's error."""
    shares: Floats
    """Each world's share of the sets."""

    def p(self, distance: Floats) -> Floats:
        if self.errors.ndim == 1:
            return np.asarray(_p(_distinct(self.errors, self.shares), float(distance)))
        # Of many simulated studies only the verdicts matter, and no estimate on the wrong side has one.
        p, near = np.ones(distance.shape), distance > 0
        weights = self.errors[near] + distance[near, None] * self.shares[near]
        p[near] = chance_negative(weights, np.ones(1), exactly=False)
        return p

    def reach(self, tail: float) -> float:
        return _reach(_distinct(self.errors, self.shares), tail)


@dataclass(frozen=True)
class Bound:
    """Gaffke's bound. Where the theorem does not reach, it is never narrower than the first interval."""

    groups: Groups
    totals: Sequence[ByWorld]
    first: Evidence
    alpha: float

    @property
    def is_proved(self) -> bool:
        return len(self.groups) == 1 and all(map(math.isfinite, self.groups[0].possible))

    def p(self, value: float, direction: int) -> Floats:
        if np.isnan(self.first.low).all():  # There may be no world at all.
            return np.full(np.shape(self.first.low), np.nan)
        distance = np.nan_to_num(direction * (self.first.estimate - value))
        p = np.where(np.isnan(self.first.low), np.nan, self._sides[direction].p(distance))
        return p if self.is_proved else np.maximum(p, self.first.p(value, direction))

    def limits(self) -> tuple[Floats, Floats]:
        """The two ends of the interval, for one study."""
        low, high = (self.first.estimate - d * self._sides[d].reach(self.alpha / 2) for d in (1, -1))
        if not self.is_proved:
            low, high = np.minimum(low, self.first.low), np.maximum(high, self.first.high)
        return within(self.groups, low, high)

    @cached_property
    def _sides(self) -> dict[int, _Side]:
        return _both_sides(self.groups, self.totals)


@np.errstate(divide="ignore", invalid="ignore")
def _both_sides(groups: Groups, totals: Sequence[ByWorld]) -> dict[int, _Side]:
    """The tests in both directions. With one group they are proved, even for worlds of unequal size.

    With several, each world counts by its distance from its own group's mean, and the unseen world is of the
    kind that could move the contrast most.
    """
    sets = [total.sizes.sum(axis=-1, keepdims=True) for total in totals]
    means = [total.sums.sum(axis=-1, keepdims=True) / n for total, n in zip(totals, sets, strict=True)]
    shares = np.sum([total.sizes for total in totals], axis=0) / np.sum(sets, axis=0)
    errors, worst = np.zeros(shares.shape), {1: np.zeros(shares.shape), -1: np.zeros(shares.shape)}
    for group, total, n, mean in zip(groups, totals, sets, means, strict=True):
        errors += (total.sums - total.sizes * mean) / n
        for direction, end in zip((1, -1), group.uncorrected_range, strict=True):
            if math.isinf(end):
                room = 2 * np.fmax.reduce(np.abs(total.means - mean), axis=-1, keepdims=True, initial=0)
            else:
                room = direction * (mean - end)
            worst[direction] -= (total.sizes * room + (total.sizes > 0) * group.one_label) / n

    def side(direction: int) -> _Side:
        seen = np.nan_to_num(direction * errors)
        ends = np.fmin(worst[direction], seen)
        at = ends.argmin(axis=-1, keepdims=True)
        end, share = np.take_along_axis(ends, at, axis=-1), np.take_along_axis(shares, at, axis=-1)
        return _Side(np.append(seen, end, axis=-1), np.nan_to_num(np.append(shares, share, axis=-1)))

    return {1: side(1), -1: side(-1)}


def _distinct(errors: Floats, shares: Floats) -> bytes:
    """The distinct worlds and their counts, as a key: the cells of a study have the same ones many times."""
    worlds, counts = np.unique(errors + 1j * shares, return_counts=True)
    return np.array([worlds.real, worlds.imag, counts]).tobytes()


def _p(distinct: bytes, distance: float) -> float:
    errors, shares, counts = np.frombuffer(distinct).reshape(3, -1)
    return float(chance_negative(errors + distance * shares, counts, len(counts) <= _MOST_EXACT))


@lru_cache(maxsize=512)
def _reach(distinct: bytes, tail: float) -> float:
    """The distance from the estimate at which p falls to `tail`."""
    errors, shares, counts = np.frombuffer(distinct).reshape(3, -1)
    furthest = float((-errors[shares > 0] / shares[shares > 0]).max())
    if furthest < 1e-12:
        return 0

    def excess(distance: float) -> float:
        """How far the p-value lies above `tail`, in normal scores, where it is nearly straight."""
        return float(special.ndtri(np.clip(_p(distinct, distance), 1e-300, 1 - 1e-9)) - special.ndtri(tail))

    near, far = 0.0, min(math.sqrt(counts @ errors**2) * -special.ndtri(tail), furthest)
    while excess(far) > 0 and far < furthest:
        near, far = far, min(2 * far, furthest)
    return float(optimize.brentq(excess, near, far, xtol=1e-12 * furthest)) if excess(far) < 0 else furthest


@np.errstate(divide="ignore", invalid="ignore")
def chance_negative(weights: Floats, counts: Floats, exactly: bool) -> Floats:
    """The chance that a sum of exponentials with these weights, `counts` of each, is at most zero."""
    lowest, highest = weights.min(axis=-1, keepdims=True), weights.max(axis=-1, keepdims=True)
    is_open = (lowest < -1e-12 * highest) & (highest > 0)
    # The smaller tail is the one that can be computed with a small relative error.
    is_upper = (counts * weights).sum(axis=-1, keepdims=True) < 0
    is_upper &= highest > -1e-12 * lowest
    scaled = np.where(is_open, weights / np.where(is_upper, -highest, -lowest), -1)
    x = _saddle(scaled, counts)
    tilted = scaled / (1 + scaled * x)
    squares = counts * tilted**2
    width = 1 / np.sqrt(squares.sum(axis=-1, keepdims=True) + x**-2)
    height = np.exp(-(counts * np.log1p(scaled * x)).sum(axis=-1, keepdims=True)) / x
    third = 2 * ((squares * tilted).sum(axis=-1, keepdims=True) + x**-3) * width**3
    if exactly:
        area = _area(np.append(tilted, 1 / x) * width, np.append(counts, 1), float(third[0]))
    else:
        fourth = 6 * ((squares * tilted**2).sum(axis=-1, keepdims=True) + x**-4) * width**4
        area = (1 + fourth / 8 - 5 * third**2 / 24) / math.sqrt(2 * math.pi)
    tail = np.clip(height * width * area, 0, 1)
    return np.asarray(np.where(is_open, np.where(is_upper, 1 - tail, tail), highest <= 0)[..., 0])


@np.errstate(over="ignore")
def _area(poles: Floats, counts: Floats, skew: float) -> Floats:
    """Inverts the Laplace transform by the trapezoid rule, on a path upward from the saddle point.

    The path bends the way that damps the integrand's waves. Where it fails to, a straight one serves.
    """
    for bend in (-skew / 4, 0):
        path = 1j * np.sinh(_NODES) + bend * (np.cosh(_NODES) - 1)
        terms = np.exp(-np.log1p(np.outer(path, poles)) @ counts) * (
            np.cosh(_NODES) - 1j * bend * np.sinh(_NODES)
        )
        end = np.nanargmin(np.abs(terms))
        if abs(terms[end]) < 1e-10:
            break
    return np.asarray(_STEP * (terms[: end + 1].real.sum() - 0.5) / math.pi)


def _saddle(scaled: Floats, counts: Floats) -> Floats:
    """The integrand's least point between its poles at 0 and 1, by Newton's method within a bracket."""
    first, second = ((counts * scaled**power).sum(axis=-1, keepdims=True) for power in (1, 2))
    x = np.minimum((first + np.sqrt(first**2 + 4 * second)) / (2 * second), 0.5)
    low, high = np.zeros_like(x), np.ones_like(x)
    for _ in range(_MOST_STEPS):
        tilted = scaled / (1 + scaled * x)
        weighted = counts * tilted
        slope = -weighted.sum(axis=-1, keepdims=True) - 1 / x
        curvature = (weighted * tilted).sum(axis=-1, keepdims=True) + x**-2
        is_near = slope**2 < 1e-8 * curvature
        if is_near.all():
            break
        low, high = np.where(slope < 0, x, low), np.where(slope < 0, high, x)
        # The step is on x (1 - x) times the slope, which has no poles.
        step = x - slope / (curvature + slope * (1 / x - 1 / (1 - x)))
        x = np.where(is_near, x, np.where((low < step) & (step < high), step, (low + high) / 2))
    return np.asarray(x)
