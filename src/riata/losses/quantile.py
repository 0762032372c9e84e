"""Quantile regression."""

from functools import cached_property
from typing import Any

from riata._common import checks
from riata._common.arrays import EPS, Array
from riata._common.keywords import explains_keywords
from riata.losses.piecewise import PiecewiseLinear, weighted_quantile


class Quantile(PiecewiseLinear):
    """The pinball loss, under which eta estimates the q-th quantile of y.

        mean_i max(q (y_i - eta_i), (1 - q) (eta_i - y_i))

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted.
    Cross-validation's "deviance" is twice the mean loss, and "pinball" is the mean loss.

    Args:
        y: The response.
        q: Strictly between 0 and 1. At 0.5 the loss is half the mean absolute error.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> fit = ri.lasso(X, ri.Quantile(y, q=0.9)).fit(0.01)
        >>> bool(np.mean(y <= fit.predict(X) + 1e-9) >= 0.9)
        True

    References:
        Koenker and Bassett (1978), Regression quantiles.
    """

    measures = ("deviance", "pinball", "mse", "mae")

    @explains_keywords
    def __init__(
        self, y: Any, q: float = 0.5, *, weights: Any = None, frequencies: Any = None, offset: Any = None
    ) -> None:
        self.q = checks.number(q, "q", 0, 1, strict=True)
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        self.formula = f"mean max({self.q:g} (y - eta), {1 - self.q:g} (eta - y))"
        self.latex = rf"\operatorname{{mean}}_i\, \rho_{{{self.q:g}}}(y_i - \eta_i)"

    def row_slopes(self) -> tuple[float, float]:
        return -self.q, 1 - self.q

    @cached_property
    def predictor_scale(self) -> float:
        """The median distance from the median, ties apart, so that outliers do not set the unit."""
        centre = weighted_quantile(self.kinks, self.row_weights, 0.5)
        distances = abs(self.kinks - centre)
        apart = distances > 100 * EPS * abs(self.y)
        if not apart.any():
            return abs(centre) or 1.0
        return weighted_quantile(distances[apart], self.weights[apart], self.weights[apart].sum() / 2)

    def score(self, measure: str, eta: Array) -> Array:
        return self.value(eta) if measure == "pinball" else super().score(measure, eta)
