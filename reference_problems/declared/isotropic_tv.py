"""Isotropic total variation (Rudin, Osher and Fatemi, 1992).

An image pays for the length of its gradient at each pixel, whatever its direction.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

from ._data import disc

SIZE = (0, 88)


def declared(image):
    tv = ri.CustomPenalty(lambda b: cp.tv(cp.reshape(b, image.shape, order="C")))
    return ri.Model(sp.eye_array(image.size), image.ravel(), tv, intercept=False)


def by_hand(image, lam):
    B = cp.Variable(image.shape)
    return cp.Problem(cp.Minimize(cp.sum_squares(image - B) / (2 * image.size) + lam * cp.tv(B)))


def data(n, p):
    return (disc(p // 2) + 0.3 * np.random.default_rng(0).standard_normal((p // 2, p // 2)),)
