"""Play a study with the journal alone answering. This makes the tables, and is what `verify` repeats."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from luckproof.designs.study import Stage
from luckproof.errors import RecordError
from luckproof.pipeline.experiment import Experiment, closed_at
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.records.journal import request_digest
from luckproof.records.run_journals import RunJournals, endpoint_of

Tables = dict[str, list[Json]]
GIVEN_UP = "given_up"


class ChangedRequestError(RecordError):
    pass


class UnansweredError(RecordError):
    pass


def recorded_reply(experiment: Experiment, journals: RunJournals, key: Key, request: Request) -> Reply | None:
    if not (found := journals.find(key)):
        return None
    journal, answer = found
    wanted = experiment.protocol.endpoint(key.endpoint).full_request(key.stage, request)
    if request_digest(wanted) != answer.request_digest:
        stored = journal.entry_at(answer.intent_at)["request"]
        parts = ", ".join(sorted(part for part in {*stored, *wanted} if stored.get(part) != wanted.get(part)))
        raise ChangedRequestError(
            f"call {key}: the recorded request differs from the planned one in its {parts}."
        )
    return journal.reply(answer)


def unanswered(key: Key, withdrawn: Collection[str]) -> Reply:
    if key.endpoint in withdrawn:
        return Reply("", "withdrawn")
    raise UnansweredError(
        f"call {key} is planned but has no outcome in the journal: the run is unfinished or cut.",
        way_out="If it is yours, run it again, or end it early with "
        "`luckproof amend NAME --reason TEXT --close`.",
    )


@dataclass
class Replay:
    """A study with the journals that answer it, and what its amendments have closed."""

    experiment: Experiment
    journals: RunJournals
    withdrawn: Collection[str] = ()
    given_up: Collection[str] = ()
    """Calls, each as `str(key)`, that an amendment closed."""
    replaced_judges: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The judges that were replaced, by stage. Their replies stay in the journal, and no table uses them."""
    unfinished: bool = False
    """Whether a call without an outcome reads as `not_run`, instead of being an error."""
    superseded: bool = False
    """Whether the experiment was amended since, so that a changed request reads as `not_run` too."""
    timed_out: Collection[str] = ()
    """Answered calls to read as missing. What is then asked differently reads as `not_run`."""

    @classmethod
    def of(cls, run: Run, journals: RunJournals) -> "Replay":
        """The run as last amended."""
        return cls(run.experiment, journals, run.withdrawn, run.given_up, run.replaced_judges)

    def requests_in(self, stage: Stage, endpoint: Endpoint, world: int) -> dict[Key, Request]:
        """What one world asks, given the replies that there are. Nothing is checked."""
        requests = {}

        async def ask(key: Key, request: Request) -> Reply:
            requests[key] = request
            return self.journals.reply(key) or Reply("", "not_run")

        async def play() -> None:
            await stage.play(endpoint, world, ask)

        asyncio.run(play())
        return requests

    def open_calls(self) -> list[Key]:
        """The calls with no reply to this request. A call that needs such a reply is not among them."""
        replay = replace(self, superseded=True)
        replay.tables()
        return replay._not_run

    def tables(self) -> Tables:
        self._asked: set[Key] = set()
        self._not_run: list[Key] = []
        self._missing = dict.fromkeys(self.given_up, GIVEN_UP) | dict.fromkeys(self.timed_out, "timed_out")
        self._departs = self.superseded or bool(self.timed_out)
        tables = {table.name: table.rows() for table in self.experiment.design.fixed_tables}
        tables |= {stage.name: asyncio.run(self._rows(stage)) for stage in self.experiment.design.stages}
        if self.experiment.closed and not self._departs:
            # Replies in the worlds that were left out must still be planned ones.
            replace(self, experiment=closed_at(self.experiment, {}), unfinished=True).tables()
        elif not self._departs:
            self._require_all_planned()
        return tables

    async def _rows(self, stage: Stage) -> list[Json]:
        """A stage's rows, by endpoint and world. It plays world by world, as endpoints share prompts."""
        panel = self.experiment.protocol.endpoints
        worlds = {endpoint.id: set(self.experiment.design.worlds_of(endpoint)) for endpoint in panel}
        rows: dict[str, list[Json]] = {endpoint.id: [] for endpoint in panel}
        for world in sorted(set().union(*worlds.values())):
            for endpoint in (e for e in panel if world in worlds[e.id]):
                rows[endpoint.id] += await stage.play(endpoint, world, self._ask)
        return [row for endpoint in panel for row in rows[endpoint.id]]

    async def _ask(self, key: Key, request: Request) -> Reply:
        if self._missing and (status := self._missing.get(str(key))):
            return Reply("", status)
        self._asked.add(key)
        try:
            reply = recorded_reply(self.experiment, self.journals, key, request)
        except ChangedRequestError:
            if not self._departs:
                raise
            reply = None
        if reply is None and not self._departs:
            self._require_as_batched(key, request)
        if reply is None and (self.unfinished or self._departs) and key.endpoint not in self.withdrawn:
            self._not_run.append(key)
            return Reply("", "not_run")
        return reply or unanswered(key, self.withdrawn)

    def _require_as_batched(self, key: Key, request: Request) -> None:
        if (journal := self.journals.journal_of(key)) and key.call in journal.batched:
            wanted = self.experiment.protocol.endpoint(key.endpoint).full_request(key.stage, request)
            if request_digest(wanted) != request_digest(journal.open_intent(key.call)["request"]):
                raise ChangedRequestError(f"call {key} waits in a batch with another request.")

    def _require_all_planned(self) -> None:
        """Refuses a reply that no table uses: it could be the spare from which someone picked."""
        for journal in self.journals.all():
            is_replaced = endpoint_of(journal.path) in self.replaced_judges.get(journal.path.parent.name, ())
            for call in (*(() if is_replaced else journal.answers), *journal.batched):
                world, _, place = call.partition("/")
                number = int(world) if world.isdecimal() else -1
                key = Key(journal.path.parent.name, endpoint_of(journal.path), number, place)
                if call in journal.batched and str(key) in self.given_up:
                    continue
                if key not in self._asked or key.call != call or self.journals.journal_of(key) is not journal:
                    raise ChangedRequestError(
                        f"journal/{journal.name} answers {call}, which is not planned there."
                    )
