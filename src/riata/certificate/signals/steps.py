"""The certificate of a signal that moves in steps.

The gap is a sum of terms that are each non-negative, so nothing cancels:

    objective - dual objective = sum r^2 / (2 w) + sum (penalty of each step - its dual times the step)

where r = w (t - y) + D'u + s is what the duals leave of stationarity.
"""

from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.chain import packed
from riata._numerics.differences.chain_check import chain_residual
from riata._numerics.differences.graph import graph_residual
from riata.certificate.base import MAX_SUBOPTIMALITY, ROUNDING_MARGIN, KKTRows, Limit
from riata.certificate.edges import edge_rows
from riata.certificate.signals.base import SignalCertifier, relative_gap, sampled_losses
from riata.certificate.step_duals import StepConditions, StepDuals
from riata.problem import Point
from riata.problem.signals.steps import StepProblem
from riata.problem.solutions import Solutions

MAX_DISORDER = 1e-9  # of a typical deviation of y: how far a feasible step may go the wrong way


class StepCertifier(SignalCertifier):
    """A witness says that the point's ties are exact. On a network it may be the flow, which is checked."""

    kind = StepProblem

    def kkt(self, problem: Any, point: Point) -> float:
        term = problem.term
        w = problem.loss.weights
        l1 = point.lam * problem.sparsity
        strength = term.strength.at(point.lam)
        y = problem.loss.y - point.intercept if problem.intercept else problem.loss.y
        if point.witness is None or (term.network and not isinstance(point.witness, np.ndarray)):
            conditions = conditions_at(problem, point)
            if not conditions.is_finite:
                return np.inf
            worst = conditions.kkt(conditions.best()) * problem.unit
        elif term.network:
            gradient = w * (point.coef - y)
            costs = strength * packed(term.costs)
            residual = graph_residual(term.network, gradient, costs, point.coef, point.witness)
            if np.any(l1):
                residual += np.where(
                    point.coef == 0, np.clip(-residual, -l1, l1), np.copysign(l1, point.coef)
                )
            worst = np.abs(residual / problem.norms).max()
        else:
            worst = chain_residual(
                y, w, term.costs, strength * term.rise, strength * term.fall, l1, point.coef
            )
        if problem.intercept:
            worst = max(worst, abs(np.sum(w * (point.coef - y))) / np.sqrt(w.sum()))
        return np.inf if np.isnan(worst) else float(worst / problem.unit)

    def suboptimality(self, problem: Any, point: Point) -> float:
        if _out_of_order(problem, point).any():
            return np.inf
        conditions = conditions_at(problem, point)
        loss = problem.loss
        sizes = EPS * (np.abs(point.coef) + np.abs(loss.y) + abs(point.intercept))
        misfit = float(loss.weights @ (point.coef + point.intercept - loss.y) ** 2) / 2
        objective = misfit + problem.penalty(point)
        rounding = 2 * float(loss.weights @ sizes**2)

        def score(duals: StepDuals) -> float:
            excess = relative_gap(_gap(problem, point, conditions, duals), objective, rounding)
            return max(excess, conditions.beside_slope(duals, ROUNDING_MARGIN * loss.weights * sizes))

        return score(conditions.best(score, MAX_SUBOPTIMALITY))

    def conclusive(self, problem: Any, solutions: Solutions) -> Array:
        """With exact ties the gap is sum r^2 / (2 w), and more only where the loss leaves a value free."""
        (lightest, heaviest) = problem.norm_range
        n = problem.size
        residuals = solutions.kkt * problem.unit  # of r / sqrt(w)
        gaps = n * residuals * (residuals / 2 + 2 * heaviest * problem.free_range)
        low, high = problem.loss.extremes
        rounding = 2 * ROUNDING_MARGIN * EPS * max(low, -high, 0.0) * lightest
        slopes = solutions.lams * problem.least_slope if problem.least_slope < np.inf else np.inf
        small_beside_slope = n * (residuals - rounding) * heaviest <= MAX_SUBOPTIMALITY * slopes
        return small_beside_slope & (gaps < MAX_SUBOPTIMALITY / 2 * sampled_losses(problem, solutions))

    def gap(self, problem: Any, point: Point) -> float:
        conditions = conditions_at(problem, point)
        if _out_of_order(problem, point).any() or not conditions.is_finite:
            return np.inf
        return _gap(problem, point, conditions, conditions.best())

    def rows(self, problem: Any, point: Point) -> KKTRows:
        return edge_rows(problem, conditions_at(problem, point))

    def limits(self, problem: Any, point: Point) -> list[Limit]:
        if not problem.term.is_constraint:
            return []
        rows = self.rows(problem, point)
        violated = _out_of_order(problem, point)[problem.term.costs > 0]
        slacks = -rows.coef if problem.term.rise else rows.coef
        columns = zip(rows.name, slacks.tolist(), rows.threshold.tolist(), violated.tolist(), strict=True)
        return [Limit(f"order of {name}", *rest) for name, *rest in columns]


def conditions_at(problem: StepProblem, point: Point) -> StepConditions:
    term = problem.term
    w = problem.loss.weights
    return StepConditions(
        term,
        term.strength.at(point.lam),
        point.lam * problem.sparsity,
        point.coef,
        gradient=w * (point.coef - (problem.loss.y - point.intercept)),
        curvature=problem.norms**2,
        shares=w,
        units=problem.norms * problem.unit,
    )


def _gap(problem: StepProblem, point: Point, conditions: StepConditions, duals: StepDuals) -> float:
    term = problem.term
    w = problem.loss.weights
    coef = point.coef
    l1_duals = duals.nodes
    total = l1_duals.sum()
    if problem.intercept and total:  # a free intercept needs them to sum to zero
        heavier = l1_duals * total > 0
        l1_duals = np.where(heavier, l1_duals * (1 - total / l1_duals[heavier].sum()), l1_duals)
    left = duals.residual + (l1_duals - duals.nodes)
    steps = term.steps(coef)
    (least, most) = term.limits(conditions.strength)
    limits = 0.0 if term.is_constraint else np.where(steps > 0, most, least)
    slack = np.abs((limits - duals.edges) * steps).sum() + np.sum(
        conditions.l1 * np.abs(coef) - l1_duals * coef
    )
    # A point of zero weight can be anywhere within the range of y.
    distances = (
        np.abs(coef[w == 0, None] + point.intercept - problem.loss.extremes).max(axis=1) + problem.free_range
    )
    return float(np.sum(left[w > 0] ** 2 / w[w > 0]) / 2 + distances @ np.abs(left[w == 0]) + slack)


def _out_of_order(problem: StepProblem, point: Point) -> Array:
    """The edges of an isotonic fit that step the wrong way, by more than rounding."""
    term = problem.term
    y = problem.loss.y
    if not term.is_constraint:
        return np.zeros(0, dtype=bool)
    wrong = term.steps(point.coef) * (term.costs > 0) * (1 if term.rise else -1)
    if (wrong <= 0).all():
        return wrong > 0
    deviations = np.abs(y - np.median(y))
    typical = np.quantile(deviations[deviations > 0], 0.5, method="lower") if deviations.any() else 0.0
    return ~(wrong <= MAX_DISORDER * typical + 4 * EPS * np.abs(point.coef[1:]))
