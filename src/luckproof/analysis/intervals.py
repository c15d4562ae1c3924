"""Intervals and tests, in closed form: for one study, or for many simulated ones at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from luckproof.analysis.precision import NEGLIGIBLE, RARE_EVENT_TERM
from luckproof.analysis.sets import Flags, Floats, Groups, Integers

STAKE = 0.75
"""The share that a bet stakes, of the most that it could without the risk of ruin."""
_SKEW_OF_EVENTS = 0.75
"""The skew, in rare events, that gets no room. Simulated to keep rates' coverage at about Wilson's width."""

PValue = Callable[[float, int], Floats]
"""The one-sided p-value for a contrast above a value (direction 1), or below it (direction -1)."""


@dataclass(frozen=True)
class Evidence:
    """What the data say of one contrast. A value is NaN where there is none."""

    estimate: Floats
    low: Floats
    high: Floats
    se: Floats
    p: PValue
    bet: PValue | None = None
    general: PValue | None = None
    """Gaffke's test, where verdicts rest on it."""
    freedom: Floats | None = None

    @property
    def second(self) -> PValue | None:
        """The test that must pass too, for a verdict to speak of worlds in general."""
        return self.general or self.bet

    def counted_from(self, null: float) -> "Evidence":
        """The same evidence, shifted so that `null` becomes zero."""
        if not null:
            return self

        def shifted(p: PValue) -> PValue:
            return lambda value, direction: p(value + null, direction)

        estimate, low, high = (np.round(number - null, 10) for number in (self.estimate, self.low, self.high))
        bet, general = self.bet and shifted(self.bet), self.general and shifted(self.general)
        return Evidence(estimate, low, high, self.se, shifted(self.p), bet, general)


@dataclass(frozen=True)
class ByWorld:
    """One group's contrast, added up over the usable sets of each world."""

    sums: Floats
    sizes: Integers
    answered: Integers
    """The number of each world's usable sets. It equals `sizes`, unless the totals are evened."""
    is_drawn: bool = False
    """As in `MatchedSets`."""

    @property
    def worlds(self) -> Integers:
        return np.asarray((self.sizes > 0).sum(axis=-1))

    @property
    def effective_worlds(self) -> Floats:
        """Kish's number: worlds of unequal size tell as much as this many of equal size."""
        even = self.sizes.sum(axis=-1) ** 2 / (self.sizes**2).sum(axis=-1)
        return np.asarray(np.maximum(even, np.minimum(self.worlds, 2)))

    @property
    def means(self) -> Floats:
        return np.where(self.sizes > 0, self.sums / np.maximum(self.sizes, 1), np.nan)

    def evened(self) -> "ByWorld":
        """The same totals with each world counting once, however many sets it has."""
        return replace(self, sums=np.nan_to_num(self.means), sizes=np.minimum(self.sizes, 1))


def by_world(groups: Groups) -> list[ByWorld]:
    """Each group's totals by world, on one axis of worlds that the groups share."""
    worlds = np.unique(np.concatenate([group.world for group in groups]))
    totals = []
    for group in groups:
        differences = group.differences()
        studies = differences.shape[:-1]
        places = np.arange(math.prod(studies))[:, None] * len(worlds) + np.searchsorted(worlds, group.world)
        usable = ~np.isnan(differences).ravel()
        at, size = places.ravel()[usable], math.prod(studies) * len(worlds)
        sums, sizes = np.bincount(at, differences.ravel()[usable], size), np.bincount(at, minlength=size)
        shape = (*studies, len(worlds))
        sizes = sizes.reshape(shape)
        totals.append(ByWorld(sums.astype(float).reshape(shape), sizes, sizes, group.is_drawn))
    return totals


@np.errstate(divide="ignore", invalid="ignore")
def clustered_t(groups: Groups, totals: Sequence[ByWorld], alpha: float) -> Evidence:
    """A t interval clustered by world, with a term for rare events, and room for the longer tail."""
    estimate, errors, freedom = errors_of(totals, [total.effective_worlds for total in totals])
    event = np.sqrt(
        sum((g.rare_event / t.answered.sum(axis=-1)) ** 2 for g, t in zip(groups, totals, strict=True))
    )
    variance = np.maximum((errors**2).sum(axis=-1) + event**2, RARE_EVENT_TERM * event**2)
    variance = np.where(varies(variance, estimate) & (freedom > 0), variance, np.nan)
    skew = (errors**2 * errors).sum(axis=-1) / variance
    # A sample shows less skew than a long tail has, so it counts twice. Single events have no such tail.
    room = np.minimum(2 * np.abs(skew), 4 * (np.abs(skew) - _skew_by_chance(errors, totals) / variance))
    growth = np.sign(skew) * np.maximum(room - _SKEW_OF_EVENTS * event, 0)
    return leaning(groups, estimate, variance, growth, freedom, alpha)


def _skew_by_chance(errors: Floats, totals: Sequence[ByWorld]) -> Floats:
    """For separate groups of worlds, the standard error that normal data give the sum of cubed errors.

    Their long tails largely cancel. So their skew gets no room within one such error, and all of it from two.
    """
    if len(totals) == 1:
        return np.zeros(())
    members = [total.sizes > 0 for total in totals]
    each = ((errors**2 * has).sum(axis=-1) ** 3 / has.sum(axis=-1) ** 2 for has in members)
    return np.where(np.sum(members, axis=0).max(axis=-1, initial=0) == 1, np.sqrt(6 * sum(each)), 0)


def leaning(
    groups: Groups, estimate: Floats, variance: Floats, growth: Floats, freedom: Floats, alpha: float
) -> Evidence:
    """A t interval that reaches further on the side of the longer tail.

    With a long upper tail, a low estimate comes with a low variance. So a value on that side is tested with
    the variance that it would bring, as in Wilson's interval. `growth` is the rate at which that grows.
    """
    t = special.stdtrit(freedom, 1 - alpha / 2)

    def reach(direction: int) -> Floats:
        shift = t**2 * np.maximum(direction * growth, 0) / 2
        return np.asarray(shift + np.sqrt(shift**2 + t**2 * variance))

    def p(value: float, direction: int) -> Floats:
        se = np.sqrt(variance + np.maximum(growth * (value - estimate), 0))
        return np.asarray(special.stdtr(freedom, direction * (value - estimate) / se))

    low, high = within(groups, estimate - reach(-1), estimate + reach(1))
    return Evidence(estimate, low, high, np.sqrt(variance), p, freedom=freedom)


@np.errstate(divide="ignore", invalid="ignore")
def t_and_betting(groups: Groups, totals: Sequence[ByWorld], alpha: float) -> Evidence:
    """Student's t over the worlds' means, and a bet that is valid for any number of worlds."""
    estimate, errors, freedom = errors_of([t.evened() for t in totals], [t.worlds for t in totals])
    variance = (errors**2).sum(axis=-1)
    is_constant = ~varies(variance, estimate) & (freedom > 0)
    se = np.where(varies(variance, estimate) & (freedom > 0), np.sqrt(variance), np.nan)
    reach = special.stdtrit(freedom, 1 - alpha / 2) * se

    def student(value: float, direction: int) -> Floats:
        return np.asarray(special.stdtr(freedom, direction * (value - estimate) / se))

    if not math.isfinite(groups[0].span):
        low, high = within(groups, estimate - reach, estimate + reach)
        return Evidence(estimate, low, high, se, student, freedom=freedom)

    least, most = (sum(group.possible[end] for group in groups) for end in (0, 1))
    fewest = np.min([total.worlds for total in totals], axis=0)
    # Where all worlds agree, this share of worlds could still differ by as much as the range allows.
    unseen = 1 - (alpha / 2) ** (1 / fewest)
    low = np.where(is_constant, estimate - unseen * (estimate - least), estimate - reach)
    high = np.where(is_constant, estimate + unseen * (most - estimate), estimate + reach)
    # Worlds of different groups are matched in their order, so that each bet is on the whole contrast.
    means = [np.clip(total.means, *group.possible) for group, total in zip(groups, totals, strict=True)]
    rounds = in_blocks(means) if groups[0].is_drawn else np.sum(list(map(gaps_last, means)), axis=0)

    @np.errstate(divide="ignore", invalid="ignore")
    def p(value: float, direction: int) -> Floats:
        worst = least if direction > 0 else most
        all_agree = np.fmin(np.abs((value - worst) / (estimate - worst)), 1) ** fewest
        return np.where(is_constant, all_agree, student(value, direction))

    def bet(value: float, direction: int) -> Floats:
        worst_loss = value - least if direction > 0 else most - value
        gains = STAKE * direction * (rounds - value) / max(worst_loss, NEGLIGIBLE)
        wealth = np.nansum(np.log1p(gains), axis=-1)
        return np.where(freedom > 0, np.exp(-np.maximum(wealth, 0)), np.nan)

    return Evidence(estimate, *within(groups, low, high), se, p, bet, freedom=freedom)


def errors_of(
    totals: Sequence[ByWorld], numbers: Sequence[Floats | Integers]
) -> tuple[Floats, Floats, Floats]:
    """The estimate, each world's part in its error, and the degrees of freedom (NaN for none).

    `numbers` says how many worlds each group counts as.
    """
    means, errors, counts = [], [], np.array(numbers, dtype=float)
    for total, count in zip(totals, counts, strict=True):
        n, worlds = total.sizes.sum(axis=-1, keepdims=True), np.asarray(count)[..., None]
        mean = total.sums.sum(axis=-1, keepdims=True) / n
        means.append(mean[..., 0])
        errors.append((total.sums - total.sizes * mean) / n * np.sqrt(worlds / (worlds - 1)))
    # Satterthwaite's, for equal variances: a small group of worlds decides how little is known.
    freedom = (1 / counts).sum(axis=0) ** 2 / (1 / counts**2 / (counts - 1)).sum(axis=0)
    distinct = (np.sum([total.sizes for total in totals], axis=0) > 0).sum(axis=-1)
    freedom = np.where(counts.min(axis=0) > 1, np.minimum(freedom, distinct - 1), np.nan)
    return np.sum(means, axis=0), np.sum(errors, axis=0), freedom


def varies(variance: Floats, estimate: Floats) -> Flags:
    """Whether a variance is more than what rounding leaves where the contrast is the same in every world."""
    return np.asarray(np.sqrt(variance) > NEGLIGIBLE * np.maximum(np.abs(estimate), 1))


def within(groups: Groups, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Limits cut to the possible values, and rounded so that no verdict hangs on a library's last bits."""
    least, most = (sum(group.possible[end] for group in groups) for end in (0, 1))
    low, high = np.maximum(low, least), np.minimum(high, most)
    return np.asarray(low).round(10), np.asarray(high).round(10)


@np.errstate(invalid="ignore")
def in_blocks(means: Sequence[Floats]) -> Floats:
    """Independent rounds for a bet, where each world has some of the groups, by the luck of its draws.

    Worlds are taken in their order until every group has come up. The contrast among them is one round.
    """
    values = np.array(means)
    if len(values) == 1 or not np.isnan(values).any():
        return np.asarray(values.sum(axis=0))
    seen, values = ~np.isnan(values), np.nan_to_num(values)
    rounds = np.empty(values.shape[1:])
    sums = counts = np.zeros(values.shape[:-1])
    for world in range(values.shape[-1]):
        sums, counts = sums + values[..., world], counts + seen[..., world]
        rounds[..., world] = (sums / counts).sum(axis=0)
        is_open = np.isnan(rounds[..., world])
        sums, counts = sums * is_open, counts * is_open
    return rounds


def gaps_last(values: Floats) -> Floats:
    return np.take_along_axis(values, np.argsort(np.isnan(values), axis=-1, kind="stable"), axis=-1)
