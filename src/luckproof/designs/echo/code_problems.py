"""Programming problems, from our own YAML or MBPP, and the programs that differ from one by an edit."""

import ast
import copy
import json
import keyword
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from luckproof.errors import InputError, Place
from luckproof.protocol.protocols import FORMAT
from luckproof.protocol.validation import NAME, TEXT, list_of, mapping, validated
from luckproof.protocol.yaml_text import Document, parse_yaml

_PAIRS = (
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.FloorDiv, ast.Mod),
    (ast.BitAnd, ast.BitOr),
    (ast.LShift, ast.RShift),
    (ast.And, ast.Or),
)
_SWAPS: dict[type, type] = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}


@dataclass(frozen=True)
class Failure:
    """How a program failed its tests."""

    exception: str
    """The name of the exception's class."""
    traceback: str
    in_solution: bool
    """Whether the solution raised it, and not a test that the solution answered wrongly."""


@dataclass(frozen=True)
class Mutant:
    kind: str
    source: str


def tidied(source: str) -> str:
    """The source laid out as mutants are, so that only the edit differs. Raises SyntaxError."""
    return ast.unparse(_parsed(source))


def mutants(source: str) -> list[Mutant]:
    tree = _parsed(source)
    found = {}
    for nodes, place in _places(tree):
        original = nodes[place]
        for kind, edited in _edits(original):
            nodes[place] = edited
            found[ast.unparse(tree)] = kind
        nodes[place] = original
    return [Mutant(kind, text) for text, kind in found.items()]


def _parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # About escapes in other people's regular expressions.
        return ast.parse(source)


def _places(tree: ast.AST) -> Iterator[tuple[Any, Any]]:
    """Each node as a container and a key, through which it can be replaced."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, list):
                yield from ((value, index) for index in range(len(value)))
            else:
                yield vars(parent), field


def _edits(node: Any) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.Compare(ops=[first, *others]):
            yield "comparison", _changed(node, ops=[_SWAPS[type(first)](), *others])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in _SWAPS:
            yield "operator", _changed(node, op=_SWAPS[type(op)]())
        case ast.Constant(value=bool(value)):
            yield "constant", _changed(node, value=not value)
        case ast.Constant(value=int(value)):
            yield "constant", _changed(node, value=value + 1)
        case ast.Name(id=name, ctx=ast.Load()):
            yield "name", _changed(node, id=_misspelt(name))
        case ast.Call(args=[*kept, _]):
            yield "argument", _changed(node, args=kept)
        case ast.Return(value=ast.expr() as value):
            yield "return", ast.Expr(value)


def _misspelt(name: str) -> str:
    other = name[:-1] if name.endswith("s") else f"{name}s"
    return other if other and not keyword.iskeyword(other) else name + name[-1]


def _changed(node: ast.AST, **fields: Any) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


_TESTS = list_of(TEXT, minItems=1)
_PROBLEM = {"id": {**NAME, "type": ["string", "integer"]}, "task": TEXT, "solution": TEXT, "tests": _TESTS}
_PROBLEMS = list_of(mapping(_PROBLEM, required=_PROBLEM), minItems=1)
_OURS = mapping({"format": FORMAT, "problems": _PROBLEMS}, required=["problems"])
_MBPP = {
    "type": "object",
    "properties": {
        "task_id": {"type": ["integer", "string"], "minLength": 1},
        "prompt": TEXT,
        "code": TEXT,
        "test_list": _TESTS,
        "test_imports": list_of(TEXT, default=[]),
        "test_setup_code": {"type": "string", "default": ""},
    },
    "required": ["task_id", "prompt", "code", "test_list"],
}


@dataclass(frozen=True)
class Problem:
    id: str
    task: str
    solution: str
    tests: tuple[str, ...]
    where: str
    """Its file and place, to start a message with."""
    setup: tuple[str, ...] = ()
    """The code that runs between the solution and the tests."""

    @property
    def test_program(self) -> str:
        return "\n".join([*self.setup, *self.tests]).replace("\r\n", "\n").replace("\r", "\n")


def is_mbpp(path: str) -> bool:
    return path.lower().endswith((".json", ".jsonl"))


def read_problems(text: str, path: str) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for problem in _mbpp(text, path) if is_mbpp(path) else _ours(text, path):
        if problems.setdefault(problem.id, problem) is not problem:
            raise InputError(f"the id `{problem.id}` is used twice.", problem.where, "Change one.")
    return list(problems.values())


def _ours(text: str, path: str) -> Iterator[Problem]:
    document = parse_yaml(text, path)
    for position, entry in enumerate(validated(document, _OURS)["problems"]):
        where = document.where("problems", position)
        tests = tuple(test.strip() for test in entry["tests"])
        if not any("assert" in test for test in tests):
            raise InputError("no test asserts anything.", where, "Write them as `assert f(1) == 2`.")
        yield Problem(_named(entry["id"]), entry["task"].strip(), entry["solution"], tests, where)


def _mbpp(text: str, path: str) -> Iterator[Problem]:
    for where, given in _entries(text, path):
        if isinstance(given, dict) and "text" in given:  # The full set's name for it.
            given = {"prompt": given["text"], **given}
        entry = validated(Document(where, given, {}), _MBPP)
        setup = tuple(filter(None, [*entry["test_imports"], entry["test_setup_code"]]))
        tests = tuple(entry["test_list"])
        yield Problem(_named(entry["task_id"]), entry["prompt"].strip(), entry["code"], tests, where, setup)


def _named(value: str | float) -> str:
    """A problem's id as text. A spreadsheet or a data frame writes 7 as 7.0."""
    return value if isinstance(value, str) else str(int(value))


def _entries(text: str, path: str) -> list[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        return [(f"{path}: entry {number}", entry) for number, entry in enumerate(_json(text, path, 1), 1)]
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    return [(f"{path}:{number}", _json(line, path, number)) for number, line in lines]


def _json(text: str, path: str, first_line: int) -> Any:
    fix = "Give MBPP as it is published: one list, or one problem on each line."
    try:
        data = json.loads(text)
        json.dumps(data, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(
            f"not JSON ({error.msg}).", Place(path, first_line + error.lineno - 1), fix
        ) from None
    except (RecursionError, ValueError):
        raise InputError("nested too deeply, or not text.", Place(path, first_line), fix) from None
    return data
