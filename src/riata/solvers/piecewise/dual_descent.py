"""Coordinate descent on the dual problem of `operators` (Hsieh et al., 2008), in random order.

The step in one coordinate is u_i <- clip(u_i + lam r_i / K_ii). It is quick when K is far from singular, as
for radial kernels and text, where Newton steps are dear. An intercept asks sum u = 0, which is held by an
augmented Lagrangian. Steps are over-relaxed at first; a descent that drags on gains momentum instead. A row
at a bound sleeps until the others have moved about as far as it is from its kink.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.extrapolation import add_momentum
from riata._numerics.jit import leaf_kernel
from riata.solvers.piecewise.operators import (
    DualOperator,
    PrimalDualIterate,
    RidgeOperator,
    RowLosses,
    row_tolerance,
)
from riata.solvers.piecewise.row_major import RowMajor, add_row, prefetch_row, row_dot, row_major

AUGMENTATION = 0.01  # of the median diagonal entry: more would couple the coordinates, and slow the descent
OVERRELAXATION = 0.5  # the share by which a step without momentum is lengthened
PLAIN_SWEEPS = 25  # before momentum begins, which only slows a well-conditioned problem
DRIFT = 2.0  # how far a sleeping row may move in a sweep, over a typical step; each in r / sqrt(K_ii)
SUM_SHARE = 0.02  # of sum |u|: the unit of sum u, which the certificate weighs by a gradient
MIN_SWEEPS, MAX_SWEEPS = 10, 10_000
FULL_SWEEP_SHARE = 0.05  # of the work: for waking all rows, in case one has overslept
# Costs, in the multiplications of a sweep over dense rows.
MAX_WORK = 4e9  # at a time, between which Ctrl-C is seen
VISIT_COST = 100  # of a coordinate, besides its row
SPARSE_COST = 4  # of a stored entry
POLISH_SWEEPS = 20  # over all rows, which cost as much as the first few and the products of the polish
FACTOR_COST = 1 / 6  # of a Cholesky factor, over the cube of its order
GRAM_COST = 400  # of an entry of the matrix that is factorised, if it must be formed from X
COPY_COST = 20  # and if it is copied from K
UPDATE_COST = 5  # of a change to the factor, over the square of its order


class DualQuadratic(NamedTuple):
    """K + augmentation 11'."""

    matrix: RowMajor  # K, or X with K = XX'
    is_gram: bool
    augmentation: float
    diagonal: Array
    costs: Array  # of a step in each coordinate


class DescentState(NamedTuple):
    u: Array
    product: Array  # K u, or else X'u
    last_u: Array  # after the sweep before, and without momentum
    last_product: Array
    alarms: Array  # the drift at which each row wakes
    order: Array
    counters: Array  # the intercept, drift, age of the momentum, sweeps and work


class DualCoordinateDescent:
    """For an operator whose only free column, if it has one, is constant."""

    def __init__(self, operator: RidgeOperator) -> None:
        self.operator = operator
        matrix = operator.matrix
        rows = row_major(matrix)
        n, width = matrix.shape
        is_gram = isinstance(operator, DualOperator)
        diagonal = matrix.diagonal().copy() if is_gram else _squared_lengths(rows, np.zeros(n))
        positive = diagonal[diagonal > 0]
        typical = float(np.median(positive)) if len(positive) else 1.0
        augmentation = AUGMENTATION * typical if operator.free.size else 0.0
        diagonal = np.maximum(diagonal + augmentation, 1e-12 * typical)
        costs = np.full(n, width) if len(rows.dense) else SPARSE_COST * np.diff(rows.starts)
        self.quadratic = DualQuadratic(rows, is_gram, augmentation, diagonal, costs + float(VISIT_COST))

    def repays(self, interior: Array) -> bool:
        """Whether a descent from near the solution, with those rows on their kinks, may beat the polish."""
        rank = min(int(np.count_nonzero(interior)), self.operator.matrix.shape[1])
        return bool(
            _polish_cost(rank, 0, self.quadratic.is_gram) > 4 * PLAIN_SWEEPS * self.quadratic.costs @ interior
        )

    def descend(
        self, losses: RowLosses, lam: float, start: PrimalDualIterate, tol: float
    ) -> tuple[PrimalDualIterate, bool]:
        """Sweep until no waking row is off by `tol` (True), or the polish would have been cheaper (False)."""
        operator, is_gram = self.operator, self.quadratic.is_gram
        u = start.u.copy()
        product = operator.fitted(u) if is_gram else operator.adjoint(u)
        counters = np.array([start.free.sum(), 0.0, 0.0, 0.0, 0.0])
        alarms, order = np.zeros(len(u)), np.zeros(len(u), np.uintp)
        state = DescentState(u, product, u.copy(), product.copy(), alarms, order, counters)
        stopped = converged = False
        while not stopped:
            stopped, converged = _descend(self.quadratic, losses, lam, tol, state)
        w = (u if is_gram else product) / -lam
        return PrimalDualIterate(w, np.full(len(start.free), counters[0]), u), converged


@leaf_kernel
def _squared_lengths(matrix: RowMajor, out: Array) -> Array:
    for i in range(len(out)):
        total = 0.0
        for entry in (
            matrix.dense[i] if len(matrix.dense) else matrix.data[matrix.starts[i] : matrix.starts[i + 1]]
        ):
            total += entry * entry
        out[i] = total
    return out


@leaf_kernel
def _polish_cost(rank: int, changes: int, is_gram: bool) -> float:
    """It factorises the rows on their kinks, and updates that for each row that changes sides."""
    entry = COPY_COST if is_gram else GRAM_COST
    return (FACTOR_COST * rank + entry + UPDATE_COST * changes) * (rank + 30.0) ** 2


@leaf_kernel
def _descend(
    quadratic: DualQuadratic, losses: RowLosses, lam: float, tol: float, state: DescentState
) -> tuple[bool, bool]:
    """Sweep for a while. Says whether to stop, and whether that is for having converged."""
    matrix, is_gram, augmentation, diagonal, costs = quadratic
    kinks, below, above, scale = losses
    u, product, last_u, last_product, alarms, order, counters = state
    intercept, drift, age, sweeps, work = counters
    pause = work + MAX_WORK
    momentum = max(1 - PLAIN_SWEEPS / (age + 1), 0.0)
    next_full = full_cost = 0.0
    for i in range(len(u)):
        full_cost += costs[i]
    while True:
        full = work >= next_full
        if full:
            next_full = work + full_cost / FULL_SWEEP_SHARE
        count = _shuffle_awake(alarms, np.inf if full else drift, int(sweeps), order)
        total = size = 0.0
        for i in range(len(u)):
            total += u[i]
            size += abs(u[i])
        length = lam * (1 + OVERRELAXATION * (1 - momentum))
        worst = squares = agreement = 0.0
        moved = interior = changes = 0
        for place in range(count):
            i = order[place]
            prefetch_row(matrix, order[min(place + 2, count - 1)])
            entry = product[i] if is_gram else row_dot(matrix, i, product)
            r = intercept - kinks[i] - (entry + augmentation * total) * (1 / lam)
            new = min(max(u[i] + r * (length / diagonal[i]), below[i]), above[i])
            change = new - u[i]
            inside = (below[i] < new) & (new < above[i])
            interior += inside
            changes += inside != ((below[i] < last_u[i]) & (last_u[i] < above[i]))
            if change != 0:
                add_row(matrix, i, change, product)
                u[i] = new
                total += change
                worst = max(worst, abs(r))
                squares += r * r / diagonal[i]
                agreement += change * diagonal[i] * (new - last_u[i])
                moved += 1
            elif new == last_u[i] and not inside:
                alarms[i] = drift + abs(r) / np.sqrt(diagonal[i])
            work += costs[i] * (int(change != 0) + int(not is_gram))
        intercept -= augmentation * total / lam
        drift += DRIFT * np.sqrt(squares / max(moved, 1))
        age = age / 2 if agreement < 0 and momentum > 0 else age + 1  # it overshot if the sweep turned back
        sweeps += 1
        work += 10 * len(u) + 2 * len(product)

        balanced = augmentation == 0 or abs(total) <= tol * SUM_SHARE * size
        converged = balanced and worst <= row_tolerance(scale, size, tol)
        polish_cost = POLISH_SWEEPS * full_cost + _polish_cost(
            min(interior, len(product)), MIN_SWEEPS * changes, is_gram
        )
        stopped = converged or (sweeps >= MIN_SWEEPS and work > polish_cost) or sweeps >= MAX_SWEEPS
        momentum = 0.0 if stopped else max(1 - PLAIN_SWEEPS / (age + 1), 0.0)
        add_momentum(u, last_u, momentum)
        if age + 2 > PLAIN_SWEEPS:
            add_momentum(product, last_product, momentum)
        if stopped or work > pause:
            for k, value in enumerate((intercept, drift, age, sweeps, work)):
                counters[k] = value
            return stopped, converged


@leaf_kernel
def _shuffle_awake(alarms: Array, drift: float, seed: int, order: Array) -> int:
    """Put the rows that are awake at the front of `order`, at random, and count them."""
    count = 0
    for i in range(len(alarms)):
        order[unsigned(count)] = i
        count += alarms[i] <= drift
    seed = seed * 2654435761 % 2**31
    for k in range(1, count):
        seed = (seed * 1103515245 + 12345) & (2**31 - 1)  # a linear congruential generator
        other = unsigned(seed * (k + 1) >> 31)
        order[k], order[other] = order[other], order[k]
    return count
