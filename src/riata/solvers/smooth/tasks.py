"""Least squares on several responses, under a penalty that does not join them: one problem for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.losses.gaussian import Gaussian
from riata.penalties.blocks import Blocks
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.coordinates import Coordinates, CoordinateSubset

MAX_JOINT = 600  # coefficients: up to here, one path is quicker than many


@dataclass(frozen=True, eq=False)
class _TaskProblem(Problem):
    """A problem with no terms of its own, whose penalty is a part of another's."""

    part: Blocks

    @property
    def blocks(self) -> Blocks:
        return self.part


def splits_by_task(problem: Problem, lams: Array, settings: Settings) -> bool:
    separate = isinstance(problem.loss, Gaussian) and problem.width > 1 and not problem.blocks.has_groups
    return separate and problem.convex and problem.size > MAX_JOINT


def task_by_task(
    problem: Problem, lams: Array, settings: Settings, path: Callable[[Problem, Array, Settings], Solutions]
) -> Solutions:
    loss = problem.loss
    width = problem.width
    coordinates = Coordinates(problem)
    solved = []
    kkt = np.zeros(len(lams))
    for k in range(width):
        own = loss.replaced(y=loss.y[:, k].copy(), offset=None if loss.offset is None else loss.offset[:, k])
        part = CoordinateSubset(coordinates, np.arange(k, problem.size, width)).blocks
        task = _TaskProblem(problem.design, own, (), problem.intercept, problem.norms, problem.columns, part)
        share = task.null.unit / problem.null.unit
        solved.append(path(task, lams, Settings(settings.tol / max(share, 1), settings.max_iter)))
        kkt = np.maximum(kkt, share * solved[-1].kkt)
        settings.advance((k + 1) * len(lams) // width - k * len(lams) // width)
    interleaved = np.arange(problem.size).reshape(width, -1).T.ravel()
    coefs = sp.hstack([each.coefs for each in solved], format="csc")[:, interleaved].tocsr()
    return Solutions(lams, coefs, np.column_stack([each.intercepts for each in solved]), kkt)
