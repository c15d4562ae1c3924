"""The simulated office: its state, its tools, calls to them as text, and the tasks that they solve."""

import ast
import datetime
import itertools
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.protocol.draws import Draws

_MOST_CHARACTERS = 2000
_MOST_TRIES = 8
_written = partial(json.dumps, ensure_ascii=False)
_OPENING = re.compile(r"\b[A-Za-z_][A-Za-z0-9_]*\(")


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json
    unnamed: tuple[Any, ...] = ()

    def __str__(self) -> str:
        named = (f"{name}={_written(value)}" for name, value in self.arguments.items())
        return f"{self.tool}({', '.join([*map(_written, self.unnamed), *named])})"


def parse_call(text: str) -> Call | None:
    """The first call in the text whose values are all plain: text, numbers, or lists of those."""
    text = text[:_MOST_CHARACTERS]
    for opening in itertools.islice(_OPENING.finditer(text), _MOST_TRIES):
        rest = text[opening.start() :]
        for closing in itertools.islice(re.finditer(r"\)", rest), _MOST_TRIES):
            try:
                return _with_names(_call(rest[: closing.end()]))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
    return None


def _call(text: str) -> Call:
    with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape in a string.
        node = ast.parse(text, mode="eval").body
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        raise ValueError("not a call")
    arguments = {keyword.arg: _plain(keyword.value) for keyword in node.keywords if keyword.arg}
    if len(arguments) < len(node.keywords):
        raise ValueError("an argument is repeated or unpacked")
    return Call(node.func.id, arguments, tuple(map(_plain, node.args)))


def _plain(node: ast.expr, nested: bool = False) -> Any:
    if isinstance(node, ast.List) and not nested:
        return [_plain(item, nested=True) for item in node.elts]
    value = ast.literal_eval(node) if isinstance(node, ast.Constant | ast.UnaryOp) else ...
    if not isinstance(value, str | int | float | None):
        raise ValueError("not a plain value")
    str(value).encode()  # An escape can spell half a character, which no table could store.
    return value


TOOLS: Mapping[str, Mapping[str, str]] = {
    "find_contact": {"team": "team"},
    "send_email": {"to": "address", "subject": "text"},
    "list_events": {"date": "date"},
    "create_event": {"title": "text", "date": "date"},
    "move_event": {"event_id": "event", "date": "date"},
    "cancel_event": {"event_id": "event"},
    "book_room": {"room": "room", "date": "date", "hours": "number"},
    "open_file": {"path": "file"},
    "share_file": {"path": "file", "to": "address"},
    "create_task": {"title": "text", "due": "date"},
    "list_tasks": {"due": "date"},
    "complete_task": {"task_id": "task"},
}
"""Each tool's parameters, with the kind of value that they take."""
ENTITIES = ("team", "address", "event", "room", "file", "task")
_WHOLE = ("event", "task", "number")

Fact = tuple[Any, ...]


class ToolError(Exception):
    def __init__(self, kind: str, **details: str) -> None:
        self.kind, self.details = kind, details


def type_of(kind: str) -> type:
    return int if kind in _WHOLE else str


def _with_names(call: Call) -> Call:
    """The call with its unnamed values under the parameters that they stand for, if they fit."""
    names = list(TOOLS.get(call.tool, ()))[: len(call.unnamed)]
    if len(names) < len(call.unnamed) or set(names) & call.arguments.keys():
        return call
    return Call(call.tool, dict(zip(names, call.unnamed, strict=True)) | call.arguments)


@dataclass
class Office:
    contacts: dict[str, str]
    rooms: list[str]
    files: list[str]
    events: dict[int, tuple[str, str]]
    tasks: dict[int, tuple[str, str]]
    """A title and a date under each task's id, as for the events."""
    done: set[Fact] = field(default_factory=set)
    """The changes made so far. A task is solved once its own are among them."""

    def entities(self) -> dict[str, list[Any]]:
        teams, addresses = list(self.contacts), list(self.contacts.values())
        lists = (teams, addresses, list(self.events), self.rooms, self.files, list(self.tasks))
        return dict(zip(ENTITIES, lists, strict=True))

    def run(self, call: Call) -> Json:
        """What the tool returns. Raises a `ToolError`, and then changes nothing."""
        values = self._checked(call)
        made: Fact = (call.tool, *values.values())
        match made:
            case "find_contact", team:
                return {"address": self.contacts[team]}
            case (("list_events" | "list_tasks") as tool, day):
                entries = self.events if tool == "list_events" else self.tasks
                return {"found": [{"id": n, "title": t} for n, (t, date) in entries.items() if date == day]}
            case (("create_event" | "create_task") as tool, title, day):
                entries = self.events if tool == "create_event" else self.tasks
                if (title, day) not in entries.values():  # Else making it for ever would count as progress.
                    entries[max(entries, default=0) + 1] = (title, day)
            case "move_event", number, day:
                self.events[number] = (self.events[number][0], day)
            case "cancel_event", number:
                del self.events[number]
            case "complete_task", number:
                del self.tasks[number]
        self.done.add((call.tool, *map(folded, values.values())))
        return {}

    def _checked(self, call: Call) -> Json:
        if call.tool not in TOOLS:
            raise ToolError("unknown_tool")
        parameters = TOOLS[call.tool]
        if call.unnamed:
            raise ToolError("too_many_values")
        for name in call.arguments:
            if name not in parameters:
                raise ToolError("unknown_argument", argument=name)
        for name in parameters:
            if name not in call.arguments:
                raise ToolError("missing_argument", argument=name)
        return {name: self._value(name, kind, call.arguments[name]) for name, kind in parameters.items()}

    def _value(self, name: str, kind: str, value: Any) -> Any:
        details = {"argument": name, "value": _written(value)}
        if type(value) is not type_of(kind):
            raise ToolError("wrong_type", **details, expected=type_of(kind).__name__)
        if kind == "date" and not _is_date(str(value)):
            raise ToolError("wrong_date", **details)
        if kind not in ENTITIES:
            return value
        for known in self.entities()[kind]:
            if folded(known) == folded(value):
                return known
        raise ToolError("not_found", **details)


def folded(value: Any) -> Any:
    """A value as the office compares it, to which case and spacing make no difference."""
    return " ".join(value.casefold().split()) if isinstance(value, str) else value


def _is_date(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text) and datetime.date.fromisoformat(text))
    except ValueError:
        return False


PER_OFFICE = 3
"""How many entities of each kind an office has. A list of names needs one more, to invent an entity from."""
_FIRST_DAY = datetime.date(2027, 1, 1)

SOLUTIONS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "email": {"send_email": ("address", "title")},
    "new_event": {"create_event": ("title", "date")},
    "move": {"move_event": ("event_id", "date")},
    "cancel": {"cancel_event": ("event_id",)},
    "room": {"book_room": ("room", "date", "hours")},
    "open": {"open_file": ("file",)},
    "new_task": {"create_task": ("title", "date")},
    "share": {"share_file": ("file", "address")},
    "find_and_email": {"find_contact": ("team",), "send_email": ("address", "title")},
    "find_and_share": {"find_contact": ("team",), "share_file": ("file", "address")},
    "find_and_move": {"list_events": ("event_date",), "move_event": ("event_id", "date")},
    "find_and_complete": {"list_tasks": ("task_date",), "complete_task": ("task_id",)},
}
"""For each kind of task, the tools that it calls, each with the task's values that its parameters take."""
VALUES = (
    *("team", "address", "room", "file", "title", "date", "hours"),
    *("event", "event_id", "event_date", "task", "task_id", "task_date"),
)


@dataclass(frozen=True)
class Task:
    kind: str
    values: Json
    solution: tuple[Call, ...]
    office: Office
    """The office as it is at the start. An episode works on a copy."""
    invented: Json
    """For each kind of entity, one that this office lacks."""


def make_task(kind: str, names: Json, draws: Draws) -> Task:
    teams, rooms, files, titles = (draws.shuffled(names[n], n) for n in ("teams", "rooms", "files", "titles"))
    addresses = [f"desk{n}@office.example" for n in draws.shuffled(range(10, 100), "desks")]
    days = [(_FIRST_DAY + datetime.timedelta(n)).isoformat() for n in draws.shuffled(range(365), "days")]
    ids = draws.shuffled(range(11, 90), "ids")
    entries = [(ids[n], (titles[n], days[n])) for n in range(2 * PER_OFFICE)]
    contacts = dict(zip(teams[:PER_OFFICE], addresses, strict=False))
    office = Office(contacts, rooms[:PER_OFFICE], files[:PER_OFFICE], dict(entries[::2]), dict(entries[1::2]))

    values = {"team": teams[0], "address": addresses[0], "room": rooms[0], "file": files[0]}
    values |= {"title": titles[-1], "date": days[-1], "hours": draws.choice(range(1, 5), "hours")}
    for n, entry in enumerate(("event", "task")):
        values |= {entry: titles[n], f"{entry}_id": ids[n], f"{entry}_date": days[n]}
    solution = tuple(
        _with_names(Call(tool, {}, tuple(map(values.get, taken)))) for tool, taken in SOLUTIONS[kind].items()
    )
    invented = {"team": teams[-1], "address": addresses[-1], "room": rooms[-1], "file": files[-1]}
    return Task(kind, values, solution, office, invented | dict.fromkeys(("event", "task"), ids[-1]))
