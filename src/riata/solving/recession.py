"""Searching the unpenalised directions for one along which the loss falls for ever.

With z the change in eta and the loss's `Recession`, the linear program is
    maximise sum(rising z)  subject to  rising z >= 0,  level z = 0,  |t|_1 <= 1,
whose value is positive exactly if there is such a direction, under complete or quasi-complete separation.
Few of its rows matter, so they are added as they are found to be violated.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse
from riata.losses.base import Recession
from riata.problem import Point, Problem
from riata.solving.directions import Directions, unpenalised

SLACK = 1e-9  # the violation of a row that is put down to rounding
MARGIN = 1e-6  # the least rise of a row that counts as separation
CONIC_SLACK, CONIC_MARGIN = 1e-6, 1e-3  # the same for an interior-point solver


def runaway_columns(problem: Problem, point: Point, directions: Directions) -> Array | None:
    """A few columns of X whose coefficients can grow for ever, the chief first; None if there are none."""
    if (cone := problem.loss.recession()) is None:
        return None
    order: Array | None = np.arange(directions.basis.shape[0])
    if not _fit_separates(problem, point, cone):
        order = _search(directions, cone)
    if order is None:
        return None
    for count in (1, 2, 4, 8):  # name no more columns than it takes
        if count < len(order) and (few := _search(directions.take(order[:count]), cone)) is not None:
            return directions.basis[order[few]].indices
    return directions.basis[order].indices


def _fit_separates(problem: Problem, point: Point, cone: Recession) -> bool:
    """Whether the fit is itself a runaway direction, as under complete separation with no penalty."""
    if problem.coupled or cone.level.shape[0]:
        return False
    coef = point.coef * (unpenalised(problem.blocks, point) & ~problem.blocks.bounded)
    eta, offset = problem.eta(coef, point.intercept), problem.loss.offset
    return bool((cone.rising @ (eta if offset is None else eta - offset).ravel() > MARGIN).all())


def _search(directions: Directions, cone: Recession) -> Array | None:
    """The directions that take part in a runaway, the chief first; None if there is no runaway."""
    n, width, count = len(directions.problem.loss), directions.problem.width, directions.rises.size
    rows = sp.vstack([cone.rising, cone.level, -cone.level], format="csr")
    of_eta, of_others = rows[:, : n * width], rows[:, n * width :]
    total = cone.rising.sum(axis=0)
    gain = np.append(directions.pull_back(total[: n * width].reshape(n, width)), total[n * width :])
    slack, margin = (CONIC_SLACK, CONIC_MARGIN) if directions.terms else (SLACK, MARGIN)
    batch = 200 + 4 * count
    # Auxiliary variables chain the rows together, so that all are needed.
    chosen = np.arange(0, rows.shape[0], 1 if of_others.shape[1] else rows.shape[0] // batch + 1)
    while True:
        touched = np.unique(of_eta[chosen].indices // width)
        entries = (touched[:, None] * width + np.arange(width)).ravel()
        to_eta = sp.kron(sp.csr_array(directions.rows(touched)), sp.eye_array(width), format="csr")
        matrix = sp.hstack([of_eta[chosen][:, entries] @ to_eta, of_others[chosen]], format="csr")
        best = (_conic_program if directions.terms else _linear_program)(directions, gain, matrix)
        if best is None or gain @ best <= margin:
            return None
        values = rows @ np.append(directions.eta(best[:count]), best[count:])
        violated = np.setdiff1d(np.flatnonzero(values < -slack), chosen)
        if not len(violated):
            break
        chosen = np.append(chosen, violated[np.argsort(values[violated])[:batch]])
    if values.max() <= margin:
        return None
    sizes = abs(best[:count].reshape(-1, width)[:-1]).max(axis=1)
    return np.argsort(-sizes)[: np.count_nonzero(sizes > margin * sizes.max())]


def _linear_program(directions: Directions, gain: Array, matrix: Sparse) -> Array | None:
    """Maximise gain'x subject to matrix x >= 0, where x begins with t. Here t is split as up - down."""
    from scipy.optimize import linprog

    count, others = directions.rises.size, len(gain) - directions.rises.size
    split = sp.hstack([sp.eye_array(len(gain)), -sp.eye_array(len(gain), count)], format="csr")
    length = np.concatenate([np.ones(count), np.zeros(others), np.ones(count)])
    lower = np.where(length > 0, 0.0, -np.inf)
    upper = np.concatenate([directions.rises.ravel(), np.full(others, np.inf), directions.falls.ravel()])
    result = linprog(
        -gain @ split,
        sp.vstack([-matrix @ split, length[None]]),
        np.append(np.zeros(matrix.shape[0]), 1.0),
        bounds=np.column_stack([lower, upper]),
        options={"primal_feasibility_tolerance": SLACK},
    )
    return split @ result.x if result.success else None


def _conic_program(directions: Directions, gain: Array, matrix: Sparse) -> Array | None:
    """The same, along directions in which no term grows and no constraint is ever broken.

    Those are what the terms' conic form allows once its constants are dropped.
    """
    import cvxpy as cp

    x, radius = cp.Variable(len(gain)), cp.Parameter(nonneg=True)
    steps, width = x[: directions.rises.size], directions.problem.width
    coef = sp.kron(directions.basis.T, sp.eye_array(width), format="csr") @ steps[:-width]
    rules: list[Any] = [matrix @ x >= 0, cp.norm1(steps) <= radius]
    rules += [cp.multiply(1.0 - directions.rises.ravel(), steps) <= 0]
    rules += [cp.multiply(1.0 - directions.falls.ravel(), steps) >= 0]
    for term in directions.terms:
        size, needs = term.expr(coef)
        rules += needs if term.is_constraint else [*needs, size <= 0]
    program = cp.Problem(cp.Maximize(gain / (abs(gain).max() or 1.0) @ x), rules)
    radius.value = 0.0
    constants = program.get_problem_data("CLARABEL")[0]["b"].copy()
    radius.value = 1.0
    data, chain, inverse = program.get_problem_data("CLARABEL", solver_opts={})
    data["b"] = data["b"] - constants
    with warnings.catch_warnings(action="ignore"):  # a cone with no interior is solved "inaccurately"
        try:
            program.unpack_results(chain.solve_via_data(program, data), chain, inverse)
        except cp.SolverError:
            return None
    return x.value
