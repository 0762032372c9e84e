"""The proximal point method for a smooth loss with a fused penalty.

Coordinate descent stalls on this penalty, since fused coefficients must move together. Instead each step
minimises the loss's quadratic model, plus the penalty, plus (z - z_0)' M (z - z_0) / (2 sigma) for a diagonal
metric M. As sigma grows the steps become Newton's for the whole problem.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.certificate.fused import fused_residual
from riata.penalties.fused import EXACT_TIES
from riata.problem import Point, Problem
from riata.solvers.smooth.fused.hessian import PieceHessian, PredictorMap
from riata.solvers.smooth.fused.penalty import FusedPenalty
from riata.solvers.smooth.fused.step import MAX_NEWTON_STEPS, ProximalPointStep

FIRST_SIGMA = 30  # at most, for a new lam: past this, finding which pieces change takes many line searches
SAFE_SIGMA = 1e7  # at most, while steps gain quickly
MAX_SIGMA = 1e11
PATIENCE = 5  # steps without progress, near rounding
SLOW = 0.3  # of the least residual so far: a step that ends above this calls for a new Hessian


@dataclass(eq=False)
class _FusedIterate:
    design: PredictorMap
    z: Array  # the flat coefficients, then any intercepts
    eta: Array
    exact_ties: bool = True  # False part of the way along a step, where z is no output of the prox

    @cached_property
    def per_row(self) -> Array:
        return self.design.problem.loss.gradient(self.eta)

    @cached_property
    def gradient(self) -> Array:
        return self.design.backward(self.per_row)

    @cached_property
    def gradients(self) -> tuple[Array, Array]:
        """In the coefficients, and in the intercepts."""
        size = self.design.problem.size
        return self.gradient[:size], np.append(self.gradient[size:], 0.0)

    def point(self, lam: float) -> Point:
        problem = self.design.problem
        intercept = self.z[problem.size :] if problem.intercept else np.zeros(problem.width)
        return Point(lam, self.z[: problem.size], intercept.reshape(problem.loss.outputs), EXACT_TIES)


class FusedProximalPoint:
    """Solves at one lam after another, handing on the solution, the Hessian and the first sigma."""

    def __init__(self, problem: Problem, start: Point) -> None:
        self.problem = problem
        self.design = PredictorMap(problem)
        norms = np.append(problem.flat_norms, np.ones(problem.width))[: self.design.size]
        self.metric = problem.null.curvature * norms**2
        self.units = problem.null.unit * norms
        self.hessian: PieceHessian | None = None
        self.first_sigma = 1.0
        z = np.append(start.coef, start.intercept)[: self.design.size]
        self.now = _FusedIterate(self.design, z, self._eta(z))

    def solve(self, lam: float, tol: float, max_steps: int) -> tuple[Point, float]:
        """An output of the prox with a KKT residual within `tol`, or the last point; and that residual."""
        self.penalty = FusedPenalty(self.problem, lam)
        self.tol = tol
        self.sigma = self.first_sigma
        # Rounding in the prox is about sigma * EPS in the residual, and a step is solved to tol / 10.
        self.safe_sigma = min(max(tol / (20 * EPS), FIRST_SIGMA), SAFE_SIGMA)
        self.least_residual = np.inf
        self.is_first_step = True
        result = damped_newton(
            self.now,
            self._residual,
            self._line,
            tol=tol,
            max_steps=max_steps,
            patience=PATIENCE,
            early_patience=max_steps,
            adapt=self._adapt_sigma,
        )
        self.now = result.state
        kkt = result.residual if result.status == "converged" else self._certified(self.now)
        return self.now.point(lam), kkt

    def _eta(self, z: Array) -> Array:
        offset = self.problem.loss.offset
        return self.design.forward(z) + (0.0 if offset is None else offset)

    def _certified(self, now: _FusedIterate) -> float:
        """The certificate's residual, which does not rest on the prox."""
        return fused_residual(self.problem, now.point(self.penalty.lam), *now.gradients)

    def _residual(self, now: _FusedIterate) -> float:
        """That of the prox, which is cheap; once that passes, the certificate's."""
        self.prox_residual = self.penalty.residual(now.z[: self.problem.size], *now.gradients)
        if not self.prox_residual <= self.tol:
            return self.prox_residual
        return self._certified(now) if now.exact_ties else np.inf

    def _line(self, now: _FusedIterate, _: float) -> Line[_FusedIterate]:
        loss = self.problem.loss
        size = self.problem.size
        self.is_slow = self.prox_residual > SLOW * self.least_residual
        self.least_residual = min(self.least_residual, self.prox_residual)
        # A formed Hessian is costly, and serves for as long as steps keep gaining.
        if self.hessian is None or (not loss.quadratic and (self.is_slow or self.hessian.matrix is None)):
            self.hessian = PieceHessian(self.design, loss.curvature(now.eta))
        metric = self.metric / self.sigma
        step = ProximalPointStep(
            now.z, now.gradient, self.hessian, self.penalty, metric, self.units, self.tol
        )
        z, self.newton_steps = step.solve()
        eta = self._eta(z)

        def trial(length: float) -> tuple[float, _FusedIterate]:
            moved = _FusedIterate(self.design, z, eta)
            if length < 1:
                moved.z = now.z + length * (z - now.z)
                moved.eta = now.eta + length * (eta - now.eta)
                moved.exact_ties = False
            return float(loss.value(moved.eta)) + self.penalty.value(moved.z[:size]), moved

        loss_value = float(loss.value(now.eta))
        penalty_value = self.penalty.value(now.z[:size])
        rounding = 1e3 * EPS * (abs(loss_value) + penalty_value + np.abs(now.per_row * now.eta).sum())
        return Line(trial, loss_value + penalty_value, rounding=rounding, min_length=0.25**7, shrink=0.25)

    def _adapt_sigma(self, now: _FusedIterate, length: float) -> _FusedIterate:
        """Raise sigma the more, the fewer Newton steps the last step took; lower it after a failure."""
        steps = self.newton_steps
        if self.is_first_step:  # the next lam starts where its first step should take a few Newton steps
            change = 2 if steps <= 1 else 1 if steps <= 5 else 0.3
            self.first_sigma = min(max(self.sigma * change, 1.0), FIRST_SIGMA)
            self.is_first_step = False
        if self.is_slow and self.sigma >= self.safe_sigma:
            self.safe_sigma = SAFE_SIGMA
        if length < 1 or steps == MAX_NEWTON_STEPS:
            self.sigma /= 4
        else:
            self.sigma *= 100 if steps == 0 else 10 if steps <= 3 else 3
        # Only slow progress is worth a sigma whose rounding comes near the residual.
        ceiling = max(self.prox_residual / (4 * EPS), self.safe_sigma) if self.is_slow else self.safe_sigma
        self.sigma = min(self.sigma, ceiling, MAX_SIGMA)
        return now
