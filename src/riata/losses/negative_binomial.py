"""Over-dispersed counts."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from riata._common import checks
from riata._common.arrays import Array, Expression, frozen
from riata._common.keywords import explains_keywords
from riata.losses.base import clipped
from riata.losses.elementary import exp, logistic_density, softplus
from riata.losses.estimates import MAX_THETA, best_thetas
from riata.losses.poisson import Counts
from riata.losses.profiled import Profiled

MIN_STIRLING_THETA = (
    100.0  # beyond this theta, differences of log-gammas cancel and Stirling's series is exact
)
MAX_TRUSTED_THETA = 4.0  # a greater estimate of theta may be a local optimum


class NegativeBinomial(Profiled, Counts):
    """Over-dispersed counts, with the mean mu = exp(eta) and the variance mu + mu^2 / theta.

        mean_i [(y_i + theta) log(1 + exp(eta_i) / theta) - y_i eta_i]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted.

    Args:
        y: The counts.
        theta: The shape. If None, it is estimated by maximum likelihood along with the coefficients: the loss
            then has the further term -log[Gamma(y + theta) / (Gamma(theta) theta^y)], and is not convex.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = rng.poisson(np.exp(1 + X[:, 0]) * rng.gamma(2, 1 / 2, 60))
        >>> fit = ri.lasso(X, ri.NegativeBinomial(y, theta=2)).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

    @explains_keywords
    def __init__(
        self,
        y: Any,
        theta: float | None = None,
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
    ) -> None:
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        self.estimated = theta is None
        self.convex = not self.estimated
        self.parameter = None if theta is None else checks.number(theta, "theta", strict=True)
        text = "(y + theta) log(1 + exp(eta) / theta) - y eta"
        latex = r"(y_i + \theta) \log(1 + e^{\eta_i} / \theta) - y_i \eta_i"
        if self.estimated:
            self.formula = f"min_theta mean [{text} - log(Gamma(y + theta) / Gamma(theta) / theta^y)]"
            latex += r" - \log \frac{\Gamma(y_i + \theta)}{\Gamma(\theta)\, \theta^{y_i}}"
            self.latex = rf"\min_\theta \operatorname{{mean}}_i\, [{latex}]"
        else:
            self.formula = f"mean [{text}] (theta = {self.parameter:g})"
            self.latex = rf"\operatorname{{mean}}_i\, [{latex}]_{{\theta = {self.parameter:g}}}"

    @property
    def theta(self) -> float | None:
        return self.parameter

    def row_loss(self, eta: Array) -> Array:
        theta = self.parameter_at(eta)
        spread = softplus(eta - np.log(theta), np.ones(len(self)), np.zeros(len(self)))
        loss = (self.y + theta) * spread - self.y * eta
        if self.estimated:
            counts, place, _ = self._distinct
            loss -= _log_rising(counts, theta)[..., place]
        return loss

    def row_gradient(self, eta: Array) -> Array:
        theta = self.parameter_at(eta)
        mean = exp(np.minimum(eta, 600.0))
        return (mean - self.y) / (1 + mean / theta)

    def row_curvature(self, eta: Array) -> Array:
        theta = self.parameter_at(eta)
        return (self.y + theta) * logistic_density(eta - np.log(theta))

    @cached_property
    def _distinct(self) -> tuple[Array, Array, Array]:
        """The distinct counts, each row's place among them, and their weights."""
        counts, place = np.unique(self.y, return_inverse=True)
        return counts, place, np.bincount(place, self.row_weights)

    def estimate(self, etas: Array) -> Array:
        """One large count that is fitted well can hide a better, smaller theta, so look from below too."""
        counts, _, masses = self._distinct
        means = exp(np.clip(etas, -300.0, 300.0))
        data = (frozen(self.y), self.row_weights, counts, masses)
        thetas = best_thetas(means, *data, MAX_THETA)
        for row in np.flatnonzero(thetas > MAX_TRUSTED_THETA):
            found = best_thetas(means[row : row + 1], *data, 1.0)[0], thetas[row]
            if found[0] < found[1] / 2:
                thetas[row] = min(found, key=lambda theta: self.replaced(parameter=theta).value(etas[row]))
        return thetas

    @property
    def not_dcp(self) -> str | None:
        return "the negative binomial loss is not convex in theta" if self.parameter is None else None

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        if (theta := self.parameter) is None:
            return super().row_expr(eta)
        loss = cp.multiply(self.y + theta, cp.logistic(eta - np.log(theta))) - cp.multiply(self.y, eta)
        return loss - _log_rising(self.y, theta) if self.estimated else loss

    def conjugate(self, dual: Array) -> float | None:
        if self.estimated:
            return None
        tilted = clipped(self.y + dual / self.row_weights, 0, self.y + self.parameter, 1 + self.y)
        return np.inf if tilted is None else self._conjugate_at(tilted)

    def _conjugate_at(self, tilted: Array) -> float:
        """The supremum of tilted * eta - (y + theta) log(1 + exp(eta) / theta)."""
        total = self.y + self.parameter
        each = xlogy(tilted, tilted * self.parameter / total) + xlog1py(total - tilted, -tilted / total)
        return float(self.row_weights @ each)

    def saturated(self) -> float:
        # With theta free, a perfect fit sends it to infinity, where the loss is Poisson's.
        return super().saturated() if self.estimated else -self._conjugate_at(self.y)


def _log_rising(y: Array, theta: Any) -> Array:
    """log[Gamma(y + theta) / (Gamma(theta) theta^y)]."""

    def remainder(x: Array) -> Array:
        return (1 / 12 - (1 / 360 - 1 / 1260 / x**2) / x**2) / x

    series = (y + theta - 0.5) * np.log1p(y / theta) - y + remainder(y + theta) - remainder(theta)
    return np.where(
        theta > MIN_STIRLING_THETA, series, gammaln(y + theta) - gammaln(theta) - y * np.log(theta)
    )
