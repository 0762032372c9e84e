"""Taking the columns' common factors out of block descent, which would creep along them.

With H = H0 + A A', the sweeps see only H0 + A diag(1 - deflated) A', and a multiplier makes up the rest, as
in the augmented Lagrangian method. The dual error is that multiplier less its true value, so the gradient
that the sweeps see is off by A dual_error. After each sweep it is multiplied by `deflated`.

With D the diagonal Hessian of the objective on the free coordinates, less A A', the factors act through the
capacitance matrix I + A' D^-1 A of Woodbury's identity.
"""

from collections.abc import Callable

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, part
from riata._numerics.jit.vec8 import Eight, single, spread, sqrt, table, where
from riata.solvers.smooth.groups.block_step import level, with_dual_error
from riata.solvers.smooth.groups.cholesky import factorise, solve_back
from riata.solvers.smooth.groups.layout import FACTORS, ScaledPenalty, StepMetric, SweepScratch, SweepState

POWER_ITERATIONS = 3
MIN_EIGENVALUE = 1e-5  # of the largest: float32 resolves no smaller one
START, MIDWAY, END = range(3)  # the stages of a descent


def leading_directions(times: Callable[[Array], Array], weights: Array) -> Array:
    """Rows V with V H V' = I, near the leading eigenvectors of diag(weights) H. `times` multiplies rows by H.

    A = H V' is then a Nystrom approximation, so H - A A' is positive semidefinite. Spare rows are zero.
    """
    found = np.zeros((FACTORS, len(weights)))
    count = min(FACTORS, len(weights) // 4)
    if count == 0:
        return found
    scrambled = np.outer(np.sqrt(np.arange(count) + 0.7), np.arange(len(weights)) ** 2)
    factors = scrambled - np.rint(scrambled)  # as good as random
    for iteration in range(1, POWER_ITERATIONS + 1):
        directions = factors * weights
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-30)
        products = times(directions).astype(float)
        values, vectors = np.linalg.eigh(products @ directions.T)
        values = np.where(values > MIN_EIGENVALUE * abs(values).max(), values, np.inf)
        whitening = (vectors / np.sqrt(values)).T
        if iteration == POWER_ITERATIONS:  # rotate, so that the factors are uncorrelated
            covariance = whitening @ (products * weights) @ products.T @ whitening.T
            whitening = np.linalg.eigh(covariance)[1].T @ whitening
        factors = whitening @ products
    found[:count] = whitening @ directions
    return found


@part
def deflate(
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    scratch: SweepScratch,
    is_active: Array,
    lams: Eight,
    K: int,
    lipschitz: Array,
    stage: int,
) -> None:
    """Set `deflated`; at the START of a descent, also the dual error that best explains the KKT residual.

    At its END, make the least change in the coefficients that takes up the remaining dual error.
    """
    dual_error = table(state.dual_error)
    deflated = table(state.deflated)
    capacitance = table(scratch.system)
    stride = scratch.system.shape[1]
    for i in range(FACTORS * stride):
        capacitance[i] = 0.0
    for g in range(len(lipschitz)):
        if is_active[g]:
            _add_block(penalty, metric, state, scratch, lams, K, g, lipschitz[g], stage == START)
    for f in range(FACTORS):
        kept = 1 / max(capacitance[f * stride + f], 1)  # which leaves it about the curvature of one column
        if stage == START:
            deflated[f] = 1 - kept
        else:  # a change upsets Anderson acceleration, so make only a large one
            deflated[f] = where(2 * kept < 1 - deflated[f], 1 - kept, deflated[f])
        capacitance[f * stride + f] += 1
    if stage == MIDWAY:
        return

    for i in range(K * FACTORS):
        capacitance[(FACTORS + i // FACTORS) * stride + i % FACTORS] = dual_error[i]
    factorise(capacitance, stride, FACTORS, FACTORS + K)
    for k in range(K):
        solve_back(capacitance, stride, FACTORS, FACTORS + k)
        for f in range(FACTORS):
            solved = capacitance[(FACTORS + k) * stride + f]
            dual_error[k * FACTORS + f] = solved if stage == END else where(deflated[f], solved, 0)
    if stage == START:
        return

    coef = table(state.coef)
    inverse_curvature = table(scratch.by_coordinate)
    for g in range(len(lipschitz)):
        if is_active[g]:
            for j in range(penalty.starts[g], penalty.starts[g + 1]):
                for k in range(K):
                    at = np.uintp(j * K + k)
                    error = with_dual_error(spread(np.float32(0)), metric.factors, dual_error, np.uintp(j), k)
                    moved = coef[at] - inverse_curvature[at] * error
                    coef[at] = min(penalty.upper[at], max(penalty.lower[at], moved))


@inlined
def _add_block(
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    scratch: SweepScratch,
    lams: Eight,
    K: int,
    g: int,
    lipschitz: float,
    starting: bool,
) -> None:
    """Note D^-1 on block g, and add its part of A' D^-1 A to the capacitance matrix.

    When `starting`, also subtract A' D^-1 (its KKT residual) from the dual error.
    """
    coef = table(state.coef)
    inverse_curvature = table(scratch.by_coordinate)
    factors = metric.factors
    first = penalty.starts[g]
    last = penalty.starts[g + 1]
    squares = spread(0.0)
    for m in range(first * K, last * K):
        squares += coef[m] * coef[m]
    norm_curvature = where(squares, level(penalty.weights, np.uintp(g), lams) / sqrt(squares), 0)
    for column in range(first, last):
        j = np.uintp(column)
        largest_inverse = spread(np.float32(0))  # among the outputs, which share one matrix
        for k in range(K):
            i = np.uintp(column * K + k)
            b = coef[i]
            ridge = norm_curvature + level(penalty.l2, i, lams)
            free = (b != 0) * (b > penalty.lower[i]) * (b < penalty.upper[i])
            inverse_curvature[i] = free / (lipschitz * metric.diagonal[i] + ridge)
            largest_inverse = max(inverse_curvature[i], largest_inverse)
            if starting:
                l1 = level(penalty.l1, i, lams)
                kkt = table(state.negative_gradient)[i] - ridge * b - where(b > 0, l1, -l1)
                step = single(inverse_curvature[i] * kkt)
                for f in range(FACTORS):
                    table(state.dual_error)[k * FACTORS + f] -= step * factors[j, f]
        for f in range(FACTORS):
            for other in range(f + 1):
                table(scratch.system[f])[other] += largest_inverse * factors[j, f] * factors[j, other]
