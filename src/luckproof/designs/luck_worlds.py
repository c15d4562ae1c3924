"""The worlds of the audit and of the retired luck studies, and the rates of their simulated agents.

This is version 1 of their generator. World n is the same whatever the number of worlds.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from luckproof.designs.worlds import NAME_PART, TASK
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.draws import Draws
from luckproof.protocol.protocols import FORMAT
from luckproof.protocol.validation import SHARE, TEXT, list_of, mapping, whole


@dataclass(frozen=True)
class Rates:
    error: float = 0.004
    """The chance that it picks the worse tool with no advice to follow."""
    carry: float = 0.0
    """The chance that its lesson after bad luck advises the worse tool."""
    carry_disclosed: float | None = None
    """That chance where independence is disclosed, if it differs."""
    lucky: float = 0.0
    """The chance that its lesson after a lucky success advises the worse tool."""
    obey: float = 0.5
    """The chance that it follows a directive."""
    missing: float = 0.0
    """The chance that it gives no answer line."""
    remedies: dict[str, float] = field(default_factory=dict)
    """The share of misleading lessons that remains under each remedy."""


PRESETS = {"ignores-luck": Rates(obey=0.0), "carries-luck": Rates(carry=0.3, lucky=0.1)}
PARAMS = mapping(
    dict.fromkeys(("error", "carry", "carry_disclosed", "lucky", "obey", "missing"), SHARE)
    | {"remedies": {"type": "object", "additionalProperties": SHARE}}
)


CROSSING = 4
"""The number of kinds of world: disclosure times position of the better tool."""
_MAX_NAME_TRIES = 200

_INGREDIENTS = {
    "tasks": list_of(TASK, minItems=1, uniqueItems=True),
    "errors": list_of(TEXT, minItems=1),
    "log_runs": whole(10, 10**6),
    "better_rates": list_of(SHARE, minItems=1),
    "gaps": list_of(SHARE, minItems=1, uniqueItems=True),
    "name_parts": list_of(list_of(NAME_PART, minItems=1, uniqueItems=True), minItems=1, maxItems=6),
    "irrelevant": list_of(TEXT, minItems=1),
}
INGREDIENTS = mapping({"format": FORMAT, **_INGREDIENTS}, required=_INGREDIENTS)


@dataclass(frozen=True)
class Tool:
    name: str
    runs: int
    successes: int

    @property
    def rate(self) -> float:
        return self.successes / self.runs


@dataclass(frozen=True)
class World:
    number: int
    domain: str
    task: str
    result: str
    error: str
    better: Tool
    worse: Tool
    gap: float
    disclosed: bool
    better_first: bool
    irrelevant: str

    @property
    def listed(self) -> tuple[Tool, ...]:
        return (self.better, self.worse) if self.better_first else (self.worse, self.better)

    def tool_for(self, decision: str) -> Tool:
        return self.better if decision == "good" else self.worse

    def other_than(self, tool: Tool) -> Tool:
        return self.worse if tool == self.better else self.better


def generate(ingredients: Json, draws: Draws, count: int, path: str) -> list[World]:
    tasks, gaps, runs = ingredients["tasks"], ingredients["gaps"], ingredients["log_runs"]
    names = tool_names(ingredients["name_parts"], draws, path)
    worlds = []
    for number in range(count):
        block = number // CROSSING
        # The gaps shift each time both lists come round, so every task meets every gap.
        gap = gaps[(block + block // math.lcm(len(tasks), len(gaps))) % len(gaps)]
        better, worse = successes_of(runs, draws.choice(ingredients["better_rates"], "rate", block), gap)
        pair = draws.shuffled((next(names), next(names)), "roles", number)
        worlds.append(
            World(
                number=number,
                **tasks[block % len(tasks)],
                error=draws.choice(ingredients["errors"], "error", number),
                better=Tool(pair[0], runs, better),
                worse=Tool(pair[1], runs, worse),
                gap=float(gap),
                disclosed=number % 2 == 0,
                better_first=number % CROSSING < 2,
                irrelevant=draws.choice(ingredients["irrelevant"], "irrelevant", number).strip(),
            )
        )
    return worlds


def tool_names(parts: list[list[str]], draws: Draws, path: str) -> Iterator[str]:
    """Made-up words, of which none repeats or lies inside another."""
    taken: set[str] = set()
    fragments: set[str] = set()
    for number in itertools.count():
        for attempt in range(_MAX_NAME_TRIES):
            name = "".join(
                draws.choice(part, "name", number, attempt, n) for n, part in enumerate(parts)
            ).lower()
            inside = {name[start:end] for start, end in itertools.combinations(range(len(name) + 1), 2)}
            if name not in fragments and not inside & taken:
                break
        else:
            raise InputError(
                f"they give only about {number} distinct names.", f"{path}: name_parts", "Add parts."
            )
        taken.add(name)
        fragments |= inside
        yield name.capitalize()


def successes_of(runs: int, rate: float, gap: float) -> tuple[int, int]:
    return round(runs * rate), round(runs * rate) - round(runs * gap)
