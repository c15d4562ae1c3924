"""A declared design as the pipeline sees it: stages, tables, and what the plan need not repeat."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial

from luckproof.designs import simulation
from luckproof.designs.answers import finite_ends
from luckproof.designs.clusters import Clusters, clusters_of
from luckproof.designs.description import describe
from luckproof.designs.design_schema import KEYS, MAX_CALLS
from luckproof.designs.episodes import Visit, asking
from luckproof.designs.label_questions import can_be_labelled
from luckproof.designs.measures import Measure
from luckproof.designs.script import GENERATOR, LANGUAGE, PARSER, Scene, Script
from luckproof.designs.stages import DeclaredStage, Use
from luckproof.designs.steps import STATE, Step
from luckproof.designs.study import FixedTable, Play, Stage, Study, ask_shuffled, load_agents
from luckproof.designs.trial import empty_cells, idle_factors, try_every_row, try_out
from luckproof.designs.worlds import combinations
from luckproof.errors import InputError
from luckproof.protocol.calls import Ask, Json, Key, Reply, Request
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Versions
from luckproof.protocol.protocols import Endpoint, Protocol

_MAX_COMBINATIONS = 1000
Visits = dict[str, Visit]
"""The visits to one world, by the id of the endpoint that is studied."""


class FactorialDesign:
    def __init__(self, protocol: Protocol, materials: Materials, seed: str, methods: Versions) -> None:
        self._protocol, self._draws = protocol, Draws(seed)
        self.script = script = Script(protocol, materials, self._draws, methods)
        self._scene = lru_cache(1)(partial(Scene, script))
        self.clusters = cache(self._clusters)
        self._agents = load_agents(protocol, simulation.PRESETS, simulation.PARAMS)
        self.seeded_worlds = script.worlds.source is None
        self.levels = {**script.factors, "endpoint": [endpoint.id for endpoint in protocol.subjects]}
        self.fixed_tables = (FixedTable("worlds", script.worlds.table_columns(), script.worlds.table_rows),)
        self._kept = {e.id: set(self.worlds_of(e)) for e in protocol.subjects if e.closed_at is not None}
        self.stages = list(map(self._stage, script.stages))
        self._check_size()
        self._trials = try_out(script)

    @property
    def declared(self) -> Json:
        pairs = [(stage, measure) for stage in self.script.stages for measure in stage.measures.values()]
        declared = {
            "subgroups": "worlds",
            "measures": {measure.name: _measure_entry(stage, measure) for stage, measure in pairs},
            "browser": {measure.name: _browser_entry(stage, measure) for stage, measure in pairs},
            "can_be_labelled": [measure.name for stage, measure in pairs if can_be_labelled(stage, measure)],
            "clusters": self.first_of,
        }
        if self.script.worlds.cluster:
            declared["cluster_key"] = self._protocol.document.where("worlds", "cluster")
        return declared

    def declared_stage(self, name: str) -> DeclaredStage:
        return next(stage for stage in self.script.stages if stage.name == name)

    def first_of(self, stage: str) -> Mapping[int, int]:
        return self.clusters(stage).first_of

    def worlds_of(self, endpoint: Endpoint) -> list[int]:
        return self._draws.shuffled(range(self._count(endpoint)), "world order")[: endpoint.closed_at]

    def simulate(self, endpoint: Endpoint, key: Key, request: Request) -> Reply:
        return self._agents[endpoint.id].reply(request, key, self._draws)

    def describe(self) -> dict[str, str]:
        return describe(self.script)

    def warnings(self) -> list[str]:
        return [*idle_factors(self.script, self._trials), *empty_cells(self.script)]

    def try_every_row(self) -> None:
        try_every_row(self.script)

    def _count(self, endpoint: Endpoint) -> int:
        """The number of the endpoint's worlds, before any closing."""
        return int(endpoint.worlds or self.script.worlds.count)

    def _clusters(self, stage: str) -> Clusters:
        count = max(map(self._count, self._protocol.subjects))
        return clusters_of(self.script, self.declared_stage(stage), count)

    def _subjects_in(self, world: int) -> list[Endpoint]:
        def takes(subject: Endpoint) -> bool:
            return (
                world in self._kept[subject.id] if subject.id in self._kept else world < self._count(subject)
            )

        return list(filter(takes, self._protocol.subjects))

    def _played_by(self, stage: DeclaredStage, endpoint: Endpoint, world: int) -> list[Endpoint]:
        """The studied endpoints whose rows this endpoint makes in this world."""
        if not _is_host(stage, endpoint):
            return []
        return self._subjects_in(world) if stage.by else [endpoint]

    def _calls(self, stage: DeclaredStage, endpoint: Endpoint, world: int) -> int:
        """The most calls that the endpoint can get in this stage and world."""
        if _is_for_some_worlds(stage):
            variables = {"world": self.script.worlds.row(world)}
            with suppress(InputError):
                if not any(step.when and step.when(variables) for step in stage.steps):
                    return 0
        calls = stage.most_calls[None] * len(self._played_by(stage, endpoint, world))
        return calls + stage.most_calls[endpoint.id] * len(self._subjects_in(world))

    def _stage(self, stage: DeclaredStage) -> Stage:
        each, everyone = stage.most_calls.total(), len(self._protocol.subjects)
        is_uneven = stage.names_subject or everyone < len(self._protocol.endpoints)
        whole = Stage(
            stage.name,
            stage.columns,
            lambda endpoint, world, ask: self._begin(stage, endpoint, world)(ask),
            each * everyone if stage.by else each,
            needs=tuple(dict.fromkeys(source.stage.name for source in stage.sources)),
            needs_every_endpoint=any(s.names_subject for s in (stage, *(one.stage for one in stage.sources))),
            calls_in=partial(self._calls, stage) if is_uneven or _is_for_some_worlds(stage) else None,
            by=stage.by,
            guests=stage.guests,
            judged_by={name: _judges(stage, m.uses) for name, m in stage.measures.items()},
            place_names=stage.place_names,
            dealt=list(stage.dealt),
            written_in={use.name: partial(_calls_used, self.script, stage, use) for use in stage.uses},
            failures=partial(self._failures, stage),
            usual_share=stage.usual_share,
            resumable=partial(self._begin, stage) if stage.rounds else None,
        )

        def with_steps(steps: Sequence[Step]) -> Stage:
            scored = [f"`{answer.name}`" for step in steps for answer in step.scores]
            return replace(
                whole,
                scores=f"read {' and '.join(scored)} from a written reply" if scored else "",
                also_writes=any(step.writes for step in steps),
                tools=any(step.tools.templates and not step.command for step in steps),
                schema=any(step.enforce_schema for step in steps),
                has_function=any(step.function for step in steps),
                has_command=any(step.command for step in steps),
                params=cache(partial(_parameters_of, self.script, stage, steps)),
            )

        part_of = (lambda endpoint: with_steps(_steps_of(stage, endpoint))) if stage.guests else None
        return replace(with_steps(stage.steps), part_of=part_of)

    def _begin(self, stage: DeclaredStage, endpoint: Endpoint, world: int) -> Play:
        return partial(self._rows, stage, endpoint, world, {})

    async def _failures(self, stage: DeclaredStage, endpoint: Endpoint, world: int, ask: Ask) -> list[str]:
        visits: Visits = {}
        await self._rows(stage, endpoint, world, visits, ask)
        episodes = (episode for visit in visits.values() for episode in visit.played.values())
        failures = (pair for episode in episodes for pair in episode.failures.items())
        return sorted(f"{key}: {error}" for key, error in failures if key.stage == stage.name)

    async def _rows(
        self, stage: DeclaredStage, endpoint: Endpoint, world: int, visits: Visits, ask: Ask
    ) -> list[Json]:
        """Plays a stage in one world, and returns its rows. `visits` keeps what is played, for a retry."""
        answering = asking(ask)
        for subject in self._played_by(stage, endpoint, world):
            visit = visits.setdefault(subject.id, Visit(self._scene(world), subject.id, answering))
            visit.answering = answering
        samples = range(1, stage.samples + 1)
        episodes = [(subject, place, n) for subject in visits for place in stage.cells for n in samples]

        async def rows(episode: tuple[str, str, int]) -> list[Json]:
            return await visits[episode[0]].rows(stage, *episode[1:])

        played = await ask_shuffled(episodes, rows, self._draws, "order", stage.name, world)
        return [row for episode in played.values() for row in episode]

    def _check_size(self) -> None:
        protocol, stages, where = self._protocol, self.script.stages, self._protocol.document.where("stages")
        counts = list(map(self._count, protocol.subjects))
        if "plan" in protocol.keys and not any(stage.measures for stage in stages):
            way_out = "Add one, such as `measures: {correct: answer == world.truth}`."
            raise InputError("no stage has `measures`, so there is nothing to analyse.", where, way_out)
        for other in (protocol.endpoint(id_) for stage in self.stages for id_ in stage.answers_for_others):
            role = "judge" if any(stage.by == other.id for stage in stages) else "guest"
            if self._count(other) < max(counts):
                raise InputError(
                    f"a {role} needs every world.", protocol.where(other, "worlds"), "Remove the key."
                )
            if other.kind == "simulated" and any(e.kind != "simulated" for e in protocol.subjects):
                cause = f"a simulated {role} would give real models made-up results."
                way_out = f"Name a real model. A rehearsal simulates the {role} by itself."
                raise InputError(cause, protocol.where(other, "model"), way_out)
        calls = sum(counts) * sum(stage.most_calls.total() for stage in stages)
        if calls > MAX_CALLS:
            cause = f"this design makes {calls:,} calls, and the limit is {MAX_CALLS:,}."
            raise InputError(cause, where, "Use fewer worlds, cells, samples, rounds or endpoints.")


def _is_host(stage: DeclaredStage, endpoint: Endpoint) -> bool:
    """Whether it answers the steps that name no guest."""
    return endpoint.id == stage.by if stage.by else not endpoint.only_judges


def _steps_of(stage: DeclaredStage, endpoint: Endpoint) -> list[Step]:
    guests = {step: stage.guests_of(step) for step in stage.steps}
    return [
        step for step, ids in guests.items() if (endpoint.id in ids if ids else _is_host(stage, endpoint))
    ]


def _calls_used(script: Script, stage: DeclaredStage, use: Use, rows: Sequence[Json]) -> Iterator[Key | None]:
    """For each of the stage's rows, the earlier call whose answer it used. A loop has no single one."""
    steps = [] if use.stage.rounds else use.stage.steps
    step = next((step for step in steps if use.answer in step.answers or len(steps) == 1), None)
    for row in rows:
        place = use.place(script.levels_of(stage, row))
        if place is None or step is None:
            yield None
        else:
            part = use.answer if use.answer in step.parts else step.parts[0]
            yield use.stage.key(
                row["endpoint"], row["world"], place, use.sample_for(row["sample"]), 1, step, part
            )


def _is_for_some_worlds(stage: DeclaredStage) -> bool:
    """Whether each step is a command whose `when` reads only the world. A forecast can then skip worlds."""
    return all(step.command and step.when and step.when.uses == {"world"} for step in stage.steps)


def _measure_entry(stage: DeclaredStage, measure: Measure) -> Json:
    entry = {
        "label": measure.label,
        "table": stage.name,
        "column": measure.name,
        "range": finite_ends(measure.least, measure.most),
        "binary": measure.binary,
        "cells": list(stage.cells.values() if measure.at_end else stage.cells_in_rounds()),
        "samples": stage.samples,
        "last_round": stage.rounds if measure.at_end else None,
        "dealt": {factor: list(levels) for factor, levels in stage.dealt.items()},
        # Like a draw, an `own_` column picks some of a cell's rows.
        "drawn": {name: draw.items for name, draw in stage.draws.items() if draw.levels}
        | {column: [True, False] for column in stage.own_columns.values()},
    }
    if stage.own_columns:
        entry["involves"] = ["endpoint", *stage.own_columns]
    return entry | _condition(stage, measure) if measure.applies else entry


def _browser_entry(stage: DeclaredStage, measure: Measure) -> Json:
    """What the report's browser shows of a case."""
    answers = [*(name for name in stage.answers if name in measure.expression.uses), *stage.answers]
    shown = [{"column": name, "kind": "Draw"} for name in stage.draws]
    for step in stage.steps:
        for name, answer in step.answers.items():
            part = (name if answer.scored else step.name) if stage.parts else ""
            read = {"part": part, "source": answer.source, "label": answer.label}
            shown.append({"column": name, "kind": "Answer", **read})
    shown += [{"column": name, "kind": "Measure", "label": m.text} for name, m in stage.measures.items()]
    if stage.state:
        shown.append({"column": STATE, "kind": "State"})
    return {
        "entry": stage.uses[0].name if stage.uses and not stage.rounds else None,
        "answer": next(iter(answers), measure.name),
        "shown": shown,
        "parts": stage.parts,
        "rounds": stage.rounds,
    }


def _condition(stage: DeclaredStage, measure: Measure) -> Json:
    steps = [s for s in stage.steps if s.when and not measure.expression.uses.isdisjoint(s.answers)]
    until = None if measure.at_end else stage.until
    deciding = filter(None, [measure.when, until, *(step.when for step in steps)])
    read = {name for expression in deciding for name in expression.uses}
    earlier = [use for use in stage.uses if use.name in read and use.answer not in use.stage.draws]
    reads_own = not read.isdisjoint([*stage.answers, *stage.state])
    clauses = [f"where `{measure.when.text}`"] if measure.when else []
    clauses += [f"where the step `{step.name}` is played" for step in steps]
    if until:
        clauses.append("until the loop ends")
    return {
        "applies": measure.applies,
        "when": " and ".join(clauses),
        "when_reads_answer": reads_own or bool(earlier),
        "when_is_shared": not reads_own and not any(use.stage.factors or use.when for use in earlier),
    }


def _parameters_of(script: Script, stage: DeclaredStage, steps: Sequence[Step]) -> list[Json]:
    found: dict[str, Json] = {}
    for step in steps:
        used = {name for template in step.params.templates for name in template.uses}
        hands = combinations({name: levels for name, levels in stage.dealt.items() if name in used})
        cells = {repr([cell.get(name) for name in used]): cell for cell in stage.cells_in_rounds()}
        worlds = range(script.worlds.count if "world" in used else 1)
        for world, hand, cell in itertools.product(worlds, hands, cells.values()):
            params = step.params({"world": script.worlds.row(world), **hand, **cell}) if step.writes else {}
            found[repr(params)] = params
            if len(found) > _MAX_COMBINATIONS:
                raise InputError(
                    f"the stage would send more than {_MAX_COMBINATIONS:,} different sets of parameters, "
                    "and each must be checked.",
                    step.params.templates[0].name,
                    "Use fewer values.",
                )
    return list(found.values())


def _judges(stage: DeclaredStage, read: Collection[str]) -> list[str]:
    """The ids of a measure's judges. A guest counts as one where the measure reads only guests' answers."""
    answering = [stage, *(use.stage for use in stage.uses if use.name in read)]
    guests = {step.by for step in stage.steps if any(name in read for name in step.answers)}
    judges = [*(one.by for one in answering), *(() if None in guests else guests)]
    return [judge for judge in judges if judge]


FACTORIAL = Study(KEYS, (LANGUAGE, GENERATOR, PARSER), FactorialDesign, simulation.stand_in)
