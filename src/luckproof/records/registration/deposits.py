"""The receipt that says where a registration is public, if its protocol asks for that before any call."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from luckproof.errors import RecordError
from luckproof.protocol.files import write_atomically
from luckproof.protocol.protocols import Timestamping
from luckproof.records.registration.fetching import NotYetError, UnavailableError, request
from luckproof.records.registration.manifest import MANIFEST, Manifest, registration_number
from luckproof.records.stored import read_stored

ZENODO, SANDBOX = "https://zenodo.org", "https://sandbox.zenodo.org"
RECEIPT = "deposit.json"
FORMAT = 2
"""Format 1 has the same fields, but its date is that of Zenodo's record, and not of the manifest in it."""


@dataclass(frozen=True)
class Receipt:
    server: str
    record: int
    doi: str
    manifest: str
    """The SHA-256 of the manifest that the server gave to a reader without a token."""
    published: str
    """Since when the server has given out that very manifest, by its own clock."""


def time_of(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def server_address(url: str) -> str:
    return url.rstrip("/").removesuffix("/api")


def required_server(policy: Timestamping) -> str | None:
    if isinstance(policy.deposit, str):
        return server_address(policy.deposit)
    return ZENODO if policy.deposit else None


def deposit_command(manifests: Sequence[Manifest], server: str) -> str:
    flag = {ZENODO: "", SANDBOX: " --sandbox"}.get(server, f" --url {server}")
    folder = f"records/{manifests[0].fields['protocol']}/confirmatory/registration"
    return f"luckproof deposit {folder} --publish{flag}"


def write_receipt(manifest_folder: Path, receipt: Receipt) -> None:
    fields = {"format": FORMAT, **asdict(receipt)}
    write_atomically(manifest_folder / RECEIPT, json.dumps(fields, indent=1) + "\n")


def receipt_of(manifests: Sequence[Manifest], policy: Timestamping) -> Receipt | None:
    """The receipt for the manifest in force at the first reply, which may be an amendment."""
    manifest = manifests[registration_number(manifests)]
    path = manifest.folder / RECEIPT
    if not (policy.deposit and path.exists()):
        return None
    again = "Delete it, and deposit the registration again."
    receipt = read_stored(path, Receipt, f"The registration's {RECEIPT}", FORMAT, again)
    if (receipt.manifest, receipt.server) != (manifest.hash, required_server(policy)):
        raise RecordError(f"The registration's {RECEIPT} is for another manifest or server.", way_out=again)
    return receipt


def public_receipt(server: str, record: int) -> Receipt:
    """A record's receipt, from what anyone can see without a token. Raises `NotYetError` if not public."""
    address = f"{server}/api/records/{record}"
    try:
        fields = json.loads(_public(address))
        digest = hashlib.sha256(_public(f"{address}/files/{MANIFEST}/content")).hexdigest()
        # Asked last, so that a file which is replaced meanwhile cannot get the earlier one's date.
        file = json.loads(_public(f"{address}/files/{MANIFEST}"))
        # An owner can replace a file after publishing. That may leave its `created` as it was.
        published = max(fields["created"], file["created"], file["updated"], key=time_of)
        return Receipt(server, record, str(fields["doi"]), digest, published)
    except (ValueError, KeyError, TypeError):
        raise UnavailableError("its answer is not a record") from None


def _public(url: str) -> bytes:
    status, content_type, body = request("GET", url, allow_redirects=True)
    # A 403 that is not the API's own is a block on the way, and says nothing of the record.
    is_closed = status == 403 and "json" in (content_type or "json")
    if is_closed or status in (404, 410):
        raise NotYetError(f"HTTP {status}")
    if status >= 300:
        raise UnavailableError(f"HTTP {status}")
    return body
