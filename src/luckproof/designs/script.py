"""Everything that a declared protocol says, compiled, and one world as its stages meet it."""

from dataclasses import replace
from functools import partial
from typing import Any

from luckproof.designs.reading.parser import PARSER_3, PARSER_4
from luckproof.designs.stage_reader import read_stages
from luckproof.designs.stages import DeclaredStage
from luckproof.designs.step_calls import Call, Conversation
from luckproof.designs.steps import ROUND, Step
from luckproof.designs.wording import Language, Wording, require_free_name
from luckproof.designs.worlds import Factors, Worlds
from luckproof.errors import InputError
from luckproof.legacy.parser_2.declared import PARSER_2
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Request
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Method, Versions
from luckproof.protocol.protocols import Endpoint, Protocol

_LANGUAGE_2 = Language(as_typed=True, has_lists=True)
_LANGUAGE_3 = replace(
    _LANGUAGE_2,
    has_units=True,
    minds_empty_cells=True,
    goes_on_without_a_call=True,
    freezes_code=True,
    keeps_unasked_worlds_apart=True,
    later_tables=("coefficients", "heterogeneity"),
)
LANGUAGE = Method("language", {1: Language(), 2: _LANGUAGE_2, 3: _LANGUAGE_3})
GENERATOR = Method(
    "generator", {1: partial(Worlds, freezes_whole=True), 2: partial(Worlds, freezes_whole=False)}
)
"""The versions of the generator. Version 2 freezes only the rows and columns of a table that are used."""
PARSER = Method("parser", {2: PARSER_2, 3: PARSER_3, 4: PARSER_4})
"""The versions of the parser. Version 1 read only the studies written in Python."""
_MAX_LEVEL_CHARACTERS = 200
_THE_PANEL = "$endpoint"
"""The word among a factor's levels that stands, as in a plan, for the ids of the studied endpoints."""


class Script:
    def __init__(self, protocol: Protocol, materials: Materials, draws: Draws, methods: Versions) -> None:
        self.language = language = LANGUAGE.at(methods)
        self.protocol, self.draws, self.factors = protocol, draws, _factors(protocol, language)
        self.worlds = GENERATOR.at(methods)(protocol, materials, draws, self.factors, language.as_typed)
        self.parser = PARSER.at(methods)
        wording = Wording(protocol, materials, self.factors, self.worlds, language, self.parser)
        self.stages, self.templates = read_stages(wording), wording.compiled

    def variables_in(self, world: int) -> Json:
        return {"world": self.worlds.row(world), **self.worlds.hand(world)}

    def levels_of(self, stage: DeclaredStage, row: Json) -> Json:
        """A row's dealt and crossed levels, as the protocol has them and not as its table does."""
        return self.worlds.hand(row["world"]) | stage.cells[stage.place(row)]


def _factors(protocol: Protocol, language: Language) -> Factors:
    factors: dict[str, list[Any]] = {}
    for name, given in protocol.keys["factors"].items():
        levels = factors[name] = []
        for at, value in enumerate(given):
            if value == _THE_PANEL:
                levels += [endpoint.id for endpoint in protocol.subjects]
            elif language.as_typed:
                levels.append(protocol.document.as_typed(value, "factors", name, at))
            else:
                levels.append(value)
        where = protocol.document.where("factors", name)
        require_free_name(name, (), where)
        texts = list(map(level, levels))
        for text in texts:
            if not (text.strip() and text.isprintable()) or "/" in text or len(text) > _MAX_LEVEL_CHARACTERS:
                way_out = "Use one short line without `/`, and let a template choose the full text by it."
                raise InputError(f"{text!r:.60} cannot be a level, since levels name cells.", where, way_out)
            if texts.count(text) > 1:
                way_out = "Keep one, or if they are names such as 1.1 and 1.10, put quotes around each."
                raise InputError(f"the level `{text}` is there twice.", where, way_out)
    return factors


class Scene:
    """One world as the stages meet it: its variables, its draws, and the calls that are made in it."""

    def __init__(self, script: Script, world: int) -> None:
        self.script, self.world, self.variables = script, world, script.variables_in(world)
        self._draws, self._drawn_for = script.draws, world
        self._texts: dict[tuple[Any, ...], str] = {}
        self._calls: dict[tuple[Any, ...], tuple[Call, list[Request]]] = {}

    @classmethod
    def pretending(cls, script: Script, world: int, values: Json) -> "Scene":
        """The scene of a world, with other values of some dealt factors or of its columns."""
        scene = cls(script, world)
        dealt = {name: value for name, value in values.items() if name in script.worlds.dealt}
        columns = {name: value for name, value in values.items() if name not in dealt}
        scene.variables = scene.variables | dealt | {"world": scene.variables["world"] | columns}
        return scene

    def without_luck(self) -> "Scene":
        """Gives this scene draws that are the same in every world and under every seed."""
        self._draws, self._drawn_for = Draws("any"), 0
        return self

    def draw(self, stage: DeclaredStage, sample: int, variables: Json, each_round: bool) -> None:
        """Adds draws to `variables`: those that are new in each round, or else the others."""
        for name, draw in stage.draws.items():
            if (stage.rounds is not None and ROUND in draw.per) == each_round:
                variables[name] = draw.value(variables, self._draws, stage.name, self._drawn_for, sample)

    def call(
        self,
        stage: DeclaredStage,
        step: Step,
        place: str,
        variables: Json,
        before: Conversation,
        by: Endpoint,
    ) -> tuple[Call, list[Request]]:
        """A step's call with its requests. Samples and endpoints that are asked the same share one."""
        manner = by.restrict_answer, by.keep_cut_off or step.use_cut_off
        if stage.rounds or stage.state or step.continues or step is not stage.steps[0]:
            call = Call(stage, step, _with_texts(step, variables, {}), before, *manner)
            return call, call.requests()
        varying = [variables[name] for name in (*(use.name for use in stage.uses), *stage.draws)]
        key = stage.name, place, repr(varying), manner
        if key not in self._calls:
            call = Call(stage, step, _with_texts(step, variables, self._texts), before, *manner)
            self._calls[key] = call, call.requests()
        return self._calls[key]


def _with_texts(step: Step, variables: Json, known: dict[tuple[Any, ...], str]) -> Json:
    """The variables with the step's named texts. `known` caches those, since a world's prompts share them."""
    variables = dict(variables)
    for name, text in step.texts.items():
        key = (name, *(repr(variables[used]) for used in text.uses if used != "world"))
        if key not in known:
            known[key] = text(variables)
        variables[name] = known[key]
    return variables
