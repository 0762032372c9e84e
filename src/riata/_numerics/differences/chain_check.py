"""The KKT residual of a fused signal on a chain, as `chain` states it, from the data and the fit alone."""

import numpy as np
from numpy.typing import ArrayLike

from riata._common.arrays import EPS, Array, frozen
from riata._numerics.differences.chain import BATCH, LONG, packed
from riata._numerics.jit import kernel
from riata._numerics.threads import in_pieces, own_threads


def chain_residual(
    y: Array, weights: Array, costs: Array, rise: float, fall: float, l1: ArrayLike, fitted: Array
) -> float:
    """max_i |r_i| / sqrt(w_i), for the stationarity residual r of a dual that is feasible and complementary.

    `l1` adds sum_i l1_i |t_i| to the objective. A step fixes the dual, so each thread begins and ends at one.
    """
    n, y, fitted = len(y), packed(y), packed(fitted)
    each = (packed(weights), packed(costs if n > 1 else 0.0), packed(l1))
    w, c, a = (frozen(np.full(min(n, BATCH), v[0])) if len(v) == 1 else v for v in each)

    def check(piece: slice) -> float:
        start, stop = _next_step(fitted, piece.start), _next_step(fitted, piece.stop)
        return _check(y, w, c, float(rise), float(fall), a, fitted, start, stop)

    with own_threads(n >= 3 * LONG):
        return max(in_pieces(check, n, 20 * n))


@kernel
def _next_step(fitted: Array, point: int) -> int:
    """The first point from this one on that begins a piece."""
    while 0 < point < len(fitted) and fitted[point] == fitted[point - 1]:
        point += 1
    return point


@kernel
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # one instruction, which the built-in max is not


@kernel
def _clip(value: float, least: float, most: float) -> float:
    value = _larger(value, least)
    return value if value < most else most


@kernel
def _check(
    y: Array, w: Array, c: Array, rise: float, fall: float, l1: Array, fitted: Array, start: int, stop: int
) -> float:
    """Carry forward the interval of duals that satisfy every row so far; r is what it misses its bounds by.

    Each row may also keep a residual as large as the rounding of its own terms, lest that add up. Only that
    carrying is serial; the rest is vectorised, in batches. A constant is passed as one batch of copies.
    """
    n, size = len(y), min(len(y), BATCH)
    least, most, down, up = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    rounding, worst = np.empty(size), np.zeros(size)
    low = high = 0.0
    if 0 < start < stop:
        cost = c[(start - 1) * (len(c) > BATCH)]
        low = high = cost * (rise if fitted[start] > fitted[start - 1] else -fall) if cost > 0 else 0.0
    for first in range(start, stop, BATCH):
        count, edges = min(BATCH, stop - first), min(BATCH, stop - first, n - first - 1)
        t, data, weights = fitted[first:], y[first:], w[first * (len(w) > BATCH) :]
        costs, thresholds = c[first * (len(c) > BATCH) :], l1[first * (len(l1) > BATCH) :]
        least[count - 1] = most[count - 1] = 0.0  # past the last point
        for i in range(edges):
            cost, step = costs[i], t[i + 1] - t[i]
            top, bottom = rise * cost if cost > 0 else 0.0, -fall * cost if cost > 0 else 0.0
            least[i], most[i] = top if step > 0 else bottom, bottom if step < 0 else top
        for i in range(count):
            value, observed, weight, threshold = t[i], data[i], weights[i], thresholds[i]
            slack = 4 * EPS * (weight * (abs(value) + abs(observed)) + (threshold if value else 0.0))
            down[i] = weight * (value - observed) + (threshold if value > 0 else -threshold) - slack
            up[i] = weight * (value - observed) + (-threshold if value < 0 else threshold) + slack
            rounding[i] = slack
        for i in range(count):
            low, high = low + down[i], high + up[i]
            down[i], up[i] = low, high
            low, high = _clip(low, least[i], most[i]), _clip(high, least[i], most[i])
        for i in range(count):
            miss = _larger(_larger(least[i] - up[i], down[i] - most[i]), 0.0) + rounding[i]
            worst[i] = _larger(miss * miss / weights[i] if miss == miss else np.inf, worst[i])
    largest = 0.0
    for value in worst:
        largest = _larger(value, largest)
    return np.sqrt(largest)
