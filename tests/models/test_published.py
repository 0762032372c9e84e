"""Results that the literature reports."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import riata as ri

NAMES = np.array(["age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu"])


@pytest.fixture(scope="module")
def diabetes():
    return ri.lasso(*load_diabetes(return_X_y=True, scaled=False), standardize=True)


def test_diabetes_lam_max(diabetes):
    assert diabetes.lam_max == pytest.approx(45.16003, abs=5e-6)


def test_diabetes_order_of_entry_and_the_return_of_hdl(diabetes):
    path = diabetes.path(n_lams=2000, min_ratio=1e-4, solver="fast")
    active = path.coefs != 0
    entry = NAMES[np.argsort(active.argmax(axis=0))]
    assert list(entry) == ["bmi", "ltg", "bp", "hdl", "sex", "glu", "tc", "tch", "ldl", "age"]
    changes = np.abs(np.diff(active.astype(int), axis=0)).sum(axis=0)
    assert dict(zip(NAMES, changes, strict=True)) == {name: 3 if name == "hdl" else 1 for name in NAMES}
    assert path.ok


@pytest.mark.parametrize("solver", ["fast", "clarabel", "scs"])
def test_prostate_least_squares(data, solver):
    table = data("prostate.csv")
    X, y, train = table.iloc[:, :8].to_numpy(), table["lpsa"].to_numpy(), table["train"].to_numpy() == 1
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    fit = ri.lasso(X[train], y[train]).fit(0, solver)
    assert fit.intercept == pytest.approx(2.465, abs=5e-4)
    assert fit.coef == pytest.approx([0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267], abs=5e-4)
    assert np.mean((fit.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.521, abs=5e-4)
