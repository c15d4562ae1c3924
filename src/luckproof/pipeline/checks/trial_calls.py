"""What is asked of a provider outside any run, and unrecorded: trial calls, and today's prices.

A trial holds no study prompt. It finds a wrong name, key or kind of server early.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import aiohttp

from luckproof.designs.reading.visible import SERVER_SETTING, is_call_in_text, visible
from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.hosted.hosted_client import HostedClient
from luckproof.endpoints.pins import is_among, pinned, provider_change
from luckproof.endpoints.prices import Price, batch_share, price_of
from luckproof.errors import InputError, LuckproofError, UnfinishedError, place_under
from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.calls import OK, Json, Key, Reply, Request, user
from luckproof.protocol.network import NetworkSettingError
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings

T = TypeVar("T")
GREETING = Request((user("Reply with the word OK."),))
_LONGEST_WAIT_S = 120
_MOST_RETRIES = 3
_TOOL_TRIES = 3
_ONE_WORD = {
    "type": "object",
    "properties": {"word": {"type": "string", "enum": ["ready"]}},
    "required": ["word"],
    "additionalProperties": False,
}
_TRIAL_JSON = '{"word":"ready"}'
_TOOL_TRIAL = Request(
    (user("Call the tool trial_report with the word ready."),),
    tools=({"name": "trial_report", "description": "Report a word.", "parameters": _ONE_WORD},),
)
_SCHEMA_TRIAL = Request((user("Reply to this trial in JSON."),), schema=_ONE_WORD)
"""The trial of a schema. Its prompt does not say which JSON, so only a server that passes it on succeeds."""
_TIERS = ("flex", "priority")
_UNREACHED = (aiohttp.ClientError, TimeoutError, NetworkSettingError, LuckproofError)
_UNREADABLE = (ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Trial:
    """Trial calls to one endpoint, with the parameters that it has in one stage."""

    endpoint: Endpoint
    stage: str
    where: str
    settings: Settings

    @asynccontextmanager
    async def client(self) -> AsyncIterator[HostedClient]:
        client = HostedClient(self.endpoint, self.where, min(self.settings.timeout_s, _LONGEST_WAIT_S))
        try:
            yield client
        finally:
            await client.close()

    async def attempt(self, request: Request = GREETING) -> Attempt:
        """The server's answer. It is a fault only where that may be the answer to this request's fields."""
        async with self.client() as client:
            prepared = await client.prepare(Key(self.stage, self.endpoint.id, 0, "preflight"), request)
            result = (attempt := await prepared.send()).result
            for retry in range(min(self.settings.retries, _MOST_RETRIES)):
                # A call that timed out may be billed, so it is not sent again.
                if isinstance(result, Fault) and result.retryable and result.kind != "timeout":
                    await asyncio.sleep(self.settings.backoff_s * 2**retry)
                    result = (attempt := await prepared.send()).result
        if isinstance(result, Fault) and result.kind not in ("score", "request"):
            raise UnfinishedError(
                f"{self.where}: the server must answer a trial call before the stage `{self.stage}` can use "
                f"it ({result.message}).",
                way_out="Check its address, key and model name, and run the same command.",
            )
        return attempt

    async def require_scores(self, how_to_do_without: str) -> None:
        result = await self._ask(replace(GREETING, continuation="OK, I will."))
        if isinstance(result, Fault) or result.logprob is None:
            cause = result.message if isinstance(result, Fault) else result.status
            raise self._refusal(
                f"this study's stage `{self.stage}` needs log-probabilities, and the server of "
                f"{self.endpoint.model} cannot score a text ({cause}).",
                f"Serve the model with vLLM, use a local/ model, or turn scoring off ({how_to_do_without}).",
            )

    async def require_bans(self) -> None:
        # One token, since a longer reply could spell the banned word with other tokens.
        params = {**self.endpoint.params_in(self.stage), "max_tokens": 1, "temperature": 0}
        params.pop("max_completion_tokens", None)
        result = await self._ask(GREETING, params)
        if isinstance(result, Reply):
            word = result.text.strip()
            if not (word and word.isascii()):
                return  # Hidden reasoning, or part of a character: there is nothing to ban.
            result = await self._ask(replace(GREETING, banned=(word,)), params)
            if isinstance(result, Reply) and result.text.strip() != word:
                return
        cause = result.message if isinstance(result, Fault) else "it ignores bad_words"
        raise self._refusal(
            f"this study's stage `{self.stage}` bans strings, and the server of {self.endpoint.model} does "
            f"not enforce that ({cause}).",
            f"Serve the model with vLLM, or name it openai/{self.endpoint.model_name}, which runs without "
            "the bans.",
        )

    async def require_tools(self) -> None:
        params, left_in_text = self.endpoint.params_in(self.stage), ""
        if isinstance(params.get("tool_choice"), dict) or params.get("tool_choice") == "none":
            del params["tool_choice"]  # It may name one of the study's tools.
        for _ in range(_TOOL_TRIES):
            result = await self._ask(_TOOL_TRIAL, params)
            if isinstance(result, Fault):
                break
            if result.tool_calls or _shows_nothing(result):
                return
            if is_call_in_text(result.text, [_TOOL_TRIAL.tools[0]["name"]]):
                left_in_text = result.text
        start = f"the stage `{self.stage}` offers native tools, and {self.endpoint.model}"
        if left_in_text:
            cause = f"{start} wrote a call that its server left in the text ({left_in_text[-100:]!r})."
            raise self._refusal(cause, SERVER_SETTING)
        wrote_text = f"told {_TOOL_TRIES} times to call one, it wrote text"
        raise self._refusal(
            f"{start} does not call them ({result.message if isinstance(result, Fault) else wrote_text}).",
            "Choose another model, or turn on the server's tool calling (vLLM: --enable-auto-tool-choice; "
            "llama.cpp: --jinja, and a chat template that shows tools).",
        )

    async def require_schema(self) -> None:
        result = await self._ask(_SCHEMA_TRIAL)
        if isinstance(result, Reply):
            written = "".join(visible(result.text).split())
            begun = result.status == "cut_off" and _TRIAL_JSON.startswith(written)
            if written == _TRIAL_JSON or begun or _shows_nothing(result):
                return
        cause = result.message if isinstance(result, Fault) else "its reply does not follow the schema"
        raise self._refusal(
            f"the stage `{self.stage}` has its JSON schema enforced, and {self.endpoint.model} does not do "
            f"that ({cause}).",
            "Choose another model or server, or ask for JSON in the prompt alone.",
        )

    async def _ask(self, request: Request, params: Json | None = None) -> Reply | Fault:
        """The result of one trial call. `params` take the place of the endpoint's own."""
        sent = self.endpoint if params is None else replace(self.endpoint, params=params, stage_params={})
        return (await replace(self, endpoint=sent).attempt(request)).result

    def _refusal(self, cause: str, way_out: str) -> InputError:
        return InputError(cause, place_under(self.where, "model"), way_out)


def _shows_nothing(reply: Reply) -> bool:
    """Whether the reply shows nothing of the server, as when reasoning took all of `max_tokens`."""
    return reply.status == "malformed" or (reply.status != OK and not visible(reply.text))


def require_abilities(experiment: Experiment, settings: Settings, endpoints: Sequence[Endpoint]) -> None:
    """Checks by trial calls that servers can score, ban, offer tools or enforce a schema, where they must."""
    for endpoint in endpoints:
        if endpoint.kind == "hosted":
            asyncio.run(_require_abilities(experiment, endpoint, settings))


async def _require_abilities(experiment: Experiment, endpoint: Endpoint, settings: Settings) -> None:
    for stage in experiment.stages_of(endpoint):
        trial = Trial(endpoint, stage.name, experiment.protocol.where(endpoint), settings)
        if stage.scores and endpoint.sees_tokens:
            await trial.require_scores(stage.scores)
        if stage.bans and endpoint.sees_tokens:
            await trial.require_bans()
        if stage.tools:
            await trial.require_tools()
        if stage.schema:
            await trial.require_schema()


def try_endpoints(experiment: Experiment, settings: Settings) -> list[tuple[bool, str]]:
    """Tries each hosted endpoint. Returns whether it answered, and a line that says how."""
    return asyncio.run(_at_once(_try(experiment, endpoint, settings) for endpoint in experiment.hosted))


async def _at_once(works: Iterable[Awaitable[T]]) -> list[T]:
    return await asyncio.gather(*works)


async def _try(experiment: Experiment, endpoint: Endpoint, settings: Settings) -> tuple[bool, str]:
    stage = (experiment.stages_of(endpoint) or experiment.design.stages)[0].name
    async with Trial(endpoint, stage, experiment.protocol.where(endpoint), settings).client() as client:
        attempt = await (await client.prepare(Key(stage, endpoint.id, 0, "live check"), GREETING)).send()
    if isinstance(attempt.result, Fault):
        return False, f"{endpoint.id}: FAILED ({attempt.result.kind}) {attempt.result.message}"
    try:
        await _require_abilities(experiment, endpoint, settings)
    except LuckproofError as error:
        return False, f"{endpoint.id}: FAILED {error}"
    slugs = pinned(endpoint.params, endpoint.stage_params)
    if attempt.provider and (change := provider_change(slugs, {attempt.provider: 1})):
        return False, f"{endpoint.id}: FAILED: it {change}"
    status, at = attempt.result.status, f" at {attempt.provider}" if attempt.provider else ""
    return status == "ok", f"{endpoint.id}: {status}, served by {attempt.served_model!r}{at}"


def todays_prices(experiment: Experiment, settings: Settings) -> dict[str, Price | None]:
    """Today's price of each endpoint on OpenRouter, which alone has a list. None where it gives none."""
    listed = [e for e in experiment.hosted if e.model.startswith("openrouter/")]
    prices = _at_once(_price(Trial(e, "", experiment.protocol.where(e), settings)) for e in listed)
    return dict(zip((endpoint.id for endpoint in listed), asyncio.run(prices), strict=True))


async def _price(trial: Trial) -> Price | None:
    endpoint, settings, price = trial.endpoint, trial.settings, None
    slugs = pinned(endpoint.params, endpoint.stage_params)
    with suppress(*_UNREACHED, *_UNREADABLE):
        offers = await _offers(trial, endpoint.model_name)
        tiers = {tier: found for tier in _TIERS if (found := _dearest(offers, slugs, tier))}
        price = _dearest(offers, slugs)
    if not price:
        return None
    share = batch_share(endpoint, settings)
    with suppress(*_UNREACHED, *_UNREADABLE):  # The live price is still news.
        in_batches = _dearest(await _offers(trial, f"{endpoint.model_name}:batch"), slugs)
        share = min(1, _share(in_batches, price)) if in_batches else 1
    shares = {tier: _share(found, price) for tier, found in tiers.items()}
    known = price_of(endpoint, settings) or price
    return replace(known, input=price.input, output=price.output, batch_share=share, tiers=shares)


async def _offers(trial: Trial, model: str) -> list[Json]:
    async with trial.client() as client:
        # A request that is never sent shows the address and the key.
        wire = await client.wire(Key("", trial.endpoint.id, 0, "prices"), GREETING)
        url = f"{wire.url.removesuffix('/chat/completions')}/models/{model}/endpoints"
        options = {"headers": wire.headers, "allow_redirects": False, **client.connection(url)}
        async with client.session.get(url, **options) as response:
            return [] if response.status == 404 else list((await response.json())["data"]["endpoints"])


def _dearest(offers: list[Json], slugs: list[str], tier: str = "") -> Price | None:
    """The highest price of the providers that may serve it. A tag such as `openai/flex` is its own tier."""
    offers = [offer for offer in offers if _tier(offer) == tier]
    if slugs:
        exact = [offer for offer in offers if offer["tag"] in slugs]
        offers = exact or [offer for offer in offers if is_among(offer["tag"], slugs)]
    if not offers:
        return None
    sides = (max(float(offer["pricing"][side]) for offer in offers) for side in ("prompt", "completion"))
    input_, output = (round(1e6 * per_token, 6) for per_token in sides)
    return Price(input_, output) if min(input_, output) >= 0 else None  # A model that routes lists -1.


def _tier(offer: Json) -> str:
    return next((tier for tier in _TIERS if offer["tag"].endswith(f"/{tier}")), "")


def _share(part: Price, whole: Price) -> float:
    """One price as a share of another: that of input or of output, whichever is larger."""
    sides = ((part.input, whole.input), (part.output, whole.output))
    return round(max((one / other for one, other in sides if other), default=1), 3)
