"""What tokens cost: live, in batches, in a tier and from a cache. An unknown price is None, not zero."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from luckproof.endpoints.hosted.server_text import mapping, parsed
from luckproof.endpoints.pins import pinned
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings

ASSUMED_OUTPUT_LIMIT = 131_072
"""A reply's most tokens, where neither `max_tokens` nor a list says how long it can be."""
USUAL_BATCH_SHARE = 0.5
CACHE_WRITE_SHARE = 1.25
"""A cache write's cost, as a share of the input price. One kept for an hour costs twice that price."""
_CLAUDE_CACHE_READ_SHARE = 0.1
SHIPPED_ON = "December 2026"


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens, and the shares of that which other ways of calling cost."""

    input: float
    output: float
    batch_share: float = USUAL_BATCH_SHARE
    """A batch's cost as a share of the live price: 1 where batches save nothing, or there are none."""
    cache_read_share: float = 1
    writes_unasked: bool = False
    """Whether the provider caches every long prompt, and charges for that."""
    tiers: Mapping[str, float] = field(default_factory=dict)
    long_prompts: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """The factors on the input and output price of a call whose prompt has more than so many tokens."""

    def of(self, tokens: Sequence[float]) -> float:
        return (tokens[0] * self.input + tokens[1] * self.output) / 1e6

    def in_batches(self) -> "Price":
        share = self.batch_share
        return replace(self, input=self.input * share, output=self.output * share, tiers={})

    def asked_by(self, endpoint: Endpoint) -> "Price":
        """The price in the tier that the endpoint asks for. Its batches cost what they did."""
        tier = self.tiers.get(tier_of(endpoint.params), 1)
        return Price(self.input * tier, self.output * tier, min(1, self.batch_share / tier))

    def of_response(self, usage: Sequence[int], received: Json, params: Json) -> float:
        """What a response cost, with the cache's reads and writes, in the tier that served it."""
        answer = mapping(parsed(received.get("body", "").encode()))
        counts = mapping(answer.get("usage") or answer.get("usageMetadata"))
        read, written, for_an_hour = (_count(counts, names, usage[0]) for names in _CACHE_COUNTS)
        input_ = usage[0] + read * (self.cache_read_share - 1) + written * (CACHE_WRITE_SHARE - 1)
        input_ += for_an_hour * (2 - CACHE_WRITE_SHARE)
        served = answer.get("service_tier") or counts.get("service_tier") or counts.get("serviceTier")
        tier = self.tiers.get(_tier_name(served) if served else tier_of(params), 1)
        return self.for_prompt(usage[0]).of((input_, usage[1])) * tier

    def for_prompt(self, tokens: float) -> "Price":
        """The price of a call whose prompt has so many tokens."""
        if not (passed := max((least for least in self.long_prompts if tokens > least), default=0)):
            return self
        on_input, on_output = self.long_prompts[passed]
        return replace(self, input=self.input * on_input, output=self.output * on_output, long_prompts={})


_CACHE_COUNTS = (
    ("cached_tokens", "cache_read_input_tokens", "cacheReadInputTokens", "cachedContentTokenCount"),
    ("cache_write_tokens", "cache_creation_input_tokens", "cacheWriteInputTokens"),
    ("ephemeral_1h_input_tokens",),
)
"""Tokens that were read, written, and of those written for an hour, in each format's words."""
_TIERS = {"flex": 0.5, "priority": 2}
_LISTED_TIERS = [f"output_cost_per_token_{name}" for name in ("batches", "flex", "priority", "ultrafast")]
_SHIPPED = {
    "openrouter/anthropic/claude-opus-5.5": Price(4, 20, cache_read_share=0.05),
    "openrouter/anthropic/claude-sonnet-5.5": Price(2, 10, cache_read_share=0.05),
    "openrouter/anthropic/claude-haiku-5.5": Price(0.10, 0.50, cache_read_share=0.1),
    "openrouter/openai/gpt-6.1-sol": Price(2, 10, writes_unasked=True, tiers=_TIERS),
    "openrouter/openai/gpt-6-luna": Price(0.10, 0.50, writes_unasked=True, tiers=_TIERS),
    "openrouter/x-ai/grok-4.7": Price(2, 6, batch_share=0.8),
    "openrouter/google/gemini-3.8-flash": Price(0.75, 3.75, tiers={"flex": 0.5, "priority": 1.8}),
    "openrouter/moonshotai/kimi-k3": Price(3, 15, batch_share=0.76),
    "openrouter/mistralai/mistral-large-4-0": Price(0.68, 2.09, batch_share=1),
    "openrouter/deepseek/deepseek-v4-pro-0813": Price(1.32, 3.96, batch_share=1),
    "openrouter/qwen/qwen3.8-max-0902": Price(2, 6, batch_share=0.575),
}
"""The luck paper's panel, which LiteLLM's list lacks."""


def price_of(endpoint: Endpoint, settings: Settings) -> Price | None:
    if endpoint.kind != "hosted":
        return Price(0, 0)
    if given := settings.prices.get(endpoint.id):
        # It is what the user pays, so no tier is laid over it.
        read = _CLAUDE_CACHE_READ_SHARE if "claude" in endpoint.model else 1
        return Price(**{"cache_read_share": read, **given, "batch_share": batch_share(endpoint, settings)})
    if has_shipped_price(endpoint):
        return _SHIPPED[endpoint.model]
    listed = listing(endpoint)
    input_, output = (listed.get(f"{side}_cost_per_token") for side in ("input", "output"))
    if not (input_ and output):  # LiteLLM lists zero for models whose price it does not know.
        return None
    tiers = {key.rpartition("_")[2]: listed[key] / output for key in _LISTED_TIERS if listed.get(key)}
    return Price(
        input_ * 1e6,
        output * 1e6,
        batch_share=tiers.pop("batches", USUAL_BATCH_SHARE),
        cache_read_share=(listed.get("cache_read_input_token_cost") or input_) / input_,
        writes_unasked="gpt" in endpoint.model and bool(listed.get("cache_creation_input_token_cost")),
        tiers=tiers,
        long_prompts=_long_prompt_factors(listed, input_, output),
    )


def _long_prompt_factors(listed: Json, input_: float, output: float) -> dict[int, tuple[float, float]]:
    factors = {}
    for key, price in listed.items():
        if price and (above := re.fullmatch(r"input(_cost_per_token_above_(\d+)k_tokens)", key)):
            output_above = listed.get(f"output{above[1]}") or output
            factors[int(above[2]) * 1000] = price / input_, output_above / output
    return factors


def batch_share(endpoint: Endpoint, settings: Settings) -> float:
    """The share of the price that a batch costs, as known without LiteLLM, which is slow to import."""
    usual = _SHIPPED[endpoint.model].batch_share if endpoint.model in _SHIPPED else USUAL_BATCH_SHARE
    return float(settings.prices.get(endpoint.id, {}).get("batch_share", usual))


def tier_of(params: Json) -> str:
    """The service tier that a request asks for. On OpenRouter, a pin such as `openai/flex` does too."""
    slugs = pinned(params, {})
    return _tier_name(params.get("service_tier") or (slugs[0].rpartition("/")[2] if slugs else ""))


def has_shipped_price(endpoint: Endpoint) -> bool:
    return endpoint.model in _SHIPPED and not (endpoint.api_base or endpoint.api_base_env)


def most_output_tokens(endpoint: Endpoint, params: Json) -> int:
    limit = params.get("max_tokens") or params.get("max_completion_tokens")
    if isinstance(limit, int):
        return limit
    return listing(endpoint).get("max_output_tokens") or ASSUMED_OUTPUT_LIMIT


def listing(endpoint: Endpoint) -> Json:
    """LiteLLM's entry for the model. It says nothing of someone else's server under the same name."""
    if endpoint.api_base or endpoint.api_base_env:
        return {}
    from luckproof.endpoints.hosted.translate import remembered

    def look_up(litellm: Any) -> Json:
        if endpoint.model in litellm.model_cost:
            return dict(litellm.model_cost[endpoint.model])
        bare = litellm.model_cost.get(endpoint.model_name, {})
        return dict(bare) if bare.get("litellm_provider") == endpoint.model.split("/")[0] else {}

    return dict(remembered(f"listing of {endpoint.model}", look_up))


def _tier_name(word: object) -> str:
    name = str(word).lower()
    return "priority" if name == "fast" else name


def _count(usage: Json, names: Sequence[str], most: int) -> int:
    """The first plausible count under one of these names, in the usage or in its details."""
    parts = [usage, *(details for details in usage.values() if isinstance(details, dict))]
    found = (part.get(name) for part in parts for name in names)
    return next((count for count in found if type(count) is int and 0 < count <= most), 0)
