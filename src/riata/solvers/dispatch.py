"""All choice of solver: from a problem and the `solver=` argument to certified solutions.

`choose` takes the first of `FAST` that does not refuse the problem, or else the cvxpy reference. `solve` runs
it along the lams and verifies each fit. One that fails has second tries: the solver's own polish and, under
solver="auto", the reference (the fallback).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.errors import InfeasibleError, UnboundedError, warn
from riata.certificate import certifier_for, residual, verified
from riata.certificate.exact_step import has_exact_prox
from riata.certificate.feasibility import is_feasible
from riata.certificate.lam_max import search_lam_max
from riata.certificate.step import written_in_cvxpy
from riata.data.mutation_guard import checked_once
from riata.penalties.user import UserTerm
from riata.problem import Point, Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.reference_levels import with_reference_levels
from riata.problem.signals.base import SignalProblem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.conic.interior import InteriorPointSolver
from riata.solvers.conic.norms.solver import NormSumSolver
from riata.solvers.conic.reference import Reference
from riata.solvers.hard_margin import path_to_hard_margin
from riata.solvers.intercept import with_middle_intercepts
from riata.solvers.piecewise.ridge import RidgeDual
from riata.solvers.piecewise.several_kinks import SeveralKinks
from riata.solvers.piecewise.simplex import Simplex
from riata.solvers.piecewise.stacked import StackedSimplex
from riata.solvers.proximal.solver import ProximalSolver
from riata.solvers.refinement import refined
from riata.solvers.separation import check_finite, finite_solutions
from riata.solvers.signal.solver import ExactSignalSolver
from riata.solvers.smooth.additive.solver import AdditiveSolver
from riata.solvers.smooth.fused.solver import FusedSolver
from riata.solvers.smooth.gram import gram_path, has_few_columns
from riata.solvers.smooth.groups.few_rows import few_rows_path, has_few_rows
from riata.solvers.smooth.groups.reduced import ReducedSolver
from riata.solvers.smooth.ridge import is_ridge, ridge_path
from riata.solvers.smooth.small import is_small, small_path
from riata.solvers.smooth.solver import Shortcut, WorkingSetSolver
from riata.solvers.smooth.tasks import splits_by_task, task_by_task
from riata.solvers.square_root import SquareRootSolver

MAX_FALLBACK_ENTRIES = 5_000_000  # of X, times the outputs, in the cone programs of the fallback


def _is_ridge(problem: Problem, lams: Array, settings: Settings) -> bool:
    return is_ridge(problem, lams)


def _task_by_task(problem: Problem, lams: Array, settings: Settings) -> Solutions:
    return task_by_task(problem, lams, settings, WorkingSetSolver(SHORTCUTS).path)


def _for_least_squares(problem: Problem) -> Solver:
    return choose(problem)


# Whole-path methods for special cases of a separable penalty, tried in turn before the working-set path.
# A Path is pickled with its solver, so these cannot be lambdas.
SHORTCUTS: tuple[Shortcut, ...] = (
    Shortcut(_is_ridge, ridge_path),
    Shortcut(splits_by_task, _task_by_task),
    Shortcut(has_few_columns, gram_path),
    Shortcut(is_small, small_path),
    Shortcut(has_few_rows, few_rows_path),
)

# The first that does not refuse a problem solves it.
FAST: tuple[Solver, ...] = (
    ExactSignalSolver(),  # a signal under squared error
    FusedSolver(),  # a smooth loss with a fused penalty
    AdditiveSolver(),  # a smooth loss with two norms on each component
    WorkingSetSolver(SHORTCUTS),  # a smooth loss with a block-separable penalty: the lasso and its kin
    ReducedSolver(SHORTCUTS),  # latent overlap and orthonormalised groups, as a plain group lasso
    SeveralKinks(Simplex()),  # a piecewise-linear loss, such as the hinge, with an l1 penalty
    SeveralKinks(RidgeDual()),  # the same with a ridge penalty or a kernel
    StackedSimplex(),  # the same with an l1 penalty, and several outputs or linear constraints
    SquareRootSolver(_for_least_squares),  # the 2-norm of the residuals, through least squares
    ProximalSolver(),  # a smooth loss with any penalty that has a prox
    NormSumSolver(),  # a smooth loss of sparse columns with a sum of norms of linear maps
    InteriorPointSolver(),  # any other model with linear and second-order cones
)


def choose(problem: Problem, name: str = "auto") -> Solver:
    """The solver that the `solver=` argument stands for."""
    if checks.choice(name, "solver", ("auto", "fast", "clarabel", "scs")) in ("clarabel", "scs"):
        return AsWritten(reference_solver(problem, name))
    reasons = []
    for solver in FAST:
        reason = solver.refuses(problem)
        if reason is None:
            return solver if name == "fast" else _backed(solver)
        reasons.append(reason)
    if name == "fast":
        general, *special = dict.fromkeys(reversed(reasons))  # the last solver asks the least of a model
        raise ValueError(
            f"this model has no fast path: {general}. Use solver='auto'.\n"
            f"The specialised solvers do not apply either: {'; '.join(special)}"
        )
    return reference_solver(problem, "clarabel")


def _backed(solver: Solver) -> Solver:
    if isinstance(solver, InteriorPointSolver):
        return InteriorPointSolver(Reference("clarabel"))
    return Fallback(solver)


def reference_solver(problem: Problem, name: str) -> Solver:
    """The cone program of the problem, solved by "clarabel" or "scs"."""
    if isinstance(problem, SignalProblem):
        from riata.solvers.conic.signal import SignalReference

        return SignalReference(name)
    return Reference(name)


@checked_once()
def solve(problem: Problem, solver: Solver, lams: Array, settings: Settings) -> Solutions:
    """Solutions at exactly `lams`, in their order, unless the settings let the path stop early."""
    problem.guard.check()
    problem.check_formulas()
    if isinstance(solver, AsWritten) and problem.as_written is not problem:
        return replace(solve(problem.as_written, solver.reference, lams, settings), witnesses=None)
    place = None
    if not (np.diff(lams) < 0).all():  # solvers take distinct lams, in decreasing order
        negated, place = np.unique(-lams, return_inverse=True)
        lams = -negated
    if lams[-1] == 0 and problem.has_hard_margin:
        soft_margin = partial(_retried_path, problem, solver)
        solutions = path_to_hard_margin(problem, soft_margin, solver.lam_max(problem), lams, settings)
    else:
        solutions = solver.path(problem, lams, settings)
    solutions = finite_solutions(problem, solutions, settings.may_stop)
    solutions = verified(problem, solutions, settings.retry_above)
    retried = _retried(problem, solver, solutions, settings)
    if retried is not solutions and not problem.convex:  # it may have moved to where SCAD or MCP is flat
        retried = finite_solutions(problem, retried, settings.may_stop)
    solutions = with_middle_intercepts(problem, retried)
    solutions = with_reference_levels(problem, solutions)
    return solutions if place is None else solutions.take(place)


class AsWritten(Solver):
    """The reference, asked for by name. It solves the user's formulas, not what was read from them."""

    def __init__(self, reference: Solver) -> None:
        self.reference = reference
        self.name = reference.name

    def refuses(self, problem: Problem) -> str | None:
        return self.reference.refuses(problem.as_written)

    def lam_max(self, problem: Problem) -> float | None:
        return self.reference.lam_max(problem.as_written)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        found = self.reference.path(problem.as_written, lams, settings)
        return found if problem.as_written is problem else replace(found, witnesses=None)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return self.reference.refinements(problem.as_written, point, tol)


class Fallback(Solver):
    """A fast solver under solver="auto", where the reference may take the lams that it misses."""

    def __init__(self, fast: Solver) -> None:
        self.fast = fast

    def refuses(self, problem: Problem) -> str | None:
        return self.fast.refuses(problem)

    def gives_up_early(self, problem: Problem) -> bool:
        """The proximal solver does so if its prox is inexact and it can count on the reference."""
        return isinstance(self.fast, ProximalSolver) and not has_exact_prox(problem)

    def lam_max(self, problem: Problem) -> float | None:
        if not self.gives_up_early(problem):
            return self.fast.lam_max(problem)

        def fits(convex: Problem, lams: Array) -> Iterator[Point]:
            """That solver finds lam_max by fitting, and those fits may need a second try too."""
            for lam in lams:
                yield _retried_path(convex, self, np.array([lam]), Settings(tol=1e-8)).point(0)

        return search_lam_max(problem, fits)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        backed = not settings.max_iter and fallback_budget(problem) >= len(lams)
        return self.fast.path(problem, lams, replace(settings, backed=backed))

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return self.fast.refinements(problem, point, tol)


def fallback_budget(problem: Problem) -> int:
    """How many lams the reference can solve in reasonable time. Signals never fall back."""
    if not written_in_cvxpy(problem) or isinstance(problem, SignalProblem):
        return 0
    design = problem.design
    return MAX_FALLBACK_ENTRIES // (max(design.n_entries, *design.shape) * problem.width)


def polish_tries(problem: Problem, solver: Solver, start: Point, tol: float) -> Iterator[Solutions]:
    """The solver's own second tries. They seek a least objective, so the problem must be convex."""
    if problem.convex:
        yield from solver.refinements(problem, start, tol)


def _reference_tries(problem: Problem, start: Point, tol: float) -> Iterator[Solutions]:
    reference = reference_solver(problem, "clarabel")
    try:
        found = reference.path(problem, np.array([start.lam]), Settings(tol, start=start))
    except ValueError as error:
        # With a feasible point at hand a verdict of no solution is mistaken, unless a formula falls for ever.
        has_formula = any(isinstance(term, UserTerm) for term in problem.as_written.terms)
        if has_formula and isinstance(error, UnboundedError):
            raise
        if isinstance(error, InfeasibleError) and not is_feasible(problem, start.coef):
            raise
        return
    yield replace(found, solvers=[reference.name])


def _has_coarse_kernel(problem: Problem, point: Point, tol: float) -> bool:
    """Whether rounding in K c exceeds tol. The reference would then take long, and do no better."""
    return kernel_norm(problem) is not None and certifier_for(problem).floor(problem, point) > tol


def _retried(problem: Problem, solver: Solver, solutions: Solutions, settings: Settings) -> Solutions:
    """The solutions after second tries at those that were missed."""
    missed = np.count_nonzero(~(solutions.kkt <= settings.retry_above))
    if not missed or settings.max_iter:  # a limit is meant to be felt
        return solutions
    budget = fallback_budget(problem) if isinstance(solver, Fallback) else 0
    # A non-convex lam takes a whole sequence of cone programs, so there all the misses must be affordable.
    falls_back = budget >= (1 if problem.convex else missed)
    # After a solver that gave up early, the reference comes first.
    gave_up = isinstance(solver, Fallback) and solver.gives_up_early(problem) and budget >= missed

    def tries(start: Point) -> Iterator[Solutions]:
        order = [polish_tries(problem, solver, start, settings.tol)]
        if falls_back and not _has_coarse_kernel(problem, start, settings.retry_above):
            first = gave_up and residual(problem, start) > settings.retry_above
            order.insert(0 if first else 1, _reference_tries(problem, start, settings.tol))
        return chain(*order)

    return refined(problem, solver, solutions, settings.retry_above, tries)


def _retried_path(problem: Problem, solver: Solver, lams: Array, settings: Settings) -> Solutions:
    """A path with its second tries, for searches that need nothing else of `solve`."""
    return _retried(problem, solver, solver.path(problem, lams, settings), settings)


@checked_once()
def lam_max(problem: Problem) -> float | None:
    problem.guard.check()
    if problem.loss.smooth and len(problem.free):
        check_finite(problem, Point(1.0, problem.null.coef, problem.null.intercept))
    return choose(problem).lam_max(problem)


def warn_unless_ok(lams: Array, kkt: Array, tol: float, what: str = "fits") -> None:
    """One warning for all the fits of a call that missed their tolerance."""
    missed = ~(kkt <= tol)
    if missed.any():
        worst = int(np.argmax(kkt))
        subject = "the fit" if len(kkt) == 1 else f"{missed.sum()} of {len(kkt)} {what}"
        warn(
            f"{subject} did not reach tol={tol:g}: the KKT residual is {kkt[worst]:.1e} at "
            f"lam={lams[worst]:.6g}. See certificate.status"
        )
