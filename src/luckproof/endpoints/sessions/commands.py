"""One run of a user's command: its home is laid out, it is watched until it ends, and its home is kept."""

import asyncio
import importlib.util
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.caller import Caller
from luckproof.endpoints.sessions import homes, sandbox
from luckproof.endpoints.sessions.gateway import Gateway, ServeTools, addresses, new_key
from luckproof.errors import InputError
from luckproof.protocol.calls import OK, Json, Reply
from luckproof.protocol.code_files import TEMPLATE_SUFFIX, files_under, filled_in
from luckproof.protocol.text import one_line

if TYPE_CHECKING:
    from luckproof.endpoints.sessions.tool_server import ToolServer

_LAUNCHER = Path(__file__).with_name("launcher.py").read_text()
_TICK_S = 0.2
_TICKS_BETWEEN_WEIGHINGS = 5
_GRACE_S = 5
_PATIENCE_AT_START = 12
"""A program may take this many quiet spells to start, before its second line is sent without a model call."""
_ERRORS_KEPT_BYTES = 4000
_LAST_LINES = 6
_MOST_TOOL_CALLS = 1000
_VARIABLES = {
    "OPENAI_BASE_URL": "base_url",
    "OPENAI_API_KEY": "api_key",
    "ANTHROPIC_BASE_URL": "origin",
    "ANTHROPIC_API_KEY": "api_key",
    "LUCKPROOF_MODEL": "model",
    "LUCKPROOF_TOOLS_URL": "tools_url",
    "HOME": "home",
}


def programs_of(session: Json, frozen: Mapping[str, str], where: str) -> list[str]:
    """The command's program, and those that run it. It raises where a session could not start."""
    if session["sandbox"]:
        sandbox.require_sandbox(where)
    if session["tools"] and not importlib.util.find_spec("mcp"):
        raise InputError("a command's `tools` need an extra.", where, 'Run: pip install "luckproof[agents]"')
    name = session["command"][0]
    if (text := _code_of(session, frozen).get(name.removeprefix("./"))) is not None:
        return sandbox.with_interpreter(name, text.partition("\n")[0])
    if program := sandbox.find_program(name):
        return sandbox.with_interpreter(program)
    way_out = "Install it or put it on the PATH. A script of your own must be listed under `code`."
    raise InputError(f"the program {name!r:.80} is not found.", where, way_out)


def _code_of(session: Json, frozen: Mapping[str, str]) -> dict[str, str]:
    return files_under(frozen, session["code_in"], session["code"])


def _share_of_a_core() -> float:
    """How fast a program's own time passes. On a crowded machine it must not be cut off in mid-thought."""
    # A job on a cluster may have only a few of its machine's cores.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores / max(cores, os.getloadavg()[0])


class Commands:
    """Runs the commands of one journal, whose lock makes the scratch folder ours."""

    def __init__(self, caller: Caller, root: Path, frozen: Mapping[str, str]) -> None:
        self._caller, self._root, self._frozen = caller, root, frozen
        journal = caller.recorder.journal.path
        self._homes = homes.Homes(journal.parents[2])
        self._scratch = (journal.parents[2] / "work/sessions" / journal.parent.name / journal.stem).absolute()
        self._tool_server: ToolServer | None = None
        self._has_shown_a_crash = False
        homes.remove(self._scratch)
        self._scratch.mkdir(parents=True, exist_ok=True)
        sandbox.write_accounts(self._scratch)

    async def close(self) -> None:
        if self._tool_server:
            await self._tool_server.close()
        homes.remove(self._scratch)

    async def run(self, session: Json, gateway: Gateway) -> Attempt:
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            if session["sandbox"]:
                return await self._run_in(home, session, gateway, None)
            with socket.create_server(("127.0.0.1", 0)) as listener:
                return await self._run_in(home, session, gateway, listener)
        finally:
            await asyncio.to_thread(homes.remove, home)

    async def _run_in(
        self, home: Path, session: Json, gateway: Gateway, listener: socket.socket | None
    ) -> Attempt:
        """Runs a session in its home. `listener` is None for a sandbox, which must open its own."""
        port = listener.getsockname()[1] if listener else sandbox.PORT
        places = addresses(port, new_key(), self._caller.recorder.endpoint.model_name)
        places["home"] = str(home) if listener else sandbox.HOME
        given = {path: filled_in(text, places) for path, text in session["files"].items()}
        given |= _code_of(session, self._frozen)
        before = await asyncio.to_thread(self._lay_out, home, session, given)

        process = _Process(session, gateway, home, places, self._caller.stopped)
        try:
            handed = await self._start(process)
            if listener := listener or handed:
                async with gateway.serving(listener, places["api_key"], self._tools(process)):
                    await process.watch()
                    await process.end()
        finally:
            await process.end()
        if isinstance(status := await process.outcome(), Fault):
            return Attempt(status)

        # One that had to be ended leaves the home as it found it.
        record: Json = {"exit": process.exit_code, "tools": process.tool_calls, "home": session["from"]}
        if status in (OK, "crashed"):
            record["home"], after = await asyncio.to_thread(self._homes.keep, home, given)
            record["changes"] = await asyncio.to_thread(self._homes.changes, before, after, session["notes"])
        output, errors = process.output.decode(errors="replace"), process.errors.decode(errors="replace")
        if status == "crashed" and not self._has_shown_a_crash:
            self._has_shown_a_crash = True
            said = f"A session crashed with status {process.exit_code}, and is missing. It said last:"
            last = [one_line(line)[:300] for line in errors.strip().splitlines()[-_LAST_LINES:]]
            print(said, *(last or ["nothing"]), sep="\n  | ", file=sys.stderr)
        calls = [{"name": call["name"], "arguments": call["arguments"]} for call in process.tool_calls]
        reply = Reply(output, status, tool_calls=calls or None, session=record)
        return Attempt(reply, private={"stderr": errors} if errors else None)

    def _lay_out(self, home: Path, session: Json, given: Mapping[str, str]) -> homes.Listing:
        if session["from"]:
            listing = self._homes.listing(session["from"])
        else:
            first = files_under(self._frozen, session["home"], ["."]) if session["home"] else {}
            listing = self._homes.first({p: t for p, t in first.items() if not p.endswith(TEMPLATE_SUFFIX)})
        self._homes.lay_out(home, listing, given)
        return listing

    async def _start(self, process: "_Process") -> socket.socket | None:
        session, home, places = process.session, process.home, process.places
        programs = programs_of(session, self._frozen, "command")
        variables = {"PATH": sandbox.search_path(programs), "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        variables |= {name: places[place] for name, place in _VARIABLES.items()}
        variables |= {name: filled_in(text, places) for name, text in session["env"].items()}
        if not session["sandbox"]:
            return await process.start([], programs[0], variables)
        installed = tuple(program for program in programs if program.startswith("/"))
        walls = sandbox.walls(installed, self._root, tuple(self._caller.settings.installed))
        return await process.start(sandbox.with_home(walls, home, self._scratch, variables), programs[0], {})

    def _tools(self, process: "_Process") -> ServeTools | None:
        if not process.session["tools"]:
            return None
        from luckproof.endpoints.sessions.tool_server import ScriptedTools, ToolServer

        self._tool_server = self._tool_server or ToolServer()
        tools = ScriptedTools(process.session["tools"], process.tool_calls, _MOST_TOOL_CALLS)
        return partial(self._tool_server.serve, tools)


@dataclass
class _Process:
    """A session's launcher, with all that it starts."""

    session: Json
    gateway: Gateway
    home: Path
    places: dict[str, str]
    """What its templates are filled in with."""
    stopped: asyncio.Event

    def __post_init__(self) -> None:
        self._limits = self.session["limits"]
        self._most_output = self._limits["output_kb"] * 2**10
        self._most_home = self._limits["home_mb"] * 2**20
        self._process: asyncio.subprocess.Process | None = None
        self._readers: list[asyncio.Task[None]] = []
        self._control, self._its_control = socket.socketpair()
        self._ended_by = self._last_words = ""
        self.output, self.errors = bytearray(), bytearray()
        self.tool_calls: list[Json] = []
        self.exit_code: int | None = None

    async def start(self, walls: list[str], program: str, variables: dict[str, str]) -> socket.socket | None:
        """Starts the launcher. For a sandbox, returns the socket on which its calls come in."""
        control, port = self._its_control.fileno(), sandbox.PORT if walls else 0
        most = self._most_home + 1, self._limits["memory_mb"] * 2**10, self._limits["processes"]
        launcher = [sandbox.PYTHON, "-I", "-S", "-c", _LAUNCHER, *map(str, (control, port, *most))]
        command = [program, *(filled_in(word, self.places) for word in self.session["command"][1:])]
        with self._its_control:
            self._process = await asyncio.create_subprocess_exec(
                *(walls + launcher + command),
                stdin=asyncio.subprocess.PIPE if self.session["input"] else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                cwd=self.home,
                env=variables,
                pass_fds=[control],
                start_new_session=True,  # Ctrl-C must not pass for the program's crash.
            )
        assert self._process.stdout and self._process.stderr
        reading = self._read_output(self._process.stdout), self._read_errors(self._process.stderr)
        self._readers = list(map(asyncio.create_task, reading))
        handed = (await asyncio.to_thread(socket.recv_fds, self._control, 1, 1))[1] if walls else []
        self._control.setblocking(False)
        return socket.socket(fileno=handed[0]) if handed else None

    async def watch(self) -> None:
        """Waits until the program ends or must be ended. Its time waiting for the model does not count."""
        ending = asyncio.create_task(asyncio.get_running_loop().sock_recv(self._control, 1024))
        typing = asyncio.create_task(self._type())
        ticks, own_ticks, stopped_ticks = 0, 0.0, 0
        try:
            while not (await asyncio.wait([ending], timeout=_TICK_S))[0]:
                ticks += 1
                own_ticks += 0 if self.gateway.is_busy else _share_of_a_core()
                stopped_ticks += self.stopped.is_set()
                if self.gateway.failure or stopped_ticks * _TICK_S > _GRACE_S:
                    self._ended_by = "stop"
                elif own_ticks * _TICK_S > self._limits["seconds"]:
                    self._ended_by = "time_limit"
                else:
                    self._ended_by = await self._limit_passed(weighs=ticks % _TICKS_BETWEEN_WEIGHINGS == 0)
                if self._ended_by:
                    return
            self._last_words = ending.result().decode(errors="replace")
        finally:
            ending.cancel()
            typing.cancel()
            await asyncio.wait([ending, typing])

    async def end(self) -> None:
        """Ends the session by closing the launcher's socket. After a grace period, it is killed."""
        self._control.close()
        if process := self._process:
            self._process = None
            try:
                await asyncio.wait_for(asyncio.gather(process.wait(), *self._readers), _GRACE_S)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    async def outcome(self) -> str | Fault:
        """The reply's status, or why the session cannot count."""
        if self._ended_by == "stop" or self.gateway.failure:
            return Fault("interrupted", "the run stopped")
        if self._last_words in ("too_much_memory", "too_many_processes"):
            return self._last_words
        if self._last_words.lstrip("-").isdecimal():
            self.exit_code = int(self._last_words)
        elif not self._ended_by:
            cause = self._last_words or one_line(self.errors.decode(errors="replace")) or "it was killed"
            return Fault("command", f"{self.session['command'][0]}: {cause}")
        own_ending = "crashed" if self.exit_code else OK
        return self._ended_by or await self._limit_passed(weighs=True) or own_ending

    async def _limit_passed(self, weighs: bool) -> str:
        if self.gateway.has_too_many_calls or len(self.tool_calls) > _MOST_TOOL_CALLS:
            return "too_many_calls"
        if len(self.output) > self._most_output:
            return "too_much_output"
        if weighs and await asyncio.to_thread(homes.is_too_large, self.home, self._most_home):
            return "home_too_large"
        return ""

    async def _type(self) -> None:
        assert self._process
        if not (stdin := self._process.stdin):
            return
        quiet_s, sent_at = self.session["quiet_s"], time.monotonic()
        for number, line in enumerate(self.session["input"]):
            while number and not self._has_been_quiet(quiet_s, sent_at, is_starting=number == 1):
                await asyncio.sleep(min(_TICK_S, quiet_s))
            stdin.write(f"{filled_in(line, self.places)}\n".encode(errors="replace"))
            sent_at = time.monotonic()
        stdin.close()

    def _has_been_quiet(self, quiet_s: float, sent_at: float, is_starting: bool) -> bool:
        last_call = self.gateway.quiet_since
        if is_starting and last_call is None:
            quiet_s *= _PATIENCE_AT_START
        waited_s = time.monotonic() - max(sent_at, last_call or 0)
        return not self.gateway.is_busy and waited_s * _share_of_a_core() >= quiet_s

    async def _read_output(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(2**16):
            self.output += chunk[: self._most_output + 1 - len(self.output)]

    async def _read_errors(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(2**16):
            self.errors = (self.errors + chunk)[-_ERRORS_KEPT_BYTES:]
