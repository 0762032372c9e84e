"""Majorise and refit: a sequence of cvxpy problems, for a model that is not one.

Each step replaces a smooth loss by its quadratic model (sequential QP), and SCAD or MCP by the weighted l1
penalty that touches it (local linear approximation). It solves that, and backtracks on the true objective.
"""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import EXACT, follow, solve
from riata.certificate.base import rounding_in_eta
from riata.losses.curvature import Diagonal
from riata.problem import Point, Problem
from riata.problem.conic import Conic, compiled
from riata.problem.exact import between
from riata.solvers.base import Settings
from riata.solvers.conic.direct import CertifiedPoint, certified, refuse

MAX_STEPS = 300
PATIENCE = 6  # steps that lower neither the objective nor the residual
MAX_COUPLED = 3_000  # entries of eta, past which a Hessian that is not diagonal gives way to its diagonal


class Majoriser:
    """The loop for one problem. Its cone program is compiled once, for every step at every lam."""

    def __init__(self, problem: Problem, solver: str, conic: Conic | None = None) -> None:
        self.problem, self.solver = problem, solver
        self.conic = conic or compiled(problem, "model" if problem.loss.smooth else "exact")
        self.concave = [term for term in problem.terms if not term.convex]
        self.last: Answer | None = None

    def start(self) -> Point:
        """The feasible point nearest to zero."""
        nearness = sp.diags_array(self.conic.units.cost / self.conic.scales**2)
        costs = {"coef": (nearness, np.zeros(self.problem.size))}
        if self.problem.loss.smooth:
            rows = np.broadcast_to(self.problem.loss.entry_weights, self.conic.origin.shape).ravel()
            costs["eta"] = (sp.diags_array(self.problem.null.stiffness * rows), 0 * rows)
        return self.conic.point(self._solve(self.conic.program.form([0.0, 0.0], **costs), 0.0), 0.0)

    def descend(self, point: Point, tol: float, max_iter: int | None = None) -> CertifiedPoint:
        """From a feasible point to one with a KKT residual of `tol`, or as near as the steps can get."""
        problem, conic, lam = self.problem, self.conic, point.lam
        value, damping, stalled = self._objective(point), 1e-8, 0
        best, lowest = CertifiedPoint(point, np.inf), np.inf
        for _ in range(max_iter or MAX_STEPS):
            costs = self._loss_model(point, damping) | self._penalty_model(point, bent=False)
            answer = self._solve(conic.form(lam, **costs), lam)
            rounding = 64 * EPS * (abs(value) + conic.units.cost)
            rounding += rounding_in_eta(problem, point) * conic.units.gradient
            target = conic.point(answer, lam)
            for share in 0.5 ** np.arange(40):
                trial = between(point, target, share)
                if (reached := self._objective(trial)) <= value + rounding:
                    break
            else:
                break
            if self.concave:
                # Linear approximations creep to their limit; with the penalty's curvature, Newton jumps.
                costs |= self._penalty_model(trial, bent=True)
                bent = follow(conic.form(lam, **costs), answer, steps=3)
                jump = conic.point(bent, lam)
                same_face = np.array_equal(self._signs(jump), self._signs(point))
                if bent.error <= EXACT and same_face and (lower := self._objective(jump)) <= reached:
                    trial, reached = jump, lower
            judged = certified(problem, conic, trial, answer.error, np.inf)
            stalled = 0 if judged.kkt < 0.999 * best.kkt or reached < value - rounding else stalled + 1
            # A step that stalls may have overshot by less than rounding lets the objective show.
            damping = (
                max(damping / 10, 1e-12) if share == 1 and not stalled else min(30 * damping / share, 1e6)
            )
            point, value = trial, reached
            # Short of a certificate, a convex objective tells progress better than the residual does.
            ahead = problem.convex and best.kkt > Settings.tol and reached < lowest - rounding
            if judged.kkt < best.kkt or ahead:
                best, lowest = judged, reached
            if best.kkt <= tol or stalled >= PATIENCE:
                break
        return best if np.isfinite(best.kkt) else certified(problem, conic, point, 0.0, tol)

    def _solve(self, form: Form, lam: float) -> Answer:
        answer = solve(form, self.solver, self.last)
        if answer.verdict:
            refuse(self.problem, answer, lam)
        self.last = answer
        return answer

    def _objective(self, point: Point) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self.problem.objective(point), nan=np.inf, posinf=np.inf))

    def _signs(self, point: Point) -> Array:
        return np.sign(point.coef) * (abs(point.coef) > EXACT * self.conic.steps)

    def _loss_model(self, point: Point, damping: float) -> dict[str, tuple[Sparse, Array]]:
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
            floor = np.broadcast_to(damping * self.problem.null.stiffness * loss.entry_weights, eta.shape)
            hessian = hessian + sp.diags_array(floor.ravel())
        return {"eta": (hessian, loss.gradient(eta).ravel() - hessian @ (eta - self.conic.origin).ravel())}

    def _penalty_model(self, point: Point, bent: bool) -> dict[str, tuple[Sparse, Array]]:
        """The concave terms to first order in |b|, or, if `bent`, to second."""
        if not self.concave:
            return {}
        size = abs(point.coef)
        slope, further = (
            np.sum([term.majorant(at, point.lam) for term in self.concave], axis=0)
            for at in (size, size * (1 + 1e-6))
        )
        bend = np.divide(further - slope, 1e-6 * size, out=0 * size, where=bent & (self._signs(point) != 0))
        return {"size": (sp.diags_array(bend), slope - bend * size)}
