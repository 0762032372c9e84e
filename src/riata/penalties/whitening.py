"""Coordinates in which each group's columns are orthonormal, under the rows' weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.scaled import Scaled
from riata.penalties.grouping import Grouping

MIN_SINGULAR_VALUE = 1e-10  # a singular value below this, among columns of unit length, is rounding
CHUNK = 500_000  # entries of X factored at a time
MIN_LEVELS = 32  # of a sparse group, for contrasts to be quicker than a factorisation
MAX_FILLED = 100_000_000  # entries that whitening may fill in a sparse X

Entries = tuple[Array, Array, Array]  # rows, columns and values, which broadcast


class Whitening(NamedTuple):
    """Each has a row for each member of a group, and a column for each of the design's.

    v = forward @ b and b = back' v. The rows of `null` are zero, or an orthonormal basis of the b that change
    no fitted value. Those in `loose` are the ones that `back` is not orthogonal to, since it would be dense.
    """

    forward: Sparse
    back: Sparse
    null: Sparse
    loose: Sparse


def whitening(grouping: Grouping, design: Design, weights: Array, norms: Array) -> Whitening:
    """For disjoint groups of a design's columns, with those row weights and column norms."""
    sizes = np.diff(grouping.starts)
    left = np.ones(len(sizes), bool)
    found: list[list[Entries]] = []
    if design.sparse and isinstance(design, Scaled):
        for group in np.flatnonzero(sizes >= MIN_LEVELS):
            first = grouping.starts[group]
            index = grouping.members[first : first + sizes[group]]
            if parts := _by_contrasts(design, weights, index):
                found.append([(first + rows, index[columns], values) for rows, columns, values in parts])
                left[group] = False
    heights = np.full(len(sizes), design.shape[0])
    if design.sparse:
        heights = _rows_in_use(design, grouping)
        _refuse_to_fill(int(sizes[left] @ heights[left]))
    for places in _chunks(grouping.starts[:-1][left], sizes[left], heights[left]):
        index = grouping.members[places]
        factors = _by_singular_values(_blocks(design, weights, index), norms[index])
        found.append([(places[:, :, None], index[:, None, :], values) for values in (*factors, np.zeros(1))])
    shape = (len(grouping.members), design.shape[1])
    return Whitening(*(_assembled(parts, shape) for parts in zip(*found, strict=True)))


def _assembled(parts: tuple[Entries, ...], shape: tuple[int, int]) -> Sparse:
    spread = (np.broadcast_arrays(*part) for part in parts)
    kept = ([each[part[2] != 0] for each in part] for part in spread)
    rows, columns, values = map(np.concatenate, zip(*kept, strict=True))
    return sp.csr_array((values, (rows, columns)), shape=shape)


def _refuse_to_fill(entries: int) -> None:
    if entries > MAX_FILLED:
        raise ValueError(
            f"orthonormalize would fill {entries:,} entries of this sparse X, above the limit of "
            f"{MAX_FILLED:,}. Use smaller groups, or standardize=True in its place"
        )


def _rows_in_use(design: Design, grouping: Grouping) -> Array:
    """For each group of sparse columns, the number of rows in which it has an entry."""
    stored = design.sparse_columns(grouping.members)[0]
    shape = (design.shape[0], len(grouping.starts) - 1)
    merged = sp.csc_array((np.ones(stored.nnz, bool), stored.indices, stored.indptr[grouping.starts]), shape)
    merged.sum_duplicates()
    return np.diff(merged.indptr)


def _chunks(starts: Array, sizes: Array, heights: Array) -> Iterator[Array]:
    """The places of the members of some groups, a row for each, that have one size and about one height."""
    octaves = np.ceil(np.log2(heights + 1)).astype(int)
    for size, octave in np.unique(np.column_stack([sizes, octaves]), axis=0).tolist():
        alike = (sizes == size) & (octaves == octave)
        places = starts[alike, None] + np.arange(size)
        entries = places.size * max(int(heights[alike].max()), size)
        yield from np.array_split(places, min(len(places), 1 + entries // CHUNK))


def _blocks(design: Design, weights: Array, index: Array) -> Array:
    """A stack of the weighted X_g', for each row g of `index`. The rows with no stored entry become one."""
    n = design.shape[0]
    count, size = index.shape
    if not design.sparse:
        return (design.columns(index.ravel()).T * np.sqrt(weights)).reshape(count, size, n)
    stored, shift = design.sparse_columns(index.ravel())
    group, member = np.divmod(np.repeat(np.arange(index.size), np.diff(stored.indptr)), size)
    used, place = np.unique(group * n + stored.indices, return_inverse=True)
    owner, row = np.divmod(used, n)
    heights = np.bincount(owner, minlength=count)
    level = np.arange(len(used)) - (np.cumsum(heights) - heights)[owner]
    shares = np.zeros((count, heights.max() + 1))
    shares[owner, level] = weights[row]
    shares[:, -1] = np.maximum(weights.sum() - shares.sum(axis=1), 0) * (heights < n)
    blocks = np.zeros((count, size, shares.shape[1]))
    blocks[group, member, level[place]] = stored.data
    blocks -= shift.reshape(count, size, 1)
    blocks *= np.sqrt(shares)[:, None, :]
    return blocks


def _by_singular_values(blocks: Array, norms: Array) -> tuple[Array, Array, Array]:
    """`forward`, `back` and `null`, for each of a stack of X_g'."""
    count, size, n = blocks.shape
    triangle = np.zeros((count, size, size))
    triangle[:, :n] = np.linalg.qr(np.swapaxes(blocks, 1, 2), mode="r") / norms[:, None, :]
    _, singular, right = np.linalg.svd(triangle)
    kept = (singular > MIN_SINGULAR_VALUE)[:, :, None]
    forward = kept * singular[:, :, None] * right * norms[:, None, :]
    back = right / norms[:, None, :] / np.where(kept, singular[:, :, None], np.inf)
    null = np.zeros_like(forward)
    for g in np.flatnonzero(~kept.all(axis=(1, 2))):
        lost = ~kept[g, :, 0]
        null[g, lost] = np.linalg.qr((right[g, lost] / norms[g]).T)[0].T
        back[g] -= back[g] @ null[g].T @ null[g]
        back[g][:, ~blocks[g].any(axis=1)] = 0.0  # a constant column
    return forward, back, null


def _by_contrasts(design: Scaled, weights: Array, index: Array) -> list[Entries] | None:
    """The four parts for columns that share no row, such as dummies; None for any others.

    Scaled to unit length before they are centred, they have the Gram matrix I - u u', where u holds their
    means. Its eigenvectors are u and any contrasts that are orthogonal to it.
    """
    varying = np.flatnonzero(design.factor[index])
    stored, shift = design.raw.sparse_columns(index[varying])
    stored.eliminate_zeros()
    lengths = np.sqrt(weights @ stored.power(2))
    if len(varying) < 2 or shift.any() or not lengths.all() or np.bincount(stored.indices).max() > 1:
        return None
    means = design.centre[index[varying]] / lengths
    rows, columns, values, mean_axis = _haar_basis(means)
    along_mean = stored @ (mean_axis / lengths) - mean_axis @ means
    singular = np.append(np.sqrt(weights @ along_mean**2), np.ones(len(varying) - 1))
    lost = singular[0] <= MIN_SINGULAR_VALUE
    values = values * (singular > MIN_SINGULAR_VALUE)[rows]
    lengths *= design.factor[index[varying]]
    forward = values * singular[rows] * lengths[columns]
    back = values / np.maximum(singular[rows], MIN_SINGULAR_VALUE) / lengths[columns]
    loose = lost * (mean_axis / lengths) / np.linalg.norm(mean_axis / lengths)
    constant = np.flatnonzero(design.factor[index] == 0)
    null = (
        np.append(np.zeros_like(varying), len(varying) + np.arange(len(constant))),
        np.append(varying, constant),
        np.append(loose, np.ones(len(constant))),
    )
    columns = varying[columns]
    return [(rows, columns, forward), (rows, columns, back), null, (np.zeros_like(varying), varying, loose)]


def _haar_basis(u: Array) -> tuple[Array, Array, Array, Array]:
    """The m log m entries of an orthogonal matrix whose first row is along u; and that row.

    Neighbouring runs of places merge in pairs. Each merger rotates the runs' two unit vectors into one along
    their part of u, which goes on, and one that is orthogonal to u, which is a row.
    """
    m = len(u)
    places = np.arange(m)
    axis = np.where(u < 0, -1.0, 1.0)
    lengths = abs(u)  # of each run's part of u
    parts = []
    half = 1
    while half < m:
        pairs = np.append(lengths, np.zeros(len(lengths) % 2)).reshape(-1, 2)
        lengths = np.hypot(*pairs.T)
        pairs[lengths == 0, 0] = 1.0
        cosines = pairs / np.hypot(*pairs.T)[:, None]
        pair, side = np.divmod(places // half, 2)
        second = (2 * pair + 1) * half  # where the second run starts, which numbers the row
        contrast = axis * cosines[pair, 1 - side] * (1 - 2 * side)
        parts.append((second[second < m], places[second < m], contrast[second < m]))
        axis = axis * cosines[pair, side]
        half *= 2
    rows, columns, values = map(np.concatenate, zip((0 * places, places, axis), *parts, strict=True))
    return rows, columns, values, axis
