"""The network lasso (Hallac, Leskovec and Boyd, 2015).

Each node of a graph has a regression of its own, and neighbours, the rows of D, come to share theirs.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

from ._data import neighbours

SIZE = (200, 3)


def declared(X, y, D):
    def fusion(b):
        return cp.sum(cp.norm(D @ cp.reshape(b, (D.shape[1], -1), order="C"), 2, axis=1))

    return ri.Model(X, y, ri.CustomPenalty(fusion), intercept=False)


def by_hand(X, y, D, lam):
    B = cp.Variable((D.shape[1], 3))
    loss = cp.sum_squares(y - X @ cp.vec(B, order="C")) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.norm(D @ B, 2, axis=1))))


def data(n, p):
    rng = np.random.default_rng(0)
    places = rng.random((n // 2, 2))
    X = sp.csr_array(sp.block_diag(rng.standard_normal((len(places), 5, 3))))
    B = np.where(places[:, :1] > 0.5, [1, 0, -1], [0, 2, 1])
    return X, X @ B.ravel() + 0.3 * rng.standard_normal(X.shape[0]), neighbours(places)
