"""Imported rows as a design: worlds, cells and endpoints, as a plan and the estimator take them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from luckproof.analysis.estimator import Estimator
from luckproof.analysis.plan.loading import read_plan
from luckproof.analysis.plan.terms import Cell, Plan
from luckproof.errors import InputError
from luckproof.protocol.calls import Column, Json
from luckproof.protocol.protocols import POOLED
from luckproof.protocol.text import some
from luckproof.protocol.yaml_text import Document
from luckproof.report.numbers import counted
from luckproof.tasks.importing import import_folder

TABLE, WORLDS = "rows", "worlds"
ABSENT = "absent"
"""The status of a row that is made up for an item which one cell lacks and other cells have."""
ANY_MODEL = "all rows"
MAX_CELLS, MAX_ENDPOINTS, MAX_PLACES = 2000, 200, 10_000_000
_BATCH_ROWS = 5000


@dataclass(frozen=True)
class Rows:
    """The imported rows, made anew on each pass, since a million dicts would fill the memory."""

    make: Callable[[], Iterator[Json]]

    def __iter__(self) -> Iterator[Json]:
        return self.make()


def _coded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """A column's distinct values in the order in which they appear, and each row's index among them."""
    coded = column.combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), np.asarray(coded.indices)


class Layout:
    """The stored rows, each at its place: its endpoint, its world and its cell."""

    def __init__(self, rows: pa.Table, design: import_folder.Design) -> None:
        self.rows, self.design = rows, design
        self.dealt = {name: _coded(rows[name])[0] for name in design.dealt}
        """The levels of the factors of which an item has only one. The others make the cells."""
        self.factors = [factor for factor in design.factors if factor not in self.dealt]
        self.ids, self.world_at = _coded(rows[import_folder.WORLD_ID])
        self.endpoints, self.endpoint_at = [ANY_MODEL], np.zeros(len(rows), dtype=int)
        if design.endpoint:
            names, self.endpoint_at = _coded(rows[import_folder.ENDPOINT])
            self.endpoints = [f"{name}_" if name == POOLED else name for name in names]
        coded = {factor: _coded(rows[factor]) for factor in self.factors}
        self.levels = {factor: names for factor, (names, _) in coded.items()} | self.dealt
        places = np.array([np.zeros(len(rows), dtype=int), *(codes for _, codes in coded.values())])
        found, self.cell_at = np.unique(places, axis=1, return_inverse=True)
        self.cell_at = self.cell_at.ravel()
        self._require_size(found.shape[1])
        self.cells: list[Cell] = [
            tuple(self.levels[factor][at] for factor, at in zip(self.factors, cell[1:], strict=True))
            for cell in found.T
        ]
        self._counts = self.summed(np.ones(len(rows))).astype(np.int32)
        has = self._counts > 0
        self._absent = np.argwhere(~has & has.any(axis=2, keepdims=True) & has.any(axis=1, keepdims=True))
        self._of_worlds = {name: self._one_for_each_world(name) for name in (*design.of_worlds, *self.dealt)}
        self.first_of = self._clusters() if design.cluster else {}
        self.tables = {WORLDS: Rows(self._world_rows), TABLE: Rows(self._rows)}

    def read_plan(self, document: Document, estimator: Estimator) -> Plan:
        """The plan of these rows, read as that of a study which had declared them."""
        measures = self.design.measures
        names = {WORLDS: ["world", *self._of_worlds], TABLE: ["endpoint", "world", "status", *self.factors]}
        columns = {table: [Column(name, "string", "") for name in names[table]] for table in names}
        columns[TABLE] += [Column(name, "number", "") for name in measures]
        shared = {"table": TABLE, "dealt": self.dealt, "samples": int(self._counts.max())}
        shared["cells"] = [dict(zip(self.factors, cell, strict=True)) for cell in self.cells]
        declared = {
            "endpoints": self.endpoints,
            "subgroups": WORLDS,
            "measures": {name: measure | shared | {"column": name} for name, measure in measures.items()},
            "clusters": lambda table: self.first_of,
            "phrases": {"world": f"one item, named by {' and '.join(self.design.world)}"},
        }
        return read_plan(document, columns, self.levels | {"endpoint": self.endpoints}, declared, estimator)

    def worlds_of(self, endpoint: str) -> np.ndarray:
        return np.flatnonzero(self._counts[self.endpoints.index(endpoint)].any(axis=1))

    def summed(self, values: np.ndarray) -> np.ndarray:
        """The sum of the rows' values, by endpoint, world and cell."""
        sums = np.zeros((len(self.endpoints), len(self.ids), len(self.cells)))
        np.add.at(sums, (self.endpoint_at, self.world_at, self.cell_at), values)
        return sums

    def worlds_with(self, levels: Mapping[str, str]) -> np.ndarray:
        """Which worlds have those values, as one flag for each."""
        has = np.ones(len(self.ids), dtype=bool)
        for name, level in levels.items():
            has &= np.array(self._of_worlds[name], dtype=object) == level
        return has

    def are_paired(self, one: Cell, other: Cell) -> bool:
        if other not in self.cells:
            return False
        here, there = (self._counts[..., self.cells.index(cell)] > 0 for cell in (one, other))
        return bool((here & there).any())

    def doubts(self) -> Iterator[str]:
        if len(worlds := np.unique(self._absent[:, 1])):
            cells, counts = np.unique(self._absent[:, 2], return_counts=True)
            each = [f"{n:,} in {'/'.join(self.cells[cell])}" for cell, n in zip(cells, counts, strict=True)]
            yield (
                f"Only some conditions have {counted(len(worlds), 'item')} "
                f"({some([self.ids[world] for world in worlds])}). The results that are absent count as "
                f"missing: {some(each)}."
            )
        fewest, most = self._counts[self._counts > 0].min(), self._counts.max()
        if fewest < most:
            yield (
                f"An item has from {fewest:,} to {most:,} rows in one condition. They are averaged as "
                "repeats, which is right only if no other column tells them apart."
            )

    def _rows(self) -> Iterator[Json]:
        measures = list(self.design.measures)
        for start in range(0, len(self.rows), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            values = self.rows.select([import_folder.STATUS, *self.factors, *measures])[part].to_pylist()
            places = zip(self.endpoint_at[part].tolist(), self.world_at[part].tolist(), values, strict=True)
            for number, (endpoint, world, row) in enumerate(places, start):
                row.update(endpoint=self.endpoints[endpoint], world=world, call=str(number))
                yield row
        empty: Json = {import_folder.STATUS: ABSENT, "call": None, **dict.fromkeys(measures)}
        for endpoint, world, cell in self._absent:
            levels = dict(zip(self.factors, self.cells[cell], strict=True))
            yield empty | levels | {"endpoint": self.endpoints[endpoint], "world": int(world)}

    def _world_rows(self) -> Iterator[Json]:
        for world in range(len(self.ids)):
            yield {"world": world, **{name: values[world] for name, values in self._of_worlds.items()}}

    def _one_for_each_world(self, column: str) -> list[str | None]:
        names, codes = _coded(self.rows[column])
        values: list[str | None] = [None] * len(self.ids)
        for world, code in np.unique([self.world_at, codes], axis=1).T.tolist():
            if values[world] and names[code]:
                raise InputError(
                    f"`{self.design.cluster if column == import_folder.CLUSTER else column}` is both "
                    f"`{values[world]}` and `{names[code]}` for the item `{self.ids[world]}`, and must be "
                    "one.",
                    way_out="If those are two items, name this column with a second --world too.",
                )
            values[world] = values[world] or names[code] or None
        return values

    def _clusters(self) -> dict[int, int]:
        first: dict[str, int] = {}
        names = self._one_for_each_world(import_folder.CLUSTER)
        firsts = ((world, first.setdefault(name, world)) for world, name in enumerate(names) if name)
        return {world: other for world, other in firsts if other != world}

    def _require_size(self, cells: int) -> None:
        if cells > MAX_CELLS or len(self.endpoints) > MAX_ENDPOINTS:
            raise InputError(
                f"The rows have {cells:,} conditions and {len(self.endpoints):,} endpoints, and the limits "
                f"are {MAX_CELLS:,} and {MAX_ENDPOINTS}.",
                way_out="Check that --factor and --endpoint name the right columns.",
            )
        if (places := cells * len(self.endpoints) * len(self.ids)) > MAX_PLACES:
            raise InputError(
                f"Items times conditions times endpoints are {places:,}, and the limit is {MAX_PLACES:,}.",
                way_out="Check that --world names the same item alike in every condition.",
            )
