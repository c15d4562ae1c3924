"""A plan in words, for the registration document and the report's methods."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from luckproof.analysis.notes import selection_note
from luckproof.analysis.plan import terms
from luckproof.analysis.plan.terms import ABOVE, BELOW, EQUIVALENCE, TWO_SIDED, Contrast, Plan, Rule, spelled


class Wording(NamedTuple):
    """The sentences in which the estimator's versions differ. An empty one is left out."""

    estimate: str = "Each contrast is computed within each ({units}, endpoint) set, and averaged."
    rare: str = (
        "The variance is raised by (s/n)², and is at least twice that, where s is the smallest step that one "
        "reply can make and n the number of sets. So rare events cannot give an interval of zero width."
    )
    skew: str = (
        "Where the worlds' values are skewed, the limit on the side of the longer tail uses the larger "
        "variance that a value at that limit would bring. Worlds of unequal size count as fewer, by Kish's "
        "formula."
    )
    general: str = (
        "That interval speaks of the worlds that were run. For worlds like them in general, each result also "
        "has Gaffke's bound, which holds for any independent values within a range."
    )
    betting: str = ""
    mixture: str = ""
    fallbacks: str = "A value that `if_missing` fed counts in the estimate, and as missing for the extremes."
    kinds_of_world: str = "A comparison between kinds of world has Satterthwaite's degrees of freedom."
    reversed: str = "it passes the same test in the other direction"
    simulated: str = "Simulated agents are pooled only in a panel that has no real model."
    uneven_endpoints: str = "Endpoints with unequal numbers of worlds are weighed {how}."
    endpoints_differ: str = (
        "For each contrast with a verdict, a repeated-measures F test over the worlds, with Greenhouse "
        "and Geisser’s degrees of freedom, asks whether the pooled endpoints differ. It gives no verdict."
    )
    outside_extremes: str = "An estimate that lies outside those extremes is flagged."
    resent: str = (
        "Calls that were sent more than once are counted by cell. Each verdict is also given with those "
        "calls set to missing, and with the extremes of that; a claim that is lost there is fragile too. "
        "Calls that were only turned away, as by a rate limit, stay if that hit all cells alike."
    )


def describe_plan(plan: Plan) -> dict[str, str]:
    return {
        "Question": plan.question,
        "Hypotheses": _hypotheses(plan),
        "Estimation": _estimation(plan),
        **({"Validation": _validation(plan, plan.validate)} if plan.validate else {}),
        "Decision rules": _decision_rules(plan),
        "Missing data": _missing_data(plan),
        "Robustness": _robustness(plan),
    }


def _validation(plan: Plan, validate: terms.Validation) -> str:
    chosen = "the labelled calls are taken to have been chosen at random"
    if validate.per_cell:
        chosen = f"the {validate.per_cell:,} calls with the lowest hash of the seal and their id are labelled"
    sheets = ""
    if validate.per_cell and validate.first_sheets_count:
        whose = f"of each of {', '.join(validate.labellers)}" if validate.labellers else "that is taken in"
        sheets = f" The first sheet {whose} counts, and no other."
    return (
        f"The measure {validate.measure} comes from a judge, and is checked against labels. In each cell and "
        f"endpoint, {chosen}. "
        "A labelled call counts as the judge's value plus the label's difference from it, over the "
        "chance of being chosen (prediction-powered inference). That corrected estimate is the result, with "
        f"the number of labels in the term for rare events. Skipped labels count as missing.{sheets}"
    )


def verdict_key(plan: Plan) -> dict[str, str]:
    """The meaning of each verdict that this plan can give, by the rules of its estimator and `inference`."""
    judged = [contrast for contrast in plan.contrasts.values() if contrast.is_judged]
    tests = [test for test in (ABOVE, BELOW, TWO_SIDED) if any(c.test == test for c in judged)]
    nulls = {contrast.null for contrast in judged}
    null, key = min(nulls) if len(nulls) == 1 else "its value of no effect", {}
    by, limits = {
        terms.GENERAL: ("the general test", "the general interval stays"),
        terms.T_AND_BETTING: ("both the t test and the bet", "both the interval and the bet stay"),
    }.get(plan.inference, ("its test", "the interval stays"))
    holm = ", after any adjustment for several tests"
    side = f"{terms.SOUGHT[tests[0]]} {null}" if len(tests) == 1 else f"on the side of {null} that is tested"
    is_directed = bool({ABOVE, BELOW} & set(tests))
    if tests:
        key["effect"] = f"it is shown to be {side} by {by}{holm}"
    if any(c.margin is not None and c.test != EQUIVALENCE for c in judged):
        key |= {"bounded": f"{limits} short of the margin, which is no proof of no effect", "small": "both"}
    if plan.estimator.wording.reversed and is_directed:
        key["reversed"] = plan.estimator.wording.reversed
    if any(contrast.test == EQUIVALENCE for contrast in judged):
        key["equivalent"] = f"it is shown to be within the margin on both sides of {null} by {by}{holm}"
        key["different"] = "it is shown to be beyond that margin"
    if tests and plan.estimator.wording.general and plan.inference != terms.CLUSTERED:
        key["effect_here"] = f"none of those holds, but it is shown to be {side} in the sample that was run"
        if is_directed:
            key["reversed_here"] = "the same holds in the other direction"
    if plan.validate:
        key["waiting"] = "the labels that are to correct the judge are not in yet"
    return key | {"inconclusive": "none of these is shown, wherever the interval lies"}


def fragile_meaning(plan: Plan, has_calls: bool = True) -> str:
    causes = ["the missing answers"]
    if plan.validate:
        causes.append("the skipped labels")
    if has_calls and plan.estimator.wording.resent:
        causes.append("the first replies of calls that were sent again")
    comma = "," if len(causes) > 1 else ""
    return f"A verdict is fragile if {', or '.join(causes)}{comma} could overturn it."


def _hypotheses(plan: Plan) -> str:
    sentences = []
    for number, contrast in enumerate(plan.of_tier("confirmatory"), 1):
        claim = contrast.hypothesis or f"{contrast.title} is {contrast.sought}."
        sentences.append(f"H{number} ({contrast.name}): {claim} It is {definition(contrast)}.")
        if contrast.hypothesis and (contrast.test != ABOVE or contrast.against):
            sentences.append(f"The test is whether it is {contrast.sought}.")
        for beside in plan.with_beside(contrast)[1:]:
            sentences.append(f"The claim also needs {beside.name} to be {beside.sought}.")
            sentences.append(f"That is {definition(beside)}.")
    secondary = [_secondary(contrast) for contrast in plan.of_tier("secondary")]
    if secondary:
        sentences.append(f"Secondary contrasts: {', '.join(secondary)}.")
    sentences += [
        f"{contrast.name} is also judged at each level of {factor}, to see whether its verdict holds in all."
        for contrast in plan.contrasts.values()
        for factor in contrast.holds_in_each
    ]
    if adjustment := endpoint_adjustment(plan):
        which = "each endpoint" if plan.holm_within_endpoints else "each pooled endpoint"
        sentences.append(
            f"Each confirmatory contrast is also tested on {which}, as a secondary result, with "
            f"{adjustment}. Other contrasts for single endpoints are exploratory."
        )
    else:
        sentences.append("Contrasts for single endpoints are exploratory.")
    return " ".join(sentences)


def _secondary(contrast: Contrast) -> str:
    details = [f"the slope on {contrast.slope}"] if contrast.slope else []
    if contrast.test != ABOVE:
        details.append(contrast.test)
    if contrast.against:
        details.append(f"against {contrast.null}")
    if contrast.family:
        details.append(f"with Holm's adjustment among {contrast.family}")
    return f"{contrast.name} ({', '.join(details)})" if details else contrast.name


def endpoint_adjustment(plan: Plan) -> str | None:
    families = {
        "across the endpoints": plan.holm_across_endpoints,
        "over each endpoint's confirmatory contrasts": plan.holm_within_endpoints,
    }
    used = [words for words, is_used in families.items() if is_used]
    return f"Holm's adjustment {', and '.join(used)}" if used else None


def _estimation(plan: Plan) -> str:
    units = " or ".join(dict.fromkeys(measure.unit for measure in plan.measures))
    wording = plan.estimator.wording
    sentences = [wording.estimate.format(units=units)]
    if any(measure.samples > 1 for measure in plan.measures):
        sentences.append("Several answers in one cell of a set are averaged first, and count as one.")
    sentences += _rounds_draws_and_conditions(plan)
    if plan.inference == terms.T_AND_BETTING:
        sentences.append(
            f"The sets of a world are averaged, and {plan.confidence} intervals are Student's t over the "
            "worlds. Where all n worlds give the same value, the interval reaches toward each end of the "
            f"contrast's range by the share 1 − {plan.alpha / 2:g}^(1/n)."
        )
    elif plan.inference == terms.BETTING:
        sentences.append(wording.betting)
    else:
        sentences.append(
            f"Errors are clustered by world, and {plan.confidence} intervals use t on worlds − 1 degrees of "
            "freedom."
        )
        if ranged := [measure for measure in plan.measures if measure.has_range]:
            sentences.append(wording.rare)
            if len(ranged) < len(plan.measures):
                sentences.append("A measure without a finite range gets no such term.")
        sentences.append(wording.skew)
    sentences.append(wording.general)
    if wording.general and not all(measure.has_range for measure in plan.measures):
        sentences.append("An open end is taken at twice the distance of the furthest world from the mean.")
    if plan.inference != terms.BETTING and any(c.across or len(c.parts) > 1 for c in plan.contrasts.values()):
        sentences.append(wording.kinds_of_world)
    if any(plan.clusters(measure.table) for measure in plan.measures):
        sentences.append("Worlds with the same prompts, or the same value of `worlds.cluster`, count as one.")
    sentences += ["Endpoints are a fixed panel, so results speak of that panel only.", wording.simulated]
    if not plan.weighs_worlds_equally:
        how = "equally" if plan.weigh_endpoints == "equally" else "by those numbers"
        sentences.append(wording.uneven_endpoints.format(how=how))
    if plan.estimator.weighs_endpoints_equally(plan):
        sentences.append(
            "So is one that keeps under nine tenths of the best one's share of its sets, as by being "
            "withdrawn. With fewer than two worlds it is left out."
        )
    if any(contrast.relation for contrast in plan.contrasts.values()):
        sentences.append(
            "A ratio of two contrasts has Fieller's interval, and a slope is that of least squares."
        )
    return " ".join(filter(None, sentences))


def _rounds_draws_and_conditions(plan: Plan) -> Iterator[str]:
    contrasts = plan.contrasts.values()
    if any(measure.has_rounds for measure in plan.measures):
        yield "A world's rounds are cells of one set, and never count as more worlds."
    named = ((c, name) for c in contrasts for name in (*c.signed_parts[0].worlds, *c.splits))
    if draws := dict.fromkeys(name for contrast, name in named if name in contrast.measure.drawn):
        yield f"A mean at one level of {' or '.join(draws)} is over the rows that have that level."
        if plan.weighs_worlds_equally:
            yield "For a bet on several levels, worlds are joined in their order until each has come up."
    for measure in plan.measures:
        if measure.condition:
            yield f"The measure {measure.name} applies only {measure.condition.text}."
            yield from filter(None, [selection_note(measure)])
    if any(measure.condition for measure in plan.measures):
        yield (
            "Other rows are not missing. A mean or a slope is taken over the cells of a set that apply, and "
            "a set that lacks one side of a contrast is left out."
        )


def _decision_rules(plan: Plan) -> str:
    judged = [contrast for contrast in plan.contrasts.values() if contrast.is_judged]
    tests, half = {contrast.test for contrast in judged}, f"{plan.alpha / 2:g}"
    levels = {
        f"one-sided at {half}": bool(tests & {ABOVE, BELOW}),
        f"two-sided at {plan.alpha:g}": TWO_SIDED in tests,
        f"for equivalence two one-sided ones at {half} each": EQUIVALENCE in tests,
    }
    elsewhere = "" if endpoint_adjustment(plan) or any(c.family for c in judged) else " and none elsewhere"
    sentences = []
    if judged:
        verdicts = "; ".join(f"{word} if {meaning}" for word, meaning in verdict_key(plan).items())
        sentences += [
            f"Tests are {', or '.join(words for words, is_used in levels.items() if is_used)}, with Holm's "
            f"adjustment over the pooled confirmatory contrasts{elsewhere}.",
            f"A contrast's verdict is: {verdicts}.",
        ]
    margins = [f"{plan.margin:g}"] if plan.margin is not None else []
    margins += [f"{c.margin:g} for {c.name}" for c in judged if c.margin != plan.margin]
    if margins:
        sizes = "; ".join(margins)
        sentences.append(f"The margin ({sizes}) is the size below which a contrast counts as small.")
    if any(contrast.against and contrast.margin is not None for contrast in judged):
        sentences.append("A margin counts from the value that a contrast is tested against.")
    if plan.inference == terms.T_AND_BETTING:
        sentences.append(
            "Each t test must be joined by a betting test (Waudby-Smith and Ramdas), which stakes 0.75 of "
            f"the most that it can on each world. An effect needs a betting p under {plan.alpha:g}, with the "
            f"same adjustment, and a bound needs one of at most {half} against the margin."
        )
    if plan.inference == terms.GENERAL:
        sentences.append(
            "The general test is that of Gaffke's bound. Rules and checks rest on that bound too."
        )
    for rule in plan.rules:
        overall = (
            "if the pooled contrasts do so"
            if rule.on_pooled
            else "only if it passes on every pooled endpoint"
        )
        sentences.append(
            f"{rule.title} passes on an endpoint if {rule_conditions(rule)}, and overall {overall}."
        )
    sentences += [
        f"An endpoint fails the {check.name} check unless the upper limit of “{check.title}” is under "
        f"{check.limit:g}; it is then flagged, and stays in the pooled result."
        for check in plan.of_tier("check")
        if check.limit is not None
    ]
    return " ".join(sentences)


def rule_conditions(rule: Rule) -> str:
    conditions = {
        "the upper limits of {} are all under the margin": rule.bounded,
        "the intervals of {} lie below zero": rule.below_zero,
        "the intervals of {} lie above zero": rule.above_zero,
    }
    return " and ".join(words.format(", ".join(names)) for words, names in conditions.items() if names)


def _missing_data(plan: Plan) -> str:
    sentences = ["A set that lacks one of a contrast's cells is left out of that contrast."]
    parts = [part for contrast in plan.contrasts.values() for part in contrast.parts]
    if any(len(set(part.terms)) < len(part.terms) for part in parts):
        sentences.append(
            "But where the contrast takes the mean of several cells, the set stays if one of them is "
            "answered. Each of the others then counts as the set's level plus the cell's, both by least "
            "squares."
        )
    if any(part.along for part in parts):
        sentences.append("A slope does the same, and needs answers at two levels.")
    sentences.append(
        "Missing answers, those of a withdrawn endpoint included, are counted by cause and cell. Each "
        "contrast with a verdict is fitted again with all of them set the least and the most favourable way, "
        "and a verdict that loses a claim at either extreme is marked fragile."
    )
    if not all(measure.has_range for measure in plan.measures):
        sentences.append("Where a range has no end, the furthest value seen stands in for it.")
    wording = plan.estimator.wording
    sentences += [wording.fallbacks, wording.outside_extremes, wording.resent]
    return " ".join(filter(None, sentences))


def _robustness(plan: Plan) -> str:
    ways = ["without the endpoints that failed a check", "without withdrawn endpoints"]
    if plan.robustness["leave_one_out"]:
        ways.append("without each endpoint in turn")
    mixture = plan.estimator.wording.mixture
    if mixture and plan.inference != terms.BETTING and any(c.measure.has_range for c in plan.headline):
        ways.append(mixture)
    if resamples := plan.robustness["bootstrap"]:
        ways.append(f"with a percentile interval from {resamples:,} bootstrap resamples of worlds")
    if plan.robustness["gee"]:
        ways.append("as a logistic GEE clustered by world, where every cell has enough events")
    return (
        f"The pooled confirmatory contrasts, and those beside them, are also given {'; '.join(ways)}. "
        "These are for comparison: by this plan, a verdict comes from the main analysis alone."
    )


# One contrast in words.


def listed(levels: Sequence[str]) -> str:
    """The levels between commas. A run of whole numbers is given by its ends."""
    if len(levels) > 3 and levels[0].isdecimal():
        first = int(levels[0])
        if list(levels) == [str(number) for number in range(first, first + len(levels))]:
            return f"{levels[0]} to {levels[-1]}"
    return ", ".join(levels)


def _where(levels: Mapping[str, Sequence[str]]) -> str:
    named = [f"{factor} is {'any of ' if len(at) > 1 else ''}{listed(at)}" for factor, at in levels.items()]
    return f" where {' and '.join(named)}" if named else ""


def compared(contrast: Contrast, name_of: Callable[[str], str] = str, joint: str = " less ") -> str:
    """The endpoints that a contrast compares, such as "a less b". Empty if it compares none."""
    weights = (contrast.between or {}).items()
    sides = ([name_of(endpoint) for endpoint, weight in weights if sign * weight > 0] for sign in (1, -1))
    return joint.join(s[0] if len(s) == 1 else f"the mean of {' and '.join(s)}" for s in sides if s)


def formula(contrast: Contrast) -> str:
    """The contrast's sum, written out with p(cell) for each mean."""
    summands = []
    for part in contrast.parts:
        among = "".join(f", {column} {value}" for column, value in part.worlds.items())
        for cell, weight in part.weights.items():
            if weight:
                size = "" if abs(weight) == 1 else f"{abs(weight):.3g} "
                summands.append(f"{'+' if weight > 0 else '−'} {size}p({spelled(cell)}{among})")
    text = " ".join(summands).removeprefix("+ ")
    if contrast.slope:
        text = f"the least-squares change for one unit of {contrast.slope}: {text}"
    return text + _further_comparisons(contrast)


def definition(contrast: Contrast) -> str:
    """A contrast in words that follow "It is". A mean or a slope over many cells is named once."""
    label, means = f"the mean of “{contrast.measure.label}”", _means(contrast)
    if not means:
        return f"{formula(contrast)}, with p({spelled(contrast.measure.factors)}) {label}"
    if contrast.parts[0].along:
        label = f"the least-squares change in {label} for one unit of {contrast.slope}"
    shared = {f: at for f, at in means[0][1].items() if all(levels[f] == at for _, levels in means)}
    phrases: list[str] = []
    for weight, levels in means:
        size = "" if math.isclose(abs(weight), 1) else f"{abs(weight):.3g} times "
        where = _where({factor: at for factor, at in levels.items() if factor not in shared})
        phrases.append(f"{'plus' if weight > 0 else 'minus'} {size}{'that' if phrases else label}{where}")
    text = ", ".join(phrases).removeprefix("plus ")
    if fixed := _where({factor: at for factor, at in shared.items() if len(at) == 1}):
        text += f", all{fixed}" if len(means) > 1 else fixed
    if over := [f"{factor} {listed(at)}" for factor, at in shared.items() if len(at) > 1]:
        text += f", taken over {' and '.join(over)}"
    return text + _further_comparisons(contrast)


def _means(contrast: Contrast) -> list[tuple[float, dict[str, list[str]]]]:
    """Each term's weight and levels. Empty unless each holds every combination of its levels."""
    means = []
    for part in contrast.parts:
        along = dict(zip(part.weights, part.along, strict=False))
        for cells in part.by_term:
            columns = zip(contrast.measure.factors, zip(*cells, strict=True), strict=True)
            levels = {factor: list(dict.fromkeys(column)) for factor, column in columns}
            if math.prod(map(len, levels.values())) != len(cells):
                return []
            weight = math.fsum(part.weights[cell] * along.get(cell, 1) for cell in cells)
            means.append((weight, levels | {column: [at] for column, at in part.worlds.items()}))
    return means


def _further_comparisons(contrast: Contrast) -> str:
    text = ""
    if across := contrast.across:
        text += f", where {across.column} is {across.plus}, less the same where it is {across.minus}"
    if contrast.between:
        text += f", on {compared(contrast, joint=', less the same on ')} in the same worlds"
    return text
