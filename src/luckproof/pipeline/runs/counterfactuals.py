"""A run's tables as they would have been: without what is in doubt, or with replies that ignore the cell."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import zip_longest

from luckproof.analysis.grid import grid_of
from luckproof.analysis.intervals import clustered_t
from luckproof.analysis.judging import Judge, Weighed, pooled
from luckproof.analysis.plan.terms import Contrast
from luckproof.analysis.results import Doubts, Fit, Labels, Member, Results, Retries
from luckproof.designs.design import FactorialDesign
from luckproof.designs.measure_inputs import has_fallbacks, rows_on_replies_of, without_fallbacks
from luckproof.designs.script import Scene
from luckproof.designs.study import Stage
from luckproof.pipeline.experiment import Experiment
from luckproof.pipeline.runs.replay import Replay, Tables
from luckproof.protocol.calls import Json, Key
from luckproof.records.run_journals import endpoint_of

ALPHA = 0.01
MOST_ROWS = 10_000
"""The most rows for a fit on the same replies. A larger study lends fewer cells, then takes fewer worlds."""
_FEWEST_WORLDS = 32
_CHANCE = 0.01
"""How often a rate limit that is blind to the cells may be taken for one that is not."""


def panel_of(experiment: Experiment, withdrawn: Collection[str]) -> list[Member]:
    return [Member(e.id, e.kind == "simulated", e.id in withdrawn) for e in experiment.protocol.subjects]


def quick_results(
    replay: Replay, tables: Tables, retries: Retries | None = None, labels: Labels | None = None
) -> Results:
    """The plan's results without the further analyses that it may ask for, which are slow."""
    from luckproof.analysis.fit import analyse  # Only now: numpy and scipy are slow to import.

    experiment, plan = replay.experiment, replay.experiment.plan
    plan = replace(plan, robustness=dict.fromkeys(plan.robustness, 0), models=())
    return analyse(plan, tables, panel_of(experiment, replay.withdrawn), experiment.seed, retries, labels)


def unfed_tables(replay: Replay, tables: Tables | None) -> Tables | None:
    """The tables with the values that `if_missing` fed set to missing. None if it can feed none."""
    design = replay.experiment.design
    if isinstance(design, FactorialDesign) and has_fallbacks(design.script):
        return without_fallbacks(design.script, tables or replay.tables())
    return None


def on_same_replies(
    replay: Replay, design: FactorialDesign, contrast: Contrast, read: Collection[str], pool: Sequence[str]
) -> Fit:
    """Fits a contrast on the same replies, with what is `read` set to each side's level in turn."""
    plan, measure, ids = replay.experiment.plan, contrast.measure, list(contrast.between or pool)
    judge, groups = Judge(plan, {}, design.fixed_tables[0].rows()), []
    for part in contrast.signed_parts:
        pretended = {
            name: design.script.worlds.value_at(name, at) for name, at in part.worlds.items() if name in read
        }
        rows = asyncio.run(_rows(replay, design, contrast, pretended, ids))
        lent = replace(measure, samples=len(rows) + 1)
        grid = grid_of(lent, rows, ids, plan.path, first_of=design.first_of(measure.table))
        among = replace(part, worlds={name: value for name, value in part.worlds.items() if name not in read})
        groups.append(judge.sets(grid, among, ids, contrast.between))
    weighted, totals = pooled(plan, groups)
    return Weighed(clustered_t(weighted, totals, ALPHA), totals).fit()


async def _rows(
    replay: Replay, design: FactorialDesign, contrast: Contrast, pretended: Json, ids: Sequence[str]
) -> list[Json]:
    script, measure = design.script, contrast.measure
    stage = design.declared_stage(measure.table)
    cells = set(contrast.cells)
    due = (levels for levels in stage.cells_in_rounds() if measure.cell_of(levels | {"world": 0}) in cells)
    places = list(dict.fromkeys(map(stage.place, due)))
    each = len(places) * stage.samples * (stage.rounds or 1) * len(ids) * len(contrast.signed_parts)
    rows = []
    for subject in map(replay.experiment.protocol.endpoint, ids):
        worlds = design.worlds_of(subject)[: max(MOST_ROWS // each, _FEWEST_WORLDS)]
        lenders = min(max(MOST_ROWS // (each * len(worlds)), 1), len(places))
        for number, world in enumerate(worlds):
            scene = Scene.pretending(script, world, pretended)
            for turn in range(number * lenders, (number + 1) * lenders):
                donor = places[turn % len(places)]
                rows += await rows_on_replies_of(donor, scene, stage, places, subject, replay.journals.reply)
    return rows


def doubts_of(replay: Replay) -> Doubts:
    """All that today's estimator doubts."""
    repeated = replay.journals.repeated()
    slow = {call for call, repeats in repeated.items() if repeats.timed_out}
    throttled = {call for call, repeats in repeated.items() if repeats.only_turned_away}
    excused = set(_evenly_throttled(replay, throttled) if throttled else ())
    return Doubts(frozenset(repeated), slow, repeated.keys() - excused, fallbacks=True)


def retries_of(replay: Replay, tables: Tables | None = None, doubts: Doubts | None = None) -> Retries:
    """The tables without what is in doubt, by default for the run's own estimator."""
    doubts = doubts or replay.experiment.plan.estimator.heeded(doubts_of(replay))
    return Retries(
        doubts.repeated,
        replace(replay, timed_out=doubts.timed_out).tables() if doubts.timed_out else None,
        replace(replay, timed_out=doubts.resent).tables() if doubts.resent != doubts.timed_out else None,
        unfed_tables(replay, tables) if doubts.fallbacks else None,
    )


def _evenly_throttled(replay: Replay, throttled: Set[str]) -> Iterator[str]:
    """The throttled calls that are excused, since a rate limit selects no reply and is blind to the cell.

    Where it hit the cells of a stage and endpoint unevenly, it was something else, and excuses nothing.
    """
    design = replay.experiment.design
    stages = {stage.name: stage for stage in design.stages}
    worlds = design.fixed_tables[0].rows() if any(stage.dealt for stage in design.stages) else []
    answered: dict[tuple[str, str], list[Key]] = {}
    for journal in replay.journals.all():
        job = journal.path.parent.name, endpoint_of(journal.path)
        answered.setdefault(job, []).extend(Key.parse("/".join((*job, call))) for call in journal.answers)
    hit = {job: [key for key in keys if str(key) in throttled] for job, keys in answered.items()}
    hit = {job: keys for job, keys in hit.items() if keys}
    for (stage, endpoint), keys in hit.items():
        if stage in stages:  # An amendment may have added it.
            counts = (_by_cell(some, stages[stage], worlds) for some in (keys, answered[stage, endpoint]))
            if _chance_of(*counts) >= _CHANCE / len(hit):
                yield from map(str, keys)


def _by_cell(keys: Iterable[Key], stage: Stage, worlds: Sequence[Json]) -> Counter[object]:
    def cell(key: Key) -> object:
        parts = zip_longest(stage.place_names, key.place.split("/"))
        place = (part for name, part in parts if name not in ("sample", "round"))
        return *place, *(worlds[key.world][name] for name in stage.dealt if key.world < len(worlds))

    return Counter(map(cell, keys))


def _chance_of(hit: Counter[object], answered: Counter[object]) -> float:
    """The chance that the cells are hit this unevenly, by Pearson's test."""
    from scipy import special  # Only now: it is slow to import.

    share = hit.total() / answered.total()
    if share == 1 or len(answered) == 1:
        return 1
    scatter = sum((hit[cell] - share * count) ** 2 / count for cell, count in answered.items())
    return float(special.chdtrc(len(answered) - 1, scatter / (share * (1 - share))))
