"""A piecewise-linear loss with several outputs, bounds or linear constraints."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import riata as ri
from riata.certificate import verified_residual
from riata.problem import stacked_kinks

N = 25
rng = np.random.default_rng(0)
X = (rng.standard_normal((N, 8)) + 1) * rng.uniform(0.2, 5, 8) * (rng.random((N, 8)) < 0.7)
y = X[:, 0] - X[:, 1] + rng.standard_normal(N) + 50
w = rng.uniform(0.5, 2, N)
QUANTILE = ri.Quantile(y, 0.3, weights=w, offset=w)


def quartiles(eta, Y):
    return cp.abs(Y - eta) / 2 + (Y - eta) @ np.diag([-0.25, 0.25])


def insensitive(eta, y):
    return cp.pos(cp.abs(y - eta) - 0.5)


TWO = ri.CustomLoss(quartiles, np.column_stack([y, y]), weights=w)
CASES = {
    "bounds": (QUANTILE, {"bounds": (-0.2, 0.5)}),
    "bounds, two kinks": (ri.CustomLoss(insensitive, y), {"bounds": (0, np.inf)}),
    "zero sum": (QUANTILE, {"constraints": lambda b: [cp.sum(b) == 0], "standardize": True}),
    "simplex": (ri.Hinge(y > 50), {"constraints": lambda b: [cp.sum(b) == 1, b >= 0], "intercept": False}),
    "monotone": (ri.CustomLoss(insensitive, y), {"constraints": lambda b: [cp.diff(b) <= 0]}),
    "two outputs": (TWO, {"unpenalized": [2]}),
    "ordered outputs": (TWO, {"constraints": lambda B: [X @ cp.diff(B, axis=1) >= 0]}),
}


@pytest.mark.parametrize("design", [X, sp.csr_array(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_clarabel(name, design):
    loss, options = CASES[name]
    model = ri.lasso(design, loss, **options)
    path = model.path(lams=[0.2, 0.01, 0.0], solver="fast")
    assert path.ok
    for fit in path:
        assert fit.objective == pytest.approx(model.problem(fit.lam).solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("name", ["bounds", "monotone", "ordered outputs"])
def test_lam_max_and_the_views_of_a_fit(name):
    loss, options = CASES[name]
    model = ri.lasso(X, loss, **options)
    assert not model.fit(model.lam_max).coef.any()
    fit = model.fit(0.99 * model.lam_max, solver="fast")
    assert fit.coef.any() and model.path([fit.lam], solver="fast").df[0] >= 1
    assert "ptimal" in str(fit.explain())
    assert model.certify(fit.coef, fit.intercept, lam=fit.lam).ok
    assert pickle.loads(pickle.dumps(fit)).certificate.ok


def test_a_witness_proves_no_other_point():
    loss, options = CASES["zero sum"]
    model = ri.lasso(X, loss, **options)
    problem = model.declaration.problem
    point = model.fit(0.05, solver="fast").point
    assert verified_residual(problem, point, 1e-6) <= 1e-6
    for wrong in (replace(point, coef=1.001 * point.coef), replace(point, lam=0.0501)):
        assert verified_residual(problem, wrong, 1e-6) > 1e-6


@pytest.mark.fallback
def test_a_constraint_that_is_too_weak_is_not_certified(monkeypatch):
    monkeypatch.setattr(stacked_kinks, "STEEPNESS", 1e-4)
    fit = ri.lasso(X, QUANTILE, constraints=lambda b: [cp.sum(b) == 9]).fit(0.05)
    assert fit.solver == "clarabel" and fit.coef.sum() == pytest.approx(9)


@pytest.mark.fallback
def test_infeasible_constraints_are_reported():
    with pytest.raises(ri.InfeasibleError):
        ri.lasso(X, QUANTILE, constraints=lambda b: [cp.sum(b) >= 1, b <= 0]).fit(0.05)
