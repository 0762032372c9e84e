"""Proximal Newton steps on a working set, for terms with an exact prox.

The certificate's own step, over all the coefficients, says both when to stop and which of them should join.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.line_search import Line, backtrack
from riata.certificate.exact_step import exact_step, splitting_of
from riata.certificate.step import ProximalStep
from riata.penalties.atoms.combined import ExactProx
from riata.penalties.atoms.nuclear import Nuclear
from riata.problem import Point, Problem
from riata.solvers.proximal.quadratic import MAX_DENSE, DenseModel, LossHessian, OperatorModel, QuadraticModel
from riata.solvers.proximal.subproblem import ProxQuadratic, accelerated_gradient, proximal_point

MIN_ENTERING = 40  # coefficients that may join in a round; or half as many as the set holds
LOOK_AHEAD = 1.1  # a coefficient joins if a gradient this much larger would move it
PATIENCE = 5  # rounds that neither halve the residual nor lower the objective
TIGHTENING = 1e-2  # of the model's tolerance, after each such round
RUNAWAY = 1e7  # times a coefficient's usual size
MIN_INNER_TOL = 1e-14
DAMPING = 1e-2  # times the residual and the null model's curvature, where the model is not exact
MIN_DAMPING = 1e-12
FORCING = 0.03  # such a model is solved to this share of the residual, or less as that falls
MAX_CHEAP_SPECTRAL = 100  # coefficients, up to which a nuclear norm's face costs no more than any other
MAX_SPECTRAL = 2_000  # coefficients, beyond which its dense directions are not formed


class WorkingSetIterate(NamedTuple):
    point: Point
    eta: Array
    gradients: tuple[Array, Array]  # of the loss


class WorkingSetNewton:
    """Solves one problem at one lam after another."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.splitting = splitting_of(problem)
        self.is_quadratic = problem.loss.quadratic and all(term.quadratic for term in self.splitting.smooth)
        self.is_spectral = any(isinstance(atom, Nuclear) for atom in self.splitting.atoms)
        self.units = problem.flat_norms * problem.null.unit
        self.prox = self.splitting.prox(0.0)
        self.hessian: LossHessian | None = None
        self.last: WorkingSetIterate | None = None

    def solve(self, start: Point, guess: Array, tol: float, max_rounds: int) -> tuple[Point, ProximalStep]:
        """A point whose residual is at most `tol`, or else the last; and the certificate's step from it.

        `guess` holds the coefficients that are expected. They need not be feasible.
        """
        problem = self.problem
        self.prox = self.splitting.prox(start.lam, self.prox)
        with np.errstate(all="ignore"):
            now = self._first(start)
            chosen = now.point.coef != 0
            least = np.inf
            idle_rounds = 0
            step = exact_step(problem, now.point, self.prox, now.gradients)
            for _ in range(max_rounds):
                kkt = step.kkt
                if not tol < kkt < np.inf or idle_rounds >= PATIENCE or self._has_run_away(now.point):
                    break
                inner_tol = max(tol * TIGHTENING**idle_rounds, MIN_INNER_TOL)
                grew = self._grow(chosen, now.point.coef, step)
                now, fell = self._newton_step(now, step, np.flatnonzero(chosen), guess, inner_tol)
                idle_rounds = 0 if grew or fell or kkt < least / 2 else idle_rounds + 1
                least = min(least, kkt)
                guess = now.point.coef
                chosen |= guess != 0
                step = exact_step(problem, now.point, self.prox, now.gradients)
        self.last = now
        return now.point, step

    def _has_run_away(self, point: Point) -> bool:
        """As where the objective falls for ever, which is for the reference to prove."""
        null = self.problem.null
        is_far = abs(point.coef * self.problem.flat_norms).max() > RUNAWAY * null.unit / null.curvature
        return bool(is_far and self.problem.penalty(point) < 0)

    def _first(self, start: Point) -> WorkingSetIterate:
        """The start, made feasible unless it is the last solution."""
        if self.last and self.last.point.coef is start.coef:
            return self.last._replace(point=start)
        coef = start.coef
        if not np.isfinite(self.problem.objective(start)):
            coef = np.zeros(len(coef))
            for term in self.splitting.smooth:
                coef = term.interior(coef)
        sets = ExactProx(
            self.prox.shrinkage.scaled(0.0), [each for each in self.prox.atoms if each[0].is_constraint]
        )
        first = self._iterate(Point(start.lam, sets(coef, 1.0), start.intercept))
        if np.count_nonzero(first.point.coef) > np.count_nonzero(coef):  # a step from there is often sparse
            stepped = exact_step(self.problem, first.point, self.prox, first.gradients).end
            if self.problem.objective(stepped) < np.inf and not np.count_nonzero(stepped.coef) > MAX_DENSE:
                return self._iterate(stepped)
        return first

    def _iterate(self, point: Point, eta: Array | None = None) -> WorkingSetIterate:
        eta = self.problem.eta(point.coef, point.intercept) if eta is None else eta
        return WorkingSetIterate(point, eta, self.problem.apply_transpose(self.problem.loss.gradient(eta)))

    def _grow(self, chosen: Array, coef: Array, step: ProximalStep) -> bool:
        """Add those that the step moves most, and then those that it nearly moves. Returns whether it did."""
        if not step.end.coef[~chosen].any():
            return False
        d = step.curvature[0]
        further = self.prox(coef - LOOK_AHEAD / d * step.gradient, 1 / d)
        moves = np.where(chosen, 0.0, (abs(step.end.coef) + 1e-6 * abs(further)) / self.units)
        entering = np.flatnonzero(moves > 0)
        room = max(MIN_ENTERING, int(np.count_nonzero(chosen)) // 2)
        if len(entering) > room:  # those that are tied stay together
            entering = entering[moves[entering] >= np.partition(moves[entering], -room)[-room]]
        chosen[entering] = True
        return True

    def _newton_step(
        self, now: WorkingSetIterate, step: ProximalStep, index: Array, guess: Array, tol: float
    ) -> tuple[WorkingSetIterate, bool]:
        """The next point, and whether the objective was seen to fall."""
        problem = self.problem
        point = now.point
        # Where the columns' scales differ, `step.kkt` overstates the residual that the model will see.
        residual = step.curvature * abs(step.end.coef - point.coef) / self.units
        kkt = min(max(float(residual.max()), step.rest), 1.0)
        share = MIN_DAMPING if self.is_quadratic else max(DAMPING * kkt, MIN_DAMPING)
        damping = share * problem.null.curvature
        if self.hessian is None or not problem.loss.quadratic:
            self.hessian = LossHessian(problem, now.eta, damping)
        hessian = self.hessian
        to_best = -hessian.inverse @ np.ravel(now.gradients[1])  # the intercept's step with no other
        coef = point.coef.copy()
        if len(index):
            model, prox, index = self._model(hessian, point, damping, index)
            gradient = (step.gradient + to_best @ hessian.cross)[index]
            sub = ProxQuadratic(model, prox, point.coef[index], gradient, self.units[index])
            inner_tol = 0.3 * tol if self.is_quadratic else max(0.3 * tol, kkt * min(FORCING, kkt))
            coef[index] = self._minimiser(sub, guess[index], inner_tol)
        move = coef - point.coef
        shift = (to_best - hessian.inverse @ (hessian.cross @ move)).reshape(point.intercept.shape)
        end = Point(point.lam, coef, np.asarray(point.intercept + shift))

        def trial(length: float) -> tuple[float, tuple[Point, Array]]:
            intercept = np.asarray(point.intercept + length * shift)
            there = end if length == 1 else Point(point.lam, point.coef + length * move, intercept)
            eta = problem.eta(there.coef, there.intercept)
            return float(problem.loss.value(eta)) + problem.penalty(there), (there, eta)

        value = float(problem.loss.value(now.eta))
        penalty = problem.penalty(point)
        slope = step.gradient @ move + np.sum(now.gradients[1] * shift) + self.prox.size(coef)
        slope -= self.prox.size(point.coef)
        rounding = 1e-13 * (abs(value) + abs(penalty) + float(abs(step.gradient) @ abs(point.coef)))
        rounding += EPS * problem.null.unit * float(problem.flat_norms @ abs(point.coef))  # that in eta
        accepted = backtrack(Line(trial, value + penalty, min(slope, 0.0), rounding, min_length=1e-15))
        if accepted is None:
            return now, False
        return self._iterate(*accepted.state), accepted.value < value + penalty - 1e3 * rounding

    def _model(
        self, hessian: LossHessian, point: Point, damping: float, index: Array
    ) -> tuple[QuadraticModel, ExactProx, Array]:
        """The model and the prox, and the coefficients that they cover: `index` if they can, or else all."""
        problem = self.problem
        ridge = self.splitting.separable.l2.at(point.lam) + damping * problem.flat_norms**2
        smooth = self.splitting.smooth_at(point.lam)
        prox = self.prox.restricted(index) if len(index) <= MAX_DENSE else None
        if prox is None:
            prox = self.prox
            index = np.arange(problem.size)
        if len(index) <= MAX_DENSE:
            return DenseModel(hessian, ridge, smooth, point.coef, index), prox, index
        return OperatorModel(hessian, ridge, smooth, point.coef), prox, index

    def _minimiser(self, sub: ProxQuadratic, start: Array, tol: float) -> Array:
        cheap_face = not self.is_spectral or len(start) <= MAX_CHEAP_SPECTRAL
        x, residual = accelerated_gradient(sub, start, tol, cheap_face)
        if residual <= tol or (self.is_spectral and len(x) > MAX_SPECTRAL):
            return x
        better, its_residual = proximal_point(sub, x, tol)
        return better if its_residual < residual else x
