"""What every part of a plan is read with: its blocks, their places in the file, and checks of names."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from luckproof.analysis.plan.terms import Contrast, Measure
from luckproof.errors import InputError, KeyPath, Place
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.validation import did_you_mean
from luckproof.protocol.yaml_text import Document

if TYPE_CHECKING:
    from luckproof.analysis.estimator import Estimator

Tables = Mapping[str, Sequence[Column]]
Lists = Mapping[str, Sequence[str | float]]
"""The study's lists, which `for_each`, `only_if` and `$NAME` name."""

_LIST_NAME = re.compile(r"\$[a-z_]+")


def fitted_to(document: Document, lists: Lists) -> Document:
    """The document with the study's list for each `$NAME`, and without the named blocks that do not apply.

    Entries of lists stay for the reader to skip, so that an error names the right position.
    """

    def fitted(value: Any, *path: str | int) -> Any:
        if isinstance(value, dict):
            kept = [key for key, item in value.items() if _applies(item, lists, document, *path, key)]
            return {key: fitted(value[key], *path, key) for key in kept}
        if isinstance(value, list):
            return [fitted(item, *path, position) for position, item in enumerate(value)]
        if isinstance(value, str) and _LIST_NAME.fullmatch(value):
            return list(_list(value[1:], lists, document.where(*path)))
        return value

    return replace(document, data=fitted(document.data))


def _applies(entry: Any, lists: Lists, document: Document, *path: str | int) -> bool:
    """Whether an entry applies: none of the lists that its `only_if` names is empty."""
    if not isinstance(entry, dict) or not isinstance(entry.get("only_if"), list | str):
        return True
    named = [_list(str(name), lists, document.where(*path, "only_if")) for name in as_list(entry["only_if"])]
    return all(named)


def _filled(value: Any, placeholder: str, text: str) -> Any:
    if isinstance(value, dict):
        return {_filled(k, placeholder, text): _filled(item, placeholder, text) for k, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, placeholder, text) for item in value]
    return value.replace(placeholder, text) if isinstance(value, str) else value


def _list(name: str, lists: Lists, where: Place) -> Sequence[str | float]:
    if name not in lists:
        raise InputError(f"`{name}` is not a list of this study.", where, did_you_mean(name, lists))
    return lists[name]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def require_level(factor: str, value: str, known: Sequence[str], where: Place) -> None:
    if value not in known:
        raise InputError(f"`{value}` is no {factor}.", where, did_you_mean(value, set(known)))


class Block(dict[str, Any]):
    """One mapping of a plan, which knows its place in the file. Its checks blame the `keys` within it."""

    def __init__(self, data: Json, document: Document, lists: Lists, path: KeyPath = ()) -> None:
        super().__init__(data)
        self.document, self.lists, self.path = document, lists, path

    def _inner(self, data: Json, *keys: str | int) -> "Block":
        return Block(data, self.document, self.lists, (*self.path, *keys))

    def at(self, key: str) -> "Block":
        """The mapping under a key. It is empty where the plan has none."""
        return self._inner(self.get(key) or {}, key)

    def entries(self, key: str) -> list["Block"]:
        """The mappings in the list under a key, as they are written."""
        return [self._inner(entry, key, position) for position, entry in enumerate(self[key])]

    def each(self, key: str) -> Iterator["Block"]:
        """The mappings in the list under a key, as `only_if` and `for_each` leave them."""
        for entry in self.entries(key):
            yield from entry.repeats()

    def repeats(self) -> Iterator["Block"]:
        """Yields this block for each level of its `for_each`, unless its `only_if` does not hold."""
        if not _applies(self, self.lists, self.document, *self.path):
            return
        rest = {key: value for key, value in self.items() if key not in ("only_if", "for_each")}
        if "for_each" not in self:
            yield self._inner(rest)
            return
        name = str(self["for_each"])
        self.known(name, self.lists, "something to range over", "for_each")
        for value in self.lists[name]:
            yield self._inner(_filled(rest, f"{{{name}}}", level(value)))

    def where(self, *keys: str | int) -> Place:
        return self.document.where(*self.path, *keys)

    def refuse(self, cause: str, way_out: str, *keys: str | int) -> InputError:
        return InputError(cause, self.where(*keys), way_out)

    def known(self, name: str, options: Collection[str], what: str, *keys: str | int) -> None:
        if name not in options:
            raise self.refuse(f"`{name}` is not {what}.", did_you_mean(name, options), *keys)

    def choice(self, key: str, options: Collection[str], what: str) -> str:
        """The name under a key, which must be one of the options."""
        self.known(self[key], options, what, key)
        return str(self[key])

    def levels(self, known: Mapping[str, Sequence[str]], what: str) -> dict[str, tuple[str, ...]]:
        """The levels that this block gives for each factor. All must be known."""
        found = {}
        for factor, given in self.items():
            self.known(factor, known, what, factor)
            found[factor] = tuple(dict.fromkeys(map(level, as_list(given))))
            for value in found[factor]:
                require_level(factor, value, known[factor], self.where(factor))
        return found

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self:
                raise self.refuse("missing.", "Add it.", key)

    def require_new(self, name: str, taken: Collection[str]) -> None:
        if "{" in name or "}" in name:
            raise self.refuse(f"`{name}` holds a placeholder.", "Add the `for_each` that fills it.", "name")
        if name in taken or name.startswith("missing:"):
            way_out = "Choose another, or put the `for_each` level in it."
            raise self.refuse(f"`{name}` is taken.", way_out, "name")


@dataclass
class PlanReader:
    """A plan's text, what it is held against, and what has been read of it so far."""

    data: Block
    tables: Tables
    declared: Json
    """What the design itself says of its endpoints, tables and measures."""
    estimator: "Estimator"
    all_measures: Sequence[str]
    """Every measure's name, even if `only_if` left it out. A contrast means the first by default."""
    measures: dict[str, Measure] = field(default_factory=dict)
    contrasts: dict[str, Contrast] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    faults: list[InputError] = field(default_factory=list)

    @property
    def judged(self) -> list[str]:
        return [name for name, contrast in self.contrasts.items() if contrast.is_judged]

    @property
    def cell_names(self) -> set[str]:
        return {measure.cell_name(cell) for measure in self.measures.values() for cell in measure.cells}

    @property
    def world_columns(self) -> list[str]:
        return [column.name for column in self.tables.get(self.data.get("subgroups", ""), ())]

    def warn(self, message: str, where: Place) -> None:
        self.warnings.append(f"{where}: {message}")

    def bar_empty_draws(self, measure: Measure, levels: Iterable[tuple[str, str]], entry: Block) -> None:
        """Notes a fault if a drawn level is the empty text. A table stores that as no value at all."""
        for draw in dict.fromkeys(name for name, at in levels if name in measure.drawn and not at):
            way_out = "Draw a name such as `none`, and let a template choose the text by it."
            self.faults.append(entry.refuse(f"the empty level of `{draw}` can have no estimate.", way_out))

    def column(self, table: str, name: str, where: Place) -> Column:
        columns = {column.name: column for column in self.tables[table]}
        if name not in columns:
            cause = f"`{name}` is not a column of the table `{table}`."
            raise InputError(cause, where, did_you_mean(name, columns))
        return columns[name]

    def require_world_column(self, measure: Measure, name: str, where: Place) -> None:
        if "subgroups" not in self.data:
            raise InputError("needs a table of worlds.", where, "Name it under `subgroups`, at the top.")
        table = self.data.choice("subgroups", self.tables, "a table of this study")
        self.column(table, measure.unit, self.data.where("subgroups"))
        self.column(table, name, where)
