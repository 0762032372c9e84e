"""Any smooth loss as that of a signal: summed, and with one predictor for the rows that share a point."""

from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata.losses.base import Loss
from riata.losses.curvature import Curvature, Diagonal


class PooledLoss(Loss):
    """sum_i w_i loss_i(b[point_i] + offset_i), as a function of the values b at the points.

    Attributes:
        rows: The loss of the rows of positive weight.
        point: The point of each of them.
        weights: The total weight at each point, which may be 0 on a graph.
    """

    def __init__(self, rows: Loss, point: Array, count: int) -> None:
        self.rows = rows
        self.point = point
        self.total = float(rows.weights.sum())
        self.weights = frozen(np.bincount(point, rows.weights, count))
        self.y = np.broadcast_to(0.0, count)  # only its shape is read
        self.offset = None
        self.row_indexes = {}
        self.convex = rows.convex

    @cached_property
    def row_weights(self) -> Array:
        return self.weights

    def of_rows(self, eta: Array) -> Array:
        """The rows' own predictors."""
        spread = eta[..., self.point]
        return spread if self.rows.offset is None else spread + self.rows.offset

    def _summed(self, per_row: Array) -> Array:
        return self.total * np.bincount(self.point, per_row, len(self))

    def value(self, eta: Array) -> Any:
        return self.total * self.rows.value(self.of_rows(eta))

    def gradient(self, eta: Array) -> Array:
        return self._summed(self.rows.gradient(self.of_rows(eta)))

    def curvature(self, eta: Array) -> Curvature:
        return Diagonal(self._summed(self.rows.curvature(self.of_rows(eta)).diagonal))

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        offset = 0.0 if self.rows.offset is None else self.rows.offset
        value, constraints = self.rows.expr(eta[self.point] + offset)
        return self.total * value, constraints

    @property
    def not_dcp(self) -> str | None:
        return self.rows.not_dcp

    def baseline(self, intercept: bool) -> Array:
        """The best constant."""
        offset = 0.0 if self.rows.offset is None else self.rows.offset[0]
        return np.full(len(self), self.rows.baseline(self.rows.has_intercept)[0] - offset)

    def at(self, eta: Array) -> Any:
        return self.rows.at(self.of_rows(eta))

    def saturated(self) -> float:
        return self.total * self.rows.saturated()

    def deviance(self, eta: Array) -> Any:
        return self.rows.deviance(self.of_rows(eta))

    def recession_signs(self) -> Array:
        """+1 or -1 for a point at which the loss of every row falls for ever that way; else 0."""
        if self.rows.unbounded_cause is None or not self.rows.has_intercept:
            return np.zeros(len(self))
        totals = np.bincount(self.point, np.sign(self.rows.recession_signs()), len(self))
        return np.sign(totals) * (abs(totals) == np.bincount(self.point, minlength=len(self)))
