"""Anderson acceleration of a fixed-point iteration, by truncated Gram-Schmidt.

Among the affine combinations of the last iterates, it takes the one whose residual is orthogonal to the
differences of their test vectors (Fang and Saad, 2009). If those are the residuals themselves, that is the
shortest residual, as in GMRES. If they are the points, it is conjugate gradients, on a quadratic.
Each difference is made orthogonal to the earlier ones, so there is no system to solve.

An iterate is one vector: its point, its residual, and anything else that is to be combined alike. A history
is a flat array of numbers, or a vec8 table, whose lanes are then separate iterations.
"""

from typing import Any, NamedTuple

from riata._common.arrays import unsigned
from riata._numerics.jit import part

# The slots of a history. The differences follow, as a ring.
CURRENT, PREVIOUS, FIRST_DIFFERENCE = range(3)
MIN_NEW_SHARE = 1e-5  # of a difference's curvature: if less is left after Gram-Schmidt, it may be rounding


class HistoryLayout(NamedTuple):
    depth: int  # the differences that are remembered
    stride: int  # from one slot to the next
    first: int  # the entries of a slot that are in use
    last: int
    test: int  # where its test vector begins
    residual: int  # and its residual
    size: int  # of each of these two


@part
def accelerate(history: Any, curvatures: Any, layout: HistoryLayout, iteration: int, remember: Any) -> None:
    """Replace the new iterate, which the caller has put in the slot CURRENT, by the best combination.

    `curvatures` has an entry for each difference: its test vector times its residual, or 0 if it is not used.
    Unless `remember` is true, all but the newest are forgotten. Iteration 0 starts a new history.
    """
    newest = iteration % layout.depth
    difference = unsigned((FIRST_DIFFERENCE + newest) * layout.stride)
    previous = unsigned(PREVIOUS * layout.stride)
    for j in range(unsigned(layout.first), unsigned(layout.last)):
        if iteration:
            history[difference + j] = history[j] - history[previous + j]
        history[previous + j] = history[j]
    if iteration == 0:
        return
    for k in range(layout.depth):
        curvatures[k] *= remember
    oldest = max(iteration - layout.depth + 1, 1)
    slot = FIRST_DIFFERENCE + newest
    whole = _product(history, layout, slot, slot)
    _orthogonalise(history, curvatures, layout, oldest, iteration, slot)
    left = _product(history, layout, slot, slot)
    curvatures[newest] = left * (left > MIN_NEW_SHARE * abs(whole))
    _orthogonalise(history, curvatures, layout, oldest, iteration + 1, CURRENT)


@part
def _orthogonalise(
    history: Any, curvatures: Any, layout: HistoryLayout, first: int, last: int, target: int
) -> None:
    """Take the differences of those iterations out of a slot, till its residual is orthogonal to each."""
    out = unsigned(target * layout.stride)
    for iteration in range(first, last):
        curvature = curvatures[iteration % layout.depth]
        slot = FIRST_DIFFERENCE + iteration % layout.depth
        used = curvature > 0
        share = used * _product(history, layout, slot, target) / (curvature + (1 - used))
        difference = unsigned(slot * layout.stride)
        for j in range(unsigned(layout.first), unsigned(layout.last)):
            history[out + j] -= share * history[difference + j]


@part
def _product(history: Any, layout: HistoryLayout, slot: int, other: int) -> Any:
    """The test vector of one slot times the residual of another. Two sums hide each other's latency."""
    test = unsigned(slot * layout.stride + layout.test)
    residual = unsigned(other * layout.stride + layout.residual)
    half = unsigned(layout.size // 2)
    last = unsigned(layout.size - 1)
    front = history[test + last] * history[residual + last] * (layout.size % 2)
    back = front - front
    for j in range(half):
        front += history[test + j] * history[residual + j]
        back += history[test + half + j] * history[residual + half + j]
    return front + back
