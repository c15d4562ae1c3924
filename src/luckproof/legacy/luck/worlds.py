"""The check of the luck studies' ingredients, and the rows of their table of worlds."""

import itertools
import math

from luckproof.designs.luck_worlds import World, successes_of
from luckproof.errors import InputError
from luckproof.protocol.calls import Json

_CLEAR_Z = 2


def check_ingredients(ingredients: Json, path: str, count: int) -> None:
    runs = ingredients["log_runs"]
    for rate, gap in itertools.product(ingredients["better_rates"], ingredients["gaps"]):
        better, worse = successes_of(runs, rate, gap)
        if worse <= 0 or better >= runs:
            raise InputError(
                f"{path}: better_rates, gaps: with {rate} and {gap} a tool never or always fails."
            )
        spread = math.sqrt((better * (runs - better) + worse * (runs - worse)) / runs)
        # Two more successes keep the better tool ahead after the previous run, however it went.
        if better - worse < max(2, _CLEAR_Z * spread):
            raise InputError(
                f"{path}: gaps: a gap of {gap} below {rate} is not clear from {runs} runs. "
                "Widen the gap or raise `log_runs`."
            )
    if (names := math.prod(map(len, ingredients["name_parts"]))) < 3 * count:
        raise InputError(f"{path}: name_parts: {names:,} names are too few for {count:,} worlds. Add parts.")


def world_row(world: World) -> Json:
    return {
        "world": world.number,
        "better_tool": world.better.name,
        "worse_tool": world.worse.name,
        "disclosed": world.disclosed,
        "better_first": world.better_first,
        "gap": world.gap,
        "better_rate": world.better.rate,
        "worse_rate": world.worse.rate,
        "domain": world.domain,
    }
