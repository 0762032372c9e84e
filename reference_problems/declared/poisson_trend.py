"""Trend filtering (Kim, Koh, Boyd and Gorinevsky, 2009), under a Poisson loss.

The logarithm of the rate of a series of counts is a broken line.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri

SIZE = (500, 0)


def declared(counts):
    bends = ri.CustomPenalty(lambda b: cp.norm1(cp.diff(b, 2)))
    return ri.Model(sp.eye_array(len(counts)), ri.Poisson(counts), bends, intercept=False)


def by_hand(counts, lam):
    b = cp.Variable(len(counts))
    loss = cp.mean(cp.exp(b) - cp.multiply(counts, b))
    return cp.Problem(cp.Minimize(loss + lam * cp.norm1(cp.diff(b, 2))))


def data(n, p):
    return (np.random.default_rng(0).poisson(np.exp(3 - 2 * abs(np.linspace(-1, 1, n)))),)
