"""Carrying a default path on below the end of its grid."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers import dispatch
from riata.solvers.base import Settings, Solver

MAX_DECADES = 12  # below the end of the default grid


def further_lams(grid: Array, last: float, decades: float = 1.0) -> Array:
    """The lams after `last`, spaced as in the default `grid`. There are none past the limit."""
    if len(grid) < 2 or last <= grid[-1] * 10.0**-MAX_DECADES:
        return grid[:0]
    step = np.log10(grid[0] / grid[-1]) / (len(grid) - 1)
    return last * 10.0 ** (-step * np.arange(1, max(round(decades / step), 1) + 1))


def continued(
    problem: Problem,
    solver: Solver,
    solutions: Solutions,
    settings: Settings,
    is_unfinished: Callable[[Point], bool],
) -> Solutions:
    """The path on a default grid, carried on a decade at a time while its last fit `is_unfinished`."""
    grid = solutions.lams
    while not solutions.stopped and solutions.kkt[-1] <= settings.tol:
        last = solutions.point(len(solutions) - 1)
        lams = further_lams(grid, last.lam)
        if not (len(lams) and is_unfinished(last)):
            break
        try:
            more = dispatch.solve(problem, solver, lams, replace(settings, start=last))
        except UnboundedError:
            break
        certified = leading(more.kkt <= settings.tol)
        solutions = solutions.followed_by(more.take(np.arange(certified)))
        if certified < len(more):
            break
    return solutions


def leading(flags: Array) -> int:
    """How many are true before the first that is not."""
    return len(flags) if flags.all() else int(np.argmin(flags))
