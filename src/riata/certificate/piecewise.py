"""The certificate of a hinge or quantile loss under l1, ridge and bounds, or with a kernel."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.certificate.base import MAX_SUBOPTIMALITY, Certifier, KKTRows, Limit, relative_excess
from riata.certificate.feasibility import leeway, within_bounds
from riata.certificate.gap import duality_gap
from riata.certificate.kinks import KinkConditions, Kinks
from riata.certificate.minorant import Minorant
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.kernel import KernelNorm
from riata.problem import Point, Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.solutions import Solutions


class PiecewiseCertifier(Certifier):
    """The witness is a subgradient u of the loss in eta, one number a row."""

    def applies(self, problem: Problem) -> bool:
        separable = not problem.coupled and not problem.blocks.has_groups
        return isinstance(problem.loss, PiecewiseLinear) and (separable or kernel_norm(problem) is not None)

    def kkt(self, problem: Problem, point: Point) -> float:
        conditions = Kinks(problem).at(point)
        return conditions.residuals(conditions.witness).kkt

    def suboptimality(self, problem: Problem, point: Point) -> float:
        """Each row's loss is at least u_i r_i, and the penalty lies above its tangent."""
        if not within_bounds(problem, point.coef):
            return np.inf
        conditions = Kinks(problem).at(point)
        blocks = problem.blocks
        coef = point.coef
        loss = conditions.loss
        kernel = kernel_norm(problem)
        if kernel and (point.lam or conditions.hard):
            return _of_kernel_machine(conditions, kernel)
        u = np.clip(conditions.witness, conditions.lower, conditions.upper)
        excess = conditions.excess * loss.predictor_scale
        value = 0.0 if conditions.hard else float(loss.value(loss.y + excess))
        if conditions.hard:
            point = replace(point, lam=1.0)
        # The subgradient of the l1 term and the bounds that leaves the least residual, and what it costs
        gradient = problem.design.rmatmul(u) + conditions.quadratic
        threshold = conditions.threshold
        subgradient = np.clip(-gradient, -threshold, threshold)
        slack = value - u @ excess + np.sum(threshold * abs(coef) - subgradient * coef)
        residual = gradient + subgradient
        distance = np.where(residual > 0, coef - blocks.lower, blocks.upper - coef)
        held = distance <= leeway(problem, coef)
        slack += abs(residual[held]) @ distance[held]
        residual[held] = 0.0
        penalty = problem.penalty(point)
        minorant = Minorant(problem, point, value, penalty, slack, residual, u.sum(), loss.predictor_scale)
        # Against the sign of a coefficient whose penalty counts, the violation is larger than that residual.
        counts = (threshold * abs(coef) > MAX_SUBOPTIMALITY**2 * minorant.height) & ~held
        against = abs(subgradient - threshold * np.sign(coef))[counts] / threshold[counts]
        return max(minorant.suboptimality(), against.max(initial=0.0))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        """`suboptimality` at its worst for such a residual, if every column has an l1 or a ridge weight."""
        blocks = problem.blocks
        loss = problem.loss
        norms = problem.norms
        lams = solutions.lams
        assert isinstance(loss, PiecewiseLinear)
        by_l1 = bool(blocks.l1.rate.all())
        if problem.coupled or blocks.bounded.any() or not (by_l1 or blocks.l2.rate.all()):
            return np.zeros(len(solutions), dtype=bool)
        sizes = abs(sp.csr_array(solutions.coefs))
        penalty = lams * (sizes @ blocks.l1.rate + sizes.power(2) @ blocks.l2.rate / 2)
        # The error in x_j'u, for a column of norm 1
        error = 4 * solutions.kkt * _unit_bounds(problem, solutions)
        spread = (
            sizes @ norms
            + abs(solutions.intercepts)
            + loss.row_weights @ abs(loss.kinks)
            + loss.predictor_scale
        )
        near_zero = (
            blocks.l1.fixed @ (1 / norms) + lams * (blocks.l1.rate @ (1 / norms))
        ) * loss.predictor_scale
        near_kinks = np.sum(loss.slopes[1] - loss.slopes[0]) * loss.predictor_scale
        gap = 4 * error * spread + 2 * solutions.kkt * (near_zero + near_kinks)
        if by_l1:
            share = error * np.max(norms / blocks.l1.rate) / lams
        else:
            share = 2 * error * np.max(norms / blocks.l2.rate) / (lams * sizes.max(axis=1).toarray())
            gap += error**2 * np.sum(norms**2 / blocks.l2.rate) / (2 * lams)
        kinks_are_negligible = near_zero * solutions.kkt <= 1e-6 * penalty
        return (share + gap / penalty <= MAX_SUBOPTIMALITY / 2) & kinks_are_negligible

    def floor(self, problem: Problem, point: Point) -> float:
        return Kinks(problem).at(point).floor

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        conditions = Kinks(problem).at(point)
        coef = point.coef
        residuals = conditions.residuals(conditions.witness)
        threshold = conditions.threshold
        needed = np.divide(-residuals.gradient, threshold, out=np.zeros_like(coef), where=threshold > 0)
        subgradient = np.where(coef != 0, np.sign(coef), np.clip(needed, -1, 1))
        names = problem.columns.names
        return KKTRows(
            "coefficient", names, coef, residuals.gradient, threshold, subgradient, residuals.columns
        )

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        """Beside any bounds: for a hard margin, the constraint s_i eta_i >= 1 of each row."""
        conditions = Kinks(problem).at(point)
        limits = super().limits(problem, point)
        if conditions.hard:
            pairs = zip((problem.loss.y * conditions.excess).tolist(), abs(conditions.witness), strict=True)
            limits += [Limit(f"margin of row {i}", s, float(u), s < -1e-6) for i, (s, u) in enumerate(pairs)]
        return limits

    def gap(self, problem: Problem, point: Point) -> float | None:
        conditions = Kinks(problem).at(point)
        kernel = kernel_norm(problem)
        if conditions.hard or (kernel and point.lam == 0):
            return problem.objective(point)  # no loss is negative
        if kernel is None:
            return (
                duality_gap(problem, point, lambda free: _balanced(conditions, free))
                if problem.convex
                else None
            )
        return max(problem.objective(point) - _kernel_dual(conditions, kernel), 0.0)


def _unit_bounds(problem: Problem, solutions: Solutions) -> Array:
    """Of each solution's `KinkConditions.unit`. The slope along any one column bounds the least."""
    kinks = Kinks(problem)
    l1, l2, lams = problem.blocks.l1, problem.blocks.l2, solutions.lams
    j = int(np.argmax(problem.norms))
    ridge = (l2.fixed[j] + lams * l2.rate[j]) * kinks.loss.predictor_scale
    slopes = (l1.fixed[j] + lams * l1.rate[j] + ridge / problem.norms[j]) / problem.norms[j]
    witnesses = solutions.witnesses or [None] * len(lams)
    sizes = [abs(u).sum() if np.shape(u) == kinks.loss.y.shape else np.inf for u in witnesses]
    return np.minimum(kinks.null_unit, np.maximum(sizes, slopes))


def _kernel_dual(conditions: KinkConditions, kernel: KernelNorm) -> float:
    """The objective is at least -u'(y - offset) - u'Ku / (2 lam)."""
    u = _balanced(conditions, np.zeros(0, dtype=np.intp))
    lam = 1.0 if conditions.hard else conditions.point.lam
    return float(-u @ conditions.loss.kinks - kernel.size(u) / kernel.strength.at(lam))


def _of_kernel_machine(conditions: KinkConditions, kernel: KernelNorm) -> float:
    """The relative duality gap. Its coefficients need not be unique, so they have no violations."""
    point = conditions.point
    loss = conditions.loss
    objective = float(conditions.quadratic @ point.coef) / 2
    if not conditions.hard:
        objective += float(loss.value(loss.y + conditions.excess * loss.predictor_scale))
    least = _kernel_dual(conditions, kernel)
    if objective - least <= MAX_SUBOPTIMALITY * least:
        return max(objective - least, 0.0) / (least or 1.0)
    return np.inf if conditions.hard else relative_excess(conditions.problem, point, objective - least)


def _balanced(conditions: KinkConditions, free: Array) -> Array:
    """The witness, made orthogonal to the intercept and the `free` columns, and shrunk back into its box."""
    problem = conditions.problem
    (below, above) = (conditions.lower, conditions.upper)
    u = np.clip(conditions.witness, below, above)
    columns = problem.design.columns(free) / problem.norms[free]
    columns = np.column_stack([columns, np.full(len(u), float(problem.intercept))])
    # Each u_i changes in proportion to itself, so that a small change keeps its sign.
    root = np.sqrt(abs(u))
    u = u - root * (root[:, None] * columns @ np.linalg.lstsq(root[:, None] * columns, np.sign(u) * root)[0])
    ratios = np.where(u > 0, above, below)[u != 0] / u[u != 0]
    return np.clip(u * np.min(ratios, initial=1.0), below, above)
