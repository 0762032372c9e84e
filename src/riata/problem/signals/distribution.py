"""Distribution smoothing, within each independent run of cells:

    minimise  sum q log(q / u)   subject to   sum q = 1,   w |q - r| <= lam.

The answer is q = clip(c u, r - lam / w, r + lam / w), with c such that it sums to 1. log c is the intercept
of the dual, which is a Poisson lasso, and log(q / (c u)) are its coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata._common.arrays import Array
from riata.losses.signal import RelativeEntropy
from riata.problem.signals.base import MIN_UNIT, SignalProblem


@dataclass(frozen=True, eq=False)
class DistributionProblem(SignalProblem):
    """`runs` labels the distribution that each cell is in."""

    loss: RelativeEntropy
    runs: Array

    @cached_property
    def unit(self) -> float:
        distance = np.abs(self.loss.reference - self.loss.y)[self.loss.weights > 0].max()
        return max(float(distance), MIN_UNIT * float(self.loss.reference.max()))

    def box(self, lam: float) -> tuple[Array, Array]:
        """The bounds on q. A cell of zero weight is free."""
        w = self.loss.weights
        radius = np.divide(lam, w, out=np.ones(len(w)), where=w > 0)
        return np.maximum(self.loss.y - radius, 0.0), self.loss.y + radius

    @cached_property
    def lam_max(self) -> float:
        return float(np.abs(self.loss.weights * (self.loss.reference - self.loss.y)).max())
