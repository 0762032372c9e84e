"""The compiled form of exp: a polynomial, which the compiler can vectorise as it cannot a call of libm."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

LOG2 = math.log(2)
MIN_FLOAT32_EXPONENT = -40  # so that no product of two results is subnormal, which is slow


def compiled_as_exp(function: Callable[[float], float]) -> Callable[[float], float]:
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "forceinline": True}
    overload(function, jit_options=options, strict=False)(_polynomial_exp)
    return function


def _polynomial_exp(x: Any) -> Any:
    """2^k exp(r), with |r| <= log(2) / 2. At the two ends of the range of k, 2^k is 0 and infinity."""
    single = x.bitwidth == 32
    real: Any = np.float32 if single else np.float64
    integer: Any = np.int32 if single else np.int64
    terms = 8 if single else 14  # of Taylor's series: the next is below the rounding
    coefficients = np.array([1 / math.factorial(k) for k in range(terms)], real)
    bits = np.finfo(real).nmant
    bias = np.finfo(real).maxexp - 1
    low = real(MIN_FLOAT32_EXPONENT if single else -bias * LOG2)
    high = real((bias + 1) * LOG2)
    log2 = real(LOG2)
    inverse_log2 = real(1 / LOG2)
    offset = real(2.0**bits + bias)

    def series(x: Any) -> Any:
        x = low if x < low else x
        x = high if x > high else x
        k = np.rint(x * inverse_log2)
        r = x - k * log2
        even = odd = real(0)  # two short chains are quicker than one long one
        for power in range(terms // 2):
            even = even * (r * r) + coefficients[terms - 2 - 2 * power]
            odd = odd * (r * r) + coefficients[terms - 1 - 2 * power]
        # Adding 2^bits leaves k + bias in the lowest bits, from where it is shifted into the exponent.
        return (even + r * odd) * integer(real(k + offset).view(integer) << bits).view(real)

    return series
