"""Which endpoints can be batched, and on what terms."""

from collections.abc import Sequence
from typing import NamedTuple

from luckproof.endpoints.pins import all_preferences
from luckproof.endpoints.prices import batch_share
from luckproof.errors import InputError
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings

ALL = "all"
FIRST_BATCH_CALLS = 32
"""The first batch's size: enough to decide a pause on missing replies, and cheap if a parameter is wrong."""
_MB = 10**6


class Offer(NamedTuple):
    most_calls: int
    most_bytes: int
    hours: int
    """The hours after which the provider ends a batch, finished or not."""
    days_kept: int | None
    """Results can be fetched for at least this long after a batch's creation. None if no time is given."""
    can_cancel: bool = True


OFFERS = {
    "openai": Offer(50_000, 200 * _MB, 24, 30),
    "anthropic": Offer(100_000, 256 * _MB, 24, 29),
    "gemini": Offer(100_000, 2000 * _MB, 48, 42),
    "mistral": Offer(100_000, 512 * _MB, 24, None),
    "openrouter": Offer(50_000, 200 * _MB, 24, 30, can_cancel=False),
}
"""The terms by LiteLLM's prefix. Gemini and Mistral would take more calls, but each id is held in memory."""
OPENROUTER_PIN = ("only", "allow_fallbacks")
"""The only preferences that a batch takes."""


def provider_of(endpoint: Endpoint) -> str:
    return endpoint.model.partition("/")[0]


def can_batch(endpoint: Endpoint) -> bool:
    return not _obstacle(endpoint)


def is_batched(endpoint: Endpoint, settings: Settings) -> bool:
    """Whether an endpoint's calls go in batches. Under `all`, only where the price list shows a saving."""
    is_cheaper = ALL in settings.batch and batch_share(endpoint, settings) < 1
    return can_batch(endpoint) and (endpoint.id in settings.batch or is_cheaper)


def check_choice(endpoints: Sequence[Endpoint], settings: Settings) -> list[str]:
    """Raises if an endpoint that is named cannot batch. Returns notes on those that `all` leaves live."""
    if named := [e for e in endpoints if e.id in settings.batch and not can_batch(e)]:
        names = ", ".join(f"`{e.id}` ({e.model})" for e in named)
        cause = f"{names} cannot be batched, so nothing was sent. {_obstacles(named)}"
        raise InputError(cause, "batch", f"Take it out of `batch`, or set batch={ALL} for those that can.")
    # Unlike a misspelt limit, this would double the bill.
    ids = [endpoint.id for endpoint in endpoints]
    unknown = [name for name in settings.batch if name not in (ALL, *ids)]
    cheaper = [e for e in endpoints if can_batch(e) and batch_share(e, settings) < 1]
    if unknown and not all(is_batched(e, settings) for e in cheaper):
        raise InputError(
            f"this protocol has no endpoint `{unknown[0]}`, so nothing was sent. It has: {', '.join(ids)}.",
            "batch",
            "Correct the name, or add batch= to --config to make every call live.",
        )
    live = [e for e in endpoints if e.kind == "hosted" and not is_batched(e, settings)]
    note = f"These endpoints cannot be batched, and are called live: {', '.join(e.id for e in live)}."
    return [f"{note} {_obstacles(live)}"] if live and ALL in settings.batch else []


def _obstacles(endpoints: Sequence[Endpoint]) -> str:
    reasons = (_obstacle(e) or "No batches are on offer, or none that cost less." for e in endpoints)
    return " ".join(dict.fromkeys(reasons))


def _obstacle(endpoint: Endpoint) -> str:
    """Why an endpoint cannot be batched. Empty if it can."""
    if provider_of(endpoint) not in OFFERS:
        return f"Only models that start with {', '.join(f'{name}/' for name in OFFERS)} can."
    if provider_of(endpoint) != "openrouter":
        return ""
    if ":" in endpoint.model:
        return "OpenRouter batches a model under its plain name, without a variant such as `:nitro`."
    for chosen in all_preferences(endpoint.params, endpoint.stage_params):
        # Of a single provider, this changes nothing but whether a request is refused, as a live trial shows.
        only = chosen.get("only")
        harmless = ["require_parameters"] if isinstance(only, list) and len(only) == 1 else []
        if lost := sorted(chosen.keys() - {*OPENROUTER_PIN, *harmless}):
            name = f"provider.{lost[0]}"
            return f"A batch on OpenRouter cannot keep `{name}`, only `only` and `allow_fallbacks`."
    return ""
