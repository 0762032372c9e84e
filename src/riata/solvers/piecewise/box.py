"""An active-set method for min u'Ku / 2 - r'u with u in a box, and perhaps its sum held fixed.

The rows that may move have a Cholesky factor R'R = K + shift 11', which is updated as they join and leave.
The shift changes no step that keeps the sum, and makes the matrix definite wherever such a step is unique.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel

DEPENDENT = 1e-9  # of the diagonal: after a smaller pivot, those of further rows would be mostly rounding
DAMPING = 1e-13  # of the diagonal: the least pivot. A dependent row gives a long step, which ends at a bound


@vector_kernel
def settle(
    gram: Array,
    shift: float,
    factor: Array,
    held: int,
    box: Array,
    u: Array,
    r: Array,
    tol: float,
    most: float,
) -> float:
    """Change u, and the residuals r with it, until no row is off by `tol` or after `most` multiplications.

    At first the `held` leading rows are in `factor`. If `shift` is 0 the sum is not held. Returns the sum's
    multiplier, which has been added to r.
    """
    n, level, work, spoilt = len(u), 0.0, 0.0, np.inf
    moving, inside, before = np.empty(n, np.intp), np.empty(n, np.bool_), np.empty(n)
    solved, step, violations = np.empty((2, n)), np.empty(n), np.empty(n)
    for i in range(n):
        moving[i], inside[i], before[i] = i, i < held, u[i]
    while True:
        for k in range(held):
            solved[0, k], solved[1, k] = r[moving[k]], 1.0
        _forward(factor, held, solved[0])
        _forward(factor, held, solved[1])
        while held > (shift > 0):
            blocked = _advance(factor, held, solved, shift > 0, moving, box, u, step)
            work += held * held
            if blocked < 0:
                break
            inside[moving[blocked]] = False
            _remove(factor, held, solved, moving, blocked)
            held -= 1
        moved = False
        for i in range(n):
            change = u[i] - before[i]
            if change != 0:
                for j in range(n):
                    r[j] -= change * gram[i, j]
                before[i], moved, work = u[i], True, work + n
        mean, worst = 0.0, 0
        for k in range(held if shift > 0 else 0):
            mean += r[moving[k]] / held
        level -= mean
        for i in range(n):
            r[i] -= mean
            violations[i] = max(r[i] * (u[i] < box[1, i]), -r[i] * (u[i] > box[0, i]))
            worst = i if violations[i] > violations[worst] else worst
        work += 20 * n + held * held
        # If the worst row is one that may move, rounding spoilt the step. It is repeated while that helps.
        stalled = inside[worst] and violations[worst] > spoilt / 2
        spoilt = violations[worst] if inside[worst] else np.inf
        if not violations[worst] > tol or stalled or work > most:
            return level

        # The worst row joins, and some that are nearly as bad. Where nothing moves, one alone cannot cycle.
        cut, batch = violations[worst] / 2, 2 + held // 4 if moved else 1
        for k in range(n):
            i = (worst + k) % n
            if batch and violations[i] > cut and not inside[i]:
                moving[held], inside[i] = i, True
                independent = _append(factor, held, gram[i], shift, moving, step)
                held, batch, work = held + 1, (batch - 1) * independent, work + held * held / 2


@vector_kernel
def _advance(
    factor: Array, held: int, solved: Array, summed: bool, moving: Array, box: Array, u: Array, step: Array
) -> int:
    """Take the Newton step, from R^-T r and R^-T 1, as far as the box allows. Returns what blocks, or -1."""
    overlap, length = 0.0, 0.0
    for k in range(held):
        overlap += solved[0, k] * solved[1, k]
        length += solved[1, k] * solved[1, k]
    share, blocked = 1.0, -1
    for k in range(held - 1, -1, -1):
        solved[0, k] -= summed * overlap / length * solved[1, k]
        rest, row, later = solved[0, k], factor[k, k + 1 : held], step[k + 1 : held]
        for j in range(len(row)):
            rest -= row[j] * later[j]
        step[k], i = rest / factor[k, k], moving[k]
        room = box[int(step[k] > 0), i] - u[i]
        if abs(room) < share * abs(step[k]):
            share, blocked = abs(room / step[k]), k
    for k in range(held):
        i = moving[k]
        u[i] = (
            box[int(step[k] > 0), i]
            if k == blocked
            else min(max(u[i] + share * step[k], box[0, i]), box[1, i])
        )
        solved[0, k] *= 1 - share
    return blocked


@vector_kernel
def _forward(factor: Array, held: int, vector: Array) -> None:
    """Solve R'x = vector, in place."""
    for k in range(held):
        vector[k] = entry = vector[k] / factor[k, k]
        row, later = factor[k, k + 1 : held], vector[k + 1 : held]
        for j in range(len(row)):
            later[j] -= entry * row[j]


@vector_kernel
def _append(factor: Array, held: int, products: Array, shift: float, moving: Array, column: Array) -> bool:
    """Give the factor a column for the row `moving[held]`, and say if that is independent of the others."""
    for k in range(held + 1):
        column[k] = products[moving[k]] + shift
    _forward(factor, held, column)
    pivot = column[held]
    for k in range(held):
        factor[k, held] = column[k]
        pivot -= column[k] * column[k]
    factor[held, held] = np.sqrt(max(pivot, DAMPING * column[held], 1e-200))
    return pivot > DEPENDENT * column[held]


@vector_kernel
def _remove(factor: Array, held: int, solved: Array, moving: Array, place: int) -> None:
    """Close the gap that a column leaves, and rotate pairs of rows until the factor is triangular again."""
    for k in range(place + 1):
        row = factor[k, place:held]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(place, held - 1):
        upper, lower = factor[k, k : held - 1], factor[k + 1, k:held]
        size = np.hypot(upper[0], lower[1])
        cosine, sine = upper[0] / size, lower[1] / size
        for j in range(len(upper)):
            above, below = upper[j], lower[j + 1]
            upper[j], lower[j] = cosine * above + sine * below, cosine * below - sine * above
        for part in (solved[0], solved[1]):
            part[k], part[k + 1] = (
                cosine * part[k] + sine * part[k + 1],
                cosine * part[k + 1] - sine * part[k],
            )
        moving[k] = moving[k + 1]
