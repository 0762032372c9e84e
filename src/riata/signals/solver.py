"""The fast path of every signal: its own exact solver, at one lam after another."""

from collections.abc import Iterator

import numpy as np

from riata.arrays import Array
from riata.problem import Point, Problem
from riata.signals.base import SignalProblem
from riata.solver import Settings, Solutions, Solver

MOST_VALUES = 10**9  # in a path, which holds every fit in full


class SignalSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return None if isinstance(problem, SignalProblem) else "it is not a signal"

    def lam_max(self, problem: Problem) -> float | None:
        assert isinstance(problem, SignalProblem)
        return problem.lam_max()

    def points(
        self, problem: SignalProblem, lams: Array, settings: Settings
    ) -> Iterator[tuple[Point, float]]:
        """The solution at each lam in turn, and its KKT residual."""
        return problem.solve(lams, settings.max_iter)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        assert isinstance(problem, SignalProblem)
        if len(lams) * problem.size > MOST_VALUES:
            raise ValueError(
                f"a path of {len(lams):,} lams on {problem.size:,} points is past the limit of "
                f"{MOST_VALUES:,} fitted values: ask for fewer lams"
            )
        coefs, intercepts, kkt, witnesses = np.empty((len(lams), problem.size)), [], [], []
        for i, (point, residual) in enumerate(self.points(problem, lams, settings)):
            if len(lams) == 1:
                coefs = point.coef[None]
            else:
                coefs[i] = point.coef
            # A witness as large as the fit is not kept along a path; it is recovered if it is asked for.
            witnesses.append(
                None if len(lams) > 1 and isinstance(point.witness, np.ndarray) else point.witness
            )
            intercepts.append(point.intercept)
            kkt.append(residual)
            settings.advance(1)
        return Solutions(lams, coefs, np.array(intercepts), np.array(kkt), witnesses)
