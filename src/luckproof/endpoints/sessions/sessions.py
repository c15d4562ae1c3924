"""The calls that a user's program answers, be it a command or a function.

Each is one call of the study. The model calls that it makes lie between its intent and its result.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.caller import Caller, DeferredCallError, OpenCallError
from luckproof.endpoints.functions.client import Functions
from luckproof.endpoints.hosted.access import Redactor
from luckproof.endpoints.sessions.commands import Commands
from luckproof.endpoints.sessions.gateway import Gateway
from luckproof.endpoints.sessions.sandbox import without_users_name
from luckproof.errors import UnfinishedError
from luckproof.protocol.calls import Key, Reply, Request
from luckproof.protocol.secrets import environment_secrets


class Sessions:
    """Runs one endpoint's programs, each behind a gateway of its own."""

    def __init__(self, caller: Caller, root: Path, frozen: Mapping[str, str], concurrency: int) -> None:
        """`frozen` are the registration's files."""
        self._caller, self._root, self._frozen = caller, root, frozen
        self._functions = Functions(caller.recorder, caller.settings, root, frozen, concurrency)
        self._commands: Commands | None = None
        # Not the caller's places: a session that held one could starve its own model calls.
        self._command_places = asyncio.Semaphore(concurrency)
        self._function_places = asyncio.Semaphore(self._functions.processes)
        self._redactor = Redactor(None)
        self._redactor.learn(environment_secrets())

    async def close(self) -> None:
        await self._functions.close()
        if self._commands:
            await self._commands.close()

    async def call(self, key: Key, request: Request) -> Reply:
        with self._caller.stopping_on_failure():
            async with self._function_places if request.function else self._command_places:
                return await self._call(key, request)

    async def _call(self, key: Key, request: Request) -> Reply:
        caller, recorder = self._caller, self._caller.recorder
        caller.require_running()
        if request.function:  # It may call the provider by itself, and report what that cost.
            await caller.wait_for_turn(0, {"most_tokens": None, "most_usd": None})
        recorder.intent(key, request)
        public = partial(self._public, is_sandboxed=request.session.get("sandbox", False))
        gateway, began = Gateway(caller, key, request, public), time.monotonic()
        if request.function:
            await recorder.journal.sync()
            attempt = await self._functions.run(request, gateway)
        else:
            self._commands = self._commands or Commands(caller, self._root, self._frozen)
            attempt = await self._commands.run(request.session, gateway)
        attempt = self._for_the_record(attempt, gateway, public)
        result = attempt.result
        last_try = isinstance(result, Fault) and result.kind != "interrupted"
        recorder.result(key.call, request, attempt, {}, time.monotonic() - began, last_try=last_try)
        if isinstance(result, Fault):
            if result.kind == "interrupted" and not gateway.failure:
                caller.require_not_stopped()
            raise gateway.failure or UnfinishedError.of([result.problem])
        # Code that calls its model through the gateway is counted there.
        if attempt.may_be_billed and not recorder.journal.tally.inner:
            caller.stop_unless_agreed(request)
        caller.pace.charge(sum(attempt.usage or ()))
        caller.missing.add(recorder.journal.tally.recent[-1])
        return result.counted(attempt.usage)

    def _for_the_record(
        self, attempt: Attempt, gateway: Gateway, public: Callable[[bytes], bytes]
    ) -> Attempt:
        """A session's attempt without secrets. It is a fault if one of its model calls got no reply."""
        if failure := gateway.failure:
            is_used_up = isinstance(failure, OpenCallError) and not isinstance(failure, DeferredCallError)
            return Attempt(gateway.last_fault if is_used_up else Fault("interrupted", "the run stopped"))
        if isinstance(result := attempt.result, Fault):
            return replace(attempt, result=replace(result, message=self._redactor.text(result.message)))
        if result.session is not None or gateway.calls:
            result = replace(result, session={"calls": gateway.calls, **(result.session or {})})
            attempt = replace(attempt, usage=attempt.usage or (0, 0))
        return replace(attempt, result=Reply(**_with_texts(result.as_json(), public)))

    def _public(self, data: bytes, is_sandboxed: bool) -> bytes:
        data = self._redactor.data(data)
        return without_users_name(data) if is_sandboxed else data


def _with_texts(value: Any, change: Callable[[bytes], bytes]) -> Any:
    if isinstance(value, dict):
        return {name: _with_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value.encode(errors="replace")).decode() if isinstance(value, str) else value
