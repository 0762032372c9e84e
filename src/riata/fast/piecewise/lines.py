"""A matrix as the kernels of this package read it: a row at a time, dense or CSR."""

import numpy as np

from riata.arrays import Array, Sparse, frozen


def by_rows(matrix: Array | Sparse) -> tuple[Array, Array, Array, Array]:
    """A C-ordered array, and the data, indices and starts of a CSR array. Whichever it is not is empty."""
    if isinstance(matrix, np.ndarray):
        dense, data, indices, starts = np.ascontiguousarray(matrix), *np.zeros((3, 0))
    else:
        dense, data, indices, starts = np.zeros((0, 0)), matrix.data, matrix.indices, matrix.indptr
    return frozen(dense), frozen(data), frozen(indices.astype(np.uint32)), frozen(starts.astype(np.uint64))
