"""Distribution smoothing, within each independent run of cells:

    minimise  sum q log(q / u)   subject to   sum q = 1,   w |q - r| <= lam.

The answer is q = clip(c u, r - lam / w, r + lam / w), with c such that it sums to 1. log c is the intercept
of the dual, which is a Poisson lasso, and log(q / (c u)) are its coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.arrays import Array
from riata.losses.signal import RelativeEntropy
from riata.null import LEAST_UNIT
from riata.problem import Point
from riata.signals.base import NO_INTERCEPT, SignalProblem, members_of


@dataclass(frozen=True, eq=False)
class DistributionProblem(SignalProblem):
    """`runs` labels the distribution that each cell is in. The witness is each cell's c."""

    loss: RelativeEntropy
    runs: Array

    @cached_property
    def unit(self) -> float:
        distance = np.abs(self.loss.reference - self.loss.y)[self.loss.weights > 0].max()
        return max(float(distance), LEAST_UNIT * float(self.loss.reference.max()))

    def box(self, lam: float) -> tuple[Array, Array]:
        """The bounds on q. A cell of zero weight is free."""
        w = self.loss.weights
        radius = np.divide(lam, w, out=np.ones(len(w)), where=w > 0)
        return np.maximum(self.loss.y - radius, 0.0), self.loss.y + radius

    def lam_max(self) -> float:
        return float(np.abs(self.loss.weights * (self.loss.reference - self.loss.y)).max())

    def solve(self, lams: Array, max_iter: int | None = None) -> Iterator[tuple[Point, float]]:
        u, scale = self.loss.reference, np.ones(len(self.runs))
        cells = members_of(self.runs)
        for lam in lams:
            if lam >= self.lam_max():
                point = Point(float(lam), u.copy(), NO_INTERCEPT, np.ones(len(u)))
            else:
                lower, upper = self.box(lam)
                for run in cells:
                    scale[run] = _normaliser(u[run], lower[run], upper[run])
                point = Point(float(lam), np.clip(scale * u, lower, upper), NO_INTERCEPT, scale.copy())
            yield point, self.check(point)

    def check(self, point: Point) -> float:
        scale = np.empty(self.runs.max() + 1)
        scale[self.runs] = point.witness  # one c for each run, whatever the witness says
        stationary = np.clip(scale[self.runs] * self.loss.reference, *self.box(point.lam))
        total = np.abs(np.bincount(self.runs, point.coef) - 1).max()
        return float(max(np.abs(point.coef - stationary).max() / self.unit, total))


def _normaliser(u: Array, lower: Array, upper: Array) -> float:
    """The c at which clip(c u, lower, upper) sums to 1. The sum is linear between the ratios bound / u."""
    breaks = np.sort(np.append(lower / u, upper / u))
    low, high = 0, len(breaks) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if np.clip(breaks[middle] * u, lower, upper).sum() < 1 else (low, middle)
    totals = [np.clip(c * u, lower, upper).sum() for c in breaks[[low, high]]]
    return float(np.interp(1.0, totals, breaks[[low, high]]))
