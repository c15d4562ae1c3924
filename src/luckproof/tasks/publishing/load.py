"""A run's tables as DataFrames, for analyses of one's own."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from luckproof.analysis.results import ESTIMATE_COLUMNS, MODEL_TABLES, ROBUSTNESS_COLUMNS, stored_columns
from luckproof.errors import InputError, RecordError
from luckproof.legacy.amended_tiers import mark_amended_tiers
from luckproof.pipeline.experiment import frozen_protocol
from luckproof.records.bundle import PAYLOAD, is_bag, unpack_zip
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.tables import read_csv

_RESULTS = {"estimates": ESTIMATE_COLUMNS, "robustness": ROBUSTNESS_COLUMNS, **MODEL_TABLES}
_TYPES = {"string": "string", "integer": "Int64", "number": "float64", "boolean": "boolean"}


def load_tables(folder: Path) -> dict[str, pd.DataFrame]:
    if folder.is_file():
        with tempfile.TemporaryDirectory() as unpacked:
            return load_tables(unpack_zip(folder, Path(unpacked)))
    found = _place_of_tables(folder)
    if not (found / "estimates.csv").is_file():
        cause = f"{folder} is not the folder of a finished run: it has no estimates.csv."
        if is_frozen(found) and found.name == "confirmatory":
            close = f"luckproof amend {found.parent.name} --reason TEXT --close"
            raise InputError(cause, way_out=f"Run it again, or end it early: {close}")
        inside = [*folder.glob("*/estimates.csv"), *folder.glob("*/*/estimates.csv")]
        if runs := sorted(str(path.parent) for path in inside):
            raise InputError(cause, way_out=f"Finished runs: {', '.join(runs)}.")
        raise InputError(cause, way_out="Give a folder such as records/NAME/confirmatory.")
    frames = {path.stem: _parquet(path) for path in sorted(found.glob("*.parquet"))}
    for name, every in _RESULTS.items():
        for path in (found / f"{name}.csv", found / f"registered_{name}.csv"):
            if path.exists() and path.stem not in frames:
                columns = every if name in MODEL_TABLES else stored_columns(path, every)
                frame = pd.DataFrame(read_csv(path, columns), columns=[column.name for column in columns])
                frames[path.stem] = frame.astype({column.name: _TYPES[column.type] for column in columns})
    if "registered_estimates" in frames:
        mark_amended_tiers(found, frames, frozen_protocol)
    return frames


def _place_of_tables(folder: Path) -> Path:
    """The folder of a record's tables: where `verify` looks, so that no other file passes as checked."""
    if is_bag(folder):
        return folder / PAYLOAD
    if (folder / "manifest.json").exists():
        way_out = "Give its run's folder or bundle."
        raise InputError(f"{folder} is a registration, which has no tables.", way_out=way_out)
    is_run = any((folder / name).exists() for name in ("registration", "journal", "estimates.csv"))
    return folder if is_run else folder / PAYLOAD


def _parquet(path: Path) -> pd.DataFrame:
    try:
        # A file's notes for pandas could rename its columns, and `verify` does not read them.
        return pq.read_table(path).replace_schema_metadata().to_pandas()
    except (OSError, ValueError) as error:
        cause = f"{path} cannot be read ({type(error).__name__})."
        raise RecordError(cause, way_out="Delete it and run again.") from None
