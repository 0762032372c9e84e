"""Routing the excess of a fused signal within each region of a graph.

Edge e has two arcs: 2e from its head, and 2e + 1 from its tail. `spare` is what each can still carry. A held
edge carries all that it can, in the direction of `held`, and has none to spare either way.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from riata._common.arrays import EPS, Array
from riata._numerics.jit import strict_leaf_kernel

WORK_PER_CALL = 2_000_000  # nodes settled between returns to Python
MAX_RELEASES = 30  # of one edge, lest rounding hold and release it for ever
ROOM = 0.02  # a spanning tree avoids the edges that have less than this share of their range to spare
FREE_ROUNDS = 30  # after which pushes keep to one direction, and so must end


class State(NamedTuple):
    """A flow u, and the excess w (y - fitted) - D'u that it leaves at each node."""

    first: Array  # where each node's arcs begin in the next two
    far: Array
    arcs: Array
    y: Array
    w: Array
    fitted: Array
    excess: Array
    roots: Array
    due: Array  # not zero where a region is still to be settled
    c: Array
    spare: Array
    held: Array
    releases: Array


@strict_leaf_kernel
def list_arcs(tails: Array, heads: Array, first: Array, far: Array, arcs: Array) -> None:
    for e in range(len(tails)):
        first[uintp(tails[e] + 2)] += 1
        first[uintp(heads[e] + 2)] += 1
    for node in range(2, len(first)):
        first[node] += first[node - 1]
    for e in range(len(tails)):
        for near, other, arc in ((heads[e], tails[e], 2 * e), (tails[e], heads[e], 2 * e + 1)):
            slot = first[uintp(near + 1)]
            far[slot], arcs[slot], first[uintp(near + 1)] = other, arc, slot + 1


@strict_leaf_kernel
def load(state: State, tails: Array, heads: Array, flow: Array, joined: Array) -> None:
    """Hold the saturated edges of a flow, and mark the others `joined`."""
    c, excess, spare, held = state.c, state.excess, state.spare, state.held
    for e in range(len(c)):
        u = flow[e]
        excess[uintp(heads[e])] -= u
        excess[uintp(tails[e])] += u
        joined[e] = free = abs(u) < c[e]
        held[e] = (not free) * (int(u > 0) - int(u < 0))
        spare[2 * e], spare[2 * e + 1] = (c[e] - u) * free, (c[e] + u) * free


@strict_leaf_kernel
def unload(state: State, flow: Array) -> None:
    c, spare, held = state.c, state.spare, state.held
    for e in range(len(c)):
        flow[e] = held[e] * c[e] + (spare[2 * e + 1] - spare[2 * e]) / 2


@strict_leaf_kernel
def _open(state: State, e: int) -> None:
    state.spare[2 * e + (state.held[e] > 0)], state.held[e] = 2 * state.c[e], 0


@strict_leaf_kernel
def release(state: State, tails: Array, heads: Array, rounding: float, joined: Array) -> tuple[bool, bool]:
    """Open each held edge whose ends are in the wrong order, and mark it `joined` and its region due.

    Returns whether there are any, and whether any others step by mere rounding.
    """
    fitted, held, released, tied = state.fitted, state.held, False, False
    for e in range(len(held)):
        step = held[e] * (fitted[uintp(heads[e])] - fitted[uintp(tails[e])])
        tied |= (step != 0) & (abs(step) <= rounding)
        joined[e] = step < -rounding and state.releases[e] < MAX_RELEASES
        if joined[e]:
            _open(state, e)
            state.releases[e] += 1
            state.due[heads[e]] = released = True
    return released, tied


@strict_leaf_kernel
def settle(state: State, work: Array, share: int, seed: int, beyond: tuple[float, float], deep: bool) -> int:
    """Level or cut each region from `seed` on that is due with this `share`; if `deep`, its parts too.

    Returns the node to resume from. A region with no weight cannot absorb an excess. It is put `beyond` the
    range of y, so that the edges that bring the excess are found to be in the wrong order.
    """
    members, label, effort = work[0], work[1], 0  # labels are 0 between regions
    fitted, due, roots = state.fitted, state.due, state.roots
    while seed < len(due) and effort < WORK_PER_CALL:
        if due[seed] != share:
            seed += 1
            continue
        size, total, mass, magnitude = _span(state, work, seed)
        anchor, shift, tiny = fitted[seed], total / mass if mass > 0 else 0.0, 16 * EPS * magnitude / size
        level = anchor + shift if mass > 0 or total == 0 else beyond[int(total > 0)]
        sign = _route(state, work, size, tiny) if _drain(state, work, size, anchor, shift, tiny) else 0
        if sign:
            _cut(state, work, size, sign)
        for j in range(size):
            node = members[j]
            label[node], roots[node], fitted[node] = 0, seed, level
            due[node] = share if sign and deep else 0
        effort += size
    return seed


@strict_leaf_kernel
def _span(state: State, work: Array, seed: int) -> tuple[int, float, float, float]:
    """List the region of `seed` along a spanning tree, and open the edges that are held within it.

    Returns its size, its excess at the level of `seed`, its weight, and the magnitude of what was summed.
    A member's label is its place plus 2, and its link is the arc to its parent. Nodes labelled 1 wait, in
    case a roomier edge leads to them.
    """
    first, far, arcs, y, w, fitted, excess, _, _, _, spare, _, _ = state
    members, label, parents, links, hosts, slots = work[0], work[1], work[2], work[3], work[4], work[5]
    members[0], label[seed], size, j, late, taken = seed, 2, 1, 0, 0, 0
    anchor, total, lost, mass, magnitude = fitted[seed], 0.0, 0.0, 0.0, 0.0
    while j < size:
        node = members[uintp(j)]
        own = excess[node] + w[node] * (fitted[node] - anchor) + lost
        total, lost = total + own, own - (total + own - total)  # Kahan's sum: one node bears its error
        mass += w[node]
        magnitude += w[node] * abs(y[node] - anchor) + abs(excess[node])
        for slot in range(first[node], first[node + 1]):
            other, arc = far[slot], arcs[slot]
            out, back, seen = spare[arc], spare[uintp(arc ^ 1)], label[other]
            if out + back == 0:
                if seen > 0:
                    _open(state, int(arc) // 2)
            elif seen < 2 and out > ROOM * back and back > ROOM * out:
                members[uintp(size)], parents[uintp(size)], links[uintp(size)] = other, node, arc ^ 1
                label[other] = size + 2
                size += 1
            elif seen == 0:
                hosts[uintp(late)], slots[uintp(late)], label[other] = node, slot, 1
                late += 1
        j += 1
        while j == size and taken < late:
            node, slot, taken = hosts[taken], slots[taken], taken + 1
            if label[far[slot]] == 1:
                members[size], parents[size], links[size] = far[slot], node, arcs[slot] ^ 1
                label[far[slot]], size = size + 2, size + 1
    return size, total, mass, magnitude


@strict_leaf_kernel
def _push(state: State, node: int, other: int, arc: int) -> None:
    """Move as much as the arc from `node` to `other` allows of the node's excess, of either sign."""
    excess, spare, out, back = state.excess, state.spare, uintp(arc), uintp(arc ^ 1)
    amount = excess[node] if excess[node] < spare[out] else spare[out]
    amount = amount if amount > -spare[back] else -spare[back]
    spare[out] -= amount
    spare[back] += amount
    excess[node] -= amount
    excess[other] += amount


@strict_leaf_kernel
def _drain(state: State, work: Array, size: int, anchor: float, shift: float, tiny: float) -> bool:
    """Level a region, and pass each excess to the node's parent, or else to its other earlier neighbours.

    That is all that most regions need. Returns whether any excess is left on the way.
    """
    first, far, arcs, _, w, fitted, excess, _, _, _, _, _, _ = state
    members, label, parents, links, blocked = work[0], work[1], work[2], work[3], False
    for j in range(size - 1, -1, -1):
        node = members[uintp(j)]
        excess[node] += w[node] * (fitted[node] - anchor - shift)
        if j:
            _push(state, node, parents[uintp(j)], links[uintp(j)])
        if j and abs(excess[node]) > tiny:
            for slot in range(first[node], first[node + 1]):
                if label[far[slot]] < label[node]:
                    _push(state, node, far[slot], arcs[slot])
            blocked |= abs(excess[node]) > tiny
    return blocked


@strict_leaf_kernel
def _route(state: State, work: Array, size: int, tiny: float) -> int:
    """Push-relabel: move the excesses of one sign, the more numerous, towards those of the other.

    Returns that sign if some are stranded, among the nodes labelled `size`; else 0.
    """
    first, far, arcs, _, _, _, excess, _, _, _, spare, _, _ = state
    members, label, queue, active, sign, rounds = work[0], work[1], work[2], work[3], 1, 0
    while True:
        count, balance, reached = 0, 0, 0
        for j in range(size):
            node = members[uintp(j)]
            label[node], queue[uintp(count)] = size, node
            count += abs(excess[node]) > tiny
        for j in range(count):
            balance += 1 if excess[queue[j]] > 0 else -1
        if rounds < FREE_ROUNDS:
            sign, rounds = 1 if balance >= 0 else -1, rounds + 1
        for j in range(count):
            if sign * excess[queue[j]] < 0:
                queue[reached], label[queue[j]] = queue[j], 0
                reached += 1
        j, waiting, inwards = 0, 0, np.uint32(sign > 0)
        while j < reached:  # label each node by its distance from those
            node = queue[uintp(j)]
            active[uintp(waiting)], distance = node, label[node] + 1
            waiting += sign * excess[node] > tiny
            for slot in range(first[node], first[node + 1]):
                other = far[slot]
                if label[other] == size and spare[uintp(arcs[slot] ^ inwards)] > 0:
                    label[other], queue[uintp(reached)] = distance, other
                    reached += 1
            j += 1
        if not waiting:
            stranded = 0.0
            for j in range(size):
                stranded += sign * excess[members[j]] * (label[members[j]] == size)
            return sign if reached > 0 and stranded > size * tiny else 0
        _discharge(state, work, size, waiting, sign, tiny)


@strict_leaf_kernel
def _discharge(state: State, work: Array, size: int, waiting: int, sign: int, tiny: float) -> None:
    """Push down the labels, farthest node first, until so many are raised that all had better be renewed."""
    first, far, arcs, _, _, _, excess, _, _, _, spare, _, _ = state
    label, ring, outwards = work[1], work[3], np.uint32(sign < 0)
    read, write, relabels = waiting - 1, size, 0  # the ring of active nodes is filled downwards
    while read != write and 6 * relabels <= size:
        node, read = ring[uintp(read)], read - 1 if read else size
        while sign * excess[node] > tiny and label[node] < size:
            nearest = size
            for slot in range(first[node], first[node + 1]):
                other = far[slot]
                if (spare[uintp(arcs[slot] ^ outwards)] > 0) & (label[other] < label[node]):
                    idle = sign * excess[other] <= tiny
                    _push(state, node, other, arcs[slot])
                    if idle & (sign * excess[other] > tiny):
                        ring[uintp(write)], write = other, write - 1 if write else size
                    if excess[node] == 0:
                        break
                if spare[uintp(arcs[slot] ^ outwards)] > 0:
                    nearest = min(nearest, label[other] + 1)
            if sign * excess[node] > tiny:
                label[node], relabels = nearest, relabels + 1


@strict_leaf_kernel
def _cut(state: State, work: Array, size: int, sign: int) -> None:
    """Hold the edges that part the nodes labelled `size` from the rest of their region."""
    first, far, arcs, _, _, _, _, _, _, _, spare, held, _ = state
    members, label = work[0], work[1]
    for j in range(size):
        node = members[j]
        for slot in range(first[node], first[node + 1] if label[node] == size else 0):
            arc = arcs[slot] ^ int(sign < 0)
            if spare[arc ^ 1] > 0 and label[far[slot]] < size:
                held[arc >> 1], spare[arc ^ 1] = -1 if arc & 1 else 1, 0.0
