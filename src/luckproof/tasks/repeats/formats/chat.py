"""OpenAI's and Anthropic's messages, on which many other formats build."""

from collections.abc import Iterator
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats.adapter import (
    Log,
    UnknownFormatError,
    call_of,
    first_of,
    flag_of,
    inside,
    name_of,
    objects,
    objects_in,
    said,
    text_of,
)
from luckproof.tasks.repeats.transcript import Call, Event, Result, Role, Skipped

NAME = "OpenAI or Anthropic"
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_RESULT_ROLES = ("tool", "function")
_CALLS = ("tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "mcp_tool_result", "function_call_output", "custom_tool_call_output")
_ITEMS = (*_CALLS, *_RESULTS, "mcp_call")
_OTHER_CALLS = ("_call", "-call", "Call", "_use", "Use", "-invocation")
_OTHER_ITEMS = (
    "_call",
    "_output",
    "reasoning",
    "_reference",
    "compaction",
    "_tools",
    "_request",
    "_response",
)
_SIGNS_OF_TOOLS = ("tool_calls", "function_call", "tool_call_id", "toolCallId", "parts")


def is_message(data: Json) -> bool:
    return "role" in data or data.get("type") in _ITEMS


def conversation(holder: Json, messages: list[Any]) -> Iterator[Event]:
    if messages and not any(map(_is_known, objects_in(messages))):
        raise UnknownFormatError("none of its entries is a message in a known format.")
    yield from said("system", holder.get("system") or holder.get("instructions"))
    for number, message in enumerate(messages, 1):
        try:
            if not isinstance(message, dict):
                raise ValueError("it is not an object.")
            yield from events(message)
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from None


def events(message: Json) -> Iterator[Event]:
    role = _role(message)
    if _is_item(message):
        yield from _block("assistant", message)
    elif role in _RESULT_ROLES:
        # A result under a key that we do not know would pass for an empty success.
        says_what_came = message.keys() & {"content", "output"} or result(message).flag is not None
        yield result(message) if says_what_came else Skipped("unknown_message")
    elif _is_known(message):
        content = message.get("content")
        for block in content if isinstance(content, list) else [content]:
            # A block of this type repeats what the message lists under `tool_calls`.
            if not (message.get("tool_calls") and inside(block).get("type") == "tool_call"):
                yield from _block(_ROLES[role], block)
        yield from _listed_calls(message)
    elif keys := [key for key in _SIGNS_OF_TOOLS if message.get(key)]:
        sender = f"the role {role!r:.40}" if role else "no `role`"
        raise ValueError(f"it has `{keys[0]}` with {sender}, which no known format has.")
    else:
        yield Skipped("unknown_message")


def result(entry: Json) -> Result:
    flag, error = flag_of(entry, "is_error", "isError"), entry.get("error")
    if flag is None and isinstance(error, bool):
        flag = error
    # A status of `success` or `completed` is a default, and says nothing about the tool.
    if entry.get("status") in ("error", "failed"):
        flag = True
    text = text_of(entry["content"] if "content" in entry else entry.get("output"))
    id_ = name_of(entry, "tool_call_id", "tool_use_id", "call_id")
    return Result(id_, name_of(entry, "name", "tool_name"), text, flag)


def call(entry: Json) -> Call:
    inner = entry.get("function") or entry.get("custom") or entry
    if isinstance(inner, str):
        inner = entry | {"name": inner}
    if not isinstance(inner, dict):
        raise ValueError("a call's `function` is not an object.")
    keys = [key for key in ("arguments", "input", "args", "parameters") if key in inner]
    read = call_of(first_of(entry, "call_id", "id"), inner.get("name"), inner[keys[0]] if keys else None)
    # Were an unknown key taken for no arguments, all calls of a tool would pass for repeats.
    if not keys and inner.keys() - {"name", "id", "call_id", "type", "index", "status"}:
        raise ValueError(f"the call of {read.tool!r:.40} has neither `arguments` nor `input`.")
    return read


def _role(message: Json) -> str:
    return name_of(message, "role").strip().lower()


def _is_item(message: Json) -> bool:
    kind = str(message.get("type"))
    return kind in _ITEMS or (message.get("role") is None and kind.endswith(_OTHER_ITEMS))


def _is_known(message: Json) -> bool:
    role = _role(message)
    return _is_item(message) or role in _RESULT_ROLES or (role in _ROLES and "parts" not in message)


def _listed_calls(message: Json) -> Iterator[Call]:
    entries = objects(message, "tool_calls")
    if not entries and message.get("function_call"):
        entries = objects({"function_call": [message["function_call"]]}, "function_call")
    # Some frameworks save an Anthropic call twice: as a block, and under `tool_calls`.
    blocks = objects_in(message.get("content"))
    known = {name_of(block, "call_id", "id") for block in blocks if block.get("type") in _CALLS}
    return (read for read in map(call, entries) if read.id not in known)


def _block(role: Role, block: Any) -> Iterator[Event]:
    if not isinstance(block, dict):
        yield from said(role, block)
        return
    kind = str(block.get("type") or next(iter(block), ""))
    if kind in _CALLS:
        yield call(block)
    elif kind in _RESULTS:
        yield result(block)
    elif kind == "mcp_call":
        read, error = call(block), block.get("error")
        yield read
        if error or block.get("output") is not None:
            yield Result(read.id, read.tool, text_of(error or block["output"]), True if error else None)
    elif kind.endswith(_OTHER_CALLS):
        yield Skipped("unread")
    elif isinstance(block.get("text"), str) or role == "user":
        yield from said(role, block)


MESSAGE_LINES = Log(
    NAME, lambda record: is_message(record) or str(record.get("type")).endswith("_call"), events
)
"""One conversation with a message on each line."""
