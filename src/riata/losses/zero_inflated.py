"""Counts with extra zeros."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaln, logit

from riata._common.arrays import Array
from riata.losses.elementary import exp
from riata.losses.estimates import best_zero_probabilities
from riata.losses.poisson import Counts
from riata.losses.profiled import Profiled

MIN_POISSON_SHARE = 1e-6  # the chance of being a Poisson zero, below which a row's loss has levelled off


class ZeroInflatedPoisson(Profiled, Counts):
    """A count that is zero with probability pi, and otherwise Poisson with the mean mu = exp(eta).

        -mean_i log[pi 1(y_i = 0) + (1 - pi) exp(-mu_i) mu_i^y_i / y_i!]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. One pi
    serves all the rows, and is estimated by maximum likelihood along with the coefficients. The loss is not
    convex.

    Args:
        y: The counts.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = rng.poisson(np.exp(1 + X[:, 0])) * (rng.random(60) > 0.3)
        >>> fit = ri.lasso(X, ri.ZeroInflatedPoisson(y)).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)

    References:
        Lambert (1992), Zero-inflated Poisson regression.
    """

    formula = "min_pi -mean log[pi 1(y = 0) + (1 - pi) exp(y eta - exp(eta)) / y!]"
    latex = (
        r"\min_\pi\, -\operatorname{mean}_i \log[\pi\, 1_{y_i = 0}"
        r" + (1 - \pi)\, e^{y_i \eta_i - e^{\eta_i}} / y_i!]"
    )
    convex = False
    per_row = ("y", "structural")
    structural: Array | None = None  # set by `at`: the zeros whose mean is so large that they must be extra

    @property
    def zero_probability(self) -> float | None:
        return self.parameter

    @cached_property
    def _zeros(self) -> Array:
        return np.flatnonzero(self.y == 0)

    @cached_property
    def _log_factorials(self) -> Array:
        return gammaln(self.y + 1)

    def _zero_means(self, eta: Array) -> Array:
        return exp(np.minimum(eta[..., self._zeros], 700.0))

    def _sampled(self, eta: Array) -> tuple[Array, Array]:
        """For the rows with y = 0: mu, and the chance that the zero is a Poisson one."""
        mean = self._zero_means(eta)
        return mean, 1 / (1 + exp(mean + logit(self.parameter_at(eta))))

    def row_loss(self, eta: Array) -> Array:
        pi = self.parameter_at(eta)
        loss = exp(eta) - self.y * eta + self._log_factorials - np.log1p(-pi)
        with np.errstate(divide="ignore"):
            loss[..., self._zeros] = -np.logaddexp(np.log(pi), np.log1p(-pi) - self._zero_means(eta))
        return loss

    def row_gradient(self, eta: Array) -> Array:
        gradient = exp(eta) - self.y
        mean, share = self._sampled(eta)
        gradient[..., self._zeros] = share * mean
        return gradient

    def row_curvature(self, eta: Array) -> Array:
        # The observed curvature at this pi, or 0 where that is negative.
        curvature = exp(np.minimum(eta, 700.0))
        mean, share = self._sampled(eta)
        curvature[..., self._zeros] = share * mean * np.maximum(1 - mean * (1 - share), 0)
        return curvature

    def estimate(self, etas: Array) -> Array:
        exponents = -self._zero_means(etas)
        return best_zero_probabilities(exp(exponents), -np.expm1(exponents), self.row_weights[self._zeros])

    def at(self, eta: Array) -> Self:
        structural = np.zeros(len(self), dtype=bool)
        structural[self._zeros] = self._sampled(eta)[1] < MIN_POISSON_SHARE
        return super().at(eta).replaced(structural=structural)

    def recession_signs(self) -> Array:
        # A structural zero costs -log(pi) however far its eta rises.
        signs = super().recession_signs()
        return signs if self.structural is None else np.where(self.structural, 1.0, signs)

    def initial_intercept(self) -> Array:
        # The mean of the positive counts is nearer than that of all, which may be mostly extra zeros.
        return super(ZeroInflatedPoisson, self.take(np.flatnonzero(self.y))).initial_intercept()

    def mean(self, eta: Array) -> Array:
        return (1 - self.parameter_at(eta)) * np.exp(eta)

    def saturated(self) -> float:
        return super().saturated() + float(self.row_weights @ self._log_factorials)
