"""A file's OpenTimestamps proof (`FILE.ots`) and block headers (`FILE.headers`), judged offline."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from opentimestamps.core.notary import BitcoinBlockHeaderAttestation, PendingAttestation
from opentimestamps.core.op import OpSHA256
from opentimestamps.core.serialize import (
    BytesDeserializationContext,
    BytesSerializationContext,
    DeserializationError,
)
from opentimestamps.core.timestamp import DetachedTimestampFile, Timestamp

from luckproof.errors import RecordError
from luckproof.protocol.files import sha256_file, write_atomically
from luckproof.records.registration.bitcoin import Chain, Header
from luckproof.records.stored import RESTORE, decode

# The library lets these through on malformed bytes.
UNREADABLE = (DeserializationError, ValueError, TypeError, OverflowError, RecursionError, AssertionError)
_MAX_BYTES = 2**20
_MAX_HEIGHT = 2**31


@dataclass(frozen=True)
class Evidence:
    """How far a file's date is proved."""

    state: Literal["absent", "unknown", "pending", "unchecked", "verified"]
    """`unchecked` claims a block whose header is not at hand; `unknown` has no attestation that we read."""
    height: int | None = None
    header: Header | None = None
    calendars: int = 0

    @property
    def block(self) -> int | None:
        """The height of the proof's block, or None until a header bears it out."""
        return self.height if self.header else None

    @property
    def accepted(self) -> bool:
        return self.state == "verified" or self.calendars > 0


class _StoredHeaders(msgspec.Struct):
    headers: dict[Annotated[str, msgspec.Meta(pattern=r"^\d+\Z")], str]
    """Block headers in hex, by height."""


def proof_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.ots")


def headers_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.headers")


def evidence_of(file: Path, chain: Chain) -> Evidence:
    if not proof_path(file).exists():
        return Evidence("absent")
    proof, headers = read_proof(file), read_headers(file)
    try:
        return judge(proof, headers, chain)
    except RecordError as error:
        raise RecordError(f"{_name(proof_path(file))} is invalid: {error}.") from None


def judge(proof: Timestamp, headers: Mapping[int, Header], chain: Chain) -> Evidence:
    """A proof's evidence, from the lowest block that bears it out. Raises if the headers contradict it."""
    for height, header in headers.items():
        chain.check(header, height)
    calendars = len({url for _, url in pending_places(proof)})
    claims = block_claims(proof)
    for height, root in claims:
        if height in headers and headers[height].merkle_root == root:
            return Evidence("verified", height, headers[height], calendars)
    for height, _ in claims:
        if height in headers:
            raise RecordError(f"it claims block {height}, whose header has another Merkle root")
    if claims:
        return Evidence("unchecked", claims[0][0], calendars=calendars)
    return Evidence("pending" if calendars else "unknown", calendars=calendars)


def block_claims(proof: Timestamp) -> list[tuple[int, bytes]]:
    """Each height and the Merkle root that the proof says it has, lowest first."""
    return sorted(
        (attestation.height, message)
        for message, attestation in proof.all_attestations()
        if isinstance(attestation, BitcoinBlockHeaderAttestation) and attestation.height < _MAX_HEIGHT
    )


def pending_places(proof: Timestamp) -> Iterator[tuple[Timestamp, str]]:
    """Each step of the proof at which a calendar promised to go on, and that calendar."""
    for attestation in proof.attestations:
        if isinstance(attestation, PendingAttestation):
            yield proof, attestation.uri
    for later in proof.ops.values():
        yield from pending_places(later)


def parse_proof(raw: bytes) -> Timestamp:
    return DetachedTimestampFile.deserialize(BytesDeserializationContext(raw)).timestamp


def read_proof(file: Path) -> Timestamp:
    path = proof_path(file)
    try:
        proof = parse_proof(_small_file(path))
    except (OSError, *UNREADABLE):
        raise RecordError(f"{_name(path)} is missing or damaged.", way_out=RESTORE) from None
    if proof.msg.hex() != sha256_file(file):
        raise RecordError(f"{_name(path)} is the proof of another file than this {file.name}.")
    return proof


def write_proof(file: Path, proof: Timestamp) -> None:
    context = BytesSerializationContext()
    DetachedTimestampFile(OpSHA256(), proof).serialize(context)
    try:
        parse_proof(context.getbytes())
    except UNREADABLE:
        # The library writes deeper trees than it reads, and a calendar chooses the depth.
        raise RecordError(f"a calendar's reply would make {_name(proof_path(file))} unreadable") from None
    write_atomically(proof_path(file), context.getbytes())


def read_headers(file: Path) -> dict[int, Header]:
    path = headers_path(file)
    if not path.exists():
        return {}
    try:
        stored = decode(_small_file(path), _StoredHeaders).headers
        return {int(height): Header.from_hex(text) for height, text in stored.items()}
    except (OSError, ValueError):
        raise RecordError(f"{_name(path)} is damaged.", way_out=RESTORE) from None


def add_headers(file: Path, headers: Mapping[int, Header]) -> None:
    merged = {**read_headers(file), **headers}
    stored = {str(height): merged[height].raw.hex() for height in sorted(merged)}
    write_atomically(headers_path(file), json.dumps({"format": 1, "headers": stored}, indent=1) + "\n")


def _small_file(path: Path) -> bytes:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("too large")
    return path.read_bytes()


def _name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"
