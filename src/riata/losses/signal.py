"""The losses of signals. They are sums, not means."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import rel_entr

from riata._common.arrays import Array, Expression
from riata.losses.gaussian import Gaussian


class SquaredSum(Gaussian):
    """sum w (y - eta)^2 / 2, plus the `scatter` within any rows that were pooled. Takes clean arrays."""

    formula = "sum w (y - b)^2 / 2"
    latex = r"\tfrac12 \textstyle\sum_i w_i (y_i - \beta_i)^2"

    def __init__(self, y: Array, weights: Array, scatter: float = 0.0) -> None:
        self.y = y
        self.weights = weights
        self.scatter = scatter
        self.offset = None
        self.row_indexes = {}
        self.tasks = []

    @cached_property
    def row_weights(self) -> Array:
        return self.weights

    @cached_property
    def extremes(self) -> Array:
        return np.array([self.y.min(), self.y.max()])

    @cached_property
    def centre(self) -> float:
        """The weighted mean of y."""
        return float(
            self.y.mean() if self.weights.strides == (0,) else np.average(self.y, weights=self.weights)
        )

    def value(self, eta: Array) -> Any:
        return super().value(eta) + self.scatter

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        return super().expr(eta)[0] + self.scatter, []

    def baseline(self, intercept: bool) -> Array:
        return np.full(len(self), self.centre)

    def deviance(self, eta: Array) -> Any:
        return super().deviance(eta) / self.weights.sum()

    def score(self, measure: str, eta: Array) -> Array:
        return np.abs(self.y - eta) ** (1 if measure == "mae" else 2) @ self.weights / self.weights.sum()


class RelativeEntropy(SquaredSum):
    """sum eta log(eta / reference). Its deviance and scores are still squared errors from the observed y."""

    formula = "sum q log(q / u)"
    latex = r"\textstyle\sum_k q_k \log(q_k / u_k)"
    per_row = ("y", "reference")
    smooth = False
    quadratic = False

    def __init__(self, y: Array, weights: Array, reference: Array) -> None:
        super().__init__(y, weights)
        self.reference = reference

    def value(self, eta: Array) -> Any:
        return rel_entr(eta, self.reference).sum(axis=-1)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.sum(cp.rel_entr(eta, self.reference)), []

    def baseline(self, intercept: bool) -> Array:
        return self.reference

    def saturated(self) -> float:
        """The least value, at eta = reference / e, were eta not bound to sum to 1."""
        return float(-self.reference.sum() / np.e)

    def deviance(self, eta: Array) -> Any:
        return self.score("mse", eta)
