"""Block coordinate descent at eight lams at once.

Only the blocks that are *awake* are swept: those that are non-zero at some lam, or near their threshold.
Small blocks share their products with H, as a *panel*; its own entries of H pass each step on to the rest.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import inlined, leaf_kernel, part
from riata.compiled.eights import LANES, Eight, largest, spread, sqrt, table, where
from riata.fast.groups.anderson import extrapolate, record
from riata.fast.groups.deflation import CLOSE, OPEN, REVIEW, balance
from riata.fast.groups.layout import DEPTH, SPARSE, WIDEST_PANEL, Metric, Penalty, Quadratic, Room
from riata.fast.groups.products import TILE, entry, gather, scatter
from riata.fast.groups.steps import level, sensed, shrunk, step_block

SOLVED, COARSE, SLOW = range(3)  # how a descent ends
LAM, TOL, ENDING = range(3)  # the rows of its books
BLOCK, BEGIN, PANEL_END, IS_AWAKE, IDLE = range(5)  # the rows of `Room.awake`
NEAR = 0.98  # a zero block whose gradient is this near its threshold is woken
SURE = 30  # sweeps: after more, the last step says too little of the residual
DUST = 0.3  # of the tolerance: a group that moves no gradient by more is zero, as at lam_max


@leaf_kernel
def descend(
    q: Quadratic,
    penalty: Penalty,
    metric: Metric,
    room: Room,
    stiffness: Array,
    books: Array,
    rows: Array,
    anchor: Array,
    gradient: Array,
    coefs: Array,
    units: Array,
    most: int,
) -> int:
    """Move those rows of `coefs` by at most `most` sweeps, until no residual exceeds its lane's tolerance.

    `units` has a row of multipliers for coefficients, and one for gradients. Returns the number of sweeps.
    """
    K, lams, tol = q.outputs, table(books)[LAM], table(books)[TOL]
    floor = q.resolved * _load(q, metric, room, rows, anchor, gradient, coefs, units)
    for g in range(len(stiffness)):
        stiffness[g] = max(0.8 * stiffness[g], 1.0)
    room.awake[BEGIN, 0] = 0
    awake = _wake(q, penalty, metric, room, lams, np.intp(0), np.inf, np.False_)
    balance(penalty, metric, room, lams, K, stiffness, np.intp(OPEN))
    balanced = awake
    awake = _wake(q, penalty, metric, room, lams, awake, 1.0, np.False_)

    held, least = spread(np.float32(0)), spread(np.float32(np.inf))
    tested, troubled, next_look, sweep = 0 * awake, awake < 0, 1, 0
    hasty = troubled
    while True:
        noise = max(tol, floor)
        removed = _sweep(q, penalty, metric, room, stiffness, lams, noise, awake, tested, troubled, hasty)
        floor, tested = max(3 * q.resolved * removed, floor), awake
        slow = (removed > max(tol, floor)) + 1.0 * hasty
        hasty = sweep % 4 != 3 and sweep < most - 2 and largest(removed > 3 * max(tol, floor)) > 0
        if sweep == most - 1:
            slow += _wake(q, penalty, metric, room, lams, awake, 1.0, np.True_) - awake
            break
        if not largest(slow) or sweep == next_look:
            awake = _wake(q, penalty, metric, room, lams, awake, NEAR if largest(slow) else 1.0, np.True_)
            next_look = 2 * sweep + 2 if awake > tested else most
            if awake == tested and not largest(slow):
                break
        length = record(room, K, room.awake[BEGIN, awake], sweep % DEPTH)
        fine = length <= 4 * least
        held, least = where(fine, held + 1, 1), where(fine, min(least, length), length)
        troubled = largest((1 - fine) * slow) > 0 or sweep % 8 == 7
        extrapolate(room, q.kind != SPARSE, K, room.awake[BEGIN, awake], sweep, held)
        if (
            tested > 1.2 * balanced or troubled
        ):  # so many blocks have woken that the factors may be far stronger
            balance(penalty, metric, room, lams, K, stiffness, np.intp(REVIEW))
            balanced = tested
        sweep += 1

    balance(penalty, metric, room, lams, K, stiffness, np.intp(CLOSE))
    finite = _unload(penalty, metric, room, K, tol, rows, coefs, units)
    table(books)[ENDING] = where(
        slow + (1 - finite), SLOW, where((floor > tol) + (sweep > SURE) * 1.0, COARSE, SOLVED)
    )
    return sweep + 1


@part
def _load(
    q: Quadratic,
    metric: Metric,
    room: Room,
    rows: Array,
    anchor: Array,
    gradient: Array,
    coefs: Array,
    units: Array,
) -> Eight:
    """Start from `coefs`, with every block asleep. Returns how far the gradient moves from the anchor's."""
    K, count, moved = q.outputs, len(room.columns), spread(0.0)
    state, seen, pull = table(room.state), table(room.seen), table(room.pull)
    for i in range(count * K):
        for lane in range(LANES):
            row = rows[lane]
            room.coef[i, lane], room.pull[i, lane] = (
                coefs[row, i] * units[0, i],
                -gradient[row, i] * units[1, i],
            )
            room.step[i, lane] = (coefs[row, i] - anchor[row, i]) * units[0, i]
        moved = max(abs(table(room.step)[i]), moved)
    for j in range(count):
        room.columns[j] = j
    for g in range(room.awake.shape[1]):
        room.awake[IS_AWAKE, g] = 0
    for i in range(len(room.lag)):
        table(room.lag)[i] = 0.0
    for i in range(len(room.state)):
        state[i] = 0.0
    if largest(moved):
        moved, squares = spread(0.0), spread(0.0)
        scatter(q, state, room.columns, np.intp(0), count, table(room.step))
        gather(q, state, room.columns, np.intp(0), count, seen)
        for j in range(count):
            for i in range(j * K, j * K + K):
                pull[i] += seen[i]
                moved = max(abs(seen[i]) * metric.strictness[j], moved)
                squares += table(room.step)[i] * table(room.step)[i] / metric.strictness[j] ** 2
        moved = max(0.2 * sqrt(squares / K), moved)
        for i in range(len(room.state)):
            state[i] = 0.0
    return moved


@part
def _unload(
    penalty: Penalty, metric: Metric, room: Room, K: int, tol: Eight, rows: Array, coefs: Array, units: Array
) -> Eight:
    """Write the blocks that are awake back to `coefs`. Returns whether they are finite."""
    coef, total = table(room.coef), spread(0.0)
    for g in range(len(metric.places)):
        if room.awake[IS_AWAKE, g]:
            first, last, effect = penalty.starts[g], penalty.starts[g + 1], spread(0.0)
            for j in range(first, last):
                for i in range(j * K, j * K + K):
                    effect += abs(coef[i]) / metric.strictness[j]
            total += effect
            dust = (effect < DUST * tol) * (penalty.weights[0, g] + penalty.weights[1, g])
            for i in range(first * K, last * K):
                coef[i] = where(dust, 0, coef[i] / units[0, i])
                for lane in range(LANES - 1, -1, -1):
                    coefs[rows[lane], i] = room.coef[i, lane]
    return total < np.inf


@part
def _wake(
    q: Quadratic,
    penalty: Penalty,
    metric: Metric,
    room: Room,
    lams: Eight,
    awake: int,
    near: float,
    moved: np.bool_,
) -> int:
    """Wake the blocks whose gradient exceeds `near` times their threshold; if that is inf, the non-zero.

    Returns how many are then awake. The state is read only if it has `moved`.
    """
    K, starts, lists, columns = q.outputs, penalty.starts, room.awake, room.columns
    before, first = awake, lists[BEGIN, awake]
    last = first
    for g in range(len(starts) - 1):
        for j in range(starts[g], 0 if lists[IS_AWAKE, g] else starts[g + 1]):
            columns[last], last = j, last + 1
    if moved:
        gather(q, table(room.state), columns, first, last, table(room.seen))
    for i in range(first * K, 0 if moved else last * K):
        table(room.seen)[i] = 0.0
    at = first
    for g in range(len(starts) - 1):
        if lists[IS_AWAKE, g]:
            continue
        squares, weight = spread(0.0), level(penalty.weights, g, lams)
        for j in range(starts[g], starts[g + 1]):
            for k in range(K):
                i = j * K + k
                if near == np.inf:
                    squares += table(room.coef)[i] != 0
                    continue
                excess = table(room.pull)[i] + sensed(metric, room, np.uintp(j), k, at * K + k)
                excess = (
                    shrunk(excess, near * level(penalty.l1, np.uintp(i), lams)) if penalty.mixed else excess
                )
                squares += excess * excess
            at += 1
        if largest(squares if near == np.inf else sqrt(squares) > near * weight) or not largest(weight):
            begin = lists[BEGIN, awake]
            for j in range(starts[g], starts[g + 1]):
                columns[begin + j - starts[g]] = j
            lists[BLOCK, awake], lists[IDLE, awake], lists[IS_AWAKE, g] = g, 0, 1
            awake += 1
            lists[BEGIN, awake] = begin + starts[g + 1] - starts[g]

    for i in range(first * K, lists[BEGIN, awake] * K):  # so far they have stood still
        table(room.strides)[i] = table(room.net)[i] = 0.0
        for slot in range(DEPTH if moved else 0):
            table(room.past[slot])[len(room.state) + len(room.lag) + i] = 0.0
            table(room.past_steps[slot])[len(room.lag) + i] = 0.0
    _form_panels(q, room, before, awake)
    return awake


@part
def _form_panels(q: Quadratic, room: Room, n: int, awake: int) -> None:
    """Join the blocks from the n-th on into panels that fill whole tiles, or nearly."""
    begins, columns = room.awake[BEGIN], room.columns
    while n < awake:
        end = n + 1
        while q.kind != SPARSE and end < awake and begins[end + 1] - begins[n] <= WIDEST_PANEL:
            if 8 * ((begins[n] - begins[end]) % TILE) <= begins[end] - begins[n]:
                break
            end += 1
        for block in range(n, end):
            room.awake[PANEL_END, block] = end
            for c in range(begins[block], begins[block + 1]):
                for other in range(begins[block + 1], begins[end]):
                    room.cross[c, other - c] = entry(q, columns[c], columns[other])
        n = end


@part
def _sweep(
    q: Quadratic,
    penalty: Penalty,
    metric: Metric,
    room: Room,
    stiffness: Array,
    lams: Eight,
    noise: Eight,
    awake: int,
    tested: int,
    troubled: bool,
    hasty: bool,
) -> Eight:
    """Step on each block that is awake. Returns the largest residual removed.

    A block is *tested* if the sweeps are `troubled`, and in its first sweep if it is doubtful: if a step
    above `noise` meets far more curvature than it assumed, the block is made stiffer and steps again.
    """
    K, blocks, begins, columns = q.outputs, room.awake[BLOCK], room.awake[BEGIN], room.columns
    state, seen, step = table(room.state), table(room.seen), table(room.step)
    removed, n, idle = spread(0.0), 0, room.awake[IDLE]
    while n < awake:
        end, testing = room.awake[PANEL_END, n], False
        if hasty and idle[n] > 1:
            n += 1
            continue
        while hasty and idle[end - 1] > 1:
            end -= 1
        for block in range(end - 1, n - 1, -1):  # a block that is tested goes alone
            coupled = (begins[block + 1] - begins[block]) * (K if q.kind == SPARSE else 1)
            if coupled > 1 and (troubled or (block >= tested and metric.doubtful[blocks[block]])):
                end, testing = max(block, n + 1), block == n
        gather(q, state, columns, begins[n], begins[end], seen)
        own = spread(np.float32(0))
        for block in range(n, end):
            g = blocks[block]
            if testing:
                _note_gradient(metric, room, K, begins[n], begins[end])
            own = step_block(penalty, metric, room, lams, K, g, begins[block], stiffness[g])
            removed, idle[block] = max(own, removed), 0 if largest(own != 0) else idle[block] + 1
            for other in range(begins[block + 1], begins[end]):
                for k in range(K):
                    total = seen[other * K + k]
                    for c in range(begins[block], begins[block + 1]):
                        total -= room.cross[np.uintp(c), np.uintp(other - c)] * step[c * K + k]
                    seen[other * K + k] = total
        scatter(q, state, columns, begins[n], begins[end], step)
        if testing and largest(own > noise):
            gather(q, state, columns, begins[n], begins[end], seen)
            ratio = largest(where(own > noise, _curvature_met(metric, room, K, begins[n], begins[end]), 0))
            g, most = blocks[n], (begins[end] - begins[n]) * K
            if ratio > 1.5 and stiffness[g] < most:
                stiffness[g] = min(stiffness[g] * ratio, most)
                continue
        n = end
    return removed


@inlined
def _note_gradient(metric: Metric, room: Room, K: int, first: int, last: int) -> None:
    for c in range(first, last):
        for k in range(K):
            table(room.give)[c * K + k] = sensed(metric, room, room.columns[c], k, c * K + k)


@inlined
def _curvature_met(metric: Metric, room: Room, K: int, first: int, last: int) -> Eight:
    """The curvature along a block's step since its gradient was noted, over that which it assumed."""
    met, assumed = spread(0.0), spread(0.0)
    for c in range(first, last):
        for i in range(c * K, c * K + K):
            met += table(room.step)[i] * (
                table(room.give)[i] - sensed(metric, room, room.columns[c], i - c * K, i)
            )
            assumed += table(room.strides)[i] * table(room.strides)[i]
    return met / assumed
