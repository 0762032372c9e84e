"""Quantile regression."""

from functools import cached_property
from typing import Any

from riata._common import checks
from riata._common.arrays import EPS, Array
from riata.losses.piecewise import PiecewiseLinear, weighted_quantile


class Quantile(PiecewiseLinear):
    """mean max(q r, (q - 1) r) with r = y - eta: the pinball loss, whose eta is the q-th quantile of y.

    Cross-validation's "deviance" is twice the mean loss, and "pinball" is the mean loss.

    Args:
        y: The response.
        q: Strictly between 0 and 1. At 0.5 the loss is half the mean absolute error.
    """

    measures = ("deviance", "pinball", "mse", "mae")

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
    def reach(self) -> float:
        """The median distance from the median, ties apart, so that outliers do not set the unit."""
        centre = weighted_quantile(self.kinks, self.row_weights, 0.5)
        distances = abs(self.kinks - centre)
        apart = distances > 100 * EPS * abs(self.y)
        if not apart.any():
            return abs(centre) or 1.0
        return weighted_quantile(distances[apart], self.weights[apart], self.weights[apart].sum() / 2)

    def score(self, measure: str, eta: Array) -> Array:
        return self.value(eta) if measure == "pinball" else super().score(measure, eta)
