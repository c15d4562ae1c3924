"""The first screen is short, hides no doubt, and draws what the estimates say."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest
from analysed import play

from luckproof.pipeline.verifying.record import verified
from luckproof.protocol.protocols import POOLED
from luckproof.records.tally import Tally
from luckproof.report.cases import NO_TRANSCRIPTS
from luckproof.report.cautions import weighty_doubts
from luckproof.report.facts import Amendment
from luckproof.report.first_screen import first_screen
from luckproof.report.page import report_files

REMEDIES = ["change-nothing", "decision-quality"]
LOOP = Path(__file__).parents[2] / "examples/small-loop.zip"


@pytest.fixture(scope="module")
def paper():
    """The paper's design: two hypotheses, a control and two remedies."""
    agents = {"a": {"carry": 0.5, "error": 0}, "b": {"carry": 0.3, "error": 0}, "control": {"error": 0.6}}
    played = play(agents, worlds=32, remedies=REMEDIES, as_real=["a", "b"])
    found = played.found
    facts = replace(found.facts, mode="confirmatory", timestamped=True)
    return replace(found, facts=facts, plan=replace(found.plan, browser=None)), played.tables


def changed(found, **facts):
    return replace(found, facts=replace(found.facts, **facts))


def page_of(found, tables):
    return report_files(found, tables, NO_TRANSCRIPTS, None, with_figures=False)["report.html"].decode()


def words_in(markup):
    return [
        word for word in html.unescape(re.sub(r"<[^>]*>", " ", markup)).split() if re.search("[a-zA-Z]", word)
    ]


TROUBLES = {
    "amendments": [Amendment(1, "2026-01-01", "A long reason. " * 40, 7, [], [], ["changes the margin"])],
    "stages": {"lessons": Tally(64, cut_off_used=64)},
    "timestamped": False,
}


@pytest.mark.parametrize("facts", [{}, {"mode": "pilot"}, TROUBLES])
def test_the_papers_design_takes_at_most_200_words_and_draws_both_answers(paper, facts):
    found = changed(paper[0], **facts)
    screen = page_of(found, paper[1]).partition("<body>")[2].partition("</summary>")[0]
    assert len(words_in(screen)) <= 200
    assert screen.count('class="drawing rates"') == screen.count('class="drawing intervals"') == 2
    lines = first_screen(found).lines
    assert len(words_in(" ".join(lines))) <= 185  # The lines that say where the rest is follow.
    assert "of 2." in screen or "The remedy decision-quality" in screen


def test_each_doubt_that_bears_on_a_finding_is_named_and_no_other(paper):
    found = paper[0]
    early = [Amendment(1, "2026-01-01", "A typo", 0, [], [])]
    assert found.failures(["control"]) and not weighty_doubts(changed(found, amendments=early))
    said = "\n".join(first_screen(changed(found, **TROUBLES)).lines)
    for words in ("not timestamped", "Caution: The study was amended after", "cut off"):
        assert words in said


def test_a_failed_check_is_named_even_in_brief():
    found = play({"model": {"error": 1}}, as_real=["model"]).found
    assert "model failed the competence check" in weighty_doubts(found)[0].brief


def test_a_pending_timestamp_is_not_called_one(paper):
    assert first_screen(paper[0]).standing == "Registered and timestamped."
    assert "pending" in first_screen(changed(paper[0], is_pending=True)).standing


def test_answers_that_do_not_fit_are_counted(paper):
    found = paper[0]
    plan = replace(found.plan, answer_each_endpoint=True)
    many = changed(replace(found, plan=plan), mode="pilot", endpoints=found.facts.pool * 10)
    screen = first_screen(many)
    assert screen.words <= 200 and f"{40 - len(screen.cards)} more answers" in screen.also[0]


def test_a_drawing_is_to_scale(paper):
    found = paper[0]
    card, row = first_screen(found).cards[0], found.results.row("bad_luck", POOLED)
    drawn = card.intervals
    per_unit = (drawn.margins[0] - drawn.zero) / found.plan.contrasts["bad_luck"].margin
    places = [drawn.estimate, *(end for span in drawn.spans for end in (span.start, span.end))]
    assert [(place - drawn.zero) / per_unit for place in places] == pytest.approx(
        [row[name] for name in ("estimate", "low", "high", "general_low", "general_high")]
    )
    own = found.results.row("worse:good/failure/standard/own", POOLED)["estimate"]
    assert card.bars.groups[0][1][0].end == pytest.approx(100 * own) and own > 0
    assert f"{100 * own:.1f}%" in card.bars.described


@pytest.mark.figures
def test_an_arm_keeps_its_look_from_figure_to_figure_and_no_other_has_it():
    from luckproof.report.figures import _styles

    with verified(LOOP) as record:
        found, arms = record.findings, []
    costs, choices = (_styles(found, figure["lines"]["panels"], arms) for figure in found.plan.figures)
    assert costs["A plain list"] == choices["memory list"]
    assert costs["Standard lessons"] == choices["memory standard"] != choices["memory list"]
    assert costs["An ideal learner (computed)"] not in choices.values()
