from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings

import riata as ri
from riata.testing import Counterexample, check_solver, models


def lasso(X, y, lam):
    fit = ri.lasso(X, y).fit(lam)
    return fit.coef, fit.intercept


def test_a_lam_that_is_off_by_a_thousandth_is_caught():
    with pytest.raises(Counterexample):
        check_solver(lambda X, y, lam: lasso(X, y, 1.001 * lam))


def test_a_solver_that_ignores_columns_past_the_twentieth_is_caught():
    def blinkered(X, y, lam):
        coef, intercept = lasso(X[:, :20], y, lam)
        return np.pad(coef, (0, X.shape[1] - len(coef))), intercept

    with pytest.raises(Counterexample) as caught:
        check_solver(blinkered)
    assert caught.value.model.X.shape[1] > 20


def test_exact_zeros_can_be_demanded():
    def blurred(X, y, lam):
        coef, intercept = lasso(X, y, lam)
        return coef + 1e-12, intercept

    check_solver(blurred, max_examples=5)
    check_solver(lasso, exact_zeros=True, max_examples=5)
    with pytest.raises(Counterexample, match="exactly 0"):
        check_solver(blurred, exact_zeros=True)


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        (partial(ri.CustomLoss, lambda eta, y: cp.huber(y - eta)), ri.CustomLoss),
        (("logistic", ri.Hinge), ri.Hinge),
        (ri.Binomial(["no", "no", "no", "yes"]), ri.Binomial),
    ],
)
@pytest.mark.parametrize("penalty", [ri.CustomPenalty(cp.norm_inf), lambda p: ri.L1(1 + np.arange(p))])
def test_models_take_a_users_own_parts(loss, kind, penalty):
    @settings(max_examples=2)
    @given(models(loss, penalty, constraints=lambda b: [cp.sum(b) == 0], rows=(6, 9), columns=(2, 3)))
    def holds(model):
        assert isinstance(model.loss, kind)
        fit = model.fit(model.lam)
        assert fit.coef.sum() == pytest.approx(0, abs=1e-7)

    holds()
