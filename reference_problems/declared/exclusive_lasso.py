"""The exclusive lasso (Zhou, Jin and Hoi, 2010).

The columns of a group, here each twenty, compete with one another.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    def exclusive(b):
        return cp.sum_squares(cp.sum(cp.abs(cp.reshape(b, (-1, 20), order="C")), axis=1)) / 2

    return ri.Model(X, y, ri.CustomPenalty(exclusive))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    totals = cp.sum(cp.abs(cp.reshape(b, (-1, 20), order="C")), axis=1)
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.sum_squares(totals) / 2))
