"""Values of X that are equal up to rounding are equal."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import riata as ri
from riata.data.rounding import SINGLE, distinct

FORMS = {
    "dense": lambda X: X,
    "sparse": sp.csr_array,
    "dask": lambda X: da.from_array(X, chunks=(25, -1)),
    "pandas": lambda X: pd.DataFrame(X).astype({0: float}),
    "polars": pl.DataFrame,
}


def with_totals(rng, n=60, dtype=float):
    totals = rng.dirichlet(np.ones(7), n).astype(dtype).sum(axis=1)
    assert len(np.unique(totals)) > 1
    X = np.column_stack([rng.standard_normal((n, 2)).astype(dtype), totals])
    return X, X[:, 0] + rng.standard_normal(n)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("form", FORMS)
def test_row_totals_of_shares_are_constant(rng, form, dtype):
    X, y = with_totals(rng, dtype=dtype)
    fit = ri.lasso(FORMS[form](X), y, standardize=True).fit(1e-4)
    np.testing.assert_allclose(
        fit.coef, [*ri.lasso(X[:, :2], y, standardize=True).fit(1e-4).coef, 0], rtol=1e-4
    )


def test_in_a_memory_map(rng, tmp_path):
    X, y = with_totals(rng, 90_000, np.float32)
    np.save(tmp_path / "X.npy", X)
    assert ri.lasso(np.load(tmp_path / "X.npy", mmap_mode="r"), y, standardize=True).fit(1e-6).coef[2] == 0


def test_in_the_rows_of_a_fold(rng):
    X, y = with_totals(rng)
    X[0, 2] = 2.0
    assert ri.lasso(X, ri.Gaussian(y, weights=np.arange(60) > 0), standardize=True).fit(1e-4).coef[2] == 0


@pytest.mark.parametrize(
    "build",
    [ri.spam, ri.cosso, lambda X, y: ri.svm(X, y > 0, kernel="gaussian", standardize=True)],
)
def test_in_bases_and_kernels(rng, build):
    X, y = with_totals(rng)
    tenths = rng.integers(1, 5, 60) / 10
    start = np.round(rng.uniform(40, 80, 60), 1)
    X[:, 1] = np.round(start + tenths, 1) - start
    clean = np.column_stack([X[:, 0], tenths, np.ones(60)])
    fit = build(X, y).fit(0.003)
    expected = build(clean, y).fit(0.003)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)


def test_a_small_real_spread_about_a_large_mean_is_kept(rng):
    seconds = rng.uniform(0, 0.01, 60)
    X = 1.7e9 + seconds[:, None]
    y = 100 * seconds
    assert ri.lasso(X, y, standardize=True).fit(1e-6).coef[0] == pytest.approx(100, rel=1e-3)
    np.testing.assert_allclose(ri.spam(X, y).fit(1e-6).predict(X), y, atol=1e-3)


def test_a_dense_sample_is_not_one_value():
    x = 1 + np.arange(1000) * 2.0**-23
    assert len(distinct(x, SINGLE)[0]) == 1000


def test_codes_of_a_factor():
    X = np.array([[0.3], [0.1 + 0.2], [1.0], [0.1 * 3 / 0.3], [2.5]])
    assert ri.lasso(X, np.arange(5), categorical=[0]).names == ["x0=0.3", "x0=1", "x0=2.5"]
