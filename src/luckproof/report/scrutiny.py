"""The words for what a closer look at a record found: alike worlds, scoring, and calls sent again."""

from collections.abc import Iterator, Mapping

from luckproof.analysis import results as words
from luckproof.analysis.plan.terms import Contrast
from luckproof.analysis.results import Results
from luckproof.designs.clusters import Clusters
from luckproof.protocol.protocols import POOLED
from luckproof.report.facts import Scoring, Scrutiny
from luckproof.report.findings import Findings
from luckproof.report.numbers import VISIBLE, counted, percent
from luckproof.report.sizes import Scale, rests_on_resending, title_of, told

__all__ = ["Scoring", "Scrutiny"]
_WITH_A_SIGN = (words.EFFECT, words.SMALL, words.REVERSED, words.DIFFERENT, *words.ONLY_HERE)


def cluster_sentences(clusters: Clusters) -> tuple[str | None, str | None]:
    """A caution, and a plain statement."""
    caution = statement = None
    if clusters.has_one_prompt:
        caution = (
            f"All {clusters.worlds:,} worlds have the same prompts, so they repeat one case. The result "
            "speaks of that case alone."
        )
    if clusters.first_of:
        causes = ["prompts"] if clusters.repeats and not clusters.has_one_prompt else []
        causes += [f"`{clusters.column}`"] if clusters.column else []
        statement = (
            f"Worlds with the same {' or the same '.join(causes)} are one cluster, so the "
            f"{clusters.worlds:,} worlds count as {counted(clusters.count, 'independent case')}."
        )
    return caution, statement


def cluster_cautions(found: Findings) -> Iterator[str | None]:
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


def scoring_caution(found: Findings, contrast: Contrast) -> str | None:
    """Where the same replies are shown not to give zero, or give half of an effect that is claimed."""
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


def unequal_treatment(found: Findings, contrast: Contrast) -> Iterator[str]:
    """Where a contrast's sides are judged or selected differently."""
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


def fallback_caution(found: Findings, contrast: Contrast) -> str | None:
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


def scoring_sentence(found: Findings, contrast: Contrast, main: Contrast) -> str:
    """`contrast` is the `main` one, or one beside it."""
    if not (scoring := found.facts.scrutiny.scoring.get(contrast.name)):
        return ""
    if contrast != main and contrast.measure == main.measure and not scoring.on_same_replies:
        return ""
    whose = f" of {title_of(contrast)}" if contrast != main else ""
    text = f"The measure{whose} is `{scoring.expression}`." if scoring.expression else ""
    if (same := scoring.on_same_replies) and not scoring_caution(found, contrast):
        text += f" It depends on {' and '.join(scoring.reads)}, and "
        if same.estimate is None:
            text += "one cell's replies cannot be scored in another, to see what that alone gives."
        else:
            figure = Scale.of(contrast).best({"estimate": same.estimate})
            text += f"the same replies in every cell would make it {figure}."
    if scoring.fed:
        text += f" `if_missing` fed some of its values ({_most_and_least(scoring.fed)})."
    return text.strip()


def resending_caution(found: Findings, contrast: Contrast, endpoint: str) -> str | None:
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


def _most_and_least(shares: Mapping[str, float]) -> str:
    ends = dict.fromkeys(pick(shares, key=shares.__getitem__) for pick in (max, min))
    return ", ".join(percent(shares[cell]) + (f" in {cell}" if cell else "") for cell in ends)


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
