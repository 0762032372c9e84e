import cvxpy as cp
import numpy as np
import pytest
from written import data

import riata as ri
from riata.problem.conic import Conic

X, Y = data()


@pytest.mark.parametrize("bound", [5.0, 60.0, 2000.0])
@pytest.mark.polish  # the largest bound has a multiplier near 1e-215
def test_every_bound_is_tight_on_separable_data(bound):
    fit = ri.lasso(X, ri.Binomial(X[:, 0] > 0)).fit(bound=bound)
    assert fit.certificate.ok and abs(fit.coef).sum() == pytest.approx(bound)


def test_the_search_compiles_the_problem_once(monkeypatch):
    built = []
    monkeypatch.setattr(
        "riata.problem.conic.Conic", lambda problem, loss: built.append(loss) or Conic(problem, loss)
    )
    fit = ri.Model(X, Y, ri.CustomPenalty(cp.norm_inf)).fit(bound=0.3, solver="clarabel")
    assert abs(fit.coef).max() == pytest.approx(0.3) and sorted(built) == ["exact", "none"]


def test_a_bound_needs_a_penalty_that_lam_multiplies():
    for model in (ri.Model(X, Y, ri.L1().fixed(0.1)), ri.smooth_distribution([0.2, 0.8], [0.5, 0.5])):
        with pytest.raises(ValueError, match="has none"):
            model.fit(bound=1.0)


def test_a_bound_below_what_the_constraints_allow_is_infeasible():
    with pytest.raises(ri.InfeasibleError, match="cannot go below 1"):
        ri.lasso(X, Y, constraints=lambda b: [np.ones(6) @ b == 1]).fit(bound=0.5)


def test_a_slack_bound_gives_the_unpenalised_fit():
    fit = ri.Model(X, Y, ri.CustomPenalty(cp.norm_inf)).fit(bound=100.0)
    assert fit.lam == 0 and fit.certificate.ok
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X - X.mean(axis=0), Y)[0], atol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_bound_of_zero_on_a_ridge_term_gives_exact_zeros(solver):
    least_squares = np.polyfit(X[:, 0], Y, 1)
    fit = ri.ridge(X, Y, unpenalized=[0]).fit(bound=0, solver=solver)
    assert fit.support.tolist() == [0] and fit.certificate.ok
    assert [fit.coef[0], fit.intercept] == pytest.approx(least_squares)
    assert fit.objective == pytest.approx(np.var(Y - np.polyval(least_squares, X[:, 0])) / 2)
    for model in (ri.ridge(X, ri.Binomial(Y > 1)), ri.svm(X, Y > 1), ri.svm(X, Y > 1, kernel="gaussian")):
        fit = model.fit(bound=0, solver=solver)
        assert not fit.coef.any() and fit.certificate.ok
