"""Where Claude is asked to cache a prompt. It caches nothing unasked, and an unread write is a loss.

A mark changes the price and not the prompt: it goes on a whole message, which is never split for it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from luckproof.endpoints.prices import CACHE_WRITE_SHARE, listing
from luckproof.protocol.calls import Json, Key, Request
from luckproof.protocol.protocols import Endpoint

CHARACTERS_PER_TOKEN = 4
USUAL_LEAST_TOKENS = 1024
"""The shortest prefix that Claude usually caches. A mark on a shorter one is ignored at no cost."""
_LAST = -1
_SURE_READ_SHARE = 0.5
"""The cautious price of a cache read in planning, so that a mark still pays where many reads miss."""


@dataclass(frozen=True)
class Caching:
    message: int | None = None
    """The index of the message to mark."""
    read: float = 0
    written: float = 0
    """`read` and `written` are the shares of a stage's input tokens that come from and go to the cache."""

    def input_share(self, read_share: float) -> float:
        return 1 + self.read * (read_share - 1) + self.written * (CACHE_WRITE_SHARE - 1)

    def marked(self, messages: list[Json]) -> list[Json]:
        if self.message is None or self.message >= len(messages):
            return messages
        place = self.message % len(messages)
        if not (messages[place]["content"] or "").strip():  # Claude refuses a mark on no text.
            return messages
        mark = {"cache_control": {"type": "ephemeral"}}
        return [message | mark if index == place else message for index, message in enumerate(messages)]


class _Prefix(NamedTuple):
    world: int
    hash: int
    tokens: float


def can_cache(endpoint: Endpoint, stage: str) -> bool:
    is_claude = endpoint.model.startswith(("anthropic/claude", "openrouter/anthropic/claude"))
    return is_claude and "cache_control" not in json.dumps(endpoint.params_in(stage))


def plan_caching(endpoint: Endpoint, sample: Mapping[Key, Request], calls: int, at_once: int) -> Caching:
    """The cheapest of no mark, one after the turns that all calls share, and one on each call's last turn.

    `sample` holds a stage's requests in some worlds, and `calls` counts those in all.
    """
    least = listing(endpoint).get("prompt_cache_min_tokens", USUAL_LEAST_TOKENS)
    prompts = [_prefixes(key, request) for key, request in sample.items() if not request.runs_a_program]
    if not (total := sum(prompt[-1].tokens for prompt in prompts)):
        return Caching()
    plans = [Caching()]
    shared = [same[0] for same in zip(*prompts, strict=False) if len({prefix.hash for prefix in same}) == 1]
    if shared and shared[-1].tokens >= least:
        # The calls that start together all write, since none can read before the first has an answer.
        share, writing = shared[-1].tokens * len(prompts) / total, min(1, at_once / calls)
        plans.append(Caching(len(shared) - 1, share * (1 - writing), share * writing))
    # A call reads the longest of its prefixes that was another call's whole prompt in the same world.
    long = [prompt for prompt in prompts if prompt[-1].tokens >= least]
    cached = {prompt[-1] for prompt in long}
    read = sum(max((p.tokens for p in prompt[:-1] if p in cached), default=0) for prompt in long)
    written = sum(prompt[-1].tokens for prompt in long) - read
    plans.append(Caching(_LAST, read / total, written / total))
    return min(plans, key=lambda plan: plan.input_share(_SURE_READ_SHARE))


def _prefixes(key: Key, request: Request) -> list[_Prefix]:
    """The prompt up to each of its messages. Tools and schema are part of it."""
    offered = json.dumps([request.tools or request.past_tools, request.schema])
    hashed, size, prefixes = hash(offered), len(offered), []
    for message in request.messages:
        hashed, size = hash((hashed, repr(message))), size + len(message["content"])
        prefixes.append(_Prefix(key.world, hashed, size / CHARACTERS_PER_TOKEN))
    return prefixes
