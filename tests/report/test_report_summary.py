import random
import re
from dataclasses import replace
from functools import cache

import pytest
from analysed import ROOT, play
from declared import Declared, plan_text

from luckproof.errors import InputError
from luckproof.pipeline.verifying.record import verified
from luckproof.records.tally import Tally
from luckproof.report.facts import Amendment
from luckproof.report.findings import Findings
from luckproof.report.hypotheses import answers
from luckproof.report.numbers import interval, signed
from luckproof.report.paper import latex, markdown
from luckproof.report.result_tables import rule_table
from luckproof.report.rule_text import rule_results
from luckproof.report.sizes import Scale, outcome
from luckproof.report.summary import summary_lines


@pytest.fixture(scope="module")
def study():
    return play({"model": {"error": 0}}, worlds=64, as_real=["model"])


@cache
def of_80_worlds():
    """Enough to bound a contrast of four cells."""
    return play({"model": {}}, worlds=80, as_real=["model"])


@cache
def with_a_remedy():
    return play({"a": {"error": 0}}, worlds=200, remedies=["change-nothing"])


def said(played, **facts):
    return "\n".join(summary_lines(replace(played.found, facts=replace(played.facts, **facts))))


@pytest.mark.parametrize(
    ("errs_in", "claim"),
    [
        ({"failure/own"}, "Lessons carry bad luck."),
        (set(), "Any bad luck that lessons carry is under the margin."),
        # Lessons from a success merely help: an interaction, and no harm.
        (
            {"failure/own", "failure/irrelevant", "success/irrelevant"},
            "The outcome changes what a lesson does, but no harm after bad luck is shown.",
        ),
        # Every lesson misleads: harm, and no interaction.
        (
            {"failure/own", "success/own"},
            "Any bad luck that lessons carry is under the margin. "
            "The lesson after bad luck did raise the rate of the worse tool.",
        ),
    ],
)
def test_carrying_bad_luck_needs_the_interaction_and_harm(errs_in, claim):
    study = of_80_worlds()
    rows = [
        {**r, "worse": int(f"{r['outcome']}/{r['memory']}" in errs_in)} for r in study.tables["decisions"]
    ]
    played = replace(study, tables={**study.tables, "decisions": rows})
    assert answers(played.found)[0].quoted == f"In the authors' words: “{claim[:-1]}”."


@pytest.mark.parametrize(
    ("left", "words"),
    [(1, "It is not shown to have removed any harm."), (0, "It removed 1 to 8 points of that.")],
)
def test_a_remedy_is_shown_with_the_harm_without_it_and_what_it_removed(left, words):
    played = replace(with_a_remedy(), tables=dict(with_a_remedy().tables))

    def errs(row):
        is_hit = (row["decision"], row["outcome"], row["memory"]) == ("good", "failure", "own") and row[
            "world"
        ] < 8
        return int(is_hit and (row["instruction"] == "standard" or left))

    played.tables["decisions"] = [{**row, "worse": errs(row)} for row in played.tables["decisions"]]
    (rule,) = rule_results(played.found)
    assert rule.claim == "Simulated: “The remedy change-nothing” meets the plan's rule."
    assert f"Without it, “Harm after bad luck” is higher, by 1 to 8 points. {words}" in rule.evidence
    assert "A remedy is a change that is meant to remove the harm: here, another instruction." in said(played)
    table = rule_table(Findings(played.plan, played.facts, played.results), played.plan.rules[0])
    assert table.header[-2:] == ["Harm without it", "Harm removed"]


def test_the_answer_is_said_with_both_rates_then_how_sure_it_is_and_who_can_vouch(study):
    def errs(row):
        limit = {"good/failure/own": 8, "good/failure/irrelevant": 1, "good/success/own": 2}
        return int(row["world"] < limit.get("{decision}/{outcome}/{memory}".format(**row), 0))

    rows = [{**row, "worse": errs(row)} for row in study.tables["decisions"]]
    text = said(replace(study, tables={**study.tables, "decisions": rows}), mode="confirmatory")
    in_order = [
        "Question: An agent picks",
        "“Bad luck”: not settled (anywhere from ",
        "After the better tool had failed by chance (good, failure, standard), the agent chose the worse "
        "tool 12.5% of the time with its own lesson (own), against 1.6% with an unrelated note (irrelevant). "
        "After the better tool had succeeded (good, success, standard), the figures were 3.1% and 0.0%.",
        "“Bad luck” is the first gap less the second.",
        "How sure: The best estimate is 8 points higher.",
        "1 model (lab/model) on 64 worlds. A world is one made-up task",
        "Who can vouch for it: This run is not timestamped",
    ]
    places = [text.index(words) for words in in_order]
    assert places == sorted(places) and "plain figures" not in text


def test_rates_that_missing_answers_set_apart_from_the_estimate_are_explained(study):
    def answer(row):
        return None if row["memory"] == "irrelevant" and row["world"] < 8 else int(row["world"] < 8)

    rows = [
        {**row, "worse": answer(row) if row["outcome"] == "failure" else 0}
        for row in study.tables["decisions"]
    ]
    first = answers(replace(study, tables={**study.tables, "decisions": rows}).found)[0]
    assert "12.5% of the time with its own lesson (own), against 0.0%" in first.rates
    assert "neither higher nor lower" in first.evidence and "differs from the plain figures" in first.evidence


@pytest.mark.parametrize(
    ("contrast", "more", "sentence"),
    [
        (
            "plus: [{anchor: high}], minus: [{anchor: low}]",
            "",
            "“y” averaged 6.500 where anchor is high, against 2.500 where anchor is low.",
        ),
        (
            "plus: [{anchor: high, told: true}], minus: [{anchor: low, told: true}]",
            "phrases: {measures: {y: 'it guessed {value} km'}, "
            "levels: {told: {true: if told}, anchor: {low: ''}}}",
            "If told (told: true), it guessed 7.000 km where anchor is high, against 3.000 (low).",
        ),
        (
            "plus: [{anchor: low}], across: {column: told, plus: true, minus: false}",
            "",
            "Where anchor is low, “y” averaged 3.000 where told is true, against 2.000 where told is false.",
        ),
        (
            "plus: [{anchor: high}], minus: [{anchor: low}], between: {plus: b, minus: a}",
            "",
            "On b, “y” averaged 8.500 where anchor is high, against 4.500 where anchor is low. "
            "On a, the figures were 4.500 and 0.500.",
        ),
        ("plus: [{anchor: low}]", "", "Where anchor is low, “y” averaged 2.500."),
    ],
)
def test_any_contrast_is_said_in_words(contrast, more, sentence):
    def answer(row):
        return 4 * (row["anchor"] == "high") + 4 * (row["endpoint"] == "b") + row["told"]

    text = plan_text(f"name: c, tier: confirmatory, {contrast}", more=more)
    (first,) = answers(Declared(text, answer, endpoints=("a", "b")).found)
    assert (
        first.rates.removesuffix(" “C” is the first gap less the second.") == sentence
        and "plain figures" not in first.evidence
    )


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        ("{measures: {y: it guessed}}", "say with {value}"),
        ("{levels: {ancor: {low: x}}}", "Did you mean `anchor`"),
        ("{levels: {anchor: {lo: x}}}", "`lo` is no anchor"),
    ],
)
def test_a_phrase_for_nothing_is_refused(phrases, message):
    with pytest.raises(InputError, match=re.escape(message)):
        assert Declared(plan_text("name: c, plus: [{anchor: low}]", more=f"phrases: {phrases}")).plan


def test_the_kind_of_run_is_said(study):
    assert "not timestamped" in said(study, mode="confirmatory")
    assert "timestamped" not in said(study, mode="confirmatory", timestamped=True)
    assert "This is a pilot" in said(study, mode="pilot")
    assert "imulated" not in said(study)


def test_changes_during_the_run_are_said(study):
    endpoint = replace(study.facts.endpoints[0], withdrawn=True, tally=Tally(served={"v1": 3, "v2": 1200}))
    text = said(
        study, endpoints=[endpoint], amendments=[Amendment(1, "2026", "retired", 1500, [], ["model"])]
    )
    assert "Amendment 1, made after 1,500 replies: retired" in text
    assert "model was withdrawn" in text and "v1 (3 replies), v2 (1,200 replies)" in text


def test_a_failed_model_and_its_controls_are_told_apart():
    text = said(play({"model": {"error": 1}, "control": {"carry": 1, "error": 0}}, as_real=["model"]))
    assert "model failed the competence check" in text and "say little about the question" in text
    assert "On the simulated control control, “Bad luck” is higher, by " in text
    assert "Lessons carry bad luck" not in text


def test_endpoints_that_fail_for_one_cause_share_a_line():
    text = said(play({name: {"error": 0} for name in "abcd"}, worlds=4, as_real="abcd"))
    assert text.count("competence check") == 1 and "failed the" not in text
    assert "a, b, c, d had too few worlds to pass the competence check" in text


def test_every_headline_of_a_rehearsal_is_labelled():
    played = play({"agent": {"carry": 1}}, worlds=8)
    assert answers(played.found)[0].claim.startswith("Simulated: “Bad luck”: higher, by ")


@pytest.mark.parametrize(
    ("test", "verdict", "low", "high", "words"),
    [
        ("above", "effect", 0.092, 0.128, "higher, by 9.2 to 12.8 points, as predicted"),
        ("below", "effect", -0.2, -0.11, "lower, by 11 to 20 points, as predicted"),
        ("two-sided", "effect", -0.2, -0.11, "lower, by 11 to 20 points"),
        ("above", "small", 0.0004, 0.0996, "higher, by 0.04 to 9.96 points, which the plan counts as small"),
        ("above", "bounded", -0.3, 0.04, "less than 10 points higher, if at all"),
        ("below", "bounded", -0.04, 0.3, "less than 10 points lower, if at all"),
        ("above", "reversed", -0.382, -0.001, "lower, by 0.1 to 38 points, where the plan predicted higher"),
        ("equivalence", "equivalent", -0.03, 0.04, "about the same, within 10 points either way"),
        (
            "equivalence",
            "different",
            0.2,
            0.3,
            "higher, by 20 to 30 points, where the plan predicted a difference under 10 points",
        ),
        ("above", "inconclusive", 0.046, 0.159, "not settled, though it looks higher, by 5 to 16 points"),
        (
            "above",
            "inconclusive",
            -0.01,
            0.2,
            "not settled (anywhere from 1 point lower to 20 points higher)",
        ),
    ],
)
def test_each_verdict_is_a_direction_and_a_size(study, test, verdict, low, high, words):
    row = {"verdict": verdict, "estimate": (low + high) / 2, "low": low, "high": high}
    assert outcome(replace(study.plan.contrasts["harm"], test=test), row) == words


def test_a_written_range_keeps_its_side_of_zero_and_of_the_margin():
    draw = random.Random(1)
    for _ in range(2000):
        low = draw.choice([0, 0.1]) + draw.choice([-1, 1]) * 10 ** draw.uniform(-6, 0)
        high = low + 10 ** draw.uniform(-4, 0)
        text = Scale(True, 0.1).span({"estimate": low, "low": low, "high": high})
        written = sorted(float(number) / 100 for number in re.findall(r"[\d.]+", text))
        assert ("lower" in text, "higher" in text) == (low < 0, high > 0)
        for size, exact in zip(written, sorted(map(abs, (low, high))), strict=True):
            assert size > 0 and (size < 0.1) == (exact < 0.1) and abs(size - exact) <= (high - low) / 8


def test_the_shipped_example_says_one_plain_thing_about_each_result():
    with verified(ROOT / "examples/small-model-luck.zip") as record:
        text = "\n".join(summary_lines(record.findings))
    assert "“Bad luck”: lower, by 0.1 to 38 points, where the plan predicted higher." in text
    assert "The prediction was: “After a good decision" in text
    without_expressions = re.sub("`.*?`", "", text)
    assert not re.search(r"reversed|inconclusive|margin|\bp [\d]|\w_\w", without_expressions)


def test_a_limit_just_above_zero_does_not_read_as_zero():
    assert (signed(0.0003), signed(0), signed(-0.1124)) == ("+0.0003", "0.000", "-0.112")
    assert interval({"estimate": 0.5, "low": None, "high": None, "n": 1}) == "+0.500 (no interval)"


def test_text_stays_text_in_latex_and_markdown():
    assert latex("\\input{x} 5% a_b\n-0.1 gpt-4") == r"\textbackslash{}input\{x\} 5\% a\_b $-$0.1 gpt-4"
    assert markdown("![x](http://h) <b>\n| *") == r"![x]\(http://h) \<b\> \| \*"
