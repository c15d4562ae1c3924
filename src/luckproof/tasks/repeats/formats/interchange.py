"""Forms in which conversations are exchanged: ATIF, ShareGPT, pydantic-ai's messages, and our plain form."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats import chat
from luckproof.tasks.repeats.formats.adapter import (
    Document,
    Log,
    by_message,
    call_of,
    exit_flag,
    flag_of,
    inside,
    json_in,
    name_of,
    objects,
    objects_in,
    said,
    text_of,
    tools_of,
)
from luckproof.tasks.repeats.transcript import Call, Event, Result, Role, Skipped

_SHAREGPT_ROLES: dict[str, Role] = {"system": "system", "human": "user", "user": "user"}
_SHAREGPT_MODEL = ("gpt", "assistant", "function_call")
_SHAREGPT_TOOL = ("observation", "tool", "function_response")
_CALL_TAG = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_RESPONSE_TAG = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)

_PYDANTIC_AI_ROLES: dict[str, Role] = {"system-prompt": "system", "user-prompt": "user", "text": "assistant"}
# An outcome that a later version adds is left to the guess, and so is not passed off as a success.
_PYDANTIC_AI_FAILED = {"success": False, "failed": True, "retried": True}
_PYDANTIC_AI_NEVER_RAN = ("interrupted", "skipped")

EXAMPLE = (
    '{"conversation": 1, "tool": "book", "arguments": {"room": 7}, "result": "It is taken.", "failed": true}'
)

_ATIF_ROLES: dict[str, Role] = {"user": "user", "agent": "assistant"}


def _turns(data: Json) -> Any:
    return json_in(data.get("conversations", data.get("messages")))


def _is_sharegpt(data: Json) -> bool:
    return any({"from", "value"} <= turn.keys() and "role" not in turn for turn in objects_in(_turns(data)))


def _as_one_call(calls: Sequence[Call]) -> Call:
    """One call in place of several that share a result, since none can be said to have failed alone."""
    tools = "+".join(dict.fromkeys(call.tool for call in calls))
    return call_of("", tools, [[call.tool, call.arguments.value] for call in calls])


def _sharegpt_events(data: Json) -> Iterator[Event]:
    yield from said("system", data.get("system"))
    for turn, following in pairwise([*objects({"conversations": _turns(data)}, "conversations"), {}]):
        sender, value = name_of(turn, "from"), turn.get("value")
        if answers := _sharegpt_answers(turn):
            yield from (Result("", "", text_of(answer), None) for answer in answers)
        elif sender in _SHAREGPT_ROLES:
            yield from said(_SHAREGPT_ROLES[sender], value)
        elif sender not in _SHAREGPT_MODEL:
            yield Skipped("unknown_message")
        elif calls := _sharegpt_calls(sender, value):
            has_one_result = following.get("from") == "observation" and len(_sharegpt_answers(following)) == 1
            yield from [_as_one_call(calls)] if len(calls) > 1 and has_one_result else calls
        else:
            yield from said("assistant", value)


def _sharegpt_calls(sender: str, value: Any) -> list[Call]:
    written = _CALL_TAG.findall(text_of(value)) or ([value] if sender == "function_call" else [])
    parsed = [json_in(one) for one in written]
    entries = [entry for one in parsed for entry in (one if isinstance(one, list) else [one])]
    return list(map(_sharegpt_call, entries))


def _sharegpt_call(entry: Any) -> Call:
    """The call in an entry. A broken one is kept as `(unreadable)`, since a model may repeat that too."""
    with suppress(ValueError):
        if "name" in inside(entry):
            return chat.call(entry)
    return call_of("", "(unreadable)", entry)


def _sharegpt_answers(turn: Json) -> list[Any]:
    value = turn.get("value")
    if turn.get("from") not in _SHAREGPT_TOOL and not text_of(value).startswith("<tool_response>"):
        return []
    tagged = [one.strip() for one in _RESPONSE_TAG.findall(text_of(value))]
    return [inside(json_in(one)).get("content", one) for one in tagged] or [value]


SHAREGPT = Document("ShareGPT", _is_sharegpt, _sharegpt_events, tools=tools_of)


def _is_pydantic_ai(record: Json) -> bool:
    return any("part_kind" in part for part in objects_in(record.get("parts")))


def _pydantic_ai_events(record: Json) -> Iterator[Event]:
    for part in objects(record, "parts"):
        kind = name_of(part, "part_kind")
        id_, tool = name_of(part, "tool_call_id"), name_of(part, "tool_name")
        if kind in _PYDANTIC_AI_ROLES:
            yield from said(_PYDANTIC_AI_ROLES[kind], part.get("content"))
        elif kind == "tool-call":
            yield call_of(id_, part.get("tool_name"), part.get("args"))
        # A retry that names no tool is about the model's final text.
        elif kind in ("tool-return", "retry-prompt") and tool:
            outcome = "retried" if kind == "retry-prompt" else name_of(part, "outcome") or "success"
            if outcome not in _PYDANTIC_AI_NEVER_RAN:
                failed = _PYDANTIC_AI_FAILED.get(outcome)
                yield Result(id_, tool, text_of(part.get("content")), failed, outcome == "denied")
        elif kind == "builtin-tool-call":
            yield Skipped("unread")


PYDANTIC_AI = Log("pydantic-ai", _is_pydantic_ai, _pydantic_ai_events)


def _is_user(record: Json) -> bool:
    return record.keys() - {"conversation"} == {"user"}


def _plain_events(record: Json) -> Iterator[Event]:
    if _is_user(record):
        yield from said("user", record["user"])
        return
    if absent := [key for key in ("tool", "arguments", "result", "failed") if key not in record]:
        raise ValueError(f"it has no `{absent[0]}`. A line is like this: {EXAMPLE}")
    yield call_of("", record["tool"], record["arguments"])
    yield Result("", "", text_of(record["result"]), flag_of(record, "failed"))


PLAIN = Log(
    "Plain",
    lambda record: record.keys() >= {"tool", "failed"} or _is_user(record),
    _plain_events,
    thread=lambda record: name_of(record, "conversation"),
    # So that a line with a misspelt key is named, and not skipped.
    also_reads=lambda record: bool(record.keys() & {"conversation", "tool", "arguments", "result", "failed"}),
)


def _atif_role(step: Json) -> Role:
    return _ATIF_ROLES.get(name_of(step, "source"), "system")


def _atif_1_trajectories(data: Json) -> Iterator[Json]:
    # A copied step is counted in the trajectory that it came from.
    steps = [step for step in objects(data, "steps") if not step.get("is_copied_context")]
    yield inside(data, "agent") | {"messages": steps}
    for subagent in objects(data, "subagent_trajectories"):
        yield from _atif_1_trajectories(subagent)


def _atif_1_events(step: Json) -> Iterator[Event]:
    yield from said(_atif_role(step), step.get("message"))
    calls = [
        call_of(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
        for call in objects(step, "tool_calls")
    ]
    results = objects(inside(step, "observation"), "results")
    if len(calls) > 1 and len(results) == 1 and not results[0].get("source_call_id"):
        calls = [_as_one_call(calls)]
    yield from calls
    for result in results:
        if calls or result.get("source_call_id"):
            flag = _atif_1_flag(result)
            if flag is None and len(results) == 1:
                flag = _atif_1_flag(step)
            yield Result(name_of(result, "source_call_id"), "", text_of(result.get("content")), flag)
        elif _atif_role(step) == "assistant":
            yield Skipped("unread")


def _atif_1_flag(holder: Json) -> bool | None:
    """Whether a call failed, by the flag that converters keep under `extra`. ATIF 1 itself has none."""
    extra = inside(holder, "extra", "tool_result_metadata") | inside(holder, "extra")
    return flag_of(extra, "tool_result_is_error", "is_error")


def _atif_2_events(record: Json) -> Iterator[Event]:
    step = inside(record, "step")
    if step.get("original_trajectory_id"):
        return
    yield from said(_atif_role(step), [part.get("text") for part in objects_in(step.get("content"))])
    actions = [action for action in objects(step, "actions") if action.get("type", "tool") == "tool"]
    for action in actions:
        yield call_of(action.get("action_id"), action.get("name"), action.get("arguments"))
    for action in actions:
        declined = inside(action, "approval").get("decision") == "rejected"
        failed = flag_of(action, "errored")
        if not failed and "exit_code" in (shell := inside(action, "canonical", "shell_command")):
            failed = exit_flag(shell["exit_code"])
        if declined or failed is not None or "output" in action:
            yield Result(name_of(action, "action_id"), "", text_of(action.get("output")), failed, declined)


ATIF_1 = Document(
    "ATIF",
    lambda data: name_of(data, "schema_version").startswith("ATIF-v1"),
    by_message(_atif_1_events),
    _atif_1_trajectories,
    tools_of,
)
ATIF_2 = Log(
    "ATIF",
    lambda record: record.get("type") == "step" and "step_id" in inside(record, "step"),
    _atif_2_events,
    thread=lambda record: name_of(record, "trajectory_id"),
)
