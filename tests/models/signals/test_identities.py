"""Known facts about fused, trend, isotonic and smoothed fits."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression

import riata as ri

rngs = st.integers(0, 10**6).map(np.random.default_rng)


def soft(values, threshold):
    return np.sign(values) * np.maximum(abs(values) - threshold, 0)


def steps(rng, n=30):
    return np.repeat(2 * rng.standard_normal(5), n // 5) + rng.standard_normal(n)


def differences(x, degree):
    D = np.diff(np.eye(len(x)), axis=0)
    for k in range(1, degree + 1):
        D = np.diff((k / (x[k:] - x[:-k]))[:, None] * D, axis=0)
    return D


@given(rngs)
def test_smoothing_equals_its_poisson_lasso_dual(rng):
    r, u = rng.dirichlet(np.ones(8)), rng.dirichlet(5 * np.ones(8))
    model = ri.smooth_distribution(r, u)
    delta = 0.3 * abs(u - r).max()
    fit = model.fit(delta)
    dual = ri.lasso(np.eye(8), ri.Poisson(r, offset=np.log(u))).fit(delta / 8, tol=1e-9)
    eta = dual.intercept + dual.coef
    assert_allclose(fit.coef, u * np.exp(eta), atol=1e-7)
    assert fit.objective == pytest.approx(
        r @ eta - u @ np.exp(eta) - delta * abs(dual.coef).sum() + 1, abs=1e-8
    )
    assert_allclose(fit.coef, np.clip(np.exp(dual.intercept) * u, r - delta, r + delta), atol=1e-7)
    assert model.lam_max == pytest.approx(abs(u - r).max())
    assert_allclose(model.fit(model.lam_max).coef, u, atol=1e-15)
    assert_allclose(model.fit(0).coef, r, atol=1e-15)


@given(rngs)
def test_sparsity_soft_thresholds_on_any_graph(rng):
    y, edges, costs = steps(rng), rng.integers(0, 30, (50, 2)), rng.random(50)
    plain = ri.fused_signal(y, edges, edge_weights=costs).fit(0.4).coef
    sparse = ri.fused_signal(y, edges, 2, edge_weights=costs).fit(0.4, "clarabel").coef
    assert_allclose(sparse, soft(plain, 0.8), atol=1e-8)


def test_sparsity_is_not_a_soft_threshold_under_unequal_weights(rng):
    y, w = steps(rng), rng.integers(1, 6, 30)
    model = ri.fused_signal(y, sparsity=1, weights=w)
    shortcut = soft(ri.fused_signal(y, weights=w).fit(1).coef, 1 / w)
    assert (
        model.fit(1).objective
        < model.declaration.problem.objective(model.certify(shortcut, 0, 1).point) - 0.1
    )
    assert not model.certify(shortcut, 0, 1).ok


@pytest.mark.parametrize("factory", [ri.fused_signal, ri.nearly_isotonic])
@given(rng=rngs)
def test_fused_neighbours_stay_fused_from_their_merge_on(factory, rng):
    y = steps(rng).round(rng.choice([0, 8]))
    model = factory(y, weights=rng.integers(1, 4, 30), by=np.arange(30) // 20)
    merges = model.merge_lams()
    assert merges[19] == np.inf
    assert merges[np.isfinite(merges)].max() == pytest.approx(model.lam_max)
    events = np.unique(merges[np.isfinite(merges)].round(9))
    for fit in model.path(np.append((events[1:] + events[:-1]) / 2, 2 * events[-1])):
        assert_array_equal(np.delete(np.diff(fit.coef) == 0, 19)[merges[np.arange(29) != 19] < fit.lam], True)
        assert np.sum(merges < fit.lam) == 30 - len(fit.segments)


def test_unequal_edge_weights_can_split_fused_neighbours():
    model = ri.fused_signal([0.1, 0, 3], [(0, 1, 0.2), (1, 2, 1)])
    assert_allclose(model.path([0.1, 0.5]).coefs, [[0.1, 0.1, 2.9], [0.2, 0.4, 2.5]])
    with pytest.raises(ValueError, match="equal edge weights"):
        model.merge_lams()


@given(rngs)
def test_intercept_makes_zero_a_median(rng):
    y = 50 + steps(rng)
    fit = ri.fused_signal(y, sparsity=0.4, intercept=True).fit(0.5)
    assert max(np.sum(fit.coef > 0), np.sum(fit.coef < 0)) <= 15
    assert_allclose(fit.coef, soft(ri.fused_signal(y).fit(0.5).coef - fit.intercept, 0.2), atol=1e-10)
    assert fit.intercept == pytest.approx(np.mean(y - fit.coef))


def test_centring_removes_the_intercept_of_a_fused_regression(rng):
    X, y = 3 + rng.standard_normal((30, 8)), 5 + steps(rng)
    centred = ri.fused_lasso(X - X.mean(axis=0), y - y.mean(), sparsity=0.5, intercept=False).fit(0.05)
    assert_allclose(ri.fused_lasso(X, y, sparsity=0.5).fit(0.05).coef, centred.coef, atol=1e-7)


@given(rngs)
def test_lam_max_of_a_chain_is_the_largest_partial_sum(rng):
    y = steps(rng)
    monotone = isotonic_regression(y).x
    assert_allclose(ri.isotonic(y).fit().coef, monotone, atol=1e-12)
    for model, null in ((ri.fused_signal(y), np.full(30, y.mean())), (ri.nearly_isotonic(y), monotone)):
        assert model.lam_max == pytest.approx(abs(np.cumsum(y - null)).max())
        assert_allclose(model.fit(model.lam_max).coef, null, atol=1e-12)
        assert model.fit(0.3 * model.lam_max).coef.sum() == pytest.approx(y.sum())


@given(rngs, st.integers(0, 3))
def test_trend_filter_does_not_see_polynomials(rng, degree):
    x, y = np.cumsum(0.2 + rng.random(30)), steps(rng)
    model, D = ri.trend_filter(y, x, degree), differences(x, degree)
    assert model.lam_max == pytest.approx(abs(np.linalg.lstsq(D.T, y)[0]).max(), rel=1e-6)
    assert_allclose(model.fit(model.lam_max).coef, np.polyval(np.polyfit(x, y, degree), x), atol=1e-8)
    lam, polynomial = 0.02 * model.lam_max, np.polyval(rng.standard_normal(degree + 1), x)
    fit = model.fit(lam)
    assert_allclose(
        ri.trend_filter(y + polynomial, x, degree).fit(lam).coef, fit.coef + polynomial, atol=1e-8
    )
    assert_allclose(ri.trend_filter(y, 10 * x, degree).fit(lam * 10**degree).coef, fit.coef, atol=1e-9)
    assert fit.objective == pytest.approx(np.sum((y - fit.coef) ** 2) / 2 + lam * abs(D @ fit.coef).sum())
    assert_array_equal(fit.knots, x[np.flatnonzero(abs(D @ fit.coef) > 1e-10) + degree // 2 + 1])
    assert fit.df == len(fit.knots) + degree + 1


def test_an_identity_design_gives_the_signal(rng):
    y, D = steps(rng), sp.csr_array(differences(np.arange(30.0), 0))
    signal = ri.fused_signal(y).fit(1.5)
    for penalty in (ri.Fused(), ri.Generalized(D)):
        fit = ri.Model(sp.eye_array(30), y, penalty, intercept=False).fit(1.5 / 30)
        assert_allclose(fit.coef, signal.coef, atol=1e-7)
        assert_array_equal(np.diff(fit.coef) == 0, np.diff(signal.coef) == 0)
    bent = ri.Model(np.eye(30), y, ri.Generalized(differences(np.arange(30.0), 1)), intercept=False)
    assert_allclose(bent.fit(0.1).coef, ri.trend_filter(y).fit(3).coef, atol=1e-6)


@pytest.mark.parametrize("factory", [ri.fused_signal, ri.trend_filter, ri.nearly_isotonic])
def test_bound_form_returns_lam_as_its_multiplier(factory, rng):
    y = steps(rng)
    fit = factory(y).fit(1.5)
    bounded = factory(y).fit(bound=(fit.objective - np.sum((y - fit.coef) ** 2) / 2) / 1.5)
    assert bounded.lam == pytest.approx(1.5)
    assert_allclose(bounded.coef, fit.coef, atol=1e-8)


def test_rounding_leaves_no_fall_where_the_dual_allows_only_a_rise():
    """The first three points pool to 0 but for rounding, and so tie with the rest."""
    end = 0.10774578911039273
    weights = [end, 59.11098213430005, end, 1.4329556337740035, 0.04051685197360183]
    fit = ri.nearly_isotonic([1, 0, -1, 0, 0], weights=weights).fit(1.94835466373917, "fast")
    assert fit.certificate.ok and not np.diff(fit.coef).any()
