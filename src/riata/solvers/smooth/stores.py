"""Three ways to hold the columns of a working set: copied densely, copied sparsely, or left where they are.

A product may be asked for in float32, which halves its cost.
"""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.threads import in_pieces, summed
from riata.data.base import Design
from riata.data.loops import pack_rows
from riata.data.products import blas_product, dot_products, product
from riata.data.sparse_loops import line_products, shifted_gram

MAX_COPIED = 30_000_000  # entries of a dense X
MAX_DENSIFIED = 1_000_000  # entries of a sparse X
CHUNK = 1_000_000  # entries weighted at a time for a Gram matrix


class Store(ABC):
    """Z: a column of ones if there is an intercept, then the design's columns `index`."""

    rows: Array | None = None  # Z', if it is held densely

    def __init__(self, design: Design, intercept: bool) -> None:
        self.design = design
        self.ones = int(intercept)
        self.index = np.zeros(0, np.intp)

    def __len__(self) -> int:
        return self.ones + len(self.index)

    def append(self, columns: Array) -> None:
        self.index = np.concatenate([self.index, columns])

    def keep(self, kept: Array) -> None:
        """Drop all but those columns of Z, which increase and include the ones."""
        self.index = self.index[kept[self.ones :] - self.ones]

    @abstractmethod
    def forward(self, coefs: Array, in_float32: bool) -> Array:
        """Z b for each row b."""

    @abstractmethod
    def backward(self, residuals: Array, in_float32: bool) -> Array:
        """Z'r for each row r."""

    @abstractmethod
    def gram(self, weights: Array, first: int, in_float32: bool) -> Array:
        """The rows of Z' diag(weights) Z from `first` on."""


class DenseStore(Store):
    rows: Array

    def __init__(self, design: Design, intercept: bool) -> None:
        super().__init__(design, intercept)
        self.rows = self._buffer = np.ones((self.ones, design.shape[0]))
        self._max_entries = MAX_DENSIFIED if design.sparse else MAX_COPIED
        self._float32 = np.empty((0, design.shape[0]), np.float32)  # a copy of the rows, made on demand
        self._cast = 0  # the rows that are in it

    def append(self, columns: Array) -> None:
        held = len(self)
        n, p = self.design.shape
        super().append(columns)
        if len(self) > len(self._buffer):
            limit = max(len(self), min(p + 1, self._max_entries // n))
            ample = max(2 * len(self), min(n, p) // 6)
            self._buffer = np.empty((min(capacity_for(ample, limit), limit), n))
            self._buffer[:held] = self.rows
        self.rows = self._buffer[: len(self)]
        self.design.copy_columns(columns, self.rows[held:])

    def keep(self, kept: Array) -> None:
        super().keep(kept)
        self.rows = self._buffer[: len(self)]
        self._cast = int(kept.searchsorted(self._cast))
        pack_rows(self._buffer, kept)
        if self._cast:
            pack_rows(self._float32, kept[: self._cast])

    def values(self, in_float32: bool) -> Array:
        """Z', in either precision."""
        if not in_float32:
            return self.rows
        if len(self._float32) < len(self.rows):
            self._float32 = np.empty(self._buffer.shape, np.float32)
            self._cast = 0
        if self._cast < len(self.rows):
            new = self._float32[self._cast : len(self.rows)]
            old = self.rows[self._cast :]
            in_pieces(lambda part: np.copyto(new[part], old[part], "same_kind"), len(old), 16 * old.size)
            self._cast = len(self.rows)
        return self._float32[: self._cast]

    def forward(self, coefs: Array, in_float32: bool) -> Array:
        return product(coefs, self.values(in_float32))

    def backward(self, residuals: Array, in_float32: bool) -> Array:
        return dot_products(residuals, self.values(in_float32))

    def gram(self, weights: Array, first: int, in_float32: bool) -> Array:
        rows = self.values(in_float32)
        size, n = rows.shape
        if 3 * first > size:
            return blas_product(rows[first:] * weights.astype(rows.dtype), rows.T)
        if (weights == weights[0]).all():  # no weighted copy is needed
            total = summed(lambda part: rows[:, part] @ rows[:, part].T, n, n, size**2)
            return total[first:] * rows.dtype.type(weights[0])
        root = np.sqrt(weights).astype(rows.dtype)

        def weighted(part: slice) -> Array:
            block = rows[:, part] * root[part]
            return block @ block.T

        return summed(weighted, n, max(CHUNK // size, 2 * size), size**2)[first:]


class SparseStore(Store):
    """Z = values - 1 shift'."""

    def __init__(self, design: Design, intercept: bool) -> None:
        super().__init__(design, intercept)
        self.values = sp.csc_array(np.ones((design.shape[0], self.ones)))
        self.shift = np.zeros(self.ones)
        self._forms: dict[bool, tuple[Sparse, Sparse]] = {}

    def append(self, columns: Array) -> None:
        if not len(columns):
            return
        super().append(columns)
        values, shift = self.design.sparse_columns(columns)
        values.sort_indices()
        self.values = sp.hstack([self.values, values], format="csc")
        self.shift = np.concatenate([self.shift, shift])
        self._forms.clear()

    def keep(self, kept: Array) -> None:
        super().keep(kept)
        self.values = self.values[:, kept]
        self.shift = self.shift[kept]
        self._forms.clear()

    def forms(self, in_float32: bool) -> tuple[Sparse, Sparse]:
        if False not in self._forms:
            self._forms[False] = (self.values, self.values.tocsr())
        if in_float32 not in self._forms:
            by_columns, by_rows = self._forms[False]
            self._forms[True] = (_in_float32(by_columns), _in_float32(by_rows))
        return self._forms[in_float32]

    def forward(self, coefs: Array, in_float32: bool) -> Array:
        eta = line_products(self.forms(in_float32)[1], coefs)
        eta -= (coefs @ self.shift)[:, None].astype(eta.dtype)
        return eta

    def backward(self, residuals: Array, in_float32: bool) -> Array:
        sums = residuals.sum(axis=1, keepdims=True, dtype=float)
        return line_products(self.forms(in_float32)[0], residuals) - sums * self.shift

    def gram(self, weights: Array, first: int, in_float32: bool) -> Array:
        return shifted_gram(self.forms(False)[1], self.shift, weights, first)


class InPlaceStore(Store):
    """Copies nothing, so each product is a pass over all of X."""

    def forward(self, coefs: Array, in_float32: bool) -> Array:
        spread = np.zeros((len(coefs), self.design.shape[1]))
        spread[:, self.index] = coefs[:, self.ones :]
        eta = self.design.matmul(spread)
        return eta + coefs[:, :1] if self.ones else eta

    def backward(self, residuals: Array, in_float32: bool) -> Array:
        products = self.design.rmatmul(residuals)[:, self.index]
        return np.column_stack([residuals.sum(axis=1), products]) if self.ones else products

    def gram(self, weights: Array, first: int, in_float32: bool) -> Array:
        total = np.empty((len(self), len(self)))
        ones = self.ones
        total[ones:, ones:] = self.design.gram(weights, self.index, np.zeros(len(self.index)))
        if ones:
            total[0] = total[:, 0] = np.append(weights.sum(), self.design.sums(weights)[self.index])
        return total[first:]


def _in_float32(matrix: Sparse) -> Sparse:
    """It shares the indices, which `astype` would copy."""
    return type(matrix)((matrix.data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def capacity_for(needed: int, limit: int) -> int:
    """The capacity to allocate, so that a growing array is seldom copied."""
    return max(needed, min(needed + needed // 2 + 128, limit))
