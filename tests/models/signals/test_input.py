"""Signals as users hold them, and input that must be refused."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import riata as ri

ALONG_X = {
    "isotonic": (ri.isotonic, None),
    "nearly isotonic": (ri.nearly_isotonic, 0.5),
    "degree 0": (lambda *a, **k: ri.trend_filter(*a, degree=0, **k), 0.5),
    "degree 1": (ri.trend_filter, 0.5),
    "degree 2": (lambda *a, **k: ri.trend_filter(*a, degree=2, **k), 0.5),
}
along_x = pytest.mark.parametrize(("factory", "lam"), ALONG_X.values(), ids=ALONG_X)
Y = np.array([1.0, 5, 2, 8, 3, 9, 4, 7])


@along_x
def test_tied_x_adds_weights_in_any_order(factory, lam, rng):
    x, y, order = np.array([1, 2, 2, 2, 3]), np.array([4, 0, 1, 2, 5]), rng.permutation(5)
    pooled, fit = (
        factory([4, 1, 5], [1, 2, 3], weights=[1, 3, 1]).fit(lam),
        factory(y[order], x[order]).fit(lam),
    )
    assert_allclose(fit.coef, pooled.coef[x[order] - 1])
    assert fit.objective == pytest.approx(pooled.objective + 1)
    assert_allclose(ri.isotonic(y, x).fit().coef, [1.75, 1.75, 1.75, 1.75, 5])
    apart = fit.coef + np.array([0, 0.1, -0.1, 0, 0])[order]
    assert not factory(y[order], x[order]).certify(apart, 0, lam).ok


@along_x
def test_a_missing_value_or_zero_weight_is_a_deleted_row(factory, lam):
    gone = np.isin(np.arange(8), [0, 4])
    deleted = factory(Y[~gone], np.flatnonzero(~gone)).fit(lam)
    for model in (factory(np.where(gone, np.nan, Y)), factory(Y, weights=~gone)):
        fit = model.fit(lam)
        assert_allclose(fit.coef, deleted.predict(np.arange(8)))
        assert fit.objective == pytest.approx(deleted.objective)


@along_x
def test_runs_are_independent_wherever_their_rows_are(factory, lam, rng):
    y, by = rng.standard_normal(24), rng.permutation(np.repeat(["b", "a", "c"], 8))
    fit = factory(y, by=list(by)).fit(lam)
    for label in "abc":
        alone = factory(y[by == label]).fit(lam)
        assert_allclose(fit.coef[by == label], alone.coef)
        assert_allclose(fit.predict([2.5, 9], by=label), alone.predict([2.5, 9]))


def test_a_run_with_nothing_observed_gets_the_mean_of_the_rest():
    fit = ri.fused_signal([1, 3, np.nan, np.nan], by=[0, 0, 1, 1]).fit(0.5)
    assert_allclose(fit.coef, [1.5, 2.5, 2, 2])


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize(
    "factory",
    [
        ri.fused_signal,
        ri.nearly_isotonic,
        ri.isotonic,
        ri.smooth_distribution,
        lambda y: ri.fused_signal(y, sparsity=1, weights=y, edge_weights=[0.2, 3][: len(y) - 1]),
        lambda y: ri.trend_filter(y, degree=len(y) - 1),
        lambda y: ri.trend_filter(y, degree=min(len(y) - 1, 1)),
        lambda y: ri.total_variation(y[None]),
        lambda y: ri.fused_lasso(np.vander(np.arange(5), len(y) + 1)[:, :-1], Y[:5]),
    ],
)
def test_very_short_signals(factory, n):
    model = factory(np.array([2.0, 1, 1000])[:n])
    assert model.cross_check(0.25).ok
    assert model.path(n_lams=3).ok
    fit = model.fit(0.25)
    assert fit.certificate.gap < 1e-6
    assert "stationarity holds" in repr(fit.explain())


@pytest.mark.parametrize("value", [0, 0.1, 1e9])
@pytest.mark.parametrize(
    "factory", [ri.fused_signal, ri.trend_filter, lambda y: ri.total_variation(y.reshape(4, 5))]
)
def test_a_constant_signal_is_its_own_fit(factory, value):
    model = factory(np.full(20, value))
    assert model.lam_max == 0
    for fit in model.path([0, 1e-3, 1]):
        assert_allclose(fit.coef, value, rtol=1e-15)
        assert len(fit.segments) == 1


def test_views_lists_and_other_types_agree_and_are_left_alone():
    frozen = Y.copy()
    frozen.flags.writeable = False
    for y in (frozen[::2], [1, 2, 3, 4], Y[::2].astype("float32"), pd.Series([1, 2, 3, 4]), Y[::2, None]):
        assert_allclose(ri.fused_signal(y).fit(0.25).coef, [1.25, 2, 3, 3.75])
    nullable = pd.Series([1, None, 3], dtype="Int64")
    assert_allclose(ri.fused_signal(nullable).fit(0.25).coef, [1.25, 2, 2.75])
    image = np.arange(12).reshape(3, 4) ** 2 % 7
    assert_allclose(ri.total_variation(image.T).fit(0.4).coef, ri.total_variation(image).fit(0.4).coef.T)
    y = np.array([1, np.nan, 3])
    model = ri.fused_signal(y)
    model.fit(0).coef[:] = 0
    assert np.isnan(y[1])
    assert_allclose(pickle.loads(pickle.dumps(model.fit(0))).coef, [1, 2, 3])


def test_dates_count_in_days():
    days = np.array([0, 1, 2, 5, 6, 7, 8, 12])
    dates = pd.Series(np.datetime64("2001-03-01") + days)
    fit, plain = ri.trend_filter(Y, dates).fit(0.5), ri.trend_filter(Y, days).fit(0.5)
    assert_allclose(fit.coef, plain.coef)
    assert_array_equal(fit.knots, np.datetime64("2001-03-01") + plain.knots.astype(int))
    assert_allclose(fit.predict(dates[:2]), fit.coef[:2])


def test_every_way_of_giving_edges(rng):
    pairs, costs = np.array([(0, 3), (5, 1), (2, 7), (3, 5)]), np.array([1.0, 2, 0.5, 3])
    matrix = sp.coo_array((costs, pairs.T), (8, 8))
    expected = ri.fused_signal(Y, pairs, edge_weights=costs).fit(0.7, "clarabel").coef
    for edges in (np.column_stack([pairs, costs]).tolist(), matrix, matrix + matrix.T):
        assert_allclose(ri.fused_signal(Y, edges).fit(0.7).coef, expected)
    assert_allclose(ri.fused_signal(Y, []).fit(1).coef, Y)
    X = pd.DataFrame(rng.standard_normal((8, 3)), columns=["a", "b", "c"])
    fit = ri.fused_lasso(X, Y, [("c", "a")]).fit(10)
    assert fit.coef[0] == fit.coef[2] != fit.coef[1]


REFUSED = [
    (lambda: ri.fused_signal(Y, [(0, 8)]), "out of range: edge 0"),
    (lambda: ri.fused_signal(Y, [(0, 1), (-1, 2)]), "out of range: edge 1"),
    (lambda: ri.fused_signal(Y, [(0, 1.5)]), "integers"),
    (lambda: ri.fused_signal(Y, [0, 1]), "edges must be pairs"),
    (lambda: ri.fused_signal(Y, [(0, 1, -1)]), "weights in edges.* must not be negative"),
    (lambda: ri.fused_signal(Y, edge_weights=[1, 2]), "edge_weights.* has length 2"),
    (lambda: ri.fused_signal(Y, weights=-Y), "weights must not be negative"),
    (lambda: ri.fused_signal(Y, weights=0 * Y), "weights are all zero"),
    (lambda: ri.fused_signal(Y, weights=Y * np.nan), "weights has a missing value"),
    (lambda: ri.fused_signal(Y, sparsity=-1), "sparsity"),
    (lambda: ri.fused_signal([]), "no rows"),
    (lambda: ri.fused_signal([np.nan]), "all are missing"),
    (lambda: ri.fused_signal([1, np.inf]), "infinite value at row 1"),
    (lambda: ri.fused_signal(np.eye(3)), "one-dimensional"),
    (lambda: ri.fused_signal(Y, by=[1, 2]), "by has length 2"),
    (lambda: ri.fused_signal([1, 2], by=["a", None]), "by has a missing label at row 1"),
    (lambda: ri.fused_signal(Y).fit(), "lam is needed"),
    (lambda: ri.total_variation(Y), "must be an image"),
    (lambda: ri.trend_filter([1, 2, 3], degree=3), "too few points for degree 3"),
    (lambda: ri.trend_filter([1, 2, 3], [1, 1, 1]), "too few points.* has 1"),
    (lambda: ri.trend_filter([1, 2, 3], by=["a", "a", "b"]), "by='b' has 1"),
    (lambda: ri.trend_filter(Y, degree=4), "degree must be at most 3"),
    (lambda: ri.isotonic([1, 2], [0, np.nan]), "x has a missing value .* row 1"),
    (lambda: ri.isotonic(pd.Series(Y), pd.Series(Y)[::-1]), "index of x"),
    (lambda: ri.isotonic(Y, by=Y > 4).fit().predict([1]), "by must be given"),
    (lambda: ri.smooth_distribution([0.5, 0.5], [1, 0]), "reference must be positive"),
    (lambda: ri.smooth_distribution([1.5, -0.5]), "y must not be negative"),
    (lambda: ri.fused_lasso(np.eye(8), Y, [(0, 9)]), "out of range"),
    (lambda: ri.fused_lasso(np.eye(8), Y, [("x0", "q")]), "unknown column, 'q'"),
    (lambda: ri.Model(np.eye(8), Y, ri.Generalized(np.eye(3))), "D must be a matrix with .* 8 columns"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_kernels_stay_within_short_signals():
    """Uncompiled, every index is checked."""
    script = """
import numpy as np, riata as ri
for n in (1, 2, 3, 9):
    y, costs = np.append(np.arange(n - 1) % 2, 1000), np.arange(1, n) ** 2
    models = [ri.fused_signal(y, sparsity=0.1, edge_weights=costs), ri.isotonic(y), ri.nearly_isotonic(y)]
    models += [ri.trend_filter(y, degree=min(n - 1, 3)), ri.total_variation(y[None])]
    assert all(model.path([0.01, 1, 1e4]).ok for model in models)
assert ri.fused_signal(np.linspace(0, 1, 300)).fit(10).certificate.ok
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
