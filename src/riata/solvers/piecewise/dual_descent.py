"""Coordinate descent, with shrinking, on the dual problem of `operators` (Hsieh et al., 2008).

The step in one coordinate is u_i <- clip(u_i + lam r_i / K_ii). It is quick when K is far from singular, as
for radial kernels and text, where Newton steps are dear. An intercept asks sum u = 0. That is held by an
augmented Lagrangian, on K centred without a copy.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata.solvers.piecewise.operators import DualOperator, PrimalDualIterate, RidgeOperator, RowLosses
from riata.solvers.piecewise.row_major import RowMajor, add_row, row_dot, row_major

SWEEPS = 10  # a round: one over all rows, and the rest over those that may still move
MAX_ROUNDS = 1_000
AUGMENTATION = 0.03  # of the mean diagonal entry: more would couple the coordinates, and slow the descent
# Costs, in the multiplications of a sweep over dense rows.
ROUND_COST = 200_000  # of the Python around a round
VISIT_COST = 50  # of a coordinate, besides its row
SPARSE_COST = 6.0  # of a stored entry
FACTOR_COST = 1 / 8  # of a Cholesky factor, over the cube of its order
UPDATE_COST = 5  # of a change to it, over the square


class CentredGram(NamedTuple):
    """K_ij - means_i - means_j + constant."""

    matrix: RowMajor  # K, or X with K = XX'
    is_gram: bool
    means: Array
    constant: float  # with the augmentation
    augmentation: float
    diagonal: Array


class DualCoordinateDescent:
    """For an operator whose only free column, if it has one, is constant."""

    def __init__(self, operator: RidgeOperator, losses: RowLosses) -> None:
        self.operator = operator
        self.losses = losses
        matrix = operator.matrix
        n = matrix.shape[0]
        is_gram = isinstance(operator, DualOperator)
        if isinstance(matrix, np.ndarray):
            diagonal = matrix.diagonal() if is_gram else np.einsum("ij,ij->i", matrix, matrix)
        else:
            diagonal = matrix.power(2).sum(axis=1)
        means = np.zeros(n)
        augmentation = 0.0
        if operator.free.size:
            means = operator.fitted(operator.adjoint(np.full(n, 1 / n)))
            augmentation = AUGMENTATION * max(float(np.mean(diagonal - means)), 0.0)
        constant = float(means.mean()) + augmentation
        diagonal = np.maximum(diagonal - 2 * means + constant, 1e-12 * diagonal.max() or 1.0)
        self.gram = CentredGram(row_major(matrix), is_gram, means, constant, augmentation, diagonal)

    def descend(self, lam: float, start: PrimalDualIterate, tol: float) -> PrimalDualIterate:
        """Sweep until no row is off by `tol`, or until the polish would have been cheaper."""
        operator, losses, gram = self.operator, self.losses, self.gram
        rng = np.random.default_rng(0)
        u = start.u.copy()
        product = operator.fitted(u) if gram.is_gram else operator.adjoint(u)
        mean_fit = gram.means @ (start.w if gram.is_gram else u / -lam)
        intercept = float(operator.free[0] @ start.free + mean_fit)
        sides = np.full(len(u), 2)  # which no row is on
        spent = 0.0
        for _ in range(MAX_ROUNDS):
            worst, intercept, work = _round(gram, losses, lam, intercept, rng.permutation(len(u)), u, product)
            spent += work + ROUND_COST
            before = sides
            sides = (u >= losses.above).astype(int) - (u <= losses.below)
            # The polish factorises the rows on their kinks, and updates that for each row that changes sides.
            rank = min(np.count_nonzero(sides == 0), operator.matrix.shape[1])
            changes = np.count_nonzero(sides != before)
            polish_cost = FACTOR_COST * rank**3 + UPDATE_COST * changes * (rank + 30) ** 2
            if worst <= losses.tolerance(u, tol) or spent > polish_cost:
                break
        uncentred = (intercept + gram.means @ u / lam) / (operator.free[0].sum() or 1.0)
        return operator.from_dual(u, np.full(len(start.free), uncentred), lam)


@vector_kernel
def _round(
    gram: CentredGram, losses: RowLosses, lam: float, intercept: float, order: Array, u: Array, product: Array
) -> tuple[float, float, float]:
    """Update u, and its `product`: K u, or else X'u.

    Returns the first sweep's largest |r| among rows that moved, the new intercept, and the work done.
    """
    matrix, is_gram, means, constant, augmentation, diagonal = gram
    total = mean_product = 0.0  # 1'u and means'u
    for i in range(len(u)):
        total += u[i]
        mean_product += means[i] * u[i]
    count = len(order)
    seed = order[0] + 1
    worst = work = 0.0
    for sweep in range(SWEEPS):
        kept = 0
        for place in range(count):
            i = order[place]
            work += VISIT_COST
            if is_gram:
                entry = product[i]
            else:
                entry = row_dot(matrix, i, product)
                if len(matrix.dense):
                    work += len(product)
                else:
                    work += SPARSE_COST * (matrix.starts[i + 1] - matrix.starts[i])
            r = intercept - losses.kinks[i] - (entry - mean_product + (constant - means[i]) * total) / lam
            new = min(max(u[i] + r * lam / diagonal[i], losses.below[i]), losses.above[i])
            change = new - u[i]
            if change != 0:
                if sweep == 0:
                    worst = max(worst, abs(r))
                u[i] = new
                total += change
                mean_product += means[i] * change
                add_row(matrix, i, change, product)
                work += matrix.dense.shape[1]
            if change != 0 or abs(r) < worst / 4:  # keep the row, at a random place among those kept
                seed = (seed * 48271) % 2147483647  # Park and Miller's generator
                other = seed % (kept + 1)
                order[kept] = order[other]
                order[other] = i
                kept += 1
        count = kept
        intercept -= augmentation * total / lam
    return worst, intercept, work
