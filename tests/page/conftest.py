import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(needs):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs(shutil.which("chromium"), "Chromium"))


@pytest.fixture
def visit(browser):
    """Open a file in a new tab. No page may ask for anything else, or throw."""
    tabs, requests, errors = [], [], []

    def opened(path, address="", **options):
        tabs.append(tab := browser.new_page(**options))
        tab.set_default_timeout(10_000)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(path.resolve().as_uri() + address)
        return tab

    yield opened
    for tab in tabs:
        tab.close()
    assert ([url for url in requests if ".html" not in url], errors) == ([], [])
