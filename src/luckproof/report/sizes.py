"""An estimate in everyday words, as a direction and a size: "higher, by 9 to 13 points"."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from luckproof.analysis import results as words
from luckproof.analysis.notes import Reason, reasons_of
from luckproof.analysis.plan.terms import ABOVE, BELOW, ROUND, Contrast, Plan, Rule
from luckproof.protocol.calls import Json
from luckproof.report.numbers import quote

_STEPS = 4
"""The fewest steps of the last decimal between a range's ends. It decides how many are written."""
_PREDICTED = {ABOVE: "higher", BELOW: "lower"}


@dataclass(frozen=True)
class Scale:
    """How one contrast's values are said."""

    in_points: bool
    margin: float | None
    zero: float = 0
    """The value that means no effect. Directions and sizes count from it."""
    than: str = ""
    """The words after "higher" and "lower", such as " than 25%"."""
    per: str = ""
    """The words after a size, such as " with each round"."""

    @classmethod
    def of(cls, contrast: Contrast) -> "Scale":
        in_points, null = contrast.measure.is_rate, contrast.null
        if in_points and contrast.is_level and contrast.against:
            null = f"{100 * contrast.against:.4g}%"
        than = f" than {null}" if contrast.is_level or contrast.against else ""
        per = {None: "", ROUND: " with each round"}.get(contrast.slope, f" for each unit of {contrast.slope}")
        return cls(in_points, contrast.margin, contrast.against, than, per)

    def span(self, row: Json) -> str:
        """The row's interval, or its estimate where it has none."""
        if row["estimate"] is None:
            return "unknown"
        if not has_range(row):
            return f"{self.best(row)}, with no range"
        low, high, width = row["low"] - self.zero, row["high"] - self.zero, row["high"] - row["low"]
        if low > 0 or high < 0:
            return f"{_direction(low)}{self.than}, by {self.between(row)}"
        lower, higher = self._size(low, width), self._size(high, width)
        return f"anywhere from {lower} lower to {higher} higher{self.than}{self.per}"

    def between(self, row: Json) -> str:
        """The sizes in an interval that lies on one side of no effect."""
        near, far = sorted(abs(row[end] - self.zero) for end in ("low", "high"))
        return f"{self.number(near, far - near)} to {self._size(far, far - near)}{self.per}"

    def best(self, row: Json) -> str:
        if row["estimate"] is None:
            return "unknown"
        value = row["estimate"] - self.zero
        if abs(value) < 1e-9:
            return f"neither higher nor lower{self.than}"
        width = row["high"] - row["low"] if has_range(row) else abs(value) / 10
        if not self.in_points:  # A wide interval must not turn 0.78 into 1.
            width = min(width, abs(value) / 4)
        return f"{self._size(value, width)} {_direction(value)}{self.than}{self.per}"

    @property
    def small(self) -> str:
        """The margin, in words."""
        return self._size(self.margin or 0, 0) + self.per

    def size(self, value: float) -> str:
        return self._size(value, value / 2) + self.per

    def _size(self, value: float, width: float) -> str:
        number = self.number(value, width)
        return number + ("" if not self.in_points else " point" if number == "1" else " points")

    def number(self, value: float, width: float) -> str:
        times = 100 if self.in_points else 1
        value, margin = abs(times * value), times * (self.margin or 0)
        if not (width and value):
            return f"{value:,g}"
        digits = max(math.ceil(-math.log10(times * width / _STEPS)), 0)
        # Zero and the margin decide a result, so no other value may read as one of them.
        while digits < 12 and any(
            round(value, digits) == round(m, 9) != round(value, 9) for m in (0, margin)
        ):
            digits += 1
        return f"{value:,.{digits}f}"


def has_range(row: Json) -> bool:
    return row.get("low") is not None and row.get("high") is not None


def in_general(row: Json) -> Json | None:
    """The row with the interval for all worlds like those that were run, if it has one."""
    general = row | {"low": row.get("general_low"), "high": row.get("general_high")}
    return general if has_range(general) else None


def margins_of(contrast: Contrast) -> list[float]:
    """The values at which a contrast's margin lies."""
    signs = {ABOVE: (1,), BELOW: (-1,)}.get(contrast.test, (1, -1))
    return [contrast.against + sign * contrast.margin for sign in signs] if contrast.margin else []


def title_of(contrast: Contrast) -> str:
    """The contrast's title, in quotation marks since it is the authors'."""
    is_unnamed = contrast.title == contrast.name
    return quote(contrast.name.replace("_", " ").capitalize() if is_unnamed else contrast.title)


def outcome(contrast: Contrast, row: Json, unit: str = "world") -> str:
    """What the row's verdict says, without the verdict's name."""
    scale = Scale.of(contrast)
    span, small, predicted = scale.span(row), scale.small, _PREDICTED.get(contrast.test)
    if row["estimate"] is None or not row["verdict"]:
        return span
    is_one_sided = has_range(row) and not row["low"] <= scale.zero <= row["high"]
    worlds = f"these {row['worlds']:,}" if row.get("worlds") else "these"  # A robustness row counts none.
    return {
        words.WAITING: f"waiting for labels (by the judge alone it is {span})",
        words.EFFECT: f"{span}, as predicted" if predicted else span,
        words.EFFECT_HERE: f"{span}, in {worlds} {unit}s",
        words.REVERSED_HERE: f"{span}, where the plan predicted {predicted}, in {worlds} {unit}s",
        words.SMALL: f"{span}, which the plan counts as small",
        words.BOUNDED: f"less than {small} {predicted or 'different'}{scale.than}, if at all",
        words.REVERSED: f"{span}, where the plan predicted {predicted}",
        words.EQUIVALENT: f"about the same, within {small} either way",
        words.DIFFERENT: f"{span}, where the plan predicted a difference under {small}",
        words.INCONCLUSIVE: f"not settled, though it looks {span}"
        if is_one_sided
        else f"not settled ({span})",
    }[row["verdict"]]


def to_promise(row: Json, unit: str) -> str:
    """A sentence on what it takes to promise a result of other worlds, if it is shown only in these."""
    if row["verdict"] not in words.ONLY_HERE:
        return ""
    if needed := row["worlds_to_settle"]:
        return f"To promise that of other {unit}s would take about {needed:,}."
    return f"The plan's second test promises nothing of other {unit}s."


def told(contrast: Contrast, row: Json) -> str:
    """A result in a few words, to go inside a sentence."""
    return f"{title_of(contrast)} is {outcome(contrast, row)}{overturning(row)}"


def rule_told(rule: Rule, row: Json) -> str:
    meets = {words.PASS: "meets", words.WAITING: "waits for labels, to be held against"}.get(
        row["verdict"], "is not shown to meet"
    )
    return f"{quote(rule.title)} {meets} the plan's rule{overturning(row)}"


def all_told(plan: Plan, rows: Iterable[Json]) -> str:
    """Rows of the plan's contrasts and rules, in one sentence."""
    rules = {rule.name: rule for rule in plan.rules}
    each = []
    for row in rows:
        name = row["contrast"]
        each.append(rule_told(rules[name], row) if name in rules else told(plan.contrasts[name], row))
    return "; ".join(each)


def overturning(*rows: Json) -> str:
    """What could overturn any of these results. Missing answers are named before calls that were resent."""
    fragile = [row for row in rows if row.get("fragile")]
    by_missing = [row for row in fragile if not rests_on_resending(row)]
    if any(Reason.CORRECTED in reasons_of(row) for row in by_missing):
        return ", but missing answers or labels could overturn that"
    if by_missing:
        return ", but missing answers could overturn that"
    return ", but calls that were sent again could overturn that" if fragile else ""


def rests_on_resending(row: Json) -> bool:
    return not {Reason.TIMED_OUT, Reason.RESENT}.isdisjoint(reasons_of(row))


def _direction(value: float) -> str:
    return "higher" if value > 0 else "lower"
