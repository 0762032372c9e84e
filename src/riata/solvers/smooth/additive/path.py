"""From the solution of an additive model at one lam to the next.

Proximal steps on single components let them enter and leave. On those that are not zero the objective is
smooth, and damped Newton steps converge.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.extrapolation import extrapolate
from riata._numerics.line_search import Line, backtrack
from riata._numerics.newton import PROGRESS, damped_newton
from riata.problem import Point, Problem
from riata.solvers.smooth.additive.norms import ComponentNorms
from riata.solvers.smooth.additive.system import AdditiveSystem, copy_columns

KktResidual = Callable[[Point, Array, Array], float]  # from the gradients in coefficients and intercept

MAX_STEPS = 200  # at one lam
PATIENCE = 3  # steps without progress, near rounding
EARLY_PATIENCE = 20  # and before that
SETTLED = 1e-5  # a warm start with so small a residual is taken to have the right components
MIN_DAMPING = 1e-10  # of the loss's curvature
MIN_LENGTH = 1e-12  # of a Newton step
DEGREE = 3  # of the polynomial in log lam that gives a warm start


class _AdditiveIterate(NamedTuple):
    x: Array  # the flat coefficients, then the intercept as if it were one more column
    eta: Array
    loss: float
    penalties: Array  # of each component, before lam


class AdditivePath:
    """Solves at one lam after another, from the last solution `now`."""

    def __init__(self, problem: Problem, kkt_residual: KktResidual, start: Point) -> None:
        self.problem = problem
        self.loss = problem.loss
        self.kkt_residual = kkt_residual
        self.norms = ComponentNorms.of(problem)
        self.system = AdditiveSystem(problem, self.norms)
        self.lam = start.lam
        _, self.now = self._trial(
            np.append(start.coef, start.intercept), problem.eta(start.coef, start.intercept)
        )
        self.history: list[tuple[float, Array]] = []  # log lam and x, while the components stay the same
        self.lipschitz = problem.null.curvature  # the loss's curvature along a column of norm 1
        self.damping = MIN_DAMPING  # it grows while steps overshoot

    def solve(self, lam: float, tol: float, max_steps: int | None) -> tuple[Point, float]:
        """The solution at `lam`, and its KKT residual."""
        descending = 0 < lam < self.lam
        was_active = self.now.penalties > 0
        self.lam = lam
        self.tol = tol
        self.residuals: list[float] = []
        if descending and len(self.history) > 1:
            self._warm_start()
        result = damped_newton(
            self.now,
            self._residual,
            self._line,
            tol=tol,
            max_steps=max_steps or MAX_STEPS,
            patience=PATIENCE,
            early_patience=EARLY_PATIENCE,
            adapt=self._adapt_damping,
        )
        if descending:
            same = np.array_equal(was_active, self.now.penalties > 0)
            self.history = self.history[-DEGREE:] if same else []
            self.history.append((math.log(lam), self.now.x))
        return self._point(self.now), result.residual

    def _point(self, at: _AdditiveIterate) -> Point:
        size = self.problem.size
        return Point(self.lam, at.x[:size], at.x[size:].reshape(self.loss.outputs))

    def _objective(self, at: _AdditiveIterate) -> float:
        return at.loss + self.lam * float(at.penalties.sum())

    def _trial(self, x: Array, eta: Array) -> tuple[float, _AdditiveIterate]:
        iterate = _AdditiveIterate(x, eta, float(self.loss.value(eta)), self.norms.values(x))
        return self._objective(iterate), iterate

    def _line_from_now(
        self, trial: Callable[[float], tuple[float, _AdditiveIterate]], min_length: float, shrink: float = 0.5
    ) -> Line[_AdditiveIterate]:
        value = self._objective(self.now)
        eta = self.now.eta
        rounding = 16 * EPS * (abs(value) + self.lipschitz * float(np.vdot(eta, eta)) / eta.size)
        return Line(trial, value, rounding=rounding, min_length=min_length, shrink=shrink)

    def _restrict(self) -> None:
        self.system.restrict((self.now.penalties > 0) | (self.lam == 0))

    def _warm_start(self) -> None:
        """Move to the extrapolated solution, unless that is worse."""
        logs, solutions = map(np.array, zip(*self.history, strict=True))
        guess = extrapolate(logs, solutions, np.log([self.lam]), degree=DEGREE)[0]
        self._restrict()
        self.norms.stop_at_zero(guess, self.now.x)
        value, guessed = self._trial(guess, self.now.eta + self.system.forward(guess - self.now.x))
        if value <= self._objective(self.now):
            self.now = guessed

    def _residual(self, now: _AdditiveIterate) -> float:
        self.gradients = self.problem.apply_transpose(self.loss.gradient(now.eta))
        self.residuals.append(self.kkt_residual(self._point(now), *self.gradients))
        return self.residuals[-1]

    def _line(self, _: _AdditiveIterate, kkt: float) -> Line[_AdditiveIterate]:
        """Let components enter and leave; then give the Newton step on those that are in."""
        gradient = np.append(*self.gradients)
        settled = len(self.residuals) == 1 and kkt <= SETTLED
        unsettled = [] if settled else self._unsettled(gradient)
        for g in unsettled:
            self._block_step(g, gradient)
        self._restrict()
        now = self.now
        if unsettled:
            gradient = self.system.backward(self.loss.gradient(now.eta))

        curvature = self.loss.curvature(now.eta)
        mean = float(curvature.diagonal.sum()) / self.problem.width
        self.lipschitz = max(mean, 1e-9 * self.problem.null.curvature)
        hessian = self.norms.hessian(now.x, self.lam)
        gradient += hessian.diagonal * now.x
        hessian.diagonal[:] += self.damping * self.lipschitz * self.norms.scales**2
        # Superlinear convergence, but no more digits than the last step needs.
        forcing = min(0.1, max(kkt**0.5 / 10, 0.2 * self.tol / kkt))
        step, change = self.system.solve(curvature, self.lipschitz, hessian, -gradient, forcing)

        def trial(length: float) -> tuple[float, _AdditiveIterate]:
            x = now.x + length * step
            if self.lam > 0 and self.norms.stop_at_zero(x, now.x):
                return self._trial(x, now.eta + self.system.forward(x - now.x))
            return self._trial(x, now.eta + length * change)

        return self._line_from_now(trial, MIN_LENGTH)

    def _adapt_damping(self, moved: _AdditiveIterate, length: float) -> _AdditiveIterate:
        if length:
            self.now = moved
        if length == 1:
            self.damping = max(self.damping / 100, MIN_DAMPING)
        else:
            self.damping = min(max(self.damping, 1e-8) / max(length, MIN_LENGTH) ** 2, 1.0)
        return self.now

    def _unsettled(self, gradient: Array) -> list[int]:
        """The components that a proximal step would more than double or halve, the largest first.

        If the last two Newton steps made no progress, all that are not zero count too.
        """
        current = self.now.penalties
        stepped = self.norms.values(
            self.norms.prox_step(None, self.now.x, gradient, self.lam, self.lipschitz)
        )
        stuck = min(self.residuals[-2:]) >= PROGRESS * min(self.residuals[:-2], default=np.inf)
        chosen = np.flatnonzero((stepped > 2 * current) | (current > 2 * stepped) | (stuck & (current > 0)))
        return chosen[np.argsort(-stepped[chosen])].tolist()

    def _block_step(self, g: int, gradient: Array) -> None:
        """A proximal gradient step on one component, whose part of `gradient` it renews first."""
        now = self.now
        block = slice(*self.norms.bounds[g])
        columns = copy_columns(self.problem.design, np.arange(*self.norms.bounds[g] // self.problem.width))
        gradient[block] = columns.rmatmul(self.loss.gradient(now.eta).T).T.ravel()

        def trial(length: float) -> tuple[float, _AdditiveIterate]:
            x = self.norms.prox_step(g, now.x, gradient, self.lam, self.lipschitz / length)
            step = (x[block] - now.x[block]).reshape(-1, *self.loss.outputs)
            return self._trial(x, now.eta + columns.matmul(step.T).T)

        accepted = backtrack(self._line_from_now(trial, min_length=1e-28, shrink=1 / 3))
        if accepted:
            self.now = accepted.state
