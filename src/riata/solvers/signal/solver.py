"""The exact solvers of signals. Each answer goes to the certificate with its witness."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Spline, Stages
from riata.certificate import residual
from riata.certificate.signals.distribution import DistributionCertifier
from riata.certificate.signals.steps import StepCertifier, conditions_at
from riata.certificate.signals.trend import stage_residual
from riata.penalties.fused import EXACT_TIES, nearest_zero
from riata.problem import Point, Problem
from riata.problem.signals.base import NO_INTERCEPT, SignalProblem, members_of
from riata.problem.signals.distribution import DistributionProblem
from riata.problem.signals.steps import StepProblem
from riata.problem.signals.trend import TrendProblem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.signal.base import SignalSolver
from riata.solvers.signal.trend import TrendFilter

WARM_RATIO = 0.75  # on a network, the last flow is a warm start if lam has fallen by no more than this factor


class ExactSignalSolver(SignalSolver):
    def trend_lam_max(self, problem: TrendProblem) -> float:
        return _trend_filter(problem).lam_max

    def points(
        self, problem: SignalProblem, lams: Array, settings: Settings
    ) -> Iterator[tuple[Point, float]]:
        if isinstance(problem, StepProblem):
            return ((point, StepCertifier().kkt(problem, point)) for point in _step_fits(problem, lams))
        if isinstance(problem, DistributionProblem):
            points = _distribution_fits(problem, lams)
            return ((point, DistributionCertifier().kkt(problem, point)) for point in points)
        assert isinstance(problem, TrendProblem)
        return _trend_fits(problem, lams, settings.max_iter)

    def solve_model(self, model: Any, lam: float, near: Point) -> tuple[Point, Callable[[Any], float]]:
        if not isinstance(model, TrendProblem):
            return super().solve_model(model, lam, near)
        solver = _trend_filter(model)
        if near.witness is not None and near.lam > 0:
            solver.set_knots(near.witness.knots, np.sign(near.witness.jumps))
        point, stages = _trend_fit(model, solver, lam, None)
        return point, lambda other: stage_residual(other, other.loss.y, point.coef, stages, lam)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """No tolerance is at work. But the rounding of far larger values may have swamped the penalty."""
        if isinstance(problem, StepProblem) and not (problem.intercept or problem.term.is_constraint):
            closer = _with_gaps_closed(problem, point.lam)
            yield Solutions.of([closer], [residual(problem, closer)])


def _with_gaps_closed(problem: StepProblem, lam: float) -> Point:
    """No value moves by more than its penalties' slopes over its weight, so wider gaps may be narrowed.

    The clusters of values between such gaps are moved together, solved for, and moved back.
    """
    term = problem.term
    y, w = problem.loss.y, problem.loss.weights
    costs = lam * term.costs
    l1 = lam * problem.sparsity
    slopes = np.bincount(term.graph.tails, costs, term.n) + np.bincount(term.graph.heads, costs, term.n) + l1
    gap = 4 * float(np.max(slopes[w > 0] / w[w > 0]))

    values = np.unique(np.append(y, 0.0))
    breaks = np.diff(values) > gap
    lows, highs = values[np.append(True, breaks)], values[np.append(breaks, True)]  # of each cluster
    new_lows = np.append(0.0, np.cumsum(highs - lows + gap)[:-1])
    zero = np.searchsorted(lows, 0.0, "right") - 1  # this cluster stays in place, for the l1 term
    new_lows = new_lows - new_lows[zero] + lows[zero]
    borders = new_lows[1:] - gap / 2
    lows[zero] = new_lows[zero] = 0.0

    cluster = np.searchsorted(highs, y)
    coef = term.denoise(new_lows[cluster] + (y - lows[cluster]), w, lam, l1)
    cluster = np.searchsorted(borders, coef)
    return Point(lam, lows[cluster] + (coef - new_lows[cluster]), NO_INTERCEPT, EXACT_TIES)


def _step_fits(problem: StepProblem, lams: Array) -> Iterator[Point]:
    term = problem.term
    y, w = problem.loss.y, problem.loss.weights
    if problem.intercept:  # under an l1 term it is near the median, whatever the outliers
        centre = float(np.median(y)) if len(problem.terms) > 1 else problem.loss.centre
        y = y - centre
    point = None
    for lam in lams:
        l1 = lam * problem.sparsity
        start = None
        if point and term.network and lam > WARM_RATIO * point.lam:
            start = _rescaled_flow(problem, point, lam)
        low, high, flow = term.brackets(y, w, term.strength.at(lam), l1, start)
        shift = _best_intercept(w, y, low, high) if problem.intercept and np.any(l1) else 0.0
        coef = nearest_zero(low - shift, high - shift) if shift else nearest_zero(low, high)
        if low is not high:
            coef[np.abs(coef) <= 4 * EPS * (abs(shift) + np.abs(high - low))] = 0.0
        intercept = np.array(centre + shift) if problem.intercept else NO_INTERCEPT
        point = Point(float(lam), coef, intercept, EXACT_TIES)
        if term.network:
            if flow is None:
                flow = conditions_at(problem, point).duals(coef).edges
            point = replace(point, witness=flow)
        yield point


def _rescaled_flow(problem: StepProblem, before: Point, lam: float) -> Array:
    """The flow of the fit before, scaled so that its saturated edges stay exactly so."""
    old, new = (problem.term.strength.at(each) * problem.term.costs for each in (before.lam, lam))
    return new * np.divide(before.witness, old, out=np.zeros(len(old)), where=old > 0)


def _best_intercept(w: Array, y: Array, low: Array, high: Array) -> float:
    """The intercept at which the residuals sum to zero. Both brackets just move with it."""

    def total(shift: float) -> float:
        return float(np.sum(w * (y - shift - nearest_zero(low - shift, high - shift))))

    limit = 2 * float(np.abs(y).max())
    if not total(-limit) > 0 > total(limit):  # the threshold is below the rounding of y
        return float(np.median(low + high)) / 2
    return brentq(total, -limit, limit, xtol=EPS**2 * limit, rtol=4 * EPS, maxiter=200, disp=False)


def _trend_filter(problem: TrendProblem) -> TrendFilter:
    """If a fold has left too few points, the degree is lowered."""
    term, loss = problem.term, problem.loss
    return TrendFilter(term.x, term.bounds, loss.y, loss.weights, min(term.degree, problem.size - 1))


def _trend_fits(problem: TrendProblem, lams: Array, max_rounds: int | None) -> Iterator[tuple[Point, float]]:
    solver = _trend_filter(problem)
    for lam in map(float, lams):
        point, stages = _trend_fit(problem, solver, lam, max_rounds)
        yield point, stage_residual(problem, problem.loss.y, point.coef, stages, lam)


def _trend_fit(
    problem: TrendProblem, solver: TrendFilter, lam: float, max_rounds: int | None
) -> tuple[Point, Stages]:
    term = problem.term
    stages = solver.solve(lam, max_rounds)
    coef = (stages.values[0] if lam else problem.loss.y).copy()
    spline = Spline.of(term.x, term.bounds, solver.fitter.places, stages.knots, stages.jumps, stages.values)
    return Point(lam, coef, NO_INTERCEPT, spline), stages


def _distribution_fits(problem: DistributionProblem, lams: Array) -> Iterator[Point]:
    u = problem.loss.reference
    cells = members_of(problem.runs)
    for lam in map(float, lams):
        if lam >= problem.lam_max:
            yield Point(lam, u.copy(), NO_INTERCEPT, np.ones(len(cells)))
            continue
        lower, upper = problem.box(lam)
        scales = np.array([_normaliser(u[run], lower[run], upper[run]) for run in cells])
        yield Point(lam, np.clip(scales[problem.runs] * u, lower, upper), NO_INTERCEPT, scales)


def _normaliser(u: Array, lower: Array, upper: Array) -> float:
    """The c at which clip(c u, lower, upper) sums to 1. The sum is linear between the ratios bound / u."""

    def total(c: float) -> float:
        return np.clip(c * u, lower, upper).sum()

    breaks = np.sort(np.append(lower / u, upper / u))
    above = bisect_left(breaks, 1.0, 1, len(breaks) - 1, key=total)
    bracket = breaks[above - 1 : above + 1]
    return float(np.interp(1.0, [total(c) for c in bracket], bracket))
