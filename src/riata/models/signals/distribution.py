"""Observed proportions, to be smoothed towards a reference distribution."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.certificate.signals.distribution import normalisers
from riata.losses.signal import RelativeEntropy, SquaredSum
from riata.models.signals.declaration import Signal
from riata.models.signals.positions import Axis
from riata.penalties.signal import DisplayedPenalty, Radius
from riata.problem import Point
from riata.problem.signals.distribution import DistributionProblem

CONSTRAINTS = DisplayedPenalty(
    "[sum q = 1, w |q - r| <= {lam}]",
    r"\mathbb I\{\textstyle\sum_k q_k = 1,\ w_k \lvert q_k - r_k\rvert \le {lam}\}",
)


class Distribution(Signal):
    """A cell that is missing, or has no weight, is not tied to its observed proportion."""

    problem: DistributionProblem
    loss: RelativeEntropy

    def __init__(self, loss: SquaredSum, axis: Axis, reference: Any, given: Array) -> None:
        """`given` is y as it came, with NaN for a missing value."""
        self.axis = axis
        runs = np.array(axis.runs)
        u = np.ones(len(loss)) if reference is None else checks.vector(reference, "reference", len(loss))
        if (u <= 0).any():
            raise ValueError(f"reference must be positive, but entry {np.argmax(u <= 0)} is {u[u <= 0][0]:g}")
        counts = checks.nonnegative(np.nan_to_num(given), "y")
        totals = np.bincount(runs, counts)
        # Proportions that fall short of 1 leave the rest to the missing cells; anything else is rescaled.
        totals[(totals < 1) & (np.bincount(runs, np.isnan(given)) > 0)] = 1.0
        if not totals.all():
            raise ValueError("y is all zero" + (" for one label of by" if axis.labels else ""))
        entropy = RelativeEntropy(counts / totals[runs], loss.weights, u / np.bincount(runs, u)[runs])
        super().__init__(entropy, (len(loss),), CONSTRAINTS)

    def declare(self, loss: SquaredSum) -> DistributionProblem:
        return DistributionProblem.of(loss, [Radius()], self.columns, runs=np.array(self.axis.runs))

    def changes(self, point: Point) -> Array:
        """The cells that the data hold away from a multiple of the reference."""
        smooth = normalisers(self.problem, point)[self.problem.runs] * self.loss.reference
        clipped = np.clip(smooth, *self.problem.box(point.lam))
        return np.flatnonzero(~np.isclose(clipped, smooth, rtol=1e-12, atol=0))

    def pieces(self, point: Point) -> Array:
        return np.arange(len(point.coef))

    def dimension(self, point: Point) -> int:
        return len(self.changes(point))

    def noise_variance(self) -> None:
        return None

    def fold_labels(self, count: int, seed: int | None) -> Array:
        return (np.cumsum(self.loss.weights > 0) - 1) % count
