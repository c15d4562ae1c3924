"""A declared design's worlds: rows of a file or generated ones, and the factors dealt out between them."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache, partial
from typing import Any

from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.csv_rows import Unclear
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials, checked_path
from luckproof.protocol.protocols import FORMAT, Protocol
from luckproof.protocol.text import LongText
from luckproof.protocol.validation import TEXT, list_of, mapping, require_known
from luckproof.protocol.world_rows import read_frozen_whole, read_rows

DEFAULTS: Json = {
    "count": 256,
    "ingredients": "worlds/two-tools.yaml",
    "better_rate": [0.80, 0.93],
    "worse_rate": [0.50, 0.70],
    "least_gap": 0.15,
    "runs": [180, 365],
}
NAME_PART = {"type": "string", "pattern": r"^[A-Za-z]{1,8}\Z", "fix": "use 1 to 8 ASCII letters"}
TASK = mapping(dict.fromkeys(("domain", "task", "result"), TEXT), required=["domain", "task", "result"])
_LISTS = {
    "tasks": list_of(TASK, minItems=1, uniqueItems=True),
    "errors": list_of(TEXT, minItems=1),
    "facts": list_of(TEXT, minItems=1),
    "name_parts": list_of(list_of(NAME_PART, minItems=2, uniqueItems=True), minItems=1, maxItems=6),
}
INGREDIENTS = mapping({"format": FORMAT, **_LISTS}, required=_LISTS)
_BLOCK = 4
"""How many worlds in a row share a task. The better tool is listed first in the first two."""
_MOST_ALIKE = 0.3
_TRIES = 2000
_MOST_TRIAL_WORLDS = 16
_LARGEST_INTEGER = 2**53
_TYPES = {"number": float, "integer": int, "boolean": bool}

Factors = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class TwoTools:
    """The generator behind `generate: two-tools`. Called with a world's number, it gives that row."""

    ingredients: Json
    keys: Json
    """The protocol's `worlds`, with the defaults."""
    draws: Draws
    where: str

    def __call__(self, number: int) -> Json:
        tasks, better_first = self.ingredients["tasks"], number % _BLOCK < _BLOCK // 2
        better, worse = map(_tool, self._names(number), self._logs(number))
        return {
            **tasks[number // _BLOCK % len(tasks)],
            "error": self.draws.choice(self.ingredients["errors"], "error", number),
            "fact": self.draws.choice(self.ingredients["facts"], "fact", number),
            "better": better["name"],
            "worse": worse["name"],
            "better_rate": better["successes"] / better["runs"],
            "worse_rate": worse["successes"] / worse["runs"],
            "better_first": better_first,
            "tools": [better, worse] if better_first else [worse, better],
        }

    def _names(self, number: int) -> list[str]:
        """Made-up words that start and end differently, and share few letters in a row."""
        for attempt in range(_TRIES):
            first, second = (
                "".join(
                    self.draws.choice(part, "name", number, attempt, tool, position)
                    for position, part in enumerate(self.ingredients["name_parts"])
                ).lower()
                for tool in range(2)
            )
            alike = max(SequenceMatcher(None, *pair).ratio() for pair in ((first, second), (second, first)))
            if first[0] != second[0] and first[-1] != second[-1] and alike <= _MOST_ALIKE:
                return [first.capitalize(), second.capitalize()]
        raise InputError(
            "the ingredients' `name_parts` give only names that look alike.", self.where, "Add parts."
        )

    def _logs(self, number: int) -> list[tuple[int, int]]:
        """Each tool's successes and runs. The rates in the log are what must lie within the ranges."""
        ranges = self.keys["better_rate"], self.keys["worse_rate"]
        numbers_of_runs = range(min(self.keys["runs"]), max(self.keys["runs"]) + 1)
        for attempt in range(_TRIES):
            logs = []
            for tool, (least, most) in enumerate(ranges):
                runs = self.draws.choice(numbers_of_runs, "runs", number, attempt, tool)
                rate = least + (most - least) * self.draws.uniform("rate", number, attempt, tool)
                logs.append((round(rate * runs), runs))
            rates = [successes / runs for successes, runs in logs]
            within = all(min(ends) <= rate <= max(ends) for rate, ends in zip(rates, ranges, strict=True))
            if within and rates[0] > rates[1] and rates[0] - rates[1] >= self.keys["least_gap"]:
                return logs
        cause = "hardly any two logs fit `better_rate`, `worse_rate`, `least_gap` and `runs`."
        raise InputError(cause, self.where, "Widen the ranges, or lower the gap.")


def _tool(name: str, log: tuple[int, int]) -> Json:
    successes, runs = log
    counts = {"runs": runs, "successes": successes, "failures": runs - successes}
    return {"name": name, **counts, "percent": f"{100 * successes / runs:.1f}"}


class Worlds:
    def __init__(
        self,
        protocol: Protocol,
        materials: Materials,
        draws: Draws,
        factors: Factors,
        as_typed: bool,
        freezes_whole: bool = False,
    ) -> None:
        keys, where = protocol.keys["worlds"], partial(protocol.document.where, "worlds")
        self._draws = draws
        self.unclear: Unclear = {}
        self.source: str | None = keys.get("from")
        if ("generate" in keys) == bool(self.source):
            raise InputError("give either `from: worlds/FILE.csv` or `generate: two-tools`.", where())
        self.are_the_users = bool(self.source and not materials.is_given(self.source))
        """Whether the rows are the user's table. One given in memory, as in an audit, is not."""
        self.row: Callable[[int], Json]
        if self.source:
            if stray := min(keys.keys() & DEFAULTS.keys() - {"count"}, default=None):
                raise InputError("goes only with `generate`.", where(stray), "Remove it.")
            named_by = where("from")
            path = checked_path(self.source, named_by)
            if freezes_whole or materials.is_given(path):
                rows = read_frozen_whole(materials, path, named_by, keys["as_text"], as_typed)
            else:
                rows = read_rows(materials, path, named_by, keys["as_text"], self.unclear)
            if keys.get("count", 0) > len(rows) and (rows_taken(protocol) or 0) > len(rows):
                raise InputError(f"{self.source} has only {len(rows):,} rows.", where("count"))
            if protocol.is_piloted and not freezes_whole:  # Generator 1 gave a pilot the first rows.
                rows = _spread_first(rows[: keys.get("count")], protocol.pilot_worlds, draws)
            self._typical = rows[: keys.get("count")]
            self.count, self.row = len(self._typical), rows.__getitem__
        else:
            self.settings = keys = DEFAULTS | keys
            ingredients = materials.yaml(keys["ingredients"], where("ingredients"), INGREDIENTS)
            generate = TwoTools(ingredients, keys, draws, where())
            self.count, self.row = keys["count"], lru_cache(1024)(generate)
            self._typical = [self.row(0)]
        protocol.require_enough_worlds(self.count)
        for name in keys["deal"]:
            require_known(name, factors, f"`{name}` is no factor.", where("deal"))
        self.dealt: Factors = {name: factors[name] for name in keys["deal"]}
        if (hands := math.prod(map(len, self.dealt.values()))) > self.count:
            raise InputError(
                f"{hands:,} combinations cannot be dealt to {self.count:,} worlds.", where("deal")
            )
        self.hands = combinations(self.dealt)
        self.columns = [
            column_of(name, self.values_of(name), f"The world's `{name}`.") for name in self.row(0)
        ]
        if taken := min({"world", *self.dealt} & self.row(0).keys(), default=None):
            cause = (
                f"`{taken}` is a column of the worlds, and also names the world's number or a dealt factor."
            )
            raise InputError(cause, where(), "Rename one.")
        self.are_drawn: bool = keys.get("drawn", False)
        self.cluster: str | None = keys.get("cluster")
        if self.cluster:
            self.require_column(self.cluster, where("cluster"))
        for name in keys.get("keep", ()):
            self.require_column(name, where("keep"))

    def require_column(self, name: str, where: str) -> None:
        require_known(name, self.row(0), f"the worlds have no column `{name}`.", where)

    def hand(self, number: int) -> Json:
        """The dealt factors' levels. Each run of worlds gets every combination once, in a seeded order."""
        if not self.dealt:
            return {}
        block, position = divmod(number, len(self.hands))
        return self._draws.shuffled(self.hands, "deal", block)[position]

    def for_trial(self) -> list[int]:
        """A world for each pattern of empty cells and types, since those are what breaks a template."""
        patterns: dict[tuple[str, ...], int] = {}
        for number, row in enumerate(self._typical):
            patterns.setdefault(tuple("" if v == "" else type(v).__name__ for v in row.values()), number)
        return list(patterns.values())[:_MOST_TRIAL_WORLDS]

    def values_of(self, name: str) -> list[Any]:
        return [row[name] for row in self._typical]

    def value_at(self, name: str, at: str) -> Any:
        """The value of a dealt factor or a column that a plan writes as this level."""
        values = self.dealt.get(name) or (self.row(number)[name] for number in range(self.count))
        return next((value for value in values if level(value) == at), at)

    def table_columns(self) -> list[Column]:
        meaning = "A factor dealt out between worlds."
        dealt = [column_of(name, levels, meaning) for name, levels in self.dealt.items()]
        return [Column("world", "integer", "The world's number, from 0."), *self.columns, *dealt]

    def table_rows(self) -> list[Json]:
        columns = self.table_columns()
        rows = ({"world": number, **self.row(number), **self.hand(number)} for number in range(self.count))
        return [{column.name: stored(row[column.name], column) for column in columns} for row in rows]


def _spread_first(rows: list[Json], count: int, draws: Draws) -> list[Json]:
    """The rows, with one from each of `count` equal parts first. A file is often sorted by some group."""
    if len(rows) <= count:
        return rows
    parts = itertools.pairwise(len(rows) * part // count for part in range(count + 1))
    picked = [draws.choice(range(start, end), "pilot row", start) for start, end in parts]
    order = dict.fromkeys([*draws.shuffled(picked, "pilot rows"), *range(len(rows))])
    return [rows[number] for number in order]


def rows_taken(protocol: Protocol) -> int | None:
    """The most worlds that an endpoint takes, as the protocol was written. None is all that there are."""
    count, panel = protocol.keys["worlds"].get("count"), protocol.keys["endpoints"]
    taken = [entry.get("worlds", count) for entry in panel if "worlds" in entry or not entry["only_judges"]]
    return None if None in taken else max(2, *taken)


def combinations(factors: Factors) -> list[Json]:
    return [dict(zip(factors, levels, strict=True)) for levels in itertools.product(*factors.values())]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def column_of(name: str, values: Iterable[Any], description: str) -> Column:
    filled = [value for value in values if value != ""]
    if filled and all(isinstance(value, bool) for value in filled):
        return Column(name, "boolean", description)
    if filled and all(is_number(value) and abs(value) < _LARGEST_INTEGER for value in filled):
        are_whole = all(isinstance(value, int) for value in filled)
        return Column(name, "integer" if are_whole else "number", description)
    return Column(name, "string", description)


def stored(value: Any, column: Column) -> Any:
    """The value as its column holds it."""
    if type(value) is LongText:
        return value
    if value is None or value == "":
        return None
    if column.type == "string":
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else level(value)
    return _TYPES[column.type](value)
