"""What an import takes a measure's range to be, what follows for its verdict, and how it is worded."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import luckproof
from luckproof.cli import main

GAIN = np.linspace(0.025, 0.035, 30)


@pytest.fixture
def analyse(tmp_path):
    def run(old, new, measure="score", paired=True, **options):
        items = [*range(len(old))] * 2 if paired else range(len(old) + len(new))
        arms = ["old"] * len(old) + ["new"] * len(new)
        frame = pd.DataFrame({"item": items, "arm": arms, measure: [*old, *new]})
        luckproof.analyse(
            frame, world="item", factors="arm", measure=measure, out=tmp_path / "out", **options
        )
        return pd.read_csv(tmp_path / "out/estimates.csv").iloc[0]

    return run


@pytest.mark.parametrize(
    ("measure", "level", "ends"),
    [
        ("jaccard", 0.85, [0, 1]),
        ("rating", 3, [0, 5]),
        ("judge_score", 7, [0, 10]),
        ("accuracy", 70, [0, 100]),
        ("cost_usd", 0.2, [None, None]),
        ("responseTimeSecs", 0.2, [None, None]),
        ("sentiment_score", 0.85, [0, 1]),
        ("secondary_rating", 3, [0, 5]),
        ("estimate", 7, [None, None]),
        ("score", -2, [None, None]),
    ],
)
def test_a_steady_small_gain_on_a_scale_is_not_promised_of_other_items(
    analyse, tmp_path, measure, level, ends
):
    """If one item in thirty lost all of its score there would be no gain, and 30 items can miss it."""
    row = analyse([level] * 30, level + GAIN, measure)
    design = json.loads((tmp_path / "out/import.json").read_text())["design"]
    assert design["measures"][measure]["range"] == ends
    assert row["verdict"] == ("effect_here" if ends[1] else "effect")
    assert (f"taken to run from 0 to {ends[1]}" in (tmp_path / "out/report.html").read_text()) == bool(
        ends[1]
    )


def test_separate_groups_with_no_clear_skew_get_welchs_interval(analyse, request):
    frame = pd.read_csv(request.config.rootpath / "tests/results_of_tools/cases/between.csv")
    old, new = (group["rating"] for _, group in frame.groupby("condition", sort=False))
    row = analyse(old, new, "rating", paired=False)
    welch = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    assert [row["low"], row["high"]] == pytest.approx(welch, abs=0.005) and row["low"] > 0


def test_a_long_tail_in_one_group_still_gets_its_room(analyse):
    quantiles = stats.norm.ppf((np.arange(20) + 0.5) / 20)
    row = analyse(quantiles / 4, np.exp(1.5 * quantiles), "estimate", paired=False)
    assert row["high"] - row["estimate"] > 2 * (row["estimate"] - row["low"])


def test_an_imports_page_speaks_of_items_and_of_no_simulated_agents(analyse, tmp_path):
    analyse([20, *range(30)], [np.nan, *(np.arange(30) + GAIN)], "estimate")
    page = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", "", (tmp_path / "out/report.html").read_text())
    assert "other items are assumed" in page
    assert re.findall(r".{0,40}(?:\bworlds?\b|Simulated agents).{0,20}", page) == []


def test_each_labeller_is_held_against_the_judge_and_the_other(analyse, tmp_path):
    labels = [
        {"item": item, "arm": arm, "by": by, "label": item % 2 if by == "first" or item else 1}
        for item in range(4)
        for arm in ("old", "new")
        for by in ("first", "second")
    ]
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    analyse([0, 1] * 6, [0, 1] * 6, labels=tmp_path / "labels.csv")
    page = (tmp_path / "out/report.html").read_text()
    assert "with “first” on 100.0% and with “second” on 75.0%" in page
    assert "agree with each other on 75.0%" in page


def test_reanalyse_sends_an_import_back_to_analyse(analyse, tmp_path, capsys):
    analyse([0, 1, 0], [1, 1, 0])
    out = tmp_path / "out"
    assert main(["reanalyse", str(out), "--plan", str(out / "plan.yaml"), "--out", str(tmp_path / "b")]) == 2
    assert "`luckproof analyse` command with --plan" in capsys.readouterr().err


def test_a_plans_range_is_the_one_that_is_said(analyse, tmp_path, capsys):
    contrast = {"name": "gain", "tier": "confirmatory", "test": "two-sided"}
    contrast |= {"plus": {"arm": "new"}, "minus": {"arm": "old"}}
    plan = {"question": "Better?", "measures": {"rating": {"range": [1, 7]}}, "contrasts": [contrast]}
    (tmp_path / "plan.yaml").write_text(json.dumps(plan))
    analyse([2, 3, 4], [3, 3, 5], "rating", plan=tmp_path / "plan.yaml")
    assert "taken to run from 1 to 7" in capsys.readouterr().out


@pytest.mark.parametrize("column", ["reply", "seed"])
def test_the_terminal_says_when_the_folder_holds_texts(analyse, tmp_path, monkeypatch, capsys, column):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(f"item,arm,score,{column}\n1,a,0,x\n1,b,1,y\n2,a,1,x\n2,b,1,y\n")
    assert (
        main(["analyse", "t.csv", "--world", "item", "--factor", "arm", "--measure", "score", "--out", "out"])
        == 0
    )
    assert ("holds questions and replies" in capsys.readouterr().out) == (column == "reply")
