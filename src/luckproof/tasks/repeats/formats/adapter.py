"""The two kinds of adapter, and what they share. What an adapter cannot read raises ValueError."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.transcript import Arguments, Call, Event, Result, Role, Said, parse


class UnknownFormatError(ValueError):
    """The value is no trace that we know, as opposed to a damaged one."""


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Json], bool]
    """Whether a value is of this format, and of no other. It need be true only of values that matter."""
    events: Callable[[Json], Iterable[Event]]
    unpack: Callable[[Json], Iterable[Json]] = lambda value: [value]
    """The parts of a value that `events` reads one by one: a batch's records, or a run's conversations."""


@dataclass(frozen=True)
class Log(Format):
    """A format whose records can be read one at a time: a line each, or the entries of a list."""

    thread: Callable[[Json], str] = lambda record: ""
    """The name of a record's conversation, which tells apart those whose records are mixed."""
    is_header: Callable[[Json], bool] = lambda record: False
    """True of a record that begins another conversation."""
    identity: Callable[[Json], str] = lambda record: ""
    """An id that two copies of a record share, where the format saves copies."""
    also_reads: Callable[[Json], bool] = lambda record: False
    """True of records that other formats have too. They are read once this format has been recognised."""


@dataclass(frozen=True)
class Document(Format):
    """A format in which one JSON value holds whole conversations. A bare list comes as its `messages`."""

    tools: Callable[[Json], str] = lambda conversation: ""


def by_message(events: Callable[[Json], Iterable[Event]]) -> Callable[[Json], Iterable[Event]]:
    """A reader of conversations, from a reader of one of their `messages`."""
    return lambda conversation: chain.from_iterable(map(events, objects(conversation, "messages")))


def with_results(events: Iterable[Event], adjusted: Callable[[Result], Result]) -> Iterator[Event]:
    return (adjusted(event) if isinstance(event, Result) else event for event in events)


def said(role: Role, content: Any) -> Iterator[Said]:
    if (text := text_of(content)).strip():
        yield Said(role, text)


def call_of(id_: Any, tool: Any, arguments: Any) -> Call:
    if not isinstance(tool, str):
        raise ValueError("a tool call has no `name`.")
    return Call("" if id_ is None else str(id_), tool, Arguments.read(arguments))


def exit_flag(code: Any) -> bool | None:
    return code != 0 if type(code) is int else None


def any_flag(*signs: Any) -> bool | None:
    """Whether any sign says that the call failed. None where none is true or false."""
    flags = [sign for sign in signs if isinstance(sign, bool)]
    return any(flags) if flags else None


def flag_of(entry: Json, *keys: str) -> bool | None:
    for key in keys:
        if isinstance(flag := entry.get(key), bool):
            return flag
        if flag is not None:
            raise ValueError(f"`{key}` is {flag!r:.40}. It must be true or false.")
    return None


def first_of(entry: Json, *keys: str) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def name_of(entry: Json, *keys: str) -> str:
    value = first_of(entry, *keys)
    return "" if value is None else str(value)


def inside(value: Any, *keys: str) -> Json:
    """The object at that path, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """The objects in a list, and none for any other value: recognising a format must not raise."""
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def objects(entry: Json, key: str) -> list[Json]:
    """The list of objects under a key that may be absent."""
    found = list_of(entry.get(key) or [], f"`{key}`")
    if not all(isinstance(one, dict) for one in found):
        raise ValueError(f"an entry of `{key}` is not an object.")
    return found


def list_of(value: Any, name: str) -> list[Any]:
    # Exports from tables hold a list as JSON text.
    value = json_in(value)
    if not isinstance(value, list):
        raise ValueError(f"{name} is not a list.")
    return value


def json_in(value: Any) -> Any:
    """The value that a text holds as JSON. Anything else is given back as it is."""
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value


def tools_of(entry: Json) -> str:
    tools = entry.get("tools") or entry.get("functions") or entry.get("tool_definitions") or ""
    return tools if isinstance(tools, str) else json.dumps(tools, ensure_ascii=False)


def text_of(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    return "\n".join(_block_text(block) for block in blocks if block is not None)


def _block_text(block: Any) -> str:
    if isinstance(block, dict):
        kind = str(block.get("type", "text"))
        is_text = kind.endswith(("text", "_output", "_result")) and (len(block) == 1 or "type" in block)
        if is_text and isinstance(block.get("text"), str):
            return str(block["text"])
        if kind.endswith(("_output", "_result")) and (inner := first_of(block, "output", "content")):
            return text_of(inner)
        if kind.removeprefix("input_").removesuffix("_url") in ("image", "audio", "file", "document"):
            return f"[{kind}]"
    return block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
