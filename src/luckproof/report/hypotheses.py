"""Each hypothesis's answer: what was found and how large, how sure that is, and what it rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from luckproof.analysis import results as words
from luckproof.analysis.notes import Reason, because, reasons_of, remarks_of
from luckproof.analysis.plan.terms import CLUSTERED, EQUIVALENCE, Contrast
from luckproof.analysis.precision import rounded_up, worlds_for
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.cautions import cluster_sentences, scoring_sentence, without_resent
from luckproof.report.facts import EndpointFacts
from luckproof.report.findings import Findings
from luckproof.report.numbers import VISIBLE, counted, interval, joined, quote
from luckproof.report.rates import Rates, rates_of
from luckproof.report.sizes import (
    Scale,
    has_range,
    outcome,
    overturning,
    rests_on_resending,
    title_of,
    to_promise,
    told,
)

_FALLS_SHORT = {
    Reason.FAILS_HOLM: "The study makes several tests, and among so many this could be chance.",
    Reason.FAILS_BET: "The plan also asks for a second test, and the two do not both pass.",
    Reason.CONTRARY_FAILS_BET: "The plan also asks for a second test, and the two do not both pass.",
    Reason.BOUND_FAILS_BET: "That is under the margin, but the plan's second test does not show it.",
    Reason.NOT_GENERAL: "That range is for these {unit}s. They are too few to promise it of others.",
    Reason.BOUND_NOT_GENERAL: "That is under the margin, but too few {unit}s were run to promise it.",
}
"""Why a verdict says less than its range suggests."""
_ONLY_IN_TABLES = (*_FALLS_SHORT, Reason.ONLY_HERE, Reason.WOULD_SETTLE, Reason.CORRECTED, Reason.WAITING)
"""The reasons that only the tables give, since the first screen says the same in plainer words."""
_UNEVEN = 1.1
"""The ratio of two endpoints' sets from which their weights are worth a sentence."""


@dataclass(frozen=True)
class Answer:
    """The sentences on one hypothesis, for one endpoint or for the pool."""

    contrast: Contrast
    row: Json
    claim: str
    """The finding, in luckproof's words so that it cannot contradict the verdict."""
    quoted: str
    """The authors' words for that verdict, or else their prediction."""
    rates: str
    evidence: str
    """Sentences on how sure the finding is."""
    exact: str
    """The estimate as the tables write it. `verify` looks for that on every page, so its form is fixed."""
    published: str


def answers(found: Findings) -> list[Answer]:
    contrasts = found.plan.of_tier("confirmatory")
    return [_answer(found, c, endpoint) for c in contrasts for endpoint in found.answered_for(c)]


def scope(found: Findings) -> str:
    """What all the answers rest on: who answered, on how many worlds, and with what weight."""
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


def _answer(found: Findings, contrast: Contrast, endpoint: str) -> Answer:
    parts = [
        (part, found.results.row(part.name, POOLED if part.between else endpoint))
        for part in found.plan.with_beside(contrast)
    ]
    row, rates = parts[0][1], rates_of(found, contrast, endpoint)
    is_confirmed, *beside = (result["verdict"] in words.CONFIRMED for _, result in parts)
    said, sayings = outcome(contrast, row, found.unit), [row["verdict"]]
    if is_confirmed and not all(beside):
        said, sayings = f"{Scale.of(contrast).span(row)}, but the whole claim is not confirmed", ["alone"]
    elif not is_confirmed and beside and all(beside):
        sayings.append("beside_only")
    elif not is_confirmed:  # Those beside a claim matter only where one side of it holds.
        parts = parts[:1]
    rows = [result for _, result in parts]
    said += overturning(*rows)
    has_estimate = row["estimate"] is not None
    label = "Simulated: " if row["simulated"] else ""
    whose = f"On {found.facts.name_of(endpoint)}, " if len(found.answered_for(contrast)) > 1 else ""
    evidence = joined(
        *_size(contrast, row),
        *_against_the_rates(found, contrast, row, rates),
        *(_FALLS_SHORT[why].format(unit=found.unit) for why in reasons_of(row) if why in _FALLS_SHORT),
        _besides(parts[1:]),
        *_basis(found, contrast, endpoint),
        *_against_labels(found, contrast),
        _worlds_to_settle(found, contrast, row) if found.facts.imported else "",
        *_notes(found, contrast, rows),
    )
    return Answer(
        contrast,
        row,
        f"{label}{whose}{title_of(contrast)}: {said}. {to_promise(row, found.unit)}".rstrip(),
        _quoted(contrast, sayings),
        _rates(contrast, rates),
        evidence,
        f"In the tables: {interval(row, found.is_rate(contrast.name))}." if has_estimate else "",
        _published(found, contrast),
    )


def _quoted(contrast: Contrast, sayings: list[str]) -> str:
    """The authors' words for a result, or their prediction. `sayings` are the keys of `says` that apply."""
    said = ". ".join(contrast.says[key] for key in sayings if key in contrast.says)
    sentences = [f"In the authors' words: {quote(said)}."] if said else []
    is_contrary = sayings[0] in (words.REVERSED, words.REVERSED_HERE, words.DIFFERENT)
    if contrast.hypothesis and (is_contrary or not said):
        sentences.append(f"The prediction was: {quote(contrast.hypothesis.strip().rstrip('.'))}.")
    return " ".join(sentences)


def _rates(contrast: Contrast, rates: Rates | None) -> str:
    if rates is None:
        return f"What is measured is {quote(contrast.measure.label)}. The tables give it for each condition."
    if rates.estimate_is:
        return f"{rates.sentences} {title_of(contrast)} is {rates.estimate_is}."
    return rates.sentences


def _published(found: Findings, contrast: Contrast) -> str:
    if not (row := found.published(contrast.name)):
        return ""
    scale = Scale.of(contrast)
    figure = scale.span(row) if has_range(row) else scale.best(row)
    source = found.plan.published["source"]
    return f"For comparison, the authors quote {source}: {figure}. That is not checked."


def _size(contrast: Contrast, row: Json) -> Iterator[str]:
    scale = Scale.of(contrast)
    if not has_range(row):
        return
    if row["verdict"] in (words.BOUNDED, words.EQUIVALENT):
        yield f"The best estimate is {scale.best(row)} ({scale.span(row)})."
        yield "That is no proof of no difference at all."
    else:
        yield f"The best estimate is {scale.best(row)}."
    if row["verdict"] in (words.BOUNDED, words.EQUIVALENT, words.SMALL):
        yield f"The plan counts less than {scale.small} as small."


def _besides(parts: list[tuple[Contrast, Json]]) -> str:
    if not parts:
        return ""
    each = ". ".join(told(part, row) for part, row in parts)
    return f"The claim also needs {'this' if len(parts) == 1 else 'these'} to hold. {each}."


def _against_the_rates(found: Findings, contrast: Contrast, row: Json, rates: Rates | None) -> Iterator[str]:
    if rates is None:
        return
    differs = row["estimate"] is not None and abs(rates.difference - row["estimate"]) > VISIBLE
    if differs and not contrast.slope:
        yield f"The estimate compares within {found.world}s, so it differs from the plain figures."
    measure = contrast.measure
    lost = (found.estimate(measure.missing_name(cell), row["endpoint"]) for cell in contrast.cells)
    if measure.samples > 1 and any(lost):
        one = "an item" if found.facts.imported else "a world"
        yield f"In all these figures {one} counts once, however many of its samples are missing."


def _against_labels(found: Findings, contrast: Contrast) -> Iterator[str]:
    labelling, scale = found.facts.labelling, Scale.of(contrast)
    if labelling and labelling.measure == contrast.measure.name:
        yield labelling.sentence
        for row in found.results.variants(contrast.name, POOLED):
            if row["variant"] == words.JUDGE_ALONE:
                yield f"The result is corrected by those labels. By the judge alone it is {scale.span(row)}."
            if row["variant"] == words.CORRECTED:
                yield f"Corrected by those labels, which the plan did not ask for, it is {scale.span(row)}."


def _worlds_to_settle(found: Findings, contrast: Contrast, row: Json) -> str:
    if (
        row["verdict"] != words.INCONCLUSIVE
        or not (has_range(row) and row["se"])
        or contrast.test == EQUIVALENCE
    ):
        return ""
    scale, plan = Scale.of(contrast), found.plan
    # The share of Holm's threshold that a comparison is sure of.
    tail = plan.alpha / 2 / len(plan.of_tier("confirmatory"))
    measure, variance = contrast.measure, row["se"] ** 2 * row["worlds"]
    has_end = measure.has_range and plan.inference != CLUSTERED
    end = (measure.most - measure.least) * max(part.scale for part in contrast.parts) if has_end else 0

    def needed(size: float) -> str:
        return f"{rounded_up(max(worlds_for(size, variance, end, tail), row['worlds'] + 1)):,}"

    # An estimate near zero would ask for a number that means nothing.
    size = max(abs(row["estimate"] - contrast.against), (row["high"] - row["low"]) / 8)
    labels = ", with labels in proportion," if plan.validate else ""
    return (
        f"To settle it: about {needed(size)} {found.unit}s in all{labels} would show a true difference "
        f"of {scale.size(size)} four times in five. One of {scale.size(size / 2)} takes about "
        f"{needed(size / 2)}."
    )


def _notes(found: Findings, contrast: Contrast, rows: list[Json]) -> Iterator[str]:
    row, results = rows[0], found.results
    remarks = [remark for each in rows for remark in remarks_of(each)]
    shown = [remark for remark in remarks if remark.reason not in _ONLY_IN_TABLES]
    notes = [remark.item_words if found.facts.imported else remark.words for remark in shown]
    variants = {r["variant"]: r for r in results.variants(contrast.name, row["endpoint"])}
    extremes = (variants.get(name, {}).get("estimate") for name in (words.MISSING_LOW, words.MISSING_HIGH))
    if words.is_outside(row["estimate"], *extremes):
        notes.append(because(Reason.OUTSIDE_EXTREMES))  # Version 1 of the estimator does not say so itself.
    yield from dict.fromkeys(notes)
    if not rests_on_resending(row):  # Else it is among the cautions.
        yield without_resent(results, contrast, row["endpoint"])
    for factor in contrast.holds_in_each if row["verdict"] != words.INCONCLUSIVE else ():
        holds = results.row(contrast.holds_name(factor), row["endpoint"])
        finding = " ".join(remark.plain_words for remark in remarks_of(holds))
        yield f"{finding.removesuffix('.')}{overturning(holds)}."


def _basis(found: Findings, contrast: Contrast, endpoint: str) -> Iterator[str]:
    """Sentences on what one answer rests on, beyond what `scope` says of all."""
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
    """The number of worlds planned, in words, with the endpoints that answered in fewer."""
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
    """The most worlds that any confirmatory result takes from this endpoint."""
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
    if found.plan.estimator.weighs_endpoints_equally(found.plan):
        contrasts = (c for c in found.plan.of_tier("confirmatory") if not c.between)
        is_uneven = any(any(_uneven_weights(found, contrast)) for contrast in contrasts)
        return f"They are pooled, and weigh equally{' but for missing answers' if is_uneven else ''}."
    return f"They are pooled, and each weighs by the number of its {found.world}s that count."


def _uneven_weights(found: Findings, contrast: Contrast) -> Iterator[str]:
    rows = {e.name: found.results.row(contrast.name, e.id) for e in found.facts.pool}
    rows = {name: row for name, row in rows.items() if row["estimate"] is not None}
    sets = [row["n"] for row in rows.values()]
    if sets and max(sets) > _UNEVEN * min(sets):
        scale = Scale.of(contrast)
        each = "; ".join(f"{name}: {scale.best(row)}, on {row['worlds']:,}" for name, row in rows.items())
        even = {"estimate": fmean(row["estimate"] for row in rows.values())}
        pooled = found.pooled(contrast.name)
        # Equal weights make up for all but a few missing answers.
        is_evened = found.plan.estimator.weighs_endpoints_equally(found.plan)
        if is_evened and scale.best(pooled | even) == scale.best(pooled):
            return
        yield f"The {found.facts.member}s weigh unequally ({each} {found.unit}s)."
        yield f"With equal weights it would be {scale.best(even)}."
