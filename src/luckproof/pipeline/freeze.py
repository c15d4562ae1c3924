"""Copy a protocol's files into a run's folder, under a manifest. From then on the run reads only the copy."""

import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from luckproof.errors import InputError, RecordError, UnfinishedError
from luckproof.pipeline.checks.panel import check_endpoints, require_faultless, require_trusted
from luckproof.pipeline.checks.planned_cells import require_playable
from luckproof.pipeline.comments import Comments
from luckproof.pipeline.experiment import (
    CONFIRMATORY,
    PILOT,
    REHEARSAL,
    Experiment,
    working_experiment,
)
from luckproof.pipeline.runs.other_runs import note_run, runs_to_list
from luckproof.pipeline.runs.record_files import registration_paths
from luckproof.pipeline.runs.run import Run, link_latest_pilot, method_fields, open_run, run_folder
from luckproof.protocol.addresses import refuse_folders, set_addresses_aside, without_private_addresses
from luckproof.protocol.calls import Json
from luckproof.protocol.files import is_locked, locked, write_atomically
from luckproof.protocol.materials import excerpt_path
from luckproof.protocol.protocols import refuse_retired
from luckproof.protocol.settings import Settings
from luckproof.protocol.text import read_text
from luckproof.records.outputs import RESULTS, Outputs
from luckproof.records.registration.deposits import deposit_command, required_server
from luckproof.records.registration.manifest import (
    Mention,
    PowerAnalysis,
    changed_files,
    is_frozen,
    manifest_folder,
    write_manifest,
)
from luckproof.records.run_journals import RunJournals, journal_paths
from luckproof.records.stored import decode

_ALMOST_NO_CHANCE = 0.2


class _PowerSummary(TypedDict):
    materials: str
    """The hash of the files that were simulated."""
    power: float


def freeze(root: Path, mode: str, settings: Settings) -> Run:
    """The frozen run. Nothing is written where the same files are frozen already."""
    experiment = working_experiment(root, settings.protocol, mode)
    folder = run_folder(root, experiment, mode)
    with locked(folder / "work/freeze.lock"):
        if mode == REHEARSAL and is_frozen(folder) and not is_current(folder, experiment):
            _discard_rehearsal(folder)
        if not is_frozen(folder):
            write_registration(root, folder, experiment, mode, settings)
    run = open_run(folder)
    refuse_if_changed(root, run)
    return run


def stamp(root: Path, run: Run, settings: Settings) -> None:
    """Timestamps the registration, and returns once it has the timestamp that its protocol requires."""
    from luckproof.records.registration.stamping import register

    refuse_if_changed(root, run)
    if run.mode == PILOT:
        link_latest_pilot(run.folder)
    register(run.folder, run.manifests, run.policy, settings)


def is_current(folder: Path, experiment: Experiment) -> bool:
    try:
        last = open_run(folder).manifests[-1]
    except RecordError:
        return False
    return last.files == experiment.materials.used and last.fields["methods"] == experiment.methods


def changed_since_freezing(root: Path, run: Run) -> list[str]:
    """The working files that differ from their frozen copies by more than comments."""
    last = run.manifests[-1]
    if not (changed := changed_files(last, root)):
        return []
    comments, protocol = run.comments, set_addresses_aside(root, run.name)

    def says_the_same(path: str) -> bool:
        if path not in last.files or not (root / path).is_file():
            return False
        if path in protocol:  # Releases 1 to 3 froze its private addresses.
            return comments.says_the_same(path, without_private_addresses(last.files[path]), protocol[path])
        return comments.says_the_same(path, last.files[path], read_text(root / path, path))

    return [path for path in changed if not says_the_same(path)]


def public_texts(
    experiment: Experiment, given: Mapping[str, str], frozen: Mapping[str, str]
) -> dict[str, str]:
    """The files that are registered otherwise than they were read: as `given`, and with comments blanked.

    One that is `frozen` already, and still says the same, stays as it is.
    """
    comments, used, texts = Comments(experiment), experiment.materials.used, {}
    for path, text in {**used, **given}.items():
        is_unchanged = path in frozen and comments.says_the_same(path, text, frozen[path])
        texts[path] = frozen[path] if is_unchanged else comments.blanked(path, text)
    return {path: text for path, text in texts.items() if text != used[path]}


def refuse_if_changed(root: Path, run: Run) -> None:
    """Refuses a confirmatory run whose working files differ from the frozen ones.

    It also gives this process the private addresses, which only the working protocol has.
    """
    set_addresses_aside(root, run.name)
    if run.mode == CONFIRMATORY and (changed := changed_since_freezing(root, run)):
        name, copy = run.name, run.manifests[-1].folder
        tables = [path for path in changed if path in run.manifests[-1].fields.get("sources", {})]
        parts = "".join(
            f"; of {path} it has only the part in use, as {excerpt_path(path)}" for path in tables
        )
        raise InputError(
            f"Changed since `{name}` was frozen: {', '.join(changed)}. No call was made.",
            way_out="The ways on:\n"
            f"  undo the change       the frozen copy is in {copy}/{parts}\n"
            f"  register a new study  luckproof new NAME --from {name}\n"
            f"  try the change out    luckproof run {name} --target pilot\n"
            f"  amend this study      luckproof amend --protocol {name} --reason TEXT",
        )


def write_registration(
    root: Path, folder: Path, experiment: Experiment, mode: str, settings: Settings
) -> None:
    from luckproof.pipeline.describing.registration_text import registration_document
    from luckproof.records.registration.stamping import beacon_fields

    refuse_retired(experiment.protocol.document)
    if mode != PILOT:
        experiment.require_plan()
    require_faultless(experiment, is_registered=mode == CONFIRMATORY)
    if journal_paths(folder):
        raise RecordError(
            f"{folder} has a journal but no registration.", way_out="Restore registration/ from a copy."
        )
    if mode != REHEARSAL:  # There simulated agents stand in for models and functions alike.
        require_trusted(experiment)
    if mode == CONFIRMATORY and not settings.publish_private:
        refuse_folders(experiment.protocol)
    # A pilot's few worlds need not fill every contrast. The study that it tries out must.
    whole = working_experiment(root, settings.protocol) if mode == PILOT else experiment
    is_registered = is_frozen(folder.with_name(CONFIRMATORY))  # An amendment may have retired any judge.
    require_playable(whole, retired=[e.id for e in whole.protocol.endpoints if is_registered])
    check_endpoints(experiment, settings)
    if experiment.hosted:
        from luckproof.pipeline.checks.trial_calls import require_abilities

        require_abilities(experiment, settings, experiment.hosted)
    fields = {"mode": mode, **method_fields(root, experiment)}
    files, documents = experiment.materials.used, {}
    if mode == CONFIRMATORY:
        given = public_texts(experiment, set_addresses_aside(root, settings.protocol), frozen={})
        if given:  # It is loaded again, since a built file is named after the very text of its sources.
            files = working_experiment(root, settings.protocol, given=given, alike=files).materials.used
        fields |= _history(root, experiment) | beacon_fields(experiment.protocol.timestamp, settings)
        fields["other_runs"] = runs_to_list(folder, experiment)
        example = working_experiment(root, settings.protocol, seed="example", given=given)
        documents["registration.md"] = registration_document(example, fields)
    if not (folder / ".gitattributes").exists():
        write_atomically(folder / ".gitattributes", "* -text\n")
    write_atomically(folder / "work/.gitignore", "*\n")
    write_manifest(manifest_folder(folder, 0), fields, files, documents)
    note_run(open_run(folder))
    if mode == CONFIRMATORY and (server := required_server(experiment.protocol.timestamp)):
        # Said now, so that it can be done during any wait for Bitcoin.
        command = deposit_command(open_run(folder).manifests, server)
        print(f"Before any call, the registration must be made public: {command}", file=sys.stderr)


def _history(root: Path, experiment: Experiment) -> Json:
    """The pilots, power analysis and registration that came before: what the authors had seen."""
    records, earlier = root / "records", experiment.protocol.follows
    names = filter(None, (earlier, experiment.protocol.name))
    pilots = [folder for name in names for folder in sorted((records / name).glob(f"{PILOT}-*"))]
    history: Json = {"pilots": [_mention(folder) for folder in pilots if is_frozen(folder)]}
    if power := _power_analysis(root, experiment):
        history["power"] = power
    if earlier and is_frozen(records / earlier / CONFIRMATORY):
        history["follows"] = _mention(records / earlier / CONFIRMATORY)
    return history


def _power_analysis(root: Path, experiment: Experiment) -> PowerAnalysis | None:
    folder = f"records/{experiment.protocol.name}/power"
    if not (root / folder / "summary.txt").is_file():
        return None
    same, warning = False, ""
    with suppress(OSError, ValueError):
        summary = decode((root / folder / "summary.json").read_bytes(), _PowerSummary)
        same = summary["materials"] == experiment.materials_hash
        if summary["power"] < _ALMOST_NO_CHANCE:
            warning = (
                f"Warning: the study's last power analysis gives it a chance of {summary['power']:.0%} to "
                "show what it expects. With more worlds, it could settle its question."
            )
            print(warning, file=sys.stderr)
    lines = read_text(root / folder / "summary.txt", f"{folder}/summary.txt").splitlines()
    return {"lines": list(filter(None, [warning, *lines])), "on_these_files": same}


def _mention(folder: Path) -> Mention:
    first = open_run(folder).manifests[0]
    return {
        "name": f"{folder.parent.name}/{folder.name}",
        "manifest": first.hash,
        "created": first.fields["created"],
        "replies": RunJournals(folder).tally().answered,
    }


def _discard_rehearsal(folder: Path) -> None:
    """Deletes a rehearsal of earlier files. It holds nothing that was paid for."""
    if any(map(is_locked, journal_paths(folder))):
        raise UnfinishedError(
            "A rehearsal of the earlier files is still running.", way_out="Let it end first."
        )
    outputs = Outputs(folder)
    record = [*journal_paths(folder), *folder.glob("journal/layout.json"), *folder.glob("seals/[0-9]*.json")]
    with suppress(RecordError):  # Then somebody has edited the frozen copy.
        record += registration_paths(open_run(folder))
    for part in ("work/progress", "work/steps"):
        shutil.rmtree(folder / part, ignore_errors=True)
    # Whoever changed these, they must not pass for the new rehearsal's. The registration goes last.
    stale = [*RESULTS, *(path.name for path in folder.glob("*.parquet")), *outputs.ours("figures/", "paper/")]
    for part in ("labels", "journal", "seals", "registration"):
        stale += outputs.files_in(part)
    outputs.remove(stale, known={path.relative_to(folder).as_posix() for path in record})
