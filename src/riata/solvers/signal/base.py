"""What the solvers of signals share: they solve at one lam after another, and keep every fit in full."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.certificate import residual
from riata.penalties.fused import EXACT_TIES, TotalVariation
from riata.problem import Point, Problem
from riata.problem.signals.base import SignalProblem
from riata.problem.signals.distribution import DistributionProblem
from riata.problem.signals.likelihood import LikelihoodProblem
from riata.problem.signals.steps import StepProblem
from riata.problem.signals.trend import TrendProblem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.signal.lam_max import step_lam_max
from riata.solvers.signal.likelihood import likelihood_fits, null_model

MAX_VALUES = 10**9  # in a path, which holds every fit in full


class SignalSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return None if isinstance(problem, SignalProblem) else "it is not a signal"

    def lam_max(self, problem: Problem) -> float | None:
        if isinstance(problem, LikelihoodProblem):
            return self.lam_max(problem.model_at(null_model(problem, self.lam_max, self.solve_model)))
        if isinstance(problem, StepProblem):
            return step_lam_max(problem)
        if isinstance(problem, TrendProblem):
            return self.trend_lam_max(problem)
        assert isinstance(problem, DistributionProblem)
        return problem.lam_max

    @abstractmethod
    def trend_lam_max(self, problem: TrendProblem) -> float:
        """The largest |u| at the least-squares polynomial."""

    @abstractmethod
    def points(
        self, problem: SignalProblem, lams: Array, settings: Settings
    ) -> Iterator[tuple[Point, float]]:
        """The solution at each lam in turn, and its KKT residual."""

    def solve_model(self, model: Any, lam: float, near: Point) -> tuple[Point, Callable[[Any], float]]:
        """The solution of a loss's quadratic model, and a function for its KKT residual in another model."""
        point = next(self.points(model, np.array([lam]), Settings()))[0]
        return point, lambda other: residual(other, point)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """There are none: the work does not depend on a tolerance."""
        return iter(())

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        assert isinstance(problem, SignalProblem)
        if len(lams) * problem.size > MAX_VALUES:
            raise ValueError(
                f"a path of {len(lams):,} lams on {problem.size:,} points is past the limit of "
                f"{MAX_VALUES:,} fitted values: ask for fewer lams"
            )
        coefs = np.empty((len(lams), problem.size))
        intercepts, kkt, witnesses = [], [], []
        if isinstance(problem, LikelihoodProblem):
            fits = likelihood_fits(problem, lams, settings, self.solve_model)
        else:
            fits = self.points(problem, lams, settings)
        for i, (point, error) in enumerate(fits):
            if len(lams) == 1:
                coefs = point.coef[None]  # without a copy
            else:
                coefs[i] = point.coef
            # A flow is as large as the fit, and is not kept along a path; it is recovered if it is asked for.
            is_flow = isinstance(problem.terms[0], TotalVariation) and isinstance(point.witness, np.ndarray)
            witnesses.append(EXACT_TIES if is_flow and len(lams) > 1 else point.witness)
            intercepts.append(point.intercept)
            kkt.append(error)
            settings.advance(1)
        return Solutions(lams, coefs, np.array(intercepts), np.array(kkt), witnesses)
