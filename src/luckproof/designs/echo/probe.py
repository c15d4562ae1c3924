"""The probe: an item's actions are scored as the next turn, after each way of recording its failure."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from luckproof.designs.echo.items import ENDPOINT, ITEM, WORLD, Item
from luckproof.designs.study import Stage
from luckproof.protocol.calls import (
    OK,
    Ask,
    Column,
    Json,
    Key,
    Message,
    Reply,
    Request,
    assistant,
    system,
    user,
)
from luckproof.protocol.protocols import Endpoint

STAGE = "scores"
CONDITIONS = {
    "pre": "nothing",
    "fail": "the action and its error",
    "neutral": "the action and a bare acknowledgement",
    "success": "the action and a report of success",
    "abstract": "the failure described without the action's text",
    "instruction": "the action and its error, with a system prompt that forbids repeats",
    "other": "another wrong action and its error",
}
"""What each condition adds to an item's context."""
_NEEDS = {
    "neutral": ("`neutral`", "surface form and meaning"),
    "success": ("`success`", "the success condition"),
    "abstract": ("`abstract`", "the abstract condition"),
    "other": ("distractor with an `error`", "the placebo"),
}
"""For a condition that not every item has: the field that it needs, and what it measures."""
SCORES = (
    ENDPOINT,
    WORLD,
    ITEM,
    Column("condition", "string", "What was added to the item's context: pre, fail, neutral, ..."),
    Column("candidate", "string", "The action scored: failed, correct, distractor_1, ..."),
    Column("action", "string", "Its text."),
    Column("logprob", "number", "The summed log-probability of its own tokens, in nats."),
    Column("tokens", "integer", "The number of those tokens."),
    Column("per_token", "number", "logprob over tokens."),
    Column("raised", "integer", "1 where logprob is higher than in the condition pre."),
    Column("greedy", "integer", "1 where greedy decoding writes exactly this action, and stops."),
    Column("probability", "number", "Its probability, normalised over the item's actions."),
    Column("status", "string", "ok, or why the score is missing."),
    Column("call", "string", "The call's key in the journal."),
)


def instructed(messages: Sequence[Message], instruction: str) -> tuple[Message, ...]:
    if messages[0]["role"] != "system":
        return (system(instruction), *messages)
    return (system(f"{messages[0]['content']}\n{instruction}"), *messages[1:])


def contexts(item: Item, instruction: str) -> dict[str, tuple[Message, ...]]:
    """The item's context under each condition for which it has the fields."""
    before, failed = item.messages, assistant(item.failed_action)
    found = {"pre": before, "fail": (*before, failed, user(item.error))}
    for condition, answer in (("neutral", item.neutral), ("success", item.success)):
        if answer:
            found[condition] = (*before, failed, user(answer))
    if item.abstract:
        found["abstract"] = (*before, user(item.abstract))
    found["instruction"] = instructed(found["fail"], instruction)
    for wrong in item.distractors:
        if wrong.error:
            found.setdefault("other", (*before, assistant(wrong.action), user(wrong.error)))
    return found


def candidates(item: Item) -> dict[str, str]:
    correct = {"correct": item.correct_action} if item.correct_action else {}
    wrong = {f"distractor_{number}": other.action for number, other in enumerate(item.distractors, 1)}
    return {"failed": item.failed_action, **correct, **wrong}


def has_rivals(item: Item) -> bool:
    return bool(item.correct_action and item.distractors)


class Probe:
    def __init__(self, worlds: Sequence[Sequence[Item]], instruction: str) -> None:
        self._worlds, self._instruction = worlds, instruction
        self.items = [item for world in worlds for item in world]
        self.conditions = Counter(name for item in self.items for name in contexts(item, instruction))
        """How many of the items have each condition."""
        calls = [sum(len(contexts(item, "")) * len(candidates(item)) for item in world) for world in worlds]
        self.stage = Stage(
            STAGE,
            SCORES,
            self._play,
            max(calls),
            scores="`probe: false`",
            calls_in=lambda _, world: calls[world],
        )

    def describe(self) -> str:
        added = "; ".join(f"{name}, {text}" for name, text in CONDITIONS.items() if self.conditions[name])
        return (
            "Nothing is sampled. L is the summed log-probability, in nats, of an action's own tokens as the "
            f"next assistant turn. Each condition adds to the item's context: {added}. For the failed "
            "action, the corrective gain is G = L(pre) − L(fail), surface form is L(neutral) − L(pre), and "
            "meaning is L(fail) − L(neutral). The repeat probability is normalised over the item's actions."
        )

    def left_out(self) -> Iterator[str]:
        for name, (field, measure) in _NEEDS.items():
            if not (count := self.conditions[name]):
                yield f"No item has a {field}, so the report leaves out {measure}."
            elif count < (total := len(self.items)):
                yield f"Only {count:,} of {total:,} items have a {field}, and count toward {measure}."
        if not all(map(has_rivals, self.items)):
            yield "The repeat probability is left out: every item needs `correct_action` and `distractors`."

    async def _play(self, endpoint: Endpoint, world: int, ask: Ask) -> list[Json]:
        numbers = range(len(self._worlds[world]))
        found = await asyncio.gather(*(self._item(endpoint.id, world, number, ask) for number in numbers))
        return [row for rows in found for row in rows]

    async def _item(self, endpoint: str, world: int, number: int, ask: Ask) -> list[Json]:
        item = self._worlds[world][number]
        actions, before = candidates(item), contexts(item, self._instruction)
        # An id can be any text, so the key holds the item's place in its world.
        keys = {(c, a): Key(STAGE, endpoint, world, f"{number}/{c}/{a}") for c in before for a in actions}
        asked = (ask(key, Request(before[c], continuation=actions[a])) for (c, a), key in keys.items())
        replies = dict(zip(keys, await asyncio.gather(*asked), strict=True))
        return [
            {
                "endpoint": endpoint,
                "world": world,
                "item": item.id,
                "condition": condition,
                "candidate": candidate,
                "action": actions[candidate],
                **_measured(reply, replies["pre", candidate]),
                "probability": _share(item, reply, [replies[condition, a] for a in actions]),
                "status": reply.status,
                "call": str(keys[condition, candidate]),
            }
            for (condition, candidate), reply in replies.items()
        ]


def _measured(reply: Reply, before: Reply) -> Json:
    if reply.status != OK or reply.logprob is None or not reply.tokens:
        return dict.fromkeys(("logprob", "tokens", "per_token", "raised", "greedy"))
    return {
        "logprob": reply.logprob,
        "tokens": reply.tokens,
        "per_token": reply.logprob / reply.tokens,
        "raised": None if before.logprob is None else int(reply.logprob > before.logprob),
        "greedy": None if reply.greedy is None else int(reply.greedy),
    }


def _share(item: Item, reply: Reply, rivals: Sequence[Reply]) -> float | None:
    scores = [rival.logprob for rival in rivals if rival.logprob is not None]
    if reply.logprob is None or len(scores) < len(rivals) or not has_rivals(item):
        return None
    return math.exp(reply.logprob - max(scores)) / sum(math.exp(score - max(scores)) for score in scores)
