"""The plain arrays that the kernels of block descent share.

They work in units of their own, which keep float32 in range: a coefficient is multiplied by the largest
scale of a column in its block and divided by a unit of the response, so that H has a diagonal near 1 or less.
Column j carries the K coordinates from j K on.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit.vec8 import LANES, aligned

ROWS, GRAM, SPARSE = range(3)  # how H is held
FACTORS = 8  # the common factors that are deflated: the columns of A
DEPTH = 10  # of Anderson's memory
WIDEST_PANEL = 24  # columns, if it has several blocks

# The rows of `Room.awake`. For the n-th block to have woken: which it is, where its columns begin, the n at
# which its panel ends, and for how many visits it has stood still. Then, for block g, whether it is awake.
BLOCK, BEGIN, PANEL_END, IDLE, IS_AWAKE = range(5)


class Quadratic(NamedTuple):
    """H, on columns that each carry `outputs` coordinates. A state stands for a change e in them.

    ROWS: H = Z'Z; row j of `matrix` is column j of Z, and the state is -Z e, one output after another.
    GRAM: `matrix` is H, and the state is -H e, likewise.
    SPARSE: H = Z' W Z, where row i of W is diag(d_i) - v_i v_i'. The state is -W Z e, one row after another.
    """

    kind: int
    outputs: int
    resolved: float  # the share of a change in the gradient that its products resolve
    matrix: Array
    indptr: Array
    indices: Array
    data: Array
    d: Array
    v: Array


class Metric(NamedTuple):
    """What a step assumes of H = H0 + A A'. If a block has axes, `curvatures` and `loadings` follow them."""

    own: Array  # the diagonal of H0
    curvatures: Array  # that, but along any axes
    shared: bool  # whether those, and l2, are the same for all the outputs of a column
    factors: Array  # A
    loadings: Array  # its squares
    places: Array  # where each block's axes begin, or -1
    axes: Array
    doubtful: Array  # the blocks whose part of H0 may be far from that diagonal
    reach: Array  # of a unit stride in each block: the change in a gradient, in the certificate's units
    strictness: Array  # turns a column's gradient into the certificate's units


class Penalty(NamedTuple):
    """Block g is the columns starts[g]:starts[g + 1]. Each level has a row of fixed parts and one of rates.

    A column in no group is a block of weight 0, and only such blocks have bounds.
    """

    starts: Array
    weights: Array
    mixed: bool  # whether there is any l1 or l2
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class Batch(NamedTuple):
    """Quadratic models in the problem's units, one a row: the loss has that `gradient` at the `anchor`."""

    anchor: Array
    gradient: Array
    coefs: Array
    units: Array  # a row of multipliers into the kernels' units for coefficients, and one for gradients


class Room(NamedTuple):
    """The working space of a descent. All but the last three are tables of lanes."""

    coef: Array
    pull: Array  # minus the gradient where the state is zero
    # These serve the step of one block.
    now: Array
    new: Array
    firm: Array
    spare: Array
    # These are in float32.
    state: Array
    lag: Array  # FACTORS rows for each output; see `deflation`
    keep: Array
    give: Array  # how far each coefficient yields to a unit gradient
    # These have K rows for each of the `columns`.
    seen: Array  # -H e
    step: Array
    strides: Array  # the step, in the units in which its length counts
    net: Array  # the sum of the steps
    past: Array  # Anderson's memory of the state, the lag and `net`
    past_steps: Array
    overlaps: Array  # the products of those steps
    system: Array  # for a small Cholesky factor, and the right-hand sides below it
    columns: Array  # those of the blocks that are awake, in the order of a sweep
    awake: Array  # see its rows above
    cross: Array  # entry (c, i) is that of H between columns[c] and columns[c + i], within a panel


def rooms_for(count: int, starts: Array, outputs: int, width: int) -> list[Room]:
    """For blocks that begin at those columns, and a state with `width` rows for each output.

    All the tables are cut from one array: fresh memory is far cheaper in one large piece.
    """
    size, block = outputs * int(starts[-1]), outputs * int(np.diff(starts).max())
    state, lag = outputs * width, outputs * FACTORS
    shapes: list[tuple[tuple[int, ...], type]]
    shapes = [((rows,), np.float64) for rows in (size, size, block, block, block, block)]
    shapes += [((rows,), np.float32) for rows in (state, lag, FACTORS, size, size, size, size, size)]
    shapes += [((DEPTH, rows), np.float32) for rows in (state + lag + size, lag + size, DEPTH)]
    shapes += [((DEPTH + 1 + outputs, DEPTH), np.float32)]
    ends = [0, *accumulate(math.prod(shape) * np.dtype(kind).itemsize // 4 for shape, kind in shapes)]
    rooms = []
    for whole in aligned(count, ends[-1], LANES):
        pieces = zip(shapes, pairwise(ends), strict=True)
        tables = [whole[a:b].ravel().view(kind).reshape(*shape, LANES) for (shape, kind), (a, b) in pieces]
        lists = np.empty(starts[-1], np.uintp), np.empty((5, len(starts)), np.intp)
        rooms.append(Room._make([*tables, *lists, np.empty((starts[-1], WIDEST_PANEL), np.float32)]))
    return rooms
