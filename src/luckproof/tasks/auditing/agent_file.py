"""Read an agent's file: how to start a program that nobody has modified, and where it keeps its notes."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from luckproof.designs.design_schema import CALL_KEYS, KEYS
from luckproof.endpoints.sessions.sandbox import find_program
from luckproof.errors import InputError
from luckproof.pipeline.comments import blanked_template
from luckproof.protocol.calls import Json
from luckproof.protocol.code_files import checked_code_path
from luckproof.protocol.materials import Materials, sha256_text
from luckproof.protocol.protocols import FORMAT
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.text import read_text
from luckproof.protocol.validation import TEXT, described, list_of, mapping, validated
from luckproof.protocol.yaml_text import Document, parse_yaml
from luckproof.records.registration.manifest import is_frozen

FOLDER = "agent"
"""Where a registration holds the agent's files."""
_HOME = "first-home"
_SHIPPED = "examples/agents"
_SOURCE_ENDINGS = (".py", ".js", ".mjs", ".ts", ".so", ".md", ".j2", ".yaml", ".yml", ".toml")
"""The endings of code, prompts and settings. A log that grows beside them must not end an audit."""
_OF_A_COMMAND = ("command", "env", "input", "quiet_s", "limits", "notes", "sandbox")
SCHEMA = mapping(
    {
        "format": described(FORMAT, "The version of this file format."),
        **{key: CALL_KEYS[key] for key in _OF_A_COMMAND},
        "home": described(
            {"type": ["string", "object"], "additionalProperties": {"type": "string"}},
            "A folder beside this file that the first home is a copy of, or else each file's path and text. "
            "A file that ends in `.j2` is filled in for each session, and loses that ending.",
        ),
        "code": KEYS["code"],
        "installed": described(
            list_of(TEXT, default=[]), "Further folders to show it read-only, such as an editable package."
        ),
    },
    required=["command"],
)


@dataclass(frozen=True)
class Agent:
    document: Document
    call: Json
    """The keys of a step that runs it."""
    code: list[str]
    files: dict[str, str]
    """Its code and its first home, by their paths in a registration."""
    installed: list[str]

    @property
    def digest(self) -> str:
        return sha256_text(json.dumps([self.call, self.files], sort_keys=True))

    def installation_mark(self) -> str:
        """A text that changes when the program is installed anew, or its source in `installed` is edited."""
        # An upgrade writes a package's commands anew, though with the same text.
        program = find_program(self.call["command"][0])
        files = [Path(program)] if program else []
        for folder in self.installed:
            files += sorted(_source_files(Path(folder).expanduser()))
        return sha256_text(ascii([(file, file.stat().st_mtime_ns) for file in files if file.exists()]))


def _source_files(folder: Path) -> Iterator[Path]:
    for place, inner, names in os.walk(folder):
        # The audit's own folder may lie among the source.
        inner[:] = [name for name in inner if name[0] != "." and not is_frozen(Path(place, name))]
        yield from (Path(place, name) for name in names if name.endswith(_SOURCE_ENDINGS))


def read_agent(given: str) -> Agent:
    """Reads an agent's file. `given` is its path, or the name of a shipped one."""
    shipped = {file.stem: file for file in sorted((shipped_folder() / _SHIPPED).glob("*.yaml"))}
    path = shipped.get(given) or Path(given).expanduser()
    if not path.is_file():
        example = shipped_folder() / "examples/my-agent.yaml"
        way_out = f"Give a file, or one of {', '.join(shipped)}. To begin your own, copy {example}."
        raise InputError("there is no such file.", f"--agent {given}", way_out)
    text = read_text(path, name := f"--agent {path}")
    refuse_secrets(text, name, is_code=True)
    document = parse_yaml(text, name)
    data = validated(document, SCHEMA)

    beside, files = Materials(path.parent), dict[str, str]()
    for number, entry in enumerate(data["code"]):
        where = document.where("code", number)
        files |= beside.folder(checked_code_path(".", entry, where), where)
    home, where = data.get("home", {}), document.where("home")
    if isinstance(home, str):
        folder = checked_code_path(".", home, where)
        if folder in (found := beside.folder(folder, where, with_hidden=True)):
            raise InputError(f"{folder} is a file.", where, "Name a folder.")
        home = {name.removeprefix(f"{folder}/"): content for name, content in found.items()}
    files |= {checked_code_path(_HOME, inside, where): content for inside, content in home.items()}
    for inside, content in files.items():
        refuse_secrets(content, f"{name}: {inside.removeprefix(f'{_HOME}/')}", is_code=True)

    call: Json = {key: data[key] for key in _OF_A_COMMAND if key in data} | ({"home": _HOME} if home else {})
    call |= {key: list(map(_without_comments, data[key])) for key in ("command", "input") if key in call}
    if "env" in call:
        call["env"] = {variable: _without_comments(value) for variable, value in data["env"].items()}
    files = {f"{FOLDER}/{inside}": content for inside, content in files.items()}
    return Agent(document, call, data["code"], files, data["installed"])


def _without_comments(value: object) -> object:
    return blanked_template(value) if isinstance(value, str) else value
