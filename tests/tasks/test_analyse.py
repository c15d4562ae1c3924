"""`luckproof analyse` on tables, on the files of other tools, and on a DataFrame."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from accounts import account_on
from scipy import stats

import luckproof
from luckproof.cli import main
from luckproof.errors import InputError
from luckproof.tasks.importing.tools.eval_archive import header_text

TOOLS = Path(__file__).parents[1] / "results_of_tools"
FLAGS = "--world item --factor prompt --measure score"


def results(items=30, prompts=("plain", "careful"), models=("m",), repeats=1):
    """Made up: each later prompt scores 1 more."""
    noise = random.Random(1)
    return pd.DataFrame(
        {"item": f"q{item}", "topic": f"t{item // 3}", "prompt": prompt, "model": model, "repeat": repeat}
        | {"score": round(item % 5 + gain + noise.gauss(0, 1), 2), "reply": "é word " * (1 + gain)}
        for item in range(items)
        for gain, prompt in enumerate(prompts)
        for model in models
        for repeat in range(repeats)
    )


@pytest.fixture
def analyse(tmp_path, monkeypatch, capsys):
    """Returns the pooled estimates by name, and what was printed, with the page's full account."""
    monkeypatch.chdir(tmp_path)

    def run(source, flags=FLAGS, *words, expect=0):
        if isinstance(source, pd.DataFrame):
            source.to_csv("results.csv", index=False)
            source = "results.csv"
        code = main(["analyse", str(source), "--out", "out", *flags.split(), *words])
        said = "".join(capsys.readouterr())
        assert code == expect, said
        said += "" if code else account_on(Path("out/report.html"))
        estimates = None if code else luckproof.load("out")["estimates"]
        return (None if code else estimates.query("endpoint == 'pooled'").set_index("contrast")), said

    return run


def test_each_level_is_paired_with_the_baseline_and_repeats_are_no_more_worlds(analyse):
    frame = results(prompts=("plain", "careful", "long"), models=("a", "b"), repeats=3)
    found, said = analyse(frame, f"{FLAGS} --endpoint model --baseline careful")
    means = frame.groupby(["item", "prompt"])["score"].mean().unstack()
    for level in ("plain", "long"):
        row, gaps = found.loc[f"{level}_against_careful"], means[level] - means["careful"]
        assert (row["estimate"], row["se"], row["worlds"]) == pytest.approx(
            (gaps.mean(), stats.sem(gaps), 30)
        )
    assert "“plain against careful”: lower, by" in said


def test_a_cluster_counts_once(analyse):
    frame = results()
    row = analyse(frame, f"{FLAGS} --cluster topic")[0].loc["careful_against_plain"]
    means = frame.groupby(["topic", "prompt"])["score"].mean().unstack()
    assert (row["se"], row["worlds"]) == pytest.approx((stats.sem(means["careful"] - means["plain"]), 10))


@pytest.mark.parametrize("form", ["excel", "semicolons", "utf-16", "jsonl", "parquet"])
def test_every_form_of_a_table_gives_the_same(analyse, form):
    frame = results()
    clean = analyse(frame, f"{FLAGS} --measure reply|words")[0]
    name = f"other.{form if form in ('jsonl', 'parquet') else 'csv'}"
    {
        "excel": lambda: frame.to_csv(name, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
        "semicolons": lambda: frame.to_csv(name, index=False, sep=";"),
        "utf-16": lambda: frame.to_csv(name, index=False, sep="\t", encoding="utf-16"),
        "jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(name),
    }[form]()
    shutil.rmtree("out")
    assert analyse(name, f"{FLAGS} --measure reply|words")[0].equals(clean)
    assert clean.loc["reply_words_careful_against_plain", "estimate"] == 2


def test_errors_and_absent_items_are_missing_and_named_and_can_overturn_a_verdict(analyse):
    frame = results(items=40).assign(score=lambda f: (f.prompt == "careful") * 1.0).astype({"score": object})
    is_careful, number = frame.prompt == "careful", frame["item"].str[1:].astype(int)
    frame.loc[is_careful & (number < 18), "score"] = "ERROR"
    frame.loc[~is_careful & (number < 18), "score"] = 1
    found, said = analyse(frame[~(is_careful & (number == 39))])
    row = found.loc["careful_against_plain"]
    assert (row["estimate"], row["n"], row["fragile"]) == (1, 21, True)
    assert found.loc["missing:score:careful", "estimate"] == 19 / 40
    assert "“ERROR” in 18 rows" in said and "Only some conditions have 1 item (q39)" in said


@pytest.mark.parametrize(
    ("change", "flags", "said"),
    [
        (
            lambda f: f.assign(score="0,5"),
            FLAGS,
            "results.csv:2: `0,5` in the column `score` is no plain number",
        ),
        (lambda f: f, "--world item --factor prompt --measure reply", "is a number in no row"),
        (lambda f: f, "--world iten --factor prompt --measure score", "Did you mean `item`"),
        (lambda f: f, "--factor prompt", "A table needs --world"),
        (lambda f: f, f"{FLAGS} --baseline nice", "`nice` is no level"),
        (lambda f: f.assign(model=f.prompt), f"{FLAGS} --endpoint model", "cannot be paired"),
        (lambda f: f.assign(question=f.index // 2 + f.index % 2), FLAGS, "the same id names different items"),
        (lambda f: f, f"{FLAGS} --cluster prompt", "is both `plain` and `careful` for the item `q0`"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_is_written(analyse, change, flags, said):
    assert said in analyse(change(results()), flags, expect=2)[1] and not Path("out").exists()


def test_a_second_factor_is_averaged_only_where_both_levels_have_it(analyse):
    frame = results(repeats=2).query("prompt == 'careful' or repeat == 0")
    frame = frame.assign(score=(frame.prompt == "careful") + 100.0 * frame.repeat + frame.index // 4)
    found = analyse(frame, f"{FLAGS} --factor repeat")[0]
    assert list(found["estimate"][["prompt_careful_against_plain", "repeat_1_against_0"]]) == [1, 100]


def test_a_plan_can_split_by_a_column_and_fit_a_slope(analyse):
    frame = results(prompts=(0, 1, 2)).assign(half=lambda f: f.index < 45)
    Path("plan.yaml").write_text(
        "question: Q?\ncontrasts: [{name: c, tier: confirmatory, slope: prompt, by: half}]"
    )
    found, first = analyse(frame, f"{FLAGS} --plan plan.yaml")[0], frame[frame.half]
    assert found.loc["c:half=true", "estimate"] == pytest.approx(np.polyfit(first.prompt, first.score, 1)[0])


def test_it_says_how_many_worlds_would_settle_it(analyse):
    frame = results().assign(score=lambda f: f.score - 0.9 * (f.prompt == "careful"))
    found, said = analyse(frame)
    row = found.loc["careful_against_plain"]
    size = max(abs(row["estimate"]), (row["high"] - row["low"]) / 8)
    told = int(said.partition("To settle it: about ")[2].split()[0].replace(",", ""))
    assert stats.norm.cdf(size / (row["se"] * (30 / told) ** 0.5) - 1.96) == pytest.approx(0.81, abs=0.03)


def test_it_never_passes_for_a_confirmatory_run_and_verify_recomputes_it(analyse, capsys):
    found, said = analyse(results())
    assert "Imported: not registered" in said and all(found["tier"].str.startswith("imported:"))
    assert "confirmatory" not in Path("out/estimates.csv").read_text()
    assert "IMPORTED, NOT REGISTERED" in Path("out/paper/tables.md").read_text()
    assert [main(["verify", "out", f"--require={name}"]) for name in ("results", "registered", "real")] == [
        0,
        1,
        1,
    ]
    assert (
        main(["report", "out", "--out", "again.html"]) == 0
        and "were imported" in Path("again.html").read_text()
    )
    for name, old, new in (
        ("estimates.csv", "imported:main", "confirmatory"),
        ("plan.yaml", "two-sided", "below"),
    ):
        text = (path := Path("out", name)).read_bytes()
        path.write_bytes(text.replace(old.encode(), new.encode()))
        assert main(["verify", "out"]) == 1 and "FAIL  estimates.csv" in capsys.readouterr().out
        path.write_bytes(text)
    pd.read_parquet("out/rows.parquet").assign(score=1.0).to_parquet("out/rows.parquet")
    assert main(["verify", "out"]) == 1


def test_a_folder_with_other_files_is_never_written_into(analyse):
    Path("out").mkdir()
    Path("out/estimates.csv").write_text("mine")
    assert "holds other files" in analyse(results(), expect=2)[1]


def test_a_dataframe_gives_what_its_file_gives(analyse):
    frame = results()
    tables = luckproof.analyse(frame.set_index("item"), world="item", factors=["prompt"], measure="score")
    assert tables["estimates"].query("endpoint == 'pooled'").set_index("contrast").equals(analyse(frame)[0])
    with pytest.raises(InputError, match="is no column"):
        luckproof.analyse(frame, world="item", factors="prompt", measure="points")


def test_inspects_means_are_its_own_and_its_errors_are_missing(analyse):
    found, said = analyse(TOOLS / "inspect", "")
    logs = [json.loads(next(TOOLS.glob("inspect/*.json")).read_text())]
    with next(TOOLS.glob("inspect/*.eval")).open("rb") as file:
        logs.append(json.loads(header_text(file, 10**7)))
    for log in logs:
        own = log["results"]["scores"][0]["metrics"]["accuracy"]["value"]
        assert found.loc[f"includes:{log['eval']['task_args']['style']}", "estimate"] == pytest.approx(own)
    assert "2 missing (2 error)" in said


def test_promptfoos_means_are_its_own_without_its_errors(analyse):
    analyse(TOOLS / "promptfoo", "")
    found = luckproof.load("out")["estimates"].set_index(["contrast", "endpoint"])["estimate"]
    for column in json.loads((TOOLS / "promptfoo/results.json").read_text())["results"]["prompts"]:
        passed, failed = column["metrics"]["testPassCount"], column["metrics"]["testFailCount"]
        assert found[f"success:{column['label']}", column["provider"]] == pytest.approx(
            passed / (passed + failed)
        )


def test_the_harnesss_means_are_its_own(analyse):
    analyse(TOOLS / "lm_eval", "")
    found = luckproof.load("out")["estimates"].set_index(["contrast", "endpoint"])["estimate"]
    for path in TOOLS.glob("lm_eval/*/results_*.json"):
        for task, own in json.loads(path.read_text())["results"].items():
            assert found[f"exact_match.number:{task}", path.parent.name] == pytest.approx(
                own["exact_match,number"]
            )


def test_one_run_alone_gets_its_mean(analyse):
    assert "“Mean includes”: 50.0% [" in analyse(next(TOOLS.glob("inspect/*.json")), "")[1]


def test_labels_correct_imported_results_on_trust(analyse):
    frame = results(items=40).assign(score=lambda f: 5 + 2.0 * (f.prompt == "careful") + f.index // 2 % 2)
    labels = frame[:20][["item", "prompt"]].assign(label=5 + frame.index[:20] // 2 % 2)
    labels.to_csv("labels.csv", index=False)
    found, said = analyse(frame, f"{FLAGS} --labels labels.csv --model-labels")
    assert found.loc["careful_against_plain", "estimate"] == pytest.approx(0)
    assert "must trust that the labelled rows were chosen at random" in said and "model-labelled" in said
    assert "By the judge alone it is higher, by 1.93 to 2.07" in said and main(["verify", "out"]) == 0
    labels.drop(columns="prompt").drop_duplicates().to_csv("labels.csv", index=False)
    assert "fits more than one row" in analyse(frame, f"{FLAGS} --labels labels.csv", expect=2)[1]
    labels.replace("q3", "q99").to_csv("labels.csv", index=False)
    assert "has the item, prompt of line 8, 9" in analyse(frame, f"{FLAGS} --labels labels.csv", expect=2)[1]


@pytest.mark.parametrize(
    "above",
    ["# Exported", "# Exported on 1 May, 2026", "# By me, today\n# CC BY", "# a, b, c, d, e, f, g, h"],
)
def test_a_comment_above_the_names_is_called_one(analyse, above):
    Path("results.csv").write_text(f"{above}\n{results().to_csv(index=False)}", encoding="utf-8")
    assert "results.csv:1: this is a comment" in analyse("results.csv", expect=2)[1]


@pytest.mark.parametrize("name", ["#", "# of row"])
def test_a_first_name_may_start_like_a_comment(analyse, name):
    results().to_csv("results.csv", index_label=name)
    assert "60 used" in analyse("results.csv")[1]
