"""Run a plan over a study's tables: every tier, pooled and for each endpoint."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from luckproof.analysis import results as words
from luckproof.analysis.grid import Grid, grid_of
from luckproof.analysis.judged_rows import JudgedRows, Setting, estimate_row, judged_variant, variant_row
from luckproof.analysis.judging import Judge, weigh
from luckproof.analysis.notes import Reason, because, joined, selection_note
from luckproof.analysis.other_fits import bootstrap, ratio, slope
from luckproof.analysis.plan.terms import Contrast, Measure, Part, Plan
from luckproof.analysis.precision import tidy
from luckproof.analysis.results import Fit, Labels, Member, Results, Retries, Tables, in_columns, pool_of
from luckproof.analysis.rules import checked, overall_row, rule_row
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.protocols import POOLED


def analyse(
    plan: Plan,
    tables: Tables,
    panel: Sequence[Member],
    seed: str,
    retries: Retries | None = None,
    labels: Labels | None = None,
) -> Results:
    analysis = Analysis(plan, tables, panel, seed, labels if plan.validate else None)
    rows, variants = analysis.rows_by_endpoint(retries or Retries())
    checks = [check.name for check in plan.of_tier("check") if not check.between]
    failed = {m.id: [name for name in checks if rows[m.id][name]["verdict"] == words.FAIL] for m in panel}
    withdrawn = [member.id for member in panel if member.withdrawn]
    variants += analysis.without_endpoints([endpoint for endpoint in failed if failed[endpoint]], withdrawn)
    variants += plan.estimator.other_methods(analysis)
    if labels:
        variants += analysis.other_side(labels)
    estimates = [named[name] for name in rows[POOLED] for named in rows.values() if name in named]
    _mark_validated(plan, labels, [*estimates, *variants])

    flags = {e: [*names, "withdrawn"] if e in withdrawn else names for e, names in failed.items()}
    simulated = {member.id for member in panel if member.simulated}
    compared = analysis.compared_endpoints()

    def finished(row: Json, columns: Sequence[Column]) -> Json:
        behind = (
            compared.get(row["contrast"], analysis.pool) if row["endpoint"] == POOLED else [row["endpoint"]]
        )
        raised = dict.fromkeys([*(flag for e in behind for flag in flags[e]), *row.get("flags", ())])
        row = row | {"simulated": not simulated.isdisjoint(behind), "flags": " ".join(raised) or None}
        return in_columns(row, columns)

    estimates = [finished(row, words.ESTIMATE_COLUMNS) for row in estimates]
    robustness = [finished(row, words.ROBUSTNESS_COLUMNS) for row in variants]
    return plan.estimator.finish(analysis, Results(estimates, robustness))


def _mark_validated(plan: Plan, labels: Labels | None, rows: Sequence[Json]) -> None:
    """Adds a note to each row that rests on a validated judge. Its verdict waits for the labels."""
    if not plan.validate:
        return
    names = [name for name, c in plan.contrasts.items() if c.measure.name == plan.validate.measure]
    names += [rule.name for rule in plan.rules if not set(rule.needs).isdisjoint(names)]
    parts = tuple(f"{name}:" for name in (*names, plan.validate.measure))
    others, note = plan.contrasts.keys() - set(names), words.labels_note(labels)
    for row in rows:
        if row["contrast"] in names or (row["contrast"].startswith(parts) and row["contrast"] not in others):
            if row.get("variant") != words.JUDGE_ALONE:
                row["note"] = joined(row.get("note"), note)
            if not labels and row.get("verdict"):
                row |= {"verdict": words.WAITING, "note": note}
                row |= dict.fromkeys(("fragile", "p", "general_p", "worlds_to_settle"))


class Analysis:
    """The analysis of one study's tables under one plan. `labels` correct a judge's measure."""

    def __init__(
        self, plan: Plan, tables: Tables, panel: Sequence[Member], seed: str, labels: Labels | None
    ) -> None:
        self.plan, self.tables, self.panel, self.seed, self.labels = plan, tables, panel, seed, labels
        self.ids, self.pool = [member.id for member in panel], [member.id for member in pool_of(panel)]
        self.judge = self._judge_of(tables)

    def _judge_of(self, tables: Tables, without: Collection[str] = ()) -> Judge:
        return Judge.of(self.plan, tables, self.ids, without, self.labels)

    # The rows of each endpoint, and the pooled ones.

    def rows_by_endpoint(self, retries: Retries) -> tuple[dict[str, dict[str, Json]], list[Json]]:
        """The estimates by endpoint and name, and their variants for missing and doubted answers."""
        plan, rows, variants = self.plan, {}, []
        judged_rows = JudgedRows(self.judge, self._settings(retries), self.pool)
        repeats = {measure.name: self._repeats(measure, retries.repeated) for measure in plan.measures}
        for endpoint, ids in {POOLED: self.pool, **{id_: [id_] for id_ in self.ids}}.items():
            judged, extremes = judged_rows.of(endpoint, ids)
            of_cells = [
                estimate_row(name, endpoint, tier, fit) for name, tier, fit in self._cells(ids, repeats)
            ]
            rows[endpoint] = {
                row["contrast"]: row for row in (*judged, *self._unjudged(endpoint, ids), *of_cells)
            }
            variants += extremes
        for rule in plan.rules:
            for endpoint in self.ids:
                rows[endpoint][rule.name] = rule_row(plan, rule, endpoint, rows[endpoint], variants)
            rows[POOLED][rule.name] = overall_row(
                plan, rule, rows[POOLED], [rows[e] for e in self.pool], variants
            )
        for name, contrast in plan.contrasts.items():
            if note := joined(self.judge.range_note(contrast.measure), selection_note(contrast.measure)):
                for row in (named[name] for named in rows.values() if name in named):
                    row["note"] = joined(row.get("note"), note)
        return rows, variants

    def _settings(self, retries: Retries) -> dict[str, Setting]:
        """Each other way to treat the answers that are missing or in doubt, by the name of its variant."""
        judge = self.judge
        if retries.without_fallbacks:
            unfed = self._judge_of(retries.without_fallbacks).grids
            grids = {name: unfed[name].with_ends_of(whole) for name, whole in judge.grids.items()}
            judge = Judge(self.plan, grids, judge.worlds)
        settings = {words.MISSING_LOW: Setting(judge, False), words.MISSING_HIGH: Setting(judge, True)}
        for names, tables in (
            (words.TIMEOUTS, retries.without_timeouts),
            (words.RESENT, retries.without_resent),
        ):
            if tables:
                judge = self._judge_of(tables)
                for name, highest in zip(names, (None, False, True), strict=True):
                    settings[name] = Setting(judge, highest)
        return settings

    def _repeats(self, measure: Measure, repeated: Collection[str]) -> Grid | None:
        """The share of each cell's calls that was sent more than once, if any was."""
        rows = list(self.tables[measure.table] if repeated else ())
        columns = [name for name in (rows[0] if rows else ()) if name == "call" or name.endswith("_call")]
        marked = [
            row | {measure.column: float(any(row[name] in repeated for name in columns))} for row in rows
        ]
        if not any(row[measure.column] for row in marked):
            return None
        share = replace(measure, least=0, most=1, lost=None)
        return grid_of(share, marked, self.ids, self.plan.path, first_of=self.plan.clusters(measure.table))

    def _unjudged(self, endpoint: str, ids: Sequence[str]) -> Iterator[Json]:
        """The rows of checks, descriptive contrasts and the levels under `by`."""
        for name, contrast in self.plan.contrasts.items():
            if contrast.between and endpoint != POOLED:
                continue
            if not contrast.is_judged:
                found = self._fit(contrast, ids)
                row = estimate_row(name, endpoint, contrast.tier, found)
                yield row if endpoint == POOLED else row | checked(self.plan, contrast, found)
            for factor in contrast.by:
                if factor not in contrast.holds_in_each:
                    for level in self.judge.split(contrast, factor).values():
                        yield estimate_row(level.name, endpoint, "descriptive", self._fit(level, ids))

    def _fit(self, contrast: Contrast, ids: Sequence[str]) -> Fit:
        if (other := contrast.relation) is None:
            return weigh(self.plan, self.judge.groups(contrast, ids)).fit()
        cells = {**contrast.weights, **other.weights}
        both = Part({cell: contrast.weights.get(cell, 0) for cell in cells}, worlds=contrast.parts[0].worlds)
        sets = self.judge.sets(self.judge.grids[contrast.measure.name], both, ids)
        relate = ratio if other.kind == "over" else slope
        return relate(sets, [other.weights.get(cell, 0) for cell in cells], self.plan.alpha)

    def _cells(self, ids: Sequence[str], repeats: dict[str, Grid | None]) -> Iterator[tuple[str, str, Fit]]:
        """The name, tier and fit of each cell's mean, and of its shares of missing and repeated calls."""

        def mean(grid: Grid, part: Part) -> Fit:
            return self.plan.estimator.weigh(
                self.plan, [self.judge.sets(grid, part, ids)], is_cell=True
            ).fit()

        for grid in self.judge.grids.values():
            measure = grid.measure
            if measure.condition:
                yield measure.applies_name, "check", self._rows_that_apply(measure, ids)
            for name_of, tier, values in (
                (measure.cell_name, "descriptive", grid),
                (measure.missing_name, "check", grid.missing()),
                (measure.repeated_name, "check", repeats[measure.name]),
            ):
                if values:
                    yield from (
                        (name_of(cell), tier, mean(values, Part({cell: 1}))) for cell in measure.cells
                    )
        for contrast in self.plan.of_tier("confirmatory"):
            for name, part in contrast.cells_by_kind_of_world.items():
                yield name, "descriptive", mean(self.judge.grids[contrast.measure.name], part)

    def _rows_that_apply(self, measure: Measure, ids: Collection[str]) -> Fit:
        """The rows that meet a measure's condition: `n` is their number, and the estimate their share."""
        assert measure.condition
        column, rows = measure.condition.column, list(measure.rows_in(self.tables[measure.table], ids))
        if not rows:
            return Fit(0, 0, note=because(Reason.NOT_ASKED))
        known, unknown = [row for row in rows if row[column]], sum(row[column] is None for row in rows)
        fields = {"measure": measure.name, "condition": measure.condition.text}
        note = joined(
            because(Reason.APPLIES_TO_SOME, **fields, count=len(known), total=len(rows)),
            because(Reason.MAY_APPLY, count=unknown) if unknown else None,
        )
        return Fit(len(known), len({row["world"] for row in known}), tidy(len(known) / len(rows)), note=note)

    def compared_endpoints(self) -> dict[str, Sequence[str]]:
        """The endpoints behind each row that compares endpoints."""
        found: dict[str, Sequence[str]] = {}
        for contrast in self.plan.contrasts.values():
            if contrast.between:
                levels = [c.name for f in contrast.splits for c in self.judge.split(contrast, f).values()]
                names = [contrast.name, *levels, *map(contrast.holds_name, contrast.holds_in_each)]
                found |= dict.fromkeys(names, tuple(contrast.between))
        return found

    # The further variants of the pooled result.

    def without_endpoints(self, failed: Sequence[str], withdrawn: Sequence[str]) -> Iterator[Json]:
        left_out = {words.WITHOUT_FAILED: failed, words.WITHOUT_WITHDRAWN: withdrawn}
        if self.plan.robustness["leave_one_out"]:
            left_out |= {words.WITHOUT + endpoint: [endpoint] for endpoint in self.pool}
        for variant, endpoints in left_out.items():
            if gone := set(endpoints).intersection(self.pool):
                yield from self._without(variant, gone)

    def _without(self, variant: str, gone: set[str]) -> Iterator[Json]:
        plan, rest = self.plan, [endpoint for endpoint in self.pool if endpoint not in gone]
        is_involved = any(measure.involves for measure in plan.measures)
        judge = self._judge_of(self.tables, gone) if is_involved else self.judge
        possible = [c for c in plan.headline if rest and gone.isdisjoint(c.between or ())]
        judged = judge.judge([(c, judge.groups(c, rest)) for c in possible], plan.confirmatory)
        for contrast in plan.headline:
            if contrast.name in judged:
                yield judged_variant(judged[contrast.name], POOLED, variant)
                continue
            if not rest:
                reason = Reason.NO_ENDPOINT_LEFT
            elif len(contrast.between or ()) == 2:
                reason = Reason.ONE_OF_TWO_LEFT_OUT
            else:
                reason = Reason.ONE_OF_MANY_LEFT_OUT
            yield variant_row(contrast.name, POOLED, variant, Fit(0, 0, note=because(reason)))

    def bootstrapped(self, contrast: Contrast) -> Iterator[Json]:
        if resamples := self.plan.robustness["bootstrap"]:
            found = bootstrap(self.judge.groups(contrast, self.pool), self.plan.alpha, resamples, self.seed)
            yield variant_row(contrast.name, POOLED, words.BOOTSTRAP, found)

    def other_side(self, labels: Labels) -> list[Json]:
        """Robustness rows: the judge's own estimates if labels correct the result, else corrected ones."""
        plan = self.plan
        judge = Judge.of(plan, self.tables, self.ids, labels=None if plan.validate else labels)
        contrasts = [(c, judge.groups(c, self.pool)) for c in plan.contrasts.values() if c.is_judged]
        judged = judge.judge(contrasts, plan.confirmatory).values()
        variant = words.JUDGE_ALONE if plan.validate else words.CORRECTED
        return [
            judged_variant(j, POOLED, variant) for j in judged if j.contrast.measure.name == labels.measure
        ]
