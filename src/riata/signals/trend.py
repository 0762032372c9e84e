"""Trend filtering: minimise sum w (y - t)^2 / 2 + lam |D t|_1, within each independent run.

Differencing t, or its dual, magnifies rounding by N to the power degree + 1. So the conditions are checked
for the same problem in stages: each stage of the fit, and of the dual, must be the running sum of the next,
to within a share of its own size. `differences.splines` defines the stages.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riata.arrays import Array
from riata.differences.splines import Spline
from riata.differences.trend import Trend, TrendFilter
from riata.null import LEAST_UNIT
from riata.penalties.signal import Bends
from riata.problem import Point
from riata.signals.base import NO_INTERCEPT, SignalProblem


@dataclass(frozen=True, eq=False)
class TrendProblem(SignalProblem):
    """Its term is a `Bends`. The witness is a `Spline` for each run: the knots and their jumps."""

    @property
    def term(self) -> Bends:
        assert isinstance(self.terms[0], Bends)
        return self.terms[0]

    def filters(self) -> list[TrendFilter]:
        """A new solver for each run. One left too short by a fold has its degree lowered."""
        x, y, w = self.term.x, self.loss.y, self.loss.weights
        degrees = np.minimum(self.term.degree, np.diff(self.term.bounds) - 1)
        return [
            TrendFilter(x[run], y[run], w[run], k) for run, k in zip(self.term.runs, degrees, strict=True)
        ]

    def lam_max(self) -> float:
        return max(each.lam_max for each in self.filters())

    def solve(self, lams: Array, max_iter: int | None = None) -> Iterator[tuple[Point, float]]:
        filters = self.filters()
        for lam in lams:
            yield self.assembled(filters, [each.solve(lam, max_iter) for each in filters], float(lam))

    def assembled(self, filters: list[TrendFilter], trends: list[Trend], lam: float) -> tuple[Point, float]:
        """The point that the runs' fits make up, and its KKT residual."""
        coef = np.concatenate([trend.stages[0] for trend in trends]) if lam else self.loss.y.copy()
        point = Point(lam, coef, NO_INTERCEPT, tuple(trend.spline for trend in trends))
        return point, self._residual(point, filters, trends)

    def trends(self, filters: list[TrendFilter], point: Point) -> list[Trend]:
        """The stages of the fit and of its dual that the witness stands for."""
        splines: tuple[Spline, ...] = point.witness
        pairs = zip(filters, splines, strict=True)
        return [each.restricted(point.lam, spline.knots, np.sign(spline.jumps)) for each, spline in pairs]

    def check(self, point: Point) -> float:
        filters = self.filters()
        return self._residual(point, filters, self.trends(filters, point))

    def penalty(self, point: Point) -> float:
        if point.witness is None:
            return super().penalty(point)
        return point.lam * float(sum(np.abs(spline.jumps).sum() for spline in point.witness))

    def floor(self, point: Point) -> float:
        return super().floor(point) * self.unit / self.null_unit(self.filters())

    def null_unit(self, filters: list[TrendFilter]) -> float:
        """The largest scaled gradient at the least-squares polynomial, which is the null model."""
        residual = np.concatenate([each.fitter.y for each in filters])
        return max(float(np.abs(self.norms * residual).max()), LEAST_UNIT * self.unit)

    def _residual(self, point: Point, filters: list[TrendFilter], trends: list[Trend]) -> float:
        y, w, unit = self.loss.y, self.loss.weights, self.null_unit(filters)
        parts = zip(self.term.runs, filters, trends, strict=True)
        worst = [
            violation
            for run, each, trend in parts
            for violation in _violations(
                each.fitter.h, y[run], w[run], point.coef[run], trend, point.lam, unit
            )
        ]
        return float(np.nan_to_num(np.max(worst), nan=np.inf, posinf=np.inf))


def _violations(
    h: Array, y: Array, w: Array, coef: Array, trend: Trend, lam: float, unit: float
) -> Iterator[float]:
    """Each condition's violation, relative to its stage's size, or to the least size that could matter."""
    z, v, spline, k = trend.stages, trend.duals, trend.spline, len(h) - 1
    norms = np.sqrt(w)
    yield _largest((w * (coef - y) - np.diff(v[0], append=0.0)) / norms) / unit  # stationarity
    least_v, least_z = unit * norms.max(), unit / norms.max()
    for m in range(1, k + 1):
        least_v *= h[m, m:].mean()
        sums = np.cumsum((h[m] * v[m - 1])[: m - 1 : -1])[::-1]
        yield _largest(sums - v[m, m:]) / max(_largest(v[m]), least_v)
        values = coef if m == 1 else z[m - 1, m - 1 :]
        drift = values[1:] - values[0] - np.cumsum(h[m, m:] * z[m, m:])
        yield _largest(drift) / max(_largest(values - values[0] * (m == 1)), least_z)
        least_z /= h[m].sum()
    jumps = np.diff(z[k, k:])
    jumps[spline.knots - k - 1] -= spline.jumps
    yield _largest(jumps) / max(_largest(z[k, k:]), least_z)
    size = max(_largest(v[k]), least_v)
    yield (_largest(v[k]) - lam) / size  # dual feasibility
    yield _largest(v[k, spline.knots] - lam * np.sign(spline.jumps)) / size  # complementarity


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0.0))
