"""Build a finished run's open bundle. It makes no model call, and the same record gives the same bytes."""

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from luckproof.errors import UnfinishedError
from luckproof.pipeline.amending.differences import amendments_of
from luckproof.pipeline.experiment import CONFIRMATORY, frozen_experiment, frozen_protocol
from luckproof.pipeline.results import write_page
from luckproof.pipeline.runs.record_files import REPORT, registration_paths, result_tables, run_paths
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.runs.run_labels import stamp_sheets
from luckproof.pipeline.verifying.record import verify
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.files import locked, sha256_file, write_atomically
from luckproof.protocol.protocols import Protocol, protocol_path
from luckproof.protocol.settings import Settings
from luckproof.records import tables
from luckproof.records.bundle import PAYLOAD, copy_file, files_under, finish_bag, write_gzip, write_zip
from luckproof.records.label_files import label_paths
from luckproof.records.outputs import Outputs
from luckproof.records.registration.gate import standing
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.registration.proofs import proof_path
from luckproof.records.registration.seal import read_seal, seal, seal_path
from luckproof.records.registration.stamping import try_upgrades
from luckproof.records.run_journals import RunJournals
from luckproof.report.changes import amendment_sentence
from luckproof.report.paper import web_markdown
from luckproof.tasks.publishing.privacy import check_privacy, what_goes_out

BUNDLE, ARCHIVE = "bundle", "bundle.zip"
_DRAWN = (REPORT, "figures/", "paper/")
LICENCE = "CC-BY-4.0"
_LICENCE_NAME = "Creative Commons Attribution 4.0 International"
_LICENCE_URL = "https://creativecommons.org/licenses/by/4.0/"
_DIALECT = {"csv": {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "skipInitialSpace": False}}


def publish(root: Path, settings: Settings) -> None:
    run = _finished_run(root, settings.protocol)
    home, draft = run.folder.parent, run.folder / "work/publish"
    with locked(run.folder / "work/publish.lock"):
        _improve_proofs(run, settings)
        sources = _record_files(run)
        agreement = None if settings.publish_private else "the setting `--config publish_private=true`"
        private = check_privacy(run, sources, root, agreement)
        shutil.rmtree(draft, ignore_errors=True)
        _write_bag(run, sources, draft / BUNDLE)
        write_zip(draft / ARCHIVE, archived(draft / BUNDLE))
        # What a stranger will check is checked first, so a bundle that would fail is never put in place.
        claims = verify(draft / ARCHIVE)
        outputs = Outputs(home)
        outputs.move_in(BUNDLE, draft / BUNDLE)
        outputs.move_in(ARCHIVE, draft / ARCHIVE)
    archive = (home / ARCHIVE).relative_to(root).as_posix()
    said = [f"Wrote and verified {archive}. To upload it as a draft: luckproof deposit {archive}"]
    said += [f"  A reader will be told: {claim.text}" for claim in claims if claim.status == "note"]
    print(*said, what_goes_out(run, private), sep="\n", file=sys.stderr)


def archived(bag: Path) -> dict[str, Path]:
    """A bag's files, by their names in its archive."""
    return {f"{BUNDLE}/{name}": path for name, path in files_under(bag).items()}


def authors_of(protocol: Protocol) -> Sequence[str]:
    return protocol.authors or ["Anonymous"]


def registration_files(run: Run) -> dict[str, Path]:
    return _named(run, registration_paths(run))


def _record_files(run: Run) -> dict[str, Path]:
    """The files to bundle, by name. The report is drawn first, and a user's drafts and edits stay out."""
    for path in run_paths(run):
        if not path.is_file():
            raise _unfinished(run.experiment.protocol.name, f"lacks {path.name}")
    write_page(run, pdf=True)
    drawn = {name.removesuffix(".new"): run.folder / name for name in Outputs(run.folder).ours(*_DRAWN)}
    return registration_files(run) | _named(run, run_paths(run)) | drawn


def _finished_run(root: Path, name: str) -> Run:
    protocol_path(name)
    folder = root / "records" / name / CONFIRMATORY
    if not is_frozen(folder):
        raise _unfinished(name, "has not started")
    run = open_run(folder)
    if not run.is_sealed:
        raise _unfinished(name, "is not finished")
    return run


def _unfinished(name: str, cause: str) -> UnfinishedError:
    return UnfinishedError(
        f"The confirmatory run of `{name}` {cause}, and publishing makes no call.",
        way_out=f"First run: luckproof run {name}",
    )


def _improve_proofs(run: Run, settings: Settings) -> None:
    seals = [seal_path(run.folder, number) for number in range(len(run.manifests))]
    if settings.calendars and not proof_path(seals[-1]).exists():
        seal(run.folder, run.manifests, RunJournals(run.folder).heads(), settings)
    stamp_sheets(run.folder, settings.calendars)
    stamped = [*(manifest.path for manifest in run.manifests), *seals, *label_paths(run.folder)]
    try_upgrades(run.folder, stamped, run.policy, settings)


def _write_bag(run: Run, sources: Mapping[str, Path], bag: Path) -> None:
    payload, of_calls = bag / PAYLOAD, {**run.experiment.tables, tables.REPLIES: tables.REPLY_COLUMNS}
    for name, path in sources.items():
        if name.startswith("journal/") and name.endswith(".jsonl"):
            write_gzip(path, payload / f"{name}.gz")
        else:
            copy_file(path, payload / name)
    journals = RunJournals(run.folder)
    # From the journals, since a run that an earlier release finished has no such table.
    replies = tables.reply_rows(journals)
    tables.write_parquet(payload / f"{tables.REPLIES}.parquet", tables.REPLY_COLUMNS, replies)
    for name, columns in of_calls.items():
        with (payload / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            tables.write_csv(file, columns, tables.parquet_rows(payload / f"{name}.parquet"))
    date = read_seal(seal_path(run.folder, len(run.manifests) - 1), run.manifests[-1])["created"][:10]
    protocol, manifest = frozen_protocol(run.manifests[-1]), run.manifests[0].hash
    seeded = frozen_experiment(run.manifests[-1]).design.seeded_worlds
    stands = standing(run.folder, run.manifests, run.policy, seeded).sentence
    every = {**of_calls, **result_tables(run)}
    write_atomically(payload / "README.md", _readme(run, journals, date, stands, list(every)))
    write_atomically(payload / "CITATION.cff", _citation(protocol, manifest, date))
    write_atomically(payload / "LICENSE.txt", _licence(protocol))
    package = {
        "name": protocol.name.lower(),
        "title": protocol.title,
        "description": f"Tables of a luckproof run. {stands}",
        "licenses": [{"name": LICENCE, "title": _LICENCE_NAME, "path": _LICENCE_URL}],
        "contributors": [{"title": author, "role": "author"} for author in authors_of(protocol)],
        "resources": [entry for name in every for entry in _resources(payload, name, every[name])],
    }
    write_atomically(payload / "datapackage.json", json.dumps(package, indent=2, ensure_ascii=False) + "\n")
    finish_bag(bag, date, manifest)


def _named(run: Run, paths: Sequence[Path]) -> dict[str, Path]:
    return dict(sorted((path.relative_to(run.folder).as_posix(), path) for path in paths))


def _resources(folder: Path, name: str, columns: Sequence[Column]) -> list[Json]:
    """A table's entries in the Frictionless data package."""

    def file(path: Path) -> Json:
        return {"path": path.name, "bytes": path.stat().st_size, "hash": f"sha256:{sha256_file(path)}"}

    table = {
        "name": name,
        "type": "table",
        **file(folder / f"{name}.csv"),
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "dialect": _DIALECT,
        "schema": {"fields": [column._asdict() | {"name": tables.csv_name(column)} for column in columns]},
    }
    if not (parquet := folder / f"{name}.parquet").exists():
        return [table]
    description = f"The rows and columns of `{name}`, with the text exactly as recorded."
    return [table, {"name": f"{name}-parquet", "type": "file", **file(parquet), "description": description}]


def _citation(protocol: Protocol, manifest: str, date: str) -> str:
    fields = {
        "cff-version": "1.2.0",
        "message": "If you use these data, please cite them as below.",
        **_dataset(protocol.title, authors_of(protocol), manifest),
        "date-released": date,
        "license": LICENCE,
    }
    if cited := protocol.keys.get("replicates"):
        title, authors = cited.get("title", "Untitled study"), cited.get("authors") or ["Anonymous"]
        original = _dataset(title, authors, cited["manifest"])
        fields["references"] = [original | ({"doi": cited["doi"]} if "doi" in cited else {})]
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)


def _dataset(title: str, authors: Sequence[str], manifest: str) -> Json:
    return {
        "type": "dataset",
        "title": title,
        "authors": [{"name": author} for author in dict.fromkeys(authors)],
        "identifiers": [{"type": "other", "value": manifest, "description": "The registration's SHA-256"}],
    }


def _licence(protocol: Protocol) -> str:
    return (
        f"{protocol.title}, by {', '.join(authors_of(protocol))}.\n\n"
        f"These data are licensed under {_LICENCE_NAME} ({LICENCE}):\n{_LICENCE_URL}\n\n"
        "The licence covers whatever rights the authors hold. A model's provider may set terms of its own "
        "for that model's replies.\n"
    )


def _readme(run: Run, journals: RunJournals, date: str, stands: str, names: Sequence[str]) -> str:
    protocol, members = frozen_protocol(run.manifests[-1]), []
    for endpoint in protocol.endpoints:
        simulated = " (a simulated agent, not a model)" if endpoint.kind == "simulated" else ""
        withdrawn = " (withdrawn)" if endpoint.id in run.withdrawn else ""
        members.append(f"{endpoint.id}: {endpoint.model}{simulated}{withdrawn}")
    panel = "\n".join(f"- {web_markdown(member)}" for member in members)
    amendments = map(amendment_sentence, amendments_of(run, journals))
    changes = "\n\n".join(map(web_markdown, amendments)) or "It has no amendment."
    tolerance = tables.TOLERANCE
    return f"""# {web_markdown(protocol.title)}

The complete record of the luckproof run `{protocol.name}`, sealed on {date}. Start with `report.html`.

{web_markdown(stands)} The registration's SHA-256 is
`{run.manifests[0].hash}`.

{panel}

{changes}

## Check it

Install luckproof from a source that you trust, then give it this bundle or its archive:

    luckproof verify PATH
    luckproof verify --online PATH

The first works offline and runs nothing from the bundle. It plays the registered study again with the
recorded replies, and compares every table and estimate (numbers within {tolerance:g}). The second also checks
the block headers against outside sources. No record can prove that replies came from the named model, or that
no other run was made.

This file, the report, its figures and `paper/` are not checked. To draw the report afresh from what is:

    luckproof report PATH --out report.html

## Contents

| Path | What it holds |
|---|---|
| `registration/registration.md` | The registration in words |
| `registration/` | The frozen files, `manifest.json`, and any proof, block headers and amendments |
| `journal/` | Every request and reply, as hash-chained JSON Lines, compressed with gzip |
| `seals/` | The journals' last hashes when the run finished, and any proof of them |
| `*.csv`, `*.parquet` | The tables: {", ".join(names)} |
| `datapackage.json` | What every column means |
| `CITATION.cff`, `LICENSE.txt` | How to cite the data, and their licence ({LICENCE}) |

In the CSV files, text that a spreadsheet could run as a formula, or that starts with an apostrophe, has one
apostrophe put before it. The Parquet files hold the text unchanged.
"""
