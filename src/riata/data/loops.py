"""Passes over a dense matrix that BLAS and NumPy do not run at the speed of memory.

Each kernel takes a C-ordered `x`; a matrix in Fortran order goes to the twin that expects its transpose.
"""

from riata._common.arrays import Array
from riata._numerics.jit import kernel, vector_kernel


@kernel
def gather_columns(x: Array, rows: Array, columns: Array, start: int, stop: int, out: Array) -> None:
    """out = x[rows][:, columns]', for rows[start:stop]. Four rows at a time share a cache line of `out`."""
    last = stop - 1
    for i in range(start, stop, 4):
        i1 = min(i + 1, last)
        i2 = min(i + 2, last)
        i3 = min(i + 3, last)
        sources = (rows[i], rows[i1], rows[i2], rows[i3])
        for j in range(len(columns)):
            k = columns[j]
            values = (x[sources[0], k], x[sources[1], k], x[sources[2], k], x[sources[3], k])
            out[j, i], out[j, i1], out[j, i2], out[j, i3] = values


@kernel
def pack_rows(x: Array, rows: Array) -> None:
    """x[:len(rows)] = x[rows], for increasing rows and with no copy in between."""
    for i, row in enumerate(rows):
        if row > i:
            for j in range(x.shape[1]):
                x[i, j] = x[row, j]


@vector_kernel
def sums_by_row(x: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    """Add the weighted sums of x - origin, and of its square, down each column, three rows at a time."""
    last = len(x) - 1
    for i in range(0, len(x), 3):
        i1 = min(i + 1, last)
        i2 = min(i + 2, last)
        w0 = weights[i]
        w1 = weights[i1] if i1 > i else 0.0  # a row past the end repeats the last, with no weight
        w2 = weights[i2] if i2 > i1 else 0.0
        for j in range(x.shape[1]):
            d0 = x[i, j] - origin[j]
            d1 = x[i1, j] - origin[j]
            d2 = x[i2, j] - origin[j]
            sums[j] += w0 * d0 + w1 * d1 + w2 * d2
            squares[j] += w0 * d0 * d0 + w1 * d1 * d1 + w2 * d2 * d2


@vector_kernel
def sums_by_column(x: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    """`sums_by_row` of x', into sums that start at zero."""
    for j in range(len(x)):
        total = 0.0
        total_square = 0.0
        for i in range(x.shape[1]):
            deviation = x[j, i] - origin[j]
            total += weights[i] * deviation
            total_square += weights[i] * deviation * deviation
        sums[j] = total
        squares[j] = total_square
