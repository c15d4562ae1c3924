"""Reader, version 1: what a provider's raw status and bytes mean.

LiteLLM is not asked, because it calls some faults a success and rewrites finish reasons, and because
`verify` must be able to read the same bytes again without it.
"""

import json
import re
from dataclasses import replace
from typing import Any

from luckproof.endpoints.attempt import Attempt, Fault, Tokens
from luckproof.endpoints.hosted import vllm
from luckproof.endpoints.hosted.translate import canned_answer, library
from luckproof.protocol.calls import OK, Json, Reply

_FINISHES = {
    **dict.fromkeys(
        ("", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"), OK
    ),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "cut_off"),
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
    **dict.fromkeys(
        ("content_filter", "safety", "recitation", "blocklist", "prohibited_content"), "filtered"
    ),
    **dict.fromkeys(("spii", "guardrail_intervened", "content_filtered"), "filtered"),
}
_FILTERED = re.compile(
    r"content[_ ](?:filter|polic|management)|moderation|flagged|invalid_prompt|safety system|exists risk"
    r"|data_inspection_failed|usage polic|prohibited_content"
)
_TOO_LONG = re.compile(r"context[_ ](?:length|window|size)|prompt is too long")
_QUOTA = re.compile(
    r"insufficient[_ ](?:quota|balance|credits|funds)|credit balance|billing_hard_limit|perday|spending limit"
    r"|quota[_ ]exhausted|usage limits"
)
_KEY = re.compile(r"api[_ -]?key (?:not valid|expired)|api_key_invalid|(?:invalid|incorrect)[_ ]api[_ ]key")
_MODEL = re.compile(r"model_not_found|invalid[_ ]model|unknown model|model\b.{0,80}(?:not exist|not found)")
_BILLED_NOTHING = (0, 0)
_TOKEN_LIMIT = 2**40


def read_response(status: int, body: bytes, continuation: str = "") -> Attempt | None:
    """None for a well-formed answer in a format that only LiteLLM knows.

    `continuation` is the text that the request asked to have scored, if any.
    """
    try:
        data = json.loads(body.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        data = None
    if not 200 <= status < 300:
        return Attempt(_read_error(status, body), _BILLED_NOTHING if status not in (504, 524) else None)
    if not isinstance(data, dict) or not data:
        return Attempt(Fault("transient", f"HTTP {status}, but not a model's reply: {_excerpt(body)}"), None)
    if data.get("error") and not data.get("choices"):
        code = data["error"].get("code") if isinstance(data["error"], dict) else None
        return Attempt(_read_error(code if isinstance(code, int) else status, body), None)
    try:
        attempt = _read_answer(data)
    except (AttributeError, KeyError, TypeError, IndexError):
        attempt = Attempt(Reply("", "unreadable"), None)
    if continuation:
        score = vllm.read_score(data, continuation)
        return replace(attempt, result=score) if attempt else Attempt(score, None)
    return attempt


def read_call(status: int, body: bytes, request: Json) -> Attempt | None:
    return read_response(status, body, request.get("continuation", ""))


def read_oversized(status: int, start: bytes) -> Attempt:
    fault = Fault("transient", f"HTTP {status} with an oversized body")
    return Attempt(Reply("", "too_large") if status < 400 else fault, None)


async def read_through_litellm(arguments: Json, body: bytes) -> Attempt:
    """An answer to those arguments in a format that `read_response` does not know."""
    token = canned_answer.set(body)
    try:
        answer = (await library().acompletion(**arguments, max_retries=0)).model_dump()
    except Exception:  # LiteLLM's errors share no base class.
        return Attempt(Fault("transient", "HTTP 200, but not a reply that LiteLLM can read"), None)
    finally:
        canned_answer.reset(token)
    return read_openai(answer)


def read_openai(data: Json) -> Attempt:
    choice = (data["choices"] or [{}])[0]
    message, usage = choice.get("message") or {}, data.get("usage") or {}
    finish = "refusal" if message.get("refusal") else choice.get("finish_reason")
    tokens = _tokens(usage.get("prompt_tokens"), usage.get("completion_tokens"))
    if tokens and isinstance(usage.get("total_tokens"), int):
        # Some providers count reasoning in the total only.
        tokens = (tokens[0], max(tokens[1], usage["total_tokens"] - tokens[0]))
    return _answer(_text(message.get("content")), finish, tokens, data.get("model"))


def _read_answer(data: Json) -> Attempt | None:
    if "choices" in data:
        return read_openai(data)
    if data.get("type") == "message":
        usage = data.get("usage") or {}
        cached = sum(usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
        tokens = _tokens(usage.get("input_tokens"), usage.get("output_tokens"))
        tokens = tokens and (tokens[0] + cached, tokens[1])
        return _answer(_text(data.get("content")), data.get("stop_reason"), tokens, data.get("model"))
    if data.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        candidate, usage = (data.get("candidates") or [{}])[0], data.get("usageMetadata") or {}
        blocked = (data.get("promptFeedback") or {}).get("blockReason")
        output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        return _answer(
            _text((candidate.get("content") or {}).get("parts")),
            "safety" if blocked else candidate.get("finishReason"),
            _tokens(usage.get("promptTokenCount"), output),
            data.get("modelVersion"),
        )
    return None


def _answer(text: str, finish: str | None, usage: Tokens | None, model: object) -> Attempt:
    status = _FINISHES.get((finish or "").lower(), "aborted")
    reply = Reply(_encodable(text), "empty" if status == OK and not text.strip() else status)
    return Attempt(reply, usage, _encodable(model) if isinstance(model, str) else None)


def _text(content: Any) -> str:
    """Visible text only: reasoning blocks are left out."""
    if isinstance(content, str):
        return content
    visible = (
        part for part in content or [] if part.get("type", "text") == "text" and not part.get("thought")
    )
    return "".join(part.get("text") or "" for part in visible)


def _tokens(prompt: object, completion: object) -> Tokens | None:
    if isinstance(prompt, int) and isinstance(completion, int):
        plausible = 0 < prompt < _TOKEN_LIMIT and 0 <= completion < _TOKEN_LIMIT
        return (prompt, completion) if plausible else None
    return None


def _read_error(status: int, body: bytes) -> Reply | Fault:
    text, message = body[:10_000].decode(errors="replace").lower(), f"HTTP {status}: {_excerpt(body)}"
    if status == 402 or (status < 500 and _QUOTA.search(text)):
        return Fault("quota", message)
    if status == 429:
        return Fault("throttled", message)
    if status in (200, 400, 403, 422, 451) and _FILTERED.search(text):
        return Reply("", "filtered")
    if status in (400, 413, 422) and _TOO_LONG.search(text):
        return Reply("", "too_long")
    if status in (401, 403) or _KEY.search(text):
        return Fault("key", message)
    if status == 404 or (status < 500 and _MODEL.search(text)):
        return Fault("model", message)
    return Fault("transient" if status >= 500 or status in (200, 408, 409, 425) else "request", message)


def _excerpt(body: bytes) -> str:
    """One printable line: a server's text must not drive the terminal."""
    words = body[:400].decode(errors="replace").split()
    return "".join(character for character in " ".join(words) if character.isprintable())


def _encodable(text: str) -> str:
    """A reply cut in the middle of a character pair holds half of one, which UTF-8 cannot store."""
    return text.encode(errors="replace").decode()
