"""The Berhu penalty (Owen, 2007).

It is the lasso's for small coefficients, and ridge's for large ones.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.Model(X, y, ri.CustomPenalty(lambda b: cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.5))))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * (cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.5)))))
