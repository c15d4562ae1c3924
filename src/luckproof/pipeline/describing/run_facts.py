"""What the report and the terminal are told about a run: its facts, and each call's prompt and reply."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from statistics import fmean

from luckproof.analysis.plan.terms import Cell, Contrast, Plan
from luckproof.analysis.results import Doubts, Results, Retries, pool_of
from luckproof.designs.clusters import Clusters
from luckproof.designs.design import FactorialDesign
from luckproof.designs.measure_inputs import selects_by
from luckproof.designs.study import entry_sources
from luckproof.endpoints.sessions.transcript import session_parts
from luckproof.legacy import quoted_lessons
from luckproof.pipeline.amending.differences import amendments_of, departures, plan_differences
from luckproof.pipeline.amending.registered import (
    Analysis,
    as_carried_out,
    editions_that_count,
    registered_experiment,
)
from luckproof.pipeline.checks.warnings import compared_in_scoring
from luckproof.pipeline.describing.reply_text import joined, reply_text, request_parts
from luckproof.pipeline.experiment import REHEARSAL, Experiment, closed_at, frozen_protocol
from luckproof.pipeline.runs.counterfactuals import (
    doubts_of,
    on_same_replies,
    panel_of,
    quick_results,
    retries_of,
    unfed_tables,
)
from luckproof.pipeline.runs.other_runs import listed_runs, study_of
from luckproof.pipeline.runs.replay import Replay, Tables
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.runs.run_labels import labelling_of
from luckproof.protocol.calls import Json, Key
from luckproof.protocol.protocols import POOLED, RETIRED, Endpoint
from luckproof.records.registration.gate import standing
from luckproof.records.registration.manifest import is_amended_after_replies
from luckproof.records.run_journals import RunJournals, journal_paths
from luckproof.records.tally import Tally
from luckproof.report.cases import Exchange, Transcripts
from luckproof.report.changes import replication_sentence
from luckproof.report.facts import Amended, EndpointFacts, Facts, Scoring, Scrutiny
from luckproof.report.judge_agreement import Labelling
from luckproof.report.sizes import all_told


def _scrutinise(analysis: Analysis, labelling: Labelling | None) -> Scrutiny:
    plan, design = analysis.experiment.plan, analysis.experiment.design
    found = Scrutiny(doubting=_doubting(analysis))
    if not isinstance(design, FactorialDesign):
        return replace(found, misread=_misread(analysis))
    clusters = [design.clusters(table) for table in dict.fromkeys(c.measure.table for c in plan.headline)]
    is_clustered = any(of_table.first_of for of_table in clusters)
    is_overlooked = is_clustered and not any(plan.clusters(c.measure.table) for c in plan.headline)
    unfed = unfed_tables(analysis.replay, analysis.tables)
    is_trusting = unfed and not plan.estimator.heeded(Doubts(fallbacks=True)).fallbacks
    return replace(
        found,
        scoring={contrast.name: _scoring(analysis, design, contrast, unfed) for contrast in plan.headline},
        unfed=_under(analysis, plan, Retries(without_fallbacks=unfed)) if is_trusting else None,
        other_sheets=_by_other_sheets(analysis, labelling),
        clusters=clusters,
        cases=_cases(analysis, clusters) if is_clustered and not is_overlooked else {},
        clustered=_under(analysis, replace(plan, clusters=design.first_of)) if is_overlooked else None,
    )


def _misread(analysis: Analysis) -> str | None:
    """A caution, where the parser of a retired study may have misread choices that the headline rests on."""
    plan, replay = analysis.experiment.plan, analysis.replay
    if analysis.experiment.protocol.study not in RETIRED:
        return None
    tables, used = _tables(analysis), dict.fromkeys(contrast.measure.table for contrast in plan.headline)
    if not (
        calls := quoted_lessons.doubtful_choices((r for name in used for r in tables[name]), replay.journals)
    ):
        return None
    results = quick_results(replay, replace(replay, timed_out=calls).tables())
    return quoted_lessons.caution(calls, all_told(plan, [results.row(c.name, POOLED) for c in plan.headline]))


def _cases(analysis: Analysis, clusters: list[Clusters]) -> dict[str, int]:
    design, first_of = analysis.experiment.design, max(clusters, key=lambda of_table: of_table.count).first_of
    return {
        endpoint.id: len({first_of.get(world, world) for world in design.worlds_of(endpoint)})
        for endpoint in analysis.experiment.protocol.subjects
    }


def _scoring(
    analysis: Analysis, design: FactorialDesign, contrast: Contrast, unfed: Tables | None
) -> Scoring:
    measure = contrast.measure
    stage = design.declared_stage(measure.table)
    declared = stage.measures.get(measure.column)
    read, shown = compared_in_scoring(design, contrast)
    pool = [member.id for member in pool_of(panel_of(analysis.experiment, ()))]
    needs_rows = unfed or (declared and declared.when)
    rows = _tables(analysis)[measure.table] if needs_rows else []
    return Scoring(
        expression=declared.text if declared else None,
        reads=read,
        on_same_replies=on_same_replies(analysis.replay, design, contrast, read, pool) if read else None,
        selects_by=selects_by(design.script, stage, contrast, rows),
        judge_sees=shown,
        fed=_fed_shares(contrast, zip(rows, unfed[measure.table], strict=True), pool) if unfed else {},
    )


def _fed_shares(contrast: Contrast, pairs: Iterable[tuple[Json, Json]], pool: list[str]) -> dict[str, float]:
    """By cell, the share of values that `if_missing` fed. Empty where it fed none of the contrast's."""
    measure, ids = contrast.measure, contrast.between or pool
    is_fed: dict[Cell, list[bool]] = {cell: [] for cell in contrast.cells}
    for row, unfed in pairs:
        if row["endpoint"] in ids and row[measure.column] is not None and measure.cell_of(row) in is_fed:
            is_fed[measure.cell_of(row)].append(unfed[measure.column] is None)
    shares = {"/".join(cell): fmean(marks) for cell, marks in is_fed.items() if marks}
    return shares if any(shares.values()) else {}


def _by_other_sheets(analysis: Analysis, labelling: Labelling | None) -> Results | None:
    plan = analysis.experiment.plan
    if not (plan.validate and labelling):
        return None
    is_registered = plan.validate.first_sheets_count
    if not (labelling.later if is_registered else labelling.replaced or len(labelling.is_model) > 1):
        return None
    validate = replace(plan.validate, first_sheets_count=not is_registered)
    return _under(analysis, replace(plan, validate=validate))


def _doubting(analysis: Analysis) -> Results | None:
    """The results with every resent call in doubt, where the record's estimator passed over some."""
    plan, any_resent = analysis.experiment.plan, Doubts(resent={"any call"})
    if plan.estimator.heeded(any_resent).resent:  # It passes over none, so the journals need not be read.
        return None
    doubts = doubts_of(analysis.replay)._replace(fallbacks=False)
    if plan.estimator.heeded(doubts).resent == doubts.resent:
        return None
    return _under(analysis, plan, retries_of(analysis.replay, doubts=doubts))


def _under(analysis: Analysis, plan: Plan, retries: Retries | None = None) -> Results:
    """The results by another plan."""
    replay = replace(analysis.replay, experiment=replace(analysis.experiment, plan=plan))
    tables = _tables(analysis)
    labelling = labelling_of(replay, tables)
    return quick_results(replay, tables, retries, labelling.labels if labelling else None)


def _tables(analysis: Analysis) -> Tables:
    return analysis.tables or analysis.replay.tables()


def facts_of(
    run: Run, analysis: Analysis, journals: RunJournals, tally_of: Callable[[str, str], Tally] | None = None
) -> Facts:
    """Gathers a run's facts for the report. `tally_of` may count calls faster than the journals would."""
    registered, latest, first = analysis.experiment, run.experiment, run.manifests[0]
    stages = list(dict.fromkeys(path.parent.name for path in journal_paths(run.folder)))
    tally = cache(tally_of or journals.tally)
    rehearsed = frozen_protocol(run.manifests[-1]).endpoints if run.mode == REHEARSAL else ()
    stood_in_for = [endpoint.id for endpoint in rehearsed if endpoint.kind != "simulated"]
    stand_ins = {id_: f"stand-in {number}" for number, id_ in enumerate(stood_in_for, 1)}

    def endpoint_facts(experiment: Experiment, endpoint: Endpoint) -> EndpointFacts:
        # The calls that closing the run left out were planned too, and so were those of a replaced judge.
        whole = closed_at(experiment, {})
        planned = whole.planned_calls(whole.protocol.endpoint(endpoint.id))
        for stage, judges in run.replaced_judges.items():
            if experiment is latest and endpoint.id in judges:
                planned += tally(endpoint.id, stage).answered
        # A judge that was replaced leaves no call missing.
        is_due = not endpoint.only_judges or endpoint.id in experiment.answering_for_others
        return EndpointFacts(
            id=endpoint.id,
            model=endpoint.model,
            simulated=endpoint.kind == "simulated",
            withdrawn=endpoint.id in run.withdrawn and is_due,
            worlds=len(experiment.design.worlds_of(endpoint)),
            planned_calls=planned,
            tally=Tally.total(tally(endpoint.id, stage) for stage in stages),
            parameters=endpoint.params,
            stage_parameters=endpoint.stage_params,
            only_judges=endpoint.only_judges,
            given_up=sum(Key.parse(call).endpoint == endpoint.id for call in run.given_up),
            stand_in=stand_ins.get(endpoint.id),
        )

    releases = [manifest.fields.get("software", {}).get("luckproof") for manifest in run.manifests]
    cited = latest.protocol.keys.get("replicates")
    registration = standing(run.folder, run.manifests, run.policy, latest.design.seeded_worlds)
    labelling = labelling_of(analysis.replay, analysis.tables)
    facts = Facts(
        title=latest.protocol.title,
        protocol=latest.protocol.name,
        mode=run.mode,
        manifest_hash=first.hash,
        registration=registration.sentence,
        timestamped=registration.timestamped,
        is_pending=registration.is_pending,
        amendments=amendments_of(run, journals),
        endpoints=[endpoint_facts(registered, endpoint) for endpoint in registered.protocol.subjects],
        method=registered.describe(),
        callers=[endpoint_facts(latest, endpoint) for endpoint in latest.protocol.endpoints],
        departures=_departures(run, analysis.replay),
        amended=_amended(run, analysis),
        context=[replication_sentence(cited)] if cited else [],
        frozen=first.fields["created"],
        software=list(dict.fromkeys(filter(None, releases))),
        versions=registered.methods,
        pilots=first.fields.get("pilots"),
        other_runs=listed_runs(run),
        study=study_of(registered),
        judges={m.name: _judges(registered, m.table, m.column) for m in registered.plan.measures},
        scrutiny=_scrutinise(analysis, labelling),
        labelling=labelling,
    )
    by_stage = {
        stage.name: Tally.total(tally(endpoint.id, stage.name) for endpoint in facts.answering)
        for stage in registered.design.stages
    }
    return replace(facts, stages=by_stage)


def _judges(experiment: Experiment, table: str, column: str) -> list[str]:
    stages = [stage for stage in experiment.design.stages if stage.name == table]
    return [judge for stage in stages for judge in stage.judged_by.get(column, ())]


def _departures(run: Run, carried_out: Replay) -> list[str]:
    if not is_amended_after_replies(run.manifests):
        return []
    editions, experiment = editions_that_count(run, carried_out.journals), carried_out.experiment
    lines = departures(editions[0].experiment, carried_out)
    if run.replaced_judges and not experiment.plan.estimator.keeps_first_judge:
        # The record's estimator let a judge take over even from one that had a result.
        first = as_carried_out(editions, registered_experiment(editions), as_today=True)
        if [s.by for s in first.experiment.design.stages] != [s.by for s in experiment.design.stages]:
            plan, results = first.experiment.plan, quick_results(first, first.tables())
            figures = all_told(plan, [results.row(contrast.name, POOLED) for contrast in plan.headline])
            lines.append(f"The judge that was replaced had a result already. By its answers, {figures}.")
    return lines


def transcripts_of(analysis: Analysis, journals: RunJournals) -> Transcripts:
    return Transcripts(partial(_exchange, journals), partial(entry_sources, analysis.experiment.design))


def _exchange(journals: RunJournals, call: str) -> Exchange | None:
    if not (found := journals.find(Key.parse(call))):
        return None  # A withdrawn endpoint's call, which was never made.
    journal, answer = found
    reply = journal.reply(answer)
    parts = request_parts(journal.entry_at(answer.intent_at)["request"])
    if reply.session:
        parts += session_parts(journal, reply)
        reply = replace(reply, tool_calls=None)  # They are among the parts, with their results.
    prompt = joined(parts)
    is_lone_turn = prompt == parts[0][1]
    return Exchange(prompt, reply_text(reply), reply.status == "cut_off", () if is_lone_turn else parts)


def _amended(run: Run, analysis: Analysis) -> Amended | None:
    if not analysis.is_amended:
        return None
    registered, latest = analysis.experiment.plan, run.experiment.plan
    names = [contrast.name for plan in (registered, latest) for contrast in plan.headline]
    names += [name for name, _ in plan_differences(registered, latest)]
    kept = {*latest.contrasts, *(rule.name for rule in latest.rules)}
    return Amended(latest, analysis.latest, [name for name in dict.fromkeys(names) if name in kept])
