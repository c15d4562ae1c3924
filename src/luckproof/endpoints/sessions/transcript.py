"""A session as its journal has it: what the model was told and said, its tool calls and its changed files."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from luckproof.protocol.calls import Json, Reply
from luckproof.records.journal import Journal

_ROLES = {"developer": "system", "function_call_output": "tool", "custom_tool_call_output": "tool"}
_SAID_BY_THE_MODEL = ("assistant", "function_call", "custom_tool_call", "reasoning")


class ModelCall(NamedTuple):
    told: list[tuple[str, str]]
    """The role and text of each turn that the program wrote, in any of the formats."""
    tools: list[str]
    """The names under which the program offered tools to the model."""
    reply: Reply


def model_calls(journal: Journal, reply: Reply) -> Iterator[ModelCall]:
    """The model calls of the session that gave this reply, in the order in which they began."""
    for call in (reply.session or {}).get("calls", ()):
        request = journal.entry_at(journal.inner[call].intent_at)["request"]
        body = request["relayed"]["body"] if "relayed" in request else request
        tools = [tool.get("function", tool) for tool in body.get("tools", ())]
        names = [str(tool.get("name")) for tool in tools if isinstance(tool, dict)]
        yield ModelCall(list(_told(body)), names, journal.reply(journal.inner[call]))


def session_parts(journal: Journal, reply: Reply) -> Iterator[tuple[str, str]]:
    """Headings with their texts. A turn that an earlier model call already had is not repeated."""
    seen: set[tuple[int, tuple[str, str]]] = set()
    for call in model_calls(journal, reply):
        yield from (turn for place, turn in enumerate(call.told) if (place, turn) not in seen)
        seen.update(enumerate(call.told))
        calls = [f"{one['name']}({one['arguments']})" for one in call.reply.tool_calls or ()]
        yield "model", "\n".join(filter(None, [call.reply.text, *calls]))
    session = reply.session or {}
    for tool in session.get("tools", ()):
        ending = "failed" if tool["failed"] else "worked"
        yield f"tool call that {ending}", f"{tool['name']}({tool['arguments']})\n{tool['result']}"
    for change in session.get("changes", ()):
        lines = [f"- {line}" for line in change.get("removed", ())]
        lines += [f"+ {line}" for line in change.get("added", ())]
        yield f"home: {change['path']} {change['change']}", "\n".join(lines) or f"{change['bytes']:,} bytes"


def _told(body: Json) -> Iterator[tuple[str, str]]:
    if system := body.get("system") or body.get("instructions"):
        yield "system", _text(system)
    turns = body.get("messages") or body.get("input") or []
    for turn in turns if isinstance(turns, list) else [turns]:
        role = str(turn.get("role") or turn.get("type")) if isinstance(turn, dict) else "user"
        if role not in _SAID_BY_THE_MODEL:
            yield _ROLES.get(role, role), _text(turn)


def _text(part: Any) -> str:
    if isinstance(part, list):
        return "\n".join(map(_text, part))
    if isinstance(part, dict):
        inner = next((part[key] for key in ("text", "content", "output") if key in part), None)
        return f"[{part.get('type')}]" if inner is None else _text(inner)
    return str(part)
