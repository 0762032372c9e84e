"""Positive responses with a constant coefficient of variation."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss, clipped
from riata.losses.elementary import exp


class Gamma(Loss):
    """mean [y exp(-eta) + eta], for y > 0: the gamma model with a log link. Its shape does not enter."""

    formula = "mean [y exp(-eta) + eta]"
    latex = r"\operatorname{mean}_i\, [y_i e^{-\eta_i} + \eta_i]"

    def read_response(self, y: Any) -> Array:
        values = checks.vector(y, "y")
        if (values <= 0).any():
            row = np.argmax(values <= 0)
            raise ValueError(f"y must be positive for the Gamma loss, but row {row} is {values[row]:g}")
        return values

    def row_loss(self, eta: Array) -> Array:
        return self.row_curvature(eta) + eta

    def row_gradient(self, eta: Array) -> Array:
        return 1 - self.row_curvature(eta)

    def row_curvature(self, eta: Array) -> Array:
        return self.y * exp(-eta)

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.exp(np.log(self.y) - eta) + eta

    def conjugate(self, dual: Array) -> float:
        ratio = clipped(1 - dual / self.row_weights, 0, np.inf)  # y over its mean
        return np.inf if ratio is None else float(self.row_weights @ (xlogy(ratio, ratio / self.y) - ratio))

    def initial_intercept(self) -> Array:
        return logsumexp(np.log(self.y) - (0.0 if self.offset is None else self.offset), b=self.row_weights)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def saturated(self) -> float:
        return float(1 + self.row_weights @ np.log(self.y))
