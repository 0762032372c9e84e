"""OSCAR (Bondell and Reich, 2008).

Each pair pays for its larger member, which ties the sizes of correlated columns.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import regression as data  # noqa: F401

SIZE = (100, 200)


def declared(X, y):
    w = np.linspace(2, 1, X.shape[1])
    return ri.Model(X, y, ri.CustomPenalty(lambda b: cp.dotsort(cp.abs(b), w)))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    w = np.linspace(2, 1, X.shape[1])
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.dotsort(cp.abs(b), w)))
