"""Eight rows of a batch into the lanes and the units of a descent, and back."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import part
from riata._numerics.jit.vec8 import LANES, Eight, largest, spread, sqrt, table, where
from riata.solvers.smooth.groups.layout import (
    ActiveBlocks,
    ModelBatch,
    ScaledHessian,
    ScaledPenalty,
    SweepState,
)
from riata.solvers.smooth.groups.products import gather, scatter

NEGLIGIBLE = 0.3  # of the tolerance: a group that moves no gradient by more is zero, as at lam_max
CANCELLATION = 0.2  # of the length of a step: the usual size of the partial sums in its product with H


@part
def load(
    hessian: ScaledHessian,
    kkt_scale: Array,
    state: SweepState,
    active: ActiveBlocks,
    batch: ModelBatch,
    rows: Array,
) -> Eight:
    """Start from the batch's coefficients, with no block active.

    Returns the size of the products that carried the gradient there from the anchor.
    """
    K = hessian.outputs
    count = len(active.columns)
    residual = table(state.residual)
    products = table(state.products)
    step = table(state.step)
    squares = spread(0.0)
    for j in range(count):
        active.columns[j] = j
        for i in range(j * K, j * K + K):
            for lane in range(LANES):
                row = rows[lane]
                state.coef[i, lane] = batch.coefs[row, i] * batch.coef_scale[i]
                state.step[i, lane] = (batch.coefs[row, i] - batch.anchor[row, i]) * batch.coef_scale[i]
                state.negative_gradient[i, lane] = -batch.gradient[row, i] * batch.gradient_scale[i]
            squares += (step[i] / kkt_scale[j]) * (step[i] / kkt_scale[j])
    for g in range(len(active.is_active)):
        active.is_active[g] = 0
    active.begin[0] = 0
    for i in range(len(state.dual_error)):
        table(state.dual_error)[i] = 0.0
    for i in range(len(state.residual)):
        residual[i] = 0.0

    largest_change = spread(0.0)
    if largest(squares != 0):
        scatter(hessian, residual, active.columns, 0, count, step)
        gather(hessian, residual, active.columns, 0, count, products)
        for j in range(count):
            for i in range(j * K, j * K + K):
                table(state.negative_gradient)[i] += products[i]
                largest_change = max(abs(products[i]) * kkt_scale[j], largest_change)
        for i in range(len(state.residual)):
            residual[i] = 0.0
    return max(CANCELLATION * sqrt(squares / K), largest_change)


@part
def unload(
    penalty: ScaledPenalty,
    kkt_scale: Array,
    coefs: Array,
    is_active: Array,
    K: int,
    tol: Eight,
    batch: ModelBatch,
    rows: Array,
) -> Eight:
    """Write the active blocks of the table `coefs` back to the batch. Returns whether they are finite."""
    coef = table(coefs)
    total = spread(0.0)
    for g in range(len(penalty.starts) - 1):
        if not is_active[g]:
            continue
        first = penalty.starts[g]
        last = penalty.starts[g + 1]
        effect = spread(0.0)
        for j in range(first, last):
            for i in range(j * K, j * K + K):
                effect += abs(coef[i]) / kkt_scale[j]
        total += effect
        negligible = (effect < NEGLIGIBLE * tol) * (penalty.weights[0, g] + penalty.weights[1, g])
        for i in range(first * K, last * K):
            coef[i] = where(negligible, 0, coef[i] / batch.coef_scale[i])
            for lane in range(LANES):
                batch.coefs[rows[lane], i] = coefs[i, lane]
    return total < np.inf
