"""The fused lasso with a design matrix, under any smooth loss."""

from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate.fused import sufficient_residuals, why_not_fused
from riata.certificate.lam_max import search_lam_max
from riata.penalties.blocks import Level
from riata.penalties.gauge import least_lam
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.fused.penalty import FusedPenalty
from riata.solvers.smooth.fused.proximal_point import FusedProximalPoint

MAX_STEPS = 300  # at one lam
MIN_TARGET = 1e-10  # the solver goes no further than this just to spare the certificate its gap


class FusedSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return why_not_fused(problem)

    def lam_max(self, problem: Problem) -> float | None:
        """Fit the null model at a lam far too large, then find the least lam that holds its gradient."""
        blocks = problem.blocks
        term = FusedPenalty(problem, 0.0).term
        if blocks.bounded.any():
            return search_lam_max(problem, lambda _, lams: (self._exact(problem, lam) for lam in lams))
        rates = np.append(term.strength.rate * term.costs, blocks.l1.rate)
        if not (rates > 0).any():
            return None
        huge = 1e3 * problem.null.unit * problem.flat_norms.sum() / rates[rates > 0].min()
        null = self._exact(problem, huge)
        if problem.bounded_size(null.coef) > 0 or term.size(null.coef) > 0:
            return None
        descent = -problem.gradient(null)[0]
        descent -= blocks.l2.fixed * null.coef + blocks.l1.fixed * np.sign(null.coef)
        l1 = Level(blocks.l1.fixed * (null.coef == 0), blocks.l1.rate)
        if np.abs(descent / problem.flat_norms).max() <= 1e-10 * problem.null.unit:
            return 0.0
        return least_lam(term, term.strength, l1, descent, problem.flat_norms**2) * (1 + 1e-9)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        start = settings.start or Point(0.0, problem.null.coef, problem.null.intercept)
        start = replace(start, coef=FusedPenalty(problem, 0.0).clip(start.coef))
        # A single fit goes well past tol, which the last few Newton steps make cheap.
        tol = settings.tol if len(lams) > 1 else max(settings.tol * 1e-3, min(settings.tol, 1e-12))
        targets = np.minimum(tol, np.maximum(sufficient_residuals(problem, lams), MIN_TARGET))
        if len(lams) > 1:  # it is often the null model, whose ties the lams down to lam_max must inherit
            targets[0] = min(targets[0], MIN_TARGET)
        method = FusedProximalPoint(problem, start)
        points = []
        kkt = []
        for lam, target in zip(lams.tolist(), targets.tolist(), strict=True):
            point, residual = method.solve(lam, target, settings.max_iter or MAX_STEPS)
            points.append(point)
            kkt.append(residual)
            settings.advance(1)
        return Solutions.of(points, kkt)

    def _exact(self, problem: Problem, lam: float) -> Point:
        return self.path(problem, np.array([lam]), Settings(tol=1e-12)).point(0)
