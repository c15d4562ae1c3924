"""The providers that an OpenRouter endpoint is pinned to, and whether they were the ones that served it."""

import re
from collections.abc import Iterable, Mapping

from luckproof.protocol.calls import Json

_NAMED_OTHERWISE = {"googlevertex": "google", "mancer": "mancer2", "claudeonaws": "claudeplatformonaws"}
"""The slugs whose provider has another name in a reply. For most, only case and spacing differ."""


def preferences(params: Json) -> Json:
    """OpenRouter's `provider` parameter."""
    extra = params.get("extra_body")
    found = (params | extra if isinstance(extra, dict) else params).get("provider")
    return found if isinstance(found, dict) else {}


def all_preferences(params: Json, stage_params: Mapping[str, Json]) -> list[Json]:
    """An endpoint's provider preferences: the usual ones, then those of each stage with its own params."""
    return [preferences(params | of_stage) for of_stage in ({}, *stage_params.values())]


def pinned(params: Json, stage_params: Mapping[str, Json]) -> list[str]:
    """The slugs that an endpoint is pinned to. Empty if any provider may serve it."""
    slugs: list[str] = []
    for chosen in all_preferences(params, stage_params):
        allowed = chosen.get("only") or (chosen.get("allow_fallbacks") is False and chosen.get("order"))
        if isinstance(allowed, list):
            slugs += map(str, allowed)
    return list(dict.fromkeys(slugs))


def is_among(provider: str, slugs: Iterable[str]) -> bool:
    return _plain(provider) in map(_plain, slugs)


def provider_change(slugs: list[str], replies: Mapping[str, int]) -> str:
    """Words on who served an endpoint, from its replies by provider. Empty if one served all, as pinned."""
    is_unpinned = slugs and not all(is_among(provider, slugs) for provider in replies)
    if len(replies) < 2 and not is_unpinned:
        return ""
    served = ", ".join(f"{provider} ({count:,})" for provider, count in sorted(replies.items()))
    return f"was served by {served}" + (
        f", though it is pinned to {', '.join(slugs)}." if is_unpinned else "."
    )


def _plain(name: str) -> str:
    """A provider's name or slug in one form, without a variant such as `/turbo`, which replies omit."""
    letters = re.sub("[^a-z0-9]", "", name.partition("/")[0].lower())
    return _NAMED_OTHERWISE.get(letters, letters)
