"""The fused signal on any graph, exactly.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_e c_e |t_head(e) - t_tail(e)|

The dual is a flow |u_e| <= c_e from head to tail, with w (y - t) = D'u; it is saturated from each higher node
to each lower neighbour. Give a region its mean level and route its excess: if all of it finds a way, the
region is one piece; if not, the saturated cut parts the nodes above that level from those below.

An approximate flow says where most cuts lie. Its saturated edges are held, the regions between them are
solved exactly, and any held edge whose ends come out in the wrong order is released, until none does. Each
release lowers the dual objective, so that ends.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from riata._common.arrays import EPS, Array, frozen
from riata._numerics.differences import regions, routing
from riata._numerics.differences.lattice import Lattice
from riata._numerics.jit import kernel
from riata._numerics.threads import in_pieces, own_threads

LARGE = 20_000  # nodes, from which threads pay
SHARES = 12  # of the regions of such a graph, which the threads take in turn


class Graph:
    """Edges (tail, head) on `n` nodes."""

    def __init__(self, n: int, tails: Array, heads: Array) -> None:
        self.n = n
        self.tails, self.heads = (frozen(np.ascontiguousarray(ends, np.intp)) for ends in (tails, heads))

    @cached_property
    def arcs(self) -> tuple[Array, Array, Array]:
        """Each node's first arc; each arc's far node; and its number, as `routing` counts them."""
        first, (far, arcs) = np.zeros(self.n + 2, np.uint32), np.empty((2, 2 * len(self.tails)), np.uint32)
        routing.list_arcs(self.tails, self.heads, first, far, arcs)
        return first, far, arcs

    @cached_property
    def lattice(self) -> Lattice | None:
        """The edges as a lattice, if they are one."""
        return Lattice.of(self.n, self.tails, self.heads)

    def components(self, joined: Array) -> Array:
        """A label for each node, shared by those that the `joined` edges connect."""
        roots = (nodes := np.arange(self.n, dtype=np.uint32)).copy()
        regions.join(roots, self.tails, self.heads, joined)
        return np.cumsum(roots == nodes)[roots] - 1

    def differences(self, values: Array) -> Array:
        """D values."""
        steps = np.empty(len(self.tails))
        _differences(self.tails, self.heads, frozen(np.ascontiguousarray(values, float)), steps)
        return steps

    def divergence(self, flow: Array) -> Array:
        """D' flow."""
        return np.bincount(self.heads, flow, self.n) - np.bincount(self.tails, flow, self.n).astype(float)


def fuse_graph(
    graph: Graph, y: Array, weights: ArrayLike, costs: ArrayLike, start: Array | None = None
) -> tuple[Array, Array]:
    """The minimiser, with exact ties, and its flow. Weights may be zero.

    `start` is a guess at the flow, saturated just where steps are expected.
    """
    w = np.full(graph.n, weights, float)
    anchor = y[w.argmax()]
    mean = anchor + np.einsum("i,i", w, y - anchor) / w.sum()
    y = np.where(w > 0, y, mean)
    centred = y - mean
    # No edge need carry more than all the excess there is; a larger cost would only cost digits.
    c = np.minimum(costs, 2 * np.einsum("i,i", w, np.abs(centred)), out=np.empty(len(graph.tails)))
    with own_threads(graph.n >= LARGE):
        if graph.lattice and c.any():
            with np.errstate(all="ignore"):  # what single precision cannot hold only spoils the guess
                flow = graph.lattice.flow(centred, w, c, start)
        else:
            flow = np.zeros(len(c)) if start is None else np.clip(start, -c, c)
        router, rounding, released = Router(graph, y, w, c, flow), 16 * EPS * np.abs(y).max(), True
        while released:
            router.settle(deep=True)
            released, tied = routing.release(router.state, graph.tails, graph.heads, rounding, router.joined)
    fitted = router.state.fitted
    if tied:  # a cut between equal levels, which rounding has set apart
        labels = graph.components(np.abs(graph.differences(fitted)) <= rounding)
        levels = np.empty(graph.n)
        levels[labels] = fitted
        fitted = levels[labels]
    routing.unload(router.state, flow)
    return fitted, flow


def graph_residual(graph: Graph, gradient: Array, costs: Array, fitted: Array, flow: Array) -> Array:
    """gradient + D'u, where u is `flow` made feasible and complementary, so that every fault shows in it."""
    costs, fitted, flow = (frozen(np.ascontiguousarray(each)) for each in (costs, fitted, flow))
    _add_pulls(graph.tails, graph.heads, costs, fitted, flow, residual := gradient.copy())
    return residual


def least_scale(graph: Graph, supply: Array, costs: Array) -> float:
    """The least multiple of `costs` that can carry `supply`, which is balanced over each connected set.

    Dinkelbach's method: route all that can be, widen the edges until the cut would pass the rest, and go on
    from the same flow.
    """
    cut, stranded = graph.differences(supply > 0) != 0, supply
    scale, flow, ones = 0.0, np.zeros(len(costs)), np.ones(graph.n)
    while width := costs[cut].sum():
        scale = (scale + stranded[stranded > 0].sum() / width) * (1 + 16 * EPS)
        router = Router(graph, np.array(supply), ones, scale * costs, flow)
        router.settle(deep=False)
        routing.unload(router.state, flow)
        cut, stranded = router.state.held != 0, router.state.excess
    return float(scale)


class Router:
    """A flow with its saturated edges held. The `joined` edges are those opened since it was last settled."""

    def __init__(self, graph: Graph, y: Array, w: Array, c: Array, flow: Array) -> None:
        n, (low, high) = graph.n, (y.min(), y.max())
        nodes = y, w, y.copy(), np.zeros(n), np.arange(n, dtype=np.uint32), np.ones(n, np.uint8)
        edges = c, np.empty(2 * len(c)), *np.zeros((2, len(c)), np.int8)
        self.graph, self.state = graph, routing.State(*graph.arcs, *nodes, *edges)
        self.joined, self.beyond = np.empty(len(c), bool), (2 * low - high, 2 * high - low)
        self.spaces: dict[int, Array] = {}
        routing.load(self.state, graph.tails, graph.heads, flow, self.joined)

    def settle(self, deep: bool) -> None:
        """Level or cut each region that is due; and, to go `deep`, each side of every cut in its turn."""
        graph, state, count = self.graph, self.state, SHARES if self.graph.n >= LARGE else 1
        regions.join(state.roots, graph.tails, graph.heads, self.joined)
        regions.deal(state.roots, state.due, count)
        shares = iter(range(1, count + 1))

        def take_shares(piece: slice) -> None:
            if piece.start not in self.spaces:
                self.spaces[piece.start] = np.zeros((6, graph.n + 1), np.uint32)
            for share in shares:
                node = 0
                while node < graph.n:
                    node = routing.settle(state, self.spaces[piece.start], share, node, self.beyond, deep)

        in_pieces(take_shares, graph.n, 500 * graph.n)


@kernel
def _differences(tails: Array, heads: Array, values: Array, steps: Array) -> None:
    for e in range(len(tails)):
        steps[e] = values[np.uintp(heads[e])] - values[np.uintp(tails[e])]


@kernel
def _add_pulls(tails: Array, heads: Array, c: Array, fitted: Array, flow: Array, residual: Array) -> None:
    for e in range(len(tails)):
        tail, head = np.uintp(tails[e]), np.uintp(heads[e])
        cost = c[e if len(c) > 1 else 0]
        least = cost * (2 * (fitted[head] > fitted[tail]) - 1)
        most = cost * (1 - 2 * (fitted[head] < fitted[tail]))
        u = min(max(flow[e], least), most)
        residual[head] += u
        residual[tail] -= u
