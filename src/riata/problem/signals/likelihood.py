"""A signal under any smooth loss, such as counts or classes.

With g and h the loss's gradient and curvature at b, its quadratic model is a signal under squared error,

    sum_i h_i (z_i - t_i)^2 / 2 + penalty(t),    z = b - g / h.

That has the gradient g at t = b, for any h > 0. So b is optimal exactly when it solves its own model.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array, frozen
from riata.losses.signal import SquaredSum
from riata.problem import Point
from riata.problem.signals.base import SignalProblem

MIN_CURVATURE = 1e-10  # of the constant fit's: where the loss is flat, z would be lost to rounding
MAX_STEP = 1e4  # |z - b|, in units of the constant fit's residuals; where the loss is linear, it has no limit


@dataclass(frozen=True, eq=False)
class LikelihoodProblem(SignalProblem):
    """Its loss is a `PooledLoss`. `template` is a signal with the same terms, under squared error."""

    loss: Any
    template: Any = field(kw_only=True)

    @property
    def term(self) -> Any:
        return self.terms[0]

    def penalty(self, point: Point) -> float:
        return self.template.penalty(point)

    @cached_property
    def constant(self) -> Array:
        """The best constant fit."""
        return self.loss.baseline(True)

    @cached_property
    def _scales(self) -> tuple[float, float]:
        """At the constant fit: the curvature of a unit of weight, and the size of a residual."""
        weights = self.loss.weights
        live = weights > 0
        curvature = float(self.loss.curvature(self.constant).diagonal.sum() / weights.sum()) or 1.0
        slope = np.sqrt(np.sum(self.loss.gradient(self.constant)[live] ** 2 / weights[live]) / weights.sum())
        return curvature, float(slope) / curvature or 1.0

    def model_at(self, point: Point, damping: float = 1.0) -> Any:
        """The quadratic model at a point. No z is farther from it than MAX_STEP / `damping` residuals."""
        eta = point.coef + point.intercept
        typical, residual = self._scales
        with np.errstate(all="ignore"):
            gradient = self.loss.gradient(eta)
            least = MIN_CURVATURE * typical * self.loss.weights + abs(gradient) * damping / (
                MAX_STEP * residual
            )
            curvature = np.maximum(self.loss.curvature(eta).diagonal, least)
            response = eta - np.divide(gradient, curvature, out=np.zeros(len(eta)), where=curvature != 0)
        loss = SquaredSum(frozen(response), frozen(curvature))
        return type(self.template).of(loss, list(self.terms), self.columns, self.intercept)
