"""A kernel matrix as a design."""

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata._numerics.jit import vector_kernel
from riata._numerics.products import combine
from riata.data.dense import Dense


class Symmetric(Dense):
    """A C-ordered symmetric matrix. Its product with a vector reads only the rows of the non-zero entries."""

    def matmul(self, coefs: Array | Sparse) -> Array:
        return combined_rows(self.values, coefs) if coefs.ndim == 1 else super().matmul(coefs)

    def rmatmul(self, residuals: Array) -> Array:
        return self.matmul(residuals)


def combined_rows(matrix: Array, weights: Array) -> Array:
    """weights @ matrix, for a C-ordered matrix and weights that may be mostly zero."""
    total = np.zeros((1, matrix.shape[1]))
    used = np.flatnonzero(weights)
    combine(total, weights[used][None], frozen(matrix), used, 0, matrix.shape[1])
    return total[0]


def submatrix(matrix: Array, rows: Array) -> Array:
    """matrix[np.ix_(rows, rows)], several times faster."""
    block = np.empty((len(rows), len(rows)))
    _gather(frozen(matrix), rows.astype(np.uintp), block)
    return block


@vector_kernel
def _gather(matrix: Array, rows: Array, block: Array) -> None:
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(rows)):
            block[i, j] = row[rows[j]]
