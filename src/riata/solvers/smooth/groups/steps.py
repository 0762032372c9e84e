"""The proximal step on one block, at eight lams."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, part
from riata._numerics.jit.vec8 import Eight, Table, largest, registers, single, spread, sqrt, table
from riata.solvers.smooth.groups.layout import FACTORS, Metric, Penalty, Room

MIN_WEIGHT = 1e-60  # stands in for 0


@inlined
def level(levels: Array, i: int, lams: Eight) -> Eight:
    return levels[0, i] + levels[1, i] * lams


@inlined
def shrunk(value: Eight, threshold: Eight) -> Eight:
    """Soft thresholding, S(value, threshold)."""
    return value - min(max(value, -threshold), threshold)


@inlined
def sensed(metric: Metric, room: Room, j: int, k: int, row: int) -> Eight:
    """The change in minus the gradient of column j and output k, from that row of `seen` and from the lag."""
    total, lag = table(room.seen)[row], table(room.lag)
    for f in range(FACTORS):
        total += metric.factors[j, f] * lag[k * FACTORS + f]
    return total


@inlined
def step_block(
    penalty: Penalty, metric: Metric, room: Room, lams: Eight, K: int, g: int, at: int, stiffness: float
) -> Eight:
    """Move block g, whose columns stand from `at` on, as if its Hessian were `stiffness` times its diagonal.

    Its `strides` are the step times the root of that Hessian. Returns the longest: a bound, near enough, on
    how far the step moves any gradient.
    """
    first, count, place = penalty.starts[g], penalty.starts[g + 1] - penalty.starts[g], metric.places[g]
    coef, pull, lag, keep = table(room.coef), table(room.pull), table(room.lag), table(room.keep)
    now, new, firm = table(room.now), table(room.new), table(room.firm)
    for c in range(count):
        j, left = np.uintp(first + c), spread(np.float32(0))
        factors = registers(FACTORS, lag)
        for f in range(FACTORS):
            factors[f] = metric.factors[j, f]
            left += metric.loadings[j, f] * (1 - keep[f])
        for k in range(K):
            i, m, seen = (first + c) * K + k, c * K + k, table(room.seen)[(at + c) * K + k]
            for f in range(FACTORS):
                seen += factors[f] * lag[k * FACTORS + f]
            now[m], new[m] = coef[i], pull[i] + seen
        for m in range(c * K, c * K + (1 if metric.shared else K)):
            firm[c if metric.shared else m] = stiffness * (
                spread(metric.curvatures[np.uintp(first * K + m)]) + left
            )
    if place >= 0:
        _rotate(metric.axes, place, count, K, now, table(room.spare), np.intp(1), count)
        _rotate(metric.axes, place, count, K, new, table(room.spare), np.intp(1), count)
    runs, run = (count, K) if metric.shared else (count * K, 1)
    longest = _prox(penalty, room, lams, g, first * K, at * K, runs, run)
    if place >= 0:
        _rotate(metric.axes, place, count, K, new, table(room.spare), count, np.intp(1))

    step, net = table(room.step), table(room.net)
    for c in range(count):
        j, factors = np.uintp(first + c), registers(FACTORS, lag)
        for f in range(FACTORS):
            factors[f] = metric.factors[j, f] * keep[f]
        for k in range(K):
            i, m, row = (first + c) * K + k, c * K + k, (at + c) * K + k
            move = single(new[m] - coef[i])
            coef[i], step[row], net[row] = new[m], move, net[row] + move
            for f in range(FACTORS):
                lag[k * FACTORS + f] += factors[f] * move
    return longest * metric.reach[g]


@inlined
def _prox(
    penalty: Penalty, room: Room, lams: Eight, g: int, first: int, at: int, runs: int, run: int
) -> Eight:
    """Turn `new` from minus the gradient at `now` into the end of the step. Each run shares one `firm`.

    With e = firm + l2 and s = S(firm now - gradient, l1), a group goes to t s / (1 + t e), for some t >= 0.
    """
    now, new, firm, strides = table(room.now), table(room.new), table(room.firm), table(room.strides)
    sizes, length, longest = table(room.spare), spread(0.0), spread(np.float32(0))
    for u in range(runs):
        size, e = spread(0.0), firm[u]
        for m in range(u * run, u * run + run):
            s = new[m] + e * now[m]
            new[m] = s = shrunk(s, level(penalty.l1, np.uintp(first + m), lams)) if penalty.mixed else s
            size, length = size + s * s, length + now[m] * now[m]
        sizes[u], strides[at + u * run] = size, sqrt(single(e))
        if penalty.mixed:
            firm[u] += level(penalty.l2, np.uintp(first + u * run), lams)
    grouped, t = penalty.weights[0, g] + penalty.weights[1, g] > 0, spread(0.0)
    if grouped:
        weight = max(level(penalty.weights, g, lams), MIN_WEIGHT)
        t = _length(sizes, firm, runs, weight, sqrt(length) / weight if runs > 1 else t)
    for u in range(runs):
        e, root = firm[u], strides[at + u * run]
        share = t / (1 + t * e) if grouped else 1 / e
        for m in range(u * run, u * run + run):
            b, i = share * new[m], np.uintp(first + m)
            new[m] = b = b if grouped else min(max(b, penalty.lower[i]), penalty.upper[i])
            strides[at + m] = stride = root * single(b - now[m])
            longest = max(abs(stride), longest)
    return longest


@inlined
def _length(sizes: Table, e: Table, runs: int, weight: Eight, t: Eight) -> Eight:
    """Solve 1 / ||s / (1 + t e)|| = 1 / weight by Newton's method, from a guess; `sizes` holds the s^2.

    If the e are equal, this is a straight line.
    """
    if runs == 1:
        return max(sqrt(sizes[0]) / weight - 1, 0) / e[0]
    for _ in range(50):
        squares, slope = spread(0.0), spread(0.0)
        for u in range(runs):
            shrink = 1 / (1 + t * e[u])
            square = sizes[u] * shrink * shrink
            squares, slope = squares + square, slope + square * (shrink * e[u])
        before, t = t, max(t + (sqrt(squares) / weight - 1) * squares / slope, 0)
        if not largest(abs(t - before) * slope > 0.03 * squares):
            break
    return t


@part
def _rotate(
    axes: Array, place: int, count: int, K: int, values: Table, spare: Table, across: int, down: int
) -> None:
    """Multiply by the matrix that stands in `axes` from `place` on, with those strides."""
    for k in range(K):
        for c in range(count):
            total = spread(0.0)
            for other in range(count):
                total += axes[np.uintp(place + c * down + other * across)] * values[other * K + k]
            spare[c] = total
        for c in range(count):
            values[c * K + k] = spare[c]
