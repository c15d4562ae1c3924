"""What benchmarks leave: the runs of SWE-agent, mini-swe-agent and OpenHands, tau-bench, and Inspect."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats import chat
from luckproof.tasks.repeats.formats.adapter import (
    Document,
    Log,
    any_flag,
    by_message,
    call_of,
    exit_flag,
    first_of,
    flag_of,
    inside,
    list_of,
    name_of,
    objects,
    objects_in,
    said,
    text_of,
    tools_of,
    with_results,
)
from luckproof.tasks.repeats.transcript import Event, Result

_MINI_COMMAND = re.compile(
    r"```(?:bash|mswea_bash_command)[ \t\r]*\n(.*?)(?:\n```|\Z)"
    r"|<mswea_bash_command>(.*?)(?:</mswea_bash_command>|\Z)",
    re.DOTALL,
)
_MINI_TIMED_OUT = re.compile(r"The last command <command>.*</command> timed out", re.DOTALL)
_MINI_STOPPED = ("Command not executed.", "Commands not executed.", "Interrupted by user")

TAU_BENCH = Document(
    "tau-bench",
    lambda data: isinstance(data.get("traj"), list),
    lambda data: chat.conversation(data, data["traj"]),
    tools=tools_of,
)

# These give back a failed command's output as an ordinary result, without its exit code.
_INSPECT_SHELLS = ("bash", "python", "bash_session")

_SWE_AGENT_TOOLS = (
    *("edit", "insert", "create", "open", "goto", "scroll_up", "scroll_down", "str_replace_editor"),
    *("find_file", "search_file", "search_dir", "submit"),
)
_SWE_AGENT_LABEL = re.compile(r"\Aobservation:\s*", re.IGNORECASE)


def _is_mini_swe_agent(data: Json) -> bool:
    return str(data.get("trajectory_format")).startswith("mini-swe-agent") or any(
        "returncode" in inside(message, "extra")
        or (message.get("role") == "user" and text_of(message.get("content")).startswith("<returncode>"))
        for message in objects_in(data.get("messages"))
    )


def _mini_swe_agent_events(data: Json) -> Iterator[Event]:
    messages = objects(data, "messages")
    in_text = not any(m.get("tool_calls") or m.get("object") == "response" for m in messages)
    awaited = lacks_command = False
    not_run: list[Result] = []
    for message in messages:
        role, extra, text = message.get("role"), inside(message, "extra"), text_of(message.get("content"))
        stopped = role == "user" and text.startswith(_MINI_STOPPED)
        is_result = role == "tool" or message.get("type") == "function_call_output"
        if is_result or (role == "user" and awaited):
            result = replace(chat.result(message), declined=stopped)
            failed = True if _MINI_TIMED_OUT.match(text) else exit_flag(extra.get("returncode"))
            # The call that submits the work is saved like this too, and is no failure.
            if extra.get("exception_info") == "action was not executed":
                not_run.append(result)
            else:
                yield result if failed is None else replace(result, flag=failed)
            awaited = False
            continue
        if stopped:
            yield from (replace(result, declined=True) for result in not_run)
        not_run, awaited = [], False
        if role == "user":
            is_complaint = (lacks_command and not stopped) or extra.get("interrupt_type") == "FormatError"
            yield from said("system" if is_complaint else "user", text)
        elif role == "assistant" and in_text:
            commands = _commands(extra, text)
            awaited = len(commands) == 1
            if awaited:
                yield call_of("", "bash", {"command": commands[0]})
            else:
                yield from said("assistant", text)
        elif role != "exit":
            for item in objects(message, "output") if message.get("object") == "response" else [message]:
                yield from chat.events(item)
        lacks_command = role == "assistant" and in_text and not awaited


def _commands(extra: Json, text: str) -> list[str]:
    if "actions" in extra:
        return [text_of(action.get("command")) for action in objects(extra, "actions")]
    return [(fenced or tagged).strip() for fenced, tagged in _MINI_COMMAND.findall(text)]


MINI_SWE_AGENT = Document("mini-swe-agent", _is_mini_swe_agent, _mini_swe_agent_events)


def _is_tau2(data: Json) -> bool:
    return (
        isinstance(data.get("simulations"), list)
        or ("task_id" in data and isinstance(data.get("ticks"), list))
        or any("requestor" in message for message in objects_in(data.get("messages")))
    )


def _tau2_simulations(data: Json) -> Iterator[Json]:
    for simulation in objects(data, "simulations") if "simulations" in data else [data]:
        yield {"messages": objects(simulation, "messages") or list(_from_ticks(simulation))}


def _from_ticks(simulation: Json) -> Iterator[Json]:
    """The messages of a voice run, which is saved in slices of time."""
    for tick in objects(simulation, "ticks"):
        heard = inside(tick, "user_chunk").get("content") or tick.get("user_transcript")
        yield {"role": "user", "content": heard, "tool_calls": tick.get("user_tool_calls")}
        yield {"role": "assistant", "tool_calls": tick.get("agent_tool_calls")}
        yield from objects(tick, "agent_tool_results")


def _tau2_events(message: Json) -> Iterator[Event]:
    if message.get("role") == "user":
        # What the user does on their own device is a change, and no call of the agent's.
        yield from said("user", message.get("content") or message.get("tool_calls"))
    elif message.get("role") == "tool":
        for one in objects(message, "tool_messages") or [message]:
            if one.get("requestor") != "user":
                yield replace(chat.result(one), id=name_of(one, "tool_call_id", "id"))
    else:
        yield from chat.events(message)


TAU2 = Document("tau2", _is_tau2, by_message(_tau2_events), _tau2_simulations)


def _is_inspect(data: Json) -> bool:
    return {"eval", "version"} <= data.keys() or {"epoch", "target", "messages", "events"} <= data.keys()


def _inspect_samples(data: Json) -> list[Json]:
    return objects(data, "samples") if "eval" in data else [data]


def _inspect_events(message: Json) -> Iterator[Event]:
    if message.get("role") != "tool":
        yield from chat.events(message)
        return
    id_, tool = name_of(message, "tool_call_id"), name_of(message, "function")
    error = inside(message, "error")
    # Early logs have a text under `tool_error`.
    if error or message.get("tool_error"):
        text = text_of(error.get("message") or message.get("tool_error"))
        yield Result(id_, tool, text, True, declined=error.get("type") in ("approval", "cancelled"))
    else:
        yield Result(id_, tool, text_of(message.get("content")), None if tool in _INSPECT_SHELLS else False)


INSPECT = Document("Inspect", _is_inspect, by_message(_inspect_events), _inspect_samples)


def _is_swe_agent(data: Json) -> bool:
    return any(
        "role" in message and ("action" in message or "tool_call_ids" in message)
        for message in objects_in(data.get("history"))
    ) or any({"action", "observation"} <= step.keys() for step in objects_in(data.get("trajectory")))


def _swe_agent_attempts(data: Json) -> list[Json]:
    attempts = [inner for attempt in objects(data, "attempts") for inner in _swe_agent_attempts(attempt)]
    return attempts or [data]


def _swe_agent_events(attempt: Json) -> Iterator[Event]:
    history = [message for message in objects(attempt, "history") if not message.get("is_demo")]
    if not any(message.get("tool_calls") for message in history):
        yield from _swe_agent_in_text(history, objects(attempt, "trajectory"))
        return
    for message in history:
        yield from with_results(chat.events(message), partial(_swe_agent_result, message))


def _swe_agent_result(message: Json, result: Result) -> Result:
    ids = list_of(message.get("tool_call_ids") or [result.id], "`tool_call_ids`")
    return replace(result, id=str(ids[0]), text=_SWE_AGENT_LABEL.sub("", result.text))


def _swe_agent_in_text(history: list[Json], steps: list[Json]) -> Iterator[Event]:
    """The events of a run whose calls are text. `steps` has the bare results; `history` has templates."""
    for message in takewhile(lambda message: message.get("role") != "assistant", history):
        yield from said("user" if message.get("role") == "user" else "system", message.get("content"))
    steps = steps or [
        {"action": message.get("action"), "observation": answer.get("content")}
        for message, answer in pairwise([*history, {}])
    ]
    for step in steps:
        if command := text_of(step.get("action")).strip():
            word = command.split()[0]
            yield call_of("", word if word in _SWE_AGENT_TOOLS else "bash", {"command": command})
            if step.get("observation") is not None:
                yield Result("", "", _SWE_AGENT_LABEL.sub("", text_of(step["observation"])), None)


SWE_AGENT = Document("SWE-agent", _is_swe_agent, _swe_agent_events, _swe_agent_attempts)


# OpenHands saved actions and observations in version 0, and its SDK saves events of a `kind`.
_SHARED = ("run", "run_ipython", "read", "write", "edit", "browse", "delegate", "think", "task_tracking")
_ACTIONS = (*_SHARED, "browse_interactive", "call_tool_mcp")
_OBSERVATIONS = (*_SHARED, "mcp", "download", "error", "user_rejected")
_SDK_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
# Saved among the arguments, but no part of what the tool is asked.
_REMARKS = ("thought", "security_risk", "action_risk", "confirmation_state", "is_confirmed", "action", "kind")
_STILL_RUNNING = -1


def _is_openhands(record: Json) -> bool:
    return "role" not in record and (
        record.get("kind") in ("ActionEvent", "MessageEvent", *_SDK_RESULTS)
        or (record.get("action") in (*_ACTIONS, "message") and bool(record.keys() & {"args", "thought"}))
        or (record.get("observation") in _OBSERVATIONS and "content" in record)
        or (record.get("action") == "message" and "wait_for_response" in record)
    )


def _openhands_events(record: Json) -> Iterator[Event]:
    if "kind" in record:
        yield from _openhands_sdk_events(record)
        return
    action, observation = record.get("action"), record.get("observation")
    arguments, by_user = inside(record, "args") or record, record.get("source") == "user"
    if action == "message":
        # The issue resolver saves no sources.
        by_agent = record.get("source") == "agent" or arguments.get("wait_for_response") is True
        yield from said("user" if by_user or not by_agent else "assistant", arguments.get("content"))
    elif action and by_user:
        yield from said("user", _without_remarks(arguments))
    elif action:
        yield call_of(record.get("id"), action, _without_remarks(arguments))
    elif not by_user or observation == "user_rejected":
        extras = inside(record, "extras") or record
        failed = True if observation == "error" else _by_exit_code(extras)
        if observation == "browse":
            failed = flag_of(extras, "error")
        # An error without a cause answers a call that was never saved, and must not be given to another.
        cause = name_of(record, "cause") or ("none" if "id" in record and observation == "error" else "")
        yield Result(cause, "", text_of(record["content"]), failed, observation == "user_rejected")


def _openhands_sdk_events(record: Json) -> Iterator[Event]:
    kind, id_, tool = record["kind"], name_of(record, "tool_call_id"), record.get("tool_name")
    if kind == "MessageEvent":
        content = inside(record, "llm_message").get("content")
        yield from said("user" if record.get("source") == "user" else "assistant", content)
    elif kind == "ActionEvent":
        # A call that failed validation has no action.
        action = inside(record, "action")
        yield call_of(
            id_, tool, _without_remarks(action) if action else inside(record, "tool_call").get("arguments")
        )
    elif kind == "ObservationEvent":
        seen = inside(record, "observation")
        failed = any_flag(_by_exit_code(seen), flag_of(seen, "is_error"))
        yield Result(id_, "", text_of(first_of(seen, "content", "output")), failed)
    elif kind in _SDK_RESULTS:
        text = text_of(first_of(record, "error", "rejection_reason"))
        yield Result(id_, "", text, True, declined=kind == "UserRejectObservation")


def _without_remarks(arguments: Json) -> dict[str, Any]:
    asked = {key: value for key, value in arguments.items() if key not in _REMARKS}
    return asked or {key: value for key, value in arguments.items() if key == "thought"}


def _by_exit_code(holder: Json) -> bool | None:
    code = inside(holder, "metadata").get("exit_code", holder.get("exit_code"))
    return None if code == _STILL_RUNNING else exit_flag(code)


OPENHANDS = Log("OpenHands", _is_openhands, _openhands_events)
