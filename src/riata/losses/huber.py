"""Least squares that resists outliers."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata._common.keywords import explains_keywords
from riata.losses.base import Loss, clipped
from riata.losses.curvature import Curvature, Diagonal


class Huber(Loss):
    """Least squares that resists outliers.

        mean_i H(y_i - eta_i),   H(r) = r^2 / 2 if |r| <= delta, else delta (|r| - delta / 2)

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted.

    Args:
        y: The response.
        delta: Where the loss turns linear, in the units of y; often 1.345 times the noise's deviation.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> y[0] = 1000.0
        >>> ri.lasso(X, ri.Huber(y, delta=0.5)).fit(0.05).coef[:2].round()
        array([ 2., -2.])

    References:
        Huber (1964), Robust estimation of a location parameter.
    """

    @explains_keywords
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
        excess = eta - self.y
        slope = np.clip(expected / (self.delta * self.row_weights), -1, 1)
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
