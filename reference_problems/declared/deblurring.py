"""Deblurring by total variation (Rudin and Osher, 1994).

The image is seen through the sparse blur A.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

from ._data import disc

SIZE = (0, 64)


def declared(image, A):
    tv = ri.CustomPenalty(lambda b: cp.tv(cp.reshape(b, image.shape, order="C")))
    return ri.Model(A, image.ravel(), tv, intercept=False)


def by_hand(image, A, lam):
    B = cp.Variable(image.shape)
    loss = cp.sum_squares(image.ravel() - A @ cp.vec(B, order="C")) / (2 * image.size)
    return cp.Problem(cp.Minimize(loss + lam * cp.tv(B)))


def data(n, p):
    side = p // 2
    along = sp.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(side, side))
    A = sp.kron(along, along, format="csr")
    noise = 0.05 * np.random.default_rng(0).standard_normal(side**2)
    return (A @ disc(side).ravel() + noise).reshape(side, side), A
