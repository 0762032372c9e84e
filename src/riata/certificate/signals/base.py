"""What the certificates of signals share."""

from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.certificate.base import Certifier, Limit
from riata.problem import Point, Problem
from riata.problem.signals.base import SignalProblem
from riata.problem.solutions import Solutions

MAX_SAMPLED = 1_000  # points, whose loss alone is a lower bound on the objective


class SignalCertifier(Certifier):
    kind: type[SignalProblem]

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem, self.kind)

    def floor(self, problem: Any, point: Point) -> float:
        return problem.floor

    def limits(self, problem: Any, point: Point) -> list[Limit]:
        return []


def relative_gap(gap: float, objective: float, rounding: float) -> float:
    """A gap, less what rounding alone causes, as a share of the least objective. That is above zero."""
    if gap <= rounding:
        return 0.0
    return (gap - rounding) / (objective - gap) if objective > gap else np.inf


def sampled_losses(problem: SignalProblem, solutions: Solutions) -> Array:
    """The loss over a few of the points, for each solution that has a witness; 0 for any other."""
    if solutions.witnesses is None or not isinstance(solutions.coefs, np.ndarray):
        return np.zeros(len(solutions))
    sample = slice(None, None, problem.size // MAX_SAMPLED + 1)
    residuals = solutions.coefs[:, sample] + solutions.intercepts[:, None] - problem.loss.y[sample]
    return (
        residuals**2 @ problem.loss.weights[sample] * [(each is not None) / 2 for each in solutions.witnesses]
    )
