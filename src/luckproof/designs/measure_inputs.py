"""What a measure's value rests on besides the replies, and so how it can differ although they do not.

That is the factors and columns that it reads, what its judges are shown, and the values of `if_missing`.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

from jinja2 import nodes

from luckproof.analysis.plan.terms import Contrast
from luckproof.designs.episodes import Visit, asking
from luckproof.designs.script import Scene, Script
from luckproof.designs.stages import DeclaredStage
from luckproof.designs.steps import ROUND, STATE, Step
from luckproof.designs.wording import columns_in
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.templates import Expression, Template

_ROUNDING = 1e-9
_Episode = tuple[str, str, int, str | None, int]
"""A stage, an endpoint, a world, a cell and a sample."""
_ENDING = "the loop's end"
"""A mark among the names that were fed, which says that `until` has read one of them."""


def compared_among(contrast: Contrast, names: Collection[str]) -> list[str]:
    """The factors or columns of the worlds, among these, that set a contrast's sides apart."""
    weights: dict[frozenset[tuple[str, str]], float] = defaultdict(float)
    for part in contrast.signed_parts:
        for cell, weight in part.weights.items():
            levels = {**dict(zip(contrast.measure.factors, cell, strict=True)), **part.worlds}
            weights[frozenset(pair for pair in levels.items() if pair[0] in names)] += weight
    if abs(sum(weights.values())) > _ROUNDING:  # A mean of cells is not nothing on any replies.
        return []
    uneven = [levels for levels, weight in weights.items() if abs(weight) > _ROUNDING]
    shared = frozenset.intersection(*uneven) if uneven else frozenset()
    return sorted({name for levels in uneven for name, _ in levels - shared})


def read_by(script: Script, stage: DeclaredStage, name: str) -> set[str]:
    """The factors and columns of the worlds that decide a measure's or an answer's value, besides replies."""
    if name in stage.measures:
        expression = stage.measures[name].expression
        return _columns_in(script, expression) | _behind(script, stage, expression.uses)
    return _read_by_answer(script, stage, name) if name in stage.answers else set(script.factors)


def _read_by_answer(script: Script, stage: DeclaredStage, name: str) -> set[str]:
    answer = stage.answers[name]
    found = {factor for when, _, _ in answer.instead for factor in when.uses}
    # A reply is read as one of the options, so those of another cell can make another value of it.
    choosing: list[Template] = [answer.computed_options] if answer.computed_options else []
    if answer.names_a_tool and not (answer.options or choosing):
        choosing = next(step for step in stage.steps if name in step.answers).tools.naming
    for template in choosing:
        found |= _columns_in(script, template) | _behind(script, stage, template.uses - stage.state.keys())
        if template.uses & stage.state.keys():
            setting = [*stage.state.values(), *(new for step in stage.steps for new in step.update.values())]
            found |= {factor for one in setting for factor in one.uses & script.factors.keys()}
    return found


def _columns_in(script: Script, template: Template) -> set[str]:
    named = [column for column, _ in columns_in(template)]
    if len(named) < sum(node.name == "world" for node in template.tree.find_all(nodes.Name)):
        return {*named, *(column.name for column in script.worlds.columns)}
    return set(named)


def _behind(script: Script, stage: DeclaredStage, variables: Set[str]) -> set[str]:
    uses, found = {use.name: use for use in stage.uses}, set()
    for variable in variables - {"world"}:
        if variable in stage.answers:
            found |= _read_by_answer(script, stage, variable)
        elif use := uses.get(variable):
            found |= use.when.uses if use.when else set()
            for earlier in read_by(script, use.stage, use.answer):
                found |= use.at[earlier].uses if earlier in use.at else {earlier}
        elif variable in stage.draws:
            found |= {variable, *stage.draws[variable].uses}
        else:
            found |= {variable} if variable in (*script.factors, ROUND) else script.factors.keys()
    return found


def shown_to_judges(script: Script, stage: DeclaredStage, name: str) -> set[str]:
    """The variables in the prompts of the judges whose answers a measure reads.

    A guest is a judge where the measure reads none of the host's answers. Where the endpoints that are
    studied take turns as guests, their answers are what is studied.
    """
    read = stage.measures[name].uses if name in stage.measures else {name}
    found: set[str] = set()
    for use in stage.uses:
        if use.name in read:
            found |= shown_to_judges(script, use.stage, use.answer)
    steps = [step for step in stage.steps if not read.isdisjoint(step.answers)]
    studied = {endpoint.id for endpoint in script.protocol.subjects}
    if stage.by or all(step.by or not studied.issuperset(stage.guests_of(step)) for step in steps):
        seen: set[Step] = set()
        while steps:
            step = steps.pop()
            seen.add(step)
            found |= step.shown.keys()
            if step.follows and step.follows not in seen:
                steps.append(step.follows)
    return found


def selects_by(script: Script, stage: DeclaredStage, contrast: Contrast, rows: Iterable[Json]) -> list[str]:
    """What the contrast compares and its measure's `when` reads, if some row would count on one side only."""
    measure = contrast.measure
    when = stage.measures[measure.column].when if measure.column in stage.measures else None
    if not (when and (read := compared_among(contrast, when.uses | _columns_in(script, when)))):
        return []
    cells = {measure.cell_of(levels | {"world": 0}): levels for levels in stage.cells_in_rounds()}
    sides = []
    for part in contrast.signed_parts:
        worlds = {
            name: _value_at(script, stage, name, at) for name, at in part.worlds.items() if name in read
        }
        for cell, weight in part.weights.items():
            sides.append((weight, worlds | {name: cells[cell][name] for name in read if name in cells[cell]}))
    compared = set(contrast.cells)
    for row in (row for row in rows if measure.cell_of(row) in compared):
        variables = row | json.loads(str(row.get(STATE) or "{}")) | script.variables_in(row["world"])
        variables |= stage.cells[stage.place(row)]
        counted = 0.0
        for weight, levels in sides:
            with suppress(InputError):  # It needs an answer that is missing.
                counted += weight * bool(when(variables | levels | {"world": variables["world"] | levels}))
        if abs(counted) > _ROUNDING:
            return read
    return []


def _value_at(script: Script, stage: DeclaredStage, name: str, at: str) -> Any:
    if name in stage.draws:
        return next((item for item in stage.draws[name].levels if level(item) == at), at)
    return script.worlds.value_at(name, at)


async def rows_on_replies_of(
    donor: str,
    scene: Scene,
    stage: DeclaredStage,
    places: Sequence[str],
    subject: Endpoint,
    recorded: Callable[[Key], Reply | None],
) -> list[Json]:
    """One world's rows at these places, with every call given the reply that the cell `donor` got."""
    levels = {factor: level(value) for factor, value in stage.cells[donor].items()}

    async def ask(key: Key, request: Request) -> Reply:
        asked, parts = request.origin.stage, key.place.split("/")
        for position, factor in enumerate(asked.factors, asked.names_subject):
            parts[position] = levels.setdefault(factor, parts[position])
        answerer = levels[by] if (by := request.origin.step.by_factor) else key.endpoint
        return recorded(Key(key.stage, answerer, key.world, "/".join(parts))) or Reply("", "not_run")

    visit, samples = Visit(scene, subject.id, asking(ask)), range(1, stage.samples + 1)
    # First, so that earlier stages lend the replies that the donor used.
    await visit.episode(stage, donor, 1)
    return [row for place in places for sample in samples for row in await visit.rows(stage, place, sample)]


def has_fallbacks(script: Script) -> bool:
    return any(answer.if_missing for stage in script.stages for answer in stage.answers.values())


def without_fallbacks(script: Script, tables: Mapping[str, list[Json]]) -> dict[str, list[Json]] | None:
    """The tables with each value missing that rests on an `if_missing`. None where there is none.

    A measure never reads such a value itself, but it can read a state that was updated with it. A model's own
    later answers are never counted as fed, though its prompts may have shown that state.
    """
    found, fed = dict(tables), dict[_Episode, set[str]]()
    for stage in script.stages:
        found[stage.name] = []
        for row in tables[stage.name]:
            episode = stage.name, row["endpoint"], row["world"], stage.place(row), row["sample"]
            if episode not in fed:
                fed[episode] = _at_the_start(script, stage, row, fed)
            _follow_round(stage, row, fed[episode])
            found[stage.name].append(_without_fed(stage, row, fed[episode]))
    return None if found == tables else found


def _at_the_start(
    script: Script, stage: DeclaredStage, row: Json, earlier: Mapping[_Episode, Set[str]]
) -> set[str]:
    levels, fed = script.levels_of(stage, row), set()
    for use in stage.uses:
        episode = (
            use.stage.name,
            row["endpoint"],
            row["world"],
            use.place(levels),
            use.sample_for(row["sample"]),
        )
        if use.answer in earlier.get(episode, ()):
            fed.add(use.name)
    return fed | {name for name, first in stage.state.items() if first.uses & fed}


def _follow_round(stage: DeclaredStage, row: Json, fed: set[str]) -> None:
    if not row["call"]:
        return
    fed.difference_update(stage.answers)
    for step in stage.steps:
        if row[f"{step.parts[0]}_call" if stage.parts else "call"]:
            fed |= {name for name, answer in step.answers.items() if answer.if_missing and row[name] is None}
            updated = {name for name, expression in step.update.items() if _reads(expression, fed)}
            fed.difference_update(step.update)
            fed |= updated
        if _reads(step.when, fed):
            fed.update(step.update)
    if _reads(stage.until, fed):
        fed.add(_ENDING)


def _without_fed(stage: DeclaredStage, row: Json, fed: set[str]) -> Json:
    """The row with each measure missing that reads a fed name. Adds those to `fed`, for later stages."""
    for name, measure in stage.measures.items():
        if not (row.get(ROUND) == stage.rounds if measure.at_end else row["call"]):
            continue
        fed.discard(name)
        if measure.uses & fed or (measure.at_end and _ENDING in fed):
            fed.add(name)
            row = row | {name: None}
            if measure.applies and _reads(measure.when, fed):
                row[measure.applies] = None
    return row


def _reads(expression: Expression | None, names: Set[str]) -> bool:
    return expression is not None and not expression.uses.isdisjoint(names)
