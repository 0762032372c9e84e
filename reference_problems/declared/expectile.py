"""Expectile regression (Newey and Powell, 1987), with the lasso.

Errors above the fit weigh 0.8, and those below 0.2.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    def lopsided(eta, y):
        return 0.8 * cp.square(cp.pos(y - eta)) + 0.2 * cp.square(cp.neg(y - eta))

    return ri.lasso(X, ri.CustomLoss(lopsided, y))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    r = y - b0 - X @ b
    loss = cp.mean(0.8 * cp.square(cp.pos(r)) + 0.2 * cp.square(cp.neg(r)))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)))
