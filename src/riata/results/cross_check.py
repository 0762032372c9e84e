"""The fast path against the cvxpy reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata._common.pickling import Result
from riata.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Result):
    """Two fits of one problem by solvers that share no code, as `Model.cross_check` returns them.

    Attributes:
        fast: The `Fit` of the fast solver.
        reference: The `Fit` of the cvxpy reference.
        ok: Whether both are certified and, if the model is convex, their objectives agree.
        objective_difference: The fast objective less the reference's.
        coef_difference: The largest absolute difference between their coefficients.
        fast_time: The seconds that the fast fit took.
        reference_time: The seconds that the reference took.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> check = ri.lasso(X, y).cross_check(lam=0.5)
        >>> check.ok, check.reference.solver, check.coef_difference < 1e-5
        (True, 'clarabel', True)
    """

    fast: Fit
    reference: Fit
    fast_time: float
    reference_time: float
    saved = ("ok",)

    @property
    def objective_difference(self) -> float:
        """Fast less reference."""
        return self.fast.objective - self.reference.objective

    @property
    def coef_difference(self) -> float:
        """The largest absolute difference. It may be large where the solution is not unique."""
        return float(np.abs(self.fast.coef - self.reference.coef).max())

    @cached_property
    def ok(self) -> bool:
        """Both are certified and, if the model is convex, their objectives agree.

        They agree when they differ by at most `tol` times the objective's excess over that of a perfect fit,
        taken at the null model or at the solution, whichever is larger.
        """
        problem = self.fast.declaration.problem
        if not (self.fast.certificate.ok and self.reference.certificate.ok):
            return False
        null = float(problem.loss.value(problem.loss.baseline(problem.intercept)))
        least = problem.loss.saturated()
        allowed = self.fast.tol * (max(null, self.fast.objective) - least) + 1e-14 * max(abs(null), 1e-14)
        return not problem.convex or abs(self.objective_difference) <= allowed

    def __repr__(self) -> str:
        sides = ((self.fast, self.fast_time), (self.reference, self.reference_time))
        lines = [
            f"  {fit.solver:9} objective {fit.objective:.12g}  kkt {fit.certificate.kkt:.1e}  {seconds:.3g} s"
            for fit, seconds in sides
        ]
        differences = (
            f"objectives {abs(self.objective_difference):.1e}, coefficients {self.coef_difference:.1e}"
        )
        verdict = "ok" if self.ok else "FAILED"
        return "\n".join(
            [f"CrossCheck at lam={self.fast.lam:.6g}: {verdict}", *lines, f"  apart by: {differences}"]
        )
