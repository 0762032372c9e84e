import numpy as np
import pandas as pd
import polars as pl
import pytest

import riata as ri
from riata.results import display

HOSTILE = "<script>$x$ & y"


@pytest.fixture
def model(small):
    X, y = small
    return ri.lasso(pd.DataFrame(X, columns=[HOSTILE, "lam", "c", "d"]), y)


def test_summary_names_what_is_selected(model):
    fit = model.fit(0.9 * model.lam_max)
    rows = dict(line.rsplit(None, 1) for line in fit.summary().split("\n\n")[1].splitlines()[1:])
    assert list(rows) == ["(intercept)", HOSTILE]
    assert float(rows[HOSTILE]) == pytest.approx(fit.coef[0], rel=1e-5)
    assert "optimal" in fit.summary()


def test_html_keeps_names_as_text(model):
    page = model.fit(0.1)._repr_html_()
    assert "&lt;script&gt;$x$ &amp; y" in page
    assert "<script>" not in page


def test_frames_are_of_the_callers_kind(small):
    X, y = small
    fit = ri.lasso(pl.DataFrame(X, schema=list("abcd")), y).fit(0.1)
    assert fit.to_frame().equals(pl.DataFrame({"name": list("abcd"), "coef": fit.coef}))
    assert isinstance(fit.to_frame("pandas"), pd.DataFrame)
    with pytest.raises(ValueError, match="backend"):
        fit.to_frame("excel")


def test_a_frame_needs_a_library_to_hold_it(small, monkeypatch):
    monkeypatch.setattr("riata.results.display.find_spec", lambda name: None)
    with pytest.raises(ImportError, match="install pandas or polars"):
        ri.lasso(*small).fit(0.1).to_frame()


def test_path_frame_holds_every_coefficient(model):
    path = model.path(n_lams=5)
    frame = path.to_frame()
    np.testing.assert_array_equal(frame[[HOSTILE, "lam_", "c", "d"]], path.coefs)
    np.testing.assert_array_equal(frame["lam"], path.lams)
    assert frame["selected"].tolist() == [len(fit.support) for fit in path]


def test_long_paths_and_curves_are_thinned(model):
    cv = model.cv(folds=3, n_lams=20)
    assert cv.path._repr_html_().count("<tr>") == 1 + display.MAX_LAMS
    marked = next(line for line in cv.summary().splitlines() if "  min" in line)
    assert float(marked.split()[0]) == pytest.approx(cv.lam_min, rel=1e-5)
    np.testing.assert_array_equal(cv.to_frame()["mean"], cv.mean)


def test_a_column_per_task(small):
    X, y = small
    fit = ri.lasso(X, pd.DataFrame({"name": y, "other": -y})).fit(0.1)
    np.testing.assert_array_equal(fit.to_frame()[["coef[name]", "coef[other]"]], fit.coef)
    assert "coef[other]" in fit.summary()


def test_a_long_summary_shows_the_largest(rng):
    X = rng.standard_normal((60, 50))
    text = ri.ridge(X, 9 * X[:, 49]).fit(0.1).summary()
    assert "x49" in text
    assert "and 20 smaller" in text


def test_a_curve_that_is_still_falling_says_so(model):
    assert "least lam tried" in model.cv(3, n_lams=3, min_ratio=0.5).summary()
    assert "least lam tried" not in model.cv(3, [model.lam_max, 0]).summary()
