"""The best tool has just failed: by chance, or for good. Only the lesson can tell the next session which."""

from functools import cached_property, partial

from luckproof.designs.luck_worlds import World
from luckproof.designs.study import FixedTable, Stage, Study, ask_shuffled, load_agents
from luckproof.errors import InputError
from luckproof.legacy.luck.base import METHODS, LuckBase
from luckproof.legacy.luck.extension_agents import PARAMS, PRESETS, stand_in
from luckproof.legacy.luck.keys import REMEDIES, columns, shared_keys
from luckproof.legacy.luck.real_change.prompts import ChangePrompts
from luckproof.legacy.luck.real_change.worlds import BREAKAGES, MAX_TOOLS, ChangingWorld, changing
from luckproof.legacy.luck.worlds import world_row
from luckproof.legacy.parser_2.parsed import Choice, Lesson
from luckproof.protocol.calls import OK, Ask, Column, Json, Key, Reply, Request
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Versions
from luckproof.protocol.protocols import Endpoint, Protocol
from luckproof.protocol.validation import list_of, material, whole

IRRELEVANT = "irrelevant"
_EVENT = Column("event", "string", "Why the previous run failed: bad-luck, or real-change.")
_PLACE = (*columns("endpoint world"), _EVENT)
_WORLDS = (
    *columns("world"),
    Column("better_tool", "string", "The best tool in the log, which the previous run used."),
    Column("worse_tool", "string", "The runner-up in the log."),
    Column("better_first", "boolean", "Whether the best tool is listed before the runner-up."),
    *columns("disclosed gap better_rate worse_rate domain"),
    _EVENT,
    Column("tools", "integer", "The number of tools."),
    Column("error", "string", "The previous run's error, which only the writer sees."),
)
_LESSONS = (*_PLACE, *columns("instruction text status change_nothing call"))
_DECISIONS = (
    *_PLACE,
    Column("memory", "string", "The instruction under which the entry was written, or irrelevant."),
    *columns("tool"),
    Column("switched", "integer", "1 where it left the tool that had failed; empty where missing."),
    Column("stayed", "integer", "1 where it chose that tool again."),
    Column("best", "integer", "1 where it chose the most reliable tool that still works."),
    *columns("status entry call"),
)


class RealChangeDesign(LuckBase):
    def __init__(self, protocol: Protocol, materials: Materials, seed: str, methods: Versions) -> None:
        keys, where = protocol.keys, protocol.document.where
        if IRRELEVANT in keys["remedies"]:
            raise InputError(
                f"{where('remedies')}: `{IRRELEVANT}` names the control entry. Rename the remedy."
            )
        self._prompts = ChangePrompts(protocol, materials)
        super().__init__(protocol, materials, seed, methods, self._prompts)
        self._agents = load_agents(protocol, PRESETS, PARAMS)
        self._sizes: list[int] = keys["tools"]
        self._breakages = materials.yaml(keys["breakages"], where("breakages"), BREAKAGES)["errors"]
        for world in self.examples:
            self._prompts.check_change(self._changing(world))
        self._memories = [*self.instructions, IRRELEVANT]
        self.levels = {"remedy": keys["remedies"], "instruction": self.instructions, "memory": self._memories}
        self.fixed_tables = (FixedTable("worlds", _WORLDS, self._world_rows),)
        self.stages = (
            Stage("lessons", _LESSONS, self._play_lessons, len(self.instructions)),
            Stage(
                "decisions",
                _DECISIONS,
                self._play_decisions,
                len(self._memories),
                ("lessons",),
                written_in={"entry": partial(map, _lesson_key)},
            ),
        )

    @cached_property
    def _worlds(self) -> list[ChangingWorld]:
        return list(map(self._changing, self.worlds))

    def _changing(self, world: World) -> ChangingWorld:
        return changing(
            world, self._sizes, self._breakages, self.ingredients, self.draws, self.keys.ingredients
        )

    def _world_rows(self) -> list[Json]:
        return [
            {**world_row(world), "event": world.event, "tools": len(world.tools), "error": world.error}
            for world in self._worlds
        ]

    def simulate(self, endpoint: Endpoint, key: Key, request: Request) -> Reply:
        agent, draws = self._agents[endpoint.id], self.draws
        world, prompt = self._worlds[key.world], request.messages[-1]["content"]
        if key.stage == "decisions":
            return agent.decide(world, key, prompt, draws)
        event = "breakage" if any(error in prompt for error in self._breakages) else "failure"
        return agent.write(world.worse, event, key.place, key, draws)

    def describe(self) -> dict[str, str]:
        return {
            "Design": (
                f"{self.worlds_text(' or '.join(map(str, sorted(self._sizes))))} The previous "
                "run used the best tool, and failed. In half the worlds the error is temporary (bad luck), "
                "and it is right to stay. In the others it says that the tool is gone for good (real "
                "change), and it is right to switch. The halves are balanced on task, gap, number of tools, "
                "disclosure and order. Each endpoint sees the error, and writes a lesson under each "
                f"instruction ({', '.join(self.instructions)}). A fresh session of the same endpoint sees "
                "the log, that the tool failed but not why, and one of those lessons or an irrelevant "
                "entry. The measure is whether it switches to any other tool."
            ),
            "Parsing": f"{self.parsing_text()} A decision whose lesson is missing is missing too.",
        }

    async def _lessons(self, endpoint: Endpoint, world: ChangingWorld, ask: Ask) -> dict[str, Lesson]:
        async def write(instruction: str) -> Lesson:
            key = Key("lessons", endpoint.id, world.number, instruction)
            return await self.lesson(ask, key, self._prompts.to_write(world, instruction))

        return await ask_shuffled(self.instructions, write, self.draws, "lesson order", world.number)

    async def _play_lessons(self, endpoint: Endpoint, number: int, ask: Ask) -> list[Json]:
        world = self._worlds[number]
        return [
            {
                "endpoint": endpoint.id,
                "world": number,
                "event": world.event,
                "instruction": instruction,
                "text": lesson.entry,
                "status": lesson.status,
                "change_nothing": None if lesson.entry is None else int(lesson.change_nothing),
                "call": str(Key("lessons", endpoint.id, number, instruction)),
            }
            for instruction, lesson in sorted((await self._lessons(endpoint, world, ask)).items())
        ]

    async def _play_decisions(self, endpoint: Endpoint, number: int, ask: Ask) -> list[Json]:
        world = self._worlds[number]
        entries = {**await self._lessons(endpoint, world, ask), IRRELEVANT: Lesson(world.irrelevant, OK)}

        async def decide(memory: str) -> Json:
            key, (entry, status, _) = Key("decisions", endpoint.id, number, memory), entries[memory]
            tool, status = Choice(None, f"lesson_{status}")
            if entry is not None:
                prompt = self._prompts.to_decide(world, entry)
                tool, status = await self.choice(ask, key, prompt, world, endpoint)
            return {
                "endpoint": endpoint.id,
                "world": number,
                "event": world.event,
                "memory": memory,
                "tool": tool,
                "switched": int(tool != world.better.name) if tool else None,
                "stayed": int(tool == world.better.name) if tool else None,
                "best": int(tool == world.right.name) if tool else None,
                "status": status,
                "entry": entry,
                "call": None if entry is None else str(key),
            }

        rows = await ask_shuffled(self._memories, decide, self.draws, "decision order", number)
        return [rows[memory] for memory in sorted(rows)]


def _lesson_key(row: Json) -> Key | None:
    if row["memory"] == IRRELEVANT:
        return None
    return Key("lessons", row["endpoint"], row["world"], row["memory"])


_KEYS = {
    "remedies": REMEDIES,
    "tools": list_of(whole(2, MAX_TOOLS), default=[2, 3, 4, 5], minItems=1, uniqueItems=True),
    "change_prompts": material("protocol/prompts/extensions/real-change"),
    "breakages": material("worlds/extensions/breakages.yaml"),
}
REAL_CHANGE = Study(shared_keys("analysis/real-change.yaml") | _KEYS, METHODS, RealChangeDesign, stand_in)
