"""How precise an estimate is, and how many worlds would make it as precise as a question needs."""

import math
from statistics import NormalDist
from typing import SupportsFloat

RARE_EVENT_TERM = 2.0
"""A rate's least variance, times n². Without it, an endpoint that never errs gets the interval [0, 0]."""
NEGLIGIBLE = 1e-9
POWER = 0.8
_NORMAL = NormalDist()


def tidy(value: SupportsFloat) -> float:
    """A number rounded to ten decimals, since its last bits differ between linear algebra libraries."""
    return round(float(value), 10) + 0.0


def tidy_p(p: float) -> float:
    return float(f"{p:.10g}")


def worlds_to_settle(p: float, worlds: int, tail: float) -> int | None:
    """About how many worlds would bring a p-value under `tail` in most studies. None if no number would.

    Its logarithm falls in proportion to the worlds. The goal lies past the threshold, to leave room for luck.
    """
    if not 0 < p < 1:
        return None
    goal = _NORMAL.cdf(_NORMAL.inv_cdf(tail) - _NORMAL.inv_cdf(POWER))
    return rounded_up(max(worlds * math.log(goal) / math.log(p), worlds + 1))


def rounded_up(worlds: float) -> int:
    """Rounds a number of worlds up to two digits, since such a forecast is no surer than that."""
    step: int = 10 ** max(int(math.log10(worlds)) - 1, 0)
    return math.ceil(worlds / step) * step


def worlds_for(room: float, variance: float, end: float, tail: float) -> float:
    """About how many worlds keep the general interval's reach under `room`, in four studies of five.

    One world has that `variance`, and an unseen one could lie at the distance `end`. Over n worlds, that one
    moves the mean by end / n times an exponential, which has the mean 1 and the quantile -log(tail).
    """
    noise = (_NORMAL.inv_cdf(1 - tail) + _NORMAL.inv_cdf(POWER)) ** 2 * variance
    # It solves room = end / n + sqrt(noise / n + (unseen / n)²).
    unseen, half = (-math.log(tail) - 1) * end, room * end + noise / 2
    return (half + math.sqrt(half**2 + room**2 * (unseen**2 - end**2))) / room**2
