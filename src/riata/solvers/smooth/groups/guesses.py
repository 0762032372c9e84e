"""Guessing points of a path from those that are known."""

import numpy as np

from riata._common.arrays import Array

NODES, STRIDE = 5, 2  # every STRIDE-th point is used, up to so many
SHRINKING = 0.7  # of the term before
FURTHEST = 20  # the most that a first step may be, in lengths of the nearest point


def guessed(known: Array, points: Array, lams: Array) -> Array:
    """The points at `lams`, from those at the lams `known`, which rise from the nearest.

    Newton's series through them is summed while its terms shrink: far on a smooth path, not past a kink.
    """
    stride = max(min(STRIDE, (len(known) - 1) // 2), 1)
    nodes, slopes = known[: NODES * stride : stride], points[: NODES * stride : stride].copy()
    for k in range(1, len(nodes)):
        slopes[k:] = (slopes[k:] - slopes[k - 1 : -1]) / (nodes[k:] - nodes[:-k])[:, None]
    weights = np.ones((len(lams), len(nodes)))
    weights[:, 1:] = np.cumprod(lams[:, None] - nodes[:-1], axis=1)
    terms = np.abs(weights) * np.sqrt(np.einsum("kj,kj->k", slopes, slopes))
    terms[:, 0] *= FURTHEST
    shrinking = np.logical_and.accumulate(terms[:, 1:] < SHRINKING * terms[:, :-1], axis=1)
    weights[:, 1:][~shrinking] = 0
    return weights @ slopes
