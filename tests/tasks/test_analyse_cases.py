"""`luckproof analyse` on the files that people have: each kind gets its right result, or its true cause."""

import gzip
import json
import random
import shlex
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from accounts import account_on
from scipy import stats

import luckproof
from luckproof.cli import main
from luckproof.tasks.importing import table_files
from luckproof.tasks.importing.source import told_apart

TOOLS = Path(__file__).parents[1] / "results_of_tools"
PUBLIC = Path(__file__).parents[3] / "shared/data/public"
TABLE = "--world item --factor arm --measure score"


@pytest.fixture
def analyse(tmp_path, monkeypatch, capsys):
    """In a copy of the cases."""
    monkeypatch.chdir(shutil.copytree(TOOLS / "cases", tmp_path / "cases"))

    def run(words, expect=0):
        shutil.rmtree("out", ignore_errors=True)
        code = main(["analyse", *shlex.split(words), "--out", "out"])
        said = "".join(capsys.readouterr())
        assert code == expect, said
        if code:
            return said
        rows = pd.read_csv("out/estimates.csv").query("endpoint == 'pooled'").set_index("contrast")
        whole = said + account_on(Path("out/report.html"))
        return SimpleNamespace(said=whole, rows=rows, main=rows.iloc[0], first=said)

    return run


def table(change=lambda frame: frame, items=12):
    """Made up: B is right on three items more than A."""
    rows = [
        {"item": item, "arm": arm, "score": int(item < right)}
        for item in range(items)
        for arm, right in (("A", 6), ("B", 9))
    ]
    change(pd.DataFrame(rows)).to_csv("t.csv", index=False)
    return f"t.csv {TABLE}"


def edit(path, change, to=None):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(to or path).write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("words", "estimate", "said"),
    [
        ("vitals-same-task-id", 8 / 12, ["91.7%", "25.0%"]),
        ("lm-two-filters-old", 0.5, ["exact_match.strict-match"]),
        ("lm-two-filters-old --measure exact_match.flexible-extract", 0, []),
        ("lm-macro", -0.4, ["35.0%", "75.0%"]),
        ("lm-address", 0.5, ["peft is my-adapter"]),
        ("lm-address-two-tasks", 0.5, ["peft is my-adapter", "24 items"]),
        ("lm-ifeval --measure inst_level_strict_acc", 0.25, ["87.5%", "62.5%", "12 independent"]),
        ("inspect-graders --accept grader", 8 / 12, ["and was accepted"]),
        ("inspect-score-on-error --count-errors", 0, ["33.3% of the time", "against 33.3%"]),
        ("pf-same-vars.json", 0.75, ["12 items"]),
        ("pf-wording --factor file", -7 / 12, ["25.0%", "83.3%"]),
        ("pf-renamed --factor file", 0, ["24 used, 48 unpaired", "50.0% of the time", "against 50.0%"]),
        ("wide.csv --world item --measure 'rating of alpha' --measure 'rating of beta' --wide", 0.75, []),
        (f"resumed.jsonl {TABLE} --where \"status == 'ok'\"", 0, ["24 used, 12 left out by --where"]),
        ("keyed --world question_id --factor file --measure correct", -7 / 12, ["25.0%", "83.3%"]),
        (f"cut-last-line.jsonl {TABLE}", 0, ["24 used", "(line 25) is cut short"]),
        ("deepeval --world name --factor file --measure success", 0.5, ["75.0%", "25.0%"]),
    ],
)
def test_a_case_gives_its_result_and_verifies(analyse, words, estimate, said):
    found = analyse(words)
    assert found.main["estimate"] == pytest.approx(estimate)
    assert [part for part in said if part not in found.said] == [] and main(["verify", "out"]) == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("inspect-graders", "`model_roles.grader.model` is “strict-judge” for model-a, “kind-judge”"),
        ("inspect-graders --factor file", "More differs than `file`"),
        ("inspect-scorer-changed", "The scorer changed"),
        ("pf-all-errors.json", "All 8 calls failed: “429: rate limit reached”"),
        (f"resumed.jsonl {TABLE}", "The column `status` is “ok” in 24 rows, “not_evaluated” in 12"),
        ("japanese.csv --world item --factor prompt --measure reply|words", "without spaces"),
        ("deepeval", "item,arm,score"),
        ("swe-report", "item,arm,score"),
    ],
)
def test_a_case_is_refused_with_its_cause(analyse, words, cause):
    assert cause in analyse(words, expect=2) and not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("between.csv --world participant --factor condition --measure rating", "compared unpaired"),
        (
            "one-vignette.jsonl --world vignette --factor anchor --measure response",
            "only one vignette (rent)",
        ),
    ],
)
def test_separate_groups_get_about_welchs_interval(analyse, words, said):
    found, (path, *_, factor, _, measure) = analyse(words), words.split()
    frame = pd.read_csv(path) if path.endswith(".csv") else pd.read_json(path, lines=True)
    first, second = (group[measure] for _, group in frame.groupby(factor, sort=False))
    low, high = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    assert found.main["estimate"] == pytest.approx((low + high) / 2) and said in found.first
    assert [found.main["low"], found.main["high"]] == pytest.approx([low, high], abs=(high - low) / 10)
    assert main(["verify", "out"]) == 0


def test_items_nested_in_groups_count_once_and_a_crossed_factor_stays_paired(analyse):
    noise = random.Random(2)
    frame = pd.DataFrame(
        {"person": person, "group": group, "day": day, "score": noise.gauss(person + shift, 1)}
        for group in ("x", "y")
        for person in range(8)
        for shift, day in enumerate(("early", "late"))
        for _ in range(3)
    )
    frame.to_csv("t.csv", index=False)
    found = analyse("t.csv --world group --world person --factor group --factor day --measure score")
    by_person = frame.groupby(["group", "person"])["score"].mean()
    between, within = found.rows.loc["group_y_against_x"], found.rows.loc["day_late_against_early"]
    assert between["estimate"] == pytest.approx(by_person["y"].mean() - by_person["x"].mean())
    assert between["worlds"] == within["worlds"] == 16 and within["se"] < between["se"] / 3


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ({"model_generate_config": {"temperature": 1}}, "temperature"),
        ({"config": {"token_limit": 500}}, "token_limit"),
        ({"model_args": {"add_bos_token": True}}, "model_args.add_bos_token"),
        ({"new_in_a_later_release": "x"}, "new_in_a_later_release"),
    ],
)
def test_any_setting_that_is_not_known_to_be_harmless_stops_a_verdict(analyse, setting, name):
    edit("vitals-same-task-id/model-b.json", lambda log: log["eval"].update(setting))
    assert f"--accept {name}." in analyse("vitals-same-task-id", expect=2)
    assert f"`{name}` is" in analyse(f"vitals-same-task-id --accept {name}").first


def test_harmless_settings_and_secrets_are_no_difference_and_are_not_stored(analyse):
    harmless = {"model_args": {"api_key": "sk-hidden"}, "config": {"max_samples": 4, "log_images": True}}
    edit("vitals-same-task-id/model-b.json", lambda log: log["eval"].update(harmless))
    analyse("vitals-same-task-id")
    assert not any(b"sk-hidden" in path.read_bytes() for path in Path("out").glob("*.*"))


def test_only_a_proven_copy_is_dropped_and_strays_are_named(analyse):
    folder = Path("vitals-same-task-id")
    edit(folder / "model-a.json", lambda log: log.update(samples=log["samples"][:5]), folder / "try.json")
    edit(folder / "model-a.json", lambda log: log.update(samples=[], status="error"), folder / "empty.json")
    (folder / "notes.txt").write_text("mine")
    (folder / "broken.json").write_text("{")
    first = analyse(str(folder)).first
    assert "24 used" in first
    assert all(
        f"Left out: {name}" in first for name in ("try.json", "empty.json", "notes.txt", "broken.json")
    )
    edit(folder / "try.json", lambda log: log["samples"][0]["output"].update(completion="another reply"))
    assert "29 used" in analyse(str(folder)).first


@pytest.mark.parametrize("first_id", [0, 100])
def test_an_argument_that_selects_the_items_is_no_factor(analyse, first_id):
    def other_subject(log):
        log["eval"]["task_args"] = {"subject": "birds"}
        for sample in log["samples"]:
            sample["input"] = f"Which bird is number {sample['id'] + 50}?"
            sample["id"] += first_id

    for name in ("model-a", "model-b"):
        edit(f"vitals-same-task-id/{name}.json", other_subject, f"vitals-same-task-id/{name}-birds.json")
    found = analyse("vitals-same-task-id")
    assert (found.main.name, found.main["worlds"]) == ("model_b_against_model_a", 24)


def test_an_agents_tokens_are_those_of_all_its_calls_without_the_graders(analyse):
    def with_usage(log):
        for sample in log["samples"]:
            sample["output"]["usage"] = {"output_tokens": 6}
            sample["model_usage"] = {"model-a": {"output_tokens": 208}, "judge": {"output_tokens": 50}}

    edit("vitals-same-task-id/model-a.json", with_usage)
    assert analyse("vitals-same-task-id/model-a.json --measure output_tokens").main["estimate"] == 208


def test_a_mean_that_is_not_the_tools_own_is_explained_or_refused(analyse):
    def claiming(value):
        scores = [{"name": "match", "scorer": "match", "metrics": {"accuracy": {"value": value}}}]
        edit("inspect-score-on-error/model-a.json", lambda log: log.update(results={"scores": scores}))
        return "inspect-score-on-error"

    assert "0.3333 by the tool, which counts errors as it scored them" in analyse(claiming(1 / 3)).said
    assert "0.9 by the tool" in analyse(claiming(0.9), expect=2)
    assert "for no known reason" in analyse(f"{claiming(0.9)} --accept mean").said
    edit(
        next(Path("lm-macro/a").glob("results_*")),
        lambda own: own["groups"]["suite"].update({"acc,none": 0.1}),
    )
    assert "the group suite has acc 0.1" in analyse("lm-macro", expect=2)


def test_promptfoos_tests_stay_apart_where_it_hides_their_variables(analyse):
    def hide(document):
        for result in document["results"]["results"]:
            result["testCase"] = {"vars": {"token": "[REDACTED]"}}

    edit("pf-same-vars.json", hide)
    found = analyse("pf-same-vars.json")
    assert (found.main["estimate"], found.main["worlds"]) == (0.75, 12)


def test_a_change_of_promptfoos_assertions_is_a_change_of_grader(analyse):
    def stricter(document):
        for result in document["results"]["results"]:
            result["testCase"]["assert"] = [{"type": "equals", "value": "y"}]

    edit("pf-wording/loud.json", stricter)
    assert "`assertions`" in analyse("pf-wording --factor file", expect=2)


def test_one_evaluation_saved_in_two_forms_counts_once(analyse):
    assert "Left out: results.jsonl: it is a copy" in analyse(str(TOOLS / "promptfoo")).first


@pytest.mark.parametrize("column", ["model", "judge_model", "temperature"])
def test_a_column_that_changes_with_the_factor_stops_a_verdict(analyse, column):
    words = table(lambda frame: frame.assign(**{column: frame.arm.map({"A": "0", "B": "1"})}))
    assert f"`{column}` is “0” for A, “1” for B" in analyse(words, expect=2)
    assert analyse(f"{words} --accept {column}").main["estimate"] == 0.25


def test_crossed_models_are_paired_within_each(analyse):
    def with_models(frame):
        return pd.concat([frame.assign(model="m"), frame.query("arm == 'B'").assign(model="strong", score=1)])

    found = analyse(table(with_models))
    assert found.main["estimate"] == 0.25 and "24 used, 12 unpaired" in found.first


@pytest.mark.parametrize(
    ("column", "mark", "usual"),
    [
        ("error", "429 Too Many Requests", ""),
        ("api_error", "True", "False"),
        ("status", "RateLimitError", "ok"),
        ("response", "ERROR: the request timed out", "Error handling is a wide topic."),
    ],
)
def test_an_error_that_a_script_scored_is_missing(analyse, column, mark, usual):
    def marked(frame):
        has_failed = (frame.arm == "A") & frame["item"].between(6, 8)
        return frame.assign(**{column: has_failed.map({True: mark, False: usual})})

    found = analyse(table(marked))
    assert found.main["estimate"] == 0 and "18 used, 3 unpaired, 3 missing (3 error)" in found.first
    assert "66.7% against 66.7%" in found.first
    assert analyse(f"{table(marked)} --count-errors").main["estimate"] == 0.25


def test_an_error_is_missing_under_the_measure_that_is_suggested(analyse):
    def as_words(frame):
        words = frame.score.map({1: "right", 0: "wrong"})
        return frame.assign(score=words.mask((frame.arm == "A") & frame["item"].between(6, 8), "ERROR"))

    suggested = analyse(table(as_words), expect=2).partition("such as ")[2].strip().rstrip(".")
    assert analyse(f"t.csv --world item --factor arm {suggested}").main["estimate"] == 0


def test_stale_rows_are_named_whatever_marks_them(analyse):
    words = table(
        lambda f: pd.concat([f[1:9:2].assign(score=0, **{"the try": 1}), f.assign(**{"the try": 2})])
    )
    assert "differ in `score`, `the try`" in analyse(words, expect=2)
    assert analyse(f"{words} --where '`the try` > 1'").main["estimate"] == 0.25


def test_a_workbook_and_a_packed_table_read_as_the_csv(analyse):
    table()
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"note": ["mine"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.read_csv("t.csv").to_excel(book, sheet_name="Results", index=False)
    found = analyse(f"t.xlsx {TABLE}")
    assert found.main["estimate"] == 0.25 and "Left out: t.xlsx[Notes]" in found.first
    Path("t.csv.gz").write_bytes(gzip.compress(Path("t.csv").read_bytes() + b"12,A"))
    found = analyse(f"t.csv.gz {TABLE}")
    assert found.main["estimate"] == 0.25 and "(line 26) is cut short" in found.first


def test_too_many_rows_are_refused_before_any_is_read(analyse, monkeypatch):
    words = table(lambda frame: frame.assign(score="0,5"))
    monkeypatch.setattr(table_files, "MAX_ROWS", 23)
    assert "more rows than the limit of 23" in analyse(words, expect=2)
    monkeypatch.setattr(table_files, "MAX_ROWS", 24)
    assert "no plain number" in analyse(words, expect=2)


def test_the_page_shows_the_items_as_text_also_when_it_is_drawn_again(analyse):
    analyse(table(lambda f: f.assign(question="Q" + f["item"].astype(str), reply="<i>" + f.arm, email="a@b")))
    assert main(["report", "out", "--out", "again.html"]) == 0
    for path in ("out/report.html", "again.html"):
        assert "sent more than once" not in Path(path).read_text()
        items = Path(path).read_text().partition('<section id="items">')[2].partition("</section>")[0]
        assert all(part in items for part in ("<b>3</b> wins", "<b>0</b> losses", "<b>9</b> ties"))
        assert [items.count(text) for text in ("Q5<", "Q6<", "&lt;i&gt;A", "&lt;i&gt;B", "a@b")] == [
            0,
            1,
            3,
            3,
            0,
        ]


def test_long_prompts_are_named_by_where_they_differ(analyse):
    start, end = "You are a helpful assistant. " * 5, " Answer in one word." * 5
    prompts = {"A": f"{start}Be brief.{end}", "B": f"{start}Think hard.{end}"}
    words = table(lambda frame: frame.assign(arm=frame.arm.map(prompts)))
    assert "“… Be brief. … against … Think hard. …”" in analyse(f"{words} --baseline '{prompts['B']}'").said
    draw = random.Random(3)
    for _ in range(200):
        texts = {start + " ".join(draw.choices("ab", k=draw.randrange(4))) + end for _ in range(4)}
        assert len(set(told_apart(list(texts)))) == len(texts)


@pytest.mark.figures
def test_letters_that_the_font_lacks_stay_text_without_a_warning(analyse):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        analyse("japanese.csv --world item --factor prompt --measure reply|length")
    assert "詳しく</text>" in Path("out/figures/means-1.svg").read_text()


def test_the_python_call_has_the_same_options(analyse):
    frame = pd.read_csv("wide.csv")
    arms = ["rating of alpha", "rating of beta"]
    found = luckproof.analyse(
        frame, measure=arms, wide=True, where="item < 6", accept="model", count_errors=True
    )
    assert found["estimates"]["estimate"][0] == pytest.approx((frame[arms[1]] - frame[arms[0]])[:6].mean())


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public files are kept outside the project")
def test_public_files(analyse):
    assert analyse(str(PUBLIC / "vitals-logs")).main["estimate"] == pytest.approx(-3 / 26)
    framing = analyse(f"{PUBLIC / 'framing.csv.gz'} --world scenario --factor framing --measure words")
    assert framing.main["estimate"] == pytest.approx(-106.15, abs=0.005)


def test_each_labellers_own_label_is_kept(analyse):
    words = table()
    labels = pd.read_csv("t.csv").rename(columns={"score": "label"})
    pd.concat([labels.assign(by="first"), labels.assign(by="second", label=1)]).to_csv("l.csv", index=False)
    analyse(f"{words} --labels l.csv --model-labels")
    last = pd.read_parquet("out/rows.parquet").iloc[-1]
    assert (last["label"], dict(last["label_by_labeller"])) == (0.5, {"first": 0, "second": 1})
    assert main(["verify", "out"]) == 0


def test_labels_must_cover_separate_groups_alike(analyse):
    labels = pd.read_csv("between.csv").rename(columns={"rating": "label"})
    labels[:22].to_csv("l.csv", index=False)
    words = "between.csv --world participant --factor condition --measure rating --labels l.csv"
    assert "10% of one group of items and 100% of another" in analyse(words, expect=2)


def test_only_the_last_line_may_end_inside_quotes(analyse):
    words, text = table(), Path("t.csv").read_text()
    Path("t.csv").write_text(f'{text}12,"A')
    assert "(line 26) is cut short" in analyse(words).first
    Path("t.csv").write_text(text.replace("9,A", '9,"A'))
    assert "t.csv:20: not valid CSV" in analyse(words, expect=2)


@pytest.mark.parametrize("slip", ["a", "A.", "Ａ"])
def test_a_slip_in_a_levels_spelling_does_not_become_the_baseline(analyse, slip):
    words = table(lambda frame: frame.assign(arm=[slip, *frame.arm[1:]]))
    assert f"“A” in 11 rows and “{slip}” in 1 row" in analyse(words, expect=2)


def test_two_spellings_are_compared_on_the_same_items_or_once_accepted(analyse):
    assert analyse(table(lambda frame: frame.replace("B", "a"))).main["estimate"] == 0.25
    words = table(lambda frame: frame.replace("B", "a")[:-2].assign(item=lambda f: f.index))
    assert "--accept spelling" in analyse(words, expect=2)
    assert "compared unpaired" in analyse(f"{words} --accept spelling").first


def test_a_hidden_sheet_is_left_out(analyse):
    table()
    with pd.ExcelWriter("t.xlsx") as book:
        pd.read_csv("t.csv").to_excel(book, sheet_name="New", index=False)
        pd.read_csv("t.csv").assign(score=0).to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    found = analyse(f"t.xlsx {TABLE}")
    assert found.main["estimate"] == 0.25 and "Left out: t.xlsx[Old]: it is hidden." in found.first


def test_the_question_about_a_wide_table_names_its_columns(analyse):
    found = analyse("wide.csv --world item --measure 'rating of alpha' --measure 'rating of beta' --wide")
    assert "Do “rating of alpha” and “rating of beta” differ?" in found.first


def test_error_is_an_answer_where_the_right_answers_have_it(analyse):
    """A classifier of log lines. B never says `error`, and one call of each arm really failed."""
    rows = [
        {"item": item, "arm": arm, "label": label, "prediction": label if arm == "A" else "info"}
        for item, label in enumerate(["info", "error"] * 10)
        for arm in "AB"
    ]
    rows += [{"item": 20, "arm": arm, "label": "info", "prediction": "Error: 429"} for arm in "AB"]
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    found = analyse("log.csv --world item --factor arm --measure 'prediction == label'")
    assert found.main.estimate == -0.5 and "40 used, 2 missing" in found.said
    alone = analyse("log.csv --world item --factor arm --measure \"label == 'info'\"")
    assert "20 used, 22 missing" in alone.said  # This label may be a judge's, which failed.
