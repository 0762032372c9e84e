"""What every solver provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions

MIN_TOL = 1e-13  # about the least residual that float64 lets a solver reach


def _ignore(count: int) -> None:
    pass


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-6  # the KKT residual to reach
    max_iter: int | None = None  # outer iterations per lam; None leaves it to the solver
    start: Point | None = None  # a solution at a nearby lam, which a solver may start from
    may_stop: bool = False  # a default path may end where the fit saturates
    backed: bool = False  # a lam that is missed will be tried again, so a solver may give it up early
    advance: Callable[[int], Any] = _ignore  # called with the number of lams newly solved

    @property
    def retry_above(self) -> float:
        """The residual that earns a second try. A miss of a `tol` finer than the default is not worth one."""
        return max(self.tol, Settings.tol)


class Solver(ABC):
    """A way of solving some problems. It holds no state, so threads may share it."""

    name = "fast"  # what `Fit.solver` reports

    @abstractmethod
    def refuses(self, problem: Problem) -> str | None:
        """Why this solver cannot solve exactly this problem, or None if it can."""

    @abstractmethod
    def lam_max(self, problem: Problem) -> float | None:
        """The least lam that gives the null model, or None if there is none."""

    @abstractmethod
    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        """Solve at strictly decreasing `lams` >= 0. A point that misses `tol` is returned too."""

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """Ever more careful solutions at the lam of a `point` that was not certified, found on demand."""
        for finer in (1e-3 * min(tol, Settings.tol), MIN_TOL):
            solution = self.path(problem, np.array([point.lam]), Settings(max(finer, MIN_TOL), start=point))
            point = solution.point(0)
            yield solution
