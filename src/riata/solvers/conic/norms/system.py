"""The Newton system Z'HZ + D'WD, with H diagonal and a block of W for each norm. Its pattern is fixed."""

from typing import Any, NamedTuple

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from riata._common.arrays import Array, Sparse

BAND_SPEED = 3  # multiplications in a band factorisation in the time of one in a general sparse one


def pairs_within(starts: Array) -> tuple[Array, Array]:
    """Every (i, j) with both in one of the runs that `starts` delimits."""
    _, rows, columns = _products(starts[:-1], np.diff(starts), starts[:-1], np.diff(starts))
    return rows, columns


def _products(first: Array, first_sizes: Array, second: Array, second_sizes: Array) -> tuple[Array, ...]:
    """For each k, every pair from the k-th run of `first` and that of `second`: as k, i and j."""
    counts = first_sizes.astype(np.int64) * second_sizes
    run = np.repeat(np.arange(len(counts)), counts)
    across, along = np.divmod(np.arange(len(run)) - (np.cumsum(counts) - counts)[run], second_sizes[run])
    return run, first[run] + across, second[run] + along


class NormSystem:
    """M'WM + damping, with M = [D; Z]. The blocks have their entries at (`left`, `right`).

    One product assembles it.
    """

    def __init__(self, design: Sparse, operator: Sparse, left: Array, right: Array) -> None:
        rows = np.arange(design.shape[0]) + operator.shape[0]
        matrix = sp.vstack([operator, design], format="csr")
        left = np.append(left, rows)
        right = np.append(right, rows)
        size = matrix.shape[1]
        lengths = np.diff(matrix.indptr)
        entry, i, j = _products(matrix.indptr[left], lengths[left], matrix.indptr[right], lengths[right])
        upper = matrix.indices[i] <= matrix.indices[j]
        entry, i, j = entry[upper], i[upper], j[upper]
        keys = matrix.indices[j].astype(np.int64) * size + matrix.indices[i]
        pattern, place = np.unique(np.append(keys, np.arange(size) * (size + 1)), return_inverse=True)
        self.diagonal = place[len(keys) :]
        values = matrix.data[i] * matrix.data[j]
        self.assembly = sp.csr_array((values, (place[: len(keys)], entry)), (len(pattern), len(left)))
        columns, rows = np.divmod(pattern, size)
        starts = np.searchsorted(columns, np.arange(size + 1))
        self.upper = sp.csc_matrix((np.zeros(len(rows)), rows, starts), shape=(size, size))
        self.factor: Any = None
        self.band: _Band | None = None

    def solve(self, curvature: Array, blocks: Array, damping: float, target: Array) -> Array:
        """Raises RuntimeError or ValueError if rounding has ruined the factorisation."""
        values = self.assembly @ np.concatenate([blocks, curvature])
        values[self.diagonal] = values[self.diagonal] * (1 + 1e-15) + damping  # no pivot is lost to rounding
        self.upper.data = values
        if self.band and (step := self.band.solve(values, target)) is not None:
            return step
        if self.factor is None:
            self.factor = qdldl.Solver(self.upper, upper=True)
            self.band = _Band.of(self.upper, np.diff(self.factor.factors()[0].indptr))
        else:
            self.factor.update(self.upper, upper=True)
        return self.factor.solve(target)


class _Band(NamedTuple):
    """The matrix as a band, which that of a series or of a small image is."""

    order: Array
    width: int
    places: Array  # of the upper triangle's entries, in LAPACK's storage

    @classmethod
    def of(cls, upper: Sparse, counts: Array) -> "_Band | None":
        """None if a sparse factor, with those counts of entries in its columns, is quicker."""
        size = upper.shape[0]
        rows = upper.indices
        columns = np.repeat(np.arange(size), np.diff(upper.indptr))
        graph = sp.csr_array((np.ones(len(rows)), (rows, columns)), upper.shape)
        bands = []
        for order in (np.arange(size), reverse_cuthill_mckee(graph)):
            position = np.argsort(order)
            below = abs(position[rows] - position[columns])
            width = int(below.max()) + 1
            bands.append(cls(order, width, np.minimum(position[rows], position[columns]) * width + below))
        best = min(bands, key=lambda band: band.width)
        return best if size * best.width**2 < BAND_SPEED * np.sum((counts + 1.0) ** 2) else None

    def solve(self, values: Array, target: Array) -> Array | None:
        """None if rounding has left a pivot that is not positive."""
        stored = np.zeros((len(target), self.width))
        stored.ravel()[self.places] = values
        _, solution, failed = lapack.dpbsv(stored.T, target[self.order], lower=True, overwrite_ab=True)
        step = np.empty(len(target))
        step[self.order] = solution
        return None if failed else step
