"""Backtracking along a direction of descent."""

from collections.abc import Callable

import numpy as np

from riata._common.arrays import EPS

ARMIJO = 1e-4  # the share of the predicted fall that a step must achieve
MAX_HALVINGS = 200  # a Newton step where the curvature has collapsed may be too long by 1e40


def backtrack(
    objective: Callable[[float], float], value: float, slope: float, length: float = 1.0
) -> tuple[float, float]:
    """The first of length, length / 2, ... with objective(t) <= value + ARMIJO t slope, and its objective.

    A rise within rounding passes, so that steps go on where the objective no longer shows their gain.
    If no length passes, it is 0.
    """
    rounding = 16 * EPS * abs(value)
    with np.errstate(all="ignore"):
        for _ in range(MAX_HALVINGS):
            trial = objective(length)
            if trial <= value + ARMIJO * length * slope + rounding:
                return length, trial
            length /= 2
    return 0.0, value
