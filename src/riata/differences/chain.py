"""The fused signal on a chain, in linear time.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_i c_i (rise * max(d_i, 0) + fall * max(-d_i, 0)),  d = diff(t)

The dual is u = cumsum(w (t - y)). It stays within [-fall c, rise c], and touches the upper bound where t
rises and the lower where t falls. So cumsum(w t) is the taut string through a tube around cumsum(w y).
rise = fall is the fused lasso, rise = 0 is nearly isotonic, and fall = inf as well is isotonic.
"""

import numpy as np
from numba import uintp
from numpy.typing import ArrayLike

from riata.arrays import EPS, Array, frozen
from riata.compiled import kernel


def packed(values: ArrayLike) -> Array:
    """A contiguous read-only vector, as the kernels take. A scalar, or a broadcast one, keeps one entry."""
    array = np.atleast_1d(np.asarray(values, dtype=float))
    return frozen(np.ascontiguousarray(array[:1] if array.strides == (0,) else array))


def fuse_chain(y: Array, weights: ArrayLike, costs: ArrayLike, rise: float, fall: float) -> Array:
    """The minimiser, with exact ties. `weights` (positive) and `costs` (not negative) may be scalars."""
    if rise == fall == 0 or len(y) == 1:
        return y.copy()
    fitted = np.empty(len(y))
    arguments = packed(y), packed(weights), packed(costs), float(rise), float(fall), fitted
    start, dual = _scan(*arguments)
    if start < len(y):
        _pull_taut(*arguments, start, dual)
    return fitted


def pool_violators(y: Array, weights: ArrayLike, costs: ArrayLike, sign: float) -> Array:
    """The isotonic fit, rising if `sign` is 1 and falling if -1. It starts afresh where a cost is zero."""
    fitted = np.empty(len(y))
    stops = [*(np.flatnonzero(packed(costs) == 0) + 1), len(y)]
    stack = np.empty(len(y)), np.empty(len(y)), np.empty(len(y), np.intp)
    _pool(packed(y), packed(weights), np.array(stops), float(sign), fitted, *stack)
    return fitted


def chain_residual(
    y: Array, weights: Array, costs: Array, rise: float, fall: float, l1: ArrayLike, fitted: Array
) -> float:
    """max_i |r_i| / sqrt(w_i), for the stationarity residual r of a dual that is feasible and complementary.

    `l1` adds sum_i l1_i |t_i| to the objective. No solver's state is used.
    """
    arguments = (
        packed(y),
        packed(weights),
        packed(costs),
        float(rise),
        float(fall),
        packed(l1),
        packed(fitted),
    )
    return _check(*arguments) if len(y) > 1 else _check(*arguments[:2], packed(0.0), *arguments[3:])


@kernel
def _check(y: Array, w: Array, c: Array, rise: float, fall: float, l1: Array, fitted: Array) -> float:
    """Carry forward the interval of duals that satisfy every row so far; r is what it misses its bounds by.

    Each row may also keep a residual as large as the rounding of its own terms, lest that add up.
    """
    n = len(y)
    w_step, c_step, l1_step = int(len(w) > 1), int(len(c) > 1), int(len(l1) > 1)
    low = high = worst = 0.0
    for i in range(n):
        t, weight, threshold = fitted[i], w[uintp(i * w_step)], l1[uintp(i * l1_step)]
        cost = c[uintp(i * c_step)] if i < n - 1 else 0.0
        step = fitted[uintp(i + 1)] - t if i < n - 1 else 0.0
        top, bottom = rise * cost if cost > 0 else 0.0, -fall * cost if cost > 0 else 0.0
        least, most = top if step > 0 else bottom, bottom if step < 0 else top
        gradient = weight * (t - y[i])
        rounding = 4 * EPS * (weight * (abs(t) + abs(y[i])) + threshold)
        low += gradient + (threshold if t > 0 else -threshold) - rounding
        high += gradient + (-threshold if t < 0 else threshold) + rounding
        miss = max(least - high, low - most, 0.0) + rounding
        worst = max(worst, miss * miss / weight)
        low, high = min(max(low, least), most), min(max(high, least), most)
    return np.sqrt(worst) if np.isfinite(low) else np.inf


@kernel
def _emit(fitted: Array, start: int, stop: int, level: float, dual: float, size: float) -> None:
    """Write a segment. A step that is mere rounding, or that goes against the dual, is a tie."""
    if start > 0:
        step = level - fitted[start - 1]
        if (step * dual < 0) | (abs(step) <= 2 * EPS * (abs(level) + size)):
            level = fitted[start - 1]
    for i in range(start, stop):
        fitted[uintp(i)] = level


@kernel
def _scan(y: Array, w: Array, c: Array, rise: float, fall: float, fitted: Array) -> tuple[int, float]:
    """Extend each segment while some level keeps its dual in bounds. Returns where it stopped, and u there.

    The inner loop has no unpredictable branch, but it rereads the points past a segment's end. On smooth
    signals that is quadratic, so it gives up once the rereading outgrows a few passes.
    """
    n = len(y)
    w_step, c_step = int(len(w) > 1), int(len(c) > 1)
    start, dual, work = 0, 0.0, 0
    while start < n and work <= 8 * start + 3 * n:
        anchor = y[start]  # sums are taken about it, so that a large mean costs no digits
        total, mass = -dual, 0.0
        lowest, highest = -np.inf, np.inf
        low_end = high_end = k = start
        while True:
            weight = w[uintp(k * w_step)]
            total += weight * (y[uintp(k)] - anchor)
            mass += weight
            cost = c[uintp(k * c_step)] if k < n - 1 else 0.0
            share = 1.0 / mass
            low, high = (total - fall * cost) * share, (total + rise * cost) * share
            if (low > highest) | (high < lowest) | (k == n - 1):
                break
            low_end = k if low >= lowest else low_end
            high_end = k if high <= highest else high_end
            lowest = low if low > lowest else lowest
            highest = high if high < highest else highest
            k += 1
        work += k - start
        if low > highest:
            end, level, bound = high_end, highest, rise
        elif high < lowest:
            end, level, bound = low_end, lowest, -fall
        else:
            end, level, bound = k, low, 0.0
        _emit(fitted, start, end + 1, anchor + level, dual, abs(anchor))
        start, dual = end + 1, bound * c[min(end, len(c) - 1)]
    return start, dual


@kernel
def _pull_taut(
    y: Array, w: Array, c: Array, rise: float, fall: float, fitted: Array, start: int, dual: float
) -> None:
    """Finish from `start` in linear time, keeping the convex hull of each wall of the tube.

    A hull is a queue of blocks (sum, mass, end) of increasing mean; the lower wall's sums are negated.
    When the first blocks of the two hulls cross, the shorter is a segment of the answer.
    """
    n = len(y)
    w_step, c_step = int(len(w) > 1), int(len(c) > 1)
    sums, masses, ends = np.empty((2, n)), np.empty((2, n)), np.empty((2, n), np.intp)
    first, last = np.zeros(2, np.intp), np.full(2, -1, np.intp)
    anchor, above, below = y[start], dual, -dual
    for k in range(start, n):
        weight = w[k * w_step]
        cost = c[k * c_step] if k < n - 1 else 0.0
        value = weight * (y[k] - anchor)
        for wall in range(2):
            total = value + (rise * cost - above) if wall == 0 else (fall * cost - below) - value
            mass, top = weight, last[wall]
            while top >= first[wall] and sums[wall, top] * mass >= total * masses[wall, top]:
                total += sums[wall, top]
                mass += masses[wall, top]
                top -= 1
            last[wall] = top = top + 1
            sums[wall, top], masses[wall, top], ends[wall, top] = total, mass, k
        above, below = rise * cost, fall * cost
        while ends[0, first[0]] != ends[1, first[1]]:
            wall = int(ends[1, first[1]] < ends[0, first[0]])
            short, long = first[wall], first[1 - wall]
            total, mass, end = sums[wall, short], masses[wall, short], ends[wall, short]
            if cost > 0 and total * masses[1 - wall, long] + sums[1 - wall, long] * mass >= 0:
                break
            _emit(fitted, start, end + 1, anchor + (1 - 2 * wall) * total / mass, dual, abs(anchor))
            start, dual = end + 1, (-fall if wall else rise) * c[end * c_step]
            sums[1 - wall, long] += total
            masses[1 - wall, long] -= mass
            first[wall] += 1
    while start < n:  # the walls meet at the end, so what is left of either hull is the string
        top = first[0]
        _emit(fitted, start, ends[0, top] + 1, anchor + sums[0, top] / masses[0, top], dual, abs(anchor))
        start, dual = ends[0, top] + 1, 0.0
        first[0] += 1


@kernel
def _pool(
    y: Array,
    w: Array,
    stops: Array,
    sign: float,
    fitted: Array,
    sums: Array,
    masses: Array,
    starts: Array,
) -> None:
    """Pool adjacent violators, on a stack of blocks."""
    w_step, start = int(len(w) > 1), 0
    for stop in stops:
        anchor, top, k = y[start], 0, start
        while k < stop:
            begin, mass = k, w[uintp(k * w_step)]
            total = mass * sign * (y[uintp(k)] - anchor)
            k += 1
            while True:
                while k < stop and sign * (y[uintp(k)] - anchor) * mass <= total:
                    total += w[uintp(k * w_step)] * sign * (y[uintp(k)] - anchor)
                    mass += w[uintp(k * w_step)]
                    k += 1
                if top == 0 or sums[uintp(top - 1)] * mass < total * masses[uintp(top - 1)]:
                    break
                top -= 1
                total, mass, begin = total + sums[uintp(top)], mass + masses[uintp(top)], starts[uintp(top)]
            sums[uintp(top)], masses[uintp(top)], starts[uintp(top)] = total, mass, begin
            top += 1
        for block in range(top):
            end = starts[block + 1] if block + 1 < top else stop
            alone = end - starts[block] == 1
            level = y[end - 1] if alone else anchor + sign * sums[block] / masses[block]
            _emit(fitted, starts[block], end, level, sign if block else 0.0, 0.0)
        start = stop
