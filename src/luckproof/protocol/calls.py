"""The words that studies, endpoints and records share."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Message = Mapping[str, Any]
"""A turn: a `role`, and a text as `content`. `said` and `tool_results` add what native tool calls need."""

OK = "ok"
UNAVAILABLE = "unavailable"
"""A row's status where its endpoint cannot do what the cell needs. Such a row is not missing data."""
NOT_COMPUTABLE = "not_computable"
"""A row's status where a measure has no value for its reply."""
NO_PROMPT = "prompt_not_computable"
"""A row's status where its request cannot be filled in, so that no call is made."""
NO_STATE = "state_not_computable"
"""A row's status where a loop's state cannot be updated, so that it cannot go on."""
NO_REPLY = frozenset({"not_run", "withdrawn", "given_up", "timed_out"})
"""The statuses that stand in for a reply where a call has none."""
REMINDER = "/+reminder"
"""The ending of the key of a call that asks once more for an answer that could not be read."""
_INNER = re.compile(r"/\+[0-9]+\.[0-9]+\Z")
_UNSENT = {"judge", "usable_ending", "ending_alone", "usable_call", "origin", "takes_json", "code_in"}


def inner_call(session: str, attempt: int, number: int) -> str:
    """The name of a model call that a user's program made, from the name of the study's call that ran it."""
    return f"{session}/+{attempt}.{number}"


def session_of(call: str) -> str | None:
    """The study's call that ran a user's program, if that program made this model call."""
    found = "/+" in call and _INNER.search(call)
    return call[: found.start()] if found else None


class Key(NamedTuple):
    """A study's name for one place in its design. Two places with the same prompt are two calls."""

    stage: str
    endpoint: str
    world: int
    place: str

    @property
    def call(self) -> str:
        """The call's name within its stage and endpoint."""
        return f"{self.world}/{self.place}"

    def __str__(self) -> str:
        return f"{self.stage}/{self.endpoint}/{self.call}"

    @classmethod
    def parse(cls, text: str) -> "Key":
        stage, endpoint, world, place = text.split("/", 3)
        return cls(stage, endpoint, int(world), place)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    status: str = OK
    """`ok`, or why the text cannot be used as it stands: empty, refused, filtered, cut_off, ..."""
    logprob: float | None = None
    """The log-probability of a scored continuation: the sum over its own tokens, in nats."""
    tokens: int | None = None
    """The number of tokens that were scored, or else written."""
    greedy: bool | None = None
    """Whether greedy decoding writes exactly that continuation, and then ends its turn."""
    tool_calls: list[Json] | None = field(default=None, hash=False)
    """Native calls in their order, each with `name` and `arguments`: JSON text, as the model wrote it."""
    native: Json | None = field(default=None, hash=False)
    """In a conversation with tools: what the provider wants back, such as ids and signed reasoning."""
    reported: Json | None = field(default=None, hash=False)
    """What a Python function gave beside its text."""
    session: Json | None = field(default=None, hash=False)
    """What a user's program did. `calls` names its model calls, and docs/records.md has the rest."""

    @property
    def impossible_score(self) -> bool:
        """Whether its score is NaN, an infinity or positive, which no log-probability is."""
        return self.logprob is not None and not -math.inf < self.logprob <= 0

    def as_json(self) -> Json:
        return {name: value for name, value in vars(self).items() if value is not None}

    def counted(self, usage: Sequence[int] | None) -> "Reply":
        """The reply with its count of written tokens, which the journal keeps beside it and not in it."""
        if not usage or self.tokens is not None:
            return self
        fields: Json = {**vars(self), "tokens": usage[1]}
        return Reply(**fields)


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    choices: tuple[str, ...] = ()
    """If given, the reply is restricted to one of these texts."""
    judge: Callable[[Reply], str] = field(default=lambda reply: reply.status, compare=False)
    """Whether the study can use a reply (`ok`) or why not. It feeds the status display, never a result."""
    usable_ending: str = field(default="", compare=False)
    """The end of a made-up reply, so that a forecast or an example reaches the calls that depend on it."""
    ending_alone: bool = field(default=False, compare=False)
    """Whether a made-up reply is just that ending, because the whole reply is read as one value."""
    function: str = ""
    """If given, `package.module:function` answers in the model's place. `messages` are then for people."""
    argument: Json = field(default_factory=dict, hash=False)
    """What that function is called with."""
    takes_json: bool = field(default=False, compare=False)
    """Whether it may return any JSON, and not only a text."""
    code_in: str = field(default="", compare=False)
    """The folder of its frozen modules. Releases 1 to 3 froze none."""
    session: Json = field(default_factory=dict, hash=False)
    """If given, the command that answers in the model's place, with its home, tools and limits."""
    relayed: Json = field(default_factory=dict, hash=False)
    """If given, a program's own request, which is passed on: its `format`, and its `body` as JSON."""
    continuation: str = ""
    """If given, nothing is generated: this text is scored as the next assistant turn."""
    banned: tuple[str, ...] = ()
    """Banned texts. The last token of each is masked where it would complete it, after a space or not."""
    tools: tuple[Json, ...] = field(default=(), hash=False)
    """Native tools on offer, each with `name`, `description` and `parameters`. None is ever executed."""
    past_tools: tuple[Json, ...] = field(default=(), hash=False)
    """The tools of the call that this one continues. Without `tools` they are resent, not to be called."""
    schema: Json = field(default_factory=dict, hash=False)
    """If given, the provider is asked to make the reply a JSON object of this schema."""
    params: Json = field(default_factory=dict, hash=False)
    """Sampling parameters, laid over the endpoint's. A value of None takes the endpoint's away."""
    usable_call: Json | None = field(default=None, compare=False)
    """The tool call of a made-up reply, as `usable_ending` is its text."""
    origin: Any = field(default=None, compare=False, repr=False)
    """What the study made it from, for its own simulated agent. It is neither sent nor stored."""

    @property
    def runs_a_program(self) -> bool:
        return bool(self.function or self.session)

    def made_up_reply(self, text: str) -> Reply:
        """A made-up reply that the study can use, for a forecast or an example."""
        if self.continuation:
            return Reply(text, logprob=-1.0)
        whole = self.usable_ending.strip() if self.ending_alone else text + self.usable_ending
        return Reply(whole, tool_calls=[self.usable_call] if self.usable_call else None)

    def as_json(self) -> Json:
        # Unused fields are left out, so that adding one never changes an old record's requests.
        fields = {name: value for name, value in vars(self).items() if value and name not in _UNSENT}
        fields["messages"] = list(map(dict, self.messages))
        return fields


def runs_a_program(request: Json) -> bool:
    """Whether a stored request runs a program. It then has no bytes: only the program's own calls do."""
    return "function" in request or "session" in request


class Column(NamedTuple):
    name: str
    type: Literal["string", "integer", "number", "boolean"]
    description: str


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def assistant(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def system(text: str) -> dict[str, str]:
    return {"role": "system", "content": text}


def said(reply: Reply) -> Message:
    """The assistant's turn, to hand back in a later request."""
    extras = {"tool_calls": reply.tool_calls, "native": reply.native}
    return assistant(reply.text) | {name: value for name, value in extras.items() if value}


def tool_results(turn: Message, text: str) -> list[Message]:
    """A result for each call in an assistant's turn, and in their order, as providers demand."""
    return [{"role": "tool", "name": call["name"], "content": text} for call in turn.get("tool_calls", ())]


Ask = Callable[[Key, Request], Awaitable[Reply]]
