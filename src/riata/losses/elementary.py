"""exp and the logistic function, written so that the compiler can vectorise them.

NumPy computes a float64 exp one entry at a time unless the processor has AVX-512. These are several times
faster, and accurate to a few units in the last place of their argument. They overflow without a warning.
All but `softplus` and `logistic_density` work in float32 if they are given it.
"""

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.exponential import exp_in_place, inline_exp
from riata._numerics.jit import vector_kernel
from riata._numerics.threads import in_pieces

ATANH_SERIES = 2 / np.arange(1, 32, 2)
CHUNK = 512  # rows whose classes stay in the nearest cache


def exp(values: Array) -> Array:
    return exp_in_place(_copied(values))


def softplus(eta: Array, above: Array, below: Array) -> Array:
    """above log(1 + exp(eta)) + below log(1 + exp(-eta)), for weights of shape (N,)."""
    result = np.array(eta, dtype=float, order="C")
    _softplus_each(result.reshape(-1, len(above)), above, below)
    return result


def softplus_slope(eta: Array, above: Array, below: Array) -> Array:
    """The derivative of `softplus`. Nothing cancels where one of the two weights is zero."""
    source = np.require(eta, _real(eta), ["C", "W"]).reshape(-1, len(above))
    out, work = np.empty_like(source), 24 * source.size
    above, below = above.astype(out.dtype, copy=False), below.astype(out.dtype, copy=False)
    in_pieces(
        lambda part: _softplus_slope_each(source, above, below, part.start, part.stop, out), len(above), work
    )
    return out.reshape(eta.shape)


def logistic_density(eta: Array) -> Array:
    """The second derivative of log(1 + exp(eta))."""
    odds = exp_in_place(np.copysign(eta, -1.0, dtype=float, order="C"))
    return odds / np.square(1 + odds)


def softmax_slope(eta: Array, weights: Array, masses: Array) -> Array:
    """weights softmax(eta) - masses', for eta of shape (..., N, K). Its memory has the classes slowest.

    A row's mass is nothing, or its weight in one class. That class's slope is the others' total, negated, so
    that nothing cancels.
    """
    source = np.moveaxis(eta, -1, 0)
    source = np.require(source, _real(eta), ["C", "W"]).reshape(eta.shape[-1], -1, len(weights))
    out, work = np.empty_like(source), 16 * source.size
    weights, masses = weights.astype(out.dtype), masses.astype(out.dtype, copy=False)
    in_pieces(
        lambda part: _softmax_each(source, weights, masses, part.start, part.stop, out), len(weights), work
    )
    return np.moveaxis(out.reshape(eta.shape[-1], *eta.shape[:-1]), 0, -1)


def _real(values: Array) -> type:
    return np.float32 if getattr(values, "dtype", None) == np.float32 else float


def _copied(values: Array) -> Array:
    return np.array(values, dtype=_real(values), order="C")


@vector_kernel
def _softplus_each(etas: Array, above: Array, below: Array) -> None:
    for row in range(len(etas)):
        for i in range(len(above)):
            eta = etas[row, i]
            odds = inline_exp(-abs(eta))
            z, series = odds / (2 + odds), 0.0  # log(1 + odds) = 2 atanh(z), with z <= 1/3
            for power in range(16):
                series = series * (z * z) + ATANH_SERIES[15 - power]
            up, down = above[i], below[i]
            etas[row, i] = (up + down) * z * series + (up if eta > 0 else down) * abs(eta)


@vector_kernel
def _softplus_slope_each(etas: Array, above: Array, below: Array, start: int, stop: int, out: Array) -> None:
    real = etas.dtype.type
    for row in range(len(etas)):
        for i in range(unsigned(start), unsigned(stop)):
            eta, up, down = etas[row, i], above[i], below[i]
            odds = inline_exp(-abs(eta))
            out[row, i] = (up - down * odds if eta > 0 else up * odds - down) / (real(1) + odds)


@vector_kernel
def _softmax_each(etas: Array, weights: Array, masses: Array, start: int, stop: int, out: Array) -> None:
    top, total = np.empty(CHUNK, etas.dtype), np.empty(CHUNK, etas.dtype)
    others, zero = np.empty(CHUNK, etas.dtype), etas.dtype.type(0)
    for left in range(start, stop, CHUNK):
        first, count = unsigned(left), unsigned(min(CHUNK, stop - left))
        for row in range(etas.shape[1]):
            for i in range(count):
                top[i], total[i], others[i] = etas[0, row, first + i], 0, 0
            for k in range(1, len(etas)):
                for i in range(count):
                    top[i] = max(top[i], etas[k, row, first + i])
            for k in range(len(etas)):
                for i in range(count):
                    out[k, row, first + i] = odds = inline_exp(etas[k, row, first + i] - top[i])
                    total[i] += odds
                    others[i] += zero if masses[k, first + i] > 0 else odds
            for i in range(count):
                total[i] = weights[first + i] / total[i]
            for k in range(len(etas)):
                for i in range(count):
                    odds, rest = out[k, row, first + i], others[i]
                    out[k, row, first + i] = (-rest if masses[k, first + i] > 0 else odds) * total[i]
