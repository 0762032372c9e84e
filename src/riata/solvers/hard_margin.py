"""The hard margin: the least penalty subject to s_i eta_i >= 1 in every row.

The hinge is an exact penalty for those constraints, so the soft margin reaches that solution at some lam > 0
and stays there. The search lowers lam until the loss is zero, or until it has stopped falling.
"""

from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import InfeasibleError
from riata.certificate import residual, verified_residual
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.grid import default_lams

DECADES = 10  # searched below the end of the default path


def path_to_hard_margin(problem: Problem, solver: Solver, lams: Array, settings: Settings) -> Solutions:
    """`solver.path`, for decreasing lams that end at 0."""
    hard = _hard_margin(problem, solver, settings)
    soft = solver.path(problem, lams[:-1], settings) if len(lams) > 1 else None
    points, kkt = ([], []) if soft is None else ([soft.point(i) for i in range(len(soft))], list(soft.kkt))
    settings.advance(1)
    return Solutions.of([*points, hard], [*kkt, residual(problem, hard)])


def _hard_margin(problem: Problem, solver: Solver, settings: Settings) -> Point:
    lam, start = float(default_lams(problem, solver.lam_max(problem), 2, None, 1e-3)[-1]), None
    for _ in range(DECADES // 2 + 1):
        solved = solver.path(problem, np.array([lam]), Settings(settings.tol, settings.max_iter, start))
        start = solved.point(0)
        shortfall = 1 - problem.loss.y * problem.eta(start.coef, start.intercept)
        if shortfall.max() <= settings.tol or settings.max_iter:
            return Point(0.0, start.coef, start.intercept)
        if shortfall.max() >= 1 and verified_residual(problem, replace(start, lam=0.0), 1e-8) <= 1e-8:
            break
        lam /= 100
    raise InfeasibleError(
        "the hard margin (lam = 0) is infeasible: the classes are not separable, and "
        f"{np.sum(shortfall > settings.tol)} rows stay inside the margin. Take lam > 0 for a soft margin"
    )
