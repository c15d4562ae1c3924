"""Spans of tool calls, as OpenTelemetry's tools and Langfuse export them. A trace is a conversation."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.repeats.formats.adapter import (
    Log,
    any_flag,
    call_of,
    first_of,
    inside,
    json_in,
    name_of,
    objects_in,
    text_of,
)
from luckproof.tasks.repeats.transcript import Event, Result

# The convention's name first, then those of any-agent, pydantic-ai, ADK and OpenInference.
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
)
_RESULTS = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "output.value",
)

_WRAPPERS = (
    *("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans"),
    *("data", "trace", "result"),
)
_FAILED_BY_STATUS = {"": None, "0": None, "unset": None, "1": False, "ok": False, "2": True, "error": True}


def _time_of(saved: Any) -> float:
    """A span's time as a number. Its unit differs between tools, since only the order matters."""
    try:
        if isinstance(saved, str):
            return int(saved) if saved.isdecimal() else datetime.fromisoformat(saved).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"a span's time, {saved!r:.40}, is neither a number nor a date.") from None
    return saved if isinstance(saved, int | float) else 0


def _unwrapped(record: Json, keys: tuple[str, ...] = _WRAPPERS) -> Iterator[Json]:
    """The innermost objects, following at each level the first of these keys that holds any."""
    for key in keys:
        value = record.get(key)
        if inner := objects_in(value if isinstance(value, list) else [value]):
            for one in inner:
                yield from _unwrapped(one, keys)
            return
    yield record


def _is_opentelemetry(record: Json) -> bool:
    keys = (key for span in _unwrapped(record) for key in _attributes(span))
    return "resourceSpans" in record or any(key.startswith(("gen_ai.", "openinference.")) for key in keys)


def _trace_id(span: Json) -> str:
    return name_of(inside(span, "context") | span, "traceId", "traceID", "trace_id", "context.trace_id")


def _span_id(span: Json) -> str:
    return name_of(inside(span, "context") | span, "spanId", "spanID", "span_id", "context.span_id")


def _span_events(span: Json) -> Iterator[Event]:
    attributes = _attributes(span)
    start = _time_of(first_of(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime"))
    end = _time_of(first_of(span, "endTimeUnixNano", "end_time_unix_nano", "end_time"))
    if "operationName" in span:  # Jaeger has a duration.
        end = start + _time_of(span.get("duration"))
    failed, message = _status(span, attributes)
    if (tool := _tool(span, attributes)) is None:
        return
    arguments, result = first_of(attributes, *_ARGUMENTS), first_of(attributes, *_RESULTS)
    yield replace(call_of(_span_id(span), tool, arguments), comparable=arguments is not None, time=start)
    # An MCP tool returns its failure, so nothing is raised that would set the status.
    answer, error = inside(json_in(result)), attributes.get("error.type")
    is_error = first_of(answer, "isError", "is_error")
    if is_error is not None:
        result = answer.get("content", result)
    failed = any_flag(failed, is_error, True if error else None)
    if failed is not None or result is not None:
        text = text_of(result) or text_of(message or error)
        yield Result(_span_id(span), "", text, failed, time=max(start, end))


def _tool(span: Json, attributes: Json) -> Any:
    """The name of the tool that the span calls. None where it is no call."""
    tool = first_of(attributes, "gen_ai.tool.name", "tool.name") or first_of(span, "name", "operationName")
    operation = attributes.get("gen_ai.operation.name", "execute_tool")
    is_tool = operation == "execute_tool" and "gen_ai.tool.name" in attributes
    is_tool = is_tool or str(attributes.get("openinference.span.kind")).upper() == "TOOL"
    # ADK adds a span of that name over calls that have their own.
    return tool if is_tool and "(merged" not in str(tool) else None


def _status(span: Json, attributes: Json) -> tuple[bool | None, Any]:
    """Whether the span failed, which is most often left unset, and its message."""
    if "operationName" in span:  # Jaeger keeps the status among the tags.
        tag = "error" if attributes.get("error") in (True, "true") else attributes.get("otel.status_code")
        status = {"code": tag, "message": attributes.get("otel.status_description")}
    else:
        status = inside(span, "status") or {key: span.get(key) for key in ("status_code", "status_message")}
    code = name_of(status, "code", "status_code")
    name = code.strip().lower().removeprefix("status_code_")
    if name not in _FAILED_BY_STATUS:
        raise ValueError(f"a span's status is {code!r:.40}. It must be unset, ok or error.")
    return _FAILED_BY_STATUS[name], first_of(status, "message", "description", "status_message")


def _attributes(span: Json) -> Json:
    found = inside(span, "attributes") or _pairs(first_of(span, "attributes", "tags"))
    if "span_kind" not in span or not _span_id(span):
        return found
    # Phoenix lifts the kind out of the attributes, and its tables have a column for each of them.
    columns = {key.removeprefix("attributes."): span[key] for key in span if key.startswith("attributes.")}
    return {"openinference.span.kind": span["span_kind"]} | columns | found


def _pairs(pairs: Any) -> Json:
    return {name_of(pair, "key"): _plain(pair.get("value")) for pair in objects_in(pairs)}


def _plain(value: Any) -> Any:
    """A value without OTLP's wrapper, which names its type. Phoenix lists the other types too, as null."""
    if not isinstance(value, dict):
        return value
    kind = next((key for key in value if value[key] is not None), "")
    if kind.startswith("kvlist"):
        return _pairs(inside(value, kind).get("values"))
    if kind.startswith("array"):
        return [_plain(one) for one in objects_in(inside(value, kind).get("values"))]
    return value.get(kind)


def _langfuse_spans(record: Json) -> Iterator[Json]:
    """Langfuse's observations, as the spans that they stand for."""
    # A download lists them under `trace` too, but there without input and output.
    for seen in _unwrapped(record, ("observations", "data", "trace")):
        trace, start = name_of(seen, "traceId", "trace_id"), name_of(seen, "startTime", "start_time")
        if not (trace and start and seen.keys() >= {"id", "type"}):
            continue
        # Before there was a type for tools, only the attributes of the original span told them apart.
        attributes = inside(json_in(seen.get("metadata")), "attributes")
        kind = {"openinference.span.kind": "TOOL"} if seen["type"] == "TOOL" else {}
        values = {"input.value": seen.get("input"), "output.value": seen.get("output")}
        yield {
            "trace_id": trace,
            "span_id": seen["id"],
            "name": seen.get("name"),
            "start_time": start,
            "end_time": first_of(seen, "endTime", "end_time"),
            "status_code": "error" if seen.get("level") == "ERROR" else "unset",
            "status_message": first_of(seen, "statusMessage", "status_message"),
            "attributes": attributes | kind | values,
        }


OPENTELEMETRY = Log(
    "OpenTelemetry GenAI",
    _is_opentelemetry,
    _span_events,
    unpack=_unwrapped,
    thread=_trace_id,
    identity=lambda span: _span_id(span) and _trace_id(span) + _span_id(span),
)
LANGFUSE = replace(
    OPENTELEMETRY,
    name="Langfuse",
    recognises=lambda record: any(_langfuse_spans(record)),
    unpack=_langfuse_spans,
)
