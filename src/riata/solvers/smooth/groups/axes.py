"""Exact steps on groups whose own columns are strongly correlated.

A group norm does not change under rotation, so such a block can step along the principal axes of its
own Hessian, where a diagonal metric is exact.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel
from riata.solvers.smooth.groups.layout import FACTORS, SPARSE, Metric, Quadratic
from riata.solvers.smooth.groups.products import entry

MAX_COLUMNS = 64
SKEWED = 0.15  # the variance of the eigenvalues of a block's correlations, past which it is given axes
MIN_OWN = 1e-4  # of the diagonal of H


def metric_of(
    q: Quadratic,
    starts: Array,
    turnable: Array,
    shared: bool,
    diagonal: Array,
    factors: Array,
    strictness: Array,
    known: Metric | None,
) -> Metric:
    """The metric for H with that diagonal and those factors. That of the leading blocks may be `known`."""
    sizes, loadings, K = np.diff(starts), factors**2, q.outputs
    own = np.maximum(diagonal - np.repeat(loadings @ np.ones(FACTORS, np.float32), K), MIN_OWN * diagonal)
    places, doubtful, axes, held = np.full(len(sizes), -1), np.ones(len(sizes), bool), [np.zeros(0)], 0
    along = own.copy()
    if known:
        held, axes = len(known.places), [known.axes]
        for new, old in zip(
            (along, loadings, places, doubtful),
            (known.curvatures, known.loadings, known.places, known.doubtful),
            strict=True,
        ):
            new[: len(old)] = old
    small = held + np.flatnonzero((sizes[held:] > 1) & (sizes[held:] <= MAX_COLUMNS) & (q.kind != SPARSE))
    ends, skews = np.cumsum(sizes[small] ** 2), np.empty(len(small))
    grams = np.empty(ends[-1] if len(small) else 0)
    _own_grams(q, factors, own, starts, small, grams, skews)
    doubtful[small] = skews > 1
    turned = np.flatnonzero(turnable[small] & (skews > np.minimum(SKEWED * sizes[small], 3)))
    for size in np.unique(sizes[small[turned]]).tolist():
        alike = turned[sizes[small[turned]] == size]
        curvatures, vectors = np.linalg.eigh(
            grams[ends[alike, None] + np.arange(-(size**2), 0)].reshape(-1, size, size)
        )
        vectors, index = vectors.swapaxes(1, 2), starts[small[alike], None] + np.arange(size)
        curvatures = np.maximum(curvatures, MIN_OWN * (vectors**2 @ diagonal[K * index, None])[..., 0])
        along.reshape(-1, K)[index], loadings[index] = curvatures[..., None], (vectors @ factors[index]) ** 2
        places[small[alike]] = sum(map(len, axes)) + size**2 * np.arange(len(alike))
        doubtful[small[alike]] = False
        axes.append(vectors.ravel())
    reach = np.maximum.reduceat(np.sqrt(diagonal) * np.repeat(strictness, K), starts[:-1] * K)
    return Metric(
        own, along, shared, factors, loadings, places, np.concatenate(axes), doubtful, reach, strictness
    )


@leaf_kernel
def _own_grams(
    q: Quadratic, factors: Array, own: Array, starts: Array, blocks: Array, grams: Array, skews: Array
) -> None:
    """Each block's part of H - A A', one after another, and the sum of its squared correlations."""
    place = 0
    for b in range(len(blocks)):
        first, size, skews[b] = starts[blocks[b]], starts[blocks[b] + 1] - starts[blocks[b]], 0.0
        for c in range(size):
            grams[place + c * size + c] = own[(first + c) * q.outputs]
            for other in range(c):
                value = entry(q, np.uintp(first + c), np.uintp(first + other))
                for f in range(FACTORS):
                    value -= factors[first + c, f] * factors[first + other, f]
                grams[place + c * size + other] = grams[place + other * size + c] = value
                skews[b] += (
                    2.0 * value * value / (grams[place + c * size + c] * grams[place + other * size + other])
                )
        place += size * size
