"""What an analysis returns: plain rows that survive a round trip through CSV."""

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from luckproof.analysis.notes import Note, Reason, Remark, because, remarks_of
from luckproof.protocol.calls import Column, Json

Tables = Mapping[str, Iterable[Json]]
"""A study's tables by name. Each can be gone through more than once."""

EFFECT, SMALL, BOUNDED, INCONCLUSIVE = "effect", "small", "bounded", "inconclusive"
REVERSED, EQUIVALENT, DIFFERENT = "reversed", "equivalent", "different"
ONLY_HERE = EFFECT_HERE, REVERSED_HERE = "effect_here", "reversed_here"
"""The verdicts for what is shown in the worlds that were run, and not for worlds in general."""
VERDICTS = (EFFECT, SMALL, BOUNDED, REVERSED, EQUIVALENT, DIFFERENT, *ONLY_HERE, INCONCLUSIVE)
PASS, FAIL = "pass", "fail"
WAITING = "waiting"
"""What stands in place of a verdict, until the labels that the plan asks for are in."""
CONFIRMED = (EFFECT, SMALL, EQUIVALENT)
"""The verdicts that say what the contrast's test set out to show."""
UNDER_MARGIN = (BOUNDED, SMALL, REVERSED, EQUIVALENT)

OUTSIDE_FLAG = "outside_extremes"

MISSING_LOW, MISSING_HIGH = "missing_low", "missing_high"
WITHOUT_FAILED, WITHOUT_WITHDRAWN, WITHOUT = "without_failed", "without_withdrawn", "without:"
TIMEOUTS = TIMEOUTS_MISSING, TIMEOUTS_LOW, TIMEOUTS_HIGH = "timeouts_missing", "timeouts_low", "timeouts_high"
RESENT = RESENT_MISSING, RESENT_LOW, RESENT_HIGH = "resent_missing", "resent_low", "resent_high"
JUDGE_ALONE, CORRECTED = "judge_alone", "corrected"
BOOTSTRAP, GEE, MIXTURE = "bootstrap", "gee", "betting"

_NAMES = (
    Column("contrast", "string", "The contrast, cell, subgroup or rule, as the plan names it."),
    Column("endpoint", "string", "The endpoint's id, or pooled."),
)
_INTERVAL = (
    Column("estimate", "number", "The point estimate. Where it is empty, the note says why."),
    Column("low", "number", "The lower limit for the worlds that were run."),
    Column("high", "number", "The upper limit for the worlds that were run."),
    Column(
        "general_low", "number", "The lower limit for all worlds like them. An open range's end is assumed."
    ),
    Column("general_high", "number", "The upper limit for all worlds like them."),
    Column("n", "integer", "The (world or item, endpoint) sets that the estimate uses."),
    Column("verdict", "string", f"{', '.join(VERDICTS)}; pass or fail; waiting; or empty for none."),
)
_NOTE = Column("note", "string", "What a reader must know about this row.")
_SIMULATED = Column("simulated", "boolean", "Whether the row comes from simulated agents, not from models.")
ESTIMATE_COLUMNS = (
    *_NAMES,
    Column("tier", "string", "confirmatory, secondary, descriptive, exploratory, check or amended."),
    *_INTERVAL,
    Column("worlds", "integer", "The worlds among those sets: the clusters."),
    Column("se", "number", "The standard error, with the term for rare events."),
    Column("df", "number", "Its degrees of freedom."),
    Column(
        "p", "number", "That of the contrast's `test` in the worlds that were run, before Holm's adjustment."
    ),
    Column("general_p", "number", "The same for all worlds like them."),
    Column(
        "worlds_to_settle", "integer", "About how many worlds would settle a verdict that holds only here."
    ),
    Column("fragile", "boolean", "Whether missing answers, or calls sent again, could overturn the verdict."),
    _SIMULATED,
    Column("flags", "string", "Failed checks, withdrawn and outside_extremes; separated by spaces."),
    _NOTE,
)
ROBUSTNESS_COLUMNS = (
    *_NAMES,
    Column(
        "variant",
        "string",
        "missing_..., timeouts_..., resent_..., without..., betting, bootstrap, gee, "
        "judge_alone or corrected.",
    ),
    *_INTERVAL,
    Column("scale", "string", "difference, or log odds."),
    _SIMULATED,
    _NOTE,
)
_OF_MODELS = (Column("worlds", "integer", "The worlds behind it: the clusters."), _SIMULATED, _NOTE)
COEFFICIENT_COLUMNS = (
    Column("model", "string", "The model, as the plan names it."),
    Column("endpoint", "string", "The endpoint's id, or pooled."),
    Column("term", "string", "intercept, FACTOR[LEVEL], or an interaction of those, joined by colons."),
    Column("estimate", "number", "In the measure's units, or for a logistic model in log odds."),
    Column("se", "number", "The standard error, clustered by world."),
    Column("low", "number", "The t interval's lower limit."),
    Column("high", "number", "The t interval's upper limit."),
    Column("p", "number", "The two-sided p-value against zero, with no adjustment."),
    Column("df", "integer", "The degrees of freedom."),
    Column("n", "integer", "The values that were fitted: one for each cell of each set."),
    *_OF_MODELS,
)
HETEROGENEITY_COLUMNS = (
    Column("contrast", "string", "The contrast, as the plan names it."),
    Column("endpoints", "integer", "The pooled endpoints that have it in at least two worlds."),
    Column("estimate", "number", "The standard deviation of their contrasts, less what noise adds to it."),
    Column("low", "number", "The interval's lower limit."),
    Column("high", "number", "The interval's upper limit."),
    Column("f", "number", "The F statistic for whether the endpoints differ."),
    Column("df1", "number", "Its first degrees of freedom, by Greenhouse and Geisser."),
    Column("df2", "number", "Its second."),
    Column("p", "number", "Its p-value, with no adjustment."),
    *_OF_MODELS,
)
MODEL_TABLES = {"coefficients": COEFFICIENT_COLUMNS, "heterogeneity": HETEROGENEITY_COLUMNS}
"""The columns of the models' tables. Each is a field of `Results`, and a CSV file if it has rows."""

SINCE_VERSION_4 = frozenset({"general_low", "general_high", "general_p", "df", "worlds_to_settle"})
"""The columns that the results of an earlier estimator lack."""


def stored_columns(path: Path, columns: Sequence[Column]) -> Sequence[Column]:
    """The columns of a stored estimates.csv or robustness.csv, by the estimator that wrote it."""
    header = path.read_bytes().partition(b"\n")[0] if path.is_file() else b""
    return _columns(columns, b"general_low" in header)


def _columns(columns: Sequence[Column], has_general: bool) -> Sequence[Column]:
    return [column for column in columns if has_general or column.name not in SINCE_VERSION_4]


def model_paths(folder: Path, prefix: str = "") -> dict[str, Path]:
    """The model tables in a folder. In an older record, a file of such a name may be the copy of a stage."""
    paths = {name: folder / f"{prefix}{name}.csv" for name in MODEL_TABLES}
    return {
        n: path for n, path in paths.items() if path.exists() and not path.with_suffix(".parquet").exists()
    }


def in_columns(row: Json, columns: Sequence[Column]) -> Json:
    return {column.name: row.get(column.name) for column in columns}


@dataclass(frozen=True)
class Fit:
    """One row's numbers. Where some are missing, the note says why."""

    n: int
    worlds: int
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    se: float | None = None
    p: float | None = None
    note: Note | None = None
    general_low: float | None = None
    general_high: float | None = None
    general_p: float | None = None
    df: float | None = None


@dataclass(frozen=True)
class Member:
    """An endpoint of the panel, as far as the analysis needs to know it."""

    id: str
    simulated: bool
    withdrawn: bool


class Doubts(NamedTuple):
    """The calls whose answers are in doubt: one sent again may get another reply, and time limits select."""

    repeated: Set[str] = frozenset()
    timed_out: Set[str] = frozenset()
    resent: Set[str] = frozenset()
    """The calls whose first reply may have been lost, with those that timed out."""
    fallbacks: bool = False
    """Whether the values that `if_missing` fed are in doubt too."""


@dataclass(frozen=True)
class Retries:
    """A run's tables without each kind of answer that is in doubt."""

    repeated: Set[str] = frozenset()
    """The calls that were sent more than once, as a table's `call` column names them."""
    without_timeouts: Mapping[str, list[Json]] | None = None
    """The tables with every call that ever timed out set to missing. None if no call did."""
    without_resent: Mapping[str, list[Json]] | None = None
    """The tables without the calls whose first reply may have been lost. None if those all timed out."""
    without_fallbacks: Tables | None = None
    """The tables with the values that `if_missing` fed set to missing."""


@dataclass(frozen=True)
class Labels:
    measure: str
    values: Mapping[str, float | None]
    """For each call that was chosen, the measure by its label. None where that was skipped."""
    kind: str
    """How the report calls the labelled calls: "labelled", "model-labelled" and the like."""


def is_outside(estimate: float | None, lowest: float | None, highest: float | None) -> bool:
    """Whether an estimate is one that no values of the missing answers could give."""
    if estimate is None or lowest is None or highest is None:
        return False
    rounding = 1e-9 * max(abs(estimate), 1)
    return not lowest - rounding <= estimate <= highest + rounding


def labels_note(labels: Labels | None) -> Note:
    """The note for each row that rests on a validated judge, since a row may be read alone."""
    return because(Reason.CORRECTED, kind=labels.kind) if labels else because(Reason.WAITING)


def pool_of(panel: Sequence[Member]) -> list[Member]:
    """The endpoints to pool: the real models, or if there is none the simulated agents."""
    return [member for member in panel if not member.simulated] or list(panel)


@dataclass(frozen=True)
class Results:
    estimates: list[Json]
    robustness: list[Json]
    coefficients: list[Json] = field(default_factory=list)
    heterogeneity: list[Json] = field(default_factory=list)

    @cached_property
    def _index(self) -> dict[tuple[str, str], Json]:
        return {(row["contrast"], row["endpoint"]): row for row in self.estimates}

    def tables(self) -> dict[str, tuple[Sequence[Column], list[Json]]]:
        """The columns and rows of each CSV. estimates.csv comes last, since it marks a run as finished."""
        # After an upgrade, the rows can be those of two estimators.
        has_general = any("general_low" in row for row in self.estimates)
        tables: dict[str, Sequence[Column]] = {n: c for n, c in MODEL_TABLES.items() if getattr(self, n)}
        tables["robustness"] = _columns(ROBUSTNESS_COLUMNS, has_general)
        tables["estimates"] = _columns(ESTIMATE_COLUMNS, has_general)
        return {
            name: (columns, [in_columns(row, columns) for row in getattr(self, name)])
            for name, columns in tables.items()
        }

    def find(self, contrast: str, endpoint: str) -> Json | None:
        return self._index.get((contrast, endpoint))

    def row(self, contrast: str, endpoint: str) -> Json:
        return self._index[contrast, endpoint]

    def variants(self, contrast: str, endpoint: str) -> list[Json]:
        return [row for row in self.robustness if (row["contrast"], row["endpoint"]) == (contrast, endpoint)]

    def starting(self, prefix: str, endpoint: str) -> dict[str, Json]:
        """An endpoint's rows whose names start with the prefix, by the rest of their names."""
        return {
            name.removeprefix(prefix): row
            for (name, whose), row in self._index.items()
            if whose == endpoint and name.startswith(prefix)
        }

    def reasons_json(self) -> str:
        """The codes and fields behind each row's note, of which a CSV holds only the words."""
        rows = (*self.estimates, *self.robustness)
        return json.dumps([[(reason.name, fields) for reason, fields in remarks_of(row)] for row in rows])

    def with_reasons(self, text: str | bytes) -> "Results | None":
        """These results with the reasons of `reasons_json` put back. None unless the notes' words match."""
        rows = [*self.estimates, *self.robustness]
        try:
            stored = msgspec.convert(json.loads(text), list[list[tuple[str, Json]]])
            notes = [Note.of(*(Remark(Reason[code], fields) for code, fields in note)) for note in stored]
        except (ValueError, KeyError, TypeError):
            return None
        if notes != [row["note"] or "" for row in rows]:
            return None
        rows = [row | {"note": note or None} for row, note in zip(rows, notes, strict=True)]
        return replace(self, estimates=rows[: len(self.estimates)], robustness=rows[len(self.estimates) :])
