"""Prompt templates and expressions, run in Jinja's sandbox. Values are inserted, never evaluated.

`verify` runs a stranger's templates, so they get no Python and no hang. Every value that a template computes
is charged by its size. What can cost more than the sizes of its operands is charged beforehand, or refused.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from luckproof.errors import InputError, Place
from luckproof.protocol.validation import did_you_mean

MAX_PROMPT_CHARACTERS = 4 * 2**20
MAX_TEMPLATE_CHARACTERS = 2**17
_MAX_LOOP_DEPTH = 2
_RESULTS_KEPT = 256
_FORBIDDEN = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends, nodes.Macro, nodes.Call)
_ASSIGNMENTS = (nodes.Assign, nodes.AssignBlock, nodes.With)

Render = Callable[..., str]


class _RangeAsFilter(NodeTransformer):
    """Turns `range(a, b)`, the one call that is allowed, into a filter, so that it is bounded like one."""

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        is_plain = node.args and not (node.kwargs or node.dyn_args or node.dyn_kwargs)
        if node.node != nodes.Name("range", "load") or not is_plain:
            return node
        return _filtered(node.args[0], "range", *node.args[1:])


class Template:
    """A compiled template. `name` is its file's path, or its `Place` if it is written inside YAML."""

    def __init__(self, text: str, name: str, offered: Iterable[str]) -> None:
        self.name, self.text = name, text
        if len(text) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(f"longer than the limit of {MAX_TEMPLATE_CHARACTERS:,} characters.", name)
        try:
            self.tree = _RangeAsFilter().visit(self._parse(text))
            self._check_constructs(self.tree)
            metered = self._to_run(_RangeAsFilter().visit(self._parse(text)))
            self.uses = frozenset(meta.find_undeclared_variables(metered))
            add_meters(metered)
            self._compiled = SANDBOX.from_string(metered)
            self._compiled.globals = {}  # There are none, and copying Jinja's empty chain of them is slow.
        except TemplateSyntaxError as error:
            raise InputError(f"not a valid template: {error.message}", self.place(error.lineno)) from None
        except (RecursionError, SyntaxError):
            raise InputError("the template is nested too deeply.", name, "Simplify it.") from None
        if unknown := min(self.uses - set(offered), default=None):
            hint = did_you_mean(unknown, offered)
            raise InputError(f"unknown variable `{unknown}`.", self.place_of(unknown), hint)

    @classmethod
    def of(cls, text: str, name: str, offered: Iterable[str]) -> Self:
        """The compiled template. It is compiled once in a process, however often its protocol is read."""
        kind: type = cls
        template: Self = _remembered(kind, text, name, frozenset(offered))
        return template

    def __call__(self, values: Mapping[str, Any]) -> Any:
        used = {name: values[name] for name in self.uses if name in values}
        used[METER] = Meter()
        try:
            return self._run(used)
        except Exception as error:  # A template can raise anything that its operators can.
            raise InputError(f"cannot be filled in: {error}", self.name) from error

    def place(self, line: int) -> str:
        return self.name if isinstance(self.name, Place) else Place(self.name, line)

    def place_of(self, variable: str) -> str:
        lines = (node.lineno for node in self.tree.find_all(nodes.Name) if node.name == variable)
        return self.place(next(lines))

    def _parse(self, text: str) -> nodes.Template:
        return SANDBOX.parse(text)

    def _to_run(self, tree: nodes.Template) -> nodes.Template:
        return tree

    def _run(self, values: dict[str, Any]) -> Any:
        context = self._compiled.new_context(values, shared=True)
        text = "".join(self._compiled.root_render_func(context))
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise ValueError(f"the text is over {MAX_PROMPT_CHARACTERS:,} characters")
        return text.strip()

    def _check_constructs(self, node: nodes.Node, loops: int = 0) -> None:
        loops += isinstance(node, nodes.For)
        if isinstance(node, _FORBIDDEN + _ASSIGNMENTS) or loops > _MAX_LOOP_DEPTH:
            raise InputError(
                f"a prompt may use variables, filters (`x|abs`), `if`, and `for` up to {_MAX_LOOP_DEPTH} "
                "deep; not calls, `set`, macros or other files.",
                self.place(getattr(node, "lineno", 1)),
            )
        for child in node.iter_child_nodes():
            self._check_constructs(child, loops)


class Expression(Template):
    """What may stand between {{ and }}. It gives a value of any type."""

    def __init__(self, text: str, name: str, offered: Iterable[str]) -> None:
        super().__init__(text, name, offered)
        self._results: dict[tuple[int, ...], tuple[list[Any], Any]] = {}

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """The expression's value. It is cached, since most calls of a world pass the very same objects."""
        used = [values.get(name, Undefined) for name in self.uses]
        key = tuple(map(id, used))
        if (known := self._results.get(key)) is None:
            if len(self._results) >= _RESULTS_KEPT:
                self._results.clear()
            known = self._results[key] = used, super().__call__(values)
        return iter(known[1]) if isinstance(known[1], _Items) else known[1]

    def may_hold(self, known: Mapping[str, Any]) -> bool:
        """Whether it can be true, whatever values the other names get."""
        # A name without a value raises an error when it is read, except in a filter or a test.
        if self.uses - known.keys() and self.tree.find((nodes.Filter, nodes.Test)):
            return True
        try:
            return bool(self(known))
        except InputError:
            return True

    @property
    def root(self) -> nodes.Expr:
        root: nodes.Expr = next(self.tree.find_all(nodes.Expr))
        return root

    def _parse(self, text: str) -> nodes.Template:
        text = text.strip()
        parser = Parser(SANDBOX, text[2:-2] if text[:2] + text[-2:] == "{{}}" else text, state="variable")
        expression = parser.parse_expression()
        if not parser.stream.eos:
            raise TemplateSyntaxError(f"unexpected `{parser.stream.current.value}`", 1)
        tree = nodes.Template([nodes.Output([expression], lineno=1)], lineno=1)
        tree.set_environment(SANDBOX)
        return tree

    def _to_run(self, tree: nodes.Template) -> nodes.Template:
        result = nodes.Name("result", "store", lineno=1)
        tree.body = [nodes.Assign(result, next(tree.find_all(nodes.Expr)), lineno=1)]
        tree.set_environment(SANDBOX)
        return tree

    def _run(self, values: dict[str, Any]) -> Any:
        context = self._compiled.new_context(values, shared=True)
        list(self._compiled.root_render_func(context))
        value = context.vars["result"]
        if isinstance(value, Undefined):
            raise ValueError("it has no value here. An `if` needs its `else`, and a name must exist")
        return _Items(value) if isinstance(value, Iterator) else value


class _Items(tuple[Any, ...]):
    """What a filter such as `map` yields, kept so that it can be gone through again."""


@lru_cache(maxsize=512, typed=True)
def _remembered(kind: type, text: str, name: str, offered: frozenset[str]) -> Any:
    return kind(text, name, offered)


def compile_template(text: str, name: str, offered: Iterable[str], required: Iterable[str] = ()) -> Render:
    template = Template.of(text, name, offered)
    if unused := min(set(required) - template.uses, default=None):
        raise InputError(f"the variable `{unused}` is never used.", name, f"Add {{{{ {unused} }}}}.")
    return lambda **values: template(values)


# The sandbox: our own filters, and the bound on work.

MAX_RANGE = 10_000


def _log(value: float) -> float:
    if value <= 0:
        raise ArithmeticError("only a positive number has a logarithm")
    return math.log(value)


def _position(items: Iterable[Any], item: Any) -> int:
    """The item's place in the list, counted from 1 as a rank is."""
    items = list(items)
    if item not in items:
        raise ArithmeticError(f"{item!r:.60} is not in the list")
    return items.index(item) + 1


def _mode(items: Iterable[Any], tied: Any = None) -> Any:
    """The most frequent item. A tie goes to no item, or else their order would decide a vote."""
    counts = Counter(items).most_common(2)
    if counts and (len(counts) == 1 or counts[0][1] > counts[1][1]):
        return counts[0][0]
    if tied is None:
        raise ArithmeticError('no item is the most frequent. Give a tie a value, as in `mode("tie")`')
    return tied


def _shares(logprobs: Iterable[float]) -> list[float]:
    """Probabilities that sum to 1. The highest is taken off first, since a long text's own would be 0."""
    logprobs = list(logprobs)
    highest = max(logprobs)
    weights = [math.exp(logprob - highest) for logprob in logprobs]
    total = sum(weights)
    return [weight / total for weight in weights]


def _range(*ends: int) -> list[int]:
    if len(numbers := range(*ends)) > MAX_RANGE:
        raise ValueError(f"`range` gives at most {MAX_RANGE:,} numbers")
    return list(numbers)


FILTERS: dict[str, Callable[..., Any]] = {
    "log": _log,
    "exp": math.exp,
    "words": lambda text: len(str(text).split()),
    "position": _position,
    "mode": _mode,
    "shares": _shares,
    "range": _range,
}


MAX_WORK = 40_000_000
"""The most work that one rendering may take, in characters. Handling one value counts as `_STEP` of them."""
METER = "work meter"
"""The variable under which each rendering gets its `Meter`. No template can spell it."""
_STEP = 100
_MAX_FACTOR = 10**9
_MAX_DIGITS = 100
# Left out: filters that draw at random, or that can build a huge value from a short template.
_WHOLE_FILTERS = "abs capitalize count d default first float int last length lower round string upper"
_ITEMWISE_FILTERS = "join list map max min reject rejectattr reverse select selectattr sort sum title trim"
_PLAIN = ImmutableSandboxedEnvironment()
_PLAIN.filters |= FILTERS


class Meter:
    work = 0

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise SecurityError("it takes too much work. Shorten its loops and joins")

    def measure(self, value: Any) -> int:
        """Charges for the value and all that it holds, and returns their length."""
        if isinstance(value, str):
            self.charge(_STEP + len(value))
            return len(value)
        self.charge(_STEP)
        if isinstance(value, (list, tuple, dict)):
            return sum(map(self.measure, value.items() if isinstance(value, dict) else value)) + 1
        return 1


@pass_context
def _metered(context: Context, value: Any, steps: int = 0) -> Any:
    meter = context.parent[METER]
    meter.work += steps * _STEP
    meter.measure(value)
    return value


def _bounded(name: str) -> Callable[..., Any]:
    is_itemwise = name in _ITEMWISE_FILTERS.split()

    @pass_context
    def run(context: Context, value: Any, *args: Any, **named: Any) -> Any:
        meter, extra = context.parent[METER], [*args, *named.values()]
        if is_itemwise:
            value = list(value) if isinstance(value, Iterator) else value
            # An argument, such as a separator, is used once for each item. A text's items are its letters.
            each = _STEP + meter.measure(extra) if name != "trim" or extra else 0
            meter.charge(len(value) * each if hasattr(value, "__len__") else 0)
        if name == "round" and any(isinstance(x, int) and abs(x) > _MAX_DIGITS for x in extra):
            raise SecurityError(f"`round` takes at most {_MAX_DIGITS} digits")
        if name == "sum" and any(isinstance(x, list | tuple) for x in extra):
            raise SecurityError("`sum` adds numbers only")
        return _metered(context, _PLAIN.call_filter(name, _metered(context, value), args, named, context))

    return run


def _on_numbers(test: Any) -> Callable[..., bool]:
    """Wraps a test so that it takes only numbers. Its `%` would format a text to any width."""
    return lambda value, *args, **named: test(value + 0, *args, **named)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A column named `items` or `values` is meant, and not the mapping's method.
        return obj[attribute] if type(obj) is dict and attribute in obj else super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        numbers = isinstance(left, int | float) and isinstance(right, int | float)
        if operator == "**" or not numbers:
            raise SecurityError(f"`{operator}` is not allowed on these values")
        if isinstance(left, int) and isinstance(right, int) and max(abs(left), abs(right)) > _MAX_FACTOR:
            left = float(left)  # Whole numbers grow without limit, and floats do not.
        return super().call_binop(context, operator, left, right)


SANDBOX = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False)
SANDBOX.globals.clear()
SANDBOX.filters = {
    name: _bounded(name) for name in (*_WHOLE_FILTERS.split(), *_ITEMWISE_FILTERS.split(), *FILTERS)
}
SANDBOX.filters[METER] = _metered
SANDBOX.tests |= {name: _on_numbers(SANDBOX.tests[name]) for name in ("odd", "even", "divisibleby")}


def add_meters(node: nodes.Node) -> None:
    """Rewrites a parsed template so that its values, and each turn of its loops, are charged."""
    # These only look a name up or pack it, and their result is charged.
    passes_on = isinstance(node, nodes.Getattr | nodes.List | nodes.Tuple | nodes.Pair)

    def metered(child: Any) -> Any:
        if not isinstance(child, nodes.Node):
            return child
        add_meters(child)
        is_free = passes_on and isinstance(child, nodes.Name | nodes.Const)
        if is_free or isinstance(child, nodes.Slice) or not isinstance(child, nodes.Expr):
            return child
        return _filtered(child, METER)

    turn = sum(1 for _ in node.find_all(nodes.Stmt)) + 1 if isinstance(node, nodes.For) else 0
    for field, value in node.iter_fields(exclude=("target", "filter")):
        setattr(node, field, list(map(metered, value)) if isinstance(value, list) else metered(value))
    if isinstance(node, nodes.For):
        node.body.insert(
            0, nodes.ExprStmt(_filtered(nodes.Const(0), METER, nodes.Const(turn)), lineno=node.lineno)
        )
    if isinstance(node, nodes.FilterBlock):
        add_meters(node.filter)


def _filtered(value: nodes.Expr, name: str, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(
        value, name, list(arguments), [], None, None, lineno=value.lineno, environment=SANDBOX
    )
