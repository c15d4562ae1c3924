"""From an import's rows and plan to its results, with an account of what became of each row and item."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.fit import analyse
from luckproof.analysis.plan.terms import Cell, Contrast, Plan, Validation
from luckproof.analysis.results import Member, Results
from luckproof.errors import InputError, RecordError
from luckproof.pipeline.verifying.stored_checks import check_estimates, require_figures_on_page
from luckproof.pipeline.verifying.strength import Claim, Tell
from luckproof.protocol.files import sha256_file
from luckproof.protocol.text import read_text, some
from luckproof.protocol.yaml_text import Document, parse_yaml
from luckproof.records.stored import read_stored
from luckproof.records.tally import Tally
from luckproof.report.facts import (
    IMPORTED,
    Arm,
    Comparison,
    Disagreement,
    EndpointFacts,
    Facts,
    Imported,
    Scrutiny,
)
from luckproof.report.findings import Findings
from luckproof.report.judge_agreement import Labelled, Labelling
from luckproof.report.numbers import amount, counted, percent
from luckproof.tasks.importing import import_folder
from luckproof.tasks.importing.import_folder import About, Texts
from luckproof.tasks.importing.layout import TABLE, Layout
from luckproof.tasks.importing.source import in_rows

TextsOf = Callable[[Collection[int]], Texts]
_MOST_SHOWN = 2000
_TRUSTED = (
    "The correction must trust that the labelled rows were chosen at random within each condition and "
    "endpoint. Nothing here can check that."
)


def findings_of(layout: Layout, about: About, document: Document, texts_of: TextsOf) -> Findings:
    estimator = ESTIMATOR.at(about.methods)
    # An import has no calls, fallbacks or simulated agents, so its methods say nothing of those.
    wording = estimator.wording._replace(resent="", fallbacks="", simulated="")
    plan = layout.read_plan(document, replace(estimator, wording=wording))
    labelling = _labelling(layout, about, plan)
    if labelling:
        if plan.weighs_worlds_equally:
            where = document.where("inference")
            raise InputError("no bet can be made on corrected values.", where, "Remove this.")
        plan = replace(plan, validate=Validation(labelling.measure, 0))
    panel = [Member(endpoint, simulated=False, withdrawn=False) for endpoint in layout.endpoints]
    results = analyse(plan, layout.tables, panel, IMPORTED, labels=labelling.labels if labelling else None)
    items = _Items(layout, plan)
    imported = Imported(
        files=about.files,
        statuses=Counter(layout.rows[import_folder.STATUS].to_pylist()),
        names_models=bool(about.design.endpoint),
        choices=[*about.choices, *_ranges(plan)],
        doubts=[*about.doubts, *layout.doubts(), *([_TRUSTED] if labelling else [])],
        account=[*about.account, *items.account(about)],
        comparisons=items.comparisons(texts_of),
    )
    return Findings(plan, _facts(layout, about, plan, imported, labelling), results)


def _labelling(layout: Layout, about: About, plan: Plan) -> Labelling | None:
    labellers = about.design.labellers
    if labellers is None:
        return None
    measure, items = plan.measure(next(iter(about.design.measures))), []
    for row in compress(layout.tables[TABLE], np.asarray(layout.rows[import_folder.IS_CHOSEN])):
        if row[measure.column] is not None:
            stored = layout.rows.slice(int(row["call"]), 1).to_pylist()[0]
            place = row["call"], row["endpoint"], measure.cell_of(row)
            source, number = stored[import_folder.SOURCE], stored[import_folder.SOURCE_ROW]
            where = f"{source}, row {number:,}: item {stored[import_folder.WORLD_ID]}"
            label, each = stored[import_folder.LABEL], dict(stored.get(import_folder.EACH_LABEL) or ())
            given = {by: f"{value:g}" for by, value in each.items() if len(labellers) > 1}
            items.append(Labelled(*place, row[measure.column], label, given, text=where, values=each))
    if all(item.label is None for item in items):
        raise InputError(f"no labelled row has a value of {measure.label}.", "--labels")
    return Labelling(measure.name, items, dict.fromkeys(labellers, about.model_labels))


def _facts(
    layout: Layout, about: About, plan: Plan, imported: Imported, labelling: Labelling | None
) -> Facts:
    names = [file["name"] for file in about.files]
    source = f"{about.kind} ({some(names, 3)})" if names else about.kind
    endpoints, cases = [], {}
    for name in layout.endpoints:
        worlds = layout.worlds_of(name).tolist()
        endpoints.append(EndpointFacts(name, name, False, False, len(worlds), 0, Tally()))
        if layout.first_of:
            cases[name] = len({layout.first_of.get(world, world) for world in worlds})
    return Facts(
        title=plan.question,
        protocol=IMPORTED,
        mode=IMPORTED,
        manifest_hash=about.rows,
        registration=f"Nobody: the results come from {source}, and nothing was registered before them.",
        timestamped=False,
        amendments=[],
        endpoints=endpoints,
        method={"Data": " ".join([*_described(layout, source), *about.choices, *imported.account])},
        software=[about.software],
        versions=about.methods,
        scrutiny=Scrutiny(cases=cases),
        labelling=labelling,
        imported=imported,
    )


def _described(layout: Layout, source: str) -> Iterator[str]:
    design = layout.design
    yield f"{counted(len(layout.rows), 'row')} were read from {source}."
    yield f"They have {counted(len(layout.ids), 'item')}, named by {' and '.join(design.world)}."
    for factor, levels in layout.levels.items():
        yield f"The factor {factor} has {some(levels, 12)}."
    for name, measure in design.measures.items():
        yield f"The measure {name} is `{measure['value']}`."
    if design.cluster:
        yield f"Items with the same {design.cluster} are one cluster."


def _ranges(plan: Plan) -> list[str]:
    return [
        f"“{measure.label}” is taken to run from {measure.least:g} to {measure.most:g}. A --plan can give "
        "another `range`."
        for measure in plan.measures
        if measure.has_range and not measure.binary
    ]


@dataclass(frozen=True)
class _Side:
    """The cells that a contrast adds, or those that it subtracts."""

    name: str
    cells: list[int]
    means: np.ndarray
    """The mean over these cells, by endpoint and world."""


class _Items:
    """What a plan makes of each row and item: which rows are used, and on which items two arms disagree."""

    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._layout = layout
        self._values = {name: np.asarray(layout.rows[name], dtype=float) for name in layout.design.measures}
        self._pairs: list[tuple[Contrast, _Side, _Side]] = []
        self._is_wanted = np.zeros(len(layout.rows), dtype=bool)
        self._is_used = np.zeros(len(layout.rows), dtype=bool)
        judged = [contrast for contrast in plan.contrasts.values() if contrast.is_judged]
        for contrast in judged or plan.contrasts.values():
            self._see(contrast)

    def _see(self, contrast: Contrast) -> None:
        layout, measure = self._layout, contrast.measure
        if measure.column not in self._values or list(measure.factors) != layout.factors:
            self._is_used[:] = True  # The plan has cells of its own.
            return
        values = self._values[measure.column]
        has_value = ~np.isnan(values)
        totals, counts = layout.summed(np.nan_to_num(values)), layout.summed(has_value)
        is_pair = contrast.tier == "confirmatory" and not (contrast.slope or contrast.between)
        covered, sides = np.zeros(len(layout.ids), dtype=bool), []
        for part in contrast.signed_parts:
            plus = [cell for cell, weight in part.weights.items() if weight > 0]
            minus = [cell for cell, weight in part.weights.items() if weight < 0]
            sides = [self._side(cells, totals, counts) for cells in (plus, minus) if cells]
            among = layout.worlds_with(part.worlds)
            is_wanted = among[layout.world_at] & np.isin(layout.cell_at, [c for s in sides for c in s.cells])
            is_whole = ~np.isnan(np.sum([side.means for side in sides], axis=0))
            self._is_wanted |= is_wanted
            self._is_used |= is_wanted & has_value & is_whole[layout.endpoint_at, layout.world_at]
            is_pair = is_pair and len(sides) == 2 and part.weights == contrast.weights
            covered |= among
        if is_pair:
            for side in sides:
                side.means[:, ~covered] = np.nan
            self._pairs.append((contrast, sides[0], sides[1]))

    def _side(self, cells: list[Cell], totals: np.ndarray, counts: np.ndarray) -> _Side:
        at = [self._layout.cells.index(cell) for cell in cells]
        with np.errstate(invalid="ignore"):
            means = np.nansum(totals[..., at] / counts[..., at], axis=-1) / (counts[..., at] > 0).sum(axis=-1)
        shared = [levels[0] for levels in zip(*cells, strict=True) if len(set(levels)) == 1]
        return _Side(", ".join(shared) or some([", ".join(cell) for cell in cells]), at, means)

    def account(self, about: About) -> Iterator[str]:
        lacks = np.isnan(list(self._values.values()))
        is_missing = lacks.all(axis=0)
        is_unused = ~self._is_used & ~is_missing
        statuses = Counter(self._layout.rows[import_folder.STATUS].filter(is_missing).to_pylist())
        causes = ", ".join(f"{n:,} {status.replace('_', ' ')}" for status, n in sorted(statuses.items()))
        fates = {
            "used": int((self._is_used & ~is_missing).sum()),
            "unpaired": int((is_unused & self._is_wanted).sum()),
            f"missing ({causes})": statuses.total(),
            "in no comparison of the plan": int((is_unused & ~self._is_wanted).sum()),
            **about.unstored,
        }
        each = ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count or fate == "used")
        yield f"Of {counted(sum(fates.values()), 'row')}: {each}."
        if partly := int((lacks.any(axis=0) & ~is_missing).sum()):
            yield f"Some of the measures are missing in {counted(partly, 'more row')}."
        if about.errors:
            each = "; ".join(in_rows(about.errors))
            yield f"An error is missing, and no score of 0: {each}. --count-errors counts those as scored."
        if not fates["unpaired"] or self._layout.dealt:
            return
        for contrast, one, other in self._pairs[:3]:
            if (both := ~np.isnan(one.means - other.means)).any():
                write = percent if contrast.measure.is_rate else amount
                here, there = (write(float(side.means[both].mean())) for side in (one, other))
                yield f"On the items that both have, “{contrast.title}” is {here} against {there}."

    def comparisons(self, texts_of: TextsOf) -> list[Comparison]:
        layout, comparisons = self._layout, []
        item_at = layout.endpoint_at * len(layout.ids) + layout.world_at
        order = np.lexsort((layout.cell_at, item_at))
        in_order = item_at[order]
        texts: dict[int, dict[str, str]] = {}

        def arm(measure: str, side: _Side, item: int) -> Arm:
            """One side of an item, with the texts of the row that is nearest to its mean."""
            rows = order[slice(*np.searchsorted(in_order, [item, item + 1]))]
            rows, mean = rows[np.isin(layout.cell_at[rows], side.cells)], float(side.means.flat[item])
            nearest = int(rows[np.nanargmin(abs(self._values[measure][rows] - mean))])
            return Arm(side.name, mean, texts.setdefault(nearest, {}))

        for contrast, one, other in self._pairs:
            gaps = np.round(one.means - other.means, 12).ravel()
            wins, losses, ties = (int(test.sum()) for test in (gaps > 0, gaps < 0, gaps == 0))
            shown, measure = [], contrast.measure.column
            most = min(wins + losses, _MOST_SHOWN // len(self._pairs))
            for item in np.argsort(-abs(gaps), kind="stable")[:most].tolist():
                endpoint, world = divmod(item, len(layout.ids))
                model = layout.endpoints[endpoint] if len(layout.endpoints) > 1 else ""
                arms = arm(measure, one, item), arm(measure, other, item)
                shown.append(Disagreement(layout.ids[world], model, arms))
            comparisons.append(Comparison(contrast.title, wins, losses, ties, shown))
        found = texts_of(texts.keys())  # All at once, since that reads the sources again.
        for row, of_row in texts.items():
            of_row.update(found.get(str(row), {}))
        return comparisons


def as_stored(results: Results) -> Results:
    """The results with tiers that say that they were imported, and never say confirmatory."""
    rows = []
    for row in results.estimates:
        rows.append(row | {"tier": f"{IMPORTED}:{row['tier'].replace('confirmatory', 'main')}"})
    return replace(results, estimates=rows)


def checked_import(folder: Path, tell: Tell = lambda claim: None) -> tuple[Layout, Findings]:
    about, rows = import_folder.read_about(folder), folder / import_folder.ROWS
    try:
        if sha256_file(rows) != about.rows or pq.read_metadata(rows).num_rows > import_folder.MAX_ROWS:
            raise RecordError(f"{import_folder.ROWS} is not the file that {import_folder.ABOUT} names.")
        layout = Layout(pq.read_table(rows), about.design)
        plan = parse_yaml(read_text(folder / import_folder.PLAN, import_folder.PLAN), import_folder.PLAN)
        path = folder / import_folder.TEXTS
        texts = read_stored(path, Texts, path.name, way_out="Delete it.") if path.exists() else {}
        found = findings_of(layout, about, plan, lambda rows: texts)
    except (InputError, OSError, pa.ArrowException, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RecordError(f"The folder's files do not make an analysis: {error!s:.300}") from None
    tell(Claim("note", "These results were IMPORTED. Nothing was registered, and none is confirmatory."))
    check_estimates(folder, "", as_stored(found.results), tell)
    require_figures_on_page(folder, found.results, found.results)
    sources = f"{import_folder.ABOUT} has their hashes: to check those, import them again."
    tell(Claim("note", f"The rows were not held against the files that they came from. {sources}"))
    return layout, found
