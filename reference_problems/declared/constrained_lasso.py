"""The constrained lasso (Gaines, Kim and Zhou, 2018).

The coefficients meet the linear inequalities C b <= d.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import regression


def declared(X, y, C, d):
    return ri.lasso(X, y, constraints=lambda b: [C @ b <= d])


def by_hand(X, y, C, d, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)), [C @ b <= d])


def data(n, p):
    C = np.random.default_rng(1).standard_normal((20, p))
    return *regression(n, p), C, np.ones(20)
