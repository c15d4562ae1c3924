"""The rows of the contrasts that have a verdict, and of the analyses that could overturn it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from luckproof.analysis import results as words
from luckproof.analysis.judging import Judge, Judged
from luckproof.analysis.notes import Note, Reason, because, joined
from luckproof.analysis.plan.terms import ABOVE, BELOW, EQUIVALENCE, Contrast
from luckproof.analysis.precision import worlds_to_settle
from luckproof.analysis.results import Fit
from luckproof.analysis.sets import Flags, Groups
from luckproof.analysis.verdicts import NEGATIVE, POSITIVE, confirms, loses_a_claim, one_sided, verdict
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED

_MAIN = "main"


class Setting(NamedTuple):
    """One way to treat the answers that are missing, or in doubt."""

    judge: Judge
    highest: bool | None
    """Whether each missing answer is set to raise a contrast, or to lower it. With None, it stays missing."""


class JudgedRows:
    def __init__(self, judge: Judge, variants: Mapping[str, Setting], pool: Sequence[str]) -> None:
        self.judge, self.plan = judge, judge.plan
        self.across = list(pool) if self.plan.holm_across_endpoints else []
        self.settings = {_MAIN: Setting(judge, None), **variants}
        self.standing = {name: self._standing_across_endpoints(one) for name, one in self.settings.items()}

    def of(self, endpoint: str, ids: Sequence[str]) -> tuple[list[Json], list[Json]]:
        """The rows for `estimates.csv`, and those for `robustness.csv`."""
        planned = [c for c in self.plan.contrasts.values() if c.is_judged]
        if endpoint != POOLED:
            planned = [c for c in planned if not c.between]
        levels = {(c.name, f): self.judge.split(c, f) for c in planned for f in c.holds_in_each}
        contrasts = [*planned, *(c for split in levels.values() for c in split.values())]
        family = [c.name for c in planned if c.tier == "confirmatory"]
        if endpoint != POOLED and not self.plan.holm_within_endpoints:
            family = []
        groups: dict[Judge, list[tuple[Contrast, Groups]]] = {}
        judged: dict[str, dict[str, Judged]] = {}
        for name, (judge, highest) in self.settings.items():
            if judge not in groups:
                groups[judge] = [(contrast, judge.groups(contrast, ids)) for contrast in contrasts]
            is_whole = not any(sets.has_missing for _, group in groups[judge] for sets in group)
            if name != _MAIN and judge is self.judge and is_whole and not self.across:
                judged[name] = judged[_MAIN]
            else:
                judged[name] = judge.judge(groups[judge], family, highest, self.standing[name].get(endpoint))

        main = judged.pop(_MAIN)
        rows, variants = [], []
        for name, result in main.items():
            others = {variant: results[name] for variant, results in judged.items()}
            rows.append(self._row(result, others, endpoint))
            variants += [judged_variant(other, endpoint, variant) for variant, other in others.items()]
        for (name, factor), split in levels.items():
            tier = "secondary" if endpoint == POOLED else "exploratory"
            names = {"contrast": main[name].contrast.holds_name(factor), "endpoint": endpoint, "tier": tier}
            rows.append(names | _holds(main, list(judged.values()), name, factor, split))
        return rows, variants

    def _standing_across_endpoints(self, setting: Setting) -> dict[str, dict[str, Flags]]:
        """By endpoint and contrast: which tests still pass once the endpoints form a family."""
        standing: dict[str, dict[str, Flags]] = {endpoint: {} for endpoint in self.across}
        for contrast in self.plan.of_tier("confirmatory"):
            if self.across and not contrast.between:
                passed = setting.judge.stands_across(contrast, self.across, setting.highest)
                for endpoint, tests in zip(self.across, passed, strict=True):
                    standing[endpoint][contrast.name] = tests
        return standing

    def _row(self, judged: Judged, others: Mapping[str, Judged], endpoint: str) -> Json:
        contrast, found = judged.contrast, judged.weighed.fit(judged.contrast)
        tier = contrast.tier
        if endpoint != POOLED:
            is_adjusted = endpoint in self.across or self.plan.holm_within_endpoints
            tier = "secondary" if is_adjusted and tier == "confirmatory" else "exploratory"
        overturned = {name for name, other in others.items() if loses_a_claim(judged.claims, other.claims)}
        lowest, highest = (others[v].weighed.fit().estimate for v in (words.MISSING_LOW, words.MISSING_HIGH))
        is_outside = words.is_outside(found.estimate, lowest, highest)
        word, needed = verdict(contrast, judged.claims), None
        notes = [found.note, self.plan.estimator.explain(judged, found)]
        if word in words.ONLY_HERE:
            needed = self._worlds_to_settle(judged, found, endpoint)
            notes = [because(Reason.ONLY_HERE, worlds=found.worlds)]
            notes.append(because(Reason.WOULD_SETTLE, needed=needed) if needed else None)
        if judged.weighed.evidence.general and found.low is not None and not contrast.measure.has_range:
            notes.append(because(Reason.END_ASSUMED))
        if is_outside:
            notes.append(because(Reason.OUTSIDE_EXTREMES))
        if overturned and overturned.isdisjoint((words.MISSING_LOW, words.MISSING_HIGH)):
            reason = Reason.RESENT if overturned.isdisjoint(words.TIMEOUTS) else Reason.TIMED_OUT
            notes.append(because(reason))
        return estimate_row(contrast.name, endpoint, tier, found) | {
            "verdict": word,
            "worlds_to_settle": needed,
            "fragile": bool(overturned),
            "flags": [words.OUTSIDE_FLAG] if is_outside else [],
            "note": joined(*notes),
        }

    def _worlds_to_settle(self, judged: Judged, found: Fit, endpoint: str) -> int | None:
        """About how many worlds would settle a verdict, at the strictest of Holm's thresholds."""
        plan, contrast, evidence = self.plan, judged.contrast, judged.weighed.evidence
        assert evidence.second
        p, tests = evidence.second(contrast.against, 1 if evidence.estimate > contrast.against else -1), 1
        if contrast.tier == "confirmatory":
            is_within = endpoint == POOLED or plan.holm_within_endpoints
            tests = len(plan.confirmatory) if is_within else 1
            tests = max(tests, len(self.across)) if endpoint in self.across else tests
        if contrast.family:
            tests = sum(other.family == contrast.family for other in plan.contrasts.values())
        return worlds_to_settle(float(p), found.worlds, plan.alpha / 2 / tests)


def why_unconfirmed(judged: Judged, found: Fit) -> Note | None:
    """Why the hypothesis or the bound is not confirmed, where the interval alone would suggest it."""
    contrast, bet = judged.contrast, judged.weighed.evidence.counted_from(judged.contrast.against).bet
    if found.low is None or found.high is None or confirms(contrast, judged.claims):
        return None
    margin, low, high = contrast.margin, found.low - contrast.against, found.high - contrast.against
    if contrast.test == EQUIVALENCE:
        where = "within the margin" if margin and -margin < low and high < margin else None
    elif low > 0 and contrast.test != BELOW:
        where = f"above {contrast.null}"
    else:
        where = f"below {contrast.null}" if high < 0 and contrast.test != ABOVE else None
    if where and bet:
        return because(Reason.FAILS_BET, where=where, p=float(one_sided(contrast, bet)))
    if where:
        return because(_why_short(judged, found, contrast.test == EQUIVALENCE), where=where)
    reach = {ABOVE: high, BELOW: -low}.get(contrast.test, max(high, -low))
    if judged.weighed.evidence.second and margin and reach < margin and not judged.claims:
        return because(Reason.BOUND_FAILS_BET if bet else Reason.BOUND_NOT_GENERAL)
    return None


def _why_short(judged: Judged, found: Fit, is_inside: bool = False) -> Reason:
    """Why a test failed: Holm's adjustment, unless the general interval does not lie where the first does."""
    contrast = judged.contrast
    if not judged.weighed.evidence.general or found.general_low is None or found.general_high is None:
        return Reason.FAILS_HOLM
    low, high = found.general_low - contrast.against, found.general_high - contrast.against
    edge = (contrast.margin or 0) if contrast.test == EQUIVALENCE else 0
    agrees = max(-low, high) < edge if is_inside else max(low, -high) > edge
    return Reason.FAILS_HOLM if agrees else Reason.NOT_GENERAL


def why_unrefuted(judged: Judged, found: Fit) -> Note | None:
    """Why the verdict is not `reversed` or `different`, where the interval alone would suggest it."""
    contrast = judged.contrast
    if found.low is None or found.high is None or judged.claims & (POSITIVE | NEGATIVE):
        return None
    low, high = found.low - contrast.against, found.high - contrast.against
    reason = Reason.CONTRARY_FAILS_BET if judged.weighed.evidence.bet else _why_short(judged, found)
    if contrast.test == ABOVE and high < 0:
        return because(reason, where=f"below {contrast.null}")
    if contrast.test == BELOW and low > 0:
        return because(reason, where=f"above {contrast.null}")
    if contrast.test == EQUIVALENCE and max(low, -high) > (contrast.margin or 0):
        return because(reason, where="beyond the margin")
    return None


def _holds(
    main: Mapping[str, Judged],
    others: Sequence[Mapping[str, Judged]],
    name: str,
    factor: str,
    split: Mapping[str, Contrast],
) -> Json:
    """A `holds_in_each` row: it passes if each level makes the whole's claims, which needs no adjustment."""
    whole = main[name]
    word = verdict(whole.contrast, whole.claims)
    failing = [value for value, c in split.items() if loses_a_claim(whole.claims, main[c.name].claims)]
    holds = bool(whole.claims) and bool(split) and not failing
    if holds:
        note = because(Reason.HOLDS, verdict=word, factor=factor)
    elif failing:
        note = because(Reason.DOES_NOT_HOLD, verdict=word, factor=factor, levels=" or ".join(failing))
    else:
        note = because(Reason.NOTHING_TO_HOLD, factor=factor)
    overturned = any(loses_a_claim(whole.claims, o[c.name].claims) for o in others for c in split.values())
    return {
        "n": whole.weighed.fit().n,
        "verdict": words.PASS if holds else words.FAIL,
        "fragile": holds and overturned,
        "note": note,
    }


def estimate_row(contrast: str, endpoint: str, tier: str, found: Fit) -> Json:
    tested = tier in ("confirmatory", "secondary", "exploratory")
    names = {"contrast": contrast, "endpoint": endpoint, "tier": tier}
    return {**names, **vars(found), "verdict": None} | ({} if tested else {"p": None, "general_p": None})


def variant_row(contrast: str, endpoint: str, variant: str, found: Fit, word: str | None = None) -> Json:
    names = {"contrast": contrast, "endpoint": endpoint, "variant": variant}
    return {**names, **vars(found), "verdict": word, "scale": "difference"}


def judged_variant(judged: Judged, endpoint: str, variant: str) -> Json:
    word = verdict(judged.contrast, judged.claims)
    return variant_row(judged.contrast.name, endpoint, variant, judged.weighed.fit(), word)
