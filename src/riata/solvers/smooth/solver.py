"""The fast solver for a smooth loss with a block-separable penalty."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.threads import own_threads
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.path import working_set_path
from riata.solvers.smooth.polish import polished

MIN_THREADED_GROUPS = 50  # coefficients: from here on, NumPy's and SciPy's BLAS would fight for the cores
INFINITE_LAM = 1e100  # at which the solution is the null model


class Shortcut(NamedTuple):
    """A quicker method for some whole paths. Its `path` returns None if it gives up."""

    applies: Callable[[Problem, Array, Settings], bool]
    path: Callable[[Problem, Array, Settings], Solutions | None]


class WorkingSetSolver(Solver):
    """Proximal Newton on a working set (path.py), unless one of the `shortcuts` solves the path first."""

    def __init__(self, shortcuts: tuple[Shortcut, ...] = ()) -> None:
        self.shortcuts = shortcuts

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
        for shortcut in self.shortcuts:
            if shortcut.applies(problem, lams, settings):
                solutions = shortcut.path(problem, lams, settings)
                if solutions is not None:
                    return solutions
        with own_threads(_suits_threads(problem)):
            if len(lams) > 1 and settings.start is None and not problem.null_is_known:
                top, null = _solve_for_null(problem)  # so that the path begins with its exact zeros
                settings = replace(settings, start=replace(null, lam=max(top, lams[0]))) if top else settings
            return working_set_path(problem, lams, settings)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        yield polished(problem, point)


def _suits_threads(problem: Problem) -> bool:
    return problem.design.threaded or (problem.blocks.has_groups and problem.size >= MIN_THREADED_GROUPS)


def _solve_for_null(problem: Problem) -> tuple[float | None, Point]:
    """lam_max, and the null model."""
    blocks = problem.blocks
    point = working_set_path(problem, np.array([INFINITE_LAM]), Settings(tol=1e-10)).point(0)
    point.coef[blocks.shrunk] = np.clip(0.0, blocks.lower, blocks.upper)[blocks.shrunk]
    return blocks.lam_max(point.coef, problem.gradient(point)[0]), point
