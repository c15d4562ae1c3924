"""A stage's measures: expressions over its answers, and what can be known of them before any data."""

import math
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from jinja2 import nodes

from luckproof.designs.answers import Answer, limits
from luckproof.designs.reading.readings import Reading
from luckproof.designs.wording import EmptyCellError, Entry, Wording, comparisons, is_a_name, world_column
from luckproof.designs.worlds import Factors, Worlds
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import NOT_COMPUTABLE, OK, Column, Json
from luckproof.protocol.templates import Expression

_PICKING_FILTERS = ("first", "last", "max", "min")


class Measure:
    def __init__(
        self, name: str, entry: Entry, answers: Mapping[str, Answer], offered: Sequence[str], drawn: Factors
    ) -> None:
        """Reads `entry`, as `with_shares` gives it. `drawn` has the levels of the draws that have any."""
        single = {name: answer for name, answer in answers.items() if answer.type != "list"}
        options = {name: answer.listed_values for name, answer in single.items() if answer.options}

        def compiled(given: Entry) -> Expression:
            expression = given.expression([*offered, *answers], {**options, **drawn})
            _refuse_text_against_number(expression, entry.wording.worlds, single)
            _refuse_truth_that_is_no_option(expression, entry.wording, options)
            return expression

        self.name, self.label = name, entry.get("label", name.replace("_", " "))
        self.expression = compiled(replace(entry, value=entry.get("value")))
        self.when = compiled(entry["when"]) if "when" in entry else None
        self.text, self.uses = self.expression.text, self.expression.uses
        if self.when:
            self.uses |= self.when.uses
        self.answers = self.uses.intersection(answers)
        """The answers that its value or its condition reads."""
        self.binary = _is_binary(self.expression.root, single)
        ends: tuple[float, float] = (0, 1) if self.binary else _range(self.expression.root, single)
        self.least, self.most = limits(entry["range"]) if "range" in entry else ends
        self.at_end = entry.get("at") == "end"
        """Whether it is taken once in a loop, after the last round."""
        self.applies: str | None = None
        """The column that says whether a row counts, unless all do. That depends on its stage too."""

    @property
    def columns(self) -> list[Column]:
        value = Column(self.name, "integer" if self.binary else "number", f"The measure `{self.text}`.")
        meaning = f"Whether `{self.name}` applies to the row. Empty where that is unknown."
        return [value, Column(self.applies, "boolean", meaning)] if self.applies else [value]

    def is_left_out(self, values: Json) -> bool:
        return self.applies is not None and values.get(self.applies) is False

    def holds_in(self, variables: Json) -> bool | None:
        """Whether the measure's condition holds. None where an answer that it needs is missing."""
        if self.when is None:
            return True
        try:
            return bool(self.when(variables)) if self._can_compute(self.when, variables) else None
        except InputError as error:
            if isinstance(error.__cause__, EmptyCellError):
                return None
            raise

    def _can_compute(self, expression: Expression, variables: Json) -> bool:
        """Whether all that it reads is known. An unknown state is absent, since a state may hold `none`."""
        for name in expression.uses:
            if name not in variables or (variables[name] is None and name in self.answers):
                return False
        return True

    def value(self, variables: Json) -> float | None:
        """The measure's value. None where a needed answer is missing, or the arithmetic has no result."""
        if not self._can_compute(self.expression, variables):
            return None
        try:
            value = self.expression(variables)
        except InputError as error:
            if isinstance(error.__cause__, ArithmeticError):
                return None
            raise
        if not isinstance(value, (int, float)):
            cause = f"it gives {value!r:.60}, and a measure must be a number, or true or false."
            raise InputError(cause, self.expression.name)
        if self.binary:
            return int(value)
        return float(value) if abs(value) <= sys.float_info.max else None


def measured(
    measures: Iterable[Measure],
    variables: Json,
    errors: list[InputError],
    skipped: Set[str] = frozenset(),
    is_played: bool = True,
) -> Json:
    """The measures' columns in one row. A measure whose value reads a `skipped` answer does not apply."""
    values: Json = {}
    for measure in measures:
        value, applies = None, None
        try:
            applies = measure.holds_in(variables) if skipped.isdisjoint(measure.expression.uses) else False
            value = measure.value(variables) if applies and is_played else None
        except InputError as error:
            errors.append(error)
        values[measure.name] = value
        if measure.applies:
            values[measure.applies] = applies
    return values


def status_of(
    readings: Mapping[str, Reading],
    needed: Collection[str],
    measures: Iterable[Measure],
    values: Json,
    cause: str,
) -> str:
    """The cause of the first missing answer that matters. `cause` is any other that the row has."""
    lacking = [m for m in measures if values[m.name] is None and not m.is_left_out(values)]
    for name, reading in readings.items():
        if reading.status != OK and (name in needed or any(name in measure.answers for measure in lacking)):
            return reading.status
    return NOT_COMPUTABLE if lacking and cause == OK else cause


def with_shares(entries: Entry, answers: Mapping[str, Answer]) -> Iterator[tuple[str, Entry]]:
    """Each measure's name, and its entry as a mapping. An answer with options gives a share for each."""
    for key, entry in entries.items():
        if isinstance(entry.value, str):
            entry = replace(entry, value={"value": entry.value})
        answer = answers.get(entry.get("value").strip())
        if not (answer and answer.options and answer.column.type == "string"):
            yield key, entry
            continue
        if answer.ranking:
            way_out = f"Measure a place in it, as `{answer.name}|position({answer.options[0]!r})`."
            raise entry.error("a ranking holds every option, so each share would be 100%.", way_out)
        options = list(dict.fromkeys(answer.listed_values))
        endings = [re.sub(r"[ -]", "_", level(option)) for option in options]
        if len(set(endings)) < len(endings) or not all(is_a_name(f"{key}_{end}") for end in endings):
            endings = [str(number) for number, _ in enumerate(options, 1)]
        for option, ending in zip(options, endings, strict=True):
            test = f"{option!r} in {answer.name}" if answer.type == "list" else f"{answer.name} == {option!r}"
            label = f"{entry.get('label', key.replace('_', ' '))}: {level(option)}"
            yield f"{key}_{ending}", replace(entry, value=entry.value | {"value": test, "label": label})


def _is_binary(node: nodes.Node | None, answers: Mapping[str, Answer]) -> bool:
    if isinstance(node, nodes.And | nodes.Or):
        return _is_binary(node.left, answers) and _is_binary(node.right, answers)
    if isinstance(node, nodes.CondExpr):
        return _is_binary(node.expr1, answers) and _is_binary(node.expr2, answers)
    if isinstance(node, nodes.Name):
        return node.name in answers and answers[node.name].column.type == "boolean"
    if isinstance(node, nodes.Const):
        return node.value in (0, 1)
    return isinstance(node, nodes.Compare | nodes.Not | nodes.Test)


def _range(node: nodes.Expr, answers: Mapping[str, Answer]) -> tuple[float, float]:
    """A measure's range: an answer's own if it is just that, 0 to 1 for one of some `shares`, else open."""
    picks_one = isinstance(node, nodes.Getitem) or getattr(node, "name", "") in _PICKING_FILTERS
    if picks_one and getattr(getattr(node, "node", None), "name", "") == "shares":
        return 0, 1
    if not (isinstance(node, nodes.Name) and (answer := answers.get(node.name))):
        return -math.inf, math.inf
    if len(answer.options) > 1 and answer.column.type != "string":
        return min(answer.options), max(answer.options)
    return answer.least, answer.most


def _refuse_text_against_number(
    expression: Expression, worlds: Worlds, answers: Mapping[str, Answer]
) -> None:
    """Refuses comparing an answer with a value of another type. "12" never equals 12, so it would read 0."""
    for _, name, other in comparisons(expression):
        if name not in answers or answers[name].computed_options:
            continue
        values = [other.value] if isinstance(other, nodes.Const) else []
        if column := world_column(other):
            values = [value for value in worlds.values_of(column) if value != ""]
        is_text = answers[name].column.type == "string"
        if any(isinstance(value, str) != is_text for value in values):
            cause = f"it compares `{name}` with a value of another type, which is never equal."
            way_out = "Set the answer's `type`, or list the column under `worlds: {as_text: [...]}`."
            raise InputError(cause, expression.name, way_out)


def _refuse_truth_that_is_no_option(expression: Expression, wording: Wording, options: Factors) -> None:
    """Refuses comparing an answer with a cell that is no option, such as `paris` where `Paris` is offered."""
    for comparison, name, other in comparisons(expression):
        column = world_column(other)
        if not (column and name in options):
            continue
        # An empty cell is missing, or else a longer expression may provide for it.
        allowed = list(options[name])
        if wording.language.minds_empty_cells or comparison is not expression.root:
            allowed.append("")
        for number, value in enumerate(wording.worlds.values_of(column), 1):
            if value not in allowed:
                found = f"`{column}` is {value!r:.60} in row {number} of the worlds"
                way_out = f"Write one of its options there: {', '.join(map(str, options[name]))}."
                raise InputError(f"{found}, and `{name}` can never equal that.", expression.name, way_out)
