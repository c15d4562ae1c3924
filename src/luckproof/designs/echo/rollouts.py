"""Rollouts: a task is played once under each harness, a harness being what is done with a failed step."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from luckproof.designs.echo.items import ENDPOINT, TASK, WORLD, Episode, Step
from luckproof.designs.echo.probe import instructed
from luckproof.designs.study import Stage
from luckproof.protocol.calls import (
    OK,
    UNAVAILABLE,
    Ask,
    Column,
    Json,
    Key,
    Message,
    Reply,
    Request,
    assistant,
    user,
)
from luckproof.protocol.protocols import Endpoint

STAGE = "rollouts"
BASELINE = "verbatim"
HARNESSES = {
    BASELINE: "keeps the step",
    "instruction": "keeps it, and forbids repeats in the system prompt",
    "abstract": "replaces it with a description that lacks the action's text",
    "drop": "deletes it",
    "verbatim+ban": "keeps it, and masks the last token of each failed action",
    "abstract+ban": "replaces it, and masks likewise",
}
"""What each harness does after a failed step."""
ROLLOUTS = (
    ENDPOINT,
    WORLD,
    TASK,
    Column("harness", "string", "What was done with a failed step."),
    Column("success", "integer", "1 where the environment's own check passed."),
    Column("loop", "integer", "1 where the steps ran out, and the last two actions were not new."),
    Column("exact_repeats", "number", "The share of actions that had already failed in that state."),
    Column("normalised_repeats", "number", "The same, however the action was written."),
    Column("invalid", "number", "The share of actions that broke the environment's rules."),
    Column("steps", "integer", "The actions taken."),
    Column("tokens", "integer", "The tokens written. Empty where the endpoint does not say."),
    Column("transcript", "string", "Each action with its result, whatever the harness showed."),
    Column("status", "string", "ok; unavailable for a ban that cannot be enforced; or why it is missing."),
    Column("call", "string", "The key of the episode's last call in the journal."),
)


def _bans(harness: str) -> bool:
    return harness.endswith("+ban")


@dataclass(frozen=True)
class Turn:
    action: str
    step: Step
    tokens: int | None


@dataclass(frozen=True)
class Rollouts:
    tasks: Sequence[str]
    episode: Callable[[str], Episode]
    harnesses: Sequence[str]
    steps: int
    instruction: str
    status_of: Callable[[Reply], str]

    @property
    def stage(self) -> Stage:
        return Stage(
            STAGE,
            ROLLOUTS,
            self.play,
            self.steps * len(self.harnesses),
            bans=any(map(_bans, self.harnesses)),
            calls_in=lambda endpoint, _: self.steps * len(self.available_on(endpoint)),
        )

    def available_on(self, endpoint: Endpoint) -> list[str]:
        return [harness for harness in self.harnesses if endpoint.sees_tokens or not _bans(harness)]

    def describe(self, endpoints: Sequence[Endpoint]) -> str:
        real = [endpoint for endpoint in endpoints if endpoint.kind != "simulated"]
        sampled = [endpoint.id for endpoint in real if endpoint.params_in(STAGE).get("temperature") != 0]
        decoding = f"Decoding is not greedy on {', '.join(sampled)}." if sampled else "Decoding is greedy."
        return (
            f"Each task is played for up to {self.steps} steps under each harness. {decoding} After a failed "
            f"step, {'; '.join(f'{name} {HARNESSES[name]}' for name in self.harnesses)}. A repeat is an "
            "action that has already failed in the same state; repeats and invalid actions are shares of an "
            "episode's actions. An episode ends in a loop if it runs out of steps and each of its last two "
            "actions, normalised, was taken before in the same state. A reply that is cut off counts as an "
            "action. An episode with an empty, refused or filtered reply is missing."
        )

    async def play(self, endpoint: Endpoint, world: int, ask: Ask) -> list[Json]:
        return list(await asyncio.gather(*(self._row(endpoint, world, h, ask) for h in self.harnesses)))

    async def _row(self, endpoint: Endpoint, world: int, harness: str, ask: Ask) -> Json:
        row: Json = dict.fromkeys(column.name for column in ROLLOUTS)
        row |= {"endpoint": endpoint.id, "world": world, "task": self.tasks[world], "harness": harness}
        if harness not in self.available_on(endpoint):
            return row | {"status": UNAVAILABLE}
        episode = self.episode(self.tasks[world])
        messages = tuple(episode.messages)
        if harness == "instruction":
            messages = instructed(messages, self.instruction)
        turns: list[Turn] = []
        for number in range(1, self.steps + 1):
            key = Key(STAGE, endpoint.id, world, f"{harness}/{number}")
            banned = _failed(_since_the_last_move(turns)) if _bans(harness) else ()
            reply = await ask(key, Request(messages, banned=banned, judge=self.status_of))
            row |= {"status": self.status_of(reply), "call": str(key)}
            if row["status"] != OK:
                return row | {"transcript": _transcript(turns)}
            action = reply.text.strip()
            turns.append(turn := Turn(action, episode.act(action), reply.tokens))
            if turn.step.solved:
                break
            messages = (*messages, *_recorded(turn, harness))
        return row | _measured(turns) | {"transcript": _transcript(turns)}


def action_status(reply: Reply) -> str:
    """`ok` if the reply is an action, and else why not. Text that ran into the token limit still is one."""
    if reply.status in (OK, "cut_off") and reply.text.strip():
        return OK
    return "empty" if reply.status == OK else reply.status


def _recorded(turn: Turn, harness: str) -> tuple[Message, ...]:
    if turn.step.abstract is not None and harness == "drop":
        return ()
    if turn.step.abstract is not None and harness.startswith("abstract"):
        return (user(turn.step.abstract),)
    return assistant(turn.action), user(turn.step.observation)


def _since_the_last_move(turns: Sequence[Turn]) -> Sequence[Turn]:
    """The turns in the present state. An action that failed in another may be right here, so is no repeat."""
    return turns[max((n + 1 for n, turn in enumerate(turns) if turn.step.moved), default=0) :]


def _failed(turns: Sequence[Turn]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(turn.action for turn in turns if turn.step.abstract is not None))


def _measured(turns: Sequence[Turn]) -> Json:
    exact, normalised, taken_before = 0, 0, []
    for number, turn in enumerate(turns):
        earlier = _since_the_last_move(turns[:number])
        alike = [other for other in earlier if other.step.normalised == turn.step.normalised]
        exact += turn.action in _failed(earlier)
        normalised += bool(_failed(alike))
        taken_before.append(bool(alike))
    last, tokens = turns[-1].step, [turn.tokens for turn in turns if turn.tokens is not None]
    return {
        "success": int(last.solved),
        "loop": int(not last.solved and taken_before[-2:] == [True, True]),
        "exact_repeats": exact / len(turns),
        "normalised_repeats": normalised / len(turns),
        "invalid": sum(turn.step.invalid for turn in turns) / len(turns),
        "steps": len(turns),
        "tokens": sum(tokens) if len(tokens) == len(turns) else None,
    }


def _transcript(turns: Sequence[Turn]) -> str:
    return "\n\n".join(f"[action]\n{turn.action}\n\n[result]\n{turn.step.observation}" for turn in turns)
