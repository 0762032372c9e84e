"""The certificate of a piecewise-linear loss with several outputs or linear constraints."""

import numpy as np

from riata._common.arrays import Array
from riata.certificate.feasibility import leeway
from riata.certificate.general import GeneralCertifier
from riata.certificate.kinks import Kinks
from riata.certificate.piecewise import PiecewiseCertifier
from riata.problem import Point, Problem
from riata.problem.stacked_kinks import StackedKinks, StackedWitness, stacked_kinks


def meets_limits(problem: Problem, stacked: StackedKinks, coef: Array) -> bool:
    matrix, constant = stacked.limits
    return bool((matrix @ coef + constant <= abs(matrix) @ leeway(problem, coef)).all())


class StackedCertifier(GeneralCertifier):
    """A point that has a witness must be feasible, and solve the stacked problem. Others take a cone step."""

    def applies(self, problem: Problem) -> bool:
        """Bounds alone are within `PiecewiseCertifier`'s reach."""
        return bool(problem.loss.outputs or problem.coupled) and stacked_kinks(problem) is not None

    def kkt(self, problem: Problem, point: Point) -> float:
        if not (stacked := _witnessed(problem, point)):
            return super().kkt(problem, point)
        if not meets_limits(problem, stacked, point.coef):
            return np.inf
        residuals = Kinks(stacked.problem).at(stacked.up(point)).residuals(point.witness.u)
        # The constraints' steep slopes must not set the unit.
        return residuals.kkt * max(residuals.unit / stacked.total_slope, 1.0)

    def suboptimality(self, problem: Problem, point: Point) -> float:
        if not (stacked := _witnessed(problem, point)):
            return super().suboptimality(problem, point)
        if not meets_limits(problem, stacked, point.coef):
            return np.inf
        return PiecewiseCertifier().suboptimality(stacked.problem, stacked.up(point))


def _witnessed(problem: Problem, point: Point) -> StackedKinks | None:
    stacked = stacked_kinks(problem)
    fits = (
        stacked
        and isinstance(point.witness, StackedWitness)
        and len(point.witness.u) == len(stacked.problem.loss)
    )
    return stacked if fits else None
