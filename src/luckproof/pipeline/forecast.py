"""Calls, tokens, cost and duration per endpoint, before anything is spent."""

import json
import math
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from luckproof.designs.study import Stage, requests_of
from luckproof.endpoints import pacing
from luckproof.endpoints.batch.offers import can_batch, is_batched, provider_of
from luckproof.endpoints.caching import (
    CHARACTERS_PER_TOKEN,
    USUAL_LEAST_TOKENS,
    Caching,
    can_cache,
    plan_caching,
)
from luckproof.endpoints.hosted.server_text import mapping
from luckproof.endpoints.prices import (
    CACHE_WRITE_SHARE,
    Price,
    listing,
    most_output_tokens,
    price_of,
    tier_of,
)
from luckproof.pipeline.experiment import PILOT, Experiment, as_sent
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.runs.status import noted_tally, still_calling
from luckproof.protocol.calls import Json, Key, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.run_journals import RunJournals
from luckproof.records.tally import Tally

SHORT_REPLY_TOKENS, LONG_REPLY_TOKENS = 300, 600
REASONING_TOKENS = 2000
"""The reasoning tokens that the high end assumes of a model that may reason, where no effort is named."""
_REASONING_BY_EFFORT = {"none": 0, "minimal": 500, "low": 500, "high": 8000, "xhigh": 16_000, "max": 16_000}
ASSUMED_SECONDS_PER_CALL = 5
SESSION_CALLS, SESSION_PROMPT_TOKENS = (3, 10), (1000, 8000)
"""The model calls and prompt tokens that a guess assumes of a command, unknown until it has run."""
_SESSION_SPREAD = 0.5
"""How far a world's tokens are taken to lie from their mean, as a share of it."""
_SAMPLED_WORLDS = 16
_REPLY_LETTERS = "\u01c1\u01c2"
"""The letters of made-up replies. They are rare, so counting them shows how much a later prompt quotes."""
_REPLY_LENGTH = SHORT_REPLY_TOKENS * CHARACTERS_PER_TOKEN


@dataclass(frozen=True)
class Span:
    """A likely range. Neither end is a limit."""

    low: float = 0
    high: float = 0

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __mul__(self, factor: float) -> "Span":
        return Span(self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Forecast:
    """What one endpoint's calls will take. Costs are in dollars, and None where the price is unknown."""

    endpoint: Endpoint
    worlds: int
    calls: int
    input_tokens: float
    output_tokens: Span
    live: Span | None
    batched: Span | None
    """The cost in batches, or the live cost where they are no cheaper."""
    flex: Span | None
    """The live cost with `service_tier: flex`, or the plain live cost where there is no such tier."""
    seconds: float | None
    from_pilot: bool
    is_cached: bool = False
    sessions: tuple[tuple[str, Tally | None], ...] = ()
    """The stages in which a program calls the model, each with what a pilot measured of it."""
    schema_seconds: float = 0
    """The least time that its provider's limit on new schemas lets it take. `seconds` is no less."""

    def cost(self, settings: Settings) -> Span | None:
        """The cost in the way that these settings send its calls: live, or in batches."""
        return self.batched if is_batched(self.endpoint, settings) else self.live


class _MeanPrompt(NamedTuple):
    """A stage's average prompt, and the requests that it was measured on."""

    fixed_tokens: float
    quoted_replies: float
    sample: dict[Key, Request]


class _Call(NamedTuple):
    """A stage's average call on one endpoint."""

    input: Span
    output: Span
    seconds: float


def forecast(
    root: Path, experiment: Experiment, settings: Settings, folder: Path | None = None
) -> list[Forecast]:
    """A forecast for each endpoint. With a run's folder, of its open calls, measured on its replies."""
    prompts = _mean_prompts(experiment)
    pilots = list(filter(is_frozen, (root / "records" / experiment.protocol.name).glob(f"{PILOT}-*")))
    pilots.sort(key=lambda pilot: open_run(pilot).manifests[0].fields["created"], reverse=True)
    journals = [RunJournals(pilot) for pilot in pilots]
    alone = [
        _forecast(experiment, e, settings, prompts, journals, folder) for e in experiment.protocol.endpoints
    ]
    return [_sharing_the_schema_limit(one, alone) for one in alone]


def open_cost(
    root: Path, experiment: Experiment, settings: Settings, folder: Path
) -> tuple[Span, list[Endpoint]]:
    """What a run's open calls will likely cost, and the endpoints that add nothing for want of a price."""
    calling = still_calling(folder, experiment)
    if not any(endpoint.id in calling for endpoint in experiment.hosted):
        return Span(), []
    found = [f for f in forecast(root, experiment, settings, folder) if f.calls and f.endpoint.id in calling]
    return total(f.cost(settings) for f in found), [f.endpoint for f in found if f.live is None]


def total(spans: Iterable[Span | None]) -> Span:
    return sum(filter(None, spans), Span())


def dollars(amounts: list[Span | None]) -> str:
    known = total(amounts)
    decimals = 0 if known.low >= 10 and known.high - known.low >= 10 else 2
    low, high = (f"${amount:,.{decimals}f}" for amount in (known.low, known.high))
    text = low if low == high else f"{low} to {high}"
    if 0 < known.high < 0.01:
        text = "under $0.01"
    if None in amounts:
        return f"unknown + {text}" if known.high else "unknown"
    return text


def session_sentence(endpoint: str, stage: str, tally: Tally) -> str:
    """What was measured of a stage in which a program calls the model."""
    count = max(tally.answered, 1)
    cost = "an unknown cost" if tally.unpriced else f"${tally.cost_usd / count:.4f}"
    return (
        f"On {endpoint}, a session of `{stage}` made {tally.inner / count:.1f} model calls on average, with "
        f"{sum(tally.tokens) / count:,.0f} tokens, at {cost}."
    )


def assumptions() -> str:
    """What a guess rests on, for people."""
    return (
        f"A guess runs from {SHORT_REPLY_TOKENS} output tokens a call to {LONG_REPLY_TOKENS}, plus "
        f"{REASONING_TOKENS:,} of reasoning where a model may reason (or what its effort or `max_tokens` "
        "allows). Some reason far longer."
    )


def _sharing_the_schema_limit(one: Forecast, everyone: list[Forecast]) -> Forecast:
    """The forecast with the wait for new schemas summed over its provider, whose limit is the account's."""
    if not one.schema_seconds:
        return one
    shared = sum(f.schema_seconds for f in everyone if provider_of(f.endpoint) == provider_of(one.endpoint))
    return replace(one, schema_seconds=shared, seconds=max(one.seconds or 0, shared))


def _forecast(
    experiment: Experiment,
    endpoint: Endpoint,
    settings: Settings,
    prompts: dict[str, _MeanPrompt],
    pilots: list[RunJournals],
    folder: Path | None,
) -> Forecast:
    worlds, price = experiment.design.worlds_of(endpoint), price_of(endpoint, settings)
    calls, measured, is_cached, busy_seconds, schemas = 0, True, False, 0.0, 0.0
    in_all_stages = noted_tally(folder, endpoint.id) if folder else Tally()
    sessions = []
    tokens_in = tokens_out = live = batched = flex = Span()
    for stage in experiment.design.stages:
        planned = round(stage.calls(endpoint, worlds) * stage.usual_share)
        so_far = noted_tally(folder, endpoint.id, stage.name) if folder else Tally()
        batches = [so_far.batches[name] for name in so_far.open_batches]
        count = max(0, planned - so_far.answered - sum(b["calls"] - b["replies"] for b in batches))
        calls += count
        if endpoint.kind == "simulated" or not count:
            continue
        prompt = prompts[stage.name]
        if pacing.limits_new_schemas(endpoint):
            schemas += _schemas_per_world(prompt.sample) * len(worlds)
        if usage := so_far if so_far.metered else _pilot_usage(pilots, endpoint, stage):
            call = _measured(usage, planned / len(worlds))
        else:
            call, measured = _guessed(experiment, endpoint, stage, prompt, in_all_stages), False
        if runs_command := stage.asked_of(endpoint).has_command or (usage and usage.inner):
            sessions.append((stage.name, usage))
        busy_seconds += count * call.seconds
        tokens_in, tokens_out = tokens_in + call.input * count, tokens_out + call.output * count
        if price:
            caching = caching_in(experiment, endpoint, stage, settings, prompt)
            is_cached |= caching.message is not None
            tier = max(price.tiers.get(tier_of(sent.params), 1) for sent in _as_sent(endpoint, stage))
            standard = _cost(call, price, caching) * count
            live, flex = live + standard * tier, flex + standard * price.tiers.get("flex", tier)
            batched += standard if runs_command else _cost(call, price.in_batches(), Caching()) * count
    limits = settings.limits.get(endpoint.id, {})
    seconds = max(
        busy_seconds / settings.concurrency_of(endpoint),
        60 * calls / limits.get("rpm", math.inf),
        60 * (tokens_in + tokens_out).low / limits.get("tpm", math.inf),
    )
    return Forecast(
        endpoint,
        len(worlds),
        calls,
        (tokens_in.low + tokens_in.high) / 2 if measured else tokens_in.low,
        tokens_out,
        live=live if price else None,
        batched=(batched if can_batch(endpoint) and price.batch_share < 1 else live) if price else None,
        flex=flex if price else None,
        seconds=None if endpoint.kind == "local" and not measured else seconds,
        from_pilot=measured and endpoint.kind != "simulated",
        is_cached=is_cached,
        sessions=tuple(sessions),
        schema_seconds=60 * schemas / pacing.PER_MINUTE,
    )


def _cost(call: _Call, price: Price, caching: Caching) -> Span:
    share = caching.input_share(price.cache_read_share)
    if price.writes_unasked and call.input.high >= USUAL_LEAST_TOKENS:
        share = CACHE_WRITE_SHARE
    billed = call.input * share
    return Span(price.of((billed.low, call.output.low)), price.of((billed.high, call.output.high)))


def caching_in(
    experiment: Experiment,
    endpoint: Endpoint,
    stage: Stage,
    settings: Settings,
    prompt: _MeanPrompt | None = None,
) -> Caching:
    """What a stage's live calls ask Claude to cache."""
    calls = stage.calls(endpoint, experiment.design.worlds_of(endpoint))
    if not (calls and can_cache(endpoint, stage.name)):
        return Caching()
    sample = (prompt or _mean_prompts(experiment)[stage.name]).sample
    is_guest = endpoint.id in stage.guests
    alike = {key: request for key, request in sample.items() if (key.endpoint in stage.guests) == is_guest}
    return plan_caching(endpoint, alike, calls, settings.concurrency_of(endpoint))


def _measured(usage: Tally, calls_per_world: float) -> _Call:
    """The average call as measured, give or take two standard errors. A world counts as one observation."""
    input_, output = (tokens / usage.metered for tokens in usage.tokens)
    variance = max(0, usage.output_squares / usage.metered - output**2)
    worlds = max(1, usage.metered / calls_per_world)
    margin = 2 * math.sqrt(variance / worlds)
    live = usage.answered - usage.batched
    seconds = usage.seconds / live if live else ASSUMED_SECONDS_PER_CALL
    if usage.inner:  # A session's prompts vary as much as its replies do.
        share = min(1, 2 * _SESSION_SPREAD / math.sqrt(worlds))
        return _Call(Span(1 - share, 1 + share) * input_, Span(1 - share, 1 + share) * output, seconds)
    return _Call(Span(input_, input_), Span(max(0, output - margin), output + margin), seconds)


def _guessed(
    experiment: Experiment, endpoint: Endpoint, stage: Stage, prompt: _MeanPrompt, seen: Tally
) -> _Call:
    """The average call as guessed. Its reply is no shorter than those `seen` in the run's other stages."""
    limit, longest = _token_limit(endpoint, stage), _longest_quoted(experiment, endpoint, stage)
    quoted = Span(min(longest, SHORT_REPLY_TOKENS), min(longest, LONG_REPLY_TOKENS)) * prompt.quoted_replies
    reasoning = max(map(_reasoning_tokens, _as_sent(endpoint, stage)))
    least = seen.tokens[1] / seen.metered if seen.metered else 0
    low, high = max(least, SHORT_REPLY_TOKENS), max(least, LONG_REPLY_TOKENS + reasoning)
    output = Span(min(limit, low), min(limit, high))
    if stage.asked_of(endpoint).has_command:
        (few, many), (short, long) = SESSION_CALLS, SESSION_PROMPT_TOKENS
        written = Span(few * output.low, many * output.high)
        return _Call(Span(few * short, many * long), written, many * ASSUMED_SECONDS_PER_CALL)
    return _Call(Span(prompt.fixed_tokens, prompt.fixed_tokens) + quoted, output, ASSUMED_SECONDS_PER_CALL)


def _reasoning_tokens(sent: Endpoint) -> int:
    """The reasoning tokens to allow for. A model may reason unless a list or the request says it does not."""
    listed = listing(sent) if sent.kind == "hosted" else {}
    params: Json = sent.params | mapping(sent.params.get("extra_body"))
    asked = mapping(params.get("thinking")) | mapping(params.get("reasoning"))
    is_off = asked.get("type") == "disabled" or asked.get("enabled") is False
    if is_off or (listed and not listed.get("supports_reasoning")):
        return 0
    if isinstance(allowed := asked.get("budget_tokens", asked.get("max_tokens")), int):
        return allowed
    effort = params.get("reasoning_effort") or asked.get("effort")
    return _REASONING_BY_EFFORT.get(str(effort), REASONING_TOKENS)


def _token_limit(endpoint: Endpoint, stage: Stage) -> int:
    asked = stage.asked_of(endpoint)
    if asked.scores and not asked.also_writes:
        return 1
    if endpoint.kind == "hosted":
        return max(most_output_tokens(sent, sent.params) for sent in _as_sent(endpoint, stage))
    return max(int(sent.params.get("max_tokens", 256)) for sent in _as_sent(endpoint, stage))


def _as_sent(endpoint: Endpoint, stage: Stage) -> list[Endpoint]:
    return as_sent(endpoint, stage.asked_of(endpoint)) or [endpoint]


def _longest_quoted(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> int:
    """The token limit of the replies that this stage's prompts can hold."""
    protocol = experiment.protocol
    writers = protocol.subjects if stage.needs_every_endpoint else [endpoint]
    sources = [experiment.stage(name) for name in stage.needs]
    if not sources or {"round", "step"} & set(stage.place_names):
        sources.append(stage)
    limits = [_token_limit(writer, source) for source in sources if not source.by for writer in writers]
    for source in sources:
        limits += [_token_limit(protocol.endpoint(id_), source) for id_ in source.answers_for_others]
    return max(limits)


def _pilot_usage(pilots: list[RunJournals], endpoint: Endpoint, stage: Stage) -> Tally | None:
    """The stage's tally in the newest pilot that ran the same model with the same parameters, if any."""
    sent = [(e.model, e.params) for e in _as_sent(endpoint, stage)]
    for journals in pilots:
        tally = journals.tally(endpoint.id, stage.name)
        request = journals.first_request(stage.name, endpoint.id) if tally.metered else {}
        if (request.get("model"), request.get("params")) in sent:
            return tally
    return None


def _input_text(request: Request) -> str:
    parts = (*(request.tools or request.past_tools), request.schema)
    offered = [json.dumps(part, ensure_ascii=False) for part in parts if part]
    return "".join([*(message["content"] for message in request.messages), request.continuation, *offered])


def _made_up_text(key: Key) -> str:
    """A made-up reply that differs by call, so that prompts which quote replies seem to share no prefix."""
    bits = f"{zlib.crc32(str(key).encode()):b}".ljust(_REPLY_LENGTH, "0")
    return bits.translate(str.maketrans("01", _REPLY_LETTERS))


def _mean_prompts(experiment: Experiment) -> dict[str, _MeanPrompt]:
    """Each stage's mean prompt over a sample of the worlds, since items can differ widely in length."""
    design = experiment.design
    subject = max(experiment.protocol.subjects, key=lambda one: len(design.worlds_of(one)))
    judges = [experiment.protocol.endpoint(stage.by) for stage in design.stages if stage.by]
    requests: dict[Key, Request] = {}
    with ThreadPoolExecutor(1) as thread:  # Playing runs an event loop, and the caller's may be running.
        for endpoint in (subject, *judges):
            worlds = design.worlds_of(endpoint)[:_SAMPLED_WORLDS]
            requests |= thread.submit(requests_of, design, endpoint, worlds, _made_up_text).result()
    prompts = {}
    for stage in design.stages:
        sample = {key: request for key, request in requests.items() if key.stage == stage.name}
        texts = list(map(_input_text, sample.values())) or [""]
        quoted = fmean(sum(map(text.count, _REPLY_LETTERS)) for text in texts)
        fixed_tokens = (fmean(map(len, texts)) - quoted) / CHARACTERS_PER_TOKEN
        prompts[stage.name] = _MeanPrompt(fixed_tokens, quoted / _REPLY_LENGTH, sample)
    return prompts


def _schemas_per_world(requests: dict[Key, Request]) -> float:
    """The new schemas that a world brings. One that every world has is new only once, and does not count."""
    worlds_with: dict[str, set[int]] = {}
    for key, request in requests.items():
        if request.schema:
            worlds_with.setdefault(json.dumps(request.schema), set()).add(key.world)
    sampled = len({key.world for key in requests})
    return sum(len(worlds) < sampled for worlds in worlds_with.values()) / max(1, sampled)
