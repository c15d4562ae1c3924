"""A stage's named random values. Each is a pure function of the seed, the world, the sample and its `per`."""

from collections.abc import Sequence
from typing import Any

from luckproof.designs.wording import Entry, listed
from luckproof.designs.worlds import column_of, is_number
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.draws import Draws

KINDS = ("shuffle", "choice", "sample", "uniform")
MAX_ITEMS = 1000


class Draw:
    def __init__(self, name: str, entry: Entry, offered: Sequence[str]) -> None:
        kinds = [kind for kind in KINDS if kind in entry]
        if len(kinds) != 1:
            raise entry.error("give exactly one of `shuffle`, `choice`, `sample` and `uniform`.")
        if ("count" in entry) != ("sample" in entry):
            raise entry["count"].error("`count` and `sample` go together.", "Give both or neither.")
        self.name, self.kind, self.entry = name, kinds[0], entry[kinds[0]]
        self.count: int | None = entry.get("count")
        self.per: Sequence[str] = entry.get("per")
        given = self.entry.value
        self.expression = self.entry.expression(offered) if isinstance(given, str) else None
        self.items = [] if self.expression else self._listed_items()
        self.text = given if self.expression else f"[{', '.join(map(level, given))}]"
        """The items as the protocol writes them."""
        self.levels = list(dict.fromkeys(self.items)) if self.kind == "choice" else []
        """What a plan's cell can name: the items of a choice, where the protocol lists them."""
        self.uses = {*self.per, *(self.expression.uses if self.expression else ())}

    @property
    def column(self) -> Column:
        description = f"Drawn from the seed: `{self.kind}: {self.text}`."
        if self.kind == "uniform":
            return Column(self.name, "number", description)
        return column_of(self.name, self.levels, description)

    def value(self, variables: Json, draws: Draws, *label: object) -> Any:
        items = self._checked(listed(self.expression(variables))) if self.expression else self.items
        label = ("draw", *label, self.name, *(level(variables[name]) for name in self.per))
        if self.kind == "uniform":
            return items[0] + (items[1] - items[0]) * draws.uniform(*label)
        if self.kind == "choice":
            return draws.choice(items, *label)
        return draws.shuffled(items, *label)[: self.count]

    def _listed_items(self) -> list[Any]:
        for item in self.entry.value:
            if str(item).startswith(("world.", "{{")):
                way_out = (
                    'To compute the items, put quotes around the whole list, as in "[world.a, world.b]".'
                )
                raise self.entry.error(f"`{item}` would be drawn as that very text.", way_out)
        return self._checked([item.as_typed for item in self.entry])

    def _checked(self, items: Any) -> list[Any]:
        error = self.entry.error
        if not (isinstance(items, list) and 0 < len(items) <= MAX_ITEMS):
            raise error(f"it must give a list of 1 to {MAX_ITEMS:,} items, not {items!r:.80}.")
        if self.kind == "uniform" and not (
            len(items) == 2 and all(map(is_number, items)) and items[0] < items[1]
        ):
            raise error(f"give two numbers, the lower first, not {items!r:.80}.")
        if self.count and self.count > len(items):
            raise error(f"{self.count} items cannot be drawn from {len(items)}.", "Lower `count`.")
        return items
