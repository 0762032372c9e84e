"""The ordered lasso (Tibshirani and Suo, 2016).

The coefficients of ever older lags may only fall.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.lasso(X, y, constraints=lambda b: [cp.diff(b) <= 0, b >= 0])


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)), [cp.diff(b) <= 0, b >= 0])
