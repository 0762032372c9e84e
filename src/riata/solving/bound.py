"""The bound form, minimise loss subject to penalty(b) <= t, by a search for its multiplier.

The penalty at the solution falls as lam grows. Two solutions that bracket t are mixed so as to meet it
exactly; that is right too where the penalty jumps, as for a linear program, since both ends of a jump
solve the same problem.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from riata.certificate import residual
from riata.errors import InfeasibleError, UnboundedError
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver
from riata.solving.dispatch import solve
from riata.solving.grid import default_lams

DECADES = 14  # searched on either side of the start of the default path


def solve_bound(
    problem: Problem, solver: Solver, bound: float, lam_max: float | None, settings: Settings
) -> Solutions:
    if not all(term.convex for term in problem.terms):
        raise ValueError("bound= needs a convex penalty; SCAD and MCP take lam")
    seen: dict[float, tuple[Point, float]] = {}
    tight = replace(settings, tol=settings.tol / 100)

    def excess(lam: float) -> float:
        if lam not in seen:
            start = seen[min(seen, key=lambda other: abs(other - lam))][0] if seen else None
            point = solve(problem, solver, np.array([lam]), replace(tight, start=start)).point(0)
            seen[lam] = point, problem.bounded_size(point.coef) - bound
        return seen[lam][1]

    def finish(point: Point) -> Solutions:
        return Solutions.of([point], [residual(problem, point)])

    lam = top = float(default_lams(problem, lam_max, 1, None, 1.0)[0])
    while excess(lam) > 0:
        if lam_max is not None or lam > top * 10.0**DECADES:
            return _at_least_penalty(finish(seen[lam][0]), excess(lam), bound, seen[lam][0], problem)
        lam *= 10
    if excess(lam) == 0 and lam_max:
        return finish(seen[lam][0])
    while excess(lam) <= 0:
        if lam < top * 10.0**-DECADES or _settled(problem, seen[lam][0], tight.tol):
            # On separable data lam = 0 has no fit, and the loss is already zero to within the tolerance.
            with suppress(UnboundedError):
                if not isinstance(problem.loss, PiecewiseLinear) and excess(0.0) <= 0:
                    return finish(seen[0.0][0])
            return finish(Point(0.0, seen[lam][0].coef, seen[lam][0].intercept))
        lam /= 4

    above = min(other for other in seen if other > lam and excess(other) <= 0)
    brentq(excess, lam, above, xtol=1e-300, rtol=1e-10, maxiter=200, disp=False)
    low, over = seen[max(other for other in seen if excess(other) > 0)]
    high, under = seen[min(other for other in seen if other > low.lam and excess(other) <= 0)]
    share = -under / (over - under)
    if min(over, -under) <= 1e-12 * bound:
        return finish(high if -under <= over else low)
    mixed = Point(
        high.lam + share * (low.lam - high.lam),
        high.coef + share * (low.coef - high.coef),
        high.intercept + share * (low.intercept - high.intercept),
    )
    nearest = high if share < 0.5 else low
    if min(over, -under) <= 1e-8 * bound:
        return finish(nearest if nearest is high else replace(mixed, witness=low.witness))
    return finish(mixed)


def _settled(problem: Problem, point: Point, tol: float) -> bool:
    """Whether the point already solves the unpenalised problem."""
    quick = isinstance(problem.loss, PiecewiseLinear) or (problem.loss.smooth and not problem.coupled)
    return quick and residual(problem, Point(0.0, point.coef, point.intercept)) <= tol


def _at_least_penalty(
    solutions: Solutions, excess: float, bound: float, point: Point, problem: Problem
) -> Solutions:
    """The null model, if it misses the bound only by rounding."""
    if excess > 1e-9 * max(bound, float(np.abs(point.coef).sum()), 1e-3):
        raise InfeasibleError(
            f"bound={bound:g} is infeasible: the penalty cannot go below {bound + excess:g}"
        )
    return solutions
