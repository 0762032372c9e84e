"""Convex clustering (Hocking, Joulin, Bach and Vert, 2011).

Each point has a centre, and the centres of neighbours, the rows of D, merge.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

from ._data import neighbours

SIZE = (200, 3)


def declared(Y, D):
    fusion = ri.CustomPenalty(lambda B: cp.sum(cp.norm(D @ B, 2, axis=1)))
    return ri.Model(sp.eye_array(len(Y)), Y, fusion, intercept=False)


def by_hand(Y, D, lam):
    B = cp.Variable(Y.shape)
    loss = cp.sum_squares(Y - B) / (2 * len(Y))
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.norm(D @ B, 2, axis=1))))


def data(n, p):
    rng = np.random.default_rng(0)
    Y = 3 * np.eye(3)[np.arange(n) % 3] + rng.standard_normal((n, 3))
    return Y, neighbours(Y)
