"""A journal's entry, as docs/records.md describes it. A key that is not declared here is not read back."""

from typing import Any, NotRequired, Required, TypedDict

import msgspec

from luckproof.protocol.calls import Json
from luckproof.records.repeated_text import Part


class StoredFault(TypedDict):
    kind: str
    retry_after: NotRequired[float | None]
    message: NotRequired[str]
    """The fault's text, which only formats 1 and 2 hold."""


class LongRequest(TypedDict):
    """Stands for an intent's `request`, as JSON, and its `sent.body`. See records/repeated_text.py."""

    keys: list[str]
    sha256: str
    """The request's digest. Most readers need only this and `keys`, and so do not rebuild the request."""
    request: list[Part]
    body: list[Part]


class Entry(TypedDict, total=False):
    hash: Required[str]
    type: Required[str]
    time: str
    private: str
    # Of a header:
    format: int
    stage: str
    endpoint: str
    shard: int
    manifest: str
    # Of an intent, besides `manifest`:
    call: str
    request: Json
    sent: Json
    long: LongRequest
    most_tokens: list[int] | None
    most_usd: float
    batch_line: str
    # Of an outcome or a fault, besides `call` and the intent's limits:
    seconds: float
    usage: list[Any] | None
    """Input and output tokens. Reader 1 took some counts as the provider wrote them."""
    cost_usd: float | None
    billed: str
    received: Json
    provider: str | None
    wrapper: str
    reply: Json
    usable: str
    reused: str
    """The earlier pilot that paid for this reply."""
    served_model: str | None
    fault: StoredFault
    last_try: bool
    cut: bool
    not_run: bool
    # Of a batch. Its calls' entries also have `batch`.
    batch: str
    state: str
    access: str
    id: str
    ends_by: str
    kept_until: str | None
    ending: str | None
    stray_count: int


read_entry = msgspec.json.Decoder(Entry).decode
