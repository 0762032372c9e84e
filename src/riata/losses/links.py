"""The links of the binomial loss: the chance of a success is F(eta).

Each link gives the loss of a success, -log F, and of a failure, -log(1 - F), with their derivatives,
in forms that keep their relative accuracy far into both tails.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from riata._common.arrays import Array
from riata.losses.elementary import exp, logistic_density

MAX_EXPONENT = 700.0  # exp of this is finite


class Link(ABC):
    formula: str
    latex: str

    @abstractmethod
    def chance(self, eta: Array) -> Array:
        """F(eta)."""

    @abstractmethod
    def quantile(self, chance: float) -> float:
        """The inverse of F."""

    @abstractmethod
    def success_loss(self, eta: Array) -> Array:
        """-log F."""

    @abstractmethod
    def success_slope(self, eta: Array) -> Array:
        """-F' / F."""

    @abstractmethod
    def success_curvature(self, eta: Array) -> Array: ...

    # A symmetric link has 1 - F(eta) = F(-eta).

    def failure_loss(self, eta: Array) -> Array:
        return self.success_loss(-eta)

    def failure_slope(self, eta: Array) -> Array:
        return -self.success_slope(-eta)

    def failure_curvature(self, eta: Array) -> Array:
        return self.success_curvature(-eta)


class Logit(Link):
    formula = "1 / (1 + exp(-eta))"
    latex = r"1 / (1 + e^{-\eta})"

    def chance(self, eta: Array) -> Array:
        return special.expit(eta)

    def quantile(self, chance: float) -> float:
        return special.logit(chance)

    def success_loss(self, eta: Array) -> Array:
        return -special.log_expit(eta)

    def success_slope(self, eta: Array) -> Array:
        return -special.expit(-eta)

    def success_curvature(self, eta: Array) -> Array:
        return logistic_density(eta)


class Probit(Link):
    formula = "Phi(eta)"
    latex = r"\Phi(\eta)"

    def chance(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def quantile(self, chance: float) -> float:
        return special.ndtri(chance)

    def success_loss(self, eta: Array) -> Array:
        return -special.log_ndtr(eta)

    def success_slope(self, eta: Array) -> Array:
        return -np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))

    def success_curvature(self, eta: Array) -> Array:
        # R (R + eta) for R = F' / F. The sum cancels in the far left, where the series takes over.
        ratio = -self.success_slope(eta)
        small = np.minimum(eta, -300.0) ** -2
        return np.where(eta < -300, 1 - small + 6 * small**2, ratio * (ratio + np.maximum(eta, -300.0)))


class Cloglog(Link):
    """With u = exp(eta), a failure costs u and a success -log(1 - exp(-u))."""

    formula = "1 - exp(-exp(eta))"
    latex = r"1 - \exp(-e^{\eta})"

    def chance(self, eta: Array) -> Array:
        return -np.expm1(-capped_exp(eta))

    def quantile(self, chance: float) -> float:
        return np.log(-np.log1p(-chance))

    def success_loss(self, eta: Array) -> Array:
        u = capped_exp(eta)
        rare = -eta - np.log(special.exprel(-np.minimum(u, 1.0)))
        return np.where(u < 1, rare, -np.log1p(-np.exp(-np.maximum(u, 1.0))))

    def success_slope(self, eta: Array) -> Array:
        return -1 / special.exprel(capped_exp(eta))

    def success_curvature(self, eta: Array) -> Array:
        # a (a + u - 1) for a = u / (exp(u) - 1), by its series where the sum cancels.
        u = capped_exp(eta)
        a = -self.success_slope(eta)
        small = np.minimum(u, 1e-3)
        return a * np.where(u < 1e-3, small / 2 + small**2 / 12, a + u - 1)

    def failure_loss(self, eta: Array) -> Array:
        return capped_exp(eta)

    failure_slope = failure_curvature = failure_loss


class Cauchit(Link):
    formula = "1/2 + arctan(eta) / pi"
    latex = r"\tfrac12 + \arctan(\eta) / \pi"

    def chance(self, eta: Array) -> Array:
        return np.arctan2(1.0, -eta) / np.pi

    def quantile(self, chance: float) -> float:
        return np.tan(np.pi * (chance - 0.5))

    def success_loss(self, eta: Array) -> Array:
        tail = self.chance(-np.abs(eta))
        return -np.where(eta < 0, np.log(tail), np.log1p(-tail))

    def success_slope(self, eta: Array) -> Array:
        radius = np.hypot(1.0, eta)
        return -1 / (radius * np.arctan2(1.0, -eta)) / radius

    def success_curvature(self, eta: Array) -> Array:
        # The observed curvature, or 0 in the tail where the loss is concave.
        slope = self.success_slope(eta)
        radius = np.hypot(1.0, eta)
        return np.maximum(slope * (slope - 2 * eta / radius / radius), 0.0)


def capped_exp(eta: Array) -> Array:
    return exp(np.minimum(eta, MAX_EXPONENT))


LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit(), "cloglog": Cloglog(), "cauchit": Cauchit()}
