"""Gives each call a copy of the process as the import left it, so that none finds what another kept."""

from __future__ import annotations

import atexit
import ctypes
import gc
import importlib
import io
import json
import os
import random
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .descriptors import Descriptor, open_descriptors

Json = dict[str, Any]
_OMP_PAUSE_HARD = 2
_EXIT_HANDLER_S = 2
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_OWN_THREADS = 2
"""The main one and the host's listener."""


class Original:
    """The process that imports the function. It is made before that import."""

    def __init__(self) -> None:
        self._own_descriptors = open_descriptors()
        self._opened: set[Descriptor] = set()
        self._buffered: list[Any] = []
        self._generators: list[Any] = []
        self._offsets: dict[int, int] = {}
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # A copy needs no listener.

    def preload(self, libraries: list[str], variables: dict[str, str]) -> None:
        """Imports the libraries that the last call did, to spare the others."""
        if libraries:
            os.environ.clear()
            os.environ.update(variables)  # A function may set some just before it imports a library.
        for name in libraries:
            with suppress(Exception, SystemExit):  # The call will meet that itself.
                importlib.import_module(name)

    def can_be_copied(self) -> bool:
        """Whether it has no threads, which a copy would lack, nor connections or programs to share."""
        if sys.platform != "linux":  # macOS's own libraries crash in a copy.
            return False
        _end_thread_pools()
        self._opened = open_descriptors() - self._own_descriptors
        for number, path, mode in self._opened:
            if Path(path).is_file() and mode != os.O_WRONLY:
                self._offsets.setdefault(number, os.lseek(number, 0, os.SEEK_CUR))
        is_connected = any(not descriptor.path.startswith("/") for descriptor in self._opened)
        return not (is_connected or _has_children() or _has_other_threads())

    def has_lost_a_file(self) -> bool:
        """Whether a copy has moved or deleted a file that it holds open, as when a log is rotated."""
        return not self._opened <= open_descriptors()

    def only_call(self, call: Callable[[], Json]) -> Json:
        """Makes the one call of this process, with random draws of its own, and then ends its work."""
        for generator in self._generators:
            if isinstance(generator, random.Random):
                generator.seed()
            else:
                generator.state = type(generator)().state
        with suppress(KeyError, AttributeError):
            sys.modules["torch"].default_generator.seed()
        answer = call()
        _run_exit_handlers()
        self.take_stock()
        return answer

    def in_a_copy(self, call: Callable[[], Json]) -> Json:
        for number, offset in self._offsets.items():  # Copies share their place in a file.
            os.lseek(number, offset, os.SEEK_SET)
        reading_end, writing_end = os.pipe()
        if (copy := os.fork()) == 0:
            try:
                atexit._clear()  # Those of the import are the original's to run.
                with os.fdopen(writing_end, "w") as pipe:
                    print(json.dumps(call()), file=pipe)
            finally:
                os._exit(0)
        os.close(writing_end)
        with os.fdopen(reading_end) as pipe:
            line = pipe.readline()
        status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
        _end_programs_left_running()
        return json.loads(line) if line else {"error": f"ended its process, with status {status}"}

    def take_stock(self) -> None:
        """Finds new random generators and buffers, and empties the buffers: each copy would write them."""
        numpy_generator = getattr(sys.modules.get("numpy.random"), "BitGenerator", random.Random)
        objects = gc.get_objects()
        gc.freeze()  # The next look then finds only what is new.
        self._generators += [
            new for new in objects if issubclass(type(new), (random.Random, numpy_generator))
        ]
        self._buffered += [new for new in objects if type(new) in _BUFFERED]
        for file in self._buffered:
            with suppress(OSError, ValueError):
                file.flush()


def _run_exit_handlers() -> None:
    """Runs what Python would on ending, such as a store's last save. One that waits is interrupted."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, _EXIT_HANDLER_S, _EXIT_HANDLER_S)
    for end_a_pool in reversed(vars(threading).get("_threading_atexits", [])):
        with suppress(KeyboardInterrupt):
            end_a_pool()
    with suppress(KeyboardInterrupt):
        atexit._run_exitfuncs()
    signal.setitimer(signal.ITIMER_REAL, 0)


def _end_thread_pools() -> None:
    """Ends the threads of torch and numpy, which start again when they are needed."""
    with suppress(AttributeError):
        ctypes.CDLL(None).omp_pause_resource_all(_OMP_PAUSE_HARD)
    if (probe := os.fork()) == 0:  # numpy's end at any fork.
        os._exit(0)
    os.waitpid(probe, 0)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _has_other_threads() -> bool:
    for _ in range(5):
        if len(list(Path("/proc/self/task").iterdir())) <= _OWN_THREADS:
            return False
        time.sleep(0.01)  # One that was told to end may need a moment.
    return True


def _end_programs_left_running() -> None:
    usual = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    signal.signal(signal.SIGTERM, usual or signal.SIG_DFL)
