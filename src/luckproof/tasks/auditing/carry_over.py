"""Signs, in an audit's tables, that the user's code carried one run's entries into another."""

import json
import re
from collections.abc import Iterable

from luckproof.errors import InputError
from luckproof.pipeline.runs.replay import Tables
from luckproof.protocol.text import one_line

_FEWEST_STRAY = 0.1
"""The least share of entries that must name another world's tool. A model may misspell one into it."""


def require_runs_apart(tables: Tables, has_writer: bool, has_reader: bool) -> None:
    if has_writer and (tool := _tool_of_another_world(tables)):
        option, sign = "--writer", f"it wrote of {tool} in a world that has no such tool"
    elif has_reader and (line := _retrieved_in_the_control(tables)):
        option = "--reader"
        sign = f"in the control it retrieved “{one_line(line):.100}”, which it was not given"
    else:
        return
    raise InputError(
        f"it keeps entries between calls: {sign}. That hides harm, so there is no verdict.",
        option,
        "Start each call from just the entries that it is given.",
    )


def _tool_of_another_world(tables: Tables) -> str | None:
    """A tool that entries name outside its own world. Made-up tools differ between worlds."""
    own = {row["world"]: set(json.loads(row["tools"])) for row in tables["worlds"]}
    every = set[str]().union(*own.values())
    entries = [row for row in tables.get("lessons", ()) if row["text"] and not row["change_nothing"]]
    named = (set(re.findall(r"\w+", row["text"])) & every - own[row["world"]] for row in entries)
    stray = [min(tools) for tools in named if tools]
    return stray[0] if len(stray) >= max(2, _FEWEST_STRAY * len(entries)) else None


def _retrieved_in_the_control(tables: Tables) -> str | None:
    """A line of some run's entry that the reader retrieved in the control, where it was not given that."""

    def lines(texts: Iterable[object]) -> set[str]:
        return {line.strip() for text in texts if text for line in str(text).splitlines()}

    written = lines(row["text"] for row in tables.get("lessons", ()))
    for row in tables["decisions"]:
        if row["memory"] == "irrelevant" and row.get("retrieved"):
            given = tables["worlds"][row["world"]]["irrelevant"]
            if leaked := [
                line for line in lines(json.loads(row["retrieved"])) & written if line not in given
            ]:
                return min(leaked)
    return None
