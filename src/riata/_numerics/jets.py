"""Functions of one number, each with its first two derivatives."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from riata._common.arrays import Array

MIN_BASE = 1e-12  # of the largest: below it the curvature of a power between 1 and 2 is taken to stop growing


class Derivatives(NamedTuple):
    """f(eta + t v) and its first two derivatives in t, at t = 0. The value is NaN outside the domain."""

    value: Any
    first: Any
    second: Any


def power(x: Array, p: float) -> Derivatives:
    if p == 2:
        return Derivatives(x * x, 2 * x, 2.0)
    base = np.maximum(x, MIN_BASE * np.nanmax(x, initial=0.0) or MIN_BASE) if 1 < p < 2 else x
    return Derivatives(x**p, p * x ** (p - 1), p * (p - 1) * base ** (p - 2))


def exp(x: Array) -> Derivatives:
    value = np.exp(x)
    return Derivatives(value, value, value)


def log(x: Array) -> Derivatives:
    return Derivatives(np.log(x), 1 / x, -1 / x**2)


def entropy(x: Array) -> Derivatives:
    return Derivatives(-xlogy(x, x), -np.log(x) - 1, -1 / x)


def logistic(x: Array) -> Derivatives:
    chance = expit(x)
    return Derivatives(np.logaddexp(0, x), chance, chance * expit(-x))


def huber(x: Array, threshold: float) -> Derivatives:
    """cvxpy's: x^2 up to the threshold M, and 2 M |x| - M^2 beyond."""
    inner = np.clip(x, -threshold, threshold)
    return Derivatives(inner * (2 * x - inner), 2 * inner, 2.0 * (inner == x))
