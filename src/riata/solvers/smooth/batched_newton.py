"""The books of a run of lams that advance together, with Anderson acceleration for each.

Acceleration makes up for a Hessian that is out of date. Among the affine combinations of a lam's last
iterates, it takes the one whose residual is orthogonal to their differences: on a quadratic, this is the
method of conjugate gradients. The combination serves only as the anchor of the next quadratic model, so
iterates keep their exact zeros and their bounds.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata.solvers.smooth.warm_starts import WarmStarts

FORCING = 0.03  # a model is solved to this share of the residual that it starts from
RESTART = 0.7  # older differences are forgotten when a turn leaves more than this share of the residual
DEPTH = 4
LATEST, MIXED = DEPTH, DEPTH + 1  # the slots of a history that follow its differences
COEF, GRADIENT, RESIDUAL = range(3)  # the parts of a slot
LAM, TARGET, TOL, SIZE, CEILING, ROW = range(
    6
)  # the rows of the books, which have a column for each live lam


class Run:
    """`trail` holds guesses, and each is replaced by its solution when that is found.

    A lam is live until it is solved, or its residual fails to stay under a falling ceiling.
    """

    def __init__(self, trail: WarmStarts, targets: Array, norms: Array, unit: float) -> None:
        self.trail, self.norms, self.unit, self.turn = trail, norms, unit, 0
        self.live = count = len(targets)
        self.solved, self.books = np.zeros(count, bool), np.ones((6, count))
        self.books[LAM], self.books[TARGET], self.books[TOL] = trail.lams, targets, targets * (unit / 2)
        self.books[ROW] = range(count)
        self.mixed = np.array([trail.coefs, trail.gradients])
        self.history, self.curvatures = np.empty((count, DEPTH + 2, 3, len(norms))), np.zeros((count, DEPTH))

    @property
    def lams(self) -> Array:
        return self.books[LAM, : self.live]

    def model(self, start: Array | None) -> tuple[Array, Array, Array, Array | None, Array]:
        """The arguments of `Subproblem.solve` for the live lams."""
        live = self.live
        return self.lams, self.mixed[COEF, :live], self.mixed[GRADIENT, :live], start, self.books[TOL, :live]

    def advance(self, coefs: Array, gradients: Array, residuals: Array, sizes: Array) -> tuple[float, float]:
        """Take in an iterate for each live lam; those that stay live move to the front of `coefs`.

        Returns the mean fall of their log residuals in this turn, and the total fall that is still needed.
        """
        found = (self.solved, self.trail.coefs, self.trail.gradients)
        kept = (self.books, self.history, self.curvatures, self.mixed, self.norms, self.unit, self.turn)
        self.live, gain, left = _advance(*kept, *found, coefs, gradients, residuals, sizes)
        self.turn += 1
        return gain, left


@vector_kernel
def _advance(
    books: Array,
    history: Array,
    curvatures: Array,
    mixed: Array,
    norms: Array,
    unit: float,
    turn: int,
    solved: Array,
    solutions: Array,
    their_gradients: Array,
    coefs: Array,
    gradients: Array,
    residuals: Array,
    sizes: Array,
) -> tuple[int, float, float]:
    m, live, gain, left, highest = len(norms), 0, 0.0, 0.0, 0.0
    for size in sizes:
        highest = max(highest, size)
    for i in range(len(sizes)):
        row, size, last = int(books[ROW, i]), sizes[i], books[SIZE, i]
        ceiling = 0.8 * books[CEILING, i] if turn else min(3 * highest, 1.0)
        if size <= books[TARGET, i]:
            solved[row] = True
            for j in range(m):
                solutions[row, j], their_gradients[row, j] = coefs[i, j], gradients[i, j]
        elif size < ceiling:
            own, curvature, slot = history[row], curvatures[row], turn % DEPTH
            for j in range(m):
                coef, gradient, residual = coefs[i, j], gradients[i, j], residuals[i, j] * norms[j]
                if turn == 0 or np.sign(coef) != np.sign(
                    own[LATEST, COEF, j]
                ):  # leave out the jump at a kink
                    own[LATEST, RESIDUAL, j] = residual - (gradient - own[LATEST, GRADIENT, j]) / unit
                for part, value in enumerate((coef, gradient, residual)):
                    own[slot, part, j] = value - own[LATEST, part, j] if turn else 0.0
                    own[LATEST, part, j] = own[MIXED, part, j] = value
            _mix(own, curvature, slot, size > RESTART * last)
            for j in range(m):
                coefs[live, j] = coefs[i, j]
                mixed[COEF, live, j], mixed[GRADIENT, live, j] = own[MIXED, COEF, j], own[MIXED, GRADIENT, j]
            lam, target = books[LAM, i], books[TARGET, i]
            tol = unit * max(target / 2, FORCING * size)
            for part, value in enumerate((lam, target, tol, size, ceiling, float(row))):
                books[part, live] = value
            live, gain, left = live + 1, gain + np.log(last / size), left + np.log(size / target)
    return live, gain / max(live, 1), left


@vector_kernel
def _mix(own: Array, curvature: Array, newest: int, restart: bool) -> None:
    """Make the newest difference conjugate to the others, then the mixture's residual orthogonal to all."""
    for target in (newest, MIXED):
        for age in range(DEPTH - 1, -1, -1):
            along = (newest + DEPTH - age) % DEPTH
            if along != target and not curvature[along] > 0:
                continue
            if restart and age:
                curvature[along] = 0.0
                continue
            overlap = 0.0
            for j in range(own.shape[2]):
                overlap += own[along, COEF, j] * own[target, RESIDUAL, j]
            if along == target:
                curvature[along] = overlap
                continue
            share = overlap / curvature[along]
            for part in range(3):
                for j in range(own.shape[2]):
                    own[target, part, j] -= share * own[along, part, j]
