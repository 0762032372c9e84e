"""Under solver="auto", the reference has a second try at a lam that a fast solver has missed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate import Certificate
from riata.certificate.lam_max import search_lam_max
from riata.certificate.step import written_in_cvxpy
from riata.problem import Point, Problem
from riata.problem.signals.base import SignalProblem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.conic.reference import Reference
from riata.solvers.proximal.solver import ProximalSolver

MAX_ENTRIES = 5_000_000  # of X, times the number of outputs, times the lams that are tried again


class Fallback(Solver):
    def __init__(self, first: Solver) -> None:
        self.first = first

    def refuses(self, problem: Problem) -> str | None:
        return self.first.refuses(problem)

    def lam_max(self, problem: Problem) -> float | None:
        if not isinstance(self.first, ProximalSolver):
            return self.first.lam_max(problem)

        def fits(convex: Problem, lams: Array) -> Iterator[Point]:
            """It finds lam_max by fitting, and those fits may need a second try too."""
            return (self.path(convex, np.array([lam]), Settings(tol=1e-8)).point(0) for lam in lams)

        return search_lam_max(problem, fits)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        tries = 0 if settings.max_iter else _affordable_tries(problem)  # a limit is meant to be felt
        found = self.first.path(problem, lams, replace(settings, backed=tries >= len(lams)))
        # A miss of a tolerance finer than the default is not worth a cone program.
        missed = np.flatnonzero(found.kkt > max(settings.tol, Settings.tol))
        if not 0 < len(missed) <= tries:
            return found
        points, kkt = [found.point(i) for i in range(len(found))], list(found.kkt)
        reference, names = Reference("clarabel"), [self.first.name] * len(found)
        for i in missed:
            if Certificate(kkt[i], settings.tol, problem, points[i]).status == "not converged":
                with suppress(ValueError):  # an unbounded problem is diagnosed later, with its cause
                    again = reference.path(problem, lams[i : i + 1], Settings(settings.tol, start=points[i]))
                    if again.kkt[0] < kkt[i]:
                        points[i], kkt[i], names[i] = again.point(0), again.kkt[0], reference.name
        return replace(Solutions.of(points, kkt), stopped=found.stopped, solvers=names)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        yield from self.first.refinements(problem, point, tol)
        if _affordable_tries(problem):
            reference = Reference("clarabel")
            with suppress(ValueError):  # a point is at hand, so its verdict of no solution is mistaken
                found = reference.path(problem, np.array([point.lam]), Settings(tol, start=point))
                yield replace(found, solvers=[reference.name])


def _affordable_tries(problem: Problem) -> int:
    """How many lams the reference may take. Signals have a reference of their own."""
    if not written_in_cvxpy(problem) or isinstance(problem, SignalProblem):
        return 0
    return MAX_ENTRIES // (len(problem.loss) * problem.size)
