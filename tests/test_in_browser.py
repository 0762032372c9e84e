"""The built manual and the live lessons, in a browser as wide as a laptop and as a phone."""

import html
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from teaching import FOLDER, NAMES, load

import riata as ri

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

# What is cut off on a page of the manual, and any formula or included file that was left as its source
FAULTS_OF_PAGE = rf"""() => {{
    const article = document.querySelector("article");
    const cut = ({CUT_OFF})([...article.querySelectorAll("table, math, img, pre, h1, h2, h3")]);
    const spilt = [...article.querySelectorAll("table, math")].filter(
        element => element.getBoundingClientRect().right > article.getBoundingClientRect().right + 1
    );
    const prose = article.cloneNode(true);
    prose.querySelectorAll("code").forEach(code => code.remove());
    return [
        ...new Set([...cut, ...spilt.map(element => element.outerHTML.slice(0, 200))]),
        ...prose.textContent.match(/\$.+?\$|\\[a-zA-Z(]+/g) ?? [],
        ...article.textContent.match(/--8 ?<.*/g) ?? [],
    ];
}}"""
SET_ARTICLE = "html => { document.querySelector('article').innerHTML = html }"
SEARCHES = {
    "ri.lasso": "reference/models/lasso/",
    "ri.Binomial": "reference/losses/Binomial/",
    "group_lasso": "reference/models/group_lasso/",
    "fit.predict": "reference/results/Fit/",
    "lasso": "lasso/",
    "logistic regression": "logistic/",
    "cross-validation": "cross-validation/",
    "poisson regression": "counts/",
    "survival analysis": "survival/",
    "missing values": "frames/",
    "p-values": "inference/",
    "confidence intervals": "inference/",
    "save model": "saving/",
    "pipeline": "estimators/",
    "elastic net": "lasso/",
    "change points": "signals/",
    "glmnet": "moving/",
    "custom penalty": "custom/",
}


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


def at_each_width(page):
    """Resizes the window to each width in turn. The present one is first, as a resize is slow."""
    for width in sorted(WIDTHS, key=lambda width: width != page.viewport_size["width"]):
        page.set_viewport_size({"width": width, "height": 700})
        yield width


def check_layout(page, selector):
    for width in at_each_width(page):
        assert page.locator(selector).evaluate_all(CUT_OFF) == [], (page.url, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def ends(lesson):
    """Each control with an end of its range, and the key that takes it there."""
    for name, control in lesson.CONTROLS.items():
        if control.values:
            yield name, control.values[-1], "End"
            yield name, control.values[0], "Home"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder of the built manual."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture
def served(site):
    """The manual's address on a web server, which its search needs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_search_finds_the_right_page_first(served):
    with browser_page(served) as page:
        page.goto(served)
        box = page.get_by_role("textbox", name="Search")
        first = page.locator(".md-search-result__link").first
        found = {}
        for query in SEARCHES:
            box.clear()
            box.press("End")  # the theme listens for keys
            expect(first).to_have_count(0, timeout=PATIENCE)
            box.fill(query)
            box.press("End")
            found[query] = re.split("[?#]", first.get_attribute("href").removeprefix(served))[0]
        assert found == SEARCHES


def test_every_page_fits_the_screen_and_loads_nothing_from_the_network(site):
    entries = sorted(site.glob("reference/*/*/index.html"))
    assert set(ri.__all__) - {"testing"} <= {file.parent.name for file in entries}
    # The reference's entries differ only in their articles, so one of them is given all the articles.
    articles = [re.search(r"<article.*?>(.*)</article>", file.read_text(), re.DOTALL)[1] for file in entries]
    faults = {}
    with browser_page(site.as_uri()) as page:
        for file in [*sorted(set(site.rglob("index.html")) - set(entries)), entries[0]]:
            page.goto(file.as_uri())
            if file in entries:
                page.evaluate(SET_ARTICLE, "".join(articles))
            for width in at_each_width(page):
                faults[str(file.relative_to(site)), width] = page.evaluate(FAULTS_OF_PAGE)
        assert {place: found for place, found in faults.items() if found} == {}

        too_wide = "<table><tr><td>" + "w" * 300 + "</td></tr></table> $x$"
        page.evaluate(SET_ARTICLE, too_wide)
        assert len(page.evaluate(FAULTS_OF_PAGE)) == 2


def test_the_gallery_shows_each_figure_with_its_code(site):
    page = html.unescape(re.sub(r"<(?!img).*?>", "", (site / "gallery" / "index.html").read_text()))
    scripts = sorted((ROOT / "reference_problems" / "case_studies").glob("[0-9]*.py"))
    assert scripts
    for script in scripts:
        assert f"{script.stem}.png" in page
        assert script.read_text().strip() in page


def test_the_lessons_pages_work_with_no_python_and_no_network(site):
    parts = ".lesson :is(p, li, math, img, input, select)"
    with browser_page(site.as_uri()) as page:
        for name in NAMES:
            lesson = load(name)
            page.goto((site / "lessons" / name / "index.html").as_uri())
            stage = page.locator(".lesson-scene")
            check_layout(page, parts)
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


def test_one_command_serves_every_live_lesson(classroom):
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
            check_layout(page, parts)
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
