"""From a problem and a solver's name to certified solutions."""

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.errors import warn
from riata.data.mutation_guard import checked_once
from riata.problem import Point, Problem
from riata.problem.reference_levels import with_reference_levels
from riata.problem.signals.base import SignalProblem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.conic.reference import Reference
from riata.solvers.fallback import Fallback
from riata.solvers.hard_margin import path_to_hard_margin
from riata.solvers.intercept import with_middle_intercepts
from riata.solvers.piecewise.ridge import RidgeDual
from riata.solvers.piecewise.simplex import Simplex
from riata.solvers.proximal.solver import ProximalSolver
from riata.solvers.refinement import refined
from riata.solvers.separation import check_finite, finite_solutions
from riata.solvers.signal.solver import ExactSignalSolver
from riata.solvers.smooth.additive.solver import AdditiveSolver
from riata.solvers.smooth.fused.solver import FusedSolver
from riata.solvers.smooth.groups.reduced import ReducedSolver
from riata.solvers.smooth.solver import WorkingSetSolver

# The first that does not refuse a problem solves it.
FAST: tuple[Solver, ...] = (
    ExactSignalSolver(),
    FusedSolver(),
    AdditiveSolver(),
    WorkingSetSolver(),
    ReducedSolver(),
    Simplex(),
    RidgeDual(),
    ProximalSolver(),
)


def choose(problem: Problem, name: str = "auto") -> Solver:
    if checks.choice(name, "solver", ("auto", "fast", "clarabel", "scs")) in ("clarabel", "scs"):
        return reference_solver(problem, name)
    reasons = []
    for solver in FAST:
        if (reason := solver.refuses(problem)) is None:
            return solver if name == "fast" else Fallback(solver)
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
    problem.guard.check()
    descending = bool((np.diff(lams) < 0).all())
    distinct, place = (-lams, None) if descending else np.unique(-lams, return_inverse=True)
    if distinct[-1] == 0 and problem.has_hard_margin:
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
    problem.guard.check()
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


def reference_solver(problem: Problem, name: str) -> Solver:
    if isinstance(problem, SignalProblem):
        from riata.solvers.conic.signal import SignalConic

        return SignalConic(name)
    return Reference(name)
