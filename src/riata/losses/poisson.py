"""Counts with a log link."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.losses.base import Loss, clipped
from riata.losses.elementary import exp


class Counts(Loss):
    """What the losses for counts share: y >= 0, and a mean proportional to exp(eta)."""

    runaway = "there is separation of some zero counts from the rest"

    def read_response(self, y: Any) -> Array:
        return checks.nonnegative(checks.vector(y, "y"), "the counts y")

    def validate(self) -> None:
        if not self.y.any():
            raise ValueError("the counts y are all zero, so no finite fit exists")

    def escapes(self) -> Array:
        return np.where(self.y == 0, -1.0, 0.0)

    def initial_intercept(self) -> Array:
        exposure = 0.0 if self.offset is None else logsumexp(self.offset, b=self.row_weights)
        return np.log(self.row_weights @ self.y) - exposure

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def saturated(self) -> float:
        """That of the Poisson loss, at eta = log y."""
        return float(self.row_weights @ (self.y - xlogy(self.y, self.y)))


class Poisson(Counts):
    """mean [exp(eta) - y eta], for y >= 0. An exposure T enters as `offset=np.log(T)`."""

    takes_float32 = True
    formula = "mean [exp(eta) - y eta]"
    latex = r"\operatorname{mean}_i\, [e^{\eta_i} - y_i \eta_i]"

    def row_loss(self, eta: Array) -> Array:
        return exp(eta) - self.y * eta

    def row_gradient(self, eta: Array) -> Array:
        return exp(eta) - self.y

    def row_curvature(self, eta: Array) -> Array:
        return exp(eta)

    @property
    def canonical(self) -> tuple[bool, Array, Array]:  # type: ignore[override]
        return False, np.array(self.row_weights), self.row_weights * self.y

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.exp(eta) - cp.multiply(self.y, eta)

    def conjugate(self, dual: Array) -> float:
        mean = clipped(dual / self.row_weights + self.y, 0, np.inf, self.y)
        return np.inf if mean is None else float(self.row_weights @ (xlogy(mean, mean) - mean))
