"""What every solver provides, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse
from riata.problem import Point, Problem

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


@dataclass(frozen=True, eq=False)
class Solutions:
    """A solution at each lam, with the certificate's residual at exactly that solution."""

    lams: Array
    coefs: Array | Sparse  # one row of flat coefficients a lam: CSR, or dense if they are not sparse
    intercepts: Array  # (L,) or (L, K)
    kkt: Array
    witnesses: Sequence[Any] | None = None
    stopped: str | None = None  # why there are fewer lams than were asked for
    solvers: Sequence[str] | None = None  # who finished each lam, if the solver may hand one over

    @classmethod
    def of(cls, points: Sequence[Point], kkt: Sequence[float]) -> "Solutions":
        places = [np.flatnonzero(point.coef) for point in points]
        values = np.concatenate([point.coef[place] for point, place in zip(points, places, strict=True)])
        starts = np.cumsum([0, *map(len, places)])
        return cls(
            np.array([point.lam for point in points]),
            sp.csr_array((values, np.concatenate(places), starts), shape=(len(points), len(points[0].coef))),
            np.array([point.intercept for point in points], dtype=float),
            np.array(kkt, dtype=float),
            [point.witness for point in points],
        )

    def __len__(self) -> int:
        return len(self.lams)

    def point(self, i: int) -> Point:
        if isinstance(self.coefs, np.ndarray):
            coef = self.coefs[i]
        else:
            stored = slice(self.coefs.indptr[i], self.coefs.indptr[i + 1])
            coef = np.zeros(self.coefs.shape[1])
            coef[self.coefs.indices[stored]] = self.coefs.data[stored]
        witness = None if self.witnesses is None else self.witnesses[i]
        return Point(float(self.lams[i]), coef, np.asarray(self.intercepts[i]), witness)

    def etas(self, problem: Problem) -> Iterator[Array]:
        """The linear predictors, in batches of bounded size."""
        step = max(1, 4_000_000 // (len(problem.loss) * problem.width))
        for start in range(0, len(self), step):
            yield problem.eta(self.coefs[start : start + step], self.intercepts[start : start + step])

    def take(self, index: Array) -> "Solutions":
        return replace(
            self,
            lams=self.lams[index],
            coefs=self.coefs[index],
            intercepts=self.intercepts[index],
            kkt=self.kkt[index],
            witnesses=None if self.witnesses is None else [self.witnesses[i] for i in index],
            solvers=None if self.solvers is None else [self.solvers[i] for i in index],
        )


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
