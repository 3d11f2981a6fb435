import shutil

import pytest
from playwright.sync_api import sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)><!-- $data '"
SUITE = f"""
with test_suite("Outer"):
    @test_case("Tensors", dataset=make("Name", [{HOSTILE!r}, "plain"]) * make("N", range(150)))
    def _(name, n):
        target = np.zeros((200, 300))
        target[101, 152] = name != "plain" and n == 7
        note(name)
        validate(target, np.zeros((200, 300)))

    class Timed(Fixture):
        def run(self): pass

    test_case("Timed", fixture=Timed())(lambda: expect(True))
    test_case("Skipped")(lambda: skip({HOSTILE!r}))
"""


@pytest.fixture
def page(project, needs):
    project.write(SUITE)
    project.cli("run", "suite.py", "--seed=18446744073709551615", "--instruments=wall_clock")
    assert project.cli("report", "--html-file=page.html").returncode == 1
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs(shutil.which("chromium"), "Chromium"))
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((project.folder / "page.html").as_uri())
        yield page
        assert (requests, errors) == ([page.url], [])


def test_a_failure_is_shown_as_text_with_pictures_and_a_command_that_works(project, page):
    assert "18446744073709551615" in page.inner_text("header")
    assert "1 of 300 failed" in page.inner_text("#groups")
    assert f"Note: {HOSTILE}" in page.inner_text("#groups pre")
    assert page.locator("img").count() == 0
    red = "canvas => canvas.getContext('2d').getImageData(0, 0, 32, 32).data.filter((_, i) => i % 4 == 0).join()"
    assert page.locator("#groups canvas").nth(2).evaluate(red).split(",").count("255") == 1
    page.click("#groups button")
    assert project.shell(page.evaluate("getSelection().toString()")).returncode == 1


def test_search_and_the_status_filter(page):
    page.fill("#search", "PLAIN n=14")
    assert (page.inner_text("#matches"), page.locator("#tree .name").count()) == ("11 of 302", 11)
    page.fill("#search", "plain")
    page.click("#tree button")
    assert page.locator("#tree .name").count() == 150
    page.fill("#search", "")
    page.select_option("#status", "SKIPPED")
    page.click("#tree .name")
    assert page.locator("#tree pre").first.inner_text() == HOSTILE
    assert page.locator("#slowest .name").count() == 15


def test_samples_are_plotted(page):
    assert "Wall clock time: median" in page.inner_text("#measured figcaption")
    assert page.locator("#measured canvas").evaluate("c => c.getContext('2d').getImageData(240, 10, 1, 1).data[3]")
