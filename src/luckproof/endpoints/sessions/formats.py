"""What the gateway says in a program's format: a stream made from a finished reply, and Chat Completions for
a model that does not speak it."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import orjson

from luckproof.endpoints.hosted.relay import CHAT, LIMITS, RESPONSES, limit_in
from luckproof.protocol.calls import OK, Json, Message, Reply, Request, said

_PARAMETERS = ("temperature", "top_p", "stop", "response_format")
_FINISHES = {OK: "stop", "empty": "stop", "cut_off": "length"}


def translated(body: Json, registered: Collection[str], earlier: Mapping[str, Reply]) -> Request:
    """A program's body as our request. `earlier` has its replies by first call id, for signed reasoning."""
    turns: list[Message] = []
    results = {turn["tool_call_id"]: turn for turn in body["messages"] if turn["role"] == "tool"}
    for turn in body["messages"]:
        role = {"developer": "system"}.get(turn["role"], turn["role"])
        if calls := turn.get("tool_calls"):
            functions = [{key: str(c["function"][key]) for key in ("name", "arguments")} for c in calls]
            turns.append(said(earlier.get(calls[0]["id"]) or Reply(_text_of(turn), tool_calls=functions)))
            for call, function in zip(calls, turns[-1]["tool_calls"], strict=True):
                result = _text_of(results[call["id"]])
                turns.append({"role": "tool", "name": function["name"], "content": result})
        elif role not in ("system", "user", "assistant", "tool"):
            raise ValueError(f"no turn has the role {role!r:.20}")
        elif role != "tool" and _text_of(turn).strip():
            turns.append({"role": role, "content": _text_of(turn)})
    if not turns:
        raise ValueError("no turn has any text")
    params = {name: body[name] for name in _PARAMETERS if body.get(name) is not None}
    if body.get("tools") and body.get("tool_choice") not in (None, "auto"):
        params["tool_choice"] = body["tool_choice"]
    if not set(LIMITS) & set(registered) and (limit := limit_in(body)):
        params["max_tokens"] = int(limit)
    tools = tuple(
        {
            "name": tool["function"]["name"],
            "description": tool["function"].get("description") or "",
            "parameters": tool["function"].get("parameters") or {"type": "object", "properties": {}},
        }
        for tool in body.get("tools", ())
    )
    return Request(tuple(turns), tools=tools, params={k: v for k, v in params.items() if k not in registered})


def _text_of(turn: Json) -> str:
    content = turn.get("content") or ""
    if isinstance(content, str):
        return content
    if any(part["type"] != "text" for part in content):
        raise ValueError("on this route the gateway takes only text")
    return "\n".join(part["text"] for part in content)


def chat_completion(reply: Reply, ids: list[str], model: str, usage: list[int] | None) -> Json:
    """A reply in the format of Chat Completions. `ids` are for its tool calls."""
    message: Json = {"role": "assistant", "content": None if ids and not reply.text else reply.text}
    finish = _FINISHES.get(reply.status, "content_filter")
    if ids:
        calls = zip(ids, reply.tool_calls or (), strict=True)
        message["tool_calls"] = [{"id": id_, "type": "function", "function": call} for id_, call in calls]
        finish = "tool_calls" if finish == "stop" else finish
    read, written = usage or (0, 0)
    return {
        "id": "chatcmpl-gateway",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def stream_of(answer: Json, format_: str) -> bytes:
    """A finished answer as server-sent events."""
    if format_ == CHAT:
        return b"".join(b"data: %s\n\n" % data for data in [*map(orjson.dumps, _chunks(answer)), b"[DONE]"])
    events = _response_events(answer) if format_ == RESPONSES else _message_events(answer)
    stream = b""
    for number, (kind, fields) in enumerate(events):
        data = orjson.dumps({"type": kind, "sequence_number": number, **fields})
        stream += b"event: %s\ndata: %s\n\n" % (kind.encode(), data)
    return stream


def _chunks(answer: Json) -> Iterator[Json]:
    choice = answer["choices"][0]
    head = {**answer, "object": "chat.completion.chunk", "usage": None}
    delta = {"role": "assistant", **(choice.get("message") or {})}
    if calls := delta.pop("tool_calls", None):
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
    yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    end: Json = {"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
    yield head | {"choices": [end], "usage": answer.get("usage")}


def _message_events(answer: Json) -> Iterator[tuple[str, Json]]:
    usage = answer.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    yield "message_start", {"message": answer | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(answer["content"]):
        texts = [field for field in ("text", "thinking", "signature") if field in block]
        start: dict[str, Any] = block | dict.fromkeys(texts, "")
        deltas = [{"type": f"{field}_delta", field: block[field]} for field in texts]
        if "input" in block:
            start["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield "content_block_start", {"index": index, "content_block": start}
        yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in deltas)
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": answer.get("stop_reason"), "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": usage}
    yield "message_stop", {}


def _response_events(answer: Json) -> Iterator[tuple[str, Json]]:
    yield "response.created", {"response": answer | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(answer["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "response.output_item.added", {"output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            yield "response.function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "response.function_call_arguments.done", at | {"arguments": item["arguments"]}
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            within = at | {"content_index": number}
            if part["type"] == "output_text":
                yield "response.content_part.added", within | {"part": part | {"text": ""}}
                yield "response.output_text.delta", within | {"delta": part["text"], "logprobs": []}
                yield "response.output_text.done", within | {"text": part["text"], "logprobs": []}
            else:
                yield "response.content_part.added", within | {"part": part}
            yield "response.content_part.done", within | {"part": part}
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield f"response.{answer['status']}", {"response": answer}
