"""Values that are equal up to rounding."""

import numpy as np

from riata.arrays import EPS, Array

# How far rounding may move a value, as a share of its size. The first allows for 15 digits in a text file.
DOUBLE = 32 * EPS
SINGLE = 2 * float(np.finfo(np.float32).eps)
CANCELLED = 1e-12  # of the range: what rounding leaves in a difference of larger numbers
MAX_SPAN = 4  # roundings: a longer run of close values is a dense sample, not one value


def is_constant(mean: Array, deviation: Array, rounding: Array | float) -> Array:
    """Which columns vary by rounding alone."""
    return deviation <= rounding * np.abs(mean)


def distinct(x: Array, rounding: float = DOUBLE) -> tuple[Array, Array]:
    """The sorted values of x that differ by more than rounding, and the place of each entry among them."""
    values, places = np.unique(x, return_inverse=True)
    margins = np.maximum(rounding * np.abs(values), CANCELLED * (values[-1] - values[0]))
    begins = np.concatenate([[True], np.diff(values) > margins[1:]])
    if begins.all():
        return values, places
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts[1:], len(values)) - 1
    begins |= np.repeat(values[lasts] - values[firsts] > MAX_SPAN * margins[firsts], lasts - firsts + 1)
    return values[begins], (np.cumsum(begins) - 1)[places]
