"""A real browser for the tests of pages."""

import re
import shutil

import pytest


def launched():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


def visitor(chromium):
    """Opens a page, and fails the test on any console message or any request beyond the file."""
    page, trouble = chromium.new_page(), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda r: r.url.startswith(("data:", "blob:", "file:")) or trouble.append(r))

    def opened(folder, name="report.html", ready=".case"):
        page.goto("about:blank")
        page.goto((folder / name).as_uri())
        page.locator(ready).first.wait_for()
        return page

    yield opened
    page.close()
    assert trouble == []


def expect_count(page, text):
    page.locator(".count", has_text=re.compile(f"{text}$")).first.wait_for()
