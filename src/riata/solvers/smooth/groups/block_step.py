"""The proximal gradient step on one block, at eight lams."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.group_prox import MAX_STEPS, secular_step
from riata._numerics.jit import inlined, part
from riata._numerics.jit.vec8 import Eight, Table, largest, registers, single, spread, sqrt, table
from riata.solvers.smooth.groups.layout import FACTORS, ScaledPenalty, StepMetric, SweepScratch, SweepState

MIN_WEIGHT = 1e-60  # stands in for a group's weight at lam = 0
PROX_ACCURACY = 0.03  # coarse, since each sweep starts the prox from the result of the last


@inlined
def level(levels: Array, i: int, lams: Eight) -> Eight:
    """A weight of the penalty: its fixed part, and its rate times lam."""
    return levels[0, i] + levels[1, i] * lams


@inlined
def soft_threshold(value: Eight, threshold: Eight) -> Eight:
    return value - min(max(value, -threshold), threshold)


@inlined
def with_dual_error(product: Eight, factors: Array, dual_error: Table, j: int, k: int) -> Eight:
    """The change in minus the gradient that the sweeps see at column j and output k: -H e + A dual_error."""
    for f in range(FACTORS):
        product += factors[j, f] * dual_error[k * FACTORS + f]
    return product


@inlined
def step_block(
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    scratch: SweepScratch,
    lams: Eight,
    K: int,
    g: int,
    begin: int,
    lipschitz: float,
) -> Eight:
    """Move block g, whose active columns start at `begin`, as if H were `lipschitz` times its diagonal.

    Returns the KKT residual that the step removes: a bound, near enough, on how far it moves any gradient.
    """
    coef = table(state.coef)
    dual_error = table(state.dual_error)
    deflated = table(state.deflated)
    old = table(scratch.old)
    new = table(scratch.new)
    curvature = table(scratch.curvature)
    spare = table(scratch.spare)
    first = penalty.starts[g]
    count = penalty.starts[g + 1] - first
    run = K if metric.shared else 1  # coordinates that share one curvature
    runs_per_column = 1 if metric.shared else K
    runs = count * runs_per_column

    # Load the block, with minus its gradient in `new`.
    for c in range(count):
        j = np.uintp(first + c)
        undeflated = spread(np.float32(0))
        factors = registers(FACTORS, dual_error)
        for f in range(FACTORS):
            factors[f] = metric.factors[j, f]
            undeflated += metric.loadings[j, f] * (1 - deflated[f])
        for k in range(K):
            change = table(state.products)[(begin + c) * K + k]
            for f in range(FACTORS):
                change += factors[f] * dual_error[k * FACTORS + f]
            old[c * K + k] = coef[(first + c) * K + k]
            new[c * K + k] = table(state.negative_gradient)[(first + c) * K + k] + change
        for k in range(runs_per_column):
            diagonal = spread(metric.curvatures[np.uintp((first + c) * K + k)])
            curvature[c * runs_per_column + k] = lipschitz * (diagonal + undeflated)

    # Step along the block's principal axes, if it has any.
    axes_start = metric.axes_start[g]
    if axes_start >= 0:
        _rotate(metric.axes, axes_start, count, K, old, spare, 1, count)
        _rotate(metric.axes, axes_start, count, K, new, spare, 1, count)
    _prox_step(penalty, scratch, lams, g, first * K, runs, run)
    longest = spread(np.float32(0))
    for u in range(runs):
        root = sqrt(single(curvature[u]))
        for m in range(u * run, u * run + run):
            scaled = root * single(new[m] - old[m])
            table(state.scaled_step)[begin * K + m] = scaled
            longest = max(abs(scaled), longest)
    if axes_start >= 0:
        _rotate(metric.axes, axes_start, count, K, new, spare, count, 1)

    # Store it. The deflated part of its effect on the gradient is taken back through the dual error.
    for c in range(count):
        factors = registers(FACTORS, dual_error)
        for f in range(FACTORS):
            factors[f] = metric.factors[np.uintp(first + c), f] * deflated[f]
        for k in range(K):
            move = single(new[c * K + k] - coef[(first + c) * K + k])
            coef[(first + c) * K + k] = new[c * K + k]
            table(state.step)[(begin + c) * K + k] = move
            table(state.total_step)[(begin + c) * K + k] += move
            for f in range(FACTORS):
                dual_error[k * FACTORS + f] += factors[f] * move
    return longest * metric.block_kkt_scale[g]


@inlined
def _prox_step(
    penalty: ScaledPenalty, scratch: SweepScratch, lams: Eight, g: int, first: int, runs: int, run: int
) -> None:
    """Turn `new` from minus the gradient at `old` into the end of the step.

    In the terms of `group_prox`, s = S(curvature old - gradient, l1), e = curvature + l2, and a group goes to
    t s / (1 + t e). The block is `runs` runs of `run` coordinates, and each run shares one e.
    """
    old = table(scratch.old)
    new = table(scratch.new)
    e = table(scratch.total_curvature)
    squares = table(scratch.spare)  # of s, in each run
    squared_length = spread(0.0)
    for u in range(runs):
        curvature = table(scratch.curvature)[u]
        total = spread(0.0)
        for m in range(u * run, u * run + run):
            s = new[m] + curvature * old[m]
            if penalty.elementwise:
                s = soft_threshold(s, level(penalty.l1, np.uintp(first + m), lams))
            new[m] = s
            total += s * s
            squared_length += old[m] * old[m]
        squares[u] = total
        if penalty.elementwise:
            curvature += level(penalty.l2, np.uintp(first + u * run), lams)
        e[u] = curvature

    if penalty.weights[0, g] + penalty.weights[1, g] == 0:  # a column in no group
        for u in range(runs):
            for m in range(u * run, u * run + run):
                i = np.uintp(first + m)
                new[m] = min(max(new[m] / e[u], penalty.lower[i]), penalty.upper[i])
        return
    weight = max(level(penalty.weights, np.uintp(g), lams), MIN_WEIGHT)
    if runs == 1:
        t = max(sqrt(squares[0]) / weight - 1, 0) / e[0]
    else:
        t = _secular_root(squares, e, runs, weight, sqrt(squared_length) / weight)
    for u in range(runs):
        share = t / (1 + t * e[u])
        for m in range(u * run, u * run + run):
            new[m] = share * new[m]


@inlined
def _secular_root(squares: Table, e: Table, runs: int, weight: Eight, t: Eight) -> Eight:
    """Solve ||s / (1 + t e)|| = weight by Newton's method, from a guess."""
    for _ in range(MAX_STEPS):
        squared_norm = spread(0.0)
        slope = spread(0.0)
        for u in range(runs):
            shrink = 1 / (1 + t * e[u])
            term = squares[u] * shrink * shrink
            squared_norm += term
            slope += term * (shrink * e[u])
        previous = t
        t = max(t + secular_step(sqrt(squared_norm), slope, weight), 0)
        if not largest(abs(t - previous) * slope > PROX_ACCURACY * squared_norm):
            break
    return t


@part
def _rotate(
    axes: Array, start: int, count: int, K: int, values: Table, spare: Table, across: int, down: int
) -> None:
    """Multiply by the matrix that stands in `axes` from `start` on, with those strides."""
    for k in range(K):
        for c in range(count):
            total = spread(0.0)
            for other in range(count):
                total += axes[np.uintp(start + c * down + other * across)] * values[other * K + k]
            spare[c] = total
        for c in range(count):
            values[c * K + k] = spare[c]
