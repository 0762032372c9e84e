"""A sparse matrix, held by columns."""

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata._numerics.jit import kernel
from riata.data.base import Design
from riata.data.sparse_loops import line_products, line_sizes, shifted_gram

MIN_SHARED = 200_000  # entries that repay starting threads


class Compressed(Design):
    """A float64 CSC array of our own, with no duplicate entries."""

    sparse = True

    def __init__(self, values: Sparse) -> None:
        self.values = values
        self.shape = values.shape
        self.threaded = values.nnz > MIN_SHARED

    @property
    def n_entries(self) -> int:
        return int(self.values.nnz)

    def matmul(self, coefs: Array | Sparse) -> Array:
        if not isinstance(coefs, np.ndarray):
            used = np.unique(coefs.indices)
            return (self.values[:, used] @ coefs[:, used].toarray().T).T
        return (self.values @ coefs.T).T

    def rmatmul(self, residuals: Array) -> Array:
        return (self.values.T @ residuals.T).T

    def columns(self, index: Array) -> Array:
        return self.values[:, index].toarray()

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        return self.values[:, index], np.zeros(len(index))

    def rmatmul_columns(self, residuals: Array, index: Array) -> Array:
        return line_products(self.values, residuals, index)

    def product_bounds(self) -> tuple[Array, float]:
        return line_sizes(self.values), 0.0

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        return shifted_gram(self.values[:, index].tocsr(), centre, weights)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        mean, deviation = np.zeros((2, self.shape[1]))
        x = self.values
        _moments(frozen(x.data), frozen(x.indices), frozen(x.indptr), frozen(weights), mean, deviation)
        return mean, deviation

    def take(self, rows: Array) -> "Compressed":
        return Compressed(self.values[rows])

    def matrix(self) -> Sparse:
        return self.values

    def shifted(self, shift: Array) -> tuple[Design, Array]:
        stored = np.diff(self.values.indptr)
        shift = np.where(stored == self.shape[0], shift, 0.0)
        values = self.values.copy()
        values.data -= np.repeat(shift, stored)
        return Compressed(values), shift


@kernel
def _moments(data: Array, rows: Array, starts: Array, weights: Array, mean: Array, deviation: Array) -> None:
    for j in range(len(mean)):
        full = starts[j + 1] - starts[j] == len(weights)
        origin = data[starts[j]] if full else 0.0  # so that a constant column gives exact zeros
        total = 0.0
        stored = 0.0
        for k in range(starts[j], starts[j + 1]):
            total += weights[rows[k]] * (data[k] - origin)
            stored += weights[rows[k]]
        squares = 0.0 if full else max(1.0 - stored, 0.0) * total * total
        for k in range(starts[j], starts[j + 1]):
            squares += weights[rows[k]] * (data[k] - origin - total) ** 2
        mean[j] = origin + total
        deviation[j] = np.sqrt(squares)
