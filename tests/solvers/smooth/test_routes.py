"""Every route through the solver gives the reference's answer. Sizes pick the route, so limits are moved."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import riata as ri
from riata.solvers.smooth.conjugate import conjugate_fit
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.working_set import WorkingSet
from riata.testing import models

NO_GRAM = {"gram.MAX_COLUMNS": 0}
GENERAL = NO_GRAM | {"small.MAX_ROWS": 0, "small_newton.MAX_ENTRIES": 0}
FLOAT32 = {"working_set.MIN_FLOAT32": 0}
SPARSE = {"working_set.MAX_DENSIFIED": 0}
DESCENT = GENERAL | {"choice.ALWAYS_FACTORED": 0, "choice.MAX_FACTORED": 0}
ROUTES = {
    "usual": {},
    "gram": {"gram.MAX_COLUMNS": 1000},
    "few rows": NO_GRAM,
    "general": GENERAL,
    "in place": GENERAL | {"working_set.MAX_COPIED": 0},
    "float32": GENERAL | FLOAT32,
    "float32, by output": GENERAL | FLOAT32 | {"working_set.MIN_THIN": 0},
    "int16": GENERAL | {"screening.MIN_INT16_ENTRIES": 0, "screening.MIN_INT16_LAMS": 0},
    "descent": DESCENT,
    "float32 descent": DESCENT | FLOAT32,
    "sparse": SPARSE,
    "float32 sparse": SPARSE | FLOAT32,
    "sparse descent": DESCENT | SPARSE,
}


def taking(route):
    stack = ExitStack()
    for name, value in ROUTES[route].items():
        stack.enter_context(patch(f"riata.solvers.smooth.{name}", value))
    return stack


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=8)
@given(st.data())
def test_a_fit_agrees_with_cvxpy(route, data):
    losses, penalties = ["gaussian", "logistic", "poisson", "multinomial"], ["l1", "elastic-net", "ridge"]
    model = data.draw(models(losses, penalties, options="all", offset=True, sparse="sparse" in route))
    with taking(route):
        report = model.cross_check(model.lam)
    assert report.ok, report


def wide(kind, rng, n=60, p=240):
    """Correlated, partly zero columns of unequal scale, with a duplicate; a loss; and its gradient."""
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * (rng.random((n, p)) < 0.45)
    X[:, 1] = X[:, 0]
    signal = (X[:, 0] - X[:, 2] + X[:, 3]) / 2
    noisy = signal[:, None] * [1, -1, 0] + rng.standard_normal((n, 3))
    loss, y, mean = {
        "gaussian": (ri.Gaussian, noisy[:, 0], lambda eta: eta),
        "multitask": (ri.Gaussian, noisy, lambda eta: eta),
        "logistic": (ri.Binomial, (noisy[:, 0] > 0) * 1.0, expit),
        "poisson": (ri.Poisson, rng.poisson(np.exp(signal)), np.exp),
        "multinomial": (ri.Multinomial, noisy.argmax(axis=1), lambda eta: softmax(eta, axis=1)),
    }[kind]
    weights = rng.uniform(0.5, 2, n)
    target = np.eye(3)[y] if kind == "multinomial" else y

    def gradient(X, fit):
        errors = (mean(X @ fit.coef + fit.intercept) - target).T * weights / weights.sum()
        return (errors @ X).T, errors.sum(axis=-1)

    return X * rng.uniform(0.5, 2, p), loss(y, weights=weights), gradient


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["gaussian", "multitask", "logistic", "poisson", "multinomial"])
def test_a_screened_path_meets_the_kkt_conditions_on_every_column(route, kind, rng):
    X, loss, gradient = wide(kind, rng)
    with taking(route):
        path = ri.lasso(sp.csr_array(X) if "sparse" in route else X, loss).path(n_lams=30, min_ratio=0.03)
    assert len(path) == 30 and not path[0].coef.any() and path[1].coef.any()
    for fit in path:
        slope, slack = gradient(X, fit)
        excess = np.where(fit.coef != 0, abs(slope + fit.lam * np.sign(fit.coef)), abs(slope) - fit.lam)
        assert max(excess.max(), abs(slack).max()) < 4e-6 * path.lams[0]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("kind", "penalty", "bounds"),
    [
        ("gaussian", ri.ElasticNet(0.2), (-0.1, 0.2)),
        ("gaussian", ri.SCAD(), None),
        ("logistic", ri.L1() + ri.Ridge().fixed(0.01), (0, None)),
        ("poisson", ri.MCP(), None),
    ],
)
def test_a_path_reports_the_residual_that_the_certificate_finds(route, kind, penalty, bounds, rng):
    X, loss, _ = wide(kind, rng)
    model = ri.Model(
        sp.csc_array(X) if "sparse" in route else X, loss, penalty, bounds=bounds, unpenalized=[5]
    )
    with taking(route):
        path = model.path(n_lams=15, min_ratio=0.1)
    assert list(path[0].support) in ([], [5])
    for fit in path:
        again = model.certify(fit.coef, fit.intercept, fit.lam)
        assert again.ok and fit.certificate.kkt == pytest.approx(again.kkt, abs=1e-10)


@pytest.mark.parametrize("in_float32", [False, True])
@pytest.mark.parametrize("kind", ["cox", "late entry", "few classes", "many sure classes"])
def test_a_hessian_is_the_curvature_in_the_working_set_as_it_grows(kind, in_float32, rng):
    n, p = 900, 40
    X, time, event = rng.standard_normal((n, p)), rng.integers(2, 60, n), rng.random(n) < 0.7
    loss = {
        "cox": ri.Cox(time, event, strata=time % 3, weights=rng.uniform(0.5, 2, n)),
        "late entry": ri.Cox(time, event, start=time - rng.integers(1, 30, n)),
        "few classes": ri.Multinomial(time % 3),
        "many sure classes": ri.Multinomial(time % 8),
    }[kind]
    problem = ri.lasso(X, loss).declaration.problem
    chosen = rng.permutation(problem.size)[: problem.size * 3 // 4]
    work = WorkingSet(Coordinates(problem), chosen[:9])
    eta = rng.standard_normal((n, *loss.outputs)) * (12 if "sure" in kind else 1)
    hessian = Hessian(work, curvature := problem.loss.curvature(eta), in_float32)
    assert hessian.matrix.shape == (work.size, work.size)
    work.append(chosen[9:])
    exact = work.backward(curvature.apply(work.forward(np.eye(work.size))))
    assert abs(hessian.matrix - exact).max() < (5e-3 if in_float32 else 1e-13) * abs(exact).max()
    assert np.linalg.eigvalsh(hessian.matrix)[0] > -1e-7 * abs(exact).max()


def test_scad_gets_past_saddles(rng):
    """With this many non-zeros for its rows, the objective is not convex on them."""
    X = rng.standard_normal((150, 300))
    model = ri.scad(X, X[:, :5].sum(axis=1) + rng.standard_normal(150))
    path = model.path()
    assert len(path[-1].support) > 60
    assert all(model.certify(fit.coef, fit.intercept, fit.lam).ok for fit in path)


@pytest.mark.parametrize("kind", ["gaussian", "multitask", "logistic", "poisson"])
@pytest.mark.parametrize("intercept", [False, True])
def test_conjugate_gradients_find_the_ridge_fit_or_give_up(kind, intercept, rng):
    X, loss, _ = wide(kind, rng, 30, 70)
    model = ri.ridge(sp.csr_array(X), loss, intercept=intercept)
    problem, reference = model.declaration.problem, model.fit(0.5, "clarabel", 1e-9)
    point = conjugate_fit(problem, 0.5, 1e-10, 1000)
    np.testing.assert_allclose(point.coef, reference.coef.ravel(), atol=1e-7)
    assert conjugate_fit(problem, 0.5, 1e-10, 3) is None


@pytest.mark.parametrize("lam", [1e-7, 0.1])
def test_a_large_ridge_fit_is_exact_by_either_way(lam, rng):
    X = sp.random(700, 1500, 0.01, "csr", random_state=rng) @ sp.diags_array(np.geomspace(1e-2, 10, 1500))
    y, dense = rng.standard_normal(700), X.toarray()
    exact = dense.T @ np.linalg.solve(dense @ dense.T + 700 * lam * np.eye(700), y)
    np.testing.assert_allclose(
        ri.ridge(X, y, intercept=False).fit(lam).coef, exact, atol=1e-6 * abs(exact).max()
    )


def test_a_concave_path_crosses_a_box_that_is_narrower_than_tol(rng):
    X = rng.standard_normal((40, 6))
    loss = ri.Binomial(X.sum(axis=1) > rng.standard_normal(40), link="probit")
    assert ri.mcp(X, loss, bounds=(-1e-9, 2e-9)).path([8e-4, 4e-4, 1e-4]).coefs[-1].tolist() == [2e-9] * 6
