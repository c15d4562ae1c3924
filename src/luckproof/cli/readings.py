"""`luckproof readings RECORD`: the replies, with what was read from each. The run may be unfinished."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from luckproof.cli import Command, protocol_name, user_path
from luckproof.cli.status import latest_folder
from luckproof.errors import InputError
from luckproof.pipeline.describing import reply_text
from luckproof.pipeline.runs.replay import Replay
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.protocol.calls import OK, REMINDER, Json, Key
from luckproof.protocol.text import printable
from luckproof.protocol.validation import NAME_PATTERN
from luckproof.records.bundle import open_record
from luckproof.records.run_journals import RunJournals, endpoint_of


def add_arguments(parser: Command) -> None:
    parser.value("record", "RECORD", "a run's folder, a bundle or its zip; or a protocol, for its latest run")
    parser.value("--world", "N", "show the replies in these worlds", type=int, action="extend", nargs="+")
    parser.value(
        "--cell",
        "LEVELS",
        "show only the calls that have these levels, stage or endpoint, such as high,plain",
    )
    parser.flag("--prompts", "show each prompt with its reply, one below the other")
    parser.value(
        "--replies",
        "N",
        "how many to show for each cause of missing answers (default: 5)",
        type=int,
        default=5,
    )
    parser.flag("--whole", "do not shorten long replies and conversations")


def run(arguments: argparse.Namespace) -> int:
    if arguments.replies < 0:
        raise InputError("give 0 or more.", "--replies")
    with open_record(_path_of(arguments.record)) as record:
        opened, journals = open_run(record.folder), RunJournals(record.folder)
        if not journals.all():
            raise InputError(f"{arguments.record} has no reply yet.")
        if arguments.prompts:
            _print_prompts(journals, _chosen(opened, journals, arguments), arguments.whole)
        else:
            _print_readings(opened, journals, arguments)
    return 0


def _path_of(given: str) -> Path:
    path, name = user_path(given), protocol_name(given)
    is_a_path = path.exists() and name == given
    if is_a_path or name.endswith(".zip") or not (re.match(NAME_PATTERN, name) and Path("protocol").is_dir()):
        return path
    if not (folder := latest_folder(name)):
        raise InputError(
            f"{name} has no run yet.", way_out=f"Try it with: luckproof run {name} --target pilot"
        )
    print(f"From {folder}, its latest run.\n")
    return folder


def _chosen(opened: Run, journals: RunJournals, arguments: argparse.Namespace) -> list[Key]:
    """The answered calls that --world and --cell pick, by world."""
    words = {word.strip() for word in re.split("[,/]", arguments.cell or "")} - {""}
    keys = [
        Key.parse(f"{journal.path.parent.name}/{endpoint_of(journal.path)}/{call}")
        for journal in journals.all()
        for call in (*journal.inner, *journal.answers)
    ]

    place_names = {stage.name: stage.place_names for stage in opened.experiment.design.stages}

    def has_word(key: Key, word: str) -> bool:
        parts, (name, _, level) = key.place.split("/"), word.partition("=")
        levels = dict(zip(place_names.get(key.stage, ()), parts, strict=False))
        if level and name in levels and name != "endpoint":  # A judge's call has two endpoints.
            return levels[name] == level
        return not {word, level}.isdisjoint([key.stage, key.endpoint, *parts])

    def is_chosen(key: Key) -> bool:
        return all(has_word(key, word) for word in words) and key.world in (arguments.world or [key.world])

    chosen = sorted(filter(is_chosen, keys), key=lambda key: key.world)
    if keys and not chosen:
        raise InputError(
            f"{arguments.record} has no reply that fits --world and --cell. Its worlds go up to "
            f"{max(key.world for key in keys)}, and a call's name is like {keys[0]}."
        )
    return chosen


def _print_prompts(journals: RunJournals, keys: list[Key], whole: bool) -> None:
    for key in keys:
        if journal := journals.journal_of(key):
            answer = journal.answers.get(key.call) or journal.inner[key.call]
            parts = reply_text.request_parts(journal.entry_at(answer.intent_at)["request"])
            said = [number for number, (heading, _) in enumerate(parts) if heading == "assistant"]
            if said and said[-1] and not whole:
                parts[: said[-1]] = [(f"{said[-1]:,} earlier turns", "--whole shows them.")]
            parts.append(("reply", reply_text.reply_text(journal.reply(answer))))
            print(printable(f"=== {key}\n" + "".join(f"--- {heading}\n{text}\n" for heading, text in parts)))


def _print_readings(opened: Run, journals: RunJournals, arguments: argparse.Namespace) -> None:
    """Prints the chosen replies side by side. By default: a few worlds, and why answers are missing."""
    experiment, chosen = opened.experiment, _chosen(opened, journals, arguments)
    is_overview = not (arguments.world or arguments.cell)
    if is_overview:
        first = sorted({key.world for key in chosen})[: reply_text.FEW_WORLDS]
        chosen = [key for key in chosen if key.world in first]
    calls, whole = set(map(str, chosen)), arguments.whole
    most_cells = reply_text.FEW_CELLS if is_overview else None
    tables = replace(Replay.of(opened, journals), unfinished=True).tables()
    for stage in experiment.design.stages:
        rows = [_as_it_stands(row, journals) for row in tables[stage.name]]
        shown = (row for row in rows if not calls.isdisjoint(v for v in row.values() if isinstance(v, str)))
        for line in reply_text.side_by_side(experiment, stage, shown, journals, most_cells, whole):
            print(line)
        if is_overview:
            lines = reply_text.missing_lines(
                experiment, stage, rows, journals, arguments.replies, whole=whole
            )
            print("\n".join(lines) or f"{stage.name}: no answer is missing.")
            if waiting := sum(row.get("status") in ("not_run", "withdrawn") for row in rows):
                print(f"  Calls that were not made, and are not counted here: {waiting:,}.")


def _as_it_stands(row: Json, journals: RunJournals) -> Json:
    """A row with its status so far: unreadable if it awaits a reminder, not run if it awaits a stage."""
    status, first = row.get("status") or "", (row.get("call") or "").removesuffix(REMINDER)
    if status == "not_run" and first and (found := journals.find(Key.parse(first))):
        usable = found[0].entry_at(found[1].outcome_at)["usable"]
        return row if usable == OK else row | {"status": usable, "call": first}
    return row | {"status": "not_run"} if status.endswith("_not_run") else row
