"""The certificate of a hinge or quantile loss under l1, ridge and bounds, or with a kernel."""

import numpy as np

from riata.arrays import Array
from riata.certificate.base import Certifier, Limit, Rows
from riata.certificate.gap import duality_gap
from riata.certificate.kinks import Candidate, Kinks
from riata.forms.kernel_machine import kernel_norm
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem


class Piecewise(Certifier):
    """The witness is a subgradient u of the loss in eta, one number a row."""

    def applies(self, problem: Problem) -> bool:
        separable = not problem.coupled and not problem.blocks.has_groups
        return isinstance(problem.loss, PiecewiseLinear) and (separable or kernel_norm(problem) is not None)

    def kkt(self, problem: Problem, point: Point) -> float:
        candidate = Kinks(problem).at(point)
        return candidate.residuals(candidate.witness).kkt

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
        # The objective is at least -u'(y - offset) - u'Ku / (2 lam).
        u = _balanced(candidate, np.zeros(0, dtype=np.intp))
        least = -u @ candidate.loss.kinks - kernel.size(u) / kernel.strength.at(point.lam)
        return max(problem.objective(point) - float(least), 0.0)


def _balanced(candidate: Candidate, free: Array) -> Array:
    """The witness, made orthogonal to the intercept and the `free` columns, and shrunk back into its box."""
    problem, (below, above) = candidate.problem, candidate.loss.slopes
    u = np.clip(candidate.witness, below, above)
    columns = problem.design.columns(free) / problem.norms[free]
    columns = np.column_stack([columns, np.full(len(u), float(problem.intercept))])
    # Each u_i changes in proportion to itself, so that a small change keeps its sign.
    root = np.sqrt(abs(u))
    u = u - root * (root[:, None] * columns @ np.linalg.lstsq(root[:, None] * columns, np.sign(u) * root)[0])
    room = np.where(u > 0, above, below)[u != 0] / u[u != 0]
    return np.clip(u * np.min(room, initial=1.0), below, above)
