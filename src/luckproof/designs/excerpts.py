"""Which rows, columns and nested fields of a table a design uses. Only those go into its record."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from jinja2 import nodes

from luckproof.designs.design import FactorialDesign
from luckproof.designs.design_schema import MAX_CELLS
from luckproof.designs.script import Script
from luckproof.designs.study import Design
from luckproof.designs.wording import world_column
from luckproof.designs.worlds import rows_taken
from luckproof.errors import InputError
from luckproof.protocol.materials import Materials
from luckproof.protocol.templates import Template
from luckproof.protocol.world_rows import EACH, Excerpt

Fields = list[tuple[str, ...]]
Names = Mapping[str, Fields]
"""For `world` and each loop's variable: the fields that it can stand for."""
_ONLY_THERE = (EACH, "")
"""The end of a field whose list is only counted or gone through, which shows none of its items' fields."""


def freeze_excerpts(design: Design, columns_in_plan: Collection[str], materials: Materials) -> None:
    """Freezes the part in use of each table. A design built from now on reads that, as its record will."""
    for path in materials.tables:
        excerpt_in_use(design, columns_in_plan).freeze(materials, path)


def excerpt_in_use(design: Design, columns_in_plan: Collection[str]) -> Excerpt:
    assert isinstance(design, FactorialDesign)
    script, keys = design.script, design.script.protocol.keys["worlds"]
    named = [*columns_in_plan, *keys.get("keep", ()), script.worlds.cluster]
    fields: Fields = [(name,) for name in named if name in script.worlds.row(0)]
    for template in script.templates:
        fields += _Reading(script, template).fields_in(template.tree, {"world": [()]})
    return Excerpt(rows_taken(script.protocol), sorted(set(fields)), keys["as_text"])


class _Reading:
    """What one template can read of a world, whatever the replies are."""

    def __init__(self, script: Script, template: Template) -> None:
        self._script, self._template = script, template
        set_later = {name for stage in script.stages for name in stage.state}
        set_later |= {node.name for node in template.tree.find_all(nodes.Name) if node.ctx == "store"}
        self._factors = {name: levels for name, levels in script.factors.items() if name not in set_later}

    def fields_in(self, node: nodes.Node, names: Names) -> Fields:
        """The fields that the node reads. A value that is used in a way not known here is read whole."""
        read: Fields = []
        if isinstance(node, nodes.For):
            return self._in_loop(node, names)
        if isinstance(node, nodes.Filter) and node.name in ("length", "count") and node.node:
            return [(*field, *_ONLY_THERE) for field in self._meant(node.node, names, read)] + read
        return self._meant(node, names, read) + read

    def _in_loop(self, loop: nodes.For, names: Names) -> Fields:
        read: Fields = []
        lists = self._meant(loop.iter, names, read)
        sees_neighbours = any(node.attr in ("previtem", "nextitem") for node in loop.find_all(nodes.Getattr))
        inner = dict(names)
        if isinstance(loop.target, nodes.Name) and not sees_neighbours:
            inner[loop.target.name] = [(*field, EACH) for field in lists]
            lists = [(*field, *_ONLY_THERE) for field in lists]
        for node in filter(None, [loop.test, *loop.body]):
            read += self.fields_in(node, inner)
        return lists + read + [field for node in loop.else_ for field in self.fields_in(node, names)]

    def _meant(self, node: nodes.Node, names: Names, read: Fields) -> Fields:
        """The fields that the node stands for. Those that it uses on the way are added to `read`."""
        if isinstance(node, nodes.Name):
            return names.get(node.name, []) if node.ctx == "load" else []
        if isinstance(node, nodes.Getattr):
            return [(*field, node.attr) for field in self._meant(node.node, names, read)]
        if isinstance(node, nodes.Getitem):
            read += self.fields_in(node.arg, names)
            fields = self._meant(node.node, names, read)
            if isinstance(node.arg, nodes.Slice):
                return fields
            return [(*field, key) for field in fields for key in self._keys(field, node.arg)]
        if isinstance(node, nodes.Filter) and node.node and (attribute := _mapped_attribute(node)):
            read += [(*field, EACH, attribute) for field in self._meant(node.node, names, read)]
            return []
        for child in node.iter_child_nodes():
            read += self.fields_in(child, names)
        return []

    def _keys(self, field: tuple[str, ...], key: nodes.Expr) -> list[str]:
        if (values := self._values(key)) is not None:
            texts = [value for value in values if isinstance(value, str)]
            # A number picks an item of a list. It never names a column.
            return [EACH] if field and len(texts) < len(values) else texts
        if field:
            return [EACH]
        if kept := self._script.protocol.keys["worlds"].get("keep"):
            return list(kept)
        raise InputError(
            "which column `world[...]` reads is known only during the run, and a record holds only the "
            "columns in use.",
            self._template.place(key.lineno),
            "List those that it can read, as in `worlds: {keep: [a, b]}`.",
        )

    def _values(self, node: nodes.Node | None) -> Sequence[Any] | None:
        """All that an expression can give, or None where that cannot be told."""
        if isinstance(node, nodes.Const):
            return [node.value]
        if isinstance(node, nodes.Name):
            return self._factors.get(node.name)
        if node and (column := world_column(node)):
            cells = self._script.worlds.values_of(column)
            return list(dict.fromkeys(cell for cell in cells if not isinstance(cell, list | dict)))
        if isinstance(node, nodes.CondExpr):
            first, second = self._values(node.expr1), self._values(node.expr2)
            return None if first is None or second is None else [*first, *second]
        if isinstance(node, nodes.Concat) and not any(map(world_column, node.nodes)):
            parts = [values for values in map(self._values, node.nodes) if values is not None]
            if len(parts) == len(node.nodes) and math.prod(map(len, parts)) <= MAX_CELLS:
                return ["".join(map(str, one)) for one in itertools.product(*parts)]
        return None


def _mapped_attribute(node: nodes.Filter) -> str | None:
    """The NAME in `map(attribute="NAME")`."""
    if node.name != "map" or [keyword.key for keyword in node.kwargs] != ["attribute"]:
        return None
    value = node.kwargs[0].value
    return str(value.value) if isinstance(value, nodes.Const) and str(value.value).isidentifier() else None
