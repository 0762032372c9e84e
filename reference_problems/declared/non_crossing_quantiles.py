"""Non-crossing quantile regression (Bondell, Reich and Wang, 2010), with the lasso.

The three fitted quartiles keep their order at every row. X starts with a column of ones.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import regression

SIZE = (200, 50)


def declared(X, y):
    def pinball(eta, Y):
        return cp.abs(Y - eta) / 2 + (Y - eta) @ np.diag([-0.25, 0, 0.25])

    def ordered(B):
        return [X @ cp.diff(B, axis=1) >= 0]

    loss = ri.CustomLoss(pinball, np.column_stack([y, y, y]))
    return ri.lasso(X, loss, intercept=False, unpenalized=[0], constraints=ordered)


def by_hand(X, y, lam):
    B = cp.Variable((X.shape[1], 3))
    R = y[:, None] @ np.ones((1, 3)) - X @ B
    loss = cp.sum(cp.abs(R) / 2 + R @ np.diag([-0.25, 0, 0.25])) / len(y)
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.abs(B[1:]))), [X @ cp.diff(B, axis=1) >= 0])


def data(n, p):
    X, y = regression(n, p)
    return np.column_stack([np.ones(n), X]), y
