"""exp, in float32 or float64, written so that the compiler can vectorise it. It overflows silently."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from riata._common.arrays import Array
from riata._numerics.jit import REORDER, vector_kernel

LOG2 = math.log(2)


def exp_in_place(values: Array) -> Array:
    """Overwrite a C-ordered array with its exp."""
    _exp_each(values.reshape(-1))
    return values


def inline_exp(x: float) -> float:
    return math.exp(x)


@overload(inline_exp, jit_options={"fastmath": REORDER, "forceinline": True})
def _vector_exp(x: Any) -> Any:
    """2^k exp(r), with |r| <= log(2) / 2. At the two ends of the range of k, 2^k is 0 and infinity."""
    real: Any
    integer: Any
    real, integer, terms = (np.float32, np.int32, 8) if x.bitwidth == 32 else (np.float64, np.int64, 14)
    bits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    low, high, log2, magic = (real(c) for c in (-bias * LOG2, (bias + 1) * LOG2, LOG2, 2.0**bits + bias))
    low = real(-40) if x.bitwidth == 32 else low  # so in float32 no product is subnormal, which is slow
    coefficients, inverse = np.array([1 / math.factorial(k) for k in range(terms)], real), real(1 / LOG2)

    def series(x: Any) -> Any:
        x = low if x < low else x
        x = high if x > high else x
        k = np.rint(x * inverse)
        r = x - k * log2
        even = odd = real(0)  # two short chains are quicker than one long one
        for power in range(terms // 2):
            even = even * (r * r) + coefficients[terms - 2 - 2 * power]
            odd = odd * (r * r) + coefficients[terms - 1 - 2 * power]
        # Adding 2^bits leaves k + bias in the lowest bits, from where it is shifted into the exponent.
        return (even + r * odd) * integer(real(k + magic).view(integer) << bits).view(real)

    return series


@vector_kernel
def _exp_each(values: Array) -> None:
    for i in range(len(values)):
        values[i] = inline_exp(values[i])
