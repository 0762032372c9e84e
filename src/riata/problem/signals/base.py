"""What the problems of signals share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.chain import packed
from riata.data.columns import Columns
from riata.data.identity import Identity
from riata.losses.signal import SquaredSum
from riata.penalties.term import Term
from riata.problem import Problem
from riata.problem.null import Null

NO_INTERCEPT = np.zeros(())
MIN_UNIT = 1e-4  # of the next coarser scale, so that a residual that happens to vanish sets no unit


@dataclass(frozen=True, eq=False)
class SignalProblem(Problem):
    """A problem whose design is the identity. On a network, rows of zero weight stay, to join the others."""

    loss: SquaredSum

    @classmethod
    def of(
        cls, loss: SquaredSum, terms: list[Term], columns: Columns, intercept: bool = False, **more: Any
    ) -> Self:
        weights = packed(loss.weights)
        norms = np.sqrt(weights if weights.all() else np.where(weights > 0, weights, weights.mean()))
        norms = np.broadcast_to(norms, len(loss))
        return cls(Identity(len(loss)), loss, tuple(terms), intercept, norms, columns, **more)

    @cached_property
    def norm_range(self) -> tuple[float, float]:
        norms = packed(self.norms)
        return float(norms.min()), float(norms.max())

    def unit_of(self, residual: Array, magnitude: float) -> float:
        """The largest |w r| / norm, but not so small that the rounding of values of `magnitude` shows."""
        scaled = packed(self.norms) * residual
        scaled *= packed(self.loss.weights) > 0
        unit = float(max(scaled.max(), -scaled.min()))
        rounding = magnitude * self.norm_range[1]
        return unit if unit > 100 * EPS * rounding else rounding or 1.0

    @cached_property
    def unit(self) -> float:
        """What KKT residuals are measured against: the largest scaled gradient at the constant fit."""
        equal_weights = self.loss.weights.strides == (0,)
        values = self.loss.extremes if equal_weights else self.loss.y
        return self.unit_of(values - self.loss.centre, float(np.abs(self.loss.extremes).max()))

    @cached_property
    def null(self) -> Null:
        eta = self.loss.baseline(True)
        return Null(eta, NO_INTERCEPT, eta, self.loss.gradient(eta), True, self.unit, 1.0)

    @property
    def floor(self) -> float:
        """The KKT residual that the rounding of y and of the fit may cause."""
        return float(32 * EPS * np.abs(self.norms * self.loss.y).max() / self.unit)


def members_of(labels: Array, count: int = 0) -> list[Array]:
    """The indices that have each label from 0 up, for at least `count` labels."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))[:-1])
