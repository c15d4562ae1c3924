"""Check a run's journals: their chains and seal, each call against the plan, and each against its bytes."""

from collections import Counter, defaultdict
from pathlib import Path

from luckproof.endpoints.attempt import Attempt, Fault
from luckproof.endpoints.batch.result_lines import check_batch_result
from luckproof.endpoints.hosted.comparison import differences
from luckproof.endpoints.hosted.reader_versions import KEPT_OF_OVERSIZED, READER, Reader
from luckproof.endpoints.hosted.server_text import one_line, received_bytes
from luckproof.errors import RecordError
from luckproof.legacy import read_by_litellm
from luckproof.pipeline.experiment import frozen_experiment
from luckproof.pipeline.runs.replay import Replay, Tables
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.verifying.registration_checks import OutsideSources, check_timestamp
from luckproof.pipeline.verifying.strength import NOT_STAMPED, Claim, Proved, Tell
from luckproof.protocol.calls import OK, Json, Reply, runs_a_program, session_of
from luckproof.protocol.materials import BUILT
from luckproof.records.journal import Heads, Inspect
from luckproof.records.journal_entries import Entry
from luckproof.records.registration import gate
from luckproof.records.registration.manifest import check_given_up, registration_number
from luckproof.records.registration.seal import read_seal, require_sealed_heads, seal_path
from luckproof.records.run_journals import RunJournals, endpoint_of
from luckproof.report.flow import batch_note
from luckproof.report.numbers import counted


def hold_against_bytes(entry: Entry, request: Json, reader: Reader, api_base: str | None = None) -> list[str]:
    """Raises where the bytes contradict the entry. Returns what they can neither show nor contradict."""
    try:
        if entry["type"] == "intent":
            return _hold_request(request, entry["sent"], reader, api_base)
        received = entry.get("received")
        return _hold_result(entry, received, request, reader) if received else []
    except RecordError as error:
        raise RecordError(f"call {entry['call']}: {error}") from None


def _hold_request(request: Json, sent: Json, reader: Reader, api_base: str | None) -> list[str]:
    found = differences(request, sent, api_base)
    if untrue := [one.text for one in found if not reader.lets_pass(one, request, sent)]:
        raise RecordError(f"the bytes sent differ from the recorded request: {one_line(untrue[0])}.")
    if found and not reader.exact_requests:
        read_by_litellm.require_prompt_in(sent, request)
    return [f"in the bytes sent, {one_line(difference.text)}" for difference in found]


def _hold_result(entry: Entry, received: Json, request: Json, reader: Reader) -> list[str]:
    status = received["status"]
    if entry["type"] == "fault" and received.keys() == {"status"}:
        # Its body is private. The status alone tells most kinds, but not a used-up quota, for one.
        kind, by_status = entry["fault"]["kind"], reader.read_response(status, b"{}", request)
        if by_status and isinstance(by_status.result, Fault) and by_status.result.kind == kind:
            return []
        return [
            f"a fault's kind ({one_line(kind):.20}) does not follow from its status, and its text is private"
        ]
    body = received_bytes(received)
    if received.get("truncated"):
        if len(body) != KEPT_OF_OVERSIZED:
            raise RecordError(
                "its bytes are marked as truncated, but are not the start of an oversized reply."
            )
        _require_same(entry, reader.read_oversized(status, body))
        return ["only the start of an oversized reply is kept"]
    if attempt := reader.read_response(status, body, request):
        _require_same(entry, attempt)
        return []
    return read_by_litellm.hold_reading(entry, request, body)


def _require_same(entry: Entry, attempt: Attempt) -> None:
    result = attempt.result
    if entry["type"] == "fault":
        if isinstance(result, Reply):
            raise RecordError("it is recorded as a fault, but the bytes received hold a reply.")
        if result.kind != entry["fault"]["kind"]:
            raise RecordError("the recorded fault differs from the bytes received.")
    elif isinstance(result, Fault) or result != Reply(**entry["reply"]):
        raise RecordError("the recorded reply differs from the bytes received.")
    elif attempt.served_model != entry["served_model"]:
        raise RecordError("the recorded served model differs from the bytes received.")
    if (list(attempt.usage) if attempt.usage else None) != entry["usage"]:
        raise RecordError("the recorded tokens differ from the bytes received.")
    if "reused" in entry:  # An earlier pilot was served, and billed.
        return
    # What a router reports for a whole batch is not in the call's own bytes.
    if attempt.provider != entry.get("provider") and (attempt.provider or "batch" not in entry):
        raise RecordError("the recorded provider differs from the bytes received.")
    reported = entry["cost_usd"] if "billed" in entry else None
    if attempt.cost_usd != reported and not ("batch" in entry and entry.get("billed") == "batch"):
        raise RecordError("the recorded cost differs from the bytes received.")


class Inspection:
    """Checks each journal entry as it is read.

    Amendments and earlier seals name where each journal stood, and it must pass through those marks.
    """

    def __init__(self, run: Run) -> None:
        self._manifests = run.manifests
        self._hosted = [{e.id: e for e in frozen_experiment(manifest).hosted} for manifest in run.manifests]
        self._marks: dict[tuple[str, int], list[tuple[str, str]]] = defaultdict(list)
        self._replies_before: Counter[int] = Counter()
        self._doubted: dict[tuple[Path, str], set[str]] = defaultdict(set)
        self._inner: dict[tuple[Path, str], set[str]] = {}
        """The model calls that were answered, for each session under way."""
        self._registration = registration_number(run.manifests)
        self.first_call: str | None = None
        """The time of the first call since the manifest that was in force at the first reply."""
        for number, manifest in enumerate(run.manifests[1:], 1):
            self._add_marks(f"amendment {number}", manifest.fields["heads"])
            if (path := seal_path(run.folder, number - 1)).exists():
                self._add_marks(f"seals/{path.name}", read_seal(path, run.manifests[number - 1])["heads"])

    def inspector(self, path: Path) -> Inspect:
        name, line = f"{path.parent.name}/{path.name}", 0
        starts = [manifest.lines_before(name) for manifest in self._manifests[1:]]

        def inspect(entry: Entry, intent: Entry | None) -> None:
            nonlocal line
            line += 1
            try:
                self._check(path, entry, intent, in_force=sum(line > start for start in starts))
                for source, digest in self._marks.pop((name, line), []):
                    if entry["hash"] != digest:
                        raise RecordError(f"it is not the line that {source} saw there.")
            except RecordError as error:
                raise RecordError(f"journal/{name}, line {line}: {error}") from None
            except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
                raise RecordError(f"journal/{name}, line {line}: the entry is malformed.") from None

        return inspect

    def finish(self) -> None:
        if self._marks:
            (name, line), marks = next(iter(self._marks.items()))
            raise RecordError(f"journal/{name} had {line:,} lines at {marks[0][0]}, and has lost some since.")
        for number, manifest in enumerate(self._manifests[1:], 1):
            seen = sum(self._replies_before[earlier] for earlier in range(number))
            if seen != manifest.fields["replies_seen"]:
                raise RecordError(f"Amendment {number} misstates the replies before it: there were {seen:,}.")

    @property
    def unchecked_calls(self) -> int:
        """How many calls have a part that could not be held against the bytes."""
        return len(self._doubted)

    @property
    def unchecked(self) -> Counter[str]:
        """Those calls by endpoint and cause. One call can have several causes."""
        causes = ((path, cause) for (path, _), doubts in self._doubted.items() for cause in sorted(doubts))
        return Counter(f"{endpoint_of(path)}: {cause}" for path, cause in causes)

    def _add_marks(self, source: str, heads: Heads) -> None:
        for name, head in heads.items():
            if head["lines"]:
                self._marks[name, head["lines"]].append((source, head["hash"]))

    def _check(self, path: Path, entry: Entry, intent: Entry | None, in_force: int) -> None:
        manifest, endpoint = self._manifests[in_force], endpoint_of(path)
        hosted = endpoint in self._hosted[in_force]
        request = (intent or entry).get("request", {})
        # A program has no wire. Replay checks that the protocol gives this call to one.
        has_wire = hosted and not runs_a_program(request)
        if intent:
            check_batch_result(intent, entry)
        if "reused" in entry and self._manifests[0].fields["mode"] != "pilot":
            raise RecordError(f"call {entry['call']} has a reused reply, which only a pilot may have.")
        if entry["type"] == "header":
            if entry["manifest"] != self._manifests[0].hash:
                raise RecordError("this journal was made under another registration.")
            if (entry["stage"], f"{entry['endpoint']}.{entry['shard']}") != (path.parent.name, path.stem):
                raise RecordError("its header names another stage, endpoint or shard.")
        elif entry["type"] == "intent":
            if entry["manifest"] != manifest.hash:
                raise RecordError(f"call {entry['call']} is not tied to the manifest then in force.")
            if endpoint in manifest.fields.get("withdrawn", []):
                raise RecordError(f"call {entry['call']} was made after its endpoint was withdrawn.")
            if in_force >= self._registration:
                self.first_call = min(self.first_call or entry["time"], entry["time"])
            self._inner.pop((path, entry["call"]), None)
            if has_wire and not entry.get("sent"):
                raise RecordError(f"call {entry['call']} lacks the bytes that were sent.")
        elif entry["type"] == "outcome":
            self._check_outcome(path, entry, request, in_force, has_wire)
        if has_wire:
            reader = READER.at(manifest.fields["methods"])
            api_base = self._hosted[in_force][endpoint].api_base
            if doubts := hold_against_bytes(entry, request, reader, api_base):
                self._doubted[path, entry["call"]].update(doubts)
        elif "sent" in entry or "received" in entry:
            raise RecordError(f"call {entry['call']} has bytes, though it went to no provider.")

    def _check_outcome(self, path: Path, entry: Entry, request: Json, in_force: int, has_wire: bool) -> None:
        call, reply = entry["call"], Reply(**entry["reply"])
        if session := session_of(call):
            self._inner.setdefault((path, session), set()).add(call)
        else:
            self._replies_before[in_force] += 1
            if set((reply.session or {}).get("calls", ())) != self._inner.pop((path, call), set()):
                raise RecordError(f"call {call} lists other model calls than the journal holds.")
        if has_wire and not entry.get("received"):
            raise RecordError(f"call {call} lacks the bytes that were received.")
        if (reply.logprob is not None) != ("continuation" in request and reply.status == OK):
            raise RecordError(f"call {call}: a reply has a score if, and only if, one was asked for.")


def check_calls(run: Run, inspection: Inspection, tell: Tell) -> tuple[RunJournals, Tables]:
    journals = RunJournals(run.folder, inspection.inspector)
    count, tally = len(journals.all()), journals.tally()
    inspection.finish()
    chains = f"Every journal's hash chain is whole ({count} in all)"
    tell(Claim("ok", f"{chains}, and each call is tied to the manifest then in force."))

    check_given_up(run.manifests, journals)
    tables = Replay.of(run, journals).tables()
    closed = [f"the withdrawn ones of {', '.join(run.withdrawn)}"] if run.withdrawn else []
    if run.given_up:
        closed.append(f"{counted(len(run.given_up), 'call')} given up after the last retry")
    if run.experiment.closed:
        closed.append("those in the worlds that were left out when the run was closed")
    exceptions = f", except {' and '.join(closed)}" if closed else ""
    replaced = " but those of a judge that was replaced" if run.replaced_judges else ""
    text = (
        f"Every world and request was generated again. Every planned call has one outcome{exceptions}, and "
        f"there are no others{replaced}: {tally.answered:,} in all."
    )
    tell(Claim("ok", text))
    if unsettled := tally.attempts - tally.answered:
        text = (
            f"Further attempts gave no reply: {tally.faults:,} with a recorded fault, and "
            f"{unsettled - tally.faults:,} with no recorded result, as when a run is killed."
        )
        tell(Claim("detail", text))
    tell(Claim("detail", f"The calls ran from {tally.first} to {tally.last}, by the authors' own clock."))
    for text in batch_note(tally):
        tell(Claim("detail", text))
    if tally.inner or tally.to_commands:
        text = (
            f"The authors' own program stood between the study and the model. Its {tally.inner:,} calls "
            "are held against their bytes, so those replies came from the named model. What the program made "
            "of them is taken as recorded: verify runs no code."
        )
        tell(Claim("detail", text))
    if simulated := [e.id for e in run.experiment.protocol.endpoints if e.kind == "simulated"]:
        tell(Claim("note", f"These endpoints are simulated agents, not models: {', '.join(simulated)}."))
    if data := [path for path in run.experiment.materials.used if path.startswith(f"{BUILT}/")]:
        text = (
            f"The run's cases are those in {', '.join(data)}, whose hash is registered. They were not built "
            "again from their source (such as a CSV), so read them there. No code in them was run."
        )
        tell(Claim("note", text))
    if inspection.unchecked_calls:
        causes = "; ".join(f"{cause} ({count:,})" for cause, count in inspection.unchecked.most_common())
        calls = counted(inspection.unchecked_calls, "call")
        tell(
            Claim(
                "note", f"For {calls}, part of the record could not be held against the raw bytes: {causes}."
            )
        )
    elif run.experiment.hosted:
        tell(Claim("ok", "Each hosted call's whole request and reply match the raw bytes in the journal."))
    return journals, tables


def check_seal(run: Run, journals: RunJournals, outside: OutsideSources | None, tell: Tell) -> Proved:
    *earlier, path = [seal_path(run.folder, number) for number in range(len(run.manifests))]
    if not path.exists():
        raise RecordError(f"seals/{path.name} is missing: the run is unfinished, or its seal was removed.")
    if stray := min(set(path.parent.glob("*.json")) - {*earlier, path}, default=None):
        raise RecordError(f"seals/{stray.name} seals an amendment that is missing from the registration.")
    require_sealed_heads(path, run.manifests[-1], journals.heads())
    for journal in journals.all():
        if journal.torn:
            raise RecordError(f"journal/{journal.name} goes on after its sealed last line.")
    tell(Claim("ok", "The journals end where the seal says that they did."))
    if not gate.is_confirmatory(run.manifests):
        return NOT_STAMPED
    for seal in filter(Path.exists, earlier):
        check_timestamp(f"The earlier seal {seal.name}", seal, run, outside, tell, minor=True)
    return check_timestamp("The seal", path, run, outside, tell)
