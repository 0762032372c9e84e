"""Signals along one axis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata._numerics.differences.stages import Spline
from riata.certificate.signals.knots import recover, spline_of
from riata.data.columns import Columns
from riata.losses.base import Loss
from riata.losses.signal import SquaredSum
from riata.models.signals.correlation import correlation_length
from riata.models.signals.declaration import Signal
from riata.models.signals.positions import Axis, Points
from riata.penalties.base import Penalty
from riata.penalties.fused import TotalVariation
from riata.penalties.signal import TrendNorm
from riata.problem import Point
from riata.problem.signals.base import SignalProblem
from riata.problem.signals.likelihood import LikelihoodProblem
from riata.problem.signals.trend import TrendProblem
from riata.problem.solutions import Solutions

GAP_LAGS = 3  # correlation lengths between a held-out block and the training rows
MIN_TRAINED = 0.3  # the share of the rows that the blocks and their gaps must leave
MIN_PERIODS = 3  # blocks in each fold


class Series(Signal):
    """A chain of steps. Rows of no weight are dropped, and filled in on the line between their neighbours."""

    degree = 0

    def __init__(
        self,
        loss: Loss,
        axis: Axis,
        penalty: Penalty,
        steps: TotalVariation,
        sparsity: float = 0.0,
        intercept: bool = False,
    ) -> None:
        """`steps` is the chain through all the rows, in the order of the axis."""
        self.axis = axis
        self.steps = steps
        self.sparsity = sparsity
        self.intercept = intercept
        super().__init__(loss, (len(loss),), penalty)

    def declare(self, loss: SquaredSum) -> SignalProblem:
        points = Points(self.axis, loss.y, loss.weights)
        self.points = points
        if points.kept is None:
            return self.problem_on(loss, self.columns)
        return self.problem_on(SquaredSum(points.y, points.weights, points.scatter), self.named(points.rows))

    def problem_on(self, loss: SquaredSum, columns: Columns) -> SignalProblem:
        costs = self.steps.costs
        n = len(loss)
        if costs.strides == (0,) or n == 1:  # one cost for all the edges
            costs = np.broadcast_to(costs[:1], n - 1)
        elif self.points.kept is not None:  # joined neighbours would part at the cheapest edge between them
            places = np.argsort(self.axis.sorted_rows)[self.points.rows]
            costs = np.minimum.reduceat(costs[: places[-1]], places[:-1])
        if self.axis.labels is not None:
            costs = costs * (np.diff(self.axis.runs[self.points.rows]) == 0)
        return self.step_problem(loss, replace(self.steps, n=n, costs=costs), columns)

    def at(self, solutions: Solutions, x: Array, runs: Array) -> Array:
        """The coefficients at any x, for each solution."""
        matrix = self.points.interpolation(x, runs, 1, extend=False)
        values = np.array([matrix @ coef for coef in solutions.coefs])
        # Between equal neighbours the value is exactly theirs.
        ends = np.maximum(np.column_stack([matrix.indptr[:-1], matrix.indptr[1:] - 1]), 0)
        if matrix.nnz:
            left, right = (solutions.coefs[:, matrix.indices.take(end, mode="clip")] for end in ends.T)
            values = np.where(left == right, left, values)
        return self._fill_empty_runs(values, solutions, runs)

    def _fill_empty_runs(self, values: Array, solutions: Solutions, runs: Array) -> Array:
        empty = self.points.is_empty[runs]
        if empty.any():
            values[:, empty] = solutions.coefs.mean(axis=1, keepdims=True)
        return values

    def at_rows(self, solutions: Solutions, rows: Array | None) -> Array:
        if self.points.kept is None:
            return super().at_rows(solutions, rows)
        rows = np.arange(len(self.loss)) if rows is None else rows
        point = self.by_row(np.arange(self.problem.size), -1)[rows]
        values = solutions.coefs[:, point]
        dropped = rows[point < 0]
        if len(dropped):
            values[:, point < 0] = self.at(solutions, self.axis.x[dropped], self.axis.runs[dropped])
        return values

    def by_row(self, per_point: Array, missing: int) -> Array:
        if self.points.kept is None:
            return per_point
        values = np.full(len(self.loss), missing, dtype=per_point.dtype)
        values[self.points.kept] = per_point[self.points.point]
        return values

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        x, by = (X["x"], X["by"]) if isinstance(X, Mapping) else (X, None)
        x = self.axis.read(x)
        link = self.at(solutions, x, self.axis.codes(by, len(x))) + solutions.intercepts[:, None]
        if not self.has_offset:
            if offset is not None:
                raise ValueError("this signal takes no offset: it was fitted without one")
            return link
        if offset is None:
            raise ValueError("offset is needed: the model was fitted with one")
        return link + checks.vector(
            np.full(len(x), offset) if np.ndim(offset) == 0 else offset, "offset", len(x)
        )

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        """Rows tied in x must agree, so the one farthest from their mean is judged."""
        kept = self.points.kept
        if kept is not None:
            point = self.points.point
            values = coef[kept]
            error = np.abs(values - (np.bincount(point, values) / np.bincount(point))[point])
            last_of_point = np.cumsum(np.bincount(point)) - 1
            coef = values[np.lexsort((error, point))[last_of_point]]
        return super().from_caller(coef, intercept, lam)

    def points_of(self, coef: Expression) -> tuple[Expression, list[Any]]:
        if self.points.kept is None:
            return coef, []
        own = coef[self.points.rows]
        others = np.setdiff1d(np.arange(len(self.loss)), self.points.rows)
        if not len(others):
            return own, []
        x = self.axis.x[others]
        runs = self.axis.runs[others]
        filled = self.points.interpolation(x, runs, max(self.degree, 1), extend=self.degree > 0) @ own
        empty = self.points.is_empty[runs]
        if empty.any():
            filled = filled + empty * own.mean()
        return own, [coef[others] == filled]

    def fold_labels(self, count: int, seed: int | None) -> Array:
        """Every count-th point; or, if the noise is correlated, every count-th block of points."""
        rows, block, _ = self._blocks(count)
        labels = np.zeros(len(self.loss), dtype=np.intp)
        labels[rows] = np.arange(len(rows)) // block % count
        return labels

    def fold_buffers(self, count: int) -> list[Array] | None:
        """The rows beside each fold's blocks. They share its noise, so would reward a fit that follows it."""
        rows, block, gap = self._blocks(count)
        if not gap:
            return None
        places = np.arange(len(rows))
        return [
            rows[(places - fold * block + gap) % (count * block) < block + 2 * gap] for fold in range(count)
        ]

    def _blocks(self, count: int) -> tuple[Array, int, int]:
        """The live rows in order, and the lengths of a held-out block and of the gap on each side of it.

        This is hv-block cross-validation (Racine, 2000).
        """
        rows = self.axis.sorted_rows[self.loss.weights[self.axis.sorted_rows] > 0]
        block_lags = max(2 * GAP_LAGS / ((1 - MIN_TRAINED) * count - 1), 1.0)
        limit = int(len(rows) / (MIN_PERIODS * count * block_lags))
        lag = correlation_length(self.loss.y[rows].astype(float), limit)
        return (rows, 1, 0) if lag == 1 else (rows, round(block_lags * lag), GAP_LAGS * lag)

    def plot_path(self, path: Any, ax: Any) -> Any:
        from riata.models.signals.plot import plot_series_path

        return plot_series_path(path, ax)

    def min_ratio(self) -> float:
        """lam_max grows like N^(degree + 1) faster than the lam at which the fit follows the noise."""
        longest = float(np.diff(self.points.bounds).max())
        return float(np.clip(longest ** -(self.degree + 1), 10.0 ** -(5 + 2 * self.degree), 1e-3))


class Trend(Series):
    """A piecewise polynomial of degree 1 or more. Dropped rows are filled in from their polynomial piece."""

    def __init__(self, loss: Loss, axis: Axis, penalty: Penalty, degree: int) -> None:
        self.axis = axis
        self.degree = degree
        Signal.__init__(self, loss, (len(loss),), penalty)
        counts = np.diff(self.points.bounds)
        if counts.min() <= degree:
            where = "y" if axis.labels is None else f"by={axis.labels[np.argmin(counts)]!r}"
            raise ValueError(
                f"too few points for degree {degree}: it needs {degree + 1} with distinct x and an observed "
                f"value of positive weight, but {where} has {counts.min()}"
            )

    def problem_on(self, loss: SquaredSum, columns: Columns) -> TrendProblem:
        return TrendProblem.of(
            loss, [TrendNorm(self.points.x, np.unique(self.points.bounds), self.degree)], columns
        )

    def at(self, solutions: Solutions, x: Array, runs: Array) -> Array:
        places = np.maximum(np.cumsum(np.diff(self.points.bounds) > 0) - 1, 0)[runs]  # among runs with data
        splines = (self.spline(solutions.point(i)) for i in range(len(solutions)))
        values = np.array([spline(x, places) for spline in splines])
        return self._fill_empty_runs(values, solutions, runs)

    def spline(self, point: Point) -> Spline:
        """The polynomial pieces: the point's witness, or else those that the certificate recovers."""
        if point.witness is not None:
            return point.witness
        problem = (
            self.problem.model_at(point) if isinstance(self.problem, LikelihoodProblem) else self.problem
        )
        return spline_of(problem, recover(problem, point).stages)

    def pieces(self, point: Point) -> Array:
        starts = np.zeros(self.problem.size, dtype=np.intp)
        starts[self.changes(point)] = 1
        starts[self.problem.term.bounds[1:-1]] = 1
        return np.cumsum(starts)

    def changes(self, point: Point) -> Array:
        """The middle one of the points whose difference is not zero."""
        return self.spline(point).knots - (self.degree + 1) // 2

    def dimension(self, point: Point) -> int:
        return len(self.changes(point)) + (self.degree + 1) * (len(self.problem.term.bounds) - 1)
