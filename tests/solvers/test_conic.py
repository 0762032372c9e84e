import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from written import (
    data,
    formulas_stay_unread,  # noqa: F401
)

import riata as ri
from riata._numerics.cones import solvers
from riata._numerics.cones.form import Answer
from riata.problem.conic import Conic
from riata.solvers.conic.reference import Reference
from riata.testing import Recipe

GROUPS = [0, 1, 0, 2, 1, 2]
SOLVERS = pytest.mark.parametrize("solver", ["clarabel", "scs"])
LOSSES = {
    "gaussian": ri.Gaussian,
    "logistic": lambda y: ri.Binomial(y > 0),
    "poisson": lambda y: ri.Poisson(np.round(np.exp(y / 2))),
    "multinomial": lambda y: ri.Multinomial(np.digitize(y, [-1, 1])),
    "probit": lambda y: ri.Binomial(y > 0, link="probit"),
    "cauchit": lambda y: ri.Binomial(y > 0, link="cauchit"),
    "estimated theta": lambda y: ri.NegativeBinomial(np.round(np.exp(y))),
    "zero inflation": lambda y: ri.ZeroInflatedPoisson(np.round(np.exp(y / 2)) * (np.arange(len(y)) % 4 > 0)),
    "delayed entry": lambda y: ri.Cox(np.exp(-y), y > -2, start=np.exp(-y) / 20),
    "quantile": lambda y: ri.Quantile(y, 0.3),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", [ri.L1(), ri.SparseGroup(GROUPS, 0.5)], ids=["l1", "sparse group"])
def test_is_far_more_accurate_than_tol_with_exact_zeros(loss, penalty):
    X, y = data()
    model = ri.Model(X, LOSSES[loss](y), penalty)
    fit, other = (model.fit(0.8 * model.lam_max, solver, tol=1e-8) for solver in ("clarabel", "auto"))
    assert fit.certificate.ok and 0 < len(fit.support) < 6
    np.testing.assert_array_equal(fit.support, other.support)
    assert fit.objective == pytest.approx(other.objective, abs=1e-9)


@SOLVERS
@pytest.mark.parametrize("penalty", [ri.L1(), ri.Group(np.arange(10) % 4)], ids=["l1", "group"])
def test_badly_scaled_columns_near_lam_max(solver, penalty):
    X, y = data(n=40, p=10)
    model = ri.Model(X * np.logspace(-3, 3, 10), ri.Binomial(y > 0), penalty)
    for fit in model.path(model.lam_max * np.array([0.99, 1e-4]), solver=solver):
        assert fit.certificate.kkt < 1e-8


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_of_y_do_not_matter(scale):
    X, y = data()
    plain = ri.group_lasso(X, y, GROUPS).fit(0.3, "clarabel")
    scaled = ri.group_lasso(X, scale * (y + 1000), GROUPS).fit(0.3 * scale, "clarabel")
    np.testing.assert_allclose(scaled.coef / scale, plain.coef, rtol=1e-9)


def test_a_step_that_overshoots_within_rounding_is_damped():
    recipe = Recipe(
        "cauchit",
        "l1-factors",
        p=7,
        design="badly-scaled",
        weights="uneven",
        fraction=0.3,
        option="standardize",
        seed=243,
    )
    model = recipe.build()
    assert model.fit(model.lam, "clarabel").certificate.kkt < 1e-8


def test_huge_counts():
    X, y = data()
    model = ri.lasso(X, ri.Poisson(np.round(10 ** (3 + y))))
    assert model.fit(0.01 * model.lam_max, "clarabel").certificate.kkt < 1e-8


@SOLVERS
def test_intercept_is_not_penalised(solver, small):
    fit = ri.lasso(small[0], ri.Binomial(np.arange(20) < 18)).fit(1e6, solver)
    assert not fit.coef.any() and fit.intercept == pytest.approx(np.log(9), abs=1e-9)


def test_bounds_and_ties_are_exact():
    X, y = data()
    bounded = ri.lasso(X, y, bounds=(-0.3, 0.4)).fit(0.01, "clarabel").coef
    assert (bounded.max(), bounded.min()) == (0.4, -0.3)
    model = ri.fused_lasso(X, y)
    ties = np.diff(model.fit(0.2, "clarabel").coef) == 0
    assert ties.any()
    np.testing.assert_array_equal(ties, np.diff(model.fit(0.2, "fast").coef) == 0)


def test_sparse_x_stays_sparse(rng):
    X = sp.random_array((60, 80), density=0.05, random_state=rng)
    model = ri.lasso(X, rng.standard_normal(60) + 50, standardize=True)
    assert Conic(model.declaration.problem, "exact").form(1.0).A.nnz < X.nnz + 10 * (60 + 80)
    assert model.cross_check(0.3 * model.lam_max).coef_difference < 1e-7


@pytest.mark.parametrize("loss", ["logistic", "probit"])
def test_a_path_is_compiled_once(loss, monkeypatch):
    compiled, compile_ = set(), cp.Problem.get_problem_data
    monkeypatch.setattr(
        cp.Problem, "get_problem_data", lambda p, *a, **k: compiled.add(p) or compile_(p, *a, **k)
    )
    X, y = data()
    ri.lasso(X, LOSSES[loss](y)).path(n_lams=4, solver="clarabel")
    (problem,) = compiled
    assert problem.is_dpp() and all(parameter.size == 1 for parameter in problem.parameters())


def test_a_failed_attempt_is_retried(monkeypatch, small):
    def failing(form, max_iter):
        return Answer(np.nan * form.q, np.nan * form.b, np.nan * form.b)

    monkeypatch.setitem(solvers.ATTEMPTS, "clarabel", (failing, *solvers.ATTEMPTS["scs"]))
    assert ri.lasso(*small).cross_check(0.1).ok


def test_an_iteration_limit_is_reported_and_does_not_persist():
    X, y = data()
    model = ri.lasso(X, ri.Binomial(y > 0))
    with pytest.warns(ri.ConvergenceWarning):
        assert not model.fit(0.01, "clarabel", max_iter=1).certificate.ok
    assert model.fit(0.01, "clarabel").certificate.ok


@pytest.mark.parametrize("loss", ["gaussian", "probit", "quantile"])
@pytest.mark.parametrize("penalty", [ri.SCAD(), ri.MCP(10) + ri.Group(GROUPS)], ids=["scad", "mcp and group"])
def test_concave_penalties_reach_a_stationary_point(loss, penalty):
    X, y = data(n=60)
    model = ri.Model(X, LOSSES[loss](y), penalty)
    fit = model.fit(0.6 * model.lam_max, "clarabel", tol=1e-8)
    assert fit.certificate.status == "stationary" and fit.coef.any()


def test_mcp_agrees_with_the_fast_path_where_it_is_convex():
    X, y = data(n=200)
    assert np.linalg.eigvalsh(np.cov(X.T, bias=True))[0] > 1 / 3
    assert ri.mcp(X, y).cross_check(0.25).coef_difference < 1e-7


@SOLVERS
@pytest.mark.parametrize("loss", ["gaussian", "logistic"])
def test_the_bound_form_returns_the_lagrangian_fit_and_its_lam(solver, loss):
    X, y = data()
    model = ri.lasso(X, LOSSES[loss](y))
    fit = model.fit(0.3 * model.lam_max, solver)
    bounded = model.fit(bound=abs(fit.coef).sum(), solver=solver)
    assert bounded.lam == pytest.approx(fit.lam, rel=1e-7)
    np.testing.assert_allclose(bounded.coef, fit.coef, atol=1e-7)


LIMITED = {
    "two norms": (ri.L1() + ri.CustomPenalty(cp.norm_inf), {}),
    "overlap": (ri.Group([[0, 1, 2], [2, 3, 4], [4, 5]]), {}),
    "second differences": (ri.Generalized(np.diff(np.eye(6), 2, axis=0)), {}),
    "zero sum": (ri.L1(), {"constraints": lambda b: [cp.sum(b) == 0]}),
    "away from zero": (ri.L1(), {"constraints": lambda b: [b[3] + 2 * b[4] >= 1]}),
    "fixed ridge": (ri.CustomPenalty(cp.norm2) + ri.Ridge().fixed(0.5), {"unpenalized": [1]}),
}


@pytest.mark.parametrize("loss", ["gaussian", "probit", "quantile"])
@pytest.mark.parametrize("name", LIMITED)
def test_lam_max_is_where_the_null_model_ends(name, loss):
    X, y = data(n=31)
    model = ri.Model(X, LOSSES[loss](y), LIMITED[name][0], **LIMITED[name][1])
    far, at, below = model.path(model.lam_max * np.array([10, 1, 0.999]))
    np.testing.assert_allclose(at.coef, far.coef, atol=1e-7)
    np.testing.assert_array_equal(at.support, far.support)
    assert abs(below.coef - far.coef).max() > 1e-6


@pytest.mark.parametrize(
    "fn", [cp.sum_squares, lambda b: cp.sum(cp.abs(b) ** 1.5), lambda b: cp.norm1(b) ** 2]
)
def test_a_penalty_that_is_flat_at_zero_has_no_lam_max(fn):
    assert ri.Model(*data(), ri.CustomPenalty(fn)).lam_max is None


def test_lam_max_of_badly_scaled_columns():
    X, y = data()
    X = X * np.logspace(-5, 5, 6)
    problem = ri.Model(X, y, ri.CustomPenalty(cp.norm1)).declaration.problem
    assert Reference("clarabel").lam_max(problem) == pytest.approx(ri.lasso(X, y).lam_max, rel=1e-7)


@SOLVERS
@pytest.mark.parametrize("loss", ["gaussian", "logistic", "probit", "quantile"])
def test_infeasible_constraints_are_named(solver, loss):
    X, y = data()
    model = ri.lasso(X, LOSSES[loss](y), bounds=(0, None), constraints=lambda b: [cp.sum(b) == -1])
    with pytest.raises(ri.InfeasibleError, match="constraints and bounds"):
        model.fit(0.1, solver)


def test_an_unbounded_problem_is_named():
    X, y = data(n=4)
    with pytest.raises(ri.UnboundedError, match="falls without limit"):
        ri.Model(X, y, ri.CustomPenalty(cp.sum)).fit(0.1)


def test_an_enormous_problem_is_refused(monkeypatch, small):
    monkeypatch.setattr("riata.problem.conic.MAX_ENTRIES", 79)
    model = ri.lasso(*small)
    for call in (model.problem, lambda lam: model.fit(lam, "clarabel")):
        with pytest.raises(ValueError, match="too large for cvxpy: X has 80 entries, and the limit is 79"):
            call(0.1)


def test_an_exact_answer_is_not_given_up_for_one_with_a_smaller_residual():
    """The columns differ by 1e-6 and must cancel, so the objective is all but flat."""
    hard = {"design": "nearly-duplicated", "weights": "integer", "option": "zero-sum"}
    model = ri.testing.Recipe("quantile", "latent-overlap", 23, 2, **hard, fraction=0.3, seed=4645).build()
    assert model.fit(model.lam).objective == pytest.approx(
        model.problem(model.lam).solve("CLARABEL"), rel=1e-6
    )
