"""Values that are equal up to rounding."""

import numpy as np

from riata._common.arrays import EPS, Array
from riata._common.times import merge_ties

# How far rounding may move a value, as a share of its size. The first allows for 15 digits in a text file.
DOUBLE = 32 * EPS
SINGLE_EPS = float(np.finfo(np.float32).eps)
SINGLE = 2 * SINGLE_EPS


def is_constant(mean: Array, deviation: Array, rounding: Array | float) -> Array:
    """Which columns vary by rounding alone."""
    return deviation <= rounding * np.abs(mean)


def distinct(x: Array, rounding: float = DOUBLE) -> tuple[Array, Array]:
    """The sorted values of x that differ by more than rounding, and the place of each entry among them."""
    return np.unique(merge_ties(x, SINGLE_EPS if rounding == SINGLE else EPS), return_inverse=True)
