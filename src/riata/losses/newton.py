"""Minimising a smooth loss along a few directions, with no penalty."""

from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array


def minimise_along(loss: Any, eta: Array, directions: Array) -> Array:
    """The c that minimises loss(eta + directions c), by damped Newton steps."""
    total = np.zeros((directions.shape[1], *loss.outputs))
    value, last = loss.value(eta), np.inf
    for _ in range(100):
        residual = loss.gradient(eta)
        gradient = (directions.T @ residual).ravel()
        steepness = np.abs(gradient).max(initial=0.0)
        if steepness <= 8 * EPS * np.abs(residual).sum():
            break
        curvatures, axes = np.linalg.eigh(loss.curvature(eta).gram(directions))
        curvatures = np.maximum(curvatures, 1e-12 * (curvatures[-1] if curvatures[-1] > 0 else 1.0))
        step = -(axes @ (gradient @ axes / curvatures)).reshape(total.shape)
        if loss.symmetric:
            step -= step.mean(axis=1, keepdims=True)
        rounding = 16 * EPS * abs(value)
        with np.errstate(all="ignore"):
            for _ in range(200):
                trial = loss.value(eta + directions @ step)
                if trial <= value + 1e-4 * (gradient @ step.ravel()) + rounding:
                    break
                step /= 2
            else:
                break
        if value - trial <= rounding and steepness >= last:
            break
        total, eta, value, last = total + step, eta + directions @ step, trial, steepness
    return total
