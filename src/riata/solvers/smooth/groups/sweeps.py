"""Block coordinate descent at eight lams at once, deflated and with Anderson acceleration."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, leaf_kernel, part
from riata._numerics.jit.vec8 import Eight, largest, spread, table, where
from riata.solvers.smooth.groups.activation import NON_ZERO, wake
from riata.solvers.smooth.groups.anderson import extrapolate, record
from riata.solvers.smooth.groups.deflation import CLOSE, OPEN, REVIEW, balance
from riata.solvers.smooth.groups.layout import (
    BEGIN,
    BLOCK,
    DEPTH,
    IDLE,
    PANEL_END,
    SPARSE,
    Batch,
    Metric,
    Penalty,
    Quadratic,
    Room,
)
from riata.solvers.smooth.groups.loading import load, unload
from riata.solvers.smooth.groups.products import gather, scatter
from riata.solvers.smooth.groups.steps import sensed, step_block

SOLVED, COARSE, SLOW = range(3)  # how a descent ends: COARSE if it needs a check by a finer product
LAM, TOL, ENDING = range(3)  # the rows of its books
NEAR = 0.98  # a zero block whose gradient is this near its threshold is woken
SURGE = 2  # when the blocks multiply by this, factors that were left in them may make them stiff
SURE = 30  # sweeps: after more, the last step says too little of the residual


@leaf_kernel
def descend(
    q: Quadratic,
    penalty: Penalty,
    metric: Metric,
    room: Room,
    batch: Batch,
    rows: Array,
    books: Array,
    stiffness: Array,
    most: int,
) -> int:
    """Move eight rows of the batch by at most `most` sweeps, until no residual exceeds its lane's tolerance.

    Returns the number of sweeps.
    """
    K, lams, tol = q.outputs, table(books)[LAM], table(books)[TOL]
    floor = q.resolved * load(q, metric, room, batch, rows)  # the residual that rounding may leave
    balanced = wake(q, penalty, metric, room, lams, np.intp(0), NON_ZERO, np.False_)
    balance(penalty, metric, room, lams, K, stiffness, np.intp(OPEN))
    awake = wake(q, penalty, metric, room, lams, balanced, 1.0, np.False_)

    held, least, slow = spread(np.float32(0)), spread(np.float32(np.inf)), spread(1.0)
    swept, hasty, next_look, sweep = 0 * awake, most < 0, 1, 0  # literals would compile a callee twice
    troubled = awake > SURGE * balanced
    for sweep in range(most):
        removed = _sweep(
            q, penalty, metric, room, stiffness, lams, max(tol, floor), awake, swept, troubled, hasty
        )
        floor, swept = max(3 * q.resolved * removed, floor), awake
        slow = (removed > max(tol, floor)) + 1.0 * hasty
        hasty = sweep % 4 != 3 and sweep < most - 2 and largest(removed > 3 * max(tol, floor)) > 0
        ending = sweep == most - 1 or not largest(slow)
        if ending or sweep == next_look:
            awake = wake(q, penalty, metric, room, lams, awake, 1.0 if ending else NEAR, np.True_)
            slow, next_look = slow + (awake - swept), 2 * sweep + 2 if awake > swept else most
        if sweep == most - 1 or not largest(slow):
            break
        length = record(room, K, room.awake[BEGIN, awake], sweep % DEPTH)
        fine = length <= 4 * least  # or else the lane forgets its past
        held, least = where(fine, held + 1, 1), where(fine, min(least, length), length)
        troubled = largest((1 - fine) * slow) > 0 or sweep % 8 == 7
        extrapolate(room, q.kind != SPARSE, K, room.awake[BEGIN, awake], np.intp(sweep), held)
        if swept > 1.2 * balanced or troubled:  # the factors may have grown far stronger
            balance(penalty, metric, room, lams, K, stiffness, np.intp(REVIEW))
            for g in range(len(stiffness) if swept > SURGE * balanced else 0):
                stiffness[g], troubled = 1.0, True
            balanced = swept
        troubled |= awake > SURGE * balanced

    balance(penalty, metric, room, lams, K, stiffness, np.intp(CLOSE))
    finite, unsure = unload(penalty, metric, room, K, tol, batch, rows), (floor > tol) + 1.0 * (sweep > SURE)
    table(books)[ENDING] = where(slow + (1 - finite), SLOW, where(unsure, COARSE, SOLVED))
    return sweep + 1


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

    A `hasty` sweep passes over those that have stood still twice.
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
    """In `give`, which is free during a sweep."""
    for c in range(first, last):
        for k in range(K):
            table(room.give)[c * K + k] = sensed(metric, room, room.columns[c], k, c * K + k)


@inlined
def _curvature_met(metric: Metric, room: Room, K: int, first: int, last: int) -> Eight:
    """The curvature along a block's step since its gradient was noted, over that which it assumed."""
    met, assumed = spread(0.0), spread(0.0)
    for c in range(first, last):
        for i in range(c * K, c * K + K):
            fall = table(room.give)[i] - sensed(metric, room, room.columns[c], i - c * K, i)
            met += table(room.step)[i] * fall
            assumed += table(room.strides)[i] * table(room.strides)[i]
    return met / assumed
