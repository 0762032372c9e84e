"""Block coordinate descent at eight lams at once, deflated and with Anderson acceleration.

It minimises g.(b - anchor) + (b - anchor)'H(b - anchor) / 2 + sum_g w_g ||b_g|| + l1.|b| + l2.b^2 / 2.
A sweep takes one proximal gradient step on each active block, in a diagonal metric (Tseng and Yun, 2009).
The length of that step measures the block's KKT residual. So the descent stops when no step of a full sweep
exceeds the tolerance, and no inactive block exceeds its threshold.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, leaf_kernel, part
from riata._numerics.jit.vec8 import Eight, Table, largest, spread, table, where
from riata.solvers.smooth.groups.activation import NON_ZERO, activate
from riata.solvers.smooth.groups.block_step import step_block, with_dual_error
from riata.solvers.smooth.groups.deflation import END, MIDWAY, START, deflate
from riata.solvers.smooth.groups.history import accelerate_sweeps, end_sweep, extend_history
from riata.solvers.smooth.groups.layout import (
    SPARSE,
    ActiveBlocks,
    ModelBatch,
    ScaledHessian,
    ScaledPenalty,
    StepMetric,
    SweepHistory,
    SweepScratch,
    SweepState,
)
from riata.solvers.smooth.groups.loading import load, unload
from riata.solvers.smooth.groups.products import gather, scatter

SOLVED, UNCERTAIN, UNSOLVED = range(3)  # how a descent ends: UNCERTAIN needs a check by a finer product
MAX_TRUSTED_SWEEPS = 30  # after more, the last step says too little of the residual
NEAR = 0.98  # a zero block whose gradient is this near its threshold is likely to enter, and is activated
FULL_SWEEP_EVERY = 4  # the others skip idle blocks, while the residual is FAR times the tolerance
FAR = 3
CHECKED_SWEEP_EVERY = 8  # even if nothing has gone wrong
MAX_RISE = 4  # of the squared length of a step over the shortest so far: past it, Anderson restarts
REDEFLATE_GROWTH = 1.2  # of the active blocks, after which the factors may be far stronger
SURGE = 2  # when the active blocks multiply by this, the factors left in them may spoil their steps
MAX_CURVATURE_RATIO = 1.5  # of what a step meets to what it assumed; at 2 it would gain nothing


@leaf_kernel
def descend(
    hessian: ScaledHessian,
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    scratch: SweepScratch,
    active: ActiveBlocks,
    history: SweepHistory,
    batch: ModelBatch,
    rows: Array,
    lane_lams: Array,
    lane_tols: Array,
    outcomes: Array,
    lipschitz: Array,
    max_sweeps: int,
) -> int:
    """Move eight rows of the batch until no residual exceeds its lane's tolerance, and write the `outcomes`.

    `lipschitz` bounds each block's Hessian over its diagonal, and is raised where it proves too small.
    Returns the number of sweeps.
    """
    K = hessian.outputs
    lams = table(lane_lams)[0]
    tol = table(lane_tols)[0]
    rounding = hessian.precision * load(hessian, metric.kkt_scale, state, active, batch, rows)
    n_deflated = activate(hessian, penalty, metric, state, active, lams, 0, NON_ZERO, False)
    deflate(penalty, metric, state, scratch, active.is_active, lams, K, lipschitz, START)
    n_active = activate(hessian, penalty, metric, state, active, lams, n_deflated, 1.0, False)

    shortest = spread(np.float32(np.inf))
    unsolved = spread(1.0)
    n_swept = 0
    skip_idle = False
    check_steps = n_active > SURGE * n_deflated
    next_activation = 1
    sweep = 0
    for sweep in range(max_sweeps):
        kkt = _sweep(
            hessian,
            penalty,
            metric,
            state,
            scratch,
            active,
            lipschitz,
            lams,
            max(tol, rounding),
            n_active,
            n_swept,
            check_steps,
            skip_idle,
        )
        n_swept = n_active
        rounding = max(3 * hessian.precision * kkt, rounding)
        target = max(tol, rounding)
        unsolved = spread(1.0) if skip_idle else kkt > target
        is_last = sweep == max_sweeps - 1
        stopping = is_last or not largest(unsolved)
        if stopping or sweep == next_activation:
            share = 1.0 if stopping else NEAR
            n_active = activate(hessian, penalty, metric, state, active, lams, n_active, share, True)
            extend_history(history, len(state.coef), active.begin[n_swept] * K, active.begin[n_active] * K)
            unsolved += n_active - n_swept
            next_activation = 2 * sweep + 2 if n_active > n_swept else max_sweeps
        if is_last or not largest(unsolved):
            break

        columns = active.columns[: active.begin[n_active]]
        length = end_sweep(state, history, len(columns) * K)
        steady = length <= MAX_RISE * shortest
        shortest = where(steady, min(shortest, length), length)
        accelerate_sweeps(state, history, columns, K, hessian.kind != SPARSE, sweep, steady)

        full_sweep_due = (sweep + 1) % FULL_SWEEP_EVERY == 0 or sweep >= max_sweeps - 2
        skip_idle = not full_sweep_due and largest(kkt > FAR * target) > 0
        check_steps = largest((1 - steady) * unsolved) > 0 or (sweep + 1) % CHECKED_SWEEP_EVERY == 0
        if check_steps or n_swept > REDEFLATE_GROWTH * n_deflated:
            deflate(penalty, metric, state, scratch, active.is_active, lams, K, lipschitz, MIDWAY)
            if n_swept > SURGE * n_deflated:  # what was learnt under the old deflation is void
                check_steps = True
                for g in range(len(lipschitz)):
                    lipschitz[g] = 1.0
            n_deflated = n_swept
        check_steps |= n_active > SURGE * n_deflated

    deflate(penalty, metric, state, scratch, active.is_active, lams, K, lipschitz, END)
    finite = unload(penalty, metric.kkt_scale, state.coef, active.is_active, K, tol, batch, rows)
    uncertain = spread(1.0) if sweep > MAX_TRUSTED_SWEEPS else rounding > tol
    table(outcomes)[0] = where(unsolved + (1 - finite), UNSOLVED, where(uncertain, UNCERTAIN, SOLVED))
    return sweep + 1


@part
def _sweep(
    hessian: ScaledHessian,
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    scratch: SweepScratch,
    active: ActiveBlocks,
    lipschitz: Array,
    lams: Eight,
    noise: Eight,
    n_active: int,
    n_swept: int,
    check_steps: bool,
    skip_idle: bool,
) -> Eight:
    """Step on each active block, or on those that have not stood still twice. Returns the largest residual.

    A block's step is checked if `check_steps`, and in its first sweep if its columns are correlated: if a
    step above `noise` meets far more curvature than it assumed, `lipschitz` rises and the block steps again.
    """
    K = hessian.outputs
    begin = active.begin
    idle = active.idle
    residual = table(state.residual)
    products = table(state.products)
    step = table(state.step)
    worst = spread(0.0)
    first = 0
    while first < n_active:
        if skip_idle and idle[first] > 1:
            first += 1
            continue

        # Take the rest of the panel, but a block that is checked goes alone.
        end = active.panel_end[first]
        while skip_idle and idle[end - 1] > 1:
            end -= 1
        checking = False
        for n in range(end - 1, first - 1, -1):
            coupled = (begin[n + 1] - begin[n]) * (K if hessian.kind == SPARSE else 1)
            if coupled > 1 and (check_steps or (n >= n_swept and metric.correlated[active.block[n]])):
                end = max(n, first + 1)
                checking = n == first

        gather(hessian, residual, active.columns, begin[first], begin[end], products)
        before = table(scratch.by_coordinate)
        if checking:
            _note_gradient(metric.factors, state, active.columns, K, begin[first], begin[end], before)
        kkt = spread(np.float32(0))
        for n in range(first, end):
            g = active.block[n]
            kkt = step_block(penalty, metric, state, scratch, lams, K, g, begin[n], lipschitz[g])
            worst = max(kkt, worst)
            idle[n] = 0 if largest(kkt != 0) else idle[n] + 1
            for later in range(begin[n + 1], begin[end]):  # pass the step on within the panel
                for k in range(K):
                    total = products[later * K + k]
                    for c in range(begin[n], begin[n + 1]):
                        total -= active.panel_hessian[np.uintp(c), np.uintp(later - c)] * step[c * K + k]
                    products[later * K + k] = total
        scatter(hessian, residual, active.columns, begin[first], begin[end], step)

        if checking and largest(kkt > noise):
            gather(hessian, residual, active.columns, begin[first], begin[end], products)
            ratios = _curvature_ratio(
                metric.factors, state, active.columns, K, begin[first], begin[end], before
            )
            ratio = largest(where(kkt > noise, ratios, 0))
            g = active.block[first]
            size = (begin[end] - begin[first]) * K  # no correlation matrix has a larger eigenvalue
            if ratio > MAX_CURVATURE_RATIO and lipschitz[g] < size:
                lipschitz[g] = min(lipschitz[g] * ratio, size)
                continue
        first = end
    return worst


@inlined
def _note_gradient(
    factors: Array, state: SweepState, columns: Array, K: int, first: int, last: int, out: Table
) -> None:
    """Write the change so far in minus the gradient of those active columns."""
    for c in range(first, last):
        for k in range(K):
            product = table(state.products)[c * K + k]
            out[c * K + k] = with_dual_error(product, factors, table(state.dual_error), columns[c], k)


@inlined
def _curvature_ratio(
    factors: Array, state: SweepState, columns: Array, K: int, first: int, last: int, before: Table
) -> Eight:
    """The curvature along a block's step since its gradient was noted, over that which it assumed."""
    met = spread(0.0)
    assumed = spread(0.0)
    for c in range(first, last):
        for k in range(K):
            i = c * K + k
            after = with_dual_error(table(state.products)[i], factors, table(state.dual_error), columns[c], k)
            met += table(state.step)[i] * (before[i] - after)
            assumed += table(state.scaled_step)[i] * table(state.scaled_step)[i]
    return met / assumed
