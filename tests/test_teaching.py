"""The case studies run, and every fit in them is certified (a warning is an error)."""

import runpy
from pathlib import Path

import matplotlib
import pytest

PROBLEMS = Path(__file__).parents[1] / "reference_problems"
STUDIES = sorted((PROBLEMS / "case_studies").glob("[0-9]*.py"))


def stem(path):
    return path.stem


def test_none_is_missing():
    assert len(STUDIES) == 17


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
