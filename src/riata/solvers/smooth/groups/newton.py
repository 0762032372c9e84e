"""Semismooth Newton on a quadratic with a group penalty, for the ill-conditioned ones that sweeps crawl on.

It is the proximal point method: add sum_j m_j (b_j - c_j)^2 / 2, solve, move c to the solution, and lower m.
With G(v) the gradient of the quadratic at v, that solution is the v with v = b(v) = prox(m c - G(v)).
These are the conditions of a smooth convex dual, with gradient H (v - b(v)), so a line search makes
Newton's method converge from anywhere, and one step may change any number of zeros (Li, Sun and Toh, 2018).
The KKT residual at b(v) is H (b - v) - m (b - c): what is left of the inner problem, less the proximal term.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.group_prox import group_prox
from riata._numerics.line_search import Line, backtrack
from riata.penalties.group import norms_of_runs
from riata.solvers.smooth.groups.layout import SPARSE
from riata.solvers.smooth.groups.scaled_model import ScaledModel
from riata.solvers.smooth.groups.systems import MAX_FACTORED, GroupNewtonSystem, PenaltyAtLam

MAX_STEPS = 100
MIN_LENGTH = 1e-15  # of a step: a shorter one is rounding
MIN_SWEEPS = 60
PROBING_SWEEPS = 4  # while sweeps keep failing
FIRST_DAMPING = 1e-2  # m, as a share of the diagonal of H
MIN_DAMPING = 1e-10
QUICK_STEPS = 3  # after an inner problem that took fewer, m falls by the larger factor
LARGE_FALL = 30
SMALL_FALL = 4


class _ProxPoint(NamedTuple):
    coef: Array  # b(v)
    inner: Array  # H (b - v)
    proximal: Array  # m (b - c)


def cost_in_sweeps(model: ScaledModel, failures: int) -> int:
    """How many sweeps to try first: about what Newton's method would cost.

    While they keep failing, they get so many only two times in eight.
    """
    order = min(len(model.column_scale), model.width)
    if model.kind == SPARSE or order > MAX_FACTORED:
        return 10 * MIN_SWEEPS
    return MIN_SWEEPS + order // 4 if failures % 8 < 2 else PROBING_SWEEPS


def minimise(
    model: ScaledModel, lam: float, anchor: Array, gradient: Array, guesses: Sequence[Array], tol: float
) -> Array:
    """The minimiser, from the best of the `guesses`, to a residual of `tol` times each column's scale."""
    blocks = model.work.blocks
    penalty = PenaltyAtLam(
        starts=model.penalty.starts * model.outputs,
        weights=[1, lam] @ model.block_weights,
        l1=blocks.l1.at(lam),
        l2=blocks.l2.at(lam),
        lower=blocks.lower,
        upper=blocks.upper,
    )
    scale = np.repeat(model.column_scale, model.outputs)
    v, slope = _best_guess(model, penalty, anchor, gradient, guesses)  # the slope is G(v)

    def prox_point(centre: Array, metric: Array) -> _ProxPoint:
        coef = _prox(penalty, metric * centre - slope, metric)
        return _ProxPoint(coef, model.times(coef - v), metric * (coef - centre))

    def size(gradient: Array) -> float:
        return float(np.abs(gradient / scale).max())

    centre = v
    damping = FIRST_DAMPING
    inner_steps = 0
    best = v
    best_kkt = np.inf
    for _ in range(MAX_STEPS):
        point = prox_point(centre, damping * model.diagonal)
        # A small m magnifies rounding in b(v), so a plain step from v may be the better answer.
        for candidate in (prox_point(v, model.diagonal), point):
            kkt = size(candidate.inner - candidate.proximal)
            if kkt < best_kkt:
                best = candidate.coef
                best_kkt = kkt
        if best_kkt <= tol:
            break

        rounding = 100 * EPS * size(slope) / damping
        if size(point.inner) <= size(point.proximal) + rounding:  # the inner problem is solved well enough
            lowest = max(MIN_DAMPING, 1e-13 * np.sqrt(size(slope) / tol))  # or rounding would exceed tol
            fall = LARGE_FALL if inner_steps < QUICK_STEPS else SMALL_FALL
            damping = max(damping / fall, min(lowest, damping))
            inner_steps = 0
            centre = v = point.coef
            slope = slope + point.inner
            point = prox_point(centre, damping * model.diagonal)

        metric = damping * model.diagonal
        change = point.coef - v
        step = change - GroupNewtonSystem(model, penalty, point.coef, metric).solve(change, point.inner)
        product = model.times(step)
        length = _step_length(penalty, metric, metric * centre - slope, v, step, product, -product @ change)
        if length == 0:
            break
        v = v + length * step
        slope = slope + length * product
        inner_steps += 1
    return best


def _best_guess(
    model: ScaledModel, penalty: PenaltyAtLam, anchor: Array, gradient: Array, guesses: Sequence[Array]
) -> tuple[Array, Array]:
    """The guess with the lowest objective, and the gradient of the quadratic there."""

    def objective(coef: Array, slope: Array) -> float:
        total = (gradient + slope) @ (coef - anchor) / 2 + penalty.l1 @ abs(coef) + penalty.l2 @ coef**2 / 2
        total += penalty.weights @ norms_of_runs(coef, penalty.starts)
        return float(np.nan_to_num(total, nan=np.inf))

    points = [np.clip(guess, penalty.lower, penalty.upper) for guess in guesses]
    pairs = [(point, gradient + model.times(point - anchor)) for point in points]
    return min(pairs, key=lambda pair: objective(*pair))


def _prox(penalty: PenaltyAtLam, target: Array, metric: Array) -> Array:
    """The minimiser of sum_j (metric_j b_j^2 / 2 - target_j b_j) + penalty(b)."""
    thresholded = target - target.clip(-penalty.l1, penalty.l1)
    coef = group_prox(thresholded, metric + penalty.l2, penalty.starts, penalty.weights)
    return coef.clip(penalty.lower, penalty.upper)


def _step_length(
    penalty: PenaltyAtLam, metric: Array, target: Array, v: Array, step: Array, product: Array, initial: float
) -> float:
    """A length that lowers the dual f along `step`, where f'(0) is `initial` and `product` is H step.

    Differences of f are lost to rounding, so its change is bounded by slopes: as it is convex,
    f(t) - f(0) <= t (f'(t / 2) + f'(t)) / 2.
    """

    @cache
    def slope(length: float) -> float:
        return float(product @ (v + length * step - _prox(penalty, target - length * product, metric)))

    def change(length: float) -> tuple[float, None]:
        return length * (slope(length / 2) + slope(length)) / 2, None

    if not initial < 0:
        return 0.0
    accepted = backtrack(Line(change, 0.0, initial, min_length=MIN_LENGTH))
    return accepted.length if accepted else 0.0
