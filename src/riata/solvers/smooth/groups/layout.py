"""The data and the state that the kernels of block descent share.

They work in units of their own, which keep float32 in range: a coefficient is multiplied by the largest
scale of a column in its block and divided by a unit of the response, so that H has a diagonal near 1 or less.
Column j carries the K coordinates from j K on. A table has a row of eight lanes, one for each lam.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.anderson import FIRST_DIFFERENCE
from riata._numerics.jit.vec8 import LANES, aligned

ROWS, GRAM, SPARSE = range(3)  # how H is held
FACTORS = 8  # the common factors that are deflated: the columns of A
DEPTH = 6  # differences that Anderson acceleration remembers: 4 fail under strong factors, and more cost time
MAX_PANEL = 24  # columns in a panel of several blocks


class ScaledHessian(NamedTuple):
    """H, on columns that each carry `outputs` coordinates. A residual stands for a change e in them.

    ROWS: H = Z'Z; row j of `matrix` is column j of Z, and the residual is -Z e, one output after another.
    GRAM: `matrix` is H, and the residual is -H e, likewise.
    SPARSE: H = Z' W Z, where W_i = diag(d_i) - v_i v_i'. The residual is -W Z e, one row after another.
    """

    kind: int
    outputs: int
    precision: float  # the relative error of its products
    matrix: Array
    indptr: Array  # these three are Z in CSC format
    indices: Array
    data: Array
    d: Array
    v: Array


class StepMetric(NamedTuple):
    """What a step assumes of H = H0 + A A'. If a block has axes, `curvatures` and `loadings` follow them."""

    diagonal: Array  # of H0
    curvatures: Array  # that diagonal, but along any axes
    shared: bool  # whether those, and l2, are the same for all the outputs of a column
    factors: Array  # A
    loadings: Array  # its squares
    axes_start: Array  # where each block's principal axes begin, or -1
    axes: Array
    correlated: Array  # the blocks whose part of H0 may be far from that diagonal
    block_kkt_scale: Array  # turns a block's scaled step into the KKT residual that it removes
    kkt_scale: Array  # turns a column's gradient into the certificate's units


class ScaledPenalty(NamedTuple):
    """Block g is the columns starts[g]:starts[g + 1]. Each level has a row of fixed parts and one of rates.

    A column in no group is a block of weight 0, and only such blocks have bounds.
    """

    starts: Array
    weights: Array
    elementwise: bool  # whether there is any l1 or l2
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class ModelBatch(NamedTuple):
    """Quadratic models in the problem's units, one a row: the loss has that `gradient` at the `anchor`."""

    anchor: Array
    gradient: Array
    coefs: Array  # the start, and then the result
    coef_scale: Array  # these two multiply into the kernels' units
    gradient_scale: Array


class SweepState(NamedTuple):
    """The tables that a descent changes. The first two are in float64, and the rest in float32."""

    coef: Array
    negative_gradient: Array  # at the start, where the residual is zero
    residual: Array
    dual_error: Array  # FACTORS rows for each output; see `deflation`
    deflated: Array  # the share of each factor that is taken out of H
    # These have K rows for each of the active columns, in their order.
    products: Array  # -H e
    step: Array  # that of the last sweep
    scaled_step: Array  # times the root of the curvature that it assumed
    total_step: Array  # e, the sum of the steps


class SweepScratch(NamedTuple):
    """Tables whose contents do not outlast a step. The first five have room for one block, in float64."""

    old: Array
    new: Array
    curvature: Array  # of the loss
    total_curvature: Array  # with l2
    spare: Array
    by_coordinate: Array
    system: Array  # the capacitance matrix of `deflation`, and the right-hand sides below it


class ActiveBlocks(NamedTuple):
    """The blocks that are swept, in the order in which they were activated."""

    block: Array  # which is the n-th
    begin: Array  # where its columns begin in `columns`
    panel_end: Array  # the n at which its panel ends
    idle: Array  # for how many visits it has stood still
    is_active: Array  # by block, not by n
    columns: Array
    panel_hessian: Array  # entry (c, i) is that of H between columns[c] and columns[c + i], within a panel


class SweepHistory(NamedTuple):
    """The memory of Anderson acceleration; see `history`."""

    slots: Array  # a table for each
    curvatures: Array


class SweepWorkspace(NamedTuple):
    state: SweepState
    scratch: SweepScratch
    active: ActiveBlocks
    history: SweepHistory


def allocate_workspaces(count: int, starts: Array, outputs: int, width: int) -> list[SweepWorkspace]:
    """For blocks that begin at those columns, and a residual with `width` rows for each output.

    All the tables are cut from one array: fresh memory is far cheaper in one large piece.
    """
    n_columns = int(starts[-1])
    size = outputs * n_columns
    block = outputs * int(np.diff(starts).max())
    residual = outputs * width
    dual = outputs * FACTORS
    doubles = dict.fromkeys(["coef", "negative_gradient"], (size,))
    doubles |= dict.fromkeys(["old", "new", "curvature", "total_curvature", "spare"], (block,))
    singles: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(["products", "step", "scaled_step", "total_step", "by_coordinate"], (size,)),
        "residual": (residual,),
        "dual_error": (dual,),
        "deflated": (FACTORS,),
        "system": (FACTORS + outputs, FACTORS),
        "slots": (FIRST_DIFFERENCE + DEPTH, 2 * size + 2 * dual + residual),
        "curvatures": (DEPTH,),
    }
    shapes = doubles | singles
    ends = [
        0,
        *accumulate(math.prod(shape) * (2 if name in doubles else 1) for name, shape in shapes.items()),
    ]

    workspaces = []
    for memory in aligned(count, ends[-1], LANES):
        tables = {}
        for (name, shape), (first, last) in zip(shapes.items(), pairwise(ends), strict=True):
            dtype = np.float64 if name in doubles else np.float32
            tables[name] = memory[first:last].ravel().view(dtype).reshape(*shape, LANES)
        block_lists = np.empty((5, len(starts)), np.intp)
        panel_hessian = np.empty((n_columns, MAX_PANEL), np.float32)
        workspaces.append(
            SweepWorkspace(
                SweepState._make(map(tables.get, SweepState._fields)),
                SweepScratch._make(map(tables.get, SweepScratch._fields)),
                ActiveBlocks._make([*block_lists, np.empty(n_columns, np.uintp), panel_hessian]),
                SweepHistory._make(map(tables.get, SweepHistory._fields)),
            )
        )
    return workspaces
