"""Run a solution against its tests in a limited child process, and say how that ended."""

import ast
import marshal
import os
import re
import subprocess
import sys
import traceback
from typing import Literal

from luckproof.designs.echo import code_child
from luckproof.designs.echo.code_problems import Failure

# For a program that sleeps. One that works meets the child's own limits long before.
_WALL_SECONDS = 20


def run_tests(solution: str, tests: str) -> Failure | Literal["passed", "stopped"]:
    """Runs a solution's tests. `stopped` means that it met a limit or exited, so there is no error."""
    # No keys reach the child, and its sets keep one order. A cluster's Python may need the library path.
    variables = {"PYTHONHASHSEED": "0", "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    try:
        report = subprocess.run(
            [sys.executable, "-S", "-P", "-B", code_child.__file__],
            input=marshal.dumps((solution, tests)),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=variables,
            cwd=os.sep,
            timeout=_WALL_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired:
        return "stopped"
    if not report:
        return "stopped"
    if (result := ast.literal_eval(report.decode())) is None:
        return "passed"
    exception, message, frames = result
    lines = {code_child.SOLUTION: solution.split("\n"), code_child.TESTS: tests.split("\n")}
    stack = traceback.format_list([(file, line, name, lines[file][line - 1]) for file, line, name in frames])
    last_line = f"{exception}: {_without_machine(message)}" if message else exception
    text = "".join(["Traceback (most recent call last):\n", *stack, last_line])
    return Failure(exception, text, in_solution=not frames or frames[-1][0] == code_child.SOLUTION)


def _without_machine(message: str) -> str:
    message = re.sub(r" at 0x[0-9a-fA-F]*", "", message)
    message = re.sub(re.escape(sys.base_prefix) + r"\S*/", "", message)
    return message.encode(errors="backslashreplace").decode()
