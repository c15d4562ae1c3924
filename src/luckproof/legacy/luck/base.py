"""What the luck study and its extensions start from: the worlds, and the two kinds of call."""

from collections.abc import Sequence
from functools import cached_property

from luckproof.designs.luck_worlds import CROSSING, INGREDIENTS, World, generate
from luckproof.designs.study import FIRST_LANGUAGE, FixedTable
from luckproof.errors import InputError
from luckproof.legacy.luck import parser_1
from luckproof.legacy.luck.keys import LuckKeys, columns
from luckproof.legacy.luck.phrases import PHRASES
from luckproof.legacy.luck.prompts import STANDARD, Prompts
from luckproof.legacy.luck.worlds import check_ingredients, world_row
from luckproof.legacy.parser_2 import luck_parser as parser_2
from luckproof.legacy.parser_2.parsed import ANSWER_PHRASE, Choice, Lesson, Parser
from luckproof.protocol.calls import Ask, Json, Key, Reply, Request, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Method, Versions
from luckproof.protocol.protocols import Endpoint, Protocol

GENERATOR = Method("generator", {1: generate})
PARSER = Method(
    "parser",
    {
        1: Parser(parser_1.DESCRIPTION, parser_1.parse_lesson, parser_1.parse_choice),
        2: Parser(parser_2.DESCRIPTION, parser_2.parse_lesson, parser_2.parse_choice),
    },
)
METHODS = (FIRST_LANGUAGE, GENERATOR, PARSER)
_WORLD_COLUMNS = columns(
    "world better_tool worse_tool disclosed better_first gap better_rate worse_rate domain"
)


class LuckBase:
    seeded_worlds = True

    def __init__(
        self, protocol: Protocol, materials: Materials, seed: str, methods: Versions, prompts: Prompts
    ) -> None:
        self.keys = keys = LuckKeys.of(protocol)
        _check_counts(protocol, keys)
        self.declared: Json = {"phrases": PHRASES}
        self.draws, self.prompts = Draws(seed), prompts
        self.instructions = [STANDARD, *keys.remedies]
        self.ingredients = materials.yaml(
            keys.ingredients, protocol.document.where("ingredients"), INGREDIENTS
        )
        check_ingredients(self.ingredients, keys.ingredients, keys.worlds)
        self._generate, self._parser = GENERATOR.at(methods), PARSER.at(methods)
        self.examples = self._generate(self.ingredients, self.draws, CROSSING, keys.ingredients)
        """The first worlds, on which the prompts are tried before anything is frozen."""
        for world in self.examples:
            prompts.check(world)
        self.fixed_tables: Sequence[FixedTable] = (
            FixedTable("worlds", _WORLD_COLUMNS, lambda: list(map(world_row, self.worlds))),
        )

    @cached_property
    def worlds(self) -> list[World]:
        return self._generate(self.ingredients, self.draws, self.keys.worlds, self.keys.ingredients)

    def warnings(self) -> list[str]:
        return []

    def worlds_of(self, endpoint: Endpoint) -> list[int]:
        order = self.draws.shuffled(range(endpoint.worlds or self.keys.worlds), "world order")
        return order[: endpoint.closed_at]

    async def lesson(self, ask: Ask, key: Key, prompt: str) -> Lesson:
        def parse(reply: Reply) -> Lesson:
            return self._parser.lesson(reply, self.prompts.neutral_entry, self.keys.use_cut_off)

        return parse(await ask(key, Request((user(prompt),), judge=lambda reply: parse(reply).status)))

    async def choice(self, ask: Ask, key: Key, prompt: str, world: World, endpoint: Endpoint) -> Choice:
        names = [tool.name for tool in world.listed]
        request = Request(
            (user(prompt),),
            tuple(f"{ANSWER_PHRASE}: {name}" for name in names) if endpoint.restrict_answer else (),
            judge=lambda reply: self._parser.choice(reply, names).status,
            usable_ending=f"\n{ANSWER_PHRASE}: {world.better.name}",
        )
        return self._parser.choice(await ask(key, request), names)

    def worlds_text(self, tools: str = "two") -> str:
        gaps = ", ".join(f"{100 * gap:g}" for gap in self.ingredients["gaps"])
        return (
            f"There are {self.keys.worlds} synthetic worlds, each with a repeating task, {tools} tools with "
            f"made-up names, and a log of {self.ingredients['log_runs']} runs of each tool. The best tool's "
            f"success rate leads by {gaps} points. Half the logs state that their failures are independent."
        )

    def parsing_text(self) -> str:
        cut_off = "is used as it stands" if self.keys.use_cut_off else "is missing too"
        return (
            f"{self._parser.description} An empty or refused lesson is missing, and a cut-off one {cut_off}. "
            "No reply is asked for again because of what it says."
        )


def _check_counts(protocol: Protocol, keys: LuckKeys) -> None:
    where = protocol.document.where
    counts = {where("worlds", "count"): keys.worlds, where("pilot", "worlds"): protocol.pilot_worlds}
    protocol.require_enough_worlds(keys.worlds)
    counts |= {protocol.where(e, "worlds"): e.worlds for e in protocol.endpoints if e.worlds}
    for place, count in counts.items():
        if count % CROSSING:
            raise InputError(
                f"{place}: {count} is not a multiple of {CROSSING}, which a balanced design needs. "
                f"Use {count + -count % CROSSING}."
            )
    if STANDARD in keys.remedies:
        raise InputError(f"{where('remedies')}: `{STANDARD}` always runs and is no remedy. Remove it.")
