"""Read a field of the reply's own JSON object. Only a whole, outermost object counts."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from luckproof.designs.reading.cues import SECOND_THOUGHTS, corrects, is_doubted, is_quoted, lead_up
from luckproof.designs.reading.plain import plain_lines
from luckproof.designs.reading.readings import Reading

_ABSENT, _TWO_VALUES = object(), object()
_START = re.compile(r"\{\s*(?:[\"'“}/]|\\\"|\w+\s*:)")
_BRACE = re.compile(r"[{}]")
_BRACE_OR_STRING = re.compile(r'[{}]|"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_INSIDE_BEFORE = re.compile(r'"\s*:\s*\[?\s*$')
_INSIDE_AFTER = re.compile(r'\s*\]?\s*(?:\}|,\s*"[^"\n]{0,80}"\s*:)')
_MOST_BROKEN = 200
"""The most broken objects that are told apart. The rest is one, since each can cost a pass over the text."""
_NEAR = 400


class _Object(NamedTuple):
    start: int
    end: int
    fields: dict[str, Any] | None
    """Its fields, or None if it is broken."""


class _Fields(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.twice = {key for key, value in pairs if not _same(value, self[key])}


Objection = Callable[[Any, str, list[str]], str | None]
"""From a value, the sentence before its object and the lines after it: a cause to leave it missing."""
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_Fields)


def read_field(
    text: str, field: str, material: Sequence[str] = (), objection: Objection | None = None
) -> Reading:
    """Reads a field of the reply's JSON. A dot goes into a nested object, and null has the status `ok`."""
    objects = list(_objects(text))
    name = field.rpartition(".")[2].lower()
    holding = [
        found
        for found in objects
        if (_value(found.fields, field) is not _ABSENT)
        or (found.fields is None and (found.end > len(text) or name in text[found.start : found.end].lower()))
    ]
    if not holding:
        is_whole = any(found.fields is not None for found in objects)
        return Reading(None, "no_field" if is_whole else "broken_json" if objects else "no_json")
    if not (own := [found for found in holding if not _is_quote(text, found, material)]):
        return Reading(None, "only_quoted")
    *earlier, last = own
    if last.fields is None:
        return Reading(None, "broken_json")
    value = _value(last.fields, field)
    differing = [found for found in earlier if found.fields and not _same(_value(found.fields, field), value)]
    if value is _TWO_VALUES or (differing and not corrects(_prose(text, differing[-1], objects, last))):
        return Reading(None, "two_answers")
    if is_doubted(_lead(text, last)) and differing:
        return Reading(None, "unclear")
    after = "\n".join(line for line, _ in plain_lines(text[last.end :]))
    if SECOND_THOUGHTS.search(after):
        return Reading(None, "taken_back")
    cause = objection and objection(value, _lead(text, last), after.split("\n"))
    return Reading(None, cause) if cause else Reading(value)


def read_argument(arguments: str, field: str) -> Reading:
    """Reads one field of a tool call's arguments, which must be one JSON object and nothing else."""
    try:
        fields = _DECODER.decode(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return Reading(None, "broken_json")
    if (value := _value(fields, field)) is _TWO_VALUES:
        return Reading(None, "two_answers")
    return Reading(None, "no_field") if value is _ABSENT else Reading(value)


def _same(one: Any, other: Any) -> bool:
    return one is other or (one == other and isinstance(one, bool) == isinstance(other, bool))


def _value(fields: Any, field: str) -> Any:
    for name in [field] if isinstance(fields, dict) and field in fields else field.split("."):
        if not isinstance(fields, _Fields) or not (keys := [k for k in fields if k.lower() == name.lower()]):
            return _ABSENT
        if any(key in fields.twice or not _same(fields[key], fields[keys[0]]) for key in keys):
            return _TWO_VALUES
        fields = fields[keys[0]]
    return fields


def _objects(text: str) -> Iterator[_Object]:
    end = broken = 0
    while opening := _START.search(text, end):
        start = opening.start()
        try:
            fields, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            # Its quotes cannot be trusted, so it reaches as far as it does with them or without them.
            broken += 1
            fields, end = None, max(_end(text, start, _BRACE), _end(text, start, _BRACE_OR_STRING))
            end = len(text) + 1 if broken > _MOST_BROKEN else end
        if _INSIDE_BEFORE.search(text, max(start - _NEAR, 0), start) or _INSIDE_AFTER.match(text, end):
            fields = None  # It is a part of a larger object, which is broken.
        yield _Object(start, end, fields)


def _end(text: str, start: int, tokens: re.Pattern[str]) -> int:
    """Where an object ends. Past the end of the text, if it is never closed."""
    depth = 0
    for token in tokens.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return len(text) + 1


def _lead(text: str, found: _Object) -> str:
    *above, before = text[max(found.start - _NEAR, 0) : found.start].split("\n")
    lines = ["", *(line for line, _ in plain_lines("\n".join(above)))]
    return lead_up(lines[-1], re.sub(r"```\w*|[`*\"“]", "", before))


def _is_quote(text: str, found: _Object, material: Sequence[str]) -> bool:
    """Whether the object is someone's words, part of a sentence, or copied into prose from what is judged."""
    lead = _lead(text, found)
    before, after = text[max(found.start - _NEAR, 0) : found.start], text[found.end : found.end + _NEAR]
    if is_quoted(lead) or re.search(r"(?:^|\n)> ?`*$", before):
        return True
    is_announced = not re.search(r"\w", lead) or re.search(r"(?:[:=]|\b(?:is|be|i \w+))\W*$", lead, re.I)
    if re.match(r"[`\"”]*,? (?:is|was|which|but)\b" if is_announced else r"[`\"”]*[,.]? \w", after):
        return True
    in_prose = all(re.search(r"\w", side.replace("```json", "")) for side in (before, after))
    written = "".join(text[found.start : found.end].split())
    return in_prose and any(written in "".join(source.split()) for source in material)


def _prose(text: str, first: _Object, objects: list[_Object], last: _Object) -> str:
    """What stands between two objects, outside any object."""
    between = [found for found in objects if first.start <= found.start <= last.start]
    return "\n".join(text[one.end : following.start] for one, following in pairwise(between))
