"""From the journal to tables, estimates, the report and the terminal's last words. All can be made again."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from markupsafe import Markup

from luckproof.analysis.results import (
    ESTIMATE_COLUMNS,
    MODEL_TABLES,
    ROBUSTNESS_COLUMNS,
    Results,
    model_paths,
    stored_columns,
)
from luckproof.pipeline.amending.differences import PRESENTATION, plan_differences
from luckproof.pipeline.amending.registered import (
    Analysis,
    as_carried_out,
    editions_that_count,
    registered_experiment,
)
from luckproof.pipeline.describing.reply_text import FEW_CELLS, FEW_WORLDS, missing_lines, side_by_side
from luckproof.pipeline.describing.run_facts import facts_of, transcripts_of
from luckproof.pipeline.experiment import PILOT, Experiment, frozen_experiment, frozen_protocol
from luckproof.pipeline.forecast import session_sentence
from luckproof.pipeline.playing import require_none_failing
from luckproof.pipeline.runs.counterfactuals import panel_of, retries_of
from luckproof.pipeline.runs.other_runs import note_run, unregistered_runs
from luckproof.pipeline.runs.record_files import AS_REGISTERED
from luckproof.pipeline.runs.replay import Replay, Tables, UnansweredError
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.runs.run_labels import labelling_of
from luckproof.pipeline.runs.status import noted_tally
from luckproof.protocol.calls import Json
from luckproof.protocol.files import write_atomically
from luckproof.protocol.settings import Settings
from luckproof.records.outputs import Outputs
from luckproof.records.registration.manifest import is_amended_after_replies
from luckproof.records.registration.seal import seal
from luckproof.records.run_journals import RunJournals
from luckproof.records.tables import (
    REPLIES,
    REPLY_COLUMNS,
    csv_text,
    parquet_bytes,
    read_csv,
    read_parquet,
    reply_rows,
)
from luckproof.records.tally import Tally
from luckproof.report.findings import Findings
from luckproof.report.first_screen import first_screen

AMENDED = "amended"
"""The tier of results that come from changes made after replies. Their names start with `amended:`."""
_REASONS = "work/reasons.json"
"""The codes behind the notes of estimates.csv and robustness.csv. Without it they are computed again."""


def write_fixed_table(run: Run, name: str) -> None:
    table = next(table for table in run.experiment.design.fixed_tables if table.name == name)
    Outputs(run.folder).write({f"{name}.parquet": parquet_bytes(table.columns, table.rows())})


def write_tables(run: Run, settings: Settings) -> None:
    journals = RunJournals(run.folder)
    try:
        tables = Replay.of(run, journals).tables()
    except UnansweredError:
        # A job lets the later stages go on past a call that fails, and none of them may have needed it.
        require_none_failing(run, journals)
        raise
    heads = journals.heads()
    seal(run.folder, run.manifests, heads, settings, unregistered_runs(run, heads))
    note_run(run)
    outputs = Outputs(run.folder)
    for stage in run.experiment.design.stages:
        outputs.write({f"{stage.name}.parquet": parquet_bytes(stage.columns, tables[stage.name])})
    outputs.write({f"{REPLIES}.parquet": parquet_bytes(REPLY_COLUMNS, reply_rows(journals))})


def read_tables(run: Run) -> Tables:
    return {name: read_parquet(run.folder / f"{name}.parquet") for name in run.experiment.tables}


def fit(
    experiment: Experiment, tables: Tables, withdrawn: list[str], replay: Replay | None = None
) -> Results:
    """Estimates the results from the tables. `replay` made those, and knows which calls were resent."""
    from luckproof.analysis.fit import analyse  # Only now: numpy and scipy are slow to import.

    retries = retries_of(replay, tables) if replay else None
    labelling = labelling_of(replay, tables) if replay else None
    panel, labels = panel_of(experiment, withdrawn), labelling.labels if labelling else None
    return analyse(experiment.plan, tables, panel, experiment.seed, retries, labels)


def fit_as_registered(run: Run, journals: RunJournals) -> Results:
    """Fits by the first manifest's panel, parser and plan, on whatever replies answer its requests."""
    replay = Replay(frozen_experiment(run.manifests[0], run.seed), journals, superseded=True)
    return fit(replay.experiment, replay.tables(), [], replay)


def analyse(run: Run, journals: RunJournals, tables: Tables) -> Analysis:
    """The run's results, computed afresh. `tables` are those of the study as last amended."""
    replay = Replay.of(run, journals)
    latest = fit(run.experiment, tables, run.withdrawn, replay)
    if not is_amended_after_replies(run.manifests):
        return Analysis(replay, tables, latest, latest)
    editions = editions_that_count(run, journals)
    return _beside_latest(run, as_carried_out(editions, registered_experiment(editions)), latest)


def _beside_latest(run: Run, replay: Replay, latest: Results) -> Analysis:
    registered, amended, tables = replay.experiment, run.experiment, replay.tables()
    results = fit(registered, tables, run.withdrawn, replay)
    if plan_differences(registered.plan, amended.plan) or _numbers(results) != _numbers(latest):
        return Analysis(replay, tables, results, latest)
    if registered.tables == amended.tables:
        # The figures may be mended, but the wording of the claims stays as registered.
        plan = replace(registered.plan, **{part: getattr(amended.plan, part) for part in PRESENTATION})
        replay = replace(replay, experiment=replace(registered, plan=plan))
    return Analysis(replay, tables, results, results)


def stored_analysis(run: Run, journals: RunJournals, tables: Tables | None = None) -> Analysis:
    """A run's analysis, read from estimates.csv where that holds all of it. `tables` is then optional."""
    reasons = run.folder / _REASONS
    if reasons.is_file() and not is_amended_after_replies(run.manifests):
        results = read_results(run.folder).with_reasons(reasons.read_bytes())
        if results:
            return Analysis(Replay.of(run, journals), tables or {}, results, results)
    return analyse(run, journals, tables or read_tables(run))


def rows_to_store(run: Run, analysis: Analysis) -> Results:
    estimator, journals = run.experiment.plan.estimator, analysis.replay.journals
    if analysis.is_amended and estimator.stores_replacements_as_registered:
        editions = editions_that_count(run, journals)
        replaced = registered_experiment(editions, with_replacements=True)
        if replaced.protocol.endpoints != analysis.experiment.protocol.endpoints:
            analysis = _beside_latest(run, as_carried_out(editions, replaced), analysis.latest)
    if not (analysis.is_amended and estimator.sets_amended_apart):
        return analysis.latest
    return set_beside(analysis.results, analysis.latest, AMENDED)


def set_beside(registered: Results, other: Results, tier: str) -> Results:
    """Both results as one. The other's rows are renamed, so that no filter for a registered row finds one."""

    def renamed(row: Json) -> Json:
        key = "model" if "model" in row else "contrast"
        return row | {key: f"{tier}:{row[key]}"}

    return Results(
        [*registered.estimates, *(renamed(row) | {"tier": tier} for row in other.estimates)],
        [*registered.robustness, *map(renamed, other.robustness)],
        [*registered.coefficients, *map(renamed, other.coefficients)],
        [*registered.heterogeneity, *map(renamed, other.heterogeneity)],
    )


def write_estimates(run: Run) -> None:
    journals = RunJournals(run.folder)
    if len(run.manifests) > 1:
        write_results(run.folder, AS_REGISTERED, fit_as_registered(run, journals))
    results = rows_to_store(run, analyse(run, journals, read_tables(run)))
    write_atomically(run.folder / _REASONS, results.reasons_json())
    write_results(run.folder, "", results)


def write_results(folder: Path, prefix: str, results: Results) -> None:
    outputs, tables = Outputs(folder), results.tables()
    outputs.remove(path.name for name, path in model_paths(folder, prefix).items() if name not in tables)
    outputs.write({f"{prefix}{name}.csv": csv_text(*table) for name, table in tables.items()})


def read_results(folder: Path, prefix: str = "") -> Results:
    estimates, robustness = folder / f"{prefix}estimates.csv", folder / f"{prefix}robustness.csv"
    return Results(
        read_csv(estimates, stored_columns(estimates, ESTIMATE_COLUMNS)),
        read_csv(robustness, stored_columns(robustness, ROBUSTNESS_COLUMNS)),
        **{name: read_csv(path, MODEL_TABLES[name]) for name, path in model_paths(folder, prefix).items()},
    )


def write_page(run: Run, pdf: bool = False, lead: Markup | None = None) -> None:
    from luckproof.report.page import EDITABLE, report_files

    journals = RunJournals(run.folder)
    analysis = stored_analysis(run, journals, read_tables(run))
    first = fit_as_registered(run, journals) if len(run.manifests) > 1 else None
    found = Findings(analysis.experiment.plan, facts_of(run, analysis, journals), analysis.results)
    transcripts, with_figures = transcripts_of(analysis, journals), pdf or run.mode != PILOT
    files = report_files(found, analysis.tables, transcripts, first, None, pdf, with_figures, lead)
    Outputs(run.folder).write(files, EDITABLE)


def _numbers(results: Results) -> list[Json]:
    rows = (*results.estimates, *results.robustness, *results.coefficients)
    return [row | {"note": None} for row in rows]


def closing_lines(run: Run) -> list[str]:
    """What the terminal shows when a run is finished."""
    journals = RunJournals(run.folder)
    analysis = stored_analysis(run, journals)
    facts = facts_of(run, analysis, journals, partial(noted_tally, run.folder))
    found = Findings(analysis.experiment.plan, facts, analysis.results)
    if run.mode == PILOT:
        return _after_pilot(run, found, journals)
    lines = ["", *first_screen(found).lines, "", *_where_to_look(run)]
    if all(endpoint.kind != "hosted" for endpoint in frozen_protocol(run.manifests[-1]).endpoints):
        lines.append("Your own:  luckproof new mine --model MODEL")
    return lines


def _where_to_look(run: Run) -> list[str]:
    return [
        f"In full:   luckproof verify {run.folder}",
        f"Report:    {run.folder / 'report.html'}",
        f"Estimates: {run.folder / 'estimates.csv'}",
    ]


def _after_pilot(run: Run, found: Findings, journals: RunJournals) -> list[str]:
    """What the terminal shows after a pilot. The prompt can still be mended, so it shows the replies."""
    experiment, lines = run.experiment, [""]
    if experiment.has_plan:
        lines += [*first_screen(found, with_vouching=False).lines, ""]
    stages = experiment.design.stages
    worlds = range(max(1, FEW_WORLDS // (len(stages) * len(experiment.protocol.subjects))))
    for stage in stages:
        rows = read_parquet(run.folder / f"{stage.name}.parquet")
        if missing := missing_lines(experiment, stage, rows, journals, replies=3, most_cells=FEW_CELLS):
            lines += [*missing, ""]
        shown = [row for row in rows if row["world"] in worlds]
        lines += side_by_side(experiment, stage, shown, journals, most_cells=FEW_CELLS)
        tallies = {e.id: noted_tally(run.folder, e.id, stage.name) for e in experiment.protocol.endpoints}
        lines += [session_sentence(id_, stage.name, tally) for id_, tally in tallies.items() if tally.inner]
    tally = Tally.total(endpoint.tally for endpoint in found.facts.callers)
    if tally.reused:
        lines += [
            f"{tally.reused:,} of {tally.answered:,} replies were reused from earlier pilots, at no cost: "
            "same address, request and sample.",
            "To ask afresh, as when another model now answers under the same name: --config fresh=true",
            "",
        ]
    return [*lines, f"Replies:   luckproof readings {run.folder} --world N", *_where_to_look(run)]
