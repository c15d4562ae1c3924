"""What `check` says below its forecast: where the prices are from, what is cheaper, and how long it takes."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path

from luckproof.designs.study import Stage
from luckproof.endpoints import pacing
from luckproof.endpoints.batch.offers import OFFERS, is_batched, provider_of
from luckproof.endpoints.caller import OpenCallError
from luckproof.endpoints.prices import SHIPPED_ON, Price, has_shipped_price, price_of
from luckproof.pipeline.experiment import PILOT, Experiment, working_experiment
from luckproof.pipeline.forecast import (
    SESSION_CALLS,
    SESSION_PROMPT_TOKENS,
    Forecast,
    assumptions,
    dollars,
    forecast,
    session_sentence,
    total,
)
from luckproof.pipeline.playing import play_world
from luckproof.pipeline.runs.status import duration
from luckproof.protocol.addresses import is_free
from luckproof.protocol.calls import Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import CONFIG_FILE, Settings

_BLOCKS_A_DAY = 144


def missing_prices(forecasts: list[Forecast]) -> Iterator[str]:
    if unpriced := [f for f in forecasts if f.live is None]:
        lack = f"{_calls(unpriced)} of {_calls(forecasts)} calls have no price ({_ids(unpriced)})."
        where = f"under `prices` in {CONFIG_FILE}.\n"
        if all(is_free(f.endpoint) for f in unpriced):
            yield (
                f"{lack} They go to your own server, so the budget counts them as free unless a reply "
                f"shows a bill. If it is a gateway to a paid model, give its price {where}"
            )
        else:
            yield f"The total cost is unknown: {lack} Give it {where}"


def guess_notes(root: Path, forecasts: list[Forecast], settings: Settings) -> Iterator[str]:
    """What a guess rests on, and what it costs to measure instead."""
    guessed = [f for f in forecasts if f.endpoint.kind != "simulated" and not f.from_pilot]
    if guessed:
        yield f"{assumptions()} A pilot measures each model's tokens and time, and `check` then uses those."
    sessions = [(f.endpoint.id, stage, tally) for f in forecasts for stage, tally in f.sessions]
    yield from (session_sentence(endpoint, stage, tally) for endpoint, stage, tally in sessions if tally)
    if any(not tally for _, _, tally in sessions):
        (few, many), (short, long) = SESSION_CALLS, SESSION_PROMPT_TOKENS
        yield (
            "Each run of a command counts as one call here. Where no pilot has measured it, it is taken "
            f"to make {few} to {many} model calls, each of {short:,} to {long:,} input tokens."
        )
    if any(f.live and f.live.high for f in guessed):
        pilot = forecast(root, working_experiment(root, settings.protocol, PILOT), settings)
        yield f"The pilot makes {_calls(pilot)} calls, for {dollars([f.cost(settings) for f in pilot])}."


def price_notes(
    forecasts: list[Forecast], settings: Settings, today: Mapping[str, Price | None]
) -> Iterator[str]:
    """Which day's prices were used. `settings` are the user's own, without today's prices."""
    endpoints = [f.endpoint for f in forecasts if f.endpoint.id not in settings.prices]
    if any(today.get(endpoint.id) for endpoint in endpoints):
        yield "The prices of OpenRouter's models are those that it lists today."
    if unlisted := [name for name, price in today.items() if not price]:
        yield f"OpenRouter's list gave no price for {', '.join(unlisted)}. Check its model, pin and key."
    elif not today and any(map(has_shipped_price, endpoints)):
        yield f"Prices and batches on OpenRouter are those of {SHIPPED_ON}. `check --live` takes today's."
    for endpoint in (one.endpoint for one in forecasts):
        listed = _as_setting(today.get(endpoint.id), endpoint)
        if listed and listed != _as_setting(price_of(endpoint, settings), endpoint):
            yield (
                f"For the run to use today's price, put this under `prices` in {CONFIG_FILE}: "
                f"{endpoint.id}: {listed}"
            )


def cheapest_way(forecasts: list[Forecast], settings: Settings) -> Iterator[str]:
    """What caching saves already, and what batches or the flex tier would."""
    if cached := [f for f in forecasts if f.is_cached and f.cost(settings) == f.live]:
        yield f"The live calls of {_ids(cached)} repeat a long prefix, so they ask Claude to cache it."
    priced = [(f, f.live, f.batched, f.flex) for f in forecasts if f.live and f.batched and f.flex]
    # Flex must be registered, so it is named only where it beats batches.
    in_flex = [f for f, live, batched, flex in priced if flex.high < min(live.high, 0.99 * batched.high)]
    in_batches = [f for f, live, batched, _ in priced if batched.high < live.high and f not in in_flex]
    cheapest = [f.flex if f in in_flex else f.batched if f in in_batches else f.live for f in forecasts]
    if total(cheapest).high < total(f.cost(settings) for f in forecasts).high - 0.005:
        ways = [f"`service_tier: flex` under the `params` of {_ids(in_flex)}"] if in_flex else []
        if in_batches:
            has_more = any(batched != live and f not in in_batches for f, live, batched, _ in priced)
            names = ",".join(f.endpoint.id for f in in_batches) if has_more else "all"
            ways.append(f"`batch={names}`, which waits up to a day or two for each batch")
        way = " and ".join(ways) or "`batch=`, which makes every call live"
        yield f"The cheapest way costs {dollars(cheapest)}: set {way}."
    if flexible := [f for f, live, _, flex in priced if flex.high < live.high and f not in in_flex]:
        yield (
            f"Without batches, `service_tier: flex` under the `params` of {_ids(flexible)} brings the cost "
            f"to {dollars([f.flex for f in forecasts])}. Its calls are slower."
        )


def waiting_notes(experiment: Experiment, forecasts: list[Forecast]) -> Iterator[str]:
    """What a run waits for besides its replies: a limit on new schemas, Bitcoin, and a deposit."""
    if limited := [f for f in forecasts if f.schema_seconds >= 60]:
        yield (
            f"Anthropic takes about {pacing.PER_MINUTE} new schemas a minute, and ours vary by world. "
            f"So live calls to {_ids(limited)} take at least "
            f"{duration(max(f.schema_seconds for f in limited))}, which `time` includes."
        )
    if experiment.protocol.timestamp.require == "bitcoin":
        blocks = experiment.protocol.timestamp.beacon_after or 0
        days = round(blocks / _BLOCKS_A_DAY)
        wait = {0: "some hours", 1: "about a day"}.get(days, f"about {days} days")
        yield f"Before its first call, a confirmatory run waits {wait} for Bitcoin."
        if 0 < blocks < _BLOCKS_A_DAY // 2:
            yield (
                "Calendars can take half a day, and a proof that comes after the beacon block cannot be "
                f"repaired. `beacon_after: {_BLOCKS_A_DAY}` is safer."
            )
    if experiment.protocol.timestamp.deposit:
        yield (
            "It makes no call until you publish its registration on Zenodo, which takes an account there. "
            "To run without that, remove `deposit` under `timestamp` first."
        )


def batch_notes(experiment: Experiment, settings: Settings) -> Iterator[str]:
    stages = experiment.design.stages
    for endpoint in (e for e in experiment.hosted if is_batched(e, settings)):
        rounds = {stage.name: _rounds_of(experiment, endpoint, stage) for stage in stages}
        waits = sum(count + 1 for count in rounds.values() if count)  # Each stage starts with a small batch.
        hours = OFFERS[provider_of(endpoint)].hours
        yield (
            f"{endpoint.id} is batched, so `time` does not hold: about {waits} batches follow one on "
            f"another, and each may take {hours} hours."
        )
        if provider_of(endpoint) == "gemini" and any(stage.schema for stage in stages):
            yield (
                "Warning: Gemini is reported to garble JSON in batches that enforce a schema. Read a "
                f"pilot of {endpoint.id} in batches first."
            )
        for name, count in rounds.items():
            if count > 1:
                yield (
                    f"Warning: `{name}` is a closed loop, so each of its {count} rounds waits for a batch of "
                    f"its own. On {endpoint.id} that can take {count * hours // 24} days."
                )


def _rounds_of(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> int:
    """How many of a stage's calls follow one on another in a world, with made-up replies."""
    answered: set[Key] = set()
    asked: set[Key] = set()

    async def ask(key: Key, request: Request) -> Reply:
        if key.stage == stage.name and key not in answered:
            asked.add(key)
            raise OpenCallError
        return request.made_up_reply("Text.")

    async def count(world: int) -> int:
        rounds, play = 0, stage.begin(endpoint, world)
        while not await play_world(play, ask):
            answered.update(asked)
            asked.clear()
            rounds += 1
        return rounds

    worlds = [world for world in experiment.design.worlds_of(endpoint) if stage.calls(endpoint, [world])]
    if stage.guests:  # It waits for the others' calls too.
        endpoint = experiment.protocol.endpoint(stage.by) if stage.by else experiment.protocol.subjects[0]
    return asyncio.run(count(worlds[0])) if worlds else 0


def _as_setting(price: Price | None, endpoint: Endpoint) -> str:
    if not price:
        return ""
    price = price.asked_by(endpoint)
    return f"{{input: {price.input:g}, output: {price.output:g}, batch_share: {price.batch_share:.3g}}}"


def _ids(forecasts: list[Forecast]) -> str:
    return ", ".join(f.endpoint.id for f in forecasts)


def _calls(forecasts: list[Forecast]) -> str:
    return f"{sum(f.calls for f in forecasts):,}"
