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

BATCH = 1024  # points handled at a time, in the first-level cache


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
    n = len(y)
    each = (packed(weights), packed(costs if n > 1 else 0.0), packed(l1))
    w, c, a = (frozen(np.full(min(n, BATCH), v[0])) if len(v) == 1 else v for v in each)
    return _check(packed(y), w, c, float(rise), float(fall), a, packed(fitted))


@kernel
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # one instruction, which the built-in max is not


@kernel
def _clip(value: float, least: float, most: float) -> float:
    value = _larger(value, least)
    return value if value < most else most


@kernel
def _check(y: Array, w: Array, c: Array, rise: float, fall: float, l1: Array, fitted: Array) -> float:
    """Carry forward the interval of duals that satisfy every row so far; r is what it misses its bounds by.

    Each row may also keep a residual as large as the rounding of its own terms, lest that add up. Only that
    carrying is serial; the rest is vectorised, in batches. A constant is passed as one batch of copies.
    """
    n, size = len(y), min(len(y), BATCH)
    least, most, down, up = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    rounding, worst = np.empty(size), np.zeros(size)
    low = high = 0.0
    for first in range(0, n, BATCH):
        count, edges = min(BATCH, n - first), min(BATCH, n - first - 1)
        t, data, weights = fitted[first:], y[first:], w[first * (len(w) > BATCH) :]
        costs, thresholds = c[first * (len(c) > BATCH) :], l1[first * (len(l1) > BATCH) :]
        least[count - 1] = most[count - 1] = 0.0  # past the last point
        for i in range(edges):
            cost, step = costs[i], t[i + 1] - t[i]
            top, bottom = rise * cost if cost > 0 else 0.0, -fall * cost if cost > 0 else 0.0
            least[i], most[i] = top if step > 0 else bottom, bottom if step < 0 else top
        for i in range(count):
            value, observed, weight, threshold = t[i], data[i], weights[i], thresholds[i]
            slack = 4 * EPS * (weight * (abs(value) + abs(observed)) + threshold)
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


@kernel
def _is_tie(step: float, dual: float, size: float) -> bool:
    """Whether a step is mere rounding, or goes against the dual."""
    return (step * dual < 0) | (abs(step) <= 2 * EPS * size)


@kernel
def _emit(fitted: Array, start: int, stop: int, level: float, dual: float, size: float) -> None:
    """Write a segment."""
    if start > 0 and _is_tie(level - fitted[uintp(start - 1)], dual, abs(level) + size):
        level = fitted[uintp(start - 1)]
    if start + 8 <= len(fitted):  # later segments overwrite the excess, and a short one needs no loop
        for i in range(8):
            fitted[uintp(start + i)] = level
        start += 8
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
    start, dual, work, usual = 0, 0.0, 0, 1.0
    while start < n and work <= 8 * start + 3 * n:
        while usual < 1.0 and 0 < start < n - 2:  # most segments are one point, which the next point shows
            cost, beyond = c[uintp(start * c_step)], c[uintp((start + 1) * c_step)]
            here, after = y[uintp(start)], y[uintp(start + 1)]
            rises = after > here
            bound, back = rises * rise - (not rises) * fall, rises * fall - (not rises) * rise
            level = here + (bound * cost - dual) / w[uintp(start * w_step)]
            ahead = after - (bound * cost + back * beyond) / w[uintp((start + 1) * w_step)]
            step = level - fitted[uintp(start - 1)]
            if ((ahead - level) * (after - here) <= 0) | _is_tie(step, dual, abs(level) + abs(here)):
                break
            fitted[uintp(start)], start, dual, usual = level, start + 1, bound * cost, usual - 0.01 * usual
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
        rises = low > highest
        end, level = low_end + rises * (high_end - low_end), _clip(low, lowest, highest)
        bound = rises * rise - (not rises) * fall
        if k == n - 1 and lowest <= low <= highest:
            end = k
        _emit(fitted, start, end + 1, anchor + level, dual, abs(anchor))
        usual += 0.01 * (3 * min(end - start, 3) - usual)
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
    size = 3 * (n + 1)  # a block takes three places, and the lower wall's come after the upper's
    hulls, first, stop = np.empty(2 * size), np.array([0, size]), np.array([0, size])
    anchor, above, below = y[start], dual, -dual
    for k in range(start, n):
        weight = w[uintp(k * w_step)]
        cost = c[uintp(k * c_step)] if k < n - 1 else 0.0
        value = weight * (y[uintp(k)] - anchor)
        for wall in range(2):
            total = value + (rise * cost - above) if wall == 0 else (fall * cost - below) - value
            mass, bottom, top = weight, first[wall], stop[wall]
            while top > bottom and hulls[uintp(top - 3)] * mass >= total * hulls[uintp(top - 2)]:
                total, mass, top = total + hulls[uintp(top - 3)], mass + hulls[uintp(top - 2)], top - 3
            if bottom - wall * size > top - bottom + BATCH:  # move back, to stay in the cache
                for i in range(top - bottom):
                    hulls[uintp(wall * size + i)] = hulls[uintp(bottom + i)]
                first[wall], top = wall * size, wall * size + top - bottom
            hulls[uintp(top)], hulls[uintp(top + 1)], hulls[uintp(top + 2)] = total, mass, k
            stop[wall] = top + 3
        above, below = rise * cost, fall * cost
        while hulls[uintp(first[0] + 2)] != hulls[uintp(first[1] + 2)]:
            wall = int(hulls[uintp(first[1] + 2)] < hulls[uintp(first[0] + 2)])
            short, long = first[wall], first[1 - wall]
            total, mass, end = hulls[uintp(short)], hulls[uintp(short + 1)], int(hulls[uintp(short + 2)])
            if cost > 0 and total * hulls[uintp(long + 1)] + hulls[uintp(long)] * mass >= 0:
                break
            _emit(fitted, start, end + 1, anchor + (1 - 2 * wall) * total / mass, dual, abs(anchor))
            start, dual = end + 1, (-fall if wall else rise) * c[uintp(end * c_step)]
            hulls[uintp(long)] += total
            hulls[uintp(long + 1)] -= mass
            first[wall] += 3
    # The walls meet at the end, so what is left of either hull is the string.
    for top in range(first[0], stop[0], 3):
        _emit(fitted, start, int(hulls[top + 2]) + 1, anchor + hulls[top] / hulls[top + 1], dual, abs(anchor))
        start, dual = int(hulls[top + 2]) + 1, 0.0


@kernel
def _pool(
    y: Array, w: Array, stops: Array, sign: float, fitted: Array, sums: Array, masses: Array, ends: Array
) -> None:
    """Pool adjacent violators on a stack of blocks. Each batch is first thinned without branches."""
    w_step, start = int(len(w) > 1), 0
    for stop in stops:
        anchor, top = y[start], 0
        for first in range(start, stop, BATCH):
            count = min(BATCH, stop - first)
            for k in range(count):
                weight, slot = w[uintp((first + k) * w_step)], uintp(top + k)
                sums[slot], masses[slot] = weight * sign * (y[uintp(first + k)] - anchor), weight
                ends[slot] = first + k + 1
            before = 2 * count
            while 1 < count < 0.8 * before:
                before, count = count, _pool_descents(sums, masses, ends, top, top + count) - top
            for k in range(uintp(top), uintp(top + count)):
                total, mass = sums[k], masses[k]
                while top and sums[uintp(top - 1)] * mass >= total * masses[uintp(top - 1)]:
                    top -= 1
                    total, mass = total + sums[uintp(top)], mass + masses[uintp(top)]
                sums[uintp(top)], masses[uintp(top)], ends[uintp(top)] = total, mass, ends[k]
                top += 1
        for block in range(top):
            alone = ends[block] - start == 1
            level = y[start] if alone else anchor + sign * sums[block] / masses[block]
            _emit(fitted, start, ends[block], level, sign if block else 0.0, 0.0)
            start = ends[block]


@kernel
def _pool_descents(sums: Array, masses: Array, ends: Array, first: int, stop: int) -> int:
    """Pool each run of blocks whose means fall, in place. Returns the new `stop`."""
    total = last_sum = sums[first]
    mass = last_mass = masses[first]
    out = uintp(first)
    for k in range(uintp(first + 1), uintp(stop)):
        own_sum, own_mass = sums[k], masses[k]
        falls = own_sum * last_mass <= last_sum * own_mass
        sums[out], masses[out], ends[out] = total, mass, ends[k - uintp(1)]
        out += uintp(not falls)
        total, mass = total * falls + own_sum, mass * falls + own_mass
        last_sum, last_mass = own_sum, own_mass
    sums[out], masses[out], ends[out] = total, mass, ends[stop - 1]
    return int(np.intp(out)) + 1
