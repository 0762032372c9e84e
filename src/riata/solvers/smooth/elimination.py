"""Block elimination of the coordinates that stay off their kinks and bounds at every lam of a batch.

On this block E the objective is quadratic, so all the lams share its triangular solves, as matrix products.
With R'R = H_EE + diag(shift), R'S = H_EF for the rest F, and z = R^-T (-g - P')_E, the problem on F has the
gradient g_F + S'z and the small Schur complement H_FF - S'S for its Hessian. The active-set method solves it
for the step d_F, and then d_E = R^-1 (z - S d_F).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.cholesky import (
    PANEL,
    PanelWorkspace,
    ShiftedMatrix,
    back_solve_many,
    delete,
    empty_factor,
    fill_rows,
    forward_solve_many,
    move_to_end,
)
from riata._numerics.jit import leaf_kernel
from riata._numerics.penalty_table import (
    L1,
    L1_RATE,
    LOWER,
    NORM,
    RIDGE,
    RIDGE_RATE,
    UPPER,
    TabulatedPenalty,
    level_at,
)
from riata._numerics.threads import side_by_side
from riata.solvers.smooth.active_set_kernels import (
    ActiveSetOptions,
    ActiveSetState,
    empty_state,
    minimise_each,
)

MIN_ELIMINATED = 64  # coordinates that repay their elimination
MARGIN = (
    0.25  # of its range over the batch: how far from the ends of its interval such a coordinate must stay
)
MIN_THREADED = 4e6  # lams times squared coordinates that repay a second thread
MAX_OVERSHOOT = 5.0  # tolerances: the violation, from clipping a step, that is left for the next Newton step


class _EliminatedBlock(NamedTuple):
    """Position k holds coordinate order[k], and the eliminated ones come first. The rest is by coordinate."""

    factor: Array
    order: Array
    table: Array
    low: Array  # the ends of the interval between kinks and bounds
    high: Array
    diagonal: Array  # of H


def eliminate(h: Array, damping: float, table: Array, lams: Array, points: Array) -> "Elimination | None":
    """Eliminate the coordinates that are safely inside one interval at all the points, if enough are."""
    first = points[0]
    has_kink = table[L1] + table[L1_RATE] > 0
    low = np.where(has_kink & (first >= 0), np.maximum(table[LOWER], 0), table[LOWER])
    high = np.where(has_kink & (first <= 0), np.minimum(table[UPPER], 0), table[UPPER])
    smallest = points.min(axis=0)
    largest = points.max(axis=0)
    distance = np.minimum(smallest - low, high - largest)
    safe = distance > MARGIN * (largest - smallest)
    count = int(np.count_nonzero(safe))
    if count < MIN_ELIMINATED:
        return None
    # Deleting is cheapest near the end, so in each part the least likely to leave go first.
    order = np.lexsort((-np.where(safe, distance, np.abs(first)) * table[NORM], ~safe))
    m = len(order)
    block = _EliminatedBlock(empty_factor(count, m), order, table, low, high, h.diagonal()[:m].copy())
    ridge = table[RIDGE] + np.sqrt(lams[0] * lams[-1]) * table[RIDGE_RATE]
    return Elimination(block, ShiftedMatrix(h, order, (ridge + damping * block.diagonal)[order], damping))


class Elimination:
    def __init__(self, block: _EliminatedBlock, shifted: ShiftedMatrix) -> None:
        self.block = block
        self.shift = shifted.shift
        self.count = count = len(block.factor)
        self.size = m = len(block.order)
        fill_rows(
            block.factor, shifted, (0, count), (0, m), PanelWorkspace(np.empty((PANEL, m)), np.arange(m))
        )
        rest = block.order[count:]
        coupling = block.factor[:, count:m]
        self._set_rest(shifted.matrix[np.ix_(rest, rest)] - coupling.T @ coupling)

    def _set_rest(self, schur: Array) -> None:
        self.schur = schur
        self.penalty = TabulatedPenalty(frozen(self.block.table.take(self.block.order[self.count :], axis=1)))
        self.states = [
            empty_state(np.arange(len(schur)), len(schur)) for _ in range(2)
        ]  # one for each thread

    def minimise(
        self, options: ActiveSetOptions, lams: Array, tols: Array, coefs: Array, gradients: Array
    ) -> bool:
        """As `minimise_each`, but `gradients` stay as they are.

        An eliminated coordinate stops at the end of its interval. False if that spoils a solution.
        """
        self._release(coefs)

        def solve_rows(rows: slice, state: ActiveSetState) -> float:
            count = len(lams[rows])
            z, steps = np.zeros((2, count, self.size))
            rest, rest_gradients = np.empty((2, count, len(self.schur)))
            space = PanelWorkspace(np.empty((count, PANEL)), np.arange(self.count))
            _reduce(
                self.block,
                self.count,
                lams[rows],
                coefs[rows],
                gradients[rows],
                z,
                rest,
                rest_gradients,
                space,
            )
            if len(self.schur):
                minimise_each(
                    self.schur, self.penalty, state, options, lams[rows], tols[rows], rest, rest_gradients
                )
            return _substitute(self.block, self.count, z, rest, tols[rows], coefs[rows], steps, space)

        if len(lams) < 2 or len(lams) * self.size**2 < MIN_THREADED:
            return solve_rows(slice(None), self.states[0]) <= MAX_OVERSHOOT
        halves = (slice(len(lams) // 2), slice(len(lams) // 2, None))
        tasks = [partial(solve_rows, rows, state) for rows, state in zip(halves, self.states, strict=True)]
        return max(side_by_side(tasks)) <= MAX_OVERSHOOT

    def _release(self, coefs: Array) -> None:
        """Return to the rest those eliminated coordinates that have left their intervals at some lam."""
        block = self.block
        inside = (block.low < coefs.min(axis=0)) & (coefs.max(axis=0) < block.high)
        positions = np.flatnonzero(~inside[block.order[: self.count]])
        number = len(positions)
        if not number:
            return
        deleted = np.zeros((number, self.size))  # the rows that the factor loses, and the complement gains
        for row, position in zip(deleted, positions[::-1], strict=True):
            delete(block.factor, self.count, self.size, position, deleted[:0], row)
            move_to_end(block.order[position : self.count])
            move_to_end(self.shift[position : self.count])
            self.count -= 1
            row[: self.count] = 0
        deleted = deleted[:, self.count :]
        schur = deleted.T @ deleted
        schur[number:, number:] += self.schur
        schur[np.diag_indices(number)] -= self.shift[self.count : self.count + number]
        self._set_rest(schur)


@leaf_kernel
def _reduce(
    block: _EliminatedBlock,
    count: int,
    lams: Array,
    coefs: Array,
    gradients: Array,
    z: Array,
    rest: Array,
    rest_gradients: Array,
    space: PanelWorkspace,
) -> None:
    """Fill in z, which is zero on entry, and the problem on the rest."""
    m = len(block.order)
    for i in range(len(lams)):
        for k in range(count):
            j = unsigned(block.order[k])
            slope = np.copysign(level_at(block.table, L1, j, lams[i]), coefs[i, j])
            z[i, k] = -gradients[i, j] - slope - level_at(block.table, RIDGE, j, lams[i]) * coefs[i, j]
    forward_solve_many(block.factor, count, m, z, space)
    for i in range(len(lams)):
        for k in range(count, m):
            rest[i, k - count] = coefs[i, block.order[k]]
            rest_gradients[i, k - count] = gradients[i, block.order[k]] - z[i, k]


@leaf_kernel
def _substitute(
    block: _EliminatedBlock,
    count: int,
    z: Array,
    rest: Array,
    tols: Array,
    coefs: Array,
    steps: Array,
    space: PanelWorkspace,
) -> float:
    """Put in the solutions on the rest; solve for the block. Returns the worst overshoot, in tolerances."""
    m = len(block.order)
    for i in range(len(coefs)):
        for k in range(count, m):
            steps[i, k] = rest[i, k - count] - coefs[i, block.order[k]]
            coefs[i, block.order[k]] = rest[i, k - count]
    back_solve_many(block.factor, count, m, z, steps, space)
    worst = 0.0
    for k in range(count):
        j = unsigned(block.order[k])
        for i in range(len(coefs)):
            free = coefs[i, j] + steps[i, k]
            coefs[i, j] = min(max(free, block.low[j]), block.high[j])
            worst = max(worst, abs(free - coefs[i, j]) * block.diagonal[j] / (block.table[NORM, j] * tols[i]))
    return worst
