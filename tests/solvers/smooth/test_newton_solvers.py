"""Each solver that runs on the damped Newton loop, alone, against the cone program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riata as ri
from riata.problem import Point
from riata.solvers.base import Settings
from riata.solvers.smooth import ridge
from riata.solvers.smooth.polish import polished

LOSSES = {"squared": lambda y: y, "logistic": lambda y: ri.Binomial(y > 0)}
MODELS = {
    "fused": ri.fused_lasso,
    "sparse fused": lambda X, y: ri.fused_lasso(X, y, sparsity=0.5),
    "cosso": lambda X, y: ri.cosso(X, y, rank=4),
    "additive": lambda X, y: ri.additive(X, y, rank=4),
    "lasso": ri.lasso,
    "group lasso": lambda X, y: ri.group_lasso(X, y, np.arange(6) // 2),
}


def declared(name, loss, rng):
    X = rng.standard_normal((40, 6))
    y = X[:, 0] + X[:, 1] + rng.standard_normal(40)
    model = MODELS[name](X, LOSSES[loss](y))
    return model, model.fit(0.2 * model.lam_max, "clarabel")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["fused", "sparse fused", "cosso", "additive"])
def test_a_fit_matches_the_reference(name, loss, rng):
    model, reference = declared(name, loss, rng)
    assert_allclose(model.fit(reference.lam, "fast").coef, reference.coef, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["lasso", "group lasso", "additive"])
def test_the_polish_finds_the_solution_from_the_null_model(name, loss, rng):
    _, reference = declared(name, loss, rng)
    problem = reference.certificate.problem
    found = polished(problem, Point(reference.lam, problem.null.coef, problem.null.intercept))
    assert_allclose(found.point(0).coef, reference.certificate.point.coef, atol=1e-6)


@pytest.mark.parametrize(("loss", "p"), [("squared", 6), ("squared", 30), ("logistic", 30)])
def test_a_ridge_factorisation_needs_no_repair(loss, p, rng):
    """The path redoes a lam that it missed, which would hide a fault."""
    model = ri.ridge(rng.standard_normal((12, p)), LOSSES[loss](rng.standard_normal(12)))
    lams = np.geomspace(1, 0.1, 5)
    reference = model.fit(lams[-1], "clarabel").certificate
    coefs, _ = ridge._by_factorisation(reference.problem, lams, Settings(tol=1e-9))
    assert_allclose(coefs[-1], reference.point.coef, atol=1e-6)
