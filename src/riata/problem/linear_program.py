"""The search for a subgradient of a piecewise-linear loss, as a linear program on a growing set of columns.

The variables are subgradients u, each in a box. Column j of X asks low_j <= x_j'u <= high_j, and the
intercept asks sum u = 0. The program finds the least t for which all of them can be met to within t times the
column's norm. A column joins only once it is violated. That leaves the last basis dual feasible, so the dual
simplex method of HiGHS resumes from it.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.problem import Problem

PIVOTS = 500  # at a time, between which Ctrl-C is seen
MAX_PIVOTS = 2_000_000
TOLERANCE = 1e-9
BATCH = 4_000_000  # entries of X made dense at a time
OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_dual_edge_weight_strategy": 1,  # Devex: steepest edge starts afresh with each new row
    "simplex_scale_strategy": 0,
    "simplex_iteration_limit": PIVOTS,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
}


def least_violating(
    problem: Problem, lower: Array, upper: Array, low: Array, high: Array, unit: float
) -> Array:
    """That u, between `lower` and `upper`. HiGHS's tolerances are absolute, so it sees u / `unit`."""
    design = problem.design
    norms = problem.norms
    rows = np.flatnonzero(lower < upper)
    u = np.where(lower < upper, 0.0, lower)
    highs = _program(lower[rows] / unit, upper[rows] / unit)
    settled = design.rmatmul(u)
    if problem.intercept:
        _add_limits(highs, np.outer([1.0, -1.0], np.ones(len(rows))), np.array([-1, 1]) * u.sum() / unit)
    joined = np.zeros((2, len(norms)), bool)  # the upper and the lower limit of each column
    while True:
        values, optimal = _run(highs)
        if len(values):
            u[rows] = np.clip(values[:-1] * unit, lower[rows], upper[rows])
        if not optimal:
            return u
        products = design.rmatmul(u)
        excess = np.where(
            joined, 0.0, np.array([products - high, low - products]) / norms - values[-1] * unit
        ).ravel()
        violated = np.flatnonzero(excess > TOLERANCE * max(unit, 1e-3 * abs(u).sum()))
        if not len(violated):
            return u
        count = min(max(25, int(joined.sum()) // 2), max(1, BATCH // len(u)))
        sides, columns = np.divmod(violated[np.argsort(-excess[violated], kind="stable")[:count]], len(norms))
        joined[sides, columns] = True
        signs = (1 - 2 * sides) / norms[columns]
        limits = np.where(sides, low[columns], high[columns]) - settled[columns]
        _add_limits(highs, signs[:, None] * design.columns(columns)[rows].T, signs * limits / unit)


def _program(lower: Array, upper: Array) -> Any:
    """Minimise t >= 0, the last variable; the others lie in this box."""
    import highspy

    highs = highspy.Highs()
    for name, value in OPTIONS.items():
        highs.setOptionValue(name, value)
    highs.addVars(len(lower) + 1, np.append(lower, 0.0), np.append(upper, np.inf))
    highs.changeColCost(len(lower), 1.0)
    return highs


def _add_limits(highs: Any, entries: Array, limits: Array) -> None:
    """Ask entries @ u - t <= limits."""
    rows = sp.csr_array(np.column_stack([entries, np.full(len(limits), -1.0)]))
    unbounded = np.full(len(limits), -np.inf)
    highs.addRows(len(limits), unbounded, limits, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)


def _run(highs: Any) -> tuple[Array, bool]:
    """The variables, and whether they are optimal."""
    from highspy import HighsModelStatus

    for _ in range(MAX_PIVOTS // PIVOTS):
        highs.run()
        status = highs.getModelStatus()
        if status != HighsModelStatus.kIterationLimit:
            break
    return np.array(highs.getSolution().col_value), status == HighsModelStatus.kOptimal
