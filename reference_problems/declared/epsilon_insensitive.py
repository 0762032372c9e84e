"""Support vector regression (Drucker, Burges, Kaufman, Smola and Vapnik, 1997), with the lasso.

Errors within 0.5 are free.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.lasso(X, ri.CustomLoss(lambda eta, y: cp.pos(cp.abs(y - eta) - 0.5), y))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.mean(cp.pos(cp.abs(y - b0 - X @ b) - 0.5))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)))
