"""The certificate of latent overlap and of orthonormalised groups: that of the group lasso they reduce to."""

from riata._common.arrays import Array
from riata.certificate.base import Certifier, KKTRows
from riata.certificate.separable import SeparableCertifier
from riata.problem import Point, Problem
from riata.problem.reduction import is_reducible, reduce
from riata.problem.solutions import Solutions


class ReducedCertifier(Certifier):
    def applies(self, problem: Problem) -> bool:
        return problem.loss.smooth and is_reducible(problem)

    def kkt(self, problem: Problem, point: Point) -> float:
        return SeparableCertifier().kkt(*_reduced(problem, point))

    def suboptimality(self, problem: Problem, point: Point) -> float:
        return SeparableCertifier().suboptimality(*_reduced(problem, point))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        reduced = getattr(solutions.witnesses, "solutions", None)  # if it was the group lasso that was solved
        if reduced is None:
            return super().conclusive(problem, solutions)
        return SeparableCertifier().conclusive(reduce(problem).problem, reduced)

    def gap(self, problem: Problem, point: Point) -> float | None:
        return SeparableCertifier().gap(*_reduced(problem, point))

    def floor(self, problem: Problem, point: Point) -> float:
        return SeparableCertifier().floor(*_reduced(problem, point))

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        return SeparableCertifier().rows(*_reduced(problem, point))


def _reduced(problem: Problem, point: Point) -> tuple[Problem, Point]:
    reduction = reduce(problem)
    return reduction.problem, reduction.up(point)
