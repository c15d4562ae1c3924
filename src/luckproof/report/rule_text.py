"""A plan's rules in everyday words. A rule asks several contrasts to show something together."""

from typing import NamedTuple

from luckproof.analysis import results as words
from luckproof.analysis.plan.terms import GENERAL, Plan, Rule
from luckproof.analysis.results import Results
from luckproof.protocol.protocols import POOLED
from luckproof.report.findings import Findings
from luckproof.report.numbers import counted, joined
from luckproof.report.sizes import Scale, in_general, rule_told, title_of


class RuleResult(NamedTuple):
    claim: str
    evidence: str


def rule_results(found: Findings) -> list[RuleResult]:
    return [_result(found, rule) for rule in found.plan.rules]


def about_remedies(plan: Plan) -> str:
    remedies, factors = [rule for rule in plan.rules if rule.without], []
    for rule in remedies:  # Each is named after a level of the factor that it changes: `remedy:neutral`.
        levels = plan.contrasts[rule.needs[0]].measure.levels
        factors += [factor for factor, values in levels.items() if rule.name.partition(":")[2] in values]
    here = f": here, another {' or '.join(dict.fromkeys(factors)).replace('_', ' ')}" if factors else ""
    return f"A remedy is a change that is meant to remove the harm{here}." if remedies else ""


def remedy_sentence(plan: Plan, rule: Rule, results: Results, endpoint: str) -> str:
    """Sentences on the harm without a remedy and the harm removed: it also passes where there was none."""
    sentences = []
    if rule.without:
        sentences.append(f"Without it, {_span(plan, results, rule.without, endpoint)}.")
    if rule.removed:
        removed, scale = results.row(rule.removed, endpoint), Scale.of(plan.contrasts[rule.removed])
        if removed["low"] is not None and removed["low"] > 0:
            sentences.append(f"It removed {scale.between(removed)} of that.")
        else:
            sentences.append("It is not shown to have removed any harm.")
    return " ".join(sentences)


def _result(found: Findings, rule: Rule) -> RuleResult:
    plan, results = found.plan, found.results
    row = results.row(rule.name, POOLED)
    is_met = row["verdict"] == words.PASS
    by_range = [results.row(name, POOLED) for name in (*rule.below_zero, *rule.above_zero)]
    is_lenient = is_met and any(
        part["verdict"] in (words.INCONCLUSIVE, *words.ONLY_HERE) for part in by_range
    )
    on_each = f", on every {found.facts.member}" if len(found.facts.pool) > 1 and not rule.on_pooled else ""
    evidence = joined(
        f"The rule asks that {_asks(plan, rule)}{on_each}.",
        *(f"{_span(plan, results, name, POOLED)}{_in_general(found, rule, name)}." for name in rule.needs),
        "The rule goes by these ranges alone, which is less than a hypothesis needs." if is_lenient else "",
        remedy_sentence(plan, rule, results, POOLED),
        _by_endpoint(found, rule),
    )
    label = "Simulated: " if row["simulated"] else ""
    harm = results.row(rule.without, POOLED)["verdict"] if rule.without and is_met else None
    doubt = ""
    if harm and harm not in words.CONFIRMED:
        shown = f"shown only in these {found.unit}s" if harm == words.EFFECT_HERE else "not shown"
        doubt = f", but the harm that it is to remove is {shown}"
    return RuleResult(f"{label}{rule_told(rule, row)}{doubt}.", evidence)


def _span(plan: Plan, results: Results, name: str, endpoint: str) -> str:
    contrast, row = plan.contrasts[name], results.row(name, endpoint)
    return f"{title_of(contrast)} is {Scale.of(contrast).span(row)}"


def _in_general(found: Findings, rule: Rule, name: str) -> str:
    """Words for the general interval, where a bound was missed. Without them, a miss can read as met."""
    general = in_general(found.pooled(name))
    is_missed = name in rule.bounded and found.pooled(name)["verdict"] not in words.UNDER_MARGIN
    if not (is_missed and found.plan.inference == GENERAL and general):
        return ""
    return f", and for other {found.unit}s {Scale.of(found.plan.contrasts[name]).span(general)}"


def _asks(plan: Plan, rule: Rule) -> str:
    wanted = {name: f"stay under {Scale.of(plan.contrasts[name]).small}" for name in rule.bounded}
    for names, how in ((rule.below_zero, "come out lower"), (rule.above_zero, "come out higher")):
        wanted |= {name: f"{wanted[name]} and {how}" if name in wanted else how for name in names}
    if len(kinds := set(wanted.values())) == 1:
        return f"{'this' if len(wanted) == 1 else 'each of these'} {kinds.pop()}"
    return ", and ".join(f"{title_of(plan.contrasts[name])} {how}" for name, how in wanted.items())


def _by_endpoint(found: Findings, rule: Rule) -> str:
    plan, results, pool = found.plan, found.results, [endpoint.id for endpoint in found.facts.pool]
    if len(pool) == 1:
        return ""
    passed = {endpoint for endpoint in pool if results.row(rule.name, endpoint)["verdict"] == words.PASS}
    sentence = f"Taken one at a time, {len(passed)} of the {counted(len(pool), found.facts.member)} met it"
    if rule.among:
        claim = plan.contrasts[rule.among]
        needed = [part.name for part in plan.with_beside(claim) if not part.between]
        if among := {
            e for e in pool if all(results.row(name, e)["verdict"] in words.CONFIRMED for name in needed)
        }:
            sentence += f", and {len(passed & among)} of the {len(among)} that show {title_of(claim)}"
    return f"{sentence}."
