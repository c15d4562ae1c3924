"""Requests and replies as plain text for people: side by side, and why answers are missing."""

import io
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

import orjson
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from luckproof.analysis.plan.terms import ROUND
from luckproof.designs.design import FactorialDesign
from luckproof.designs.reading.readings import CAUSES
from luckproof.designs.study import Stage
from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import OK, UNAVAILABLE, Json, Key, Reply
from luckproof.protocol.text import one_line, printable
from luckproof.records.run_journals import RunJournals
from luckproof.report.numbers import counted

_NOT_MISSING = (OK, UNAVAILABLE, "not_run", "withdrawn", None)
_START, _END = 80, 200
"""The characters shown from the start and the end of a long reply. Its answer is mostly at the end."""
_JSON_PARTS = {
    "tools": "tools offered",
    "schema": "schema that the reply must follow",
    "relayed": "a program's own request",
}
_LOOP_ENDED = "An earlier round ended the loop."
_NARROWEST_CELL, _USUAL_WIDTH = 28, 120
FEW_WORLDS, FEW_CELLS = 3, 4


def request_parts(request: Json) -> list[tuple[str, str]]:
    """Headings with their texts, from the form that the journal stores."""
    turns = request["messages"]
    parts = [(turn["role"], _with_calls(turn["content"], turn.get("tool_calls"))) for turn in turns]
    if "continuation" in request:
        parts.append(("assistant, scored", request["continuation"]))
    for key, heading in _JSON_PARTS.items():
        if key in request:
            parts.append((heading, orjson.dumps(request[key], option=orjson.OPT_INDENT_2).decode()))
    if "model" not in request and "params" in request:  # The journal's form has the endpoint's among them.
        parts.append(("parameters", orjson.dumps(request["params"]).decode()))
    return parts


def joined(parts: list[tuple[str, str]]) -> str:
    """The parts as one text, each under its heading. A lone user turn needs none."""
    if len(parts) == 1 and parts[0][0] == "user":
        return parts[0][1]
    return "\n\n".join(f"[{heading}]\n{text}" for heading, text in parts)


def reply_text(reply: Reply) -> str:
    if reply.logprob is not None:
        return f"Scored: {reply.logprob:.3f} nats"
    return _with_calls(reply.text, reply.tool_calls)


def _with_calls(text: str, calls: list[Json] | None) -> str:
    written = [f"[tool call]\n{call['name']}({call['arguments']})" for call in calls or []]
    return "\n\n".join(filter(None, [text, *written]))


def missing_lines(
    experiment: Experiment,
    stage: Stage,
    rows: Iterable[Json],
    journals: RunJournals,
    replies: int,
    most_cells: int | None = None,
    whole: bool = False,
) -> list[str]:
    """Lines on the missing answers, if any. Each cause shows `replies` examples, from different cells."""
    factors = [name for name in experiment.design.levels if name != "endpoint" and name not in stage.dealt]
    sizes: dict[str, int] = defaultdict(int)
    lost: dict[str, dict[str, list[str | None]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if (status := row.get("status")) == OK or status not in _NOT_MISSING:
            levels = (f"{name}={level(row[name])}" for name in factors if row.get(name) is not None)
            sizes[cell := one_line(" ".join([row["endpoint"], *levels]))] += 1
            if status != OK:
                lost[str(status)][cell].append(row.get("call"))
    if not lost:
        return []
    counts = {cause: sum(map(len, cells.values())) for cause, cells in lost.items()}
    lines = [f"{stage.name}: {sum(counts.values()):,} of {sum(sizes.values()):,} answers are missing."]
    for cause in sorted(counts, key=lambda cause: -counts[cause]):
        meaning = _LOOP_ENDED if cause.startswith("earlier_") else CAUSES.get(cause, "")
        lines.append(f"  {counts[cause]:,} {cause}. {meaning}".rstrip())
        cells = sorted(lost[cause].items(), key=lambda cell: -len(cell[1]))
        in_turn = zip_longest(*(calls for _, calls in cells[:most_cells]))
        shown = set(islice((call for one_each in in_turn for call in one_each if call), replies))
        for cell, calls in cells[:most_cells]:
            lines.append(f"    {len(calls):,} of {sizes[cell]:,} in {cell}")
            for key in (Key.parse(str(call)) for call in calls if call in shown):
                if reply := journals.reply(key):
                    lines.append(f"      world {key.world}: {_shortened(reply_text(reply), whole)!r}")
        if others := len(cells) - len(cells[:most_cells]):
            lines.append(f"    and in {counted(others, 'more cell')}")
    return lines


def _shortened(text: str, whole: bool = False) -> str:
    return text if whole or len(text) <= _START + _END else f"{text[:_START]} [...] {text[-_END:]}"


def side_by_side(
    experiment: Experiment,
    stage: Stage,
    rows: Iterable[Json],
    journals: RunJournals,
    most_cells: int | None = None,
    whole: bool = False,
) -> list[str]:
    """Lines that show the replies and what was read: for each world and endpoint, a column per row."""
    visits: dict[tuple[int, str], list[Json]] = defaultdict(list)
    for row in rows:
        if row.get("call"):
            visits[row["world"], row["endpoint"]].append(row)
    width = shutil.get_terminal_size((_USUAL_WIDTH, 0)).columns
    console = Console(file=(screen := io.StringIO()), width=width, color_system=None, force_jupyter=False)
    read, steps = _columns_and_steps(experiment, stage)
    for (world, endpoint), cells in sorted(visits.items()):
        cells.sort(key=lambda row: (row.get("sample") or 0, row.get(ROUND) or 0))  # Different cells first.
        names = [name for name in experiment.design.levels if name != "endpoint"]
        names += [name for name in (ROUND, "sample") if len({row.get(name) for row in cells}) > 1]
        console.print(Text(printable(f"{stage.name}, {endpoint}, {_world_in_words(experiment, world)}")))
        shown, abreast = cells[:most_cells], max(1, width // _NARROWEST_CELL)
        for some in (shown[start : start + abreast] for start in range(0, len(shown), abreast)):
            table = Table(box=box.SQUARE, expand=True, show_lines=True)
            for row in some:
                table.add_column(Text(printable(_pairs(row, names) or "reply")), ratio=1, overflow="fold")
            table.add_row(*(Text(printable(_replies_in(row, steps, journals, whole))) for row in some))
            if read:
                table.add_row(*(Text(printable(_reading(row, read))) for row in some))
            console.print(table)
        if others := len(cells) - len(shown):
            console.print(Text(f"and {others:,} more"))
        console.print()
    return screen.getvalue().splitlines()


def _columns_and_steps(experiment: Experiment, stage: Stage) -> tuple[list[str], Sequence[str]]:
    """The columns that are read from the replies, and the names of a round's steps."""
    if isinstance(design := experiment.design, FactorialDesign):
        declared = design.declared_stage(stage.name)
        return list(dict.fromkeys([*declared.answers, *declared.measures])), declared.parts
    return list(dict.fromkeys(m.column for m in experiment.plan.measures if m.table == stage.name)), ()


def _world_in_words(experiment: Experiment, world: int) -> str:
    design = experiment.design
    row = design.script.worlds.row(world) if isinstance(design, FactorialDesign) else {}
    return one_line(f"world {world}: {_shortened(_pairs(row, row))}").rstrip(": ")


def _pairs(row: Json, names: Iterable[str], between: str = ", ") -> str:
    values = {name: row[name] for name in names if row.get(name) is not None}
    return between.join(f"{name}={_shortened(level(value))}" for name, value in values.items())


def _reading(row: Json, columns: Sequence[str]) -> str:
    missing = "" if row.get("status") in (OK, None) else f"missing: {row['status']}"
    return "\n".join(filter(None, [_pairs(row, columns, "\n"), missing]))


def _replies_in(row: Json, steps: Sequence[str], journals: RunJournals, whole: bool) -> str:
    """The replies of one row as text. A round of several steps has one for each."""
    calls = {step: row[f"{step}_call"] for step in steps} or {"": row["call"]}
    replies = {step: journals.reply(Key.parse(call)) for step, call in calls.items() if call}
    texts = {name: _shortened(reply_text(reply), whole) for name, reply in replies.items() if reply}
    return "\n\n".join(f"[{name}]\n{text}" if name else text for name, text in texts.items())
