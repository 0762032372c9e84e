"""Degrees of freedom from the active face of a cone program, against finite differences of the fit."""

import cvxpy as cp
import numpy as np
import pytest

import riata as ri
from riata.results import degrees

rng = np.random.default_rng(0)
X = rng.standard_normal((14, 6)) * [1, 2, 1, 0.5, 1, 3] + 1
y = X @ [1, 1, 1, 0, -0.5, -0.5] + rng.standard_normal(14)
counts = rng.poisson(np.exp(1 + y / 5))
C = rng.standard_normal((3, 6))


def custom(fn, response=y, **options):
    return ri.Model(X, response, ri.CustomPenalty(fn), **options)


def grid(b):
    return cp.reshape(b, (3, 2), order="C")


def fusion(b):
    return cp.sum(cp.norm(cp.diff(grid(b)), axis=1))


MODELS = {
    "zero sum": lambda: ri.lasso(X, y, constraints=lambda b: [cp.sum(b) == 0]),
    "inequalities": lambda: ri.lasso(X, y, constraints=lambda b: [C @ b <= 0.1]),
    "an ellipsoid": lambda: ri.lasso(X, y, constraints=lambda b: [cp.norm(C @ b) <= 0.3]),
    "fused rows": lambda: custom(fusion),
    "fused rows, bounded": lambda: custom(fusion, constraints=lambda b: [b[4] + b[5] >= 0]),
    "poisson bends": lambda: custom(lambda b: cp.norm1(cp.diff(b, 2)), ri.Poisson(counts)),
    "exclusive": lambda: custom(lambda b: cp.sum_squares(cp.sum(cp.abs(grid(b)), axis=1))),
    "semidefinite": lambda: custom(lambda b: cp.normNuc(grid(b)) + cp.norm1(C @ b)),
    "exponential": lambda: custom(lambda b: cp.log_sum_exp(cp.hstack([b, -b]))),
    "a norm as the loss": lambda: custom(fusion, ri.CustomLoss(lambda eta, y: cp.norm(y - eta) / 4, y)),
    "a kinked loss": lambda: custom(
        fusion, ri.CustomLoss(lambda eta, y: cp.abs(y - eta) + cp.square(y - eta), y)
    ),
}


@pytest.mark.fallback
@pytest.mark.parametrize("name", MODELS)
def test_degrees_of_freedom_are_the_derivative_of_the_fit(name, monkeypatch):
    model = MODELS[name]()
    lam = 0.2
    expected = degrees.by_refitting(model.declaration.problem, np.array([lam / 1.001]))
    monkeypatch.delattr(degrees, "by_refitting")
    assert model.path([lam]).df == pytest.approx(expected, abs=2e-3)


def test_a_wide_constrained_lasso_loses_one_degree():
    wide = rng.standard_normal((220, 230))
    model = ri.lasso(wide, wide[:, 0] - wide[:, 1] + wide[:, 2], constraints=lambda b: [cp.sum(b) == 0])
    fit = model.path([0.2])
    assert fit.df[0] == np.count_nonzero(fit[0].coef) - 1 + 1
