"""Bitcoin block headers: what their 80 bytes prove, and getting them from a node or two explorers."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from luckproof.errors import InputError, RecordError
from luckproof.records.registration.fetching import UnavailableError, ask_all, fetch

CONFIRMATIONS = 6
# No record can be older than luckproof. A header does not hold its height, so without this a forger
# would claim an early height and meet its low floor.
EARLIEST_RECORD = 900_000
_DIFFICULTY_ONE = 0xFFFF << 208
# From each height on, the least difficulty accepted: a fraction of Bitcoin's own, so that a fall in mining
# does not stop honest records. A later release may add heights in the future, and never alters these.
_FLOORS = (
    (0, 1),
    (100_000, 5 * 10**3),
    (200_000, 10**6),
    (300_000, 2 * 10**9),
    (400_000, 5 * 10**10),
    (500_000, 5 * 10**11),
    (600_000, 4 * 10**12),
    (700_000, 6 * 10**12),
    (800_000, 15 * 10**12),
    (900_000, 30 * 10**12),
)
T = TypeVar("T")

# Honest explorers differ by a block or two while one spreads.
_TIP_SLACK = 3


@dataclass(frozen=True)
class Header:
    raw: bytes

    @classmethod
    def from_hex(cls, text: str) -> "Header":
        raw = bytes.fromhex(text.strip())
        if len(raw) != 80:
            raise ValueError("a header has 80 bytes")
        return cls(raw)

    @property
    def hash(self) -> str:
        return hashlib.sha256(hashlib.sha256(self.raw).digest()).digest()[::-1].hex()

    @property
    def previous(self) -> str:
        return self.raw[4:36][::-1].hex()

    @property
    def merkle_root(self) -> bytes:
        return self.raw[36:68]

    @property
    def time(self) -> str:
        seconds = int.from_bytes(self.raw[68:72], "little")
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")

    @property
    def target(self) -> int:
        mantissa, exponent = int.from_bytes(self.raw[72:75], "little"), self.raw[75]
        negative = mantissa & 0x800000
        return 0 if negative else (mantissa << 8 * exponent) >> 24


@dataclass(frozen=True)
class Chain:
    """The chain whose headers are accepted: Bitcoin's, or a test chain."""

    test: bool = False
    """A test chain needs no difficulty, and so proves nothing."""
    earliest: int = EARLIEST_RECORD

    @property
    def name(self) -> str:
        return "test-chain" if self.test else "Bitcoin"

    def check(self, header: Header, height: int) -> None:
        if int(header.hash, 16) > header.target:
            raise RecordError(f"the header of block {height} does not meet its own proof of work")
        if not self.test and header.target * difficulty_floor(max(height, self.earliest)) > _DIFFICULTY_ONE:
            raise RecordError(
                f"the header of block {height} is too easy for Bitcoin: it is forged, or from a test chain, "
                "which needs `test_chain: true` in the protocol"
            )


def difficulty_floor(height: int) -> int:
    return max(floor for start, floor in _FLOORS if start <= height)


def check_links(headers: Mapping[int, Header], first: int, last: int) -> None:
    for height in range(first, last + 1):
        if height not in headers:
            raise RecordError(f"the header of block {height} is missing")
        if height > first and headers[height].previous != headers[height - 1].hash:
            raise RecordError(f"the header of block {height} is not linked to the one before it")


@dataclass(frozen=True)
class Source:
    """An Esplora explorer, or a node."""

    url: str = field(repr=False)

    @property
    def is_node(self) -> bool:
        return self.url.startswith("rpc+")

    @property
    def name(self) -> str:
        """A name that is safe to show, which a node's address and password never are."""
        if self.is_node:
            return "your node"
        parts = urlsplit(self.url)
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"

    def tip(self) -> int:
        return int(self._answer(r"[0-9]{1,9}", "blocks/tip/height", "getblockcount"))

    def header_at(self, height: int) -> Header:
        return self.header_of(self._answer(r"[0-9a-f]{64}", f"block-height/{height}", "getblockhash", height))

    def header_of(self, block: str) -> Header:
        text = self._answer(r"[0-9a-f]{160}", f"block/{block}/header", "getblockheader", block, False)
        header = Header.from_hex(text)
        if header.hash != block:
            raise UnavailableError("it sent another block's header")
        return header

    def _answer(self, pattern: str, path: str, method: str, *params: Any) -> str:
        if self.is_node:
            text = self._call(method, params)
        else:
            text = fetch(f"{self.url.rstrip('/')}/{path}").decode(errors="replace").strip()
        if not re.fullmatch(pattern, text):
            raise UnavailableError("its reply makes no sense")
        return text

    def _call(self, method: str, params: Sequence[Any]) -> str:
        parts = urlsplit(self.url.removeprefix("rpc+"))
        login, _, address = parts.netloc.rpartition("@")
        headers = {"Content-Type": "application/json"}
        if login:
            headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        body = json.dumps({"jsonrpc": "1.0", "id": "luckproof", "method": method, "params": params})
        reply = fetch(parts._replace(netloc=address).geturl(), body.encode(), headers)
        try:
            return str(json.loads(reply)["result"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UnavailableError("its reply makes no sense") from None


class Explorers:
    """The sources that are asked together, and must agree."""

    def __init__(self, urls: Sequence[str], chain: Chain) -> None:
        try:
            # Two addresses on one host are one source.
            sources = list({Source(url).name: Source(url) for url in urls}.values())
            for source in sources:
                _ = urlsplit(source.url).port
        except ValueError:
            raise InputError(
                "one of them is not a valid URL.", "explorers (or LUCKPROOF_EXPLORERS)"
            ) from None
        # Whoever names a node trusts it, and no explorer outvotes it.
        nodes = [source for source in sources if source.is_node]
        self._sources = nodes or sources
        self._needed = 1 if nodes else 2
        self._known: dict[str, Header] = {}
        self.chain = chain

    @property
    def enough(self) -> bool:
        return len(self._sources) >= self._needed

    @property
    def names(self) -> str:
        return ", ".join(source.name for source in self._sources)

    def require_enough(self) -> None:
        if not self.enough:
            raise InputError(
                "checking a Bitcoin block needs two Esplora URLs on different hosts, or your own node as "
                "rpc+http://user:password@host:port.",
                "explorers (workflow/config.yaml, or LUCKPROOF_EXPLORERS)",
            )

    def tip(self) -> int:
        heights = sorted(self._answers(Source.tip, self._needed), reverse=True)
        if self._needed == 1:
            return heights[0]
        for higher, lower in pairwise(heights):
            if higher - lower <= _TIP_SLACK:
                return lower
        raise UnavailableError("the explorers disagree on the chain's height")

    def header_at(self, height: int) -> Header:
        votes = Counter(self._answers(lambda s: self._checked(s.header_at(height), height), self._needed))
        if len(votes) > 1:
            raise UnavailableError(f"the explorers disagree on block {height}")
        return next(iter(votes))

    def linked_headers(self, first: int, last: int) -> dict[int, Header]:
        """The headers of these blocks. Only the last needs agreement, as each names the one before."""
        headers = {last: self.header_at(last)}
        for height in range(last - 1, first - 1, -1):
            headers[height] = self._checked(self._header_of(headers[height + 1].previous), height)
        return headers

    def _header_of(self, block: str) -> Header:
        # Kept between tries, so that a rate limit only slows the walk down.
        if block not in self._known:
            self._known[block] = self._answers(lambda source: source.header_of(block), 1)[0]
        return self._known[block]

    def _checked(self, header: Header, height: int) -> Header:
        try:
            self.chain.check(header, height)
        except RecordError as error:
            raise UnavailableError(str(error)) from None
        return header

    def _answers(self, ask: Callable[[Source], T], needed: int) -> list[T]:
        answers = ask_all(ask, self._sources)
        usable = [answer for answer in answers if not isinstance(answer, UnavailableError)]
        if len(usable) < needed:
            causes = [
                f"{source.name}: {answer}"
                for source, answer in zip(self._sources, answers, strict=True)
                if isinstance(answer, UnavailableError)
            ]
            raise UnavailableError("; ".join(causes) or "too few explorers are set")
        return usable
