"""Anderson acceleration of the sweeps, each lane by itself.

After a sweep, move to the affine combination of the last iterates whose steps, combined alike, are shortest:
with G the inner products of the steps, its weights are G^-1 1 / (1' G^-1 1). The residual is linear in the
coefficients, so it is combined too, and no product with H is needed.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Eight, Table, registers, spread, sqrt, swapped, table, where
from riata.solvers.smooth.groups.cholesky import factorise, solve_back
from riata.solvers.smooth.groups.layout import DEPTH, FACTORS, SweepHistory, SweepState

MAX_WEIGHT = 1e4  # a larger one only magnifies the rounding of float32


@part
def extend_history(state: SweepState, history: SweepHistory, first: int, last: int) -> None:
    """The active coordinates from `first` to `last` are new, so they stood still in the earlier sweeps."""
    n_duals = len(state.dual_error)
    for slot in range(DEPTH):
        for i in range(first, last):
            table(history.iterates[slot])[len(state.residual) + n_duals + i] = 0.0
            table(history.steps[slot])[n_duals + i] = 0.0


@part
def record_step(state: SweepState, history: SweepHistory, size: int, slot: int) -> Eight:
    """End a sweep over `size` coordinates with the dual update. Remember its step; return the squared length."""
    dual_error = table(state.dual_error)
    steps = table(history.steps)
    stride = history.steps.shape[1]
    n_duals = len(state.dual_error)
    for i in range(n_duals):
        deflated = table(state.deflated)[i % FACTORS]
        steps[slot * stride + i] = dual_error[i] * sqrt(1 - deflated)
        dual_error[i] *= deflated
    for i in range(size):
        steps[slot * stride + n_duals + i] = table(state.scaled_step)[i]

    sums = registers(DEPTH, steps)
    for i in range(n_duals + size):
        for other in range(DEPTH):
            sums[other] += steps[slot * stride + i] * steps[other * stride + i]
    gram = table(history.gram)
    for other in range(DEPTH):
        gram[slot * DEPTH + other] = sums[other]
        gram[other * DEPTH + slot] = sums[other]
    return gram[slot * DEPTH + slot]


@part
def accelerate(
    state: SweepState,
    history: SweepHistory,
    system: Array,
    columns: Array,
    K: int,
    interleaved: bool,
    sweep: int,
    depth: Eight,
) -> None:
    """Move to the best combination of each lane's last `depth` iterates. `columns` are the active ones."""
    iterates = table(history.iterates)
    stride = history.iterates.shape[1]
    slot = sweep % DEPTH
    filled = min(sweep + 1, DEPTH)
    weights = registers(DEPTH, iterates)
    _find_weights(table(history.gram), system, slot, filled, depth, weights)
    odd_weights = registers(DEPTH, iterates)
    for other in range(DEPTH):
        odd_weights[other] = swapped(weights[other]) if interleaved else weights[other]

    residual = table(state.residual)
    for i in range(len(state.residual)):
        own_weights = odd_weights if i % 2 else weights
        residual[i] += _mix(iterates, stride, slot, filled, own_weights, i, residual[i])
    first = len(state.residual)
    dual_error = table(state.dual_error)
    for i in range(len(state.dual_error)):
        dual_error[i] += _mix(iterates, stride, slot, filled, weights, first + i, dual_error[i])
    first += len(state.dual_error)
    total_step = table(state.total_step)
    for c in range(len(columns)):
        for k in range(K):
            change = _mix(iterates, stride, slot, filled, weights, first + c * K + k, total_step[c * K + k])
            total_step[c * K + k] += change
            table(state.coef)[np.intp(columns[c]) * K + k] += change


@part
def _mix(iterates: Table, stride: int, slot: int, filled: int, weights: Table, i: int, value: Eight) -> Eight:
    """Remember entry i of the latest iterate, and return how the combination differs from it."""
    iterates[slot * stride + i] = value
    change = spread(np.float32(0))
    for other in range(DEPTH):
        if other < filled:
            change += weights[other] * (iterates[other * stride + i] - value)
    return change


@part
def _find_weights(gram: Table, system: Array, slot: int, filled: int, depth: Eight, weights: Table) -> None:
    """Solve G w = 1 and scale w to add up to 1. Steps older than `depth` get rows of the identity, and w = 0."""
    matrix = table(system)
    right = table(system[filled])
    for row in range(filled):
        right[row] = depth > (slot - row) % DEPTH
        for other in range(row + 1):
            used = right[row] * right[other]
            matrix[row * DEPTH + other] = where(used, gram[row * DEPTH + other], np.intp(row == other))
    factorise(matrix, system.shape[1], filled, filled + 1)
    solve_back(matrix, system.shape[1], filled, filled)
    total = spread(np.float32(0))
    for row in range(filled):
        total += right[row]
    for row in range(filled):
        weight = right[row] / total
        weights[row] = where(abs(weight) < MAX_WEIGHT, weight, 0)
