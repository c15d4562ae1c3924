"""A model's answer in each provider's format. A new format is one function here, listed in `_FORMATS`.

Released readers share this file and `error_formats.py`, so what they make of a known format never changes.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from luckproof.endpoints.attempt import Attempt, Fault, Tokens
from luckproof.endpoints.hosted import vllm
from luckproof.endpoints.hosted.messages import HIDDEN_TOOL
from luckproof.endpoints.hosted.server_text import encodable, excerpt, one_line
from luckproof.protocol.calls import OK, Json, Reply

_TOKEN_LIMIT = 2**40
_GEMINI_KEYS = {"candidates", "promptFeedback", "usageMetadata"}
_CONVERSE_CACHED = ("cacheReadInputTokens", "cacheWriteInputTokens")
_MAY_LACK_A_MESSAGE = ("content_filter", "function_call_filter", "length")
_ANTHROPIC_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")


class Answer(NamedTuple):
    text: str
    """Visible text only, without reasoning."""
    tool_calls: list[Json]
    finish: str | None
    """Why it ended, in the provider's own word."""
    tokens: Tokens | None
    model: object
    format: str = ""
    """The name of its format in `_FORMATS`."""


def _visible_text(content: Any) -> str:
    """The text without reasoning, from content that is a plain text or a list of parts."""
    if isinstance(content, str):
        return content
    parts = (part for part in content or [] if part.get("type", "text") in ("text", "output_text"))
    return "".join(part.get("text") or "" for part in parts if not part.get("thought"))


def _tool_call(name: Any, arguments: Any) -> Json:
    """A tool call with its arguments as text. Some formats give them as written, and others parsed."""
    if not isinstance(name, str):
        raise TypeError("a tool call without a name")
    if not isinstance(arguments, str):
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    return {"name": name, "arguments": arguments}


def _function_calls(message: Json) -> list[Json]:
    """Tool calls as OpenAI lists them, which Cohere and Ollama do too."""
    functions = (call["function"] for call in message.get("tool_calls") or [])
    return [_tool_call(function["name"], function.get("arguments")) for function in functions]


def _tokens(usage: Json, read: str, written: str, *also_read: str) -> Tokens | None:
    """The counts under these keys. None unless they are plausible, since an unknown cost is not zero."""
    counts = [usage.get(read), usage.get(written), *(usage.get(key) or 0 for key in also_read)]
    whole = [int(n) for n in counts if isinstance(n, int | float) and 0 <= n < _TOKEN_LIMIT]
    if len(whole) < len(counts):
        return None
    prompt, completion, *cached = whole
    return (prompt + sum(cached), completion) if prompt + sum(cached) else None


def _read_anthropic(data: Json) -> Answer:
    blocks = data["content"]
    calls = [_tool_call(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    counts = _tokens(data.get("usage") or {}, "input_tokens", "output_tokens", *_ANTHROPIC_CACHED)
    return Answer(_visible_text(blocks), calls, data.get("stop_reason"), counts, data.get("model"))


def _read_chat(data: Json) -> Answer:
    choice, usage = data["choices"][0], data.get("usage") or {}
    finish = choice.get("finish_reason")
    if isinstance(finish, str):
        finish = finish.partition(":")[0]  # Gemini adds its own reason, as in `content_filter: SAFETY`.
    message = (choice.get("message") or {}) if finish in _MAY_LACK_A_MESSAGE else choice["message"]
    if choice.get("error") or data.get("error"):
        finish = "error"
    elif message.get("refusal"):
        finish = "refusal"
    counts = _tokens(usage, "prompt_tokens", "completion_tokens")
    if counts and (with_total := _tokens(usage, "prompt_tokens", "total_tokens")):
        # Some providers count reasoning in the total only.
        counts = (counts[0], max(counts[1], with_total[1] - counts[0]))
    text = _visible_text(message.get("content"))
    return Answer(text, _function_calls(message), finish, counts, data.get("model"))


def _read_cohere(data: Json) -> Answer:
    message, usage = data["message"], data.get("usage") or {}
    # `tokens` includes Cohere's own preamble, which it does not bill.
    counts = _tokens(usage.get("billed_units") or usage.get("tokens") or {}, "input_tokens", "output_tokens")
    text = _visible_text(message.get("content"))
    return Answer(text, _function_calls(message), data["finish_reason"], counts, None)


def _read_converse(data: Json) -> Answer:
    blocks = data["output"]["message"]["content"]
    # Text that cites a document lies one level down.
    parts = [part for block in blocks for part in block.get("citationsContent", {}).get("content", [block])]
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    calls = [_tool_call(use["name"], use["input"]) for use in uses if use.get("type") != "server_tool_use"]
    counts = _tokens(data.get("usage") or {}, "inputTokens", "outputTokens", *_CONVERSE_CACHED)
    return Answer(_visible_text(parts), calls, data["stopReason"], counts, None)


def _read_gemini(data: Json) -> Answer:
    candidate, usage = (data.get("candidates") or [{}])[0], data.get("usageMetadata") or {}
    parts = (candidate.get("content") or {}).get("parts") or []
    functions = (part["functionCall"] for part in parts if "functionCall" in part)
    calls = [_tool_call(function["name"], function.get("args")) for function in functions]
    blocked = (data.get("promptFeedback") or {}).get("blockReason")
    written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    counts = _tokens({**usage, "written": written}, "promptTokenCount", "written", "toolUsePromptTokenCount")
    finish = "safety" if blocked else candidate.get("finishReason")
    return Answer(_visible_text(parts), calls, finish, counts, data.get("modelVersion"))


def _read_ollama(data: Json) -> Answer:
    message = data["message"] if "message" in data else {"content": data["response"]}
    finish = data.get("done_reason") if data["done"] else "unfinished"
    counts = _tokens(data, "prompt_eval_count", "eval_count")
    text = _visible_text(message.get("content"))
    return Answer(text, _function_calls(message), finish, counts, data.get("model"))


def _read_responses(data: Json) -> Answer:
    items = data["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    calls = [_tool_call(item["name"], item["arguments"]) for item in items if item["type"] == "function_call"]
    finish = data["status"]
    if finish == "incomplete":
        finish = data["incomplete_details"]["reason"]
    elif finish == "completed" and any(part.get("type") == "refusal" for part in parts):
        finish = "refusal"
    counts = _tokens(data.get("usage") or {}, "input_tokens", "output_tokens")
    return Answer(_visible_text(parts), calls, finish, counts, data.get("model"))


def message_text(item: Json) -> str:
    """The visible text of one message of the Responses API."""
    return encodable(_visible_text(item["content"]))


_FORMATS: dict[str, tuple[Callable[[Json], bool], Callable[[Json], Answer]]] = {
    "chat": (lambda data: "choices" in data, _read_chat),
    "responses": (lambda data: data.get("object") == "response", _read_responses),
    "anthropic": (lambda data: data.get("type") == "message", _read_anthropic),
    "gemini": (lambda data: not _GEMINI_KEYS.isdisjoint(data), _read_gemini),
    "converse": (lambda data: "stopReason" in data, _read_converse),
    "cohere": (lambda data: "message" in data and "finish_reason" in data, _read_cohere),
    "ollama": (lambda data: "done" in data, _read_ollama),
}
"""How each format is recognised, and how it is read. The first that fits counts."""
_FINISHES = {
    OK: "stop end_turn stop_sequence eos eos_token complete completed tool_calls tool_call tool_use",
    "cut_off": "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "max_messages reasoning_deadline_exceeded",
    "refused": "refusal",
    "filtered": "content_filter content_filtered safety recitation language blocklist prohibited_content "
    "spii model_armor guardrail_intervened sensitive",
    "malformed": "malformed_function_call unexpected_tool_call too_many_tool_calls malformed_tool_use "
    "malformed_model_output function_call_filter",
    "aborted": "pause_turn repetition",
}
STATUSES = {finish: status for status, finishes in _FINISHES.items() for finish in finishes.split()}


def read_oversized(status: int, start: bytes) -> Attempt:
    """Reads an oversized response from its start. One that is not even JSON is someone else's page."""
    if 200 <= status < 300 and start.lstrip().startswith(b"{"):
        return Attempt(Reply("", "too_large"), None)
    return Attempt(Fault("transient", f"HTTP {status} with an oversized body"), None)


def read_answer(data: Any) -> Answer | None:
    """The answer in a response. None unless it is whole, and in one of the formats."""
    with suppress(AttributeError, KeyError, TypeError, IndexError, ValueError, RecursionError):
        for name, (fits, read) in _FORMATS.items():
            if fits(data):
                answer = read(data)._replace(format=name)
                return answer if isinstance(answer.finish, str | None) else None
    return None


def no_reply(status: int, body: bytes) -> Attempt:
    return Attempt(Fault("transient", f"HTTP {status}, but not a model's reply: {excerpt(body)}"), None)


def attempt_of(answer: Answer, data: Json, request: Json) -> Attempt:
    result = _result(answer, request)
    if isinstance(result, Reply) and (continuation := request.get("continuation")):
        result = vllm.read_score(data, continuation)
    model = one_line(answer.model) if isinstance(answer.model, str) else None
    return Attempt(result, answer.tokens, model or None)


def _result(answer: Answer, request: Json) -> Reply | Fault:
    text = encodable(answer.text)
    calls = [{key: encodable(value) for key, value in call.items()} for call in answer.tool_calls]
    asks_for_json = request.get("schema") or request.get("params", {}).get("response_format")
    if asks_for_json and calls and calls[0]["name"] == HIDDEN_TOOL:
        text, calls = calls[0]["arguments"], []
    said_something = bool(text.strip() or calls)
    # Some servers never say why a reply ended.
    finish = answer.finish or ("stop" if said_something else "")
    status = STATUSES.get(finish.lower())
    if status is None:
        cause = f"ended with `{one_line(finish):.60}`" if finish else "holds nothing"
        return Fault("transient", f"the provider did not finish: its answer {cause}")
    return Reply(text, "empty" if status == OK and not said_something else status, tool_calls=calls or None)
