"""Each lesson, in the built manual and live, at both ends of each control, on a laptop and on a phone."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from teaching import FOLDER, NAMES, load

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")

ROOT = Path(__file__).parents[1]
WIDTHS = (1024, 390)
PATIENCE = 120_000  # milliseconds; a first fit may have to compile
# Those of the elements that reach past the window, or past a box that clips or scrolls them
CUT_OFF = """elements => elements.filter(element => {
    const box = element.getBoundingClientRect();
    if (!box.width) return false;
    for (let outer = element.parentElement; outer; outer = outer.parentElement) {
        const edge = outer.getBoundingClientRect();
        if (getComputedStyle(outer).overflowX != "visible" && box.right > edge.right + 1) return true;
    }
    return box.left < 0 || box.right > innerWidth + 1;
}).map(element => element.outerHTML.slice(0, 200))"""


@contextmanager
def browser_page(origin):
    """A page that may ask for nothing but what is under `origin`. No other host's name resolves."""
    requests = []
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert requests
    assert [url for url in requests if not url.removeprefix("blob:").startswith((origin, "data:"))] == []


def check_layout(page, selector, screenshots=None):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 2100 if width < 500 else 1300})
        assert page.locator(selector).evaluate_all(CUT_OFF) == [], (page.url, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if screenshots:
            page.screenshot(path=f"{screenshots}_{width}.jpg")


def ends(lesson):
    """Each control with an end of its range, and the key that takes it there."""
    for name, control in lesson.CONTROLS.items():
        if control.values:
            yield name, control.values[-1], "End"
            yield name, control.values[0], "Home"


def test_the_pages_work_with_no_python_and_no_network(tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "-q", "-d", site], cwd=ROOT, check=True
    )
    parts = ".lesson :is(p, li, math, img, input, select)"
    with browser_page(site.as_uri()) as page:
        for name in NAMES:
            lesson = load(name)
            page.goto((site / "lessons" / name / "index.html").as_uri())
            stage = page.locator(".lesson-scene")
            check_layout(page, parts, screenshots=tmp_path / name)
            position = {key: control.start for key, control in lesson.CONTROLS.items()}
            for key, value, press in ends(lesson):
                if not lesson.CONTROLS[key].on_page:
                    continue
                before = stage.get_attribute("data-position")
                control = page.locator(".lesson-controls :is(input, select)").nth(list(position).index(key))
                control.click(trial=True)  # nothing covers it
                control.press(press)
                expect(stage).not_to_have_attribute("data-position", before)
                position[key] = value
                expected = lesson.scene(**position)
                check_text(stage, expected)
                assert stage.locator("img").evaluate_all(
                    "all => all.map(image => image.naturalWidth > 0)"
                ) == [True] * len(expected.panels)
                assert stage.locator("math").count() > 0
                check_layout(page, parts)


def check_text(within, scene):
    """The words between the formulas are those of this scene, and no formula is left as LaTeX."""
    phrases = re.split(r"\$.*?\$|<.*?>|\*\*|\n-?", scene.markdown())
    contains_all = "([element, phrases]) => phrases.every(each => element.textContent.includes(each.trim()))"
    within.page.wait_for_function(contains_all, arg=[within.element_handle(), phrases])
    assert "$" not in within.inner_text()


@pytest.fixture
def classroom(tmp_path):
    """The address at which the manual's command serves all the lessons."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "marimo",
        "run",
        FOLDER,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--headless",
    ]
    environment = os.environ | {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "true"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.kill()


def test_one_command_serves_every_live_lesson(classroom, tmp_path):
    parts = "#App :is(.paragraph, li, .katex-html > *, img, [role=slider], input[type=text], select)"
    shared = load("lesson")
    with browser_page(classroom) as page:
        page.goto(classroom)
        links = page.locator("a[href*='file=']")
        expect(links).to_have_count(len(NAMES), timeout=PATIENCE)
        for name, address in zip(NAMES, links.evaluate_all("all => all.map(link => link.href)"), strict=True):
            lesson = load(name)
            page.goto(address)
            position = {key: control.start for key, control in lesson.CONTROLS.items()}
            picture = page.locator("#App img").first
            check_text(page.locator("#App"), lesson.scene(**position))
            check_layout(page, parts, screenshots=tmp_path / name)
            for key, value, press in ends(lesson):
                control = page.locator("#App :is(marimo-slider, marimo-dropdown, marimo-text)").nth(
                    list(position).index(key)
                )
                if isinstance(value, str):
                    control.locator("select").select_option(value)
                else:
                    control.get_by_role("slider").click(trial=True)  # nothing covers it
                    control.get_by_role("slider").press(press)
                position[key] = value
                expected = lesson.scene(**position)
                expect(picture).to_have_attribute(
                    "src", shared.data_url(shared.as_svg(expected.panels[0])), timeout=PATIENCE
                )
                check_text(page.locator("#App"), expected)
                check_layout(page, parts)

        page.locator("marimo-text input").first.fill("-cp.norm1(b)")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That model cannot be fitted")).to_be_visible(timeout=PATIENCE)
        check_layout(page, parts)
