"""Which analysis of an amended run is the registered one, and so the confirmatory one.

It is the study as it stood at the first reply, with the models that it named. Later amendments reach it only
as deviations: an endpoint is withdrawn, or given other parameters for calls that it has not answered; another
judge takes over from one that has no result; or the run is closed early. Each endpoint then keeps the first
worlds of its seeded order, so that no reply picks them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product, takewhile

from luckproof.analysis.results import Results
from luckproof.errors import InputError, RecordError
from luckproof.pipeline.experiment import Experiment, closed_at, with_judge, with_panel
from luckproof.pipeline.runs.counterfactuals import quick_results
from luckproof.pipeline.runs.replay import Replay, Tables
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Key
from luckproof.protocol.protocols import POOLED, Endpoint
from luckproof.records.registration.manifest import registration_number
from luckproof.records.run_journals import RunJournals

Place = tuple[str, int]
"""An endpoint that is studied, and a world."""


@dataclass(frozen=True)
class Analysis:
    """The registered experiment with its tables and results: what every summary of a run leads with."""

    replay: Replay
    tables: Tables
    results: Results
    latest: Results
    """The results of the study as last amended."""

    @property
    def experiment(self) -> Experiment:
        return self.replay.experiment

    @property
    def is_amended(self) -> bool:
        """Whether changes made after replies give another analysis than the registered one."""
        return self.latest is not self.results

    def read_as(self, experiment: Experiment) -> "Analysis":
        """The same replies in that experiment's tables, whose columns can depend on its estimator."""
        replay, old = replace(self.replay, experiment=experiment), self.experiment
        is_alike = experiment.methods == old.methods and experiment.tables == old.tables
        tables = self.tables if is_alike else replay.tables()
        return replace(self, replay=replay, tables=tables)


def editions_of(run: Run, journals: RunJournals) -> list[Replay]:
    """The study under each of its manifests."""
    so_far = [replace(run, manifests=run.manifests[: number + 1]) for number in range(len(run.manifests))]
    return [
        Replay(run.edition(number), journals, then.withdrawn, then.given_up, then.replaced_judges)
        for number, then in enumerate(so_far)
    ]


def editions_that_count(run: Run, journals: RunJournals) -> list[Replay]:
    """The editions from the one in force at the first reply. The functions below take such a list."""
    return editions_of(run, journals)[registration_number(run.manifests) :]


def active_in(edition: Replay) -> list[Endpoint]:
    return [e for e in edition.experiment.protocol.endpoints if e.id not in edition.withdrawn]


def registered_experiment(editions: Sequence[Replay], with_replacements: bool = False) -> Experiment:
    """The registered panel, with its parameters as last amended.

    Estimator 2 stores as confirmatory a panel `with_replacements`, the models that were chosen after replies.
    """
    registration, panel = editions[0].experiment, []
    latest = {e.id: e for edition in editions for e in edition.experiment.protocol.endpoints}
    added = replacements(editions).values() if with_replacements else ()
    for e in (*registration.protocol.endpoints, *added):
        amended = replace(latest[e.id], worlds=e.worlds, only_judges=e.only_judges, closed_at=None)
        panel.append(amended if amended.model == e.model or e.only_judges or with_replacements else e)
    return with_panel(registration, panel)


def as_carried_out(editions: Sequence[Replay], registered: Experiment, as_today: bool = False) -> Replay:
    """The registered study with any judge that took over, and on the worlds of a run that was closed.

    With `as_today`, a judge takes over by today's rule, whatever the record's estimator.
    """
    experiments = [edition.experiment for edition in editions]
    replay = replace(editions[-1], experiment=registered, superseded=True)
    # Release 2 let no judge take over, and its records keep their results.
    if replay.replaced_judges:
        if replay.replaced_judges != replaced_judges(experiments):
            raise RecordError("The last amendment misstates which judges were replaced.")
        keeps_first = as_today or registered.plan.estimator.keeps_first_judge
        replay = _with_later_judges(replay, experiments, keeps_first)
    if not experiments[-1].closed:
        return replay
    # It keeps every world that it has finished, whatever amendments have added to them.
    experiment = replay.experiment
    unfinished = _places_of(experiment, replay.open_calls()) - _kept_places(experiments[-1])
    return replace(replay, experiment=closed_at(experiment, _up_to_the_first(experiment, unfinished)))


def replacements(editions: Sequence[Replay]) -> dict[str, Endpoint]:
    """The endpoint that took each vacant place, by the id of the one that left, on no more worlds than that.

    An endpoint that has answered everything leaves no place: one added then would only enlarge the sample.
    """
    first = editions[0].experiment
    places = {e.id: len(first.design.worlds_of(e)) for e in first.protocol.subjects}
    known = {e.id for e in first.protocol.endpoints}
    vacant: list[str] = []
    taken: dict[str, Endpoint] = {}
    for before, after in pairwise(editions):
        staying = {e.id for e in active_in(after)}
        leaving = [e for e in active_in(before) if e.id in places and e.id not in staying]
        vacant = [id_ for id_ in vacant if id_ not in staying]
        vacant += [e.id for e in leaving if _has_open_calls(before, e, set(after.given_up))]
        for new in active_in(after):
            if vacant and new.id not in known and not new.only_judges:
                old, worlds = vacant.pop(0), after.experiment.design.worlds_of(replace(new, closed_at=None))
                places[new.id] = min(places[old], len(worlds))
                taken[old] = replace(new, worlds=places[new.id])
        known |= staying
    return taken


def _has_open_calls(edition: Replay, endpoint: Endpoint, given_up: set[str]) -> bool:
    design = edition.experiment.design
    for stage, world in product(design.stages, design.worlds_of(endpoint)):
        for key in edition.requests_in(stage, endpoint, world):
            if key.endpoint == endpoint.id and str(key) not in given_up and not edition.journals.find(key):
                return True
    return False


def replaced_judges(editions: Sequence[Experiment]) -> dict[str, list[str]]:
    """The judges that each stage had in the earlier editions, and has not in the last."""
    earlier = [_judges(edition) for edition in editions]
    found = {
        stage: list(dict.fromkeys(e[stage] for e in earlier if e.get(stage, judge) != judge))
        for stage, judge in earlier[-1].items()
    }
    return {stage: judges for stage, judges in found.items() if judges}


def _with_later_judges(replay: Replay, editions: Sequence[Experiment], keeps_first: bool) -> Replay:
    """The replay with each new judge that counts: one whose predecessor left work undone.

    With `keeps_first`, that one must also have no result, since whoever replaced it may have seen that.
    """
    for before, after in pairwise(editions):
        for stage, old in _judges(replay.experiment).items():
            new = _judges(after).get(stage, old)
            if (
                new == old
                or _has_finished(replay, stage, before)
                or (keeps_first and _has_result(replay, old))
            ):
                continue
            judge = next(e for e in reversed(editions) if new in _judges(e).values()).protocol.endpoint(new)
            replay = replace(replay, experiment=with_judge(replay.experiment, stage, judge))
    return replay


def _has_result(replay: Replay, judge: str) -> bool:
    """Whether its answers give any contrast an estimate from two worlds or more."""
    experiment, results = replay.experiment, quick_results(replay, replay.tables())
    rows = (
        results.row(name, POOLED)
        for name, contrast in experiment.plan.contrasts.items()
        if judge in experiment.stage(contrast.measure.table).judged_by.get(contrast.measure.column, ())
    )
    return any(row["estimate"] is not None and row["worlds"] > 1 for row in rows)


def _has_finished(replay: Replay, stage: str, edition: Experiment) -> bool:
    """Whether the judge has done all in this edition's worlds. A withdrawn judge's calls are still undone."""
    experiment = replay.experiment
    names = [one.name for one in experiment.design.stages]
    judge = experiment.stage(stage).by
    withdrawn = [id_ for id_ in replay.withdrawn if id_ != judge]
    open_calls = replace(replay, withdrawn=withdrawn).open_calls()
    due = [key for key in open_calls if names.index(key.stage) <= names.index(stage)]
    places = _places_of(experiment, due)
    return not (places & _kept_places(edition) if edition.closed else places)


def _judges(experiment: Experiment) -> dict[str, str]:
    return {stage.name: stage.by for stage in experiment.design.stages if stage.by}


def counts_to_keep(replay: Replay, at_least: int, earlier: Mapping[str, int]) -> dict[str, int]:
    """The worlds that each endpoint cut short keeps: its complete ones or `at_least`, up to `earlier`."""
    experiment, open_calls = replay.experiment, replay.open_calls()
    orders = {e.id: experiment.design.worlds_of(e) for e in experiment.protocol.subjects}
    wanted = {(id_, world) for id_, order in orders.items() for world in order[:at_least]}
    unfinished = _places_of(experiment, open_calls) - wanted
    unfinished |= {(id_, orders[id_][count]) for id_, count in earlier.items() if id_ in orders}
    counts = _up_to_the_first(experiment, unfinished)
    studied = [e for e in experiment.protocol.subjects if e.id not in replay.withdrawn]
    real = [e for e in studied if e.kind != "simulated"] or studied
    if real and all(counts.get(e.id) == 0 for e in real):
        raise _nothing_is_complete(replay, open_calls, real)
    return counts


def carried_on(old: Experiment, new: Experiment) -> dict[str, int]:
    """The counts of worlds at which a closed run stays. An added endpoint takes no more than any other."""
    name, counts, was = new.protocol.name, old.closed, {e.id: e for e in old.protocol.subjects}
    most = max(len(old.design.worlds_of(e)) for e in was.values())
    kept = {}
    for endpoint in new.protocol.subjects if counts else []:
        order = new.design.worlds_of(endpoint)
        count = counts.get(endpoint.id, len(order)) if endpoint.id in was else most
        if endpoint.id in was and order != old.design.worlds_of(replace(was[endpoint.id], closed_at=None)):
            raise InputError(
                f"`{name}` is closed, so the number of its worlds cannot change. Nothing was recorded.",
                way_out=f"Undo that, or start a new study: `luckproof new NAME --from {name}`.",
            )
        if count < len(order):
            kept[endpoint.id] = count
    return kept


def _kept_places(experiment: Experiment) -> set[Place]:
    return {(e.id, world) for e in experiment.protocol.subjects for world in experiment.design.worlds_of(e)}


def _places_of(experiment: Experiment, calls: Collection[Key]) -> set[Place]:
    """The endpoint and world of each call. A judge's or a guest's belongs to the one that it is made for."""
    judged = {stage.name for stage in experiment.design.stages if stage.answers_for_others}
    return {
        (key.place.partition("/")[0] if key.stage in judged else key.endpoint, key.world) for key in calls
    }


def _up_to_the_first(experiment: Experiment, unfinished: Collection[Place]) -> dict[str, int]:
    """For each endpoint that has an unfinished world, how many worlds come before it."""
    orders = {e.id: experiment.design.worlds_of(e) for e in experiment.protocol.subjects}
    needed = experiment.answering_for_others
    if not needed and any(stage.needs_every_endpoint for stage in experiment.design.stages):
        needed = list(orders)

    def finished(id_: str) -> set[int]:
        return set(takewhile(lambda world: (id_, world) not in unfinished, orders[id_]))

    counts = {}
    for id_, order in orders.items():
        # No endpoint keeps a world that is dropped by one whose replies it needs.
        kept = finished(id_).intersection(*(finished(other) for other in needed if other in orders))
        counts[id_] = len(list(takewhile(kept.__contains__, order)))
    return {id_: count for id_, count in counts.items() if count < len(orders[id_])}


def _nothing_is_complete(replay: Replay, open_calls: Collection[Key], real: list[Endpoint]) -> InputError:
    experiment = replay.experiment
    first = experiment.design.stages[0].name
    begun = _up_to_the_first(experiment, _places_of(experiment, [k for k in open_calls if k.stage == first]))
    count = max(begun.get(e.id, len(experiment.design.worlds_of(e))) for e in real)
    command = f"luckproof amend {experiment.protocol.name} --reason TEXT"
    calling = [e.id for e in experiment.protocol.endpoints if e.kind != "simulated"] or [e.id for e in real]
    withdrawals = " ".join(f"--withdraw {id_}" for id_ in calling if id_ not in replay.withdrawn)
    return InputError(
        "the first world in the seeded order still lacks calls, so no world would be kept. Nothing was "
        f"recorded. `{first}` is done in the first {count:,}.",
        "--close",
        "The ways on:\n"
        f"  keep some worlds, and pay to finish only those:  {command} --close {count or 2}\n"
        f"  pay nothing more, and count the rest as missing: {command} {withdrawals}",
    )
