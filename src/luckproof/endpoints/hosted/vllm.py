"""Scoring and bans in vLLM's extension of the OpenAI format: what to send, and how to read the score.

The reading is part of the reader, which `verify` runs again on the stored bytes.
"""

import math
import re
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.hosted.messages import messages_to_send
from luckproof.protocol.calls import Json, Reply, assistant

_SCORING = {
    "prompt_logprobs": 1,
    "continue_final_message": True,
    "add_generation_prompt": False,
    # The one token that it writes shows whether greedy decoding would end the turn there.
    "max_tokens": 1,
    "temperature": 0,
}
_NOT_WHEN_SCORING = ("max_completion_tokens", "min_tokens", "stop", "echo")
_CLAMPED = -9999
"""What vLLM writes for minus infinity."""


def call_arguments(request: Json) -> Json:
    """The messages and parameters to send, for a request as the journal stores it."""
    scored = [assistant(request["continuation"])] if request.get("continuation") else []
    return {"messages": messages_to_send(request) + scored, **sampling_arguments(request)}


def sampling_arguments(request: Json) -> Json:
    params: Json = request["params"]
    if request.get("continuation"):
        return {name: value for name, value in params.items() if name not in _NOT_WHEN_SCORING} | _SCORING
    if banned := request.get("banned"):
        return params | {"bad_words": [*params.get("bad_words", []), *banned]}
    return params


def carries(body: Json, request: Json) -> bool:
    """Whether a request's body asks for the score and the bans that the journal's request names."""
    if continuation := request.get("continuation"):
        asked = all(body.get(name) == value for name, value in _SCORING.items())
        return asked and body["messages"][-1] == assistant(continuation)
    return all(text in body.get("bad_words", []) for text in request.get("banned", []))


def read_score(data: Json, continuation: str) -> Reply | Fault:
    if not data.get("prompt_logprobs"):
        return Fault("score", "the reply has no prompt_logprobs")
    try:
        # Each position lists the likeliest token, and also the prompt's if that is another.
        tokens = [max(found.values(), key=itemgetter("rank")) for found in data["prompt_logprobs"][1:]]
        count = _own_tokens([token["decoded_token"] for token in tokens], continuation)
        if not count:
            return Fault("score", "the tokens under prompt_logprobs do not end with the text to be scored")
        values = [token["logprob"] for token in tokens[-count:]]
        for value in values:
            if type(value) not in (int, float) or not _CLAMPED < value <= 0:
                return Fault("score", f"a log-probability of {value!r:.30}")
        greedy = all(token["rank"] == 1 for token in tokens[-count:]) and _ends_turn(data["choices"][0])
    except (AttributeError, KeyError, TypeError, IndexError, ValueError):
        return Fault("score", "the reply's prompt_logprobs are not in vLLM's format")
    return Reply(logprob=math.fsum(values), tokens=count, greedy=greedy)


def _own_tokens(texts: list[str], continuation: str) -> int:
    """How many of the last tokens spell the continuation. Zero if none do."""
    # A server that closed the turn, where it was asked to leave it open, ends on a blank token.
    if not texts[-1] or (texts[-1].isspace() and not continuation[-1].isspace()):
        return 0
    if count := _walk_back(texts, continuation, lambda text: text):
        # A character that takes several tokens is credited to the last, and the others are empty.
        while not continuation[0].isascii() and texts[-count - 1] == "":
            count += 1
        return count
    # Tokens are decoded one by one, which on some versions loses spaces and breaks other characters.
    return _walk_back(texts, _plain(continuation), _plain) if _plain(continuation[0]) else 0


def _walk_back(texts: list[str], wanted: str, read: Callable[[str], str]) -> int:
    spelled = ""
    for count, text in enumerate(reversed(texts), 1):
        spelled = read(text) + spelled
        if len(spelled) >= len(wanted):
            return count if spelled in (wanted, f" {wanted}") else 0
    return 0


def _plain(text: str) -> str:
    """Only the visible ASCII characters."""
    return re.sub("[^!-~]", "", text)


def _ends_turn(choice: Any) -> bool:
    """Whether the one token written ends the turn. Some versions then say `length`, but give no text."""
    written = (choice["message"].get(part) for part in ("content", "reasoning", "reasoning_content"))
    return choice.get("finish_reason") == "stop" or not any(written)
