"""The duality gap of a smooth convex loss f with a block-separable penalty h.

For any u orthogonal to the intercept and the unpenalised columns, the objective is at least
    D(u) = <u, offset> - f*(u) - h*(-X'u).
The u used is the gradient of f, after those coefficients are refitted, shrunk until h* is finite.
For the lasso that is the usual u = -(r - mean r) / N / max(1, max_j |x_j'r| / (N lam)).
"""

from collections.abc import Callable

import numpy as np

from riata.arrays import Array
from riata.losses.base import Loss
from riata.null import can_refit, refit
from riata.penalties.blocks import Level
from riata.problem import Point, Problem


def duality_gap(
    problem: Problem, point: Point, balanced: Callable[[Array], Array] | None = None
) -> float | None:
    """For a loss with no gradient, `balanced(index)` gives a u orthogonal to 1 and those columns."""
    blocks, loss, coef, lam = problem.blocks, problem.loss, point.coef, point.lam
    if (coef < blocks.lower).any() or (coef > blocks.upper).any():
        return np.inf
    l1, l2, group = blocks.l1.at(lam), blocks.l2.at(lam), blocks.group.at(lam)
    grouped = np.zeros(problem.size, dtype=bool)
    grouped[blocks.members] = group[blocks.group_of] > 0
    loose = (l1 == 0) & (l2 == 0) & ~grouped & (blocks.lower < coef) & (coef < blocks.upper)
    index = np.flatnonzero(loose.reshape(-1, problem.width).all(axis=1))
    if not can_refit(problem.design, loss, index):
        return None
    with np.errstate(all="ignore"):
        eta = problem.eta(coef, point.intercept)
        if not np.isfinite(loss.value(eta)):
            return np.inf
        if balanced is None:
            eta = refit(problem.design, loss, problem.intercept, index, eta)[2]
        dual = loss.gradient(eta) if balanced is None else balanced(index)
    pull = -problem.pull_back(dual)[0]
    pull.reshape(-1, problem.width)[index] = 0.0

    # Inside a group, the ridge term takes its own gradient as its dual variable.
    ridge_pull = np.where(grouped, l2 * coef, 0.0)
    pull -= ridge_pull
    limited = np.where(pull > 0, blocks.upper, -blocks.lower) == np.inf
    limited &= grouped | (l2 == 0)
    gauge = blocks.least_lam(abs(pull) * limited, Level(0 * l1, l1), Level(0 * group, group))
    shrink = 1 / max(gauge, 1.0)

    conjugate = loss.conjugate(shrink * dual)
    if conjugate is None:
        if balanced is not None or type(loss).saturated is Loss.saturated:
            return None
        # f* is convex, so between 0 and the gradient it lies below its chord.
        conjugate = shrink * float(np.sum(dual * eta) - loss.value(eta)) - (1 - shrink) * loss.saturated()
    alone = ~grouped
    conjugate += shrink**2 * (ridge_pull @ coef) / 2
    conjugate += _conjugate(
        shrink * pull[alone], l1[alone], l2[alone], blocks.lower[alone], blocks.upper[alone]
    )
    return above_dual(problem, point, shrink * dual, conjugate)


def above_dual(problem: Problem, point: Point, dual: Array, conjugates: float) -> float:
    """The objective less D(u), given u and f*(u) + h*(-X'u)."""
    least = (0.0 if problem.loss.offset is None else np.sum(dual * problem.loss.offset)) - conjugates
    return max(problem.objective(point) - float(least), 0.0)


def _conjugate(pull: Array, l1: Array, l2: Array, lower: Array, upper: Array) -> float:
    """sum_j max of pull z - l1 |z| - l2 z^2 / 2 over lower <= z <= upper, which is known to be finite."""
    excess = np.sign(pull) * np.maximum(abs(pull) - l1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        best = np.clip(excess / l2, lower, upper)
    best = np.where(np.isfinite(best), best, np.clip(0.0, lower, upper))
    return float(np.sum(pull * best - l1 * abs(best) - l2 * best**2 / 2))
