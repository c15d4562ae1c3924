"""A program's own request, passed on to a server that speaks its format.

What is sent follows from the request in the journal alone, so `verify` can make it again.
"""

import re
from typing import Any, NamedTuple

from luckproof.protocol.calls import Json

CHAT, RESPONSES, MESSAGES = "chat", "responses", "messages"
_SHARED = "tools tool_choice temperature top_p metadata "


class Format(NamedTuple):
    path: str
    title: str
    routes: tuple[str, ...]
    """The routes whose servers speak this format."""
    turns: str
    """The field that holds the conversation."""
    limit: str
    """The field that limits a reply's tokens."""
    fields: frozenset[str]
    """The fields that are passed on. Any other could choose another model, or run up an unseen bill."""


FORMATS = {
    CHAT: Format(
        "/chat/completions",
        "Chat Completions",
        ("openai", "hosted_vllm", "openrouter"),
        "messages",
        "max_tokens",
        frozenset(
            f"{_SHARED}messages parallel_tool_calls response_format stop seed reasoning reasoning_effort "
            "verbosity frequency_penalty presence_penalty prompt_cache_key".split()
        ),
    ),
    RESPONSES: Format(
        "/responses",
        "Responses",
        ("openai", "hosted_vllm", "openrouter", "xai", "groq"),
        "input",
        "max_output_tokens",
        frozenset(
            f"{_SHARED}input instructions parallel_tool_calls text reasoning include store truncation "
            "previous_response_id prompt_cache_key".split()
        ),
    ),
    MESSAGES: Format(
        "/messages",
        "Messages",
        ("anthropic", "hosted_vllm", "openrouter"),
        "messages",
        "max_tokens",
        frozenset(
            f"{_SHARED}messages system stop_sequences top_k thinking output_config cache_control".split()
        ),
    ),
}
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OWN_TOOLS = re.compile(r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor|memory)_\d+")
"""The types of tool that a program runs itself. A provider's tool would reach the web from the sandbox."""
_OPENAIS_OWN = re.compile(r"openai/(responses/)?(gpt-(?!oss)|o\d)")
_PATH = re.compile(r"/(chat/completions|responses|messages)(?=\?|\Z)")


def speaks(model: str, format_: str) -> bool:
    is_translated = format_ == CHAT and model.startswith("openai/responses/")
    return model.split("/")[0] in FORMATS[format_].routes and not is_translated


def accepted(body: Json, format_: str) -> Json:
    """The `relayed` part of a request: what is passed on, and the names of what is not."""
    kept = {name: value for name, value in body.items() if name in FORMATS[format_].fields or name in LIMITS}
    dropped = sorted(body.keys() - kept.keys() - {"model", "stream", "stream_options"})
    if tools := kept.pop("tools", None):
        kinds = [str(tool.get("type") or "custom") for tool in tools]
        dropped += [f"tools.{kind}" for kind in kinds if not _OWN_TOOLS.fullmatch(kind)]
        if passed := [tool for tool, kind in zip(tools, kinds, strict=True) if _OWN_TOOLS.fullmatch(kind)]:
            kept["tools"] = passed
    # The conversation goes last. A request then starts as the one before did, which is cheapest to journal.
    turns = FORMATS[format_].turns
    kept[turns] = kept.pop(turns)
    return {"format": format_, "body": kept, **({"dropped": dropped} if dropped else {})}


def body_to_send(request: Json) -> Json:
    """The program's body under the registered model and parameters. Of two token limits, the lower holds."""
    model, format_, given = request["model"], request["relayed"]["format"], request["relayed"]["body"]
    params = dict(request["params"])
    params |= params.pop("extra_body", {})
    if format_ == RESPONSES and "reasoning_effort" in params:
        params["reasoning"] = {**(given.get("reasoning") or {}), "effort": params.pop("reasoning_effort")}
    if format_ == MESSAGES and "stop" in params:
        stop = params.pop("stop")
        params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    body = {name: value for name, value in (given | params).items() if name not in LIMITS}
    if limits := [one[name] for one in (given, params) for name in LIMITS if type(one.get(name)) is int]:
        is_renamed = format_ == CHAT and _OPENAIS_OWN.match(model)
        body["max_completion_tokens" if is_renamed else FORMATS[format_].limit] = min(limits)
    return {"model": model.split("/", 1)[1].removeprefix("responses/"), **body}


def limit_in(body: Json) -> Any:
    """A request's limit on the tokens of its reply, under whichever name. None if it has none."""
    return next(filter(None, map(body.get, LIMITS)), None)


def url_of(usual_url: str, format_: str) -> str:
    """The endpoint's address for a format, made from the one at which it takes any other call."""
    return _PATH.sub(FORMATS[format_].path, usual_url)
