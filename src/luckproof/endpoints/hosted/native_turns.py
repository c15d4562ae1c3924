"""What a provider wants back with a reply, once the conversation goes on: call ids and signed reasoning.

It is kept as fields of a Chat Completions message (`turn`) and of each of its tool calls (`calls`).
Where that format has no such field, the name is LiteLLM's, except for two of our own: `parts`, for a turn
that goes back as several messages, and `think_chunks`, which Mistral wants inside the content.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from luckproof.endpoints.attempt import Attempt
from luckproof.endpoints.hosted.messages import offered_tools
from luckproof.endpoints.hosted.reply_formats import Answer, attempt_of, message_text
from luckproof.protocol.calls import Json, Reply

Native = tuple[Json, list[Json]]
_JOURNAL_DEPTH = 8


def in_phases(format_: str, data: Json, request: Json) -> Native:
    """What goes back of an answer, so that its commentary, thinking and final answer stay apart."""
    turn, calls = for_tools(format_, data, request)
    if format_ == "chat":
        turn["think_chunks"] = _think_chunks(data["choices"][0]["message"].get("content"))
    elif format_ == "responses":
        turn = _in_order(data["output"], bool(offered_tools(request)))
    return turn, calls


def for_tools(format_: str, data: Json, request: Json) -> Native:
    """Call ids and most reasoning, which are wanted only with tools on offer."""
    if not offered_tools(request):
        return {}, []
    match format_:
        case "chat":
            return _chat(data["choices"][0]["message"])
        case "responses":
            return _responses(data["output"])
        case "anthropic":
            return _blocks(data["content"])
        case "gemini":
            return _gemini(data["candidates"][0]["content"]["parts"])
        case "converse":
            return _blocks(map(_from_converse, data["output"]["message"]["content"]))
    return _chat(data["message"])


def with_native(
    answer: Answer, data: Json, request: Json, read: Callable[[str, Json, Json], Native]
) -> Attempt:
    """The answer's attempt. What cannot be read or stored is left out, since it must not cost the reply."""
    attempt = attempt_of(answer, data, request)
    reply = attempt.result
    if isinstance(reply, Reply) and (reply.tool_calls or reply.text.strip()):
        with suppress(AttributeError, KeyError, TypeError, IndexError):
            turn, calls = read(answer.format, data, request)
            found = {"turn": _filled(turn), "calls": [_filled(call) for call in calls]}
            if found["turn"] or any(found["calls"]):
                native = {"model": request["model"], **_storable(_filled(found))}
                return replace(attempt, result=replace(reply, native=native))
    return attempt


def _chat(message: Json) -> Native:
    # OpenRouter's `reasoning` only repeats its details, and vLLM can give the same text under two names.
    name = next(filter(message.get, ("reasoning_details", "reasoning_content", "reasoning")), None)
    turn = {name: message[name]} if name else {"reasoning_content": message.get("thinking")}  # Ollama
    turn["tool_plan"] = message.get("tool_plan")  # Cohere
    # `extra_content` holds the signature where Gemini speaks this format.
    calls = message.get("tool_calls") or []
    return turn, [{"id": call.get("id"), "extra_content": call.get("extra_content")} for call in calls]


def _responses(items: list[Json]) -> Native:
    """The Responses API's call ids and encrypted reasoning. Other reasoning may not have been stored."""
    sealed = (item for item in items if item["type"] == "reasoning" and item.get("encrypted_content"))
    kept = [{key: item[key] for key in ("type", "id", "summary", "encrypted_content")} for item in sealed]
    calls = [{"id": item.get("call_id")} for item in items if item["type"] == "function_call"]
    return {"reasoning_items": kept}, calls


def _in_order(items: list[Json], has_tools: bool) -> Json:
    """A turn, in parts wherever its order is not LiteLLM's: reasoning, then text, then calls."""
    parts: list[Json] = [{}]
    for item in items:
        if item["type"] == "function_call":
            parts[-1]["calls"] = parts[-1].get("calls", 0) + 1
            continue
        text = message_text(item) if item["type"] == "message" else ""
        reasoning = _responses([item])[0]["reasoning_items"] if has_tools else []
        if (text or reasoning) and parts[-1].keys() & {"content", "calls"}:
            parts.append({})
        if reasoning:
            parts[-1].setdefault("reasoning_items", []).extend(reasoning)
        elif text:
            parts[-1]["content"] = text
            if item.get("phase") in ("commentary", "final_answer"):
                parts[-1]["phase"] = item["phase"]
    if len(parts) > 1:
        return {"parts": parts}
    return {name: parts[0].get(name) for name in ("reasoning_items", "phase")}


def _think_chunks(content: Any) -> list[Json]:
    chunks = content if isinstance(content, list) else []
    thinking = (c for c in chunks if c.get("type") == "thinking" and isinstance(c.get("thinking"), list))
    kept = ("type", "thinking", "signature", "closed")
    return [{key: chunk[key] for key in kept if key in chunk} for chunk in thinking]


def _blocks(blocks: Iterable[Json]) -> Native:
    """Anthropic's call ids and thinking. A block that is not first stays with its call, to keep its place."""
    first: list[Json] | None = None
    waiting: list[Json] = []
    calls = []
    for block in blocks:
        if block["type"] == "redacted_thinking" or (block["type"] == "thinking" and block.get("signature")):
            waiting.append(block)
        elif first is None:
            first, waiting = waiting, []
        if block["type"] == "tool_use":
            calls.append({"id": block.get("id"), "thinking_blocks": waiting})
            waiting = []
    return {"thinking_blocks": (first or []) + waiting}, calls


def _from_converse(block: Json) -> Json:
    reasoning = block.get("reasoningContent", {})
    if text := reasoning.get("reasoningText"):
        return {"type": "thinking", "thinking": text["text"], "signature": text.get("signature")}
    if data := reasoning.get("redactedContent"):
        return {"type": "redacted_thinking", "data": data}
    if (use := block.get("toolUse")) and use.get("type") != "server_tool_use":
        return {"type": "tool_use", "id": use.get("toolUseId")}
    return {"type": "text"}


def _gemini(parts: list[Json]) -> Native:
    calls = []
    for part in (part for part in parts if "functionCall" in part):
        signed = _filled({"thought_signature": part.get("thoughtSignature")})
        calls.append({"id": part["functionCall"].get("id"), "provider_specific_fields": signed})
    # The text goes back as one part, which has room for one signature.
    of_text = [part["thoughtSignature"] for part in parts if part.keys() >= {"thoughtSignature", "text"}]
    return {"provider_specific_fields": _filled({"thought_signatures": of_text[-1:]})}, calls


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _storable(fields: Json) -> Json:
    """The fields as the journal would give them back. Raises a TypeError if it could not write them."""
    nested: Any = fields
    for _ in range(_JOURNAL_DEPTH):
        nested = [nested]
    orjson.dumps(nested)
    return dict(orjson.loads(orjson.dumps(fields)))
