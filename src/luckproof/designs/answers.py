"""A stage's named readings of a reply: where each is found, and what is valid."""

import copy
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from luckproof.designs.design_schema import ANSWER_SOURCES
from luckproof.designs.reading.readings import TOOL_NAME, Reading, Wanted
from luckproof.designs.wording import Entry, Filling, listed
from luckproof.designs.worlds import column_of
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json, Reply
from luckproof.protocol.templates import Template

MADE_UP_TEXT = "A simulated answer"


class Answer:
    def __init__(self, name: str, entry: Entry, offered: Sequence[str]) -> None:
        self.name, self._entry, self._parser = name, entry, entry.wording.parser
        self.source, self.label = _source(entry)
        """Where the answer is found, and what that key says: the line's label, the field, and so on."""
        self.if_missing = Filling(entry["if_missing"], offered) if "if_missing" in entry else None
        """Gives the value with which a loop goes on where the answer is missing."""
        self.scored = entry["score"].optional_expression([*offered, *entry.wording.texts])
        """Gives the text whose log-probability is the answer."""
        self.no_call: str | None = entry.get("no_call")
        """Its value where no tool was called. Without one it is missing there."""
        self.ranking: bool = entry.get("ranking") and not self.scored
        self.type: str = "number" if self.scored else entry.get("type")
        if self.ranking and self.type == "text":
            self.type = "list"
        self._require_fitting_keys(entry)
        self.unit = Filling(entry["unit"], offered) if "unit" in entry else None
        """Gives the words that may follow a number."""
        self._units: tuple[str, ...] = ()
        is_computed = isinstance(entry.get("options"), str)
        self.computed_options = entry["options"].expression(offered) if is_computed else None
        self.options: Sequence[Any] = [] if is_computed else entry.get("options", [])
        """The valid values that the protocol lists. After `in_cell`, empty only where any value will do."""
        spelt = {self._parser.spelling(level(option)) for option in self.options}
        if len(spelt) < len(self.options) or "" in spelt:
            raise entry["options"].error("they must differ in more than capitals and marks such as * or _.")
        self.least, self.most = limits(entry["range"])
        if self.scored:
            self.most = 0
        factors = entry.wording.factors
        self.instead = [(other["when"].expression(factors), *_source(other)) for other in entry["instead"]]
        """Another source and label, for the cells in which the expression holds."""

    def _require_fitting_keys(self, entry: Entry) -> None:
        language = entry.wording.language
        for key in ("instead", "no_call", "options", "range"):
            if self.scored and key in entry:
                raise entry[key].error("a score is a log-probability.", "Remove this.")
        if self.ranking and (self.type != "list" or "options" not in entry):
            raise entry["ranking"].error("a ranking is a `type: list` with `options`.")
        if self.type == "list" and not language.has_lists:
            raise entry["type"].error("this run's parser reads no lists.", "Start a new study.")
        if "no_call" in entry and not self.names_a_tool:
            raise entry["no_call"].error("goes only with `tool_call: name`.")
        if "range" in entry and (self.type != "number" or "options" in entry):
            raise entry["range"].error("goes with `type: number`, and not with `options`.")
        if "unit" in entry and self.type != "number":
            raise entry["unit"].error("goes with `type: number`.")
        if "unit" in entry and not language.has_units:
            raise entry["unit"].error("this run's parser ignores units.", "Start a new study.")

    @property
    def templates(self) -> list[Template | None]:
        """The templates that decide how the answer is read."""
        found: list[Template | None] = [self.computed_options, *(when for when, _, _ in self.instead)]
        for filling in filter(None, (self.if_missing, self.unit)):
            found += filling.templates
        return found

    @property
    def is_free_text(self) -> bool:
        is_restricted = self.options or self.computed_options or self.names_a_tool
        return self.type == "text" and not is_restricted and self.source != "reported"

    @property
    def is_any_reply(self) -> bool:
        return self.source == "entry" or (self.source == "text" and self.is_free_text)

    def text_to_score(self, variables: Json) -> str:
        assert self.scored
        text = self.scored(variables)
        if not (isinstance(text, str | int | float) and str(text).strip()):
            raise InputError(f"it must give the text to score, not {text!r:.60}.", self.scored.name)
        return str(text)

    @property
    def names_a_tool(self) -> bool:
        return (self.source, self.label) == ("tool_call", TOOL_NAME)

    @property
    def listed_values(self) -> list[Any]:
        """All that it can be, where the protocol lists its options."""
        return [*self.options, self.no_call] if self.options and self.no_call else list(self.options)

    @property
    def column(self) -> Column:
        description = f"The answer read from `{self.source}: {self.label}`. Empty where it is missing."
        if self.type == "list":
            return Column(self.name, "string", f"{description} It is a JSON list.")
        if self.options or self.computed_options or self.type == "text":
            return column_of(self.name, self.options, description)
        return Column(self.name, "number" if self.type == "number" else "boolean", description)

    @property
    def typical(self) -> Any:
        """A valid value."""
        if self.source == "reported":
            return ""
        if self.type == "list":
            return list(self.options) or [MADE_UP_TEXT]
        if self.options:
            return self.options[0]
        number = -1.0 if self.scored else min(max(1, self.least), self.most)
        return {"number": number, "boolean": True, "text": MADE_UP_TEXT}[self.type]

    def in_cell(self, variables: Json, tools: Sequence[Json]) -> "Answer":
        """This answer with the units, the source and the options that it has in one cell."""
        if not (self.unit or self.instead or self.computed_options or self.names_a_tool):
            return self
        answer = copy.copy(self)
        if self.unit:
            units = self.unit(variables)
            answer._units = tuple(map(str, units if isinstance(units, list) else [units]))
        for when, source, label in self.instead:
            if when(variables):
                answer.source, answer.label = source, label
                break
        if self.computed_options:
            options = answer.options = listed(self.computed_options(variables))
            if not (
                options
                and isinstance(options, list)
                and all(isinstance(o, str | int | float) for o in options)
            ):
                cause = f"it must give a list of texts or numbers, not {options!r:.80}."
                raise InputError(cause, self.computed_options.name)
        elif answer.names_a_tool and not self.options:
            answer.options = [tool["name"] for tool in tools]
        return answer

    def read(self, reply: Reply, tools: Sequence[str], material: Sequence[str], prompt: str) -> Reading:
        if self.source == "reported":
            return Reading((reply.reported or {}).get(self.label, ""))
        valid = self.type, self.options, self.least, self.most
        wanted = Wanted(self.source, self.label, *valid, tools, material, self.ranking, prompt, self._units)
        reading = self._parser.read(reply, wanted)
        return Reading(self.no_call) if reading.status == "no_tool_call" and self.no_call else reading

    def require_one_unit(self, prompt: str) -> None:
        """Refuses a prompt after which no number could be read, whatever the reply."""
        if not self.scored and self.read(Reply(), (), (), prompt).status == "unit_left_open":
            cause = "the prompt offers a choice of units, so every number would be missing."
            raise self._entry.error(cause, "Ask for one unit, or declare it with `unit`.")


def _source(entry: Entry) -> tuple[str, str]:
    sources = [source for source in ANSWER_SOURCES if source in entry]
    if len(sources) != 1:
        raise entry.error(
            "give exactly one of `text`, `line`, `json`, `tool_call` and `score`, "
            "or for a memory's entry `entry` or `entry_field`."
        )
    source, label = sources[0], entry.get(sources[0]).strip()
    if source == "line":
        label = label.rstrip(": ")
        if not entry.wording.parser.spelling(label):
            raise entry["line"].error("give the words before the colon, such as ANSWER.")
    return source, label


def limits(entry: Entry) -> tuple[float, float]:
    """The ends of a `range`, which are infinite where none is given."""
    least, most = entry.value or (None, None)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if least >= most:
        raise entry.error("give the least value, then the greatest.")
    return least, most


def finite_ends(least: float, most: float) -> list[float | None]:
    return [end if math.isfinite(end) else None for end in (least, most)]


def schema_of(answers: Sequence[Answer]) -> Json:
    """The JSON schema of one cell's `json` answers."""
    fields: Json = {}
    for answer in answers:
        if answer.source == "json":
            one: Json = {"type": answer.column.type}
            if answer.options:
                one = {"type": column_of("", answer.options, "").type, "enum": list(answer.options)}
            fields[answer.label] = {"type": "array", "items": one} if answer.type == "list" else one
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def reply_with(values: Mapping[Answer, Any]) -> Reply:
    """A made-up reply from which each answer reads as its value."""
    objects: dict[str, Json] = {"json": {}, "tool_call": {}}
    objects["entry_field"] = objects["json"]
    lines, tools = [], []
    for answer, value in values.items():
        if answer.names_a_tool:
            tools = value if isinstance(value, list) else [value]
        elif answer.source in objects:
            *outer, field = answer.label.removeprefix("arguments.").split(".")
            place = objects[answer.source]
            for name in outer:
                place = place.setdefault(name, {})
            place[field] = value
        elif line := ANSWER_SOURCES[answer.source].written_as:
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else level(value)
            lines.append(line.format(label=answer.label, value=text))
    lines += [json.dumps(objects["json"])] if objects["json"] else []
    if objects["tool_call"] and not tools:
        tools = ["tool"]
    calls = [{"name": name, "arguments": json.dumps(objects["tool_call"])} for name in tools]
    return Reply("\n".join(lines), tool_calls=calls or None)
