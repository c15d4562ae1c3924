"""What the providers' batch APIs have in common, and the requests that reach them."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import IO, Any, ClassVar
from urllib.parse import parse_qsl, quote

import aiohttp

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.hosted.hosted_client import NEVER_SENT, HostedClient, no_connection
from luckproof.endpoints.hosted.reader import read_failure
from luckproof.endpoints.hosted.server_text import excerpt, parsed
from luckproof.endpoints.hosted.translate import Wire
from luckproof.protocol.calls import Json

_CHUNK_BYTES = 2**16
_LONGEST_TRANSFER_S = 3600


class ApiError(Exception):
    def __init__(self, fault: Fault, had_no_effect: bool = False, status: int | None = None) -> None:
        super().__init__(fault.message)
        self.fault, self.had_no_effect, self.status = fault, had_no_effect, status


@dataclass(frozen=True)
class Remote:
    """A batch as its provider describes it."""

    id: str
    name: str | None
    """Our name for the batch, where the provider takes one."""
    created: float
    calls: int | None
    ending: str | None
    """None while it runs. Then `finished`, `expired`, `cancelled` or `failed`."""
    results: tuple[str, ...] = ()
    """The URLs of its lines."""
    cause: str = ""
    """Why it failed."""
    queue_is_full: bool = False
    """Whether it failed because the account may not have so much waiting at once."""
    replies: int | None = None
    """How many calls it has answered, and so billed, where it says."""
    mixed_schemas: bool = False
    """Whether it failed because its requests must all have the same schema."""
    expires: float | None = None
    provider: str | None = None
    """Who ran it, where a router says."""
    cost_usd: float | None = None
    """The cost of the whole batch, as the provider reports it."""


class BatchApi(ABC):
    """One provider's batch API. The defaults are OpenAI's ways, which most providers follow.

    Its address and key are those of a live request, so `api_base` and every variable work the same.
    """

    batches_path: ClassVar[str] = "/batches"
    between: ClassVar[bytes] = b"\n"
    end: ClassVar[bytes] = b"\n"
    """With `start`, these frame the requests in what is uploaded."""
    id_key: ClassVar[str] = "custom_id"
    body_key: ClassVar[str] = "body"
    """The keys of a request's line."""
    cursor_key: ClassVar[str] = "after"
    """The parameter that asks for the batches after a given one."""
    takes_names: ClassVar[bool] = True
    lists_newest_first: ClassVar[bool] = True

    def __init__(self, client: HostedClient, wire: Wire, timeout_s: float) -> None:
        self._client, self._wire = client, wire
        self.url, _, query = wire.url.partition("?")
        self._route = "/responses" if self.url.endswith("/responses") else "/chat/completions"
        self._base = self.url.removesuffix(self._route)
        self._query = dict(parse_qsl(query))
        self._headers = {name: value for name, value in wire.headers.items() if name != "content-type"}
        longest_s = max(timeout_s, _LONGEST_TRANSFER_S)
        self._timeout = aiohttp.ClientTimeout(total=longest_s, sock_connect=30, sock_read=timeout_s)

    @property
    def access(self) -> str:
        """The address and the key."""
        keys = sorted(value for name, value in self._headers.items() if "key" in name or "auth" in name)
        return " ".join([self._wire.url, *keys])

    def start(self) -> bytes:
        return b""

    def include(self, wire: Wire) -> None:  # noqa: B027
        """Takes what a request's own headers say, since a batch has only one set."""

    @abstractmethod
    def _remote(self, batch: Json) -> Remote:
        """Reads the provider's description of a batch."""

    def request_line(self, line_id: str, body: bytes) -> bytes:
        return f'{{"{self.id_key}":"{line_id}","{self.body_key}":'.encode() + body + b"}"

    async def upload(self, name: str, requests: IO[bytes]) -> str:
        """Uploads the requests, where a file is needed, and returns its id. It is free to repeat."""
        return ""

    async def create(self, name: str, file_id: str, requests: IO[bytes]) -> Remote:
        """Creates the batch. It is never retried: no provider can tell a second request from the first.

        Where nothing was uploaded, the requests are the body.
        """
        headers = {"content-type": "application/json"}
        return self._remote(await self._ask("POST", self._url_of(), headers=headers, data=requests))

    def offers_none(self, refusal: ApiError) -> bool:
        """Whether a refusal means that this model has no batches. Only OpenRouter has such models."""
        return False

    async def look(self, batch_id: str) -> Remote:
        return self._remote(await self._ask("GET", self._url_of(batch_id)))

    async def cancel(self, batch_id: str) -> None:
        await self._ask("POST", self._url_of(batch_id, "cancel"))

    async def pages(self) -> AsyncIterator[list[Remote]]:
        """All the account's batches."""
        cursor: Json = {}
        while True:
            page = await self._ask("GET", self._url_of(), query={"limit": 100, **cursor})
            yield [self._remote(batch) for batch in page["data"]]
            if not page["has_more"]:
                return
            cursor = {self.cursor_key: page.get("last_id") or page["data"][-1]["id"]}

    async def download(self, url: str, into: IO[bytes]) -> None:
        await self._ask("GET", url, into=into)

    def _url_of(self, *parts: str) -> str:
        """The URL of the account's batches, or of something under it."""
        return "/".join([self._base + self.batches_path, *map(in_url, parts)])

    async def _ask(self, method: str, url: str, **options: Any) -> Any:
        body, _ = await self._exchange(method, url, **options)
        return parsed(body)

    async def _exchange(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str | int] | None = None,
        into: IO[bytes] | None = None,
        with_key: bool = True,
        **content: Any,
    ) -> tuple[bytes, Mapping[str, str]]:
        """The answer's body and headers. A file of results goes `into` a file instead."""
        try:
            async with self._client.session.request(
                method,
                url,
                headers={**(self._headers if with_key else {}), **(headers or {})},
                params={**(self._query if with_key else {}), **(query or {})},
                timeout=self._timeout,
                **self._client.connection(url),
                **content,
            ) as response:
                if into and response.status == 200:
                    async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                        into.write(chunk)
                    return b"", response.headers
                body = await response.read()
        except NEVER_SENT as error:
            raise ApiError(no_connection(error, url, "cannot connect"), had_no_effect=True) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(Fault("transient", f"no complete answer came ({type(error).__name__})")) from None
        if not 200 <= response.status < 300:
            raise self._refusal(response.status, self.without_secrets(body))
        return body, response.headers

    def without_secrets(self, text: bytes) -> bytes:
        return self._client.redactor.data(text)

    def _cause(self, errors: object) -> str:
        return excerpt(self.without_secrets(json.dumps(errors).encode())) if errors else ""

    def _refusal(self, status: int, body: bytes) -> ApiError:
        fault = read_failure(status, parsed(body), body).result
        if not isinstance(fault, Fault):
            fault = Fault("request", f"HTTP {status}: {excerpt(body)}")
        return ApiError(fault, had_no_effect=status < 500 and status not in (408, 499), status=status)


def in_url(name: str) -> str:
    """A provider's id, as one part of a path."""
    return quote(name, safe="")
