"""The fast solver for a smooth loss with a block-separable penalty."""

import numpy as np

from riata.arrays import Array
from riata.fast.ridge import is_ridge, ridge_path
from riata.fast.walk import walk
from riata.problem import Problem
from riata.solver import Settings, Solutions, Solver

ENDLESS = 1e100  # a lam that stands in for infinity


class WorkingSetSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if not problem.loss.smooth:
            return "the loss is not smooth"
        if problem.coupled:
            return "the penalty does not separate over coefficients or disjoint groups"
        if problem.blocks.has_groups and problem.blocks.has_folded:
            return "the penalty has both groups and SCAD or MCP"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        blocks, null = problem.blocks, problem.null
        nearest = np.clip(0.0, blocks.lower, blocks.upper)
        fitted = np.count_nonzero(~blocks.shrunk) == len(problem.free) * problem.width
        if null.complete and fitted and not nearest.any():
            return blocks.lam_max(null.coef, null.gradient)
        # Bounds or fixed penalties shape the null model, so it must be solved for.
        point = walk(problem, np.array([ENDLESS]), Settings(tol=1e-10)).point(0)
        point.coef[blocks.shrunk] = nearest[blocks.shrunk]
        return blocks.lam_max(point.coef, problem.gradient(point)[0])

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        return (ridge_path if is_ridge(problem, lams) else walk)(problem, lams, settings)
