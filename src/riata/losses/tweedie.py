"""Non-negative amounts with exact zeros, such as insurance claims or rainfall."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata._common.keywords import explains_keywords
from riata.losses.elementary import exp
from riata.losses.poisson import Counts


class Tweedie(Counts):
    """The compound Poisson-gamma model: y >= 0 has the mean mu = exp(eta), and a variance like mu^p.

        mean_i [exp((2 - p) eta_i) / (2 - p) + y_i exp((1 - p) eta_i) / (p - 1)]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, p is `power`, and the mean is
    weighted. The dispersion does not enter.

    Args:
        y: The response, with no negative value.
        power: Strictly between 1, which is `Poisson`, and 2, which is `Gamma`.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((80, 5))
        >>> paid = rng.gamma(2 * rng.poisson(np.exp(X[:, 0])))
        >>> fit = ri.lasso(X, ri.Tweedie(paid, power=1.5)).fit(0.2)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

    unbounded_cause = "there is separation of some zeros of y from the rest"

    @explains_keywords
    def __init__(
        self, y: Any, power: float = 1.5, *, weights: Any = None, frequencies: Any = None, offset: Any = None
    ) -> None:
        self.power = checks.number(power, "power", 1, 2, strict=True)
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        self.formula = f"mean [exp((2 - p) eta) / (2 - p) + y exp((1 - p) eta) / (p - 1)] (p = {power:g})"
        self.latex = (
            r"\operatorname{mean}_i\, [e^{(2 - p) \eta_i} / (2 - p) + y_i e^{(1 - p) \eta_i} / (p - 1)]"
            rf"_{{p = {power:g}}}"
        )

    def read_response(self, y: Any) -> Array:
        return checks.nonnegative(checks.vector(y, "y"), "y")

    def validate(self) -> None:
        if not self.y.any():
            raise ValueError("y is all zero, so no finite fit exists")

    def _parts(self, eta: Array) -> tuple[Array, Array]:
        """mu^(2 - p), and y mu^(1 - p). The second stays 0 where y is, however low eta falls."""
        return exp((2 - self.power) * eta), self.y * exp((1 - self.power) * (self.y > 0) * eta)

    def row_loss(self, eta: Array) -> Array:
        rising, falling = self._parts(eta)
        return rising / (2 - self.power) + falling / (self.power - 1)

    def row_gradient(self, eta: Array) -> Array:
        rising, falling = self._parts(eta)
        return rising - falling

    def row_curvature(self, eta: Array) -> Array:
        rising, falling = self._parts(eta)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        p = self.power
        positive = self.y > 0
        falling = cp.exp(np.log(np.where(positive, self.y, 1.0)) + cp.multiply((1 - p) * positive, eta))
        return cp.exp((2 - p) * eta) / (2 - p) + cp.multiply(positive / (p - 1), falling)

    def saturated(self) -> float:
        """At eta = log y."""
        p = self.power
        return float(self.row_weights @ self.y ** (2 - p)) / ((2 - p) * (p - 1))
