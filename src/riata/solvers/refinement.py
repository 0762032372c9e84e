"""Second tries at the solutions that the certificate does not pass. `dispatch` says whose they are."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from riata._common.progress import progress_bar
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
    missed = np.flatnonzero(~(solutions.kkt <= tol))
    with progress_bar(len(missed), "second tries") as advance:
        for i in missed:
            start = _better_start(problem, points[i], points[i - 1]) if i and problem.convex else points[i]
            (points[i], kkt[i]), better = _best(problem, CertifiedPoint(points[i], kkt[i]), tries(start), tol)
            if better is not None:
                names[i] = better.solvers[0] if better.solvers else solver.name
            advance(1)
    result = replace(Solutions.of(points, kkt), stopped=solutions.stopped, solvers=names)
    if isinstance(solutions.coefs, np.ndarray):
        return replace(result, coefs=np.array([point.coef for point in points]))
    return result


def _best(
    problem: Problem, best: CertifiedPoint, tries: Iterator[Solutions], tol: float
) -> tuple[CertifiedPoint, Solutions | None]:
    """The best of a point and the tries after it; and the try that gave it, if one did."""
    source = None
    for again in tries:
        old = best
        new = CertifiedPoint(again.point(0), verified(problem, again, tol).kkt[0])
        if new.kkt <= tol or best_of(problem, [new, old]) is new:
            best = new
            source = again
        if best.kkt <= tol:
            break
        # A stalled solver can be "precision-limited" far from the solution, so go on while tries gain.
        limited = Certificate(best.kkt, tol, problem, best.point).status == "precision-limited"
        if limited and not _gains(problem, new, old):
            break
    return best, source


def _gains(problem: Problem, new: CertifiedPoint, old: CertifiedPoint) -> bool:
    return is_lower(feasible_objective(problem, new.point), feasible_objective(problem, old.point))


def _better_start(problem: Problem, own: Point, above: Point) -> Point:
    """The solution at the lam above may have been refined, and then be the nearer."""
    above = Point(own.lam, above.coef, above.intercept)
    return best_of(problem, [CertifiedPoint(own, np.inf), CertifiedPoint(above, np.inf)]).point
