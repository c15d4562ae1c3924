"""The newest reader: what a provider's raw status and bytes mean. Anything unknown is a fault.

To the formats of replies and errors it adds OpenRouter's own fields: typed errors, the provider that served
a call, and its cost. It needs no connection and no LiteLLM, so `verify` reads the stored bytes with it again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.hosted.error_formats import read_error
from luckproof.endpoints.hosted.native_turns import in_phases, with_native
from luckproof.endpoints.hosted.reply_formats import (
    STATUSES,
    Answer,
    message_text,
    no_reply,
    read_answer,
)
from luckproof.endpoints.hosted.server_text import excerpt, mapping, one_line, parsed
from luckproof.protocol.calls import OK, Json, Reply

SCHEMA_WAIT_S = 20.0
"""The wait after Anthropic's limit on new schemas. It counts them by the minute, and names no wait."""
_SCHEMA_LIMIT = "Grammar compilation rate limit exceeded"
_VERDICTS = {
    "refusal": "refused",
    "content_policy_violation": "filtered",
    "max_tokens_exceeded": "cut_off",
    "string_too_long": "too_long",
}
"""A reply's status, by the type of an error that is about this one prompt."""
_INTERRUPTIONS = {
    "refusal": "refusal",
    "content_policy_violation": "content_filter",
    "max_tokens_exceeded": "length",
    "context_length_exceeded": "length",
}
"""The finish reason, where such an error ended a reply that had begun."""
_IMPLAUSIBLE_USD = 1e6


def _read_turn(answer: Answer, data: Json, request: Json) -> Attempt:
    """Reads an answer so that its commentary, thinking and final answer stay apart, also when sent back."""
    if answer.format == "responses":
        messages = [item for item in data["output"] if item["type"] == "message"]
        final = [item for item in messages if item.get("phase") != "commentary"]
        # Commentary is no answer. It is the text only of a turn that calls a tool and says nothing else.
        said = messages if answer.tool_calls and not final else final
        answer = answer._replace(text="\n\n".join(filter(None, map(message_text, said))))
    return with_native(answer, data, request, in_phases)


def read_response(
    status: int, body: bytes, request: Json, read_turn: Callable[[Answer, Json, Json], Attempt] = _read_turn
) -> Attempt:
    """Reads a response to a journal's `request` as a reply or a fault. Version 3 has its own `read_turn`."""
    data = parsed(body)
    fields = mapping(data)
    interruption = _INTERRUPTIONS.get(_error_type(_error_in(fields)))
    if not 200 <= status < 300 or (fields.get("error") and not fields.get("choices")):
        attempt = read_failure(status, data, body)
    elif answer := read_answer(data):
        # OpenRouter can pass a filter or a refusal on as `error` or `stop`, with the true reason beside it.
        true_finish = str(_choice(fields).get("native_finish_reason")).lower()
        if answer.finish in ("error", "stop", None) and STATUSES.get(true_finish, OK) != OK:
            answer = answer._replace(finish=true_finish)
        attempt = read_turn(answer._replace(finish=interruption or answer.finish), fields, request)
    elif interruption:
        attempt = Attempt(Reply("", STATUSES[interruption]), None)
    else:
        attempt = no_reply(status, body)
    provider, cost = serving_provider(fields), reported_cost(fields)
    if provider is None and cost is None:
        return attempt
    return replace(attempt, provider=provider, cost_usd=cost)


def read_failure(status: int, data: Any, body: bytes) -> Attempt:
    """Reads an error that came in place of an answer. OpenRouter's own fields say more than its status."""
    error, said = mapping(mapping(data).get("error")), f"HTTP {status}: {excerpt(body)}"
    error_type = _error_type(error)
    if error_type:  # Some, such as `context_length_exceeded`, are other providers' codes.
        data = {"error": error | {"error_type": error_type}}
    plain = read_error(status, data, body)
    if verdict := _VERDICTS.get(error_type):
        return Attempt(Reply("", verdict), None if verdict == "cut_off" else plain.usage)
    upstream = _upstream_error(error)
    messages = (error.get("message"), mapping(upstream.get("error")).get("message"))
    if any(str(message).startswith(_SCHEMA_LIMIT) for message in messages):
        return Attempt(Fault("throttled", said, SCHEMA_WAIT_S))
    if isinstance(plain.result, Reply):
        return plain
    if upstream and isinstance((original := read_error(status, upstream, body)).result, Reply):
        return original
    if kind := _fault_kind(error):
        return replace(plain, result=Fault(kind, said))
    return plain


def _fault_kind(error: Json) -> str | None:
    """The kind of fault that OpenRouter's fields give, where the status would mislead. Otherwise None."""
    if mapping(error.get("metadata")).get("reason") == "in_flight_budget_exhausted":
        return "throttled"
    if _error_type(error) == "token_limit_exceeded":  # A cap that follows from the account's credit.
        return "quota"
    availability = mapping(error.get("availability"))
    if availability.get("retryable") is True and error.get("code") != 429:
        return "transient"
    return "model" if availability.get("code") == "model_not_found" else None


def _upstream_error(error: Json) -> Json:
    """The body that the provider itself answered with."""
    raw = mapping(error.get("metadata")).get("raw")
    if not isinstance(raw, str):
        return mapping(raw)
    return mapping(parsed(raw.encode(errors="replace"))) or {"error": {"message": raw}}


def serving_provider(data: Json) -> str | None:
    name = data.get("provider") or mapping(_error_in(data).get("metadata")).get("provider_name")
    return (one_line(name)[:100] or None) if isinstance(name, str) else None


def reported_cost(data: Json) -> float | None:
    """The reported cost in dollars. With the user's own key, `cost` is only a fee on top of the bill."""
    usage = mapping(data.get("usage"))
    parts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
    is_known = all(type(part) in (int, float) and 0 <= part < _IMPLAUSIBLE_USD for part in parts)
    return float(sum(parts)) if is_known else None


def _error_type(error: Json) -> str:
    """OpenRouter's `error_type`, from an error's metadata or, in a batch's line, from the error itself."""
    return str(mapping(error.get("metadata")).get("error_type") or error.get("error_type") or "")


def _error_in(data: Json) -> Json:
    return mapping(_choice(data).get("error") or data.get("error"))


def _choice(data: Json) -> Json:
    choices = data.get("choices")
    return mapping(choices[0]) if isinstance(choices, list) and choices else {}
