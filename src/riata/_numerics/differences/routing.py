"""A maximum flow within each region of a graph: it shows that the region has one level, or finds its cut.

Give the region its weighted mean, so that its excesses sum to zero. Most regions can pass them along a
spanning tree. The others go on to push-relabel with global relabelling (Goldberg and Tarjan, 1988).
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array, unsigned
from riata._numerics.differences.flows import Adjacency, FlowData, FlowState, open_edge
from riata._numerics.jit import strict_leaf_kernel

NODES_PER_CALL = 2_000_000  # between returns to Python, where Ctrl-C is seen
MIN_TREE_RESIDUAL = 0.02  # a spanning tree avoids an edge with less than this share of its range either way
MAX_SIGN_CHOICES = 30  # rounds of push-relabel, after which pushes keep to one sign, and so must end
NODES_PER_RELABEL = 6  # with more relabels than one for so many nodes, a global relabelling is quicker
UNSEEN, DEFERRED, FIRST_PLACE = range(3)  # labels in a spanning tree: a member's is FIRST_PLACE + its place


class RoutingWorkspace(NamedTuple):
    """One thread's vectors of uint32, each one longer than the nodes."""

    members: Array  # of the region, parents before children
    labels: Array  # by node: UNSEEN between regions, and a distance during push-relabel
    parents: Array  # of each member; reused as push-relabel's breadth-first queue
    parent_arcs: Array  # from each member; reused as push-relabel's queue of active nodes
    deferred_parents: Array  # for nodes that so far only a nearly saturated edge leads to
    deferred_slots: Array


@strict_leaf_kernel
def solve_regions(
    graph: Adjacency,
    data: FlowData,
    state: FlowState,
    work: RoutingWorkspace,
    task: int,
    root: int,
    extremes: tuple[float, float],
    recursive: bool,
) -> int:
    """Level or cut each region of this `task`, from the node `root` on; if `recursive`, its parts too.

    Returns the node to resume from. A region with no weight cannot absorb an excess. It is put at one of the
    `extremes`, beyond the range of y, so that the edges that bring the excess come out in the wrong order.
    """
    done = 0
    while root < len(state.pending) and done < NODES_PER_CALL:
        if state.pending[root] != task:
            root += 1
            continue
        size, total, weight, magnitude = _spanning_tree(graph, data, state, work, root)
        anchor = state.fitted[root]
        shift = total / weight if weight > 0 else 0.0
        level = anchor + shift if weight > 0 or total == 0 else extremes[int(total > 0)]
        rounding = 16 * EPS * magnitude / size  # an excess that counts as none
        sign = 0
        if _push_along_tree(graph, data.w, state, work, size, anchor, shift, rounding):
            sign = _push_relabel(graph, state, work, size, rounding)
        if sign:
            _fix_cut(graph, state, work, size, sign)
        for j in range(size):
            node = work.members[j]
            work.labels[node] = UNSEEN
            state.roots[node] = root
            state.fitted[node] = level
            state.pending[node] = task if sign and recursive else 0
        done += size
    return root


@strict_leaf_kernel
def _spanning_tree(
    graph: Adjacency, data: FlowData, state: FlowState, work: RoutingWorkspace, root: int
) -> tuple[int, float, float, float]:
    """List the region of `root` breadth first, and open the edges that are fixed within it.

    Returns its size, its excess at the level of `root`, its weight, and the magnitude of what was summed.
    """
    starts, neighbours, arcs = graph
    members, labels, parents, parent_arcs, deferred_parents, deferred_slots = work
    members[0] = root
    labels[root] = FIRST_PLACE
    anchor = state.fitted[root]
    size = 1
    visited = deferred = resumed = 0
    total = compensation = weight = magnitude = 0.0
    while visited < size:
        node = members[unsigned(visited)]
        own = state.excess[node] + data.w[node] * (state.fitted[node] - anchor) + compensation
        compensation = own - (total + own - total)  # Kahan's sum, since one node must bear all its error
        total += own
        weight += data.w[node]
        magnitude += data.w[node] * abs(data.y[node] - anchor) + abs(state.excess[node])
        for slot in range(starts[node], starts[node + 1]):
            other, arc = neighbours[slot], arcs[slot]
            out, back = state.residual[arc], state.residual[unsigned(arc ^ 1)]
            label = labels[other]
            if out + back == 0:
                if label != UNSEEN:
                    open_edge(data.capacities, state.fixed, state.residual, int(arc) // 2)
            elif label < FIRST_PLACE and out > MIN_TREE_RESIDUAL * back and back > MIN_TREE_RESIDUAL * out:
                members[unsigned(size)] = other
                parents[unsigned(size)] = node
                parent_arcs[unsigned(size)] = arc ^ 1
                labels[other] = FIRST_PLACE + size
                size += 1
            elif label == UNSEEN:
                deferred_parents[unsigned(deferred)] = node
                deferred_slots[unsigned(deferred)] = slot
                labels[other] = DEFERRED
                deferred += 1
        visited += 1
        while visited == size and resumed < deferred:  # no better edge turned up
            slot = deferred_slots[resumed]
            if labels[neighbours[slot]] == DEFERRED:
                members[size] = neighbours[slot]
                parents[size] = deferred_parents[resumed]
                parent_arcs[size] = arcs[slot] ^ 1
                labels[neighbours[slot]] = FIRST_PLACE + size
                size += 1
            resumed += 1
    return size, total, weight, magnitude


@strict_leaf_kernel
def _push(excess: Array, residual: Array, node: int, other: int, arc: int) -> None:
    """Move as much as the arc from `node` to `other` allows of the node's excess, of either sign."""
    out, back = unsigned(arc), unsigned(arc ^ 1)
    amount = excess[node] if excess[node] < residual[out] else residual[out]
    amount = amount if amount > -residual[back] else -residual[back]
    residual[out] -= amount
    residual[back] += amount
    excess[node] -= amount
    excess[other] += amount


@strict_leaf_kernel
def _push_along_tree(
    graph: Adjacency,
    w: Array,
    state: FlowState,
    work: RoutingWorkspace,
    size: int,
    anchor: float,
    shift: float,
    rounding: float,
) -> bool:
    """Move a region to the level anchor + shift, and pass each excess to the node's parent, or else to its
    other earlier neighbours. Returns whether any excess is left on the way.
    """
    starts, neighbours, arcs = graph
    excess = state.excess
    blocked = False
    for j in range(size - 1, -1, -1):
        node = work.members[unsigned(j)]
        excess[node] += w[node] * (state.fitted[node] - anchor - shift)
        if j == 0:
            break
        _push(excess, state.residual, node, work.parents[unsigned(j)], work.parent_arcs[unsigned(j)])
        if abs(excess[node]) > rounding:
            for slot in range(starts[node], starts[node + 1]):
                if work.labels[neighbours[slot]] < work.labels[node]:
                    _push(excess, state.residual, node, neighbours[slot], arcs[slot])
            blocked |= abs(excess[node]) > rounding
    return blocked


@strict_leaf_kernel
def _push_relabel(
    graph: Adjacency, state: FlowState, work: RoutingWorkspace, size: int, rounding: float
) -> int:
    """Move the excesses of one sign, the more numerous, towards those of the other, which are the sinks.

    Returns that sign if some are stranded, among the nodes labelled `size`; else 0.
    """
    starts, neighbours, arcs = graph
    excess = state.excess
    members, labels, queue, active = work.members, work.labels, work.parents, work.parent_arcs
    sign = 1
    rounds = 0
    while True:
        unbalanced = 0
        for j in range(size):
            node = members[unsigned(j)]
            labels[node] = size
            queue[unsigned(unbalanced)] = node
            unbalanced += abs(excess[node]) > rounding
        if rounds < MAX_SIGN_CHOICES:
            majority = 0
            for j in range(unbalanced):
                majority += 1 if excess[queue[j]] > 0 else -1
            sign = 1 if majority >= 0 else -1
            rounds += 1

        # Global relabelling: each node's distance to a sink.
        reached = 0
        for j in range(unbalanced):
            node = queue[j]
            if sign * excess[node] < 0:
                labels[node] = 0
                queue[reached] = node
                reached += 1
        reverse = np.uint32(sign > 0)  # arc ^ reverse carries this sign of excess into the arc's source
        visited = n_active = 0
        while visited < reached:
            node = queue[unsigned(visited)]
            active[unsigned(n_active)] = node
            n_active += sign * excess[node] > rounding
            distance = labels[node] + 1
            for slot in range(starts[node], starts[node + 1]):
                other = neighbours[slot]
                if labels[other] == size and state.residual[unsigned(arcs[slot] ^ reverse)] > 0:
                    labels[other] = distance
                    queue[unsigned(reached)] = other
                    reached += 1
            visited += 1

        if n_active == 0:
            stranded = 0.0
            for j in range(size):
                stranded += sign * excess[members[j]] * (labels[members[j]] == size)
            return sign if reached > 0 and stranded > size * rounding else 0
        _discharge(graph, excess, state.residual, labels, active, n_active, size, sign, rounding)


@strict_leaf_kernel
def _discharge(
    graph: Adjacency,
    excess: Array,
    residual: Array,
    labels: Array,
    active: Array,
    n_active: int,
    size: int,
    sign: int,
    rounding: float,
) -> None:
    """Push down the labels, farthest node first, until it is time for a global relabelling."""
    starts, neighbours, arcs = graph
    reverse = np.uint32(sign < 0)  # arc ^ reverse carries this sign of excess out of the arc's source
    read, write = n_active - 1, size  # `active` is a circular queue, which is filled downwards
    relabels = 0
    while read != write and NODES_PER_RELABEL * relabels <= size:
        node = active[unsigned(read)]
        read = read - 1 if read else size
        while sign * excess[node] > rounding and labels[node] < size:
            new_label = size
            for slot in range(starts[node], starts[node + 1]):
                other = neighbours[slot]
                if (residual[unsigned(arcs[slot] ^ reverse)] > 0) & (labels[other] < labels[node]):
                    was_idle = sign * excess[other] <= rounding
                    _push(excess, residual, node, other, arcs[slot])
                    if was_idle & (sign * excess[other] > rounding):
                        active[unsigned(write)] = other
                        write = write - 1 if write else size
                    if excess[node] == 0:
                        break
                if residual[unsigned(arcs[slot] ^ reverse)] > 0:
                    new_label = min(new_label, labels[other] + 1)
            if sign * excess[node] > rounding:
                labels[node] = new_label
                relabels += 1


@strict_leaf_kernel
def _fix_cut(graph: Adjacency, state: FlowState, work: RoutingWorkspace, size: int, sign: int) -> None:
    """Fix the edges that part the nodes labelled `size` from the rest of their region."""
    starts, neighbours, arcs = graph
    for j in range(size):
        node = work.members[j]
        if work.labels[node] != size:
            continue
        for slot in range(starts[node], starts[node + 1]):
            saturated = arcs[slot] ^ int(sign < 0)
            if state.residual[saturated ^ 1] > 0 and work.labels[neighbours[slot]] < size:
                state.fixed[saturated // 2] = -1 if saturated % 2 else 1
                state.residual[saturated ^ 1] = 0.0
