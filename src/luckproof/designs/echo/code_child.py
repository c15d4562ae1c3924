"""The script that runs one solution against its tests, in a process of its own.

It imports next to nothing, because it starts once for every mutant. Its limits stop accidents, not attacks.
"""

import marshal
import os
import resource
import sys

SOLUTION, TESTS = "solution.py", "tests.py"
# Counted, not timed, so that a busy machine keeps the same mutants as an idle one.
MOST_STEPS = 1_000_000
# For work inside one built-in operation, where no step is counted.
CPU_SECONDS = 2
MEMORY_BYTES = 512 * 2**20
_LONGEST_MESSAGE = 200
_REFUSED = ("ctypes.", "os.", "shutil.", "socket.", "subprocess.")
_NEEDED_BY_IMPORT = "os.listdir"


def _refuse_side_effects(event: str, arguments: tuple[object, ...]) -> None:
    """Ends the process at a write or a refused call: an edit can change which file a program deletes."""
    flags = arguments[2] if event == "open" else 0
    writes = isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR)
    if writes or (event.startswith(_REFUSED) and event != _NEEDED_BY_IMPORT):
        os._exit(1)


def _set_limits() -> None:
    limits = {resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_AS: MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for limit, value in limits.items():
        try:
            resource.setrlimit(limit, (value, value))
        except ValueError:  # The limit is lower already, or this is macOS, which has none on memory.
            continue
    steps = 0

    def count(*_: object) -> object:
        nonlocal steps
        steps += 1
        if steps > MOST_STEPS:
            os._exit(1)  # The solution could catch an exception.
        return count

    sys.addaudithook(_refuse_side_effects)
    sys.settrace(count)  # type: ignore[arg-type]


def _described(error: Exception) -> tuple[str, str, list[tuple[str, int, str]]]:
    frames, entry = [], error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if code.co_filename in (SOLUTION, TESTS):
            frames.append((code.co_filename, entry.tb_lineno, code.co_name))
        entry = entry.tb_next
    # Where the test called, and where it went wrong: a recursion has a thousand frames between them.
    return type(error).__name__, str(error)[:_LONGEST_MESSAGE], frames[:1] + frames[1:][-1:]


def _main() -> None:
    solution, tests = marshal.load(sys.stdin.buffer)
    report = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    _set_limits()
    names = {"__name__": "solution"}
    result = None
    try:
        exec(compile(solution, SOLUTION, "exec"), names)
        exec(compile(tests, TESTS, "exec"), names)
    except MemoryError:
        os._exit(1)
    except Exception as error:
        result = _described(error)
    os.write(report, ascii(result).encode())
    os._exit(0)


if __name__ == "__main__":
    _main()
