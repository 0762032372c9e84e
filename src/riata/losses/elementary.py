"""exp and the logistic function, written so that the compiler can vectorise them.

NumPy computes a float64 exp one entry at a time unless the processor has AVX-512. These are several times
faster, and accurate to a few units in the last place of their argument. They overflow without a warning.
All but `softplus` and `logistic_density` work in float32 if they are given it. The derivatives of one row's
logistic or Poisson loss are here too, for any kernel to call.
"""

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.exponential import exp_in_place, inline_exp
from riata._numerics.jit import inlined, vector_kernel
from riata._numerics.threads import in_pieces

ATANH_SERIES = 2 / np.arange(1, 32, 2)  # of 2 atanh(z) / z in z^2: 16 terms reach rounding for z <= 1/3
CHUNK = 512  # rows whose classes stay in the nearest cache


def exp(values: Array) -> Array:
    return exp_in_place(np.array(values, dtype=_real(values), order="C"))


def softplus(eta: Array, failures: Array, successes: Array) -> Array:
    """failures log(1 + exp(eta)) + successes log(1 + exp(-eta)), for weights of shape (N,)."""
    result = np.array(eta, dtype=float, order="C")
    _softplus_each(result.reshape(-1, len(failures)), failures, successes)
    return result


def softplus_slope(eta: Array, failures: Array, successes: Array) -> Array:
    """The derivative of `softplus`. Nothing cancels where one of the two weights is zero."""
    source = np.require(eta, _real(eta), ["C", "W"]).reshape(-1, len(failures))
    out = np.empty_like(source)
    work = 24 * source.size
    failures = failures.astype(out.dtype, copy=False)
    successes = successes.astype(out.dtype, copy=False)
    in_pieces(
        lambda part: _softplus_slope_each(source, failures, successes, part.start, part.stop, out),
        len(failures),
        work,
    )
    return out.reshape(eta.shape)


def logistic_density(eta: Array) -> Array:
    """The second derivative of log(1 + exp(eta))."""
    result = np.array(eta, dtype=float, order="C")
    _logistic_density_each(result.reshape(-1))
    return result


def softmax_slope(eta: Array, weights: Array, masses: Array) -> Array:
    """weights softmax(eta) - masses', for eta of shape (..., N, K). Its memory has the classes slowest.

    A row's mass is nothing, or its weight in one class. That class's slope is the others' total, negated, so
    that nothing cancels.
    """
    source = np.moveaxis(eta, -1, 0)
    source = np.require(source, _real(eta), ["C", "W"]).reshape(eta.shape[-1], -1, len(weights))
    out = np.empty_like(source)
    work = 16 * source.size
    weights = weights.astype(out.dtype)
    masses = masses.astype(out.dtype, copy=False)
    in_pieces(
        lambda part: _softmax_each(source, weights, masses, part.start, part.stop, out), len(weights), work
    )
    return np.moveaxis(out.reshape(eta.shape[-1], *eta.shape[:-1]), 0, -1)


def _real(values: Array) -> type:
    return np.float32 if getattr(values, "dtype", None) == np.float32 else float


@inlined
def logistic_derivatives(eta: float, failure: float, success: float) -> tuple[float, float]:
    """The slope and the curvature of failure log(1 + exp(eta)) + success log(1 + exp(-eta))."""
    odds = inline_exp(-abs(eta))  # of the less likely outcome, so at most 1
    one = type(odds)(1)  # a plain 1 would turn float32 into float64
    likelier = one / (one + odds)
    slope = failure - success * odds if eta > 0 else failure * odds - success
    return slope * likelier, (failure + success) * odds * likelier * likelier


@inlined
def poisson_derivatives(eta: float, weight: float, weighted_count: float) -> tuple[float, float]:
    """The slope and the curvature of weight exp(eta) - weighted_count eta."""
    weighted_mean = weight * inline_exp(eta)
    return weighted_mean - weighted_count, weighted_mean


@vector_kernel
def _softplus_each(etas: Array, failures: Array, successes: Array) -> None:
    for row in range(len(etas)):
        for i in range(len(failures)):
            eta = etas[row, i]
            odds = inline_exp(-abs(eta))
            # log(1 + odds) = 2 atanh(z), with z <= 1/3
            z = odds / (2 + odds)
            series = 0.0
            for power in range(16):
                series = series * (z * z) + ATANH_SERIES[15 - power]
            failure = failures[i]
            success = successes[i]
            etas[row, i] = (failure + success) * z * series + (failure if eta > 0 else success) * abs(eta)


@vector_kernel
def _softplus_slope_each(
    etas: Array, failures: Array, successes: Array, start: int, stop: int, out: Array
) -> None:
    for row in range(len(etas)):
        for i in range(unsigned(start), unsigned(stop)):
            out[row, i] = logistic_derivatives(etas[row, i], failures[i], successes[i])[0]


@vector_kernel
def _logistic_density_each(etas: Array) -> None:
    for i in range(len(etas)):
        etas[i] = logistic_derivatives(etas[i], 1.0, 0.0)[1]


@vector_kernel
def _softmax_each(etas: Array, weights: Array, masses: Array, start: int, stop: int, out: Array) -> None:
    top = np.empty(CHUNK, etas.dtype)  # each row's largest eta
    total = np.empty(CHUNK, etas.dtype)  # sum_k exp(eta_k - top)
    others = np.empty(CHUNK, etas.dtype)  # that sum without the row's own class
    zero = etas.dtype.type(0)
    for left in range(start, stop, CHUNK):
        first = unsigned(left)
        count = unsigned(min(CHUNK, stop - left))
        for row in range(etas.shape[1]):
            for i in range(count):
                top[i] = etas[0, row, first + i]
                total[i] = 0
                others[i] = 0
            for k in range(1, len(etas)):
                for i in range(count):
                    top[i] = max(top[i], etas[k, row, first + i])
            for k in range(len(etas)):
                for i in range(count):
                    odds = inline_exp(etas[k, row, first + i] - top[i])
                    out[k, row, first + i] = odds
                    total[i] += odds
                    others[i] += zero if masses[k, first + i] > 0 else odds
            for i in range(count):
                total[i] = weights[first + i] / total[i]
            for k in range(len(etas)):
                for i in range(count):
                    odds = out[k, row, first + i]
                    rest = others[i]
                    out[k, row, first + i] = (-rest if masses[k, first + i] > 0 else odds) * total[i]
