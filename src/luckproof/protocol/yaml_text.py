"""YAML without its surprises: no duplicate keys, and `no`, `010` and dates mean what they look like."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import yaml

from luckproof.errors import InputError, Place
from luckproof.errors import KeyPath as KeyPath


class TypedFloat(float):
    def __init__(self, text: str) -> None:
        if not math.isfinite(self):
            raise ValueError(f"{text} is no number that a table can hold")
        self._text = text

    def __repr__(self) -> str:
        return self._text


MAX_CHARACTERS = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, for `_scalar` to read by the rules of YAML 1.2."""

    depth = 0

    def fetch_more_tokens(self) -> None:
        # The scanner looks ahead over open brackets at quadratic cost, so it needs its own limit.
        self._limit(self.flow_level)
        super().fetch_more_tokens()

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        self._limit(self.depth)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def _limit(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            mark = self.get_mark()
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} deep", problem_mark=mark)


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    nodes: dict[KeyPath, yaml.Node]
    prefix: KeyPath = ()
    """Where `data` lies in the file, if it is only a part of it."""
    written_in: Mapping[KeyPath, "Document"] = field(default_factory=dict)
    """For each value that was taken from another file, by its path here: that part of the other file."""

    def part(self, key: str) -> "Document":
        return replace(self, data=self.data[key], prefix=(*self.prefix, key))

    def as_typed(self, value: Any, *path: str | int) -> Any:
        """The value at `path`. A number comes back as one that is shown as the file has it."""
        node = self.nodes.get((*self.prefix, *path))
        if node is None or type(value) not in (int, float) or (text := node.value.strip()) == str(value):
            return value
        return TypedFloat(text)

    def where(self, *path: str | int) -> Place:
        path = (*self.prefix, *path)
        for start, other in self.written_in.items():
            if path[: len(start)] == start:
                return other.where(*path[len(start) :])
        known = next((path[:n] for n in range(len(path), 0, -1) if path[:n] in self.nodes), None)
        return Place(self.name, self.nodes[known].start_mark.line + 1 if known else None, path)


def parse_yaml(text: str, name: str) -> Document:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"longer than the limit of {MAX_CHARACTERS:,} characters.", name)
    try:
        root = _composed(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and put quotes around text that holds `: ` or `#`."
        if "\u00a0" in text:
            fix = "The file holds no-break spaces, as pasted text often does. Type plain spaces instead."
        raise InputError(f"not valid YAML ({error.problem}).", Place(name, line), fix) from None
    except yaml.YAMLError:
        raise InputError("not valid YAML (it holds a control character).", name, "Remove it.") from None
    document = Document(name, None, {})
    return Document(name, _value(root, (), document) if root else {}, document.nodes)


def key_blocks(document: Document, text: str) -> dict[str, tuple[int, int]]:
    """Where each top-level key's lines start and end, without the comments above the next key."""
    root = document.nodes[()]
    if any(key.start_mark.column for key, _ in root.value):
        raise InputError("write each top-level key at the start of a line of its own.", document.name)
    starts = [key.start_mark.index for key, _ in root.value]
    blocks = {}
    for (key, _), start, end in zip(root.value, starts, [*starts[1:], root.end_mark.index], strict=True):
        lines = text[start:end].splitlines(keepends=True)
        while lines[-1].startswith("#") or not lines[-1].strip():
            lines.pop()
        blocks[key.value] = (start, start + len("".join(lines)))
    return blocks


@lru_cache(maxsize=32)
def _composed(text: str) -> yaml.Node | None:
    """The text's tree of nodes, cached: the scanner is slow, and many steps read the same files."""
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def _value(node: yaml.Node, path: KeyPath, document: Document) -> Any:
    document.nodes[path] = node
    if len(document.nodes) > MAX_VALUES or len(path) > MAX_DEPTH:
        raise InputError(f"its aliases expand past {MAX_VALUES:,} values or into themselves.", document.name)
    if isinstance(node, yaml.ScalarNode):
        return _scalar(node, path, document)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*path, index), document) for index, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key, line = key_node.value, key_node.start_mark.line + 1
        if not isinstance(key, str):
            raise InputError("a key must be plain text.", Place(document.name, line), "Put quotes around it.")
        if key in mapping:
            raise InputError("duplicate key.", Place(document.name, line, (key,)), "Keep one of the two.")
        mapping[key] = _value(value_node, (*path, key), document)
    merged = mapping.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        if not isinstance(base, dict):
            raise InputError("only a mapping can be merged.", document.where(*path, "<<"))
        mapping = {**base, **mapping}
    return mapping


def _scalar(node: yaml.ScalarNode, path: KeyPath, document: Document) -> Any:
    text: str = node.value
    if re.search("[\ud800-\udfff]", text):
        raise InputError("holds half a character pair.", document.where(*path), "Type the character itself.")
    if node.style:
        return text
    if text[:1] in ("“", "‘", "„") and text[-1] in "”’“" and " " not in text:
        raise InputError(f"{text} has typographic quotes.", document.where(*path), 'Use straight ones (").')
    text = text.strip("\u00a0")
    if text.lower() in ("", "~", "null"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})", text):
        return int(text)
    if re.fullmatch(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?", text):
        return float(text) if math.isfinite(float(text)) else text
    return text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Writes a text: as a block if it has lines, and in quotes if `_scalar` would misread it."""
        style = "|" if "\n" in text else None
        looks_like_a_value = re.match(r"[-+.0-9“‘„]|(true|false|null)$", text, re.IGNORECASE)
        if (looks_like_a_value and not style) or re.search("[\x85\xa0\u2028\u2029]", text):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_typed(self, number: float) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, repr(number), (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, repr(number))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(TypedFloat, _Dumper.represent_typed)


def as_yaml(data: Any, compact: bool = False) -> str:
    """The text that `parse_yaml` reads back as `data`. `compact` puts innermost lists and mappings inline."""
    flow = None if compact else False
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=110
    )
