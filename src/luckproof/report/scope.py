"""What the answers rest on: who answered, on how many worlds, with what weight, and who judged."""

from collections.abc import Iterator
from statistics import fmean

from luckproof.analysis.plan.terms import Contrast
from luckproof.protocol.protocols import POOLED
from luckproof.report.facts import EndpointFacts
from luckproof.report.findings import Findings
from luckproof.report.numbers import counted, joined
from luckproof.report.scrutiny import cluster_sentences, scoring_sentence
from luckproof.report.sizes import Scale

_UNEVEN = 1.1
"""The ratio of two endpoints' sets from which their weights are worth a sentence."""


def scope(found: Findings) -> str:
    facts, headline = found.facts, found.plan.of_tier("confirmatory")
    compared = {endpoint for contrast in headline for endpoint in contrast.between or ()}
    is_all_between = bool(headline) and all(contrast.between for contrast in headline)
    pool = [e for e in facts.pool if e.id in compared or not is_all_between] or facts.pool
    is_pooled = len(pool) > 1 and any(not c.between and found.answered_for(c) == [POOLED] for c in headline)
    who = counted(len(pool), facts.member)
    if not pool[0].simulated:
        who += f" ({pool[0].model if len(pool) == 1 else ', '.join(endpoint.id for endpoint in pool)})"
    if facts.from_functions == "all":
        who = "the authors' own Python code, in the place of a model,"
    imported = facts.imported
    is_unnamed = imported and not imported.names_models
    clusters = () if facts.scrutiny.clustered else facts.scrutiny.clusters
    return joined(
        f"The answers {'are' if is_unnamed else f'come from {who}'} on {_worlds(found, pool)}.",
        *dict.fromkeys(cluster_sentences(each)[1] for each in clusters),
        *(imported.choices if imported else ()),
        _weighting(found) if is_pooled else "",
        "" if imported else f"A world is {found.plan.phrases.world}.",
    )


def basis(found: Findings, contrast: Contrast, endpoint: str) -> Iterator[str]:
    """What holds for one answer, and `scope` does not say."""
    row = found.results.row(contrast.name, POOLED if contrast.between else endpoint)
    if 0 < row["worlds"] < max(_used(found, one) for one in found.facts.pool):
        yield f"It rests on {counted(row['worlds'], found.unit)}."
    for part in found.plan.with_beside(contrast):
        yield scoring_sentence(found, part, contrast)
    if counted_rows := found.results.find(contrast.measure.applies_name, endpoint):
        yield counted_rows["note"]
    if endpoint == POOLED and not contrast.between:
        yield from _uneven_weights(found, contrast)
    judges = found.facts.judges.get(contrast.measure.name, ())
    for judge in (one for one in found.facts.panel if one.id in judges):
        also = ", which also judged its own replies" if judge.id in found.ids else ""
        model = "simulated" if judge.simulated else judge.model
        yield f"The measure comes from a judge, {judge.name} ({model}){also}."


def _worlds(found: Findings, pool: list[EndpointFacts]) -> str:
    """How many were planned, and who answered in fewer."""
    imported, cases = found.facts.imported, found.facts.scrutiny.cases
    most, fewest = max(e.worlds for e in pool), min(e.worlds for e in pool)
    planned = counted(most, found.world) if most == fewest else f"{fewest:,} to {most:,} {found.world}s"
    due = {e.id: cases.get(e.id, e.worlds) for e in pool}
    short = {e.name: _used(found, e) for e in pool if _used(found, e) < due[e.id]}
    if imported and cases:
        planned += f", which count as {counted(max(due.values()), 'independent case')}"
    if not short or (imported and any(measure.dealt for measure in found.plan.measures)):
        return planned
    if len(pool) == 1 and not cases:
        return f"{short[pool[0].name]:,} of the {planned}{'' if imported else ' planned'}"
    each = (f"{counted(n, found.unit) if cases else f'{n:,}'} for {name}" for name, n in short.items())
    return f"up to {counted(most, found.world)} (only {', '.join(each)})"


def _used(found: Findings, endpoint: EndpointFacts) -> int:
    """The most worlds that any answer takes from it."""
    contrasts = found.plan.of_tier("confirmatory")
    rows = [
        found.results.row(c.name, POOLED if c.between else endpoint.id)
        for c in contrasts
        if endpoint.id in (c.between or [endpoint.id])
    ]
    return max((int(row["worlds"]) for row in rows), default=endpoint.worlds)


def _weighting(found: Findings) -> str:
    if found.plan.weighs_worlds_equally:
        return f"They are pooled: each {found.world} counts once, as the mean of those that answered in it."
    if _weighs_endpoints_equally(found):
        contrasts = (c for c in found.plan.of_tier("confirmatory") if not c.between)
        is_uneven = any(any(_uneven_weights(found, contrast)) for contrast in contrasts)
        return f"They are pooled, and weigh equally{' but for missing answers' if is_uneven else ''}."
    return f"They are pooled, and each weighs by the number of its {found.world}s that count."


def _weighs_endpoints_equally(found: Findings) -> bool:
    is_asked = found.plan.weigh_endpoints == "equally" and not found.plan.weighs_worlds_equally
    return is_asked and found.plan.estimator.evens_endpoints


def _uneven_weights(found: Findings, contrast: Contrast) -> Iterator[str]:
    rows = {e.name: found.results.row(contrast.name, e.id) for e in found.facts.pool}
    rows = {name: row for name, row in rows.items() if row["estimate"] is not None}
    sets = [row["n"] for row in rows.values()]
    if sets and max(sets) > _UNEVEN * min(sets):
        scale = Scale.of(contrast)
        each = "; ".join(f"{name}: {scale.best(row)}, on {row['worlds']:,}" for name, row in rows.items())
        even = {"estimate": fmean(row["estimate"] for row in rows.values())}
        pooled = found.pooled(contrast.name)
        # Equal weights make up for unequal numbers of planned worlds, and not for missing answers.
        if _weighs_endpoints_equally(found) and scale.best(pooled | even) == scale.best(pooled):
            return
        yield f"The {found.facts.member}s weigh unequally ({each} {found.unit}s)."
        yield f"With equal weights it would be {scale.best(even)}."
