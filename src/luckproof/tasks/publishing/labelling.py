"""`luckproof label`: hand out a judge's calls to be labelled, and take the labels in."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from luckproof.analysis.plan.loading import CANNOT_BE_LABELLED
from luckproof.analysis.plan.plan_schema import PER_CELL
from luckproof.analysis.plan.terms import Validation
from luckproof.designs.label_questions import Question
from luckproof.errors import InputError
from luckproof.pipeline import results
from luckproof.pipeline.amending.registered import Analysis
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.runs.run_labels import seal_hash, stamp_sheets
from luckproof.pipeline.verifying.record import chosen_calls
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.files import locked, now, write_atomically
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.settings import load_settings
from luckproof.protocol.text import some
from luckproof.records.bundle import open_record
from luckproof.records.label_files import Sheet, add_sheet, read_sheets
from luckproof.records.run_journals import RunJournals
from luckproof.records.tables import csv_text
from luckproof.tasks.importing.table_files import from_csv
from luckproof.tasks.publishing.reanalyse import refuse_to_write_in

_COLUMNS = ("id", "label", "allowed", "text", "question", "sheet", "run")
_NEEDED = ("id", "label", "sheet")
_OPTIONAL = ("run", "by")
"""Columns that a filled sheet may lack. Release 3 wrote neither, and only the page asks who labels."""
_NOT_TAKEN = "Nothing was taken in."


def item_id(seal: str, call: str) -> str:
    """A call's id on a sheet. It shows nothing of the call, and no spreadsheet takes it for a number."""
    return f"item-{sha256_text(f'sheet {seal} {call}')[:12]}"


def _name_of(run: Run) -> str:
    return f"{run.experiment.protocol.name}, {run.mode}, seal {seal_hash(run.folder)[:12]}"


def write_sheet(path: Path, out: Path, measure: str | None, per_cell: int | None) -> int:
    """Writes a sheet of calls to label, as a CSV file or a page. Returns the number of calls on it."""
    refuse_to_write_in(path, out)
    if out.suffix.lower() not in (".csv", ".html"):
        raise InputError(
            "name a .csv file for a spreadsheet, or an .html file for a browser.", f"--out {out}"
        )
    with open_record(path) as record:
        run, analysis, planned = _finished(record.folder)
        wanted = _wanted(run, planned, measure, per_cell)
        questions, seal = chosen_calls(run, analysis, wanted), seal_hash(run.folder)
        about = {"sheet": f"{wanted.per_cell} per cell of {wanted.measure}", "run": _name_of(run)}
    if not questions:
        cause = f"The judge gave `{wanted.measure}` no value in any call, so there is nothing to check."
        raise InputError(cause)
    rows: list[Json] = [
        {"id": item_id(seal, call), "options": question.options, "limits": question.limits}
        | {"allowed": question.allowed, "text": question.text, "question": question.asked}
        for call, question in questions.items()
    ]
    rows.sort(key=lambda row: row["id"])  # Which shuffles them.
    if out.suffix.lower() == ".html":
        content = page_text(about | {"labellers": _labellers(planned), "items": rows}).encode()
    else:
        columns = [Column(name, "string", "") for name in _COLUMNS]
        text = csv_text(columns, [row | about | {"label": ""} for row in rows])
        content = text.encode("utf-8-sig", "replace")  # Without the mark, Excel does not take it for UTF-8.
    if out.exists() and out.read_bytes() != content:
        way_out = "Name another file, or delete that one."
        raise InputError(f"{out} exists, and may hold labels.", way_out=way_out)
    write_atomically(out, content)
    return len(questions)


def page_text(sheet: Json) -> str:
    page, script = (
        files("luckproof.tasks.publishing").joinpath("assets", name).read_text(encoding="utf-8")
        for name in ("sheet.html", "sheet.js")
    )
    # As base64, no text of a model's can close the tag that holds it.
    items, digest = json.dumps(sheet).encode(), hashlib.sha256(script.encode()).digest()
    page = page.replace("@ITEMS@", base64.b64encode(items).decode())
    return page.replace("@HASH@", base64.b64encode(digest).decode()).replace("@SCRIPT@", script)


class _FilledSheet:
    """A sheet as a labeller hands it back, from the page or from a spreadsheet."""

    def __init__(self, path: Path, run: Run) -> None:
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            cause = 'give the CSV that the page downloads, or save the sheet as "CSV UTF-8".'
            raise InputError(cause, f"--from {path}")
        self._name, source = str(path), from_csv(path, str(path))
        if lacking := [name for name in _NEEDED if name not in source.columns]:
            way_out = "Keep the sheet's first row as it was."
            raise InputError(f"it has no column `{lacking[0]}`.", self._name, way_out)
        self._rows = [
            {name: cell.strip().removeprefix("'") for name, cell in row.cells.items()}
            for row in source.rows(dict.fromkeys((*_NEEDED, *_OPTIONAL), False))
        ]
        if others := [name for name in self._values("run") if name != _name_of(run)]:
            ours = f"{run.folder} ({_name_of(run)})"
            cause = f"this is a sheet of another run ({others[0]:.100}), and not of {ours}."
            raise InputError(cause, self._name, f"Name that run's folder. {_NOT_TAKEN}")

    def _values(self, column: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (row.get(column) for row in self._rows))))

    def labeller(self, given: str, registered: Sequence[str]) -> str:
        """The labeller's name, from the sheet or from --by (`given`), spelt as in the plan."""
        names = [" ".join(name.split()) for name in (given, *self._values("by")) if name.strip()]
        if len({name.casefold() for name in names}) > 1:
            raise InputError(
                f"it holds labels by {' and '.join(self._values('by'))}.",
                self._name,
                "A sheet is taken in under its one labeller's name, so leave out --by, or mend the "
                "column `by`.",
            )
        if not (names and names[0].isprintable() and len(names[0]) <= 100):
            cause = "say in up to 100 characters who labelled the sheet."
            raise InputError(cause, "--by", "For a model, add --model.")
        for name in registered or names:
            if name.casefold() == names[0].casefold():
                return name
        raise InputError(
            f"The plan's labellers are {' and '.join(registered)}, and `{names[0]}` is none of them.",
            way_out="Mend the name, or add it to `validate.labellers`, record that with `luckproof amend`, "
            "and run the study again.",
        )

    def measure_and_size(self) -> tuple[str, int]:
        count, _, measure = self._rows[0]["sheet"].partition(" per cell of ")
        if not (count.isdecimal() and measure):
            raise InputError(
                "the column `sheet` has been changed.", self._name, "Copy it from a fresh sheet."
            )
        return measure, int(count)

    def labels(self, questions: Mapping[str, Question], seal: str) -> dict[str, str | None]:
        """The labels by call. All mistakes are named at once, by row as a spreadsheet counts them."""
        calls = {item_id(seal, call): call for call in questions}
        labels: dict[str, str | None] = dict.fromkeys(sorted(questions))
        if calls.keys().isdisjoint(map(str.lower, self._values("id"))):
            cause = "none of its ids is of this run, so it is a sheet of another."
            raise InputError(cause, self._name, f"Name that run's folder. {_NOT_TAKEN}")
        first_row, problems = dict[str, int](), []
        for number, row in enumerate(self._rows, 2):
            id_, typed = row["id"].lower(), row["label"]
            if id_ not in calls:
                problems.append(f"row {number}: `{id_:.40}` is no id of this run's sheet")
            elif first_row.setdefault(id_, number) != number:
                problems.append(f"row {number}: `{id_}` is in row {first_row[id_]} too")
            elif typed:
                question = questions[calls[id_]]
                try:
                    labels[calls[id_]] = question.label(typed)
                except ValueError:
                    problems.append(f"row {number}: `{typed:.40}` is not allowed ({question.allowed})")
        if problems:
            raise InputError(f"{some(problems, 10)}. {_NOT_TAKEN}", self._name)
        if not any(labels.values()):
            raise InputError(f"the column `label` is empty in every row. {_NOT_TAKEN}", self._name)
        return labels


def take_sheet(
    folder: Path, filled: Path, by: str, is_model: bool, replaces: bool, with_gaps: bool
) -> tuple[Run, Sheet]:
    """Takes a filled label sheet into the record. `by` may be empty, where the sheet names its labeller."""
    if not (folder / "registration").is_dir():
        raise InputError(
            "labels go into the run's own folder, such as records/NAME/confirmatory.", str(folder)
        )
    with locked(folder / "work/labels.lock"):
        run, analysis, planned = _finished(folder)
        read = _FilledSheet(filled, run)
        by = read.labeller(by, _labellers(planned))
        wanted = _wanted(run, planned, *read.measure_and_size())
        labels = read.labels(chosen_calls(run, analysis, wanted), seal_hash(folder))
        # A name in other capitals is the same labeller, who must not count twice.
        of_measure = [one for one in read_sheets(folder) if one.measure == wanted.measure]
        earlier = [one for one in of_measure if one.by.casefold() == by.casefold()]
        by = earlier[0].by if earlier else by
        sheet = Sheet(by, is_model, now(), len(run.manifests) - 1, wanted.measure, wanted.per_cell, labels)
        if not earlier or replace(earlier[-1], created=sheet.created, previous=None) != sheet:
            plan, gaps = analysis.experiment.plan, list(labels.values()).count(None)
            first_is_final = plan.validate and plan.validate.first_sheets_count
            if gaps and first_is_final and not (earlier or with_gaps):
                raise InputError(
                    f"it lacks {gaps} of its {len(labels)} labels, and only a first sheet counts.",
                    str(filled),
                    "Finish it, or look for a later download. To count those labels as missing for good, add "
                    f"--with-gaps. {_NOT_TAKEN}",
                )
            if earlier and not replaces:
                effect = "the record keeps both, and the report says so"
                if first_is_final:
                    effect = "the first still gives the result, and this one stands beside it as an amendment"
                raise InputError(
                    f"{by} has labelled this run already.",
                    way_out=f"To take in this sheet too, add --replace: {effect}. For another labeller, give "
                    "another --by.",
                )
            add_sheet(folder, sheet, seal_hash(folder))
        study_folder = folder.resolve().parent.parent.parent  # A run is in its records/NAME/MODE.
        stamp_sheets(folder, load_settings(study_folder).calendars)
        results.write_estimates(run)
        results.write_page(run, pdf=any(folder.glob("figures/*.pdf")))
    return run, sheet


def _finished(folder: Path) -> tuple[Run, Analysis, list[Validation]]:
    """The run, its analysis, and what its plan says of labels, as registered and as amended."""
    run = open_run(folder)
    if not (run.is_sealed and (folder / "estimates.csv").exists()):
        way_out = "Its seal chooses the calls to label, so run it to its end first."
        raise InputError(f"{folder} is not finished.", way_out=way_out)
    analysis = results.stored_analysis(run, RunJournals(folder), results.read_tables(run))
    plans = analysis.experiment.plan, run.experiment.plan
    return run, analysis, [plan.validate for plan in plans if plan.validate]


def _labellers(planned: Sequence[Validation]) -> list[str]:
    return list(dict.fromkeys(name for validation in planned for name in validation.labellers))


def _wanted(run: Run, planned: Sequence[Validation], measure: str | None, per_cell: int | None) -> Validation:
    """A sheet's measure and size. The plan, or else the first sheet, fixes them, so nobody tries several."""
    first = [Validation(sheet.measure, sheet.per_cell) for sheet in read_sheets(run.folder)[:1]]
    if fixed := planned or first:
        for one in fixed:
            if measure in (None, one.measure) and per_cell in (None, one.per_cell):
                return one
        cause = f"This run's labels are {fixed[0].per_cell} per cell of `{fixed[0].measure}`."
        raise InputError(cause, way_out="Keep to that.")
    possible = run.experiment.design.declared.get("can_be_labelled", [])
    if measure and measure not in possible:
        raise InputError(CANNOT_BE_LABELLED.format(measure), "--measure")
    if not possible:
        raise InputError("No measure comes from a judge's answer. Nothing can be labelled.")
    if not measure and len(possible) > 1:
        way_out = f"Name one with --measure: {', '.join(possible)}."
        raise InputError("Several measures come from a judge's answer.", way_out=way_out)
    return Validation(measure or possible[0], per_cell or PER_CELL)
