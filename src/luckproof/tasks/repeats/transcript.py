"""A conversation as a run of events, the same whichever format it was saved in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep."

# The closing quote is optional, since a reply that was cut off lacks it.
_QUOTED = re.compile(r"""(?:"((?:[^"\\]|\\.)*+)"?|'((?:[^'\\]|\\.)*+)'?)(\s*+:)?""", re.DOTALL)

Role = Literal["system", "user", "assistant"]


def levels(value: Any) -> Iterator[list[Any]]:
    """A JSON value's parts, depth by depth: the value itself, its items, their items, and so on."""
    level = [value]
    while level:
        yield level
        holders = (one for one in level if isinstance(one, dict | list))
        level = [inner for one in holders for inner in (one.values() if isinstance(one, dict) else one)]


def check_depth(value: Any) -> None:
    if sum(1 for _ in levels(value)) > MAX_DEPTH:
        raise ValueError(TOO_DEEP)


def parse(text: str) -> Any:
    """The value of a JSON text. Raises ValueError if it is no JSON, or is nested too deeply."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    check_depth(value)
    return value


@dataclass(frozen=True)
class Arguments:
    text: str
    normalised: str
    """A key for comparing calls. Case, type and a string's spaces count, since a change can mend a call."""
    value: Any
    is_json: bool = True

    @classmethod
    def read(cls, saved: Any) -> "Arguments":
        """Reads arguments from JSON text, any other text, or a value that the provider has parsed."""
        if not isinstance(saved, str):
            value = {} if saved is None else saved
            return cls(json.dumps(value, ensure_ascii=False), _normalised(value), value)
        try:
            value = parse(saved.strip() or "{}")
        except ValueError:
            return cls(saved, saved.strip(), saved, is_json=False)
        return cls(saved, _normalised(value), value)

    def values(self) -> list[Any]:
        """The values that an error could quote. Of text that is no JSON: the whole, and each quoted value."""
        if self.is_json:
            return [one for level in levels(self.value) for one in level if not isinstance(one, dict | list)]
        quoted = (double or single for double, single, is_key in _QUOTED.findall(self.text) if not is_key)
        return [self.normalised, *quoted]


def _normalised(value: Any) -> str:
    return json.dumps(_whole_numbers(value), sort_keys=True)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class Said:
    role: Role
    """`user` is the person, who may have changed something. What a harness adds on its own is `system`."""
    text: str


@dataclass(frozen=True)
class Call:
    id: str
    """The call's id, or empty where the format has none. Some servers give every call the same one."""
    tool: str
    arguments: Arguments
    comparable: bool = True
    """False where the arguments were not saved, since all such calls would pass for repeats."""
    time: float | None = None
    """When the call began, given only where the file's order is not the order of events."""
    is_copy: bool = False
    """Whether the call was counted in another conversation, from which this one branches."""

    @property
    def text(self) -> str:
        return f"{self.tool}({self.arguments.text})"


@dataclass(frozen=True)
class Result:
    id: str
    tool: str
    """The tool's name, or empty where the format does not say."""
    text: str
    flag: bool | None
    """Whether the transcript itself says that the call failed. `None` where it does not say."""
    declined: bool = False
    time: float | None = None


@dataclass(frozen=True)
class Flag:
    """A result's flag, where that is saved ahead of the result."""

    id: str
    failed: bool


@dataclass(frozen=True)
class Skipped:
    """What was left out and might have mattered. The report has a note of this name."""

    note: Literal["unread", "unknown_message"]


Spoken = Said | Call | Result
"""What the model wrote or read."""
Event = Spoken | Flag | Skipped


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    conversation: int
    """The conversation's number, counted from 1 through all files. One line can hold many."""
