"""The certificate of a signal under any smooth loss: that of the loss's quadratic model at the point."""

from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.certificate.base import KKTRows
from riata.certificate.signals.base import SignalCertifier
from riata.certificate.signals.steps import StepCertifier
from riata.certificate.signals.trend import TrendCertifier
from riata.problem import Point
from riata.problem.signals.likelihood import LikelihoodProblem
from riata.problem.signals.trend import TrendProblem
from riata.problem.solutions import Solutions


class LikelihoodCertifier(SignalCertifier):
    kind = LikelihoodProblem

    def kkt(self, problem: Any, point: Point) -> float:
        model = problem.model_at(point)
        if not (np.isfinite(model.loss.y).all() and np.isfinite(model.loss.weights).all()):
            return np.inf
        return _certifier(problem).kkt(model, point)

    def suboptimality(self, problem: Any, point: Point) -> float:
        return _certifier(problem).suboptimality(problem.model_at(point), point)

    def conclusive(self, problem: Any, solutions: Solutions) -> Array:
        each = (solutions.take(np.array([i])) for i in range(len(solutions)))
        return np.concatenate(
            [_certifier(problem).conclusive(problem.model_at(one.point(0)), one) for one in each]
        )

    def floor(self, problem: Any, point: Point) -> float:
        return problem.model_at(point).floor

    def rows(self, problem: Any, point: Point) -> KKTRows:
        return _certifier(problem).rows(problem.model_at(point), point)


def _certifier(problem: LikelihoodProblem) -> SignalCertifier:
    return TrendCertifier() if isinstance(problem.template, TrendProblem) else StepCertifier()
