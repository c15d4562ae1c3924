"""Providers' errors. A few are the verdict on one prompt, and so a reply. All the others are faults.

The status, code and type decide. Where a provider gives no code, the opening words of its own `message`
do: they come before anything that it quotes. Nothing else in a body is read, since a proxy or the model may
have written it.
"""

import re
from typing import Any, NamedTuple

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.hosted.server_text import encodable, excerpt, mapping
from luckproof.protocol.calls import Json, Reply
from luckproof.protocol.network import PROXY_LOGIN

_FILTERED_CODES = {"content_filter", "content_policy_violation", "data_inspection_failed", "bio_policy"}
_MALFORMED_CODES = {
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
    "invalid_tool_generation",
}
_CONTEXT_CODES = {
    "context_length_exceeded",
    "too_many_tokens",
    "too_many_prompt_tokens",
    "exceed_context_size_error",
}
_QUOTA_CODES = {
    "insufficient_quota",
    "billing_hard_limit_reached",
    "billing_error",
    "billing_not_active",
    "blocked_api_access",
    "exceeded_current_quota_error",
}
_KEY_CODES = {"invalid_api_key", "api_key_invalid", "authentication_error"}
_MODEL_CODES = {"model_not_found", "invalid_model", "unknown_model", "model_decommissioned"}
_TRY_AGAIN = (408, 409, 424, 425, 498, 499)
GATEWAY_TIMEOUTS = (504, 524)
"""The statuses of a gateway's timeout, behind which the model may have gone on working."""

_FILTERED = re.compile(
    r"content exists risk|output blocked by content filtering"
    r"|invalid prompt: (your prompt was flagged|we've limited)"
)
_BROKEN_CALL = {
    424: "model produced invalid sequence as part of tooluse",
    500: "error parsing tool call: raw=",
}
"""Bedrock and Ollama report a model's broken tool call with the status of an outage."""
_LIMIT_REACHED = re.compile(r"[a-z ,]{0,60}max_tokens (or model output limit )?was reached")
_CONTEXT = re.compile(
    r"(this|the)( \w+'s)? maximum (context|prompt) length|(prompt|input)( is)? too long|input tokens exceeded"
    r"|(the|an) input token count [\w ()]{0,20}exceeds|prompt contains \d+ tokens"
    r"|input length and `max_tokens` exceed|'max_tokens' or 'max_completion_tokens' is too large"
)
_CONTEXT_SIZE = re.compile(r"maximum context length (?:of this model )?is (\d{1,12})")
_PROMPT_SIZE = re.compile(r"(\d{1,12}) (?:in the messages|of text input|input tokens)|resulted in (\d{1,12})")
_OUTPUT_LIMIT = re.compile(r"max[_ ](new_|output_)?tokens|completion|output")
_QUOTA = re.compile(r"[\w ]{0,40}(credit balance|prepayment credits|usage limits|spending (limit|cap))")
_NO_CREDIT = re.compile(r"your .{0,80}(used all available credits|doesn't have any credits)")
_KEY = re.compile(r"(incorrect|invalid) api key|api key (not valid|expired)|the security token")
_MODEL = re.compile(
    r"the provided model identifier is invalid|(invalid|unknown) model|model not (found|exist)"
)


class _Error(NamedTuple):
    fields: Json
    codes: set[str]
    message: str
    """The provider's message, in lower case."""
    per_day: bool
    """Whether Google names a daily quota as the one that ran out."""


def read_error(status: int, data: Any, body: bytes) -> Attempt:
    """Reads an error response, which can have status 200. `data` is the body as JSON, or None."""
    error, said = _parse(data), f"HTTP {status}: {excerpt(body)}"
    maybe_billed = status < 300 or status in GATEWAY_TIMEOUTS
    if status < 300 and type(code := error.fields.get("code")) is int and 400 <= code < 600:
        status = code
    fault = Fault("network", PROXY_LOGIN) if status == 407 else Fault(_kind(status, error), said)
    result = _about_the_prompt(status, error, said) or fault
    written = isinstance(result, Reply) and result.status in ("malformed", "cut_off")
    return Attempt(result, None if maybe_billed or written else (0, 0))


def _parse(data: Any) -> _Error:
    outer = mapping(data[0] if isinstance(data, list) and data else data)
    fields = mapping(outer.get("error")) or outer
    details = list(map(mapping, _items(fields.get("details"))))
    codes = [fields.get(key) for key in ("code", "type", "error_type")] + [d.get("reason") for d in details]
    messages = (fields.get(key) for key in ("message", "error", "detail"))
    message = next((text for text in messages if isinstance(text, str)), "")[:1000].lower()
    quotas = (mapping(v).get("quotaId") for detail in details for v in _items(detail.get("violations")))
    return _Error(
        fields,
        {code.lower() for code in codes if isinstance(code, str)},
        message.removeprefix("the model returned the following errors: "),  # Bedrock
        any(isinstance(quota, str) and "PerDay" in quota for quota in quotas),
    )


def _about_the_prompt(status: int, error: _Error, said: str) -> Reply | Fault | None:
    if status == 403:  # It can mean the whole account, so only these two count.
        by_xai = "code" in error.fields and re.search(r"failed check: safety_check_type_\w+\Z", error.message)
        by_openrouter = mapping(error.fields.get("metadata")).keys() >= {"reasons", "flagged_input"}
        return Reply("", "filtered") if by_xai or by_openrouter else None
    if status in _BROKEN_CALL and error.message.startswith(_BROKEN_CALL[status]):
        return Reply("", "malformed")
    if status not in (200, 400, 413, 422):
        return None
    if error.codes & _MALFORMED_CODES:
        written = error.fields.get("failed_generation")
        return Reply(encodable(written) if isinstance(written, str) else "", "malformed")
    if error.codes & _FILTERED_CODES or _FILTERED.match(error.message):
        return Reply("", "filtered")
    if _LIMIT_REACHED.match(error.message):
        return Reply("", "cut_off")
    if error.codes & _CONTEXT_CODES or _CONTEXT.match(error.message):
        if _prompt_alone_is_too_long(error.message):
            return Reply("", "too_long")
        return Fault("request", f"the model's context cannot hold `max_tokens` beside the prompt. {said}")
    return None


def _prompt_alone_is_too_long(message: str) -> bool:
    context, prompt = _CONTEXT_SIZE.search(message), _PROMPT_SIZE.search(message)
    if context and prompt:
        return int(prompt[1] or prompt[2]) >= int(context[1])
    return not _OUTPUT_LIMIT.search(message)


def _kind(status: int, error: _Error) -> str:
    if status >= 500 or status in _TRY_AGAIN:
        return "transient"
    no_credit = _QUOTA.match(error.message) or _NO_CREDIT.match(error.message)
    if status == 402 or error.codes & _QUOTA_CODES or error.per_day or no_credit:
        return "quota"
    if status == 429 or ("rate_limit_exceeded" in error.codes and status < 300):
        return "throttled"
    if status == 401 or error.codes & _KEY_CODES or _KEY.match(error.message):
        return "key"
    if status == 404 or 300 <= status < 400 or error.codes & _MODEL_CODES or _MODEL.match(error.message):
        return "model"
    if status == 403:
        return "blocked"
    return "transient" if status < 300 else "request"


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
