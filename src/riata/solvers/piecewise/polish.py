"""The dual of a ridge form, min u'Ku / (2 lam) + u'(y - offset), solved exactly on a block of rows at a time.

The block holds the rows on their kinks and those nearest to them. Its cost grows with the number of rows that
change sides, so it suits a small problem, or a start near the solution.
"""

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata.solvers.piecewise.box import DEPENDENT, settle
from riata.solvers.piecewise.operators import Rows, Space, State

MIN_ENTERING = 100  # rows of a block beyond those on their kinks
MAX_ROWS = 8_000  # of a block
MAX_BLOCKS = 8
MAX_WORK = 4e9  # multiplications on one block, after which Ctrl-C is seen


def finish(space: Space, rows: Rows, lam: float, state: State, tol: float) -> State | None:
    """The solution, with each row within `tol` of its condition; or None if `state` is too far from it.

    The only free column, if there is one, is constant.
    """
    free, n, spare, box = state.free, len(state.u), MIN_ENTERING, np.array([rows.below, rows.above])
    u = _balanced(box, state.u) if free.size else state.u.copy()
    # At a new lam the old fit tells better than the rescaled one which rows are near their kinks.
    nearness = _violations(box, state.u, space.excess(state, rows))
    budget = 2e5 + 3 * space.matrix.size  # entries of blocks that take as long as the method of multipliers
    most_held = len(state.w) + 1  # the rank of K bounds the rows that a solution needs on their kinks
    for attempt in range(MAX_BLOCKS + 1):
        state = State(space.lift(u) / -lam, free, u)
        violations = _violations(box, u, excess := space.excess(state, rows))
        if violations.max() <= tol:
            return state
        between = (box[0] < u) & (u < box[1])
        held = int(np.count_nonzero(between))
        spare = max(spare, int(np.count_nonzero(violations > 0)) - held)
        size = min(held + 2 * spare, n)
        budget -= (size - min(held, most_held)) ** 2
        if attempt == MAX_BLOCKS or budget < 0 or size > MAX_ROWS or held > 2 * most_held + MIN_ENTERING:
            break
        order = np.where(between, -np.inf, -(violations if attempt else nearness))
        chosen = np.argsort(order, kind="stable")[:size]
        gram = space.products(chosen)
        gram /= lam
        shift = (float(gram.trace()) / size or 1.0) * free.size
        part, limits = u[chosen], box.take(chosen, axis=1)
        factor, held = _factor(gram, shift, min(held, most_held))
        most = min(1e6 + 30 * size**2.5, MAX_WORK)
        free = free + settle(gram, shift, factor, held, limits, part, excess[chosen], tol / 2, most)
        u[chosen] = part
    return None


def _violations(box: Array, u: Array, excess: Array) -> Array:
    """How far each row is on the wrong side of its kink, for its u. On the right side this is negative."""
    return np.where(u <= box[0], excess, np.where(u >= box[1], -excess, abs(excess)))


def _balanced(box: Array, u: Array) -> Array:
    """A copy of u that sums to 0, changed on the rows between their slopes if those have the room."""
    total = u.sum()
    room = u - box[int(total < 0)]
    between = room * ((box[0] < u) & (u < box[1]))
    if abs(between.sum()) > abs(total):
        return u - total * between / between.sum()
    if abs(total) <= 1e-14 * abs(u).sum():
        return u.copy()
    taken = np.clip(abs(total) - (np.cumsum(abs(room)) - abs(room)), 0.0, abs(room))
    return np.clip(u - np.sign(total) * taken, *box)


def _factor(gram: Array, shift: float, held: int) -> tuple[Array, int]:
    """The Cholesky factor of as many of the `held` leading rows as have one, with room to grow."""
    factor, matrix = np.empty_like(gram), gram[:held, :held] + shift
    if held:
        least = DEPENDENT * matrix.diagonal()
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            return _factor(gram, shift, failed - 1)
        factor[:held, :held] = lower.T
        held = int(np.argmax(np.append(lower.diagonal() ** 2 < least, True)))
    return factor, held
