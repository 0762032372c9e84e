"""Positive responses with a constant coefficient of variation."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss, clipped
from riata.losses.elementary import exp


class Gamma(Loss):
    """The gamma model with a log link: a positive response with the mean exp(eta).

        mean_i [y_i exp(-eta_i) + eta_i]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. The shape
    of the distribution does not enter.

    Args:
        y: The response, all positive.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> cost = np.exp(X[:, 0]) * rng.gamma(4, 1 / 4, 60)
        >>> fit = ri.lasso(X, ri.Gamma(cost)).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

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
