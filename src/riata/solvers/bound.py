"""The bound form, minimise loss subject to penalty(b) <= t, by a search for its multiplier.

The penalty at the solution falls as lam grows. Two solutions that bracket t are mixed so as to meet it
exactly; that is right too where the penalty jumps, as for a linear program, since both ends of a jump
solve the same problem.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from riata._common.errors import InfeasibleError, UnboundedError
from riata.certificate import verified_residual
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.bounds import Box
from riata.penalties.elastic_net import SquaredL2
from riata.penalties.kernel import KernelNorm
from riata.penalties.signal import Radius
from riata.problem import Point, Problem
from riata.problem.exact import between
from riata.problem.kernel_machine import kernel_norm
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.dispatch import solve
from riata.solvers.grid import default_lams

DECADES = 14  # searched on either side of the start of the default path
MIN_LAM = 1e-250  # gradients of about this size are still clear of underflow


def solve_bound(
    problem: Problem, solver: Solver, bound: float, lam_max: float | None, settings: Settings
) -> Solutions:
    if not all(term.convex for term in problem.terms):
        raise ValueError("bound= needs a convex penalty; SCAD and MCP take lam")
    if not any(term.strength.rate and not isinstance(term, Radius) for term in problem.terms):
        raise ValueError("bound= limits the penalty that lam multiplies, and this model has none")
    search = MultiplierSearch(problem, solver, bound, replace(settings, tol=settings.tol / 100))
    point = search.run(lam_max)
    solvers = search.solutions[search.nearest(point.lam)].solvers
    if bound == 0 and lam_max is None:
        problem, point = _without_ridge(problem, point)
    kkt = verified_residual(problem, point, settings.retry_above)
    return replace(Solutions.of([point], [kkt]), solvers=solvers)


def _without_ridge(problem: Problem, point: Point) -> tuple[Problem, Point]:
    """No finite lam takes a ridge term to 0. Its bound of 0 is judged as what it means: b_j = 0."""
    held = np.full(problem.size, True) if kernel_norm(problem) else problem.blocks.l2.rate > 0
    if not held.any():
        return problem, point
    others = [t for t in problem.terms if not (isinstance(t, SquaredL2 | KernelNorm) and t.strength.rate)]
    pinned = replace(problem, terms=(*others, Box.zeros(held)))
    return pinned, replace(point, coef=np.where(held, 0.0, point.coef))


class MultiplierSearch:
    """The solutions tried so far, by lam, each with its penalty's excess over the bound."""

    def __init__(self, problem: Problem, solver: Solver, bound: float, settings: Settings) -> None:
        self.problem = problem
        self.solver = solver
        self.bound = bound
        self.settings = settings
        self.solutions: dict[float, Solutions] = {}
        self.excesses: dict[float, float] = {}
        self.unbounded_at_zero = False  # whether lam = 0 has been found to have no finite fit

    def nearest(self, lam: float) -> float:
        return min(self.solutions, key=lambda other: abs(other - lam))

    def point(self, lam: float) -> Point:
        return self.solutions[lam].point(0)

    def excess(self, lam: float) -> float:
        if lam not in self.solutions:
            start = self.point(self.nearest(lam)) if self.solutions else None
            settings = replace(self.settings, start=start)
            self.solutions[lam] = solve(self.problem, self.solver, np.array([lam]), settings)
            self.excesses[lam] = self.problem.bounded_size(self.point(lam).coef) - self.bound
        return self.excesses[lam]

    def run(self, lam_max: float | None) -> Point:
        """Bracket the multiplier, first from above and then from below, and find it by Brent's method."""
        top = float(default_lams(self.problem, lam_max, 1, None, 1.0)[0])
        lam = top
        while self.excess(lam) > 0:
            if lam_max is not None or lam > top * 10.0**DECADES:
                return self._at_least_penalty(lam)
            lam *= 10
        if self.excess(lam) == 0 and lam_max:
            return self.point(lam)
        while self.excess(lam) <= 0:
            deep = lam < top * 10.0**-DECADES
            if self._solves(replace(self.point(lam), lam=0.0, witness=None)) and not self.unbounded_at_zero:
                return self._at_least_loss(lam)
            if (deep or self._looks_slack(lam)) and self._unpenalised_is_within():
                return self.point(0.0)
            # On separable data the multiplier falls exponentially with the bound.
            if deep and not (self.problem.loss.smooth and lam > MIN_LAM and self._is_certified(lam)):
                return self._at_least_loss(lam)
            lam /= 1e4 if deep else 4
        brentq(self.excess, lam, self._within_above(lam), xtol=1e-300, rtol=1e-10, maxiter=200, disp=False)
        return self._mixed()

    def _within_above(self, lam: float) -> float:
        return min(other for other, excess in self.excesses.items() if other > lam and excess <= 0)

    def _mixed(self) -> Point:
        """Between the two closest solutions on either side of the bound."""
        low = self.point(max(lam for lam, excess in self.excesses.items() if excess > 0))
        high = self.point(self._within_above(low.lam))
        over = self.excess(low.lam)
        under = -self.excess(high.lam)
        # An end that all but meets the bound keeps its exact zeros and ties, and its witness.
        if under <= min(over, 1e-8 * self.bound):
            return high
        if over <= 1e-12 * self.bound:
            return low
        mixed = between(high, low, under / (over + under))
        return replace(mixed, witness=low.witness) if over <= 1e-8 * self.bound else mixed

    def _solves(self, point: Point) -> bool:
        """Whether the point is a solution, where that is quick to tell."""
        problem = self.problem
        quick = isinstance(problem.loss, PiecewiseLinear) or (problem.loss.smooth and not problem.coupled)
        return quick and verified_residual(problem, point, self.settings.tol) <= self.settings.tol

    def _is_certified(self, lam: float) -> bool:
        return bool(self.solutions[lam].kkt[0] <= Settings.tol)

    def _looks_slack(self, lam: float) -> bool:
        """Whether the penalty, on the way down to `lam`, is levelling off well short of the bound."""
        first, second, third = (self.excesses.get(lam * times, np.nan) for times in (16, 4, 1))
        return third - second <= min((second - first) / 2, -third / 10)

    def _unpenalised_is_within(self) -> bool:
        if self.unbounded_at_zero or isinstance(
            self.problem.loss, PiecewiseLinear
        ):  # lam = 0 may be a hard margin
            return False
        try:
            return self.excess(0.0) <= 0
        except UnboundedError:
            self.unbounded_at_zero = True
            return False

    def _at_least_penalty(self, lam: float) -> Point:
        """The null model, if it misses the bound only by rounding."""
        point = self.point(lam)
        excess = self.excess(lam)
        if excess > 1e-9 * max(self.bound, float(np.abs(point.coef).sum()), 1e-3):
            raise InfeasibleError(
                f"bound={self.bound:g} is infeasible: the penalty cannot go below {self.bound + excess:g}"
            )
        return point

    def _at_least_loss(self, lam: float) -> Point:
        """The solution at `lam` is within the bound, and as good as unpenalised."""
        if self._unpenalised_is_within():
            return self.point(0.0)
        far = self._stretched(self.point(lam)) if self.unbounded_at_zero else None
        return far or replace(self.point(lam), lam=0.0, witness=None)

    def _stretched(self, point: Point) -> Point | None:
        """On separable data the loss falls for ever, so every bound is tight, with a tiny multiplier."""
        problem = self.problem

        def excess(times: float) -> float:
            return problem.bounded_size(times * point.coef) - self.bound

        most = 2 * self.bound / (problem.bounded_size(point.coef) or np.inf)
        if not (problem.loss.smooth and excess(1) <= 0 < excess(most)):
            return None
        times = brentq(excess, 1, most)
        far = Point(point.lam, times * point.coef, times * point.intercept)
        slope, before = (abs(problem.gradient(at)[0]).max() for at in (far, point))
        return replace(far, lam=float(point.lam * (slope / before))) if slope < before else None
