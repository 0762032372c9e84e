"""Least squares."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss


class Gaussian(Loss):
    """Least squares. A plain array in the place of a loss means this one.

        mean_i (y_i - eta_i)^2 / 2

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted.

    Args:
        y: The response. With K > 1 columns the model is multitask: eta has K too, and their losses add.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or an array of the shape of eta.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> loss = ri.Gaussian(y, weights=rng.uniform(1, 2, 60))
        >>> ri.lasso(X, loss).fit(0.1).coef.nonzero()[0]
        array([0, 1])
    """

    formula = "mean (y - eta)^2 / 2"
    latex = r"\tfrac12 \operatorname{mean}_i\, (y_i - \eta_i)^2"
    quadratic = True

    def read_response(self, y: Any) -> Array:
        self.tasks = [str(name) for name in getattr(y, "columns", ())]
        return checks.response(y, "y (labels need a loss, such as Binomial(y))")

    @property
    def output_names(self) -> list[str]:
        return self.tasks if self.outputs and self.tasks else super().output_names

    def row_loss(self, eta: Array) -> Array:
        halved = np.subtract(eta, self.y, dtype=float)  # in place from here, since a batch is large
        halved *= halved
        halved /= 2
        return halved.sum(axis=-1) if self.outputs else halved

    def row_gradient(self, eta: Array) -> Array:
        return eta - self.y

    def row_curvature(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.sum_squares(cp.multiply(np.sqrt(self.entry_weights), eta - self.y)) / 2, []

    def conjugate(self, dual: Array) -> float:
        return float(np.sum(dual * (self.y + dual / (2 * self.entry_weights))))

    def initial_intercept(self) -> Array:
        residuals = self.y if self.offset is None else self.y - self.offset
        total = self.weights.sum()
        mean = self.weights @ residuals / total
        return mean + self.weights @ (residuals - mean) / total  # less the first pass's rounding

    @property
    def intercept_in_closed_form(self) -> bool:
        return True
