"""Bridge regression (Frank and Friedman, 1993).

The power 1.5 lies between the lasso and ridge.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.Model(X, y, ri.CustomPenalty(lambda b: cp.sum(cp.abs(b) ** 1.5)))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.abs(b) ** 1.5)))
