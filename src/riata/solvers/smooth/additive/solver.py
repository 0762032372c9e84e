"""The fast path of an additive model with a kernel norm on each component, and maybe a data norm too."""

from collections.abc import Iterator

import numpy as np

from riata._common.arrays import Array
from riata.certificate import separable, two_norms
from riata.certificate.sufficiency import MIN_SUFFICIENT, Sufficiency
from riata.penalties.components import KernelGroups, TwoNorms
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.additive.norms import Norms
from riata.solvers.smooth.additive.path import Judge, Walk
from riata.solvers.smooth.polish import polished

STRIDE = 0.5  # the least ratio of one lam to the last


class AdditiveSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        terms, (n, p) = problem.terms, problem.design.shape
        if not (len(terms) == 1 and isinstance(terms[0], KernelGroups | TwoNorms) and problem.loss.smooth):
            return "the model is not additive with kernel norms and a smooth loss"
        if isinstance(terms[0], KernelGroups) and problem.loss.quadratic and n > 2 * p:
            return "on tall data the group lasso's Gram matrix is quicker"
        return None if problem.null.complete else "too many columns are unpenalised"

    def lam_max(self, problem: Problem) -> float | None:
        term, null = problem.terms[0], problem.null
        if isinstance(term, TwoNorms):
            return float(term.dual_norms(null.gradient).max())
        return problem.blocks.lam_max(null.coef, null.gradient)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        top, null, points, kkt = self.lam_max(problem) or 0.0, problem.null, [], []
        start = settings.start if settings.start and lams[0] < top else Point(top, null.coef, null.intercept)
        walk = Walk(problem, Norms.of(problem), _judge(problem), start)
        sufficiency = two_norms.sufficiency(problem) if problem.coupled else Sufficiency.of(problem)
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            for lam in lams.tolist():
                while max(lam, 1e-5 * top) < STRIDE * min(walk.lam, top):
                    walk.solve(STRIDE * min(walk.lam, top), 1e-3, settings.max_iter)
                # The residual is relative to the null gradient, so a very small lam needs more.
                finer = 1e-3 if len(lams) == 1 else min(max(1e3 * lam / (top or 1.0), 1e-3), 1.0)
                enough = max(sufficiency.residuals(np.array([lam]))[0], MIN_SUFFICIENT)
                kkt.append(walk.solve(lam, min(finer * settings.tol, enough), settings.max_iter))
                points.append(walk.point(lam))
                settings.advance(1)
        return Solutions.of(points, kkt)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        yield polished(problem, point)


def _judge(problem: Problem) -> Judge:
    """The certificate's own residual, from gradients that are already at hand."""
    table = separable.penalty_table(problem)

    def judge(point: Point, gradient: Array, slack: Array) -> float:
        if problem.coupled:
            return two_norms.largest(problem, point, gradient, slack)
        batch = np.array([point.lam]), np.array([point.coef]), np.array([gradient])
        worst = separable.residuals(table, problem.blocks, problem.null, *batch)[1]
        return float(separable.largest(problem, worst[:, None], slack[None])[0])

    return judge
