"""An episode is one cell and sample of a stage, played for one endpoint: round by round, step by step.

A visit plays the episodes of one endpoint in one world, and hands each what it takes from earlier stages.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from luckproof.designs.design_schema import MAX_STATE_CHARACTERS
from luckproof.designs.measures import measured, status_of
from luckproof.designs.script import Scene
from luckproof.designs.stages import DeclaredStage, Use
from luckproof.designs.step_calls import Call, Conversation, Readings
from luckproof.designs.steps import ROUND, STATE, Step
from luckproof.designs.wording import listed
from luckproof.designs.worlds import stored
from luckproof.errors import InputError
from luckproof.protocol.calls import (
    NO_PROMPT,
    NO_REPLY,
    NO_STATE,
    OK,
    REMINDER,
    Ask,
    Json,
    Key,
    Reply,
    Request,
)
from luckproof.protocol.templates import Expression
from luckproof.protocol.text import compact

Answered = tuple[Sequence[Reply], Readings]
Answering = Callable[[Call, Sequence[Key], Sequence[Request]], Awaitable[Answered]]
"""A function from a call and its requests, each with a key, to the replies and what is read from them."""
_Place = tuple[str, str, int]
"""A stage, a cell and a sample."""
_NOTHING_YET = Conversation()


def asking(ask: Ask) -> Answering:
    async def answering(call: Call, keys: Sequence[Key], requests: Sequence[Request]) -> Answered:
        if len(keys) == 1:
            replies = [await ask(keys[0], requests[0])]
        else:  # At once, so that a local model reads their common prompt only once.
            replies = await asyncio.gather(*map(ask, keys, requests))
        return replies, call.readings(replies)

    return answering


class Visit:
    def __init__(self, scene: Scene, subject: str, answering: Answering) -> None:
        """Begins a visit to one world. `subject` is the id of the endpoint that is studied."""
        self.scene, self.subject, self.answering = scene, subject, answering
        self.played: dict[_Place, Episode] = {}
        self._interrupted: dict[_Place, Episode] = {}

    async def rows(self, stage: DeclaredStage, place: str, sample: int) -> list[Json]:
        """The rows of one episode, one for each round."""
        whose = {"endpoint": self.subject, "world": self.scene.world, "sample": sample}
        whose |= stage.own_values(self.subject, stage.cells[place])
        rounds = (values | whose for values in (await self.episode(stage, place, sample)).rounds)
        return [{c.name: stored(values.get(c.name), c) for c in stage.columns} for values in rounds]

    async def episode(self, stage: DeclaredStage, place: str, sample: int) -> "Episode":
        """Plays an episode, once. An earlier stage's replies are asked for again, from the journal."""
        key = stage.name, place, sample
        if key not in self.played:
            episode = self._interrupted.pop(key, None) or await self._begun(stage, place, sample)
            try:
                await episode.play(self.answering, self.rounds_of(stage))
            except Exception:
                self._interrupted[key] = episode
                raise
            self.played[key] = episode
        return self.played[key]

    def rounds_of(self, stage: DeclaredStage) -> int:
        return stage.rounds or 1

    def value_of(self, use: Use, earlier: "Episode") -> Any:
        """The value that `use` takes: None if missing, and the empty text if a measure does not apply."""
        measure = use.stage.measures.get(use.answer)
        return "" if measure and measure.is_left_out(earlier.last) else earlier.last.get(use.answer)

    async def _begun(self, stage: DeclaredStage, place: str, sample: int) -> "Episode":
        begin = partial(Episode, self.scene, stage, self.subject, place, sample)
        used: Json = {}
        conversations: Json = {}
        for source in stage.sources:
            at = source.place(self.scene.variables | stage.cells[place])
            if at is None:
                used[source.name] = ""
                continue
            earlier = await self.episode(source.stage, at, source.sample_for(sample))
            if isinstance(source, Use):
                used[source.name] = found = self.value_of(source, earlier)
            else:
                conversations[source.name] = found = earlier.conversation
            if found is None:
                cause = earlier.last["status"] if earlier.last["status"] != OK else "missing"
                return begin({}, {}, f"{source.name}_{cause}")
        return begin(used, conversations, "")


@dataclass(slots=True)
class _Round:
    """A round under way. The episode keeps nothing of it before its end, so it can be begun again."""

    number: int
    variables: Json
    """What templates see. A missing answer has its `if_missing` here."""
    conversations: dict[str, Conversation]
    state: str | None
    """The loop's state as JSON, or None where there is none or it is unknown."""
    stopped: str
    readings: Readings = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """The answers of the steps that were not due."""
    calls: dict[str, str] = field(default_factory=dict)


@dataclass
class Episode:
    scene: Scene
    stage: DeclaredStage
    subject: str
    place: str
    sample: int
    used: Json
    """The answers that it takes from earlier stages."""
    conversations: dict[str, Conversation]
    """The latest conversation of each step, and of each earlier stage, that is continued."""
    stopped: str
    """Why no further call can be made. At first, the cause if something that it takes is missing."""

    def __post_init__(self) -> None:
        self.rounds: list[Json] = []
        self.last: Json = {}
        """The values of the last round that was due, with the measures at the end."""
        self.failures: dict[Key, InputError] = {}
        """Why a request, a measure or the state could not be computed."""
        self._has_ended = False
        self._variables = self.scene.variables | self.stage.cells[self.place] | self.used
        self._before = _Round(0, {}, {}, None, "")
        """The last round that was played. Before any, it only has the first state."""
        try:
            self.scene.draw(self.stage, self.sample, self._variables, each_round=False)
            if self.stage.state and not self.stopped:
                self._before.variables |= self._variables
                self._before.state = self._update(self._before.variables, self.stage.state)
        except InputError as error:
            self.failures[self._key(1, self.stage.steps[0])] = error
            self.stopped = self.stopped or NO_PROMPT

    @property
    def conversation(self) -> Conversation | None:
        """The conversation to go on from, or None if it broke off. A lone reply needs no read answer."""
        found = self.conversations.get(self.stage.steps[-1].name)
        if self.stopped:
            return None if self.stage.rounds else found
        return found or _NOTHING_YET

    async def play(self, answering: Answering, rounds: int) -> None:
        """Plays up to this many rounds. After an error, such as an open call, it resumes that round."""
        while len(self.rounds) < rounds:
            number = len(self.rounds) + 1
            if self._has_ended:
                self.rounds.append(self._after_the_end(number))
                continue
            now = self._begun(number)
            for step in self.stage.steps:
                await self._take(step, now, answering)
            self._end(now)
        if self.stage.rounds:
            self._measure_at_the_end()

    def _begun(self, number: int) -> _Round:
        stopped = f"earlier_{self.stopped}" if self.stopped and number > 1 else self.stopped
        state = {name: self._before.variables[name] for name in self.stage.state if not stopped}
        now = _Round(number, self._variables | state, dict(self.conversations), self._before.state, stopped)
        if self.stage.rounds:
            now.variables[ROUND] = number
            try:
                self.scene.draw(self.stage, self.sample, now.variables, each_round=True)
            except InputError as error:
                self._fail(now, self.stage.steps[0], error, NO_PROMPT)
        return now

    async def _take(self, step: Step, now: _Round, answering: Answering) -> None:
        keys = [self._key(now.number, step, part) for part in step.parts]
        try:
            if step.when and self._is_skipped(step.when, now):
                now.skipped.update(step.answers)
                now.variables |= dict.fromkeys(step.answers, "")
                return
            if now.stopped:
                return
            before = now.conversations.get(step.continues or "", _NOTHING_YET)
            by = self.scene.script.protocol.endpoint(keys[0].endpoint)
            call, requests = self.scene.call(self.stage, step, self.place, now.variables, before, by)
        except InputError as error:
            self._fail(now, step, error, NO_PROMPT)
            return
        replies, readings = await answering(call, keys, requests)
        if step.ask_again and (again := call.reminder(replies[0], readings)):
            call, keys = again, [keys[0]._replace(place=keys[0].place + REMINDER)]
            replies, readings = await answering(call, keys, call.requests())
        now.calls.update(zip(step.parts, map(str, keys), strict=True))
        now.readings |= readings
        try:
            cause = self._take_answers(call, replies, readings, now.variables)
            if step.is_continued and (call.is_usable(replies[0]) or not cause):
                now.conversations[step.name] = call.answered(replies[0])
            if cause:
                self._stop(now, cause)
            elif step.update:
                now.state = self._update(now.variables, step.update)
        except InputError as error:
            self._fail(now, step, error, NO_STATE)

    def _is_skipped(self, when: Expression, now: _Round) -> bool:
        """Whether `when` skips the step. Even in a stopped episode, one that was not due is not missing."""
        if not now.stopped:
            return not when(now.variables)
        with suppress(InputError):
            return when.uses <= now.variables.keys() and not when(now.variables)
        return False

    def _take_answers(self, call: Call, replies: Sequence[Reply], readings: Readings, variables: Json) -> str:
        """Puts the answers among the variables. Returns the cause, if the episode cannot go on."""
        answers, found, cause = call.step.answers, {}, ""
        for name, reading in readings.items():
            if reading.status == OK:
                found[name] = reading.value
            # Only what a model said is made up for. A call with no reply may yet get one.
            elif (if_missing := answers[name].if_missing) and reading.status not in NO_REPLY:
                found[name] = if_missing(variables)
            elif name in self.stage.needed:
                cause = cause or reading.status
        variables |= found
        return cause or ("" if found or call.is_usable(replies[0]) else replies[0].status)

    def _update(self, variables: Json, update: Mapping[str, Expression]) -> str:
        """Updates the state, computing all new values from the old ones. Returns it as JSON."""
        variables |= {name: listed(expression(variables)) for name, expression in update.items()}
        state = {name: variables[name] for name in self.stage.state}
        try:
            text = json.dumps(state, ensure_ascii=False, allow_nan=False)
        except (TypeError, ValueError, RecursionError):
            kinds = "texts, finite numbers, true, false, none, and lists and mappings of those"
            raise InputError(
                f"the state must be plain data: {kinds}.", next(iter(update.values())).name
            ) from None
        if len(text) > MAX_STATE_CHARACTERS:
            name = max(update, key=lambda name: len(str(state[name])))
            cause = f"the state has grown past its limit of {MAX_STATE_CHARACTERS:,} characters."
            way_out = f"Keep less, such as the last ten items of a list: `{name}[-10:]`."
            raise InputError(cause, update[name].name, way_out)
        return text

    def _end(self, now: _Round) -> None:
        stage = self.stage
        if stage.until and not now.stopped:
            try:
                self._has_ended = bool(stage.until(now.variables))
            except InputError as error:
                self._fail(now, stage.steps[-1], error, NO_STATE)
        # A measure never sees what `if_missing` puts in an answer's place.
        values = now.variables | {name: reading.value for name, reading in now.readings.items()}
        measures, errors = stage.measures_of_a_round, list[InputError]()
        is_played = bool(now.calls or not now.stopped)
        results = measured(measures, values, errors, now.skipped, is_played)
        if errors:
            self.failures.setdefault(self._key(now.number, stage.steps[0]), errors[0])
        values |= results
        values["status"] = status_of(now.readings, stage.needed, measures, results, now.stopped or OK)
        values["call"] = next(iter(now.calls.values()), None)
        if stage.parts:
            values |= {f"{part}_call": key for part, key in now.calls.items()}
        if stage.state:
            values[STATE] = compact(now.state)
        self.stopped = self.stopped or now.stopped
        self.conversations, self.last, self._before = now.conversations, values, now
        if stage.rounds:  # The variables of every round would hold a growing state again and again.
            values = {column.name: values.get(column.name) for column in stage.columns}
        self.rounds.append(values)

    def _after_the_end(self, number: int) -> Json:
        applies = {measure.applies: False for measure in self.stage.measures.values() if measure.applies}
        return self._variables | applies | {ROUND: number, "status": OK}

    def _measure_at_the_end(self) -> None:
        """Takes the measures with `at: end`. They stand in the last row, wherever the loop ended."""
        measures, errors = [m for m in self.stage.measures.values() if m.at_end], list[InputError]()
        results = measured(measures, self.last, errors, self._before.skipped, is_played=not self.stopped)
        for values in self.rounds:
            values.update({measure.applies: False for measure in measures if measure.applies})
        row = self.rounds[-1]
        if row["status"] == OK:
            results["status"] = status_of({}, (), measures, results, OK)
        row |= results
        self.last = self.last | results
        if errors:
            self.failures.setdefault(self._key(len(self.rounds), self.stage.steps[0]), errors[0])

    def _fail(self, now: _Round, step: Step, error: InputError, cause: str) -> None:
        if not now.stopped:
            self.failures[self._key(now.number, step)] = error
            self._stop(now, cause)

    def _stop(self, now: _Round, cause: str) -> None:
        """Stops the episode for this cause. The state is unknown from here on."""
        now.stopped, now.state = cause, None
        for name in self.stage.state:
            now.variables.pop(name, None)

    def _key(self, number: int, step: Step, part: str = "") -> Key:
        where = self.subject, self.scene.world, self.place, self.sample
        return self.stage.key(*where, number, step, part or step.parts[0])
