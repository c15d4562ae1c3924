"""The decision rules: from intervals and p-values to claims, and from claims to words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from luckproof.analysis import results as words
from luckproof.analysis.intervals import Evidence, PValue
from luckproof.analysis.plan.terms import ABOVE, BELOW, EQUIVALENCE, TWO_SIDED, Contrast, Plan
from luckproof.analysis.sets import Flags, Floats, Integers

POSITIVE, NEGATIVE, INSIDE, OUTSIDE = 1, 2, 4, 8
"""What a verdict can claim, as bits: a side of zero or `against`, and a side of the margin."""
POSITIVE_HERE, NEGATIVE_HERE = 16, 32
"""The claim of a side of zero in the worlds that were run. A verdict states it only if it has no other."""
_HERE = POSITIVE_HERE | NEGATIVE_HERE
_SOUGHT_HERE = {ABOVE: POSITIVE_HERE, BELOW: NEGATIVE_HERE, TWO_SIDED: _HERE, EQUIVALENCE: 0}
_SOUGHT = {ABOVE: POSITIVE, BELOW: NEGATIVE, TWO_SIDED: POSITIVE | NEGATIVE, EQUIVALENCE: INSIDE}
_DIRECTIONS = {ABOVE: (1,), BELOW: (-1,), TWO_SIDED: (1, -1), EQUIVALENCE: (1, -1)}


def one_sided(contrast: Contrast, p: PValue) -> Floats:
    """The p-value of the contrast's test, on the scale where alpha / 2 is the threshold.

    `p` counts from its `against`.
    """
    if contrast.test == EQUIVALENCE:
        assert contrast.margin is not None
        return np.maximum(p(-contrast.margin, 1), p(contrast.margin, -1))
    return np.asarray(np.min([p(0, direction) for direction in _DIRECTIONS[contrast.test]], axis=0))


def p_values(contrast: Contrast, evidence: Evidence) -> Floats:
    """The p-value of each test that must pass, along the first axis."""
    evidence = evidence.counted_from(contrast.against)
    found = [one_sided(contrast, evidence.p)]
    if evidence.general:
        found.append(one_sided(contrast, evidence.general))
    if evidence.bet:
        # A bet in one direction is held against alpha itself.
        found.append(one_sided(contrast, evidence.bet) / (2 if contrast.test in (ABOVE, BELOW) else 1))
    return np.array(found)


def contrary_p_values(contrast: Contrast, evidence: Evidence) -> Floats:
    """The p-values for the verdict that speaks against the hypothesis: `reversed`, or `different`."""
    if contrast.test in (ABOVE, BELOW):
        return p_values(replace(contrast, test=BELOW if contrast.test == ABOVE else ABOVE), evidence)
    evidence = evidence.counted_from(contrast.against)
    tests = [evidence.p, evidence.second] if evidence.second else [evidence.p]
    if contrast.test == TWO_SIDED:
        return np.full((len(tests), *np.shape(evidence.estimate)), np.nan)
    assert contrast.margin is not None
    return np.array([np.minimum(p(contrast.margin, 1), p(-contrast.margin, -1)) for p in tests])


def holm(family: Sequence[Floats], level: float, size: int = 0) -> Flags:
    """Which of the family Holm's step-down procedure rejects, in each of their tests along the second axis.

    One without a p-value still counts as a test, and so do any more up to `size`.
    """
    p = np.array(family)
    order = np.argsort(p, axis=0)
    left = (max(size, len(p)) - np.arange(len(p))).reshape(-1, *(1,) * (p.ndim - 1))
    in_order = np.logical_and.accumulate(np.take_along_axis(p, order, axis=0) < level / left, axis=0)
    return np.asarray(np.take_along_axis(in_order, np.argsort(order, axis=0), axis=0))


def passes(plan: Plan, tested: Mapping[str, Floats], families: Sequence[Sequence[str]]) -> dict[str, Flags]:
    """Whether each of each contrast's tests passes, with Holm's adjustment within each family."""
    found = {name: holm([p], plan.alpha / 2)[0] for name, p in tested.items()}
    for family in families:
        if members := [name for name in family if name in tested]:
            adjusted = holm([tested[name] for name in members], plan.alpha / 2, len(family))
            found |= dict(zip(members, adjusted, strict=True))
    return found


def claims(plan: Plan, contrast: Contrast, evidence: Evidence, passed: Flags, refuted: Flags) -> Integers:
    """What each verdict claims, given whether its tests `passed` and the contrary ones `refuted` it."""
    evidence = evidence.counted_from(contrast.against)
    margin, directions = contrast.margin, _DIRECTIONS[contrast.test]

    def lies_past(value: float, direction: int, has_bet: bool = True) -> Flags:
        """Whether it is shown to be above the value (direction 1), or below it."""
        if evidence.general:
            return np.asarray(evidence.general(value, direction) < plan.alpha / 2)
        shown = evidence.low > value if direction > 0 else evidence.high < value
        return (
            shown & (evidence.bet(value, direction) <= plan.alpha / 2) if evidence.bet and has_bet else shown
        )

    if contrast.test == EQUIVALENCE:
        assert margin is not None
        sides = lies_past(margin, 1) * (OUTSIDE | POSITIVE) | lies_past(-margin, -1) * (OUTSIDE | NEGATIVE)
        return np.asarray(passed * INSIDE | refuted * sides)
    found = np.where(passed, np.where(evidence.estimate > 0, POSITIVE, NEGATIVE), 0)
    inside = np.ones_like(passed)
    if margin is not None:
        for direction in directions:
            inside = inside & lies_past(direction * margin, -direction)
        found = found | inside * INSIDE
    if contrast.test != TWO_SIDED and refuted.any():
        is_reversed = refuted & inside & lies_past(0, -directions[0], has_bet=False)
        found = found | is_reversed * (NEGATIVE if contrast.test == ABOVE else POSITIVE)
    return np.asarray(found)


def claims_here(contrast: Contrast, evidence: Evidence, stands: Flags) -> Integers:
    """What can be claimed of these worlds alone. `stands`: the first test passes, in either direction."""
    side = np.where(evidence.estimate > contrast.against, POSITIVE_HERE, NEGATIVE_HERE)
    return np.asarray(side * (stands & (contrast.test != EQUIVALENCE)))


def confirms_here(contrast: Contrast, claimed: Integers) -> Flags:
    return np.asarray(claimed & (_SOUGHT[contrast.test] | _SOUGHT_HERE[contrast.test]) > 0)


def confirms(contrast: Contrast, claimed: Integers) -> Flags:
    return np.asarray(claimed & _SOUGHT[contrast.test] > 0)


def loses_a_claim(original: Integers, other: Integers) -> Flags:
    stated = np.where(original & ~_HERE, original & ~_HERE, original)
    return np.asarray(stated & ~other > 0)


def verdict(contrast: Contrast, claimed: Integers) -> str:
    if contrast.test == EQUIVALENCE:
        return words.EQUIVALENT if claimed & INSIDE else words.DIFFERENT if claimed else words.INCONCLUSIVE
    if confirms(contrast, claimed):
        return words.SMALL if claimed & INSIDE else words.EFFECT
    if claimed & (POSITIVE | NEGATIVE):
        return words.REVERSED
    if claimed & INSIDE:
        return words.BOUNDED
    if confirms_here(contrast, claimed):
        return words.EFFECT_HERE
    return words.REVERSED_HERE if claimed else words.INCONCLUSIVE
