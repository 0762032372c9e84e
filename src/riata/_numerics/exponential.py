"""exp, in float32 or float64, written so that the compiler can vectorise it. It overflows silently."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata._numerics.jit.exp_llvm import MIN_FLOAT32_EXPONENT, compiled_as_exp


def exp_in_place(values: Array) -> Array:
    """Overwrite a C-ordered array with its exp."""
    _exp_each(values.reshape(-1))
    return values


@compiled_as_exp
def inline_exp(x: float) -> float:
    """exp for a kernel, in the precision of x. In float32 it is at least exp(MIN_FLOAT32_EXPONENT)."""
    if isinstance(x, np.float32):
        return np.exp(np.maximum(x, MIN_FLOAT32_EXPONENT))
    return np.exp(x)


@vector_kernel
def _exp_each(values: Array) -> None:
    for i in range(len(values)):
        values[i] = inline_exp(values[i])
