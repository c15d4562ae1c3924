"""The sessions of Claude Code, Codex, OpenCode, pi and Cline."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats import chat
from luckproof.tasks.repeats.formats.adapter import (
    Document,
    Log,
    by_message,
    call_of,
    exit_flag,
    first_of,
    flag_of,
    inside,
    json_in,
    name_of,
    objects,
    objects_in,
    said,
    text_of,
    with_results,
)
from luckproof.tasks.repeats.transcript import Call, Event, Flag, Result, Role, Said

_CODEX_BARE_ITEMS = ("reasoning", "local_shell_call", "web_search_call")
# Some versions show the command before its status line. That is no echo by the tool.
_CODEX_COMMAND_LINE = re.compile(r"\ACommand: .*?\n(?=Chunk ID:)", re.DOTALL)
_CODEX_RANDOM_ID = re.compile(r"call_[A-Za-z0-9]{20,}")

_OPENCODE_DECLINED = (
    "The user rejected permission",
    "The user dismissed this question",
    "Tool execution aborted",
)
_OPENCODE_STOPPED = "User aborted the command"

# What pi gives the model when the user stops a call.
_PI_STOPPED = ("Skipped due to queued user message.", "Command aborted", "Operation aborted")

# When one of several parallel calls fails, the others are not run, and get these in place of a result.
_CLAUDE_CODE_NOT_RUN = (
    "<tool_use_error>Sibling tool call errored",
    "<tool_use_error>Cancelled: parallel tool call",
)


def _is_codex_header(record: Json) -> bool:
    is_old = "id" in record and record.keys() <= {"id", "timestamp", "instructions", "git"}
    return record.get("type") == "session_meta" or (is_old and len(record) > 1)


def _is_codex(record: Json) -> bool:
    is_wrapped = record.get("type") in ("response_item", "event_msg") and "payload" in record
    return is_wrapped or _is_codex_header(record) or record.get("record_type") == "state"


def _codex_events(record: Json) -> Iterator[Event]:
    item = inside(record, "payload") or record
    kind = item.get("type")
    if record.get("type") == "event_msg":
        # These are for the screen and repeat the items, but only here is an MCP tool's flag saved.
        if kind == "mcp_tool_call_end" and (outcome := inside(item, "result")):
            failed = "Err" in outcome or inside(outcome, "Ok").get("isError") is True
            yield Flag(name_of(item, "call_id"), failed)
    elif kind == "local_shell_call":
        yield call_of(first_of(item, "call_id", "id"), "local_shell", item.get("action"))
    elif chat.is_message(item) or str(kind).endswith("_call"):
        # A command's exit code is in its output's status line, which `failure_signs.py` reads.
        yield from with_results(
            chat.events(item), lambda result: replace(result, text=_CODEX_COMMAND_LINE.sub("", result.text))
        )


def _codex_identity(record: Json) -> str:
    """A call's id if it is random, which shows the copies that begin a fork. Others recur anyway."""
    call_id = name_of(inside(record, "payload") or record, "call_id")
    return call_id if _CODEX_RANDOM_ID.fullmatch(call_id) else ""


CODEX = Log(
    "Codex",
    _is_codex,
    _codex_events,
    is_header=_is_codex_header,
    identity=_codex_identity,
    also_reads=lambda record: chat.is_message(record) or record.get("type") in _CODEX_BARE_ITEMS,
)


def _is_opencode_export(data: Json) -> bool:
    return any("role" in inside(one, "info") and "parts" in one for one in objects_in(data.get("messages")))


def _opencode_events(message: Json) -> Iterator[Event]:
    role: Role = "user" if inside(message, "info").get("role") == "user" else "assistant"
    unseen: list[Result] = []  # The model sees a step's results only once the step has ended.
    for part in objects(message, "parts"):
        if part.get("type") == "tool":
            yield _opencode_call(part)
            unseen += _opencode_result(part)
        elif part.get("type") == "step-finish":
            yield from unseen
            unseen = []
        elif part.get("type") == "text":
            yield from said("system" if part.get("synthetic") else role, part.get("text"))
    yield from unseen


def _opencode_call(part: Json) -> Call:
    arguments = inside(part, "state", "input")
    call = call_of(part.get("callID"), part.get("tool"), arguments)
    return replace(call, comparable=arguments.keys() != {"redacted"})


def _opencode_result(part: Json) -> Iterator[Result]:
    state, tool = inside(part, "state"), name_of(part, "tool")
    if state.get("status") not in ("completed", "error"):
        return
    text, metadata = text_of(first_of(state, "error", "output")), inside(state, "metadata")
    # A call that cannot be parsed is handed to the tool `invalid`, which completes.
    failed: bool | None = state["status"] == "error" or tool == "invalid"
    declined = state["status"] == "error" and any(words in text[:100] for words in _OPENCODE_DECLINED)
    if not failed and metadata.get("exit", 0) is None:  # Killed: by the user, or for taking too long.
        failed, declined = True, _OPENCODE_STOPPED in text[-200:]
    elif not failed and (tool == "bash" or "exit" in metadata):
        failed = exit_flag(metadata.get("exit"))
    yield Result(name_of(part, "callID"), tool, text, failed, declined)


def _opencode_stream_events(record: Json) -> Iterator[Event]:
    """A tool's call and result, with times. Parts are printed as they end, so order hides parallel calls."""
    if (part := inside(record, "part")).get("type") == "tool":
        times = [inside(part, "state", "time").get(key) for key in ("start", "end")]
        start, end = (time if isinstance(time, int | float) else 0 for time in times)
        yield replace(_opencode_call(part), time=start)
        yield from (replace(result, time=max(start, end)) for result in _opencode_result(part))


OPENCODE_EXPORT = Document("OpenCode", _is_opencode_export, by_message(_opencode_events))
OPENCODE_STREAM = Log(
    "OpenCode",
    lambda record: record.keys() >= {"type", "sessionID", "part"},
    _opencode_stream_events,
    thread=lambda record: name_of(record, "sessionID"),
)


def _is_pi_header(record: Json) -> bool:
    return record.get("type") == "session" and "id" in record and "messages" not in record


def _is_pi(record: Json) -> bool:
    is_message = record.get("type") in ("message", "message_end") and "role" in inside(record, "message")
    return is_message or _is_pi_header(record)


def _pi_events(record: Json) -> Iterator[Event]:
    message = inside(record, "message")
    role, content = message.get("role"), message.get("content")
    if role == "toolResult":
        text, flag = text_of(content), flag_of(message, "isError")
        stopped = bool(flag) and text.endswith(_PI_STOPPED)
        yield Result(name_of(message, "toolCallId"), name_of(message, "toolName"), text, flag, stopped)
    elif role == "bashExecution":
        yield Said("user", f"!{name_of(message, 'command')}")
    elif role == "assistant":
        for block in objects_in(content):
            if block.get("type") == "toolCall":
                yield chat.call(block)
            else:
                yield from chat.events({"role": role, "content": [block]})
    elif role == "user":
        yield from chat.events(message)
    elif role == "custom":
        yield from said("system", content)


# A forked session begins with copies of its parent's entries.
PI = Log("pi", _is_pi, _pi_events, is_header=_is_pi_header, identity=lambda record: name_of(record, "id"))


def _is_claude_code(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and "content" in inside(record, "message")


def _claude_code_events(record: Json) -> Iterator[Event]:
    is_added = any(record.get(key) for key in ("isMeta", "isCompactSummary", "isSynthetic"))
    for event in chat.events({"role": record["type"]} | record["message"]):
        if isinstance(event, Result):
            if event.text.startswith(_CLAUDE_CODE_NOT_RUN):
                continue
            # `is_error` is on every failure, and on only some successes.
            yield replace(event, flag=bool(event.flag))
        elif isinstance(event, Said) and (is_added or event.text.startswith("<system-reminder>")):
            yield Said("system", event.text)
        else:
            yield event


def _claude_code_thread(record: Json) -> str:
    subagent = name_of(record, "agentId", "parent_tool_use_id") or bool(record.get("isSidechain"))
    return f"{name_of(record, 'sessionId', 'session_id')} {subagent}"


# A resumed or forked session begins with copies of the earlier one's lines.
CLAUDE_CODE = Log(
    "Claude Code",
    _is_claude_code,
    _claude_code_events,
    thread=_claude_code_thread,
    identity=lambda record: name_of(record, "uuid"),
)


_CLINE_TOOLS = (
    "execute_command|read_file|write_to_file|replace_in_file|apply_patch|search_files|list_files"
    "|list_code_definition_names|browser_action|use_mcp_tool|access_mcp_resource|load_mcp_documentation"
    "|web_fetch|web_search|use_skill|use_subagents|ask_followup_question|attempt_completion|new_task"
    "|plan_mode_respond|act_mode_respond|condense|summarize_task|report_bug|new_rule|generate_explanation"
)
_XML_CALL = re.compile(rf"<({_CLINE_TOOLS})>(.*?)(?:</\1>|\Z)", re.DOTALL)
_XML_ARGUMENT = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_CHECKLIST = "task_progress"
"""The argument in which any call may carry the model's checklist. The tool never sees it."""
_RESULT_HEADING = re.compile(r"\[(\w+)(?: .*?)?\] Result:\s?", re.DOTALL)
_CLINE_FAILED = ("The tool execution failed", "Command failed with exit code", "Command terminated by signal")
_CLINE_SUCCEEDED = ("Command executed successfully", "The content was successfully saved")
_CLINE_DECLINED = re.compile(r'The user denied this|User denied the tool|Tool "[^"]*" was denied by user')
_USER_SPOKE = re.compile(r"<(?:task|feedback|answer|user_message)>")


def _is_cline_task(data: Json) -> bool:
    return any(
        message.get("role") == "user" and str(block.get("text")).startswith("<environment_details>")
        for message in objects_in(data.get("messages"))
        for block in objects_in(message.get("content"))
    )


def _cline_task_events(message: Json) -> Iterator[Event]:
    """The events of a message in Anthropic's form, where a call may be XML and a result a user's text."""
    content = message.get("content")
    blocks = objects_in(content) or [{"type": "text", "text": text_of(content)}]
    return _cline_reply(blocks) if message.get("role") == "assistant" else _cline_prompt(blocks)


def _cline_reply(blocks: list[Json]) -> Iterator[Event]:
    is_native = any(block.get("type") == "tool_use" for block in blocks)
    for block in blocks:
        if block.get("type") == "tool_use":
            yield _cline_call(block.get("id"), block.get("name"), block.get("input"))
        elif block.get("type") == "text" and is_native:
            yield from said("assistant", block)
        elif block.get("type") == "text":
            yield from said("assistant", _XML_CALL.sub("", text_of(block)))
            for tool, body in _XML_CALL.findall(text_of(block)):
                yield _cline_call(
                    "", tool, {name: value.strip() for name, value in _XML_ARGUMENT.findall(body)}
                )


def _cline_call(id_: Any, tool: Any, arguments: Any) -> Call:
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if name != _CHECKLIST}
    return call_of(id_, tool, arguments)


def _cline_prompt(blocks: list[Json]) -> Iterator[Event]:
    rest = iter(blocks)
    for block in rest:
        text = text_of(block)
        if block.get("type") == "tool_result":
            result = chat.result(block)
            heading = _RESULT_HEADING.match(result.text)
            yield _cline_result(replace(result, text=result.text[heading.end() if heading else 0 :]))
        elif heading := _RESULT_HEADING.match(text):
            # Older versions put the heading in a block of its own.
            text = text[heading.end() :] or text_of(next(rest, None))
            tool = "use_subagents" if heading[1] == "subagents" else heading[1]
            yield _cline_result(Result("", tool, text, None))
        elif text.startswith((*_CLINE_FAILED, *_CLINE_SUCCEEDED)):  # A result with an image has no heading.
            yield _cline_result(Result("", "", text, None))
        elif not text.startswith("<environment_details>"):
            yield Said("user" if _USER_SPOKE.search(text) else "system", text)


def _cline_result(result: Result) -> Result:
    if result.text.startswith((*_CLINE_FAILED, *_CLINE_SUCCEEDED)):
        result = replace(result, flag=result.flag or result.text.startswith(_CLINE_FAILED))
    return replace(result, declined=bool(_CLINE_DECLINED.match(result.text)))


def _cline_session_events(data: Json) -> Iterator[Event]:
    events = chat.conversation({"system": data.get("system_prompt")}, objects(data, "messages"))
    return with_results(events, _with_outcomes)


def _with_outcomes(result: Result) -> Result:
    """The result, failed if any of its commands failed. Cline reports on each, and sets no `is_error`."""
    values = (json_in(line) for line in result.text.split("\n"))
    outcomes = [one for value in values for one in objects_in(value) or [inside(value)] if "query" in one]
    errors = [text_of(one.get("error")) for one in outcomes if one.get("success") is False]
    text = "\n".join(errors) or text_of(inside(json_in(result.text)).get("error") or result.text)
    return _cline_result(replace(result, text=text, flag=bool(result.flag or errors)))


# The editor saves `api_conversation_history.json`, and the newer SDK `*.messages.json`.
CLINE_TASK = Document("Cline", _is_cline_task, by_message(_cline_task_events))
CLINE_SESSION = Document(
    "Cline", lambda data: data.keys() >= {"version", "agent", "sessionId", "messages"}, _cline_session_events
)
