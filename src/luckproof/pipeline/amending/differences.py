"""Amendments in words: what each changed, how a run departs from its plan, and what a new one would do.

Plans are compared as they were read, not as they were typed.
"""

import dataclasses
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from luckproof.analysis.plan.terms import Measure, Part, Plan
from luckproof.designs.design import FactorialDesign
from luckproof.designs.worlds import Worlds
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.pipeline.amending.registered import (
    active_in,
    as_carried_out,
    editions_of,
    registered_experiment,
    replacements,
)
from luckproof.pipeline.comments import Comments
from luckproof.pipeline.experiment import Experiment, closed_at
from luckproof.pipeline.runs.replay import Replay
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Key
from luckproof.protocol.materials import BUILT, EXCERPT
from luckproof.protocol.protocols import protocol_path
from luckproof.records.registration.manifest import newly_given_up, registration_number
from luckproof.records.run_journals import RunJournals
from luckproof.report.facts import Amendment
from luckproof.report.numbers import counted

PRESENTATION = ("answer_each_endpoint", "published", "figures", "browser")
"""The parts of a plan that only say what the report draws."""
# Every other field decides a result, so one that is added later counts without being listed.
_SAID = ("question", "title", "label", "hypothesis", "says", "phrases", "fails")
_WORDING = (*_SAID, "without", "removed", "among")
_DERIVED = ("estimator", "within", "sides", "binary", "assume", "warnings", "faults", "clusters")
_NO_RESULT = (*PRESENTATION, *_WORDING, *_DERIVED, "path", "where", "power", "no_power", "assumed")
_PARTS = ("measures", "contrasts", "rules")
_NAMES = {
    "parts": "cells",
    "besides": "contrasts beside",
    "least": "lowest value",
    "most": "highest value",
    "bounded": "contrasts",
    "inference": "rule of inference",
}
_LONGEST_VALUE = 40
_TABLE = "worlds.from"
_BECOMES_REGISTRATION = "No reply has come yet, so the amended study becomes the registered one."
_STAYS_CONFIRMATORY = (
    "It comes after {replies:,} replies, so the registered result stays the confirmatory one and the "
    "headline: the registered plan, prompts and sample size, on the replies to those prompts. Where the "
    "amended study gives another result, that stands beside it, under the tier `amended`."
)
_DEVIATIONS = (
    "The registered result counts the calls that a withdrawn or replaced model never answered as missing, "
    "and leaves out any model that is named only now. Other parameters for a registered model count in it, "
    "as a disclosed deviation."
)


def departures(registration: Experiment, carried_out: Replay) -> list[str]:
    """Sentences on each judge that took over, and on closing the run early."""
    experiment, lines = carried_out.experiment, []
    for was, now in zip(registration.design.stages, experiment.design.stages, strict=True):
        if not (was.by and now.by):
            continue
        old, new = registration.protocol.endpoint(was.by), experiment.protocol.endpoint(now.by)
        if (old.id, old.model) != (new.id, new.model):
            count = 0 if old.id == new.id else carried_out.journals.tally(old.id, was.name).answered
            lines.append(
                f"The registered judge of {was.name}, {old.id} ({old.model}), was replaced after {count:,} "
                f"of its calls. The confirmatory result rests on {new.id} ({new.model}) alone, which judges "
                "everything, and was chosen after the study had begun."
            )
    if experiment.closed:
        whole = closed_at(experiment, {})
        planned = {e.id: counted(len(whole.design.worlds_of(e)), "world") for e in whole.protocol.subjects}
        kept = ", ".join(f"{count:,} of {planned[id_]} for {id_}" for id_, count in experiment.closed.items())
        lines.append(
            f"The run was closed early, at the first worlds of the seeded order: {kept}. Replies in later "
            "worlds are left out. The intervals assume that the moment to stop was not chosen by the results."
        )
    return lines


def amendments_of(run: Run, journals: RunJournals) -> list[Amendment]:
    if len(run.manifests) == 1:
        return []
    amendments = []
    for number, effects in enumerate(
        _effects(editions_of(run, journals), registration_number(run.manifests)), 1
    ):
        closed = Counter(Key.parse(call).endpoint for call in newly_given_up(run.manifests, number))
        given_up = [f"gives up {counted(count, 'call')} of {id_}" for id_, count in closed.items()]
        fields = run.manifests[number].fields
        made = fields["created"], fields["reason"], fields["replies_seen"]
        amendments.append(
            Amendment(number, *made, fields["changed"], fields["withdrawn"], given_up + effects)
        )
    return amendments


def forewarning(run: Run, amended: Replay) -> list[str]:
    """The lines that `amend` prints before it records anything. They show no result."""
    replies, editions = amended.journals.tally().answered, [*editions_of(run, amended.journals), amended]
    registration = registration_number(run.manifests) if replies else len(run.manifests)
    effects = _effects(editions, registration)[-1]
    lines = [f"This amendment {'; '.join(effects)}."] if effects else []
    if not replies:
        return [*lines, _BECOMES_REGISTRATION]
    lines.append(_STAYS_CONFIRMATORY.format(replies=replies))
    before, after = ([e for e in active_in(edition) if not e.only_judges] for edition in editions[-2:])
    if before != after:
        lines.append(_DEVIATIONS)
    since = editions[registration:]
    departing = departures(since[0].experiment, as_carried_out(since, registered_experiment(since)))
    return [*lines, *(f"The report will say: {sentence}" for sentence in departing)]


def _effects(editions: Sequence[Replay], registration: int) -> list[list[str]]:
    """For each amendment, phrases that complete "It ..."."""
    replaced = {new.id: old for old, new in replacements(editions[registration:]).items()}
    effects = []
    for before, after in pairwise(editions):
        old, new = ([e.id for e in edition.experiment.protocol.endpoints] for edition in (before, after))
        phrases = [f"withdraws {id_}" for id_ in after.withdrawn if id_ not in before.withdrawn]
        phrases += [f"removes {id_} from the panel" for id_ in old if id_ not in new]
        phrases += [
            f"adds {id_} in place of {replaced[id_]}" if id_ in replaced else f"adds {id_} to the panel"
            for id_ in new
            if id_ not in old
        ]
        effects.append([*phrases, *differences(before.experiment, after.experiment)])
    return effects


def differences(before: Experiment, after: Experiment) -> list[str]:
    """What changed, as phrases that complete "It ...". Which endpoints there are is left to the caller."""
    found = [phrase for _, phrase in plan_differences(before.plan, after.plan)]
    old, new = _wording(before.plan), _wording(after.plan)
    if any(old[part] != new[part] for part in old.keys() & new.keys()):
        found.append("rewords the plan")
    if before.plan.published != after.plan.published:
        found.append("changes the published figures that the plan quotes")
    found += _sample_differences(before, after)
    found += [
        f"takes version {version} of the {name} in place of {before.methods.get(name)}"
        for name, version in after.methods.items()
        if name != READER.name and before.methods.get(name) != version
    ]
    return [*found, *dict.fromkeys([*_key_differences(before, after), *_file_differences(before, after)])]


def plan_differences(before: Plan, after: Plan) -> list[tuple[str, str]]:
    """What can change a result: the name of each measure, contrast or rule (or none), and a phrase."""
    found = [("", phrase) for phrase in _field_differences(before, after, "the plan", _PARTS)]
    for kind, old, new in zip(("measure", "contrast", "rule"), _parts(before), _parts(after), strict=True):
        found += [(name, f"drops the {kind} {name}") for name in old if name not in new]
        found += [(name, f"adds the {kind} {name}") for name in new if name not in old]
        for name in filter(old.__contains__, new):
            # A margin that only follows the plan's is told once, above.
            margins = [getattr(part[name], "margin", None) for part in (old, new)]
            told = ["margin"] if margins == [before.margin, after.margin] else []
            found += [(name, phrase) for phrase in _field_differences(old[name], new[name], name, told)]
    return found


def _parts(plan: Plan) -> list[dict[str, Any]]:
    groups: list[Collection[Any]] = [plan.measures, plan.contrasts.values(), plan.rules]
    return [{part.name: part for part in group} for group in groups]


def _field_differences(before: Any, after: Any, owner: str, skipped: Collection[str]) -> Iterator[str]:
    for field in dataclasses.fields(before):
        if field.name not in _NO_RESULT and field.name not in skipped:
            old, new = (_comparable(getattr(part, field.name)) for part in (before, after))
            if old != new:
                name = _NAMES.get(field.name, field.name.replace("_", " "))
                yield f"changes the {name} of {owner}{'' if isinstance(old, list) else _from_to(old, new)}"


def _comparable(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, dict):
        return [list(item) for item in sorted(value.items())]
    if isinstance(value, Part):
        return value.weights, value.worlds
    return value.name if isinstance(value, Measure) else value


def _wording(plan: Plan) -> dict[object, list[Any]]:
    parts: dict[object, Any] = {"plan": plan}
    parts |= {(kind, name): part for kind, group in enumerate(_parts(plan)) for name, part in group.items()}
    return {key: [getattr(part, name, None) for name in _WORDING] for key, part in parts.items()}


def _sample_differences(before: Experiment, after: Experiment) -> Iterator[str]:
    old = {endpoint.id: endpoint for endpoint in before.protocol.endpoints}
    by_counts: dict[tuple[int, int], list[str]] = {}
    for new in (endpoint for endpoint in after.protocol.endpoints if endpoint.id in old):
        counts = len(before.design.worlds_of(old[new.id])), len(after.design.worlds_of(new))
        by_counts.setdefault(counts, []).append(new.id)
        for name, was in vars(old[new.id]).items():
            if name not in ("worlds", "closed_at") and was != (now := getattr(new, name)):
                yield f"changes `{name}` of {new.id}{_from_to(was, now)}"
    for (was, now), ids in by_counts.items():
        if was != now:
            verb = "raises" if now > was else "lowers"
            closing = "closes the run early, which " if after.closed.keys() & set(ids) else ""
            yield f"{closing}{verb} the worlds of {', '.join(ids)} from {was:,} to {now:,}"


def _key_differences(before: Experiment, after: Experiment) -> Iterator[str]:
    old, new, comments = _keys(before), _keys(after), Comments(after)
    for key in {**old, **new}:
        names_files = _files_at(before, old.get(key)) and _files_at(after, new.get(key))
        names_tables = key == _TABLE and _tables(before, after)
        if not (comments.is_same_value(new.get(key), old.get(key)) or names_files or names_tables):
            yield f"changes `{key}`{_from_to(old.get(key), new.get(key))}"


def _keys(experiment: Experiment) -> dict[str, Any]:
    keys = {key: value for key, value in experiment.protocol.keys.items() if key not in ("endpoints", "plan")}
    if "replicates" in keys:
        keys["replicates"] = keys["replicates"]["manifest"]
    return dict(_leaves(keys))


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each innermost value by its dotted path. A list of mappings is entered too, by name or by position."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {str(item.get("name", number)): item for number, item in enumerate(value, 1)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key)))
    else:
        yield ".".join(path), value


def _files_at(experiment: Experiment, value: Any) -> list[str]:
    """The frozen files that a key's value names, as a file or as their folder."""
    used = experiment.materials.used if isinstance(value, str) else {}
    return [path for path in used if path == value or path.startswith(f"{value}/")]


def _file_differences(before: Experiment, after: Experiment) -> Iterator[str]:
    """Phrases on changed files. Each is matched by the key that names it, so a renamed copy is no change."""
    old, new, comments = _files_by_role(before), _files_by_role(after), Comments(after)
    if tables := _tables(before, after):
        yield from _table_differences(*tables)
    for role, path in {**old, **new}.items():
        if tables and (role == _TABLE or path.endswith(EXCERPT) or path.startswith(f"{BUILT}/")):
            continue  # It holds the table's rows.
        if role not in old or role not in new:
            yield f"{'adds' if role in new else 'drops'} the file {path}"
        elif not comments.says_the_same(path, after.materials.used[path], before.materials.used[old[role]]):
            yield f"changes the file {path}"


def _tables(*experiments: Experiment) -> list[Worlds]:
    """The worlds of both, where both come from a table."""
    worlds = [one.design.script.worlds for one in experiments if isinstance(one.design, FactorialDesign)]
    return worlds if len(worlds) == len(experiments) and all(one.source for one in worlds) else []


def _table_differences(before: Worlds, after: Worlds) -> Iterator[str]:
    """Phrases on a changed table. Values are compared, since a record may hold only the part in use."""
    rows = range(min(before.count, after.count))
    if not all(_agree(before.row(number), after.row(number)) for number in rows):
        yield f"changes the file {after.source}"
    elif added := [name for name in after.row(0) if name not in before.row(0)]:
        yield f"adds {', '.join(added)} to the columns of {after.source}"


def _agree(old: Any, new: Any) -> bool:
    """Whether two values agree in every field that both have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_agree(old[key], new[key]) for key in old.keys() & new.keys())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_agree, old, new))
    return repr(old) == repr(new)


def _files_by_role(experiment: Experiment) -> dict[str, str]:
    roles = {
        key + path.removeprefix(value): path
        for key, value in _keys(experiment).items()
        for path in _files_at(experiment, value)
    }
    told = {*roles.values(), protocol_path(experiment.protocol.name), experiment.plan.path}
    return roles | {path: path for path in experiment.materials.used if path not in told}


def _from_to(old: Any, new: Any) -> str:
    """The words " from OLD to NEW", or nothing unless both values are short and plain."""
    try:
        texts = [value if isinstance(value, str) else json.dumps(value) for value in (old, new)]
    except TypeError:
        return ""
    if max(map(len, texts)) > _LONGEST_VALUE:
        return ""
    return " from {} to {}".format(*("nothing" if text == "null" else text for text in texts))
