"""The exact solvers of signals. Each answer goes to the certificate with its witness."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Spline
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

NEAR = 0.75  # on a network, a fit starts from the one before if its lam is at least this share of that one's


class ExactSignalSolver(SignalSolver):
    def trend_lam_max(self, problem: TrendProblem) -> float:
        return _filter(problem).lam_max

    def points(
        self, problem: SignalProblem, lams: Array, settings: Settings
    ) -> Iterator[tuple[Point, float]]:
        if isinstance(problem, StepProblem):
            return ((point, StepCertifier().kkt(problem, point)) for point in _steps(problem, lams))
        if isinstance(problem, DistributionProblem):
            return (
                (point, DistributionCertifier().kkt(problem, point)) for point in _smoothed(problem, lams)
            )
        assert isinstance(problem, TrendProblem)
        return _trends(problem, lams, settings.max_iter)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """No tolerance is at work. But the rounding of far larger values may have swamped the penalty."""
        if isinstance(problem, StepProblem) and not (problem.intercept or problem.term.is_constraint):
            closer = _with_gaps_closed(problem, point.lam)
            yield Solutions.of([closer], [residual(problem, closer)])


def _with_gaps_closed(problem: StepProblem, lam: float) -> Point:
    """No value moves by more than its edges can pull it. So wider gaps between values may be narrowed."""
    term, y, w = problem.term, problem.loss.y, problem.loss.weights
    graph, limits = term.graph, lam * term.costs
    pulls = np.bincount(graph.tails, limits, term.n) + np.bincount(graph.heads, limits, term.n)
    gap = 4 * float(np.max((pulls + lam * problem.sparsity)[w > 0] / w[w > 0]))
    values = np.unique(np.append(y, 0.0))
    firsts = np.flatnonzero(np.append(True, np.diff(values) > gap))
    starts, stops = values[firsts], values[np.append(firsts[1:], len(values)) - 1]
    narrowed = np.append(0.0, np.cumsum(stops - starts + gap)[:-1])
    middles = narrowed[1:] - gap / 2
    zero = np.searchsorted(starts, 0.0, "right") - 1  # this cluster stays in place, for the l1 term
    narrowed, middles = narrowed - narrowed[zero] + starts[zero], middles - narrowed[zero] + starts[zero]
    starts[zero] = narrowed[zero] = 0.0
    cluster = np.searchsorted(stops, y)
    coef = term.denoise(narrowed[cluster] + (y - starts[cluster]), w, lam, lam * problem.sparsity)
    cluster = np.searchsorted(middles, coef)
    return Point(lam, starts[cluster] + (coef - narrowed[cluster]), NO_INTERCEPT, EXACT_TIES)


def _steps(problem: StepProblem, lams: Array) -> Iterator[Point]:
    term, w, point = problem.term, problem.loss.weights, None
    centre = problem.loss.centre if problem.intercept else 0.0
    if problem.intercept and len(problem.terms) > 1:  # the intercept is then near it, whatever the outliers
        centre = float(np.median(problem.loss.y))
    y = problem.loss.y - centre if problem.intercept else problem.loss.y
    for lam in lams:
        strength, l1 = term.strength.at(lam), lam * problem.sparsity
        guess = _guess(problem, point, lam) if point and term.network and lam > NEAR * point.lam else None
        low, high, flow = term.brackets(y, w, strength, l1, guess)
        shift = _shift(w, y, low, high) if problem.intercept and np.any(l1) else 0.0
        coef = nearest_zero(low - shift, high - shift) if shift else nearest_zero(low, high)
        if low is not high:
            coef[np.abs(coef) <= 4 * EPS * (abs(shift) + np.abs(high - low))] = 0.0
        point = Point(
            float(lam), coef, np.array(centre + shift) if problem.intercept else NO_INTERCEPT, EXACT_TIES
        )
        if term.network:
            point = replace(
                point, witness=conditions_at(problem, point).duals(coef).edges if flow is None else flow
            )
        yield point


def _guess(problem: StepProblem, before: Point, lam: float) -> Array:
    """The flow of the fit before, scaled so that its saturated edges stay exactly so."""
    old, new = (problem.term.strength.at(each) * problem.term.costs for each in (before.lam, lam))
    return new * np.divide(before.witness, old, out=np.zeros(len(old)), where=old > 0)


def _shift(w: Array, y: Array, low: Array, high: Array) -> float:
    """The intercept at which the residuals sum to zero. Both brackets just move with it."""

    def total(shift: float) -> float:
        return float(np.sum(w * (y - shift - nearest_zero(low - shift, high - shift))))

    reach = 2 * float(np.abs(y).max())
    if not total(-reach) > 0 > total(reach):  # the threshold is below the rounding of y
        return float(np.median(low + high)) / 2
    return brentq(total, -reach, reach, xtol=EPS**2 * reach, rtol=4 * EPS, maxiter=200, disp=False)


def _filter(problem: TrendProblem) -> TrendFilter:
    """If a fold has left too few points, the degree is lowered."""
    term, loss = problem.term, problem.loss
    return TrendFilter(term.x, term.bounds, loss.y, loss.weights, min(term.degree, problem.size - 1))


def _trends(problem: TrendProblem, lams: Array, rounds: int | None) -> Iterator[tuple[Point, float]]:
    solver, term, y = _filter(problem), problem.term, problem.loss.y
    for lam in map(float, lams):
        stages = solver.solve(lam, rounds)
        coef = (stages.values[0] if lam else y).copy()
        spline = Spline.of(
            term.x, term.bounds, solver.fitter.places, stages.knots, stages.jumps, stages.values
        )
        yield Point(lam, coef, NO_INTERCEPT, spline), stage_residual(problem, y, coef, stages, lam)


def _smoothed(problem: DistributionProblem, lams: Array) -> Iterator[Point]:
    u, cells = problem.loss.reference, members_of(problem.runs)
    for lam in map(float, lams):
        if lam >= problem.lam_max:
            yield Point(lam, u.copy(), NO_INTERCEPT, np.ones(len(cells)))
            continue
        lower, upper = problem.box(lam)
        scales = np.array([_normaliser(u[run], lower[run], upper[run]) for run in cells])
        yield Point(lam, np.clip(scales[problem.runs] * u, lower, upper), NO_INTERCEPT, scales)


def _normaliser(u: Array, lower: Array, upper: Array) -> float:
    """The c at which clip(c u, lower, upper) sums to 1. The sum is linear between the ratios bound / u."""
    breaks = np.sort(np.append(lower / u, upper / u))
    low, high = 0, len(breaks) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if np.clip(breaks[middle] * u, lower, upper).sum() < 1 else (low, middle)
    totals = [np.clip(c * u, lower, upper).sum() for c in breaks[[low, high]]]
    return float(np.interp(1.0, totals, breaks[[low, high]]))
