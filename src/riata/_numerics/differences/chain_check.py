"""The KKT residual of a fused signal on a chain, as `chain` states it, from the data and the fit alone.

Stationarity asks u_i = u_(i-1) + w_i (t_i - y_i) + s_i, for a subgradient s of the l1 term. Carry forward the
interval of duals that satisfy every row so far: the residual is what it misses the next edge's bounds by.
"""

import numpy as np
from numpy.typing import ArrayLike

from riata._common.arrays import EPS, Array, frozen
from riata._numerics.differences.chain import MIN_THREADED, ChainSignal, packed
from riata._numerics.differences.segments import BATCH
from riata._numerics.jit import kernel
from riata._numerics.threads import in_pieces, own_threads


def chain_residual(
    y: Array, weights: Array, costs: Array, rise: float, fall: float, l1: ArrayLike, fitted: Array
) -> float:
    """max_i |r_i| / sqrt(w_i), for the stationarity residual r of a dual that is feasible and complementary.

    `l1` adds sum_i l1_i |t_i| to the objective. A step fixes the dual, so each thread begins and ends at one.
    """
    n = len(y)

    def batched(values: ArrayLike) -> Array:
        """A constant becomes one batch of copies, which the kernel reads again for every batch."""
        vector = packed(values)
        return frozen(np.full(min(n, BATCH), vector[0])) if len(vector) == 1 else vector

    chain = ChainSignal(
        packed(y), batched(weights), batched(costs if n > 1 else 0.0), float(rise), float(fall)
    )
    thresholds = batched(l1)
    fitted = packed(fitted)

    def check(piece: slice) -> float:
        start, stop = _next_step(fitted, piece.start), _next_step(fitted, piece.stop)
        return _largest_residual(chain, thresholds, fitted, start, stop)

    with own_threads(n >= 3 * MIN_THREADED):
        return max(in_pieces(check, n, 20 * n))


@kernel
def _next_step(fitted: Array, point: int) -> int:
    """The first point from this one on that begins a segment."""
    while 0 < point < len(fitted) and fitted[point] == fitted[point - 1]:
        point += 1
    return point


@kernel
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # one instruction, which the built-in max is not


@kernel
def _clip(value: float, lower: float, upper: float) -> float:
    value = _larger(value, lower)
    return value if value < upper else upper


@kernel
def _batch(values: Array, first: int) -> Array:
    return values[first if len(values) > BATCH else 0 :]


@kernel
def _largest_residual(chain: ChainSignal, l1: Array, fitted: Array, start: int, stop: int) -> float:
    """Each row may keep a residual as large as the rounding of its own terms, lest that add up.

    Only carrying the interval forward is serial; the other loops vectorise.
    """
    y, w, c, rise, fall = chain
    size = min(len(y), BATCH)
    lower, upper = np.empty(size), np.empty(size)  # the bounds on each edge's dual
    lows, highs = np.empty(size), np.empty(size)  # what each row adds to the interval, and then the interval
    rounding = np.empty(size)
    worst = np.zeros(size)  # squared
    low = high = 0.0
    if 0 < start < stop:
        cost = c[start - 1] if len(c) > BATCH else c[0]
        if cost > 0:
            low = high = cost * (rise if fitted[start] > fitted[start - 1] else -fall)
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        t, data = fitted[first:], y[first:]
        weights, costs, thresholds = _batch(w, first), _batch(c, first), _batch(l1, first)
        lower[count - 1] = upper[count - 1] = 0.0  # past the last point
        for i in range(min(count, len(y) - first - 1)):
            cost = costs[i]
            step = t[i + 1] - t[i]
            top = rise * cost if cost > 0 else 0.0
            bottom = -fall * cost if cost > 0 else 0.0
            lower[i] = top if step > 0 else bottom
            upper[i] = bottom if step < 0 else top
        for i in range(count):
            value, observed, weight, threshold = t[i], data[i], weights[i], thresholds[i]
            gradient = weight * (value - observed)
            slack = 4 * EPS * (weight * (abs(value) + abs(observed)) + (threshold if value else 0.0))
            lows[i] = gradient + (threshold if value > 0 else -threshold) - slack
            highs[i] = gradient + (-threshold if value < 0 else threshold) + slack
            rounding[i] = slack
        for i in range(count):
            low += lows[i]
            high += highs[i]
            lows[i], highs[i] = low, high
            low = _clip(low, lower[i], upper[i])
            high = _clip(high, lower[i], upper[i])
        for i in range(count):
            miss = _larger(_larger(lower[i] - highs[i], lows[i] - upper[i]), 0.0) + rounding[i]
            worst[i] = _larger(miss * miss / weights[i] if miss == miss else np.inf, worst[i])  # NaN fails
    largest = 0.0
    for value in worst:
        largest = _larger(value, largest)
    return np.sqrt(largest)
