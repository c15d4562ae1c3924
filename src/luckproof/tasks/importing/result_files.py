"""From the paths that a user names to their rows: which files there are, and which tool wrote each."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.files import sha256_file
from luckproof.protocol.text import some
from luckproof.tasks.importing.import_folder import is_import
from luckproof.tasks.importing.source import PLAIN_TABLE, Reading, Roles, Source
from luckproof.tasks.importing.table_files import TooManyRows, ending_of, json_document, json_lines, tables_at
from luckproof.tasks.importing.tools import inspect_ai, lm_eval, promptfoo
from luckproof.tasks.importing.tools.arms import Run, reading_of

TABLE = "a table"
_NAME_A_KIND = (
    "Name a table (.csv, .tsv, .xlsx, .json, .jsonl, .parquet), or the results of Inspect, promptfoo or "
    "lm-evaluation-harness."
)


def read_paths(paths: Sequence[Path], roles: Roles) -> Reading:
    """Reads the results at these paths. A named file must be read; one in a folder may be left out."""
    is_named = {file: not path.is_dir() for path in paths for file in _files_at(path)}
    root = Path(os.path.commonpath([file.parent for file in is_named]))
    names = {file: file.relative_to(root).as_posix() for file in is_named}
    summaries = {beside for file in names if (beside := lm_eval.summary_beside(file))}
    kinds: dict[Path, str] = {}
    runs, sources, left_out = list[Run](), list[Source](), dict[str, str]()
    for file, name in names.items():
        if file in summaries:
            continue
        try:
            if found := _runs_in(file, name):
                runs += found
            else:
                sources += tables_at(file, name, left_out)
            kinds[file] = found[0].kind if found else TABLE
        except InputError as error:
            if is_named[file] or isinstance(error, TooManyRows):
                raise
            problem = error.problems[0]  # Nobody needs to be told how to convert each stray file.
            left_out[name] = f"{name}: {problem.cause}" if problem.way_out == PLAIN_TABLE else str(error)
    for file, kind in list(kinds.items()):
        if runs and kind == TABLE and not is_named[file]:  # A tool's folder often holds the questions too.
            left_out[names[file]] = f"{names[file]}: it is not that tool's."
            del kinds[file]
    examples = {kind: names[file] for file, kind in kinds.items()}
    if not examples:
        reasons = " ".join(islice(left_out.values(), 5))
        raise InputError(f"No results are in {some(list(map(str, paths)))}. {reasons}", way_out=PLAIN_TABLE)
    if len(examples) > 1:
        each = "; ".join(f"{name} is {kind}" for kind, name in examples.items())
        raise InputError(f"These files are of different kinds ({each}).", way_out="Name those of one kind.")
    hashes = [hashed(file, names.get(file, file.name)) for file in (*kinds, *sorted(summaries))]
    if not runs:
        kind = TABLE if len(sources) == 1 else "tables"
        return Reading(kind, sources, roles, files=hashes, doubts=_copies(hashes), left_out=left_out)
    if promptfoo.KIND in examples:
        promptfoo.name_the_tests(runs)
    reading = reading_of(runs, roles)
    reading.files, reading.summaries = hashes, [names.get(file, file.name) for file in sorted(summaries)]
    reading.left_out |= left_out
    return reading


def hashed(path: Path, name: str) -> Json:
    return {"name": name, "bytes": path.stat().st_size, "sha256": sha256_file(path)}


def _files_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path.absolute()]
    if not path.is_dir():
        raise InputError(f"{path} does not exist.", way_out=_NAME_A_KIND)
    if files := list(_files_under(path.absolute())):
        return files
    raise InputError(f"{path} holds no results.", way_out=_NAME_A_KIND)


def _files_under(folder: Path) -> Iterator[Path]:
    if is_import(folder):
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name == "node_modules":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _files_under(path)
        elif path.is_file():
            yield path


def _runs_in(path: Path, name: str) -> list[Run]:
    """A file's runs, if a tool that is known wrote it."""
    ending = ending_of(path)
    try:
        if ending == ".eval":
            return [inspect_ai.from_archive(path, name)]
        if ending == ".json":
            document = json_document(path, name)
            if inspect_ai.is_log(document):
                return [inspect_ai.run_of(document, document.get("samples") or (), name)]
            if results := promptfoo.results_in(document):
                return promptfoo.runs_of(results, name, document, set())
            if lm_eval.is_summary(document):
                raise InputError("it holds only means.", name, lm_eval.NEEDS_SAMPLES)
        if ending == ".jsonl":
            skipped: set[str] = set()
            lines = (row for _, row in json_lines(path, name, skipped))
            first = next(lines, {})
            if lm_eval.is_sample(first):
                return [lm_eval.from_samples(path, name)]
            if promptfoo.is_result(first):
                return promptfoo.runs_of([first, *lines], name, {}, skipped)
    except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        cause = (
            f"it looks like a tool's results, but has a form that luckproof does not know ({error!r:.100})."
        )
        raise InputError(cause, name, PLAIN_TABLE) from None
    return []


def _copies(hashes: Sequence[Json]) -> list[str]:
    by_hash: dict[object, list[str]] = {}
    for file in hashes:
        by_hash.setdefault(file["sha256"], []).append(str(file["name"]))
    copies = [names for names in by_hash.values() if len(names) > 1]
    return [f"These files are the same, byte for byte: {some(names)}." for names in copies]
