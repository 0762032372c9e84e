"""Efron's rule for tied deaths.

Of m tied deaths, the first sees the risk set with all of the tied rows, and the j-th from last sees it with
the share j / m of them. So the loss averages log(C + s E) over s = 1/m, ..., m/m, where E sums exp(eta) over
the tied rows and C over the rest of the risk set.
"""

import numpy as np

from riata._common.arrays import Array

NODES = 10  # a Gauss rule of this size sums log(c + j) over one octave of j to rounding
MIN_QUADRATURE = 32  # the shares below this j are taken one by one


def efron_terms(deaths: Array) -> tuple[Array, Array, Array]:
    """For each whole m >= 1, O(log m) shares with weights that sum to 1: (which m, share, weight)."""
    tie, j = np.nonzero(np.arange(1, MIN_QUADRATURE) <= deaths[:, None])
    terms: list[tuple[Array, Array, Array]] = [(tie, j + 1, np.ones(len(j)))]
    low = float(MIN_QUADRATURE)
    while len(tie := np.flatnonzero(deaths >= low)):
        nodes, weights = _gauss_rule(np.minimum(deaths[tie] + 1 - low, low))
        terms.append((np.repeat(tie, NODES), low + nodes.ravel(), weights.ravel()))
        low *= 2
    tie, j, weight = (np.concatenate(part) for part in zip(*terms, strict=True))
    used = weight > 0
    tie = tie[used]
    return tie, j[used] / deaths[tie], weight[used] / deaths[tie]


def _gauss_rule(lengths: Array) -> tuple[Array, Array]:
    """Nodes and weights that sum polynomials over 0, ..., n - 1, from the discrete Chebyshev recurrence."""
    n = lengths[:, None]
    k = np.arange(1, NODES)
    jacobi = np.zeros((len(n), NODES, NODES))
    jacobi[:, k, k - 1] = k / 2 * np.sqrt(np.maximum(n**2 - k**2, 0) / (4 * k**2 - 1))
    nodes, vectors = np.linalg.eigh(jacobi)
    weights = vectors[:, 0] ** 2
    return nodes + (n - 1) / 2, n * np.where(weights > 1e-20, weights, 0.0)
