"""The certificate of a trend.

The conditions are checked in the stages that `_numerics.differences.stages` defines: each stage of the fit,
and of the dual, must be the running sum of the next, to within a share of its own size. The gap is

    objective - dual objective = sum r^2 / (2 w) + sum (lam |jump| - u jump),    r = w (t - y) + D'u.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Stages
from riata.certificate.base import MAX_SUBOPTIMALITY, ROUNDING_MARGIN, KKTRows
from riata.certificate.edges import RowNames
from riata.certificate.signals.base import SignalCertifier, relative_gap, sampled_losses
from riata.certificate.signals.knots import recover
from riata.problem import Point
from riata.problem.signals.trend import TrendProblem
from riata.problem.solutions import Solutions

MAX_FOR_GAP = 4_000_000  # points times stages; each takes up to 450 bytes, and a summary shows the gap
SAME_SPLINE = 1e-11  # of the signal's spread: values this near a spline are that spline, but for rounding


class TrendCertifier(SignalCertifier):
    """The witness is a `Spline`, whose knots are the first guess."""

    kind = TrendProblem

    def kkt(self, problem: Any, point: Point) -> float:
        return TrendConditions(problem, point).kkt if np.isfinite(point.coef).all() else np.inf

    def suboptimality(self, problem: Any, point: Point) -> float:
        conditions = TrendConditions(problem, point)
        w = problem.loss.weights
        lam = point.lam
        objective = float(w @ (point.coef - problem.loss.y) ** 2) / 2 + lam * np.abs(conditions.jumps).sum()
        excess = relative_gap(conditions.gap, objective, float(w @ problem.rounding**2) / 2)
        if not (lam and len(conditions.jumps)):
            return excess
        slopes = lam * abs(problem.term.operator).sum(axis=0)
        left = w * (conditions.distances - ROUNDING_MARGIN * problem.rounding)
        beyond = np.abs(conditions.stages.duals[-1]) - problem.dual_rounding - lam
        return float(np.max([excess, np.max(left[slopes > 0] / slopes[slopes > 0]), beyond.max() / lam]))

    def conclusive(self, problem: Any, solutions: Solutions) -> Array:
        """The dual's violations are shares of the larger of lam and what one point's residual adds to u."""
        residuals = solutions.kkt * problem.null_unit
        margin = MAX_SUBOPTIMALITY / 10
        duals = residuals * problem.norm_range[1] * problem.spacing.max() ** problem.term.degree
        small_beside_slope = (solutions.kkt <= margin) & (duals <= margin * solutions.lams)
        return small_beside_slope & (
            problem.size * residuals**2 < margin * sampled_losses(problem, solutions)
        )

    def gap(self, problem: Any, point: Point) -> float | None:
        if problem.size * (problem.term.degree + 1) > MAX_FOR_GAP:
            return None
        return TrendConditions(problem, point).gap if np.isfinite(point.coef).all() else np.inf

    def rows(self, problem: Any, point: Point) -> KKTRows:
        """A row for each place where a knot may be; its violation includes what is left of stationarity."""
        conditions = TrendConditions(problem, point)
        lam = point.lam
        order = problem.term.degree + 1
        jumps = conditions.jumps
        places = conditions.places
        duals = conditions.stages.duals[-1, places]
        subgradient = np.where(jumps == 0, np.clip(duals / lam, -1, 1) if lam else 0.0, np.sign(jumps))
        left = problem.norms * conditions.distances / problem.null_unit
        violation = np.max([left[places - back] for back in range(order + 1)], axis=0)
        if lam and not conditions.optimal:  # the knots that the point suggests are not those of a solution
            signs = np.zeros(problem.size)
            signs[conditions.stages.knots] = np.sign(conditions.stages.jumps)
            missed = np.where(signs[places], np.abs(duals - lam * signs[places]), np.abs(duals) - lam)
            violation = np.maximum(violation, np.minimum(missed / lam, conditions.kkt))
        names = RowNames(len(places), lambda i: f"knot at {problem.term.x[places[i] - order // 2]:.12g}")
        return KKTRows("edge", names, jumps, -duals, np.full(len(jumps), lam), subgradient, violation)


class TrendConditions:
    """A point, beside the stages that are recovered from it."""

    def __init__(self, problem: TrendProblem, point: Point) -> None:
        self.problem = problem
        self.point = point
        self.stages, _, self.optimal = recover(problem, point)
        self.distances = np.abs(point.coef - problem.polynomial - self.stages.values[0])
        self.places = np.flatnonzero(problem.term.places > problem.term.degree)

    @cached_property
    def kkt(self) -> float:
        problem = self.problem
        stages = self.stages
        own = stage_residual(problem, problem.detrended, stages.values[0], stages, self.point.lam)
        distance = float((problem.norms * self.distances).max() / problem.null_unit)
        return max(own, distance)

    @cached_property
    def jumps(self) -> Array:
        """D t: that of the stages, if the point is their spline."""
        problem = self.problem
        spread = problem.largest_in_run(problem.detrended)
        if (self.distances > SAME_SPLINE * spread + ROUNDING_MARGIN * problem.rounding).any():
            return problem.term.operator @ self.point.coef
        jumps = np.zeros(problem.size)
        jumps[self.stages.knots] = self.stages.jumps
        return jumps[self.places]

    @cached_property
    def gap(self) -> float:
        """The dual is made feasible by shrinking it or by clipping it, whichever costs less."""
        problem = self.problem
        lam = self.point.lam
        w = self.problem.loss.weights
        duals = self.stages.duals[-1, self.places]
        divergence = -np.diff(self.stages.duals[0], append=0.0)
        largest = np.abs(duals).max(initial=0.0)
        shrink = lam / largest if largest > lam else 1.0
        clipped = np.clip(duals, -lam, lam)
        feasible = [
            (shrink * duals, shrink * divergence),
            (clipped, divergence + (clipped - duals) @ problem.term.operator),
        ]
        gradient = w * (self.point.coef - problem.loss.y)
        penalty = lam * np.abs(self.jumps)
        gaps = [
            np.sum((gradient + transposed) ** 2 / w) / 2 + np.sum(penalty - u * self.jumps)
            for u, transposed in feasible
        ]
        return float(np.nan_to_num(min(gaps) * (1 + 1e3 * EPS), nan=np.inf, posinf=np.inf))


def stage_residual(problem: TrendProblem, y: Array, coef: Array, stages: Stages, lam: float) -> float:
    """The KKT residual of a fit to `y`, given anyone's stages of it."""
    jumps = np.zeros(problem.size)
    worst = []
    jumps[stages.knots] = stages.jumps
    for runs in problem.batches:
        data = [each[runs] for each in (problem.term.x, y, problem.loss.weights, coef, jumps)]
        z, v = (each[: data[0].shape[1]][(slice(None), *runs)] for each in (stages.values, stages.duals))
        worst += [np.max(each) for each in _violations(data, z, v, lam, problem.null_unit)]
    return float(np.nan_to_num(np.max(worst), nan=np.inf, posinf=np.inf))


def _violations(data: list[Array], z: Array, v: Array, lam: float, unit: float) -> Iterator[Array]:
    """Each condition's violation in each run, relative to its stage's size or the least that could matter."""
    x, y, w, coef, jumps = data
    k = len(z) - 1
    norm = np.sqrt(_largest(w))
    # Row m of the duals starts after position m, and is taken as zero up to there.
    yield _largest((w * (coef - y) - np.diff(v[0, :, 1:], prepend=0.0, append=0.0)) / np.sqrt(w)) / unit
    least_v = unit * norm
    least_z = unit / norm
    for m in range(1, k + 1):
        h = (x[:, m:] - x[:, :-m]) / m
        values = coef if m == 1 else z[m - 1, :, m - 1 :]
        duals = v[m, :, :m:-1]  # from the right, as they are summed
        least_v = least_v * h.mean(axis=1)
        yield _drift(h[:, ::-1] * v[m - 1, :, : m - 1 : -1], duals) / np.maximum(_largest(duals), least_v)
        size = np.maximum(_largest(values - values[:, :1] * (m == 1)), least_z)
        yield _drift(h * z[m, :, m:], values[:, 1:] - values[:, :1]) / size
        least_z = least_z / h.sum(axis=1)
    top = z[k, :, k:] if k else coef
    u = v[k, :, k + 1 :]
    jumps = jumps[:, k + 1 :]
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
