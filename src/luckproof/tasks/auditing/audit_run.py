"""An audit's run: the common runner, in the folder that the user names.

Nothing can show that the code, its data and the model behind an address are still what an audit saw. So a
finished audit is never used again, and a half-done one goes on only while no change can be seen.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from luckproof.endpoints.functions.client import FunctionError, files_loaded
from luckproof.endpoints.functions.readings import Reading
from luckproof.endpoints.seen import Seen
from luckproof.errors import InputError, UnfinishedError
from luckproof.legacy import audits as old_audits
from luckproof.pipeline.experiment import EXPLORATORY, Experiment
from luckproof.pipeline.forecast import session_sentence
from luckproof.pipeline.freeze import write_registration
from luckproof.pipeline.jobs import jobs_of
from luckproof.pipeline.preflight import require_affordable, require_ready
from luckproof.pipeline.runner import finish
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.spending import DEFAULT_BUDGET_USD, cap_of
from luckproof.pipeline.worker import run_job
from luckproof.protocol.calls import Json, Key
from luckproof.protocol.files import lock, write_atomically
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.settings import Settings
from luckproof.protocol.text import read_text, some
from luckproof.records.outputs import LIST, RESULTS
from luckproof.records.registration.manifest import is_frozen
from luckproof.records.run_journals import RunJournals, fixed_shards
from luckproof.records.stored import decode, read_stored
from luckproof.report.numbers import counted
from luckproof.tasks.auditing.agent_sessions import trial_fault
from luckproof.tasks.auditing.agent_stages import TRIAL
from luckproof.tasks.auditing.audit_protocol import (
    ASKED,
    PROTOCOL,
    Asked,
    as_frozen,
    asked,
    audit_experiment,
    public_panel,
)
from luckproof.tasks.auditing.options import WORLDS, Audit, option_of

LOCK = "work/audit.lock"
UNDER_WAY = "work/under-way"
"""A marker that stays until the report is drawn, so a crash after the last call costs no new audit."""
_ON_TRIAL = "work/on-trial"
"""A marker that stays until an agent has passed its trial. Till then, its user may change anything."""
_WHERE_CODE_IS = (
    "It is looked for in the current folder, then on the path of the Python that runs it (--python)."
)
_SURROUNDINGS = "work/surroundings-1/marks.json"
_INSTALLED = "the agent's installation"
_OF_A_MODEL = ("_MODEL", "_BASE_URL", "_API_BASE")
_OF_A_KEY = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|_PASS|_PWD)(?:_ID|_?\d+)?$")
_OF_THE_SHELL = ("PATH", "PWD", "USER", "TERM", "COLUMNS", "LINES", "DISPLAY", "HOSTNAME", "TMPDIR")
"""Variables that differ between terminals. Constants share their names, so they count only in quotes."""
_EARLIER = "earlier"
_MOVING = f"{_EARLIER}/.moving"
_BEFORE_FREEZING = ("work", ".gitattributes", ".registration.draft", LIST, _EARLIER)
_TABLES = ("worlds", TRIAL, "lessons", "later", "decisions", "probes", "replies")
_OURS = (
    *("registration", "amendments", "journal", "seals", "labels", "figures", "paper", ".gitattributes"),
    *(LIST, *RESULTS, *old_audits.OWN_FILES, *(f"{table}.parquet" for table in _TABLES)),
)
"""What an audit of any release has at the top of its folder. Anything else is the user's."""


def experiment_in(folder: Path | None, audit: Audit) -> Experiment:
    """The experiment that is half done in the folder, or else a new one."""
    if run := _half_done(folder):
        _require_same_audit(run, audit)
        return run.experiment
    if folder and folder.exists() and not _is_for_audits(folder):
        raise InputError(
            f"--out {folder} is in use for something else.", way_out="Name a new or empty folder."
        )
    return audit_experiment(audit)


def default_worlds(folder: Path | None) -> int:
    """The worlds to run if none are named. A half-done audit keeps its size, whatever the default is now."""
    run = _half_done(folder)
    return _asked_of(run).worlds if run else WORLDS


def _half_done(folder: Path | None) -> Run | None:
    """The run in the folder, unless there is none, or it is an audit that has ended."""
    if (
        folder is None
        or not is_frozen(folder)
        or (folder / _MOVING).exists()
        or (folder / _ON_TRIAL).exists()
    ):
        return None
    run = open_run(folder)
    is_audit = run.mode == EXPLORATORY and PROTOCOL in run.manifests[-1].files
    if is_audit and run.is_sealed and not (folder / UNDER_WAY).exists():
        return None
    return run


def _is_for_audits(folder: Path) -> bool:
    if is_frozen(folder) or (folder / _MOVING).exists():
        return True
    # Once an audit has been set aside, the user's own files may still be there.
    has_a_record = (folder / "registration").exists() or (folder / "journal").exists()
    if (folder / _EARLIER / "1/registration").is_dir() and not has_a_record:
        return True
    return folder.is_dir() and all(entry.name in _BEFORE_FREEZING for entry in folder.iterdir())


def _asked_of(run: Run) -> Asked:
    files, protocol = run.manifests[-1].files, run.experiment.protocol
    if ASKED in files:
        return decode(files[ASKED], Asked)
    if PROTOCOL in files and protocol.study == old_audits.RELEASE_1_STUDY:
        return msgspec.convert(old_audits.options_of_release_1(protocol.document.data, files), Asked)
    raise InputError(f"--out {run.folder} holds a run that is no audit.", way_out="Name a new folder.")


def _require_same_audit(run: Run, audit: Audit) -> None:
    frozen, texts = _asked_of(run), None
    frozen.panel = public_panel(frozen.panel)  # Releases 1 to 3 froze a private address as it was given.
    frozen.max_dead_calls = frozen.max_dead_calls or audit.most_dead  # And they did not store this.
    # Nor did they leave out comments.
    blanked = {text: public for prompt in audit.prompts.values() for text, public in prompt.texts.items()}
    if ASKED in run.manifests[-1].files:
        frozen.instruction = [[blanked.get(text, text) for text in files] for files in frozen.instruction]
    if audit.scenario and frozen.scenario == audit.scenario.written:
        frozen.scenario = audit.scenario.text
    if ASKED not in run.manifests[-1].files:  # Release 1 sent any text as it stood.
        texts = [[read_text(path, f"--instruction {path}").strip()] for path in audit.instructions]
    before, now = msgspec.to_builtins([frozen, asked(audit, texts)])
    if changed := ", ".join(option for option in now if now[option] != before[option]):
        what = "another instruction" if changed == "--instruction" else f"other options ({changed})"
        cause = f"--out {run.folder} holds a half-done audit with {what}. No call was made."
        see = f"see in {run.folder / 'registration/protocol'} what this one was started with"
        raise InputError(cause, way_out=f"Name a new folder, or {see}.")


def _make_room(folder: Path, audit: Audit, loaded: Sequence[Reading]) -> str | None:
    """Sets aside an audit that cannot go on, and returns a note. `loaded` is the user's code as it is now."""
    if (folder / _MOVING).exists():
        return f"The audit before this one is kept in {_set_aside(folder)}."
    if not is_frozen(folder):
        return None
    if not (run := _half_done(folder)):
        return f"This is a new audit. The one before is kept in {_set_aside(folder)}."
    answered, changed = RunJournals(folder).tally().answered, Seen(folder).changed(loaded)
    if answered and not changed:
        changed = _changed_without_notes(folder, audit, loaded) or _other_surroundings(folder, audit, loaded)
    if changed:
        what = some(changed, 1)
        why = f"{what} changed after the half-done one began"
        return f"This is a new audit, since {why}. That one is kept in {_set_aside(folder)}."
    began = run.manifests[0].fields["created"][:10]
    return (
        f"It goes on from the audit of {began}, which had {counted(answered, 'answer')}."
        if answered
        else None
    )


def _changed_without_notes(folder: Path, audit: Audit, loaded: Sequence[Reading]) -> list[str]:
    """The first function that may have changed unseen, as in a copy without work/, or in an old audit."""
    marks = {module: mark for module, _, mark in loaded}
    for name, function in audit.functions.items():
        is_same = old_audits.has_kept_hash(folder, name, marks.get(function.partition(":")[0]))
        if not (Seen(folder).folder.exists() if is_same is None else is_same):
            return [f"{function} may have"]
    return []


def _surroundings(audit: Audit) -> dict[str, str]:
    """A mark for each variable, and for the agent. Keys are left out: a stop may call for a new one."""
    marks = {
        name: sha256_text(ascii(value)) for name, value in os.environ.items() if not _OF_A_KEY.search(name)
    }
    if audit.agent:
        marks[_INSTALLED] = audit.agent.installation_mark()
    return marks


def _other_surroundings(folder: Path, audit: Audit, loaded: Sequence[Reading]) -> list[str]:
    """What has changed of the agent, the variables that choose a model, and those in the user's own code."""
    if not (note := folder / _SURROUNDINGS).exists():
        return []
    before = _bearing(read_stored(note, dict[str, str], str(note)), folder, loaded)
    now = _bearing(_surroundings(audit), folder, loaded)
    differing = sorted(name for name in before | now if before.get(name) != now.get(name))
    return [_INSTALLED] if _INSTALLED in differing else [f"the variable {name}" for name in differing]


def _bearing(marks: dict[str, str], folder: Path, loaded: Sequence[Reading]) -> dict[str, str]:
    named = {_INSTALLED}
    for path in {path for _, path, _ in Seen(folder).inputs(loaded)}:
        if path.endswith(".py") and "/lib/python" not in path and Path(path).is_file():
            words = re.findall(r"\b([A-Z][A-Z0-9_]+)\b(['\"]?)", Path(path).read_text("utf-8", "replace"))
            named |= {word for word, quote in words if quote or word not in _OF_THE_SHELL}
    return {name: mark for name, mark in marks.items() if name in named or name.endswith(_OF_A_MODEL)}


@contextmanager
def _noting_surroundings(folder: Path, audit: Audit, loaded: Sequence[Reading]) -> Iterator[None]:
    """Stores the marks for as long as a resumption may need them, since a guess can be tried against one.

    While the code runs, it may still import a module that names any variable.
    """
    marks = _surroundings(audit)
    write_atomically(folder / _SURROUNDINGS, json.dumps(marks))
    try:
        yield
    except BaseException:
        write_atomically(folder / _SURROUNDINGS, json.dumps(_bearing(marks, folder, loaded)))
        raise
    (folder / _SURROUNDINGS).unlink()


def _set_aside(folder: Path) -> Path:
    """Moves an audit into earlier/, by way of a draft, so that a move that is cut short can be completed."""
    (folder / _MOVING / "work").mkdir(parents=True, exist_ok=True)
    for entry in [entry for pattern in (*_OURS, "work/*") for entry in folder.glob(pattern)]:
        if (name := entry.relative_to(folder).as_posix()) != LOCK:
            entry.rename(folder / _MOVING / name)
    taken = [int(entry.name) for entry in (folder / _EARLIER).iterdir() if entry.name.isdecimal()]
    return (folder / _MOVING).rename(folder / _EARLIER / str(max(taken, default=0) + 1))


def run_audit(folder: Path, audit: Audit, settings: Settings, conclude: Callable[[Run], Json]) -> Json:
    """Runs or resumes an audit. Returns what `conclude` gives when it draws the finished run's page."""
    result: Json = {}
    installation = _surroundings(audit).get(_INSTALLED)

    def changed_meanwhile() -> list[str]:
        return Seen(folder).mixed() if _surroundings(audit).get(_INSTALLED) == installation else [_INSTALLED]

    def draw(run: Run, _: bool) -> None:
        if not changed_meanwhile():
            result.update(conclude(run))

    loaded = _loaded(audit, settings)
    (folder / LOCK).parent.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("ab") as file:
        if not lock(file.fileno(), wait=False):
            raise UnfinishedError(f"Another audit is running in {folder}.", way_out="Let it end first.")
        # A new audit in the same folder keeps a low budget, but must be granted a high one again.
        if (cap := cap_of(folder, settings)) < DEFAULT_BUDGET_USD:
            settings = replace(settings, budget_usd=cap)
        if note := _make_room(folder, audit, loaded):
            print(note, flush=True)
        experiment = experiment_in(folder, audit)  # Another audit may have taken the folder meanwhile.
        require_affordable(Path(), folder, experiment, settings)
        if not is_frozen(folder):
            write_registration(Path(), folder, as_frozen(experiment), EXPLORATORY, settings)
            if audit.agent:
                (folder / _ON_TRIAL).touch()
        run = open_run(folder)
        require_ready(folder, run.experiment, settings, resumed=True)
        (folder / UNDER_WAY).touch()
        with _noting_surroundings(folder, audit, loaded):
            if audit.agent and not run.is_sealed:
                _require_sound_trial(run, settings)
            finish(Path(), run, settings, draw)
            (folder / UNDER_WAY).unlink()
        if not result and (mixed := changed_meanwhile()):
            raise UnfinishedError(
                f"{mixed[0]} was changed while the audit ran, so its replies come from two versions of your "
                "code, and there is no verdict.",
                way_out="The same command audits the code as it is now.",
            )
    return result | {"notes": [note, *result["notes"]]} if note else result


def _require_sound_trial(run: Run, settings: Settings) -> None:
    """Runs two sessions on each model before the rest is paid for, and raises if a link is broken."""
    for job in jobs_of(run.experiment, TRIAL, fixed_shards(run.folder) or settings.shards):
        run_job(Path(), run, job, settings)
        journals = RunJournals(run.folder)
        journal = journals.journal_of(Key(TRIAL, job.endpoint, 0, ""))
        assert journal
        if fault := trial_fault(journal):
            cause = f"its trial on {job.endpoint} failed, so it was not audited. {fault}"
            raise InputError(cause, "--agent", f"The trial's calls are in {journal.path}.")
        print(session_sentence(job.endpoint, TRIAL, journals.tally(job.endpoint, TRIAL)))
    (run.folder / _ON_TRIAL).unlink(missing_ok=True)
    print("The trial worked: it called our tool, and its memory was written and read.", flush=True)


def _loaded(audit: Audit, settings: Settings) -> list[Reading]:
    """The files that importing the user's functions reads. A failed import shows before any spending."""
    readings = []
    for name, function in audit.functions.items():
        try:
            readings += asyncio.run(files_loaded(function, settings))
        except FunctionError as error:
            raise InputError(f"{option_of(name)} {error}.", way_out=_WHERE_CODE_IS) from None
    return readings
