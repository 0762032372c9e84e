"""From a problem and a solver's name to certified solutions."""

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.design.watch import checked_once
from riata.errors import warn
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver
from riata.solving import registry
from riata.solving.hard_margin import has_hard_margin, path_to_hard_margin
from riata.solving.intercept import with_middle_intercepts
from riata.solving.reference import reference_solver
from riata.solving.reference_levels import with_reference_levels
from riata.solving.refinement import refined
from riata.solving.second_try import SecondTry
from riata.solving.separation import check_finite, finite_solutions


def choose(problem: Problem, name: str = "auto") -> Solver:
    if checks.choice(name, "solver", ("auto", "fast", "clarabel", "scs")) in ("clarabel", "scs"):
        return reference_solver(problem, name)
    reasons = []
    for solver in registry.FAST:
        if (reason := solver.refuses(problem)) is None:
            return solver if name == "fast" else SecondTry(solver)
        reasons.append(reason)
    if name == "fast":
        general, *special = dict.fromkeys(reversed(reasons))  # the last solver asks the least of a model
        raise ValueError(
            f"this model has no fast path: {general}. Use solver='auto'.\n"
            f"The specialised solvers do not apply either: {'; '.join(special)}"
        )
    return reference_solver(problem, "clarabel")


@checked_once()
def solve(problem: Problem, solver: Solver, lams: Array, settings: Settings) -> Solutions:
    """Solutions at exactly `lams`, in their order, unless the settings let the path stop early."""
    problem.watch.check()
    descending = bool((np.diff(lams) < 0).all())
    distinct, place = (-lams, None) if descending else np.unique(-lams, return_inverse=True)
    if distinct[-1] == 0 and has_hard_margin(problem):
        solutions = path_to_hard_margin(problem, solver, -distinct, settings)
    else:
        solutions = solver.path(problem, -distinct, settings)
    solutions = finite_solutions(problem, solutions, settings.may_stop)
    solutions = refined(problem, solver, solutions, settings)
    solutions = with_middle_intercepts(problem, solutions)
    solutions = with_reference_levels(problem, solutions)
    return solutions if place is None else solutions.take(place)


@checked_once()
def lam_max(problem: Problem) -> float | None:
    problem.watch.check()
    if problem.loss.smooth and len(problem.free):
        check_finite(problem, Point(1.0, problem.null.coef, problem.null.intercept))
    return choose(problem).lam_max(problem)


def warn_unless_ok(lams: Array, kkt: Array, tol: float, what: str = "fits") -> None:
    """One warning for all the fits of a call that missed their tolerance."""
    if (missed := ~(kkt <= tol)).any():
        worst = int(np.argmax(kkt))
        subject = "the fit" if len(kkt) == 1 else f"{missed.sum()} of {len(kkt)} {what}"
        warn(
            f"{subject} did not reach tol={tol:g}: the KKT residual is {kkt[worst]:.1e} at "
            f"lam={lams[worst]:.6g}. See certificate.status"
        )
