"""Hold a request's bytes against its record: address, model, messages, tools, schema and parameters.

It needs no LiteLLM. The same comparison runs before freezing, before each request leaves, and in `verify`.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from luckproof.endpoints.hosted import relay, vllm
from luckproof.endpoints.hosted.messages import HIDDEN_TOOL, offered_tools
from luckproof.endpoints.hosted.sent_request import (
    Difference,
    compare_turns,
    leaves,
    read_request,
    settings_of,
)
from luckproof.protocol.addresses import PRIVATE_ADDRESS
from luckproof.protocol.calls import Json

_STEERING = {
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "stop",
    "max_tokens",
    "logit_bias",
    "frequency_penalty",
    "presence_penalty",
}
RESHAPED = {"tools", "tool_choice", "response_format", "thinking", "reasoning", "thinking_config", "metadata"}
"""The parameters for which each provider has its own shape."""
_EFFORT = "reasoning_effort"
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_EFFORT_PLACES = ("reasoning", "thinking", "thinking_config", "output_config", "reasoning_config", "think")
_HARMLESS = {"stream": False, "usage": {"include": True}, "max_retries": 0}
_SCHEMA_PLACES = (
    "response_format.json_schema.schema",
    "response_format.json_schema",
    "response_format.schema",
    "text.format.schema",
    "output_format.schema",
    "output_config.format.schema",
    "output_config.textFormat.structure.jsonSchema.schema",
    "response_json_schema",
    "response_schema",
    "format",
)
_PARAMETERS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_OFTEN_DROPPED = ("additionalProperties", "strict", "$schema")
_KNOWN_ROUTES = (
    *("openai", "azure", "hosted_vllm", "anthropic", "gemini", "mistral", "deepseek", "xai", "groq"),
    *("openrouter", "ollama_chat", "deepinfra", "together_ai", "cerebras", "sambanova", "nvidia_nim"),
    *("lm_studio", "litellm_proxy"),
)
"""The routes on which LiteLLM's changes to a request are known, so nothing else may be in the bytes."""
_MODEL_IN_URL = re.compile(r".*/(?:models?|deployments)/(.+?)(?::[a-z][A-Za-z]+|/converse|/chat/completions)")


def is_known_route(model: str) -> bool:
    return model.split("/")[0] in _KNOWN_ROUTES


def differences(request: Json, sent: Json, api_base: str | None = None) -> list[Difference]:
    """How the bytes `sent` differ from the `request` of a journal's intent. `api_base` is as registered."""
    model, url, body = request["model"], unquote(sent["url"]), json.loads(sent["body"])
    problems = []
    if api_base and "[redacted]" not in url and urlsplit(url).hostname != urlsplit(api_base).hostname:
        problems.append(Difference("the address is not the registered one", "address"))
    if "relayed" in request:
        if body != relay.body_to_send(request):
            problems.append(Difference("they are not the program's request"))
        return problems
    # Each step takes what it has compared out of the settings. The rest must be the parameters.
    found, call = read_request(body), vllm.call_arguments(request)
    problems += _compare_model(model, model_named(found.settings.pop("model", None), url), url)
    problems += compare_turns(request, call.pop("messages"), found)
    if not vllm.carries(body, request):
        problems.append(Difference("it does not ask for its score or its bans"))
    if request.get("schema"):
        problems += _take_schema(request["schema"], found.settings)
    if tools := offered_tools(request):
        problems += _take_tools(tools, found.settings)
    return [*problems, *_compare_parameters(model, settings_of(call), found.settings)]


def model_named(in_body: object, url: str) -> str:
    in_url = _MODEL_IN_URL.fullmatch(url)
    return str(in_body or (in_url[1] if in_url else ""))


def _compare_model(registered: str, name: str, url: str) -> Iterator[Difference]:
    route, _, own_name = registered.partition("/")
    is_under_an_account = route == "fireworks_ai" and name.endswith(f"/{own_name}")
    if not name or "[redacted]" in name:
        is_hidden = url.startswith(PRIVATE_ADDRESS) or "[redacted]" in url
        if is_hidden or registered.rsplit("/", 1)[-1] not in url:
            yield Difference("the bytes do not name the model", "opaque" if is_hidden else "other")
    elif not (f"/{registered}".endswith(f"/{name}") or is_under_an_account):
        yield Difference(f"the model is {name!r:.80}", "model")


def _compare_parameters(model: str, registered: Json, sent: Json) -> Iterator[Difference]:
    added = {
        n: value for n, value in sent.items() if n not in registered and not _is_default(model, n, value)
    }
    translated = False
    for name, value in registered.items():
        in_own_form = Difference(f"`{name}` goes out in the provider's own form", "opaque", name)
        if name in sent:
            if sent[name] == value:
                continue
            translated |= name in RESHAPED
            if name in RESHAPED or (name == _EFFORT and isinstance(value, dict)):
                yield in_own_form
            else:
                yield Difference(f"`{name}` is {sent[name]!r:.60}, not {value!r:.60}", "changed", name)
        elif name == _EFFORT and value in _EFFORTS and (places := sorted(added.keys() & _EFFORT_PLACES)):
            words = [leaf for leaf in leaves([added.pop(place) for place in places]) if leaf in _EFFORTS]
            if not words:
                yield in_own_form
            elif set(words) != {value}:
                yield Difference(f"`{name}` is {words[0]!r}, not {value!r}", "effort", name)
        elif type(value) in (int, float) and value not in leaves(sent):  # No translation changes a number.
            yield Difference(f"`{name}` is missing", "other", name)
        elif added:
            translated = True
            yield in_own_form
        elif value not in ({}, []):
            yield Difference(f"`{name}` is missing", "missing", name)
    for name, value in added.items():
        text = f"`{name:.40}: {value!r:.60}` is added"
        if name in _STEERING:
            yield Difference(text, "added")
        elif not (translated or (name in _EFFORT_PLACES and registered.keys() & {_EFFORT, "thinking"})):
            yield Difference(text, "other" if is_known_route(model) else "opaque")


def _is_default(model: str, name: str, value: Any) -> bool:
    """Whether LiteLLM fills this in by itself, without changing what the provider would do."""
    if name == "max_tokens":  # Anthropic requires one.
        return "claude" in model or model.startswith("anthropic/")
    if name == "temperature":
        return "gemini" in model and value == 1
    if name == "additional_model_response_field_paths":  # Asks Bedrock for more counts of tokens.
        return True
    return value in ({}, []) or (name in _HARMLESS and _HARMLESS[name] == value)


def _take_schema(schema: Json, settings: Json) -> Iterator[Difference]:
    tools = _tools(settings.get("tools", []))
    if [tool["name"] for tool in tools] == [HIDDEN_TOOL] and HIDDEN_TOOL in str(settings.get("tool_choice")):
        del settings["tools"], settings["tool_choice"]
        yield from _compare_schemas(schema, tools[0]["parameters"], "the schema")
        return
    settings.pop("response_mime_type", None)
    for first, *rest in (place.split(".") for place in _SCHEMA_PLACES):
        found = settings.get(first)
        for key in rest:
            found = found.get(key) if isinstance(found, dict) else None
        if found and found != "json":
            # The same setting may hold the reasoning effort.
            if effort := settings.pop(first).get("effort"):
                settings[first] = {"effort": effort}
            yield from _compare_schemas(
                schema, json.loads(found) if isinstance(found, str) else found, "the schema"
            )
            return
    yield Difference("the schema is missing")


def _take_tools(offered: list[Json], settings: Json) -> Iterator[Difference]:
    sent = _tools(settings.pop("tools", []))
    if [tool["name"] for tool in sent] != [tool["name"] for tool in offered]:
        yield Difference("the tools are not the recorded ones")
        return
    for tool, found in zip(offered, sent, strict=True):
        # Bedrock wants a description, so LiteLLM repeats the name where there is none.
        if (found["description"] or tool["name"]) != (tool.get("description") or tool["name"]):
            yield Difference(f"the description of the tool `{tool['name']}` differs")
        yield from _compare_schemas(tool.get("parameters") or {}, found["parameters"], "a tool's schema")


def _tools(entries: list[Json]) -> list[Json]:
    tools = []
    for entry in entries:
        single = entry.get("function", entry.get("toolSpec", entry))
        for tool in entry.get("function_declarations") or [single]:
            schema: Json = next((tool[key] for key in _PARAMETERS if tool.get(key)), {})
            fields = {"name": tool.get("name"), "description": tool.get("description")}
            tools.append({**fields, "parameters": schema.get("json", schema)})
    return tools


def _compare_schemas(asked: Json, sent: Json, what: str) -> Iterator[Difference]:
    """Yields how a sent schema differs. LiteLLM may rewrite keywords, but never fields or their options."""
    if _essence(asked) == _essence(sent):
        return
    ours, theirs = asked.get("properties") or {}, sent.get("properties") or {}
    if ours.keys() != theirs.keys() or any(_other_options(ours[name], theirs[name]) for name in ours):
        yield Difference(f"{what} is not the recorded one")
    elif ours:
        yield Difference(f"{what} is rewritten for the provider", "opaque")


def _other_options(asked: Any, sent: Any) -> bool:
    listed = all(isinstance(field, dict) and "enum" in field for field in (asked, sent))
    return listed and list(filter(None, asked["enum"])) != list(filter(None, sent["enum"]))


def _essence(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _essence(value) for key, value in schema.items() if key not in _OFTEN_DROPPED}
    return list(map(_essence, schema)) if isinstance(schema, list) else schema
