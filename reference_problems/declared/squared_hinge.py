"""The l1-regularised squared-hinge classifier (Yuan, Chang, Hsieh and Lin, 2010).

It is a smooth relative of the support vector machine.
"""

import cvxpy as cp

import riata as ri

from ._data import classification as data  # noqa: F401


def declared(X, y):
    return ri.lasso(X, ri.CustomLoss(lambda eta, s: cp.square(cp.pos(1 - cp.multiply(s, eta))), 2 * y - 1))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.mean(cp.square(cp.pos(1 - cp.multiply(2 * y - 1, b0 + X @ b))))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)))
