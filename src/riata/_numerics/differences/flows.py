"""A flow on a graph, stored as residual capacities.

Edge e has two arcs: 2e from its head, and 2e + 1 from its tail, so arc ^ 1 is the reverse of an arc. A
*fixed* edge is saturated and left out of the routing: neither of its arcs has any residual capacity. Others
are *open*.
"""

from typing import NamedTuple

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import strict_leaf_kernel

MAX_RELEASES = 30  # of one edge, lest rounding fix and release it for ever


class Adjacency(NamedTuple):
    """The arcs that leave a node are in the slots starts[node]:starts[node + 1]."""

    starts: Array
    neighbours: Array  # the node that each slot's arc leads to
    arcs: Array


class FlowData(NamedTuple):
    y: Array
    w: Array
    capacities: Array


class FlowState(NamedTuple):
    """A flow u, and a level for each node."""

    fitted: Array
    excess: Array  # w (y - fitted) - D'u
    roots: Array  # of each node's region
    pending: Array  # the task that is to solve a region, or 0 if it is solved
    residual: Array  # what each arc can still carry
    fixed: Array  # the sign of a fixed edge's flow, and 0 for an open edge


@strict_leaf_kernel
def list_arcs(tails: Array, heads: Array, adjacency: Adjacency) -> None:
    """Fill in `adjacency` by a counting sort. Its starts are zero, and two more than the nodes."""
    starts, neighbours, arcs = adjacency
    for e in range(len(tails)):
        starts[unsigned(tails[e] + 2)] += 1
        starts[unsigned(heads[e] + 2)] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for e in range(len(tails)):
        for source, target, arc in ((heads[e], tails[e], 2 * e), (tails[e], heads[e], 2 * e + 1)):
            slot = starts[unsigned(source + 1)]
            neighbours[slot] = target
            arcs[slot] = arc
            starts[unsigned(source + 1)] = slot + 1


@strict_leaf_kernel
def set_flow(c: Array, state: FlowState, tails: Array, heads: Array, flow: Array, opened: Array) -> None:
    """Fix the edges on which `flow` reaches the capacities c, and mark the others `opened`."""
    for e in range(len(c)):
        u = flow[e]
        is_open = abs(u) < c[e]
        state.excess[unsigned(heads[e])] -= u
        state.excess[unsigned(tails[e])] += u
        opened[e] = is_open
        state.fixed[e] = (not is_open) * (int(u > 0) - int(u < 0))
        state.residual[2 * e] = (c[e] - u) * is_open
        state.residual[2 * e + 1] = (c[e] + u) * is_open


@strict_leaf_kernel
def get_flow(c: Array, fixed: Array, residual: Array, flow: Array) -> None:
    for e in range(len(c)):
        flow[e] = fixed[e] * c[e] + (residual[2 * e + 1] - residual[2 * e]) / 2


@strict_leaf_kernel
def open_edge(c: Array, fixed: Array, residual: Array, e: int) -> None:
    residual[2 * e + (fixed[e] > 0)] = 2 * c[e]
    fixed[e] = 0


@strict_leaf_kernel
def release_edges(
    c: Array, state: FlowState, tails: Array, heads: Array, rounding: float, releases: Array, opened: Array
) -> tuple[bool, bool]:
    """Open each fixed edge whose ends are in the wrong order, and mark it `opened` and its region pending.

    Returns whether there are any, and whether any fixed edges step by mere rounding.
    """
    released = tied = False
    for e in range(len(c)):
        step = state.fixed[e] * (state.fitted[unsigned(heads[e])] - state.fitted[unsigned(tails[e])])
        tied |= (step != 0) & (abs(step) <= rounding)
        opened[e] = step < -rounding and releases[e] < MAX_RELEASES
        if opened[e]:
            open_edge(c, state.fixed, state.residual, e)
            releases[e] += 1
            state.pending[heads[e]] = 1
            released = True
    return released, tied
