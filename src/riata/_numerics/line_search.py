"""The backtracking line search (Nocedal and Wright, Numerical Optimization, sections 3.1 and 3.5)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from riata._common.arrays import EPS

ARMIJO = 1e-4  # the share of the predicted decrease that a step must achieve
MIN_LENGTH = 1e-60  # a Newton step where the curvature has collapsed may be too long by 1e40

State = TypeVar("State")


@dataclass(slots=True)
class Line(Generic[State]):
    """The trial points along a direction of descent, by step length t."""

    trial: Callable[[float], tuple[float, State]]  # t -> the objective there, and what the caller keeps of it
    value: float  # the objective at t = 0
    slope: float = 0.0  # its derivative in t; with 0, any decrease will do
    rounding: float = 0.0  # the objective's rounding error, where that exceeds 16 EPS |value|
    length: float = 1.0  # the first t to try
    min_length: float = MIN_LENGTH  # the last, as a share of the first
    shrink: float | None = 0.5  # from one t to the next; None interpolates, which needs the slope

    def __post_init__(self) -> None:
        self.rounding = max(self.rounding, 16 * EPS * abs(self.value))


@dataclass(slots=True)
class Accepted(Generic[State]):
    length: float
    value: float
    state: State


def backtrack(line: Line[State]) -> Accepted[State] | None:
    """The first t with objective(t) <= value + ARMIJO t slope, or None if there is none.

    A rise within rounding passes, so that steps go on where the objective no longer shows their gain.
    A trial point that overflows is refused without a warning.
    """
    share = 1.0
    with np.errstate(all="ignore"):
        while share >= line.min_length:
            length = share * line.length
            value, state = line.trial(length)
            predicted = length * line.slope
            if value <= line.value + ARMIJO * predicted + line.rounding:
                return Accepted(length, value, state)
            share *= line.shrink or _parabola_minimum(predicted, value - line.value)
    return None


def _parabola_minimum(predicted: float, actual: float) -> float:
    """The minimiser in [0.1, 0.5] of the parabola with slope `predicted` at 0 and change `actual` at 1."""
    minimiser = np.divide(predicted, 2 * (predicted - actual))
    return min(float(minimiser), 0.5) if minimiser > 0.1 else 0.1
