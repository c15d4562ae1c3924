"""Estimator 1's fit: a linear model with one mean per cell, errors clustered by world, a rare-event term."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from luckproof.analysis.intervals import Evidence
from luckproof.analysis.judging import Weighed
from luckproof.analysis.notes import Reason, because
from luckproof.analysis.plan.terms import Contrast
from luckproof.analysis.precision import NEGLIGIBLE, RARE_EVENT_TERM, tidy
from luckproof.analysis.results import Fit
from luckproof.analysis.sets import MatchedSets


@dataclass(frozen=True, kw_only=True)
class _Fitted(Weighed):
    """The model gives the row itself."""

    row: Fit

    def fit(self, contrast: Contrast | None = None) -> Fit:
        return self.row


def weigh(groups: Sequence[MatchedSets], alpha: float) -> Weighed:
    found = fit(groups, alpha)
    estimate, low, high, se, p = np.array([found.estimate, found.low, found.high, found.se, found.p], float)
    return _Fitted(Evidence(estimate, low, high, se, lambda *_: p), totals=(), row=found)


def fit(groups: Sequence[MatchedSets], alpha: float) -> Fit:
    """The sum of the groups' contrasts: one group, or two for a difference between kinds of world."""
    from statsmodels.regression.linear_model import OLS  # Only now: it takes seconds to import.

    if not any(len(group.world) for group in groups):
        return Fit(0, 0, note=because(Reason.NOT_ASKED))
    groups = [group.complete() for group in groups]
    sizes = [len(group.world) for group in groups]
    n, worlds = sum(sizes), len(np.unique(np.concatenate([group.world for group in groups])))
    if min(sizes) == 0:
        return Fit(n, worlds, note=because(Reason.NO_ANSWERS))

    outcome = np.concatenate([group.values.ravel() for group in groups])
    design = linalg.block_diag(*(np.tile(np.eye(len(g.weights)), (len(g.world), 1)) for g in groups))
    clusters = np.concatenate([np.repeat(group.world, len(group.weights)) for group in groups])
    weights = np.concatenate([group.weights for group in groups])
    model = OLS(outcome, design, hasconst=True)
    if min(len(np.unique(group.world)) for group in groups) < 2:
        estimate = tidy(weights @ model.fit().params)
        return Fit(n, worlds, estimate, note=because(Reason.ONE_WORLD))
    result = model.fit(cov_type="cluster", cov_kwds={"groups": np.unique(clusters, return_inverse=True)[1]})

    least, most = groups[0].least, groups[0].most
    estimate = tidy(weights @ result.params)
    observed = max(float(weights @ result.cov_params() @ weights), 0.0)
    span = groups[0].span if math.isfinite(groups[0].span) else 0
    # A world's items may stand or fall together, so they count once.
    se = math.sqrt(observed + sum(RARE_EVENT_TERM * (span * g.per_world / len(g.world)) ** 2 for g in groups))
    if not span and (se < NEGLIGIBLE or _is_constant(groups)):
        return Fit(n, worlds, estimate, note=because(Reason.NO_SPREAD))
    reach = special.stdtrit(worlds - 1, 1 - alpha / 2) * se
    return Fit(
        n,
        worlds,
        estimate,
        low=tidy(max(estimate - reach, np.minimum(weights * least, weights * most).sum())),
        high=tidy(min(estimate + reach, np.maximum(weights * least, weights * most).sum())),
        se=tidy(se),
        p=float(f"{special.stdtr(worlds - 1, -estimate / se):.10g}"),
    )


def _is_constant(groups: Sequence[MatchedSets]) -> bool:
    """Rounding in the sandwich can leave a tiny variance where the cells vary but the contrast does not."""
    return all(np.ptp(group.values @ group.weights) < NEGLIGIBLE for group in groups)
