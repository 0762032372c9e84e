"""Regression on the simplex (Abadie, Diamond and Hainmueller, 2010), with a weighted l1 penalty.

The coefficients are shares, as in a synthetic control; later columns cost more.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    costs = np.linspace(1, 2, X.shape[1])
    return ri.lasso(X, y, factors=costs, constraints=lambda b: [b >= 0, cp.sum(b) == 1])


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    costs = np.linspace(1, 2, X.shape[1])
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * (costs @ cp.abs(b))), [b >= 0, cp.sum(b) == 1])
