"""Proof that a solution is optimal, computed from the solution itself."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riata._common.pickling import Result
from riata.certificate.base import MAX_SUBOPTIMALITY, Certifier
from riata.certificate.custom_loss import NormCertifier, SeveralKinksCertifier
from riata.certificate.registry import CERTIFIERS
from riata.certificate.stacked_kinks import StackedCertifier
from riata.data.mutation_guard import checked_once
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions

MAX_FLOOR = 0.1  # a point so large that rounding causes more is simply wrong


def certifier_for(problem: Problem) -> Certifier:
    # These turn to the others.
    by_equivalence = (SeveralKinksCertifier(), StackedCertifier(), NormCertifier(certifier_for))
    return next(certifier for certifier in (*by_equivalence, *CERTIFIERS) if certifier.applies(problem))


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
    """How far a solution is from optimal, computed from the solution and the data alone.

    Each fit has one as `fit.certificate`, and `Model.certify` makes one for any coefficients. For the lasso,
    with g the gradient of the loss and g0 that at the null model,

        kkt = max_j dist(-g_j, lam * subdifferential of |b_j|) / norm_j  /  max_j (|g0_j| / norm_j)

    where norm_j is the root mean square of column j. Other models have the like. If the model is convex, a
    certificate that is `ok` also puts the objective within 0.1% of its least, measured from a perfect fit.

    Attributes:
        kkt: The largest violation of the KKT conditions, free of units.
        tol: The `kkt` that counts as solved.
        ok: Whether `kkt <= tol`.
        status: "optimal", "stationary" (for a non-convex model), "precision-limited" or "not converged".
        gap: The duality gap in the objective's units, or None where no dual is known.
        floor: The `kkt` that float64 rounding alone may cause at this solution.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> model = ri.lasso(X, y)
        >>> fit = model.fit(lam=0.5)
        >>> fit.certificate.status, bool(fit.certificate.gap < 1e-5)
        ('optimal', True)
        >>> model.certify(1.1 * fit.coef, fit.intercept, lam=0.5).status
        'not converged'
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
