"""Requests that a user's function answers. It runs in child processes.

There it can be timed out, cannot crash the journal's writer, and finds LiteLLM as it was installed.
"""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.caller import Recorder
from luckproof.endpoints.functions import start
from luckproof.endpoints.functions.host import GRACE_S, MAX_ENTRY_CHARACTERS
from luckproof.endpoints.functions.readings import Reading
from luckproof.endpoints.hosted.translate import users_environment
from luckproof.endpoints.seen import Seen
from luckproof.endpoints.sessions.gateway import Gateway, addresses, new_key
from luckproof.errors import WayOut
from luckproof.protocol.calls import Json, Reply, Request
from luckproof.protocol.settings import Settings

USUAL_PROCESSES = 4
"""Each holds its own copy of a memory library."""
_LEAST_IMPORT_S = 120
_MAX_LINE_BYTES = 16 * MAX_ENTRY_CHARACTERS
_LOCKED = re.compile(r"\block(ed|file|error|exception)?\b|already accessed|another (instance|process)", re.I)


class FunctionError(Exception):
    """A function gave no answer. The text says why."""

    def __init__(self, text: str, way_out: WayOut | None = None) -> None:
        super().__init__(text)
        self.way_out = way_out


class Functions:
    """One endpoint's functions, each with the processes in which it has been imported."""

    def __init__(
        self, recorder: Recorder, settings: Settings, root: Path, frozen: Mapping[str, str], concurrency: int
    ) -> None:
        """`frozen` are the registration's files, which stand in for those under `root`."""
        self._endpoint, self._settings = recorder.endpoint, settings
        self._seen = Seen(recorder.journal.path.parents[2])
        self._root = root.resolve()
        self._modules = {path: text for path, text in frozen.items() if path.endswith(".py")}
        self.processes = min(concurrency, settings.function_processes or USUAL_PROCESSES)
        self._notes = self._seen.folder.resolve() / "left-by-calls"
        self._idle: dict[str, list[_Host]] = defaultdict(list)

    async def close(self) -> None:
        await asyncio.gather(*(child.close() for children in self._idle.values() for child in children))

    async def run(self, request: Request, gateway: Gateway) -> Attempt:
        endpoint, idle = self._endpoint, self._idle[request.function]
        code = {"root": str(self._root), "folder": request.code_in, "modules": self._modules}
        setup = {"code": code, "notes": str(self._notes), "is_only_process": self.processes == 1}
        child = idle.pop() if idle else _Host(request.function, self._settings, setup)
        places = addresses(child.listener.getsockname()[1], child.api_key, endpoint.model_name)
        about = {
            "model": endpoint.model,
            "api_base": endpoint.api_base or os.environ.get(endpoint.api_base_env or ""),
            "gateway": {name: places[name] for name in ("base_url", "api_key", "model")},
        }
        try:
            async with gateway.serving(child.listener.dup(), child.api_key):
                answer = await child.call([about | request.argument, request.takes_json])
        except FunctionError as error:
            if not error.way_out and self.processes > 1 and _LOCKED.search(str(error)):
                cause = f"It runs in up to {self.processes} processes, and its store seems to allow one"
                return Attempt(Fault("function", f"{error}. {cause}", way_out=WayOut.ONE_PROCESS), None)
            return Attempt(Fault("function", str(error), way_out=error.way_out), None)
        finally:
            idle.append(child)
        self._seen.note_files(child.readings)  # Only code that has answered must stay as it is.
        child.readings.clear()
        text, tokens, cost = answer.pop("entry"), answer.pop("tokens", None), answer.pop("cost_usd", None)
        # Unless the function says what it spent, that is unknown, which is not the same as nothing.
        usage = (tokens[0], tokens[1]) if tokens else None
        is_counted = cost is not None or (usage is not None and endpoint.kind == "hosted")
        may_be_billed = answer.pop("may_spend") and not is_counted
        return Attempt(
            Reply(text, reported=answer or None), usage, cost_usd=cost, may_be_billed=may_be_billed
        )


async def files_loaded(function: str, settings: Settings) -> list[Reading]:
    """Imports the function without calling it."""
    code = {"root": "", "folder": "", "modules": {}}
    child = _Host(function, settings, {"code": code, "notes": "", "is_only_process": True})
    try:
        await child.start()
        return child.readings
    finally:
        await child.close()


class _Host:
    """One child process, and the port on which its gateway listens."""

    def __init__(self, function: str, settings: Settings, setup: Json) -> None:
        self._function, self._timeout_s = function, settings.timeout_s
        self._setup = setup | {
            "is_stateless": settings.stateless_functions,
            "may_copy": True,
            "may_preload": True,
        }
        # The same for all its calls, since a function may keep its client.
        self.listener, self.api_key = socket.create_server(("127.0.0.1", 0)), new_key()
        self._python = settings.function_python or sys.executable
        self._process: asyncio.subprocess.Process | None = None
        self.readings: list[Reading] = []

    async def start(self) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(
                *(self._python, start.__file__, self._function),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=users_environment(),
                limit=_MAX_LINE_BYTES,
                start_new_session=True,  # Ctrl-C must not cut short a call that is paid for.
            )
        except OSError as error:
            raise self._error(f"cannot be run with {self._python}: {error.strerror}") from None
        await self._answer(self._setup, max(self._timeout_s, _LEAST_IMPORT_S))

    async def call(self, line: object) -> Json:
        if self._process is None:
            await self.start()
        return await self._answer(line, self._timeout_s)

    async def close(self) -> None:
        self.listener.close()
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), GRACE_S)
            await self._kill()

    async def _answer(self, asked: object, seconds: float) -> Json:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(asked).encode() + b"\n")
        try:
            line = await asyncio.wait_for(self._process.stdout.readline(), seconds)
        except TimeoutError:
            await self._kill()
            raise self._error(f"did not return within the timeout of {seconds:g} s") from None
        if not line.endswith(b"\n"):
            await self.close()
            raise self._error(f"ended its process, with status {self._process.returncode}")
        try:
            answer: Json = json.loads(line)
        except ValueError:
            await self._kill()
            raise self._error(
                f"cannot be run with {self._python}, which wrote {line[:200]!r} on starting"
            ) from None
        self.readings += map(tuple, answer.pop("read", ()))
        if "next_setup" in answer:
            await self._kill()
            self._process, self._setup = None, self._setup | answer.pop("next_setup")
        if "error" in answer:
            raise self._error(answer["error"], WayOut[answer["way_out"]] if "way_out" in answer else None)
        return answer

    def _error(self, what_it_did: str, way_out: WayOut | None = None) -> FunctionError:
        return FunctionError(f"{self._function} {what_it_did}", way_out)

    async def _kill(self) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await self._process.wait()
