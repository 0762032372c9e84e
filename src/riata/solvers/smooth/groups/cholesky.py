"""Eight small positive definite systems at once, one in each lane.

Entry (i, j) is row i stride + j of a table. Right-hand sides are the rows below the matrix.
"""

import numpy as np

from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Table, registers, spread, sqrt

RIDGE = 3e-6  # the share of its diagonal that keeps a matrix definite in float32
TILE = 8  # rows whose sums are kept in registers


@part
def row_products(values: Table, stride: int, row: int, first: int, last: int, width: int, out: Table) -> None:
    """The products of one row with the rows from `first` to `last`, over so many columns."""
    for top in range(first, last, TILE):
        sums = registers(TILE, values)
        for k in range(width):
            for t in range(TILE):
                sums[t] += values[min(top + t, last - 1) * stride + k] * values[row * stride + k]
        for t in range(TILE):
            if top + t < last:
                out[top + t - first] = sums[t]


@part
def factorise(values: Table, stride: int, size: int, rows: int) -> None:
    """Replace the lower half of the leading square by its factor L, and each row v below it by L^-1 v."""
    sums = registers(TILE, values)
    for j in range(size):
        diagonal = values[j * stride + j]
        inverse_pivot = spread(np.float32(0))
        for top in range(j, rows, TILE):
            bottom = min(top + TILE, rows)
            row_products(values, stride, j, top, bottom, j, sums)
            if top == j:
                inverse_pivot = 1 / sqrt(max(diagonal - sums[0], 0) + RIDGE * diagonal)
            for i in range(top, bottom):
                values[i * stride + j] = (values[i * stride + j] - sums[i - top]) * inverse_pivot
        values[j * stride + j] = 1 / inverse_pivot


@part
def solve_back(values: Table, stride: int, size: int, row: int) -> None:
    """Replace a row z below the factor by L'^-1 z."""
    for i in range(size - 1, -1, -1):
        solved = values[row * stride + i] / values[i * stride + i]
        values[row * stride + i] = solved
        for j in range(i):
            values[row * stride + j] -= solved * values[i * stride + j]
