"""A new report from a verified record: its own report drawn afresh, or one marked as a re-analysis."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TypedDict

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.results import Results
from luckproof.designs.design_schema import KEYS
from luckproof.errors import InputError, KeyPath
from luckproof.pipeline.amending.registered import Analysis
from luckproof.pipeline.checks.planned_cells import require_planned_cells
from luckproof.pipeline.describing.run_facts import transcripts_of
from luckproof.pipeline.experiment import EXPLORATORY, STUDIES, Experiment, with_estimator, with_panel
from luckproof.pipeline.results import fit, fit_as_registered, set_beside, write_results
from luckproof.pipeline.runs.record_files import REPORT
from luckproof.pipeline.runs.replay import Tables
from luckproof.pipeline.verifying.record import verified
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.method_versions import Versions
from luckproof.protocol.protocols import POOLED
from luckproof.protocol.text import read_text
from luckproof.protocol.validation import mapping, validated
from luckproof.protocol.yaml_text import Document, parse_yaml
from luckproof.records.bundle import record_folder
from luckproof.records.outputs import Outputs, require_replaceable, write_named
from luckproof.records.stored import decode
from luckproof.records.tables import csv_text
from luckproof.report.cases import NO_TRANSCRIPTS
from luckproof.report.changes import figure_of
from luckproof.report.facts import Facts
from luckproof.report.findings import Findings
from luckproof.report.page import EDITABLE, report_files
from luckproof.tasks.auditing.audit_page import recorded_lead
from luckproof.tasks.importing.import_folder import is_import

CHANGE_COLUMNS = (
    Column("call", "string", "The call's key."),
    Column("column", "string", "The answer or measure."),
    Column("was", "string", "As registered. Empty where it was missing."),
    Column("now", "string", "As read again. Empty where it is missing."),
    Column("status", "string", "The row's status now."),
)
_PARSER, _NOT_ASKED = "parser", "not_run"
_OTHER_FOLDER = "Name a new or empty folder."

REANALYSIS = "reanalysis"
"""The tier of a re-analysis's rows, and the start of their names."""
CHANGED = "changed_readings.csv"
_ABOUT, _PLAN, _MEASURES = "reanalysis.json", "plan.yaml", "measures.yaml"


class _About(TypedDict):
    """What is read back from `reanalysis.json`."""

    reanalysis_of: str


def redraw(path: Path, out: Path) -> None:
    """Draws the record's report from what `verify` computed again, using none of its own page."""
    refuse_to_write_in(path, out)
    if out.is_dir():
        raise InputError(f"--out {out} is a folder.", way_out=f"Name a file, such as {out / REPORT}.")
    require_replaceable(out, "--out")
    origin = f"Drawn by luckproof {metadata.version('luckproof')} from a record that it has just verified."
    if is_import(path):
        from luckproof.tasks.importing.import_findings import checked_import  # It is slow to import.

        layout, found = checked_import(path)
        files = report_files(found, layout.tables, NO_TRANSCRIPTS, None, origin)
    else:
        with verified(path) as record:
            (analysis, found), run, journals = record.finished(path), record.run, record.journals
            first = fit_as_registered(run, journals) if len(run.manifests) > 1 else None
            transcripts, lead = transcripts_of(analysis, journals), recorded_lead(run, analysis, journals)
            files = report_files(found, analysis.tables, transcripts, first, origin, lead=lead)
    write_named(out, files[REPORT], "--out")


def refuse_to_write_in(record: Path, out: Path) -> None:
    if out.resolve().is_relative_to(record_folder(record)):
        raise InputError(f"--out {out} would change the record itself.", way_out="Name a place outside it.")


def reanalyse(
    path: Path, out: Path, plan_file: Path | None, measures_file: Path | None = None, reread: bool = False
) -> Findings:
    """Analyses a record again. With `reread`, the newest parser takes the place of the registered one."""
    if is_import(path):
        way_out = "For another plan, repeat your `luckproof analyse` command with --plan FILE."
        raise InputError(f"{path} holds imported results.", way_out=way_out)
    if not (plan_file or measures_file or reread):
        raise InputError("Say what should differ from the record: --plan, --measures or --newest-parser.")
    given = {_PLAN: read_text(plan_file, f"--plan {plan_file}")} if plan_file else {}
    given |= {_MEASURES: read_text(measures_file, f"--measures {measures_file}")} if measures_file else {}
    refuse_to_write_in(path, out)
    if out.exists() and not (out.is_dir() and ((out / _ABOUT).exists() or not any(out.iterdir()))):
        raise InputError(f"--out {out} is in use for something else.", way_out=_OTHER_FOLDER)
    with verified(path) as record:
        analysis, registered = record.finished(path)
        _refuse_another_records(out, registered.facts.manifest_hash)
        experiment, written, notes = analysis.experiment, dict[str, str](), []
        if measures_file:
            experiment = with_measures(experiment, parse_yaml(given[_MEASURES], str(measures_file)))
        if plan_file:
            experiment = _under_plan(experiment, parse_yaml(given[_PLAN], str(plan_file)))
        analysis = analysis.read_as(experiment)
        if reread:
            analysis, changes = read_again(analysis)
            notes.append(change_sentence(changes, experiment.methods, analysis.experiment.methods))
            experiment, written[CHANGED] = analysis.experiment, csv_text(CHANGE_COLUMNS, changes)
        if reread or measures_file:
            tables = analysis.tables
            written |= {f"tables/{n}.csv": csv_text(c, tables[n]) for n, c in experiment.tables.items()}
        results = fit(experiment, analysis.tables, record.run.withdrawn, analysis.replay)
        facts = _reanalysis_facts(registered, experiment, given, notes)
        found = Findings(experiment.plan, facts, results)
        transcripts = transcripts_of(analysis, record.journals)
        files = report_files(found, analysis.tables, transcripts, None, pdf=True)
    about = {
        "format": 1,
        "reanalysis_of": registered.facts.manifest_hash,
        "last_manifest": record.run.manifests[-1].hash,
        **{f"{Path(name).stem}_sha256": sha256_text(text) for name, text in given.items()},
        "methods": dict(experiment.methods),
        "luckproof": metadata.version("luckproof"),
    }
    outputs = Outputs(out)
    outputs.write({_ABOUT: json.dumps(about, indent=1) + "\n", **written})
    # What an earlier re-analysis wrote must not pass for this one's.
    earlier = (_PLAN, _MEASURES, CHANGED, *(f"tables/{name}.csv" for name in experiment.tables))
    outputs.remove(name for name in earlier if name not in given and name not in written)
    for name, text in given.items():
        outputs.write_copy(name, text)
    outputs.write(files, EDITABLE)
    write_results(out, "", set_beside(_as_planned(registered), results, REANALYSIS))
    return found


def read_again(analysis: Analysis) -> tuple[Analysis, list[Json]]:
    """Reads the replies with the newest parser. A call whose prompt would now differ counts as missing."""
    experiment = analysis.experiment
    newest = {m.name: m.newest for m in STUDIES[experiment.protocol.study].methods if m.name == _PARSER}
    experiment = replace(experiment, methods={**experiment.methods, **newest})
    superseded = replace(analysis, replay=replace(analysis.replay, superseded=True))
    again = superseded.read_as(with_panel(experiment, experiment.protocol.endpoints))
    return again, list(_changes(analysis.tables, again.tables))


def with_measures(experiment: Experiment, measures: Document) -> Experiment:
    """The experiment with further measures, given by stage as under a stage's own `measures`."""
    protocol = experiment.protocol
    if "stages" not in protocol.keys:
        raise InputError(
            f"--measures needs a declared design, and this record is a `{protocol.study}` study.",
            way_out="Compute your measure from `luckproof.load(RECORD)`.",
        )
    stages = protocol.keys["stages"]
    schema = KEYS["stages"]["items"]["properties"]["measures"]
    given = validated(measures, mapping({stage["name"]: schema for stage in stages}))
    if not any(given.values()):
        raise InputError(f"{measures.name} has no measure.", way_out="Write `STAGE: {NAME: EXPRESSION}`.")
    for stage in stages:
        if taken := min(given[stage["name"]].keys() & stage["measures"].keys(), default=None):
            where = measures.where(stage["name"], taken)
            raise InputError("the record has a measure of this name.", where, "Choose another.")
    extended = [stage | {"measures": stage["measures"] | given[stage["name"]]} for stage in stages]
    # So that a mistake in a new measure is named at its place in the user's file.
    written_in: dict[KeyPath, Document] = {
        ("stages", number, "measures", name): replace(measures, prefix=(stage["name"], name))
        for number, stage in enumerate(stages)
        for name in given[stage["name"]]
    }
    document = replace(protocol.document, written_in={**written_in, **protocol.document.written_in})
    protocol = replace(protocol, keys=protocol.keys | {"stages": extended}, document=document)
    return with_panel(replace(experiment, protocol=protocol), protocol.endpoints)


def _changes(before: Tables, after: Tables) -> Iterator[Json]:
    """Each value that differs between two readings. A missing one with only a new cause is no change."""
    for name in sorted(before.keys() & after.keys()):
        for old, new in zip(before[name], after[name], strict=True):
            for column, was in old.items():
                if column not in ("status", "call") and (now := new.get(column, was)) != was:
                    yield {
                        "call": old.get("call") or new.get("call"),
                        "column": column,
                        "was": None if was is None else level(was),
                        "now": None if now is None else level(now),
                        "status": new.get("status"),
                    }


def change_sentence(changes: Sequence[Json], before: Versions, after: Versions) -> str:
    old, new = before[_PARSER], after[_PARSER]
    if old == new:
        return f"The record was read by the newest parser already (version {new}), so no reading changed."
    kinds: dict[str, str] = {}
    for change in changes:
        if change["call"] and change["call"] not in kinds:
            kinds[change["call"]] = _kind(change)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds.values()).most_common())
    return (
        f"The replies were read again by version {new} of the parser, in place of version {old}. "
        f"Readings that changed: {len(kinds):,}{f' ({counts})' if counts else ''}."
    )


def _kind(change: Json) -> str:
    if _NOT_ASKED in (change["status"] or ""):
        return "now missing, since an earlier answer in the prompt changed"
    if change["was"] is None:
        return "newly read"
    return "now missing" if change["now"] is None else "with another value"


def _refuse_another_records(out: Path, manifest: str) -> None:
    with suppress(OSError, ValueError):
        if decode((out / _ABOUT).read_bytes(), _About)["reanalysis_of"] != manifest:
            raise InputError(f"--out {out} holds the re-analysis of another record.", way_out=_OTHER_FOLDER)


def _under_plan(experiment: Experiment, plan: Document) -> Experiment:
    """The experiment with this plan in its protocol. A new plan is read by the newest estimator."""
    protocol, keys = experiment.protocol, {"plan": validated(plan, {"type": "object"})}
    document = replace(
        protocol.document,
        data=protocol.document.data | keys,
        written_in={**protocol.document.written_in, ("plan",): plan},
    )
    protocol = replace(protocol, keys=protocol.keys | keys, document=document)
    changed = with_estimator(replace(experiment, protocol=protocol), ESTIMATOR.newest)
    if changed.plan.faults:
        raise changed.plan.faults[0]
    require_planned_cells(changed.design, changed.protocol.endpoints, changed.plan)
    return replace(changed, plan=replace(changed.plan, path=plan.name))


def _as_planned(registered: Findings) -> Results:
    """The record's own results, in tiers that keep a pilot or a rehearsal from passing for confirmatory."""
    rows = [row | {"tier": registered.tier(row["tier"])} for row in registered.results.estimates]
    return replace(registered.results, estimates=rows)


def _reanalysis_facts(
    registered: Findings, now: Experiment, given: Collection[str], notes: Sequence[str]
) -> Facts:
    facts = registered.facts
    late = {_PLAN: "under a plan that was written", _MEASURES: "with measures that were added"}
    how = " and ".join(late[name] for name in given) or "with a parser that was chosen"
    figures = [figure_of(registered.results.row(c.name, POOLED)) for c in registered.plan.headline]
    whose = "The registered results" if facts.mode == "confirmatory" else "The record's own results"
    return replace(
        facts,
        title=f"Re-analysis of “{facts.title}”",
        mode=EXPLORATORY,
        amended=None,
        method=now.describe(),
        versions=now.methods,
        context=[
            f"This is a re-analysis of the record with the manifest {facts.manifest_hash}, {how} "
            "after its data.",
            *notes,
            f"{whose}: {'; '.join(figures) or 'its plan has no confirmatory contrast'}.",
        ],
        registration=f"This analysis is not registered. Of the original record: {facts.registration}",
    )
