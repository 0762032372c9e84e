"""Finding out that a loss has no finite minimiser.

The gradient vanishes along a recession direction too, so a solver can reach any tolerance there. But the
curvature vanishes with it, and the Newton step stays long. A short step and a curvature that has not
collapsed clear a fit at once. In the rare case of doubt, a linear program decides.
"""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.losses.curvature import Curvature, Diagonal
from riata.problem import Point, Problem
from riata.problem.gram import bordered_gram
from riata.problem.solutions import Solutions
from riata.solvers.separation.directions import Directions, unpenalised_directions
from riata.solvers.separation.recession import unbounded_columns

SHORT_STEP = 0.01  # in eta; under separation the Newton step of the logistic loss is at least 1
MIN_CURVATURE = 1e-8  # a curvature, relative to the null model's, beyond which the step is lost to rounding
MIN_CURVATURE_WITHOUT_STEP = 1e-3  # the same, where only the curvature can clear a fit
MAX_NAMED = 8


def finite_solutions(problem: Problem, solutions: Solutions, may_stop: bool) -> Solutions:
    """The solutions at decreasing lams, unless the last is unbounded.

    With SCAD and MCP that happens only below some lam, where they are flat; a default path ends before that.
    """
    last = len(solutions) - 1  # unpenalised directions are most numerous at the least lam
    cause = _why_unbounded(problem, solutions.point(last))
    if cause is None:
        return solutions
    if may_stop:
        count = bisect_left(
            range(last), True, key=lambda i: bool(_why_unbounded(problem, solutions.point(i)))
        )
        if count:
            stopped = f"no finite fit exists below this lam: {problem.loss.unbounded_cause}"
            return replace(solutions.take(np.arange(count)), stopped=stopped)
    raise UnboundedError(cause)


def check_finite(problem: Problem, point: Point) -> None:
    """Raise UnboundedError if the coefficients unpenalised at this point have no finite best."""
    if cause := _why_unbounded(problem, point):
        raise UnboundedError(cause)


def _why_unbounded(problem: Problem, point: Point) -> str | None:
    if problem.loss.unbounded_cause is None:
        return None
    directions = unpenalised_directions(problem, point)
    if directions is None:
        return None
    with np.errstate(all="ignore"):
        if problem.loss.smooth and _plainly_finite(problem, point, directions):
            return None
        columns = unbounded_columns(problem, point, directions)
        if columns is None and not problem.loss.convex:  # it may level off from this point, and no other
            local = replace(problem, loss=problem.loss.at(problem.eta(point.coef, point.intercept)))
            if not np.array_equal(local.loss.recession_signs(), problem.loss.recession_signs()):
                columns = unbounded_columns(local, point, replace(directions, problem=local))
    if columns is None:
        return None
    names = ", ".join(problem.columns.describe(int(j)) for j in columns[:MAX_NAMED])
    if len(columns) > MAX_NAMED:
        names += f" and {len(columns) - MAX_NAMED} more"
    if point.lam == 0:
        remedy = "Use lam > 0, with a penalty on every such column"
    elif (problem.blocks.folded.rate.reshape(-1, problem.width)[columns] > 0).any():
        remedy = "SCAD and MCP are flat for large coefficients: raise lam or gamma, or add Ridge()"
    else:
        remedy = "The penalty leaves that direction unpenalized: penalise it, bound it, or drop a column"
    return (
        f"no finite solution exists at lam={point.lam:.6g}: {problem.loss.unbounded_cause}, so the "
        f"coefficients are unbounded in {'columns' if len(columns) > 1 else 'column'} {names}. {remedy}"
    )


def _plainly_finite(problem: Problem, point: Point, directions: Directions) -> bool:
    loss = problem.loss
    null = problem.null
    if directions.basis.shape[0] > max(len(loss), 200):  # such wide data is all but sure to be separable
        return False
    eta = problem.eta(point.coef, point.intercept)
    hessian = _hessian(problem, directions, loss.curvature(eta))
    gradient = directions.apply_transpose(loss.gradient(eta)).ravel()
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
        return False
    # A coefficient that the loss presses firmly against its bound is not about to leave it.
    held = directions.at_bound.ravel() & (abs(gradient) > 1e-4 * null.unit)
    moves = (directions.rises | directions.falls).ravel() & ~held
    moving = np.flatnonzero(moves)
    if loss.symmetric:  # moving all classes alike changes nothing, so give that direction a curvature
        alike = np.full((problem.width, problem.width), null.curvature / problem.width)
        hessian += np.kron(np.diag(moves.reshape(-1, problem.width).all(axis=1)), alike)
    hessian = hessian[np.ix_(moving, moving)] / null.curvature
    least = MIN_CURVATURE_WITHOUT_STEP if directions.terms else MIN_CURVATURE
    if lapack.dpotrf(hessian - least * np.eye(len(moving)))[1] == 0:  # no curvature is weak
        newton = np.linalg.solve(hessian, gradient[moving])
    else:  # that is harmless only if it is so at eta = 0 too, as for dependent columns
        curvatures, axes = np.linalg.eigh(hessian)
        weak = curvatures < least
        level = loss.curvature(np.zeros(eta.shape))
        at_zero = _hessian(problem, directions, level)[np.ix_(moving, moving)]
        usual = np.sum(axes[:, weak] * (at_zero @ axes[:, weak]), axis=0) / level.diagonal.sum(axis=0).mean()
        if (usual > 100 * abs(curvatures[weak]) + 1e-12).any():
            return False
        newton = axes[:, ~weak] @ (gradient[moving] @ axes[:, ~weak] / curvatures[~weak])
    step = np.zeros(len(gradient))
    step[moving] = newton / null.curvature
    return bool(directions.terms or abs(directions.eta(step)).max() < SHORT_STEP)


def _hessian(problem: Problem, directions: Directions, curvature: Curvature) -> Array:
    if directions.fits_in_memory or not isinstance(curvature, Diagonal):
        return curvature.gram(directions.columns)
    scale = np.append(directions.basis.data, 1.0)  # each direction is one column here
    return bordered_gram(problem.design, curvature.diagonal, directions.basis.indices) * np.outer(
        scale, scale
    )
