"""Proof that a solution is optimal, computed from the solution itself."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riata._common.pickling import Result
from riata.certificate.base import MAX_SUBOPTIMALITY, Certifier
from riata.certificate.registry import CERTIFIERS
from riata.data.mutation_guard import checked_once
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions

MAX_FLOOR = 0.1  # a point so large that rounding causes more is simply wrong


def certifier_for(problem: Problem) -> Certifier:
    return next(certifier for certifier in CERTIFIERS if certifier.applies(problem))


@checked_once()
def residual(problem: Problem, point: Point) -> float:
    """The KKT residual of any point of any problem."""
    return certifier_for(problem).kkt(problem, point)


@checked_once()
def verified(problem: Problem, solutions: Solutions, tol: float) -> Solutions:
    """The solutions with their residuals raised to the suboptimality, wherever that is over 0.1%.

    So `kkt <= tol` is the whole test of a fit. A residual that misses `tol` anyway is left as it is.
    """
    if not problem.convex:
        return solutions
    certifier = certifier_for(problem)
    kkt = solutions.kkt.copy()
    with np.errstate(all="ignore"):
        doubtful = (kkt <= tol) & ~certifier.conclusive(problem, solutions)
        for i in np.flatnonzero(doubtful).tolist():
            suboptimality = certifier.suboptimality(problem, solutions.point(i))
            if not suboptimality <= MAX_SUBOPTIMALITY:
                kkt[i] = np.inf if np.isnan(suboptimality) else max(kkt[i], suboptimality)
    return replace(solutions, kkt=kkt)


@checked_once()
def verified_residual(problem: Problem, point: Point, tol: float) -> float:
    """The `kkt` of the certificate of any point."""
    solution = Solutions.of([point], [residual(problem, point)])
    return float(verified(problem, solution, tol).kkt[0])


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """How far a solution is from optimal.

    Attributes:
        kkt: The largest violation of the KKT conditions over all columns, relative to the gradient at the
            null model and to each column's scale.
        tol: The `kkt` that counts as solved.
    """

    kkt: float
    tol: float
    problem: Problem
    point: Point

    withheld = ("problem", "point")
    saved = ("status", "gap", "floor")

    @property
    def ok(self) -> bool:
        """Whether `kkt <= tol`."""
        return bool(self.kkt <= self.tol)

    @cached_property
    def status(self) -> str:
        """'optimal', 'stationary' (for a non-convex model), 'precision-limited' or 'not converged'."""
        if self.ok:
            return "optimal" if self.problem.convex else "stationary"
        if not self.floor < MAX_FLOOR:
            return "not converged"
        rounded = self.kkt <= self.floor or residual(self.problem, self.point) <= self.floor
        return "precision-limited" if rounded else "not converged"

    @cached_property
    @checked_once()
    def gap(self) -> float | None:
        """The duality gap in the objective's units, or None where no dual is known. Computed on first use."""
        with np.errstate(over="ignore"):  # at a wild candidate the gap is infinite
            return certifier_for(self.problem).gap(self.problem, self.point)

    @cached_property
    @checked_once()
    def floor(self) -> float:
        """The `kkt` that float64 rounding alone may cause at this solution."""
        self.problem.guard.check()
        return certifier_for(self.problem).floor(self.problem, self.point)

    def __repr__(self) -> str:
        gap = "unknown" if self.gap is None else f"{self.gap:.1e}"
        floor = f", floor={self.floor:.1e}" if self.status == "precision-limited" else ""
        return f"Certificate({self.status}, kkt={self.kkt:.1e}, tol={self.tol:g}, gap={gap}{floor})"
