"""Proof that a solution is optimal, computed from the solution itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.certificate.base import Certifier
from riata.certificate.registry import CERTIFIERS
from riata.problem import Point, Problem


def certifier_for(problem: Problem) -> Certifier:
    return next(certifier for certifier in CERTIFIERS if certifier.applies(problem))


def residual(problem: Problem, point: Point) -> float:
    """The KKT residual of any point of any problem."""
    return certifier_for(problem).kkt(problem, point)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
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

    @property
    def ok(self) -> bool:
        """Whether `kkt <= tol`."""
        return bool(self.kkt <= self.tol)

    @property
    def status(self) -> str:
        """'optimal', 'stationary' (for a non-convex model), 'precision-limited' or 'not converged'."""
        if self.ok:
            return "optimal" if self.problem.convex else "stationary"
        return "precision-limited" if self.kkt <= self.floor < 0.1 else "not converged"

    @cached_property
    def gap(self) -> float | None:
        """The duality gap in the objective's units, or None where no dual is known. Computed on first use."""
        with np.errstate(over="ignore"):  # at a wild candidate the gap is infinite
            return certifier_for(self.problem).gap(self.problem, self.point)

    @cached_property
    def floor(self) -> float:
        """The `kkt` that float64 rounding alone may cause at this solution."""
        return certifier_for(self.problem).floor(self.problem, self.point)

    def __repr__(self) -> str:
        gap = "unknown" if self.gap is None else f"{self.gap:.1e}"
        floor = f", floor={self.floor:.1e}" if self.status == "precision-limited" else ""
        return f"Certificate({self.status}, kkt={self.kkt:.1e}, tol={self.tol:g}, gap={gap}{floor})"
