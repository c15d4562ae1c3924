"""LiteLLM as a translator. It builds each provider's request, but never holds a connection.

Every HTTP client inside it gets a transport that hands the request back to us. So it cannot retry
unseen, and its logging and cost lookups, which take most of its time, never run.

Importing it costs more than all the rest of a small run, so its answers are kept in the user's cache folder.
"""

import copy
import gc
import json
import os
import re
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from luckproof.endpoints.hosted.messages import with_whole_thinking
from luckproof.protocol.calls import Json
from luckproof.protocol.files import sha256_file, write_atomically
from luckproof.protocol.materials import sha256_text

if TYPE_CHECKING:
    import httpx

SECRET_HEADER = re.compile("authorization|key|token")
_CONNECTION_HEADERS = ("host", "content-length", "accept-encoding", "connection")
_OUR_VARIABLES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER": "True",
}
"""Variables that keep LiteLLM from reading .env, and from downloading a model map that changes mid-run."""
_PASSING_VARIABLES = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "TIKTOKEN_CACHE_DIR")
"""Variables that the cache ignores: a shell keeps setting them anew, and LiteLLM's import sets the last."""
_MOST_ENVIRONMENTS = 32
_LITELLMS_VARIABLE = re.compile("LITELLM_|LLM_HTTP_HANDLER")
_AS_THE_USER_SET_THEM = {name: value for name, value in os.environ.items() if _LITELLMS_VARIABLE.search(name)}


@dataclass(frozen=True)
class Wire:
    url: str
    headers: dict[str, str]
    body: bytes


class TranslationError(Exception):
    pass


class _Captured(BaseException):
    """Carries a request out of LiteLLM. It is no Exception, so it passes the handlers and retries there."""

    def __init__(self, request: "httpx.Request") -> None:
        self.request = request


canned_answer: ContextVar[bytes | None] = ContextVar("answer", default=None)
"""While it is set, LiteLLM gets this as the provider's answer. Reader 1 had it read some formats."""


def _offline_client(*_: object, **__: object) -> "httpx.AsyncClient":
    import httpx

    def hand_back(request: httpx.Request) -> httpx.Response:
        if (body := canned_answer.get()) is None:
            raise _Captured(request)
        return httpx.Response(200, content=body, headers={"content-type": "application/json"})

    return httpx.AsyncClient(transport=httpx.MockTransport(hand_back))


@cache
def library() -> Any:
    os.environ.update(_OUR_VARIABLES)
    warnings.filterwarnings("ignore", module="pydantic")  # About LiteLLM's own types, on every start.
    # A call that is interrupted inside LiteLLM leaves one of its coroutines behind.
    warnings.filterwarnings("ignore", "coroutine 'BaseLLMHTTPHandler.* was never awaited")
    gc.disable()  # It makes very many objects, which all live for ever.
    try:
        import litellm
    finally:
        gc.freeze()
        gc.enable()
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
    from litellm.llms.ollama.common_utils import OllamaModelInfo

    litellm.suppress_debug_info = True
    litellm.aclient_session = _offline_client()
    AsyncHTTPHandler.create_client = _offline_client
    # Otherwise it asks an Ollama server about the model, at times at the default address and not the user's.
    OllamaModelInfo._is_static_ollama_model = lambda *_: True
    return litellm


def users_environment() -> dict[str, str]:
    """The variables for a user's own code, without what `library` has set."""
    others = {name: value for name, value in os.environ.items() if not _LITELLMS_VARIABLE.search(name)}
    return others | _AS_THE_USER_SET_THEM


def kept_answer(question: str) -> Any:
    """What this LiteLLM has answered before, with the very same environment variables. None if nothing."""
    with suppress(OSError, ValueError):
        return json.loads(_file_for(question).read_bytes())
    return None


def keep_answer(question: str, answer: Any) -> None:
    """Keeps an answer in the cache, under the question's hash. It must hold nothing private."""
    file = _file_for(question)
    with suppress(OSError):  # It only saves time.
        environments = file.parents[1]
        environments.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, json.dumps(answer), durable=False)
        for old in sorted(environments.iterdir(), key=os.path.getmtime)[:-_MOST_ENVIRONMENTS]:
            shutil.rmtree(old)


def remembered(question: str, ask: Callable[[Any], Any]) -> Any:
    """The kept answer to a question. If there is none, `ask` gets it from LiteLLM, and it is kept."""
    answer = kept_answer(question)
    if answer is None:
        answer = ask(library())
        keep_answer(question, answer)
    return answer


def _file_for(question: str) -> Path:
    """The cache's file for a question. It depends on the whole environment, of which LiteLLM reads much."""
    variables = sorted(v for v in (os.environ | _OUR_VARIABLES).items() if v[0] not in _PASSING_VARIABLES)
    setting = ascii([_versions(), variables])
    folder = user_cache_path("luckproof") / "translations-1" / sha256_text(setting)[:16]
    return folder / sha256_text(ascii([setting, question]))


@cache
def _versions() -> list[str]:
    return [metadata.version("litellm"), *map(sha256_file, sorted(Path(__file__).parent.glob("*.py")))]


async def to_wire(arguments: Json) -> Wire:
    """The HTTP request that `litellm.acompletion(**arguments)` would send."""
    try:
        # A copy, since LiteLLM edits tools and schemas in place.
        await library().acompletion(**copy.deepcopy(arguments), max_retries=0)
    except _Captured as captured:
        # Its traceback holds LiteLLM's frames in a cycle, which only a full collection would free.
        captured.__traceback__ = None
        request = captured.request
        headers = {name: value for name, value in request.headers.items() if name not in _CONNECTION_HEADERS}
        return Wire(str(request.url), headers, with_whole_thinking(request.content, arguments["messages"]))
    except Exception as error:  # LiteLLM's errors share no base class.
        raise TranslationError(" ".join(str(error).split())[:400]) from None
    raise TranslationError("LiteLLM would answer it without a request that can be recorded")
