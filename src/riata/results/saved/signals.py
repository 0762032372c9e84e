"""A saved signal: its fitted values and, along an axis, the curve through them."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.times import Times, read_times
from riata.problem.signals.base import members_of
from riata.results.saved.document import MAX_ENTRIES, Field, StoredVector
from riata.results.saved.labels import describe_labels, describe_time_scale, load_labels, load_time_scale

MAX_DEGREE = 100


def describe_signal(predictor: Any, saved: Any) -> dict[str, Any]:
    described = {"kind": "signal", "shape": list(predictor.shape), "axis": None}
    if (series := predictor.series) is None:
        return described
    points = series.points
    values = saved.coefs[0, points.rows]
    spline = saved.witnesses[0].spline
    curves = []
    for start, stop in pairwise(points.bounds.tolist()):
        if start == stop:  # a run with no observed value
            curves.append(_describe_line(np.zeros(1), values.mean(keepdims=True)))
        elif spline is None:
            curves.append(_describe_line(points.x[start:stop], values[start:stop]))
        else:
            curves.append(_describe_pieces(spline, slice(*np.searchsorted(spline.lasts, [start, stop]))))
    axis = series.axis
    scale = describe_time_scale(axis.times or Times(np.empty(0)))
    labels = None if axis.labels is None else describe_labels(axis.labels)
    return described | {"axis": {"scale": scale, "by": labels, "curves": curves}}


def _describe_line(x: Array, values: Array) -> dict[str, Any]:
    """A point inside a level stretch adds nothing."""
    steps = np.diff(values) != 0
    kept = np.append(True, steps) | np.append(steps, True)
    return {"type": "line", "x": x[kept].tolist(), "values": values[kept].tolist()}


def _describe_pieces(spline: Any, part: slice) -> dict[str, Any]:
    degree = spline.pieces.shape[1] - 1
    nodes = spline.x[spline.lasts[part, None] - np.arange(degree)]
    differences = spline.pieces[part].ravel().tolist()
    return {
        "type": "polynomials",
        "degree": degree,
        "nodes": nodes.ravel().tolist(),
        "differences": differences,
    }


@dataclass(frozen=True, eq=False)
class BrokenLine:
    """Straight between its points, and level beyond them."""

    x: Array
    values: Array

    def __call__(self, x: Array) -> Array:
        if len(self.x) == 1:
            return np.full(len(x), self.values[0])
        x = np.clip(x, self.x[0], self.x[-1])
        right = np.maximum(np.searchsorted(self.x, x), 1)
        x0, x1 = self.x[right - 1], self.x[right]
        y0, y1 = self.values[right - 1], self.values[right]
        return np.where(y0 == y1, y0, (x - x0) / (x1 - x0) * y1 + (x - x1) / (x0 - x1) * y0)


@dataclass(frozen=True, eq=False)
class PolynomialPieces:
    """Piece j ends at nodes[j, 0]. It is sum_m differences[j, m] prod_(i < m) (x - nodes[j, i]) / (i + 1)."""

    nodes: Array
    differences: Array

    def __call__(self, x: Array) -> Array:
        piece = np.minimum(np.searchsorted(self.nodes[:, 0], x), len(self.nodes) - 1)
        values = self.differences[piece, -1]
        for m in range(self.nodes.shape[1], 0, -1):
            values = self.differences[piece, m - 1] + values * (x - self.nodes[piece, m - 1]) / m
        return values


def _load_curve(field: Field) -> BrokenLine | PolynomialPieces:
    if field["type"].choice(("line", "polynomials")) == "line":
        x = field["x"].increasing(minimum=1)
        return BrokenLine(x, field["values"].numbers(len(x)))
    degree = field["degree"].integer(1, MAX_DEGREE)
    count = len(field["nodes"].listed(minimum=degree)) // degree
    nodes = field["nodes"].matrix(count, degree)
    if (nodes[1:, 0] < nodes[:-1, 0]).any():
        field["nodes"].refuse("in the order of the pieces")
    return PolynomialPieces(nodes, field["differences"].matrix(count, degree + 1))


class SignalFunction:
    """A curve for each label of `by`. A signal on a grid or a graph has none."""

    def __init__(self, model: Field, outputs: tuple[int, ...]) -> None:
        if outputs:
            model["response"]["outputs"].refuse("null for a signal")
        self.shape = tuple(size.integer(1, MAX_ENTRIES) for size in model["shape"].entries(minimum=1))
        self.coefficients = StoredVector(model["coefficients"], math.prod(self.shape))
        self.curves = []
        if not (axis := model["axis"]).is_null:
            self.scale = load_time_scale(axis["scale"])
            self.labels = None if axis["by"].is_null else load_labels(axis["by"], minimum=1)
            self.curves = [_load_curve(each) for each in axis["curves"].entries(len(self.labels or [None]))]

    def __call__(self, x: Any, by: Any) -> Array:
        if not self.curves:
            raise ValueError("this signal has no x to predict at; its fitted values are in coef")
        x = read_times(x, "x", like=self.scale).values
        if (by is None) != (self.labels is None):
            raise ValueError("by must be given if, and only if, the signal was fitted with it")
        if self.labels is None:
            return self.curves[0](x)
        by = [by] * len(x) if np.ndim(by) == 0 else by
        given = checks.one_dimensional(
            np.asarray(by, object if isinstance(by, list) else None), "by", len(x)
        ).tolist()
        places = {label: place for place, label in enumerate(self.labels)}
        if new := [label for label in given if label not in places]:
            raise ValueError(f"by has the label {new[0]!r}, which the signal was not fitted with")
        runs = np.array([places[label] for label in given], dtype=np.intp)
        values = np.empty(len(x))
        for curve, rows in zip(self.curves, members_of(runs, len(self.curves)), strict=True):
            values[rows] = curve(x[rows])
        return values

    def names(self) -> list[str]:
        return [f"y[{', '.join(map(str, place))}]" for place in np.ndindex(self.shape)]
