"""Which worlds are no independent cases: those that a column groups, and those with the same prompts."""

import asyncio
import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from luckproof.designs.episodes import Visit, asking
from luckproof.designs.script import Scene, Script
from luckproof.designs.stages import DeclaredStage
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Key, Reply, Request

Groups = list[list[int]]
"""Groups of worlds, by their numbers. A world that stands alone is left out."""
_PASSAGE = re.compile(r"(passage|paragraph|document|article|story|context)([._ ]?(id|text|title))?", re.I)
_NO_PASSAGE = ("", "none", "n/a", "na", "null", "-")
_SHORTEST_PASSAGE = 150
_FEWEST_SHARING = 0.1
"""The least share of rows that must repeat a passage. A few stray twins hardly narrow an interval."""


@dataclass(frozen=True)
class Clusters:
    worlds: int
    first_of: Mapping[int, int]
    """For each world that is not the first of its cluster, the one that is."""
    column: str | None
    repeats: int
    """How many worlds have the same prompts as an earlier one."""
    are_drawn: bool
    """Whether the rows are draws from a set of cases. Alike ones stay apart; the result is of that set."""

    @property
    def count(self) -> int:
        return self.worlds - len(self.first_of)

    @property
    def has_one_prompt(self) -> bool:
        """Whether all worlds repeat one case. They then stay apart, and the result is of that case."""
        return self.repeats == self.worlds - 1


def clusters_of(script: Script, stage: DeclaredStage, count: int) -> Clusters:
    """Groups the first `count` worlds into clusters, for one stage's measures."""
    worlds, column = script.worlds, script.worlds.cluster
    # Generated worlds are independent draws, even where two come out alike.
    alike = _with_same_prompts(script, stage, count) if worlds.source else []
    repeats = sum(len(group) - 1 for group in alike)
    groups = alike if repeats < count - 1 and not worlds.are_drawn else []
    if stage.draws and not groups:  # Alike rows that stay apart are told apart by their draws.
        repeats = 0
    if column:
        names = {number: level(worlds.row(number)[column]).strip() for number in range(count)}
        groups = groups + _split(filter(names.get, names), names.get)
    first_of = _joined(groups)
    if column and len(first_of) == count - 1:
        raise InputError(
            f"`{column}` is the same in every row, or rows with the same prompts link its values. One "
            "cluster gives no interval.",
            script.protocol.document.where("worlds", "cluster"),
            "Name another column.",
        )
    return Clusters(count, first_of, column, repeats, worlds.are_drawn)


def passage_mark(column: str, value: object) -> int | None:
    """A hash of a cell that is a passage, by its length or by its column's name."""
    text = "" if value is None else str(value).strip()
    is_long = isinstance(value, str) and len(text) >= _SHORTEST_PASSAGE
    is_named = _PASSAGE.fullmatch(column) and text.lower() not in _NO_PASSAGE
    return hash(text) if is_long or is_named else None


def share_passages(marks: Collection[int | None], conditions: int = 1) -> bool:
    """Whether rows with these marks fall into groups. One text for each condition is only its wording."""
    passages = [mark for mark in marks if mark is not None]
    distinct = len(set(passages))
    return distinct > conditions and len(passages) - distinct >= _FEWEST_SHARING * len(marks)


def _with_same_prompts(script: Script, stage: DeclaredStage, count: int) -> Groups:
    """The groups of worlds with the same prompts. Most differ in their first cell, and drop out there."""
    groups, asked = [list(range(count))], set[int]()
    for hand, place in itertools.product(script.worlds.hands, stage.cells):
        if not groups:
            break
        scenes = (Scene.pretending(script, world, hand).without_luck() for group in groups for world in group)
        prompts = asyncio.run(_prompts(scenes, stage, place))
        asked.update(prompts)
        groups = [part for group in groups for part in _split(group, prompts.get)]
    if script.language.keeps_unasked_worlds_apart:
        return [group for group in groups if group[0] in asked]
    return groups


class _NoPromptFollowsError(Exception):
    """Ends an episode at its last request, since reading and measuring a reply takes most of the time."""


async def _prompts(scenes: Iterable[Scene], stage: DeclaredStage, place: str) -> dict[int, bytes]:
    """By world, a hash of what a studied model is shown for one cell, here and in the stages used."""
    shown: dict[int, bytes] = defaultdict(bytes)

    async def ask(key: Key, request: Request) -> Reply:
        if not request.origin.stage.by:
            shown[key.world] += hashlib.sha256(repr(request.as_json()).encode()).digest()
        step = request.origin.step
        if key.stage == stage.name and step is stage.steps[-1] and not (stage.rounds or step.ask_again):
            raise _NoPromptFollowsError
        return request.made_up_reply("A made-up reply.")

    for scene in scenes:
        with suppress(_NoPromptFollowsError):
            await Visit(scene, scene.script.protocol.subjects[0].id, asking(ask)).episode(stage, place, 1)
    return shown


def _split(worlds: Iterable[int], by: Callable[[int], Hashable]) -> Groups:
    groups: dict[Hashable, list[int]] = {}
    for world in worlds:
        groups.setdefault(by(world), []).append(world)
    return [group for group in groups.values() if len(group) > 1]


def _joined(groups: Groups) -> dict[int, int]:
    """Merges groups that share a world, and maps each later world of a group to its first."""
    if not groups:
        return {}
    from scipy.cluster.hierarchy import DisjointSet  # Only now: it is slow to import.

    sets = DisjointSet(world for group in groups for world in group)
    for first, other in (pair for group in groups for pair in itertools.pairwise(group)):
        sets.merge(first, other)
    return {world: first for first, *rest in map(sorted, sets.subsets()) for world in rest}
