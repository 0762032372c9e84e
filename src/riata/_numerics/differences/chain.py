"""The fused signal on a chain, in linear time.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_i c_i (rise * max(d_i, 0) + fall * max(-d_i, 0)),  d = diff(t)

The dual is u = cumsum(w (t - y)). It stays within [-fall c, rise c], and touches the upper bound where t
rises and the lower where t falls. So cumsum(w t) is the taut string through a tube around cumsum(w y).
rise = fall is the fused lasso, rise = 0 is nearly isotonic, and fall = inf as well is isotonic.

A direct scan (after Condat, 2013) is quickest on noisy signals, but quadratic on smooth ones. There the
taut-string algorithm (Davies and Kovac, 2001) takes over. Both are exact, so neither has a tolerance.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.differences.isotonic import fit_isotonic
from riata._numerics.differences.segments import BATCH, is_tie, write_segment
from riata._numerics.jit import kernel
from riata._numerics.threads import in_pieces, own_threads

MIN_THREADED = 100_000  # points, from which threads pay
OVERLAP = 12  # a thread runs on into the next part by this fraction of its own, to find a common step
MAX_REREADS = 8  # for each point fitted; beyond that the taut-string algorithm is quicker than the scan
FREE_PASSES = 3  # over the signal, which the scan may spend besides
SMOOTHING = 0.01  # the weight of the latest segment in the running mean of their lengths
UPPER, LOWER = 0, 1  # the walls of the tube


class ChainSignal(NamedTuple):
    """The data of the problem above."""

    y: Array
    w: Array  # or one weight for all points
    c: Array  # or one cost for all edges
    rise: float
    fall: float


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
    chain = ChainSignal(packed(y), packed(weights), packed(costs), float(rise), float(fall))
    fitted = np.empty(len(y))
    if len(y) < MIN_THREADED or not _solve_in_parts(chain, fitted):
        _solve(chain, fitted)
    return fitted


def _solve(chain: ChainSignal, fitted: Array) -> None:
    if max(chain.rise, chain.fall) == np.inf:  # a cost of zero ends an independent run
        stops = np.append(np.flatnonzero(chain.c == 0) + 1, len(fitted))
        fit_isotonic(chain.y, chain.w, stops, -1.0 if chain.rise else 1.0, fitted)
        return
    start, dual = _scan(chain, fitted)
    if start < len(fitted):
        _taut_string(chain, fitted, start, dual)


def _solve_in_parts(chain: ChainSignal, fitted: Array) -> bool:
    """Solve overlapping parts side by side, and splice them. False if some two have no step in common.

    Where two fits step the same way their duals agree, so one may be followed by the other.
    """
    n = len(fitted)

    def solve(piece: slice) -> tuple[int, Array]:
        start = piece.start
        stop = min(piece.stop + (piece.stop - start) // OVERLAP, n)
        w = chain.w[start:stop] if len(chain.w) > 1 else chain.w
        c = chain.c[start : stop - 1] if len(chain.c) > 1 else chain.c
        part = np.empty(stop - start) if start else fitted[:stop]
        _solve(chain._replace(y=chain.y[start:stop], w=w, c=c), part)
        return start, part

    with own_threads():
        (_, first), *rest = in_pieces(solve, n, 100 * n)
    done = len(first)
    for start, part in rest:
        splice = _common_step(fitted[start:done], part)
        if not splice:
            return False
        done = start + len(part)
        fitted[start + splice : done] = part[splice:]
    return True


@kernel
def _common_step(before: Array, after: Array) -> int:
    """The first point that both fits, and the one followed by the other, step to in the same way; or 0."""
    for i in range(1, len(before)):
        sign = np.sign(after[i] - before[i - 1])
        if sign and sign == np.sign(before[i] - before[i - 1]) == np.sign(after[i] - after[i - 1]):
            return i
    return 0


@kernel
def _scan(chain: ChainSignal, fitted: Array) -> tuple[int, float]:
    """Extend each segment while some level keeps its dual in bounds. Returns where it stopped, and u there.

    Choices that depend on the data are products with a boolean, because a branch would be mispredicted.
    """
    y, w, c, rise, fall = chain
    n = len(y)
    w_stride, c_stride = int(len(w) > 1), int(len(c) > 1)
    start = 0  # of the segment
    dual = 0.0  # on the edge before it
    direction = 0.0  # of the step on that edge
    reads = 0
    mean_length = 1.0  # a running mean of recent lengths, below 1 if most segments are single points
    while start < n and reads <= MAX_REREADS * start + FREE_PASSES * n:
        # A point is a segment by itself if the next one lies beyond it whatever the dual after that.
        while mean_length < 1.0 and 0 < start < n - 2:
            cost, next_cost = c[unsigned(start * c_stride)], c[unsigned((start + 1) * c_stride)]
            here, after = y[unsigned(start)], y[unsigned(start + 1)]
            rises = after > here
            bound = rises * rise - (not rises) * fall
            opposite = rises * fall - (not rises) * rise
            level = here + (bound * cost - dual) / w[unsigned(start * w_stride)]
            next_level = after - (bound * cost + opposite * next_cost) / w[unsigned((start + 1) * w_stride)]
            step = level - fitted[unsigned(start - 1)]
            may_fuse = (next_level - level) * (after - here) <= 0
            if may_fuse | is_tie(step, direction, abs(level) + abs(here)):
                break
            fitted[unsigned(start)] = level
            start += 1
            dual = bound * cost
            direction = (2 * rises - 1) * cost
            mean_length -= SMOOTHING * mean_length

        # The levels in [lowest, highest] suit every point so far. Those limits were set at the two ends.
        anchor = y[start]  # sums are taken about it, so that a large mean costs no digits
        total = -dual
        total_weight = 0.0
        lowest, highest = -np.inf, np.inf
        low_end = high_end = k = start
        while True:
            weight = w[unsigned(k * w_stride)]
            total += weight * (y[unsigned(k)] - anchor)
            total_weight += weight
            cost = c[unsigned(k * c_stride)] if k < n - 1 else 0.0
            inverse = 1.0 / total_weight
            low = (total - fall * cost) * inverse
            high = (total + rise * cost) * inverse
            if (low > highest) | (high < lowest) | (k == n - 1):
                break
            low_end = k if low >= lowest else low_end
            high_end = k if high <= highest else high_end
            lowest = low if low > lowest else lowest
            highest = high if high < highest else highest
            k += 1
        reads += k - start

        rises = low > highest
        end = low_end + rises * (high_end - low_end)
        if k == n - 1 and lowest <= low <= highest:
            end = k
        level = anchor + min(max(low, lowest), highest)
        write_segment(fitted, start, end + 1, level, direction, abs(anchor))
        mean_length += SMOOTHING * (3 * min(end - start, 3) - mean_length)
        cost = c[min(end, len(c) - 1)]
        start = end + 1
        dual = (rises * rise - (not rises) * fall) * cost
        direction = (2 * rises - 1) * cost
    return start, dual


@kernel
def _taut_string(chain: ChainSignal, fitted: Array, start: int, dual: float) -> None:
    """Fit the points from `start` on in linear time, keeping the convex hull of each wall of the tube.

    A hull is a queue of blocks of increasing mean; the lower wall's sums are negated.
    When the first blocks of the two hulls cross, the shorter is a segment of the answer.
    """
    y, w, c, rise, fall = chain
    n = len(y)
    w_stride, c_stride = int(len(w) > 1), int(len(c) > 1)
    size = n + 1  # a wall's blocks are heads[wall]:tails[wall], and lie from wall * size on
    sums, weights, ends = np.empty(2 * size), np.empty(2 * size), np.empty(2 * size, np.intp)
    heads, tails = np.array([0, size]), np.array([0, size])
    anchor = y[start]
    above, below = dual, -dual  # the distances to the two walls, at the point before
    direction = dual
    for k in range(start, n):
        own_weight = w[unsigned(k * w_stride)]
        cost = c[unsigned(k * c_stride)] if k < n - 1 else 0.0
        value = own_weight * (y[unsigned(k)] - anchor)
        for wall in range(2):
            total = value + (rise * cost - above) if wall == UPPER else (fall * cost - below) - value
            weight = own_weight
            head, tail = heads[wall], tails[wall]
            while tail > head and sums[unsigned(tail - 1)] * weight >= total * weights[unsigned(tail - 1)]:
                tail -= 1
                total += sums[unsigned(tail)]
                weight += weights[unsigned(tail)]
            base = wall * size
            if head - base > tail - head + BATCH // 4:  # move the queue back, to stay in the cache
                for i in range(tail - head):
                    new, old = unsigned(base + i), unsigned(head + i)
                    sums[new], weights[new], ends[new] = sums[old], weights[old], ends[old]
                heads[wall] = base
                tail += base - head
            sums[unsigned(tail)], weights[unsigned(tail)], ends[unsigned(tail)] = total, weight, k
            tails[wall] = tail + 1
        above, below = rise * cost, fall * cost

        while ends[unsigned(heads[UPPER])] != ends[unsigned(heads[LOWER])]:
            wall = int(ends[unsigned(heads[LOWER])] < ends[unsigned(heads[UPPER])])
            short, long = unsigned(heads[wall]), unsigned(heads[1 - wall])
            total, weight, end = sums[short], weights[short], ends[short]
            if cost > 0 and total * weights[long] + sums[long] * weight >= 0:
                break
            sign = 1 - 2 * wall
            write_segment(fitted, start, end + 1, anchor + sign * total / weight, direction, abs(anchor))
            start = end + 1
            direction = sign * c[unsigned(end * c_stride)]
            sums[long] += total
            weights[long] -= weight
            heads[wall] += 1

    # The walls meet at the end, so what is left of either hull is the string.
    for block in range(heads[UPPER], tails[UPPER]):
        level = anchor + sums[block] / weights[block]
        write_segment(fitted, start, ends[block] + 1, level, direction, abs(anchor))
        start = ends[block] + 1
        direction = 0.0
