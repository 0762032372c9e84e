"""Sparse groups are orthonormalised without filling them, to the same effect as dense ones."""

import numpy as np
import pytest
import scipy.sparse as sp

import riata as ri
from riata.penalties import whitening


def _table(omitted):
    """A factor of 45 levels, one of them common and one absent; then sparse numbers, two of them equal."""
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(400) < 0.6, 7, rng.integers(44, size=400))
    dummies = np.eye(45)[codes][:, omitted:] * rng.choice([-2.0, 1.0, 3.0], 45 - omitted)
    numbers = rng.standard_normal((400, 6)) * (rng.random((400, 6)) < 0.1)
    numbers[:, 5] = numbers[:, 4]
    X = np.column_stack([dummies, numbers])
    y = rng.standard_normal(45)[codes] + numbers.sum(axis=1) + rng.standard_normal(400)
    return X, ri.Gaussian(y, weights=rng.exponential(size=400)), np.repeat([0, 1, 2], [45 - omitted, 3, 3])


@pytest.mark.parametrize("omitted", [0, 1])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_sparse_groups_give_the_coefficients_of_dense_ones(omitted, options):
    X, loss, groups = _table(omitted)
    dense, sparse = (
        ri.group_lasso(each, loss, groups, orthonormalize=True, **options) for each in (X, sp.csr_array(X))
    )
    lam = 0.1 * dense.lam_max
    fit = sparse.fit(lam, tol=1e-10)
    assert np.count_nonzero(fit.coef) > 40
    np.testing.assert_allclose(fit.coef, dense.fit(lam, tol=1e-10).coef, atol=1e-7)
    assert sparse.cross_check(lam).ok


def test_a_factor_is_not_filled_but_other_groups_have_a_limit(monkeypatch):
    X, loss, groups = _table(0)
    monkeypatch.setattr(whitening, "MAX_FILLED", 1000)
    assert ri.group_lasso(sp.csr_array(X), loss, groups, orthonormalize=True).fit(0.01).certificate.ok
    with pytest.raises(ValueError, match="above the limit of 1,000"):
        ri.group_lasso(sp.csr_array(X), loss, 0 * groups, orthonormalize=True)
