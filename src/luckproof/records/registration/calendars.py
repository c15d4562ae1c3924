"""Giving a file's hash to OpenTimestamps calendars, and fetching the path to a block later."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from opentimestamps.calendar import DEFAULT_AGGREGATORS, DEFAULT_CALENDAR_WHITELIST
from opentimestamps.core.op import OpAppend, OpSHA256
from opentimestamps.core.serialize import BytesDeserializationContext
from opentimestamps.core.timestamp import Timestamp

from luckproof.errors import RecordError
from luckproof.protocol.files import sha256_file
from luckproof.records.registration.bitcoin import Explorers
from luckproof.records.registration.fetching import PATIENCE_S, NotYetError, UnavailableError, ask_all, fetch
from luckproof.records.registration.proofs import (
    UNREADABLE,
    add_headers,
    block_claims,
    pending_places,
    proof_path,
    read_headers,
    read_proof,
    write_proof,
)

_BRIEF_S = 5.0
_ACCEPT = {"Accept": "application/vnd.opentimestamps.v1"}


def stamp(file: Path, calendars: Sequence[str], required: bool) -> None:
    """Gets a file its proof from the calendars. An existing one stays: its nonce cannot be drawn again."""
    if proof_path(file).exists():
        return
    if not calendars:
        raise UnavailableError("no calendar is set")
    proof = Timestamp(bytes.fromhex(sha256_file(file)))
    blinded = proof.ops.add(OpAppend(os.urandom(16))).ops.add(OpSHA256())
    answers = ask_all(lambda url: _submit(url, blinded.msg), calendars, PATIENCE_S if required else _BRIEF_S)
    causes = []
    for url, answer in zip(calendars, answers, strict=True):
        if isinstance(answer, UnavailableError):
            causes.append(f"{_host(url)}: {answer}")
        else:
            blinded.merge(answer)
    # Two of the four public calendars, as `ots stamp` asks; a shorter list may still lose one.
    needed = 2 if required and len(calendars) > 2 else 1
    if len(calendars) - len(causes) < needed:
        raise UnavailableError("; ".join(causes))
    try:
        write_proof(file, proof)
    except RecordError as error:
        raise UnavailableError(str(error)) from None


def upgrade(file: Path, calendars: Sequence[str], explorers: Explorers) -> list[str]:
    """Adds to the proof whatever agreed headers bear out, and nothing else. Returns what went wrong."""
    proof, troubles = read_proof(file), []
    try:
        # Another program may have upgraded the proof, and stored no header.
        if not read_headers(file):
            _store_headers(file, block_claims(proof)[:1], explorers)
    except UnavailableError as error:
        troubles.append(str(error))
    places = [(step.msg, url) for step, url in pending_places(proof) if not block_claims(step)]
    troubles += [
        f"{_host(url)}: not among the calendars set" for _, url in places if not _allowed(url, calendars)
    ]
    places = [(message, url) for message, url in places if _allowed(url, calendars)]
    answers = ask_all(
        lambda place: _fragment(f"{place[1].rstrip('/')}/timestamp/{place[0].hex()}", place[0]), places
    )
    for (_, url), answer in zip(places, answers, strict=True):
        try:
            if isinstance(answer, UnavailableError):
                raise answer
            _merge(file, answer, explorers)
        except NotYetError:
            pass
        except (UnavailableError, RecordError) as error:
            troubles.append(f"{_host(url)}: {error}")
    return troubles


def _merge(file: Path, fragment: Timestamp, explorers: Explorers) -> None:
    if not block_claims(fragment):
        raise NotYetError
    _store_headers(file, block_claims(fragment), explorers)
    proof = read_proof(file)
    next(step for step, _ in pending_places(proof) if step.msg == fragment.msg).merge(fragment)
    write_proof(file, proof)


def _store_headers(file: Path, claims: Sequence[tuple[int, bytes]], explorers: Explorers) -> None:
    headers = {}
    for height, root in claims:
        headers[height] = explorers.header_at(height)
        if headers[height].merkle_root != root:
            raise UnavailableError(f"its proof does not lead to block {height}, which it names")
    if headers:
        add_headers(file, headers)


def _submit(url: str, digest: bytes) -> Timestamp:
    fragment = _fragment(f"{url.rstrip('/')}/digest", digest, body=digest)
    if not any(pending_places(fragment)):
        raise UnavailableError("its reply holds no promise")
    return fragment


def _fragment(url: str, message: bytes, body: bytes | None = None) -> Timestamp:
    context = BytesDeserializationContext(fetch(url, body, _ACCEPT))
    try:
        fragment = Timestamp.deserialize(context, message)
        context.assert_eof()
    except UNREADABLE:
        raise UnavailableError("its reply makes no sense") from None
    return fragment


def _allowed(url: str, calendars: Sequence[str]) -> bool:
    """Whether a calendar that a proof names may be asked. A proof must not send us to just any address."""
    chosen = [calendar.rstrip("/") for calendar in calendars]
    # The public pools hand a digest on to calendars with other names.
    uses_pools = any(calendar in DEFAULT_AGGREGATORS for calendar in chosen)
    return url.rstrip("/") in chosen or (uses_pools and url in DEFAULT_CALENDAR_WHITELIST)


def _host(url: str) -> str:
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return "a calendar"
