"""The graphical lasso (Friedman, Hastie and Tibshirani, 2008).

The coefficients are the entries of a sparse precision matrix, given the covariance matrix S.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

from ._data import design

SIZE = (200, 20)


def declared(S):
    def log_barrier(b):
        T = cp.reshape(b, S.shape, order="C")
        return -cp.log_det((T + T.T) / 2), [T == T.T]

    trace = ri.CustomLoss(lambda eta, s: S.size * cp.multiply(s, eta), S.ravel())
    penalty = ri.L1(1 - np.eye(len(S)).ravel()) + ri.CustomPenalty(log_barrier).fixed(1)
    return ri.Model(sp.eye_array(S.size), trace, penalty, intercept=False)


def by_hand(S, lam):
    T = cp.Variable(S.shape, symmetric=True)
    off_diagonal = cp.sum(cp.abs(cp.multiply(1 - np.eye(len(S)), T)))
    return cp.Problem(cp.Minimize(cp.trace(S @ T) - cp.log_det(T) + lam * off_diagonal))


def data(n, p):
    return (np.cov(design(n, p, np.random.default_rng(0)).T),)
