import subprocess
import sys

import pytest
from analysed import PLAN_TEXT, plan_from

from luckproof.analysis.plan.plan_text import describe_plan
from luckproof.errors import InputError

GF, GS = ("good", "failure", "standard"), ("good", "success", "standard")
BF, BS = ("bad", "failure", "standard"), ("bad", "success", "standard")


def test_the_shipped_contrasts_are_those_of_the_study():
    contrasts = plan_from(remedies=["note"]).contrasts
    own, control = "own", "irrelevant"
    assert contrasts["bad_luck"].weights == {
        (*GF, own): 1,
        (*GF, control): -1,
        (*GS, own): -1,
        (*GS, control): 1,
    }
    assert contrasts["lucky_success"].weights == {
        (*BS, own): 1,
        (*BS, control): -1,
        (*BF, own): -1,
        (*BF, control): 1,
    }
    assert contrasts["harm"].weights == {(*GF, own): 1, (*GF, control): -1}
    assert contrasts["harm:note"].weights == {("good", "failure", "note", own): 1, (*GF, control): -1}
    assert contrasts["competence"].weights == {(*run, control): 0.25 for run in (GF, GS, BF, BS)}
    assert sorted(contrasts["directive"].weights.values()) == [-0.5, -0.5, 0.5, 0.5]


def test_for_each_follows_the_protocol():
    assert plan_from().rules == ()
    assert "remedies" not in [figure["name"] for figure in plan_from().figures]
    assert len(plan_from().measures[0].cells) == 16
    plan = plan_from(remedies=["a", "b"])
    assert [rule.name for rule in plan.rules] == ["remedy:a", "remedy:b"]
    assert len(plan.measures[0].cells) == 22


def test_the_description_follows_the_file():
    text = PLAN_TEXT.replace("margin: 0.10", "margin: 0.07").replace("alpha: 0.05", "alpha: 0.01")
    words = describe_plan(plan_from(text))
    assert list(words) == [
        "Question",
        "Hypotheses",
        "Estimation",
        "Decision rules",
        "Missing data",
        "Robustness",
    ]
    assert "margin (0.07)" in words["Decision rules"] and "0.005" in words["Decision rules"]
    assert "99% intervals" in words["Estimation"]
    assert (
        "where memory is own, minus that where memory is irrelevant, all where decision is good"
        in words["Hypotheses"]
    )


HARM = "    plus: [{decision: good, outcome: failure, memory: own}]\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 2", r"format: 2 is not allowed"),
        ("margin: 0.10", "margn: 0.10", r"margn: unknown key. Did you mean `margin`"),
        ("margin: 0.10", "margin: 10", r"margin: 10 spans the whole range .* 0\.10"),
        ("margin: 0.10", "margin: 0,10", r"margin: .* with a point"),
        (HARM, HARM.replace("failure", "faliure"), r"contrasts\[2\].plus\[0\]: .* Did you mean `failure`"),
        (HARM, HARM.replace("memory", "memroy"), r"`memroy` is not a factor .* `memory`"),
        (HARM, HARM.replace("own", "opposite, instruction: a"), r"has no cell good/failure/a/opposite"),
        (HARM, HARM.replace("own", "irrelevant"), r"cancel out"),
        (HARM, HARM + "    limit: 0.2\n", r"only a check has a limit"),
        ("name: lucky_harm", "name: harm", r"`harm` is taken"),
        ("    for_each: remedy\n", "", r"holds a placeholder"),
        ("    for_each: remedy\n", "    for_each: remdy\n", r"Did you mean `remedy`"),
        ("beside: harm", "beside: position", r"beside: `position` is not a contrast with a verdict"),
        ("by: [disclosed, better_first]", "by: [disclose]", r"Did you mean `disclosed`"),
        ("table: decisions", "table: decision", r"Did you mean `decisions`"),
        ("column: worse", "column: tool", r"holds text"),
        ('bounded: ["harm:', 'bounded: ["hram:', r"rules\[0\].bounded"),
        ("endpoints: [bad_luck, harm]", "endpoints: [badluck]", r"Did you mean `bad_luck`"),
        ("    bad_luck: {estimate", "    badluck: {estimate", r"published.values.badluck"),
        ("raises: {decision: good", "raises: {decision: bad", r"power.raises: name one of the `plus`"),
        ("rate: 0.004", "rate: 0.95", r"more than 1"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    assert old in PLAN_TEXT
    with pytest.raises(InputError, match=message) as caught:
        plan_from(PLAN_TEXT.replace(old, new, 1), remedies=["a"])
    assert str(caught.value).startswith("analysis/luck.yaml")


@pytest.mark.end_to_end
def test_what_snakemake_loads_while_parsing_is_light():
    code = (
        "import sys, luckproof, luckproof.analysis.plan.loading, luckproof.report.summary;"
        "print({'numpy', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
