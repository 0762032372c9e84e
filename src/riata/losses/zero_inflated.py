"""Counts with extra zeros."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from riata.arrays import Array
from riata.losses.elementary import exp
from riata.losses.profiled import Profiled


class ZeroInflatedPoisson(Profiled):
    """A count is zero with probability pi, and otherwise Poisson with mean mu = exp(eta).

    The loss is -mean log[pi 1{y = 0} + (1 - pi) exp(-mu) mu^y / y!], with one pi for all rows, estimated by
    maximum likelihood along with the coefficients. It is not convex.
    """

    formula = "min_pi -mean log[pi 1(y = 0) + (1 - pi) exp(y eta - exp(eta)) / y!]"
    latex = (
        r"\min_\pi\, -\operatorname{mean}_i \log[\pi\, 1_{y_i = 0}"
        r" + (1 - \pi)\, e^{y_i \eta_i - e^{\eta_i}} / y_i!]"
    )
    convex = False

    @property
    def zero_probability(self) -> float | None:
        return self.parameter

    @cached_property
    def _zeros(self) -> Array:
        return np.flatnonzero(self.y == 0)

    @cached_property
    def _log_factorials(self) -> Array:
        return gammaln(self.y + 1)

    def _zero_logs(self, eta: Array) -> tuple[Array, Array]:
        """For the rows with y = 0: the log chance of a Poisson zero, and of any zero."""
        pi = self.parameter_at(eta)
        with np.errstate(divide="ignore"):
            sampled = np.log1p(-pi) - exp(np.minimum(eta[..., self._zeros], 700.0))
            return sampled, np.logaddexp(np.log(pi), sampled)

    def row_loss(self, eta: Array) -> Array:
        loss = exp(eta) - self.y * eta + self._log_factorials - np.log1p(-self.parameter_at(eta))
        loss[..., self._zeros] = -self._zero_logs(eta)[1]
        return loss

    def row_gradient(self, eta: Array) -> Array:
        gradient, (sampled, zero) = exp(eta) - self.y, self._zero_logs(eta)
        gradient[..., self._zeros] = exp(eta[..., self._zeros] + (sampled - zero))
        return gradient

    def row_curvature(self, eta: Array) -> Array:
        # The observed curvature at this pi, or 0 where that is negative.
        curvature, (sampled, zero) = exp(np.minimum(eta, 700.0)), self._zero_logs(eta)
        share, mean = np.exp(sampled - zero), curvature[..., self._zeros]
        curvature[..., self._zeros] = share * mean * np.maximum(1 - mean * (1 - share), 0)
        return curvature

    def estimate(self, eta: Array) -> float:
        # pi solves 1 / sum_zeros (w / P(zero)) = 1. That is concave and increasing in pi, so Newton's steps
        # rise to the root from any start below it.
        mean, weights = exp(eta[self._zeros]), self.row_weights[self._zeros]
        chance, rest = exp(-mean), -np.expm1(-mean)
        pi = np.max((weights - chance) / rest, initial=0.0)
        for _ in range(100):
            zero = chance + pi * rest
            total = np.sum(weights / zero)
            if not total > 1 + 1e-15:
                break
            last, pi = pi, pi + total * (total - 1) / np.sum(weights / zero * rest / zero)
            if pi - last <= 1e-10 * pi:
                break
        return float(pi)

    def initial_intercept(self) -> Array:
        # The mean of the positive counts is nearer than that of all, which may be mostly extra zeros.
        return super(ZeroInflatedPoisson, self.take(np.flatnonzero(self.y))).initial_intercept()

    def mean(self, eta: Array) -> Array:
        return (1 - self.parameter_at(eta)) * np.exp(eta)

    def saturated(self) -> float:
        return super().saturated() + float(self.row_weights @ self._log_factorials)
