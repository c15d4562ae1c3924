"""The last look at a record before it leaves this machine, and what its authors are told of it.

Private text is kept out when a file is frozen and when a response is recorded. Earlier releases took in more,
and a chain of hashes cannot be edited, so here it can only be named.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from luckproof.designs.echo.items import read_items
from luckproof.designs.excerpts import excerpt_in_use
from luckproof.endpoints.hosted.public import known_fields, public_name
from luckproof.endpoints.hosted.server_text import one_line, parsed, received_bytes
from luckproof.errors import InputError
from luckproof.pipeline.comments import commented_files
from luckproof.pipeline.experiment import CONFIRMATORY, frozen_experiment, frozen_protocol
from luckproof.pipeline.runs.other_runs import listed_runs
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.addresses import PRIVATE_ADDRESS, is_private, names_a_folder, public_url
from luckproof.protocol.calls import Json
from luckproof.protocol.materials import checked_path
from luckproof.protocol.secrets import KEY_SHAPES, environment_secrets
from luckproof.records.journal import Journal
from luckproof.records.label_files import read_sheets
from luckproof.records.registration.manifest import Manifest
from luckproof.records.run_journals import RunJournals, endpoint_of, journal_paths
from luckproof.report.numbers import counted
from luckproof.report.other_runs import protocol_of
from luckproof.tasks.repeats.probes import quotes_a_transcript

_Findings = Iterator[tuple[str, str]]
"""Pairs of a kind of private thing and one example of it."""
_SHORTEST_KEY = 12
_MOST_SHOWN = 5
_PAPER = ("methods.md", "methods.tex", "tables.md", "tables.tex", "references.bib")


def check_privacy(
    run: Run, files: Mapping[str, Path], root: Path, agreement: str | None, for_good: bool = False
) -> list[str]:
    """Refuses a record with private things, or lists them if the user has agreed to publish them.

    `agreement` says how to agree, and is None once the user has. A record cannot do without the user's code
    and homes, so those count only where it goes public `for_good`.
    """
    examples: dict[str, dict[str, None]] = defaultdict(dict)
    for kind, example in (*_in_files(run, files, root), *_in_registration(run), *_in_journals(run)):
        examples[kind][f"{one_line(example):.200}"] = None
    lines = [f"{kind}: {_some(list(found))}" for kind, found in examples.items()]
    if for_good and (code := _own_code(run)):
        lines.append(f"your own code and homes, whole and with their comments: {', '.join(code)}")
    if lines and agreement:
        listed = "\n".join([*(f"  - {line}" for line in lines), "A record cannot be edited."])
        raise InputError(
            f"This record holds what may be private, so nothing went out:\n{listed}",
            way_out="To keep these private, register and run the study again without them "
            f"(`luckproof new NAME --from {run.name}`). To publish it as it is, add {agreement}.",
        )
    return lines


def what_goes_out(run: Run, private: Sequence[str]) -> str:
    tally, sheets = RunJournals(run.folder).tally(), read_sheets(run.folder)
    frozen = sorted({path for manifest in run.manifests for path in manifest.files})
    runs = listed_runs(run) or []
    code = " (your own code with its comments)" if _own_code(run) else ""
    lines = [f"the frozen files{code}: {', '.join(frozen)}"]
    if run.is_sealed:
        lines.append(
            f"every prompt and reply ({counted(tally.answered, 'call')}), with its time, tokens and cost"
        )
    if tally.inner or tally.to_commands:
        lines.append(
            f"your program's own {counted(tally.inner, 'model call')}, its output, the names of the files "
            "that it changed, and the changed lines of its notes"
        )
    if tally.went_to:
        lines.append(f"where the calls went: {_some(sorted(tally.went_to))}")
    if tally.faults:
        lines.append(f"the kind, status and hash of {counted(tally.faults, 'fault')}")
    if amendments := len(run.manifests) - 1:
        lines.append(f"the reasons and changes of {counted(amendments, 'amendment')}")
    if sheets:
        lines.append(f"the labels of {', '.join(dict.fromkeys(sheet.by for sheet in sheets))}, by name")
    if named := [entry["name"] for entry in runs if "name" in entry]:
        lines.append(f"the names and dates of earlier runs: {_some(named)}")
    if unnamed := len(runs) - len(named):
        lines.append(f"that this folder had {counted(unnamed, 'run')} of other protocols, with no name")
    if run.is_sealed:
        lines.append("the tables, the estimates and the report, without your own edits or drafts")
    lines += [f"as you agreed, {line}" for line in private]
    return "\n".join(["What goes out:", *(f"  - {line}" for line in lines)])


def _own_code(run: Run) -> list[str]:
    return sorted({path for manifest in run.manifests for path in frozen_experiment(manifest).materials.code})


def _in_files(run: Run, files: Mapping[str, Path], root: Path) -> _Findings:
    panel = [e for manifest in run.manifests for e in frozen_protocol(manifest).endpoints]
    variables = {name for e in panel for name in (e.api_key_env, e.api_base_env) if name}
    values = {*environment_secrets(), *(os.environ.get(name, "").strip() for name in variables)}
    keys = [os.fsencode(value) for value in values if len(value) >= _SHORTEST_KEY]
    folders = [os.fsencode(f"{path}/") for path in (root.resolve(), Path.home()) if len(path.parts) > 2]
    for name, path in files.items():
        chunks = _chunks(path, is_journal=name.startswith("journal/") and name.endswith(".jsonl"))
        found = {text for chunk in chunks for text in (*keys, *folders) if text in chunk}
        if found.intersection(keys):
            raise InputError(
                f"{name} holds the value of a key or private address from your environment, so nothing was "
                "packed.",
                way_out="A record cannot be edited: revoke that key, unset its variable, and try again.",
            )
        if found:
            yield "files that name a folder of this machine", name
        if name.startswith("paper/") and name.removeprefix("paper/") not in _PAPER:
            yield "files of your own (`publish` now leaves these out)", name


def _in_registration(run: Run) -> _Findings:
    protocols = list(map(frozen_protocol, run.manifests))
    for endpoint in (endpoint for protocol in protocols for endpoint in protocol.endpoints):
        if is_private(endpoint.api_base):
            yield "a server's address", str(endpoint.api_base)
        if names_a_folder(endpoint):
            yield "a model's path", endpoint.model
    for manifest, protocol in zip(run.manifests, protocols, strict=True):
        table = protocol.keys.get("worlds", {}).get("from")
        if table and manifest.fields["methods"].get("generator") == 1 and not _is_all_used(manifest, table):
            yield "a whole table, with rows or columns that the study may not use", table
        if items := protocol.keys.get("items"):
            items = checked_path(items, "items")
            if any(map(quotes_a_transcript, read_items(manifest.files[items], items))):
                yield "items that quote your transcripts", items
        for path in commented_files(manifest) if run.mode == CONFIRMATORY else ():
            yield "comments in its frozen files", path
    related = {"", *(name for protocol in protocols for name in (protocol.name, protocol.follows))}
    for entry in listed_runs(run) or []:
        if protocol_of(entry) not in related:
            yield "the names of other studies", entry["name"]


def _is_all_used(manifest: Manifest, table: str) -> bool:
    experiment = frozen_experiment(manifest)
    try:
        excerpt = excerpt_in_use(experiment.design, experiment.plan.world_columns)
        return excerpt.is_all_of(manifest.files[table], table)
    except InputError:  # What it uses cannot be told.
        return False


def _in_journals(run: Run) -> _Findings:
    models = {e.id: e.model for manifest in run.manifests for e in frozen_protocol(manifest).endpoints}
    urls = set()
    for path in journal_paths(run.folder):
        with path.open("rb") as file:
            for entry in map(parsed, file):
                yield from _keys_in_notes(entry or {})
                if entry and "sent" in entry:
                    urls.add(entry["sent"]["url"])
                elif entry and "private" not in entry:
                    yield from _in_entry(entry, models.get(endpoint_of(path), ""))
    for url in sorted(urls):
        if not url.startswith(PRIVATE_ADDRESS) and public_url(url, None) != url:
            yield "a server's address", url


def _keys_in_notes(entry: Json) -> _Findings:
    session = (entry.get("reply") or {}).get("session") or {}
    for change in session.get("changes", ()):
        if any(map(KEY_SHAPES.search, [*change.get("added", ()), *change.get("removed", ())])):
            yield "your program's notes, with what looks like a key or password", change["path"]


def _in_entry(entry: Json, model: str) -> _Findings:
    if entry["type"] == "fault":
        yield "the text of errors", entry["fault"].get("message", "")
    elif entry["type"] == "torn":
        yield "half a line that a crash left", entry["text"]
    elif entry["type"] == "batch":
        for said in filter(None, [entry.get("cause"), *(stray["line"] for stray in entry.get("strays", []))]):
            yield "what a provider said of a batch", said
    elif received := entry.get("received"):
        served, body = entry["served_model"] or "", received_bytes(received)
        if public_name(served, model) != served:
            yield "a model's path", served
        if received["status"] >= 300:
            yield "the text of errors", body.decode(errors="replace")
        elif (public := known_fields(body, model)) != body:
            for name in _lost_keys(parsed(body), parsed(public)):
                yield "fields that a server added to its replies", name


def _lost_keys(whole: object, public: object) -> Iterator[str]:
    if isinstance(whole, dict) and isinstance(public, dict):
        for key, value in whole.items():
            if key in public:
                yield from _lost_keys(value, public[key])
            elif value:
                yield key
    elif isinstance(whole, list) and isinstance(public, list):
        for item, kept in zip(whole, public, strict=True):
            yield from _lost_keys(item, kept)


def _some(texts: Sequence[str]) -> str:
    more = [f"and {len(texts) - _MOST_SHOWN:,} more"] if len(texts) > _MOST_SHOWN else []
    return "; ".join([*texts[:_MOST_SHOWN], *more])


def _chunks(path: Path, is_journal: bool) -> Iterator[bytes]:
    with path.open("rb") as file:
        while lines := file.readlines(2**22):
            yield b"".join(lines)
    if is_journal:  # In the file, a key may lie across two parts of a request.
        yield from map(str.encode, Journal(path).long_texts())
