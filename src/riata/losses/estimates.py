"""The maximum-likelihood theta, or chance of an extra zero, for each row of a batch of Poisson means."""

import math

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel

MIN_THETA = 1e-10
MAX_THETA = 1e10  # stands for no over-dispersion
MAX_STEPS = 100  # a safeguard: either search takes a handful
NEWTON_TOL = 1e-6  # in log theta: the error left by a Newton step is about its square
BISECTION_TOL = 1e-12
PI_TOL = 1e-10  # relative
MIN_CHANCE = 1e-150  # so that the square of its reciprocal is finite
ATANH_SERIES = 2 / np.arange(1, 22, 2)  # of 2 atanh(z) / z in z^2: 11 terms reach rounding for |z| < 0.18
MIN_ASYMPTOTIC = 16.0  # from here on the asymptotic series of digamma is exact to rounding


@vector_kernel
def best_thetas(means: Array, y: Array, weights: Array, counts: Array, masses: Array, cap: float) -> Array:
    """The root of the score in log theta, from the lesser of the moment estimate and `cap`.

    Newton's method is kept within a radius that doubles whenever it binds, and within a bracket of the
    root, which is bisected if a step would leave it. `masses` weigh the distinct `counts`.
    """
    thetas = np.empty(len(means))
    log_min = math.log(MIN_THETA)
    log_max = math.log(MAX_THETA)
    for row in range(len(means)):
        mean = means[row]
        square = 0.0
        excess = 0.0  # of the variance over Poisson's: mean^2 / theta
        for i in range(len(y)):
            square += weights[i] * mean[i] ** 2
            excess += weights[i] * ((y[i] - mean[i]) ** 2 - y[i])
        log_theta = max(math.log(min(square / excess, cap) if excess > 0 else cap), log_min)
        low = log_min - 1  # the bracket; an end outside the range of theta is not yet known
        high = log_max + 1
        radius = 1.0
        for _ in range(MAX_STEPS):
            score, slope = _theta_score(math.exp(log_theta), mean, y, weights, counts, masses)
            if score > 0:
                low = log_theta
            else:
                high = log_theta
            newton = abs(score) < -slope * radius
            if newton:
                step = -score / slope
            else:
                step = radius if score > 0 else -radius
                radius *= 2
            bracketed = log_min <= low and high <= log_max
            if bracketed and not low <= log_theta + step <= high:
                step = (low + high) / 2 - log_theta
                newton = False
            previous = log_theta
            log_theta = min(max(log_theta + step, log_min), log_max)
            if abs(log_theta - previous) < (NEWTON_TOL if newton else BISECTION_TOL):
                break
        thetas[row] = MAX_THETA if log_theta == log_max else math.exp(log_theta)
    return thetas


@vector_kernel
def _theta_score(
    theta: float, mean: Array, y: Array, weights: Array, counts: Array, masses: Array
) -> tuple[float, float]:
    """The first and second derivatives of the mean log likelihood in log theta."""
    first = 0.0  # the derivatives in theta itself
    second = 0.0
    for i in range(len(y)):
        inverse = 1 / (theta + mean[i])
        ratio = mean[i] / theta
        residual = (mean[i] - y[i]) * inverse
        first += weights[i] * (residual - _log1p(ratio))
        second += weights[i] * (ratio - residual) * inverse
    # digamma(y + theta) - digamma(theta) and its derivative: by recurrence up to x, then by the series.
    x = theta
    while x < MIN_ASYMPTOTIC:
        for k in range(len(counts)):
            inverse = 1 / (x + counts[k])
            rise = masses[k] * counts[k] * inverse / x
            first += rise
            second -= rise * (inverse + 1 / x)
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
    z = rest / (2 + rest)
    series = 0.0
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
        chance = chances[row]
        rest = rests[row]
        pi = 0.0  # raised to where no single row's w / P(zero) exceeds 1
        for i in range(len(weights)):
            if weights[i] - chance[i] > pi * rest[i]:
                pi = (weights[i] - chance[i]) / rest[i]
        for _ in range(MAX_STEPS):
            total = 0.0
            slope = 0.0
            for i in range(len(weights)):
                inverse = 1 / max(chance[i] + pi * rest[i], MIN_CHANCE)
                total += weights[i] * inverse
                slope += weights[i] * rest[i] * inverse**2
            if total <= 1 + 1e-15:
                break
            step = total * (total - 1) / slope
            pi += step
            if step <= PI_TOL * pi:
                break
        pis[row] = pi
    return pis
