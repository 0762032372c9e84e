"""Eight rows of a batch into the lanes and the units of a descent, and back."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import part
from riata._numerics.jit.vec8 import LANES, Eight, largest, spread, sqrt, table, where
from riata.solvers.smooth.groups.layout import BEGIN, IS_AWAKE, Batch, Metric, Penalty, Quadratic, Room
from riata.solvers.smooth.groups.products import gather, scatter

DUST = 0.3  # of the tolerance: a group that moves no gradient by more is zero, as at lam_max


@part
def load(q: Quadratic, metric: Metric, room: Room, batch: Batch, rows: Array) -> Eight:
    """Start from the batch's coefficients, with every block asleep.

    Returns the size of the products that carried the gradient there from the anchor.
    """
    K, count, moved, squares = q.outputs, len(room.columns), spread(0.0), spread(0.0)
    state, seen, pull, step = table(room.state), table(room.seen), table(room.pull), table(room.step)
    for j in range(count):
        room.columns[j] = j
        for i in range(j * K, j * K + K):
            for lane in range(LANES):
                row, unit = rows[lane], batch.units[0, i]
                room.coef[i, lane] = batch.coefs[row, i] * unit
                room.step[i, lane] = (batch.coefs[row, i] - batch.anchor[row, i]) * unit
                room.pull[i, lane] = -batch.gradient[row, i] * batch.units[1, i]
            squares += (step[i] / metric.strictness[j]) * (step[i] / metric.strictness[j])
    for g in range(room.awake.shape[1]):
        room.awake[IS_AWAKE, g] = room.awake[BEGIN, g] = 0
    for i in range(len(room.lag)):
        table(room.lag)[i] = 0.0
    for i in range(len(room.state)):
        state[i] = 0.0
    if largest(squares != 0):
        scatter(q, state, room.columns, np.intp(0), count, step)
        gather(q, state, room.columns, np.intp(0), count, seen)
        for j in range(count):
            for i in range(j * K, j * K + K):
                pull[i] += seen[i]
                moved = max(abs(seen[i]) * metric.strictness[j], moved)
        for i in range(len(room.state)):
            state[i] = 0.0
    return max(0.2 * sqrt(squares / K), moved)


@part
def unload(
    penalty: Penalty, metric: Metric, room: Room, K: int, tol: Eight, batch: Batch, rows: Array
) -> Eight:
    """Write the blocks that are awake back to the batch. Returns whether they are finite."""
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
                coef[i] = where(dust, 0, coef[i] / batch.units[0, i])
                for lane in range(LANES):
                    batch.coefs[rows[lane], i] = room.coef[i, lane]
    return total < np.inf
