"""Read a plan's `models`. A formula is split at its signs and its names are looked up: it is never run."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence

from luckproof.analysis.plan.plan_reader import Block, PlanReader
from luckproof.analysis.plan.terms import LOGISTIC, Cell, Measure, Model, Term
from luckproof.analysis.plan.weights import MAX_CELLS
from luckproof.protocol.assumed import level

_MOST_COEFFICIENTS = 128
_FORMULA = re.compile(r"[^~]+~[\w\s+*:-]+")
_TOO_LARGE = "this model is too large.", "Use `+` for some `*`, or keep to fewer levels with `where`."


def read_models(reader: PlanReader) -> tuple[Model, ...]:
    plan, found = reader.data, dict[str, Model]()
    if plan["models"] and "coefficients" in reader.tables:
        raise plan.refuse("their table and a stage are both `coefficients`.", "Rename the stage.", "models")
    for entry in plan.each("models"):
        entry.require_new(entry["name"], found)
        if not _FORMULA.fullmatch(entry["formula"]):
            way_out = "Write it like `worse ~ outcome * memory`."
            raise entry.refuse("a formula has only names, `+`, `*` and `:`.", way_out, "formula")
        name, right = map(str.strip, entry["formula"].split("~"))
        entry.known(name, reader.all_measures, "a measure", "formula")
        if measure := reader.measures.get(name):
            is_corrected = plan.at("validate").get("measure") == name
            if entry["family"] == LOGISTIC and (is_corrected or not measure.is_rate):
                cause = f"log odds need values from 0 to 1, and `{name}` can have others."
                raise entry.refuse(cause, "Use `linear`.", "family")
            model = found[entry["name"]] = _model(entry, measure, right)
            reader.bar_empty_draws(measure, [(f, at) for f in model.levels for at in model.levels[f]], entry)
    return tuple(found.values())


def _model(entry: Block, measure: Measure, right: str) -> Model:
    factors = list(dict.fromkeys(name.strip() for name in re.split(r"[+*:]", right)))
    if "" in factors:
        raise entry.refuse("a sign has no name beside it.", "Add one, or remove the sign.", "formula")
    for factor in factors:
        entry.known(factor, measure.levels, f"a factor of `{measure.name}`", "formula")
    levels = {factor: measure.levels[factor] for factor in factors}
    levels |= {factor: (level(at),) for factor, at in measure.assume.items() if factor not in factors}
    levels |= entry.at("where").levels(measure.levels, f"a factor of `{measure.name}`")
    for factor in factors:
        if len(levels[factor]) < 2:
            raise entry.refuse(f"`{factor}` has one level here.", "Take it out of the formula.")
    crossed = [(at, levels[factor]) for at, factor in enumerate(measure.factors) if factor in levels]
    cells = tuple(cell for cell in measure.cells if all(cell[at] in kept for at, kept in crossed))
    if not cells:
        raise entry.refuse("the design runs no such cell.", "Name other levels.", "where")
    kinds = math.prod(len(levels[factor]) for factor in measure.uncrossed if factor in levels)
    if kinds > MAX_CELLS or kinds * len(cells) > 10 * MAX_CELLS:
        raise entry.refuse(*_TOO_LARGE)
    terms = _coefficients(entry, _products(entry, right, factors), levels)
    _require_like_mixes(entry, measure, cells, factors)
    formula = " ".join(entry["formula"].split())
    return Model(entry["name"], formula, entry["family"], measure.name, levels, cells, terms)


def _products(entry: Block, right: str, factors: Sequence[str]) -> list[list[str]]:
    """The factors of each main effect and interaction, in R's order. `a * b` is `a + b + a:b`."""
    found: dict[frozenset[str], None] = {}
    for summand in right.split("+"):
        products = [frozenset[str]()]
        for part in summand.split("*"):
            names = frozenset(map(str.strip, part.split(":")))
            products = list(dict.fromkeys([*products, *(product | names for product in products)]))
            if len(products) > _MOST_COEFFICIENTS:
                raise entry.refuse(*_TOO_LARGE, "formula")
        found |= dict.fromkeys(products[1:])
    return [[factor for factor in factors if factor in product] for product in sorted(found, key=len)]


def _coefficients(
    entry: Block, products: Sequence[Sequence[str]], levels: Mapping[str, Sequence[str]]
) -> tuple[Term, ...]:
    """The model's terms. As in R, a factor leaves out its first level where an earlier term stands for it."""
    terms: list[Term] = [()]
    for position, product in enumerate(products):
        earlier = [set(), *map(set, products[:position])]
        omits = [any(set(product) - {factor} <= other for other in earlier) for factor in product]
        if not any(omits):
            way_out = f"Write `{' * '.join(product)}`."
            raise entry.refuse(f"`{':'.join(product)}` needs its lower terms.", way_out, "formula")
        coded = [[(f, at) for at in levels[f][omit:]] for f, omit in zip(product, omits, strict=True)]
        if len(terms) + math.prod(map(len, coded)) > _MOST_COEFFICIENTS:
            raise entry.refuse(*_TOO_LARGE, "formula")
        terms += [term[::-1] for term in itertools.product(*reversed(coded))]
    return tuple(terms)


def _require_like_mixes(entry: Block, measure: Measure, cells: Sequence[Cell], factors: list[str]) -> None:
    """Refuses a model unless what its formula leaves out is the same at all the levels that it compares."""
    left_out = [factor for factor in measure.factors if factor not in factors]
    mixes: dict[Cell, set[Cell]] = {}
    for cell in cells:
        mixes.setdefault(measure.narrowed(cell, factors), set()).add(measure.narrowed(cell, left_out))
    first, *others = mixes.values()
    if any(mix != first for mix in others):
        cause = (
            f"this would compare unlike mixes of {'/'.join(left_out)}, since not every combination is run."
        )
        raise entry.refuse(cause, "Keep to levels that are run together.", "where")
