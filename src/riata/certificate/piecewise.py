"""The certificate of a hinge or quantile loss under l1, ridge and bounds, or with a kernel."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.certificate.base import MAX_SUBOPTIMALITY, Certifier, Limit, Rows, relative_excess
from riata.certificate.feasibility import leeway, within_bounds
from riata.certificate.gap import duality_gap
from riata.certificate.kinks import Candidate, Kinks
from riata.certificate.minorant import Minorant
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.kernel import KernelNorm
from riata.problem import Point, Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.solutions import Solutions


class Piecewise(Certifier):
    """The witness is a subgradient u of the loss in eta, one number a row."""

    def applies(self, problem: Problem) -> bool:
        separable = not problem.coupled and not problem.blocks.has_groups
        return isinstance(problem.loss, PiecewiseLinear) and (separable or kernel_norm(problem) is not None)

    def kkt(self, problem: Problem, point: Point) -> float:
        candidate = Kinks(problem).at(point)
        return candidate.residuals(candidate.witness).kkt

    def suboptimality(self, problem: Problem, point: Point) -> float:
        """Each row's loss is at least u_i r_i, and the penalty lies above its tangent."""
        if not within_bounds(problem, point.coef):
            return np.inf
        candidate, blocks, coef = Kinks(problem).at(point), problem.blocks, point.coef
        loss, kernel = candidate.loss, kernel_norm(problem)
        if kernel and (point.lam or candidate.hard):
            return _of_kernel_machine(candidate, kernel)
        u = np.clip(candidate.witness, candidate.lower, candidate.upper)
        excess = candidate.excess * loss.reach
        value = 0.0 if candidate.hard else float(loss.value(loss.y + excess))
        if candidate.hard:
            point = replace(point, lam=1.0)
        # The subgradient of the l1 term and the bounds that leaves the least residual, and what it costs
        gradient, threshold = problem.design.rmatmul(u) + candidate.quadratic, candidate.threshold
        push = np.clip(-gradient, -threshold, threshold)
        slack = value - u @ excess + np.sum(threshold * abs(coef) - push * coef)
        residual = gradient + push
        room = np.where(residual > 0, coef - blocks.lower, blocks.upper - coef)
        held = room <= leeway(problem, coef)
        slack += abs(residual[held]) @ room[held]
        residual[held] = 0.0
        penalty = problem.penalty(point)
        minorant = Minorant(problem, point, value, penalty, slack, residual, u.sum(), loss.reach)
        # Against the sign of a coefficient whose penalty counts, the violation is larger than that residual.
        counts = (threshold * abs(coef) > MAX_SUBOPTIMALITY**2 * minorant.height) & ~held
        against = abs(push - threshold * np.sign(coef))[counts] / threshold[counts]
        return max(minorant.suboptimality(), against.max(initial=0.0))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        """`suboptimality` at its worst for such a residual, if every column has an l1 or a ridge weight."""
        blocks, loss, norms, lams = problem.blocks, problem.loss, problem.norms, solutions.lams
        assert isinstance(loss, PiecewiseLinear)
        by_l1 = bool(blocks.l1.rate.all())
        if problem.coupled or blocks.bounded.any() or not (by_l1 or blocks.l2.rate.all()):
            return np.zeros(len(solutions), dtype=bool)
        sizes = abs(sp.csr_array(solutions.coefs))
        penalty = lams * (sizes @ blocks.l1.rate + sizes.power(2) @ blocks.l2.rate / 2)
        error = (
            4 * solutions.kkt * np.sum(loss.slopes[1] - loss.slopes[0])
        )  # in x_j'u, for a column of norm 1
        spread = sizes @ norms + abs(solutions.intercepts) + loss.row_weights @ abs(loss.kinks) + loss.reach
        near_zero = (blocks.l1.fixed @ (1 / norms) + lams * (blocks.l1.rate @ (1 / norms))) * loss.reach
        gap = 4 * error * spread + 2 * solutions.kkt * near_zero
        if by_l1:
            share = error * np.max(norms / blocks.l1.rate) / lams
        else:
            share = 2 * error * np.max(norms / blocks.l2.rate) / (lams * sizes.max(axis=1).toarray())
            gap += error**2 * np.sum(norms**2 / blocks.l2.rate) / (2 * lams)
        return (share + gap / penalty <= MAX_SUBOPTIMALITY / 2) & (
            near_zero * solutions.kkt <= 1e-6 * penalty
        )

    def floor(self, problem: Problem, point: Point) -> float:
        return Kinks(problem).at(point).floor

    def rows(self, problem: Problem, point: Point) -> Rows:
        candidate, coef = Kinks(problem).at(point), point.coef
        residuals, threshold = candidate.residuals(candidate.witness), candidate.threshold
        needed = np.divide(-residuals.gradient, threshold, out=np.zeros_like(coef), where=threshold > 0)
        subgradient = np.where(coef != 0, np.sign(coef), np.clip(needed, -1, 1))
        names = problem.columns.names
        return Rows("coefficient", names, coef, residuals.gradient, threshold, subgradient, residuals.columns)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        """Beside any bounds: for a hard margin, the constraint s_i eta_i >= 1 of each row."""
        candidate, limits = Kinks(problem).at(point), super().limits(problem, point)
        if candidate.hard:
            pairs = zip((problem.loss.y * candidate.excess).tolist(), abs(candidate.witness), strict=True)
            limits += [Limit(f"margin of row {i}", s, float(u), s < -1e-6) for i, (s, u) in enumerate(pairs)]
        return limits

    def gap(self, problem: Problem, point: Point) -> float | None:
        candidate, kernel = Kinks(problem).at(point), kernel_norm(problem)
        if candidate.hard or (kernel and point.lam == 0):
            return problem.objective(point)  # no loss is negative
        if kernel is None:
            return (
                duality_gap(problem, point, lambda free: _balanced(candidate, free))
                if problem.convex
                else None
            )
        return max(problem.objective(point) - _kernel_dual(candidate, kernel), 0.0)


def _kernel_dual(candidate: Candidate, kernel: KernelNorm) -> float:
    """The objective is at least -u'(y - offset) - u'Ku / (2 lam)."""
    u = _balanced(candidate, np.zeros(0, dtype=np.intp))
    lam = 1.0 if candidate.hard else candidate.point.lam
    return float(-u @ candidate.loss.kinks - kernel.size(u) / kernel.strength.at(lam))


def _of_kernel_machine(candidate: Candidate, kernel: KernelNorm) -> float:
    """The relative duality gap. Its coefficients need not be unique, so they have no violations."""
    point, loss = candidate.point, candidate.loss
    objective = float(candidate.quadratic @ point.coef) / 2
    if not candidate.hard:
        objective += float(loss.value(loss.y + candidate.excess * loss.reach))
    least = _kernel_dual(candidate, kernel)
    if objective - least <= MAX_SUBOPTIMALITY * least:
        return max(objective - least, 0.0) / (least or 1.0)
    return np.inf if candidate.hard else relative_excess(candidate.problem, point, objective - least)


def _balanced(candidate: Candidate, free: Array) -> Array:
    """The witness, made orthogonal to the intercept and the `free` columns, and shrunk back into its box."""
    problem, (below, above) = candidate.problem, (candidate.lower, candidate.upper)
    u = np.clip(candidate.witness, below, above)
    columns = problem.design.columns(free) / problem.norms[free]
    columns = np.column_stack([columns, np.full(len(u), float(problem.intercept))])
    # Each u_i changes in proportion to itself, so that a small change keeps its sign.
    root = np.sqrt(abs(u))
    u = u - root * (root[:, None] * columns @ np.linalg.lstsq(root[:, None] * columns, np.sign(u) * root)[0])
    room = np.where(u > 0, above, below)[u != 0] / u[u != 0]
    return np.clip(u * np.min(room, initial=1.0), below, above)
