"""A fused penalty with any l1 and ridge terms and bounds, as its solver sees it: through its exact prox."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata._common.arrays import Array
from riata.certificate.separable import largest
from riata.penalties.fused import TotalVariation
from riata.problem import Problem


@dataclass(frozen=True, eq=False)
class FusedPenalty:
    """All of a problem's penalty, at one lam."""

    problem: Problem
    lam: float

    @cached_property
    def term(self) -> TotalVariation:
        term = self.problem.coupled[0]
        assert isinstance(term, TotalVariation)
        return term

    @cached_property
    def strength(self) -> float:
        return self.term.strength.at(self.lam)

    @cached_property
    def l1(self) -> Array:
        return self.problem.blocks.l1.at(self.lam)

    @cached_property
    def l2(self) -> Array:
        return self.problem.blocks.l2.at(self.lam)

    @cached_property
    def metric(self) -> Array:
        """The loss's curvature along each coefficient, at the null model."""
        return self.problem.null.curvature * self.problem.flat_norms**2

    def value(self, coef: Array) -> float:
        return self.term.value(coef, self.lam) + float(self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def prox(self, coef: Array, gradient: Array, metric: Array) -> Array:
        """argmin over b of <gradient, b> + sum metric (b - coef)^2 / 2 + penalty(b).

        Clipping keeps the order of neighbours, if they share their bounds, and so keeps their duals.
        """
        weights = metric + self.l2
        target = coef - (gradient + self.l2 * coef) / weights
        return self.clip(self.term.denoise(target, weights, self.strength, self.l1))

    def clip(self, coef: Array) -> Array:
        return np.minimum(np.maximum(coef, self.problem.blocks.lower), self.problem.blocks.upper)

    def residual(self, coef: Array, gradient: Array, intercept_gradient: Array) -> float:
        """The length of a prox step, d (b - prox(b - g / d)), in the units of `kkt`. It guides the solver."""
        if not np.isfinite(gradient).all():
            return np.inf
        step = (self.metric + self.l2) * np.abs(coef - self.prox(coef, gradient, self.metric))
        errors = step / (self.problem.flat_norms * self.problem.null.unit)
        return float(largest(self.problem, errors[None], intercept_gradient[None])[0])
