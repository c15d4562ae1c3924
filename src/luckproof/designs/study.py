"""What the pipeline needs from a study. A study is a pure function of its protocol, seed and replies."""

import asyncio
import itertools
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from luckproof.protocol.calls import Ask, Column, Json, Key, Reply, Request
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Method, Versions
from luckproof.protocol.protocols import Endpoint, Protocol
from luckproof.protocol.validation import validated

LEFT_OUT = "Left out"
FIRST_LANGUAGE = Method("language", {1: Materials.template})
"""The language of the studies that are written in Python, whose templates stay in version 1."""
Cell = TypeVar("Cell")
Agent = TypeVar("Agent", bound=Any)
T = TypeVar("T")
Play = Callable[[Ask], Awaitable[list[Json]]]
Sources = Callable[[Sequence[Json]], Iterable[Key | None]]
"""A function from a table's rows, in their order, to a call for each."""


class FixedTable(NamedTuple):
    """A table that needs no reply. Each becomes a Snakemake rule, before the stages."""

    name: str
    columns: Sequence[Column]
    rows: Callable[[], list[Json]]


@dataclass(frozen=True)
class Stage:
    name: str
    """The stage's name, which also names its Snakemake rule, its journals' folder and its table."""
    columns: Sequence[Column]
    play: Callable[[Endpoint, int, Ask], Awaitable[list[Json]]]
    """Makes one endpoint's calls in one world, and returns the table's rows."""
    calls_per_world: int
    """The most calls in any world."""
    needs: tuple[str, ...] = ()
    """Earlier stages whose replies it asks for again."""
    needs_every_endpoint: bool = False
    scores: str = ""
    """How to leave the stage out for an endpoint that cannot score. Empty unless its requests score."""
    also_writes: bool = False
    """Whether, beside those that score, some of its requests ask for a written reply."""
    bans: bool = False
    """Whether some of its requests ban strings, on the endpoints that see tokens."""
    calls_in: Callable[[Endpoint, int], int] | None = None
    """The most calls in one world, where worlds or endpoints differ."""
    tools: bool = False
    """Whether its requests offer native tools."""
    schema: bool = False
    """Whether its requests ask the provider to enforce a JSON schema."""
    has_function: bool = False
    """Whether Python code may answer some of its requests."""
    has_command: bool = False
    """Whether some of its requests run a user's program."""
    by: str | None = None
    """The id of the one endpoint that answers it, as a judge. The others make no call in it."""
    guests: tuple[str, ...] = ()
    """The ids of the endpoints that answer some of its steps in the others' episodes, such as an opponent."""
    part_of: Callable[[Endpoint], "Stage"] | None = None
    """Where there are guests: the stage with only what it asks of this endpoint."""
    params: Callable[[], Sequence[Json]] = lambda: [{}]
    """Each set of sampling parameters that its requests lay over the endpoint's."""
    judged_by: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each measure's column: the ids of the judges whose answers it reads."""
    place_names: Sequence[str] = ()
    """What each part of a call's place stands for."""
    dealt: Sequence[str] = ()
    """Columns of the table of worlds that hold the levels of the factors dealt out between worlds."""
    written_in: Mapping[str, Sources] = field(default_factory=dict)
    """For each column that holds an earlier reply: how to find that reply's call."""
    failures: Callable[[Endpoint, int, Ask], Awaitable[list[str]]] | None = None
    """Like `play`, but names each call whose request or measure could not be computed, and says why."""
    usual_share: float = 1
    """The share of its most calls that are made where every reply can be read."""
    resumable: Callable[[Endpoint, int], Play] | None = None
    """Like `play`, for a loop: after a call that was open, it goes on in the round where it stopped."""

    @property
    def answers_for_others(self) -> tuple[str, ...]:
        """The stage's judge and guests. The place of their calls begins with the endpoint they serve."""
        return (self.by, *self.guests) if self.by else self.guests

    def begin(self, endpoint: Endpoint, world: int) -> Play:
        return self.resumable(endpoint, world) if self.resumable else partial(self.play, endpoint, world)

    def asked_of(self, endpoint: Endpoint) -> "Stage":
        return self.part_of(endpoint) if self.part_of else self

    def calls(self, endpoint: Endpoint, worlds: Iterable[int]) -> int:
        return sum(self.calls_in(endpoint, w) if self.calls_in else self.calls_per_world for w in worlds)


class Design(typing.Protocol):
    """One protocol of a study, with one seed. Building it validates the materials."""

    @property
    def fixed_tables(self) -> Sequence[FixedTable]: ...

    @property
    def stages(self) -> Sequence[Stage]: ...

    @property
    def levels(self) -> Mapping[str, Sequence[str | float]]:
        """What a plan's `for_each` can range over, and the lists that it can name as `$NAME`."""

    @property
    def declared(self) -> Json:
        """Parts of a plan that follow from the design, so that its plan need not repeat them."""

    @property
    def seeded_worlds(self) -> bool:
        """Whether the prompts hang on the seed. If not, a beacon cannot show that they came later."""

    def warnings(self) -> list[str]:
        """What is allowed, but probably not meant."""

    def worlds_of(self, endpoint: Endpoint) -> list[int]:
        """The worlds that an endpoint takes, in the order in which they go out."""

    def simulate(self, endpoint: Endpoint, key: Key, request: Request) -> Reply:
        """A simulated agent's reply."""

    def describe(self) -> dict[str, str]:
        """Headed paragraphs on the method, for the registration and the report.

        One headed `LEFT_OUT` says what this protocol does not measure, and is shown beside the results.
        """


@dataclass(frozen=True)
class Study:
    keys: Json
    """Schemas of its own protocol keys. They include `plan`; those marked `material` name files."""
    methods: Sequence[Method[Any]]
    design: Callable[[Protocol, Materials, str, Versions], Design]
    """Builds the design from a protocol, its materials, a seed and the method versions."""
    stand_in: Callable[[int, Json], tuple[str, Json]]
    """The simulated model and rates that rehearse a panel's n-th endpoint, given the plan's `assumed`."""


def load_agents(protocol: Protocol, presets: Mapping[str, Agent], params: Json) -> dict[str, Agent]:
    """The simulated agents, by endpoint id: the preset that `simulated/NAME` names, with its params put in.

    They are controls with set rates, never evidence about a model.
    """
    agents = {}
    for position, endpoint in enumerate(protocol.endpoints):
        if endpoint.kind == "simulated":
            document, place = protocol.document, ("endpoints", position)
            validated(
                replace(document, data=endpoint.model_name, prefix=(*place, "model")), {"enum": [*presets]}
            )
            changes = validated(replace(document, data=endpoint.params, prefix=(*place, "params")), params)
            agents[endpoint.id] = replace(presets[endpoint.model_name], **changes)
    return agents


def tables_of(design: Design) -> dict[str, Sequence[Column]]:
    fixed = {table.name: table.columns for table in design.fixed_tables}
    return fixed | {stage.name: stage.columns for stage in design.stages}


def entry_sources(design: Design, table: str, column: str, rows: Sequence[Json]) -> list[str | None]:
    """The call that wrote the column's text, if any, for each of a table's rows."""
    stage = next(stage for stage in design.stages if stage.name == table)
    if column not in stage.written_in:
        return [None] * len(rows)
    return [str(key) if key else None for key in stage.written_in[column](rows)]


async def ask_shuffled(
    cells: Sequence[Cell], ask: Callable[[Cell], Awaitable[T]], draws: Draws, *label: object
) -> dict[Cell, T]:
    """Asks in a seeded random order, so that no cell is always early. The result is in the cells' order."""
    order = draws.shuffled(cells, *label)
    answers = dict(zip(order, await asyncio.gather(*map(ask, order)), strict=True))
    return {cell: answers[cell] for cell in cells}


def requests_of(
    design: Design, endpoint: Endpoint, worlds: Sequence[int], text: Callable[[Key], str]
) -> dict[Key, Request]:
    """What would be asked in these worlds, with no call: `text` makes up each reply."""
    asked: dict[Key, Request] = {}

    async def ask(key: Key, request: Request) -> Reply:
        asked[key] = request
        return request.made_up_reply(text(key))

    async def play() -> None:
        for stage, world in itertools.product(design.stages, worlds):
            await stage.play(endpoint, world, ask)

    asyncio.run(play())
    return asked
