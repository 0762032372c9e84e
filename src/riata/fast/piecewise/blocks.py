"""The dual of a ridge form, min u'Ku / (2 lam) + u'(y - offset), solved exactly on a block of rows at a time.

The block holds the rows on their kinks and those nearest to them. Its cost grows with the number of rows that
change sides, so it suits a small problem, or a start near the solution.
"""

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Array
from riata.fast.piecewise.box import DEPENDENT, settle
from riata.fast.piecewise.spaces import Rows, Space, State

FEWEST = 100  # rows of a block beyond those on their kinks
MOST_ROWS = 8_000  # of a block
MOST_BLOCKS = 8


def finish(space: Space, rows: Rows, lam: float, state: State, tol: float) -> State | None:
    """The solution, with each row within `tol` of its condition; or None if `state` is too far from it.

    The only free column, if there is one, is constant.
    """
    (w, free, u), n, spare = state, len(state.u), FEWEST
    box, excess = np.array([rows.below, rows.above]), space.excess(state, rows)
    order, u = -_violations(box, u, excess), _balanced(box, u) if free.size else u.copy()
    budget = 2e5 + 3 * space.matrix.size  # entries of blocks that take as long as the method of multipliers
    for _ in range(MOST_BLOCKS + 1):
        state = State(space.lift(u) / -lam, free, u)
        violations = _violations(box, u, excess := space.excess(state, rows))
        if violations.max() <= tol:
            return state
        between = (box[0] < u) & (u < box[1])
        order = -violations if order is None else order
        held = int(np.count_nonzero(between))
        spare = max(spare, int(np.count_nonzero(violations > 0)) - held)
        size = min(held + 2 * spare, n)
        budget -= (size - min(held, len(w))) ** 2
        if (
            budget < 0 or size > MOST_ROWS or held > 2 * len(w) + FEWEST
        ):  # at a solution, about rank K at most
            break
        order[between] = -np.inf
        chosen = np.argsort(order, kind="stable")[:size]
        gram = space.products(chosen)
        gram /= lam
        shift = (float(gram.trace()) / len(gram) or 1.0) * free.size
        factor, held = _factor(gram, shift, min(held, len(w) + 1))
        part, most = u[chosen], 1e6 + 30 * len(gram) ** 2 * (held + spare) ** 0.5
        free = free + settle(
            gram, shift, factor, held, box.take(chosen, axis=1), part, excess[chosen], tol / 2, most
        )
        u[chosen], order = part, None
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
