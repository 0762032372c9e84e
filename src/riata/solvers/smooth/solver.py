"""The fast solver for a smooth loss with a block-separable penalty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._numerics.threads import own_threads
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.groups.few_rows import few_rows_path, has_few_rows
from riata.solvers.smooth.path import walk
from riata.solvers.smooth.polish import polished
from riata.solvers.smooth.ridge import is_ridge, ridge_path
from riata.solvers.smooth.small import is_small, small_path
from riata.solvers.smooth.tasks import splits, task_by_task

MIN_GROUPED = 300  # coefficients, on which sweeps repay a second thread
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
        with own_threads(_suits_threads(problem)):
            if problem.null_is_known:
                return problem.blocks.lam_max(problem.null.coef, problem.null.gradient)
            return _solve_for_null(problem)[0]

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        if is_ridge(problem, lams):
            return ridge_path(problem, lams, settings)
        if splits(problem):
            return task_by_task(problem, lams, settings, self.path)
        if is_small(problem, lams, settings) and (quick := small_path(problem, lams, settings)):
            return quick
        if has_few_rows(problem, lams, settings) and (quick := few_rows_path(problem, lams, settings)):
            return quick
        with own_threads(_suits_threads(problem)):
            if len(lams) > 1 and settings.start is None and not problem.null_is_known:
                top, null = _solve_for_null(problem)  # so that the path begins with its exact zeros
                settings = replace(settings, start=replace(null, lam=max(top, lams[0]))) if top else settings
            return walk(problem, lams, settings)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        yield polished(problem, point)


def _suits_threads(problem: Problem) -> bool:
    return problem.design.threaded or (problem.blocks.has_groups and problem.size >= MIN_GROUPED)


def _solve_for_null(problem: Problem) -> tuple[float | None, Point]:
    """lam_max, and the null model."""
    blocks, point = problem.blocks, walk(problem, np.array([ENDLESS]), Settings(tol=1e-10)).point(0)
    point.coef[blocks.shrunk] = np.clip(0.0, blocks.lower, blocks.upper)[blocks.shrunk]
    return blocks.lam_max(point.coef, problem.gradient(point)[0]), point
