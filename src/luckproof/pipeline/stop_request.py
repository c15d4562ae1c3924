"""How jobs are told to stop, by a signal or by a file, and how two commands take turns at one run."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from luckproof.errors import UnfinishedError
from luckproof.protocol.files import is_locked, locked, write_atomically


class InterruptedRunError(UnfinishedError):
    """A job was told to stop."""


def interruption() -> InterruptedRunError:
    return InterruptedRunError("it was interrupted.", way_out="Run the same command to go on.")


@contextmanager
def turn_at(folder: Path) -> Iterator[None]:
    """Holds a run's folder for one command: Snakemake deletes outputs that another might be reading."""
    path = folder / "work/run.lock"
    if is_locked(path):
        print(f"Another command is running {folder}. Waiting for it to end.", file=sys.stderr, flush=True)
    with locked(path):
        yield


class Signals:
    """The signals that stop all jobs in one event loop, which has only one handler for each.

    Calls in flight are paid for, so the first signal waits for them. A second one does not.
    """

    def __init__(self) -> None:
        self._stops: list[Callable[[UnfinishedError], None]] = []
        self.caught = False

    def pass_to(self, stop: Callable[[UnfinishedError], None]) -> None:
        self._stops.append(stop)
        if self.caught:
            stop(interruption())
            return
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._catch, number)

    def _catch(self, number: int) -> None:
        asyncio.get_running_loop().remove_signal_handler(number)
        self.caught = True
        for stop in self._stops:
            stop(interruption())


class StopRequest:
    """A file that tells a run's jobs to stop, on any machine. Snakemake does not pass SIGTERM on."""

    def __init__(self, run_folder: Path) -> None:
        self._path = run_folder / "work/stop"

    def make_on_sigterm(self) -> None:
        earlier = signal.getsignal(signal.SIGTERM)

        def handle(number: int, frame: FrameType | None) -> None:
            with suppress(OSError):
                write_atomically(self._path, "", durable=False)
            if callable(earlier):
                earlier(number, frame)

        if callable(earlier) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handle)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def require_none(self) -> None:
        if os.access(self._path, os.F_OK):  # Every call asks, and `exists` is slower.
            raise interruption()
