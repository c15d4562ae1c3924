"""Set the registered results of two verified records side by side."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from luckproof.analysis.plan.terms import Contrast
from luckproof.analysis.two_studies import Side, difference, shared_worlds
from luckproof.errors import RecordError
from luckproof.pipeline.amending.differences import differences
from luckproof.pipeline.amending.registered import Analysis
from luckproof.pipeline.experiment import Experiment, with_estimator
from luckproof.pipeline.verifying.record import verified
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.cautions import cautions
from luckproof.report.changes import amended_figures
from luckproof.report.findings import Findings
from luckproof.report.numbers import interval

_ROUNDING = 0.0005


@dataclass(frozen=True)
class Comparison:
    records: list[Json]
    shared_worlds: int
    rows: list[Json]
    """Each contrast's rows in `a` and `b`, and the `difference` b − a, or a `note` on why there is none."""
    protocol_differences: list[str]


def compare(first: Path, second: Path) -> Comparison:
    with _checked(first) as (a, a_found), _checked(second) as (b, b_found):
        records = [_about(first, a, a_found), _about(second, b, b_found)]
        records[0]["cautions"] += _misquoted(a.experiment, b_found)
        records[1]["cautions"] += _misquoted(b.experiment, a_found)
        changes = _protocol_differences(a.experiment, b.experiment)
        version = max(a.experiment.plan.estimator.version, b.experiment.plan.estimator.version)
        a, b = (_under_estimator(side, version, about) for side, about in zip((a, b), records, strict=True))
    shared = shared_worlds(_worlds(a), _worlds(b))
    in_a, in_b = _worlds_played(a), _worlds_played(b)
    shared = {world: other for world, other in shared.items() if world in in_b and other in in_a}
    sides = _side(a), _side(b)
    pools = [e.id for e in a_found.facts.pool], [e.id for e in b_found.facts.pool]
    in_both = [id_ for id_ in sides[0].endpoints if id_ in sides[1].endpoints]
    # Where a panel is one endpoint, the pooled row is already that endpoint's.
    singles = [id_ for id_ in in_both if pools != ([id_], [id_])]
    plans = a.experiment.plan, b.experiment.plan
    headline = [contrast.name for plan in plans for contrast in plan.headline]
    judged = [contrast.name for plan in plans for contrast in plan.of_tier("secondary")]
    rows = []
    for name in dict.fromkeys([*headline, *judged]):
        obstacle = _obstacle(name, a.experiment, b.experiment)
        for endpoint in [POOLED, *(singles if name in headline and not obstacle else [])]:
            found = {"a": a.results.find(name, endpoint), "b": b.results.find(name, endpoint)}
            if any(found.values()):
                ids = pools if endpoint == POOLED else ([endpoint], [endpoint])
                apart = None if obstacle else asdict(difference(name, sides, ids, shared))
                row = {"contrast": name, "endpoint": endpoint, **found, "difference": apart, "note": obstacle}
                rows.append(row)
    return Comparison(records, len(shared), rows, changes)


@contextmanager
def _checked(path: Path) -> Iterator[tuple[Analysis, Findings]]:
    with ExitStack() as stack:
        try:
            record = stack.enter_context(verified(path))
        except RecordError as error:
            raise error.prefixed(f"{path} does not verify") from None
        yield record.finished(path)


def _misquoted(replication: Experiment, original: Findings) -> list[str]:
    if replication.protocol.keys.get("replicates", {}).get("manifest") != original.facts.manifest_hash:
        return []
    wrong = []
    for name, quoted in replication.plan.published["values"].items():
        row = original.results.find(name, POOLED) or {"estimate": None}
        if any(row.get(key) is None or abs(row[key] - value) > _ROUNDING for key, value in quoted.items()):
            wrong.append(f"{name} as {interval(quoted)}, where that record gives {interval(row)}")
    return [f"It MISQUOTES the study that it replicates: {'; '.join(wrong)}."] if wrong else []


def _under_estimator(analysis: Analysis, version: int, about: Json) -> Analysis:
    """The analysis under that estimator version, since two can lay out one contrast in other cells."""
    experiment = analysis.experiment
    if experiment.plan.estimator.version == version:
        return analysis
    about["cautions"].append(
        f"Its results are those of estimator {experiment.plan.estimator.version}. The differences read both "
        f"records with estimator {version}, which can weigh missing answers otherwise."
    )
    return analysis.read_as(with_estimator(experiment, version))


def _side(analysis: Analysis) -> Side:
    experiment = analysis.experiment
    return Side(experiment.plan, analysis.tables, [endpoint.id for endpoint in experiment.protocol.subjects])


def _worlds(analysis: Analysis) -> list[Json]:
    """The rows that say what a study's worlds are: those of its first fixed table."""
    fixed = analysis.experiment.design.fixed_tables
    return analysis.tables[fixed[0].name] if fixed else []


def _worlds_played(analysis: Analysis) -> set[int]:
    experiment = analysis.experiment
    return {world for e in experiment.protocol.subjects for world in experiment.design.worlds_of(e)}


def _obstacle(name: str, a: Experiment, b: Experiment) -> str | None:
    first, second = a.plan.contrasts.get(name), b.plan.contrasts.get(name)
    if first is None or second is None:
        return f"only in {'B' if first is None else 'A'}"
    if first.relation or second.relation:
        return "a ratio or slope has no interval for its difference"
    return None if _meaning(first, a) == _meaning(second, b) else "defined differently in the two plans"


def _meaning(contrast: Contrast, experiment: Experiment) -> object:
    measure = contrast.measure
    cells = [(part.weights, part.worlds) for part in contrast.parts]
    # A declared measure's column has its expression in its description.
    column = next(column for column in experiment.tables[measure.table] if column.name == measure.column)
    measured = measure.table, column, measure.factors, measure.unit, measure.least, measure.most
    return cells, contrast.across, contrast.between, measured


def _about(path: Path, analysis: Analysis, found: Findings) -> Json:
    facts = found.facts
    return {
        "path": str(path),
        "title": facts.title,
        "manifest": facts.manifest_hash,
        "models": {endpoint.id: endpoint.model for endpoint in facts.pool},
        "worlds": len(_worlds_played(analysis)),
        "cautions": [*cautions(found), *amended_figures(facts)],
    }


def _protocol_differences(first: Experiment, second: Experiment) -> list[str]:
    old, new = ({e.id: e.model for e in experiment.protocol.endpoints} for experiment in (first, second))
    return [
        *(f"lacks the endpoint {id_} ({model})" for id_, model in old.items() if id_ not in new),
        *(f"adds the endpoint {id_} ({model})" for id_, model in new.items() if id_ not in old),
        *differences(first, second),
    ]
