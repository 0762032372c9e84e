"""How far a signal's noise stays correlated, from its variogram.

V(k) is the mean square of y[i - k] - 2 y[i] + y[i + k], which a straight line does not affect. It is level
for white noise, and rises with k for as long as the noise is correlated. The largest squares are left out,
since a few steps or bends are no noise.
"""

import numpy as np

from riata._common.arrays import Array

KEPT = 0.9  # the share of the squares that count
LEVEL = 1.2  # V(2k) / V(k) below this, plus its sampling error, counts as level
SAMPLING_ERROR = 4.0  # of that ratio, times the root of N: about twice its standard deviation
STEEP = 4.0  # a ratio above this is a smooth signal's own: that of a random walk is 2
MAX_SAMPLED = 100_000  # differences at each lag


def correlation_length(y: Array, limit: int) -> int:
    """The least power of two, up to `limit`, at which the variogram has levelled off."""
    lag = 1
    while 2 * lag <= limit and 8 * lag < len(y):
        here = _variogram(y, lag)
        if not (LEVEL + SAMPLING_ERROR / np.sqrt(len(y))) * here < _variogram(y, 2 * lag) < STEEP * here:
            break
        lag *= 2
    return lag


def _variogram(y: Array, lag: int) -> float:
    middle = np.arange(lag, len(y) - lag, len(y) // MAX_SAMPLED + 1)
    squares = np.sort((y[middle - lag] - 2 * y[middle] + y[middle + lag]) ** 2)
    return float(squares[: int(KEPT * len(squares)) + 1].mean())
