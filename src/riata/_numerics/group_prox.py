"""The prox of a sum of group norms, in a diagonal metric.

For one group, with target s, metric e > 0 and weight w, it is the b that minimises

    sum_j (e_j b_j^2 / 2 - s_j b_j) + w ||b||.

If ||s|| <= w then b = 0. Otherwise b = t s / (1 + t e), where t > 0 solves the secular equation
||s / (1 + t e)|| = w. The reciprocal of that norm is concave in t, so Newton's method on it rises from 0 to
the root, as for a trust region (More and Sorensen, 1983). If the e_j are equal, one step is exact, and b is
the block soft threshold of s / e.
"""

from typing import Any

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import inlined, vector_kernel

MAX_STEPS = 100  # a safeguard: convergence is quadratic
MIN_STEP = 1e-15  # relative to t: a smaller one is rounding


def group_prox(target: Array, metric: Array, starts: Array, weights: Array) -> Array:
    """b for each group g, which is the run starts[g]:starts[g + 1] and has the weight weights[g] >= 0."""
    return _group_prox(frozen(target), frozen(metric), frozen(starts), frozen(weights))


@inlined
def secular_step(norm: Any, slope: Any, weight: Any) -> Any:
    """Newton's step in t. With r = s / (1 + t e), `norm` is ||r|| and `slope` is sum r^2 e / (1 + t e)."""
    return (norm / weight - 1) * (norm * norm / slope)


@vector_kernel
def _group_prox(target: Array, metric: Array, starts: Array, weights: Array) -> Array:
    result = np.empty(len(target))
    for g in range(len(weights)):
        s = target[starts[g] : starts[g + 1]]
        e = metric[starts[g] : starts[g + 1]]
        b = result[starts[g] : starts[g + 1]]
        t = secular_root(s, e, weights[g]) if weights[g] > 0 else np.inf
        inverse = 1 / t if t > 0 else np.inf
        for j in range(len(s)):
            b[j] = s[j] / (inverse + e[j])
    return result


@inlined
def secular_root(s: Array, e: Array, weight: float) -> float:
    """t for one group of positive weight: 0 if b is 0."""
    t = 0.0
    for _ in range(MAX_STEPS):
        squares = 0.0
        slope = 0.0
        for j in range(len(s)):
            damping = 1 / (1 + t * e[j])
            square = (s[j] * damping) ** 2
            squares += square
            slope += square * damping * e[j]
        norm = np.sqrt(squares)
        if not norm > weight:
            break
        step = secular_step(norm, slope, weight)
        t += step
        if not step > MIN_STEP * t:
            break
    return t
