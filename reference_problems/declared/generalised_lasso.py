"""The generalised lasso (Tibshirani and Taylor, 2011).

D b is sparse. Here D holds the coefficients and their second differences.
"""

import cvxpy as cp
import scipy.sparse as sp

import riata as ri

from ._data import differences, regression


def declared(X, y, D):
    return ri.Model(X, y, ri.CustomPenalty(lambda b: cp.norm1(D @ b)))


def by_hand(X, y, D, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(D @ b)))


def data(n, p):
    return *regression(n, p), sp.vstack([sp.eye_array(p), differences(p - 1) @ differences(p)], format="csr")
