"""Least squares that resists outliers."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss, clipped
from riata.losses.curvature import Curvature, Diagonal


class Huber(Loss):
    """mean H(y - eta), where H(r) is r^2 / 2 up to |r| = delta, and delta (|r| - delta / 2) beyond.

    Args:
        y: The response.
        delta: Where the loss turns linear, in the units of y; often 1.345 times the noise's deviation.
    """

    def __init__(
        self, y: Any, delta: float, *, weights: Any = None, frequencies: Any = None, offset: Any = None
    ) -> None:
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        self.delta = checks.number(delta, "delta", strict=True)
        self.formula = f"mean huber(y - eta; delta = {self.delta:g})"
        self.latex = rf"\operatorname{{mean}}_i\, H_{{{self.delta:g}}}(y_i - \eta_i)"

    def row_loss(self, eta: Array) -> Array:
        size = np.abs(eta - self.y)
        inner = np.minimum(size, self.delta)
        return inner * (size - inner / 2)

    def row_gradient(self, eta: Array) -> Array:
        return np.clip(eta - self.y, -self.delta, self.delta)

    def row_curvature(self, eta: Array) -> Array:
        return (np.abs(eta - self.y) <= self.delta).astype(float)

    def curvature_after(self, eta: Array, expected: Array) -> Curvature:
        """Newton's method for the pair (eta, slope), on max(delta, |r|) slope = delta r.

        A row that a step carried right across its quadratic part then has curvature, which draws it back.
        """
        excess, slope = eta - self.y, np.clip(expected / (self.delta * self.row_weights), -1, 1)
        outside = self.delta * (1 - slope * np.sign(excess)) / np.maximum(abs(excess), self.delta)
        return Diagonal(self.row_weights * np.where(abs(excess) <= self.delta, 1.0, outside))

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.huber(eta - self.y, self.delta) / 2

    def conjugate(self, dual: Array) -> float:
        slope = clipped(dual / self.row_weights, -self.delta, self.delta, self.delta)
        return np.inf if slope is None else float(self.row_weights @ (slope * (self.y + slope / 2)))

    def initial_intercept(self) -> Array:
        residuals = self.y if self.offset is None else self.y - self.offset
        return np.quantile(residuals, 0.5, weights=self.weights, method="inverted_cdf")
