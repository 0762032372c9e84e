"""Eliminating the coordinates that stay off their kinks and bounds at every lam of a run.

On this core the objective is quadratic, so all the lams share its solves, as matrix products. Each lam's
active set is then sought among the others, the fringe, whose Hessian is the small Schur complement.
"""

from typing import Any

import numpy as np

from riata.arrays import Array, frozen, signed, unsigned
from riata.compiled import inlined, vector_kernel
from riata.compiled.cholesky import (
    PANEL,
    bring_forward,
    drop,
    form_rows,
    move_back,
    solve_back,
    solve_forward,
)
from riata.compiled.penalty_table import L1, LOWER, NORM, RIDGE, UPPER
from riata.fast.factor import Factor
from riata.fast.hessian import Hessian

MARGIN = 0.5  # of its range over the run: how far a coordinate of the core should be from an end
SLIP = 1.0  # tolerances: a violation that is left for the next Newton step


class Core:
    def __init__(self, hessian: Hessian, damping: float) -> None:
        self.hessian, self.damping, self.factor = hessian, damping, Factor(np.zeros(0, np.intp))

    def suits(self, coefs: Array, table: Array) -> bool:
        """Whether it covers the working set, and all its coordinates are inside their intervals."""
        count, covered = self.factor.books[:2]
        return covered == coefs.shape[1] and _all_inside(table, self.factor.order[:count], coefs)

    def choose(self, firm: Array, lam: float) -> None:
        """Make the core of the coordinates with a positive `firm`, firmest first, and for about that lam."""
        factor, h, table = self.factor, self.hessian.buffer, self.hessian.work.selection.table
        factor.make_room(h)
        self.lam, ranking = lam, np.argsort(-firm)[: np.count_nonzero(firm)]
        kept = (factor.rows, factor.order, factor.shift, self.damping, factor.books)
        self.schur = _choose(h, *kept, table, lam, firm, ranking)
        count, fringe = factor.books[0], factor.order[factor.books[0] : len(firm)]
        below = factor.rows[:count, count : len(firm)]
        self.schur -= below.T @ below
        self.table, self.fringe = frozen(table.take(fringe, axis=1)), Factor(np.arange(len(fringe)))
        self.firm = firm

    def solve(self, how: tuple[Any, ...], coefs: Array, slopes: Array) -> bool:
        """As `solve_each`, whose arguments from `lams` to `backwards` are `how`.

        A coordinate that would leave its interval stops at the end, and leaves the core. False if that
        spoils the solution.
        """
        factor, table, (lams, tol) = self.factor, self.hessian.work.selection.table, how[:2]
        core = (factor.rows, factor.order, factor.books[0], table)
        solved, inner = _reduce(*core, lams, coefs, slopes)
        self.fringe.solve(self.schur, self.damping, self.table, np.inf, 0.0, *how, inner[0], inner[1])
        slip = _restore(*core, self.hessian.buffer, solved, inner[0], tol, coefs, self.firm)
        if slip > SLIP:
            self.choose(self.firm, self.lam)
        return slip <= SLIP


@inlined
def _interval(table: Array, j: int, coef: float) -> tuple[float, float]:
    low, high, kinked = table[LOWER, j], table[UPPER, j], table[L1, j] + table[L1 + 1, j] > 0
    return max(low, 0.0) if kinked and coef >= 0 else low, min(high, 0.0) if kinked and coef <= 0 else high


@vector_kernel
def firmness(table: Array, points: Array) -> Array:
    """For each coordinate, by how many of its ranges over the points it clears its ends; 0 if too few."""
    least, most, firm = points[0].copy(), points[0].copy(), np.zeros(points.shape[1])
    for i in range(len(points)):
        for j in range(len(firm)):
            least[j], most[j] = min(least[j], points[i, j]), max(most[j], points[i, j])
    for j in range(len(firm)):
        low, high = _interval(table, j, points[0, j])
        space = min(least[j] - low, high - most[j])
        firm[j] = space * table[NORM, j] if space > MARGIN * (most[j] - least[j]) else 0.0
    return firm


@vector_kernel
def _all_inside(table: Array, core: Array, coefs: Array) -> bool:
    inside = True
    for j in core:
        low, high = _interval(table, j, coefs[0, j])
        for i in range(len(coefs)):
            inside &= low < coefs[i, j] < high
    return inside


@vector_kernel
def _choose(
    h: Array,
    factor: Array,
    order: Array,
    shift: Array,
    damping: float,
    books: Array,
    table: Array,
    lam: float,
    firm: Array,
    ranking: Array,
) -> Array:
    """Bring the factor to the core that `ranking` lists, and return the fringe's part of h."""
    m, count = len(firm), books[0]
    scratch, counting = np.zeros((PANEL + 1, factor.shape[1]), factor.dtype), np.arange(m)
    form_rows(h, order, shift, damping, factor, (0, count), (books[1], m), scratch, counting)
    if count == 0:
        for k, j in enumerate(ranking):
            order[k] = j
        rest = len(ranking)
        for j in range(m):
            if not firm[j] > 0:
                order[rest], rest = j, rest + 1
    for k in range(count - 1, -1, -1):
        if not firm[order[k]] > 0:
            drop(factor, count, m, k, scratch[PANEL], scratch)
            move_back(order[k:count])
            move_back(shift[k:count])
            count -= 1
    joining, end = np.empty(m, np.intp), count
    for k in range(count, m):
        j = order[k]
        if firm[j] > 0:
            shift[end] = table[RIDGE, j] + lam * table[RIDGE + 1, j] + damping * h[j, j]
            joining[end], order[k], order[end], end = k, order[end], j, end + 1
    bring_forward(factor[:count], count, joining[count:end])
    form_rows(h, order, shift, damping, factor, (count, end), (count, m), scratch, counting)
    books[0], books[1], fringe = end, m, order[end:m]
    part = np.empty((len(fringe), len(fringe)), h.dtype)
    for a in range(len(fringe)):
        for b in range(len(fringe)):
            part[a, b] = h[unsigned(fringe[a]), unsigned(fringe[b])]
    return part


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
    firm: Array,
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
            if not low < free < high:
                worst, firm[j] = (
                    max(worst, abs(free - coefs[i, j]) * h[j, j] / (table[NORM, j] * tols[i])),
                    0.0,
                )
    return worst
