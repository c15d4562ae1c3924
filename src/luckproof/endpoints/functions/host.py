"""The child process in which a user's function runs: a JSON line in, a JSON line out.

Its first line in holds the frozen code. Its first line out says whether the function could be imported, and
each line which files it has read since.
It may run in the user's own environment. So it and its neighbours import only the standard library and each
other, and keep to Python 3.9.
"""

from __future__ import annotations

import asyncio
import importlib
import inspect
import ipaddress
import json
import os
import queue
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, TextIO

from .copies import Original
from .readings import Reading, Readings, file_of
from .stores import Stores

Json = dict[str, Any]
GRACE_S = 5
MAX_ENTRY_CHARACTERS = 2**20

_INSTALLED = "/lib/python"
_REFUSES_A_COPY = re.compile(r"\bfork", re.I)
"""What libraries such as filelock say when they find themselves in a copy."""
_PROVIDERS_KEY = re.compile(
    r"(?!HOSTED_VLLM|VLLM|LLAMA|LM_STUDIO|OLLAMA)\w+_API_KEY"
    r"|ANTHROPIC_AUTH_TOKEN|AWS_BEARER_TOKEN_BEDROCK|AWS_ACCESS_KEY_ID|GOOGLE_APPLICATION_CREDENTIALS"
)


class _Reach:
    """Whether this process may have called a provider. A connection can stay open, so a sign lasts."""

    def __init__(self) -> None:
        self._went_public = self._went_out = False
        self.are_forks_ours = False
        sys.addaudithook(self._hook)

    @property
    def may_spend(self) -> bool:
        keys = (value for name, value in os.environ.items() if _PROVIDERS_KEY.fullmatch(name))
        return self._went_public or (self._went_out and any(keys))

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect" and isinstance(arguments[1], tuple):
            self._went_out = True
            with suppress(ValueError):
                self._went_public |= ipaddress.ip_address(arguments[1][0]).is_global
        elif event == "os.fork":
            self._went_out |= not self.are_forks_ours
        elif event in ("subprocess.Popen", "os.system", "os.posix_spawn") or (
            event == "import" and "-packages" in str(arguments[1])
        ):
            self._went_out = True  # Another program, or a compiled library, connects unseen.


class _Function:
    """The user's function, imported, and what watches it."""

    def __init__(self, name: str, setup: Json) -> None:
        self._module, self._setup = name.partition(":")[0], setup
        self._original, self._stores = Original(), Stores(setup["notes"], setup["is_only_process"])
        self._readings, self._reach = Readings(self._stores.opened), _Reach()
        self._function = _load(name, **setup["code"])
        self._reach.are_forks_ours = True
        self._loop = cache(asyncio.new_event_loop)  # Only one: an async client keeps its connections on it.
        self._last_loaded: Json = {"libraries": [], "variables": {}}

    def readings(self) -> list[Reading]:
        return self._readings.take(self._module)

    def answer(self, line: str) -> Json:
        """A call's answer. If it has `next_setup`, the next call needs a new process with those changes."""
        if self._setup["is_stateless"]:
            return self._call(line) | self._traces()
        if self._setup["may_preload"]:
            self._original.preload(**self._last_loaded)
        self._original.take_stock()
        read_before = self.readings()
        answer = self._call_apart(line)
        self._last_loaded = answer.pop("loaded", self._last_loaded)
        return answer | {"read": read_before + answer.get("read", [])}

    def _call_apart(self, line: str) -> Json:
        if not (self._setup["may_copy"] and self._original.can_be_copied()):
            return self._call_alone(line) | {"next_setup": {"may_preload": False}}  # A library may be why.
        answer = self._original.in_a_copy(partial(self._call_alone, line))
        if _REFUSES_A_COPY.search(answer.get("error", "")):
            return self._call_alone(line) | {"next_setup": {"may_copy": False}}
        return answer | {"next_setup": {}} if self._original.has_lost_a_file() else answer

    def _call_alone(self, line: str) -> Json:
        """The answer of a process's only call, with the installed libraries that it has loaded."""
        imported, search_path = set(sys.modules), list(sys.path)
        self._stores.begin_call()
        answer = self._original.only_call(partial(self._call, line)) | self._traces()
        # On another search path, the original could find other modules under the same names.
        new = [name for name in list(sys.modules) if name not in imported] if sys.path == search_path else []
        libraries = [name for name in new if _INSTALLED in str(file_of(name))]
        answer["loaded"] = {"libraries": libraries, "variables": dict(os.environ)}
        return answer | self._stores.end_call([json.loads(line), answer.get("entry"), answer.get("store")])

    def _call(self, line: str) -> Json:
        try:
            self._readings.call_began, self._reach.are_forks_ours = time.time(), False
            argument, takes_json = json.loads(line)
            entry = self._function(argument)
            entry = self._loop().run_until_complete(entry) if inspect.isawaitable(entry) else entry
            return _answer(_as_text(entry) if takes_json else entry)
        except (Exception, SystemExit) as error:
            return {"error": f"raised {_described(error)}"}

    def _traces(self) -> Json:
        return {"read": self.readings(), "may_spend": self._reach.may_spend}


def serve(name: str) -> None:
    # The function may print or read input, so the pipes move out of its way.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, lines), daemon=True).start()

    def send(answer: Json) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    try:
        function = _Function(name, json.loads(lines.get()))
    except (Exception, SystemExit) as error:
        send({"error": f"cannot be loaded: {_described(error)}"})
        return
    send({"read": function.readings()})
    while line := lines.get():
        send(function.answer(line))


def _listen(requests: TextIO, lines: queue.SimpleQueue[str]) -> None:
    for line in requests:
        lines.put(line)
    lines.put("")
    # The parent is done or dead. A function that hangs must not outlive it.
    time.sleep(GRACE_S)
    os.killpg(os.getpid(), signal.SIGKILL)


def _run_frozen(root: Path, modules: dict[str, str]) -> None:
    """The study folder's modules run as they were frozen. Each keeps its place, and so finds its data."""
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = Path(loader.path).resolve()
        if root not in path.parents or {"site-packages", "dist-packages"} & set(path.parts):
            return usual(loader, name)
        if (inside := path.relative_to(root).as_posix()) in modules:
            return compile(modules[inside], loader.path, "exec", dont_inherit=True)
        if str(path).startswith(str(Path(sys.base_prefix).resolve() / "lib")):
            return usual(loader, name)
        raise ImportError(
            f"{inside} is not frozen. List it under `code`, and run `luckproof amend` if registered"
        )

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _load(name: str, root: str, folder: str, modules: dict[str, str]) -> Callable[[Json], Any]:
    module_name, _, attribute = name.partition(":")
    own_folder = Path(__file__).resolve().parent  # Its modules must not hide the user's.
    sys.path[:] = [str(Path.cwd()), *(entry for entry in sys.path if Path(entry).resolve() != own_folder)]
    if folder:
        sys.path.insert(0, str(Path(root) / folder))
        _run_frozen(Path(root), modules)
    function: Callable[[Json], Any] = getattr(importlib.import_module(module_name), attribute)
    if not callable(function):
        raise TypeError(f"{attribute} is not a function")
    return function


def _as_text(returned: object) -> object:
    """Any JSON as a reply's text. A text, or a dict of one and its reports, stays as it is."""
    is_report = isinstance(returned, dict) and "text" in returned and returned.keys() <= {"text", *_REPORTS}
    return returned if is_report or isinstance(returned, str) else json.dumps(returned, allow_nan=False)


def _answer(returned: object) -> Json:
    more = dict(returned) if isinstance(returned, dict) else {"text": returned}
    entry = more.pop("text", None)
    if entry is None or (isinstance(entry, str) and not entry.strip()):
        ways = 'a writer that stores nothing returns "CHANGE NOTHING", and a reader that calls none "NO TOOL"'
        return {"error": f"returned {'a dict with no `text`' if more else 'nothing'}; {ways}"}
    if not isinstance(entry, str):
        return {"error": f"returned a value of type {type(entry).__name__}; return one string"}
    for key, value in more.items():
        if key not in _REPORTS:
            allowed = ", ".join(_REPORTS)
            return {"error": f"returned the key {key!r}; beside `text`, a dict may have {allowed}"}
        description, is_sound = _REPORTS[key]
        if not is_sound(value):
            return {"error": f"returned {value!r:.60} as `{key}`, which must be {description}"}
    size = len(entry) + (len(json.dumps(more, ensure_ascii=False)) if more else 0)
    if size > MAX_ENTRY_CHARACTERS:
        return {"error": f"returned {size:,} characters; the limit is {MAX_ENTRY_CHARACTERS:,}"}
    return {"entry": entry, **more}


def _are_tokens(value: Any) -> bool:
    is_pair = isinstance(value, (list, tuple)) and len(value) == 2
    return is_pair and all(type(count) is int and 0 <= count < 10**9 for count in value)


def _are_texts(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and all(isinstance(text, str) for text in value)


_REPORTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "tokens": ("two whole numbers, for input and output", _are_tokens),
    "cost_usd": ("a number of 0 or more", lambda value: type(value) in (int, float) and 0 <= value < 10**6),
    "retrieved": ("a list of texts", _are_texts),
    "store": ("a list of texts", _are_texts),
}


def _described(error: BaseException) -> str:
    place = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if not any(ours in frame.filename for ours in (__file__, "importlib", "asyncio")):
            place = f" at {Path(frame.filename).name}:{frame.lineno}"
            break
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:2000]}"
