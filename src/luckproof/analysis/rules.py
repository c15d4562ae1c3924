"""The rows that pass or fail: a check against its limit, and a rule over several contrasts."""

from collections.abc import Callable, Mapping, Sequence

from luckproof.analysis import results as words
from luckproof.analysis.notes import Reason, because, joined
from luckproof.analysis.plan.terms import GENERAL, Contrast, Plan, Rule
from luckproof.analysis.results import Fit
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED

Rows = Mapping[str, Json]
"""One endpoint's rows, by contrast."""


def deciding_limits(plan: Plan) -> tuple[str, str]:
    """The columns of the interval on which a pass rests."""
    return ("general_low", "general_high") if plan.inference == GENERAL else ("low", "high")


def checked(plan: Plan, check: Contrast, found: Fit) -> Json:
    """A check's verdict on one endpoint, with a note where only the number of worlds made it fail."""
    if check.limit is None:
        return {}
    high = getattr(found, deciding_limits(plan)[1])
    if high is None or found.estimate is None:
        return {"verdict": words.FAIL}
    if high < check.limit:
        return {"verdict": words.PASS}
    if found.estimate >= check.limit:
        return {"verdict": words.FAIL}
    narrowest = plan.estimator.reach_without_events(plan, found)
    measure = check.measure
    is_hopeless = (
        measure.has_range and measure.least + narrowest * (measure.most - measure.least) >= check.limit
    )
    reason = Reason.CANNOT_PASS if is_hopeless else Reason.UNDER_LIMIT_UNSHOWN
    return {"verdict": words.FAIL, "note": because(reason, worlds=found.worlds)}


def rule_row(plan: Plan, rule: Rule, endpoint: str, rows: Rows, variants: Sequence[Json]) -> Json:
    low, high = deciding_limits(plan)
    conditions: dict[str, tuple[Sequence[str], Callable[[Json], bool]]] = {
        "under the margin": (rule.bounded, lambda row: row["verdict"] in words.UNDER_MARGIN),
        "below zero": (rule.below_zero, lambda row: row[high] is not None and row[high] < 0),
        "above zero": (rule.above_zero, lambda row: row[low] is not None and row[low] > 0),
    }
    failures, overturned = [], False
    for where, (names, is_met) in conditions.items():
        if unmet := [name for name in names if not is_met(rows[name])]:
            failures.append(because(Reason.RULE_UNMET, where=where, contrasts=", ".join(unmet)))
        others = (row for row in variants if row["endpoint"] == endpoint and row["contrast"] in names)
        overturned |= not all(map(is_met, others))
    met = Reason.ALL_MET if rule.below_zero or rule.above_zero else Reason.ALL_BOUNDED
    return {
        "contrast": rule.name,
        "endpoint": endpoint,
        "tier": "secondary",
        "n": min(rows[name]["n"] for name in rule.needs),
        "verdict": words.FAIL if failures else words.PASS,
        "fragile": not failures and overturned,
        "note": joined(*failures) or because(met),
    }


def overall_row(plan: Plan, rule: Rule, pooled: Rows, pool: Sequence[Rows], variants: Sequence[Json]) -> Json:
    """A rule's pooled row, with the number of endpoints on which it passes."""
    each = [rows[rule.name] for rows in pool]
    passed = sum(row["verdict"] == words.PASS for row in each)
    counts = {"passed": passed, "total": len(each), "noun": "endpoint" if len(each) == 1 else "endpoints"}
    note = because(Reason.PASSES_ON, **counts)
    if rule.among:
        needed = [c.name for c in plan.with_beside(plan.contrasts[rule.among]) if not c.between]
        among = [rows for rows in pool if all(rows[name]["verdict"] in words.CONFIRMED for name in needed)]
        count = sum(rows[rule.name]["verdict"] == words.PASS for rows in among)
        note = because(Reason.PASSES_AMONG, **counts, passed_among=count, among=len(among), claim=rule.among)
    if rule.on_pooled:
        row = rule_row(plan, rule, POOLED, pooled, variants)
        return row | {"note": joined(row["note"], note)}
    return {
        "contrast": rule.name,
        "endpoint": POOLED,
        "tier": "secondary",
        "n": sum(row["n"] for row in each),
        "verdict": words.PASS if passed == len(each) else words.FAIL,
        "fragile": passed == len(each) and any(row["fragile"] for row in each),
        "note": note,
    }
