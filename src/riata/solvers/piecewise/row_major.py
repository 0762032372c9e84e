"""A matrix as the kernels of this package read it: a row at a time, dense or CSR."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, Sparse, frozen, signed, unsigned
from riata._numerics.jit import inlined
from riata._numerics.jit.simd import prefetch
from riata.data.base import Design
from riata.data.sparse_loops import weighted_gram

DENSE_SHARE = 1 / 8  # of entries that are stored, from which dense arithmetic is the quicker


class RowMajor(NamedTuple):
    """A C-ordered array, or the parts of a CSR array. The other is empty, so one compilation serves both."""

    dense: Array
    data: Array
    indices: Array
    starts: Array


def row_major(matrix: Array | Sparse) -> RowMajor:
    if isinstance(matrix, np.ndarray):
        dense = np.ascontiguousarray(matrix)
        data = indices = starts = np.zeros(0, np.int32)
    else:
        dense = np.zeros((0, 0))
        data, indices, starts = matrix.data, matrix.indices, matrix.indptr
    indices = indices.astype(np.int32, copy=False).view(np.uint32)
    return RowMajor(*map(frozen, (dense, data.astype(float, copy=False), indices, starts.astype(np.uint64))))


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


def row_products(matrix: Array | Sparse) -> Array:
    """matrix @ matrix', as a new array. The fuller columns of a sparse one are multiplied as dense ones."""
    if isinstance(matrix, np.ndarray):
        return matrix @ matrix.T
    columns = matrix.tocsc()
    full = np.diff(columns.indptr) > DENSE_SHARE * matrix.shape[0]
    products = row_products(columns[:, full].toarray())
    if not full.all():
        products += weighted_gram(columns[:, ~full].T, np.ones(np.count_nonzero(~full)))
    return products


@inlined
def prefetch_row(matrix: RowMajor, i: int) -> None:
    if not len(matrix.dense):
        for k in range(signed(matrix.starts[i]), signed(matrix.starts[signed(i) + 1]), 32):
            prefetch(matrix.data[None], 0, k)
            prefetch(matrix.data[None], 0, k + 16)
            prefetch(matrix.indices[None], 0, k)


@inlined
def row_dot(matrix: RowMajor, i: int, vector: Array) -> float:
    total = 0.0
    if len(matrix.dense):
        for j in range(len(vector)):
            total += matrix.dense[i, j] * vector[j]
    else:
        for k in range(matrix.starts[i], matrix.starts[unsigned(i) + unsigned(1)]):
            total += matrix.data[k] * vector[matrix.indices[k]]
    return total


@inlined
def add_row(matrix: RowMajor, i: int, multiple: float, total: Array) -> None:
    if len(matrix.dense):
        for j in range(len(total)):
            total[j] += multiple * matrix.dense[i, j]
    else:
        for k in range(matrix.starts[i], matrix.starts[unsigned(i) + unsigned(1)]):
            total[matrix.indices[k]] += multiple * matrix.data[k]
