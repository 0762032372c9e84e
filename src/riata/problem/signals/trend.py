"""Trend filtering: minimise sum w (y - t)^2 / 2 + lam |D t|_1, within each independent run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import spacings
from riata.penalties.signal import TrendNorm
from riata.problem import Point
from riata.problem.signals.base import MIN_UNIT, SignalProblem


@dataclass(frozen=True, eq=False)
class TrendProblem(SignalProblem):
    """Its term is a `TrendNorm`. The witness is a `Spline`: the knots and their jumps."""

    @property
    def term(self) -> TrendNorm:
        assert isinstance(self.terms[0], TrendNorm)
        return self.terms[0]

    def penalty(self, point: Point) -> float:
        if point.witness is None:
            return super().penalty(point)
        return point.lam * float(np.abs(point.witness.jumps).sum())

    @cached_property
    def polynomial(self) -> Array:
        """The least-squares polynomial of each run, which the penalty does not see."""
        return self.least_squares(self.loss.y)

    @cached_property
    def detrended(self) -> Array:
        return self.loss.y - self.polynomial

    @cached_property
    def null_unit(self) -> float:
        """The largest scaled gradient at the polynomial, but no more than at a constant."""
        return float(min(max(np.abs(self.norms * self.detrended).max(), MIN_UNIT * self.unit), self.unit))

    @property
    def floor(self) -> float:
        return super().floor * self.unit / self.null_unit

    @cached_property
    def rounding(self) -> Array:
        """How far rounding may move each fitted value. A spline spreads that of its run's largest."""
        return np.broadcast_to(16 * EPS * self.largest_in_run(self.loss.y), self.size)

    @cached_property
    def dual_rounding(self) -> Array:
        """What that rounding adds to u over a short piece."""
        widest = self.largest_in_run(spacings(self.term.x, self.term.places, 1)[1] * (self.term.places > 0))
        return self.rounding * self.largest_in_run(self.loss.weights) * widest**self.term.degree

    @cached_property
    def spacing(self) -> Array:
        """The mean spacing of x in each run."""
        x, bounds = self.term.x, self.term.bounds
        return (x[bounds[1:] - 1] - x[bounds[:-1]]) / np.maximum(np.diff(bounds) - 1, 1)

    @cached_property
    def batches(self) -> list[Any]:
        """For each length of run, an index that gives those runs as the rows of a matrix."""
        starts = self.term.bounds[:-1]
        lengths = np.diff(self.term.bounds)
        if len(starts) == 1:
            return [np.s_[None, :]]
        return [(starts[lengths == n, None] + np.arange(n),) for n in np.unique(lengths)]

    def largest_in_run(self, values: Array) -> Array:
        """For each point, the largest |value| in its run."""
        return self._per_point(np.maximum.reduceat(np.abs(values), self.term.bounds[:-1]))

    def least_squares(self, values: Array) -> Array:
        """The polynomial that fits `values` best in each run."""
        fitted = np.zeros(self.size)
        for basis, weighted in self._orthogonal:
            fitted += basis * self._run_sums(weighted * (values - fitted))
        return fitted

    def polynomial_stages(self) -> Array:
        """The stages of `polynomial`, by the product rule, since differencing would lose digits."""
        count = self.term.degree + 1
        stages = np.zeros((count, self.size))
        fitted = np.zeros(self.size)
        bases: list[Array] = []  # the stages of each orthogonal polynomial
        for basis, weighted in self._orthogonal:
            own = np.zeros_like(stages)
            if bases:
                for m in range(1, count):
                    own[m] = self._shifted_x * bases[-1][m] + m * np.roll(bases[-1][m - 1], 1)
                product = self._shifted_x * bases[-1][0]
                for lower, (_, lower_weighted) in zip(bases, self._orthogonal, strict=False):
                    own -= lower * self._run_sums(lower_weighted * product)
            own[0] = basis
            bases.append(own * (self.term.places >= np.arange(count)[:, None]))
            coef = self._run_sums(weighted * (self.loss.y - fitted))
            stages += coef * bases[-1]
            fitted += coef * basis
        return stages

    @cached_property
    def _shifted_x(self) -> Array:
        return self.term.x - self._per_point(self.term.x[self.term.bounds[:-1]])

    @cached_property
    def _orthogonal(self) -> list[tuple[Array, Array]]:
        """Monic polynomials p that are orthogonal under w, each with w p / sum w p^2."""
        found: list[tuple[Array, Array]] = []
        for m in range(self.term.degree + 1):
            basis = self._shifted_x * found[-1][0] if found else np.ones(self.size)
            for lower, weighted in found:
                basis -= lower * self._run_sums(weighted * basis)
            weighted = self.loss.weights * basis
            long_enough = self._per_point(np.diff(self.term.bounds) > m)
            found.append((basis, weighted / np.where(long_enough, self._run_sums(weighted * basis), np.inf)))
        return found

    def _run_sums(self, values: Array) -> Array:
        return self._per_point(np.add.reduceat(values, self.term.bounds[:-1]))

    def _per_point(self, per_run: Array) -> Array:
        """A value for each point; or, for a single run, one that broadcasts."""
        return per_run if len(per_run) == 1 else np.repeat(per_run, np.diff(self.term.bounds))
