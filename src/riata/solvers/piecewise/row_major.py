"""A matrix as the kernels of this package read it: a row at a time, dense or CSR."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata._numerics.jit import inlined
from riata.data.base import Design


class RowMajor(NamedTuple):
    """A C-ordered array, or the parts of a CSR array. The other is empty, so one compilation serves both."""

    dense: Array
    data: Array
    indices: Array
    starts: Array


def row_major(matrix: Array | Sparse) -> RowMajor:
    if isinstance(matrix, np.ndarray):
        dense = np.ascontiguousarray(matrix)
        data = indices = starts = np.zeros(0)
    else:
        dense = np.zeros((0, 0))
        data, indices, starts = matrix.data, matrix.indices, matrix.indptr
    return RowMajor(*map(frozen, (dense, data, indices.astype(np.uint32), starts.astype(np.uint64))))


def scaled_rows(
    design: Design, columns: Array, factor: Array, rows: Array | None = None
) -> tuple[Array | Sparse, Array]:
    """Those columns times `factor`, as a matrix S by rows and a shift s: they are S - 1 s'."""
    if design.sparse:
        stored, shift = design.sparse_columns(columns)
        stored.data *= np.repeat(factor, np.diff(stored.indptr))
        return stored.tocsr() if rows is None else stored.tocsr()[rows], shift * factor
    if rows is None:
        values = design.columns(columns)
    elif 2 * len(rows) <= design.shape[0]:
        values = design.take(rows).columns(columns)
    else:
        values = design.columns(columns)[rows]
    return np.multiply(values, factor, order="C"), np.zeros(len(columns))


@inlined
def row_dot(matrix: RowMajor, i: int, vector: Array) -> float:
    total = 0.0
    if len(matrix.dense):
        for j in range(len(vector)):
            total += matrix.dense[i, j] * vector[j]
    else:
        for k in range(matrix.starts[i], matrix.starts[i + 1]):
            total += matrix.data[k] * vector[matrix.indices[k]]
    return total


@inlined
def add_row(matrix: RowMajor, i: int, multiple: float, total: Array) -> None:
    if len(matrix.dense):
        for j in range(len(total)):
            total[j] += multiple * matrix.dense[i, j]
    else:
        for k in range(matrix.starts[i], matrix.starts[i + 1]):
            total[matrix.indices[k]] += multiple * matrix.data[k]
