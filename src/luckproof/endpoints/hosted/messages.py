"""A request's messages, tools and schema, in the form in which LiteLLM takes them."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from luckproof.protocol.calls import Json, Message

HIDDEN_TOOL = "json_tool_call"
"""Where a model takes no schema, LiteLLM makes it call a tool of this name, with the JSON as arguments."""


def offered_tools(request: Json) -> list[Json]:
    """The tools that are sent, for a request as the journal stores it."""
    return list(request.get("tools") or request.get("past_tools") or [])


def has_tool_turns(messages: Sequence[Message]) -> bool:
    return any(turn["role"] == "tool" or "tool_calls" in turn or "native" in turn for turn in messages)


def order_problem(messages: Sequence[Message]) -> str:
    """Why every provider would refuse these turns, if so."""
    waiting: list[str] = []
    for turn in messages:
        if turn["role"] == "tool":
            if not waiting:
                return "a `tool` turn follows no tool call"
            waiting.pop(0)
        elif waiting:
            break
        else:
            waiting = [call["name"] for call in turn.get("tool_calls", ())]
    return f"the call of `{waiting[0]:.60}` is not followed by a `tool` turn" if waiting else ""


def structured_arguments(request: Json) -> Json:
    arguments: Json = {}
    if tools := offered_tools(request):
        arguments["tools"] = [{"type": "function", "function": tool} for tool in tools]
    if schema := request.get("schema"):
        enforced = {"name": "answer", "schema": schema, "strict": True}
        arguments["response_format"] = {"type": "json_schema", "json_schema": enforced}
    return arguments


def messages_to_send(request: Json) -> list[Json]:
    """The messages that LiteLLM is given, for a request as the journal stores it."""
    messages: list[Json] = request["messages"]
    if has_tool_turns(messages):
        messages = list(_with_tool_turns(messages, request["model"]))
    if request["model"].startswith("deepseek/") and offered_tools(request):
        # With tools it refuses a turn without reasoning, also one that it did not write.
        messages = [{"reasoning_content": " ", **m} if m["role"] == "assistant" else m for m in messages]
    return messages


def _with_tool_turns(messages: Sequence[Message], model: str) -> Iterator[Json]:
    """The messages, with ids that tie results to calls in order. Native parts go only to their own model."""
    used: set[str] = set()
    waiting: list[str] = []
    for turn in messages:
        message = {"role": turn["role"], "content": turn["content"]}
        if turn["role"] == "tool":
            message["tool_call_id"] = waiting.pop(0) if waiting else ""
        elif turn["role"] == "assistant":
            native = turn["native"] if turn.get("native", {}).get("model") == model else {}
            message |= native.get("turn", {})
            calls = list(_calls(turn.get("tool_calls", ()), native.get("calls", []), used))
            waiting = [call["id"] for call in calls]
            if calls:
                message["tool_calls"] = calls
        yield from _as_it_came(message)


def _calls(calls: Sequence[Json], natives: list[Json], used: set[str]) -> Iterator[Json]:
    for number, call in enumerate(calls):
        native = natives[number] if number < len(natives) else {}
        call_id, count = native.get("id"), len(used)
        # Some servers give no id, or the same in each reply. Mistral takes only nine letters or digits.
        while not isinstance(call_id, str) or call_id in used:
            count += 1
            call_id = f"call{count:05}"
        used.add(call_id)
        # Most servers would refuse the conversation for good over a call whose arguments are broken.
        arguments = call["arguments"] if json_object(call["arguments"]) is not None else "{}"
        function = {"name": call["name"], "arguments": arguments}
        yield {**native, "id": call_id, "type": "function", "function": function}


def json_object(text: str) -> Json | None:
    try:
        found: Any = json.loads(text)
        json.dumps(found, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def with_whole_thinking(body: bytes, messages: list[Json]) -> bytes:
    """Restores Mistral's thinking. LiteLLM drops its signatures, and all of it for an unknown model."""
    asked = [turn.get("content") for turn in messages if turn["role"] == "assistant"]
    if not any(map(_has_thinking, asked)):
        return body
    fields = json.loads(body)
    sent = [turn for turn in fields.get("messages", ()) if turn["role"] == "assistant"]
    for content, turn in zip(asked, sent, strict=False):
        if _has_thinking(content):
            turn["content"] = content
    return json.dumps(fields).encode()


def _has_thinking(content: object) -> bool:
    return isinstance(content, list) and any(part.get("type") == "thinking" for part in content)


def _as_it_came(turn: Json) -> Iterator[Json]:
    """A turn as one or more messages, so that its reasoning, text and calls go back in their order."""
    if chunks := turn.pop("think_chunks", None):
        text = [{"type": "text", "text": turn["content"]}] if turn["content"].strip() else []
        yield turn | {"content": [*chunks, *text]}
    elif "parts" in turn:
        calls = iter(turn.get("tool_calls", ()))
        for part in turn["parts"]:
            message = {"role": "assistant", "content": None, **part}
            if count := message.pop("calls", 0):
                message["tool_calls"] = list(islice(calls, count))
            yield message
    else:
        yield from _in_parts(turn)


def _in_parts(turn: Json) -> Iterator[Json]:
    """A turn, split before each call that has its own thinking: LiteLLM puts a message's thinking first."""
    part = {name: value for name, value in turn.items() if name != "tool_calls"}
    for call in turn.get("tool_calls", ()):
        if blocks := call.pop("thinking_blocks", None):
            yield _without_blank_text(part)
            part = {"role": "assistant", "content": "", "thinking_blocks": blocks}
        part.setdefault("tool_calls", []).append(call)
    yield _without_blank_text(part)


def _without_blank_text(turn: Json) -> Json:
    """The turn, with null for a blank text beside a tool call. LiteLLM would put words into a blank one."""
    return turn | {"content": None} if "tool_calls" in turn and not turn["content"].strip() else turn
