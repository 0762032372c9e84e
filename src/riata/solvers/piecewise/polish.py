"""The dual problem of `operators`, solved exactly on a block of rows at a time.

The block holds the rows on their kinks and those nearest to them. Its cost grows with the number of rows that
change sides, so it suits a small problem, or a start near the solution.
"""

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata.solvers.piecewise.box import DEPENDENT, BoxQuadratic, solve_box
from riata.solvers.piecewise.operators import PrimalDualIterate, RidgeOperator, RowLosses

MIN_ENTERING = 100  # rows of a block beyond those on their kinks
MAX_ROWS = 8_000  # of a block, whose matrix and factor then take 1 GB
MAX_BLOCKS = 8  # a start that needs more was not near
MAX_WORK = 4e9  # multiplications on one block, after which Ctrl-C is seen


def polish_dual(
    operator: RidgeOperator, losses: RowLosses, lam: float, start: PrimalDualIterate, tol: float
) -> PrimalDualIterate | None:
    """The solution, with each row within `tol` of its condition; or None if `start` is too far from it.

    The only free column, if there is one, is constant.
    """
    free = start.free
    u = _with_zero_sum(losses, start.u) if free.size else start.u.copy()
    # At a new lam the old fit tells better than the rescaled one which rows are near their kinks.
    first_violations = _violations(losses, start.u, operator.residuals(start, losses))
    budget = (
        2e5 + 3 * operator.matrix.size
    )  # entries of blocks that take as long as the method of multipliers
    max_rank = len(start.w) + 1  # which bounds the rows that a solution needs on their kinks
    entering = MIN_ENTERING
    for block in range(MAX_BLOCKS + 1):
        iterate = operator.from_dual(u, free, lam)
        residuals = operator.residuals(iterate, losses)
        violations = _violations(losses, u, residuals)
        if violations.max() <= tol:
            return iterate

        interior = (losses.below < u) & (u < losses.above)
        n_interior = int(np.count_nonzero(interior))
        rank = min(n_interior, max_rank)
        entering = max(entering, int(np.count_nonzero(violations > 0)) - n_interior)
        size = min(n_interior + 2 * entering, len(u))
        budget -= (size - rank) ** 2
        if block == MAX_BLOCKS or budget < 0 or size > MAX_ROWS or n_interior > 2 * max_rank + MIN_ENTERING:
            break

        priority = np.where(interior, np.inf, violations if block else first_violations)
        rows = np.argsort(-priority, kind="stable")[:size]
        gram = operator.gram(rows)
        gram /= lam
        shift = float(np.median(gram.diagonal()) or gram.trace() / size or 1.0) if free.size else 0.0
        quadratic = BoxQuadratic(gram, shift, losses.below[rows], losses.above[rows])
        factor, n_free = _leading_factor(gram, shift, rank)
        max_work = min(1e6 + 30 * size**2.5, MAX_WORK)
        block_u = u[rows]
        free = free + solve_box(quadratic, factor, n_free, block_u, residuals[rows], tol / 2, max_work)
        u[rows] = block_u
    return None


def _violations(losses: RowLosses, u: Array, residuals: Array) -> Array:
    """How far each row is on the wrong side of its kink, for its u. On the right side this is negative."""
    return np.where(u <= losses.below, residuals, np.where(u >= losses.above, -residuals, abs(residuals)))


def _with_zero_sum(losses: RowLosses, u: Array) -> Array:
    """A copy of u that sums to 0, changed only on the rows between their slopes if that is enough."""
    total = u.sum()
    slack = u - (losses.above if total < 0 else losses.below)
    interior_slack = slack * ((losses.below < u) & (u < losses.above))
    if abs(interior_slack.sum()) > abs(total):
        return u - total * interior_slack / interior_slack.sum()
    if abs(total) <= 1e-14 * abs(u).sum():
        return u.copy()
    slack = abs(slack)
    taken = np.clip(abs(total) - (np.cumsum(slack) - slack), 0.0, slack)  # from the first rows
    return np.clip(u - np.sign(total) * taken, losses.below, losses.above)


def _leading_factor(gram: Array, shift: float, count: int) -> tuple[Array, int]:
    """The Cholesky factor of as many of `count` leading rows as have one, in an array that it can grow in."""
    factor = np.empty_like(gram)
    if count == 0:
        return factor, 0
    matrix = gram[:count, :count] + shift
    min_pivots = DEPENDENT * matrix.diagonal()
    lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        return _leading_factor(gram, shift, failed - 1)
    factor[:count, :count] = lower.T
    dependent = np.flatnonzero(lower.diagonal() ** 2 < min_pivots)
    return factor, int(dependent.min(initial=count))
