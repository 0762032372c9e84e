"""The k-support norm, squared (Argyriou, Foygel and Srebro, 2012).

It is the tightest convex relaxation of ridge on at most k = 10 columns.
"""

import cvxpy as cp

import riata as ri

from ._data import regression as data  # noqa: F401


def declared(X, y):
    def k_support(b):
        share = cp.Variable(b.size)
        cost = cp.Variable(b.size)  # at least b^2 / share
        rules = [cp.SOC(cost + share, cp.vstack([2 * b, cost - share])), share <= 1, cp.sum(share) <= 10]
        return cp.sum(cost) / 2, rules

    return ri.Model(X, y, ri.CustomPenalty(k_support))


def by_hand(X, y, lam):
    b = cp.Variable(X.shape[1])
    b0 = cp.Variable()
    share = cp.Variable(b.size)
    cost = cp.Variable(b.size)  # at least b^2 / share
    rules = [cp.SOC(cost + share, cp.vstack([2 * b, cost - share])), share <= 1, cp.sum(share) <= 10]
    loss = cp.sum_squares(y - b0 - X @ b) / (2 * len(y))
    return cp.Problem(cp.Minimize(loss + lam * cp.sum(cost) / 2), rules)
