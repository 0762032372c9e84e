"""Eliminating the coordinates that stay off their kinks and bounds at every lam of a run.

On this core the objective is quadratic, so all the lams share its solves, as matrix products. Each lam's
active set is then sought among the others, the fringe, whose Hessian is the small Schur complement.
"""

from functools import partial
from typing import Any

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.cholesky import (
    PANEL,
    drop,
    empty_factor,
    form_rows,
    move_back,
    solve_back,
    solve_forward,
)
from riata._numerics.jit import inlined, vector_kernel
from riata._numerics.penalty_table import L1, LOWER, NORM, RIDGE, UPPER
from riata._numerics.threads import side_by_side
from riata.solvers.smooth.factor import Factor
from riata.solvers.smooth.hessian import Hessian

MARGIN = 0.25  # of its range over the run: how far a coordinate of the core should be from an end
MIN_SHARED = 4e6  # lams times squared coordinates that repay a second thread
SLIP = 5.0  # tolerances: a violation that is left for the next Newton step


class Core:
    """At first it holds the coordinates with a positive `firm`, and the ridge term of that lam."""

    def __init__(self, hessian: Hessian, damping: float, firm: Array, lam: float) -> None:
        self.h, self.damping, self.table = hessian.buffer, damping, hessian.work.selection.table
        self.order, self.count, m = np.argsort(-firm), int(np.count_nonzero(firm > 0)), len(firm)
        ridge = self.table[RIDGE] + lam * self.table[RIDGE + 1]
        self.shift = (ridge + damping * self.h.diagonal()[:m])[self.order]
        self.factor = empty_factor(self.count, m, self.h.dtype)
        self.schur = _factorise(self.h, self.order, self.shift, damping, self.factor)
        below = self.factor[:, self.count : m]
        self.schur -= below.T @ below
        self._new_fringe()

    def solve(self, how: tuple[Any, ...], coefs: Array, slopes: Array) -> bool:
        """As `solve_each`, whose arguments from `lams` to `backwards` are `how`.

        A coordinate that would leave its interval stops at the end. False if that spoils the solution.
        """
        self._release(coefs)
        core, (lams, tol, *rest) = (self.factor, self.order, self.count, self.table), how

        def some(rows: slice, fringe: Factor) -> float:
            solved, inner = _reduce(*core, lams[rows], coefs[rows], slopes[rows])
            if len(self.schur):
                penalty = (self.fringe_table, np.inf, 0.0, lams[rows], tol[rows])
                fringe.solve(self.schur, self.damping, *penalty, *rest, inner[0], inner[1])
            return _restore(*core, self.h, solved, inner[0], tol[rows], coefs[rows])

        if len(lams) < 2 or len(lams) * len(self.order) ** 2 < MIN_SHARED:
            return some(slice(None), self.fringes[0]) <= SLIP
        halves = (slice(len(lams) // 2), slice(len(lams) // 2, None))
        tasks = [partial(some, rows, fringe) for rows, fringe in zip(halves, self.fringes, strict=True)]
        return max(side_by_side(tasks)) <= SLIP

    def _release(self, coefs: Array) -> None:
        """Move the coordinates that are not inside one interval at every lam to the front of the fringe."""
        before = self.count
        self.count = _drop_loose(self.factor, self.order, self.shift, before, self.table, coefs)
        if gone := before - self.count:
            rows = np.triu(self.factor[self.count : before, self.count : len(self.order)])
            kept, self.schur = self.schur, rows.T @ rows
            self.schur[gone:, gone:] += kept
            np.einsum("ii->i", self.schur)[:gone] -= self.shift[self.count : before]
            self._new_fringe()

    def _new_fringe(self) -> None:
        self.fringe_table = frozen(self.table.take(self.order[self.count :], axis=1))
        self.fringes = [Factor(np.arange(len(self.schur))) for _ in range(2)]  # for each half of the lams


@inlined
def _interval(table: Array, j: int, coef: float) -> tuple[float, float]:
    low, high, kinked = table[LOWER, j], table[UPPER, j], table[L1, j] + table[L1 + 1, j] > 0
    return max(low, 0.0) if kinked and coef >= 0 else low, min(high, 0.0) if kinked and coef <= 0 else high


@vector_kernel
def firmness(table: Array, points: Array) -> Array:
    """How far each coordinate stays from the ends of its interval over the points; negative if not safely."""
    least, most, firm = points[0].copy(), points[0].copy(), np.zeros(points.shape[1])
    for i in range(len(points)):
        for j in range(len(firm)):
            least[j], most[j] = min(least[j], points[i, j]), max(most[j], points[i, j])
    for j in range(len(firm)):
        low, high = _interval(table, j, points[0, j])
        space = min(least[j] - low, high - most[j])
        safe = space > MARGIN * (most[j] - least[j])
        firm[j] = space * table[NORM, j] if safe else -1 / (abs(points[0, j]) * table[NORM, j])
    return firm


@vector_kernel
def _factorise(h: Array, order: Array, shift: Array, damping: float, factor: Array) -> Array:
    """Fill in the factor, and return the fringe's part of h."""
    m, count, scratch = len(order), len(factor), np.empty((PANEL, factor.shape[1]), factor.dtype)
    form_rows(h, order, shift, damping, factor, (signed(0), count), (signed(0), m), scratch, np.arange(count))
    fringe, part = order[count:], np.empty((m - count, m - count), h.dtype)
    for a in range(len(fringe)):
        for b in range(len(fringe)):
            part[a, b] = h[unsigned(fringe[a]), unsigned(fringe[b])]
    return part


@vector_kernel
def _drop_loose(factor: Array, order: Array, shift: Array, count: int, table: Array, coefs: Array) -> int:
    scratch = np.zeros((2, factor.shape[1]), factor.dtype)
    for k in range(count - 1, -1, -1):
        j, inside = order[k], True
        low, high = _interval(table, j, coefs[0, j])
        for i in range(len(coefs)):
            inside &= (low < coefs[i, j]) & (coefs[i, j] < high)
        if not inside:
            drop(factor, count, len(order), k, scratch[1], scratch)
            move_back(order[k:count])
            move_back(shift[k:count])
            count -= 1
    return count


@vector_kernel
def _reduce(
    factor: Array, order: Array, count: int, table: Array, lams: Array, coefs: Array, slopes: Array
) -> tuple[Array, Array]:
    """z = L^-1 pull on the core; and the fringe's coefficients, and its slopes once the core is optimal."""
    m, solved = coefs.shape[1], np.zeros((2, len(lams), factor.shape[1]), factor.dtype)
    for i, lam in enumerate(lams):
        for k in range(count):
            j = unsigned(order[k])
            slope = np.copysign(table[L1, j] + lam * table[L1 + 1, j], coefs[i, j])
            solved[0, i, k] = (
                -slopes[i, j] - slope - (table[RIDGE, j] + lam * table[RIDGE + 1, j]) * coefs[i, j]
            )
    scratch, inner = np.empty((len(lams), PANEL), factor.dtype), np.empty((2, len(lams), m - count))
    solve_forward(factor, signed(0), count, m, solved[0], scratch, np.arange(count))
    for i in range(len(lams)):
        for k, j in enumerate(order[count:m]):
            inner[0, i, k], inner[1, i, k] = coefs[i, j], slopes[i, j] - solved[0, i, count + k]
    return solved, inner


@vector_kernel
def _restore(
    factor: Array,
    order: Array,
    count: int,
    table: Array,
    h: Array,
    solved: Array,
    fringe: Array,
    tols: Array,
    coefs: Array,
) -> float:
    """Put in the fringe's solutions and solve for the core. Returns the worst slip, in tolerances."""
    m, steps, worst = coefs.shape[1], solved[1], 0.0
    for i in range(len(coefs)):
        for k, j in enumerate(order[count:m]):
            steps[i, count + k], coefs[i, j] = fringe[i, k] - coefs[i, j], fringe[i, k]
    solve_back(factor, count, m, solved[0], steps, np.empty((len(coefs), PANEL), h.dtype), np.arange(count))
    for k in range(count):
        j = order[k]
        low, high = _interval(table, j, coefs[0, j])
        for i in range(len(coefs)):
            free = coefs[i, j] + steps[i, k]
            coefs[i, j] = min(max(free, low), high)
            worst = max(worst, abs(free - coefs[i, j]) * h[j, j] / (table[NORM, j] * tols[i]))
    return worst
