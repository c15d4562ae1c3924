"""What is said of a declared design is as true as its numbers, also where its features meet."""

import pytest
from declared import HIGH_LESS_LOW, Declared, plan_text
from designs import AGENT, ASK, CONTRAST, declare, plan
from golden.make import finish
from study_folder import StudyFolder

from luckproof.designs.script import LANGUAGE
from luckproof.errors import InputError
from luckproof.pipeline.amending.amend import amend
from luckproof.pipeline.verifying.record import verified
from luckproof.protocol.settings import load_settings
from luckproof.report.cautions import cautions
from luckproof.report.flow import unusable_sentence
from luckproof.report.summary import summary_lines
from luckproof.tasks.publishing.compare import compare

GRADES = {
    "name": "grades",
    "by": "judge",
    "uses": {"said": {"from": "guesses.guess"}},
    "messages": [{"user": "Is {{ said }} km long for the {{ world.river }}?"}],
    "answers": {"verdict": {"line": "LONG", "type": "boolean"}},
    "measures": {"long": "verdict"},
    "cut_off": "use",
}


def said(declared):
    return "\n".join(summary_lines(declared.found))


def findings(study):
    finish(study.root, study.freeze(), load_settings(study.root))
    with verified(study.records) as record:
        return record.findings


def test_a_value_outside_its_range_counts_and_is_named(study, provider):
    provider.text = lambda call: f"LENGTH: {90 if 'Nile longer than 9000' in call.prompt else 2}"
    measures = {"double": {"value": "2 * guess", "range": [0, 10]}}
    worlds = {"from": "worlds/rivers.csv", "count": 8}
    declare(study, {"measures": measures}, worlds=worlds, endpoints=[provider.endpoint()])
    found = findings(study)
    assert found.results.row("shift", "pooled")["estimate"] == 176 / 8
    assert "outside the plan's range, which was therefore widened to [0, 180]" in "".join(
        summary_lines(found)
    )


def test_a_simulated_judge_may_not_judge_a_real_model(study, provider):
    judge = AGENT | {"id": "judge", "only_judges": True}
    declare(study, stages=[ASK, GRADES], endpoints=[AGENT, judge])
    with pytest.raises(InputError, match=r"endpoints\[1\].model: a simulated judge"):
        declare(study, stages=[ASK, GRADES], endpoints=[provider.endpoint(), judge])


def test_a_judges_unusable_and_cut_off_replies_are_counted(study, provider):
    provider.text = lambda call: "Unsure." if "for the Nile" in call.prompt else "LENGTH: 5\nLONG: no"
    provider.behave = lambda call: "cut_off" if call.model == "judge" else "ok"
    panel = [provider.endpoint(), provider.endpoint("judge", only_judges=True)]
    declare(study, stages=[ASK, GRADES], worlds={"from": "worlds/rivers.csv", "count": 4}, endpoints=panel)
    found = findings(study)
    assert unusable_sentence(found.facts).startswith("Of 16 replies, 2 could not be used")
    assert any(line.startswith("6 of the 8 replies in the stage “grades”") for line in cautions(found))


@pytest.mark.parametrize("typed", ["paris", ""])
def test_a_truth_that_is_no_option_is_refused(study, typed, monkeypatch):
    if not typed:  # From language 3 on, what needs an empty cell is missing: see test_measures_of_answers.py.
        monkeypatch.delitem(LANGUAGE.implementations, 3)
    (study.root / "worlds/rivers.csv").write_text(
        f"river,city\nSeine,Paris\nTiber,Rome\nMarne,{typed}\nArno,Rome\n"
    )
    answers = {"guess": {"line": "CITY", "options": ["Paris", "Rome"]}}
    with pytest.raises(InputError, match=f"`city` is '{typed}' in row 3 .* Paris, Rome"):
        declare(study, {"answers": answers, "measures": {"right": "guess == world.city"}})


@pytest.mark.end_to_end
def test_measures_that_share_only_a_name_get_no_difference(tmp_path):
    records = []
    for name, error in (("a", "guess - world.km"), ("b", "(guess - world.km) / world.km")):
        study = StudyFolder(tmp_path / name)
        check = {"name": "sane", "tier": "check", "plus": [{"anchor": "low"}], "limit": -1e9}
        declare(study, {"measures": {"error": error}}, plan=plan(CONTRAST, check))
        findings(study)
        records.append(study.records)
    comparison = compare(*records)
    assert [(row["difference"], row["note"]) for row in comparison.rows] == [
        (None, "defined differently in the two plans")
    ]
    assert any("failed the sane check" in line for line in comparison.records[0]["cautions"])


def test_an_added_contrast_is_no_rewording(study):
    declare(study, plan=plan(CONTRAST))
    findings(study)
    declare(study, plan=plan(CONTRAST, {"name": "level", "tier": "descriptive", "plus": [{"anchor": "low"}]}))
    amend(study.root, "One more row.", [], load_settings(study.root))
    assert findings(study).facts.amendments[0].effects == ["adds the contrast level"]


def test_a_rule_that_is_no_remedy_removes_no_harm():
    def effect(wording):
        high, low = (f"[{{anchor: {anchor}, wording: {wording}}}]" for anchor in ("high", "low"))
        return f"name: {wording}, plus: {high}, minus: {low}"

    interaction = (
        "name: both, plus: [{anchor: high, wording: plain}, {anchor: low, wording: formal}], "
        "minus: [{anchor: low, wording: plain}, {anchor: high, wording: formal}]"
    )
    rule = "margin: 0.1\nrules: [{name: alike, bounded: [both]}]"
    text = plan_text(effect("plain"), effect("formal"), interaction, more=rule)
    # With no difference, the general bound is 2 * (1 - 0.025 ** (1 / n)): under the margin from 72 worlds.
    enough = Declared(text, lambda row: row["world"] % 2 * (row["anchor"] == "high"), 72, binary=True)
    assert "for other worlds anywhere from 12 points lower to 12 points higher" in said(enough.but(worlds=60))
    summary = said(enough)
    assert "“alike” meets the plan's rule" in summary and "harm" not in summary


def test_a_contrast_between_two_endpoints_speaks_of_those_two():
    check = "name: errs, tier: check, plus: [{anchor: low}], limit: 0.25"
    text = plan_text(f"{HIGH_LESS_LOW}, between: {{plus: a, minus: b}}", check)
    summary = said(Declared(text, lambda row: int(row["endpoint"] == "b"), endpoints="abc", binary=True))
    assert "Without those that failed, no estimate is left." in summary
    assert "come from 2 models (a, b) on 40 worlds" in summary


def test_a_one_sided_bound_says_nothing_of_the_other_side():
    def answer(row):
        return int(row["world"] % 10 < 3 if row["anchor"] == "high" else row["world"] % 10 >= 5)

    summary = said(Declared(plan_text(HIGH_LESS_LOW, more="margin: 0.1"), answer, 60, binary=True))
    assert "“C”: less than 10 points higher, if at all" in summary and "is 20 points lower" in summary


def test_a_mean_over_some_levels_names_them():
    text = plan_text("name: c, tier: confirmatory, plus: [{dose: [c, d]}], minus: [{dose: a}]")
    summary = said(Declared(text, lambda row: "abcd".index(row["dose"]), crossed={"dose": list("abcd")}))
    assert "averaged 2.500 where dose is c or d, against 0 where dose is a" in summary


def test_missing_samples_are_said_not_to_weigh():
    def answer(row):
        return 0 if row["world"] % 2 else None if row["sample"] else 1

    summary = said(Declared(plan_text(HIGH_LESS_LOW), answer, samples=5, binary=True))
    assert "50.0%" in summary and "a world counts once, however many of its samples are missing" in summary
