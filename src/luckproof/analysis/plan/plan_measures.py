"""A plan's measures: those that it spells out, and those that the design declares."""

import math

from luckproof.analysis.plan.plan_reader import Block, PlanReader, Tables
from luckproof.analysis.plan.terms import Condition, Measure
from luckproof.analysis.plan.weights import cross
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json


def declared_names(declared: Json, tables: Tables) -> list[str]:
    """The design's measures. The last stage's first one leads, since a contrast means it by default."""
    measures = declared.get("measures", {})
    last = max((entry["table"] for entry in measures.values()), key=list(tables).index, default=None)
    return sorted(measures, key=lambda name: measures[name]["table"] != last)


def read_measures(reader: PlanReader) -> None:
    declared, written = reader.declared.get("measures", {}), reader.data.at("measures")
    if reader.data["contrasts"] and not declared and not written:
        raise written.refuse("missing.", "Name at least one.")
    for name in reader.all_measures:
        if name in declared:
            reader.measures[name] = _declared(name, declared[name], written.at(name))
        elif name in written:
            reader.measures[name] = _written(reader, name, written.at(name))


def _declared(name: str, entry: Json, added: Block) -> Measure:
    defaults = {"endpoint": "endpoint", "unit": "world"}
    for key, value in added.items():
        if key not in ("label", "range", "assume") and value != defaults.get(key):
            raise added.refuse("the design sets this.", "A plan may add `label`, `range` and `assume`.", key)
    factors = tuple(entry["cells"][0])
    measure = Measure(
        name,
        added.get("label") or entry["label"],
        entry["table"],
        entry["column"],
        *_range(added, entry["range"]),
        factors=factors,
        cells=tuple(tuple(level(cell[factor]) for factor in factors) for cell in entry["cells"]),
        assume=added.get("assume", {}),
        samples=entry["samples"],
        involves=tuple(entry.get("involves", ())),
        binary=entry["binary"],
        dealt={factor: tuple(map(level, levels)) for factor, levels in entry["dealt"].items()},
        drawn={draw: tuple(map(level, levels)) for draw, levels in entry.get("drawn", {}).items()},
        condition=_condition(entry),
        last_round=entry.get("last_round"),
    )
    if measure.binary and not measure.is_rate:
        raise added.refuse("a yes or a no has the range [0, 1].", "Remove this.", "range")
    added.at("assume").levels(measure.levels, "a factor of this measure")
    return measure


def _condition(entry: Json) -> Condition | None:
    if not entry.get("applies"):
        return None
    is_shared = entry.get("when_is_shared", False)
    return Condition(entry["applies"], entry["when"], entry["when_reads_answer"], is_shared)


def _written(reader: PlanReader, name: str, entry: Block) -> Measure:
    declared = reader.declared.get("measures", {})
    if "table" not in entry and "measures" in reader.declared:
        entry.known(name, declared, "a measure of this design")
    entry.require("label", "table", "column", "cells")
    table = entry.choice("table", reader.tables, "a table of this study")
    for needed in ("endpoint", "world", "status"):
        reader.column(table, needed, entry.where("table"))
    for key in ("endpoint", "unit"):
        reader.column(table, entry[key], entry.where(key))
    if reader.column(table, entry["column"], entry.where("column")).type == "string":
        raise entry.refuse("holds text.", "Name a column of numbers.", "column")
    least, most = _range(entry, [0, 1])
    factors = tuple(key for key in entry["cells"][0] if key not in ("for_each", "only_if"))
    for factor in factors:
        reader.column(table, factor, entry.where("cells", 0, factor))
    for factor in entry["assume"]:
        entry.known(factor, factors, "a factor of these cells", "assume", factor)
    cells = [cell for block in entry.each("cells") for cell in cross(block, factors, block.where())]
    siblings = (other for other in declared.values() if other["table"] == table)
    of_table: Json = reader.declared.get("tables", {}).get(table) or next(siblings, {})
    return Measure(
        name=name,
        least=least,
        most=most,
        factors=factors,
        cells=tuple(dict.fromkeys(cells)),
        samples=of_table.get("samples", 1),
        involves=tuple(of_table.get("involves", ())),
        lost=of_table.get("lost", {}).get(entry["column"]),
        binary=(least, most) == (0, 1),
        condition=_condition(declared.get(entry["column"], {})),
        **{key: entry[key] for key in ("label", "table", "column", "assume", "endpoint", "unit")},
    )


def _range(entry: Block, default: list[float | None]) -> tuple[float, float]:
    given = entry.get("range") or default
    least = -math.inf if given[0] is None else given[0]
    most = math.inf if given[1] is None else given[1]
    if least >= most:
        raise InputError("give the least value, then the greatest.", entry.where("range"))
    return least, most
