"""Counts with a log link."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from riata import checks
from riata.arrays import Array, Expression
from riata.losses.base import Loss
from riata.losses.elementary import exp


class Poisson(Loss):
    """mean [exp(eta) - y eta], for y >= 0. An exposure T enters as `offset=np.log(T)`."""

    formula = "mean [exp(eta) - y eta]"
    latex = r"\operatorname{mean}_i\, [e^{\eta_i} - y_i \eta_i]"
    runaway = "there is perfect separation of zero counts from the rest"

    def read_response(self, y: Any) -> Array:
        return checks.nonnegative(checks.vector(y, "y"), "the counts y")

    def validate(self) -> None:
        if not self.y.any():
            raise ValueError("the counts y are all zero, so no finite fit exists")

    def row_loss(self, eta: Array) -> Array:
        return exp(eta) - self.y * eta

    def row_gradient(self, eta: Array) -> Array:
        return exp(eta) - self.y

    def row_curvature(self, eta: Array) -> Array:
        return exp(eta)

    def gradient(self, eta: Array) -> Array:
        gradient = exp(eta)
        gradient -= self.y
        gradient *= self.row_weights
        return gradient

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.exp(eta) - cp.multiply(self.y, eta)

    def conjugate(self, dual: Array) -> float:
        mean = np.maximum(dual / self.row_weights + self.y, 0)
        return float(self.row_weights @ (xlogy(mean, mean) - mean))

    def escapes(self) -> Array:
        return np.where(self.y == 0, -1.0, 0.0)

    def initial_intercept(self) -> Array:
        exposure = 0.0 if self.offset is None else logsumexp(self.offset, b=self.row_weights)
        return np.log(self.row_weights @ self.y) - exposure

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def saturated(self) -> float:
        return float(self.row_weights @ (self.y - xlogy(self.y, self.y)))
