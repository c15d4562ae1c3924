"""Getting a registration its proof, and waiting for Bitcoin where the protocol asks for that."""

import math
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from luckproof.errors import InputError, RecordError, UnfinishedError
from luckproof.protocol.calls import Json
from luckproof.protocol.files import locked, now
from luckproof.protocol.protocols import Timestamping
from luckproof.protocol.settings import Settings
from luckproof.records.registration import gate
from luckproof.records.registration.bitcoin import CONFIRMATIONS, Explorers
from luckproof.records.registration.calendars import stamp, upgrade
from luckproof.records.registration.fetching import UnavailableError
from luckproof.records.registration.manifest import Manifest, registration_number
from luckproof.records.registration.proofs import add_headers, evidence_of, proof_path, read_headers
from luckproof.records.run_journals import RunJournals, journal_paths

STAMP_LOCK = "work/stamp.lock"
_BLOCKS_AN_HOUR = 6
# A calendar gives out a proof only once its block has some confirmations.
_GRACE_BLOCKS = 2 * CONFIRMATIONS
_TRY_AGAIN = "Check the network and `calendars` in workflow/config.yaml, then run the study again."
_OFFLINE = (
    "\nThe protocol is frozen now. To run it offline, with no timestamp, copy it with "
    "`luckproof new NAME --from {}`, and write `timestamp: {{require: none}}` in the copy."
)


def beacon_fields(policy: Timestamping, settings: Settings) -> Json:
    """The manifest's fields for a beacon. Also refuses settings with which the gate could never open."""
    if policy.require != "bitcoin":
        return {}
    if not settings.calendars:
        where = "calendars (workflow/config.yaml, or LUCKPROOF_CALENDARS)"
        raise InputError("`require: bitcoin` needs at least one.", where)
    explorers = Explorers(settings.explorers, gate.chain_of(policy))
    explorers.require_enough()
    if not policy.beacon_after:
        return {}
    try:
        tip = explorers.tip()
        explorers.header_at(tip)
    except UnavailableError as error:
        raise UnfinishedError(
            f"The beacon needs the chain's height, which is not known ({error}). Nothing was frozen.",
            way_out="Check `explorers` in workflow/config.yaml, and run the same command.",
        ) from None
    height = tip + policy.beacon_after
    _say(
        f"The worlds' seed will come from block {height}, so no call is made for "
        f"{_duration(policy.beacon_after + CONFIRMATIONS)}. You can stop the wait and resume it at any time."
    )
    return {"beacon_height": height}


def register(folder: Path, manifests: Sequence[Manifest], policy: Timestamping, settings: Settings) -> None:
    if not gate.is_confirmatory(manifests):
        return
    stamp_manifests(folder, manifests, policy, settings)
    if policy.require == "bitcoin":
        _wait_for_bitcoin(folder, manifests, policy, settings)
    gate.require_open(folder, manifests, policy)
    _say(gate.standing(folder, manifests, policy).sentence)


def stamp_manifests(
    folder: Path, manifests: Sequence[Manifest], policy: Timestamping, settings: Settings
) -> None:
    required = policy.require != "none"
    with locked(folder / STAMP_LOCK):
        for number, manifest in enumerate(manifests):
            proof = proof_path(manifest.path)
            if not proof.exists() and _is_too_late_to_stamp(folder, manifests, number):
                if required:
                    raise RecordError(
                        f"{proof.relative_to(folder).as_posix()} is gone, and calls were made under it. A "
                        "new stamp would not show what came first.",
                        way_out="Restore the file from a copy.",
                    )
                continue
            name = f"amendment {number}" if number else "the registration"
            try:
                stamp(manifest.path, settings.calendars, required)
            except UnavailableError as error:
                if required:
                    raise UnfinishedError(
                        f"Too few calendars accepted the hash of {name} ({error}), so no call is made "
                        "under it.",
                        way_out=_TRY_AGAIN + ("" if number else _OFFLINE.format(manifest.fields["protocol"])),
                    ) from None
                _say(f"No calendar accepted the hash of {name} ({error}). Going on: it is not timestamped.")


def _is_too_late_to_stamp(folder: Path, manifests: Sequence[Manifest], number: int) -> bool:
    """Whether data exist that a new stamp of the registration, or of its stand-in, would seem to precede."""
    if number == 0:
        return bool(journal_paths(folder))
    return number <= registration_number(manifests) and RunJournals(folder).tally().answered > 0


def try_upgrades(folder: Path, files: Sequence[Path], policy: Timestamping, settings: Settings) -> None:
    """One attempt, without waiting, to tie each proof that is still pending to a block."""
    explorers = Explorers(settings.explorers, gate.chain_of(policy))
    if not (explorers.enough and settings.calendars):
        return
    with locked(folder / STAMP_LOCK):
        for file in files:
            if evidence_of(file, explorers.chain).state in ("pending", "unchecked"):
                for trouble in upgrade(file, settings.calendars, explorers):
                    _say(f"{file.relative_to(folder).as_posix()} was not upgraded by {trouble}.")


def _wait_for_bitcoin(
    folder: Path, manifests: Sequence[Manifest], policy: Timestamping, settings: Settings
) -> None:
    explorers = Explorers(settings.explorers, gate.chain_of(policy))
    height, shown = gate.beacon_height(manifests, policy), None
    while True:
        # Locked for one look at a time, so that an amendment need not wait for a day.
        with locked(folder / STAMP_LOCK):
            waiting = _wait_for_proof(manifests, height, settings, explorers)
            if not waiting and height is not None:
                waiting = _wait_for_beacon(manifests[0].path, height, explorers)
        if not waiting:
            return
        if waiting != shown:
            _say(f"{now()[:16]}Z {waiting} Looking every {settings.poll_s:g} s; stopping loses nothing.")
            shown = waiting
        time.sleep(settings.poll_s)


def _wait_for_proof(
    manifests: Sequence[Manifest], beacon: int | None, settings: Settings, explorers: Explorers
) -> str | None:
    """What is still awaited, or None once the registration is in a block, and not after the beacon."""
    file, latest = manifests[0].path, math.inf if beacon is None else beacon
    block = evidence_of(file, explorers.chain).block
    if block is not None and block <= latest:
        return None
    explorers.require_enough()
    # The height is read first: read afterwards, it could count blocks that came after the calendars' answers.
    tip = 0
    with suppress(UnavailableError):
        tip = 0 if beacon is None else explorers.tip()
    troubles = upgrade(file, settings.calendars, explorers)
    block = evidence_of(file, explorers.chain).block
    if block is not None and block <= latest:
        return None
    notes = "".join(f" ({trouble})" for trouble in troubles)
    # A calendar that is down may hold a proof that was in time, so one late proof does not settle it.
    if beacon is not None and (tip > beacon + _GRACE_BLOCKS or (block is not None and not troubles)):
        cause = f"it is in block {block}" if block else f"the chain is at {tip} and no calendar shows one"
        raise gate.missed_beacon(manifests, beacon, cause + notes)
    return (
        f"Waiting for a calendar to put the registration in a {explorers.chain.name} block, which takes "
        f"from a few hours to half a day{notes}."
    )


def _wait_for_beacon(file: Path, beacon: int, explorers: Explorers) -> str | None:
    last = beacon + CONFIRMATIONS
    evidence = evidence_of(file, explorers.chain)
    assert evidence.height is not None
    if read_headers(file).keys() >= set(range(evidence.height, last + 1)):
        return None
    explorers.require_enough()
    waiting = f"Waiting for block {last}, which confirms the beacon at {beacon}"
    try:
        if (tip := explorers.tip()) < last:
            return f"{waiting}: the chain is at {tip}, so {_duration(last - tip)} more."
        headers = explorers.linked_headers(evidence.height, last)
    except UnavailableError as error:
        return f"{waiting} ({error})."
    if headers[evidence.height] != evidence.header:
        return f"{waiting} (the explorers' chain no longer holds the proof's block {evidence.height})."
    add_headers(file, headers)
    return None


def _duration(blocks: int) -> str:
    hours = round(blocks / _BLOCKS_AN_HOUR)
    if 20 <= hours <= 30:
        return f"about a day ({hours} hours)"
    return f"about {hours} hours" if hours > 1 else f"about {blocks * 60 // _BLOCKS_AN_HOUR} minutes"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
