"""What a tool's runs compare: their shared items, their differing settings, and the tool's own means."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.text import some
from luckproof.tasks.importing.source import (
    ERROR,
    ITEMS,
    NoNumber,
    Reading,
    Roles,
    Row,
    Source,
    Wanted,
    all_failed,
    cause_of,
    label_of,
    number_of,
    text_of,
)
from luckproof.tasks.importing.table_files import columns_in

_UNSET, _MEAN = "default", "mean"
_ROUNDING = 1e-4
_FEWEST_WORDS = 4
"""The fewest words that an input shares with its rewording. Any two could share fewer by chance."""
_SECRET = (
    r".*(api_?key\w*|(secret|access|private)_?key\w*|secret|password|credentials?|authorization)"
    r"|.*(hf|auth|access|api|session)_?token|(.*\.)?(token|key)|.*headers?(\..*)?"
)
_HOW_CALLS_ARE_MADE = (
    r".*(base_?url|api_?host)|(model_args\.)?(attempt_)?timeout|(.*[._])?(seed|retries|connections|concurrent"
    r"|batch(_sizes?)?|cache(_prompt|_dir)?|device(_map)?|trust_remote_code|parallel(ize|_size)"
    r"|gpu_memory_utilization)"
)
_HARMLESS = re.compile(f"{_SECRET}|{_HOW_CALLS_ARE_MADE}", re.IGNORECASE)
"""The settings that are not compared: secrets, and how calls are made. Any other can part two runs."""
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True)
class Reported:
    """A tool's own figure for a score."""

    value: float
    why_other: str | None = None
    """A known reason why it need not be the mean of the rows."""
    rows: int | None = None
    """The number of rows that the tool says it had."""


@dataclass(frozen=True)
class Group:
    """Tasks that a tool gives one score."""

    file: str
    name: str
    tasks: frozenset[str]
    scores: Mapping[str, float]


@dataclass(eq=False)
class Run:
    """One model with one set of settings on one task. A tool's reader fills it in."""

    kind: str
    file: str
    model: str
    task: str
    key: str | None
    """An id that a copy or a retry of this run would share. Other runs may share it too."""
    rows: list[Row] = field(default_factory=list)
    """The results. Each row has the cell `id`, and may have `input` and `target`."""
    scores: list[str] = field(default_factory=list)
    """The names of the scores, with the tool's main one first."""
    settings: Json = field(default_factory=dict)
    """How the run was made. The settings that best name an arm come first."""
    has_settings: bool = True
    """Whether the file records the settings. A tool's shorter form of a file may not."""
    wholes: dict[str, list[str]] = field(default_factory=dict)
    """For each setting, the wider ones that it changes with: a prompt's text changes with the prompt."""
    reported: dict[str, Reported] = field(default_factory=dict)
    group: Group | None = None
    doubts: list[str] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    levels: dict[str, str] = field(default_factory=dict)
    """Its model, task, settings and set of items, as columns that all the runs have."""

    def rows_with_levels(self, wanted: Wanted) -> Iterator[Row]:
        return (row._replace(cells=self.levels | row.cells) for row in self.rows)


def reading_of(found: Sequence[Run], given: Roles) -> Reading:
    """The runs as one table. What the user has not named is chosen."""
    runs, left_out = _without_copies(found)
    errors = Counter(cause_of(row.cells.get(ERROR)) for run in runs for row in run.rows if row.fault == ERROR)
    if errors and all(row.fault for run in runs for row in run.rows) and not given.counts_errors:
        raise all_failed(errors)
    reading = Reading(runs[0].kind, [], given, is_table=False, left_out=left_out)
    reading.doubts = [doubt for run in runs for doubt in run.doubts]
    reading.scores = list(dict.fromkeys(score for run in runs for score in run.scores))
    reading.settings = _give_levels(runs)
    item_sets = _name_item_sets(runs)
    reading.roles = replace(
        given,
        world=given.world or ([ITEMS, "id"] if item_sets > 1 else ["id"]),
        factors=_factors(runs, reading),
        measures=given.measures or [_main_score(runs, reading)],
    )
    measures = reading.roles.measures
    if any(isinstance(row.cells.get(m), list) for m in measures for run in runs for row in run.rows[:1]):
        _give_each_check_a_row(runs, reading)
    for measure in measures:
        reasons = [_why_not_own_mean(run, measure, given) for run in runs if measure in run.reported]
        reading.doubts += list(dict.fromkeys(filter(None, reasons)))[:5]
        if reasons and not any(reasons):
            reading.choices.append(f"Each run's mean of {measure} agrees with the tool's own.")
    if item_sets > 1 and not given.world:
        reading.weighs_tasks_equally = _weighs_tasks_equally(runs, measures[0], given)
        weight = "item weighs the same"
        if reading.weighs_tasks_equally:
            weight = "task weighs the same, as in the tool's score of the group"
        reading.choices.append(f"There are {item_sets:,} sets of items, and each {weight}.")
    columns = list(dict.fromkeys([*runs[0].levels, *(name for run in runs for name in columns_in(run.rows))]))
    reading.sources = [Source(run.file, columns, run.rows_with_levels, run.skipped) for run in runs]
    reading.doubts = list(dict.fromkeys(reading.doubts))
    return reading


def _give_each_check_a_row(runs: Sequence[Run], reading: Reading) -> None:
    """Makes a row of each entry of a score that is a list, such as a verdict for each instruction."""
    roles, (score, *others) = reading.roles, reading.roles.measures
    if others:
        raise InputError("a score that is a list has its own rows.", "--measure", "Analyse it alone.")
    for run in runs:
        whole_rows, run.rows = run.rows, []
        for row in whole_rows:
            item = f"{run.levels[ITEMS]} {label_of(row.cells['id'])}"
            for number, value in enumerate(row.cells.get(score) or [None], 1):
                run.rows.append(row._replace(cells=row.cells | {score: value, "check": number, "item": item}))
    reading.roles = replace(roles, world=[*roles.world, "check"], cluster=roles.cluster or "item")
    reading.choices.append(f"Each entry of {score} counts, and those of one item are one cluster.")


def _without_copies(runs: Sequence[Run]) -> tuple[list[Run], dict[str, str]]:
    def results(run: Run) -> Counter[str]:
        shared = ("id", "epoch", "input", "reply", "seconds", "latency_ms", *run.scores)
        return Counter(text_of([row.cells.get(name) for name in shared]) for row in run.rows if not row.fault)

    def holds(run: Run, other: Run) -> bool:
        if not run.key or (run.key, run.model, run.task) != (other.key, other.model, other.task):
            return False
        is_alike = other.settings == run.settings or not other.has_settings
        return is_alike and results(other) <= results(run)

    kept, left_out = list[Run](), {}
    for run in sorted(runs, key=lambda run: (-sum(not row.fault for row in run.rows), -len(run.settings))):
        if whole := next((other for other in kept if holds(other, run)), None):
            reason = f"it is a copy or an earlier try, and {whole.file} has all its results"
            left_out[run.file] = f"{run.file}: {reason}."
        else:
            kept.append(run)
    return [run for run in runs if run in kept], left_out


def _give_levels(runs: Sequence[Run]) -> dict[str, set[str]]:
    """Gives each run a level of every setting that any has. Returns `Reading.settings`."""
    taken = {"model", "task", ITEMS, "file", *(name for run in runs for name in columns_in(run.rows))}
    names = [name for run in runs for name in run.settings if not _HARMLESS.fullmatch(name)]
    columns = {name: f"setting.{name}" if name in taken else name for name in names}
    wholes = {column: set[str]() for column in ("model", "task", *columns.values())}
    for run in runs:
        run.levels = {"model": run.model, "task": run.task}
        for name, column in columns.items():
            run.levels[column] = _level(run.settings.get(name))
            for whole in run.wholes.get(name, ()):
                wholes[column].add(whole if whole in ("model", "task", "file") else columns.get(whole, whole))
    return {name: wholes[name] for name in wholes if name == "model" or len(_by_levels(runs, [name])) > 1}


def _level(value: object) -> str:
    text = _MEMORY_ADDRESS.sub("", text_of(value))
    if text in ("", "[]"):
        return _UNSET
    if not text.strip():
        return repr(text)
    return label_of(text) if len(text) < 20 and text.strip() == text else text


def _by_levels(runs: Sequence[Run], names: Sequence[str]) -> list[list[Run]]:
    """The runs in groups that agree in those columns."""
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.levels[name] for name in names), []).append(run)
    return list(groups.values())


Content = dict[str, tuple[str, str]]
"""A run's items: the input and the target, by id."""


def _name_item_sets(runs: Sequence[Run]) -> int:
    """Names each run's set of items in `ITEMS`, and returns the number of sets. Runs on one set are arms."""
    known: dict[str, tuple[str, Content]] = {}
    for position, run in enumerate(runs):
        content = {
            label_of(row.cells["id"]): (text_of(row.cells["input"]), text_of(row.cells.get("target")))
            for row in run.rows
            if "input" in row.cells
        }
        alike = [name for name, (task, of) in known.items() if _same_items(content, of, task == run.task)]
        count = sum(earlier.task == run.task for earlier in runs[:position])
        name, *parts = alike or [f"{run.task} ({count + 1})" if count else run.task]
        for part in parts:  # This run has the items of several earlier ones.
            content |= known.pop(part)[1]
        for other in runs[: position + 1]:
            if other is run or other.levels[ITEMS] in parts:
                other.levels[ITEMS] = name
        known.setdefault(name, (run.task, {}))[1].update(content)
    return len(known)


def _same_items(one: Content, other: Content, is_one_task: bool) -> bool:
    inputs = [{text for text, _ in content.values()} for content in (one, other)]
    ids = one.keys() & other.keys()
    if 2 * len(inputs[0] & inputs[1]) > min(map(len, inputs)) or (is_one_task and not (one and other)):
        return True
    if not ids or any(one[id_][1] != other[id_][1] for id_ in ids):
        return False
    # Answers can agree by chance. So the inputs must too, but for a prompt that is the same around each.
    words = [{id_: set(re.findall(r"\w+", content[id_][0])) for id_ in ids} for content in (one, other)]
    prompts = [set.intersection(*by_id.values()) for by_id in words]

    def is_reworded(id_: str) -> bool:
        here, there = words[0][id_], words[1][id_]
        is_inside = here <= there or there <= here
        return is_inside or (len(here & there) >= _FEWEST_WORDS and here ^ there <= prompts[0] | prompts[1])

    return 2 * sum(map(is_reworded, ids)) > len(ids)


def _factors(runs: Sequence[Run], reading: Reading) -> Sequence[str]:
    """The factors: as given, or else the settings in which a model's runs differ, or else the model."""
    given, differing = reading.roles, list[str]()
    arms = _by_levels(runs, ["model", ITEMS])
    for name in reading.settings:
        finer = _by_levels(runs, ["model", ITEMS, *differing, name])
        if len(finer) > len(arms):  # Or else it only follows from the others.
            differing.append(name)
            arms = finer
    varied = {alike[0].model for alike in _by_levels([arm[0] for arm in arms], ["model", ITEMS]) if alike[1:]}
    models, compared = {run.model for run in runs}, differing
    if 2 * len(varied) < len(models):
        compared = ["model"] if len(models) > 1 else []
    factors = given.factors or [name for name in compared if name not in (given.endpoint, *given.world)]
    if unused := [name for name in differing if name not in (*factors, given.endpoint, *given.world)]:
        reading.doubts.append(f"The runs also differ in {some(unused)}, and are averaged over that.")
    elif not given.factors:
        for alike in _by_levels(runs, [ITEMS, *factors, "model", "task"]):
            files = [run.file for run in alike]
            if len(set(files)) > 1:
                reading.doubts.append(
                    f"{some(files)} show the same model and settings, so they count as repeats of one "
                    "condition. If they are not, compare them with --factor file."
                )
    return factors


def _main_score(runs: Sequence[Run], reading: Reading) -> str:
    """The first score that all the runs have."""
    scored = [run for run in runs if run.scores]
    if not scored:
        way_out = 'Score it with its tool, or give a measure of the replies, such as --measure "reply|words".'
        raise InputError(f"{runs[0].file} holds no scores.", way_out=way_out)
    for score in reading.scores:
        if all(score in run.scores for run in scored):
            if others := [other for other in reading.scores if other != score]:
                reading.choices.append(f"The measure is {score}. --measure can name another: {some(others)}.")
            return score
    if len({run.task for run in scored}) == 1:
        by_scores = {some(run.scores): run.file for run in scored}
        changes = "; ".join(f"{file} has {names}" for names, file in by_scores.items())
        cause = f"The scorer changed between these runs ({changes}), so their scores cannot be compared."
        raise InputError(cause, way_out="Score them all with one scorer.")
    each = "; ".join(dict.fromkeys(f"{run.task} has {some(run.scores)}" for run in scored))
    way_out = "Name the files of one task at a time."
    raise InputError(f"No score is in all of these runs ({each}).", way_out=way_out)


def _why_not_own_mean(run: Run, score: str, roles: Roles) -> str | None:
    """Why our mean is not the tool's, if it is not. A difference that nothing explains is refused."""
    reported, rows = run.reported[score], run.rows
    ours = _mean(rows, score, with_errors=roles.counts_errors)
    if ours is None or math.isnan(reported.value) or _agree(ours, reported.value):
        return None
    figures = f"In {run.file}, for {run.model}, the mean of {score} is {ours:.4g} here and "
    figures += f"{reported.value:.4g} by the tool"
    if _agree(_mean(rows, score, with_errors=True), reported.value):
        return f"{figures}, which counts errors as it scored them."
    if any(
        _agree(_mean(rows, score, with_errors, missing=0), reported.value) for with_errors in (False, True)
    ):
        return f"{figures}, which counts as 0 what is missing here."
    if reported.why_other:
        return f"{figures}: {reported.why_other}."
    if reported.rows and reported.rows > len(rows):
        figures += f", which had {reported.rows:,} rows where the file has {len(rows):,}."
    else:
        figures += ", for no known reason."
    _refuse_unless_accepted(figures, roles)
    return figures


def _weighs_tasks_equally(runs: Sequence[Run], score: str, roles: Roles) -> bool:
    """Whether the tool's score for a group of just these tasks is the mean of their means."""
    groups = {run.group.file: run.group for run in runs if run.group and score in run.group.scores}
    needs_it = False
    for file, group in groups.items():
        by_task = {run.task: run.rows for run in runs if run.group and run.group.file == file}
        reported = group.scores[score]
        over_items = _mean([row for rows in by_task.values() for row in rows], score)
        over_tasks = fmean(_mean(rows, score) or 0 for rows in by_task.values())
        if by_task.keys() != group.tasks or _agree(over_items, reported):
            continue
        if _agree(over_tasks, reported):
            needs_it = True
        else:
            _refuse_unless_accepted(
                f"In {file}, the group {group.name} has {score} {reported:.4g}, but the mean is "
                f"{over_items or 0:.4g} over its items and {over_tasks:.4g} over its tasks.",
                roles,
            )
    return needs_it


def _refuse_unless_accepted(figures: str, roles: Roles) -> None:
    if not roles.accepts(_MEAN):
        raise InputError(figures, way_out=f"To go on with the mean of these rows, add --accept {_MEAN}.")


def _agree(ours: float | None, reported: float) -> bool:
    """Some tools give percent."""
    return ours is not None and any(abs(ours - reported / scale) <= _ROUNDING for scale in (1, 100))


def _mean(
    rows: Sequence[Row], score: str, with_errors: bool = False, missing: float | None = None
) -> float | None:
    """A score's mean, with an item's epochs averaged first as in Inspect. `missing` fills any gap."""
    values: dict[object, list[float]] = {}
    for number, row in enumerate(rows):
        if row.fault and not with_errors:
            continue
        try:
            value: float | None = number_of(row.cells.get(score))
        except (NoNumber, ValueError):
            value = missing
        if value is not None:
            values.setdefault(row.cells["id"] if "epoch" in row.cells else number, []).append(value)
    return fmean(map(fmean, values.values())) if values else None
