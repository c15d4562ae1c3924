"""A hosted model: LiteLLM writes the request, and we send it exactly once and keep the bytes."""

import math
import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import cache, partial
from urllib.parse import parse_qs, urlsplit

import aiohttp
import orjson

from luckproof.endpoints.attempt import Attempt, Fault, Prepared
from luckproof.endpoints.caching import Caching
from luckproof.endpoints.hosted import relay
from luckproof.endpoints.hosted.access import Redactor, access_arguments
from luckproof.endpoints.hosted.comparison import differences
from luckproof.endpoints.hosted.messages import order_problem, structured_arguments
from luckproof.endpoints.hosted.public import for_the_record
from luckproof.endpoints.hosted.reader_versions import KEPT_OF_OVERSIZED, READER, Reader
from luckproof.endpoints.hosted.server_text import stored_bytes
from luckproof.endpoints.hosted.stencil import Translator
from luckproof.endpoints.hosted.translate import SECRET_HEADER, TranslationError, Wire, to_wire
from luckproof.endpoints.hosted.vllm import call_arguments, sampling_arguments
from luckproof.endpoints.prices import most_output_tokens
from luckproof.errors import UnfinishedError
from luckproof.protocol.addresses import is_only_sold, is_own_address, public_url
from luckproof.protocol.calls import Json, Key, Reply, Request, user
from luckproof.protocol.network import NetworkSettingError, cause_of, open_session, read_at_most, route_to
from luckproof.protocol.protocols import Endpoint

MAX_REPLY_BYTES = 4 * 2**20
_ERROR_BODY = re.compile(rb'\s*{\s*"error"\s*:\s*{')
NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
    NetworkSettingError,
)
_STENCILS_VETTED = 16
_TEMPLATE_TOKENS = 256
"""What a provider's chat template may add. Beyond that, a token is at least one byte of the request."""


class HostedClient:
    """Sends one endpoint's requests. `where` is its place in the protocol, for errors."""

    def __init__(
        self,
        endpoint: Endpoint,
        where: str,
        timeout_s: float,
        reader: Reader | None = None,
        caching: Caching | None = None,
    ) -> None:
        self._endpoint, self._reader = endpoint, reader or READER.implementations[READER.newest]
        self._caching = caching or Caching()
        self._access = access_arguments(endpoint, where)
        self.redactor = Redactor(self._access["api_base"] if endpoint.api_base_env else None)
        self.redactor.learn([self._access.get("api_key", "")])
        self._public_url = cache(partial(public_url, private_base=self._access.get("api_base")))
        self._translator = Translator()
        self._vetted: deque[object] = deque(maxlen=_STENCILS_VETTED)
        self._sample: Wire | None = None
        self.connection = cache(route_to)
        """A URL's route, as arguments for a request of `session`."""
        self.session = open_session(aiohttp.ClientTimeout(total=timeout_s, connect=30))

    async def prepare(self, key: Key, request: Request) -> Prepared:
        asked = self._endpoint.full_request(key.stage, request)
        if request.relayed:
            # LiteLLM gives only the address and the headers, which do not expire on these routes.
            sample, body = await self.sample_wire(key.stage), relay.body_to_send(asked)
            wire = Wire(
                relay.url_of(sample.url, request.relayed["format"]), sample.headers, orjson.dumps(body)
            )
            params = {"max_tokens": relay.limit_in(body)}
        else:
            wire, params = await self._translated(key, request, asked), sampling_arguments(asked)
        most_tokens = len(wire.body) + _TEMPLATE_TOKENS, most_output_tokens(self._endpoint, params)
        return Prepared(partial(self._send, wire, asked), self._sent(wire), most_tokens)

    async def sample_wire(self, stage: str) -> Wire:
        """A request that is never sent. It shows the address and the key."""
        if not self._sample:
            self._sample = await self.wire(Key(stage, self._endpoint.id, 0, ""), Request((user("?"),)))
        return self._sample

    async def wire(self, key: Key, request: Request) -> Wire:
        """The request as it leaves, with its key."""
        return await self._translated(key, request, self._endpoint.full_request(key.stage, request))

    async def _translated(self, key: Key, request: Request, asked: Json) -> Wire:
        if (request.continuation or request.banned) and not self._endpoint.sees_tokens:
            raise UnfinishedError(f"{self._endpoint.model} can neither score a text nor ban strings.")
        if problem := order_problem(request.messages):
            raise UnfinishedError(f"call {key.call} was not sent, since {problem}.")
        # Bans differ from call to call, so a stencil for them would be used once.
        translate = to_wire if request.banned else self._translator.translate
        try:
            wire = await translate(self._arguments(asked))
        except TranslationError as error:
            cause = self.redactor.text(str(error))
            raise UnfinishedError(f"LiteLLM cannot build the request: {cause}") from None
        # The wires of one stencil share their very headers, and differ only in texts that go in unchanged.
        if any(wire.headers is headers for headers in self._vetted):
            return wire
        secrets = (value for name, value in wire.headers.items() if SECRET_HEADER.search(name))
        self.redactor.learn(secret.removeprefix("Bearer ") for secret in secrets)
        self.redactor.learn(parse_qs(urlsplit(wire.url).query).get("key", []))
        if self._reader.exact_requests:
            self._require_true(key, asked, wire)
        if not (request.tools or request.past_tools or request.schema):  # With those, texts may be nested.
            self._vetted.append(wire.headers)
        return wire

    async def read(self, asked: Json, status: int, body: bytes) -> Attempt:
        """Reads a response, with keys taken out first. Only what the study uses is kept for the record."""

        async def read_stored(stored: bytes) -> Attempt:
            if len(body) > MAX_REPLY_BYTES:
                start = stored[:KEPT_OF_OVERSIZED]
                received = {"status": status, **stored_bytes(start), "truncated": True}
                return replace(self._reader.read_oversized(status, start), received=received)
            if not (attempt := self._reader.read_response(status, stored, asked)):
                assert self._reader.read_through_litellm
                attempt = await self._reader.read_through_litellm(self._arguments(asked), stored)
            return replace(attempt, received={"status": status, **stored_bytes(stored)})

        if status < 300:
            attempt = await read_stored(self.redactor.data(body, is_reply=True))
            # A model's words are never altered, but an error can come with this status too.
            if isinstance(attempt.result, Reply) and not _ERROR_BODY.match(body):
                return for_the_record(attempt, self._reader, asked)
        return for_the_record(await read_stored(self.redactor.data(body)), self._reader, asked)

    async def close(self) -> None:
        await self.session.close()

    def _arguments(self, asked: Json) -> Json:
        """LiteLLM's arguments, for a request as the journal stores it."""
        call = call_arguments(asked)
        call["messages"] = self._caching.marked(call["messages"])
        return {"model": asked["model"], **call, **structured_arguments(asked), **self._access}

    def _sent(self, wire: Wire) -> Json:
        url = wire.url.partition("?")[0]
        if not self._endpoint.api_base:
            url = self._public_url(url)
        return {"url": self.redactor.text(url), "body": wire.body.decode()}

    def _require_true(self, key: Key, asked: Json, wire: Wire) -> None:
        for difference in differences(asked, self._sent(wire), self._endpoint.api_base):
            if not difference.is_opaque:
                raise UnfinishedError(
                    f"call {key.call} was not sent, since LiteLLM would change it: {difference.text}.",
                    way_out="Correct the endpoint or reach its model by another route, and record that with "
                    "`luckproof amend`.",
                )

    async def _send(self, wire: Wire, asked: Json) -> Attempt:
        try:
            options = {"headers": wire.headers, **self.connection(wire.url)}
            async with self.session.post(wire.url, data=wire.body, **options) as response:
                body = await read_at_most(response, MAX_REPLY_BYTES)
        except NEVER_SENT as error:
            return Attempt(no_connection(error, wire.url, f"cannot connect to {self._sent(wire)['url']}"))
        except TimeoutError:
            return Attempt(Fault("timeout", "no complete answer came within the timeout"), None)
        except (aiohttp.ClientError, OSError) as error:
            return Attempt(Fault("transient", f"no complete answer came ({type(error).__name__})"), None)
        attempt = _with_signs_of_billing(await self.read(asked, response.status, body), response.headers)
        if isinstance(attempt.result, Fault) and (wait := _retry_after(response, body)) is not None:
            return replace(attempt, result=replace(attempt.result, retry_after=wait))
        return attempt


def no_connection(error: Exception, url: str, lead: str) -> Fault:
    cause = cause_of(error, url)
    return Fault("network" if cause.lasting else "transient", f"{lead}: {cause.text}")


def _with_signs_of_billing(attempt: Attempt, headers: Mapping[str, str]) -> Attempt:
    """The attempt with a gateway's cost, or marked `may_be_billed` if a model that is only sold answered."""
    if isinstance(attempt.result, Fault) or attempt.cost_usd is not None:
        return attempt
    with suppress(ValueError):  # Zero may only mean that it knows no price.
        if 0 < (usd := float(headers.get("x-litellm-response-cost", 0))) < math.inf:
            return replace(attempt, gateway_usd=usd)
    models = attempt.served_model or "", headers.get("x-litellm-model-name", "")
    behind = headers.get("x-litellm-model-api-base")
    is_sold = any(map(is_only_sold, models)) or bool(behind and not is_own_address(behind))
    return replace(attempt, may_be_billed=True) if is_sold else attempt


def _retry_after(response: aiohttp.ClientResponse, body: bytes) -> float | None:
    header = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    if in_body := re.search(rb'"retryDelay": *"([0-9]+(?:\.[0-9]+)?)s"', body):  # Gemini
        return float(in_body[1])
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
