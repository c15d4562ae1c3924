"""Record a change to a frozen study as a new manifest, linked to the last. Nothing is overwritten."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from luckproof.endpoints.batch.ending import abandon_batch
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.errors import InputError, UnfinishedError
from luckproof.pipeline.amending.differences import forewarning
from luckproof.pipeline.amending.registered import (
    active_in,
    carried_on,
    counts_to_keep,
    editions_that_count,
    replaced_judges,
)
from luckproof.pipeline.checks.panel import check_params, reader_after_amendment, registration_faults
from luckproof.pipeline.checks.planned_cells import bad_row, require_busy_judges, require_planned_cells
from luckproof.pipeline.experiment import (
    CONFIRMATORY,
    Experiment,
    closed_at,
    working_experiment,
)
from luckproof.pipeline.freeze import public_texts
from luckproof.pipeline.runs.replay import ChangedRequestError, Replay
from luckproof.pipeline.runs.run import Run, method_fields, open_run
from luckproof.protocol.addresses import is_private, set_addresses_aside
from luckproof.protocol.calls import Json, Key
from luckproof.protocol.files import is_locked, locked
from luckproof.protocol.protocols import Endpoint, Protocol, protocol_path
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.settings import Settings
from luckproof.records.progress_notes import noted_journals, require_whole
from luckproof.records.registration.manifest import (
    DIFF,
    changed_paths,
    diff_text,
    is_frozen,
    manifest_folder,
    write_manifest,
)
from luckproof.records.registration.seal import require_sealed_heads, seal_path
from luckproof.records.registration.stamping import stamp_manifests
from luckproof.records.run_journals import RunJournals, journal_paths

_UNAMENDABLE = ("study", "seed", "timestamp")


@dataclass(frozen=True)
class _Change:
    reason: str
    withdraw: Sequence[str]
    give_up: Sequence[str]
    upgrade: bool
    close: int | None


def amend(
    root: Path,
    reason: str,
    withdraw: Sequence[str],
    settings: Settings,
    upgrade: bool = False,
    give_up: Sequence[str] = (),
    say: Callable[[str], None] = lambda line: None,
    dry_run: bool = False,
    close: int | None = None,
) -> Run:
    """Records an amendment, after telling `say` what it does. `close` is the fewest worlds to keep."""
    name = settings.protocol
    protocol_path(name)
    folder = root / "records" / name / CONFIRMATORY
    if not is_frozen(folder):
        way_out = "Just edit its files, or name another protocol with --protocol."
        raise InputError(f"`{name}` is not frozen here, so there is nothing to amend.", way_out=way_out)
    change = _Change(_plain_reason(reason), withdraw, give_up, upgrade, close)
    with _at_rest(folder) as run:
        _write_amendment(root, run, change, settings, say, dry_run)
    run = open_run(folder)
    if not dry_run:
        stamp_manifests(folder, run.manifests, run.policy, settings)
    return run


def give_up_unregistered(
    folder: Path, reason: str, endpoints: Sequence[str], say: Callable[[str], None], dry_run: bool
) -> None:
    """Gives up calls that always fail: the one amendment that a pilot or an audit can have."""
    if not is_frozen(folder) or open_run(folder).mode == CONFIRMATORY:
        raise InputError("that is not the folder of a pilot or an audit.", f"--record {folder}")
    reason = _plain_reason(reason)
    with _at_rest(folder) as run:
        last, journals = run.manifests[-1], RunJournals(folder)
        ids = [run.experiment.protocol.endpoint(endpoint).id for endpoint in endpoints]
        closing = _calls_to_give_up(run, journals, ids, reason)
        for line in closing.values():
            say(line)
        if closing and not dry_run:
            kept = ("protocol", "methods", "weights", "software", "sources")
            fields = {key: value for key, value in last.fields.items() if key in kept}
            fields |= {"withdrawn": [], "given_up": [*run.given_up, *closing]}
            _record(run, journals, reason, last.files, fields)


def unamendable_change(first: Protocol, later: Protocol) -> str | None:
    return next((key for key in _UNAMENDABLE if first.keys[key] != later.keys[key]), None)


def _write_amendment(
    root: Path, run: Run, change: _Change, settings: Settings, say: Callable[[str], None], dry_run: bool
) -> None:
    name, last, old, journals = run.name, run.manifests[-1], run.edition(-1), RunJournals(run.folder)
    # A newer reader only reads the calls still to come. Any other method could change a registered result.
    methods = None if change.upgrade else {**old.methods, READER.name: reader_after_amendment(old)}
    is_in_the_record = any(is_private(endpoint.api_base) for endpoint in old.protocol.endpoints)
    given = {} if is_in_the_record else set_addresses_aside(root, name)
    new = working_experiment(root, name, CONFIRMATORY, old.seed, methods, given)
    new.require_plan()
    had = {(fault.cause, fault.way_out) for fault in registration_faults(old)}
    if faults := [fault for fault in registration_faults(new) if (fault.cause, fault.way_out) not in had]:
        raise InputError.of(faults)
    if key := unamendable_change(old.protocol, new.protocol):
        raise _refusal(name, "an amendment cannot change this.", new.protocol.document.where(key))
    if public := public_texts(new, {}, last.files):
        new = working_experiment(
            root, name, CONFIRMATORY, old.seed, methods, given | public, new.materials.used
        )
    judges = _replaced_judges(run, new, journals, change)
    withdrawn = list(dict.fromkeys([*run.withdrawn, *(new.protocol.endpoint(i).id for i in change.withdraw)]))
    failing = (new.protocol.endpoint(id_).id for id_ in change.give_up)
    closing = _calls_to_give_up(run, journals, failing, change.reason)
    given_up = [*run.given_up, *closing]
    amended = Replay(new, journals, withdrawn, given_up, judges)
    counts = carried_on(old, new)
    if change.close is not None:
        if not journals.tally().answered:
            raise InputError(
                "no reply has come yet.", "--close", "Lower `worlds.count` instead, and amend that."
            )
        counts = counts_to_keep(amended, change.close, counts)
    active = active_in(amended)
    weights = last.fields.get("weights", {})
    fields = _method_fields(root, new, active, weights)
    changed = changed_paths(last.files, new.materials.used)
    same_methods = all(last.fields.get(key) == value for key, value in fields.items())
    same_calls = (withdrawn, judges, counts) == (run.withdrawn, run.replaced_judges, old.closed)
    if not (changed or closing) and same_calls and same_methods:
        if last.fields.get("reason") == change.reason:
            return  # The same command again, after calendars could not be reached.
        if change.close is not None:
            raise InputError("that would leave out no further world, so nothing was recorded.", "--close")
        way_out = "Edit its files first, or --withdraw."
        raise InputError(f"Nothing in `{name}` or in the code has changed.", way_out=way_out)

    # An amendment lifts the seal, and must not be a way to make lost calls again unnoticed.
    if run.is_sealed:
        require_sealed_heads(seal_path(run.folder, len(run.manifests) - 1), last, journals.heads())
    require_busy_judges(new, [*withdrawn, *(id_ for ids in judges.values() for id_ in ids)])
    _require_same_requests(old, replace(amended, withdrawn=(), unfinished=True), weights, fields["weights"])
    _require_collected_batches(new, withdrawn if counts == old.closed else None, journals)
    if new.plan.estimator.amendments_keep_planned_cells:
        require_planned_cells(new.design, new.protocol.endpoints, new.plan)
    if changed and (error := bad_row(new)):
        if not bad_row(old):
            raise error
        say(f"Warning: {error}. The calls that this holds up will be missing.")
    unchecked = [e for e in active if e not in old.protocol.endpoints or _asks(new, e) - _asks(old, e)]
    check_params(new, skip=[e for e in new.protocol.endpoints if e not in unchecked])
    for line in (*forewarning(run, replace(amended, experiment=closed_at(new, counts))), *closing.values()):
        say(line)
    if dry_run:
        return
    if any(stage.tools or stage.schema for stage in new.design.stages):
        from luckproof.pipeline.checks.trial_calls import require_abilities

        require_abilities(new, settings, unchecked)
    closings = {"given_up": given_up, "replaced_judges": judges, "closed_at": counts}
    fields |= {"withdrawn": withdrawn} | {key: value for key, value in closings.items() if value}
    _record(run, journals, change.reason, new.materials.used, fields)


def _asks(experiment: Experiment, endpoint: Endpoint) -> set[object]:
    """What the study needs of an endpoint. Where that grows, it is checked again."""
    return {(s.name, s.tools, s.schema) for s in experiment.stages_of(endpoint)}


def _replaced_judges(
    run: Run, new: Experiment, journals: RunJournals, change: _Change
) -> dict[str, list[str]]:
    if not (journals.tally().answered and any(stage.by for stage in new.design.stages)):
        return {}
    editions = editions_that_count(run, journals)
    judges = replaced_judges([*(edition.experiment for edition in editions), new])
    listed = {endpoint.id for endpoint in new.protocol.endpoints}
    for id_ in {id_ for ids in judges.values() for id_ in ids} - listed:
        if journals.tally(id_).answered or id_ in change.withdraw:
            raise InputError(
                f"The record needs `{id_}` to account for its calls. Nothing was recorded.",
                way_out=f"Put the entry of the old judge `{id_}` back under `endpoints`, beside the new one, "
                "and run the same command.",
            )
    return judges


def _require_collected_batches(new: Experiment, ending: Sequence[str] | None, journals: RunJournals) -> None:
    """Refuses while an endpoint whose calls end has an open batch. `ending` is None where all end.

    Before the first reply no batch at all may be open, since an amendment then becomes the registration.
    """
    name, panel = new.protocol.name, [endpoint.id for endpoint in new.protocol.endpoints]
    for endpoint in ending if ending is not None and journals.tally().answered else panel:
        if waiting := journals.tally(endpoint).open_batches:
            raise UnfinishedError(
                f"`{endpoint}` has an open batch, {waiting[0]}, which is paid for. Nothing was recorded.",
                way_out=f"First keep what is finished of it: luckproof batches {name} --cancel {endpoint}",
            )


def _method_fields(root: Path, experiment: Experiment, active: Sequence[Endpoint], weights: Json) -> Json:
    """The manifest's fields on methods. A withdrawn model's weights may be gone, so their hash is kept."""
    panel = replace(experiment.protocol, endpoints=tuple(active))
    fields = method_fields(root, replace(experiment, protocol=panel), weights)
    resting = {e.id for e in experiment.protocol.endpoints if e not in active}
    carried = {id_: digest for id_, digest in weights.items() if id_ in resting}
    return {**fields, "weights": {**carried, **fields["weights"]}}


def _require_same_requests(old: Experiment, amended: Replay, old_weights: Json, new_weights: Json) -> None:
    name, journals = amended.experiment.protocol.name, amended.journals
    for endpoint, digest in new_weights.items():
        if old_weights.get(endpoint) != digest and journals.tally(endpoint).answered:
            raise _refusal(name, f"`{endpoint}` has answered with other weights than it has now.")
    if journals.tally().answered or journals.tally().open_batches:
        try:
            amended.tables()
        except ChangedRequestError as error:
            _refuse_replacement(old, amended)
            cause = "This change would alter or drop a request that is already answered or in a batch"
            raise _refusal(name, f"{cause} ({error})") from None


def _refuse_replacement(old: Experiment, amended: Replay) -> None:
    """Refuses to replace a guest that has answered, or a judge whose replies a later stage has used."""
    name, journals, stages = old.protocol.name, amended.journals, old.design.stages
    staying = {stage.name: stage.answers_for_others for stage in amended.experiment.design.stages}
    for stage in stages:
        later = [one.name for one in stages if stage.name in one.needs]
        is_used = any(journals.tally(e.id, one).answered for one in later for e in old.protocol.endpoints)
        for id_ in stage.answers_for_others:
            is_gone = stage.name in staying and id_ not in staying[stage.name]
            if is_gone and journals.tally(id_, stage.name).answered and (is_used or id_ in stage.guests):
                command = f"luckproof amend {name} --reason TEXT"
                raise InputError(
                    f"`{id_}` has answered in the stage `{stage.name}`, and the calls after it rest on its "
                    "replies, so no other model can take its place. Nothing was recorded.",
                    way_out="Undo the change, and then:\n"
                    f"  count what it has not answered as missing: {command} --withdraw {id_}\n"
                    f"  or keep only the worlds that are complete: {command} --close\n"
                    f"  or put the other model in a new study:     luckproof new NAME --from {name}",
                ) from None


def _refusal(name: str, cause: str, where: str = "") -> InputError:
    way_out = (
        f"Register the change as a new study: `luckproof new NAME --from {name}`. To replace a model, undo "
        "the change, add the new one under another id, and --withdraw the old. If it is a judge, also name "
        "the new one in the stage's `by`. An opponent that has answered cannot be replaced. To end with "
        "fewer worlds, undo the change, and use --close."
    )
    return InputError(f"{cause}\nNothing was recorded.", where, way_out)


def _plain_reason(typed: str) -> str:
    reason = " ".join(typed.split())
    if not (reason and reason.isprintable()):
        way_out = "Say in plain text why the study changes. The report will show it."
        raise InputError("it is empty, or cannot be printed.", "--reason", way_out)
    refuse_secrets(reason, "--reason")
    return reason


@contextmanager
def _at_rest(folder: Path) -> Iterator[Run]:
    # A worker takes this lock before it reads the manifests, so none can start on the old ones from here on.
    with locked(folder / "work/freeze.lock"):
        if any(map(is_locked, journal_paths(folder))):
            way_out = "Stop the run, amend it, and start it again."
            raise UnfinishedError("Calls are being made just now.", way_out=way_out)
        run = open_run(folder)
        for journal in noted_journals(folder):
            require_whole(journal)
        yield run


def _record(run: Run, journals: RunJournals, reason: str, files: Mapping[str, str], fields: Json) -> None:
    """Writes the amendment's manifest. No reply may come for a call that it gives up."""
    closing = [Key.parse(call) for call in fields.get("given_up", []) if call not in run.given_up]
    batches = {
        (journal.path, name)
        for key in closing
        if (name := journals.incomplete_batch(key)) and (journal := journals.journal_of(key))
    }
    for path, name in sorted(batches):
        abandon_batch(path, name)
    last, journals = run.manifests[-1], RunJournals(run.folder) if batches else journals
    linked = {
        **{key: value for key, value in last.fields.items() if key in ("mode", "beacon_height")},
        "previous": last.hash,
        "reason": reason,
        "replies_seen": journals.tally().answered,
        "heads": journals.heads(),
        "changed": changed_paths(last.files, files),
    }
    documents = {DIFF: diff_text(last.files, files)}
    write_manifest(manifest_folder(run.folder, len(run.manifests)), fields | linked, files, documents)


def _calls_to_give_up(run: Run, journals: RunJournals, ids: Iterable[str], reason: str) -> dict[str, str]:
    """These endpoints' open calls that have used up their retries, each with a line for the user."""
    closing, closed = {}, set(run.given_up)
    repeated = run.manifests[-1].fields.get("reason") == reason
    for endpoint in dict.fromkeys(ids):
        calls = set(journals.used_up(endpoint))
        if not calls or (calls <= closed and not repeated):
            other_way = f" To close all its calls, use --withdraw {endpoint}."
            raise InputError(
                "none of its open calls has used up its retries, so nothing was recorded.",
                f"--give-up {endpoint}",
                f"Run the study again first.{other_way if run.mode == CONFIRMATORY else ''}",
            )
        for call in sorted(calls - closed):
            fault = journals.last_fault(Key.parse(call))
            closing[call] = f"Gives up {call}, which will be missing. Its last fault: {fault}"
    return closing
