"""Coordinate descent on the dual of a ridge form: min u'Ku / (2 lam) + u'(y - offset), u in its box.

It is quick when K is far from singular, as for radial kernels and text, where Newton steps are dear.
An intercept asks sum u = 0. That is held by an augmented Lagrangian, on K centred without a copy.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata.solvers.piecewise.lines import by_rows
from riata.solvers.piecewise.operators import GramSpace, Rows, Space, State

SWEEPS = 10  # a round: one over all rows, and the rest over those that may still move
AUGMENTATION = 0.03  # of the mean diagonal entry
MAX_ROUNDS = 1_000
FACTORISING, UPDATING = 8, 5  # how costs compare with the multiplications of a sweep


class Sweeps:
    """For a space whose only free column, if it has one, is constant."""

    def __init__(self, space: Space, rows: Rows) -> None:
        self.space, self.rows, matrix = space, rows, space.matrix
        self.is_gram, n = isinstance(space, GramSpace), matrix.shape[0]
        self.stored = by_rows(matrix)
        if isinstance(matrix, np.ndarray):
            diagonal = matrix.diagonal() if self.is_gram else np.einsum("ij,ij->i", matrix, matrix)
        else:
            diagonal = matrix.power(2).sum(axis=1)
        # Centred and augmented, K_ij becomes K_ij - means_i - means_j + constant.
        self.means, self.constant, self.augmentation = np.zeros(n), 0.0, 0.0
        if space.free.size:
            self.means = space.fitted(space.lift(np.full(n, 1 / n)))
            self.augmentation = AUGMENTATION * max(float(np.mean(diagonal - self.means)), 0.0)
            self.constant = float(self.means.mean()) + self.augmentation
        self.diagonal = np.maximum(diagonal - 2 * self.means + self.constant, 1e-12 * diagonal.max() or 1.0)

    def descend(self, lam: float, state: State, tol: float) -> State:
        """Sweep until no row is off by `tol`, or until an exact finish would have been cheaper."""
        space, rows, u, rng = self.space, self.rows, state.u.copy(), np.random.default_rng(0)
        image = space.fitted(u) if self.is_gram else space.lift(u)
        level = float(space.free[0] @ state.free + self.means @ (state.w if self.is_gram else u / -lam))
        centring = (self.means, self.constant, self.augmentation, self.diagonal)
        loss = rows.kinks, rows.below, rows.above
        spent, sides = 0.0, np.full(len(u), 2)
        for _ in range(MAX_ROUNDS):
            order = rng.permutation(len(u))
            worst, level, work = _round(
                self.is_gram, *self.stored, *centring, *loss, lam, level, order, u, image
            )
            before, sides = sides, (u >= rows.above).astype(int) - (u <= rows.below)
            held = min(np.count_nonzero(sides == 0), space.matrix.shape[1])
            # A finish factorises the rows on their kinks, and updates that for each row that changes sides.
            finish = held**3 / FACTORISING + UPDATING * np.count_nonzero(sides != before) * (held + 30) ** 2
            if worst <= rows.tolerance(u, tol) or (spent := spent + work + 200_000) > finish:
                break
        free = np.full(len(state.free), (level + self.means @ u / lam) / (space.free[0].sum() or 1.0))
        return State(space.lift(u) / -lam, free, u)


@vector_kernel
def _round(
    is_gram: bool,
    dense: Array,
    data: Array,
    indices: Array,
    starts: Array,
    means: Array,
    constant: float,
    augmentation: float,
    diagonal: Array,
    kinks: Array,
    below: Array,
    above: Array,
    lam: float,
    level: float,
    order: Array,
    u: Array,
    image: Array,
) -> tuple[float, float, float]:
    """`image` is K u if `is_gram`, else X'u.

    Returns the first sweep's worst |r|, `level`, and the work.
    """
    total, mean_pull = 0.0, 0.0
    for i in range(len(u)):
        total += u[i]
        mean_pull += means[i] * u[i]
    count, worst, work, seed = len(order), 0.0, 0.0, order[0] + 1
    for sweep in range(SWEEPS):
        kept = 0
        for place in range(count):
            i = order[place]
            product, work = 0.0, work + 50
            if is_gram:
                product = image[i]
            elif len(dense):
                for j in range(len(image)):
                    product += dense[i, j] * image[j]
                work += len(image)
            else:
                for k in range(starts[i], starts[i + 1]):
                    product += data[k] * image[indices[k]]
                work += 6.0 * (starts[i + 1] - starts[i])
            excess = level - kinks[i] - (product - mean_pull + (constant - means[i]) * total) / lam
            change = min(max(u[i] + excess * lam / diagonal[i], below[i]), above[i]) - u[i]
            if change != 0:
                worst = max(worst, abs(excess)) if sweep == 0 else worst
                u[i] = min(max(u[i] + excess * lam / diagonal[i], below[i]), above[i])
                total += change
                mean_pull += means[i] * change
                if len(dense):
                    for j in range(len(image)):
                        image[j] += change * dense[i, j]
                    work += len(image)
                else:
                    for k in range(starts[i], starts[i + 1]):
                        image[indices[k]] += change * data[k]
            if change != 0 or abs(excess) < worst / 4:  # keep the row, at a random place among those kept
                seed = (seed * 48271) % 2147483647
                other = seed % (kept + 1)
                order[kept] = order[other]
                order[other] = i
                kept += 1
        count = kept
        level -= augmentation * total / lam
    return worst, level, work
