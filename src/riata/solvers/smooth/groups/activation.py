"""Which blocks are swept: those that are *awake*, being non-zero or near their threshold at some lam.

Small blocks share their products with H, as a *panel*, whose own entries of H pass each step on to the rest.
"""

import numpy as np

from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Eight, largest, spread, sqrt, table
from riata.solvers.smooth.groups.layout import (
    BEGIN,
    BLOCK,
    DEPTH,
    IDLE,
    IS_AWAKE,
    PANEL_END,
    SPARSE,
    WIDEST_PANEL,
    Metric,
    Penalty,
    Quadratic,
    Room,
)
from riata.solvers.smooth.groups.products import TILE, entry, gather
from riata.solvers.smooth.groups.steps import level, sensed, shrunk

NON_ZERO = np.inf


@part
def wake(
    q: Quadratic,
    penalty: Penalty,
    metric: Metric,
    room: Room,
    lams: Eight,
    awake: int,
    near: float,
    moved: bool,
) -> int:
    """Wake the blocks whose gradient exceeds `near` times their threshold, or those that are NON_ZERO.

    Returns how many are then awake. The state is read only if it has `moved`.
    """
    K, starts, lists, columns = q.outputs, penalty.starts, room.awake, room.columns
    before, first = awake, lists[BEGIN, awake]
    last = first
    for g in range(len(starts) - 1):
        for j in range(starts[g], 0 if lists[IS_AWAKE, g] else starts[g + 1]):
            columns[last], last = j, last + 1
    if moved:
        gather(q, table(room.state), columns, first, last, table(room.seen))
    for i in range(first * K, 0 if moved else last * K):
        table(room.seen)[i] = 0.0
    at = first
    for g in range(len(starts) - 1):
        if lists[IS_AWAKE, g]:
            continue
        squares, weight = spread(0.0), level(penalty.weights, g, lams)
        for j in range(starts[g], starts[g + 1]):
            for k in range(K):
                i = j * K + k
                if near == NON_ZERO:
                    squares += table(room.coef)[i] != 0
                    continue
                excess = table(room.pull)[i] + sensed(metric, room, np.uintp(j), k, at * K + k)
                if penalty.mixed:
                    excess = shrunk(excess, near * level(penalty.l1, np.uintp(i), lams))
                squares += excess * excess
            at += 1
        if largest(squares if near == NON_ZERO else sqrt(squares) > near * weight) or not largest(weight):
            begin = lists[BEGIN, awake]
            for j in range(starts[g], starts[g + 1]):
                columns[begin + j - starts[g]] = j
            lists[BLOCK, awake], lists[IDLE, awake], lists[IS_AWAKE, g] = g, 0, 1
            awake += 1
            lists[BEGIN, awake] = begin + starts[g + 1] - starts[g]

    for i in range(first * K, lists[BEGIN, awake] * K):  # so far they have stood still
        table(room.strides)[i] = table(room.net)[i] = 0.0
        for slot in range(DEPTH if moved else 0):
            table(room.past[slot])[len(room.state) + len(room.lag) + i] = 0.0
            table(room.past_steps[slot])[len(room.lag) + i] = 0.0
    _form_panels(q, room, before, awake)
    return awake


@part
def _form_panels(q: Quadratic, room: Room, n: int, awake: int) -> None:
    """Join the blocks from the n-th on into panels that fill whole tiles, or nearly."""
    begins, columns = room.awake[BEGIN], room.columns
    while n < awake:
        end = n + 1
        while q.kind != SPARSE and end < awake and begins[end + 1] - begins[n] <= WIDEST_PANEL:
            if 8 * ((begins[n] - begins[end]) % TILE) <= begins[end] - begins[n]:
                break
            end += 1
        for block in range(n, end):
            room.awake[PANEL_END, block] = end
            for c in range(begins[block], begins[block + 1]):
                for other in range(begins[block + 1], begins[end]):
                    room.cross[c, other - c] = entry(q, columns[c], columns[other])
        n = end
