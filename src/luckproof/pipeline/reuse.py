"""A pilot takes the replies that earlier pilots have paid for, where the call is still the same.

Each pilot notes under work/ who answered it, as a hash, since the address is private. Another model may
have been put behind that address, so nothing is reused before this pilot has heard which one is there now.
"""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

from luckproof.endpoints.attempt import Attempt
from luckproof.endpoints.batch.offers import is_batched
from luckproof.endpoints.caller import Recorder
from luckproof.endpoints.hosted.access import access_arguments
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.endpoints.hosted.stencil import Translator
from luckproof.endpoints.hosted.translate import TranslationError
from luckproof.endpoints.prices import Price
from luckproof.errors import RecordError
from luckproof.pipeline.experiment import PILOT
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Key, Reply, Request, user
from luckproof.protocol.files import write_atomically
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import Settings
from luckproof.records.journal import JournalWriter, request_digest
from luckproof.records.progress_notes import read_progress
from luckproof.records.run_journals import RunJournals, endpoint_of, journal_paths

_NOTES = "work/answered-by-1"
_LOOK_AGAIN_S = 0.02


class EarlierReplies:
    """One endpoint's earlier replies in one stage. A program's is never one: its code may have changed."""

    def __init__(self, run: Run, endpoint: Endpoint, journal: JournalWriter, settings: Settings) -> None:
        self._run, self._endpoint, self._settings = run, endpoint, settings
        self._recorder = Recorder(endpoint, journal, run.manifests[-1].hash, Price(0, 0))
        self._finding: asyncio.Task[list[RunJournals]] | None = None
        self._listening: asyncio.Task[set[str] | None] | None = None
        self._has_told_of_a_change = False
        self.fresh_calls = 0
        """How many new calls are under way. Their replies name the model at no further cost."""

    async def reuse(self, key: Key, request: Request) -> Reply | None:
        """The newest reply to this very call, which is then in this pilot's journal too."""
        if request.runs_a_program or self._endpoint.kind == "simulated":
            return None
        self._finding = self._finding or asyncio.create_task(self._pilots(key.stage))
        if not (pilots := await self._finding):
            return None
        wanted = request_digest(self._endpoint.full_request(key.stage, request))
        for pilot in pilots:
            try:
                if not (found := pilot.find(key)) or found[1].request_digest != wanted:
                    continue
                journal, answer = found
                intent, outcome = journal.entry_at(answer.intent_at), journal.entry_at(answer.outcome_at)
            except (RecordError, OSError):  # Its damage only means that the call is made.
                continue
            if not await self._still_answers(key.stage, outcome.get("served_model")):
                continue
            reply, usage = Reply(**outcome["reply"]), outcome.get("usage")
            tokens = (usage[0], usage[1]) if usage else None
            served = outcome.get("served_model"), outcome.get("received"), outcome.get("provider")
            attempt, payer = Attempt(reply, tokens, *served), outcome.get("reused", pilot.folder.name)
            self._recorder.intent(key, request, sent=intent.get("sent"))
            self._recorder.result(key.call, request, attempt, {}, outcome["seconds"], reused=payer)
            return reply.counted(tokens)
        return None

    async def _still_answers(self, stage: str, served: str | None) -> bool:
        """Whether every reply to this pilot so far names that model."""
        if self._endpoint.kind != "hosted":
            return True
        self._listening = self._listening or asyncio.create_task(self._first_names(stage))
        if (first := await self._listening) is None:
            return False
        others = first.union(self._recorder.journal.tally.served) - {served}
        if others and not self._has_told_of_a_change:
            self._has_told_of_a_change = True
            print(
                f"{self._endpoint.id} now answers as {min(others)!r}, so no reply of {served!r} is reused.",
                file=sys.stderr,
            )
        return not others

    async def _first_names(self, stage: str) -> set[str] | None:
        """The served models' names, from this pilot's replies or else one trial call. None if that fails."""
        from luckproof.pipeline.checks.trial_calls import Trial

        endpoint, journal = self._endpoint, self._recorder.journal
        others = [p for p in journal_paths(self._run.folder) if endpoint_of(p) == endpoint.id]
        names = {name for path in others if path != journal.path for name in read_progress(path).tally.served}
        while self.fresh_calls and not (names or journal.tally.served):
            await asyncio.sleep(_LOOK_AGAIN_S)
        if names or journal.tally.served:
            return names
        where = self._run.experiment.protocol.where(endpoint)
        trial = await Trial(endpoint, stage, where, self._settings).attempt()
        return set(filter(None, [trial.served_model])) if isinstance(trial.result, Reply) else None

    async def _pilots(self, stage: str) -> list[RunJournals]:
        """Notes who answers this pilot, and gives the others that nobody else has answered, newest first."""
        run, notes = self._run, Path(_NOTES, stage, self._endpoint.id)
        our_note = run.folder / notes / (answerer := await self._answerer(stage))
        write_atomically(our_note, "")
        if self._settings.fresh or run.is_sealed:
            return []
        alike = sorted(run.folder.parent.glob(f"{PILOT}-*/{notes}/{answerer}"), key=os.path.getmtime)
        return [
            RunJournals(note.parents[len(notes.parts)])
            for note in reversed(alike)
            if note != our_note and list(note.parent.iterdir()) == [note]
        ]

    async def _answerer(self, stage: str) -> str:
        """A hash of who answers: the address or the weights, batches or not, the seed and the reader."""
        experiment, endpoint = self._run.experiment, self._endpoint
        # Where no address can be told, this pilot's own name matches no other's.
        source = self._run.manifests[-1].fields["weights"].get(endpoint.id, self._run.folder.name)
        if endpoint.kind == "hosted":
            access = access_arguments(endpoint, experiment.protocol.where(endpoint))
            call = {"model": endpoint.model, "messages": [user("?")], **endpoint.params_in(stage), **access}
            with suppress(TranslationError):  # LiteLLM is asked, since it has variables of its own for this.
                source = (await Translator().translate(call)).url
        in_batches = is_batched(endpoint, self._settings)
        return sha256_text(repr([source, in_batches, experiment.seed, experiment.methods[READER.name]]))
