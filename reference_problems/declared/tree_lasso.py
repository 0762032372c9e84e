"""The tree lasso (Jenatton, Mairal, Obozinski and Bach, 2011).

Groups of 1, 5 and 20 columns are nested, and a zero group zeroes all that it holds.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    def tree(b):
        levels = [cp.reshape(b, (-1, size), order="C") for size in (1, 5, 20)]
        return sum(cp.sum(cp.norm(level, 2, axis=1)) for level in levels)

    return ri.Model(X, y, ri.CustomPenalty(tree))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    levels = [cp.reshape(b, (-1, size), order="C") for size in (1, 5, 20)]
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * sum(cp.sum(cp.norm(level, 2, axis=1)) for level in levels)))
