"""Hold a plan against the rows that its design will fill, before anything is frozen or paid for."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence

from luckproof.analysis.plan.terms import Cell, Contrast, Measure, Part, Plan, several_rows, spelled
from luckproof.designs.design import FactorialDesign
from luckproof.designs.study import Design
from luckproof.errors import InputError, place_under
from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.validation import did_you_mean

_MOST_WORLDS_TRIED = 256
"""The most worlds that are played to find the plan's cells, some of which arise only in some worlds."""
_MOST_KINDS = 200


def require_playable(experiment: Experiment, retired: Collection[str] = ()) -> None:
    """Checks that the plan's cells are run, all rows can be filled in, and each active judge has work."""
    require_planned_cells(experiment.design, experiment.protocol.endpoints, experiment.plan)
    if error := bad_row(experiment):
        raise error
    require_busy_judges(experiment, retired)


def bad_row(experiment: Experiment) -> InputError | None:
    """The error of the first row with which a template or a measure fails, if there is one."""
    try:
        if isinstance(experiment.design, FactorialDesign):
            experiment.design.try_every_row()
    except InputError as error:
        return error
    return None


def require_busy_judges(experiment: Experiment, retired: Collection[str] = ()) -> None:
    for endpoint in experiment.protocol.endpoints:
        if endpoint.only_judges and endpoint.id not in (*experiment.answering_for_others, *retired):
            where = experiment.protocol.where(endpoint, "only_judges")
            way_out = "Put that in the stage that it is to judge, or remove this key."
            raise InputError(f"no stage has `by: {endpoint.id}`.", where, way_out)


def require_planned_cells(design: Design, endpoints: Sequence[Endpoint], plan: Plan) -> None:
    """Refuses a confirmatory contrast that could never have an estimate, yet would count in Holm's test."""
    _check_cells(design, endpoints, plan)
    for contrast in plan.headline:
        _check_rows_that_count(design, endpoints, contrast)
        measure = contrast.measure
        is_drawn = contrast.signed_parts[0].worlds.keys() & measure.drawn
        if not is_drawn and plan.clusters(measure.table) and plan.weighs_worlds_equally and measure.has_range:
            _check_clusters(contrast, design.fixed_tables[0].rows(), plan)
    split = [c for c in plan.contrasts.values() if c.across or c.splits]
    for table in design.fixed_tables:
        if split and table.name == plan.subgroups:
            rows = table.rows()
            for contrast in split:
                _check_splits(contrast, rows)
                if contrast in plan.headline:
                    _check_sides(design, endpoints, contrast, rows)


def _check_cells(design: Design, endpoints: Sequence[Endpoint], plan: Plan) -> None:
    """Plays worlds with made-up replies until each confirmatory contrast has had all its cells."""
    waiting = plan.headline
    seen: dict[str, set[Cell]] = {measure.name: set() for measure in plan.measures}
    for number, world in enumerate(_worlds(design, endpoints)):
        # The first world also shows whether each measure's factors tell its rows apart.
        measures = plan.measures if number == 0 else [contrast.measure for contrast in waiting]
        tables = asyncio.run(_rows(design, endpoints, world, {measure.table for measure in measures}))
        sets = {m.name: _sets(m, tables.get(m.table, ()), plan.path) for m in measures}
        for name, found in sets.items():
            seen[name].update(*found)
        waiting = [c for c in waiting if not _is_filled(c, sets[c.measure.name])]
        if not waiting:
            return
    if waiting:
        raise _lacking(waiting[0], seen[waiting[0].measure.name])


def _is_filled(contrast: Contrast, sets: Sequence[set[Cell]]) -> bool:
    return all(any(part.weights.keys() <= cells for cells in sets) for part in contrast.parts)


def _worlds(design: Design, endpoints: Sequence[Endpoint]) -> list[int]:
    return max(map(design.worlds_of, endpoints), key=len)[:_MOST_WORLDS_TRIED]


async def _rows(
    design: Design, endpoints: Sequence[Endpoint], world: int, tables: set[str]
) -> dict[str, list[Json]]:
    async def ask(key: Key, request: Request) -> Reply:
        return request.made_up_reply("A made-up reply.")

    return {
        stage.name: [row for endpoint in endpoints for row in await stage.play(endpoint, world, ask)]
        for stage in design.stages
        if stage.name in tables
    }


def _sets(measure: Measure, rows: Sequence[Json], plan_path: str) -> list[set[Cell]]:
    """The cells of each unit and endpoint."""
    found: dict[tuple[object, object], Counter[Cell]] = {}
    for row in rows:
        found.setdefault((row[measure.endpoint], row[measure.unit]), Counter())[measure.cell_of(row)] += 1
    for counts in found.values():
        if crowded := [cell for cell in measure.cells if counts[cell] > measure.samples]:
            raise several_rows(measure, crowded[0], plan_path)
    return [set(counts) for counts in found.values()]


def _lacking(contrast: Contrast, seen: set[Cell]) -> InputError:
    name, measure = contrast.name, contrast.measure
    if absent := [spelled(cell) for cell in contrast.cells if cell not in seen]:
        factors = "/".join(measure.factors)
        cause = f"`{name}` needs the cell {absent[0]} ({factors}), which this protocol does not run."
        way_out = f"Choose another, or remove the contrast. {did_you_mean(absent[0], map(spelled, seen))}"
        return InputError(cause, contrast.where, way_out)
    cause = f"no {measure.unit} of this protocol has all the cells of `{name}`, so it could have no estimate."
    return InputError(cause, contrast.where, "Choose cells that are run together.")


def _check_rows_that_count(design: Design, endpoints: Sequence[Endpoint], contrast: Contrast) -> None:
    """Refuses a contrast with a side on which its measure's `when` never holds, if that reads no answer."""
    measure, waiting = contrast.measure, contrast.signed_parts
    if not measure.condition or measure.condition.reads_answer:
        return
    for world in _worlds(design, endpoints):
        rows = asyncio.run(_rows(design, endpoints, world, {measure.table}))[measure.table]
        waiting = [part for part in waiting if not _has_every_term(measure, part, rows)]
        if not waiting:
            return
    if max(len(design.worlds_of(endpoint)) for endpoint in endpoints) <= _MOST_WORLDS_TRIED:
        raise InputError(
            f"`{measure.name}` applies only {measure.condition.text}, and no world has that on every side of "
            f"`{contrast.name}`.",
            contrast.where,
            "Change the `when`, or the contrast's cells.",
        )


def _has_every_term(measure: Measure, part: Part, rows: Sequence[Json]) -> bool:
    draws = [(name, value) for name, value in part.worlds.items() if name in measure.drawn]
    counted = (r for r in rows if measure.applies_to(r) and all(level(r[name]) == at for name, at in draws))
    cells, levels = set(map(measure.cell_of, counted)), {term: set[float]() for term in part.terms}
    for position, cell in enumerate(part.weights):
        if cell in cells:
            levels[part.terms[position]].add(part.along[position] if part.along else 0)
    return min(map(len, levels.values())) >= (2 if part.along else 1)


def _check_splits(contrast: Contrast, worlds: Sequence[Json]) -> None:
    for column in (column for column in contrast.splits if column not in contrast.within):
        count = len(set(contrast.measure.drawn.get(column) or (level(row[column]) for row in worlds)))
        if count > _MOST_KINDS:
            raise InputError(
                f"`{column}` has {count:,} values, and a contrast can be split by at most {_MOST_KINDS}.",
                contrast.where,
                "Add a column that puts them in a few groups, and split by that.",
            )


def _check_clusters(contrast: Contrast, worlds: Sequence[Json], plan: Plan) -> None:
    first_of, sides = plan.clusters(contrast.measure.table), Counter[int]()
    for kind in {frozenset(part.worlds.items()) for part in contrast.signed_parts}:
        of_kind = (row["world"] for row in worlds if all(level(row[column]) == at for column, at in kind))
        sides.update({first_of.get(world, world) for world in of_kind})
    if max(sides.values(), default=0) > 1:
        raise InputError(
            f"one cluster of worlds is on several sides of `{contrast.name}`, and a bet needs independent "
            "sides.",
            contrast.where,
            "Remove `inference`, or keep each cluster on one side.",
        )


def _check_sides(design: Design, endpoints: Sequence[Endpoint], contrast: Contrast, rows: list[Json]) -> None:
    """Checks that the worlds which the endpoints take lie on both sides of a contrast across worlds."""
    if not (across := contrast.across) or across.column in contrast.measure.drawn:
        return
    asked = [e for e in endpoints if not e.only_judges and (not contrast.between or e.id in contrast.between)]
    taken = {world for endpoint in asked for world in design.worlds_of(endpoint)}
    reached = {level(row[across.column]) for row in rows if row["world"] in taken}
    for value in (across.plus, across.minus):
        if value not in reached:
            raise InputError(
                f"no world has `{value}` as its {across.column}, of those that the endpoints take.",
                place_under(contrast.where, "across"),
                f"Correct it, or raise their `worlds`. {did_you_mean(value, reached)}",
            )
