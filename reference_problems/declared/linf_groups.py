"""l-infinity groups (Zhao, Rocha and Yu, 2009), for a logistic loss.

Each group of ten pays only for its largest coefficient.
"""

import cvxpy as cp

import riata as ri

from ._data import classification as data  # noqa: F401


def declared(X, y):
    def largest(b):
        return cp.sum(cp.max(cp.abs(cp.reshape(b, (-1, 10), order="C")), axis=1))

    return ri.Model(X, ri.Binomial(y), ri.CustomPenalty(largest))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    eta = b0 + X @ b
    largest = cp.max(cp.abs(cp.reshape(b, (-1, 10), order="C")), axis=1)
    loss = (cp.sum(cp.logistic(eta)) - y @ eta) / len(y)
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(largest)))
