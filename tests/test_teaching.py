"""The lessons and the case studies run, and every fit in them is certified (a warning is an error)."""

import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest

PROBLEMS = Path(__file__).parents[1] / "reference_problems"
LESSONS = sorted((PROBLEMS / "teaching").glob("[0-9]*.py"))
STUDIES = sorted((PROBLEMS / "case_studies").glob("[0-9]*.py"))


def stem(path):
    return path.stem


def test_none_is_missing():
    assert (len(LESSONS), len(STUDIES)) == (7, 17)


@pytest.mark.parametrize("lesson", LESSONS, ids=stem)
def test_lesson_runs_at_both_ends_of_its_sliders(lesson):
    import marimo

    app = runpy.run_path(str(lesson))["app"]
    _, defined = app.run()
    assert len(defined["figure"].axes) >= 2
    sliders = {name: value for name, value in defined.items() if isinstance(value, marimo.ui.slider)}
    assert sliders
    for end in ("start", "stop"):
        moved = {name: SimpleNamespace(value=getattr(slider, end)) for name, slider in sliders.items()}
        assert app.run(defs=moved)[1]["figure"] is not defined["figure"]


@pytest.mark.parametrize("study", STUDIES, ids=stem)
def test_case_study_runs_with_no_data_folder(study, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("RIATA_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(study.parent)
    with matplotlib.rc_context():
        runpy.run_path(str(study), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Data: " in printed
    assert "Certificate(optimal" in printed
    assert (tmp_path / f"{study.stem}.png").stat().st_size > 10_000


@pytest.fixture
def served_lesson(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "marimo", "run", str(LESSONS[0]), "--headless", "--port", str(port)]
    environment = os.environ | {"MARIMO_SKIP_UPDATE_CHECK": "1"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_moving_a_slider_in_a_browser_refits(served_lesson, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 1300})
        page.goto(served_lesson)
        expect(page.get_by_text("4 of 10 variables are selected")).to_be_visible(timeout=120_000)
        page.screenshot(path=tmp_path / "before.png")
        page.get_by_role("slider").press("Home")
        expect(page.get_by_text("8 of 10 variables are selected")).to_be_visible(timeout=60_000)
        page.screenshot(path=tmp_path / "after.png")
        browser.close()
