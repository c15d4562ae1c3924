"""Read a design's keys: compile its templates and expressions, and refuse any name that points nowhere."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import StrictUndefined, nodes

from luckproof.designs.reading.readings import Parser
from luckproof.designs.worlds import Factors, Worlds
from luckproof.errors import InputError, KeyPath, Place
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import Protocol
from luckproof.protocol.templates import Expression, Template
from luckproof.protocol.validation import did_you_mean

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_ONE_EXPRESSION = re.compile(r"\s*\{\{(?:(?!\{\{).)*\}\}\s*", re.DOTALL)
_KEPT_NAMES = (
    "endpoint world sample status call for_each only_if "
    "and or not in is if else for true false none True False None loop self"
)


@dataclass(frozen=True)
class Language:
    """One version of what a template, an expression and a stage mean, which decides a record's requests."""

    template: type[Template] = Template
    expression: type[Expression] = Expression
    as_typed: bool = False
    """Whether a number among a factor's levels, and a quoted cell of a CSV, reach a prompt as typed."""
    has_lists: bool = False
    """Whether an answer may be a list. The parser that goes with version 1 reads none."""
    has_units: bool = False
    """Whether an answer may declare its unit. The parsers that go with earlier versions ignore units."""
    minds_empty_cells: bool = False
    """Whether what is computed from an empty cell is missing. Before, the cell was the empty text."""
    goes_on_without_a_call: bool = False
    """Whether `if_missing` carries a conversation past a reply that calls no tool."""
    freezes_code: bool = False
    """Whether the modules of the study folder that a function imports are frozen."""
    keeps_unasked_worlds_apart: bool = False
    """Whether worlds that get no prompt at all stay apart, and are not clustered as having the same one."""
    later_tables: tuple[str, ...] = ()
    """Tables of results that came with this version, so that no stage may take their names."""


def is_a_name(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text))


def require_free_name(name: str, taken: Collection[str], where: str) -> None:
    if not is_a_name(name):
        way_out = "Use up to 40 ASCII letters, digits and `_`, and start with a letter."
        raise InputError(f"`{name}` cannot be a name.", where, way_out)
    if name in taken or name in _KEPT_NAMES.split():
        raise InputError(f"the name `{name}` is taken.", where, "Choose another.")


@dataclass
class Wording:
    """What a design's templates can refer to, and all of them that have been compiled."""

    protocol: Protocol
    materials: Materials
    factors: Factors
    worlds: Worlds
    language: Language
    parser: Parser

    def __post_init__(self) -> None:
        self.keys = Entry(self, self.protocol.keys)
        self.compiled: list[Template] = []
        self.texts: dict[str, Template] = {}
        """Named templates that any stage, and any later one of them, can insert."""
        used = [name for stage in self.keys.get("stages") for name in stage["uses"]]
        later = [name for stage in self.keys.get("stages") for name in _variables_of_a_loop(stage)]
        for name, text in self.keys["texts"].items():
            require_free_name(name, [*self.factors, *used], text.where)
            self.texts[name] = text.template([*used, *later])

    def variables_of(self, templates: Iterable[Template | None]) -> dict[str, Template]:
        """Each variable that they use, also through named texts, with a template that uses it."""
        found: dict[str, Template] = {}
        waiting = list(filter(None, templates))
        while waiting:
            template = waiting.pop()
            for name in template.uses - found.keys():
                found[name] = template
                if name in self.texts:
                    waiting.append(self.texts[name])
        return found

    def add(self, template: Template, options: Factors) -> None:
        """Checks the columns and levels that it names. `options` are the levels of further variables."""
        for column, node in columns_in(template):
            if column in self.worlds.unclear:
                raise self.worlds.unclear[column]
            self.worlds.require_column(column, template.place(node.lineno))
        known = {**self.factors, **options}
        for node, name, other in comparisons(template):
            if name in known and name in template.uses:
                # A misspelt level is simply never equal, which would silently void a manipulation.
                for value in _constants(other):
                    if value not in known[name]:
                        where = template.place(node.lineno)
                        raise InputError(f"`{name}` is never {value!r}.", where, _hint(value, known[name]))
        self.compiled.append(template)


@dataclass(frozen=True)
class Entry:
    """A value of the protocol that knows its place. `entry[key]` and a list's items are entries again.

    `offered` always holds the variables that a template may use there.
    """

    wording: Wording
    value: Any
    """The plain value, or None where the key is absent."""
    path: KeyPath = ()

    def __contains__(self, key: str) -> bool:
        return key in self.value

    def __getitem__(self, key: str) -> "Entry":
        return Entry(self.wording, self.value.get(key), (*self.path, key))

    def __iter__(self) -> Iterator["Entry"]:
        for number, item in enumerate(self.value or ()):
            yield Entry(self.wording, item, (*self.path, number))

    def items(self) -> list[tuple[str, "Entry"]]:
        return [(key, self[key]) for key in self.value or ()]

    def get(self, key: str, default: Any = None) -> Any:
        """The plain value of a key."""
        return self.value.get(key, default)

    @property
    def where(self) -> Place:
        return self.wording.protocol.document.where(*self.path)

    @property
    def as_typed(self) -> Any:
        if not self.wording.language.as_typed:
            return self.value
        return self.wording.protocol.document.as_typed(self.value, *self.path)

    def error(self, cause: str, way_out: str = "") -> InputError:
        return InputError(cause, self.where, way_out)

    def take_name(self, name: str, taken: list[str]) -> None:
        require_free_name(name, taken, self.where)
        taken.append(name)

    def template(self, offered: Iterable[str]) -> Template:
        wording = self.wording
        if isinstance(self.value, dict):
            name, text = self.value["file"], wording.materials.text(self.value["file"], self.where)
        else:
            name = self.where
            text = level(self.value) if isinstance(self.value, bool) else str(self.as_typed)
        template = wording.language.template.of(
            text, name, ["world", *wording.factors, *wording.texts, *offered]
        )
        wording.add(template, {})
        return template

    def expression(self, offered: Iterable[str], options: Factors | None = None) -> Expression:
        """Compiles this entry as an expression. `options` are the values of a measure's variables."""
        language = self.wording.language
        expression = language.expression.of(level(self.value), self.where, offered)
        if language.minds_empty_cells and (options is not None or _compares_with_the_world(expression)):
            expression = OnFilledCells.of(expression.text, expression.name, offered)
        self.wording.add(expression, options or {})
        return expression

    def optional_expression(self, offered: Iterable[str]) -> Expression | None:
        return None if self.value is None else self.expression(offered)

    def expressions(self, offered: Iterable[str]) -> dict[str, Expression]:
        return {name: entry.expression(offered) for name, entry in self.items()}


def _variables_of_a_loop(stage: Json) -> list[str]:
    answers = [name for step in stage.get("steps", ()) for name in step.get("answers", ())]
    variables = [*stage["draws"], *stage["state"], *answers]
    return [*variables, "round"] if "rounds" in stage else variables


def world_column(node: nodes.Node) -> str | None:
    """The column that `world.NAME` or `world["NAME"]` names."""
    if not (isinstance(node, nodes.Getattr | nodes.Getitem) and node.node == nodes.Name("world", "load")):
        return None
    if isinstance(node, nodes.Getattr):
        return node.attr
    return str(node.arg.value) if isinstance(node.arg, nodes.Const) else None


def columns_in(template: Template) -> list[tuple[str, nodes.Node]]:
    """Each column of the worlds that it names, with the node that does so."""
    lookups = template.tree.find_all((nodes.Getattr, nodes.Getitem))
    return [(column, node) for node in lookups if (column := world_column(node)) is not None]


def comparisons(template: Template) -> Iterator[tuple[nodes.Compare, str, nodes.Expr]]:
    """Each test of whether a variable equals something or is in a written list: its name, and that thing."""
    for node in template.tree.find_all(nodes.Compare):
        left, operator, right = node.expr, node.ops[0].op, node.ops[0].expr
        is_equality = operator in ("eq", "ne")
        is_in_a_list = operator in ("in", "notin") and isinstance(right, nodes.List | nodes.Tuple)
        if isinstance(left, nodes.Name) and (is_equality or is_in_a_list):
            yield node, left.name, right
        if isinstance(right, nodes.Name) and is_equality:
            yield node, right.name, left


def _constants(node: nodes.Expr) -> list[Any]:
    items = node.items if isinstance(node, nodes.List | nodes.Tuple) else [node]
    return [item.value for item in items if isinstance(item, nodes.Const)]


def _hint(value: Any, allowed: Sequence[Any]) -> str:
    if level(value) in map(level, allowed):
        return "Take the quotes away." if isinstance(value, str) else "Put quotes around it."
    return did_you_mean(value, map(level, allowed))


class Filling:
    """A value whose texts are templates, at any depth. One that is a whole `{{ }}` keeps its type."""

    def __init__(self, entry: Entry, offered: Sequence[str]) -> None:
        self.given, self.templates = entry.value, list[Template]()
        self._compiled = self._compile(entry, offered)

    def __call__(self, variables: Json) -> Any:
        return filled(self._compiled, variables)

    def _compile(self, entry: Entry, offered: Sequence[str]) -> Any:
        given = entry.value
        if isinstance(given, dict):
            return {key: self._compile(value, offered) for key, value in entry.items()}
        if isinstance(given, list):
            return [self._compile(item, offered) for item in entry]
        if not (isinstance(given, str) and ("{{" in given or "{%" in given)):
            return given
        compile_as = entry.expression if _ONE_EXPRESSION.fullmatch(given) else entry.template
        self.templates.append(compile_as(offered))
        return self.templates[-1]


def filled(compiled: Any, variables: Json) -> Any:
    """A copy in which each template, at any depth, is replaced by what it gives."""
    if isinstance(compiled, dict):
        return {key: filled(value, variables) for key, value in compiled.items()}
    if isinstance(compiled, list):
        return [filled(value, variables) for value in compiled]
    return listed(compiled(variables)) if isinstance(compiled, Template) else compiled


def listed(value: Any) -> Any:
    """The value, with an iterator or a tuple made a list. What `map` yields can be gone through only once."""
    return list(value) if isinstance(value, Iterator | tuple) else value


class EmptyCellError(ArithmeticError):
    """An expression needed an empty cell. Like a division by zero, that leaves a measure no value."""


class _Empty(StrictUndefined):
    __slots__ = ()

    def __init__(self, column: str) -> None:
        super().__init__(f"the cell of `{column}` is empty", exc=EmptyCellError)  # type: ignore[arg-type]


class OnFilledCells(Expression):
    """An expression that fails where it uses an empty cell, unless it asks whether that column is empty."""

    @cached_property
    def _provided_for(self) -> set[str | None]:
        return set(map(world_column, _tested_for_emptiness(self.tree)))

    def _run(self, values: dict[str, Any]) -> Any:
        row = values.get("world", {})
        empty = {name: _Empty(name) for name in row.keys() - self._provided_for if is_empty(row[name])}
        try:
            return super()._run(values | {"world": row | empty} if empty else values)
        except (TypeError, ValueError):  # Some operations, such as `in`, never ask the value itself.
            if column := min(empty.keys() & needed_columns(self), default=None):
                raise EmptyCellError(f"the cell of `{column}` is empty") from None
            raise


def is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def needed_columns(template: Template) -> set[str]:
    """The columns that an expression names, and does not test for being empty."""
    tested = set(map(world_column, _tested_for_emptiness(template.tree)))
    return {column for column, _ in columns_in(template) if column not in tested}


def _compares_with_the_world(expression: Expression) -> bool:
    """Whether it compares the world with a variable: `answer == world.key`, not `world.kind == "hard"`."""
    for node in expression.tree.find_all(nodes.Compare):
        names = {name.name for name in node.find_all(nodes.Name)}
        if "world" in names and len(names) > 1:
            return True
    return False


def _tested_for_emptiness(node: nodes.Node) -> Iterator[nodes.Node]:
    match node:
        case nodes.CondExpr() | nodes.If():
            yield node.test
        case nodes.And() | nodes.Or():
            yield node.left
        case nodes.Not() | nodes.Test() | nodes.Filter(name="default" | "d") if node.node:
            yield node.node
        case nodes.Compare() if nodes.Const("") in (node.expr, node.ops[0].expr):
            yield from (node.expr, node.ops[0].expr)
    for child in node.iter_child_nodes():
        yield from _tested_for_emptiness(child)
