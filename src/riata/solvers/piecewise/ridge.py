"""A hinge or quantile loss with a ridge penalty or a kernel. `operators` states the problem and its dual."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.threads import one_blas_thread
from riata.certificate.kinks import Kinks
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.elastic_net import SquaredL2
from riata.penalties.term import ALWAYS, Strength
from riata.problem import Point, Problem
from riata.problem.axes import axes_of
from riata.problem.kernel_machine import kernel_norm
from riata.problem.null import can_refit
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.candidates import CertifiedPoint, least_residual
from riata.solvers.piecewise.block_simplex import BlockSimplex
from riata.solvers.piecewise.dual_descent import DualCoordinateDescent
from riata.solvers.piecewise.multipliers import method_of_multipliers
from riata.solvers.piecewise.operators import PrimalDualIterate, RowLosses, row_tolerance
from riata.solvers.piecewise.polish import polish_dual
from riata.solvers.piecewise.reparametrisation import (
    ColumnReparametrisation,
    KernelReparametrisation,
    unit_ridge_factors,
)
from riata.solvers.piecewise.simplex import refusal

FEW_ROWS = 150  # for which coordinate descent is not worth beginning
MAX_SERIAL_ROWS = 1_500  # on so few, the idle threads of NumPy's and SciPy's BLAS only hinder each other
MAX_DESCENTS = 3  # each begins by waking all rows, in case the last let one oversleep
WARM_RATIO = 0.5  # the last solution is a warm start if lam has fallen by no more than this factor
COLD_RHO, WARM_RHO, RETRY_RHO = 1.0, 100.0, 1e4  # for the method of multipliers: the nearer, the larger
MAX_ROUNDS = 30  # of the method of multipliers, in which rho can reach its limit twice over


class RidgeDual(Solver):
    """Coordinate descent and an active set on the dual; where those are slow, the method of multipliers."""

    def refuses(self, problem: Problem) -> str | None:
        if kernel_norm(problem):
            return None
        l1, l2 = problem.blocks.l1, problem.blocks.l2
        if reason := refusal(problem, mixed=bool(l1.present.any() or l2.fixed.any() == l2.rate.any())):
            return reason
        return None if can_refit(problem.design, problem.loss, problem.free) else "too many columns are free"

    def lam_max(self, problem: Problem) -> float | None:
        return None

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        points, kkt = [], []
        is_small = len(problem.loss) <= MAX_SERIAL_ROWS
        with one_blas_thread() if is_small else nullcontext():
            solver = RidgeDualPath(problem, settings)
            for lam in lams.tolist():
                point, residual = solver.solve(lam)
                points.append(point)
                kkt.append(residual)
                settings.advance(1)
        return Solutions.of(points, kkt)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """Products of nearly dependent columns lose their difference, so first try orthogonal ones."""
        if not kernel_norm(problem) and axes_of(problem, np.arange(problem.size)):
            rotated, back = _rotated(problem)
            found = self.path(rotated, np.array([point.lam]), Settings(1e-3 * Settings.tol)).point(0)
            point = replace(found, coef=back @ found.coef)
            yield Solutions.of([point], [Kinks(problem).at(point).residuals(point.witness).kkt])
        yield from super().refinements(problem, point, tol)


def _rotated(problem: Problem) -> tuple[Problem, Array]:
    """The same problem on the principal axes of the penalised columns; and the way back from those."""
    factor = unit_ridge_factors(problem)
    X = problem.design.columns(np.arange(problem.size))
    _, singular, right = np.linalg.svd(X * factor, full_matrices=False)
    axes = factor[:, None] * right[singular > EPS * singular[0]].T
    back = np.column_stack([axes, np.arange(problem.size)[:, None] == problem.free])
    columns = X @ back
    count = back.shape[1]
    strength = Strength() if problem.blocks.l2.rate.any() else ALWAYS
    ridge = SquaredL2(1.0 * (np.arange(count) < axes.shape[1]), strength=strength)
    norms = np.sqrt(problem.loss.row_weights @ columns**2)
    norms[norms == 0] = 1.0
    return Problem(Dense(columns), problem.loss, (ridge,), problem.intercept, norms, Columns(count)), back


class RidgeDualPath:
    """Solves one problem at one lam after another, each from the last solution."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        loss = problem.loss
        assert isinstance(loss, PiecewiseLinear)
        self.problem = problem
        self.settings = settings
        self.kinks = Kinks(problem)
        self.losses = RowLosses(loss.kinks, *loss.slopes, float(loss.predictor_scale))
        kernel = kernel_norm(problem)
        self.form = KernelReparametrisation(problem, kernel) if kernel else ColumnReparametrisation(problem)
        self.operator = self.form.operator
        start = settings.start
        if start and start.witness is not None and self.form.strength(start.lam):
            u = start.witness
            intercept = start.intercept - self.form.centre @ start.coef
            self.last_strength = self.form.strength(start.lam)
        else:
            u = np.zeros(len(loss))
            intercept = loss.initial_intercept()
            self.last_strength = np.inf
        free = np.zeros(self.operator.free.shape[1])
        free[: int(problem.intercept)] = intercept
        self.iterate = self.operator.from_dual(u, free, self.last_strength)

    def solve(self, lam: float) -> CertifiedPoint:
        """The solution at `lam`, and its KKT residual."""
        strength = self.form.strength(lam)
        if strength == 0:  # a linear program
            point = BlockSimplex(self.problem, self.settings.tol).solve(lam, np.zeros(self.problem.size))
            return CertifiedPoint(point, self._kkt(point))
        warm = strength > WARM_RATIO * self.last_strength
        self.last_strength = strength
        found = []
        for iterate in self._attempts(strength, warm):
            self.iterate = iterate
            point = self.form.point(lam, iterate)
            found.append(CertifiedPoint(point, self._kkt(point)))
            if self.kinks.kernel and not found[-1].kkt <= self.settings.tol:
                # Rounding in K c spoils the solver's u sooner than it does the coefficients themselves.
                point = replace(point, witness=-strength * point.coef)
                found.append(CertifiedPoint(point, self._kkt(point)))
            if least_residual(found) <= self.settings.tol:
                break
        return min(found, key=lambda each: each.kkt)

    def _attempts(self, strength: float, warm: bool) -> Iterator[PrimalDualIterate]:
        """Solutions by ever surer methods. Each aims below tol, since the certificate has other units."""
        operator, losses = self.operator, self.losses
        tol, max_iter = self.settings.tol, self.settings.max_iter
        iterate = self.iterate
        if self.form.suits_dual and not max_iter:
            start = iterate
            interior = (losses.below < start.u) & (start.u < losses.above)
            few = len(start.u) <= FEW_ROWS
            polishes_first = few or (start.u.any() and not self._descent.repays(interior))
            polished = self._polished(strength, start) if polishes_first else None
            if polished is None and not (few or (polishes_first and warm)):
                for _ in range(MAX_DESCENTS):
                    start, converged = self._descent.descend(losses, strength, start, tol / 2)
                    if not converged:
                        break
                    yield start
                polished = self._polished(strength, start)
            if polished:
                yield polished
            iterate = min(iterate, polished or start, key=lambda x: operator.objective(x, losses, strength))
        retries = [] if max_iter else [RETRY_RHO, RETRY_RHO]
        for rho in [WARM_RHO if warm else COLD_RHO, *retries]:
            rounds = max_iter or MAX_ROUNDS
            iterate = method_of_multipliers(operator, losses, strength, iterate, rho, tol / 1e3, rounds)
            yield iterate

    def _polished(self, strength: float, start: PrimalDualIterate) -> PrimalDualIterate | None:
        tol = row_tolerance(self.losses.scale, abs(start.u).sum(), self.settings.tol / 10)
        return polish_dual(self.operator, self.losses, strength, start, tol)

    @cached_property
    def _descent(self) -> DualCoordinateDescent:
        return DualCoordinateDescent(self.operator)

    def _kkt(self, point: Point) -> float:
        return self.kinks.at(point).residuals(point.witness).kkt
