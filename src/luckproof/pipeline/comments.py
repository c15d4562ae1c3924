"""Comments in a study's YAML and templates. They are the author's own notes, and no part of the study.

So a registration, which gets published, has them blanked, and editing one needs no amendment.
"""

import re
from collections.abc import Callable
from itertools import groupby

import yaml
from jinja2 import TemplateSyntaxError

from luckproof.designs.design import FactorialDesign
from luckproof.errors import InputError
from luckproof.legacy.shipped_comments import has_own_comments
from luckproof.pipeline.experiment import Experiment, frozen_experiment
from luckproof.protocol.protocols import protocol_path
from luckproof.protocol.templates import SANDBOX
from luckproof.protocol.yaml_text import parse_yaml
from luckproof.records.registration.manifest import Manifest

_YAML_COMMENT = re.compile("([ \t]*#)[^\n\r\x85\u2028\u2029]*")
_TEMPLATE_COMMENT = re.compile(r"(\{#[-+]?)(.*?)([-+]?#\})", re.DOTALL)


class Comments:
    """The comments in an experiment's YAML and templates. In any other file, every character counts."""

    def __init__(self, experiment: Experiment) -> None:
        design, materials = experiment.design, experiment.materials
        compiled = design.script.templates if isinstance(design, FactorialDesign) else []
        files = materials.used.keys() - materials.code
        named = {template.name for template in compiled}
        self._templates = {path for path in files if path in named or path.endswith(".j2")}
        self._yaml = {
            path for path in files if path == experiment.plan.path or path.endswith((".yaml", ".yml"))
        }
        self._protocol = protocol_path(experiment.protocol.name)
        self._template_texts = {template.text for template in compiled}

    def blanked(self, path: str, text: str) -> str:
        """One of its files without what the comments say. Every line keeps its number."""
        if path in self._templates:
            return blanked_template(text)
        if path not in self._yaml:
            return text
        blank = blanked_yaml(text)
        return _blanked_where(blank, lambda shorter: self.says_the_same(path, text, shorter))

    def says_the_same(self, path: str, text: str, other: str) -> bool:
        """Whether `other` differs from the text of one of its files only in comments, or in YAML's layout."""
        if text == other:
            return True
        if path in self._templates:
            return _is_same_template(text, other)
        if path not in self._yaml:
            return False
        try:
            ours, theirs = parse_yaml(text, path).nodes, parse_yaml(other, path).nodes
        except InputError:
            return False
        return list(ours) == list(theirs) and all(self._is_same(path, ours[key], theirs[key]) for key in ours)

    def is_same_value(self, value: object, other: object) -> bool:
        """Whether two values of its protocol are equal, apart from the comments in a template."""
        if isinstance(value, str) and isinstance(other, str) and value in self._template_texts:
            return value == other or _is_same_template(value, other)
        return value == other

    def _is_same(self, path: str, node: yaml.Node, other: yaml.Node) -> bool:
        if not (isinstance(node, yaml.ScalarNode) and isinstance(other, yaml.ScalarNode)):
            return type(node) is type(other)
        if bool(node.style) != bool(other.style):  # In quotes, a number is a text.
            return False
        return (
            self.is_same_value(node.value, other.value)
            if path == self._protocol
            else node.value == other.value
        )


def commented_files(manifest: Manifest) -> list[str]:
    """Its YAML and templates that hold their authors' comments, as those of releases 1 to 3 may."""
    comments = Comments(frozen_experiment(manifest))
    return [
        path for path, text in manifest.files.items() if has_own_comments(text, comments.blanked(path, text))
    ]


def blanked_yaml(text: str) -> str:
    blank = _blanked_yaml(text, "")
    ours, theirs = (
        [getattr(token, "value", None) for token in yaml.scan(one, yaml.BaseLoader)] for one in (text, blank)
    )
    # A text in `|+` would take in the emptied lines.
    return blank if ours == theirs else _blanked_yaml(text, r"\1")


def blanked_template(text: str) -> str:
    return _blanked_where(text, lambda shorter: _is_same_template(text, shorter))


def _blanked_where(text: str, says_the_same: Callable[[str], bool]) -> str:
    """Empties each `{# #}` that is a template's comment. One in a string or a `raw` block is none."""
    for start in reversed([opening.start() for opening in re.finditer(r"\{#", text)]):
        if found := _TEMPLATE_COMMENT.match(text, start):
            line_starts = "".join(re.findall(r"\n[ \t]*", found[2]))
            for filling in (f" {line_starts}", f"_{line_starts}_"):  # In plain YAML, " #" would end the text.
                shorter = f"{text[:start]}{found[1]}{filling}{found[3]}{text[found.end() :]}"
                if says_the_same(shorter):
                    text = shorter
                    break
    return text


def _is_same_template(text: str, other: str) -> bool:
    try:
        return _tokens(text) == _tokens(other)
    except TemplateSyntaxError:
        return False


def _tokens(template: str) -> list[object]:
    """A template's tokens. Jinja yields none for a comment but splits the text there, so that is rejoined."""
    tokens: list[object] = []
    for is_text, run in groupby(SANDBOX.lexer.tokenize(template), lambda token: token.type == "data"):
        if is_text:
            tokens.append("".join(token.value for token in run))
        else:
            tokens += [(token.type, token.value) for token in run]
    return tokens


def _blanked_yaml(text: str, mark: str) -> str:
    """Puts `mark` for each comment. They lie between tokens, and after the `|` or `>` of a text."""
    parts, done = [], 0
    for token in yaml.scan(text, yaml.BaseLoader):
        start, end = token.start_mark.index, token.end_mark.index
        if isinstance(token, yaml.ScalarToken) and token.style in ("|", ">"):
            start += len(text[start:end].splitlines()[0])
        if end > done:
            parts += [_YAML_COMMENT.sub(mark, text[done:start]), text[start:end]]
            done = end
    return "".join(parts)
