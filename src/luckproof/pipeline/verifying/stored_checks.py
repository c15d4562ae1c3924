"""Hold a record's tables, estimates and other files against what was computed again."""

from collections.abc import Callable, Iterable, Sequence
from html.parser import HTMLParser
from pathlib import Path

from luckproof.analysis.results import MODEL_TABLES, Results, model_paths
from luckproof.errors import RecordError
from luckproof.pipeline.runs.record_files import REPORT, is_prose, record_paths
from luckproof.pipeline.runs.replay import Tables
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.verifying.strength import Claim, Tell
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.protocols import POOLED
from luckproof.protocol.text import some
from luckproof.records.bundle import FOLDER_LITTER, files_under
from luckproof.records.outputs import LIST
from luckproof.records.run_journals import RunJournals
from luckproof.records.tables import REPLIES, REPLY_COLUMNS, csv_rows, parquet_rows, reply_rows, require_same
from luckproof.report.numbers import counted, interval

_SCRATCH = ("work/", LIST, ".gitattributes", "registration.deposit.json")
_LIKE_RESULTS = (".parquet", "estimates.csv", "robustness.csv", *(f"{name}.csv" for name in MODEL_TABLES))


def check_tables(run: Run, journals: RunJournals, tables: Tables, bundled: bool, tell: Tell) -> None:
    def check(name: str, columns: Sequence[Column], rows: Callable[[], Iterable[Json]], count: int) -> None:
        parquet, csv = run.folder / f"{name}.parquet", run.folder / f"{name}.csv"
        _require_sane_size(parquet, count)
        require_same(parquet.name, parquet_rows(parquet), rows())
        if bundled or csv.exists():
            require_same(csv.name, _stored_csv(csv, columns), rows(), is_csv=True)

    for name, columns in run.experiment.tables.items():
        check(name, columns, tables[name].__iter__, len(tables[name]))
    names = list(tables)
    # Release 1 wrote no such table.
    if any((run.folder / f"{REPLIES}.{kind}").exists() for kind in ("parquet", "csv")):
        check(REPLIES, REPLY_COLUMNS, lambda: reply_rows(journals), journals.tally().answered)
        names.append(REPLIES)
    tell(Claim("ok", f"Every reply was parsed again, and the tables match: {', '.join(names)}."))


def _require_sane_size(path: Path, count: int) -> None:
    """Checks a table's count of rows before it is read: a few bytes of Parquet can stand for any number."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        stored = pq.read_metadata(path).num_rows if path.is_file() else None
    except (OSError, pa.ArrowException):
        stored = None
    if stored is None:
        raise RecordError(f"{path.name} is missing or cannot be read.")
    if stored != count:
        raise RecordError(f"{path.name} has {stored:,} rows, but the journal gives {count:,}.")


def check_estimates(folder: Path, prefix: str, results: Results, tell: Tell) -> None:
    tables = results.tables()
    for name, path in model_paths(folder, prefix).items():
        if name not in tables:
            raise RecordError(
                f"{path.name} is no result of this analysis, but would pass for one.", way_out="Move it out."
            )
    matched: list[str] = []
    for name, (columns, rows) in reversed(tables.items()):
        _compare_results(folder / f"{prefix}{name}.csv", columns, rows, tell)
        matched.append(f"{prefix}{name}.csv ({len(rows):,}{'' if matched else ' rows'})")
    analysis = "originally registered analysis" if prefix else "analysis"
    files = f"{', '.join(matched[:-1])} and {matched[-1]}"
    tell(Claim("ok", f"The {analysis} was computed again, and matches {files}."))


def _compare_results(path: Path, columns: Sequence[Column], rows: Sequence[Json], tell: Tell) -> None:
    """Raises if a number or verdict differs. A row's `note` is prose, which a release may word otherwise."""
    stored = list(_stored_csv(path, columns))
    require_same(path.name, *([row | {"note": None} for row in side] for side in (stored, rows)))
    if reworded := [row for row, old in zip(rows, stored, strict=True) if row["note"] != old["note"]]:
        first = reworded[0]
        text = (
            f"{path.name} does not word the `note` of {counted(len(reworded), 'row')} as this release would. "
            f"For the first ({', '.join(map(str, list(first.values())[:2]))}): "
            f"{first['note'] or 'no note.'}"
        )
        tell(Claim("note", text))


def _stored_csv(path: Path, columns: Sequence[Column]) -> Iterable[Json]:
    if not path.is_file():
        raise RecordError(f"{path.name} is missing.")
    return csv_rows(path, columns)


def unchecked_files(run: Run, bundled: bool, finished: bool, tell: Tell) -> list[str]:
    """The record's prose and pictures, which cannot be computed again. No other file passes unnamed."""
    known = {path.relative_to(run.folder).as_posix() for path in record_paths(run, finished)}
    names = [
        name
        for name in files_under(run.folder, links=not bundled)
        if name not in known and (bundled or not (name.startswith(_SCRATCH) or name.endswith(FOLDER_LITTER)))
    ]
    strays = [name for name in names if not (finished and is_prose(name))]
    for name in strays:
        top = name.partition("/")[0]
        if bundled or top.endswith(_LIKE_RESULTS):
            raise RecordError(
                f"{name} is no part of this record, but lies where it would pass for checked.",
                way_out="Move it out.",
            )
    if strays:
        tell(Claim("note", f"No part of the record, and not checked: {some(strays)}."))
    prose = ("".join(name.partition("/")[:2]) for name in names if name not in strays)
    return sorted(dict.fromkeys(prose), key=lambda name: name != REPORT)


def require_figures_on_page(folder: Path, registered: Results, stored: Results) -> None:
    """Checks that the page states the estimates. That catches a stale or crude one, but vouches for none.

    An earlier release's page leads with the stored rows, which need not be the registered ones.
    """
    if not (folder / REPORT).is_file():
        return
    header = (folder / REPORT).read_bytes().decode(errors="replace").partition("</header>")[0]
    screen, _, account = map(_Shown, header.partition('<details id="account">'))
    # The folded account has the figures, and counts only if it bears out the headlines above it.
    is_borne_out = screen.claims and all(claim in account.text for claim in screen.claims)
    text = screen.text + (account.text if is_borne_out else "")

    def unstated(results: Results) -> list[Json]:
        rows = (r for r in confirmatory_rows(results) if r["estimate"] is not None)
        return [r for r in rows if not any(interval(r, as_rate) in text for as_rate in (False, True))]

    if (lacking := unstated(registered)) and unstated(stored):
        row = lacking[0]
        raise RecordError(f"{REPORT} does not state the estimate {row['contrast']} {interval(row)}.")


def confirmatory_rows(results: Results) -> list[Json]:
    return [row for row in results.estimates if (row["tier"], row["endpoint"]) == ("confirmatory", POOLED)]


class _Shown(HTMLParser):
    """The text of a piece of a page, and the headlines in it."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self._texts: list[str] = []
        self.claims: list[str] = []
        self._is_claim = False
        self.feed(markup)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_claim = ("class", "claim") in attrs

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:
            self._texts.append(data)
            if self._is_claim:
                self.claims.append(" ".join(data.split()))

    def handle_endtag(self, tag: str) -> None:
        self._is_claim = False
