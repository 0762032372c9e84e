"""Minimising a smooth loss along a few directions, with no penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.axes import floored_eigh
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton

MAX_STEPS = 100
MIN_CURVATURE = 1e-12  # of the largest


class Direction(NamedTuple):
    step: Array  # in the unknowns
    change: Array  # in eta
    slope: float  # of the loss along it


class LossIterate(NamedTuple):
    total: Array | float  # the sum of the steps so far
    eta: Array
    value: float  # of the loss
    decrement: float  # minus the slope along the last step: twice the gain that it predicted


def minimise_loss(
    loss: Any, eta: Array, direction: Callable[[Array], Direction | None], rtol: float = 0.0
) -> LossIterate:
    """Take the Newton `direction` at each eta, until it is None or the steps stall.

    They also end after a decrement below `rtol` times the height of the loss above the saturated model.
    """
    saturated = loss.saturated() if rtol else 0.0

    def residual(now: LossIterate) -> float:
        return now.decrement - rtol * abs(now.value - saturated)

    def line(now: LossIterate, _: float) -> Line[LossIterate] | None:
        newton = direction(now.eta)
        if newton is None:
            return None

        def trial(length: float) -> tuple[float, LossIterate]:
            moved = now.eta + length * newton.change
            value = float(loss.value(moved))
            return value, LossIterate(now.total + length * newton.step, moved, value, -newton.slope)

        return Line(trial, now.value, newton.slope)

    start = LossIterate(0.0, eta, float(loss.value(eta)), np.inf)
    return damped_newton(start, residual, line, tol=0.0, max_steps=MAX_STEPS).state


def minimise_along(loss: Any, eta: Array, basis: Array) -> Array:
    """The c that minimises loss(eta + basis c), to rounding. The columns of `basis` are orthonormal."""
    shape = (basis.shape[1], *loss.outputs)

    def direction(eta: Array) -> Direction | None:
        per_row = loss.gradient(eta)
        gradient = (basis.T @ per_row).ravel()
        if np.abs(gradient).max(initial=0.0) <= 8 * EPS * np.abs(per_row).sum():
            return None
        curvatures, axes = floored_eigh(loss.curvature(eta).gram(basis), MIN_CURVATURE)
        step = -(axes @ (gradient @ axes / curvatures)).reshape(shape)
        if loss.symmetric:  # a shift of all classes alike changes nothing
            step -= step.mean(axis=1, keepdims=True)
        return Direction(step, basis @ step, float(gradient @ step.ravel()))

    return np.zeros(shape) + minimise_loss(loss, eta, direction).total
