"""Trend filtering: minimise sum w (y - t)^2 / 2 + lam |D t|_1, within each independent run.

Differencing t, or its dual, magnifies rounding by N to the power degree + 1. So the conditions are checked
for the same problem in stages: each stage of the fit, and of the dual, must be the running sum of the next,
to within a share of its own size. `differences.splines` defines the stages.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.differences.trend import Trend, TrendFilter
from riata.null import LEAST_UNIT
from riata.penalties.signal import Bends
from riata.problem import Point
from riata.signals.base import NO_INTERCEPT, SignalProblem


@dataclass(frozen=True, eq=False)
class TrendProblem(SignalProblem):
    """Its term is a `Bends`. The witness is a `Spline`: the knots and their jumps."""

    @property
    def term(self) -> Bends:
        assert isinstance(self.terms[0], Bends)
        return self.terms[0]

    def filter(self) -> TrendFilter:
        """A new solver. If a fold has left too few points, the degree is lowered."""
        term = self.term
        return TrendFilter(
            term.x, term.bounds, self.loss.y, self.loss.weights, min(term.degree, self.size - 1)
        )

    def lam_max(self) -> float:
        return self.filter().lam_max

    def solve(self, lams: Array, max_iter: int | None = None) -> Iterator[tuple[Point, float]]:
        solver = self.filter()
        for lam in lams:
            yield self.assembled(solver, solver.solve(lam, max_iter), float(lam))

    def assembled(self, solver: TrendFilter, trend: Trend, lam: float) -> tuple[Point, float]:
        """The point of a fit, and its KKT residual."""
        point = Point(lam, trend.stages[0] if lam else self.loss.y, NO_INTERCEPT, trend.spline)
        kkt = self._residual(point, solver, trend)
        return replace(point, coef=point.coef.copy()), kkt

    def check(self, point: Point) -> float:
        solver = self.filter()
        return self._residual(point, solver, staged(solver, point))

    def penalty(self, point: Point) -> float:
        if point.witness is None:
            return super().penalty(point)
        return point.lam * float(np.abs(point.witness.jumps).sum())

    def floor(self, point: Point) -> float:
        return super().floor(point) * self.unit / self.null_unit(self.filter())

    def null_unit(self, solver: TrendFilter) -> float:
        """The largest scaled gradient at the least-squares polynomial, but no more than at a constant."""
        return float(np.clip(np.abs(self.norms * solver.fitter.y).max(), LEAST_UNIT * self.unit, self.unit))

    @cached_property
    def batches(self) -> list[Any]:
        """For each length of run, an index that gives those runs as the rows of a matrix."""
        starts, lengths = self.term.bounds[:-1], np.diff(self.term.bounds)
        if len(starts) == 1:
            return [np.s_[None, :]]
        return [(starts[lengths == n, None] + np.arange(n),) for n in np.unique(lengths)]

    def _residual(self, point: Point, solver: TrendFilter, trend: Trend) -> float:
        """Of the solver's work only the witness is read; all else comes from the data."""
        jumps, unit, worst = np.zeros(self.size), self.null_unit(solver), []
        jumps[trend.spline.knots] = trend.spline.jumps
        for runs in self.batches:
            x, y, w, coef, own = (
                v[runs] for v in (self.term.x, self.loss.y, self.loss.weights, point.coef, jumps)
            )
            z, v = (each[: x.shape[1]][(slice(None), *runs)] for each in (trend.stages, trend.duals))
            worst += [np.max(each) for each in _violations(x, y, w, coef, own, z, v, point.lam, unit)]
        return float(np.nan_to_num(np.max(worst), nan=np.inf, posinf=np.inf))


def staged(solver: TrendFilter, point: Point) -> Trend:
    """The stages of the fit and of its dual that the witness of `point` stands for."""
    return solver.restricted(point.lam, point.witness.knots, np.sign(point.witness.jumps))


def _violations(
    x: Array, y: Array, w: Array, coef: Array, jumps: Array, z: Array, v: Array, lam: float, unit: float
) -> Iterator[Array]:
    """Each condition's violation in each run, relative to its stage's size or the least that could matter."""
    k, norm = len(z) - 1, np.sqrt(_largest(w))
    # Row m of the duals starts after position m, and is taken as zero up to there.
    yield _largest((w * (coef - y) - np.diff(v[0, :, 1:], prepend=0.0, append=0.0)) / np.sqrt(w)) / unit
    least_v, least_z = unit * norm, unit / norm
    for m in range(1, k + 1):
        h, values = (x[:, m:] - x[:, :-m]) / m, coef if m == 1 else z[m - 1, :, m - 1 :]
        duals = v[m, :, :m:-1]  # from the right, as they are summed
        least_v = least_v * h.mean(axis=1)
        yield _drift(h[:, ::-1] * v[m - 1, :, : m - 1 : -1], duals) / np.maximum(_largest(duals), least_v)
        size = np.maximum(_largest(values - values[:, :1] * (m == 1)), least_z)
        yield _drift(h * z[m, :, m:], values[:, 1:] - values[:, :1]) / size
        least_z = least_z / h.sum(axis=1)
    top, u, jumps = z[k, :, k:] if k else coef, v[k, :, k + 1 :], jumps[:, k + 1 :]
    yield _largest(np.diff(top) - jumps) / np.maximum(_largest(top), least_z)
    size = np.maximum(_largest(u), least_v)
    yield (_largest(u) - lam) / size  # dual feasibility
    yield _largest((u - lam * np.sign(jumps)) * (jumps != 0)) / size  # complementarity


def _drift(terms: Array, sums: Array) -> Array:
    """How far the running sums of `terms`, which it overwrites, are from `sums` and then from zero."""
    np.cumsum(terms, axis=1, out=terms)[:, : sums.shape[1]] -= sums
    return _largest(terms)


def _largest(values: Array) -> Array:
    return np.maximum(values.max(axis=1, initial=0.0), -values.min(axis=1, initial=0.0))
