"""Nuclear-norm regression (Yuan, Ekici, Lu and Monteiro, 2007).

Several responses share a few combinations of the columns.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import design

SIZE = (200, 30)


def declared(X, Y):
    return ri.Model(X, Y, ri.CustomPenalty(cp.normNuc), intercept=False)


def by_hand(X, Y, lam):
    B = cp.Variable((X.shape[1], Y.shape[1]))
    loss = cp.sum_squares(Y - X @ B) / (2 * len(Y))
    return cp.Problem(cp.Minimize(loss + lam * cp.normNuc(B)))


def data(n, p):
    rng = np.random.default_rng(0)
    X = design(n, p, rng)
    B = rng.standard_normal((p, 2)) @ rng.standard_normal((2, p // 3))
    return X, X @ B + rng.standard_normal((n, p // 3))
