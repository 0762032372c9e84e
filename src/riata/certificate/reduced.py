"""The certificate of latent overlap and of orthonormalised groups: that of the group lasso they reduce to."""

from riata._common.arrays import Array
from riata.certificate.base import Certifier, Rows
from riata.certificate.separable import Separable
from riata.problem import Point, Problem
from riata.problem.reduction import is_reducible, reduce
from riata.problem.solutions import Solutions


class Reduced(Certifier):
    def applies(self, problem: Problem) -> bool:
        return problem.loss.smooth and is_reducible(problem)

    def kkt(self, problem: Problem, point: Point) -> float:
        return Separable().kkt(*_reduced(problem, point))

    def suboptimality(self, problem: Problem, point: Point) -> float:
        return Separable().suboptimality(*_reduced(problem, point))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        reduced = getattr(solutions.witnesses, "solutions", None)  # if it was the group lasso that was solved
        if reduced is None:
            return super().conclusive(problem, solutions)
        return Separable().conclusive(reduce(problem).problem, reduced)

    def gap(self, problem: Problem, point: Point) -> float | None:
        return Separable().gap(*_reduced(problem, point))

    def floor(self, problem: Problem, point: Point) -> float:
        return Separable().floor(*_reduced(problem, point))

    def rows(self, problem: Problem, point: Point) -> Rows:
        return Separable().rows(*_reduced(problem, point))


def _reduced(problem: Problem, point: Point) -> tuple[Problem, Point]:
    reduction = reduce(problem)
    return reduction.problem, reduction.up(point)
