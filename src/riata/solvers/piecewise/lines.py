"""A matrix as the kernels of this package read it: a row at a time, dense or CSR."""

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata.data.base import Design


def scaled_rows(
    design: Design, columns: Array, factor: Array, rows: Array | None = None
) -> tuple[Array | Sparse, Array]:
    """Those columns times `factor`, as a matrix S by rows and a shift s: they are S - 1 s'."""
    if design.sparse:
        stored, shift = design.sparse_columns(columns)
        stored.data *= np.repeat(factor, np.diff(stored.indptr))
        return stored.tocsr() if rows is None else stored.tocsr()[rows], shift * factor
    if rows is not None and 2 * len(rows) <= design.shape[0]:
        design, rows = design.take(rows), None
    values = design.columns(columns)
    return np.multiply(values if rows is None else values[rows], factor, order="C"), np.zeros(len(columns))


def by_rows(matrix: Array | Sparse) -> tuple[Array, Array, Array, Array]:
    """A C-ordered array, and the data, indices and starts of a CSR array. Whichever it is not is empty."""
    if isinstance(matrix, np.ndarray):
        dense, data, indices, starts = np.ascontiguousarray(matrix), *np.zeros((3, 0))
    else:
        dense, data, indices, starts = np.zeros((0, 0)), matrix.data, matrix.indices, matrix.indptr
    return frozen(dense), frozen(data), frozen(indices.astype(np.uint32)), frozen(starts.astype(np.uint64))
