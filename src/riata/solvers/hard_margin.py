"""The hard margin: the least penalty subject to s_i eta_i >= 1 in every row.

The hinge is an exact penalty for those constraints, so the soft margin reaches that solution at some lam > 0
and stays there. The search lowers lam until the loss is zero, or until it has stopped falling.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import InfeasibleError
from riata.certificate import residual, verified_residual
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.grid import default_lams

DECADES = 10  # searched below the end of the default path, two at a time

SoftMargin = Callable[[Array, Settings], Solutions]  # solves the problem at decreasing lams > 0


def path_to_hard_margin(
    problem: Problem, soft_margin: SoftMargin, lam_max: float | None, lams: Array, settings: Settings
) -> Solutions:
    """The solutions at decreasing lams that end at 0."""
    hard = _hard_margin(problem, soft_margin, lam_max, settings)
    last = Solutions.of([hard], [residual(problem, hard)])
    settings.advance(1)
    if len(lams) == 1:
        return last
    soft = soft_margin(lams[:-1], settings)
    return replace(soft.followed_by(last), solvers=None)


def _hard_margin(
    problem: Problem, soft_margin: SoftMargin, lam_max: float | None, settings: Settings
) -> Point:
    lam = float(default_lams(problem, lam_max, 2, None, 1e-3)[-1])
    start = None
    for _ in range(DECADES // 2 + 1):
        solved = soft_margin(np.array([lam]), Settings(settings.tol, settings.max_iter, start))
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
