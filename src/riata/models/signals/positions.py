"""Where the rows of a one-dimensional signal lie, and the pooled points that are fitted."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata._common.times import Times, merge_ties, read_times
from riata.problem.signals.base import members_of


def read_runs(by: Any, n: int) -> tuple[list[Any], Array]:
    """The distinct labels of `by`, in order of first appearance, and each row's place among them."""
    values = checks.one_dimensional(np.asarray(by, dtype=object if isinstance(by, list) else None), "by", n)
    if values.dtype.kind == "O":
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(label, len(places)) for label in values.tolist()], dtype=np.intp)
        labels = list(places)
    else:
        distinct, first, codes = np.unique(values, return_index=True, return_inverse=True)
        labels = distinct[np.argsort(first)].tolist()
        codes = np.argsort(np.argsort(first))[codes]
    for code, label in enumerate(labels):
        if label is None or str(label) in ("<NA>", "NaT") or label != label:
            raise ValueError(f"by has a missing label at row {np.argmax(codes == code)}")
    return labels, codes


def _tied_and_ordered(times: Times) -> tuple[Array, Array | None]:
    """The values, made equal where they are so up to rounding, and any order that they need."""
    x = times.values
    if (x[1:] >= x[:-1]).all():
        return merge_ties(x, times.eps), None
    order = np.argsort(x)
    ordered = x[order]
    merged = merge_ties(ordered, times.eps)
    if merged is not ordered:
        x = np.empty(len(x))
        x[order] = merged
    return x, order


class Axis:
    """The caller's rows: each has an x, by default its place in its run, and is in one independent run."""

    def __init__(self, n: int, x: Any, by: Any) -> None:
        self.n = n
        self.times = None if x is None else read_times(x, "x", n)
        self.given: Array | None = None
        self._by_x: Array | None = None  # the rows in the order of x, unless they rise already
        if self.times is not None:
            self.given, self._by_x = _tied_and_ordered(self.times)
        self.labels: list[Any] | None = None
        self.runs: Array = np.broadcast_to(0, n)
        if by is not None:
            self.labels, self.runs = read_runs(by, n)

    @cached_property
    def order(self) -> Array | None:
        """The rows by run and then x, or None if they stand so already, with no ties."""
        rising = self.given is None or np.diff(self.given) > 0
        if self.labels is not None:
            changes = np.diff(self.runs)
            rising = (changes > 0) | ((changes == 0) & rising)
        if np.all(rising):
            return None
        order = np.arange(self.n) if self._by_x is None else self._by_x
        return order if self.labels is None else order[np.argsort(self.runs[order], kind="stable")]

    @cached_property
    def sorted_rows(self) -> Array:
        return np.arange(self.n) if self.order is None else self.order

    @cached_property
    def x(self) -> Array:
        if self.given is not None:
            return self.given
        if self.labels is None:
            return np.arange(float(self.n))
        x = np.empty(self.n)
        runs = self.runs[self.sorted_rows]
        x[self.sorted_rows] = np.arange(self.n) - np.searchsorted(runs, runs)
        return x

    def read(self, x: Any) -> Array:
        """New positions, on the scale of `x`."""
        return read_times(x, "x", like=self.times or Times(np.empty(0))).values

    def shown(self, x: Array) -> Array:
        """Values of x as the caller gave them: numbers, dates, durations or places."""
        return x.astype(np.intp) if self.times is None else self.times.shown(x)

    def codes(self, by: Any, n: int) -> Array:
        """The run of each of `n` new points, from one label for all or one each."""
        if (by is None) != (self.labels is None):
            raise ValueError("by must be given if, and only if, the signal was fitted with it")
        if self.labels is None:
            return np.zeros(n, np.intp)
        labels, codes = read_runs([by] * n if np.ndim(by) == 0 else by, n)
        known = {label: code for code, label in enumerate(self.labels)}
        for label in labels:
            if label not in known:
                raise ValueError(f"by has the label {label!r}, which the signal was not fitted with")
        return np.array([known[label] for label in labels], dtype=np.intp)[codes]


class Points:
    """The rows of positive weight, in order, with ties in x pooled.

    Attributes:
        kept: Those rows in order, or None if the points are just the caller's rows.
        point: The point that each kept row went into.
        y, weights: Each point's weighted mean, and its total weight.
        scatter: The loss that no fit can remove: half the weighted squares of rows about their point.
    """

    def __init__(self, axis: Axis, y: Array, weights: Array) -> None:
        self.axis = axis
        self.y = y
        self.weights = weights
        self.scatter = 0.0
        self.kept: Array | None = None
        if axis.order is None and (weights.strides == (0,) or weights.all()):
            return
        kept = axis.sorted_rows[weights[axis.sorted_rows] > 0]
        self.kept = kept
        new = np.append(True, (np.diff(axis.x[kept]) != 0) | (np.diff(axis.runs[kept]) != 0))
        self.point = np.cumsum(new) - 1
        self.rows = kept[new]
        y = y[kept]
        weights = weights[kept]
        self.weights = np.bincount(self.point, weights)
        first = y[new]
        self.y = first + np.bincount(self.point, weights * (y - first[self.point])) / self.weights
        self.scatter = float(weights @ (y - self.y[self.point]) ** 2) / 2

    @cached_property
    def rows(self) -> Array:
        """One of the caller's rows for each point."""
        return np.arange(self.axis.n)

    @cached_property
    def x(self) -> Array:
        return self.axis.x if self.kept is None else self.axis.x[self.rows]

    @cached_property
    def bounds(self) -> Array:
        """Run j is points bounds[j]:bounds[j + 1]. It is empty if all of its values are missing."""
        if self.axis.labels is None:
            return np.array([0, len(self.y)])
        return np.searchsorted(self.axis.runs[self.rows], np.arange(len(self.axis.labels) + 1))

    @property
    def is_empty(self) -> Array:
        """Whether each run has no point."""
        return np.diff(self.bounds) == 0

    def interpolation(self, x: Array, runs: Array, degree: int, extend: bool) -> Sparse:
        """The matrix from values at the points to the polynomial through the nearest `degree + 1`.

        Those are the first point at or past x, and the ones before it. Unless the polynomial is to `extend`,
        it is constant beyond the ends of the run. A run with no points gets a row of zeros.
        """
        first = self.bounds[runs]
        last = self.bounds[runs + 1] - 1
        after = np.empty(len(x), np.intp)
        for run, members in enumerate(members_of(runs, len(self.bounds) - 1)):
            start, stop = self.bounds[run : run + 2]
            after[members] = start + np.searchsorted(self.x[start:stop], x[members])
        nodes = np.minimum(np.maximum(after, first + degree), last)[:, None] - np.arange(degree + 1)
        used = nodes >= first[:, None]
        nodes = np.maximum(nodes, 0)
        if not extend:
            x = np.clip(x, self.x[np.minimum(first, last)], self.x[last])
        at = self.x[nodes]
        lagrange = used.astype(float)
        for j in range(degree + 1):  # the product over the other nodes of (x - x_j) / (node - x_j)
            other = used & used[:, [j]] & (np.arange(degree + 1) != j)
            lagrange *= np.divide(
                x[:, None] - at[:, [j]], at - at[:, [j]], out=np.ones(at.shape), where=other
            )
        starts = np.arange(len(x) + 1) * (degree + 1)
        matrix = sp.csr_array((lagrange.ravel(), nodes.ravel(), starts), (len(x), len(self.y)))
        matrix.eliminate_zeros()
        return matrix
