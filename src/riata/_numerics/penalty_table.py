"""A separable penalty as kernels read it: a table with a column for each coefficient."""

from riata._numerics.jit import inlined

# Each of the first three is a fixed part, and the row after it is the rate at which that grows with lam.
L1, RIDGE, FOLDED, LOWER, UPPER, NORM = 0, 2, 4, 6, 7, 8


@inlined
def folded_slope(size: float, level: float, gamma: float, flat: float) -> float:
    """SCAD or MCP, at |b| = size: `level` up to flat * level, then evenly down to 0 at gamma * level."""
    return min(max((gamma * level - size) / (gamma - flat), 0.0), level) if level > 0 else 0.0
