"""The checks pass what is right and catch planted faults."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import Phase, find, settings
from scipy.special import expit
from sklearn.linear_model import Lasso

import riata as ri
from riata.testing import Counterexample, Recipe, cases, check_loss, check_penalty, check_solver, models


def lasso(X, y, lam, **options):
    return Lasso(lam, tol=1e-12, max_iter=10**6, **options).fit(X, y)


def missing_mean(X, y, lam):
    return lasso(X, y, lam / len(y))


def penalised_intercept(X, y, lam):
    coef = lasso(np.column_stack([np.ones(len(y)), X]), y, lam, fit_intercept=False).coef_
    return coef[1:], coef[0]


def skips_dependent_columns(X, y, lam):
    kept = []
    centred = X - X.mean(axis=0)
    coef = np.zeros(X.shape[1])
    for j in range(X.shape[1]):
        kept += [j] * int(np.linalg.matrix_rank(centred[:, [*kept, j]], 1e-9) > len(kept))
    fit = lasso(X[:, kept], y, lam)
    coef[kept] = fit.coef_
    return coef, fit.intercept_


def ignores_weights(X, y, lam, weights):
    return lasso(X, y, lam)


def test_right_solvers_pass():
    check_solver(lasso)
    check_solver(
        lambda X, y, lam, sample_weight: Lasso(lam, tol=1e-12, max_iter=10**6).fit(X, y, sample_weight)
    )
    check_solver(lambda model, lam: model.fit(lam), models(options="all"), max_examples=15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "solver", [missing_mean, penalised_intercept, skips_dependent_columns, ignores_weights]
)
def test_planted_faults_are_caught_on_small_models(solver):
    with pytest.raises(Counterexample, match="but the optimum is") as caught:
        check_solver(solver)
    model = caught.value.model
    assert model.X.size <= 15
    assert eval(repr(model), {"Recipe": Recipe}).lam == model.lam


def test_malformed_and_infeasible_answers():
    with pytest.raises(Counterexample, match="malformed"):
        check_solver(lambda X, y, lam: (np.full(X.shape[1], np.nan), 0.0))
    with pytest.raises(TypeError, match="must return"):
        check_solver(lambda X, y, lam: lasso(X, y, lam).coef_)
    with pytest.raises(Counterexample, match="KKT"):
        check_solver(lasso, models("gaussian", "l1", options="non-negative", weights="equal"))


@pytest.mark.parametrize(
    "has",
    [
        lambda m: m.X.shape[1] > m.X.shape[0],
        lambda m: m.weights is not None and not m.weights.all(),
        lambda m: np.unique(m.X, axis=1).shape[1] < m.X.shape[1],
        lambda m: len(m.X) > m.X.shape[1] and np.linalg.cond(m.X) > 1e3,
    ],
    ids=["wide", "zero weights", "duplicated", "ill-conditioned"],
)
def test_models_include_awkward_ones(has):
    assert isinstance(
        find(models(), has, settings=settings(max_examples=300, phases=[Phase.generate])), ri.Model
    )


class Softplus(ri.Loss):
    def row_loss(self, eta):
        return np.logaddexp(0, eta) - self.y * eta

    def row_gradient(self, eta):
        return expit(eta) - self.y

    def row_curvature(self, eta):
        return expit(eta) * expit(-eta)

    def row_expr(self, eta):
        return cp.logistic(eta) - cp.multiply(self.y, eta)


@pytest.mark.parametrize(
    ("method", "named"), [("row_gradient", "gradient"), ("row_curvature", "curvature"), ("row_expr", "cvxpy")]
)
def test_a_loss_with_one_method_off_by_a_little_is_caught(method, named, rng):
    y = rng.random(10)
    check_loss(Softplus(y))
    faulty = type(
        "Faulty", (Softplus,), {method: lambda self, eta: 1.01 * getattr(Softplus, method)(self, eta)}
    )
    with pytest.raises(AssertionError, match=named):
        check_loss(faulty(y))


@pytest.mark.parametrize(
    "prox",
    [
        lambda v, step: cases.soft_threshold(v, 1.02 * step),
        lambda v, step: cases.soft_threshold(v, 1.0),
        lambda v, step: v * (abs(v) > step),
        lambda v, step: v,
    ],
)
def test_a_wrong_prox_is_caught(prox):
    with pytest.raises(AssertionError, match="prox"):
        check_penalty(ri.CustomPenalty(cp.norm1, prox))


def test_the_number_of_columns_is_inferred():
    check_penalty(ri.Group([0, 0, 1, 1, 2, 2, 2, 3, 3]))
    check_penalty(ri.L1([1.0, 2.0, 0.0]))


def test_an_example_has_the_fits_of_its_family():
    image, curves = (Recipe(penalty=name, n=12, p=2).build() for name in ("total-variation", "spam"))
    assert "start" in image.fit(image.lam).summary()
    assert curves.fit(curves.lam).component(0).shape == (12,)
