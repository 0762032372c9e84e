"""exp and the logistic function, written so that the compiler can vectorise them.

NumPy computes a float64 exp one entry at a time unless the processor has AVX-512. These are several times
faster, and accurate to a few units in the last place of their argument. They overflow without a warning.
"""

import math

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

LOG2 = math.log(2)
EXP_SERIES = np.array([1 / math.factorial(k) for k in range(14)])
ATANH_SERIES = 2 / np.arange(1, 32, 2)


def exp(values: Array) -> Array:
    return exp_in_place(np.array(values, dtype=float, order="C"))


def exp_in_place(values: Array) -> Array:
    """Overwrite a C-ordered array with its exp."""
    _exp_each(values.reshape(-1))
    return values


def softplus(eta: Array, above: Array, below: Array) -> Array:
    """above log(1 + exp(eta)) + below log(1 + exp(-eta)), for weights of shape (N,)."""
    result = np.array(eta, dtype=float, order="C")
    _softplus_each(result.reshape(-1, len(above)), above, below)
    return result


def softplus_slope(eta: Array, above: Array, below: Array) -> Array:
    """The derivative of `softplus`. Nothing cancels where one of the two weights is zero."""
    result = np.array(eta, dtype=float, order="C")
    _softplus_slope_each(result.reshape(-1, len(above)), above, below)
    return result


def logistic_density(eta: Array) -> Array:
    """The second derivative of log(1 + exp(eta))."""
    odds = exp_in_place(np.copysign(eta, -1.0, dtype=float, order="C"))
    return odds / np.square(1 + odds)


@vector_kernel
def _exp(x: float) -> float:
    """2^k exp(r), with |r| <= log(2) / 2. At the two ends of the range of k, 2^k is 0 and infinity."""
    x = -709.0 if x < -709.0 else x
    x = 710.0 if x > 710.0 else x
    k = np.rint(x * (1 / LOG2))
    r, series = x - k * LOG2, 0.0
    for power in range(14):
        series = series * r + EXP_SERIES[13 - power]
    # Adding 2^52 leaves k + 1023 in the lowest bits, from where it is shifted into the exponent.
    return series * np.int64(np.float64(k + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)


@vector_kernel
def _exp_each(values: Array) -> None:
    for i in range(len(values)):
        values[i] = _exp(values[i])


@vector_kernel
def _softplus_each(etas: Array, above: Array, below: Array) -> None:
    for row in range(len(etas)):
        for i in range(len(above)):
            eta = etas[row, i]
            odds = _exp(-abs(eta))
            z, series = odds / (2 + odds), 0.0  # log(1 + odds) = 2 atanh(z), with z <= 1/3
            for power in range(16):
                series = series * (z * z) + ATANH_SERIES[15 - power]
            up, down = above[i], below[i]
            etas[row, i] = (up + down) * z * series + (up if eta > 0 else down) * abs(eta)


@vector_kernel
def _softplus_slope_each(etas: Array, above: Array, below: Array) -> None:
    for row in range(len(etas)):
        for i in range(len(above)):
            eta, up, down = etas[row, i], above[i], below[i]
            odds = _exp(-abs(eta))
            etas[row, i] = (up - down * odds if eta > 0 else up * odds - down) / (1 + odds)
