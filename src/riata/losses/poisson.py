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

    unbounded_cause = "there is separation of some zero counts from the rest"

    def read_response(self, y: Any) -> Array:
        return checks.nonnegative(checks.vector(y, "y"), "the counts y")

    def validate(self) -> None:
        if not self.y.any():
            raise ValueError("the counts y are all zero, so no finite fit exists")

    def recession_signs(self) -> Array:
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
    """Counts with the mean exp(eta).

        mean_i [exp(eta_i) - y_i eta_i]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. An exposure
    T enters as `offset=np.log(T)`.

    Args:
        y: The counts, or any values >= 0.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> years = rng.uniform(1, 3, 60)
        >>> claims = rng.poisson(years * np.exp(X[:, 0]))
        >>> fit = ri.lasso(X, ri.Poisson(claims, offset=np.log(years))).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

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
