"""Accelerated proximal gradient steps to find the face, and Newton steps to converge on it.

The gradient steps are FISTA's (Beck and Teboulle, 2009), with backtracking and with the gradient restart of
O'Donoghue and Candes (2015).
"""

from contextlib import suppress

import numpy as np

from riata._common.arrays import EPS
from riata._numerics.line_search import MIN_LENGTH, Line, backtrack
from riata.problem import Point, Problem
from riata.solvers.proximal.composite import Composite, OutOfSweeps, ProxIterate
from riata.solvers.proximal.newton import FaceNewton

GRADIENT_STEPS = 8  # in a round, which ends with Newton steps; more where those are dear
PATIENCE = 15  # rounds without progress
STEP_GROWTH = 1.1  # before each search, so that the step can follow a falling curvature
MAX_STEP = 1e3  # times the step that the null model's curvature allows; longer ones only magnify rounding
MIN_GAIN = 1e-9  # of the objective, for careful Newton steps to count as progress
MAX_LAST_RISE = 1e-6  # of the objective, whose own rounding may hide what the last careful steps gain


class ProximalDescent:
    """Solves one problem at one lam after another, keeping the step size.

    A `careful` descent takes dearer Newton steps, which serve columns that are nearly dependent or whose
    scales are far apart.
    """

    def __init__(self, problem: Problem, careful: bool = False) -> None:
        self.problem = problem
        self.careful = careful
        self.objective = Composite(problem)
        self.step = 1 / (problem.null.curvature * self.objective.norms.max() ** 2)
        self.max_step = MAX_STEP * self.step
        self.gradient_steps = GRADIENT_STEPS

    def solve(self, start: Point, tol: float, max_rounds: int, max_sweeps: float) -> tuple[Point, float]:
        """A point whose scaled subgradient is at most `tol`, and the size of that.

        Else the best in so many rounds, or sweeps of the prox (and then a size of infinity).
        """
        objective = self.objective
        residual = objective.residual
        objective.set_lam(start.lam, max_sweeps)
        with np.errstate(all="ignore"), suppress(OutOfSweeps):
            best = now = objective.iterate(objective.vector(start))
            if not np.isfinite(now.value):
                now = objective.iterate(0 * now.x)
            best = now = previous = self._gradient_step(now)
            since_restart = 0
            idle_rounds = 0
            for _ in range(max_rounds):
                for _ in range(self.gradient_steps):
                    if max(residual(now), objective.residual_error(self.step)) <= tol:
                        return objective.point(now.x), residual(now)
                    ahead = self._with_momentum(now, previous, since_restart / (since_restart + 3))
                    previous = now
                    now = self._gradient_step(ahead)
                    uphill = (ahead.x - now.x) @ (now.x - previous.x) > 0
                    since_restart = 0 if uphill else since_restart + 1

                lower = self._careful_steps(now, MIN_GAIN)
                if lower:  # the residual can no longer tell this point from a worse one
                    best = now = previous = lower
                    since_restart = idle_rounds = 0
                    continue
                stepped = self._newton_steps(now, careful=False)
                if stepped is not now:
                    now = previous = self._gradient_step(stepped)
                    since_restart = 0
                idle_rounds = 0 if residual(now) < residual(best) else idle_rounds + 1
                best = min(best, now, key=residual)
                if idle_rounds >= PATIENCE and residual(best) <= objective.residual_error(self.step, best):
                    break
            best = self._careful_steps(best, -MAX_LAST_RISE) or best
        return objective.point(best.x), np.inf if objective.out_of_sweeps else residual(best)

    def _with_momentum(self, now: ProxIterate, previous: ProxIterate, momentum: float) -> ProxIterate:
        if not momentum:
            return now
        x = now.x + momentum * (now.x - previous.x)
        eta = now.eta + momentum * (now.eta - previous.eta)
        if self.problem.loss.quadratic:
            gradient = now.gradient + momentum * (now.gradient - previous.gradient)
            return ProxIterate(x, eta, self.objective.value(x, eta), gradient, now.subgradient)
        ahead = self.objective.iterate(x, eta=eta)
        return ahead if np.isfinite(ahead.value) else now

    def _gradient_step(self, start: ProxIterate) -> ProxIterate:
        """Backtrack until the curvature along the step is at most 1 / step."""
        objective = self.objective

        def excess_curvature(step: float) -> tuple[float, ProxIterate]:
            self.step = step
            end = objective.iterate(*objective.prox_and_subgradient(start.x - step * start.gradient, step))
            move = end.x - start.x
            rounding = 16 * EPS * abs(move) @ (abs(end.gradient) + objective.norms * self.problem.null.unit)
            return (end.gradient - start.gradient) @ move - move @ move / step - rounding, end

        first = STEP_GROWTH * self.step
        accepted = backtrack(Line(excess_curvature, 0.0, length=first))
        end = accepted.state if accepted else excess_curvature(MIN_LENGTH * first)[1]
        self.step = min(self.step, self.max_step)
        return end

    def _newton_steps(self, start: ProxIterate, careful: bool) -> ProxIterate:
        newton = FaceNewton(self.objective, self.step, careful)
        end = newton.run(start)
        self.gradient_steps = GRADIENT_STEPS + newton.jacobian_size // 8
        return end

    def _careful_steps(self, start: ProxIterate, min_gain: float) -> ProxIterate | None:
        """None unless the descent is careful, and such steps lower the objective by that share."""
        if not self.careful:
            return None
        end = self._newton_steps(start, careful=True)
        before = self.problem.objective(self.objective.point(start.x))
        after = self.problem.objective(self.objective.point(end.x))
        return end if after < before - min_gain * abs(before) else None
