"""What release 1 let LiteLLM change in a request. Later releases refuse to send any of it."""

import json
from urllib.parse import unquote

from luckproof.endpoints.hosted import vllm
from luckproof.endpoints.hosted.comparison import RESHAPED, is_known_route, model_named
from luckproof.endpoints.hosted.messages import has_tool_turns
from luckproof.endpoints.hosted.sent_request import Difference, leaves, read_request, settings_of
from luckproof.protocol.calls import Json

_SENT_AS_WRITTEN = ("openai", "azure", "hosted_vllm")


def lets_pass(difference: Difference, request: Json, sent: Json) -> bool:
    """Whether LiteLLM may have made this change. On a route that is not known, it may have made most."""
    model, url, name = request["model"], unquote(sent["url"]), difference.parameter
    settings, is_known = read_request(json.loads(sent["body"])).settings, is_known_route(model)
    match difference.kind:
        case "opaque" | "effort":
            return True
        case "address" | "added":
            return not is_known
        case "model":  # It only looked for the last part of the name.
            last = model.rsplit("/", 1)[-1]
            return not is_known and (model_named(settings.get("model"), url).endswith(last) or last in url)
        case "messages":
            return not has_tool_turns(request["messages"]) and not _keeps_messages(request, url)
        case "missing":
            return not is_known or name in {"reasoning_effort", *RESHAPED}
        case "changed":
            value = settings_of(vllm.call_arguments(request))[name]
            if type(value) in (int, float):  # It made sure that a number was somewhere in the request.
                return not is_known and value in leaves(settings)
            return model.split("/")[0] not in _SENT_AS_WRITTEN
    return False


def _keeps_messages(request: Json, url: str) -> bool:
    """Where a model lacks one of these abilities, LiteLLM asks for it in a message of its own."""
    route = request["model"].split("/")[0]
    prompted = {"response_format", "tools", "functions"}
    if route == "mistral":
        prompted |= {"reasoning_effort", "thinking"}
    is_known = is_known_route(request["model"]) or url.endswith(("/converse", "/v2/chat"))
    return is_known and (route in _SENT_AS_WRITTEN or not prompted & request["params"].keys())
