"""The answers that one contrast compares. Leading axes, where there are any, hold many simulated studies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

_NEARLY_WHOLE = 0.9
"""The part of the best endpoint's share of sets that another must keep, to count by its planned sets."""


@dataclass(frozen=True)
class MatchedSets:
    """One row for each (unit, endpoint) that was to be asked, and one column for each cell of a contrast."""

    values: Floats
    """The mean of the answered samples: NaN where there is none."""
    world: Integers
    weights: Floats
    least: float
    most: float
    per_world: float = 1
    """The mean number of sets that one endpoint has in one world."""
    terms: tuple[int, ...] = ()
    """As in `Part`. Without them, a set needs every cell."""
    lost: Floats | None = None
    """The share of each cell's samples that is missing, where there are several."""
    furthest: tuple[float, float] | None = None
    """The lowest and the highest single sample, where there are several."""
    applies: Flags | None = None
    """Whether each cell applies. If not, it has no value and is not missing: its term uses the others."""
    along: Floats | None = None
    scale: float = 1
    """Both as in `Part`."""
    is_drawn: bool = False
    """Whether these sets are one level of a draw, so that the contrast's other groups may share them."""
    correction: Floats | None = None
    """Where labels correct a judge, three arrays like `values`.

    They are how far skipped labels could lower a value, how far they could raise it, and how many times one
    label's disagreement counts in it.
    """
    step: float = 1
    """The least by which one reply can change a value."""
    member: Integers | None = None
    """Each set's endpoint, as a number."""

    @property
    def leverage(self) -> float:
        """How many times one rare event can count in a set."""
        if self.correction is None or not self.correction.size:
            return 1
        counts = self.correction[2]
        return float((counts.sum(axis=0) / np.maximum((counts > 0).sum(axis=0), 1)).max())

    @property
    def rare_event(self) -> float:
        """The least by which one reply in the heaviest cell can change a set's contrast.

        A world's items may stand or fall together, so it is taken to come in all of them.
        """
        return self.step * self.per_world * float(np.abs(self.weights).max(initial=0)) * self.leverage

    @property
    def one_label(self) -> float:
        """How far past `uncorrected_range` one label's disagreement can take a set."""
        if self.correction is None or np.isinf(self.span):
            return 0
        return max(self.leverage - 1, 0) * self.span * float(np.abs(self.weights).max(initial=0))

    @property
    def span(self) -> float:
        return self.most - self.least

    @property
    def possible(self) -> tuple[float, float]:
        """The least and the greatest value that the contrast can have in one set."""
        return self.uncorrected_range if self.correction is None else (-np.inf, np.inf)

    @property
    def uncorrected_range(self) -> tuple[float, float]:
        if self.along is not None and self.applies is not None:  # Two neighbours may be all that a set has.
            steepest = sum(
                abs(self.weights[term] @ self.along[term])
                * self.span
                / np.diff(np.unique(self.along[term])).min()
                for term in self._columns()
            )
            return -float(steepest), float(steepest)
        weights = self.weights[self.weights != 0]
        ends = weights * self.least, weights * self.most
        return float(np.minimum(*ends).sum()), float(np.maximum(*ends).sum())

    @property
    def has_missing(self) -> bool:
        is_skipped = self.correction is not None and self.correction[:2].any()
        return bool(self._missing.any() or (self.lost is not None and self.lost.any()) or is_skipped)

    @property
    def _missing(self) -> Flags:
        return np.isnan(self.values) if self.applies is None else np.isnan(self.values) & self.applies

    def by_size_of_endpoint(self) -> list["MatchedSets"]:
        """Groups that add up to the mean of the endpoints' means. Endpoints of one size share a group."""
        if self.member is None:
            return [self]
        sizes = self._sizes(self.member)[self.member]
        if len(np.unique(sizes)) < 2:
            return [self]
        answered = []
        for size in np.unique(sizes[sizes > 0]):
            group = self._only(np.flatnonzero(sizes == size))
            if not np.isnan(group.differences()).all():
                answered.append((group, len(np.unique(self.member[sizes == size]))))
        endpoints = sum(count for _, count in answered)
        return [replace(g, weights=g.weights * count / endpoints) for g, count in answered] or [self]

    def _sizes(self, member: Integers) -> Integers:
        """The number of each endpoint's planned sets, or of those left if it lost many, as by withdrawal.

        One that is left with a single world would take the interval from all the others, so it has none.
        """
        sizes = np.bincount(member)
        # In simulated studies, answers go missing at one rate on all endpoints.
        if len(sizes) < 2 or self.values.ndim > 2 or not self.has_missing:
            return sizes
        is_left = ~(np.isnan(self.differences()) & self._missing.any(axis=1))
        shares = np.bincount(member, is_left) / np.maximum(sizes, 1)
        for endpoint in np.flatnonzero(shares < _NEARLY_WHOLE * shares.max()):
            worlds = self.world[is_left & (member == endpoint)]
            sizes[endpoint] = len(worlds) if len(np.unique(worlds)) > 1 else 0
        return sizes

    def _only(self, sets: Integers) -> "MatchedSets":
        arrays = {name: getattr(self, name) for name in ("values", "lost", "applies", "correction")}
        taken = {name: array.take(sets, axis=-2) for name, array in arrays.items() if array is not None}
        return replace(self, world=self.world[sets], member=None, **taken)

    def complete(self) -> "MatchedSets":
        """The sets of one study that have every cell."""
        keep = ~np.isnan(self.values).any(axis=1)
        return replace(self._only(np.flatnonzero(keep)), lost=None, applies=None, correction=None)

    def differences(self) -> Floats:
        """The contrast in each set: NaN where a set lacks a single cell, or all the cells of a mean."""
        if self.applies is None:
            weights = self.weights.astype(self.values.dtype)
            plain: Floats = (self.values.reshape(-1, len(weights)) @ weights).reshape(self.values.shape[:-1])
            if len(set(self.terms)) == len(self.terms) or not np.isnan(plain).any():
                return plain
        seen = ~np.isnan(self.values)
        plain = (self._weights_over(seen) * np.nan_to_num(self.values)).sum(axis=-1)
        if not self.has_missing:
            return np.asarray(plain)
        usable = ~np.isnan(plain)[..., None]
        values = np.where(usable, self.values, np.nan).astype(float)
        wanted = np.where(usable, self._planned_weights(), 0)
        filled = np.sum(
            [_sum_of_cells(values[..., term], wanted[..., term]) for term in self._columns()], axis=0
        )
        # A cell that seldom applies may well have no answer at all, and must not take the estimate with it.
        return np.asarray(filled) if self.applies is None else np.where(np.isnan(filled), plain, filled)

    def _columns(self) -> list[Integers]:
        """The columns of each term's cells."""
        terms = np.array(self.terms or range(len(self.weights)))
        return [np.flatnonzero(terms == term) for term in dict.fromkeys(terms.tolist())]

    def _planned_weights(self) -> Floats:
        return self.weights if self.applies is None else self._weights_over(self.applies)

    @np.errstate(divide="ignore", invalid="ignore")
    def _weights_over(self, cells: Flags) -> Floats:
        """Each set's weights, with each term taken over only these cells. NaN where they are too few."""
        weights = np.empty(cells.shape)
        for columns in self._columns():
            shares = cells[..., columns] / cells[..., columns].sum(axis=-1, keepdims=True)
            if self.along is None:
                weights[..., columns] = self.weights[columns].sum() * shares
                continue
            levels = self.along[columns] - self.along[columns].mean()
            centred = levels - (shares * levels).sum(axis=-1, keepdims=True)
            spread = (shares * centred**2).sum(axis=-1, keepdims=True)
            spread = np.where(spread > 1e-24 * np.ptp(levels) ** 2, spread, np.nan)
            weights[..., columns] = (self.weights[columns] @ levels) * shares * centred / spread
        return weights

    def at_extreme(self, highest: bool) -> "MatchedSets":
        """The same sets with every missing answer filled in so as to raise the contrast, or to lower it.

        Where the range has no end, the furthest value seen in these cells stands in for it.
        """
        if not self.values.size:
            return self
        least, most = np.array(self.least), np.array(self.most)
        if np.isinf(least):
            least = np.fmin.reduce(self.values, axis=(-2, -1), keepdims=True)
            least = np.fmin(least, self.furthest[0]) if self.furthest else least
        if np.isinf(most):
            most = np.fmax.reduce(self.values, axis=(-2, -1), keepdims=True)
            most = np.fmax(most, self.furthest[1]) if self.furthest else most
        rises = (self._planned_weights() > 0) == highest
        fill = np.where(rises, most, least).astype(self.values.dtype)
        values = np.where(self._missing, fill, self.values)
        if self.correction is not None:
            values += np.where(rises, self.correction[1], self.correction[0])
        if self.lost is not None:
            values += self.lost * (fill - values)
        return replace(self, values=values, lost=None)


Groups = Sequence[MatchedSets]
"""A contrast is the sum of its groups' contrasts: one, or one for each kind of world that it compares."""


def _sum_of_cells(values: Floats, weights: Floats) -> Floats:
    """Each set's weighted sum of these cells, where some are missing. It is NaN for a set that has none.

    The plain mean of a set's answers would lean toward the cells that are answered most. So a missing one
    counts as its set's level plus its cell's, both by least squares (Yates's missing plots). A last term,
    which adds up to zero over the sets, passes the error in the cells' levels on to the interval.
    """
    cells = values.shape[-1]
    if cells == 1:
        return (weights * values)[..., 0]
    seen, total = ~np.isnan(values), weights.sum(axis=-1, keepdims=True)
    counts = seen.sum(axis=-1, keepdims=True)
    shares = seen / np.maximum(counts, 1)
    answers = np.where(seen, values, 0)
    plain = (shares * answers).sum(axis=-1, keepdims=True)
    centred = seen * (answers - plain)
    information = seen.sum(axis=-2)[..., None] * np.eye(cells) - shares.swapaxes(-1, -2) @ seen
    inverse = np.linalg.pinv(information, rcond=1e-10, hermitian=True)
    levels = centred.sum(axis=-2, keepdims=True) @ inverse
    lean = (shares * levels).sum(axis=-1, keepdims=True)
    residuals = centred - seen * (levels - lean)
    imbalance = (weights - total * shares).sum(axis=-2)[..., None]
    sums = total * (plain - lean) + (weights * levels).sum(axis=-1, keepdims=True)
    sums = sums + residuals @ (inverse @ imbalance)
    # A cell that is never answered beside the others has no level, and then the sum is unknown.
    unexplained = np.abs(information @ (inverse @ imbalance) - imbalance).max(axis=-2, keepdims=True)
    known = unexplained <= 1e-6 * np.abs(weights).sum(axis=-1).max(initial=0)
    return np.where((counts > 0) & known, sums, np.nan)[..., 0]
