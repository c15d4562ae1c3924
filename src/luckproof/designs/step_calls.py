"""One step in one cell and round: its conversation, its requests, and the answers that the replies give."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from luckproof.designs.answers import Answer, reply_with, schema_of
from luckproof.designs.command_step import as_typed
from luckproof.designs.measures import measured, status_of
from luckproof.designs.reading.readings import Reading
from luckproof.designs.stages import DeclaredStage
from luckproof.designs.steps import Step, plain
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import OK, Json, Message, Reply, Request, said, tool_results, user
from luckproof.protocol.templates import MAX_PROMPT_CHARACTERS
from luckproof.protocol.validation import FUNCTION

_WORTH_A_REMINDER = (OK, "cut_off", "empty")
Readings = dict[str, Reading]


class Conversation(NamedTuple):
    messages: tuple[Message, ...] = ()
    tools: tuple[Json, ...] = ()
    """The tools that were last on offer in it."""
    characters: int = 0
    home: str = ""
    """The hash of the home that a command left. That is all that its next session gets."""

    def with_turns(self, step: Step, variables: Json) -> "Conversation":
        last, added = self.messages[-1] if self.messages else {}, list[Message]()
        as_user: Message = {}
        for role, template in step.messages:
            text = template(variables)
            if role == "tool" and last.get("tool_calls"):
                added += tool_results(last, text)
            elif role == "tool" and text and self.messages and step.may_follow_no_call:
                added.append(as_user := user(text))
            elif role == "user" and text and added and added[-1] is as_user:
                # Some chat templates refuse two user turns in a row.
                added[-1] = user(f"{as_user['content']}\n\n{text}")
            elif role == "tool" and text:
                raise InputError(
                    "no tool was called just before, so there can be no result.",
                    template.name,
                    "Let the turn come out empty there, skip the step with `when`, or give the answer "
                    "`if_missing`.",
                )
            # A conversation that grows has its system turn once.
            elif text and not (role == "system" and {"role": role, "content": text} in self.messages[:1]):
                added.append({"role": role, "content": text})
        characters = self.characters + sum(len(message["content"]) for message in added)
        if self.messages and characters > MAX_PROMPT_CHARACTERS:
            cause = f"the conversation is over {MAX_PROMPT_CHARACTERS:,} characters."
            raise InputError(cause, step.messages[-1][1].name)
        return Conversation((*self.messages, *added), self.tools, characters)

    def prompt(self, tools: Sequence[Json]) -> str:
        """All that the model was told, with the tools that are on offer."""
        told = [turn["content"] for turn in self.messages if turn["role"] != "assistant"]
        return "\n".join(told + [json.dumps(tool, ensure_ascii=False) for tool in tools])


@dataclass
class Call:
    stage: DeclaredStage
    step: Step
    variables: Json
    """The world, the levels, the draws, the state, the earlier answers and the named texts."""
    before: Conversation
    is_restricted: bool
    """Whether the endpoint draws one of the possible answer lines."""
    uses_cut_off: bool
    """Whether the step or the endpoint says that a reply is read where it is cut off."""
    first: "Call | None" = None
    """Where this is a reminder, the call that it follows."""

    def __post_init__(self) -> None:
        self.tools = self.step.tools(self.variables) if self.step.tools.templates else ()
        self.answers = [answer.in_cell(self.variables, self.tools) for answer in self.step.answers.values()]
        self._written = [answer for answer in self.answers if not answer.scored]
        self._program = self._program_fields()
        self.conversation = self._conversation()
        self._read: dict[tuple[str, ...], Readings] = {}

    def _conversation(self) -> Conversation:
        """The conversation to send. A program has none, so this shows people how it is called."""
        if self.step.command:
            return Conversation((user(as_typed(self._program["session"])),))
        if self.step.function and not self.step.messages:
            if not self._program:
                way_out = "Add `messages` for the model."
                raise InputError("it names no function in some cell.", self.step.function.name, way_out)
            argument = json.dumps(self._program["argument"], ensure_ascii=False)
            return Conversation((user(f"{self._program['function']}({argument})"),))
        conversation = self.before.with_turns(self.step, self.variables)
        added = conversation.messages[len(self.before.messages) :]
        if not any(turn["role"] in ("user", "tool") for turn in added):
            cause = f"the cell `{self.stage.place(self.variables)}` has no user turn with any text."
            raise InputError(cause, self.step.messages[-1][1].name)
        return conversation

    def requests(self) -> list[Request]:
        """A request for each part. They refer to the call, which keeps none, lest they form a cycle."""
        requests = [self._to_write()] if self.step.writes else []
        for answer in self.step.scores:
            text = answer.text_to_score(self.variables)
            requests.append(Request(self.conversation.messages, continuation=text, origin=self))
        return requests

    def readings(self, replies: Sequence[Reply]) -> Readings:
        """Reads the answers from the replies, of which there is one for each request."""
        written = self._read_from(replies[0]) if self.step.writes else {}
        if not self.step.scores:
            return written
        scores = zip(self.step.scores, replies[self.step.writes :], strict=True)
        return written | {answer.name: _score_of(reply) for answer, reply in scores}

    def values(self, reply: Reply) -> Json:
        """What the written reply alone gives: its answers, the measures of just those, and a `status`."""
        readings = self._read_from(reply)
        values = {name: reading.value for name, reading in readings.items()}
        variables = self.variables | values
        known = variables.keys() - self.stage.state
        measures = [measure for measure in self.stage.measures_of_a_round if measure.uses <= known]
        values |= measured(measures, variables, [])
        cause = OK if readings or self.is_usable(reply) else reply.status
        values["status"] = status_of(readings, self.stage.needed, measures, values, cause)
        return values

    def reminder(self, reply: Reply, readings: Readings) -> "Call | None":
        """The call that asks again, if due. None after a refusal: that would select on the answer."""
        statuses = {reading.status for name, reading in readings.items() if name in self.stage.needed}
        if not self.step.ask_again or reply.status not in _WORTH_A_REMINDER or statuses <= {OK, "refused"}:
            return None
        step = copy.copy(self.step)
        step.messages, step.ask_again = [("user", self.step.ask_again)], None
        try:
            return replace(self, step=step, before=self.answered(reply), first=self)
        except InputError:  # It cannot be filled in, so it is not sent, and the first reply stands.
            return None

    def answered(self, reply: Reply) -> Conversation:
        """What a later call goes on from. Providers refuse an empty turn, so an empty reply leaves none."""
        if self.step.command:
            return Conversation(home=(reply.session or {}).get("home", ""))
        messages, tools, characters, _ = self.conversation
        if reply.text.strip() or reply.tool_calls:
            messages += (said(reply),)
        return Conversation(messages, self.tools or tools, characters + len(reply.text))

    def is_usable(self, reply: Reply) -> bool:
        return reply.status == OK or (reply.status == "cut_off" and self.uses_cut_off)

    def reply_with(self, values: Mapping[Answer, Any]) -> Reply:
        """A made-up written reply, from which each answer reads as its value."""
        return self._naming_a_tool(reply_with(values))

    def _naming_a_tool(self, reply: Reply) -> Reply:
        """The made-up reply with a call of the first tool, if it has arguments or a `tool` turn follows."""
        is_due = self.tools and (reply.tool_calls or self.step.is_continued)
        if is_due and not any(answer.names_a_tool for answer in self.answers):
            arguments = reply.tool_calls[0]["arguments"] if reply.tool_calls else "{}"
            return replace(reply, tool_calls=[{"name": self.tools[0]["name"], "arguments": arguments}])
        return reply

    def _to_write(self) -> Request:
        messages = self.conversation.messages
        # A text that is made up for a forecast or an example will do as any whole reply that is free text.
        parts = tuple(answer for answer in self.answers if not answer.is_any_reply)
        usable = self._naming_a_tool(_typical_reply(parts))
        return Request(
            messages,
            choices=self._choices() if self.is_restricted and not self.step.command else (),
            judge=lambda reply: self.values(reply)["status"],
            usable_ending=f"\n{usable.text}" if usable.text else "",
            ending_alone=any(answer.source == "text" for answer in parts),
            usable_call=usable.tool_calls[0] if usable.tool_calls else None,
            tools=() if self.step.command else self.tools,
            past_tools=self.before.tools,
            schema=schema_of(self.answers) if self.step.enforce_schema else {},
            params=plain(self.step.params(self.variables)) if self.step.params.given else {},
            origin=self,
            **self._program,
        )

    def _read_from(self, reply: Reply) -> Readings:
        if not self.is_usable(reply):
            return {answer.name: Reading(None, reply.status) for answer in self._written}
        key = reply.text, reply.status, repr(reply.tool_calls), repr(reply.reported)
        if key not in self._read:
            tools = [tool["name"] for tool in self.tools]
            earlier = [use.name for use in self.stage.uses] + [*self.stage.state, *self.stage.answers]
            given = [*self.variables["world"].values(), *map(self.variables.get, earlier)]
            material = [text for text in given if isinstance(text, str)]
            prompt = self.conversation.prompt(self.tools)
            self._read[key] = {
                answer.name: answer.read(reply, tools, material, prompt) for answer in self._written
            }
        return self._read[key]

    def _program_fields(self) -> Json:
        """The fields of a request that a user's command or function answers."""
        if self.step.command:
            return {"session": self.step.command.session(self.variables, self.tools, self.before.home)}
        if not (self.step.function and (name := self.step.function(self.variables))):
            return {}
        if not re.match(FUNCTION["pattern"], name):
            raise InputError(f"`{name}` is no function: {FUNCTION['fix']}.", self.step.function.name)
        argument = {key: expression(self.variables) for key, expression in self.step.argument.items()}
        takes_json = not self.step.messages or any(answer.source == "json" for answer in self.answers)
        return {
            "function": name,
            "argument": plain(argument),
            "takes_json": takes_json,
            "code_in": self.step.code_in,
        }

    def _choices(self) -> tuple[str, ...]:
        """The lines that a reply can be restricted to. Only a lone answer line with options has any."""
        written = self._written
        if len(written) != 1 or written[0].source != "line" or written[0].type == "list":
            return ()
        return tuple(f"{written[0].label}: {level(option)}" for option in written[0].options)


@lru_cache(64)
def _typical_reply(answers: tuple[Answer, ...]) -> Reply:
    return reply_with({answer: answer.typical for answer in answers})


def _score_of(reply: Reply) -> Reading:
    if reply.status == OK and reply.logprob is not None:
        return Reading(reply.logprob)
    return Reading(None, "no_score" if reply.status == OK else reply.status)
