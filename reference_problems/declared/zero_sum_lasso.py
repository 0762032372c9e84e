"""The zero-sum lasso (Lin, Shi, Feng and Li, 2014).

With logarithms of proportions as columns, the fit does not depend on a row's total.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.lasso(X, y, constraints=lambda b: [cp.sum(b) == 0])


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)), [cp.sum(b) == 0])
