"""Semismooth Newton on a quadratic with a group penalty, for the ill-conditioned ones that sweeps crawl on.

It is the proximal point method: add sum_j m_j (b_j - c_j)^2 / 2, solve, move c to the solution, and lower m.
With G(v) the gradient of the quadratic at v, that solution is the v with v = b(v) = prox(m c - G(v)).
These are the conditions of a smooth convex dual, with gradient H (v - b(v)), so a line search makes
Newton's method converge from anywhere, and one step may change any number of zeros.
"""

from collections.abc import Sequence

import numpy as np

from riata._common.arrays import EPS, Array
from riata.penalties.group import norms_of_runs
from riata.solvers.smooth.groups.forms import Form
from riata.solvers.smooth.groups.layout import SPARSE
from riata.solvers.smooth.groups.systems import MAX_FACTORED, FixedPenalty, NewtonSystem

MAX_STEPS = 100
MIN_SWEEPS = 60
FIRST_DAMPING, MIN_DAMPING = 1e-2, 1e-10  # m, as a share of the diagonal of H


def worth_in_sweeps(form: Form, failures: int) -> int:
    """How many sweeps to try first: about what Newton's method would cost, or few if they keep failing."""
    order = min(len(form.scale), form.width)
    if form.kind == SPARSE or order > MAX_FACTORED:
        return 10 * MIN_SWEEPS
    return MIN_SWEEPS + order // 4 if failures % 8 < 2 else 4


def minimise(
    form: Form, lam: float, anchor: Array, gradient: Array, guesses: Sequence[Array], tol: float
) -> Array:
    """The minimiser, from the best of the `guesses`, to a residual of `tol` times each column's scale."""
    blocks, starts, weights = form.work.blocks, form.penalty.starts * form.outputs, [1, lam] @ form.levels
    penalty = FixedPenalty(starts, weights, blocks.l1.at(lam), blocks.l2.at(lam), blocks.lower, blocks.upper)

    def value(coef: Array, slope: Array) -> float:
        total = (gradient + slope) @ (coef - anchor) / 2 + penalty.l1 @ abs(coef) + penalty.l2 @ coef**2 / 2
        total += penalty.weights @ norms_of_runs(coef, penalty.starts)
        return float(np.nan_to_num(total, nan=np.inf))

    points = [np.clip(guess, penalty.lower, penalty.upper) for guess in guesses]
    v, slope = min(
        ((point, gradient + form.times(point - anchor)) for point in points), key=lambda pair: value(*pair)
    )
    scale, damping, centre, tries = np.repeat(form.scale, form.outputs), FIRST_DAMPING, v, 0
    best, least = centre, np.inf

    def trial(centre: Array, metric: Array) -> tuple[Array, Array, Array]:
        """b(v), and the two parts of the residual there: H (b - v) - m (b - c)."""
        coef = _prox(penalty, metric * centre - slope, metric)
        return coef, form.times(coef - v), metric * (coef - centre)

    def size(gradient: Array) -> float:
        return float(np.abs(gradient / scale).max())

    for _step in range(MAX_STEPS):
        # A small m magnifies rounding in b(v), so a plain step from v may be the better answer.
        for coef, unsolved, held_back in (trial(v, form.diagonal), trial(centre, damping * form.diagonal)):
            if (residual := size(unsolved - held_back)) < least:
                best, least = coef, residual
        if least <= tol:
            break
        if size(unsolved) <= size(held_back) + 100 * EPS * size(slope) / damping:
            lowest = max(MIN_DAMPING, 1e-13 * np.sqrt(size(slope) / tol))  # or rounding would exceed tol
            damping, tries = max(damping / (30 if tries < 3 else 4), min(lowest, damping)), 0
            centre, v, slope = coef, coef, slope + unsolved
            coef, unsolved, _ = trial(centre, damping * form.diagonal)
        metric = damping * form.diagonal
        step = coef - v - NewtonSystem(form, penalty, coef, metric).solve(coef - v, unsolved)
        bent = form.times(step)
        length = _line_search(penalty, metric, metric * centre - slope, v, step, bent, bent @ (v - coef))
        if length == 0:
            break
        v, slope, tries = v + length * step, slope + length * bent, tries + 1
    return best


def _prox(penalty: FixedPenalty, target: Array, metric: Array) -> Array:
    """The minimiser of sum_j (metric_j b_j^2 / 2 - target_j b_j) + penalty(b).

    With s = S(target, l1) and e = metric + l2, a group's is t s / (1 + t e), as in `steps`.
    """
    s, e = target - np.clip(target, -penalty.l1, penalty.l1), metric + penalty.l2
    firsts, sizes, t = penalty.starts[:-1], np.diff(penalty.starts), np.zeros(len(penalty.weights))
    grouped = penalty.weights > 0
    for _ in range(50):
        shrink = 1 / (1 + np.repeat(t, sizes) * e)
        squares = np.add.reduceat(each := (s * shrink) ** 2, firsts)
        miss = np.where(grouped, np.sqrt(squares) / penalty.weights - 1, 0)
        if not (short := miss > 1e-13).any():
            break
        t[short] += (miss * squares / np.add.reduceat(each * shrink * e, firsts))[short]
    free = np.clip(s / e, penalty.lower, penalty.upper)
    return np.where(np.repeat(grouped, sizes), np.repeat(t, sizes) * s * shrink, free)


def _line_search(
    penalty: FixedPenalty, metric: Array, target: Array, v: Array, step: Array, bent: Array, initial: float
) -> float:
    """A length at which the dual's slope along `step`, at first `initial`, has mostly gone."""
    if not initial < 0:
        return 0.0
    low, high, length = (0.0, initial), (1.0, np.inf), 1.0
    for _ in range(30):
        slope = float(bent @ (v + length * step - _prox(penalty, target - length * bent, metric)))
        if abs(slope) <= -0.2 * initial or (length == 1 and slope < 0):
            return length
        low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
        length = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.2), 0.8)
    return low[0]
