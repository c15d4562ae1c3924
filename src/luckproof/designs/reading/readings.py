"""What every version of the parser is asked for, and what it gives."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from luckproof.designs.reading.visible import IN_TEXT, SERVER_SETTING
from luckproof.protocol.calls import NOT_COMPUTABLE, OK, Reply

CAUSES = {
    "no_answer_line": "The label is not there. End the prompt with the exact line that you want.",
    "only_in_reasoning": "The label is only in the hidden reasoning.",
    "crashed": "The command's exit status was not 0. Its standard error is in work/private/.",
    "time_limit": "The command ran past `limits.seconds`.",
    "too_many_calls": "The command passed `limits.calls`, or made over 1,000 tool calls.",
    "too_much_output": "The command printed more than `limits.output_kb`.",
    "home_too_large": "The command's home grew past `limits.home_mb`.",
    "too_much_memory": "The command's processes held more than `limits.memory_mb`.",
    "too_many_processes": "The command had more than `limits.processes` at one time.",
    "only_quoted": "The answer is given as someone else's.",
    "not_valid": "No allowed value is there.",
    "out_of_range": "The number is outside the range.",
    "other_unit": "The number's unit is not the one that was asked for, or the prompt names several. Ask for "
    "one, and declare it with `unit`.",
    "unit_left_open": "The prompt offers a choice of units. Ask for one, or declare it with `unit`.",
    "goes_on": "Words that are not English follow the number, and may correct it. Ask for the answer last, "
    "or for a reason on a line with a label of its own.",
    "two_answers": "There are two values, and no sign of a correction.",
    "unclear": "The value is hedged, or more than a unit or a reason follows it.",
    "taken_back": "The reply goes on to correct itself, without a new answer.",
    "no_json": "There is no JSON object.",
    "broken_json": "The JSON is not valid. `enforce_schema: true` prevents that.",
    "no_field": "The field is absent or null.",
    "no_tool_call": "No tool was called. `no_call` can give that a value.",
    IN_TEXT: f"The model's call was left in the text. {SERVER_SETTING}",
    NOT_COMPUTABLE: "A measure needs an empty cell, or its vote is tied, or its arithmetic fails.",
    "cut_off": "The reply reached its token limit. Raise `max_tokens`.",
}


TOOL_NAME = "name"


class Wanted(NamedTuple):
    """What the parser is asked for: one answer of one call."""

    source: str
    label: str
    """What the source's key says: the line's label, the field, and so on."""
    type: str = "text"
    options: Sequence[Any] = ()
    least: float = -math.inf
    most: float = math.inf
    tools: Sequence[str] = ()
    """The names of the tools on offer."""
    material: Sequence[str] = ()
    """Texts of the world and of earlier answers, from which a judge may quote."""
    ranking: bool = False
    """Whether a list must hold each of the options once."""
    prompt: str = ""
    """All that the model was told."""
    units: tuple[str, ...] = ()
    """The units that the answer declares."""


class Reading(NamedTuple):
    value: Any
    """The answer, or None where it is missing."""
    status: str = OK


class Kind(Protocol):
    """What a value may be: a number, an option, or a list of options."""

    def at_start(self, text: str) -> tuple[Any, str] | None:
        """The value with which `text` begins, and the rest."""

    def is_changed_by(self, value: Any, remark: str) -> bool: ...


class Parser(NamedTuple):
    description: str
    read: Callable[[Reply, Wanted], Reading]
    spelling: Callable[[str], str]
    """An option as the parser compares it. Two options with the same spelling cannot be told apart."""
