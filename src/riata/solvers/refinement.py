"""Going on from the solutions of a convex problem that the certificate does not pass."""

from dataclasses import replace

import numpy as np

from riata.certificate import Certificate, verified
from riata.certificate.feasibility import is_feasible
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver


def refined(problem: Problem, solver: Solver, solutions: Solutions, settings: Settings) -> Solutions:
    """The solutions with their final `kkt`, after the solver has had more tries at those that fail."""
    # A miss of a tolerance finer than the default is not worth more work, unless it hides something.
    tol = max(settings.tol, Settings.tol)
    solutions = verified(problem, solutions, tol)
    failed = np.flatnonzero(~(solutions.kkt <= tol))
    if not (problem.convex and len(failed)) or settings.max_iter:
        return solutions

    points = [solutions.point(i) for i in range(len(solutions))]
    kkt = list(solutions.kkt)
    names = list(solutions.solvers or [solver.name] * len(solutions))
    for i in failed:
        start = _better_start(problem, points[i], points[i - 1]) if i else points[i]
        for again in solver.refinements(problem, start, settings.tol):
            again = verified(problem, again, tol)
            point = again.point(0)
            if again.kkt[0] <= tol or _is_better(problem, point, points[i]):
                points[i] = point
                kkt[i] = again.kkt[0]
                names[i] = again.solvers[0] if again.solvers else solver.name
            if Certificate(kkt[i], tol, problem, points[i]).status != "not converged":
                break
    result = replace(Solutions.of(points, kkt), stopped=solutions.stopped, solvers=names)
    if isinstance(solutions.coefs, np.ndarray):
        return replace(result, coefs=np.array([point.coef for point in points]))
    return result


def _better_start(problem: Problem, own: Point, above: Point) -> Point:
    """The solution at the lam above may have been refined, and then be the nearer."""
    above = Point(own.lam, above.coef, above.intercept)
    return own if _is_better(problem, own, above) else above


def _is_better(problem: Problem, point: Point, rival: Point) -> bool:
    """Among uncertified points a residual says little. The objective decides; a tie goes to `point`."""
    if not is_feasible(problem, point.coef):
        return False
    with np.errstate(all="ignore"):
        ours = problem.objective(point)
        theirs = problem.objective(rival)
    return not (is_feasible(problem, rival.coef) and ours > theirs + 1e-9 * abs(theirs)) and ours < np.inf
