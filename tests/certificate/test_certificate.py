"""The certificate passes right answers, fails wrong ones, and does not depend on units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riata as ri


def test_each_kind_of_wrong_answer_fails(small):
    model = ri.lasso(*small, bounds=(-5, 5))
    fit = model.fit(0.3)
    assert model.certify(fit.coef, fit.intercept, 0.3).status == "optimal"
    wrong = [(fit.coef + 1e-4 * unit, fit.intercept, 0.3) for unit in np.eye(4)]
    wrong += [
        (fit.coef, fit.intercept + 1e-4, 0.3),
        (fit.coef, fit.intercept, 0.3001),
        (0 * fit.coef, 0, 0.3),
    ]
    assert {model.certify(*each).status for each in wrong} == {"not converged"}
    assert not ri.lasso(*small, bounds=(-1, 1)).certify(fit.coef, fit.intercept, 0.3).ok


def test_a_violation_on_a_small_column_is_seen(small):
    X, y = small
    model = ri.lasso(X * [1e-9, 1, 1, 1], y, factors=[1e-9, 1, 1, 1])
    without = ri.lasso(X[:, 1:], y).fit(0.1)
    assert not model.certify([0, *without.coef], without.intercept, 0.1).ok
    assert model.fit(0.1).coef * [1e-9, 1, 1, 1] == pytest.approx(ri.lasso(X, y).fit(0.1).coef)


@pytest.mark.parametrize("c", [1e-6, 1e6])
def test_kkt_is_free_of_units_and_the_gap_is_in_the_objectives(small, c):
    X, y = small
    b, scale = np.array([1.5, 0, 0.1, 0]), np.array([c, 1, 1 / c, 1])
    plain = ri.lasso(X, y).certify(b, 0.2, 0.1)
    by_y = ri.lasso(X, c * y).certify(c * b, 0.2 * c, 0.1 * c)
    by_column = ri.lasso(X * scale, y, factors=scale).certify(b / scale, 0.2, 0.1)
    assert [by_y.kkt, by_column.kkt] == pytest.approx([plain.kkt] * 2)
    assert [by_y.gap / c**2, by_column.gap] == pytest.approx([plain.gap] * 2)

    r = y - X @ b - 0.2
    u = (r - r.mean()) / max(1, abs(X.T @ (r - r.mean())).max() / (20 * 0.1))
    assert plain.gap == pytest.approx(r @ r / 40 + 0.1 * abs(b).sum() - (u @ y - u @ u / 2) / 20)


@given(
    st.integers(0, 999),
    st.sampled_from([ri.L1(), ri.L1([0, 1, 1, 3]), ri.Ridge(), ri.ElasticNet(0.5)]),
    st.sampled_from([None, (0, None), (-0.2, 0.5)]),
    st.sampled_from([0, 0.05, 1]),
    st.booleans(),
)
def test_the_gap_bounds_the_true_excess(seed, penalty, bounds, lam, counts):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, 4))
    loss = (ri.Poisson if counts else ri.Gaussian)(rng.poisson(np.exp(1 + X[:, 0] / 2)), offset=X[:, 1] / 3)
    model = ri.Model(X, loss, penalty, bounds=bounds)
    fit = model.fit(lam)
    certificate = model.certify(0.9 * fit.coef, fit.intercept + 0.1, lam)
    assert certificate.gap >= certificate.problem.objective(certificate.point) - fit.objective - 1e-12
    assert fit.certificate.gap < 1e-6


def test_a_fit_that_misses_its_tolerance_warns_once_and_is_kept(rng):
    X = rng.standard_normal((15, 40))
    model = ri.lasso(X, ri.Binomial(X[:, 0] > 0))
    with pytest.warns(ri.ConvergenceWarning, match="tol=1e-10") as caught:
        path = model.path([0.1, 0.001], tol=1e-10, max_iter=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(path) == 2
    assert path[1].certificate.status == "not converged"


def test_a_tolerance_below_rounding_is_called_precision_limited(small):
    X, y = small
    with pytest.warns(ri.ConvergenceWarning):
        certificate = ri.lasso(X, y + 1e6).fit(0.1, tol=1e-18).certificate
    assert certificate.status == "precision-limited"
    assert certificate.kkt <= certificate.floor < 1e-8
