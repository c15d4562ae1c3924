"""The gate in front of every confirmatory call. It reads only what is stored, and checks it each time."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from luckproof.errors import RecordError, UnfinishedError
from luckproof.protocol.protocols import Timestamping
from luckproof.records.registration.bitcoin import CONFIRMATIONS, Chain, Header, check_links
from luckproof.records.registration.deposits import deposit_command, receipt_of, required_server
from luckproof.records.registration.manifest import Manifest, registration_number
from luckproof.records.registration.proofs import Evidence, evidence_of, read_headers

FIXED_WORLDS = "The worlds are fixed rows, so the prompts could be known before that block."
_UNREGISTERED = {"pilot": "a pilot", "rehearsal": "a rehearsal on simulated agents"}


@dataclass(frozen=True)
class Standing:
    """What is proved of a registration's date."""

    timestamped: bool
    sentence: str
    is_pending: bool = False


class ClosedError(UnfinishedError):
    def __init__(self, manifests: Sequence[Manifest], cause: str) -> None:
        command = f"luckproof run {manifests[0].fields['protocol']}"
        super().__init__(f"No call may be made: {cause}. `{command}` sees to that.")
        self.cause = cause


def is_confirmatory(manifests: Sequence[Manifest]) -> bool:
    return manifests[0].fields["mode"] == "confirmatory"


def chain_of(policy: Timestamping) -> Chain:
    return Chain(test=policy.test_chain)


def require_open(folder: Path, manifests: Sequence[Manifest], policy: Timestamping) -> None:
    require_stamped(folder, manifests, policy)
    server = required_server(policy)
    if server and is_confirmatory(manifests) and not receipt_of(manifests, policy):
        # What was public cannot be made private again, so no run does it by itself.
        raise UnfinishedError(
            "No call may be made until the registration is public, as `timestamp.deposit` asks.",
            way_out="Publish it, for anyone to read and copy, and then run the study again:\n"
            f"  {deposit_command(manifests, server)}",
        )


def require_stamped(folder: Path, manifests: Sequence[Manifest], policy: Timestamping) -> None:
    if not is_confirmatory(manifests):
        return
    first, *amendments = [evidence_of(manifest.path, chain_of(policy)) for manifest in manifests]
    if policy.require == "none":
        return
    if not first.accepted:
        raise ClosedError(manifests, "no calendar has accepted the registration's hash")
    if policy.require == "bitcoin" and first.state != "verified":
        raise ClosedError(manifests, "the registration's proof has not been checked against a Bitcoin block")
    for number, evidence in enumerate(amendments, 1):
        if not evidence.accepted:
            raise ClosedError(manifests, f"no calendar has accepted the hash of amendment {number}")
    beacon_seed(folder, manifests, policy)


def beacon_height(manifests: Sequence[Manifest], policy: Timestamping) -> int | None:
    if not (is_confirmatory(manifests) and policy.beacon_after):
        return None
    height = manifests[0].fields.get("beacon_height")
    if height is None or height < 0:
        raise RecordError("registration/manifest.json names no beacon block, but its protocol asks for one.")
    return height


def beacon_seed(folder: Path, manifests: Sequence[Manifest], policy: Timestamping) -> str | None:
    if (height := beacon_height(manifests, policy)) is None:
        return None
    block = _beacon_block(manifests, policy, height)
    return hashlib.sha256(f"luckproof beacon 1\n{manifests[0].hash}\n{block.hash}".encode()).hexdigest()


def missed_beacon(manifests: Sequence[Manifest], height: int, cause: str) -> UnfinishedError:
    name = manifests[0].fields["protocol"]
    return UnfinishedError(
        f"The beacon was missed: the proof must be in a block at or below {height}, but {cause}. "
        "No call was made.",
        way_out="If a calendar was only down, the same command asks it again. Otherwise register anew with "
        f"`luckproof new NAME --from {name}`, which discloses this registration, and keep its folder.",
    )


def standing(
    folder: Path, manifests: Sequence[Manifest], policy: Timestamping, seeded_worlds: bool = True
) -> Standing:
    if not is_confirmatory(manifests):
        kind = _UNREGISTERED.get(manifests[0].fields["mode"], "an exploratory run")
        return Standing(False, f"This is {kind}: it is not registered and not timestamped.")
    evidence = evidence_of(manifests[0].path, chain_of(policy))
    sentence = f"The registration is {describe(evidence, chain_of(policy))}."
    if (height := beacon_height(manifests, policy)) is not None:
        try:
            block = _beacon_block(manifests, policy, height)
            sentence += f" The worlds' seed comes from block {height} ({block.time}), at or after that one."
        except UnfinishedError:
            sentence += f" The worlds' seed is to come from block {height}, and is not known."
        if not seeded_worlds:
            sentence += f" {FIXED_WORLDS}"
    timestamped = evidence.accepted and not (policy.test_chain and evidence.state == "verified")
    is_pending = not evidence.header
    if number := registration_number(manifests):
        amended = evidence_of(manifests[number].path, chain_of(policy))
        sentence += (
            f" Amendment {number}, made before any reply, takes the registration's place, and is "
            f"{describe(amended, chain_of(policy))}."
        )
        timestamped = timestamped and amended.accepted
        is_pending = is_pending or not amended.header
    if receipt := receipt_of(manifests, policy):
        sentence += f" It was made public on {receipt.published[:10]}, with the DOI {receipt.doi}."
    return Standing(timestamped, sentence, is_pending)


def describe(evidence: Evidence, chain: Chain) -> str:
    """The evidence in words that complete "The registration is ..."."""
    if evidence.header and chain.test:
        return f"in block {evidence.height} of a test chain, which proves nothing: it is not timestamped"
    if evidence.header:
        return f"timestamped in Bitcoin block {evidence.height} ({evidence.header.time})"
    if evidence.calendars:
        calendars = f"{evidence.calendars} calendar{'s' if evidence.calendars > 1 else ''}"
        return f"pending with {calendars}: until its proof is checked against a block, that proves no date"
    if evidence.state == "absent":
        return "not timestamped: no calendar accepted its hash, so nothing proves when it was made"
    return "not timestamped: its proof holds nothing that can be checked here"


def _beacon_block(manifests: Sequence[Manifest], policy: Timestamping, height: int) -> Header:
    file, last = manifests[0].path, height + CONFIRMATIONS
    proved = evidence_of(file, chain_of(policy)).block
    if proved is None:
        raise ClosedError(manifests, "the registration's proof has not been checked against a Bitcoin block")
    if proved > height:
        raise missed_beacon(manifests, height, f"it is in block {proved}")
    headers = read_headers(file)
    if last not in headers:
        raise ClosedError(manifests, f"the beacon, block {height}, lacks its {CONFIRMATIONS} confirmations")
    try:
        check_links(headers, proved, last)
    except RecordError as error:
        raise RecordError(f"registration/manifest.json.headers holds a wrong beacon: {error}.") from None
    return headers[height]
