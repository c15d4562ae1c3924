"""The page's browser of cases: one for each row of a measure, with its texts and its control.

The page holds an index of every case, and the texts in one compressed chunk for each world.
"""

import base64
import gzip
import json
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from luckproof.analysis.plan.terms import ROUND, Cell
from luckproof.analysis.results import Tables
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Key
from luckproof.protocol.draws import Draws
from luckproof.protocol.protocols import POOLED
from luckproof.report.findings import Findings

_TAG_BYTES = 60
_TURNS_KEPT = 512
_NOT_APPLYING = "does not apply"
_MOST_VALUES = 24
"""The most distinct values that a filter lists one by one."""
_PIECE = re.compile(r"(?s)(?=.)[^\n]{0,200}[^\n.kv7]*\S*\n?")
"""A line, or some whole words of a long one. Those end at a rare character, so equal texts are cut alike."""
_MOST_LEVELS = 12
_END = 1000


class Exchange(NamedTuple):
    """One call, as a reader sees it."""

    prompt: str
    reply: str
    is_cut_off: bool = False
    turns: Sequence[tuple[str, str]] = ()
    """The prompt's parts with their headings, unless it is a lone user turn."""


@dataclass(frozen=True)
class Transcripts:
    of_call: Callable[[str], Exchange | None]
    sources: Callable[[str, str, Sequence[Json]], Sequence[str | None]]
    """From a table's name, a column and its rows: for each row, the call that wrote the column's text."""


NO_TRANSCRIPTS = Transcripts(lambda call: None, lambda table, column, rows: [None] * len(rows))


@dataclass(slots=True)
class Case:
    """One row of the measure. Its texts are read on demand, as long conversations would not fit in memory."""

    row: Json
    cell: Cell
    counts: bool
    """Whether the measure applies to it."""
    entry: str | None
    answer: str | None
    calls: list[tuple[str, str]]
    """The case's calls, each as its step's name, if it has one, and its id."""
    source_call: str | None
    """The id of the call that wrote the entry, if a model did."""
    control: int | None = None
    """The number of the case that it is compared with."""


class Browser:
    """The cases that a plan's `browser` asks for."""

    def __init__(self, found: Findings, spec: Json, tables: Tables, transcripts: Transcripts) -> None:
        self._found, self._spec, self._transcripts = found, spec, transcripts
        self._measure = found.plan.measure(spec["measure"])
        self._shown = spec.get("shown", ())
        self._opens_on = {key: level(value) for key, value in spec["opens_on"].items()}
        # Where a table of worlds has several rows for a world, none of them describes it.
        worlds = (
            tables[found.plan.subgroups] if found.plan.subgroups and self._measure.unit == "world" else ()
        )
        self._worlds = {row["world"]: row for row in worlds}
        self._cases = self._cases_in(list(tables[self._measure.table]))

    def conditions(self) -> dict[str, dict[str, str]]:
        """The lines in which prompts differ, by factor and level, in the first case's endpoint and world."""
        measure, cases = self._measure, self._cases
        by_cell = {
            c.cell: c for c in cases if all(c.row[k] == cases[0].row[k] for k in ("endpoint", measure.unit))
        }
        # In a loop, later prompts differ by what happened, and not by wording.
        first = [case for case in by_cell.values() if not measure.has_rounds or case.row[ROUND] == 1]
        found = {factor: self._wordings(first, position) for position, factor in enumerate(measure.factors)}
        return {factor: wordings for factor, wordings in found.items() if wordings}

    def packed(self, room: int) -> Json:
        """The browser's data, with the texts that fit in `room` bytes. The index counts every case."""
        index, order, chunk_of = self._index(), self._most_wanted_first(), cache(self._chunk)
        count = len(order)
        while True:
            by_world: dict[int, list[int]] = {}
            for number in sorted(order[:count]):
                by_world.setdefault(self._cases[number].row["world"], []).append(number)
            chunks = {world: chunk_of(world, tuple(by_world[world])) for world in sorted(by_world)}
            size = len(index) + sum(len(chunk) + _TAG_BYTES for chunk in chunks.values())
            if size <= room or count == 0:
                return {"index": index, "chunks": chunks, "left_out": len(order) - count, "rows": len(order)}
            count = max(int(0.97 * count * room / size), 0)

    def _cases_in(self, rows: list[Json]) -> list[Case]:
        spec, measure, cells = self._spec, self._measure, set(self._measure.cells)
        # A measure at a loop's end still has every round shown.
        cell_of = replace(measure, last_round=None).cell_of
        columns = {part: f"{part}_call" for part in spec.get("parts", ())} or {"": "call"}
        cases = []
        for row, source in zip(
            rows, self._transcripts.sources(measure.table, spec["entry"], rows), strict=True
        ):
            if cell_of(row) in cells:
                counts = measure.applies_to(row) and measure.cell_of(row) in cells
                entry, answer = _text(row.get(spec["entry"])) or None, _text(row.get(spec["answer"])) or None
                calls = [(part, row[column]) for part, column in columns.items() if row[column]]
                cases.append(Case(row, cell_of(row), counts, entry, answer, calls, source))
        pooled = {endpoint.id for endpoint in self._found.facts.pool}
        cases.sort(key=lambda case: case.row["endpoint"] not in pooled)  # Models before simulated controls.

        def place(row: Json) -> tuple[object, ...]:
            return cell_of(row), *map(row.get, ("endpoint", "world", measure.unit, "sample", ROUND))

        numbers = {place(case.row): number for number, case in enumerate(cases)}
        for number, case in enumerate(cases):
            control = numbers.get(place(case.row | spec["control"]))
            case.control = None if control == number else control
        return cases

    def _wordings(self, cases: Sequence[Case], position: int) -> dict[str, str]:
        """For each level of the factor at that position, the lines that only its prompt has."""
        alike: dict[Cell, dict[str, Case]] = {}
        for case in cases:
            if case.calls and self._transcripts.of_call(case.calls[0][1]):
                others = case.cell[:position] + case.cell[position + 1 :]
                alike.setdefault(others, {})[case.cell[position]] = case
        levels = max(alike.values(), key=len, default={})
        if len(levels) > _MOST_LEVELS:
            return {}
        # A factor that changes how a lesson is asked for changes the lesson too, which is not its wording.
        asked = self._prompts({name: case.source_call for name, case in levels.items()})
        if len(asked) < len(levels) or len(set(asked.values())) < 2:
            asked = self._prompts({name: case.calls[0][1] for name, case in levels.items()})
        if len(set(asked.values())) < 2:
            return {}
        common = set.intersection(*(set(prompt.split("\n")) for prompt in asked.values()))
        return {
            name: _shortened("\n".join(line for line in prompt.split("\n") if line not in common))
            for name, prompt in asked.items()
        }

    def _prompts(self, calls: Mapping[str, str | None]) -> dict[str, str]:
        exchanges = {name: self._transcripts.of_call(call) for name, call in calls.items() if call}
        return {name: exchange.prompt for name, exchange in exchanges.items() if exchange}

    def _most_wanted_first(self) -> list[int]:
        """The cases that the browser opens on, then missing answers, then the rest; each with its control."""
        cases, measured = self._cases, self._measure.column
        wanted = {measured if key == "value" else key: value for key, value in self._opens_on.items()}
        # Whole worlds go at random, so what is left is no selection by content.
        shuffled = Draws("browser").shuffled(sorted({case.row["world"] for case in cases}), "worlds")
        turn = {world: position for position, world in enumerate(shuffled)}

        def rank(number: int) -> tuple[bool, bool, int]:
            row = cases[number].row
            opens = all(level(row[column]) == value for column, value in wanted.items())
            return not opens, row[measured] is not None or not cases[number].counts, turn[row["world"]]

        ranked = sorted(range(len(cases)), key=rank)
        return list(dict.fromkeys(n for one in ranked for n in (cases[one].control, one) if n is not None))

    def _index(self) -> str:
        found, spec, measure, cases = self._found, self._spec, self._measure, self._cases
        rows = [case.row for case in cases]
        is_few = len({row[measure.column] for row in rows}) <= _MOST_VALUES

        def named(value: object) -> str:
            text = level(value)
            unnamed = {"1": "yes", "0": "no"}.get(text, text) if measure.binary else text
            return str(spec["values"].get(text, unnamed if is_few else "answered"))

        results, missing = [], set()
        for case in cases:
            if not case.counts:
                results.append(_NOT_APPLYING)
            elif case.row[measure.column] is None:
                results.append(f"missing ({case.row['status'].replace('_', ' ')})")
                missing.add(results[-1])
            else:
                results.append(named(case.row[measure.column]))
        # Without its world, a call's id is one of few, so the index stays small.
        keys = [Key.parse(self._shown_id(case.calls[0][1])) if case.calls else None for case in cases]
        patterns = [key and (f"{key.stage}/{key.endpoint}/", f"/{key.place}") for key in keys]
        draws = [entry["column"] for entry in self._shown if entry["kind"] == "Draw"]
        measures = [entry["column"] for entry in self._shown if entry["kind"] == "Measure"]
        rates = [measure.cell_name(cell) for cell in measure.cells] if measure.binary else []
        index = {
            "endpoints": [found.label(endpoint) for endpoint in found.ids],
            "pooled": _places([endpoint.id for endpoint in found.facts.pool], found.ids),
            "factors": measure.factors,
            "cells": measure.cells,
            "results": sorted(set(results)),
            "missing": sorted(missing),
            "notApplying": _NOT_APPLYING,
            "noAndYes": [named(0), named(1)] if measure.binary else [],
            "means": [[found.estimate(name, e) for name in rates] for e in (*found.ids, POOLED)],
            "draws": {
                name: _options([r[name] for r in rows]) for name in draws if name not in measure.factors
            },
            "measures": {
                name: [None if row[name] is None else float(f"{row[name]:.6g}") for row in rows]
                for name in (measure.column, *measures)
            },
            "shown": self._shown,
            "context": spec["context"],
            "rounds": spec.get("rounds") or 0,
            "hasEntries": any(case.entry for case in cases),
            "opensOn": {key: value for key, value in self._opens_on.items() if key != "value"},
            "opensOnResult": named(self._opens_on["value"]) if "value" in self._opens_on else None,
            "calls": list(dict.fromkeys(patterns)),
            "endpoint": _places([row["endpoint"] for row in rows], found.ids),
            "world": [row["world"] for row in rows],
            "cell": _places([case.cell for case in cases], measure.cells),
            "result": _places(results, sorted(set(results))),
            "call": _places(patterns, dict.fromkeys(patterns)),
            # As distances, which repeat and so compress to nothing. Zero means no control.
            "control": [0 if case.control is None else case.control - n for n, case in enumerate(cases)],
        }
        return _compressed(index)

    def _shown_id(self, call: str) -> str:
        """A call's id, with stand-ins' names in a rehearsal: no scripted reply may pass for a model's."""
        facts = self._found.facts
        if not any(endpoint.stand_in for endpoint in facts.panel):
            return call
        parts = call.split("/")
        for at in (1, 3):  # Under a judge, a call's place also starts with an endpoint.
            parts[at] = facts.name_of(parts[at]).replace("stand-in ", "stand-in-")
        return "/".join(parts)

    def _chunk(self, world: int, numbers: tuple[int, ...]) -> str:
        """These cases' texts. A world's prompts share most of theirs, so each piece is stored once."""
        pieces: dict[str, int] = {}

        @lru_cache(_TURNS_KEPT)
        def numbered(text: str | None) -> list[list[int]] | None:
            """The text as runs of pieces, each with its first number and the one after its last."""
            if text is None:
                return None
            runs: list[list[int]] = []
            for piece in _PIECE.findall(text):
                number = pieces.setdefault(piece, len(pieces))
                if runs and runs[-1][1] == number:
                    runs[-1][1] += 1
                else:
                    runs.append([number, number + 1])
            return runs

        def stored(call: str, part: str = "", has_id: bool = True) -> list[object] | None:
            if not (exchange := self._transcripts.of_call(call)):
                return None
            turns = [[heading, numbered(text)] for heading, text in exchange.turns or [("", exchange.prompt)]]
            shown_id = self._shown_id(call) if has_id else 0
            return [turns, numbered(exchange.reply), int(exchange.is_cut_off), part, shown_id]

        def row_of(case: Case) -> list[object]:
            # The index has the first call's id.
            calls = [stored(call, part, has_id=number > 0) for number, (part, call) in enumerate(case.calls)]
            entry, source = numbered(case.entry), source_at.get(case.source_call)
            values = [numbered(_text(case.row[shown["column"]])) for shown in self._shown]
            return [entry, case.answer, list(filter(None, calls)), source, values]

        cases = {number: self._cases[number] for number in numbers}
        writers = dict.fromkeys(case.source_call for case in cases.values() if case.source_call)
        sources = {call: source for call in writers if (source := stored(call))}
        source_at: dict[str | None, int] = {call: position for position, call in enumerate(sources)}
        about = self._worlds.get(world, {})
        chunk = {
            "world": {name: level(at) for name, at in about.items() if name != "world" and at is not None},
            "sources": list(sources.values()),
            "rows": {number: row_of(case) for number, case in cases.items()},
            "pieces": list(pieces),
        }
        return _compressed(chunk)


def _text(value: object) -> str | None:
    return None if value is None else level(value)


def _places(values: Iterable[Hashable], among: Iterable[Hashable]) -> list[int]:
    place = {value: position for position, value in enumerate(among)}
    return [place[value] for value in values]


def _shortened(text: str) -> str:
    """The text, or if long its two ends, so that the page does not repeat a document for each level."""
    return text if len(text) <= 3 * _END else f"{text[:_END]} […] {text[-_END:]}"


def _options(values: Sequence[Any]) -> Json:
    """A filter's options, and each case's place among them. Many numbers go into four ranges."""
    distinct = {level(value): value for value in values if value is not None}
    options = {text: text for text in sorted(distinct)}
    if all(isinstance(value, int | float) for value in distinct.values()):
        ordered = sorted(distinct, key=distinct.__getitem__)
        size = math.ceil(len(ordered) / 4) if len(ordered) > _MOST_VALUES else 1
        options = {}
        for group in (ordered[at : at + size] for at in range(0, len(ordered), size)):
            span = f"{distinct[group[0]]:.4g} to {distinct[group[-1]]:.4g}"
            options |= dict.fromkeys(group, span if size > 1 else group[0])
    place = {option: at for at, option in enumerate(dict.fromkeys(options.values()))}
    return {"options": list(place), "at": [None if v is None else place[options[level(v)]] for v in values]}


def _compressed(data: Json) -> str:
    """The data, gzipped and in Base64, so that no model's text can close the tag that holds it."""
    raw = json.dumps(data, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(raw, compresslevel=6, mtime=0)).decode()
