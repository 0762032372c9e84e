"""The method of multipliers for a piecewise-linear loss with a ridge penalty.

Around a dual point `anchor`, each kink is rounded off so that the loss has the gradient
u = clip(anchor + stiffness r, slopes), with r = eta - y. That problem is piecewise quadratic, so Newton steps
with an exact line search solve it in a few steps, whatever the conditioning. Then the anchor moves to u and
the stiffness grows. The anchor stops moving exactly when it is the dual solution.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata.solvers.piecewise.operators import Rows, Space, State

MAX_STEPS = 60  # of Newton's method for one anchor
FARTHEST = 10.0  # times the largest residual: the most that free columns move eta in a step
GROWTH = 4.0
MAX_STIFFNESS = 1e9


def minimise(
    space: Space, rows: Rows, lam: float, state: State, stiffness: float, tol: float, most: int
) -> State:
    """From `state`, until each row is within `tol` times the reach of satisfying its condition."""
    w, free, u = state
    widths = (rows.above - rows.below) / rows.reach
    excess = space.excess(state, rows)
    for _ in range(most):
        anchor = u
        size = min(float(abs(u).sum()), 1.0) or 1.0  # on separable data u and the objective shrink with lam
        stiff = stiffness * size * widths
        side, u = _sides(anchor, stiff, excess, rows.below, rows.above)
        settled, steps = False, 0
        for _ in range(MAX_STEPS):
            steps += 1
            curved = np.flatnonzero(side == 0)
            step, free_step = space.newton(u, w, lam, curved, stiff)
            flat = ~space.free[curved].any(axis=0)  # free columns that meet no curvature go by the gradient
            free_step[flat] *= rows.reach / size
            # A free column that parts off some rows of one class can go on for ever at no cost: keep it near.
            far, limit = abs(space.free @ free_step).max(), FARTHEST * (rows.reach + abs(excess).max())
            if cut := far > limit:
                step, free_step = step * (limit / far), free_step * (limit / far)
            fitted = space.fitted(step)
            moved, before = fitted + space.free @ free_step, side
            side, u = _sides(anchor, stiff, excess + moved, rows.below, rows.above)
            # On one quadratic piece the step is exact.
            settled = (
                not cut and np.array_equal(side, before) and all(abs(u @ space.free[:, flat]) <= 1e-13 * size)
            )
            if not settled:
                slope, curvature = lam * space.inner(w, step, fitted), lam * space.inner(step, step, fitted)
                length = _line_search(anchor, stiff, excess, moved, rows.below, rows.above, slope, curvature)
                step, free_step, moved = length * step, length * free_step, length * moved
                side, u = _sides(anchor, stiff, excess + moved, rows.below, rows.above)
            w, free, excess = w + step, free + free_step, excess + moved
            if settled or abs(moved).max() * stiffness < 1e-13 * rows.reach:
                settled = True
                break
        if settled and np.max(abs(u - anchor) / stiff) <= rows.tolerance(anchor, tol):
            break
        if settled:  # a leap is safe only once rows have stopped changing sides
            stiffness = min(stiffness * (GROWTH if steps > 1 else 100.0), MAX_STIFFNESS)
    return State(w, free, u)


@vector_kernel
def _sides(anchor: Array, stiff: Array, excess: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """Whether each row is below the rounded part of its kink (-1), on it (0) or above it (1); and u."""
    side, u = np.empty(len(anchor), np.int8), np.empty(len(anchor))
    for i in range(len(anchor)):
        pull = anchor[i] + stiff[i] * excess[i]
        side[i] = (pull >= above[i]) - (pull <= below[i])
        u[i] = min(max(pull, below[i]), above[i])
    return side, u


@vector_kernel
def _line_search(
    anchor: Array,
    stiff: Array,
    excess: Array,
    moved: Array,
    below: Array,
    above: Array,
    slope: float,
    curvature: float,
) -> float:
    """The root of the piecewise-linear slope + t curvature + moved'u(t), by Newton's method in a bracket."""
    low, high, t, noise = 0.0, np.inf, 1.0, 0.0
    for each in moved:
        noise = max(noise, 1e-14 * abs(each))
    for _ in range(100):
        first, second, size = slope + t * curvature, curvature, 0.0
        for i in range(len(anchor)):
            pull = anchor[i] + stiff[i] * (excess[i] + t * moved[i])
            u = min(max(pull, below[i]), above[i])
            first, size = first + moved[i] * u, size + abs(u)
            second += stiff[i] * moved[i] * moved[i] * ((pull > below[i]) & (pull < above[i]))
        if first > 0:
            high = t
        else:
            low = t
        trial = t - first / second
        if abs(first) <= noise * size or abs(trial - t) <= 1e-12 * t or high - low <= 1e-12 * t or t > 1e12:
            break
        if not low < trial < min(high, 100 * t):
            trial = 4 * t if high == np.inf else (low + high) / 2 if low > 0 else high / 8
        t = trial
    return t
