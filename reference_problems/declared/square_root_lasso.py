"""The square-root lasso (Belloni, Chernozhukov and Wang, 2011).

Its best lam does not depend on the size of the noise.
"""

import cvxpy as cp
import numpy as np

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    return ri.lasso(X, ri.CustomLoss(lambda eta, y: cp.norm(y - eta) / np.sqrt(len(y)), y))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    loss = cp.norm(y - b0 - X @ b) / np.sqrt(len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(b)))
