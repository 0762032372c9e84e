"""The fused signal on a chain, in linear time.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_i c_i (rise * max(d_i, 0) + fall * max(-d_i, 0)),  d = diff(t)

The dual is u = cumsum(w (t - y)). It stays within [-fall c, rise c], and touches the upper bound where t
rises and the lower where t falls. So cumsum(w t) is the taut string through a tube around cumsum(w y).
rise = fall is the fused lasso, rise = 0 is nearly isotonic, and fall = inf as well is isotonic.
"""

import numpy as np
from numba import uintp
from numpy.typing import ArrayLike

from riata._common.arrays import EPS, Array, frozen
from riata._numerics.jit import kernel, leaf_kernel
from riata._numerics.threads import in_pieces, own_threads

BATCH = 1024  # points handled at a time, in the first-level cache
LONG = 100_000  # points, from which threads pay


def packed(values: ArrayLike) -> Array:
    """A contiguous read-only vector, as the kernels take. A scalar, or a broadcast one, keeps one entry."""
    array = np.asarray(values, float)
    return frozen(np.ascontiguousarray(array[:1] if array.strides == (0,) else array))


def fuse_chain(y: Array, weights: ArrayLike, costs: ArrayLike, rise: float, fall: float) -> Array:
    """The minimiser, with exact ties. `weights` (positive) and `costs` (not negative) may be scalars.

    If `rise` or `fall` is infinite, the other must be 0.
    """
    if rise == fall == 0 or len(y) == 1:
        return y.copy()
    y, w, c, fitted = packed(y), packed(weights), packed(costs), np.empty(len(y))
    if len(y) < LONG or not _solve_in_parts(y, w, c, float(rise), float(fall), fitted):
        _solve(y, w, c, float(rise), float(fall), fitted)
    return fitted


def _solve(y: Array, w: Array, c: Array, rise: float, fall: float, fitted: Array) -> None:
    if max(rise, fall) == np.inf:  # it starts afresh where a cost is zero
        stops = np.append(np.flatnonzero(c == 0) + 1, len(y))
        stack = np.empty(len(y)), np.empty(len(y)), np.empty(len(y), np.intp)
        _pool(y, w, stops, -1.0 if rise else 1.0, fitted, *stack)
        return
    start, dual = _scan(y, w, c, rise, fall, fitted)
    if start < len(y):
        _pull_taut(y, w, c, rise, fall, fitted, start, dual)


def _solve_in_parts(y: Array, w: Array, c: Array, rise: float, fall: float, fitted: Array) -> bool:
    """Solve overlapping parts side by side, and splice them. False if some two have no step in common.

    Where two fits step the same way their duals agree, so one may be followed by the other.
    """
    n = len(y)

    def solve(piece: slice) -> tuple[int, Array]:
        stop = min(piece.stop + (piece.stop - piece.start) // 12, n)
        own = np.empty(stop - piece.start) if piece.start else fitted[:stop]
        weights = w[piece.start : stop] if len(w) > 1 else w
        _solve(
            y[piece.start : stop], weights, c[piece.start : stop - 1] if len(c) > 1 else c, rise, fall, own
        )
        return piece.start, own

    with own_threads():
        (_, first), *rest = in_pieces(solve, n, 100 * n)
    done = len(first)
    for start, own in rest:
        place = _common_step(fitted[start:done], own)
        if not place:
            return False
        done = start + len(own)
        fitted[start + place : done] = own[place:]
    return True


@kernel
def _common_step(before: Array, after: Array) -> int:
    """The first point that both fits, and the one followed by the other, step to in the same way; or 0."""
    for i in range(1, len(before)):
        way = np.sign(after[i] - before[i - 1])
        if way and way == np.sign(before[i] - before[i - 1]) == np.sign(after[i] - after[i - 1]):
            return i
    return 0


@kernel
def _is_tie(step: float, way: float, size: float) -> bool:
    """Whether a step is mere rounding, or goes against the `way` of the bound that its dual touches."""
    return (step * way < 0) | (abs(step) <= 2 * EPS * size)


@kernel
def _emit(fitted: Array, start: int, stop: int, level: float, way: float, size: float) -> None:
    """Write a segment."""
    if start > 0 and _is_tie(level - fitted[uintp(start - 1)], way, abs(level) + size):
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
    start, dual, way, work, usual = 0, 0.0, 0.0, 0, 1.0
    while start < n and work <= 8 * start + 3 * n:
        while usual < 1.0 and 0 < start < n - 2:  # most segments are one point, which the next point shows
            cost, beyond = c[uintp(start * c_step)], c[uintp((start + 1) * c_step)]
            here, after = y[uintp(start)], y[uintp(start + 1)]
            rises = after > here
            bound, back = rises * rise - (not rises) * fall, rises * fall - (not rises) * rise
            level = here + (bound * cost - dual) / w[uintp(start * w_step)]
            ahead = after - (bound * cost + back * beyond) / w[uintp((start + 1) * w_step)]
            step = level - fitted[uintp(start - 1)]
            if ((ahead - level) * (after - here) <= 0) | _is_tie(step, way, abs(level) + abs(here)):
                break
            fitted[uintp(start)], start, dual, usual = level, start + 1, bound * cost, usual - 0.01 * usual
            way = (2 * rises - 1) * cost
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
        end, level = low_end + rises * (high_end - low_end), min(max(low, lowest), highest)
        bound = rises * rise - (not rises) * fall
        if k == n - 1 and lowest <= low <= highest:
            end = k
        _emit(fitted, start, end + 1, anchor + level, way, abs(anchor))
        usual += 0.01 * (3 * min(end - start, 3) - usual)
        cost = c[min(end, len(c) - 1)]
        start, dual, way = end + 1, bound * cost, (2 * rises - 1) * cost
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
    anchor, above, below, way = y[start], dual, -dual, dual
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
            _emit(fitted, start, end + 1, anchor + (1 - 2 * wall) * total / mass, way, abs(anchor))
            start, way = end + 1, (1 - 2 * wall) * c[uintp(end * c_step)]
            hulls[uintp(long)] += total
            hulls[uintp(long + 1)] -= mass
            first[wall] += 3
    # The walls meet at the end, so what is left of either hull is the string.
    for top in range(first[0], stop[0], 3):
        _emit(fitted, start, int(hulls[top + 2]) + 1, anchor + hulls[top] / hulls[top + 1], way, abs(anchor))
        start, way = int(hulls[top + 2]) + 1, 0.0


@kernel
def _pool(
    y: Array, w: Array, stops: Array, sign: float, fitted: Array, sums: Array, masses: Array, ends: Array
) -> None:
    """Pool adjacent violators on a stack of blocks.

    A batch that lies below the mean that it would have with the last block joins it whole. Any other is first
    thinned without branches.
    """
    start = 0
    for stop in stops:
        anchor, top = y[start], 0
        for first in range(start, stop, BATCH):
            count = min(BATCH, stop - first)
            total, mass = _load(y, w, first, count, sign, anchor, sums[top:], masses[top:], ends[top:])
            level = (sums[top - 1] + total) / (masses[top - 1] + mass) if top else -np.inf
            if not _count_above(sums[top:], masses[top:], count, level):
                sums[top], masses[top], ends[top], count = total, mass, first + count, 1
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


@leaf_kernel
def _load(
    y: Array,
    w: Array,
    first: int,
    count: int,
    sign: float,
    anchor: float,
    sums: Array,
    masses: Array,
    ends: Array,
) -> tuple[float, float]:
    """Make a block of each point. Returns their sum and their mass."""
    total, mass, w_step = 0.0, 0.0, int(len(w) > 1)
    for k in range(count):
        masses[k] = w[uintp(first + k)] if w_step else w[0]
        ends[k] = first + k + 1
    for k in range(count):
        sums[k] = masses[k] * sign * (y[uintp(first + k)] - anchor)
        total, mass = total + sums[k], mass + masses[k]
    return total, mass


@leaf_kernel
def _count_above(sums: Array, masses: Array, count: int, level: float) -> int:
    above = 0
    for k in range(count):
        above += sums[k] > level * masses[k]
    return above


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
