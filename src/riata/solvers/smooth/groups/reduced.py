"""The fast path of latent overlap and of orthonormalised groups."""

from collections.abc import Iterator
from dataclasses import replace

from riata._common.arrays import Array
from riata.problem import Point, Problem
from riata.problem.reduction import is_reducible, reduce
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.solver import WorkingSetSolver


class ReducedSolver(WorkingSetSolver):
    """Solves the plain group lasso that the problem reduces to."""

    def refuses(self, problem: Problem) -> str | None:
        if is_reducible(problem):
            return super().refuses(reduce(problem).problem)
        return super().refuses(problem) or "the penalty needs no change of coordinates"

    def lam_max(self, problem: Problem) -> float | None:
        return WorkingSetSolver().lam_max(reduce(problem).problem)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        reduction = reduce(problem)
        start = None if settings.start is None else reduction.up(settings.start)
        # With room to spare, a fit is certified from its coefficients alone too, whose best split may differ.
        finer = replace(settings, start=start, tol=settings.tol / 3)
        return reduction.down(super().path(reduction.problem, lams, finer))

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        reduction = reduce(problem)
        return map(reduction.down, super().refinements(reduction.problem, reduction.up(point), tol))
