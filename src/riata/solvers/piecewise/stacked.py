"""The simplex method for a piecewise-linear loss with several outputs or linear constraints."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate import residual
from riata.certificate.stacked_kinks import StackedCertifier, meets_limits
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.problem.stacked_kinks import stacked_kinks
from riata.solvers.base import Settings, Solver
from riata.solvers.conic.reference import Reference
from riata.solvers.piecewise.simplex import Simplex


class StackedSimplex(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if stacked_kinks(problem) is None:
            return "it is not a piecewise-linear loss with an l1 penalty and linear constraints"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        """If the constraints keep the penalty from 0, only a search can find it."""
        stacked = stacked_kinks(problem)
        assert stacked is not None
        if not meets_limits(problem, stacked, np.zeros(problem.size)):
            return Reference("clarabel").lam_max(problem)
        return Simplex().lam_max(stacked.problem)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        stacked = stacked_kinks(problem)
        assert stacked is not None
        found = Simplex().path(stacked.problem, lams, replace(settings, start=None))
        points = [stacked.down(found.point(i)) for i in range(len(found))]
        blocks = problem.blocks
        points = [replace(each, coef=np.clip(each.coef, blocks.lower, blocks.upper)) for each in points]
        if not StackedCertifier().applies(problem):
            points = [replace(each, witness=stacked.of_kinks(each.witness)) for each in points]
        return Solutions.of(points, [residual(problem, point) for point in points])

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """More precision cannot mend a broken constraint: M was too small, or nothing is feasible."""
        stacked = stacked_kinks(problem)
        if stacked and meets_limits(problem, stacked, point.coef):
            yield from super().refinements(problem, point, tol)
