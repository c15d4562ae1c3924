"""A probe item: one frozen decision point. Also the JSON Lines form in which users and builders give them."""

import json
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from luckproof.errors import InputError, Place
from luckproof.protocol.calls import Column, Json, Message
from luckproof.protocol.validation import MAX_MESSAGES, did_you_mean

MAX_ITEMS = 10_000
MAX_DISTRACTORS = 8
_ONE_ON_A_LINE = "Write each item as one object on one line."
_ROLES = ("system", "user", "assistant")
_REQUIRED = ("id", "messages", "failed_action", "error")
_OPTIONAL_TEXTS = ("neutral", "success", "abstract", "correct_action", "kind", "setting")
_FIELDS = (*_REQUIRED, *_OPTIONAL_TEXTS, "task", "distractors")

# The columns that the study's tables share.
ENDPOINT = Column("endpoint", "string", "The endpoint's id in the protocol.")
WORLD = Column("world", "integer", "The task's number, from 0.")
TASK = Column("task", "string", "The task's name.")
ITEM = Column("item", "string", "The item's id.")


@dataclass(frozen=True)
class Distractor:
    action: str
    error: str | None = None
    """The turn that follows this action, which the placebo condition needs."""


@dataclass(frozen=True)
class Item:
    id: str
    task: str
    """The name of its task. Items of one task form a world: the cluster of the analysis."""
    messages: tuple[Message, ...]
    failed_action: str
    error: str
    neutral: str | None = None
    success: str | None = None
    abstract: str | None = None
    correct_action: str | None = None
    distractors: tuple[Distractor, ...] = ()
    kind: str | None = None
    """How the action fails."""
    setting: str | None = None
    """A second grouping, such as the game."""

    def as_json(self) -> Json:
        distractors = [vars(wrong) if wrong.error else wrong.action for wrong in self.distractors]
        fields = {**vars(self), "messages": list(map(dict, self.messages)), "distractors": distractors}
        return {name: value for name, value in fields.items() if value}


def items_text(items: Iterable[Item]) -> str:
    return "".join(json.dumps(item.as_json(), ensure_ascii=False) + "\n" for item in items)


def read_items(text: str, path: str) -> list[Item]:
    # Not `splitlines`, which also splits at characters that JSON allows inside a string.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not 0 < len(lines) <= MAX_ITEMS:
        raise InputError(f"holds {len(lines):,} items.", path, f"Give 1 to {MAX_ITEMS:,}, one on each line.")
    if lines[0][1].lstrip().startswith("["):
        raise InputError("a JSON list.", Place(path, lines[0][0]), _ONE_ON_A_LINE)
    items, first_lines, problems = [], dict[str, int](), []
    for number, line in lines:
        try:
            item = _item(_json_object(line.strip()))
            if first_lines.setdefault(item.id, number) != number:
                cause = f"the id {item.id!r:.60} is also on line {first_lines[item.id]}."
                raise InputError(cause, way_out="Give each item its own.")
            items.append(item)
        except InputError as error:
            problems += [replace(problem, place=Place(path, number)) for problem in error.problems]
            if len(problems) == MAX_MESSAGES:
                break
    if problems:
        raise InputError.of(problems)
    return items


def _json_object(line: str) -> Json:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        found: Json = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"the key {key!r:.60} is there twice.", way_out="Keep one.")
            found[key] = value
        return found

    try:
        data = json.loads(line, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not JSON ({error.msg}, at column {error.colno}).", way_out=_ONE_ON_A_LINE
        ) from None
    except ValueError:
        raise InputError("it holds a number with too many digits.", way_out="Put it in quotes.") from None
    except RecursionError:
        raise InputError("nested too deeply to be an item.") from None
    if not isinstance(data, dict):
        raise InputError("not an object.", way_out=_ONE_ON_A_LINE)
    return data


def _item(data: Json) -> Item:
    for key in data:
        if key not in _FIELDS:
            raise InputError(f"unknown key {key!r:.60}.", way_out=did_you_mean(key, _FIELDS))
    given = {key: value for key, value in data.items() if value is not None and value != ""}
    for key in _REQUIRED:
        if key not in given:
            raise InputError(f"`{key}` is missing or empty.", way_out="Add it.")
    texts = {key: _text(given[key], key) for key in ("error", *_OPTIONAL_TEXTS) if key in given}
    # Chat templates differ on whether they trim a turn, so an action has no space around it.
    if "correct_action" in texts:
        texts["correct_action"] = texts["correct_action"].strip()
    name = _name(given["id"], "id")
    item = Item(
        id=name,
        task=_name(given["task"], "task") if "task" in given else f"item {name}",
        messages=_messages(given["messages"]),
        failed_action=_text(given["failed_action"], "failed_action").strip(),
        distractors=_distractors(given.get("distractors", [])),
        **texts,
    )
    actions = [item.failed_action, *filter(None, [item.correct_action])]
    actions += [wrong.action for wrong in item.distractors]
    if len(set(actions)) < len(actions):
        raise InputError("`failed_action`, `correct_action` and the `distractors` must all differ.")
    return item


def _text(value: Any, key: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"`{key}` must be text, and not blank.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(
            f"`{key}` holds half of a character pair, which is no text.", way_out="Remove it."
        ) from None
    return value


def _name(value: Any, key: str) -> str:
    return str(value) if type(value) is int else _text(value, key)


def _messages(value: Any) -> tuple[Message, ...]:
    if not isinstance(value, list) or not value:
        raise InputError('`messages` must be a list such as [{"role": "user", "content": "..."}].')
    for position, message in enumerate(value):
        where = f"messages[{position}]"
        if not isinstance(message, dict) or message.keys() != {"role", "content"}:
            raise InputError(f"`{where}` must have `role` and `content`, and nothing else.")
        if message["role"] not in _ROLES:
            raise InputError(
                f"`{where}.role` must be system, user or assistant.", way_out="Give a tool's result as user."
            )
        _text(message["content"], f"{where}.content")
    if value[-1]["role"] != "user":
        raise InputError("`messages` must end with a user turn: the action is the next one.")
    return tuple({"role": message["role"], "content": message["content"]} for message in value)


def _distractors(value: Any) -> tuple[Distractor, ...]:
    if not isinstance(value, list) or len(value) > MAX_DISTRACTORS:
        raise InputError(f"`distractors` must be a list of at most {MAX_DISTRACTORS} wrong actions.")
    found = []
    for position, entry in enumerate(value):
        where = f"distractors[{position}]"
        if not isinstance(entry, dict):
            found.append(Distractor(_text(entry, where).strip()))
        elif entry.keys() == {"action", "error"}:
            action, error = (_text(entry[key], f"{where}.{key}") for key in ("action", "error"))
            found.append(Distractor(action.strip(), error))
        else:
            raise InputError(f"`{where}` must be text, or have `action` and `error` and nothing else.")
    return tuple(found)


@dataclass(frozen=True)
class Step:
    """What an action led to."""

    observation: str
    """The whole user turn that follows it."""
    normalised: str
    """The action in a form that is equal for actions that differ only in how they are written."""
    abstract: str | None = None
    """The failure, described without the action's text. It is given exactly when the action failed."""
    invalid: bool = False
    """Whether it failed by breaking the rules, and not by being a legal but bad choice."""
    moved: bool = False
    """Whether the state changed, so that an action that failed before may be right now."""
    solved: bool = False


class Episode(typing.Protocol):
    @property
    def messages(self) -> Sequence[Message]:
        """The opening: a system turn first, a user turn last."""

    def act(self, action: str) -> Step:
        """Carries out an action. It takes any text that a model can write, and never raises on it."""

    def scripted_action(self, right: bool) -> str:
        """A simulated agent's action: one that advances from the present state, or one that fails."""


@dataclass(frozen=True)
class Environment:
    items: Sequence[Item]
    description: str
    """A paragraph for the registration and the report."""
    episode: Callable[[str], Episode] | None = None
    """A fresh episode of a task. It is played again by `verify`, so it must be pure and quick."""
    fixed: bool = False
    """Whether the items are frozen data, and so do not follow the run's seed."""
