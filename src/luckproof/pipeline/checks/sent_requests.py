"""Does what a protocol registers reach the wire exactly? LiteLLM drops and rewrites things in silence."""

import json
from typing import Any
from urllib.parse import unquote, urlsplit

from luckproof.endpoints.hosted.access import PLACEHOLDER_KEY
from luckproof.endpoints.hosted.comparison import differences
from luckproof.endpoints.hosted.messages import structured_arguments
from luckproof.endpoints.hosted.sent_request import leaves, read_request
from luckproof.endpoints.hosted.stencil import Translator
from luckproof.endpoints.hosted.translate import TranslationError, Wire, remembered
from luckproof.endpoints.hosted.vllm import call_arguments
from luckproof.errors import InputError, WayOut, place_under
from luckproof.protocol.calls import Json, Request, user
from luckproof.protocol.protocols import Endpoint

# These would change who answers, how often, or in what shape.
_RESERVED = (
    "model messages n stream api_base base_url headers extra_headers client max_retries num_retries "
    "fallbacks mock_response drop_params additional_drop_params custom_llm_provider caching timeout"
)
_OPENAI_ROUTES = ("openai", "text-completion-openai")
_STAND_IN_BASE = "http://127.0.0.1:9/v1"
_BETTER_ROUTES = {
    "ollama": "ollama_chat/",
    "bedrock": "bedrock/converse/",
    "text-completion-openai": "openai/",
}
_UNTRUE = "so the record would be untrue."


async def check_sent_parameters(endpoint: Endpoint, stage: str, where: str) -> None:
    params = endpoint.params_in(stage)
    if reserved := params.keys() & _RESERVED.split():
        raise InputError(
            "luckproof sets this itself.", place_under(where, "params", min(reserved)), "Remove it."
        )
    base, at_model = _base(endpoint), place_under(where, "model")
    try:
        provider = remembered(
            f"provider of {endpoint.model} at {base}",
            lambda litellm: litellm.get_llm_provider(endpoint.model, api_base=base)[1],
        )
    except Exception:  # LiteLLM's errors share no base class.
        way_out = (
            "Start it with one, as in openai/NAME, or with hosted_vllm/ for an OpenAI-compatible server, "
            "local/ or simulated/."
        )
        raise InputError(f"LiteLLM knows no provider for `{endpoint.model}`.", at_model, way_out) from None

    async def wire(chosen: Json) -> tuple[str, Any]:
        request = await trial_wire(endpoint, {"messages": [user("?")], **chosen})
        return unquote(request.url), json.loads(request.body)

    try:
        url, body = await wire(params)
    except TranslationError as error:
        cause = f"LiteLLM refuses them for {endpoint.model}: {_refusal_of(error)}"
        raise InputError(cause, place_under(where, "params")) from None
    # LiteLLM's fallback for a self-hosted route that has no address.
    if not base and urlsplit(url).hostname == "api.openai.com" and provider not in _OPENAI_ROUTES:
        cause = f"{endpoint.model} has no address, and LiteLLM would send its prompts to OpenAI."
        raise InputError(cause, at_model, WayOut.ADD_ADDRESS)
    name = endpoint.model.rsplit("/", 1)[-1]
    if name not in url and not str(body.get("model", "")).endswith(name):
        sent = body.get("model") or url.partition("?")[0]
        raise InputError(f"LiteLLM would ask for `{sent}` instead.", at_model, "Name that model itself.")
    for name, value in params.items():
        try:
            _, without = await wire({other: item for other, item in params.items() if other != name})
        except TranslationError:
            without = None
        if not _arrives(name, value, body, without):
            cause = f"LiteLLM would drop or change `{name}: {value}` for {endpoint.model}, {_UNTRUE}"
            raise InputError(cause, place_under(where, "params", name), "Correct or remove it.")


async def trial_wire(endpoint: Endpoint, call: Json) -> Wire:
    """A request that is never sent, built without the real key or a private address."""
    return await Translator().translate(
        {"model": endpoint.model, "api_key": PLACEHOLDER_KEY, **call, "api_base": _base(endpoint)}
    )


def _refusal_of(error: TranslationError) -> str:
    """LiteLLM's refusal, without its advice to drop the parameter."""
    return str(error).split("To drop")[0].split("If you want")[0].strip()


def _base(endpoint: Endpoint) -> str | None:
    return endpoint.api_base or (_STAND_IN_BASE if endpoint.api_base_env else None)


def _arrives(name: str, value: Any, body: Json, without: Json | None) -> bool:
    if name in body and isinstance(value, int | float):
        return bool(body[name] == value)
    if body == without:
        return name in body and bool(body[name] == value)
    # A word such as `reasoning_effort: low` may be translated. A number must arrive as it is.
    return not isinstance(value, int | float) or isinstance(value, bool) or value in list(leaves(body))


async def check_exact_request(endpoint: Endpoint, stage: str, request: Request, where: str) -> list[str]:
    """Refuses a request that would not go out as recorded. Returns the parts that `verify` cannot check."""
    asked = endpoint.full_request(stage, request)
    structure = structured_arguments(asked)
    at_model = place_under(where, "model")
    if twice := structure.keys() & asked["params"].keys():
        at_parameter = place_under(where, "params", min(twice))
        raise InputError(f"the stage `{stage}` sets this itself.", at_parameter, "Remove it.")
    try:
        wire = await trial_wire(endpoint, call_arguments(asked) | structure)
    except TranslationError as error:
        cause = f"LiteLLM cannot send the requests of the stage `{stage}` to {endpoint.model}:"
        raise InputError(
            f"{cause} {_refusal_of(error)}", at_model, "Choose another model or route."
        ) from None
    if read_request(json.loads(wire.body)).turns is None:
        route = _BETTER_ROUTES.get(endpoint.model.split("/")[0])
        raise InputError(
            f"{endpoint.model} would not get the messages as they are recorded, or would answer in a format "
            "that luckproof cannot read.",
            at_model,
            f"Reach the model through {route or 'hosted_vllm/ and an OpenAI-compatible address'}.",
        )
    found = differences(asked, {"url": wire.url.partition("?")[0], "body": wire.body.decode()})
    if untrue := next((difference for difference in found if not difference.is_opaque), None):
        keys = ("params", str(untrue.parameter)) if untrue.parameter in asked["params"] else ("model",)
        raise InputError(
            f"in what LiteLLM would send to {endpoint.model} in the stage `{stage}`, {untrue.text}, "
            f"{_UNTRUE}",
            place_under(where, *keys),
            "Register what is sent, or choose another route.",
        )
    return [difference.text for difference in found]
