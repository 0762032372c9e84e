"""The maximum-likelihood theta, or chance of an extra zero, for each row of a batch of Poisson means."""

import math

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel

MIN_THETA, GREATEST_THETA = 1e-10, 1e10  # the greatest means no over-dispersion
ATANH_SERIES = 2 / np.arange(1, 22, 2)
SERIES_FROM = 16.0  # from here on the asymptotic series of digamma is exact to rounding


@vector_kernel
def best_thetas(means: Array, y: Array, weights: Array, counts: Array, masses: Array, cap: float) -> Array:
    """Newton's method in log theta, from the lesser of the moment estimate and `cap`.

    `masses` weigh the distinct `counts`.
    """
    thetas, least, greatest = np.empty(len(means)), math.log(MIN_THETA), math.log(GREATEST_THETA)
    for row in range(len(means)):
        mean, square, excess = means[row], 0.0, 0.0
        for i in range(len(y)):
            square += weights[i] * mean[i] ** 2
            excess += weights[i] * ((y[i] - mean[i]) ** 2 - y[i])
        at = max(math.log(min(square / excess, cap) if excess > 0 else cap), least)
        below, above, reach = least - 1, greatest + 1, 1.0  # the score changes sign between the first two
        for _ in range(100):
            score, slope = _theta_score(math.exp(at), mean, y, weights, counts, masses)
            below, above = (at, above) if score > 0 else (below, at)
            newton = abs(score) < -slope * reach
            step, reach = (-score / slope, reach) if newton else (reach if score > 0 else -reach, 2 * reach)
            if not below <= at + step <= above and least <= below and above <= greatest:
                step, newton = (below + above) / 2 - at, False
            last, at = at, min(max(at + step, least), greatest)
            if abs(at - last) < (1e-6 if newton else 1e-12):  # Newton's error is the square of the step
                break
        thetas[row] = GREATEST_THETA if at == greatest else math.exp(at)
    return thetas


@vector_kernel
def _theta_score(
    theta: float, mean: Array, y: Array, weights: Array, counts: Array, masses: Array
) -> tuple[float, float]:
    """The first and second derivatives of the mean log likelihood in log theta."""
    first = second = 0.0  # in theta
    for i in range(len(y)):
        inverse, ratio = 1 / (theta + mean[i]), mean[i] / theta
        residual = (mean[i] - y[i]) * inverse
        first += weights[i] * (residual - _log1p(ratio))
        second += weights[i] * (ratio - residual) * inverse
    # digamma(y + theta) - digamma(theta) and its derivative: by recurrence up to x, then by the series.
    x = theta
    while x < SERIES_FROM:
        for k in range(len(counts)):
            inverse = 1 / (x + counts[k])
            rise = masses[k] * counts[k] * inverse / x
            first, second = first + rise, second - rise * (inverse + 1 / x)
        x += 1
    near, near_slope = _digamma_tail(x)
    for k in range(len(counts)):
        far, far_slope = _digamma_tail(x + counts[k])
        first += masses[k] * (_log1p(counts[k] / x) + near - far)
        second += masses[k] * (near_slope - far_slope - counts[k] / (x * (x + counts[k])))
    return theta * first, theta * (first + theta * second)


@vector_kernel
def _digamma_tail(x: float) -> tuple[float, float]:
    """log(x) - digamma(x) and its derivative, for a large x."""
    u = 1 / x
    v = u * u
    tail = u / 2 + v * (1 / 12 - v * (1 / 120 - v * (1 / 252 - v / 240)))
    return tail, -v * (1 / 2 + u * (1 / 6 - v * (1 / 30 - v / 42)))


@vector_kernel
def _log1p(x: float) -> float:
    """For x >= 0, in a form that vectorises: 1 + x = 2^k m with m near 1, and log m = 2 atanh(z)."""
    k = (np.float64((1 + x) * math.sqrt(2)).view(np.int64) >> 52) - 1023
    m = np.int64(np.float64(1 + x).view(np.int64) - (k << 52)).view(np.float64)
    rest = x if k == 0 else m - 1
    z, series = rest / (2 + rest), 0.0
    for power in range(11):
        series = series * (z * z) + ATANH_SERIES[10 - power]
    return np.int32(k) * math.log(2) + z * series


@vector_kernel
def best_zero_probabilities(chances: Array, rests: Array, weights: Array) -> Array:
    """From the rows with y = 0: their Poisson chances of a zero, and of any other count.

    pi solves 1 / sum (w / P(zero)) = 1. That is concave and increasing in pi, so Newton's steps rise to the
    root from any start below it.
    """
    pis = np.empty(len(chances))
    for row in range(len(chances)):
        chance, rest, pi = chances[row], rests[row], 0.0
        for i in range(len(weights)):
            if weights[i] - chance[i] > pi * rest[i]:
                pi = (weights[i] - chance[i]) / rest[i]
        for _ in range(100):
            total = slope = 0.0
            for i in range(len(weights)):
                inverse = 1 / max(chance[i] + pi * rest[i], 1e-150)
                total, slope = total + weights[i] * inverse, slope + weights[i] * rest[i] * inverse**2
            if total <= 1 + 1e-15:
                break
            last, pi = pi, pi + total * (total - 1) / slope
            if pi - last <= 1e-10 * pi:
                break
        pis[row] = pi
    return pis
