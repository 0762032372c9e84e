"""The fast path of an additive model with a kernel norm on each component, and maybe a data norm too."""

from collections.abc import Iterator

import numpy as np

from riata._common.arrays import Array
from riata._numerics.threads import own_threads
from riata.certificate import separable, two_norms
from riata.certificate.sufficiency import MIN_SUFFICIENT, Sufficiency
from riata.penalties.components import KernelGroups, TwoNorms
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.additive.path import AdditivePath, KktResidual
from riata.solvers.smooth.polish import polished

MIN_RATIO = 0.5  # of one lam to the last; continuation lambdas fill a wider gap
MIN_CONTINUATION = 1e-5  # of lam_max: below this, the components no longer change
CONTINUATION_TOL = 1e-3


class AdditiveSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        terms = problem.terms
        n, p = problem.design.shape
        if not (len(terms) == 1 and isinstance(terms[0], KernelGroups | TwoNorms) and problem.loss.smooth):
            return "the model is not additive with kernel norms and a smooth loss"
        if isinstance(terms[0], KernelGroups) and problem.loss.quadratic and n > 2 * p:
            return "on tall data the group lasso's Gram matrix is quicker"
        return None if problem.null.complete else "too many columns are unpenalised"

    def lam_max(self, problem: Problem) -> float | None:
        term = problem.terms[0]
        null = problem.null
        if isinstance(term, TwoNorms):
            return float(term.dual_norms(null.gradient).max())
        return problem.blocks.lam_max(null.coef, null.gradient)

    @own_threads()
    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        lam_max = self.lam_max(problem) or 0.0
        start = Point(lam_max, problem.null.coef, problem.null.intercept)
        if settings.start and lams[0] < lam_max:
            start = settings.start
        path = AdditivePath(problem, _kkt_residual(problem), start)
        sufficiency = two_norms.sufficiency(problem) if problem.coupled else Sufficiency.of(problem)
        # The residual is relative to the null gradient, so a tiny lam needs more. So does a single fit.
        shares = 1e-3 if len(lams) == 1 else np.clip(1e3 * lams / (lam_max or 1.0), 1e-3, 1.0)
        points = []
        kkt = []
        with np.errstate(all="ignore"):
            sufficient = np.maximum(sufficiency.residuals(lams), MIN_SUFFICIENT)
            targets = np.minimum(shares * settings.tol, sufficient)
            for lam, target in zip(lams.tolist(), targets.tolist(), strict=True):
                while max(lam, MIN_CONTINUATION * lam_max) < MIN_RATIO * min(path.lam, lam_max):
                    path.solve(MIN_RATIO * min(path.lam, lam_max), CONTINUATION_TOL, settings.max_iter)
                point, residual = path.solve(lam, target, settings.max_iter)
                points.append(point)
                kkt.append(residual)
                settings.advance(1)
        return Solutions.of(points, kkt)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        yield polished(problem, point)


def _kkt_residual(problem: Problem) -> KktResidual:
    """The certificate's own residual, from gradients that are already at hand."""
    table = separable.penalty_table(problem)

    def residual(point: Point, gradient: Array, intercept_gradient: Array) -> float:
        if problem.coupled:
            return two_norms.largest(problem, point, gradient, intercept_gradient)
        batch = np.array([point.lam]), np.array([point.coef]), np.array([gradient])
        worst = separable.residuals(table, problem.blocks, problem.null, *batch)[1]
        return float(separable.largest(problem, worst[:, None], intercept_gradient[None])[0])

    return residual
