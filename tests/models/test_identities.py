"""Facts of the lasso, ridge and elastic net that hold for all data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riata as ri

fractions = st.floats(0.02, 0.95)


@st.composite
def regressions(draw, tall=False):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    p = draw(st.integers(2, 15))
    n = draw(st.integers(p + 2 if tall else 4, 30))
    X = rng.standard_normal((n, p)) + draw(st.sampled_from([0, 1, 3])) * rng.standard_normal((n, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X[:, 0] - 2 * X[:, 1] + rng.standard_normal(n)
    return X, y - y.mean()


def soft(z, t):
    return np.sign(z) * np.maximum(abs(z) - t, 0)


@given(regressions(), fractions, st.floats(0.05, 1))
def test_kkt_conditions_and_lam_max(problem, fraction, alpha):
    X, y = problem
    model = ri.elastic_net(X, y, l1_ratio=alpha)
    assert model.lam_max == pytest.approx(abs(X.T @ y).max() / len(y) / alpha)
    assert not model.fit(model.lam_max).coef.any()
    assert model.fit(model.lam_max * (1 - 1e-4)).coef.any()
    lam = fraction * model.lam_max
    b = model.fit(lam).coef
    g = X.T @ (X @ b - y) / len(y) + lam * (1 - alpha) * b
    assert g[b != 0] == pytest.approx(-lam * alpha * np.sign(b[b != 0]), rel=1e-7)
    assert (abs(g[b == 0]) <= lam * alpha * (1 + 1e-7)).all()


@given(regressions(), fractions, st.floats(0.05, 1))
def test_a_solution_is_a_fixed_point_of_the_coordinate_update(problem, fraction, alpha):
    X, y = problem
    model = ri.elastic_net(X, y, l1_ratio=alpha)
    lam = fraction * model.lam_max
    b = model.fit(lam).coef
    assert b == pytest.approx(
        soft(b + X.T @ (y - X @ b) / len(y), lam * alpha) / (1 + lam * (1 - alpha)), abs=1e-7
    )


@given(regressions(tall=True), fractions)
def test_orthonormal_columns_soft_threshold_and_rss_splits(problem, fraction):
    X, y = problem
    Q = np.linalg.qr(X)[0] * np.sqrt(len(y))
    lam = fraction * abs(Q.T @ y).max() / len(y)
    assert ri.lasso(Q, y).fit(lam).coef == pytest.approx(soft(Q.T @ y / len(y), lam), abs=1e-9)
    b, least = ri.lasso(X, y).fit(lam).coef, ri.lasso(X, y).fit(0).coef
    assert np.sum((y - X @ b) ** 2) == pytest.approx(
        np.sum((y - X @ least) ** 2) + np.sum((X @ (b - least)) ** 2)
    )


@given(regressions(), fractions, st.booleans())
def test_bound_form_returns_the_fit_and_its_multiplier(problem, fraction, duplicate):
    X, y = problem
    X = np.column_stack([X, X[:, 0]]) if duplicate else X
    model = ri.lasso(X, y)
    penalised = model.fit(fraction * model.lam_max)
    bounded = model.fit(bound=abs(penalised.coef).sum())
    assert bounded.certificate.ok
    assert bounded.lam == pytest.approx(penalised.lam, rel=1e-7)
    assert X @ bounded.coef == pytest.approx(X @ penalised.coef, abs=1e-7)


@given(regressions(), st.floats(1e-3, 1e2))
def test_ridge_shrinks_each_principal_component(problem, lam):
    X, y = problem
    U, d, Vt = np.linalg.svd(X, full_matrices=False)
    assert ri.ridge(X, y).fit(lam).coef == pytest.approx(
        Vt.T @ (d / (d**2 + len(y) * lam) * (U.T @ y)), abs=1e-8
    )


@given(regressions(), st.sampled_from([1e-6, 7.0, 1e6]))
def test_scaling_y_scales_the_l1_weight_alone(problem, c):
    X, y = problem
    penalty = ri.L1() + ri.Ridge().fixed(0.3)
    assert ri.Model(X, c * y, penalty).fit(0.1 * c).coef / c == pytest.approx(
        ri.Model(X, y, penalty).fit(0.1).coef, abs=1e-8
    )


@given(regressions(), fractions, st.floats(0.05, 0.95))
def test_elastic_net_groups_correlated_columns(problem, fraction, alpha):
    X, y = problem
    X = np.column_stack([X, X[:, 0]])
    model = ri.elastic_net(X, y, l1_ratio=alpha)
    lam = fraction * model.lam_max
    b = model.fit(lam).coef
    bound = y.std() * np.sqrt(np.maximum(2 * (1 - np.corrcoef(X.T)), 0)) / (lam * (1 - alpha))
    assert (abs(b[:, None] - b) <= bound + 1e-7).all()
    assert b[0] == pytest.approx(b[-1], abs=1e-8)


def test_noise_threshold(rng):
    n, p, level, trials = 128, 100, 0.05, 600
    X = np.linalg.qr(np.column_stack([np.ones(n), rng.standard_normal((n, p))]))[0][:, 1:] * np.sqrt(n)
    lam_maxes = np.array([ri.lasso(X, rng.standard_normal(n)).lam_max for _ in range(trials)])
    universal = ri.universal_lam(X, 1.0)
    assert universal == pytest.approx(np.sqrt(2 * np.log(p) / n))
    assert np.mean(lam_maxes > universal) == pytest.approx(0.21, abs=0.05)
    assert np.mean(lam_maxes > np.sqrt(2 * np.log(2 * p / level) / n)) <= level


@pytest.mark.parametrize("z", [-9.0, -3.2, -1.5, 0.4, 1.2, 1.9, 2.5, 3.5, 5.0])
@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_scad_and_mcp_thresholds(z, solver):
    X, y = np.array([[1.0], [-1.0]]), np.array([z, -z])
    mcp = soft(z, 1) / (1 - 1 / 3) if abs(z) <= 3 else z
    scad = soft(z, 1) if abs(z) <= 2 else soft(z, 3.7 / 2.7) / (1 - 1 / 2.7) if abs(z) <= 3.7 else z
    for model, expected in ((ri.mcp(X, y), mcp), (ri.scad(X, y), scad)):
        fit = model.fit(1.0, solver)
        assert fit.coef[0] == pytest.approx(expected, abs=1e-5)
        assert fit.certificate.status == "stationary"


@pytest.mark.parametrize("factory", [ri.scad, ri.mcp])
def test_scad_and_mcp_tend_to_the_lasso(small, factory):
    assert factory(*small, gamma=1e8).fit(0.1).coef == pytest.approx(ri.lasso(*small).fit(0.1).coef, abs=1e-6)
