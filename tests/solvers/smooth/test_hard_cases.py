"""Awkward data for the working-set solver, which has neither the fallback nor the polish to rescue it."""

import numpy as np
import pytest
import scipy.sparse as sp

import riata as ri
from riata._common.errors import ConvergenceWarning


@pytest.fixture(params=[30, 400], ids=["small path", "general path"])
def regression(request, rng):
    X = rng.standard_normal((request.param, 12))
    return X, X[:, :3] @ [2, -1, 1] + rng.standard_normal(len(X))


def certified(model, path):
    """By the coefficients alone, not by the residual that the solver reports."""
    return all(model.certify(fit.coef, fit.intercept, fit.lam).ok for fit in path)


def test_the_lasso_is_exact_to_rounding(regression):
    model = ri.lasso(*regression)
    assert max(model.certify(fit.coef, fit.intercept, fit.lam).kkt for fit in model.path()) < 1e-11


def test_duplicated_and_dependent_columns_change_no_prediction(regression):
    X, y = regression
    more = np.column_stack([X, X[:, :4], (X[:, 0] - X[:, 1]) / 2])
    for lam in (0.3, 1e-4, 0):
        fit, plain = ri.lasso(more, y).fit(lam), ri.lasso(X, y).fit(lam)
        np.testing.assert_allclose(fit.predict(more), plain.predict(X), atol=1e-7)
        assert fit.objective == pytest.approx(plain.objective) and certified(ri.lasso(more, y), [fit])


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e30])
def test_units_of_x_do_not_matter(regression, scale):
    X, y = regression
    scaled, plain = ri.lasso(X * scale, y).path(n_lams=10), ri.lasso(X, y).path(n_lams=10)
    np.testing.assert_allclose(scaled[7].coef * scale, plain[7].coef, atol=1e-9)
    assert certified(ri.lasso(X, y), plain)


def test_lam_zero_is_least_squares(regression):
    X, y = regression
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0]
    fit = ri.lasso(X * np.geomspace(1e-5, 1e5, 12), y).fit(0)
    np.testing.assert_allclose(fit.coef * np.geomspace(1e-5, 1e5, 12), expected[1:], atol=1e-8)


def test_a_tiny_lam_on_a_wide_matrix_interpolates_with_no_more_columns_than_rows(rng):
    X, y = rng.standard_normal((30, 300)), rng.standard_normal(30)
    model = ri.lasso(X, y)
    fit = model.fit(1e-8 * model.lam_max)
    assert len(fit.support) == 29
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-6)
    assert abs(fit.coef).sum() == pytest.approx(abs(model.fit(1e-5 * model.lam_max).coef).sum(), rel=1e-3)


def test_poisson_survives_an_unscaled_column_and_huge_counts(rng):
    X = np.column_stack([np.linspace(0, 5000, 60), rng.standard_normal((60, 3))])
    y = rng.poisson(np.exp(X[:, 0] / 310))
    model = ri.lasso(X, ri.Poisson(y))
    path = model.path(n_lams=12, min_ratio=1e-6)
    assert y.max() > 5e6 and certified(model, path)
    assert path[11].coef[0] == pytest.approx(1 / 310, rel=1e-2)


def test_huber_converges_from_where_it_has_almost_no_curvature(rng):
    X = rng.standard_normal((80, 6))
    model = ri.lasso(X, ri.Huber(100 * X[:, 0] + rng.standard_t(2, 80), 1e-3))
    assert model.cross_check(0.01 * model.lam_max).ok


def test_a_ridge_penalty_is_felt_on_separable_data_however_small(rng):
    X = rng.standard_normal((40, 3))
    model = ri.ridge(X, ri.Binomial(X[:, 0] > 0))
    path = model.path(np.geomspace(1, 1e-7, 30))
    assert path[29].certificate.gap < 1e-3 * path[29].objective and certified(model, path)


@pytest.mark.parametrize("seed", range(4))
def test_a_non_convex_loss_never_ends_on_a_plateau_above_the_null_model(seed):
    rng = np.random.default_rng(seed)
    X = rng.gamma(4, size=(200, 1))
    model = ri.lasso(X, ri.Binomial(X[:, 0] + 4 * rng.logistic(size=200) > 7, link="cauchit"))
    fit = model.fit(0)
    assert fit.objective < model.fit(2 * model.lam_max).objective and certified(model, [fit])


def test_a_default_mcp_path_stops_where_the_fit_saturates_but_a_given_one_does_not(rng):
    X, y = rng.standard_normal((15, 120)), rng.standard_normal(15)
    classifier = ri.mcp(X, ri.Binomial(y > 0))
    labels = classifier.path()
    assert len(labels) < 100 and labels.solutions.stopped and certified(classifier, labels)
    model = ri.mcp(X, y)
    assert len(model.path(model.lam_max * np.geomspace(1, 1e-4, 40))) == 40


def test_an_iteration_limit_leaves_honest_residuals(rng):
    X = rng.standard_normal((40, 150))
    model = ri.lasso(X, ri.Binomial(X[:, 0] + rng.standard_normal(40) > 0))
    with pytest.warns(ConvergenceWarning):
        path = model.path(model.lam_max * np.array([0.5, 0.005]), tol=1e-12, max_iter=1)
    assert path[1].objective < 0.5 * np.log(2)
    for fit in path:
        assert fit.certificate.kkt == pytest.approx(model.certify(fit.coef, fit.intercept, fit.lam).kkt)


@pytest.mark.parametrize("shape", [(40, 8), (12, 60)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("tasks", [(), (2,)])
def test_a_ridge_path_matches_the_normal_equations(rng, shape, form, tasks):
    (n, p), lams = shape, np.geomspace(100, 1e-4, 7)
    X = rng.standard_normal(shape) * (rng.random(shape) < 0.6) * rng.uniform(0.1, 10, p)
    y, weights, factors = rng.standard_normal((n, *tasks)), rng.uniform(0.5, 2, n), np.arange(p) % 7 / 3
    factors[7:] += 0.5
    path = ri.Model(form(X), ri.Gaussian(y, weights=weights), ri.Ridge(factors)).path(lams)
    Z = np.column_stack([np.ones(n), X])
    weighted = Z.T * weights / weights.sum()
    for fit in path:
        expected = np.linalg.solve(weighted @ Z + fit.lam * np.diag([0, *factors]), weighted @ y)
        np.testing.assert_allclose(fit.coef, expected[1:], atol=1e-7)
        np.testing.assert_allclose(fit.intercept, expected[0], atol=1e-7)


@pytest.mark.polish  # eigenvectors cannot resolve the smallest columns
@pytest.mark.polish
def test_a_ridge_path_is_certified_on_columns_of_very_unequal_scale(rng):
    X = rng.standard_normal((30, 10)) * np.geomspace(1e-6, 1e6, 10)
    model = ri.ridge(X, rng.standard_normal(30))
    assert certified(model, model.path(np.geomspace(1e6, 1e-12, 10)))


def test_wide_logistic_ridge_agrees_with_cvxpy(rng):
    X = rng.standard_normal((15, 50))
    assert ri.ridge(X, ri.Binomial(X[:, 0] > 0), unpenalized=[1]).cross_check(0.05).ok


def test_many_responses_are_solved_one_by_one_to_the_same_certificate(rng):
    X = rng.standard_normal((30, 220))
    y = np.column_stack([X[:, 0] + rng.standard_normal(30), 1e-3 * X[:, 1], np.full(30, 7.0)])
    loss = ri.Gaussian(y, offset=rng.standard_normal((30, 3)) * [1, 0, 0])
    model = ri.elastic_net(X, loss, unpenalized=[3], bounds=(-0.5, None))
    path = model.path(n_lams=8)
    assert set(np.flatnonzero(path[0].coef.any(axis=1))) == {3}
    for fit in path:
        again = model.certify(fit.coef, fit.intercept, fit.lam)
        assert again.ok and fit.certificate.kkt == pytest.approx(again.kkt, abs=1e-10)


def test_unpenalised_multinomial_rows_have_mean_zero(rng):
    X, y = rng.standard_normal((90, 3)), rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    model = ri.lasso(X, ri.Multinomial(y), unpenalized=[0])
    path = model.path([0.01, 0])
    assert certified(model, path)
    np.testing.assert_allclose([path[0].coef[0].sum(), *path[1].coef.sum(axis=1)], 0, atol=1e-12)
    assert abs(path[0].coef[1:].sum(axis=1)).max() > 1e-3
