"""The intervals of estimators 2 and 3: a t interval with room for the whole range, and a mixture of bets."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from luckproof.analysis.intervals import (
    ByWorld,
    Evidence,
    by_world,
    errors_of,
    gaps_last,
    in_blocks,
    leaning,
    t_and_betting,
    varies,
)
from luckproof.analysis.judging import Weighed
from luckproof.analysis.notes import Reason, because, reasons_of
from luckproof.analysis.plan.terms import BETTING, CLUSTERED, Contrast, Plan
from luckproof.analysis.precision import NEGLIGIBLE, RARE_EVENT_TERM
from luckproof.analysis.results import Fit
from luckproof.analysis.sets import Floats, Groups, MatchedSets

STAKES = 0.9 / 2 ** np.arange(6)
"""Shares of the most that could be staked. The large ones suit rare events, and the small ones noisy data."""
WEIGHTS = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32])
_MOST_STEPS = 100


def by_inference(plan: Plan, groups: Groups) -> Weighed:
    """By the method that the plan's `inference` names, as far as the values allow it."""
    is_corrected = groups[0].correction is not None  # A bet needs values within a range.
    if plan.inference == BETTING and math.isfinite(groups[0].span) and not is_corrected:
        return by_mixture(groups, plan.alpha)
    totals = by_world(groups)
    if is_corrected or plan.inference == CLUSTERED:
        return Weighed(clustered_t(groups, totals, plan.alpha), totals)
    if plan.inference == BETTING:
        return Weighed(clustered_t(groups, [total.evened() for total in totals], plan.alpha), totals)
    return Weighed(t_and_betting(groups, totals, plan.alpha), totals)


class _Mixture(Weighed):
    def fit(self, contrast: Contrast | None = None) -> Fit:
        found = super().fit(contrast)
        if Reason.NO_SPREAD in reasons_of(vars(found)) and share_worlds(self.totals):
            return replace(found, note=because(Reason.BET_SHARES_WORLDS))
        return found


def by_mixture(groups: Groups, alpha: float) -> Weighed:
    totals = by_world(groups)
    return _Mixture(mixture(groups, totals, alpha), totals)


@np.errstate(divide="ignore", invalid="ignore")
def clustered_t(groups: Groups, totals: Sequence[ByWorld], alpha: float) -> Evidence:
    estimate, errors, freedom = errors_of(totals, [total.worlds for total in totals])
    variance = (errors**2).sum(axis=-1)
    if math.isfinite(span := groups[0].span):
        # A world's items may stand or fall together, so they count once.
        for group, total in zip(groups, totals, strict=True):
            event = span * group.scale * group.per_world * group.leverage
            variance = variance + RARE_EVENT_TERM * (event / total.sizes.sum(axis=-1)) ** 2
    variance = np.where(varies(variance, estimate) & (freedom > 0), variance, np.nan)
    return leaning(groups, estimate, variance, (errors**2 * errors).sum(axis=-1) / variance, freedom, alpha)


@np.errstate(divide="ignore", invalid="ignore")
def mixture(groups: Sequence[MatchedSets], totals: Sequence[ByWorld], alpha: float) -> Evidence:
    """The interval holds every value against which neither bet has won 2 / alpha times its start."""
    least, most = (sum(group.possible[end] for group in groups) for end in (0, 1))
    means = [np.clip(total.means, *group.possible) for group, total in zip(groups, totals, strict=True)]
    estimate = np.sum([np.nansum(total.means, axis=-1) / total.worlds for total in totals], axis=0)
    fewest = np.min([total.worlds for total in totals], axis=0)
    rounds = in_blocks(means) if groups[0].is_drawn else _rounds(means, fewest)
    can_bet = ((~np.isnan(rounds)).sum(axis=-1) > 1) & ~share_worlds(totals)
    # How far each round lies from the end of the range at which a bet in that direction loses most.
    room = {1: np.maximum(rounds - least, 0), -1: np.maximum(most - rounds, 0)}

    @np.errstate(divide="ignore", invalid="ignore")
    def p(value: float, direction: int) -> Floats:
        worst_loss = value - least if direction > 0 else most - value
        wealth = _log_wealth(room[direction] / max(worst_loss, NEGLIGIBLE))[0]
        return np.where(can_bet, np.exp(-np.maximum(wealth, 0)) * (worst_loss >= 0), np.nan)

    low = np.where(can_bet, least + _limit(room[1], 2 / alpha), np.nan)
    high = np.where(can_bet, most - _limit(room[-1], 2 / alpha), np.nan)
    return Evidence(estimate, low.round(10), high.round(10), np.full_like(low, np.nan), p)


def share_worlds(totals: Sequence[ByWorld]) -> np.bool_:
    """Then the rounds of a bet would not be independent. Draws have blocks of worlds for that."""
    if totals[0].is_drawn:
        return np.False_
    return np.any(np.sum([total.sizes > 0 for total in totals], axis=0) > 1)


def reach_without_events(worlds: int, alpha: float) -> float:
    """The upper limit of a rate that was 0 in every world."""
    return 1 - float(_limit(np.ones(worlds), 2 / alpha))


def _rounds(means: Sequence[Floats], count: Floats) -> Floats:
    """Each round is the whole contrast. A group with more worlds than rounds deals them out in turn."""
    if len(means) == 1:
        return means[0]
    rounds = np.zeros((count.size, means[0].shape[-1]))
    for values in (gaps_last(group).reshape(rounds.shape) for group in means):
        study, rank = np.nonzero(~np.isnan(values))
        at = study * rounds.shape[1] + rank % np.maximum(count.ravel()[study], 1)
        sums, sizes = (np.bincount(at, weights, rounds.size) for weights in (values[study, rank], None))
        rounds += (sums / sizes).reshape(rounds.shape)
    return rounds.reshape(means[0].shape)


def _log_wealth(returns: Floats) -> tuple[Floats, Floats]:
    """Where a whole stake comes back times `returns`. Also its derivative in the returns' logarithm."""
    played = ~np.isnan(returns)
    returns = np.where(played, returns, 1)
    logs, slopes = [], []
    for stake, weight in zip(STAKES, WEIGHTS, strict=True):
        growth = 1 - stake + stake * returns
        logs.append(np.log(weight) + np.log(growth).sum(axis=-1))
        slopes.append((played * (1 - (1 - stake) / growth)).sum(axis=-1))
    wealth = special.logsumexp(logs, axis=0)
    return np.asarray(wealth), (np.exp(logs - wealth) * slopes).sum(axis=0)


def _limit(room: Floats, goal: float) -> Floats:
    """The distance from the range's end at which the wealth reaches the goal.

    Log wealth is convex in the distance's logarithm, so Newton's method finds it from any start.
    """
    mean = np.nansum(room, axis=-1) / (~np.isnan(room)).sum(axis=-1)
    distance = np.where(mean > NEGLIGIBLE, mean, np.nan)
    for _ in range(_MOST_STEPS):
        wealth, slope = _log_wealth(room / distance[..., None])
        step = np.where(np.isnan(distance), 0, (wealth - np.log(goal)) / slope)
        distance = distance * np.exp(step)
        if not (np.abs(step) > 1e-12).any():
            break
    return np.asarray(np.nan_to_num(distance))
