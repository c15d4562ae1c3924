"""Whatever undermines a run's answers.

To add a caution, write a function from `Findings` to sentences, and list it in `_kinds` with the few
words that stand for it where the first screen has no room. The page and the terminal then both show it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from luckproof.analysis import results as words
from luckproof.analysis.plan.terms import Contrast
from luckproof.analysis.results import Results
from luckproof.designs.clusters import Clusters
from luckproof.designs.study import LEFT_OUT
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.changes import amended_figures, amendment_sentence, changes, deviations
from luckproof.report.facts import IMPORTED, EndpointFacts, Facts
from luckproof.report.findings import Findings, only_lack_worlds
from luckproof.report.numbers import VISIBLE, amount, counted, percent, quote
from luckproof.report.other_runs import foreknowledge
from luckproof.report.sizes import Scale, all_told, has_range, rests_on_resending, title_of, told

_MOST_FIGURES = 3
_HIGHEST_USUAL_ALPHA = 0.1
_WITH_A_SIGN = (words.EFFECT, words.SMALL, words.REVERSED, words.DIFFERENT, *words.ONLY_HERE)
_MODES = {
    "pilot": "This is a pilot: nothing was registered, and no result here is confirmatory.",
    "exploratory": "This analysis is exploratory: it was not registered, and no result here is confirmatory.",
    IMPORTED: "These results were imported from elsewhere, and not registered. None is confirmatory.",
}


def cautions(found: Findings) -> list[str]:
    return [*standing(found.facts), *doubts(found)]


class Doubt(NamedTuple):
    """One kind of caution, in a few words and in full."""

    brief: str
    lines: list[str]


def doubts(found: Findings) -> list[str]:
    """What the full account lists under "What undermines it"."""
    lines = [line for doubt in _kinds(found) for line in doubt.lines]
    return list(dict.fromkeys([*_failed_checks(found, found.facts.endpoints), *changes(found.facts), *lines]))


def weighty_doubts(found: Findings) -> list[Doubt]:
    """The doubts that bear on the findings: not a control's failed check, nor a change before any reply."""
    facts = found.facts
    late = [amendment_sentence(amendment) for amendment in facts.amendments if amendment.replies_seen]
    amended = Doubt("The study was amended after replies were in.", [*late, *amended_figures(facts)])
    return [doubt for doubt in (_of_checks(found), amended, *_kinds(found)) if doubt.lines]


def _kinds(found: Findings) -> list[Doubt]:
    facts, headline = found.facts, found.plan.headline
    kinds: dict[str, Iterable[str | None]] = {
        "The labels that check the judge are lacking, in doubt or a model's.": _of_labels(found),
        "Labels that check the judge change a finding.": _of_unplanned_labels(found),
        "More labels came later.": _of_other_sheets(found),
        f"These are only {found.plan.confidence} intervals.": _lax_alpha(found),
        "The imported rows raise doubts.": facts.imported.doubts if facts.imported else [],
        "The authors may have seen this result in an earlier run.": (
            foreknowledge(facts.other_runs or [], facts.study) if facts.study else []
        ),
        "The old parser may have read a quoted lesson as a choice.": [facts.scrutiny.misread],
        "The run departed from its plan.": deviations(facts),
        "Missing answers could overturn a finding.": _fragile(found),
        "Calls that were sent again could overturn a finding.": [
            _resending_caution(found, c, endpoint) for c in headline for endpoint in found.answered_for(c)
        ],
        "Values put in for missing answers could overturn a finding.": [
            _fallback_caution(found, contrast) for contrast in headline
        ],
        "The scoring alone makes part of the difference.": [_scoring_caution(found, c) for c in headline],
        "The sides were not judged or selected alike.": [
            line for contrast in headline for line in _unequal_treatment(found, contrast)
        ],
        "Worlds repeat the same prompts.": _cluster_cautions(found),
        "The model's own answers decide which replies count.": _selected(found),
        "Some replies needed a reminder.": _reminded(facts),
        "Some replies were cut off, and used as they stood.": _cut_off(facts),
        "Part of the study was left out.": [facts.method.get(LEFT_OUT)],
    }
    return [Doubt(brief, list(filter(None, lines))) for brief, lines in kinds.items()]


def standing(facts: Facts) -> list[str]:
    return [*kind_of_run(facts), *unproved_date(facts)]


def kind_of_run(facts: Facts) -> list[str]:
    """Sentences on a run that is simulated or unregistered, or reused replies: each limits what it shows."""
    lines = []
    if all(endpoint.simulated for endpoint in facts.endpoints):
        lines.append("Simulated: every reply comes from a scripted agent. This says nothing about any model.")
    if facts.mode in _MODES:
        lines.append(_MODES[facts.mode])
    if reused := sum(endpoint.tally.reused for endpoint in facts.callers):
        lines.append(f"{reused:,} of its replies were reused from earlier pilots, and not asked for again.")
    return lines


def unproved_date(facts: Facts) -> list[str]:
    if facts.mode != "confirmatory" or facts.timestamped:
        return []
    return ["This run is not timestamped: only the authors' word says that its plan came before its data."]


def check_figure(found: Findings, check: Contrast, rows: Sequence[Json]) -> str:
    write = percent if found.is_rate(check.name) else amount
    figures = []
    for row in rows:
        span = f" ({write(row['low'])} to {write(row['high'])})" if has_range(row) else ""
        general_high = row.get("general_high")
        if span and general_high and row["high"] < (check.limit or 0) <= general_high:
            span = f"{span[:-1]} here, but up to {write(general_high)} in general)"
        figures.append("unknown" if row["estimate"] is None else write(row["estimate"]) + span)
    limit = f"{100 * (check.limit or 0):g}%" if write is percent else f"{check.limit:g}"
    was = f", and was {', '.join(figures)}" if len(rows) <= _MOST_FIGURES else ""
    return f"{title_of(check)} had to be clearly under {limit}{was}"


def _of_labels(found: Findings) -> Iterator[str]:
    validate, labelling = found.plan.validate, found.facts.labelling
    if labelling:
        yield from labelling.cautions()
    elif validate:
        lacking = "labels, and none are in yet"
        if len(validate.labellers) > 1:
            lacking = f"labels by {' and '.join(map(quote, validate.labellers))}, and not all are in yet"
        yield (
            f"The plan has the judge of {quote(found.plan.measure(validate.measure).label)} checked against "
            f"{lacking}. Until they are, its figures are no result. `luckproof label` writes the sheet."
        )


def _of_unplanned_labels(found: Findings) -> list[str]:
    """Cautions where labels that the plan did not ask for would change a verdict, which stays the judge's."""
    return [
        "Labels, which the plan did not ask for, change the verdict. Corrected by them, "
        f"{title_of(contrast)} is {Scale.of(contrast).span(row)}."
        for contrast in found.plan.headline
        for row in found.results.variants(contrast.name, POOLED)
        if row["variant"] == words.CORRECTED and row["verdict"] != found.pooled(contrast.name)["verdict"]
    ]


def _of_other_sheets(found: Findings) -> Iterator[str]:
    other, labelling = found.facts.scrutiny.other_sheets, found.facts.labelling
    if not (other and labelling):
        return
    rows = [other.row(c.name, POOLED) for c in found.plan.headline if c.measure.name == labelling.measure]
    if labelling.later:
        figures = f" With the latest sheet of everyone, {all_told(found.plan, rows)}." if rows else ""
        yield (
            f"Labels by {' and '.join(map(quote, dict.fromkeys(labelling.later)))} came after the registered "
            f"ones. They are an amendment, and count in no confirmatory result.{figures}"
        )
    elif changed := [row for row in rows if row["verdict"] != found.pooled(row["contrast"])["verdict"]]:
        yield (
            "No labeller was registered, and sheets that came after the first changed the verdict. By the "
            f"first sheet alone, {all_told(found.plan, changed)}."
        )


def _lax_alpha(found: Findings) -> Iterator[str]:
    if found.plan.alpha > _HIGHEST_USUAL_ALPHA:
        yield (
            f"The plan sets alpha to {found.plan.alpha:g}, where 0.05 is usual. So its intervals are only "
            f"{found.plan.confidence} intervals, and chance alone passes its tests far more often."
        )


def _of_checks(found: Findings) -> Doubt:
    """The caution on the checks that the pooled endpoints failed."""
    pool, member = found.facts.pool, found.facts.member
    failed = [endpoint for endpoint in pool if found.failures([endpoint.id])]
    if len(failed) == 1:
        who = failed[0].name
    else:
        who = f"Every {member}" if failed == pool else f"{len(failed)} of {len(pool)} {member}s"
    failures = found.failures([endpoint.id for endpoint in pool])
    names = list(dict.fromkeys(row["contrast"] for row in failures))
    check = f"the {names[0]} check" if len(names) == 1 else f"a check ({', '.join(names)})"
    did = f"failed {check}" + (", so this says little about the question" if failed == pool else "")
    if only_lack_worlds(failures):
        did = f"had too few worlds to pass {check}"
    return Doubt(f"{who} {did}.", list(_failed_checks(found, pool)) if failed else [])


def _failed_checks(found: Findings, among: Sequence[EndpointFacts]) -> Iterator[str]:
    """One line for each check and cause, since in a small pilot every endpoint fails for the same one."""
    labels = {endpoint.id: endpoint.label for endpoint in among}
    by_cause: dict[tuple[str, str], dict[str, Json]] = {}
    for row in found.failures(list(labels)):
        by_cause.setdefault((row["contrast"], row["note"] or ""), {})[row["endpoint"]] = row
    for (name, note), rows in by_cause.items():
        check = found.plan.contrasts[name]
        usual_cause = f": {check.fails}." if check.fails else "."
        who, cause = ", ".join(labels[e] for e in rows), f". {note}" if note else usual_cause
        yield f"{who} {found.missed(name, list(rows))}{cause} {check_figure(found, check, [*rows.values()])}."

    without = [row for row in found.results.robustness if row["variant"] == words.WITHOUT_FAILED]
    pool = [endpoint.id for endpoint in found.facts.pool]
    if any(row["n"] for row in without):
        main = {contrast.name for contrast in found.plan.of_tier("confirmatory")}
        told = all_told(found.plan, [row for row in without if row["contrast"] in main] or without)
        yield f"Without those that failed, {told}."
    elif without and not all(found.failures([endpoint]) for endpoint in pool):
        yield "Without those that failed, no estimate is left."
    elif without and not only_lack_worlds(found.failures(pool)):
        yield "No model behind the answers passed its checks, so they say little about the question."


def _fragile(found: Findings) -> list[str]:
    names = []
    for contrast in found.plan.headline:
        rows = (found.results.row(contrast.name, endpoint) for endpoint in found.answered_for(contrast))
        if any(row["fragile"] and not rests_on_resending(row) for row in rows):
            names.append(title_of(contrast))
    return [f"Answers are missing, and could overturn the finding on {', '.join(names)}."] if names else []


def _selected(found: Findings) -> list[str]:
    return [
        f"{title_of(contrast)} counts only some replies: {condition.text}. The model's own answers decide "
        "which, so the cells may differ in the cases that they keep, and not by any effect."
        for contrast in found.plan.headline
        if (condition := contrast.measure.condition) and condition.reads_answer and not condition.is_shared
    ]


def _reminded(facts: Facts) -> list[str]:
    return [
        f"{tally.reminded:,} of the {tally.answered - tally.reminded:,} replies in the stage “{stage}” held "
        "no answer that could be read. A reminder was sent, and the second reply counts."
        for stage, tally in facts.stages.items()
        if tally.reminded
    ]


def _cut_off(facts: Facts) -> Iterator[str]:
    """Cautions on cut-off replies that were used. Those that became missing answers are counted as such."""
    for stage, tally in facts.stages.items():
        if count := tally.cut_off_used:
            share = f"All {count:,}" if count == tally.answered else f"{count:,} of the {tally.answered:,}"
            replies = f"{share} replies in the stage “{stage}”"
            yield f"{replies} were cut off at the token limit, and used as they stood."


def cluster_sentences(clusters: Clusters) -> tuple[str | None, str | None]:
    """A caution on worlds that repeat a case, and a statement of how clusters count. Either may be None."""
    caution = statement = None
    if clusters.has_one_prompt:
        caution = (
            f"All {clusters.worlds:,} worlds have the same prompts, so they repeat one case. The result "
            "speaks of that case alone."
        )
    elif clusters.repeats and clusters.are_drawn:
        caution = "Some worlds repeat a case, and each counts. The result speaks of those cases alone."
    if clusters.first_of:
        causes = ["prompts"] if clusters.repeats and not caution else []
        causes += [f"`{clusters.column}`"] if clusters.column else []
        statement = (
            f"Worlds with the same {' or the same '.join(causes)} are one cluster, so the "
            f"{clusters.worlds:,} worlds count as {counted(clusters.count, 'independent case')}."
        )
    return caution, statement


def _cluster_cautions(found: Findings) -> Iterator[str | None]:
    scrutiny = found.facts.scrutiny
    yield from dict.fromkeys(cluster_sentences(clusters)[0] for clusters in scrutiny.clusters)
    if scrutiny.clustered:
        fewest = min(scrutiny.clusters, key=lambda clusters: clusters.count)
        mended = (told(c, scrutiny.clustered.row(c.name, POOLED)) for c in found.plan.headline)
        yield (
            f"The {fewest.worlds:,} worlds hold only {fewest.count:,} different sets of prompts, and this "
            "record's estimator counts them all as independent. With alike worlds as one cluster: "
            f"{'; '.join(mended)}."
        )


def _unequal_treatment(found: Findings, contrast: Contrast) -> Iterator[str]:
    """Cautions where a contrast's sides are judged or selected differently."""
    scoring, condition = found.facts.scrutiny.scoring.get(contrast.name), contrast.measure.condition
    if scoring and scoring.judge_sees:
        yield (
            f"The judge of {title_of(contrast)} was not blind: its prompt reads "
            f"{' and '.join(scoring.judge_sees)}, which that contrast compares. A difference may come from "
            "that, and not from what was judged."
        )
    if scoring and scoring.selects_by and condition:
        yield (
            f"{title_of(contrast)} counts only some replies: {condition.text}. That rule differs by "
            f"{' and '.join(scoring.selects_by)}, so the sides that are compared keep different cases."
        )


def _scoring_caution(found: Findings, contrast: Contrast) -> str | None:
    """A caution where scoring alone is shown to make a difference, or makes half of a claimed effect."""
    scoring, row = found.facts.scrutiny.scoring.get(contrast.name), found.pooled(contrast.name)
    same = scoring.on_same_replies if scoring else None
    if not (scoring and same and same.estimate and abs(same.estimate) >= VISIBLE):
        return None
    is_shown = same.low is None or same.high is None or same.low > 0 or same.high < 0
    if not (is_shown or (row["verdict"] in _WITH_A_SIGN and same.estimate / row["estimate"] >= 0.5)):
        return None
    figure = Scale.of(contrast).best({"estimate": same.estimate})
    return (
        f"The measure of {title_of(contrast)} reads {' and '.join(scoring.reads)}, which that contrast "
        f"compares. Had the replies not depended on the cell, it would still be {figure}. That much comes "
        "from the scoring, and shows no change in the replies."
    )


def scoring_sentence(found: Findings, contrast: Contrast, main: Contrast) -> str:
    """Sentences on how a contrast is scored, if any. `contrast` is the `main` one, or one beside it."""
    if not (scoring := found.facts.scrutiny.scoring.get(contrast.name)):
        return ""
    if contrast != main and contrast.measure == main.measure and not scoring.on_same_replies:
        return ""
    whose = f" of {title_of(contrast)}" if contrast != main else ""
    text = f"The measure{whose} is `{scoring.expression}`." if scoring.expression else ""
    if (same := scoring.on_same_replies) and not _scoring_caution(found, contrast):
        text += f" It depends on {' and '.join(scoring.reads)}, and "
        if same.estimate is None:
            text += "one cell's replies cannot be scored in another, to see what that alone gives."
        else:
            figure = Scale.of(contrast).best({"estimate": same.estimate})
            text += f"the same replies in every cell would make it {figure}."
    if scoring.fed:
        text += f" `if_missing` fed some of its values ({_most_and_least(scoring.fed)})."
    return text.strip()


def _fallback_caution(found: Findings, contrast: Contrast) -> str | None:
    scrutiny = found.facts.scrutiny
    scoring, results = scrutiny.scoring.get(contrast.name), scrutiny.unfed or found.results
    row = results.row(contrast.name, POOLED)
    if not (scoring and scoring.fed and row["fragile"]) or rests_on_resending(row):
        return None
    variants = {row["variant"]: row for row in results.variants(contrast.name, POOLED)}
    low, high = (Scale.of(contrast).best(variants[end]) for end in (words.MISSING_LOW, words.MISSING_HIGH))
    return (
        f"Where answers were missing, `if_missing` fed the measure of {title_of(contrast)} "
        f"({_most_and_least(scoring.fed)}). Those values could overturn the finding. At the "
        f"extremes it is {low}, or {high}."
    )


def _resending_caution(found: Findings, contrast: Contrast, endpoint: str) -> str | None:
    results = found.facts.scrutiny.doubting or found.results
    if not rests_on_resending(results.row(contrast.name, endpoint)):
        return None
    names = {"/".join(cell): contrast.measure.repeated_name(cell) for cell in contrast.cells}
    shares = {cell: (results.find(name, endpoint) or {}).get("estimate") or 0 for cell, name in names.items()}
    where = _most_and_least(shares)
    return (
        f"Calls were sent again{f' ({where})' if any(shares.values()) else ''}, and the replies that they "
        f"would first have had could overturn the finding on {title_of(contrast)}. "
        f"{without_resent(results, contrast, endpoint)}"
    )


def without_resent(results: Results, contrast: Contrast, endpoint: str) -> str:
    variants = {row["variant"]: row for row in results.variants(contrast.name, endpoint)}
    for which, names in {"were sent again": words.RESENT, "timed out": words.TIMEOUTS}.items():
        if names[0] in variants:
            without, low, high = (variants[name] for name in names)
            scale = Scale.of(contrast)
            return (
                f"With the calls that {which} set to missing, {told(contrast, without)}. At the extremes it "
                f"is {scale.best(low)}, or {scale.best(high)}."
            )
    return ""


def _most_and_least(shares: Mapping[str, float]) -> str:
    ends = dict.fromkeys(pick(shares, key=shares.__getitem__) for pick in (max, min))
    return ", ".join(percent(shares[cell]) + (f" in {cell}" if cell else "") for cell in ends)
