"""Gaps in X: refused by name, or imputed without a leak."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import riata as ri
from riata.data.missing import weighted_medians


@pytest.fixture
def gappy(rng):
    X = rng.exponential(size=(60, 4))
    y = X @ [2, -1, 0, 1] + rng.standard_normal(60)
    X[X[:, 0] > 1.5, 0] = np.nan
    X[::7, 2] = np.nan
    return X, y


@pytest.fixture
def table(rng):
    X = pd.DataFrame(
        {
            "age": pd.array(rng.integers(20, 70, 60), dtype="Int64"),
            "smokes": pd.array(rng.random(60) < 0.3, dtype="boolean"),
            "sex": rng.choice(["f", "m"], 60),
            "site": rng.choice(["missing", "north", "south"], 60),
            "dose": rng.exponential(size=60),
        }
    )
    y = X["dose"].to_numpy() + rng.standard_normal(60)
    for j, name in enumerate(["age", "smokes", "sex"]):
        X.loc[j::9, name] = None
    return X, y + 2 * X["age"].isna().to_numpy()


def by_hand(X, train):
    return np.column_stack([np.where(np.isnan(X), np.nanmedian(train, axis=0), X), np.isnan(X[:, [0, 2]])])


def with_pandas_na(X):
    return np.where(np.isnan(X), pd.NA, X)


@pytest.mark.parametrize(
    "held", [np.asarray, np.asfortranarray, sp.csr_array, np.ma.masked_invalid, list, with_pandas_na]
)
def test_a_gap_is_the_median_beside_an_indicator(gappy, held):
    X, y = gappy
    before = X.copy()
    fit = ri.lasso(held(X), y, missing="impute").fit(0.02, tol=1e-10)
    twin = ri.lasso(by_hand(X, X), y).fit(0.02, tol=1e-10)
    assert fit.names == ["x0", "x1", "x2", "x3", "x0=(missing)", "x2=(missing)"]
    np.testing.assert_allclose(fit.coef, twin.coef, atol=1e-8)
    new = X[:9].copy()
    new[1, 1] = np.nan  # a column that had no gaps
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(each.predict(held(new)), twin.predict(by_hand(new, X)), atol=1e-7)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("held", [np.asarray, sp.csc_array])
def test_whole_weights_give_the_median_of_repeated_rows(rng, held):
    X = rng.integers(-2, 6, (30, 40)) * (rng.random((30, 40)) < np.linspace(0.1, 1, 40))
    X = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    for counts in (rng.integers(0, 4, 30), np.ones(30, int)):
        expected = np.nanmedian(np.repeat(X, counts, axis=0), axis=0)
        np.testing.assert_array_equal(weighted_medians(held(X), counts / 10), expected)


FACTORIES = {
    "lasso": lambda X, y, **more: ri.lasso(X, y, standardize=True, **more),
    "sparse": lambda X, y, **more: ri.ridge(sp.csc_array(X), y, **more),
    "spam": ri.spam,
    "kernel": lambda X, y, **more: ri.svm(X, ri.Quantile(y), kernel="gaussian", sigma=2.0, **more),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_each_fold_has_its_own_medians(gappy, name):
    X, y = gappy
    labels = np.arange(60) % 3
    make = FACTORIES[name]
    cv = make(X, y, missing="impute").cv(labels, lams=[0.05], measure="mse", tol=1e-9, n_jobs=1)
    errors = []
    for fold in range(3):
        train = labels != fold
        filled = by_hand(X, X[train])
        fit = make(filled[train], y[train]).fit(0.05, tol=1e-9)
        errors.append(np.mean((fit.predict(filled[~train]) - y[~train]) ** 2))
    assert cv.mean[0] == pytest.approx(np.mean(errors), rel=1e-6)


def test_folds_of_a_tall_matrix_have_their_own_medians(gappy, monkeypatch):
    model = ri.lasso(*gappy, missing="impute")
    apart = model.cv(3, lams=[0.05]).mean
    monkeypatch.setattr("riata.selection.shared_gram.MIN_ENTRIES", 0)
    np.testing.assert_allclose(model.cv(3, lams=[0.05]).mean, apart, rtol=1e-9)


@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames(table, held):
    X, y = table
    fit = ri.lasso(held(X), y, missing="impute").fit(0.01, tol=1e-10)
    assert fit.names == [
        *["age", "smokes", "sex=f", "sex=m", "sex=(missing)", "site=missing", "site=north", "site=south"],
        *["dose", "age=(missing)", "smokes=(missing)"],
    ]
    coef = dict(zip(fit.names, fit.coef, strict=True))
    expected = fit.intercept + coef["age"] * X["age"].median() + coef["dose"] * X["dose"].median()
    expected += coef["age=(missing)"] + coef["smokes=(missing)"] + coef["sex=(missing)"]
    blank = {name: [None] for name in X}
    for new in (
        pd.DataFrame(blank),
        pd.DataFrame(blank, dtype="string"),
        pl.DataFrame(blank),
        pa.table(blank),
    ):
        assert fit.predict(new) == pytest.approx(expected)


@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas])
def test_the_default_names_every_column_with_gaps(table, held):
    X, y = table
    message = r"'age' \(7\), 'smokes' \(7\), 'sex' \(7\)\. .*missing='impute'"
    with pytest.raises(ValueError, match=message):
        ri.lasso(held(X), y)
    complete = X.notna().all(axis=1).to_numpy()
    with pytest.raises(ValueError, match=message):
        ri.lasso(X[complete], y[complete]).fit(0.1).predict(held(X))


def test_a_column_of_nothing_but_gaps_has_no_effect(table):
    X, y = table
    wider = X.assign(void=np.nan, blank=pd.Categorical([None] * 60, ["a", "b"]))
    fit = ri.lasso(wider, y, missing="impute").fit(0.01, tol=1e-10)
    twin = ri.lasso(X, y, missing="impute").fit(0.01, tol=1e-10)
    np.testing.assert_allclose(fit.predict(X.assign(void=3.0, blank="a")), twin.predict(X), atol=1e-7)


def test_an_indicator_follows_its_column(gappy):
    X, y = gappy
    filled = by_hand(X, X)
    low = [0, 0, 0, 0, -np.inf, -np.inf]
    pairs = [
        (ri.lasso, {"unpenalized": [2]}, {"unpenalized": [2, 5]}),
        (ri.lasso, {"factors": [3, 1, np.inf, 1]}, {"factors": [3, 1, np.inf, 1, 3, np.inf]}),
        (ri.lasso, {"bounds": ([0] * 4, {0: 0.5})}, {"bounds": (low, {0: 0.5})}),
        (ri.lasso, {"bounds": (0, 0.5)}, {"bounds": (0, 0.5)}),
        (ri.group_lasso, {"groups": [0, 0, 1, 2]}, {"groups": [0, 0, 1, 2, 0, 1]}),
    ]
    for factory, given, spelled_out in pairs:
        fit = factory(X, y, missing="impute", **given).fit(0.05, tol=1e-9)
        np.testing.assert_allclose(
            fit.coef, factory(filled, y, **spelled_out).fit(0.05, tol=1e-9).coef, atol=1e-7
        )
    fused = ri.Model(X, y, ri.Fused(), missing="impute").fit(100.0).coef
    assert len(np.unique(fused.round(6))) == 3


def test_estimators(table):
    X, y = table
    regressor = ri.SparseRegressor(lam=0.05, missing="impute").fit(X, y)
    fit = ri.lasso(X, y, standardize=True, missing="impute").fit(0.05, tol=1e-10)
    np.testing.assert_allclose(regressor.predict(X), fit.predict(X), atol=1e-7)
    assert regressor.feature_importances_.shape == (5,)
    classifier = ri.SparseClassifier(lam=0.02, multi_class="ovo", missing="impute").fit(X, np.arange(60) % 3)
    links = np.column_stack([each.predict(X, kind="link") for each in classifier.fits_])
    np.testing.assert_allclose(classifier._products(X, None) + classifier.intercept_, links, atol=1e-12)


def test_what_cannot_be_imputed(gappy):
    X, y = gappy
    with pytest.raises(ValueError, match="missing must be"):
        ri.lasso(X, y, missing="drop")
    with pytest.raises(ValueError, match="infinite value at row 0, column 1"):
        ri.lasso(X * [1, np.inf, 1, 1], y, missing="impute")
    with pytest.raises(ValueError, match="precomputed"):
        ri.svm(np.eye(60), y > 1, kernel="precomputed", missing="impute")
