"""A fitted signal without its observed values."""

import copy
from typing import Any, NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._common.pickling import Withheld
from riata.models.signals.declaration import Signal
from riata.models.signals.series import Series, Trend
from riata.problem.predictor import Predictor
from riata.problem.solutions import Solutions


class Breakpoints(NamedTuple):
    """Where a fit steps or bends, which its rounded coefficients could not tell."""

    changes: Array  # the rows at which it steps or bends
    spline: Any  # a trend's polynomial pieces; None for steps


class SignalPredictor(Predictor):
    """The positions of a signal along an axis. The `witnesses` of its solutions are their `breakpoints`."""

    profiles = Signal.profiles

    def __init__(self, signal: Signal, objective: str) -> None:
        super().__init__(signal, objective)
        self.degree = getattr(signal, "degree", 0)
        self.axis = getattr(signal, "axis", None)
        self.series = _positions_only(signal) if isinstance(signal, Series) else None

    @staticmethod
    def breakpoints(signal: Signal, solutions: Solutions) -> list[Breakpoints]:
        breakpoints = []
        for i, changed in enumerate(signal.selected(solutions)[1]):
            point = solutions.point(i)
            spline = signal.spline(point) if isinstance(signal, Trend) else None
            breakpoints.append(Breakpoints(np.flatnonzero(changed), spline))
        return breakpoints

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        if self.series is None:
            raise ValueError("this signal has no x to predict at; its fitted values are in coef")
        coefs = solutions.coefs[:, self.series.points.rows]
        splines = [each.spline for each in solutions.witnesses or ()]
        at_points = Solutions(solutions.lams, coefs, solutions.intercepts, solutions.kkt, splines)
        return self.series.link(at_points, X, offset)

    def at_rows(self, solutions: Solutions, rows: Array) -> Array:
        return solutions.coefs[:, rows]

    def selected(self, solutions: Solutions) -> tuple[list[str], Array]:
        chosen = np.zeros((len(solutions), self.columns.count), dtype=bool)
        for row, each in zip(chosen, solutions.witnesses or (), strict=True):
            row[each.changes] = True
        return self.columns.names, chosen


def _positions_only(series: Series) -> Series:
    """As much of a series as interpolates between its points."""
    points = copy.copy(series.points)
    points.y = np.zeros(len(points.y), dtype=bool)  # only its length is read
    points.weights = points.y
    points.scatter = 0.0
    bare = object.__new__(type(series))
    vars(bare).update(axis=series.axis, points=points, degree=series.degree, problem=Withheld())
    bare.has_offset = series.has_offset
    return bare
