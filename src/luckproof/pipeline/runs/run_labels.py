"""Which of a judge's calls are to be labelled, and what the labels that a run holds make of them."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from luckproof.analysis.plan.terms import Validation
from luckproof.designs.design import FactorialDesign
from luckproof.designs.label_questions import Question
from luckproof.errors import RecordError
from luckproof.pipeline.runs.replay import Replay, Tables
from luckproof.protocol.calls import Json, Key, Request
from luckproof.protocol.files import sha256_file
from luckproof.protocol.materials import sha256_text
from luckproof.records.label_files import Sheet, label_paths, read_sheets
from luckproof.records.registration.calendars import stamp
from luckproof.records.registration.fetching import UnavailableError
from luckproof.records.registration.proofs import proof_path
from luckproof.report.judge_agreement import Labelled, Labelling


def seal_hash(folder: Path) -> str:
    """The hash of the first seal, so that no amendment can change which calls are chosen for labels."""
    seals = [path for path in folder.glob("seals/*.json") if path.stem.isdecimal()]
    return sha256_file(min(seals, key=lambda path: int(path.stem))) if seals else ""


def stamp_sheets(folder: Path, calendars: Sequence[str]) -> None:
    """Timestamps the label sheets, if the run's seal has a timestamp. `publish` tries again."""
    if any(proof_path(seal).exists() for seal in folder.glob("seals/*.json")):
        with suppress(UnavailableError):
            for path in label_paths(folder):
                stamp(path, calendars, required=False)


def questions_of(replay: Replay, tables: Tables, wanted: Validation) -> dict[str, Question]:
    """The questions by call: in each cell and endpoint, those with the lowest hash of seal and id."""
    design, seal = replay.experiment.design, seal_hash(replay.journals.folder)
    if not isinstance(design, FactorialDesign) or wanted.measure not in design.declared["can_be_labelled"]:
        return {}
    measure = replay.experiment.plan.measure(wanted.measure)
    cells: dict[object, list[Json]] = {}
    for row in tables[measure.table]:
        if row[measure.column] is not None:
            cells.setdefault((row["endpoint"], measure.cell_of(row)), []).append(row)
    rows = {
        row["call"]: row
        for in_cell in cells.values()
        for row in heapq.nsmallest(wanted.per_cell, in_cell, key=lambda row: sha256_text(seal + row["call"]))
    }
    declared = design.declared_stage(measure.table).measures[measure.column]
    stage = replay.experiment.stage(measure.table)
    requests: dict[Key, Request] = {}
    for judge, world in sorted({(key.endpoint, key.world) for key in map(Key.parse, rows)}):
        requests |= replay.requests_in(stage, replay.experiment.protocol.endpoint(judge), world)
    return {call: Question(requests[Key.parse(call)].origin, declared, row) for call, row in rows.items()}


def labelling_of(replay: Replay, tables: Tables) -> Labelling | None:
    """The labels that check the run's judge. None until some of the chosen calls have one."""
    plan, sheets = replay.experiment.plan, read_sheets(replay.journals.folder)
    if not sheets:
        return None
    wanted = plan.validate or Validation(sheets[-1].measure, sheets[-1].per_cell)
    if not (questions := questions_of(replay, tables or replay.tables(), wanted)):
        return None
    sheets = [sheet for sheet in sheets if sheet.measure == wanted.measure]
    is_registered = plan.validate is not None and plan.validate.first_sheets_count
    counting = _registered(sheets, wanted) if is_registered else {one.by: [one] for one in sheets}
    measure, items, used = plan.measure(wanted.measure), [], {}
    for call, question in questions.items():
        given = {}
        for by, theirs in counting.items():
            # An amendment can add calls to the choice, and only for those does a later sheet count.
            sheet = next((sheet for sheet in theirs if call in sheet.labels), theirs[0])
            used[id(sheet)] = sheet
            if label := sheet.labels.get(call):
                given[by] = label
        row, values = question.row, {by: _value(question, label) for by, label in given.items()}
        place = call, row["endpoint"], measure.cell_of(row)
        mean = fmean(values.values()) if values else None
        answer = question.judges_answer
        items.append(Labelled(*place, row[measure.column], mean, given, answer, question.text, values))
    if all(item.label is None for item in items):
        return None
    is_model = {sheet.by: sheet.is_model for sheet in used.values()}
    unused = [sheet.by for sheet in sheets if id(sheet) not in used]
    if is_registered:
        return Labelling(wanted.measure, items, is_model, later=unused)
    return Labelling(wanted.measure, items, is_model, replaced=unused)


def _registered(sheets: Sequence[Sheet], wanted: Validation) -> dict[str, list[Sheet]]:
    """The sheets of each labeller whom the plan names, or else of the first. None count until all are in."""
    names = wanted.labellers or [sheet.by for sheet in sheets[:1]]
    found = [[sheet for sheet in sheets if sheet.by.casefold() == name.casefold()] for name in names]
    return {theirs[0].by: theirs for theirs in found} if all(found) else {}


def _value(question: Question, label: str) -> float:
    try:
        return question.value(label)
    except ValueError:
        raise RecordError(
            f"labels/ gives {question.row['call']} the label {label}, which is not allowed."
        ) from None
