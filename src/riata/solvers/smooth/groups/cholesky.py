"""Small positive definite systems, one in each lane. Entry (i, j) is row i stride + j of a table."""

import numpy as np

from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Table, registers, spread, sqrt

RIDGE = 3e-6  # the share of its diagonal that keeps a matrix definite in float32
ABREAST = 8  # rows whose sums are kept in registers


@part
def dots(values: Table, stride: int, row: int, first: int, last: int, width: int, out: Table) -> None:
    """The products of one row with the rows from `first` to `last`, over so many columns."""
    for top in range(first, last, ABREAST):
        sums = registers(ABREAST, values)
        for k in range(width):
            for t in range(ABREAST):
                sums[t] += values[min(top + t, last - 1) * stride + k] * values[row * stride + k]
        for t in range(ABREAST):
            if top + t < last:
                out[top + t - first] = sums[t]


@part
def factorise(values: Table, stride: int, size: int, rows: int) -> None:
    """Replace the lower half of the leading square by its factor L, and each row v below it by L^-1 v."""
    sums = registers(ABREAST, values)
    for j in range(size):
        diagonal, inverse = values[j * stride + j], spread(np.float32(0))
        for top in range(j, rows, ABREAST):
            dots(values, stride, j, top, min(top + ABREAST, rows), j, sums)
            if top == j:
                inverse = 1 / sqrt(max(diagonal - sums[0], 0) + RIDGE * diagonal)
            for i in range(top, min(top + ABREAST, rows)):
                values[i * stride + j] = (values[i * stride + j] - sums[i - top]) * inverse
        values[j * stride + j] = 1 / inverse


@part
def solve_back(values: Table, stride: int, size: int, row: int) -> None:
    """Replace a row z below the factor by L'^-1 z."""
    for i in range(size - 1, -1, -1):
        values[row * stride + i] = solved = values[row * stride + i] / values[i * stride + i]
        for j in range(i):
            values[row * stride + j] -= solved * values[i * stride + j]
