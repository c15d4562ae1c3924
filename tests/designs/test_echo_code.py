import ast
import difflib
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import luckproof
from luckproof.designs.echo.code_problems import Problem, mutants, read_problems, tidied
from luckproof.designs.echo.code_repair import failing_mutants, load
from luckproof.designs.echo.code_running import run_tests
from luckproof.designs.echo.echo_design import ECHO
from luckproof.errors import InputError
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import load_protocol
from luckproof.tasks.planning.scaffold import shipped_folder

SHIPPED = "worlds/echo/problems.yaml"
PROBLEMS = read_problems((shipped_folder() / SHIPPED).read_text(), SHIPPED)
MBPP = Path(__file__).parents[3] / "shared/data/mbpp/sanitized-mbpp.json"
AREA = {
    "id": "area",
    "task": "Write area(w, h).",
    "solution": "def area(w, h):\n    return abs(w * h) + 0\n",
    "tests": ["assert area(2, 3) == 6"],
}
KEYS = {"echo": ECHO.keys}


def loaded(materials):
    return load(load_protocol(materials, "mine", KEYS), materials, Draws("of the run"))


def built(study, count, text=None, name="worlds/mine.yaml", **keys):
    if text is not None:
        (study.root / name).write_text(text)
        keys |= {"ingredients": name, "trust_ingredients": True}
    study.write_protocol(worlds=count, study="echo", environment="code", **keys)
    materials = Materials(study.root)
    return loaded(materials), materials.used


def problems_file(*problems):
    return yaml.safe_dump({"problems": list(problems)})


def raised_here(solution, tests):
    try:
        exec(f"{solution}\n{tests}", {})
    except Exception as error:
        return type(error).__name__
    return None


def test_every_shipped_problem_gives_two_whole_items_and_the_kinds_are_balanced(study):
    environment, _ = built(study, len(PROBLEMS))
    assert environment.fixed and environment.episode is None
    assert Counter(item.task for item in environment.items) == {problem.id: 2 for problem in PROBLEMS}
    kinds = Counter(item.kind for item in environment.items)
    assert len(kinds) == 6 and max(kinds.values()) <= 1.5 * min(kinds.values())
    tests = {problem.id: problem.test_program for problem in PROBLEMS}
    for item in environment.items:
        placebo, other = item.distractors
        actions = (item.correct_action, item.failed_action, placebo.action, other.action)
        right, failed, second, third = (
            raised_here(action.removeprefix("```python").removesuffix("```"), tests[item.task])
            for action in actions
        )
        assert right is None and third
        assert item.error.split("\n")[-1].startswith(failed)
        assert placebo.error.split("\n")[-1].startswith(second)
        assert failed in item.abstract and "(" not in item.abstract
        assert item.neutral and item.success and item.messages[0] == environment.items[0].messages[0]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.id)
def test_a_mutant_is_python_and_differs_in_one_line(problem):
    original = tidied(problem.solution)
    for mutant in mutants(problem.solution):
        ast.parse(mutant.source)
        changes = difflib.ndiff(original.split("\n"), mutant.source.split("\n"))
        assert sorted(line[0] for line in changes if line[0] in "+-") == ["+", "-"]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "i", "0", "2", "True"]),
    lambda part: st.one_of(
        st.builds("({} {} {})".format, part, st.sampled_from(["+", "*", "<", "==", "and"]), part),
        st.builds("max({}, {})".format, part, part),
    ),
    max_leaves=4,
)


@settings(max_examples=12)
@given(EXPRESSIONS, st.integers(0, 3))
@pytest.mark.end_to_end
def test_the_filter_keeps_exactly_the_mutants_that_fail(expression, a):
    solution = f"def f(a, i):\n    return {expression}"
    test = f"assert f({a}, 1) == {eval(expression, {'a': a, 'i': 1})}"
    kept = failing_mutants(Problem("f", "", solution, (test,), ""), Counter(), Draws("1"))
    expected = {mutant: raised_here(mutant.source, test) for mutant in mutants(solution)}
    assert {mutant: failure.exception for mutant, failure in kept} == {
        mutant: name for mutant, name in expected.items() if name
    }
    assert "SyntaxError" not in expected.values()


@pytest.mark.parametrize(
    "solution",
    [
        "while True:\n pass",
        "while True:\n try:\n  while True:\n   pass\n except BaseException: pass",
        "sum(range(10**15))",
        "while True: print('x' * 1000)",
        "raise SystemExit(0)",
        "import os; os._exit(0)",
        pytest.param(
            "kept = []\nwhile True: kept.append('x' * 10**8)",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory"),
        ),
    ],
)
@pytest.mark.end_to_end
def test_a_program_that_runs_away_or_exits_is_stopped(solution):
    assert run_tests(solution, "assert True") == "stopped"


@pytest.mark.end_to_end
def test_a_mutant_that_loops_is_not_kept():
    solution = "def f(n):\n    while n > 0:\n        n -= 1\n    return n"
    problem = Problem("f", "", solution, ("assert f(2) == 0",), "")
    kept = [mutant.source for mutant, _ in failing_mutants(problem, Counter(), Draws("1"))]
    looping = solution.replace("-=", "+=")
    assert kept and looping not in kept and looping in [mutant.source for mutant in mutants(solution)]


def test_a_solution_changes_no_file_and_sees_no_key(tmp_path, monkeypatch):
    file = tmp_path / "kept"
    file.write_text("kept")
    for solution in (f"open({str(file)!r}, 'w')", f"import os; os.remove({str(file)!r})"):
        assert run_tests(solution, "pass") == "stopped"
    assert file.read_text() == "kept"
    monkeypatch.setenv("SOME_KEY", "secret")
    assert (
        run_tests("import os, re, heapq; print('noise')", "assert 'SOME_KEY' not in os.environ") == "passed"
    )


@pytest.mark.parametrize(
    ("solution", "ending"),
    [
        ("def f(): return [].index(f)", "ValueError: <function f> is not in list"),
        (
            "def f(): from json import nope",
            "ImportError: cannot import name 'nope' from 'json' (__init__.py)",
        ),
        ("def f(): raise ValueError('\\ud800')", "ValueError: \\ud800"),
        ("def f(): raise ValueError('x' * 10**6)", "ValueError: " + "x" * 200),
    ],
)
def test_an_error_says_nothing_of_the_machine(solution, ending):
    assert run_tests(solution, "f()").traceback == (
        'Traceback (most recent call last):\n  File "tests.py", line 1, in <module>\n    f()\n'
        f'  File "solution.py", line 1, in f\n    {solution}\n{ending}'
    )


def test_endless_recursion_is_a_short_error():
    failure = run_tests("def f(): return f()", "f()")
    assert failure.exception == "RecursionError" and failure.traceback.count("File") == 2


def test_items_follow_the_seed_and_the_prompts_alone(study):
    first, used = built(study, 2)
    (study.root / next(path for path in used if "/built/" in path)).unlink()
    assert built(study, 2)[1] == used
    assert built(study, 2, seed=2)[0].items != first.items
    (study.root / "protocol/prompts/echo/code/neutral.j2").write_text("Noted.")
    assert built(study, 2)[0].items[0].neutral == "Noted."


def test_a_frozen_copy_runs_nothing_even_without_its_items(study, monkeypatch):
    environment, used = built(study, 2)
    monkeypatch.setattr(sys, "executable", str(study.root / "no python here"))
    assert loaded(Materials(None, used)) == loaded(Materials(study.root)) == environment
    with pytest.raises(InputError, match=r"worlds/built/code-\w+.jsonl is missing"):
        loaded(Materials(None, {path: text for path, text in used.items() if "/built/" not in path}))


def test_both_forms_of_mbpp_are_read_and_credited(study):
    code = "def area(w, h):\r\n\treturn math.floor(w * h) + 0"
    changes = [{"task_id": 7}, {"task_id": 8.0}, {"task_id": 9, "code": "print 1"}]
    shared = {"code": code, "test_list": AREA["tests"]}
    sanitized = {**shared, "prompt": AREA["task"], "test_imports": ["import math"]}
    full = {**shared, "text": AREA["task"], "test_setup_code": "import math", "challenge_test_list": []}
    listed = json.dumps([sanitized | change for change in changes], indent=1)
    lines = "\n\n".join(json.dumps(full | change) for change in changes)
    first, _ = built(study, 2, listed, "worlds/mbpp.json")
    assert first.items == built(study, 2, lines, "worlds/mbpp.jsonl")[0].items
    assert {item.task for item in first.items} == {"7", "8"}
    assert "CC BY 4.0" in first.description
    with pytest.raises(InputError, match=r"worlds.count: worlds/mbpp.json gives at most 2 tasks"):
        built(study, 3, listed, "worlds/mbpp.json")


@pytest.mark.skipif(not MBPP.exists(), reason="MBPP is not part of the project")
def test_the_published_mbpp_file_gives_items(study):
    assert len(built(study, 5, MBPP.read_text(), "worlds/mbpp.json")[0].items) == 10


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("yaml", problems_file(AREA | {"solution": "def area(:"}), r":2: problems\[0\]: .* not Python"),
        ("yaml", problems_file(AREA | {"tests": ["assert area(1, 1) == 2"]}), "fails its tests"),
        ("yaml", problems_file(AREA | {"solution": "while True:\n pass"}), "too much time"),
        ("yaml", problems_file(AREA | {"tests": ["area(1, 1) == 2"]}), "no test asserts"),
        ("yaml", problems_file(AREA | {"test": []}), "Did you mean `tests`"),
        ("yaml", problems_file(AREA, dict(AREA)), "`area` is used twice"),
        ("json", '[\n{"task_id": 1,}]', "mine.json:2: not JSON"),
        ("json", '[{"task_id": 1}]', "entry 1: prompt: missing"),
        ("jsonl", "\n3\n", "mine.jsonl:2: 3 must be a mapping"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(study, name, text, message):
    with pytest.raises(InputError, match=message):
        built(study, 2, text, f"worlds/mine.{name}")
    assert not (study.root / "worlds/built").exists()


def test_the_shipped_protocol_runs_and_verifies_from_its_frozen_items(study):
    protocol = yaml.safe_load((study.root / "protocol/echo-code.yaml").read_text())
    study.write_protocol(
        **protocol | {"worlds": 6, "endpoints": [{"id": "sim", "model": "simulated/echoes"}]}
    )
    study.run()
    shutil.rmtree(study.root / "worlds")
    assert "not built again" in study.luckproof("verify", str(study.records))
    estimates = luckproof.load(study.records)["estimates"].query("endpoint == 'pooled'").set_index("contrast")
    assert estimates.estimate["gain"] == pytest.approx(-23.92, abs=1)
    assert estimates.verdict["backfire"] == "effect"


@pytest.mark.end_to_end
def test_reading_the_echo_study_does_not_load_what_runs_code():
    program = "import sys, luckproof.designs.echo.echo_design; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "echo.code_repair" in loaded
    assert "echo.code_running" not in loaded and "echo.code_child" not in loaded
