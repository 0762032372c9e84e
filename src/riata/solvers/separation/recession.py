"""Searching the unpenalised directions for one along which the loss falls for ever.

The loss never rises along a change z in eta that meets its rules r'z >= 0, and falls if one holds strictly.
So the linear program
    maximise the sum of r'z over the rules  subject to  every r'z >= 0,  |t|_1 <= 1
has a positive value exactly under separation, complete or quasi-complete. Few rules matter, so they are
added as they are found to be broken.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.losses.base import Loss
from riata.problem import Point, Problem
from riata.solvers.separation.directions import Directions, unpenalised

SLACK = 1e-9  # the breach of a rule that is put down to rounding
MARGIN = 1e-6  # the least r'z that counts as strict
# the same for an interior-point solver
CONIC_SLACK = 1e-6
CONIC_MARGIN = 1e-3
MIN_PROJECTED = 50  # unknowns; with fewer the simplex method is as quick, and names fewer columns


def unbounded_columns(problem: Problem, point: Point, directions: Directions) -> Array | None:
    """A few columns of X whose coefficients can grow for ever, the chief first; None if there are none."""
    gain = problem.loss.recession_signs()
    if not gain.any():
        return None
    order = (
        np.arange(directions.basis.shape[0]) if _fit_separates(problem, point) else _search(directions, gain)
    )
    if order is None:
        return None
    for count in (1, 2, 4, 8):  # name no more columns than it takes
        few = _search(directions.take(order[:count]), gain) if count < len(order) else None
        if few is not None:
            return directions.basis[order[few]].indices
    return directions.basis[order].indices


def _fit_separates(problem: Problem, point: Point) -> bool:
    """Whether the fit is itself a recession direction, as under complete separation with no penalty."""
    if problem.coupled:
        return False
    coef = point.coef * (unpenalised(problem.blocks, point) & ~problem.blocks.bounded)
    eta = problem.eta(coef, point.intercept)
    offset = problem.loss.offset
    change = eta if offset is None else eta - offset
    return _breach(problem.loss, change) <= 0 and _breach(problem.loss, -change) > MARGIN


def _breach(loss: Loss, change: Array) -> float:
    """The most by which a change in eta breaks a rule."""
    return -float(np.min(loss.recession_constraints(change) @ change.ravel()))


def _search(directions: Directions, signs: Array) -> Array | None:
    """The directions that make up a recession direction, the chief first; None if there is none."""
    loss = directions.problem.loss
    width = directions.problem.width
    gain = directions.apply_transpose(signs).ravel()
    slack, margin = (CONIC_SLACK, CONIC_MARGIN) if directions.terms else (SLACK, MARGIN)
    matrix = sp.csr_array((1, len(gain)))  # the rules found so far, in terms of t
    while True:
        steps = (_conic_program if directions.terms else _linear_program)(directions, gain, matrix)
        if steps is None or gain @ steps <= 0:
            return None
        change = directions.eta(steps).reshape(signs.shape)
        rules = loss.recession_constraints(change)
        values = rules @ change.ravel()
        broken = np.flatnonzero(values < 2 * np.min(matrix @ steps) - slack)  # so none that is there already
        if not len(broken):
            break
        if matrix.shape[0] == 1:  # where there are few rules, take them all: each round starts afresh
            broken = np.arange(len(values))
        rules = rules[broken[np.argsort(values[broken])[: 100 + 2 * len(gain)]]]
        rows = np.unique(rules.indices // width)
        to_eta = sp.kron(sp.csr_array(directions.rows(rows)), sp.eye_array(width), format="csr")
        matrix = sp.vstack([matrix, rules[:, (rows[:, None] * width + np.arange(width)).ravel()] @ to_eta])
    if values.min() < -10 * slack or _breach(loss, -change) <= margin:
        return None
    sizes = abs(steps.reshape(-1, width)[:-1]).max(axis=1)
    return np.argsort(-sizes)[: np.count_nonzero(sizes > margin * sizes.max())]


def _linear_program(directions: Directions, gain: Array, matrix: Sparse) -> Array | None:
    """Maximise gain't subject to matrix t >= 0 and |t|_1 <= 1, with t split as up - down."""
    from scipy.optimize import linprog

    count = len(gain)
    if count >= MIN_PROJECTED and matrix.nnz and (steps := _projection(directions, gain, matrix)) is not None:
        return steps
    result = linprog(
        np.append(-gain, gain) / (abs(gain).max() or 1.0),
        sp.vstack([sp.hstack([-matrix, matrix]), np.ones((1, 2 * count))]),
        np.append(np.zeros(matrix.shape[0]), 1.0),
        bounds=np.column_stack([np.zeros(2 * count), np.append(directions.rises, directions.falls)]),
        options={"primal_feasibility_tolerance": SLACK, "dual_feasibility_tolerance": SLACK},
    )
    return result.x[:count] - result.x[count:] if result.success else None


def _projection(directions: Directions, gain: Array, matrix: Sparse) -> Array | None:
    """An answer that serves as well, from the projection of `gain` on the cone; None if it is in doubt.

    That is r = gain + A'y for the y >= 0 that makes it shortest, where A holds the rules and the signs. Any t
    of the program has gain't <= r't <= max |r|. Otherwise r itself meets the rules.
    """
    from scipy.optimize import nnls

    identity = np.eye(len(gain))
    signs = (identity[~directions.falls.ravel()], -identity[~directions.rises.ravel()])
    rules = np.vstack([matrix.toarray(), *signs])
    try:
        multipliers = nnls(rules.T, -gain)[0]
    except RuntimeError:  # out of iterations
        return None
    steps = gain + multipliers @ rules
    if abs(steps).max() <= MARGIN:
        return np.zeros(len(gain))
    steps /= abs(steps).sum()
    values = rules @ steps
    return steps if values.min() >= -SLACK and values.max() > 10 * MARGIN else None


def _conic_program(directions: Directions, gain: Array, matrix: Sparse) -> Array | None:
    """The same, along directions in which no term grows and no constraint is ever broken.

    Those are what the terms' conic form allows once its constants are dropped.
    """
    import cvxpy as cp

    from riata._numerics.cones.cvxpy_internals import solve_without_constants

    steps = cp.Variable(len(gain))
    radius = cp.Parameter(nonneg=True)
    width = directions.problem.width
    # A cone has no scale, so keep the coefficients well above the solver's tolerance.
    coef = (
        sp.kron(directions.basis.T / directions.basis.data.min(), sp.eye_array(width), format="csr")
        @ steps[:-width]
    )
    rules: list[Any] = [matrix @ steps >= 0, cp.norm1(steps) <= radius]
    rules += [cp.multiply(1.0 - directions.rises.ravel(), steps) <= 0]
    rules += [cp.multiply(1.0 - directions.falls.ravel(), steps) >= 0]
    for term in directions.terms:
        size, needs = term.expr(coef)
        rules += needs if term.is_constraint else [*needs, size <= 0]
    program = cp.Problem(cp.Maximize(gain / (abs(gain).max() or 1.0) @ steps), rules)
    return solve_without_constants(program, radius, steps)
