"""Losses with one kink a row."""

from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata.losses.base import Loss


class PiecewiseLinear(Loss):
    """mean max(below r, above r), with r = eta - y and slopes below <= 0 <= above.

    A subgradient u in eta has each u_i between the row's two `slopes`, and strictly so only on its kink.
    """

    smooth = False
    hard_margin = False  # whether lam = 0 asks for the least penalty among the fits of zero loss

    def row_slopes(self) -> tuple[Array | float, Array | float]:
        """The slopes of a row's loss below its kink and above it."""
        raise NotImplementedError

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """`row_slopes` times the rows' weights."""
        below, above = self.row_slopes()
        return frozen(below * self.row_weights), frozen(above * self.row_weights)

    @cached_property
    def kinks(self) -> Array:
        """Where b0 + X b meets each row's kink."""
        return self.y if self.offset is None else frozen(self.y - self.offset)

    @property
    def predictor_scale(self) -> float:
        """A typical distance from the kink: the unit of eta."""
        return 1.0

    def row_loss(self, eta: Array) -> Array:
        below, above = self.row_slopes()
        return np.maximum(below * (eta - self.y), above * (eta - self.y))

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        below, above = self.row_slopes()
        excess = eta - self.y
        return self.row_weights @ cp.maximum(cp.multiply(below, excess), cp.multiply(above, excess)), []

    def conjugate(self, dual: Array) -> float:
        below, above = self.slopes
        return float(dual @ self.y) if ((below <= dual) & (dual <= above)).all() else np.inf

    def initial_intercept(self) -> Array:
        """The best intercept alone: the first kink at which the loss stops falling."""
        below, above = self.slopes
        return np.asarray(weighted_quantile(self.kinks, above - below, -below.sum()))

    def baseline(self, intercept: bool) -> Array:
        return self.y - self.kinks + (self.initial_intercept() if intercept else 0.0)


def weighted_quantile(values: Array, weights: Array, mass: float) -> float:
    """The least value up to which the weights add to `mass`."""
    order = np.argsort(values)
    place = np.searchsorted(np.cumsum(weights[order]), mass * (1 - 1e-12))
    return float(values[order[min(int(place), len(values) - 1)]])
