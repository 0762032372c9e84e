"""Anderson acceleration of an iteration that minimises a smooth function.

Among the affine combinations of the last iterates, it takes the one whose residual is orthogonal to their
differences (type I, in Fang and Saad, 2009). The differences are kept conjugate by Gram-Schmidt, so there is
no system to solve: on a quadratic, this is the method of conjugate gradients.
"""

from riata._common.arrays import Array
from riata._numerics.jit import part

DEPTH = 4  # differences that are remembered

# A history has the shape (SLOTS, PARTS, size). Its first DEPTH slots hold the differences, as a ring.
LATEST = DEPTH  # the slot of the last iterate
MIXED = DEPTH + 1  # and of the combination
SLOTS = DEPTH + 2
POINT, GRADIENT, RESIDUAL = range(3)  # the parts of a slot; the gradient is only carried along
PARTS = 3


@part
def accelerate(history: Array, curvatures: Array, iteration: int, restart: bool) -> None:
    """Replace the new iterate, which the caller has put in the slot MIXED, by the best combination.

    `curvatures` holds the product of each difference of points with that of their residuals, or 0 if it is not
    in use. A `restart` forgets all but the newest.
    """
    newest = iteration % DEPTH
    for k in range(PARTS):
        for j in range(history.shape[2]):
            history[newest, k, j] = history[MIXED, k, j] - history[LATEST, k, j] if iteration else 0.0
            history[LATEST, k, j] = history[MIXED, k, j]
    for slot in range(DEPTH):
        if restart or slot == newest:
            curvatures[slot] = 0.0
    _orthogonalise(history, curvatures, newest, newest)
    curvatures[newest] = _product(history, newest, newest)
    _orthogonalise(history, curvatures, newest, MIXED)


@part
def _orthogonalise(history: Array, curvatures: Array, newest: int, target: int) -> None:
    """Subtract each difference from a slot, the oldest first, until that slot's residual is orthogonal to it."""
    for age in range(DEPTH - 1, -1, -1):
        slot = (newest + DEPTH - age) % DEPTH
        if curvatures[slot] > 0:
            share = _product(history, slot, target) / curvatures[slot]
            for k in range(PARTS):
                for j in range(history.shape[2]):
                    history[target, k, j] -= share * history[slot, k, j]


@part
def _product(history: Array, slot: int, other: int) -> float:
    """The point of one slot times the residual of another."""
    total = 0.0
    for j in range(history.shape[2]):
        total += history[slot, POINT, j] * history[other, RESIDUAL, j]
    return total
