"""Under solver="auto", the reference has a second try at a lam that a fast solver has missed."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from riata.arrays import Array
from riata.certificate import Certificate
from riata.penalties.user import UserTerm
from riata.problem import Problem
from riata.signals.base import SignalProblem
from riata.solver import Settings, Solutions, Solver
from riata.solving.reference import Reference

MOST_ENTRIES = 250_000  # of X, times the number of outputs: cvxpy then takes seconds at most
MOST_TRIES = 10  # lams of one path


class SecondTry(Solver):
    def __init__(self, first: Solver) -> None:
        self.first = first

    def refuses(self, problem: Problem) -> str | None:
        return self.first.refuses(problem)

    def lam_max(self, problem: Problem) -> float | None:
        return self.first.lam_max(problem)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        found = self.first.path(problem, lams, settings)
        # A miss of a tolerance finer than the default is not worth a cone program.
        missed = np.flatnonzero(found.kkt > max(settings.tol, Settings.tol))
        if not 0 < len(missed) <= MOST_TRIES or settings.max_iter or not _suits_the_reference(problem):
            return found
        points, kkt, reference = (
            [found.point(i) for i in range(len(found))],
            list(found.kkt),
            Reference("clarabel"),
        )
        names = list(found.solvers or [self.first.name] * len(found))
        for i in missed:
            if Certificate(kkt[i], settings.tol, problem, points[i]).status == "not converged":
                with suppress(ValueError):  # an unbounded problem is diagnosed later, with its cause
                    again = reference.path(
                        problem, found.lams[i : i + 1], Settings(settings.tol, start=points[i])
                    )
                    if again.kkt[0] <= settings.tol:
                        points[i], kkt[i], names[i] = again.point(0), again.kkt[0], reference.name
        return replace(Solutions.of(points, kkt), stopped=found.stopped, solvers=names)


def _suits_the_reference(problem: Problem) -> bool:
    """Signals have a reference of their own, and a user's wrong prox must be seen to fail."""
    own = isinstance(problem, SignalProblem) or any(isinstance(term, UserTerm) for term in problem.terms)
    return not own and len(problem.loss) * problem.size <= MOST_ENTRIES
