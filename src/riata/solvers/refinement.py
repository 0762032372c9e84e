"""Second tries at the solutions that the certificate does not pass. `dispatch` says whose they are."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from riata.certificate import Certificate, verified
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Solver
from riata.solvers.candidates import CertifiedPoint, best_of, feasible_objective, is_lower

Tries = Callable[[Point], Iterator[Solutions]]  # from a start, new solutions at its lam, found on demand


def refined(problem: Problem, solver: Solver, solutions: Solutions, tol: float, tries: Tries) -> Solutions:
    """The solutions, with each that misses `tol` replaced by the best of its `tries`."""
    points = [solutions.point(i) for i in range(len(solutions))]
    kkt = list(solutions.kkt)
    names = list(solutions.solvers or [solver.name] * len(solutions))
    for i in np.flatnonzero(~(solutions.kkt <= tol)):
        start = _better_start(problem, points[i], points[i - 1]) if i and problem.convex else points[i]
        for again in tries(start):
            old = CertifiedPoint(points[i], kkt[i])
            new = CertifiedPoint(again.point(0), verified(problem, again, tol).kkt[0])
            if new.kkt <= tol or best_of(problem, [new, old]) is new:
                points[i], kkt[i] = new
                names[i] = again.solvers[0] if again.solvers else solver.name
            if kkt[i] <= tol:
                break
            # A stalled solver can be "precision-limited" far from the solution, so go on while tries gain.
            limited = Certificate(kkt[i], tol, problem, points[i]).status == "precision-limited"
            if limited and not _gains(problem, new, old):
                break
    result = replace(Solutions.of(points, kkt), stopped=solutions.stopped, solvers=names)
    if isinstance(solutions.coefs, np.ndarray):
        return replace(result, coefs=np.array([point.coef for point in points]))
    return result


def _gains(problem: Problem, new: CertifiedPoint, old: CertifiedPoint) -> bool:
    return is_lower(feasible_objective(problem, new.point), feasible_objective(problem, old.point))


def _better_start(problem: Problem, own: Point, above: Point) -> Point:
    """The solution at the lam above may have been refined, and then be the nearer."""
    above = Point(own.lam, above.coef, above.intercept)
    return best_of(problem, [CertifiedPoint(own, np.inf), CertifiedPoint(above, np.inf)]).point
