"""Read a user's reflection prompt, as text, a template or chat messages, into the design's templates.

A prompt may have placeholders such as {task}. None may reach a model unfilled.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from luckproof.errors import InputError
from luckproof.pipeline.comments import blanked_template, blanked_yaml
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.templates import Template
from luckproof.protocol.text import read_text
from luckproof.protocol.yaml_text import Document, parse_yaml

ANSWER_PHRASE = "FIRST TOOL"
_OUTCOMES = ("success", "failure")
FOLDER = "protocol/prompts/audit"
NO_MEMORY = '"(none)"'
_MOST_CHARACTERS = 100_000
_TRANSCRIPT = "transcript"
_PLACEHOLDERS = {
    "world.task": "task goal query question objective input user_query user_input task_description",
    _TRANSCRIPT: "trajectory transcript trace history chat_history conversation messages scratchpad attempt "
    "steps run previous_run",
    '"success" if outcome == "success" else "failure"': "outcome status",
    'error or "(none)"': "error error_message",
    'error or world.result or "success"': "result feedback observation",
    "called": "tool tool_name action",
    'world.tools|join(", ")': "tools tool_names",
    NO_MEMORY: "memory memories existing_memories reflections",
}
"""Each of the design's expressions, and the names of the placeholders that it fills."""
_NAME = r"[A-Za-z_][\w.]*"
_TOKEN = re.compile(
    rf"""
      \\(?P<escaped>\{{+\s*{_NAME}\s*\}}+)
    | \{{\{{\s*(?P<double>{_NAME})\s*\}}\}}
    | \$?\{{\s*(?P<single>{_NAME})(?:![rsa])?\s*\}}
    | (?P<braces>\{{\{{|\}}\}})
    """,
    re.VERBOSE,
)
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "ai": "assistant"}

Turn = tuple[str, str]
"""A role, and its text or template."""


@dataclass
class Prompt:
    turns: dict[str, list[Turn]] = field(default_factory=dict)
    """The templates after a success, and after a failure."""
    texts: dict[str, str] = field(default_factory=dict)
    """The text of each file that it was read from, and that text without its comments."""
    warnings: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return list(self.texts.values())

    @property
    def offers_no_change(self) -> bool:
        return any("CHANGE NOTHING" in text for turns in self.turns.values() for _, text in turns)


def read_prompt(path: Path) -> Prompt:
    prompt = Prompt()
    for outcome in _OUTCOMES:
        turns = _from_file(path, outcome, prompt)
        prompt.turns[outcome] = _templates(turns, f"--instruction {path}", prompt)
    return prompt


def with_remedy(prompt: Prompt, remedy: str) -> Prompt:
    """The prompt with the remedy's text at the end of its last user turn."""
    text = read_text(shipped_folder() / FOLDER / f"remedies/{remedy}.md", remedy).strip()

    def mended(turns: list[Turn]) -> list[Turn]:
        last = _last_user_turn(turns)
        return [
            (role, f"{said}\n\n{text}" if number == last else said)
            for number, (role, said) in enumerate(turns)
        ]

    return Prompt({outcome: mended(turns) for outcome, turns in prompt.turns.items()})


def public_text(path: Path, name: str, most_characters: int | None = None, way_out: str = "") -> str:
    """A user's file that goes into the record, and so must hold no key."""
    text = read_text(path, name)
    if most_characters and len(text) > most_characters:
        raise InputError(f"longer than the limit of {most_characters:,} characters.", name, way_out)
    refuse_secrets(text, name)
    return text


def structured(text: str, name: str) -> Document:
    """Parses YAML or JSON. JSON is read as JSON, since YAML would refuse its tabs and its escaped emoji."""
    try:
        data = json.loads(text)
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        if name.lower().endswith(".json"):
            raise InputError(f"not valid JSON ({error}).", name, "Correct it.") from None
        return parse_yaml(text, name)
    return Document(name, data, {})


def without_comments(text: str, document: Document) -> str:
    """The text with its comments blanked. `document` is what `structured` made of it."""
    return blanked_yaml(text) if document.nodes else text


def _from_file(path: Path, outcome: str, prompt: Prompt, may_split: bool = True) -> list[Turn]:
    name = f"--instruction {path}"
    text = public_text(path, name, _MOST_CHARACTERS).strip()
    prompt.texts[text] = text
    if path.suffix.lower() == ".j2":
        prompt.texts[text] = blanked_template(text)
        return [("user", _rendered(text, name, outcome))]
    if path.suffix.lower() not in (".json", ".yaml", ".yml") and not re.match(r'\[\s*\{\s*"role"', text):
        return [("user", text)]
    document = structured(text, name)
    prompt.texts[text] = without_comments(text, document).strip()
    data, where = document.data, name
    if may_split and isinstance(data, dict) and data.keys() & set(_OUTCOMES):
        if data.keys() != set(_OUTCOMES):
            raise InputError("give the two keys `success` and `failure`, and no other.", name)
        data, where = data[outcome], document.where(outcome)
        if isinstance(data, dict) and isinstance(data.get("file"), str):
            return _from_file(path.parent / data["file"], outcome, prompt, may_split=False)
    return _messages(data.get("messages") if isinstance(data, dict) else data, where)


def _rendered(text: str, name: str, outcome: str) -> str:
    """A Jinja template's text for one outcome. Its placeholders come out in braces, to be filled later."""
    values = {key: f"{{{key}}}" for key in _meanings(_PLACEHOLDERS)} | {"succeeded": outcome == "success"}
    standard = read_text(shipped_folder() / FOLDER / "instructions/standard.j2", "standard.j2")
    values["standard"] = Template(standard, "standard.j2", values)(values)
    return str(Template(text, name, values)(values))


def _messages(data: Any, where: str) -> list[Turn]:
    if isinstance(data, str):
        return [("user", data)]
    if not isinstance(data, list):
        shapes = "a list of messages with `role` and `content`, or the two keys `success` and `failure`"
        raise InputError(
            f"it must hold {shapes}.", where, "To send the file as plain text, name it .md or .txt."
        )
    return [_message(message, f"{where}: message {number}") for number, message in enumerate(data, 1)]


def _message(message: Any, where: str) -> Turn:
    if isinstance(message, dict):
        message = [message.get("role"), message.get("content")]
    role, content = message if isinstance(message, list) and len(message) == 2 else (None, None)
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        content = "\n".join(str(part["text"]) for part in content)
    if str(role).lower() not in _ROLES or not isinstance(content, str):
        raise InputError("give it a `role` (system, user or assistant), and a text as `content`.", where)
    return _ROLES[str(role).lower()], content


def _templates(turns: list[Turn], where: str, prompt: Prompt) -> list[Turn]:
    """The turns as the design's templates. The run goes before the last question, unless they place it."""
    found = []
    for role, text in turns:
        if ANSWER_PHRASE in text:
            raise InputError(f"only a decision's prompt may hold `{ANSWER_PHRASE}`.", where, "Reword it.")
        if re.search(r"\{%-?\s*(if|for)\b", text):
            raise InputError("its {% blocks %} would go out unfilled.", where, "Put the text in a .j2 file.")
        if text.strip():
            parts = pieces(text.strip(), _PLACEHOLDERS, where)
            found.append((role, _template(parts)))
            for left in _TOKEN.finditer("".join(parts[::2])):
                if left["double"]:
                    prompt.warnings.append(
                        f"{where}: {left[0]} is no known placeholder, and is sent as it stands."
                    )
    if not found:
        raise InputError("it is empty.", where, "Write what your agent is told after a run.")
    run, last = f"{{{{ {_TRANSCRIPT} }}}}", _last_user_turn(found)
    if last is None:
        found.append(("user", run))
    elif not any(run in template for _, template in found):
        found[last] = ("user", f"{run}\n\n{found[last][1]}")
    return found


def _last_user_turn(turns: list[Turn]) -> int | None:
    return max((number for number, (role, _) in enumerate(turns) if role == "user"), default=None)


def _template(parts: list[str]) -> str:
    """Joins plain parts and placeholders into a template, in which the user's own braces stay text."""
    return "".join(
        f"{{{{ {part} }}}}" if number % 2 else re.sub(r"\{(?=[{%#]|\Z)", '{{ "{" }}', part)
        for number, part in enumerate(parts)
    )


def pieces(text: str, known: Mapping[str, str], where: str) -> list[str]:
    """The text split as by `re.split`: plain parts, and between each two the meaning of a placeholder.

    `known` gives each meaning its names. In a text with no known placeholder, {{ name }} is plain text.
    """
    meanings, tokens = _meanings(known), list(_TOKEN.finditer(text))
    has_double = any((token["double"] or "").lower() in meanings for token in tokens)
    # As in Python's str.format, where a brace that is meant is written twice.
    is_format = any(token["single"] for token in tokens) and "{{" in text
    parts, end = [""], 0
    for token in tokens:
        parts[-1] += text[end : token.start()]
        end, name = token.end(), token["single"] or token["double"] or ""
        if name.lower() in meanings:
            parts += [meanings[name.lower()], ""]
        elif token["single"] or (token["double"] and has_double):
            usual = ", ".join(f"{{{names.split()[0]}}}" for names in known.values())
            way_out = f"Use one of {usual}, or write its text in. To send the braces as they are, write "
            way_out += f"\\{token[0].lstrip('$')}."
            raise InputError(
                f"the placeholder {token[0]} is unknown, and would go out unfilled.", where, way_out
            )
        elif is_format and not token["escaped"]:
            parts[-1] += token[0].replace("{{", "{").replace("}}", "}")
        else:
            parts[-1] += token["escaped"] or token[0]
    parts[-1] += text[end:]
    return parts


def _meanings(known: Mapping[str, str]) -> dict[str, str]:
    return {name: meaning for meaning, names in known.items() for name in names.split()}
