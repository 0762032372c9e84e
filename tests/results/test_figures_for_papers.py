"""Held-out predictions, numbers at risk, and labels that stay clear of each other."""

import pickle
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import riata as ri


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("loss", [ri.Gaussian, ri.Poisson, ri.Multinomial, ri.Ordinal])
def test_predictions_are_those_of_the_fold_that_held_each_row_out(rng, loss):
    X = rng.standard_normal((60, 4))
    y = np.digitize(X[:, 0] + rng.standard_normal(60), [-0.5, 0.5])
    folds = np.arange(60) % 3
    cv = ri.lasso(X, loss(y), standardize=True).cv(folds=folds, n_lams=8)
    for fold in range(3):
        test = folds == fold
        fit = ri.lasso(X[~test], loss(y[~test]), standardize=True).fit(cv.lam_min)
        np.testing.assert_allclose(cv.predictions[test], fit.predict(X[test]), atol=1e-4)
    with pytest.raises(RuntimeError, match="training data"):
        pickle.loads(pickle.dumps(cv)).predictions  # noqa: B018


def test_predictions_reproduce_the_score(rng):
    X = rng.standard_normal((40, 6))
    y = X[:, 0] + rng.standard_normal(40)
    curves = [ri.Model(X, y, ri.MCP()).cv(folds=4), *ri.relaxed_lasso(X, y, [1, 0.25], folds=4)._curves]
    for cv in curves:
        assert np.mean((cv.predictions - y) ** 2) == pytest.approx(np.nanmin(cv.mean), rel=1e-4)
    once = ri.lasso(X, y).cv(folds=[(np.arange(20), np.arange(20, 30)), (np.arange(25), np.arange(25, 35))])
    assert np.flatnonzero(~np.isnan(once.predictions)).tolist() == list(range(20, 35))


@pytest.mark.parametrize("late", [False, True])
def test_the_table_counts_the_rows_at_risk_at_each_tick(rng, late):
    time = rng.integers(3, 11, 50)
    start = rng.integers(0, 3, 50) * late
    group = np.arange(50) % 2
    ax = ri.kaplan_meier(time, rng.random(50) < 0.7, by=group, start=start if late else None).plot()
    ticks = np.array([tick for tick in ax.get_xticks() if 0 <= tick <= 10])[:, None]
    present = (start < np.maximum(ticks, 0.5)) & (ticks <= time)
    expected = [str(each) for k in (0, 1) for each in (k, *present[:, group == k].sum(axis=1))]
    assert [text.get_text() for text in ax.texts] == ["Number at risk", *expected]
    ax.figure.canvas.draw()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())
    assert all(text.get_window_extent().y0 >= 0 for text in ax.texts)


def assert_apart(ax):
    ax.figure.canvas.draw()
    low, high = sorted(ax.get_xlim())
    labels = [label for label in ax.get_xticklabels(which="both") if low <= label.get_position()[0] <= high]
    boxes = sorted(
        (label.get_window_extent() for label in labels if label.get_text()), key=lambda box: box.x0
    )
    assert len(boxes) > 1
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))


@pytest.mark.parametrize("ratio", [0.9, 0.4, 0.11, 0.05])
def test_the_lams_of_a_short_path_do_not_overlap(rng, ratio):
    X = rng.standard_normal((30, 3))
    assert_apart(ri.lasso(X, 0.01 * X[:, 0]).path(n_lams=5, min_ratio=ratio).plot())


def test_long_levels_end_at_their_ticks(rng):
    X = pd.DataFrame({"short": ["a", "b", "c"] * 20, "long": [f"a long level {k % 4}" for k in range(60)]})
    short, long = ri.spam(X, rng.standard_normal(60)).fit(0.01).plot_components()
    assert_apart(short)
    assert {(label.get_rotation(), label.get_ha()) for label in long.get_xticklabels()} == {(45, "right")}
