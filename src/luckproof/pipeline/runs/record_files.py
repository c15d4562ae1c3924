"""Which files make up a record. `publish` packs these, and `verify` accepts no others."""

import re
from collections.abc import Sequence
from pathlib import Path

from luckproof.analysis.results import (
    ESTIMATE_COLUMNS,
    MODEL_TABLES,
    ROBUSTNESS_COLUMNS,
    model_paths,
    stored_columns,
)
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Column
from luckproof.records.label_files import label_paths
from luckproof.records.registration.deposits import RECEIPT
from luckproof.records.registration.proofs import headers_path, proof_path
from luckproof.records.registration.seal import seal_path
from luckproof.records.run_journals import journal_paths
from luckproof.records.tables import REPLIES

AS_REGISTERED = "registered_"
"""Prefix of the first registration's results, where a run was amended."""
REPORT = "report.html"
_PROSE = re.compile(
    r"report\.html|README\.md|CITATION\.cff|LICENSE\.txt|datapackage\.json"
    r"|figures/[^/.][^/]*\.(svg|pdf|png)|paper/[^/.][^/]*\.(md|tex|bib|pdf)"
)


def is_prose(name: str) -> bool:
    """Whether a path is that of the text and pictures that a release draws from a record."""
    return bool(_PROSE.fullmatch(name))


def registration_paths(run: Run) -> list[Path]:
    """The registration's files, taken by name: an editor's backup or a stray note is no part of it."""
    paths = []
    for manifest in run.manifests:
        paths += [manifest.folder / name for name in (*manifest.files, *manifest.fields["documents"])]
        paths += _with_proof(manifest.path)
    return paths


def _receipt_paths(run: Run) -> list[Path]:
    """The deposits' receipts. They are no part of the registration, which is deposited before them."""
    paths = [manifest.folder / RECEIPT for manifest in run.manifests if run.policy.deposit]
    return [path for path in paths if path.exists()]


def run_paths(run: Run) -> list[Path]:
    """What every finished run holds besides its registration."""
    folder = run.folder
    paths = [
        *_receipt_paths(run),
        *folder.glob("journal/layout.json"),
        *journal_paths(folder),
        *(path for sheet in label_paths(folder) for path in _with_proof(sheet)),
    ]
    paths += [path for number in range(len(run.manifests)) for path in _with_proof(seal_path(folder, number))]
    paths += [folder / f"{name}.parquet" for name in run.experiment.tables]
    return [*paths, *(folder / f"{name}.csv" for name in result_tables(run))]


def record_paths(run: Run, finished: bool) -> list[Path]:
    """Every file that is checked if it is there."""
    if not finished:
        return [*registration_paths(run), *_receipt_paths(run)]
    copies = [f"{REPLIES}.parquet", *(f"{name}.csv" for name in (*run.experiment.tables, REPLIES))]
    return [*registration_paths(run), *run_paths(run), *(run.folder / name for name in copies)]


def result_tables(run: Run) -> dict[str, Sequence[Column]]:
    tables = {}
    for prefix in ["", AS_REGISTERED] if len(run.manifests) > 1 else [""]:
        for name, columns in (("estimates", ESTIMATE_COLUMNS), ("robustness", ROBUSTNESS_COLUMNS)):
            tables[prefix + name] = stored_columns(run.folder / f"{prefix}{name}.csv", columns)
        tables |= {prefix + name: MODEL_TABLES[name] for name in model_paths(run.folder, prefix)}
    return tables


def _with_proof(file: Path) -> list[Path]:
    return [path for path in (file, proof_path(file), headers_path(file)) if path.exists()]
