"""Try every template and measure on made-up answers, so that a mistake is found before any call."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from luckproof.designs.episodes import Answered, Episode, Visit
from luckproof.designs.reading.readings import Reading
from luckproof.designs.script import Scene, Script
from luckproof.designs.stages import DeclaredStage, Use
from luckproof.designs.step_calls import Call
from luckproof.designs.wording import OnFilledCells, is_empty, needed_columns
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.text import some

Requests = dict[tuple[str, str], list[Request]]
"""The requests of one trial, by stage and place."""
_MOST_HANDS = 4
_FIRST_ROUNDS = 3


def try_out(script: Script) -> list[Requests]:
    worlds = script.worlds
    trials = [(number, worlds.hand(number)) for number in worlds.for_trial()]
    trials += [(0, hand) for hand in worlds.hands[:_MOST_HANDS] if hand != worlds.hand(0)]
    return [_Trial(script, number, hand, is_whole=False).requests() for number, hand in trials]


def try_every_row(script: Script) -> None:
    """Checks that every row fills its prompts. Reading a design skips this slow, strict check."""
    worlds = script.worlds
    is_dealt_later = script.protocol.timestamp.beacon_after is not None
    for number in range(worlds.count if worlds.source else 1):
        for hand in worlds.hands[:_MOST_HANDS] if is_dealt_later else [worlds.hand(number)]:
            _Trial(script, number, hand, is_whole=True).requests()
            if script.language.minds_empty_cells and worlds.are_the_users:
                _refuse_gaps(script, number, hand)


class _Trial(Visit):
    """One world on made-up answers. It never waits for anything, so it needs no event loop."""

    def __init__(self, script: Script, number: int, hand: Json, is_whole: bool) -> None:
        scene = Scene.pretending(script, number, hand).without_luck()
        super().__init__(scene, script.protocol.subjects[0].id, self._make_up)
        self._is_whole = is_whole
        self._asked: Requests = {}

    def requests(self) -> Requests:
        worlds, number = self.scene.script.worlds, self.scene.world
        try:
            with suppress(StopIteration):
                self._play_all().send(None)
        except InputError as error:
            if not worlds.source:
                raise
            empty = [name for name, value in worlds.row(number).items() if value == ""]
            hint = f", where `{empty[0]}` is empty" if empty else ""
            raise InputError(f"{error} (in row {number + 1} of {worlds.source}{hint})") from None
        return self._asked

    async def _play_all(self) -> None:
        for stage in self.scene.script.stages:
            for place in stage.cells:
                for error in (await self.episode(stage, place, 1)).failures.values():
                    raise error

    def rounds_of(self, stage: DeclaredStage) -> int:
        return super().rounds_of(stage) if self._is_whole else min(super().rounds_of(stage), _FIRST_ROUNDS)

    async def _make_up(self, call: Call, keys: Sequence[Key], requests: Sequence[Request]) -> Answered:
        place = call.stage.place(call.variables)
        self._asked.setdefault((call.stage.name, place), []).extend(requests)
        # Each cell's text is its own, so that a prompt which quotes it counts as another prompt.
        values = {one: f"{one.typical} {place}" if one.is_free_text else one.typical for one in call.answers}
        for template in filter(None, [call.step.ask_again, *(answer.if_missing for answer in call.answers)]):
            template(call.variables)
        for answer in call.answers:
            if self._is_whole and answer.type == "number":
                answer.require_one_unit(call.conversation.prompt(call.tools))
        reply = call.reply_with(values) if call.step.is_continued else Reply()
        return [reply], {answer.name: Reading(value) for answer, value in values.items()}

    def value_of(self, use: Use, earlier: Episode) -> Any:
        """The value that `use` takes, with 1 for a measure that made-up answers leave zero or missing."""
        value = super().value_of(use, earlier)
        return value or 1 if use.answer in use.stage.measures.keys() - use.stage.answers.keys() else value


class _Gap(str):
    """An empty cell that leaves its `mark` wherever it is written out, and is otherwise the empty text."""

    mark: str

    def __str__(self) -> str:
        return self.mark

    def __add__(self, other: str) -> str:
        return self.mark + other

    def __radd__(self, other: str) -> str:
        return other + self.mark

    def unchanged(self, *arguments: Any) -> "_Gap":
        return self

    capitalize = lower = strip = upper = unchanged


def _refuse_gaps(script: Script, number: int, hand: Json) -> None:
    """Refuses a row whose empty cell leaves a gap in a prompt. The answer to that would still count."""
    gaps = {column: _Gap(cell) for column, cell in script.worlds.row(number).items() if is_empty(cell)}
    if not gaps:
        return
    for position, gap in enumerate(gaps.values()):
        gap.mark = f"__luckproof_gap_{position}__"
    try:
        asked = _Trial(script, number, hand | gaps, is_whole=True).requests()
    except InputError:
        return  # Only a mark fails, since the row itself has passed.
    for (stage, _), requests in asked.items():
        shown = repr([request.as_json() for request in requests])
        if column := next((column for column, gap in gaps.items() if gap.mark in shown), None):
            rows = _empty_rows(script, column, number)
            raise InputError(
                f"`{column}` is empty in row {rows}, so `{stage}` would get a prompt with a gap.",
                str(script.worlds.source),
                f'Fill the cell, or write `world.{column} or ""` if that is meant.',
            )


def empty_cells(script: Script) -> Iterator[str]:
    """A warning for each column with empty cells that a measure needs."""
    needing = [template for template in script.templates if isinstance(template, OnFilledCells)]
    for column in sorted({column for template in needing for column in needed_columns(template)}):
        if script.worlds.source and (rows := _empty_rows(script, column)):
            yield (
                f"{script.worlds.source}: `{column}` is empty in row {rows}, so what is computed from it is "
                "missing there. Fill the cell, or delete the row."
            )


def _empty_rows(script: Script, column: str, start: int = 0) -> str:
    """The numbers of the first few rows in which the column is empty, as text for a message."""
    rows = [str(n + 1) for n in range(start, script.worlds.count) if is_empty(script.worlds.row(n)[column])]
    return some(rows)


def idle_factors(script: Script, trials: list[Requests]) -> Iterator[str]:
    """A warning for each factor, or pair of its levels, that no prompt tells apart."""
    uses = [use for stage in script.stages for use in stage.uses]
    picking = {name for use in uses for pick in use.picks for name in pick.uses}
    shown = {name for stage in script.stages for step in stage.steps for name in step.shown}
    for name, levels in script.factors.items():
        if any(name in _acting_later(stage) for stage in script.stages):
            continue
        where = script.protocol.document.where("factors", name)
        crossing = [stage for stage in script.stages if name in stage.factors]
        pairs = list(itertools.combinations(levels, 2))
        same = [pair for pair in pairs if _always_alike(name, pair, crossing, trials)]
        if not (crossing or name in picking or name in shown) or (pairs and same == pairs):
            yield f"{where}: it changes no prompt. Use `{name}` in a template, or remove it."
        elif same:
            yield f"{where}: `{level(same[0][0])}` and `{level(same[0][1])}` give the same prompts."


def _acting_later(stage: DeclaredStage) -> set[str]:
    """Variables whose effect the prompts of a few rounds, with one set of draws and answers, may not show."""
    found = {name for draw in stage.draws.values() for name in draw.uses} | stage.own_columns.keys()
    if stage.rounds or stage.state:
        found |= {name for step in stage.steps for name in (*step.steering, *step.shown)}
        found |= {name for one in (*stage.state.values(), stage.until) if one for name in one.uses}
    return found


def _always_alike(
    name: str, pair: tuple[object, object], stages: list[DeclaredStage], trials: list[Requests]
) -> bool:
    compared = False
    for stage in stages:
        for place, cell in stage.cells.items():
            if cell[name] == pair[0] and (other := stage.place(cell | {name: pair[1]})) in stage.cells:
                if any(trial.get((stage.name, place)) != trial.get((stage.name, other)) for trial in trials):
                    return False
                compared = True
    return compared
