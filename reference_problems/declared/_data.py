"""Simulated data for the published models."""

import numpy as np
import scipy.sparse as sp


def design(n, p, rng):
    """Autoregressive columns: neighbours are correlated at 0.5."""
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = 0.5 * X[:, j - 1] + np.sqrt(0.75) * X[:, j]
    return X


def regression(n, p):
    rng = np.random.default_rng(0)
    X = design(n, p, rng)
    return X, X[:, :10] @ np.tile([2.0, -1.0], 5) + rng.standard_normal(n)


def classification(n, p):
    X, y = regression(n, p)
    return X, (y > 0).astype(float)


def differences(n):
    return sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n), format="csr")


def incidence(pairs, n):
    """A row for each pair (i, j), with +1 at i and -1 at j."""
    identity = sp.eye_array(n, format="csr")
    return identity[pairs[:, 0]] - identity[pairs[:, 1]]


def neighbours(points, k=3):
    """The incidence matrix of the graph that joins each point to its k nearest."""
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = np.argsort(distances, axis=1)[:, 1 : k + 1]
    pairs = np.column_stack([np.repeat(np.arange(len(points)), k), nearest.ravel()])
    return incidence(np.unique(np.sort(pairs, axis=1), axis=0), len(points))


def disc(side):
    """An image of a disc, with a bar beside it."""
    u, v = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    return 1.0 * (u**2 + v**2 < 0.4) + 0.5 * (u > 0.7)
