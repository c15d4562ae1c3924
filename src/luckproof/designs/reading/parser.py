"""Each source of an answer, read with the one grammar."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from luckproof.designs.reading.answer_line import read_line
from luckproof.designs.reading.cues import may_be_reported
from luckproof.designs.reading.json_field import read_argument, read_field
from luckproof.designs.reading.lists import Several, as_text, split_texts, with_columns_joined
from luckproof.designs.reading.memory_entries import read_entry, read_entry_field
from luckproof.designs.reading.plain import Options, plain, plain_lines, spelling
from luckproof.designs.reading.prompted import Prompt, prompt_of
from luckproof.designs.reading.readings import TOOL_NAME, Kind, Parser, Reading, Wanted
from luckproof.designs.reading.units import is_a_unit
from luckproof.designs.reading.values import Number, read_value
from luckproof.designs.reading.visible import IN_TEXT, is_call_in_text, visible, without_inline_reasoning
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import OK, Reply

_DESCRIPTION = (
    "Hidden reasoning is removed first. A value counts only if it is whole, and is followed by nothing but a "
    "unit or a reason. An answer line is the last one that the reply gives as its own; a JSON field comes "
    "from a whole object that is not quoted. An answer that is hedged, taken back, or given twice over with "
    "no sign of a correction is missing, with its cause, and so is whatever needs it. No reply is asked for "
    "again because of what it says."
)
_SINCE_4 = (
    " A number is missing if its unit is not the one that was asked for, or if the prompt offers a choice "
    "of units. An answer is missing if another value follows it in a language other than English, and a "
    "number if such prose follows it and does not end by repeating it."
)
_SHORT = 1000
_MOST_KEPT = 4096
_kept: dict[object, Reading] = {}
_YES_OR_NO = Options([("yes", True), ("no", False), ("true", True), ("false", False)])


def read(reply: Reply, wanted: Wanted, knows_prompt: bool = True) -> Reading:
    """Reads one answer. Short replies recur, so a reading is cached unless the prompt had a say in it."""
    prompt = prompt_of(wanted.prompt, wanted.label, wanted.units) if knows_prompt else None
    if prompt and wanted.type == "number" and prompt.units.are_left_open(wanted.most):
        return Reading(None, "unit_left_open")
    material = wanted.material if wanted.source == "json" else ()
    is_short = not reply.tool_calls and len(reply.text) + sum(map(len, material)) <= _SHORT
    # The options as text, so that 1 and true stay apart.
    asked = wanted._replace(options=repr(wanted.options), tools=(), material=tuple(material), prompt="")
    key = (reply.text, reply.status, knows_prompt, asked, *wanted.tools) if is_short else None
    if key and (known := _kept.get(key)):
        return known
    reading = _read(reply, wanted, prompt)
    if key and not (prompt and prompt.was_read):
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = reading
    return reading


def _read(reply: Reply, wanted: Wanted, prompt: Prompt | None) -> Reading:
    kind = _kind(wanted)
    if prompt and isinstance(kind, Number):
        kind = Number(kind.most, prompt, visible(reply.text))
    reading = _from_source(reply, wanted, kind, prompt)
    if reading.status != OK:
        return reading
    if isinstance(kind, Number) and wanted.options:
        equal = [option for option in wanted.options if level(float(option)) == level(reading.value + 0.0)]
        return Reading(equal[0]) if equal else Reading(None, "not_valid")
    if isinstance(kind, Number) and not wanted.least <= reading.value <= wanted.most:
        return Reading(None, "out_of_range")
    return Reading(_storable(reading.value))


def _storable(value: Any) -> Any:
    """The value with `?` for each half of a surrogate pair, which cannot be stored."""
    if isinstance(value, list):
        return list(map(_storable, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _kind(wanted: Wanted) -> Kind | None:
    """What the wanted value may be, or None where any text will do."""
    if wanted.options and wanted.type == "list":
        return Several(_options(*wanted.options), wanted.options if wanted.ranking else ())
    if not wanted.options and wanted.type == "number":
        return Number(wanted.most)
    if not wanted.options:
        return _YES_OR_NO if wanted.type == "boolean" else None
    if all(isinstance(option, int | float) and not isinstance(option, bool) for option in wanted.options):
        return Number(max(wanted.options))
    return _options(*wanted.options)


@lru_cache(1024, typed=True)
def _options(*options: Any) -> Options:
    return Options((level(option), option) for option in options)


def _from_source(reply: Reply, wanted: Wanted, kind: Kind | None, prompt: Prompt | None) -> Reading:
    is_a_list = wanted.type == "list"
    whole = partial(_whole_list if is_a_list else _whole, prompt=prompt)
    match wanted.source:
        case "line":
            reading = read_line(reply.text, wanted.label, kind, is_a_list, prompt)
            return whole(reading, None) if is_a_list and not kind else reading
        case "text":
            return whole(Reading(visible(reply.text)), kind)
        case "json":
            objection = partial(_objection_to_a_field, prompt, kind) if prompt else None
            field_of = partial(read_field, visible(reply.text), material=wanted.material)
            return whole(_with_its_unit(field_of(wanted.label, objection=objection), field_of, kind), kind)
        case "tool_call" if reply.tool_calls and wanted.label != TOOL_NAME:
            argument = partial(read_argument, reply.tool_calls[0]["arguments"])
            reading = argument(wanted.label.removeprefix("arguments."))
            return whole(_with_its_unit(reading, argument, kind), kind)
        case "tool_call":
            return _tool_name(reply, wanted, kind)
        case "entry":
            return read_entry(reply, wanted.label)
        case "entry_field":
            return read_entry_field(reply, wanted.label)
    raise ValueError(f"the source `{wanted.source}` has no reader here")


def _objection_to_a_field(
    prompt: Prompt, kind: Kind | None, value: Any, lead: str, later: list[str]
) -> str | None:
    if may_be_reported(lead, opens_line=True):
        return "only_quoted"
    meant = (_whole_list if isinstance(kind, Several) else _whole)(Reading(value), kind).value
    return None if meant is None else prompt.objection(meant, later, kind)


def _with_its_unit(reading: Reading, field: Callable[[str], Reading], kind: Kind | None) -> Reading:
    """The reading, or missing if a `unit` field names another unit, as in `{"height": 8.8, "unit": "km"}`."""
    if isinstance(kind, Number) and kind.prompt and reading.value is not None:
        unit = field("unit").value
        if isinstance(unit, str) and is_a_unit(unit) and not kind.prompt.units.allow(unit, kind.most):
            return Reading(None, "other_unit")
    return reading


def _whole(reading: Reading, kind: Kind | None, prompt: Prompt | None = None) -> Reading:
    """Reads a value that no label announces: the whole reply, or a field."""
    if reading.value is None:
        return Reading(None, "no_field") if reading.status == OK else reading
    value, text = reading.value, as_text(reading.value)
    if not text.strip():
        return Reading(None, "empty")
    if not kind:
        return Reading(text)
    pairs = plain_lines(without_inline_reasoning(text))
    lines = [line for line, _ in (with_columns_joined(pairs, None) if isinstance(kind, Several) else pairs)]
    if not lines or isinstance(value, list | dict):
        return Reading(None, "not_valid")
    if isinstance(kind, Number) and not isinstance(value, str):
        kind = Number(kind.most)  # JSON has one way to write a number, in any language.
    return read_value(lines[0].lstrip("# ") or lines[0], lines[1:], kind, "answer", prompt)


def _whole_list(reading: Reading, kind: Kind | None, prompt: Prompt | None = None) -> Reading:
    if not isinstance(reading.value, list):
        if isinstance(reading.value, dict):
            return Reading(None, "not_valid")
        reading = _whole(reading, kind, prompt)
        return reading if kind or reading.value is None else split_texts(reading.value)
    if any(isinstance(item, list | dict) for item in reading.value):
        return Reading(None, "not_valid")
    options = kind.options if isinstance(kind, Several) else None
    values = [_whole(Reading(item), options).value for item in reading.value]
    is_valid = None not in values and (not isinstance(kind, Several) or kind.allows(values))
    return Reading(values) if is_valid else Reading(None, "not_valid")


def _tool_name(reply: Reply, wanted: Wanted, kind: Kind | None) -> Reading:
    if not reply.tool_calls:
        return Reading(None, IN_TEXT if is_call_in_text(reply.text, wanted.tools) else "no_tool_call")
    if wanted.type == "list":
        return _whole_list(Reading([call["name"] for call in reply.tool_calls]), kind)
    first = reply.tool_calls[0]
    if not kind or first["name"] in wanted.options:
        return Reading(first["name"])
    found = kind.at_start(plain(first["name"]))
    return Reading(found[0]) if found and not found[1] else Reading(None, "not_valid")


PARSER_3 = Parser(_DESCRIPTION, partial(read, knows_prompt=False), spelling)
PARSER_4 = Parser(_DESCRIPTION + _SINCE_4, read, spelling)
