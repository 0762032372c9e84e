"""Writing the constant segments of a fit on a chain, so that equal levels are exactly equal.

A step's `direction` is the sign of the bound that its dual touches: positive for a rise, 0 if either will do.
"""

from riata._common.arrays import EPS, Array, unsigned
from riata._numerics.jit import kernel

BATCH = 1024  # points handled at a time, which fit in the first-level cache
UNROLLED = 8  # points written at once, so that a short segment needs no loop


@kernel
def is_tie(step: float, direction: float, magnitude: float) -> bool:
    """Whether a step goes against its direction, or is just the rounding of values of that magnitude."""
    return (step * direction < 0) | (abs(step) <= 2 * EPS * magnitude)


@kernel
def write_segment(
    fitted: Array, start: int, stop: int, level: float, direction: float, magnitude: float
) -> None:
    """Set fitted[start:stop] to `level`, or to the level before if they tie. Later entries may be spoilt."""
    if start > 0:
        previous = fitted[unsigned(start - 1)]
        if is_tie(level - previous, direction, abs(level) + magnitude):
            level = previous
    if start + UNROLLED <= len(fitted):
        for i in range(UNROLLED):
            fitted[unsigned(start + i)] = level
        start += UNROLLED
    for i in range(start, stop):
        fitted[unsigned(i)] = level
