"""The method of multipliers (Rockafellar, 1976) for the problem of `operators`.

Around a dual point `centre`, each kink is smoothed so that the loss has the gradient u = clip(centre +
curvature r, below, above), where the curvature is in proportion to a parameter rho. That problem is piecewise
quadratic, so Newton steps with an exact line search solve it in a few steps, whatever the conditioning. Then
the centre moves to u, and rho grows. The centre stops exactly at the dual solution.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.solvers.piecewise.operators import PrimalDualIterate, RidgeOperator, RowLosses, row_tolerance

MAX_STEPS = 60  # of Newton's method for one centre
MAX_FREE_MOVE = 10.0  # times the largest residual: how far the free columns may move r in a step
GROWTH = 4.0  # of rho
FAST_GROWTH = 100.0  # of rho, which is safe once rows have stopped changing sides
MAX_RHO = 1e9  # beyond it, the rounding of r would swamp u
ROUNDING = 1e-13  # a relative change in u, or gradient, that counts as none
LENGTH_PRECISION = 1e-12  # relative, in the line search
MAX_LENGTH = 1e12  # at which a line is taken to fall for ever


class SmoothedLoss(NamedTuple):
    centre: Array
    curvature: Array
    below: Array
    above: Array


class SmoothedIterate(NamedTuple):
    iterate: PrimalDualIterate
    residuals: Array
    sides: Array  # of each row: below the smoothed part of its kink (-1), on it (0) or above it (1)
    last_move: float  # the largest change in r; or 0 after a step that is known to be exact


def method_of_multipliers(
    operator: RidgeOperator,
    losses: RowLosses,
    lam: float,
    start: PrimalDualIterate,
    rho: float,
    tol: float,
    max_rounds: int,
) -> PrimalDualIterate:
    """From `start`, until each row is within `tol`, in the predictor's scale, of satisfying its condition."""
    iterate = start
    residuals = operator.residuals(start, losses)
    widths = (losses.above - losses.below) / losses.scale
    for _ in range(max_rounds):
        centre = iterate.u
        dual_size = min(float(abs(centre).sum()), 1.0) or 1.0  # on separable data u shrinks with lam
        loss = SmoothedLoss(centre, rho * dual_size * widths, losses.below, losses.above)
        sides, u = _gradient(loss, residuals)
        min_move = ROUNDING * losses.scale / rho
        result = damped_newton(
            SmoothedIterate(iterate._replace(u=u), residuals, sides, last_move=losses.scale),
            lambda state: state.last_move,
            partial(_newton_step, operator, loss, lam, losses.scale, dual_size),
            tol=min_move,
            max_steps=MAX_STEPS,
            patience=MAX_STEPS,
        )
        iterate, residuals, _, last_move = result.state
        if last_move <= min_move:
            if np.max(abs(iterate.u - centre) / loss.curvature) <= row_tolerance(
                losses.scale, dual_size, tol
            ):
                break
            rho = min(rho * (GROWTH if result.steps > 1 else FAST_GROWTH), MAX_RHO)
    return iterate


def _newton_step(
    operator: RidgeOperator,
    loss: SmoothedLoss,
    lam: float,
    scale: float,
    dual_size: float,
    state: SmoothedIterate,
    _: float,
) -> Line[SmoothedIterate]:
    """The step with its exact length, which leaves nothing to backtrack."""
    w, free, u = state.iterate
    curved = np.flatnonzero(state.sides == 0)
    step, free_step = operator.newton_step(u, w, lam, curved, loss.curvature)
    flat = ~operator.free[curved].any(axis=0)  # free columns that meet no curvature go by the gradient
    free_step[flat] *= scale / dual_size

    # A free column that separates some rows of one class could go on for ever at no cost.
    free_move = abs(operator.free @ free_step).max()
    limit = MAX_FREE_MOVE * (scale + abs(state.residuals).max())
    shortened = free_move > limit
    if shortened:
        step *= limit / free_move
        free_step *= limit / free_move
    fitted = operator.fitted(step)
    change = fitted + operator.free @ free_step
    sides, u = _gradient(loss, state.residuals + change)

    same_quadratic = not shortened and np.array_equal(sides, state.sides)
    if same_quadratic and all(abs(u @ operator.free[:, flat]) <= ROUNDING * dual_size):
        length = 1.0
        move = 0.0
    else:
        slope = lam * operator.inner(w, step, fitted)
        curvature = lam * operator.inner(step, step, fitted)
        length = _exact_line_search(loss, state.residuals, change, slope, curvature)
        change *= length
        sides, u = _gradient(loss, state.residuals + change)
        move = abs(change).max()
    iterate = PrimalDualIterate(w + length * step, free + length * free_step, u)
    return Line(lambda _: (0.0, SmoothedIterate(iterate, state.residuals + change, sides, move)), 0.0)


@vector_kernel
def _gradient(loss: SmoothedLoss, residuals: Array) -> tuple[Array, Array]:
    """The side that each row is on, and u."""
    centre, curvature, below, above = loss
    sides = np.empty(len(centre), np.int8)
    u = np.empty(len(centre))
    for i in range(len(centre)):
        unclipped = centre[i] + curvature[i] * residuals[i]
        sides[i] = int(unclipped >= above[i]) - int(unclipped <= below[i])
        u[i] = min(max(unclipped, below[i]), above[i])
    return sides, u


@vector_kernel
def _exact_line_search(
    loss: SmoothedLoss, residuals: Array, change: Array, penalty_slope: float, penalty_curvature: float
) -> float:
    """The root of the derivative along the line, penalty_slope + t penalty_curvature + change'u(t).

    That is piecewise linear and increasing. The root is found by Newton's method within a bracket.
    """
    centre, curvature, below, above = loss
    rounding = 0.0  # of the derivative, for each unit of sum |u|
    for each in change:
        rounding = max(rounding, 1e-14 * abs(each))
    low, high = 0.0, np.inf
    t = 1.0
    for _ in range(100):
        first = penalty_slope + t * penalty_curvature
        second = penalty_curvature
        dual_size = 0.0
        for i in range(len(centre)):
            unclipped = centre[i] + curvature[i] * (residuals[i] + t * change[i])
            u = min(max(unclipped, below[i]), above[i])
            first += change[i] * u
            second += curvature[i] * change[i] * change[i] * ((unclipped > below[i]) & (unclipped < above[i]))
            dual_size += abs(u)
        if first > 0:
            high = t
        else:
            low = t
        trial = t - first / second if second > 0 else np.inf
        precise = min(abs(trial - t), high - low) <= LENGTH_PRECISION * t
        if precise or abs(first) <= rounding * dual_size or t > MAX_LENGTH:
            break
        if low < trial < min(high, 100 * t):
            t = trial
        elif high == np.inf:
            t *= 4
        else:
            t = (low + high) / 2 if low > 0 else high / 8
    return t
