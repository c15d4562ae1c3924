"""Writes the pages in this folder from the schemas and the parser, and the editor's schemas with them.

python docs/reference/generate.py
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from luckproof.analysis.plan.plan_schema import PLAN
from luckproof.cli import COMMANDS, Command, add_command
from luckproof.pipeline.experiment import STUDY_KEYS
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import STUDY, protocol_schema
from luckproof.protocol.settings import SCHEMA as SETTINGS
from luckproof.tasks.auditing.agent_file import SCHEMA as AGENT
from luckproof.tasks.auditing.scenario import SCHEMA as SCENARIO
from luckproof.tasks.planning.editor_schemas import editor_schemas

CHECKOUT = Path(__file__).parents[2]
GENERATED = "<!-- Written by generate.py in this folder. Edit the source that it reads, and run it. -->"


def keys_page() -> Iterator[str]:
    studies = {"enum": ["factorial", "echo"], "default": "factorial", **STUDY}
    yield "# Keys\n\nA heading such as `stages.answers` holds the keys of each answer of a stage."
    for title, schema in [
        ("Every protocol", protocol_schema({"study": studies})),
        ("A declared design", {"properties": STUDY_KEYS["factorial"]}),
        ("A plan", PLAN),
        ("Settings", SETTINGS),
        ("An audit's scenario", SCENARIO),
        ("An agent's file", AGENT),
        ("The echo study", {"properties": STUDY_KEYS["echo"]}),
    ]:
        yield f"## {title}"
        yield from key_tables(schema, ())


def key_tables(schema: Json, path: tuple[str, ...]) -> Iterator[str]:
    """A key without a meaning raises a KeyError, so none can be forgotten."""
    keys = schema["properties"]
    if path:
        yield f"### `{'.'.join(path)}`"
    yield table(
        ["Key", "Values", "Meaning"],
        [
            [f"`{key}`", values(part, key in schema.get("required", ())), part["description"]]
            for key, part in keys.items()
        ],
    )
    for key, part in keys.items():
        inner = part.get("items") or part.get("additionalProperties") or part
        if any("description" in child for child in inner.get("properties", {}).values()):
            yield from key_tables(inner, (*path, key))


def values(part: Json, is_required: bool) -> str:
    said = ["required"] if is_required or part.get("needed") else []
    if "enum" in part:
        said.append(", ".join(f"`{value}`" for value in part["enum"]))
    if "maximum" in part:
        least = f"{part['minimum']:,}" if "minimum" in part else f"above {part['exclusiveMinimum']:,} and up"
        said.append(f"{least} to {part['maximum']:,}")
    if most := part.get("maxItems", part.get("maxProperties")):
        said.append(f"{'' if part.get('minItems') == most else 'at most '}{most:,} entries")
    if (default := part.get("default")) not in (None, "", [], {}):
        said.append(f"default `{default if isinstance(default, str) else json.dumps(default)}`")
    return "; ".join(said)


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "Each exits 0 on success, 1 on a negative finding or an unfinished run, and 2 on bad input."
    for name in (name for name in COMMANDS if name != "step"):
        parser = Command(add_help=False)
        add_command(parser, name)
        yield f"## luckproof {name}\n\n{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}."
        yield table(["Argument", "Meaning"], [argument(action) for action in parser._actions])
        if parser.epilog:
            yield f"```text\n{parser.epilog.strip()}\n```"


def argument(action: argparse.Action) -> list[str]:
    value = action.metavar or " or ".join(action.choices or ()) or action.dest.upper()
    values = [] if action.nargs == 0 else [value] if isinstance(value, str) else value
    return [f"`{' '.join([*action.option_strings, *values])}`", (action.help or "") % vars(action)]


def table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def generated() -> dict[Path, str]:
    pages = {"keys.md": keys_page(), "commands.md": commands_page()}
    return {
        **{
            CHECKOUT / "docs/reference" / name: "\n\n".join([GENERATED, *page]) + "\n"
            for name, page in pages.items()
        },
        **{CHECKOUT / "schemas" / name: text for name, text in editor_schemas().items()},
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
