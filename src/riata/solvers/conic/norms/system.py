"""The Newton system Z'HZ + D'WD, with H diagonal and a block of W for each norm. Its pattern is fixed."""

from functools import cached_property
from typing import Any

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve

from riata._common.arrays import Array, Sparse
from riata._numerics.jit import kernel

NEGLIGIBLE = 1e-7  # a term of R S^-1 R' that is left to the refinement
MIN_WOODBURY_DAMPING = 1e-6  # the formula divides by it, and then cancels


def pairs_within(starts: Array) -> tuple[Array, Array]:
    """Every (i, j) with both in one of the runs that `starts` delimits."""
    return _products(starts[:-1], np.diff(starts), starts[:-1], np.diff(starts))[1:]


def _products(first: Array, first_sizes: Array, second: Array, second_sizes: Array) -> tuple[Array, ...]:
    """For each k, every pair from the k-th run of `first` and that of `second`: as k, i and j."""
    counts = first_sizes.astype(np.int64) * second_sizes
    run = np.repeat(np.arange(len(counts)), counts)
    across, along = np.divmod(np.arange(len(run)) - (np.cumsum(counts) - counts)[run], second_sizes[run])
    return run, first[run] + across, second[run] + along


class SparseSystem:
    """M'WM + damping, where W has its entries at (`left`, `right`). One product assembles it."""

    def __init__(self, matrix: Sparse, left: Array, right: Array) -> None:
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

    def assemble(self, entries: Array, damping: float) -> None:
        values = self.assembly @ entries
        values[self.diagonal] = values[self.diagonal] * (1 + 1e-15) + damping  # no pivot is lost to rounding
        self.upper.data = values

    def factorise(self) -> None:
        if self.factor is None:
            self.factor = qdldl.Solver(self.upper, upper=True)
        else:
            self.factor.update(self.upper, upper=True)


class NewtonSystem:
    """A sparse Z joins D. A dense one enters by its Gram matrix if it is tall, and by Woodbury's if wide."""

    def __init__(self, design: Array | Sparse, operator: Sparse, left: Array, right: Array) -> None:
        self.design = design
        self.curvature: Array | None = None  # that of `gram`
        if sp.issparse(design):
            rows = np.arange(design.shape[0]) + operator.shape[0]
            operator = sp.vstack([operator, design], format="csr")
            left = np.append(left, rows)
            right = np.append(right, rows)
        self.sparse = SparseSystem(operator, left, right)

    def solve(self, curvature: Array, blocks: Array, damping: float, target: Array) -> Array:
        """Raises RuntimeError or LinAlgError if rounding has ruined a factorisation."""
        sparse = self.sparse
        if sp.issparse(self.design):
            sparse.assemble(np.concatenate([blocks, curvature]), damping)
            sparse.factorise()
            return sparse.factor.solve(target)
        if self.design.shape[0] >= self.design.shape[1]:
            sparse.assemble(blocks, damping)
            return cho_solve(cho_factor(self._gram(curvature) + sparse.upper.toarray()), target)
        sparse.assemble(blocks, max(damping, MIN_WOODBURY_DAMPING))
        sparse.factorise()
        return self._by_woodbury(curvature, target)

    def _by_woodbury(self, curvature: Array, target: Array) -> Array:
        """(S + R'R)^-1 = S^-1 - S^-1 R' (I + R S^-1 R')^-1 R S^-1, where R = H^1/2 Z and S = L D L'."""
        factor = self.sparse.factor
        root = np.sqrt(curvature)
        lower, pivots, order = factor.factors()
        half = self._columns[order]
        _forward_substitution(lower.indptr, lower.indices, lower.data, half)
        sizes = np.einsum("ij,ij->i", half, half) * curvature.max() / abs(pivots)
        felt = np.flatnonzero(sizes > NEGLIGIBLE)  # few, once most coefficients are held at zero
        half = half[felt] / np.sqrt(abs(pivots[felt, None])) * root
        inner = cho_factor(np.eye(len(root)) + half.T @ half)

        def solved(vector: Array) -> Array:
            first = factor.solve(vector)
            return first - factor.solve(
                self._columns @ (root * cho_solve(inner, root * (first @ self._columns)))
            )

        step = solved(target)
        upper = self.sparse.upper
        product = upper @ step + upper.T @ step - upper.diagonal() * step
        return step + solved(target - product - self._columns @ (curvature * (step @ self._columns)))

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.design.T)

    def _gram(self, curvature: Array) -> Array:
        if self.curvature is None or not np.array_equal(curvature, self.curvature):
            self.curvature = curvature
            self.gram = (self.design.T * curvature) @ self.design
        return self.gram


@kernel
def _forward_substitution(starts: Array, rows: Array, values: Array, targets: Array) -> None:
    """Replace `targets` by (I + L)^-1 targets, for L strictly lower triangular in CSC."""
    for j in range(len(starts) - 1):
        for k in range(starts[j], starts[j + 1]):
            row = targets[rows[k]]
            known = targets[j]
            value = values[k]
            for i in range(len(row)):
                row[i] -= value * known[i]
