"""Why a result is as it is: each reason as a code with its fields, and the words that are made from it."""

import enum
import re
from collections.abc import Mapping
from typing import NamedTuple

from luckproof.analysis.plan.terms import Measure
from luckproof.protocol.calls import Json


@enum.unique
class Reason(enum.Enum):
    """A reason for a result. Its name is the code, and its value the sentence in `estimates.csv`."""

    # Why there is no estimate.
    NOT_ASKED = "Unavailable: these cells were not asked here."
    NO_ANSWERS = "No estimate: no world has a usable answer in every cell that it needs."
    ZERO_DIVISOR = "No estimate: the divisor is zero."
    CONSTANT_PREDICTOR = "No estimate: what it is a slope on does not vary."
    NO_ENDPOINT_LEFT = "No estimate: no endpoint is left."
    ONE_OF_TWO_LEFT_OUT = "No estimate: one of its two endpoints is left out."
    ONE_OF_MANY_LEFT_OUT = "No estimate: one of its endpoints is left out."
    TERM_UNKNOWN = "No estimate: the answers cannot tell this term from the others."

    # Why there is no interval.
    ONE_WORLD = "No interval: it takes two worlds with every cell."
    NO_SPREAD = "No interval: the value is the same in every world."
    DIVISOR_NEAR_ZERO = "No interval: the divisor could be zero."
    TWO_WORLDS_FOR_SLOPE = "No interval: a slope takes three worlds."
    BET_SHARES_WORLDS = "No bet: the two groups share worlds."
    BOOTSTRAP_ONE_WORLD = "No bootstrap: it takes two worlds with every cell."
    BOOTSTRAP_SHARES_WORLDS = "No bootstrap: the two groups share worlds."
    BOOTSTRAP_NO_SPREAD = "No interval: nearly every resample gives the same value, which shows no certainty."
    GEE_NOT_BINARY = "No GEE: the measure is not a yes or a no."
    GEE_FEW_EVENTS = "No GEE: each cell needs {needed} answers of either kind, and one has {rarest}."
    GEE_FEW_WORLDS = "No GEE: it needs {needed} worlds with every cell."
    GEE_NO_SPREAD = "No interval: the contrast is the same in every world."

    # Why the verdict says less than the interval suggests.
    FAILS_HOLM = "The interval is {where}, but the test fails after Holm's adjustment."
    FAILS_BET = (
        "The interval is {where}, but the two tests do not both pass (one-sided betting p {p:.3g}, "
        "unadjusted)."
    )
    CONTRARY_FAILS_BET = "The interval is {where}, but the two tests do not both pass."
    BOUND_FAILS_BET = (
        "The interval stays short of the margin, but the plan's second test, a bet, does not show it."
    )
    NOT_GENERAL = "The interval is {where}, but that is not shown for worlds in general."
    BOUND_NOT_GENERAL = "The interval stays short of the margin, but that is not shown for worlds in general."
    ONLY_HERE = "It is shown in the {worlds:,} worlds that were run, and not for worlds in general."
    WOULD_SETTLE = "That would take about {needed:,}."

    # What could mislead.
    END_ASSUMED = (
        "The measure's range has an open end, so other worlds are assumed to lie at most twice as far from "
        "the mean as any of these."
    )
    OUTSIDE_EXTREMES = (
        "The estimate lies outside its missing-data extremes, so the sets left out are unlike the rest."
    )
    TIMED_OUT = "Calls that timed out were sent again, and their first replies could overturn this."
    RESENT = "Calls were sent again after faults, and their first replies could overturn this."
    RANGE_WIDENED = (
        "Some values of {measure} lie outside the plan's range, which was therefore widened to "
        "[{least:g}, {most:g}]. The interval may be too narrow."
    )
    SELECTED_CASES = (
        "Whether {measure} applies depends on an earlier answer, which all cells share. So the result speaks "
        "only of the cases that the model's answer selected."
    )
    SELECTED_ROWS = (
        "Whether {measure} applies depends on an answer. So the model selects the rows, and they are no "
        "longer randomised."
    )
    APPLIES_TO_SOME = "The measure {measure} applies only {condition}: to {count:,} of {total:,} rows."
    MAY_APPLY = "For {count:,} more that is unknown, and they count as missing."
    CORRECTED = "Corrected by {kind} calls."
    WAITING = "This waits for labels: it is the judge's own figure, not yet corrected."

    # Checks, rules and `holds_in_each`.
    CANNOT_PASS = "Too few worlds: with {worlds}, even a flawless endpoint cannot pass."
    UNDER_LIMIT_UNSHOWN = "The estimate is under the limit, but {worlds} worlds are too few to show it."
    RULE_UNMET = "Not shown to be {where}: {contrasts}."
    ALL_BOUNDED = "Every upper limit is under the margin."
    ALL_MET = "Every interval lies where it must."
    PASSES_ON = "It passes on {passed} of {total} {noun}."
    PASSES_AMONG = (
        "It passes on {passed} of {total} {noun}, and on {passed_among} of the {among} on which the claim of "
        "{claim} holds."
    )
    HOLDS = "The verdict “{verdict}” holds at every level of {factor}."
    DOES_NOT_HOLD = "The verdict “{verdict}” is not shown where {factor} is {levels}."
    NOTHING_TO_HOLD = "There is no verdict that could hold at every level of {factor}."


_WITHOUT_VERDICTS = {
    Reason.HOLDS: "The finding holds at every level of {factor}.",
    Reason.DOES_NOT_HOLD: "The finding is not shown where {factor} is {levels}.",
}


def of_items(text: str) -> str:
    """The text with "item" for "world", as an import says. A field in braces keeps its name."""
    text = re.sub(r"\b([Aa]) world\b", r"\1n item", text)
    return re.sub(r"(?<!{)\b([Ww])orld(?=s?\b)", lambda found: "Item" if found[1] == "W" else "item", text)


class Remark(NamedTuple):
    """One reason, with the values of its fields."""

    reason: Reason
    fields: Mapping[str, object]

    @property
    def words(self) -> str:
        return self.reason.value.format_map(self.fields)

    @property
    def item_words(self) -> str:
        return of_items(self.reason.value).format_map(self.fields)

    @property
    def plain_words(self) -> str:
        """The reason in words for the first screen, which names no verdict."""
        return _WITHOUT_VERDICTS.get(self.reason, self.reason.value).format_map(self.fields)


class Note(str):
    """A row's `note`: the words that are stored and printed, and the remarks that they were made from."""

    remarks: tuple[Remark, ...]

    @classmethod
    def of(cls, *remarks: Remark) -> "Note":
        note = cls(" ".join(remark.words for remark in remarks))
        note.remarks = remarks
        return note


def because(reason: Reason, **fields: object) -> Note:
    return Note.of(Remark(reason, fields))


def selection_note(measure: Measure) -> Note | None:
    """A warning that a model's answer decides where the measure applies. None if no answer does."""
    if not (measure.condition and measure.condition.reads_answer):
        return None
    reason = Reason.SELECTED_CASES if measure.condition.is_shared else Reason.SELECTED_ROWS
    return because(reason, measure=measure.name)


def joined(*notes: Note | None) -> Note | None:
    return Note.of(*(remark for note in notes if note for remark in note.remarks)) or None


def remarks_of(row: Json) -> tuple[Remark, ...]:
    """The remarks in a row's note. A row from a CSV has none until `Results.with_reasons` adds them."""
    note = row.get("note")
    return note.remarks if isinstance(note, Note) else ()


def reasons_of(row: Json) -> list[Reason]:
    return [remark.reason for remark in remarks_of(row)]
