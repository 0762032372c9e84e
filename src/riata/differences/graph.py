"""The fused signal on any graph, exactly.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_e c_e |t_head(e) - t_tail(e)|

The dual is a flow |u_e| <= c_e from head to tail, with w (y - t) = D'u; it is saturated from each higher node
to each lower neighbour. Give a region its mean level and route its excess: if all of it finds a way, the
region is one piece; if not, the saturated cut parts the nodes above that level from those below.

An approximate flow says where most cuts lie. Its saturated edges are held, the regions between them are
solved exactly, and any held edge whose ends come out in the wrong order is released, until none does.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from riata.arrays import EPS, Array, frozen
from riata.compiled import kernel
from riata.differences.lattice import Lattice

WORK_PER_CALL = 2_000_000  # nodes settled between returns to Python


class Graph:
    """Edges (tail, head) on `n` nodes."""

    def __init__(self, n: int, tails: Array, heads: Array) -> None:
        self.n, self.tails, self.heads = n, np.array(tails, np.intp), np.array(heads, np.intp)

    @cached_property
    def arcs(self) -> tuple[Array, Array, Array]:
        """Each node's first arc; each arc's far node; its number: 2e from edge e's head, else 2e + 1."""
        return _list_arcs(self.n, self.tails, self.heads)

    @cached_property
    def lattice(self) -> Lattice | None:
        """The edges as a lattice, if they are one."""
        return Lattice.of(self.n, self.tails, self.heads)

    def components(self, joined: Array) -> Array:
        """A label for each node, shared by those that the `joined` edges connect."""
        ends = self.tails[joined], self.heads[joined]
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(self.n, self.n))
        return connected_components(links, directed=False)[1].astype(np.intp)

    def differences(self, values: Array) -> Array:
        """D values."""
        return _differences(self.tails, self.heads, frozen(np.ascontiguousarray(values, float)))

    def divergence(self, flow: Array) -> Array:
        """D' flow."""
        return np.bincount(self.heads, flow, self.n) - np.bincount(self.tails, flow, self.n).astype(float)


def fuse_graph(
    graph: Graph, y: Array, weights: ArrayLike, costs: ArrayLike, start: Array | None = None
) -> tuple[Array, Array]:
    """The minimiser, with exact ties, and its flow. Weights may be zero.

    `start` is a guess at the flow, saturated just where steps are expected, and balanced at weightless nodes.
    """
    w = np.array(np.broadcast_to(weights, graph.n), float)
    anchor = y[w.argmax()]
    mean = anchor + w @ (y - anchor) / w.sum()
    y = np.where(w > 0, y, mean)
    centred = y - mean
    # No edge need carry more than all the excess there is; a larger cost would only cost digits.
    c = np.minimum(np.broadcast_to(costs, len(graph.tails)), 2 * w @ np.abs(centred))
    flow = np.zeros(len(c)) if start is None else np.clip(start, -c, c)
    if start is None and graph.lattice and c.any():
        graph.lattice.improve(centred, w, c, flow)
    # A weightless node could not absorb a held flow that is not known to balance.
    released = (w == 0)[graph.tails] | (w == 0)[graph.heads] if start is None and not w.all() else False
    state, rounding = Routing(graph, y, w, c, flow, released), 16 * EPS * np.abs(y).max()
    fitted = state.fitted
    while not state.settled.all():
        state.settle(recurse=True)
        steps = graph.differences(fitted)
        steps *= state.held
        state.release(wrong := np.flatnonzero((steps <= rounding) & (state.held != 0)))
    if steps[wrong].any():  # a cut between equal levels, which rounding has set apart
        labels = graph.components(np.abs(graph.differences(fitted)) <= rounding)
        levels = np.empty(graph.n)
        levels[labels] = fitted
        fitted = levels[labels]
    return fitted, state.flow()


def least_scale(graph: Graph, supply: Array, costs: Array) -> float:
    """The least multiple of `costs` that can carry `supply`, which is balanced over each connected set.

    Dinkelbach's method: route all that can be, widen the edges until the cut would pass the rest, and go on
    from the same flow.
    """
    cut, stranded = graph.differences(supply > 0) != 0, supply
    scale, flow, ones = 0.0, np.zeros(len(costs)), np.ones(graph.n)
    while width := costs[cut].sum():
        scale = (scale + stranded[stranded > 0].sum() / width) * (1 + 16 * EPS)
        state = Routing(graph, np.array(supply), ones, scale * costs, flow, False)
        state.settle(recurse=False)
        cut, stranded, flow = state.held != 0, state.excess, state.flow()
    return float(scale)


class Routing:
    """A flow, with its saturated edges held, and the excess w (y - fitted) - D'u that it leaves."""

    def __init__(self, graph: Graph, y: Array, w: Array, c: Array, flow: Array, released: ArrayLike) -> None:
        self.graph, self.y, self.w, self.c, self.fitted = graph, y, w, c, y.copy()
        self.excess, self.spare = np.zeros(graph.n), np.empty(2 * len(c))
        self.held, self.released = np.empty(len(c), np.int8), np.full(len(c), released)
        self.settled, self.work = np.zeros(graph.n, bool), np.zeros((4, graph.n + 1), np.uint32)
        _hold(graph.tails, graph.heads, c, flow, self.excess, self.spare, self.held, self.released)

    def settle(self, recurse: bool) -> None:
        """Level or cut each unsettled region; and, to `recurse`, each side of every cut in its turn."""
        node, arrays = 0, (self.y, self.w, self.excess, self.spare, self.held, self.fitted, self.settled)
        while node < self.graph.n:
            node = _settle(*self.graph.arcs, *arrays, self.work, node, recurse)

    def release(self, wrong: Array) -> None:
        arrays = self.c, self.spare, self.held, self.released, self.settled
        _release(*self.graph.arcs, self.graph.heads, wrong, *arrays, self.work[0])

    def flow(self) -> Array:
        return self.held * self.c + (self.spare[1::2] - self.spare[::2]) / 2


@kernel
def _differences(tails: Array, heads: Array, values: Array) -> Array:
    steps = np.empty(len(tails))
    for e in range(len(tails)):
        steps[e] = values[np.uintp(heads[e])] - values[np.uintp(tails[e])]
    return steps


@kernel
def _list_arcs(n: int, tails: Array, heads: Array) -> tuple[Array, Array, Array]:
    first = np.zeros(n + 2, np.uint32)
    far, arcs = np.empty(2 * len(tails), np.uint32), np.empty(2 * len(tails), np.uint32)
    for e in range(len(tails)):
        first[tails[e] + 2] += 1
        first[heads[e] + 2] += 1
    for node in range(n):
        first[node + 2] += first[node + 1]
    for e in range(len(tails)):
        for near, other, arc in ((heads[e], tails[e], 2 * e), (tails[e], heads[e], 2 * e + 1)):
            far[first[near + 1]], arcs[first[near + 1]] = other, arc
            first[near + 1] += 1
    return first, far, arcs


@kernel
def _hold(
    tails: Array,
    heads: Array,
    c: Array,
    flow: Array,
    excess: Array,
    spare: Array,
    held: Array,
    released: Array,
) -> None:
    """Load a flow. `spare` is what each arc can still carry; a held edge carries `held * c`, and has none."""
    for e in range(len(c)):
        tail, head, u = np.uintp(tails[e]), np.uintp(heads[e]), flow[e]
        excess[head] -= u
        excess[tail] += u
        hold = (abs(u) == c[e]) & (not released[e])
        held[e] = hold * (int(u > 0) - int(u < 0))
        spare[2 * e], spare[2 * e + 1] = (c[e] - u) * (not hold), (c[e] + u) * (not hold)


@kernel
def _settle(
    first: Array,
    far: Array,
    arcs: Array,
    y: Array,
    w: Array,
    excess: Array,
    spare: Array,
    held: Array,
    fitted: Array,
    settled: Array,
    work: Array,
    seed: int,
    recurse: bool,
) -> int:
    """Level or cut the region of each unsettled node from `seed` on. Returns the node to resume from."""
    members, parents, label, queue = work[0], work[1], work[2], work[3]  # labels are 0 between regions
    effort = 0
    while seed < len(y) and effort < WORK_PER_CALL:
        if settled[seed]:
            seed += 1
            continue
        members[0], label[seed], size, j = seed, 1, 1, 0
        anchor, total, lost, mass, magnitude = fitted[seed], 0.0, 0.0, 0.0, 0.0
        while j < size:
            node = members[j]
            own = excess[node] + w[node] * (fitted[node] - anchor) + lost
            total, lost = total + own, own - (total + own - total)  # Kahan's sum: one node bears its error
            mass += w[node]
            magnitude += w[node] * abs(y[node] - anchor) + abs(excess[node])
            for slot in range(first[node], first[node + 1]):
                other, arc = far[slot], arcs[slot]
                if (label[other] == 0) & (spare[arc] + spare[arc ^ 1] > 0):
                    members[size], parents[size], label[other] = other, slot, 1
                    queue[size] = node
                    size += 1
            j += 1
        effort += size
        shift, tiny = total / mass if mass > 0 else 0.0, 16 * EPS * magnitude / size
        for j in range(size):
            node = members[j]
            excess[node] += w[node] * (fitted[node] - anchor - shift)
            fitted[node] = anchor + shift
        blocked = False
        for j in range(size - 1, 0, -1):  # most regions drain along their spanning tree
            node, arc = members[j], arcs[parents[j]]
            amount = min(max(excess[node], -spare[arc]), spare[arc ^ 1])
            spare[arc ^ 1] -= amount
            spare[arc] += amount
            excess[node] -= amount
            excess[queue[j]] += amount
            blocked |= abs(excess[node]) > tiny
        cut = blocked and _route(first, far, arcs, excess, spare, members[:size], label, queue, tiny)
        for j in range(size if cut else 0):
            node = members[j]
            for slot in range(first[node], first[node + 1] if label[node] == size else 0):
                arc = arcs[slot]
                if spare[arc ^ 1] > 0 and label[far[slot]] < size:
                    held[arc >> 1], spare[arc ^ 1] = -1 if arc & 1 else 1, 0.0
        for j in range(size):
            label[members[j]], settled[members[j]] = 0, not (cut and recurse)
    return seed


@kernel
def _route(
    first: Array,
    far: Array,
    arcs: Array,
    excess: Array,
    spare: Array,
    members: Array,
    label: Array,
    queue: Array,
    tiny: float,
) -> bool:
    """Push excess towards deficits (push-relabel). True if some is stranded, among nodes labelled `size`."""
    size = len(members)
    while True:
        reached = 0
        for node in members:  # label each node by its distance from a deficit
            short = excess[node] < -tiny
            label[node], queue[reached] = 0 if short else size, node
            reached += short
        j = 0
        while j < reached:
            node = queue[j]
            for slot in range(first[node], first[node + 1]):
                if (spare[arcs[slot] ^ 1] > 0) & (label[far[slot]] == size):
                    label[far[slot]], queue[reached] = label[node] + 1, far[slot]
                    reached += 1
            j += 1
        read = write = size  # a ring of active nodes, filled downwards, farthest first
        for j in range(reached - 1, -1, -1):
            queue[write] = queue[j]
            write -= excess[queue[j]] > tiny
        if read == write:
            stranded = 0.0
            for node in members:
                stranded += excess[node] * (label[node] == size)
            return reached > 0 and stranded > size * tiny
        relabels = 0
        while read != write and 2 * relabels <= size:
            node = queue[read]
            read = read - 1 if read else size
            while excess[node] > tiny and label[node] < size:
                nearest = size
                for slot in range(first[node], first[node + 1]):
                    other, arc = far[slot], arcs[slot]
                    if spare[arc] > 0 and label[other] >= label[node]:
                        nearest = min(nearest, label[other] + 1)
                    elif spare[arc] > 0:
                        amount = min(excess[node], spare[arc])
                        if excess[other] <= tiny < excess[other] + amount:
                            queue[write] = other
                            write = write - 1 if write else size
                        spare[arc] -= amount
                        spare[arc ^ 1] += amount
                        excess[node] -= amount
                        excess[other] += amount
                        if excess[node] == 0:
                            break
                if excess[node] > tiny:
                    label[node] = nearest
                    relabels += 1


@kernel
def _release(
    first: Array,
    far: Array,
    arcs: Array,
    heads: Array,
    wrong: Array,
    c: Array,
    spare: Array,
    held: Array,
    released: Array,
    settled: Array,
    stack: Array,
) -> None:
    """Release the `wrong` edges, and unsettle all that it is joined to.

    An edge once released is reopened with its region, so that every round releases a new one, or is the last.
    """
    for e in wrong:
        if not released[e]:
            released[e] = True
            stack[0], top = heads[e], 1
            settled[heads[e]] = False
            while top:
                top -= 1
                node = stack[top]
                for slot in range(first[node], first[node + 1]):
                    edge = arcs[slot] >> 1
                    if held[edge] and released[edge]:
                        spare[2 * edge + (held[edge] > 0)], held[edge] = 2 * c[edge], 0
                    if settled[far[slot]] and spare[2 * edge] + spare[2 * edge + 1] > 0:
                        settled[far[slot]], stack[top] = False, far[slot]
                        top += 1
