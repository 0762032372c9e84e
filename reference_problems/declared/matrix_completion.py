"""Matrix completion (Mazumder, Hastie and Tibshirani, 2010).

Each row of X picks one observed entry of a matrix of low rank.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

SIZE = (0, 30)


def declared(M, seen):
    X = sp.eye_array(M.size, format="csr")[seen.ravel()]
    nuclear = ri.CustomPenalty(lambda b: cp.normNuc(cp.reshape(b, M.shape, order="C")))
    return ri.Model(X, M[seen], nuclear, intercept=False)


def by_hand(M, seen, lam):
    B = cp.Variable(M.shape)
    loss = cp.sum_squares(cp.multiply(seen, M - B)) / (2 * seen.sum())
    return cp.Problem(cp.Minimize(loss + lam * cp.normNuc(B)))


def data(n, p):
    rng = np.random.default_rng(0)
    shape = (p, p // 2)
    M = rng.standard_normal((p, 2)) @ rng.standard_normal((2, p // 2))
    return M + 0.1 * rng.standard_normal(shape), rng.random(shape) < 0.6
