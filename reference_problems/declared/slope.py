"""SLOPE (Bogdan, van den Berg, Sabatti, Su and Candes, 2015).

The largest coefficients pay the most, at rates that control the false discovery rate.
"""

import cvxpy as cp
import numpy as np
from scipy.stats import norm

import riata as ri

from ._data import regression as data  # noqa: F401

SIZE = (100, 200)


def declared(X, y):
    w = norm.ppf(1 - 0.05 * np.arange(1, X.shape[1] + 1) / X.shape[1])
    return ri.Model(X, y, ri.CustomPenalty(lambda b: cp.dotsort(cp.abs(b), w)))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    w = norm.ppf(1 - 0.05 * np.arange(1, X.shape[1] + 1) / X.shape[1])
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.dotsort(cp.abs(b), w)))
