import random
import re
from dataclasses import replace

import pytest
from analysed import play
from browsing import expect_count, launched, visitor
from markupsafe import escape

from luckproof.records.outputs import Outputs
from luckproof.records.tally import Tally
from luckproof.report import page as report
from luckproof.report.cases import Exchange
from luckproof.report.facts import Amendment
from luckproof.report.hypotheses import answers

pytestmark = pytest.mark.figures
HOSTILE = '</script><img src="http://127.0.0.1:9/x" onerror="document.title=1"> {{ 7*7 }} $\\frac{$ é\n\n<b>'


def write(folder, played, registered=None, pdf=False):
    files = report.report_files(played.found, played.tables, played.transcripts, registered, pdf=pdf)
    Outputs(folder).write(files, report.EDITABLE)
    return (folder / "report.html").read_text(encoding="utf-8")


def opening_rows(played):
    return [row for row in played.tables["decisions"] if row["memory"] == "own" and row["worse"] == 1]


def lesson_of(row):
    return "lessons/{endpoint}/{world}/{decision}/{outcome}/{instruction}/1".format(**row)


@pytest.fixture(scope="module")
def study():
    agents = {"carries": {"carry": 0.5, "error": 0}, "never": {"error": 0}, "mute": {"missing": 1}}
    played = play(agents, worlds=16, remedies=["change-nothing"])
    first = opening_rows(played)[0]
    first["entry"] = HOSTILE
    played.exchanges[first["call"]] = Exchange(played.exchanges[first["call"]].prompt + HOSTILE, HOSTILE)
    lesson = lesson_of(first)
    played.exchanges[lesson] = played.exchanges[lesson]._replace(reply=HOSTILE, is_cut_off=True)
    endpoints = [
        replace(e, tally=Tally(9, served={HOSTILE: 9}, unpriced=9, batched=2)) for e in played.facts.endpoints
    ]
    amendment = Amendment(1, "2026-01-01", HOSTILE, 7, ["analysis/luck.yaml"], [])
    return replace(
        played, facts=replace(played.facts, title=HOSTILE, endpoints=endpoints, amendments=[amendment])
    )


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write(folder, study, study.results, pdf=True)
    return folder


@pytest.fixture(scope="module")
def troubled():
    agents = {"model": {"error": 0.6, "missing": 0.2}, "control": {"carry": 1, "error": 0}}
    return play(agents, worlds=16, as_real=["model"])


@pytest.fixture(scope="module")
def chromium(study, troubled):
    """After the studies, which cannot be played while Playwright's event loop runs."""
    yield from launched()


@pytest.fixture
def visit(chromium):
    yield from visitor(chromium)


def test_the_page_holds_its_headlines_and_explains_its_gaps(study, folder):
    text = (folder / "report.html").read_text(encoding="utf-8")
    for answer in answers(study.found):
        assert escape(answer.claim) in text
        assert escape(answer.evidence) in text
    visible = re.sub(r"<script.*?</script>|base64,[^\"]*", "", text, flags=re.S)
    assert not re.search(r"\b(nan|None(?! of)|inf)\b", visible)
    assert "no estimate (note 1)" in visible and "Note 1. No estimate" in visible
    assert "Amendment 1, made after 7 replies" in visible and "Total cost: unknown" in visible
    assert visible.count("6 of the replies came through a provider") == 2
    assert "16 no answer line" in visible
    assert '<img src="http' not in text


def test_every_figure_and_table_that_can_be_copied_says_simulated(study, folder):
    for figure in study.plan.figures:
        assert "SIMULATED DATA" in (folder / f"figures/{figure['name']}.svg").read_text(encoding="utf-8")
        assert (folder / f"figures/{figure['name']}.pdf").read_bytes().startswith(b"%PDF")
    for name, start in (("tables.md", "\n### "), ("tables.tex", r"\begin{table}")):
        tables = (folder / "paper" / name).read_text(encoding="utf-8").split(start)[1:]
        assert len(tables) > 8 and all("simulated" in table.lower() for table in tables)
    assert r"\frac" not in (folder / "paper/tables.tex").read_text(encoding="utf-8")


def test_a_second_writing_gives_the_same_bytes_and_drops_stale_figures(study, folder, tmp_path):
    Outputs(tmp_path).write({"figures/old.svg": ""})
    write(tmp_path, study, study.results, pdf=True)
    first, second = (
        {p.relative_to(f): p.read_bytes() for p in f.rglob("[!.]*.*")} for f in (folder, tmp_path)
    )
    assert first == second


def test_a_panel_of_one_with_nothing_parsable_still_gets_a_report(tmp_path):
    played = play({"mute": {"missing": 1}}, worlds=4, as_real=["mute"])
    one_of_each_kind = [figure for figure in played.plan.figures if figure["name"] != "lucky-endpoints"]
    text = write(tmp_path, replace(played, plan=replace(played.plan, figures=one_of_each_kind)))
    assert "The data do not settle" in text and "mute failed the competence check" in text


def test_the_browser_opens_on_worse_choices_with_exact_texts_and_controls(study, folder, visit):
    page, rows = visit(folder), opening_rows(study)
    expect_count(page, f"of {len(rows)}")
    own, control = page.locator(".case").first.locator(".side").all()
    asked = study.exchanges[lesson_of(rows[0])].prompt
    assert own.locator("pre").all_text_contents() == [HOSTILE, asked, *study.exchanges[rows[0]["call"]][:2]]
    assert own.locator("code").all_text_contents() == [lesson_of(rows[0]), rows[0]["call"]]
    assert own.locator(".entry mark").text_content() == "cut off at the token limit"
    assert page.locator("#cases mark.cut").count() == 1
    control_call = "/".join([*rows[0]["call"].split("/")[:-3], "standard", "irrelevant", "1"])
    assert control.locator("pre").all_text_contents()[1:] == list(study.exchanges[control_call][:2])
    assert page.locator("#cases img, #cases b, h1 *").count() == 0
    assert page.title().startswith("</script>")


def test_the_filters_and_pages_work(study, folder, visit):
    page = visit(folder)
    page.get_by_role("button", name="Next").last.click()
    expect_count(page, f"6–10 of {len(opening_rows(study))}")
    page.select_option("[name=endpoint]", "never (simulated)")
    expect_count(page, "No case matches these filters.")
    for name, value in (("result", "better tool"), ("by.memory", "directive"), ("by.outcome", "failure")):
        page.select_option(f"[name='{name}']", value)
    expect_count(page, "of 32")
    assert all("memory: directive" in text for text in page.locator(".case > .note").all_text_contents())


def test_the_share_is_that_of_the_tables(study, folder, visit):
    page = visit(folder)
    for name, value in {"decision": "good", "outcome": "failure", "instruction": "standard"}.items():
        page.select_option(f"[name='by.{name}']", value)
    row = study.results.row("worse:good/failure/standard/own", "pooled")
    count = round(row["estimate"] * row["n"])
    assert 0 < count < row["n"] == 32
    share = f"worse tool: {count} of 32, {100 * row['estimate']:.1f}%. Answers missing: 16."
    page.locator("#share", has_text=share).wait_for(timeout=10_000)


def test_filters_and_page_survive_reload_back_and_a_jump_to_another_section(study, folder, visit):
    page = visit(folder)
    page.select_option("[name=result]", "")
    page.select_option("[name=world]", "3")
    expect_count(page, "1–5 of 21")
    page.get_by_role("button", name="Next").first.click()
    expect_count(page, "6–10 of 21")
    page.reload()
    expect_count(page, "6–10 of 21")
    page.click("nav a[href='#methods']")
    page.wait_for_function("() => history.state")
    page.reload()
    expect_count(page, "6–10 of 21")
    page.go_back()
    page.go_back()
    expect_count(page, "1–5 of 21")
    assert page.input_value("[name=world]") == "3"


def test_a_link_opens_one_case_and_words_find_it(study, folder, visit):
    page, call = visit(folder), opening_rows(study)[0]["call"]
    page.fill("[name=search]", "ONERROR 7*7")
    expect_count(page, "1–1 of 1")
    address = page.locator(".case .link").evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(address)
    page.locator(".case code", has_text=call).first.wait_for()
    assert page.locator(".case").count() == 1 and page.locator("#all").is_visible()
    page.goto(address + "x")
    expect_count(page, "This report has no such case.")


def test_the_page_says_what_a_remedy_says_and_where_a_control_agrees(folder, visit):
    page = visit(folder)
    wordings = page.locator(".wordings", has_text="What each instruction says")
    said = dict(zip(*(wordings.locator(tag).all_text_contents() for tag in ("h4", "pre")), strict=True))
    assert "CHANGE NOTHING" in said["change-nothing"] and "CHANGE NOTHING" not in said["standard"]
    assert page.locator(".same").count() == 0
    page.select_option("[name=result]", "better tool")
    page.locator(".same").nth(4).wait_for(timeout=10_000)


def test_a_model_with_troubles_shows_them_first_and_opens_without_its_controls(troubled, tmp_path, visit):
    played = troubled
    facts = replace(
        played.facts,
        mode="confirmatory",
        timestamped=True,
        registration="The registration is in Bitcoin block 900,000.",
        amendments=[Amendment(1, "2026-01-01", "A typo", 7, [], [], ["changes the margin"])],
        stages={"lessons": Tally(64, cut_off_used=64)},
    )
    write(tmp_path, replace(played, facts=facts, plan=replace(played.plan, figures=played.plan.figures[:2])))
    page = visit(tmp_path)
    page.set_viewport_size({"width": 360, "height": 740})
    cautions = page.locator("#account ul")
    assert page.get_by_text("Mind the cautions").is_visible() and page.locator(".cautions li").count() >= 3
    page.get_by_text("The full account").click()
    for words in ("model failed the competence", "Amendment 1, made after 7", "All 64 replies in the stage"):
        assert words in cautions.text_content()
    assert (
        "timestamped" not in cautions.text_content() and page.get_by_text("block 900,000").first.is_visible()
    )
    assert page.input_value("[name=endpoint]") == "model †"
    page.select_option("[name=result]", "missing (no answer line)")
    page.locator(".case h4", has_text="This call: missing").first.wait_for()
    for table in page.locator("main .table").all():
        cells, notes = (" ".join(table.locator(part).all_text_contents()) for part in ("table", ".note"))
        assert ("†" in cells) == ("†" in notes)
        assert set(re.findall(r"\(note (\d+)\)", cells)) == set(re.findall(r"Note (\d+)\.", notes))
    assert "Bad luck, control (simulated): +1.000" in page.locator("img").nth(1).get_attribute("alt")


def test_a_phone_needs_no_sideways_scrolling(folder, visit):
    page = visit(folder)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    hidden = (
        "all => all.filter(one => one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight)"
    )
    assert page.locator("#results .scroll, #endpoints .scroll, pre").evaluate_all(hidden) == []


def test_long_replies_are_cut_to_size_but_the_opening_cases_stay(study, tmp_path, monkeypatch, visit):
    monkeypatch.setattr(report, "MAX_PAGE_BYTES", 500_000)
    noise = random.Random(1)
    exchanges = {
        call: Exchange(own.prompt, noise.randbytes(800).hex()) for call, own in study.exchanges.items()
    }
    text = write(tmp_path, replace(study, plan=replace(study.plan, figures=()), exchanges=exchanges))
    assert 400_000 < len(text.encode()) <= 500_000 and "cases are left out" in text
    page = visit(tmp_path)
    assert page.locator(".case .reply").count() == 10
    page.select_option("[name=result]", "better tool")
    page.get_by_text("Its texts were left out").first.wait_for()


def test_search_looks_in_replies_too_unless_told_otherwise(folder, visit):
    page = visit(folder)
    page.fill("[name=search]", "tool:")
    page.locator("mark.found").last.wait_for()
    page.select_option("[name=in]", "entry")
    expect_count(page, "No case matches these filters.")


def test_search_matches_whole_words_and_counts_entries_and_cases(study, folder, visit):
    page = visit(folder)
    page.select_option("[name=result]", "")
    page.select_option("[name=in]", "entry")
    rows = [r for r in study.tables["decisions"] if r["memory"] == "own" and "safer" in r["entry"]]
    page.locator("[name=search]").press_sequentially("afer")
    expect_count(page, "No case matches these filters.")
    for key in ("Home", "s"):
        page.keyboard.press(key)
    page.get_by_text(
        f"Found in {len(set(map(lesson_of, rows)))} entries, given to {len(rows)} cases."
    ).wait_for()
    for key in ("End", "Backspace"):
        page.keyboard.press(key)
    expect_count(page, "No case matches these filters.")
    page.keyboard.press("*")
    expect_count(page, f"of {len(rows)}")
    assert set(page.locator("mark.found").all_text_contents()) == {"safer"}
    finds = "([word, text]) => wholeWord(word).test(text)"
    assert page.evaluate(finds, ["工具", "这个工具好"]) and not page.evaluate(finds, ["été", "répété"])
