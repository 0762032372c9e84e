"""The duality gap of a smooth convex loss f with a block-separable penalty h.

For any u orthogonal to the intercept and the unpenalised columns, the objective is at least

    D(u) = <u, offset> - f*(u) - h*(-X'u).

The u used is the gradient of f, after those coefficients are refitted, shrunk until h* is finite.
For the lasso that is the usual u = -(r - mean r) / N / max(1, max_j |x_j'r| / (N lam)).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.losses.base import Loss
from riata.penalties.blocks import Blocks, Level
from riata.problem import Point, Problem
from riata.problem.newton_system import NewtonSystem
from riata.problem.null import can_refit

MAX_REFITS = 10  # each frees the coefficients that the last one moved off their bounds


class DualPoint(NamedTuple):
    """u = shrink * gradient, where `gradient` is that of the loss at `eta`."""

    eta: Array
    gradient: Array
    product: float  # <gradient, eta - offset>; taken in the penalised coefficients, nothing in it cancels
    shrink: float
    penalty_conjugate: float  # h*(-X'u)


def duality_gap(
    problem: Problem, point: Point, balanced: Callable[[Array], Array] | None = None
) -> float | None:
    """For a loss with no gradient, `balanced(index)` gives a u orthogonal to 1 and those columns."""
    blocks = problem.blocks
    loss = problem.loss
    with np.errstate(all="ignore"):
        eta = problem.eta(point.coef, point.intercept)
        outside = (point.coef < blocks.lower) | (point.coef > blocks.upper)
        if outside.any() or not np.isfinite(loss.value(eta)):
            return np.inf
        dual = dual_point(problem, point) if balanced is None else _balanced_point(problem, point, balanced)
    if dual is None:
        return None
    return gap_by_conjugate(problem, point, dual)


def gap_by_conjugate(problem: Problem, point: Point, dual: DualPoint) -> float | None:
    """The gap, with the chord in place of a conjugate that is not known."""
    loss = problem.loss
    conjugate = loss.conjugate(dual.shrink * dual.gradient)
    if conjugate is not None:
        return above_dual(problem, point, dual.shrink * dual.gradient, conjugate + dual.penalty_conjugate)
    if loss.smooth and type(loss).saturated is not Loss.saturated and getattr(loss, "has_least", True):
        return gap_by_chord(problem, point, dual)
    return None


def gap_by_chord(problem: Problem, point: Point, dual: DualPoint) -> float:
    """A gap that needs no conjugate: f* is convex, so between 0 and the gradient it lies below its chord."""
    loss = problem.loss
    value = float(loss.value(dual.eta))
    at_gradient = value - dual.product  # <gradient, offset> - f*(gradient)
    at_zero = min(loss.saturated(), value)
    least = dual.shrink * at_gradient + (1 - dual.shrink) * at_zero - dual.penalty_conjugate
    return max(problem.objective(point) - least, 0.0)


def above_dual(problem: Problem, point: Point, dual: Array, conjugates: float) -> float:
    """The objective less D(u), given u and f*(u) + h*(-X'u)."""
    least = (0.0 if problem.loss.offset is None else np.sum(dual * problem.loss.offset)) - conjugates
    return max(problem.objective(point) - float(least), 0.0)


def dual_point(problem: Problem, point: Point) -> DualPoint | None:
    """For a smooth loss. None if the unpenalised coefficients could not be refitted accurately."""
    blocks = problem.blocks
    loss = problem.loss
    coef = point.coef
    eta = problem.eta(coef, point.intercept)
    unpenalised = _unpenalised(blocks, point.lam)
    refitted = unpenalised.copy()
    if (unpenalised & blocks.bounded).any():  # one that a gradient step takes to its bound is held there
        step = problem.apply_transpose(loss.gradient(eta))[0] / (
            problem.null.curvature * problem.flat_norms**2
        )
        refitted &= (blocks.lower < coef - step) & (coef - step < blocks.upper)
    for _ in range(MAX_REFITS):
        system = NewtonSystem(problem, np.flatnonzero(refitted))
        eta = system.minimise(eta)
        if not system.accurate:
            return None
        gradient = loss.gradient(eta)
        descent = np.where(refitted, 0.0, -problem.apply_transpose(gradient)[0])
        unopposed = unpenalised & (descent != 0) & _is_unbounded(blocks, descent)
        if not unopposed.any():
            break
        refitted |= unopposed
    return DualPoint(eta, gradient, float(-descent @ coef), *_shrunk(problem, point, descent))


def _balanced_point(problem: Problem, point: Point, balanced: Callable[[Array], Array]) -> DualPoint | None:
    blocks = problem.blocks
    coef = point.coef
    free = _unpenalised(blocks, point.lam) & (blocks.lower < coef) & (coef < blocks.upper)
    index = np.flatnonzero(free.reshape(-1, problem.width).all(axis=1))
    if not can_refit(problem.design, problem.loss, index):
        return None
    gradient = balanced(index)
    descent = -problem.apply_transpose(gradient)[0]
    descent.reshape(-1, problem.width)[index] = 0.0
    eta = problem.eta(coef, point.intercept)
    return DualPoint(eta, gradient, float(-descent @ coef), *_shrunk(problem, point, descent))


def _unpenalised(blocks: Blocks, lam: float) -> Array:
    return (blocks.kink(lam) == 0) & (blocks.l2.at(lam) == 0)


def _is_unbounded(blocks: Blocks, direction: Array) -> Array:
    return np.where(direction > 0, blocks.upper, -blocks.lower) == np.inf


def _shrunk(problem: Problem, point: Point, descent: Array) -> tuple[float, float]:
    """A shrink <= 1 at which h*(shrink * descent) is finite, and that value."""
    blocks = problem.blocks
    coef = point.coef
    lam = point.lam
    l1 = blocks.l1.at(lam)
    l2 = blocks.l2.at(lam)
    group = blocks.group.at(lam)
    grouped = np.zeros(problem.size, dtype=bool)
    grouped[blocks.members] = group[blocks.group_of] > 0
    alone = ~grouped

    # Inside a group, the ridge term takes its own gradient as its dual variable.
    ridge_gradient = np.where(grouped, l2 * coef, 0.0)
    descent = descent - ridge_gradient

    def shrunk(sizes: Array) -> tuple[float, float]:
        shrink = 1 / max(blocks.least_lam(sizes, Level(0 * l1, l1), Level(0 * group, group)), 1.0)
        conjugate = shrink**2 * (ridge_gradient @ coef) / 2
        conjugate += _conjugate(
            shrink * descent[alone], l1[alone], l2[alone], blocks.lower[alone], blocks.upper[alone]
        )
        return shrink, float(conjugate)

    necessary = _is_unbounded(blocks, descent) & (grouped | (l2 == 0))
    least_shrunk = shrunk(abs(descent) * necessary)
    # A distant bound or a weak ridge term keeps h* finite, but may leave it far larger than shrinking does.
    optional = ~necessary & (l1 > 0) & np.where(descent > 0, coef < blocks.upper, coef > blocks.lower)
    if not optional.any():
        return least_shrunk
    beyond_ridge = np.maximum(abs(descent) - l2 * abs(coef), 0)
    most_shrunk = shrunk(abs(descent) * necessary + beyond_ridge * optional)
    size = problem.objective(point) - problem.loss.saturated()
    return min(least_shrunk, most_shrunk, key=lambda pair: (1 - pair[0]) * size + pair[1])


def _conjugate(descent: Array, l1: Array, l2: Array, lower: Array, upper: Array) -> float:
    """sum_j max of descent z - l1 |z| - l2 z^2 / 2 over lower <= z <= upper, which is known to be finite."""
    excess = np.sign(descent) * np.maximum(abs(descent) - l1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        best = np.clip(excess / l2, lower, upper)
    best = np.where(np.isfinite(best), best, np.clip(0.0, lower, upper))
    return float(np.sum(descent * best - l1 * abs(best) - l2 * best**2 / 2))
