"""Warm starts: predicting the next points of a path from the last ones."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel

MAX_RATIO = 20.0  # of the step ahead to the step behind: further on, the errors of the points would dominate
MIN_DECAY = 0.7  # a term of the series counts only if it is below this share of the term before


def step_ratio(
    earlier: Array | float, last: Array | float, wanted: Array, max_ratio: float = MAX_RATIO
) -> Array:
    """The t in [0, max_ratio] with wanted = last + t (last - earlier), or 0 if `earlier` is `last`."""
    behind = np.where(last == earlier, np.inf, last - earlier)
    return np.minimum(np.maximum((wanted - last) / behind, 0.0), max_ratio)


def extrapolate(
    known: Array,
    points: Array,
    wanted: Array,
    *,
    degree: int = 1,
    stride: int = 1,
    max_ratio: float = MAX_RATIO,
) -> Array:
    """The points at the parameters `wanted`, from the `points` at the parameters `known`, one a row.

    The parameter is lam or any monotone function of it, and the last of `known` is the nearest. The
    prediction is Newton's interpolating polynomial through every `stride`-th point from the last,
        x(t) = x_0 + t x[t_0, t_1] + t (t - t_1) x[t_0, t_1, t_2] + ...,   with t_0 = 0 and t_1 = -1.
    Degree 1 is the secant. Higher terms count only while they decay: on a smooth path, but not past a kink.
    A larger stride magnifies the errors of the points less.
    """
    stride = max(min(stride, (len(known) - 1) // min(degree, 2)), 1)
    nodes = known[::-stride][: degree + 1]
    points = points[::-stride][: degree + 1]
    if len(nodes) == 1:
        return points.repeat(len(wanted), axis=0)
    t = step_ratio(nodes[1], nodes[0], wanted, max_ratio)
    if len(nodes) == 2 or (nodes[1:] == nodes[:-1]).any():
        return points[0] + np.multiply.outer(t, points[0] - points[1])

    nodes = (nodes - nodes[0]) / (nodes[0] - nodes[1])
    divided = points.reshape(len(nodes), -1).copy()  # row k becomes x[t_0, ..., t_k]
    for k in range(1, len(nodes)):
        divided[k:] = (divided[k:] - divided[k - 1 : -1]) / (nodes[k:] - nodes[:-k])[:, None]
    basis = np.ones((len(t), len(nodes)))
    basis[:, 1:] = np.cumprod(t[:, None] - nodes[:-1], axis=1)
    sizes = basis * np.sqrt(np.einsum("kj,kj->k", divided, divided))
    basis[:, 2:] *= np.logical_and.accumulate(sizes[:, 2:] < MIN_DECAY * sizes[:, 1:-1], axis=1)
    return (basis @ divided).reshape(len(t), *points.shape[1:])


@vector_kernel
def add_momentum(now: Array, before: Array, momentum: float) -> None:
    """now += momentum (now - before), and `before` takes the old `now`."""
    for i in range(len(now)):
        step = now[i] - before[i]
        before[i] = now[i]
        now[i] += momentum * step
