"""The pilots and registered runs that a study folder knows of, so that a record can list those before it.

Each is noted in `records/runs.jsonl` when it is frozen and when it is sealed, and so outlasts its folder.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from luckproof.analysis.plan.plan_text import formula
from luckproof.errors import InputError, LuckproofError
from luckproof.pipeline.experiment import CONFIRMATORY, PILOT, Experiment, frozen_experiment
from luckproof.pipeline.runs.run import Run, is_link_to_pilot, open_run
from luckproof.pipeline.runs.status import noted_tally
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.text import read_text
from luckproof.records.journal import Heads
from luckproof.records.registration.manifest import Manifest, OtherRun, is_frozen
from luckproof.records.registration.seal import Seal, read_seal, seal_path
from luckproof.records.stored import sound_lines
from luckproof.report.other_runs import Study

LIST = "runs.jsonl"


class _Noted(msgspec.Struct, omit_defaults=True):
    """A line of the list."""

    name: str
    mode: str
    manifest: str
    created: str
    study: str
    replies: int
    sealed: str | None = None
    """A hash of its seal, which tells apart two finished runs under one registration."""

    def for_record(self) -> OtherRun:
        return msgspec.convert(msgspec.structs.asdict(self), OtherRun)


def study_of(experiment: Experiment) -> Study:
    calls = sum(map(experiment.planned_calls, experiment.protocol.endpoints))
    fixed_calls = None if experiment.design.seeded_worlds else calls
    return Study(experiment.protocol.name, _study_hash(experiment), fixed_calls)


def _study_hash(experiment: Experiment) -> str:
    """A hash that is the same for protocols that test the same contrasts on the same models, by any name."""
    contrasts = sorted(f"{c.measure.name} {formula(c)}" for c in experiment.plan.of_tier("confirmatory"))
    models = sorted(endpoint.model for endpoint in experiment.protocol.subjects)
    return sha256_text(json.dumps([contrasts, models]))[:12]


def note_run(run: Run) -> None:
    records = _records_around(run.folder)
    if records and run.mode in (PILOT, CONFIRMATORY) and (entry := _entry(run)) not in _noted(records):
        with (records / LIST).open("a", encoding="utf-8") as file:
            file.write(json.dumps(msgspec.to_builtins(entry)) + "\n")


def runs_known(folder: Path) -> list[OtherRun]:
    """The runs that the study folder knows of, oldest first, without the one in `folder`."""
    if not (records := _records_around(folder)):
        return []
    known = {entry.manifest: entry for entry in _noted(records)}
    for other in filter(is_frozen, sorted(records.glob("*/*"))):
        with suppress(LuckproofError, KeyError):  # Another study's damage is no reason to stop this one.
            if not is_link_to_pilot(other) and (run := open_run(other)).mode in (PILOT, CONFIRMATORY):
                entry = _entry(run)
                if entry.replies >= known.get(entry.manifest, entry).replies:
                    known[entry.manifest] = entry
    if is_frozen(folder):
        known.pop(open_run(folder).manifests[0].hash, None)
    return [entry.for_record() for entry in sorted(known.values(), key=lambda entry: entry.created)]


def runs_to_list(folder: Path, experiment: Experiment) -> list[OtherRun]:
    """The other runs that a new registration lists."""
    return [_as_listed(entry, [experiment]) for entry in runs_known(folder)]


def _as_listed(entry: OtherRun, editions: Sequence[Experiment]) -> OtherRun:
    """A run as a record lists it: by name only if it is of this protocol, or of the one that this follows."""
    names = {name for e in editions for name in (e.protocol.name, e.protocol.follows)}
    if entry["name"].partition("/")[0] in names:
        return entry
    # Its manifest's hash could be looked up. This one only tells two runs apart.
    mark = sha256_text(f"{editions[0].protocol.name} {entry['manifest']}")
    unnamed = OtherRun(mode=entry["mode"], manifest=mark[:16])
    if entry["study"] in map(_study_hash, editions):
        unnamed.update({"created": entry["created"], "study": entry["study"], "replies": entry["replies"]})
    return unnamed


def unregistered_runs(run: Run, heads: Heads) -> list[OtherRun]:
    """The runs that a seal lists because the registration could not, such as an earlier go at its calls."""
    if run.mode != CONFIRMATORY or not (records := _records_around(run.folder)):
        return []
    first = run.manifests[0]
    kept = [_sealing(manifest, seal["heads"]) for manifest, seal in _seals(run)]
    kept.append(_sealing(run.manifests[-1], heads))
    again = [e for e in _noted(records) if e.manifest == first.hash and e.sealed and e.sealed not in kept]
    editions, listed = list(map(frozen_experiment, run.manifests)), listed_runs(run) or []
    named = {entry["manifest"] for entry in listed}  # Release 3 named them all.
    known = (e if e["manifest"] in named else _as_listed(e, editions) for e in runs_known(run.folder))
    new = [entry for entry in known if entry not in first.fields.get("other_runs", [])]
    return [*new, *(entry.for_record() for entry in again)]


def listed_runs(run: Run) -> list[OtherRun] | None:
    """The other runs that the record lists. Earlier releases listed only pilots and the one followed."""
    if run.mode != CONFIRMATORY:
        return None
    fields = run.manifests[0].fields
    listed = fields.get("other_runs")
    if listed is None:
        listed = [msgspec.convert({**pilot, "mode": PILOT}, OtherRun) for pilot in fields.get("pilots", [])]
        if "follows" in fields:
            listed.append(msgspec.convert({**fields["follows"], "mode": CONFIRMATORY}, OtherRun))
    runs, this_run = {entry["manifest"]: entry for entry in listed}, run.manifests[0].hash
    again: list[OtherRun] = []
    for _, seal in _seals(run):
        later = seal.get("other_runs", [])
        runs |= {entry["manifest"]: entry for entry in later if entry["manifest"] != this_run}
        again = max(again, [entry for entry in later if entry["manifest"] == this_run], key=len)
    return [*runs.values(), *again]


def _seals(run: Run) -> list[tuple[Manifest, Seal]]:
    paths = [(manifest, seal_path(run.folder, number)) for number, manifest in enumerate(run.manifests)]
    return [(manifest, read_seal(path, manifest)) for manifest, path in paths if path.exists()]


def _records_around(folder: Path) -> Path | None:
    records = folder.absolute().parent.parent
    return records if records.name == "records" else None


def _entry(run: Run) -> _Noted:
    first, last = run.manifests[0], run.manifests[-1]
    entry = _Noted(
        name=f"{run.name}/{run.folder.name}",
        mode=run.mode,
        manifest=first.hash,
        created=first.fields["created"],
        study=_study_hash(frozen_experiment(first)),
        replies=noted_tally(run.folder).answered,
    )
    if run.is_sealed:
        entry.sealed = _sealing(last, _seals(run)[-1][1]["heads"])
    return entry


def _noted(records: Path) -> list[_Noted]:
    try:
        return list(sound_lines(read_text(records / LIST, f"records/{LIST}").splitlines(), _Noted))
    except InputError:
        return []


def _sealing(manifest: Manifest, heads: Heads) -> str:
    return sha256_text(json.dumps([manifest.hash, heads], sort_keys=True))
