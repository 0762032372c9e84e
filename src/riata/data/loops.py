"""Passes over a dense matrix that BLAS and NumPy do not run at the speed of memory.

Each kernel takes a C-ordered `x`; a matrix in Fortran order goes to the twin that expects its transpose.
"""

from riata._common.arrays import Array
from riata._numerics.jit import kernel, vector_kernel


@kernel
def gather_columns(x: Array, rows: Array, columns: Array, start: int, stop: int, out: Array) -> None:
    """out = x[rows][:, columns]', for rows[start:stop]."""
    last = stop - 1
    for i in range(start, stop, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[i], rows[i1], rows[i2], rows[i3]
        for j in range(len(columns)):
            k = columns[j]
            out[j, i], out[j, i1], out[j, i2], out[j, i3] = x[a, k], x[b, k], x[c, k], x[d, k]


@kernel
def pack_rows(x: Array, rows: Array) -> None:
    """x[:len(rows)] = x[rows], for increasing rows and with no copy in between."""
    for i, row in enumerate(rows):
        for j in range(x.shape[1] if row > i else 0):
            x[i, j] = x[row, j]


@vector_kernel
def sums_by_row(x: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    """Add the weighted sums of x - origin, and of its square, down each column."""
    last = len(x) - 1
    for i in range(0, len(x), 3):
        i1, i2 = min(i + 1, last), min(i + 2, last)
        a, b, c = weights[i], weights[i1] * (i1 > i), weights[i2] * (i2 > i1)
        for j in range(x.shape[1]):
            s, t, u = x[i, j] - origin[j], x[i1, j] - origin[j], x[i2, j] - origin[j]
            first[j] += a * s + b * t + c * u
            second[j] += a * s * s + b * t * t + c * u * u


@vector_kernel
def sums_by_column(x: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    """`sums_by_row` of x'."""
    for j in range(len(x)):
        total, squares, start = 0.0, 0.0, origin[j]
        for i in range(x.shape[1]):
            deviation = x[j, i] - start
            total += weights[i] * deviation
            squares += weights[i] * deviation * deviation
        first[j], second[j] = total, squares
