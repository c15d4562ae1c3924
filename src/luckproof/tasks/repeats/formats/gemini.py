"""Gemini's contents, ADK's sessions, and Gemini CLI's sessions and streams."""

import re
from collections.abc import Iterator
from itertools import groupby

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats.adapter import (
    Document,
    Log,
    by_message,
    call_of,
    first_of,
    inside,
    name_of,
    objects,
    objects_in,
    said,
    text_of,
)
from luckproof.tasks.repeats.transcript import Event, Result

# ADK asks the user for consent with calls of its own, and answers the model's call twice.
_ADK_CALLS = ("adk_request_confirmation", "adk_request_credential")
_ADK_AWAITS_CONSENT = "This tool call requires confirmation"
_ADK_DECLINED = "This tool call is rejected."

_CLI = "Gemini CLI"
_FINISHED = ("success", "error", "cancelled")
_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
# Old output is cut down to its two ends. The name of the file with the rest differs from call to call.
_MASKED = re.compile(
    r"<tool_output_masked>\n(.*?)(?:\n\nOutput too large\. Full output available at: [^\n]*)?"
    r"\n</tool_output_masked>",
    re.DOTALL,
)
# A command that fails has the status `success`. Its exit code is among the lines that follow its output.
_SHELL_LINE = re.compile(r"\[?(Exit Code|Signal|Background PIDs|Process Group PGID): (.*?)\]?")
_TIMED_OUT = "Command was automatically cancelled"
_STOPPED = ("Command was cancelled by user", "[Operation Cancelled]")


def _is_adk(record: Json) -> bool:
    content = inside(record, "content") or record
    parts = objects_in(content.get("parts"))
    # Other formats' parts say their type.
    return content.get("role") in ("user", "model", "function") and any("type" not in part for part in parts)


def _adk_events(record: Json) -> Iterator[Event]:
    if record.get("partial"):
        return
    content = inside(record, "content") or record
    for part in objects(content, "parts"):
        call = inside(part, "function_call") or inside(part, "functionCall")
        answer = inside(part, "function_response") or inside(part, "functionResponse")
        if (call or answer).get("name") in _ADK_CALLS:
            continue
        if call:
            yield call_of(call.get("id"), call.get("name"), call.get("args"))
        elif answer:
            yield from _adk_result(answer)
        elif not part.get("thought"):
            yield from said("user" if content["role"] == "user" else "assistant", part.get("text"))


def _adk_result(answer: Json) -> Iterator[Result]:
    response = inside(answer, "response")
    error = response.get("error")
    if isinstance(error, str) and error.startswith(_ADK_AWAITS_CONSENT):
        return
    # A number under `error` is a measurement.
    failed = (bool(error) and type(error) not in (int, float)) or response.get("isError") is True
    # ADK puts whatever is not an object under `result`.
    text = text_of(response["result"] if response.keys() == {"result"} else answer.get("response"))
    yield Result(name_of(answer, "id"), name_of(answer, "name"), text, failed or None, error == _ADK_DECLINED)


ADK = Log("Gemini ADK", _is_adk, _adk_events)


def _is_session(data: Json) -> bool:
    return data.keys() >= {"sessionId", "projectHash"}


def _is_message(record: Json) -> bool:
    return record.get("type") in ("user", "gemini") and record.keys() >= {"id", "timestamp", "content"}


def _cli_message_events(message: Json) -> Iterator[Event]:
    yield from _words(message)
    for batch in _batches(message):
        yield from _cli_events(batch)


def _batches(message: Json) -> Iterator[Json]:
    """A message's finished calls, turn by turn. The calls of one turn share a timestamp."""
    finished = [call for call in objects(message, "toolCalls") if call.get("status") in _FINISHED]
    for _, calls in groupby(finished, key=lambda call: call.get("timestamp")):
        yield {"id": message.get("id"), "toolCalls": list(calls)}


def _words(message: Json) -> Iterator[Event]:
    content = message.get("content")
    # Results are saved a second time, as the parts of a user's message.
    texts = [part.get("text") for part in objects_in(content) if not part.get("thought")] or content
    if text_of(texts).startswith("<session_context>"):
        yield from said("system", texts)
    elif message.get("type") in ("user", "gemini"):
        yield from said("user" if message["type"] == "user" else "assistant", texts)


def _cli_events(record: Json) -> Iterator[Event]:
    calls = objects(record, "toolCalls")
    yield from _words(record)
    yield from (call_of(call.get("id"), call.get("name"), call.get("args")) for call in calls)
    yield from map(_cli_result, calls)


def _cli_result(call: Json) -> Result:
    answers = [inside(part, "functionResponse") for part in objects_in(call.get("result"))]
    # After old output is masked, each call holds the answers of its whole turn.
    matching = [answer for answer in answers if answer.get("id") == call.get("id")] or answers or [{}]
    text = _WRAPPER.sub("", text_of(first_of(inside(matching[0], "response"), "error", "output")))
    if masked := _MASKED.fullmatch(text):
        text = _WRAPPER.sub("", masked[1])
    failed: bool | None = call["status"] == "error"
    if not failed and call.get("name") == "run_shell_command":
        failed = _command_failed(text)
    declined = call["status"] == "cancelled" or text.startswith(_STOPPED)
    return Result(name_of(call, "id"), name_of(call, "name"), text, failed, declined)


def _command_failed(text: str) -> bool | None:
    ending: dict[str, str] = {}
    for line in reversed(text.rsplit("\n", 4)):
        if not (match := _SHELL_LINE.fullmatch(line)):
            break
        ending.setdefault(match[1], match[2])
    if not ending:
        return True if text.startswith(_TIMED_OUT) else None
    return any(ending.get(key, "0") not in ("0", "(none)") for key in ("Exit Code", "Signal"))


def _is_start(record: Json) -> bool:
    return record.get("type") == "init" and "session_id" in record


def _is_streamed(record: Json) -> bool:
    return _is_start(record) or (record.get("type") in ("tool_use", "tool_result") and "tool_id" in record)


def _stream_events(record: Json) -> Iterator[Event]:
    if record["type"] == "tool_use":
        yield call_of(record.get("tool_id"), record.get("tool_name"), record.get("parameters"))
    elif record["type"] == "tool_result":
        text = text_of(inside(record, "error").get("message") or record.get("output"))
        # The stream has no exit codes, so `success` says little.
        yield Result(name_of(record, "tool_id"), "", text, record.get("status") == "error" or None)
    elif record.get("role") == "user":
        yield from said("user", record.get("content"))


CLI_SESSION = Document(_CLI, _is_session, by_message(_cli_message_events))
# A message is written again whenever it changes, so only its finished calls are read, and each once.
CLI_SESSION_LINES = Log(
    _CLI,
    lambda record: _is_session(record) or record.get("type") == "gemini",
    _cli_events,
    is_header=_is_session,
    identity=lambda record: name_of(record, "id"),
    unpack=lambda record: _batches(record) if record.get("toolCalls") else [record],
    also_reads=_is_message,
)
CLI_STREAM = Log(
    _CLI,
    _is_streamed,
    _stream_events,
    is_header=_is_start,
    also_reads=lambda record: record.get("type") == "message",
)
