"""A primal active-set method for a quadratic over a box, with perhaps the sum held fixed.

    minimise  u'Ku / 2 - b'u    subject to    lower <= u <= upper,    and perhaps 1'u as it is

With r = b - Ku + multiplier, u is optimal when no r_i points into the box. Newton steps on the *free*
variables stop at the first bound, whose variable leaves; then the worst violators enter. The free variables
have an updated Cholesky factor R'R = K + shift 11'. The shift changes no step that keeps the sum, and makes
the matrix definite wherever such a step is unique.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cholesky import append_column, back_solve, delete, forward_solve, move_to_end
from riata._numerics.jit import vector_kernel

DEPENDENT = 1e-9  # of the diagonal: after a smaller pivot, those of further rows would be mostly rounding
MIN_PIVOT = 1e-13  # of the diagonal. A dependent row then gives a long step, which ends at a bound


class BoxQuadratic(NamedTuple):
    gram: Array  # K
    shift: float  # positive if the sum is held, else 0
    lower: Array
    upper: Array


@vector_kernel
def solve_box(
    problem: BoxQuadratic, factor: Array, n_free: int, u: Array, r: Array, tol: float, max_work: float
) -> float:
    """Change u, and r with it, until no violation exceeds `tol` or after `max_work` multiplications.

    At first the `n_free` leading variables are in `factor`. Returns the sum's multiplier, which has been
    added to r.
    """
    gram, shift, lower, upper = problem
    n = len(u)
    free = np.empty(n, np.intp)  # in the order of the factor
    is_free = np.empty(n, np.bool_)
    u_in_r = np.empty(n)  # the u that r was last updated for
    for i in range(n):
        free[i] = i
        is_free[i] = i < n_free
        u_in_r[i] = u[i]
    solved = np.empty((2, n))  # R^-T r and R^-T 1
    workspace, violations = np.empty(n), np.empty(n)
    min_free = 2 if shift > 0 else 1  # fewer cannot move
    multiplier = work = 0.0
    last_error = np.inf
    while True:
        for k in range(n_free):
            solved[0, k] = r[free[k]]
            solved[1, k] = 1.0
        forward_solve(factor, n_free, n_free, solved[0])
        forward_solve(factor, n_free, n_free, solved[1])
        while n_free >= min_free:
            blocking = _newton_step(problem, factor, free[:n_free], solved, u, workspace)
            work += n_free * n_free
            if blocking < 0:
                break
            is_free[free[blocking]] = False
            delete(factor, n_free, n_free, blocking, solved, workspace)
            move_to_end(free[blocking:n_free])
            n_free -= 1

        moved = False
        for i in range(n):
            change = u[i] - u_in_r[i]
            if change != 0:
                for j in range(n):
                    r[j] -= change * gram[i, j]
                u_in_r[i] = u[i]
                moved = True
                work += n
        mean = 0.0
        if shift > 0:
            for k in range(n_free):
                mean += r[free[k]] / n_free
        multiplier -= mean
        worst = 0
        for i in range(n):
            r[i] -= mean
            violations[i] = max(r[i] * (u[i] < upper[i]), -r[i] * (u[i] > lower[i]))
            worst = i if violations[i] > violations[worst] else worst
        work += 20 * n + n_free * n_free

        # If the worst variable is free, rounding spoilt the step. It is repeated while that halves the error.
        stalled = is_free[worst] and violations[worst] > last_error / 2
        last_error = violations[worst] if is_free[worst] else np.inf
        if not violations[worst] > tol or stalled or work > max_work:
            return multiplier

        # The worst enters, and some that are at least half as bad. If nothing moved, one alone cannot cycle.
        max_free = n_free + (2 + n_free // 4 if moved else 1)
        for offset in range(n):
            i = (worst + offset) % n
            if is_free[i] or not violations[i] > violations[worst] / 2:
                continue
            free[n_free] = i
            is_free[i] = True
            for k in range(n_free + 1):
                workspace[k] = gram[i, free[k]] + shift
            diagonal = workspace[n_free]
            pivot = append_column(factor, n_free, workspace, max(MIN_PIVOT * diagonal, 1e-200))
            work += n_free * n_free / 2
            n_free += 1
            if n_free == max_free or not pivot > DEPENDENT * diagonal:
                break


@vector_kernel
def _newton_step(
    problem: BoxQuadratic, factor: Array, free: Array, solved: Array, u: Array, step: Array
) -> int:
    """Take the Newton step as far as the box allows. Returns the place in `free` that blocks it, or -1."""
    count = len(free)
    z, ones = solved[0], solved[1]
    if problem.shift > 0:  # the step R^-1 z keeps the sum if z is orthogonal to R^-T 1
        overlap = squared_norm = 0.0
        for k in range(count):
            overlap += z[k] * ones[k]
            squared_norm += ones[k] * ones[k]
        for k in range(count):
            z[k] -= overlap / squared_norm * ones[k]
    back_solve(factor, count, z, step)
    length = 1.0
    blocking = -1
    for k in range(count - 1, -1, -1):
        i = free[k]
        distance = (problem.upper[i] if step[k] > 0 else problem.lower[i]) - u[i]
        if abs(distance) < length * abs(step[k]):
            length = abs(distance / step[k])
            blocking = k
    for k in range(count):
        i = free[k]
        if k == blocking:
            u[i] = problem.upper[i] if step[k] > 0 else problem.lower[i]
        else:
            u[i] = min(max(u[i] + length * step[k], problem.lower[i]), problem.upper[i])
        z[k] *= 1 - length
    return blocking
