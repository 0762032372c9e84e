"""Majorise and refit: a sequence of cvxpy problems, for a model that is not one.

Each step replaces a smooth loss by its quadratic model (sequential QP), and SCAD or MCP by the weighted l1
penalty that touches it (local linear approximation). It solves that, and backtracks on the true objective.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import EXACT, follow, solve
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.certificate.base import rounding_in_eta
from riata.losses.curvature import Diagonal
from riata.problem import Point, Problem
from riata.problem.conic import Conic, compiled
from riata.problem.exact import between
from riata.solvers.base import Settings
from riata.solvers.conic.direct import CertifiedPoint, certified, refuse, witnessed

MAX_STEPS = 300
PATIENCE = 6  # steps that lower neither the objective nor the residual
PROGRESS = 0.999  # of the residual: linear approximations may converge this slowly
MIN_LENGTH = 1e-12  # of a step
FIRST_DAMPING = 1e-8  # added to the loss's Hessian, as a share of the null model's
MIN_DAMPING = 1e-12
MAX_DAMPING = 1e6
MAX_COUPLED = 3_000  # entries of eta, past which a Hessian that is not diagonal gives way to its diagonal


class Majoriser:
    """The models of one problem. Their cone program is compiled once, for every step at every lam."""

    def __init__(self, problem: Problem, solver: str, conic: Conic | None = None) -> None:
        self.problem = problem
        self.solver = solver
        self.conic = conic or compiled(problem, "model" if problem.loss.smooth else "exact")
        self.concave = [term for term in problem.terms if not term.convex]
        self.last: Answer | None = None

    def start(self) -> Point:
        """The feasible point nearest to zero."""
        nearness = sp.diags_array(self.conic.units.cost / self.conic.scales**2)
        costs = {"coef": (nearness, np.zeros(self.problem.size))}
        if self.problem.loss.smooth:
            rows = np.broadcast_to(self.problem.loss.entry_weights, self.conic.origin.shape).ravel()
            costs["eta"] = (sp.diags_array(self.problem.null.curvature * rows), 0 * rows)
        return self.conic.point(self.solve_form(self.conic.program.form([0.0, 0.0], **costs), 0.0), 0.0)

    def descend(self, point: Point, tol: float, max_iter: int | None = None) -> CertifiedPoint:
        """From a feasible point to one with a KKT residual of `tol`, or as near as the steps can get."""
        steps = _MajorisedSteps(self, point)
        start = _MajorisedIterate(point, self.objective(point))
        result = damped_newton(
            start,
            lambda now: now.kkt,
            steps.line,
            tol=tol,
            max_steps=max_iter or MAX_STEPS,
            patience=PATIENCE,
            progress=PROGRESS,
            adapt=steps.finish,
        )
        if np.isfinite(steps.best.kkt):
            return steps.best
        return certified(self.problem, self.conic, result.state.point, 0.0, tol)

    def solve_form(self, form: Form, lam: float) -> Answer:
        answer = solve(form, self.solver, self.last)
        if answer.verdict:
            refuse(self.problem, answer, lam)
        self.last = answer
        return answer

    def objective(self, point: Point) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self.problem.objective(point), nan=np.inf, posinf=np.inf))

    def signs(self, point: Point) -> Array:
        return np.sign(point.coef) * (abs(point.coef) > EXACT * self.conic.steps)

    def loss_model(self, point: Point, damping: float) -> dict[str, tuple[Sparse, Array]]:
        """g'(eta - eta0) + (eta - eta0)' H (eta - eta0) / 2, with H damped so that the step is finite."""
        loss = self.problem.loss
        if not loss.smooth:
            return {}
        eta = self.problem.eta(point.coef, point.intercept)
        curvature = loss.curvature(eta)
        if isinstance(curvature, Diagonal) or eta.size > MAX_COUPLED:
            hessian = sp.diags_array(curvature.diagonal.ravel())
        else:
            columns = curvature.apply(np.eye(eta.size).reshape(-1, *eta.shape)).reshape(eta.size, -1)
            hessian = sp.csr_array((columns + columns.T) / 2)
        if not loss.quadratic:
            floor = np.broadcast_to(damping * self.problem.null.curvature * loss.entry_weights, eta.shape)
            hessian = hessian + sp.diags_array(floor.ravel())
        return {"eta": (hessian, loss.gradient(eta).ravel() - hessian @ (eta - self.conic.origin).ravel())}

    def penalty_model(self, point: Point, curved: bool) -> dict[str, tuple[Sparse, Array]]:
        """The concave terms to first order in |b|, or, if `curved`, to second."""
        if not self.concave:
            return {}
        size = abs(point.coef)
        nudge = 1e-6 * size  # for the second derivative, by a forward difference
        slope = np.sum([term.majorant(size, point.lam) for term in self.concave], axis=0)
        further = np.sum([term.majorant(size + nudge, point.lam) for term in self.concave], axis=0)
        curvature = np.divide(further - slope, nudge, out=0 * size, where=curved & (self.signs(point) != 0))
        return {"size": (sp.diags_array(curvature), slope - curvature * size)}


class _MajorisedIterate(NamedTuple):
    point: Point
    value: float  # of the true objective
    kkt: float = np.inf


class _MajorisedSteps:
    """The steps at one lam: their damping, and the best point that they have met."""

    def __init__(self, models: Majoriser, start: Point) -> None:
        self.models = models
        self.problem = models.problem
        self.conic = models.conic
        self.damping = FIRST_DAMPING
        self.best = CertifiedPoint(start, np.inf)
        self.best_value = np.inf
        self.failed = False  # whether a line search has found no decrease

    def line(self, now: _MajorisedIterate, _: float) -> Line[_MajorisedIterate] | None:
        """Towards the minimiser of the models at `now`."""
        if self.failed:
            return None
        models = self.models
        point = now.point
        units = self.conic.units
        self.origin = now
        self.costs = models.loss_model(point, self.damping) | models.penalty_model(point, curved=False)
        self.answer = models.solve_form(self.conic.form(point.lam, **self.costs), point.lam)
        self.rounding = 64 * EPS * (abs(now.value) + units.cost)
        self.rounding += rounding_in_eta(self.problem, point) * units.gradient
        target = self.conic.point(self.answer, point.lam)

        def trial(length: float) -> tuple[float, _MajorisedIterate]:
            moved = between(point, target, length)
            value = models.objective(moved)
            return value, _MajorisedIterate(moved, value)

        return Line(trial, now.value, rounding=self.rounding, min_length=MIN_LENGTH)

    def finish(self, now: _MajorisedIterate, length: float) -> _MajorisedIterate:
        """Certify the end of a step, keep it if it is the best, and tune the damping."""
        if not length:
            self.failed = True
            return now
        if self.models.concave:
            now = self._second_order(now)
        point = witnessed(self.problem, self.conic, now.point, self.answer)
        judged = certified(self.problem, self.conic, point, self.answer.error, np.inf)

        # A step with no gain may have overshot by less than rounding lets the objective show.
        gained = judged.kkt < PROGRESS * self.best.kkt or now.value < self.origin.value - self.rounding
        if length == 1 and gained:
            self.damping = max(self.damping / 10, MIN_DAMPING)
        else:
            self.damping = min(30 * self.damping / length, MAX_DAMPING)

        # Short of a certificate, a convex objective tells progress better than the residual does.
        by_objective = self.problem.convex and self.best.kkt > Settings.tol
        if judged.kkt < self.best.kkt or (by_objective and now.value < self.best_value - self.rounding):
            self.best = judged
            self.best_value = now.value
        return now._replace(kkt=judged.kkt)

    def _second_order(self, now: _MajorisedIterate) -> _MajorisedIterate:
        """Linear approximations converge slowly. A Newton step with the penalty's curvature may be better."""
        models = self.models
        lam = self.origin.point.lam
        costs = self.costs | models.penalty_model(now.point, curved=True)
        answer = follow(self.conic.form(lam, **costs), self.answer, steps=3)
        point = self.conic.point(answer, lam)
        same_face = np.array_equal(models.signs(point), models.signs(self.origin.point))
        if answer.error <= EXACT and same_face:
            value = models.objective(point)
            if value <= now.value:
                return _MajorisedIterate(point, value)
        return now
