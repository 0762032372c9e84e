"""A separable penalty as kernels read it: a table with a column for each coefficient b, which pays

    l1 |b| + ridge b^2 / 2 + F(|b|; folded),    for lower <= b <= upper,

where F is SCAD or MCP. Each of the three levels is a fixed part plus lam times a rate.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined

# The rows. A rate follows its fixed part. NORM is the norm of the coefficient's column of X.
TABLE_ROWS = 9
L1, L1_RATE, RIDGE, RIDGE_RATE, FOLDED, FOLDED_RATE, LOWER, UPPER, NORM = range(TABLE_ROWS)


class TabulatedPenalty(NamedTuple):
    table: Array
    gamma: float = np.inf  # as in `folded_slope`; infinite if there is no SCAD or MCP
    flat: float = 0.0


@inlined
def level_at(table: Array, row: int, j: int, lam: float) -> float:
    """The level L1, RIDGE or FOLDED of coefficient j."""
    return table[row, j] + lam * table[row + 1, j]


@inlined
def folded_slope(size: float, level: float, gamma: float, flat: float) -> float:
    """F' at |b| = size: `level` up to flat * level, then evenly down to 0 at gamma * level.

    MCP has flat = 0 and SCAD has flat = 1.
    """
    return min(max((gamma * level - size) / (gamma - flat), 0.0), level) if level > 0 else 0.0


@inlined
def coordinate_minimum(
    target: float, curvature: float, threshold: float, lower: float, upper: float
) -> float:
    """The b in [lower, upper] that minimises curvature b^2 / 2 - target b + threshold |b|."""
    shrunk = np.copysign(max(abs(target) - threshold, 0.0), target)
    return min(max(shrunk / curvature, lower), upper)
