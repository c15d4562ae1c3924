"""The claims about a registration: what was fixed and when, what was amended, and where it is public."""

import math
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from luckproof.errors import RecordError, UnfinishedError
from luckproof.pipeline.amending.amend import unamendable_change
from luckproof.pipeline.experiment import frozen_protocol
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.verifying.strength import NOT_STAMPED, Claim, Deposited, Level, Proved, Strength, Tell
from luckproof.records.bundle import copy_file
from luckproof.records.registration import deposits, gate
from luckproof.records.registration.bitcoin import CONFIRMATIONS, Chain, Explorers, Header
from luckproof.records.registration.calendars import upgrade
from luckproof.records.registration.deposits import time_of
from luckproof.records.registration.fetching import NotYetError, UnavailableError
from luckproof.records.registration.manifest import (
    Manifest,
    check_amendment,
    newly_given_up,
    registration_number,
)
from luckproof.records.registration.proofs import Evidence, evidence_of, proof_path, read_headers
from luckproof.records.run_journals import journal_paths
from luckproof.report.numbers import counted

_CLOCK_ERROR = timedelta(minutes=10)
NO_DEPOSIT = Deposited("none", "none is registered")
_ON_TEST_CHAIN = Proved("test_chain", "on a test chain, which proves nothing")
_NO_BEACON = Proved("none", "none, so nothing proves that the calls came after the registration")


@dataclass(frozen=True)
class OutsideSources:
    """The reader's own sources, for `--online`."""

    calendars: list[str]
    explorers: list[str]


def check_registration(run: Run, outside: OutsideSources | None, tell: Tell) -> Strength:
    first = run.manifests[0]
    count = len(first.files)
    tell(Claim("ok", f"The {count} frozen files match the manifest, whose SHA-256 is {first.hash}."))
    for number in range(1, len(run.manifests)):
        tell(_amendment_claim(run, number))
    if not gate.is_confirmatory(run.manifests):
        tell(Claim("note", gate.standing(run.folder, run.manifests, run.policy).sentence))
        return Strength(run.mode, first.hash, NOT_STAMPED, _NO_BEACON, NO_DEPOSIT)
    stamp = check_timestamp("The registration", first.path, run, outside, tell)
    for number, manifest in enumerate(run.manifests[1:], 1):
        is_minor = number != registration_number(run.manifests)
        level, text = check_timestamp(f"Amendment {number}", manifest.path, run, outside, tell, is_minor)
        if not is_minor:
            stamp = Proved(level, f"of amendment {number}, which was made before any reply: {text}")
    try:
        gate.require_stamped(run.folder, run.manifests, run.policy)
    except gate.ClosedError as error:
        raise RecordError(
            f"The protocol's rule `require: {run.policy.require}` is not met: {error.cause}."
        ) from None
    beacon = _check_beacon(run, outside, tell)
    return Strength(run.mode, first.hash, stamp, beacon, _check_deposit(run, outside is not None, tell))


def check_timestamp(
    subject: str, file: Path, run: Run, outside: OutsideSources | None, tell: Tell, minor: bool = False
) -> Proved:
    """How far a file's date is proved. What is told of a `minor` one is a mere detail."""
    chain = gate.chain_of(run.policy)
    evidence = evidence_of(file, chain)
    if outside and evidence.state in ("pending", "unchecked"):
        evidence, troubles = _upgraded_copy(file, chain, outside)
        if troubles and evidence.state != "verified":
            causes = "; ".join(troubles)
            tell(Claim("note", f"{subject} may be in a block by now. Not asked, or no answer: {causes}."))
    text = f"{subject} is {gate.describe(evidence, chain)}"
    if evidence.header is None or evidence.height is None:
        tell(Claim("detail" if minor else "note", f"{text}."))
        return Proved("pending", "pending, which proves no date yet") if evidence.calendars else NOT_STAMPED
    source = _confirm(evidence.height, evidence.header, chain, outside)
    if chain.test:
        tell(Claim("detail" if minor else "note", f"{text}."))
        return _ON_TEST_CHAIN
    tell(Claim("detail" if minor else "ok", f"{text}: {source}."))
    return Proved(_level(outside), f"Bitcoin block {evidence.height} ({evidence.header.time}), {source}")


def _level(outside: OutsideSources | None) -> Level:
    return "confirmed" if outside else "bitcoin"


def _amendment_claim(run: Run, number: int) -> Claim:
    check_amendment(run.manifests, number)
    before, after = run.manifests[number - 1 : number + 1]
    if key := unamendable_change(frozen_protocol(before), frozen_protocol(after)):
        raise RecordError(f"Amendment {number} changes the protocol's `{key}`, which no amendment may.")
    fields = after.fields
    changes = [
        *fields["changed"],
        *(f"withdraws {id_}" for id_ in fields["withdrawn"] if id_ not in before.fields.get("withdrawn", [])),
        *(key for key in ("methods", "weights", "software") if fields.get(key) != before.fields.get(key)),
    ]
    if closed := newly_given_up(run.manifests, number):
        changes.append(f"gives up {counted(len(closed), 'call')}")
    _check_closing(before, after, number)
    if fields.get("closed_at") != before.fields.get("closed_at"):
        changes.append("closes the run early")
    if fields.get("replaced_judges") != before.fields.get("replaced_judges"):
        changes.append("replaces a judge")
    return Claim(
        "ok",
        f"Amendment {number} is linked to the manifest before it. It came after {fields['replies_seen']:,} "
        f"replies ({'; '.join(changes)}). Its reason: {fields['reason']!r}",
    )


def _check_closing(before: Manifest, after: Manifest, number: int) -> None:
    earlier, counts = (manifest.fields.get("closed_at", {}) for manifest in (before, after))
    is_early = counts and not after.fields["replies_seen"]
    if is_early or any(count < 0 for count in counts.values()):
        raise RecordError(f"Amendment {number} closes the run in a way that luckproof never writes.")
    panel = {endpoint.id for endpoint in frozen_protocol(after).endpoints}
    if any(counts.get(id_, math.inf) > earlier[id_] for id_ in panel.intersection(earlier)):
        raise RecordError(f"Amendment {number} opens worlds again that closing the run had left out.")


def _check_beacon(run: Run, outside: OutsideSources | None, tell: Tell) -> Proved:
    chain, height = gate.chain_of(run.policy), gate.beacon_height(run.manifests, run.policy)
    if height is None:
        text = "No beacon is registered, so nothing proves that the calls came after the registration."
        tell(Claim("note", text))
        return _NO_BEACON
    last = height + CONFIRMATIONS
    source = _confirm(last, read_headers(run.manifests[0].path)[last], chain, outside)
    text = f"The worlds' seed comes from block {height}, with linked headers from the proof's to {last}"
    if chain.test:
        tell(Claim("note", f"{text}. On a test chain that proves nothing."))
        return _ON_TEST_CHAIN
    if not run.experiment.design.seeded_worlds:
        tell(Claim("note", f"{text}. {gate.FIXED_WORLDS}"))
        return Proved("none", f"block {height}, but the worlds are fixed rows: the calls may have come first")
    tell(Claim("ok", f"{text}, so the prompts cannot be older than the registration: {source}."))
    if number := registration_number(run.manifests):
        return Proved(
            "none", f"block {height}, but nothing proves that amendment {number} came before the calls"
        )
    return Proved(_level(outside), f"the prompts depend on Bitcoin block {height}, {source}")


def _confirm(height: int, header: Header, chain: Chain, outside: OutsideSources | None) -> str:
    if outside is None:
        return "bundled header only (--online asks outside sources)"
    explorers = Explorers(outside.explorers, chain)
    try:
        agreed = explorers.header_at(height)
    except UnavailableError as error:
        raise UnfinishedError(f"Outside sources did not confirm block {height} ({error}).") from None
    if agreed != header:
        raise RecordError(
            f"The record's header of block {height} is not the one that {explorers.names} show."
        )
    return f"confirmed by outside sources ({explorers.names})"


def _upgraded_copy(file: Path, chain: Chain, outside: OutsideSources) -> tuple[Evidence, list[str]]:
    """Upgrades a copy of a pending proof, which may be in a block by now. Returns evidence and troubles."""
    with tempfile.TemporaryDirectory(prefix="luckproof-") as folder:
        copy = Path(folder) / file.name
        copy_file(file, copy)
        copy_file(proof_path(file), proof_path(copy))
        troubles = upgrade(copy, outside.calendars, Explorers(outside.explorers, chain))
        return evidence_of(copy, chain), troubles


def _check_deposit(run: Run, online: bool, tell: Tell) -> Deposited:
    if not run.policy.deposit:
        return NO_DEPOSIT
    receipt = deposits.receipt_of(run.manifests, run.policy)
    if receipt is None:
        if journal_paths(run.folder):
            raise RecordError(
                "The protocol requires a public deposit before any call, but the record has none."
            )
        # So it is with the deposited archive itself, which cannot hold its own receipt.
        return Deposited("none", "required before any call, but this copy holds no receipt")
    text = f"DOI {receipt.doi}, published {receipt.published[:16]}"
    cited = receipt.doi, receipt.published
    # A record must not make its reader contact a server of the author's choice.
    if receipt.server != deposits.ZENODO:
        tell(Claim("note", f"The registration's deposit is on {receipt.server}, which is not asked."))
        return Deposited("other_server", f"{text}, not on Zenodo itself, by the record's own word", *cited)
    if not online:
        tell(Claim("note", f"The registration is said to be public, with the DOI {receipt.doi}."))
        return Deposited("claimed", f"{text}, by the record's own word (--online asks Zenodo)", *cited)
    try:
        public = deposits.public_receipt(receipt.server, receipt.record)
    except NotYetError as error:
        raise RecordError(
            f"Zenodo shows no public registration as record {receipt.record} ({error})."
        ) from None
    except UnavailableError as error:
        raise UnfinishedError(f"Zenodo did not confirm the deposit ({error}).") from None
    if (public.manifest, public.doi) != (receipt.manifest, receipt.doi):
        raise RecordError(f"Zenodo's record {receipt.record} has another manifest or DOI than the receipt.")
    tell(Claim("ok", f"Zenodo shows this very manifest to anyone, with the DOI {receipt.doi}."))
    # Only Zenodo's date for the file counts. A receipt is the authors' word, and may be older than the file.
    since = public.published[:16]
    if time_of(public.published) > time_of(receipt.published) + _CLOCK_ERROR:
        text = f"The receipt says {receipt.published[:16]}, but Zenodo's manifest dates from {since}."
        tell(Claim("note", text))
    text = f"DOI {public.doi}, published {since}, confirmed by Zenodo"
    return Deposited("confirmed", text, public.doi, public.published)


def against_first_call(deposit: Deposited, first_call: str | None, tell: Tell) -> Deposited:
    published = deposit.published
    if not (published and first_call) or time_of(published) <= time_of(first_call) + _CLOCK_ERROR:
        return deposit
    text = f"published {published[:16]}, AFTER the first call ({first_call[:16]})"
    tell(Claim("note", f"The registration's deposit was {text}."))
    return deposit._replace(level="late", text=f"DOI {deposit.doi}, {text}")
