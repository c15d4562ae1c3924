"""A request's bytes, read back into one shape whichever provider they were for, and its turns compared.

What is not known here is spelled out as a text, so that it can never pass unseen.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from luckproof.endpoints.hosted.messages import has_tool_turns, json_object
from luckproof.protocol.calls import Json

Kind = Literal["opaque", "address", "model", "messages", "missing", "changed", "added", "effort", "other"]


class Difference(NamedTuple):
    """Something in a request's bytes that is not as its record says."""

    text: str
    kind: Kind = "other"
    parameter: str = ""

    @property
    def is_opaque(self) -> bool:
        """Whether it may be a true translation, which the bytes cannot show. All other kinds are untrue."""
        return self.kind == "opaque"


Turn = tuple[str, str]
"""A role and a text."""
_CONVERSATIONS = ("messages", "contents", "input")
_SYSTEM_TEXTS = ("system", "system_instruction", "instructions")
_GROUPS = (
    "generation_config",
    "inference_config",
    "additional_model_request_fields",
    "options",
    "extra_body",
    "tool_config",
)
_ROLES = {"developer": "system", "model": "assistant"}
_NOT_CONTENT = ("role", "type", "cache_control", "cachePoint")
_USUAL_NAMES = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "max_new_tokens": "max_tokens",
    "num_predict": "max_tokens",
    "stop_sequences": "stop",
    "random_seed": "seed",
    "p": "top_p",
    "k": "top_k",
}
_NO_TOOL = (("tool_choice", {"type": "none"}), ("function_calling_config", {"mode": "NONE"}))
_FILLERS = ("", ".", "Please continue.", "[System: Empty message content sanitised to satisfy protocol]")
"""What LiteLLM puts in where a turn is blank, or where none is the user's."""


class SentRequest(NamedTuple):
    turns: list[Turn] | None
    """The turns. None where the messages were merged into one text, or are in a format of their own."""
    system: list[Turn]
    """The system turns that the format keeps outside the conversation. They are also the first `turns`."""
    settings: Json
    messages: list[Json]
    """The conversation as it was sent."""


def read_request(body: Json) -> SentRequest:
    settings = settings_of(body)
    key = next((key for key in _CONVERSATIONS if isinstance(settings.get(key), list)), None)
    if key is None:
        return SentRequest(None, [], settings, [])
    system = [("system", text) for name in _SYSTEM_TEXTS for text in _texts_of(settings.pop(name, None))]
    messages = settings.pop(key)
    turns = list(system)
    for message in messages:
        role = message.get("role", "user")
        turns += [(_ROLES.get(role, role), text) for text in _texts_of(message)]
    return SentRequest(turns, system, settings, messages)


def settings_of(fields: Json) -> Json:
    """A request's fields, flattened, and under the names that OpenAI gives them."""
    settings: Json = {}
    for key, value in fields.items():
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()
        if name in _GROUPS and isinstance(value, dict):
            found = settings_of(value)
        elif (name, value) in _NO_TOOL:
            found = {"tool_choice": "none"}
        else:
            name = _USUAL_NAMES.get(name, name)
            found = {name: [value] if name == "stop" and isinstance(value, str) else value}
        for name, item in found.items():
            if item is not None:
                # Two values for one setting must not hide each other.
                settings[name if settings.get(name, item) == item else f"{name} (again)"] = item
    return settings


def _texts_of(content: Any) -> list[str]:
    """A message's texts. Whatever is not plain text is spelled out, so it can never pass for the prompt."""
    if isinstance(content, str):
        return [content]
    if isinstance(content, list):
        return [text for part in content for text in _texts_of(part)]
    texts = []
    for key, value in (content or {}).items():
        if key in ("content", "parts", "text"):
            texts += _texts_of(value)
        elif key not in _NOT_CONTENT and value and value != " ":
            texts.append(json.dumps({key: value}))
    return texts


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def compare_turns(request: Json, messages: list[Json], found: SentRequest) -> Iterator[Difference]:
    """Yields how the sent turns differ from `messages`, the recorded `request`'s as LiteLLM gets them."""
    if found.turns is None:
        yield Difference("the messages are merged into one text, or put in an unknown format", "messages")
        return
    if not has_tool_turns(request["messages"]):
        plain = [(message["role"], message["content"]) for message in messages]
        yield from _compare_texts(plain, found.turns, bool(found.system))
        return
    is_gemini = any("parts" in message for message in found.messages)
    asked, sent = _Conversation(messages, is_gemini), _Conversation(found.messages, is_gemini)
    yield from _compare_texts(asked.turns, [*found.system, *sent.turns], bool(found.system))
    if len(asked.links) != len(sent.links) or not all(map(_is_same, _named(asked.links), sent.links)):
        yield Difference("the tool calls and their results do not have the recorded ids")
    if asked.reasoning != sent.reasoning:
        if sent.reasoning or request["model"].split("/")[0] in _NEED_THEIR_REASONING:
            yield Difference("the reasoning that is handed back is not the recorded one")
        else:
            yield Difference("the model's reasoning is not handed back on this route", "opaque")


def _compare_texts(asked: list[Turn], sent: list[Turn], system_comes_first: bool) -> Iterator[Difference]:
    if system_comes_first:
        asked = sorted(asked, key=lambda turn: turn[0] != "system")
    if asked == sent:
        return
    has_gap = any(not text.strip() for _, text in asked) or all(role != "user" for role, _ in asked)
    asked, sent = (
        [(role, text.strip()) for role, text in turns if not (has_gap and text.strip() in _FILLERS)]
        for turns in (asked, sent)
    )
    if asked == sent:
        return
    other_turns = [role for role, _ in asked] != [role for role, _ in sent]
    if other_turns and _words(sent) in (_words(asked), _words(asked, system_as="user")):
        yield Difference("turns are joined, or a system turn goes out as the user's", "opaque")
    else:
        yield Difference("the messages are not the recorded ones", "messages")


def _words(turns: list[Turn], system_as: str = "system") -> list[Turn]:
    return [(system_as if role == "system" else role, word) for role, text in turns for word in text.split()]


_CALLS = ("tool_calls", "function_call", "toolUse")
_RESULTS = ("function_response", "toolResult")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_REASONING = (
    *("reasoning", "reasoning_content", "reasoning_details", "reasoning_items", "reasoningContent"),
    *("thinking", "thinking_blocks", "tool_plan"),
    *("thoughtSignature", "extra_content", "provider_specific_fields"),
)
_NO_REASONING = (
    *("", " ", *_REASONING_TYPES),
    "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=",  # Gemini's word for a call that it did not sign.
)
_NEED_THEIR_REASONING = ("anthropic", "bedrock", "deepseek", "gemini", "openrouter", "vertex_ai")


class _Link(NamedTuple):
    """What ties a result to its call. Gemini may have only the name, and the others' results only the id."""

    id: str | None
    name: str | None = None


class _Conversation:
    """Messages with tool turns. One walk reads every format, the one that LiteLLM is given too."""

    def __init__(self, messages: list[Json], results_are_objects: bool) -> None:
        self.turns: list[Turn] = []
        self.links: list[_Link] = []
        self.reasoning: list[tuple[int, str]] = []
        """Each text of reasoning, with the number of user and tool turns that came before it."""
        self._results_are_objects, self._others = results_are_objects, 0
        for message in messages:
            role = str(message.get("role", "assistant"))
            self._walk(message, _ROLES.get(role, role))
        self.reasoning.sort()

    def _walk(self, part: Any, role: str) -> None:
        if isinstance(part, list):
            for item in part:
                self._walk(item, role)
        elif not isinstance(part, dict):
            self._texts(part, role)
        elif part.get("type") in _REASONING_TYPES:
            self._reasoning(part)
        elif part.get("type") in ("tool_use", "function_call"):
            self._call(part, role)
        elif part.get("type") in ("tool_result", "function_call_output") or part.get("role") == "tool":
            self._result(part, role)
        else:
            # The text comes before the calls, wherever its key stands.
            for key in sorted(part, key=_CALLS.__contains__):
                self._field(key, part[key], role)

    def _field(self, key: str, value: Any, role: str) -> None:
        if key in _REASONING:
            self._reasoning(value)
        elif key in _CALLS:
            for call in value if isinstance(value, list) else filter(None, [value]):
                self._call(call, role)
        elif key in _RESULTS:
            self._result(value, role)
        elif key in ("content", "parts"):
            self._walk(value, role)
        else:
            self._texts({key: value}, role)

    def _call(self, call: Json, role: str) -> None:
        rest = {key: value for key, value in call.items() if key != "type"}
        rest |= rest.pop("function", {})
        name, arguments = rest.pop("name", None), _take(rest, "arguments", "input", "args")
        self.links.append(_Link(_id_in(rest), name))
        parsed = json_object(arguments) if isinstance(arguments, str) else arguments
        self.turns.append((f"{role}'s call", json.dumps([name, parsed], sort_keys=True)))
        self._walk(rest, role)

    def _result(self, result: Json, role: str) -> None:
        rest = {key: value for key, value in result.items() if key != "role"}
        self.links.append(_Link(_id_in(rest), rest.pop("name", None)))
        content = _take(rest, "content", "output", "response")
        text = _as_object(content) if self._results_are_objects else "".join(_texts_of(content))
        self.turns.append(("tool", json.dumps(text.strip())))
        self._others += 1
        self._texts(rest, role)

    def _texts(self, content: Any, role: str) -> None:
        for text in filter(str.strip, _texts_of(content)):
            self.turns.append((role, text))
            self._others += role == "user"

    def _reasoning(self, value: Any) -> None:
        texts = (leaf for leaf in leaves(value) if isinstance(leaf, str) and leaf not in _NO_REASONING)
        self.reasoning += [(self._others, text) for text in texts]


def _named(links: list[_Link]) -> list[_Link]:
    names = {link.id: link.name for link in links if link.name}
    return [_Link(link.id, names.get(link.id)) for link in links]


def _is_same(asked: _Link, sent: _Link) -> bool:
    return any(sent) and sent.id in (None, asked.id) and sent.name in (None, asked.name)


def _id_in(fields: Json) -> str | None:
    """Pops a call's id, with `_` for the characters that LiteLLM replaces for Anthropic and Bedrock."""
    found = _take(fields, *_IDS)
    return re.sub(r"[^A-Za-z0-9-]", "_", str(found)) if found else None


def _take(fields: Json, *keys: str) -> Any:
    return next((fields.pop(key) for key in keys if key in fields), None)


def _as_object(result: Any) -> str:
    """A tool's result as the JSON object that Gemini takes. Any other text goes under `content`."""
    if isinstance(result, str) and (parsed := json_object(result)) is not None:
        result = parsed
    return json.dumps({"content": result} if isinstance(result, str) else result, sort_keys=True)
