"""Put a registration or a bundle on Zenodo as a draft. A note beside it remembers which draft."""

import hashlib
import html
import json
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from luckproof.endpoints.hosted.server_text import one_line
from luckproof.errors import InputError, UnfinishedError
from luckproof.pipeline.experiment import CONFIRMATORY, frozen_protocol
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.verifying.record import check_record
from luckproof.protocol.calls import Json
from luckproof.protocol.files import write_atomically
from luckproof.records.bundle import files_under, open_record, record_folder, write_zip
from luckproof.records.registration import deposits
from luckproof.records.registration.fetching import UnavailableError, request
from luckproof.records.registration.manifest import MANIFEST, Manifest, registration_number
from luckproof.records.stored import decode
from luckproof.tasks.publishing.privacy import check_privacy, what_goes_out
from luckproof.tasks.publishing.publish import LICENCE, archived, authors_of, registration_files

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_AGAIN = "The same command goes on from here."
_Drafts = dict[str, dict[str, int]]
"""What `*.deposit.json` holds: a draft's number, by the hash of its manifest and then by its server."""


class _File(msgspec.Struct):
    filename: str
    checksum: str


class Deposition(msgspec.Struct):
    """A deposition, as Zenodo's API gives it."""

    id: int
    links: Json = {}
    files: list[_File] = []
    metadata: Json = {}
    published: bool = msgspec.field(name="submitted", default=False)
    doi: str | None = None

    def __post_init__(self) -> None:
        self.doi = one_line(self.doi) if self.doi else None

    def holds(self, name: str, path: Path) -> bool:
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        return _File(name, md5) in self.files or _File(name, f"md5:{md5}") in self.files


class Zenodo:
    def __init__(self, url: str, token: str) -> None:
        try:
            address = urlsplit(url)
        except ValueError:
            address = urlsplit("")
        if not (address.scheme == "https" or (address.scheme == "http" and address.hostname in _LOOPBACK)):
            raise InputError("give an https address, since the token is sent to it.", "--url")
        self.url = deposits.server_address(url)
        self._depositions = f"{self.url}/api/deposit/depositions"
        self._token = token

    def create(self) -> Deposition:
        return _deposition(self._request("POST", self._depositions, json={}))

    def fetch(self, number: int) -> Deposition | None:
        """Fetches a deposition. None if it was deleted on Zenodo's site."""
        try:
            return _deposition(self._request("GET", f"{self._depositions}/{number}"))
        except _GoneError:
            return None

    def describe(self, draft: Deposition, metadata: Json) -> None:
        self._request("PUT", f"{self._depositions}/{draft.id}", json={"metadata": metadata})

    def upload(self, draft: Deposition, name: str, path: Path) -> None:
        bucket = str(draft.links.get("bucket"))
        if not bucket.startswith(f"{self.url}/"):
            raise UnfinishedError("Zenodo named an upload address on another server. The token was not sent.")
        with path.open("rb") as file:
            # Zenodo refuses the type that would be guessed from the file's name.
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(path.stat().st_size)}
            self._request("PUT", f"{bucket}/{quote(name)}", headers, upload=file)

    def publish(self, draft: Deposition) -> Deposition:
        return _deposition(self._request("POST", f"{self._depositions}/{draft.id}/actions/publish"))

    def _request(self, method: str, url: str, headers: Mapping[str, str] | None = None, **body: Any) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", **(headers or {})}
        try:
            status, _, answer = request(method, url, headers, patience_s=300, **body)
        except UnavailableError as error:
            raise UnfinishedError(f"{self.url} {error}.", way_out=_AGAIN) from None
        if status == 403 and not answer.lstrip().startswith(b"{"):
            raise UnfinishedError(
                f"{self.url}, or a proxy on the way, blocks this machine (HTTP 403, with a page that is not "
                "from its API).",
                way_out=f"Try from another network. {_AGAIN}",
            )
        if status in (401, 403):
            raise InputError(
                f"{self.url} refused the token (HTTP {status}).",
                way_out="It needs the scopes deposit:write and deposit:actions, and the sandbox has tokens "
                "of its own.",
            )
        if status in (404, 410) and method == "GET":
            raise _GoneError
        if status >= 300:
            said = answer.decode(errors="replace").replace(self._token, "[redacted]")
            raise UnfinishedError(f"{self.url} answered HTTP {status}: {said!r:.300}.", way_out=_AGAIN)
        try:
            return json.loads(answer)
        except ValueError:
            raise UnfinishedError(
                f"{self.url} answered with something that is not JSON.", "", _AGAIN
            ) from None


class _GoneError(Exception):
    """The server has no such deposition."""


def _deposition(fields: Any) -> Deposition:
    try:
        return msgspec.convert(fields, Deposition, strict=False)
    except msgspec.ValidationError:
        raise UnfinishedError("Zenodo's answer is not a deposition.", way_out=_AGAIN) from None


def deposit(
    path: Path, zenodo: Zenodo, publish: bool, publish_private: bool = False, publish_pending: bool = False
) -> tuple[Deposition, str | None]:
    """Uploads `path`. Returns the deposition and, if the run waits for a deposit, a sentence on that."""
    with open_record(path) as record, tempfile.TemporaryDirectory(prefix="luckproof-") as scratch:
        bundled = record.bagged_files is not None
        if not (bundled or record.registration_only):
            way_out = "Give its registration/ folder, or the bundle.zip that the target `publish` builds."
            raise InputError(f"{path} is a run's folder.", way_out=way_out)
        run = open_run(record.folder)
        if run.mode != CONFIRMATORY:
            raise InputError(f"{path} belongs to a {run.mode} run, which is no registration.")
        kind, path = "bundle" if bundled else "registration", record_folder(path)
        strength = check_record(record).strength if bundled else None
        contents = files_under(record.folder) if bundled else registration_files(run)
        agreement = None if publish_private else "--publish-private"
        private = check_privacy(run, contents, Path(), agreement, for_good=publish)
        if strength and strength.seal and "pending" in (strength.timestamp.level, strength.seal.level):
            pending = "A timestamp in this bundle is still pending, and would stay so in a published deposit."
            agreed = " --config publish_private=true" if private else ""
            way_out = f"In half a day, pack it again: `luckproof run {run.name} --target publish{agreed}`."
            if publish and not publish_pending:
                raise UnfinishedError(
                    f"{pending} Nothing went out.",
                    way_out=f"{way_out} To publish it as it is, add --publish-pending.",
                )
            if not publish:
                print(pending, way_out, file=sys.stderr)
        print(what_goes_out(run, private), file=sys.stderr)
        archive = path
        if not (bundled and path.is_file()):
            archive = Path(scratch) / "archive.zip"
            write_zip(archive, archived(path) if bundled else contents)
        files = {
            f"{run.name}-{kind}.zip": archive,
            "registration.md": run.manifests[0].folder / "registration.md",
        }
        note, metadata = path.with_name(f"{kind}.deposit.json"), _metadata(run, bundled)
        required = None if bundled else deposits.required_server(run.policy)
        if required != zenodo.url:
            draft = _draft(zenodo, note, run.manifests[0].hash)
            gate = f"This does not open the gate: the protocol asks for a deposit on {required}."
            return _complete(zenodo, draft, files, metadata, publish, note), gate if required else None
        if not path.is_dir():
            way_out = "Give the run's registration/ folder, for the receipt."
            raise InputError(f"{path} is an archive.", way_out=way_out)
        manifest = run.manifests[registration_number(run.manifests)]
        draft = _draft(zenodo, note, manifest.hash)
        if draft.published:
            # The archive's proofs and amendments may have grown since. The manifest fixes what matters.
            archives = {file.filename for file in draft.files if file.filename.endswith(".zip")}
            files = {name: file for name, file in files.items() if name not in archives}
        # The manifest also goes up by itself, where a reader can check it.
        draft = _complete(zenodo, draft, files | {MANIFEST: manifest.path}, metadata, publish, note)
        if not draft.published:
            return (
                draft,
                "No call is made until it is public. If you publish it there, run this command again.",
            )
        folder = path / manifest.folder.relative_to(run.manifests[0].folder)  # `run` is only a copy.
        deposits.write_receipt(folder, _receipt(zenodo, draft, manifest))
        return draft, "The DOI is in the record, and the study can be run."


def _receipt(zenodo: Zenodo, published: Deposition, manifest: Manifest) -> deposits.Receipt:
    try:
        receipt = deposits.public_receipt(zenodo.url, published.id)
    except UnavailableError as error:
        raise UnfinishedError(
            f"Deposition {published.id} is published, but a reader without a token cannot fetch its "
            f"{MANIFEST} ({error}).",
            way_out="See that its files are open to all, and run the same command.",
        ) from None
    if receipt.manifest != manifest.hash:
        raise UnfinishedError(
            f"The public {MANIFEST} of deposition {published.id} is not this registration's."
        )
    return receipt


def _draft(zenodo: Zenodo, note: Path, manifest: str) -> Deposition:
    try:
        drafts = decode(note.read_bytes(), _Drafts) if note.exists() else {}
    except ValueError:
        raise InputError(f"{note} is damaged.", way_out="Delete it to start a new draft.") from None
    number = drafts.setdefault(manifest, {}).get(zenodo.url)
    if number is not None and (earlier := zenodo.fetch(number)):
        return earlier
    draft = zenodo.create()
    drafts[manifest][zenodo.url] = draft.id
    write_atomically(note, json.dumps(drafts, indent=1) + "\n")
    return draft


def _complete(
    zenodo: Zenodo, draft: Deposition, files: dict[str, Path], metadata: Json, publish: bool, note: Path
) -> Deposition:
    lacking = {name: path for name, path in files.items() if not draft.holds(name, path)}
    if draft.published:
        if lacking:
            raise InputError(
                f"Deposition {draft.id} is published with other contents, and cannot change.",
                way_out=f"Add a new version on Zenodo's site, or delete {note} to start a separate deposit.",
            )
        return draft
    for name, path in lacking.items():
        zenodo.upload(draft, name, path)
    # Only once, so that what the authors edit on Zenodo's site stays.
    if not draft.metadata.get("title"):
        zenodo.describe(draft, metadata)
    uploaded = zenodo.fetch(draft.id)
    if not uploaded:
        raise UnfinishedError("The draft was deleted meanwhile.", way_out="The same command makes a new one.")
    for name, path in files.items():
        if not uploaded.holds(name, path):
            way_out = "Run the same command again."
            raise UnfinishedError(f"Zenodo's copy of {name} has another checksum.", way_out=way_out)
    return zenodo.publish(uploaded) if publish else uploaded


def _metadata(run: Run, bundled: bool) -> Json:
    protocol = frozen_protocol(run.manifests[-1])
    description = (
        f"{'The complete record' if bundled else 'The registration'} of the luckproof study {protocol.name}. "
        f"The registration's SHA-256 is {run.manifests[0].hash}. "
        "Check the archive with: luckproof verify FILE"
    )
    return {
        "title": protocol.title if bundled else f"Registration: {protocol.title}",
        "upload_type": "dataset" if bundled else "other",
        "description": f"<p>{html.escape(description)}</p>",
        "creators": [{"name": author} for author in authors_of(protocol)],
        "access_right": "open",
        "license": LICENCE.lower(),
    }
