"""Least squares."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss


class Gaussian(Loss):
    """mean (y - eta)^2 / 2. A response with two or more columns is multitask: its columns' losses add."""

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
        halved = (eta - self.y) ** 2 / 2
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
        return self.row_weights @ self.y + super().initial_intercept()
