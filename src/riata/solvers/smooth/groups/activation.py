"""Which blocks are swept: the active ones, which are non-zero or near their threshold at some lam.

Small blocks share their products with H, as a panel, whose own entries of H pass each step on to the rest.
"""

import numpy as np

from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Eight, largest, spread, sqrt, table
from riata.solvers.smooth.groups.block_step import level, soft_threshold, with_dual_error
from riata.solvers.smooth.groups.layout import (
    MAX_PANEL,
    SPARSE,
    ActiveBlocks,
    ScaledHessian,
    ScaledPenalty,
    StepMetric,
    SweepState,
)
from riata.solvers.smooth.groups.products import TILE, entry, gather

NON_ZERO = np.inf  # in place of a share of the threshold
MAX_PADDING = 1 / 8  # the share of a panel's work that may go on filling up its last tile


@part
def activate(
    hessian: ScaledHessian,
    penalty: ScaledPenalty,
    metric: StepMetric,
    state: SweepState,
    active: ActiveBlocks,
    lams: Eight,
    n_active: int,
    share: float,
    moved: bool,
) -> int:
    """Activate the blocks whose gradient exceeds that `share` of their threshold, or those that are NON_ZERO.

    Returns how many are then active. The residual is read only if it has `moved`.
    """
    K = hessian.outputs
    starts = penalty.starts
    columns = active.columns
    products = table(state.products)

    # List the inactive columns behind the active ones, and find their products.
    first = active.begin[n_active]
    last = first
    for g in range(len(starts) - 1):
        if not active.is_active[g]:
            for j in range(starts[g], starts[g + 1]):
                columns[last] = j
                last += 1
    if moved:
        gather(hessian, table(state.residual), columns, first, last, products)

    before = n_active
    c = first
    for g in range(len(starts) - 1):
        if active.is_active[g]:
            continue
        squares = spread(0.0)
        for j in range(starts[g], starts[g + 1]):
            for k in range(K):
                if share == NON_ZERO:
                    squares += table(state.coef)[j * K + k] != 0
                    continue
                product = products[c * K + k] if moved else spread(np.float32(0))
                change = with_dual_error(product, metric.factors, table(state.dual_error), np.uintp(j), k)
                excess = table(state.negative_gradient)[j * K + k] + change
                if penalty.elementwise:
                    excess = soft_threshold(excess, share * level(penalty.l1, np.uintp(j * K + k), lams))
                squares += excess * excess
            c += 1
        weight = level(penalty.weights, np.uintp(g), lams)
        enters = squares if share == NON_ZERO else sqrt(squares) > share * weight
        if largest(enters) or not largest(weight):
            begin = active.begin[n_active]
            for j in range(starts[g], starts[g + 1]):
                columns[begin + j - starts[g]] = j
            active.block[n_active] = g
            active.idle[n_active] = 0
            active.is_active[g] = 1
            n_active += 1
            active.begin[n_active] = begin + starts[g + 1] - starts[g]

    for i in range(first * K, active.begin[n_active] * K):  # so far they have stood still
        table(state.scaled_step)[i] = 0.0
        table(state.total_step)[i] = 0.0
    _form_panels(hessian, active, before, n_active)
    return n_active


@part
def _form_panels(hessian: ScaledHessian, active: ActiveBlocks, first: int, n_active: int) -> None:
    """Join the active blocks from the `first` on into panels that fill whole tiles, or nearly."""
    begin = active.begin
    columns = active.columns
    while first < n_active:
        end = first + 1
        while hessian.kind != SPARSE and end < n_active and begin[end + 1] - begin[first] <= MAX_PANEL:
            width = begin[end] - begin[first]
            if -width % TILE <= MAX_PADDING * width:
                break
            end += 1
        for n in range(first, end):
            active.panel_end[n] = end
            for c in range(begin[n], begin[n + 1]):
                for later in range(begin[n + 1], begin[end]):
                    value = entry(hessian.kind, hessian.matrix, columns[c], columns[later])
                    active.panel_hessian[c, later - c] = value
        first = end
