"""A piecewise-linear formula, solved as the loss with one kink a row that it equals."""

from collections.abc import Iterator

from riata._common.arrays import Array
from riata.problem import Point, Problem
from riata.problem.custom_loss import with_one_kink_a_row
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.intercept import with_middle_intercepts


class SeveralKinks(Solver):
    """Lends a solver of the hinge and quantile losses to any piecewise-linear loss."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def refuses(self, problem: Problem) -> str | None:
        return self.solver.refuses(_expanded(problem))

    def lam_max(self, problem: Problem) -> float | None:
        return self.solver.lam_max(_expanded(problem))

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        expanded = _expanded(problem)
        return with_middle_intercepts(expanded, self.solver.path(expanded, lams, settings))

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return self.solver.refinements(_expanded(problem), point, tol)


def _expanded(problem: Problem) -> Problem:
    return with_one_kink_a_row(problem) or problem
