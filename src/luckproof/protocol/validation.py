"""JSON Schema checks whose messages name the file, the key and the fix."""

import copy
import difflib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from luckproof.errors import InputError, Problem
from luckproof.protocol.calls import Json
from luckproof.protocol.yaml_text import Document

MAX_MESSAGES = 12
_NEAR = 0.75
"""How alike a name must be to be suggested. A small slip passes, and `factors` for `authors` does not."""
_MOST_LISTED = 40
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z"

TEXT: Json = {"type": "string", "minLength": 1}
FLAG: Json = {"type": "boolean", "default": False}
SHARE: Json = {"type": "number", "minimum": 0, "maximum": 1}
NAME: Json = {
    "type": "string",
    "pattern": NAME_PATTERN,
    "fix": "use up to 64 ASCII letters, digits, `.`, `-` and `_`, starting with a letter or digit",
}
FUNCTION: Json = {
    "type": "string",
    "pattern": r"^[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*\Z",
    "fix": "name it as package.module:function, without a folder or .py",
}
_TYPE_WORDS = {
    "string": "text (put quotes around it)",
    "integer": "a whole number, without quotes or separators",
    "number": "a number, without quotes and with a point for decimals",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping of keys to values",
    "null": "empty",
}


def mapping(properties: Json, required: Iterable[str] = (), **more: Any) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
        **more,
    }


def described(schema: Json, meaning: str) -> Json:
    """A key's schema with its meaning, for the reference and an editor's tooltips."""
    return {**schema, "description": meaning}


def undescribed(keys: Json) -> Json:
    """The keys without their meanings, for use in a second place: the reference explains each only once."""
    return {
        name: undescribed(value) if isinstance(value, dict) else value
        for name, value in keys.items()
        if not (name == "description" and isinstance(value, str))
    }


def list_of(items: Json, **more: Any) -> Json:
    return {"type": "array", "items": items, **more}


def named(values: Json, **more: Any) -> Json:
    """A mapping whose keys the user chooses."""
    return {"type": "object", "additionalProperties": values, "default": {}, **more}


def material(default: str) -> Json:
    """A key that names a file or a folder, which `luckproof new` copies along."""
    return {**TEXT, "default": default, "material": True}


def whole(minimum: int, maximum: int, **more: Any) -> Json:
    return {"type": "integer", "minimum": minimum, "maximum": maximum, **more}


def did_you_mean(word: object, options: Iterable[str]) -> str:
    known = {option.lower(): option for option in sorted(options)}
    if close := difflib.get_close_matches(str(word).lower(), known, n=1, cutoff=_NEAR):
        return f"Did you mean `{known[close[0]]}`?"
    more = ", ..." if len(known) > _MOST_LISTED else ""
    return f"Known: {', '.join(list(known.values())[:_MOST_LISTED]) or 'none'}{more}."


def require_known(word: object, known: Collection[str], cause: str, place: str) -> None:
    if word not in known:
        raise InputError(cause, place, did_you_mean(word, known))


def validated(document: Document, schema: Json) -> Any:
    """The document's data with defaults filled in."""
    from jsonschema import Draft202012Validator

    data = _with_defaults(document.data, schema)
    errors = Draft202012Validator(schema).iter_errors(data)
    problems = list(dict.fromkeys(problem for error in errors for problem in _explain(error, document)))
    if problems:
        raise InputError.of(problems[:MAX_MESSAGES])
    return data


def with_lists(document: Document, schema: Json) -> Document:
    """The document with each lone item made a list, where the schema takes nothing but a list."""

    def listed(value: Any, part: Json) -> Any:
        if part.get("type") in ("array", ["array", "null"]) and not isinstance(value, list | None):
            value = [value]
        if isinstance(value, list):
            return [listed(item, part.get("items", {})) for item in value]
        if not isinstance(value, dict):
            return value
        properties, others = part.get("properties", {}), part.get("additionalProperties") or {}
        return {key: listed(item, properties.get(key, others)) for key, item in value.items()}

    return replace(document, data=listed(document.data, schema))


def _with_defaults(value: Any, schema: Json) -> Any:
    if isinstance(value, float) and value.is_integer() and schema.get("type") == "integer":
        return int(value)
    if isinstance(value, list) and "items" in schema:
        return [_with_defaults(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    others = schema.get("additionalProperties")
    filled = dict(value)
    for key, part in properties.items():
        # A block whose lines are all commented out reads as empty.
        emptied = filled.get(key) is None and part.get("type") in ("object", "array")
        if "default" in part and (key not in filled or emptied):
            filled[key] = copy.deepcopy(part["default"])
    fallback = others if isinstance(others, dict) else {}
    return {key: _with_defaults(item, properties.get(key, fallback)) for key, item in filled.items()}


def _explain(error: Any, document: Document) -> Iterator[Problem]:
    path, rule, limit = tuple(error.absolute_path), error.validator, error.validator_value
    if rule == "additionalProperties":
        known = error.schema["properties"]
        for key in sorted(error.instance.keys() - known):
            yield Problem("unknown key.", document.where(*path, key), did_you_mean(key, known))
    elif rule == "required":
        for key in limit:
            if key not in error.instance:
                yield Problem("missing.", document.where(*path, key), "Add it.")
    else:
        cause, way_out = _cause_and_way_out(error)
        yield Problem(cause, document.where(*path), way_out)


def _cause_and_way_out(error: Any) -> tuple[str, str]:
    rule, limit = error.validator, error.validator_value
    found = "this value" if error.schema.get("secret") else f"{error.instance!r:.60}"
    if error.instance is None:
        return "has no value.", "Give one, or remove the key."
    if rule == "enum":
        return f"{found} is not allowed.", did_you_mean(error.instance, map(str, limit))
    if "fix" in error.schema:
        return f"{found} is not allowed: {error.schema['fix']}.", ""
    if rule == "type":
        kinds = [limit] if isinstance(limit, str) else limit
        return f"{found} must be {' or '.join(_TYPE_WORDS[kind] for kind in kinds)}.", ""
    return {
        "minimum": (f"{found} is too small.", f"The least is {limit}."),
        "exclusiveMinimum": (f"{found} is too small.", f"It must be above {limit}."),
        "maximum": (f"{found} is over the limit of {limit}.", ""),
        "minItems": (f"needs at least {limit} entries.", ""),
        "maxItems": (f"has more entries than the limit of {limit}.", ""),
        "maxProperties": (f"has more entries than the limit of {limit}.", ""),
        "minProperties": ("is empty.", "Add an entry."),
        "minLength": ("is empty.", "Give it some text."),
        "uniqueItems": ("holds the same entry twice.", "Keep one."),
    }.get(rule, (f"{error.message:.200}.", ""))
