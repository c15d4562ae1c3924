"""Each provider's batch API: how a batch is created, found again, watched and fetched.

A new one is a class here, its entry in `APIS` below, and its limits in `offers.OFFERS`.
"""

import json
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from itertools import count
from typing import IO

import aiohttp

from luckproof.endpoints.batch.batch_api import ApiError, BatchApi, Remote, in_url
from luckproof.endpoints.batch.offers import OPENROUTER_PIN
from luckproof.endpoints.batch.result_lines import rows_in
from luckproof.endpoints.hosted.hosted_client import HostedClient
from luckproof.endpoints.hosted.reader import reported_cost, serving_provider
from luckproof.endpoints.hosted.translate import Wire
from luckproof.protocol.calls import Json

LABEL = "luckproof_batch"
_BETAS = "anthropic-beta"
_RESOURCE_EXHAUSTED = 8
_ENDINGS = {
    **dict.fromkeys(("completed", "SUCCEEDED", "SUCCESS"), "finished"),
    **dict.fromkeys(("expired", "EXPIRED", "TIMEOUT_EXCEEDED"), "expired"),
    **dict.fromkeys(("cancelled", "CANCELLED"), "cancelled"),
    **dict.fromkeys(("failed", "FAILED"), "failed"),
}
"""Our word for a batch's ending, by each provider's word."""


class AnthropicApi(BatchApi):
    between, end = b",", b"]}"
    body_key, cursor_key = "params", "after_id"
    takes_names = False

    def start(self) -> bytes:
        return b'{"requests":['

    def include(self, wire: Wire) -> None:
        """Adds a request's betas to the batch's. Anthropic refuses `output_format` without its beta."""
        listed = f"{self._headers.get(_BETAS, '')},{wire.headers.get(_BETAS, '')}"
        if betas := set(listed.split(",")) - {""}:
            self._headers[_BETAS] = ",".join(sorted(betas))

    def _remote(self, batch: Json) -> Remote:
        counts, ending = batch["request_counts"], None
        if batch["processing_status"] == "ended":
            ending = "cancelled" if counts["canceled"] else "expired" if counts["expired"] else "finished"
        # Not its `results_url`, which would take the key past `api_base`.
        results = (self._url_of(batch["id"], "results"),) if ending else ()
        created = datetime.fromisoformat(batch["created_at"]).timestamp()
        calls = sum(counts.values())
        return Remote(str(batch["id"]), None, created, calls, ending, results, replies=counts["succeeded"])


class GeminiApi(BatchApi):
    id_key, body_key = "key", "request"
    lists_newest_first = False

    def __init__(self, client: HostedClient, wire: Wire, timeout_s: float) -> None:
        super().__init__(client, wire, timeout_s)
        # LiteLLM calls newer models under v1alpha, and Google documents batches under v1beta only.
        self._model = self.url.rpartition(":")[0].replace("/v1alpha/models/", "/v1beta/models/")
        self._base = self._model.rpartition("/models/")[0]

    async def upload(self, name: str, requests: IO[bytes]) -> str:
        uploads = self._media("upload")
        start = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Command": "start",
            "X-Goog-Upload-Header-Content-Length": str(os.fstat(requests.fileno()).st_size),
            "X-Goog-Upload-Header-Content-Type": "application/jsonl",
        }
        fields = {"file": {"displayName": name}}
        _, started = await self._exchange("POST", f"{uploads}/files", start, json=fields)
        url = started["X-Goog-Upload-URL"]  # It is the server's choice, and is its own permission.
        send = {"X-Goog-Upload-Command": "upload, finalize", "X-Goog-Upload-Offset": "0"}
        sent = await self._ask("POST", url, headers=send, data=requests, with_key=url.startswith(uploads))
        return str(sent["file"]["name"])

    async def create(self, name: str, file_id: str, requests: IO[bytes]) -> Remote:
        fields = {"batch": {"displayName": name, "inputConfig": {"fileName": file_id}}}
        return self._remote(await self._ask("POST", f"{self._model}:batchGenerateContent", json=fields))

    async def cancel(self, batch_id: str) -> None:
        await self._ask("POST", f"{self._url_of(batch_id)}:cancel", json={})

    async def pages(self) -> AsyncIterator[list[Remote]]:
        cursor: Json = {}
        while True:
            page = await self._ask("GET", self._url_of(), query={"pageSize": 100, **cursor})
            yield list(map(self._remote, page.get("operations", [])))
            if not page.get("nextPageToken"):
                return
            cursor = {"pageToken": page["nextPageToken"]}

    def _media(self, direction: str) -> str:
        """The base URL for an upload or a download, whose prefix comes before the API's version."""
        root, _, version = self._base.rpartition("/")
        if re.fullmatch(r"v\d\w*", version):
            return f"{root}/{direction}/{version}"
        return f"{self._base}/{direction}/v1beta"

    def _remote(self, operation: Json) -> Remote:
        batch, error = operation["metadata"], operation.get("error") or {}
        output = batch.get("output") or operation.get("response") or {}
        file = output.get("responsesFile", "").removeprefix("files/")
        ending = _ENDINGS.get(batch.get("state", "").rpartition("_")[2])
        # A batch that ends early may count replies that it never hands out.
        counts = batch.get("batchStats") if file or ending == "finished" else None
        return Remote(
            operation["name"].removeprefix("batches/"),
            batch.get("displayName"),
            datetime.fromisoformat(batch["createTime"]).timestamp(),
            None,
            ending,
            (f"{self._media('download')}/files/{in_url(file)}:download?alt=media",) if file else (),
            self._cause(error),
            queue_is_full=error.get("code") == _RESOURCE_EXHAUSTED,
            replies=int(counts.get("successfulRequestCount", 0)) if counts else None,
        )


class FilesApi(BatchApi):
    """What OpenAI and Mistral share: requests and results travel as files."""

    async def upload(self, name: str, requests: IO[bytes]) -> str:
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", requests, filename=f"{name}.jsonl", content_type="application/octet-stream")
        return str((await self._ask("POST", f"{self._base}/files", data=form))["id"])

    async def create(self, name: str, file_id: str, requests: IO[bytes]) -> Remote:
        fields = {**self._terms(file_id), "endpoint": f"/v1{self._route}", "metadata": {LABEL: name}}
        return self._remote(await self._ask("POST", self._url_of(), json=fields))

    @abstractmethod
    def _terms(self, file_id: str) -> Json:
        """The provider's own fields for a new batch of that file."""

    def _contents(self, *file_ids: str | None) -> tuple[str, ...]:
        return tuple(f"{self._base}/files/{in_url(file_id)}/content" for file_id in file_ids if file_id)


class OpenAiApi(FilesApi):
    def request_line(self, line_id: str, body: bytes) -> bytes:
        start = f'{{"custom_id":"{line_id}","method":"POST","url":"/v1{self._route}","body":'
        return start.encode() + body + b"}"

    def _terms(self, file_id: str) -> Json:
        return {"input_file_id": file_id, "completion_window": "24h"}

    def _remote(self, batch: Json) -> Remote:
        errors = (batch.get("errors") or {}).get("data") or []
        counts = batch.get("request_counts") or {}
        return Remote(
            str(batch["id"]),
            (batch.get("metadata") or {}).get(LABEL),
            float(batch["created_at"]),
            counts.get("total"),
            _ENDINGS.get(batch["status"]),
            self._contents(batch.get("output_file_id"), batch.get("error_file_id")),
            self._cause(errors),
            queue_is_full=any(error.get("code") == "token_limit_exceeded" for error in errors),
            replies=counts.get("completed") if counts.get("total") else None,
        )


class MistralApi(FilesApi):
    batches_path = "/batch/jobs"

    def _terms(self, file_id: str) -> Json:
        return {"input_files": [file_id], "model": json.loads(self._wire.body)["model"], "timeout_hours": 24}

    async def pages(self) -> AsyncIterator[list[Remote]]:
        seen = 0
        for number in count():
            page = await self._ask("GET", self._url_of(), query={"page": number, "page_size": 100})
            jobs = page.get("data") or []
            yield list(map(self._remote, jobs))
            seen += len(jobs)
            if not jobs or seen >= page["total"]:
                return

    def _remote(self, job: Json) -> Remote:
        return Remote(
            str(job["id"]),
            (job.get("metadata") or {}).get(LABEL),
            float(job["created_at"]),
            job.get("total_requests"),
            _ENDINGS.get(job["status"]),
            self._contents(job.get("output_file"), job.get("error_file")),
            self._cause(job.get("errors")),
            replies=job.get("succeeded_requests"),
        )


class OpenRouterApi(BatchApi):
    between, end = b",", b"]}"
    takes_names = False

    def start(self) -> bytes:
        live = json.loads(self._wire.body)
        fields = {"endpoint": f"/v1{self._route}", "model": live["model"]}
        # A pin within a request is ignored.
        preferences = live.get("provider") or {}
        if pin := {key: value for key, value in preferences.items() if key in OPENROUTER_PIN}:
            fields["provider"] = pin
        # It reads the body as a stream, so `requests` must come last.
        return json.dumps({**fields, "requests": []}).encode().removesuffix(self.end)

    def offers_none(self, refusal: ApiError) -> bool:
        # A model without batches gets a 400, and a pin to a provider without them a 404.
        return refusal.status == 404 or (refusal.status == 400 and ":batch endpoint" in refusal.fault.message)

    async def look(self, batch_id: str) -> Remote:
        batch = await self._ask("GET", self._url_of(batch_id))
        is_settling = batch["status"] == "completed" and batch.get("results") is None
        return replace(self._remote(batch), ending=None) if is_settling else self._remote(batch)

    async def download(self, url: str, into: IO[bytes]) -> None:
        """Downloads the results, which come in pages, and writes them as lines like other providers'."""
        cursor: Json = {}
        while True:
            received = BytesIO()
            await self._ask("GET", url, query={"limit": 1000, **cursor}, into=received)
            into.writelines(row + b"\n" for row in rows_in(received.getvalue(), "data"))
            page = json.loads(received.getvalue(), strict=False)
            if not (page["has_more"] and page["next_cursor"]):
                return
            cursor = {"cursor": page["next_cursor"]}

    def _remote(self, batch: Json) -> Remote:
        counts, ending = batch.get("request_counts") or {}, _ENDINGS.get(batch["status"])
        cause = self._cause(batch.get("error"))
        return Remote(
            str(batch["id"]),
            None,
            float(batch["created_at"]),
            counts.get("total"),
            ending,
            (self._url_of(batch["id"], "results"),) if ending else (),
            cause,
            queue_is_full="capacity" in cause,
            replies=counts.get("completed") if ending == "finished" else None,
            mixed_schemas="response_format" in cause,
            expires=batch.get("expires_at"),
            provider=serving_provider(batch),
            cost_usd=reported_cost(batch),
        )


APIS: dict[str, type[BatchApi]] = {
    "openai": OpenAiApi,
    "anthropic": AnthropicApi,
    "gemini": GeminiApi,
    "mistral": MistralApi,
    "openrouter": OpenRouterApi,
}
"""Each provider's batch API, by LiteLLM's prefix."""
