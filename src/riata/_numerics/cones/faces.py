"""The face of the cones that a point lies on.

Any v is z - s, with s in the cone, z in its dual and s'z = 0. The derivative of z in v is R' diag(t) R for an
orthogonal R: t is 1 along directions in which the constraint binds, 0 where it is slack, and in between
where the boundary curves. As z is homogeneous in v, also z = R' (t * R v).
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse

Face = tuple[Sparse, Array]  # R and t


def has_faces(cones: Any) -> bool:
    """Power cones, which no atom of cvxpy uses by default, have no formula here."""
    return not (cones.p3d or cones.pnd)


def face(cones: Any, v: Array) -> Face:
    flat = cones.zero + cones.nonneg
    sizes = [flat, sum(cones.soc), *(n * (n + 1) // 2 for n in cones.psd)]
    linear, second_order, *semidefinite, exponential = np.split(v, np.cumsum(sizes))
    binds = (linear > 0) | (np.arange(flat) < cones.zero)
    identity = sp.csr_array((np.ones(flat), np.arange(flat), np.arange(flat + 1)), (flat, flat))
    parts = [(identity, binds.astype(float))]
    if cones.soc:
        parts.append(_second_order(second_order, np.array(cones.soc)))
    parts += map(_semidefinite, semidefinite, cones.psd)
    if cones.exp:
        parts.append(_exponential(exponential.reshape(-1, 3)))
    if len(parts) == 1:
        return parts[0]
    rotations, slopes = zip(*parts, strict=True)
    return sp.block_diag(rotations, format="csr"), np.concatenate(slopes)


def _second_order(v: Array, sizes: Array) -> Face:
    """Cones ||u|| <= t. Rotations in a binary tree gather u into one entry, which keeps R sparse."""
    heads = np.cumsum(sizes) - sizes
    place = np.arange(len(v)) - np.repeat(heads + 1, sizes)
    length = np.repeat(sizes - 1, sizes)
    rotation = sp.eye_array(len(v), format="csr")
    gap = 1
    while gap < sizes.max() - 1:
        first = np.flatnonzero((place >= 0) & (place % (2 * gap) == 0) & (place + gap < length))
        turn = _givens(len(v), first, first + gap, np.arctan2(v[first + gap], v[first]))
        rotation = turn @ rotation
        v = turn @ v
        gap = 2 * gap
    wide = heads[sizes > 1]
    turn = _givens(len(v), wide, wide + 1, np.full(len(wide), np.pi / 4))
    # The two edges of the cone in the plane of t and u have the coordinates (t + ||u||, t - ||u||) / sqrt(2).
    turn = sp.diags_array(np.where(place == 0, -1.0, 1.0)) @ turn
    v = turn @ v
    slopes = np.repeat(_mean_slope(v[heads], v[heads + (sizes > 1)]), sizes)
    return turn @ rotation, np.where(place <= 0, v > 0, slopes)


def _givens(size: int, first: Array, second: Array, angle: Array) -> Sparse:
    diagonal = np.ones(size)
    sine = np.sin(angle)
    diagonal[first] = diagonal[second] = np.cos(angle)
    rows = np.r_[np.arange(size), first, second]
    columns = np.r_[np.arange(size), second, first]
    return sp.csr_array((np.r_[diagonal, sine, -sine], (rows, columns)), shape=(size, size))


def _mean_slope(a: Array, b: Array) -> Array:
    """The mean slope of max(x, 0) between a and b."""
    total = abs(a) + abs(b)
    return (np.maximum(a, 0) + np.maximum(b, 0)) / np.where(total > 0, total, 1.0)


def _semidefinite(v: Array, order: int) -> Face:
    """One matrix, as its upper triangle by columns, with the entries off the diagonal times sqrt(2)."""
    i, j = np.tril_indices(order)
    weight = np.where(i == j, 1.0, np.sqrt(2))
    matrix = np.zeros((order, order))
    matrix[i, j] = v / weight
    values, U = np.linalg.eigh(matrix)
    products = U[np.ix_(i, i)] * U[np.ix_(j, j)] + U[np.ix_(j, i)] * U[np.ix_(i, j)]
    return sp.csr_array((products * np.outer(weight, weight) / 2).T), _mean_slope(values[i], values[j])


def _exponential(v: Array) -> Face:
    """Cones y exp(x / y) <= w. On the boundary s is along (r, 1, exp(r)) and z along (-1, r - 1, exp(-r))."""
    x, y, w = -v.T
    with np.errstate(all="ignore"):
        slack = (y > 0) & (y * np.exp(x / y) <= w)
        binding = (x > 0) & (x * np.exp(y / x - 1) <= -w)
    slopes = np.column_stack([np.zeros(len(v)), np.ones(len(v)), w < 0])  # right where x, y <= 0
    slopes[slack] = 0.0
    slopes[binding] = 1.0
    rotations = np.tile(np.eye(3), (len(v), 1, 1))

    curved = ~slack & ~binding & ((x > 0) | (y > 0))
    r = _ray(x[curved], y[curved], w[curved])
    # exp(r) = high / low, without overflow
    low = np.exp(-np.maximum(r, 0))
    high = np.exp(np.minimum(r, 0))
    along_s, turn_s = _unit([r * low, low, high], [low, 0 * r, high])
    along_z, turn_z = _unit([-high, (r - 1) * high, low], [0 * r, high, -low])
    across = np.cross(along_s, along_z)
    moves_s = abs(np.vecdot(v[curved], along_s) * np.vecdot(turn_s, across))
    moves_z = abs(np.vecdot(v[curved], along_z) * np.vecdot(turn_z, across))
    rotations[curved] = np.stack([along_s, along_z, across], axis=1)
    slopes[curved] = np.column_stack([0 * r, np.ones(len(r)), _mean_slope(moves_z, -moves_s)])
    return sp.bsr_array((rotations, np.arange(len(v)), np.arange(len(v) + 1))), slopes.ravel()


def _unit(direction: list[Array], derivative: list[Array]) -> tuple[Array, Array]:
    length = np.linalg.norm(direction, axis=0)
    return (direction / length).T, (derivative / length).T


def _ray(x: Array, y: Array, w: Array) -> Array:
    """The r whose two rays span (x, y, w) with the right signs, by bisection on an increasing function."""
    with np.errstate(all="ignore"):
        ends = np.where(x > 0, 1 - y / x, -np.inf), np.where(y > 0, x / y, np.inf)
    low, high = np.arcsinh(np.clip(ends, -1e15, 1e15))
    for _ in range(60):
        middle = (low + high) / 2
        r = np.sinh(middle)
        down = np.exp(-np.maximum(r, 0))
        up = np.exp(np.minimum(r, 0))
        past = ((r - 1) * x + y) * up**2 - (x - r * y) * down**2 > (r * (r - 1) + 1) * w * up * down
        low = np.where(past, low, middle)
        high = np.where(past, middle, high)
    return np.sinh(high)
