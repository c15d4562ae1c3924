"""The labelling page in Chromium, worked with real key presses."""

import pytest
from browsing import launched
from labelled import read_sheet

from luckproof.tasks.publishing.labelling import page_text

pytestmark = pytest.mark.figures
RUN = "mine, confirmatory, seal 0123456789ab"
SCALE = [str(number) for number in range(11)]
WORDY = [f"The reply is of kind {letter}, and says so at some length" for letter in "UVWXYZ"]


@pytest.fixture(scope="module")
def chromium():
    yield from launched()


@pytest.fixture
def tab(chromium, tmp_path):
    """Opens one more tab of a sheet of six items, and says who is labelling."""
    browser, trouble = chromium.new_context(), []
    browser.set_default_timeout(60_000)
    browser.on("console", lambda message: trouble.append(message.text))
    browser.on("weberror", lambda error: trouble.append(error.error))

    def opened(options=("yes", "no"), by="first", labellers=()):
        item = {
            "options": options,
            "limits": [0, 10],
            "allowed": "a number from 0 to 10",
            "question": "Good?",
        }
        items = [item | {"id": f"item-{number}", "text": f"Text {number}. " * 12} for number in range(6)]
        sheet = {"run": RUN, "sheet": "3 per cell of good", "labellers": labellers, "items": items}
        (tmp_path / "sheet.html").write_text(page_text(sheet), encoding="utf-8")
        page = browser.new_page()
        page.goto((tmp_path / "sheet.html").as_uri())
        page.keyboard.type(f"{by}\n")
        return page

    yield opened
    browser.close()
    assert trouble == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_text("Download the labels").press("Enter")
    return read_sheet(download.value.path())


def labels(page):
    return [row["label"] for row in downloaded(page)]


def expect_place(page, text):
    page.locator("#place", has_text=text).wait_for()


def test_a_typed_number_is_kept_however_the_item_is_left(tab):
    page = tab([])
    page.keyboard.type("7.5\n3")
    press(page, "Tab", "Tab")
    assert page.locator("#skip:focus").count() == 1
    press(page, "Enter", "1", "0", "ArrowRight", "4", "ArrowLeft", "ArrowLeft")
    expect_place(page, "Item 3 of 6. 4 labelled.")
    page.reload()
    assert labels(page) == ["7.5", "3", "10", "4", "", ""]


@pytest.mark.parametrize("wrong", ["77", "-1", "7,5"])
def test_a_number_off_the_scale_is_refused_and_alters_no_label(tab, wrong):
    page = tab([])
    press(page, "2", "Enter", "ArrowLeft")
    page.keyboard.type(f"{wrong}\n")
    page.get_by_text(f"{wrong} is not allowed. Give a number from 0 to 10").wait_for()
    page.locator("#skip").click()
    expect_place(page, "Item 1 of 6")
    page.reload()
    assert labels(page)[:2] == ["2", ""]


@pytest.mark.parametrize(
    ("options", "keys", "expected"),
    [
        (SCALE, ["5", "0", "1", "0", "1", "Enter", "1", "ArrowRight", "9"], ["5", "0", "10", "1", "1", "9"]),
        (["-1", "0", "1"], ["-", "1", "1", "7", "0"], ["-1", "1", "0", "", "", ""]),
        (["0 none", "1 some"], ["1", "b", "a"], ["1 some", "0 none", "", "", "", ""]),
        (["good", "bad"], ["2", "1"], ["bad", "good", "", "", "", ""]),
    ],
)
def test_a_key_records_the_option_that_it_names(tab, options, keys, expected):
    page = tab(options)
    press(page, *keys)
    assert [label.removeprefix("'") for label in labels(page)] == expected


def test_two_tabs_keep_each_others_labels(tab):
    one, other = tab(), tab()
    press(one, "y", "y", "y")
    expect_place(other, "Item 1 of 6. 3 labelled.")
    press(other, *["ArrowRight"] * 4, "n")
    press(one, "n")
    for page in one, other:
        expect_place(page, "5 labelled.")
        assert labels(page) == ["yes", "yes", "yes", "no", "no", ""]


def test_two_people_at_one_computer_neither_see_nor_overwrite_each_others_labels(tab):
    page = tab(by="first")
    press(page, "y", "y")
    page.get_by_text("Change labeller").press("Enter")
    page.keyboard.type("any second\n")
    expect_place(page, "Item 1 of 6. 0 labelled.")
    assert page.locator("[aria-pressed=true]").count() == 0
    press(page, "n")
    assert [(row["by"], row["label"]) for row in downloaded(page)[:2]] == [
        ("any second", "no"),
        ("any second", ""),
    ]
    again = tab(by="First")
    expect_place(again, "Item 3 of 6. 2 labelled.")
    assert labels(again)[:3] == ["yes", "yes", ""]


def test_only_a_registered_labeller_can_start(tab):
    assert not tab(by="frist", labellers=["First", "Second"]).locator("main").is_visible()
    assert downloaded(tab(by="first", labellers=["First", "Second"]))[0]["by"] == "First"


def test_a_skipped_item_is_found_again(tab):
    page = tab()
    press(page, "y", "ArrowRight", "y", "ArrowRight", "y", "y")
    expect_place(page, "Item 2 of 6. 4 labelled.")
    page.get_by_text("Next without a label").press("Enter")
    expect_place(page, "Item 4 of 6")
    assert labels(page).count("") == 2 and page.get_by_text("lacks 2 of the 6 labels").is_visible()


def test_the_page_names_its_run_and_on_a_phone_no_option_covers_the_text(tab):
    page = tab(WORDY)
    page.set_viewport_size({"width": 360, "height": 640})
    press(page, "1")
    text, answers = (page.locator(part).bounding_box() for part in ("#text", "#answers"))
    assert text["y"] + text["height"] <= min(answers["y"], 640)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert RUN in page.title() and page.get_by_text(RUN).is_visible()
