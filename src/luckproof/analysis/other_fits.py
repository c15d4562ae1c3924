"""The estimates that get no verdict: a ratio of two contrasts, the slope of one on another, a bootstrap."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from luckproof.analysis.intervals import by_world
from luckproof.analysis.notes import Reason, because
from luckproof.analysis.precision import NEGLIGIBLE, tidy
from luckproof.analysis.results import Fit
from luckproof.analysis.sets import Floats, Groups, Integers, MatchedSets
from luckproof.protocol.draws import Draws

_PICKS_AT_ONCE = 2**18
_PICKS_PER_DIGEST = 8


def ratio(sets: MatchedSets, divisor: Sequence[float], alpha: float) -> Fit:
    """The ratio of two contrasts, with Fieller's interval. That has no limits if the divisor could be 0."""
    top, bottom, cluster = _pairs(sets, divisor)
    n, worlds = len(cluster), len(set(cluster))
    if not n or abs(bottom.mean()) < NEGLIGIBLE:
        return Fit(n, worlds, note=because(Reason.ZERO_DIVISOR if n else Reason.NO_ANSWERS))
    estimate = top.mean() / bottom.mean()
    if worlds < 2:
        return Fit(n, worlds, tidy(estimate), note=because(Reason.ONE_WORLD))
    sums = np.array([np.bincount(cluster, part - part.mean()) for part in (top, bottom)])
    means = np.array([top.mean(), bottom.mean()])
    covariance = sums @ sums.T / n**2 * worlds / (worlds - 1)
    # The ratios r for which top - r * bottom does not differ from zero: a r² - 2 b r + c <= 0.
    (c, b), (_, a) = np.outer(means, means) - special.stdtrit(worlds - 1, 1 - alpha / 2) ** 2 * covariance
    if a <= 0:
        return Fit(n, worlds, tidy(estimate), note=because(Reason.DIVISOR_NEAR_ZERO))
    if np.abs(top - estimate * bottom).max() < NEGLIGIBLE:
        return Fit(n, worlds, tidy(estimate), note=because(Reason.NO_SPREAD))
    reach = math.sqrt(max(b * b - a * c, 0))
    return Fit(n, worlds, tidy(estimate), tidy((b - reach) / a), tidy((b + reach) / a))


def slope(sets: MatchedSets, predictor: Sequence[float], alpha: float) -> Fit:
    from statsmodels.regression.linear_model import OLS  # Only now: it takes seconds to import.

    y, x, cluster = _pairs(sets, predictor)
    n, worlds = len(cluster), len(set(cluster))
    if not n or np.ptp(x) < NEGLIGIBLE:
        return Fit(n, worlds, note=because(Reason.CONSTANT_PREDICTOR if n else Reason.NO_ANSWERS))
    model = OLS(y, np.column_stack([np.ones(n), x]))
    if worlds < 3:
        return Fit(n, worlds, tidy(model.fit().params[1]), note=because(Reason.TWO_WORLDS_FOR_SLOPE))
    result = model.fit(cov_type="cluster", cov_kwds={"groups": cluster})
    estimate, se = result.params[1], math.sqrt(max(result.cov_params()[1, 1], 0))
    if se < NEGLIGIBLE:
        return Fit(n, worlds, tidy(estimate), note=because(Reason.NO_SPREAD))
    reach = special.stdtrit(worlds - 1, 1 - alpha / 2) * se
    return Fit(n, worlds, tidy(estimate), tidy(estimate - reach), tidy(estimate + reach), tidy(se))


def _pairs(sets: MatchedSets, other: Sequence[float]) -> tuple[Floats, Floats, Integers]:
    sets = sets.complete()
    cluster = np.unique(sets.world, return_inverse=True)[1]
    return sets.values @ sets.weights, sets.values @ np.array(other, dtype=float), cluster


def bootstrap(groups: Groups, alpha: float, resamples: int, seed: str) -> Fit:
    """A percentile interval. A world is drawn with all its endpoints, since they share its log."""
    totals = by_world(groups)
    n, worlds = sum(int(total.sizes.sum()) for total in totals), sum(int(total.worlds) for total in totals)
    if any(total.worlds < 2 for total in totals):
        return Fit(n, worlds, note=because(Reason.BOOTSTRAP_ONE_WORLD))
    if (distinct := int(np.count_nonzero(sum(total.sizes for total in totals)))) < worlds:
        return Fit(n, distinct, note=because(Reason.BOOTSTRAP_SHARES_WORLDS))
    estimate, estimates = 0.0, np.zeros(resamples)
    for position, total in enumerate(totals):
        sums, sizes = total.sums[total.sizes > 0], total.sizes[total.sizes > 0]
        estimate += sums.sum() / sizes.sum()
        step = max(_PICKS_AT_ONCE // len(sums), 1)
        for first in range(0, resamples, step):
            picks = _resamples(seed, len(sums), position, range(first, min(first + step, resamples)))
            estimates[first : first + step] += sums[picks].sum(axis=1) / sizes[picks].sum(axis=1)
    estimates.sort()
    tail = max(math.floor(alpha / 2 * (resamples + 1)), 1)
    low, high = tidy(estimates[tail - 1]), tidy(estimates[-tail])
    if low == high:
        return Fit(n, worlds, tidy(estimate), note=because(Reason.BOOTSTRAP_NO_SPREAD))
    return Fit(n, worlds, tidy(estimate), low, high)


@lru_cache(maxsize=8)
def _resamples(seed: str, count: int, position: int, numbers: range) -> Integers:
    """The worlds of each resample. Cached, since all contrasts with as many worlds draw the same ones."""
    draws, blocks = Draws(seed), range(math.ceil(count / _PICKS_PER_DIGEST))
    digests = b"".join(draws.digest("bootstrap", position, n, block) for n in numbers for block in blocks)
    return np.frombuffer(digests, ">u4").reshape(len(numbers), -1)[:, :count].astype(np.int64) % count
