"""The full account, which the page has under its first screen, and which `verify` prints.

It says what was found and how sure that is (hypotheses.py, in the words of sizes.py), what undermines it
(cautions.py), and who can vouch for it (flow.py). Verdicts' names and p-values stay in the tables.
"""

from collections.abc import Iterator, Sequence

from luckproof.analysis.results import PASS
from luckproof.report.cautions import check_figure, doubts, kind_of_run, unproved_date
from luckproof.report.changes import amended_figures
from luckproof.report.findings import Findings
from luckproof.report.flow import destinations, unusable_sentence
from luckproof.report.hypotheses import answers, scope
from luckproof.report.numbers import interval, joined, paragraphs
from luckproof.report.other_runs import other_runs_sentence
from luckproof.report.rule_text import about_remedies, rule_results
from luckproof.report.sizes import title_of, told


class Account:
    """The full account of a run's results, with its parts in the order in which they are told."""

    def __init__(self, found: Findings) -> None:
        plan, facts = found.plan, found.facts
        # That it is simulated or unregistered, which a reader must know before any result.
        self.kind_of_run = [*kind_of_run(facts), *(facts.imported.account if facts.imported else ())]
        self.answers = answers(found)
        self.beside_answers = [*([] if self.answers else without_hypothesis(found)), *amended_figures(facts)]
        # The main figures as the tables write them, which `verify` looks for on every page.
        names = [contrast.name for contrast in plan.of_tier("confirmatory")]
        self.pooled = [f"{name} {interval(found.pooled(name), found.is_rate(name))}" for name in names]
        self.scope = scope(found)
        self.doubts = doubts(found)
        self.checked = joined(*_passed_checks(found), "" if facts.imported else unusable_sentence(facts))
        dated = unproved_date(facts) or [facts.registration]
        self.vouching = joined(*dated, *destinations(facts), other_runs_sentence(facts.other_runs))
        self.about_rules = about_remedies(plan)
        self.rules = rule_results(found)
        self.controls = _controls(found)
        in_points = any(contrast.measure.is_rate for contrast in plan.headline)
        self.key = joined(
            f"A range is a {plan.confidence} interval: the values that fit the data.",
            "Points are percentage points." if in_points else "",
            "The title, the question, quoted words and the phrases around figures are the authors'.",
            "Findings and figures are computed.",
        )


def summary_lines(
    found: Findings, with_vouching: bool = True, verdicts: Sequence[list[str]] = ()
) -> list[str]:
    """The account for the terminal, with an empty line between parts. `verify` adds who can vouch.

    An audit's `verdicts` take the place of the answers: its user predicted nothing and wrote no plan.
    """
    account = Account(found)
    said = [
        [a.claim, a.rates, a.quoted, a.evidence and f"How sure: {a.evidence}", a.exact]
        for a in account.answers
    ]
    parts = [
        account.kind_of_run,
        [f"Question: {found.plan.question}"],
        *(verdicts or said),
        [*account.beside_answers, account.scope],
        [*(f"Caution: {line}" for line in account.doubts), account.checked],
        [f"Who can vouch for it: {account.vouching}"] if with_vouching else [],
        [account.about_rules, *(f"{rule.claim} {rule.evidence}" for rule in account.rules)],
        account.controls,
        [] if verdicts else [account.key],
    ]
    return paragraphs(parts)


def without_hypothesis(found: Findings) -> list[str]:
    """Why nothing is tested, and then the plan's means."""
    why = "The plan names no main hypothesis. Its estimates are in the tables."
    has_conditions = any(len(measure.cells) > 1 or measure.dealt for measure in found.plan.measures)
    if not has_conditions and len(found.facts.pool) == 1:
        why = "There is only one condition, so nothing is compared."
    means = [contrast for contrast in found.plan.of_tier("descriptive") if contrast.is_level]
    return [why, *(f"{title_of(c)}: {interval(found.pooled(c.name), c.measure.is_rate)}." for c in means)]


def _controls(found: Findings) -> list[str]:
    """A line for each simulated agent beside real models, since those controls are not pooled."""
    return [
        f"On the simulated control {e.name}, {told(contrast, found.results.row(contrast.name, e.id))}."
        for contrast in found.plan.of_tier("confirmatory")[:1]
        for e in found.facts.endpoints
        if e not in found.facts.pool and not contrast.between
    ]


def _passed_checks(found: Findings) -> Iterator[str]:
    """A sentence for each check that every pooled endpoint passed. Failures are among the cautions."""
    pool = found.facts.pool
    who = pool[0].label if len(pool) == 1 else f"Every {found.facts.member}"
    for check in found.plan.of_tier("check"):
        rows = [found.results.find(check.name, endpoint.id) for endpoint in pool]
        if check.limit is not None and all(row and row["verdict"] == PASS for row in rows):
            figure = check_figure(found, check, [found.pooled(check.name)])
            yield f"{who} passed the {check.name} check: {figure}."
