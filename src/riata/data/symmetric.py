"""A kernel matrix as a design."""

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata._numerics.jit import vector_kernel
from riata.data.dense import Dense


class Symmetric(Dense):
    """A C-ordered symmetric matrix. Its product with a vector reads only the rows of the non-zero entries."""

    def matmul(self, coefs: Array | Sparse) -> Array:
        return combined_rows(self.values, coefs) if coefs.ndim == 1 else super().matmul(coefs)

    def rmatmul(self, residuals: Array) -> Array:
        return self.matmul(residuals)


def combined_rows(matrix: Array, weights: Array) -> Array:
    """weights @ matrix, for weights that may be mostly zero."""
    total, used = np.zeros(matrix.shape[1]), np.flatnonzero(weights)
    _add_rows(frozen(matrix), used, weights[used], total)
    return total


@vector_kernel
def _add_rows(matrix: Array, rows: Array, weights: Array, total: Array) -> None:
    for k in range(0, len(rows), 2):  # two at a time
        other = min(k + 1, len(rows) - 1)
        first, second, a, b = matrix[rows[k]], matrix[rows[other]], weights[k], weights[other] * (other > k)
        for j in range(len(total)):
            total[j] += a * first[j] + b * second[j]


def submatrix(matrix: Array, rows: Array) -> Array:
    """matrix[np.ix_(rows, rows)], several times sooner."""
    _gather(frozen(matrix), rows.astype(np.uintp), block := np.empty((len(rows), len(rows))))
    return block


@vector_kernel
def _gather(matrix: Array, rows: Array, block: Array) -> None:
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(rows)):
            block[i, j] = row[rows[j]]
