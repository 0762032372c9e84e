"""The fused signal on any graph, exactly.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + sum_e c_e |t_head(e) - t_tail(e)|

The dual is a flow |u_e| <= c_e from head to tail, with w (y - t) = D'u; it is saturated from each higher node
to each lower neighbour. Give a region its mean level and route its excess: if all of it finds a way, the
region is one piece; if not, the saturated cut parts the nodes above that level from those below
(Hochbaum, 2001; Chambolle and Darbon, 2009).

An approximate flow says where most cuts lie. Its saturated edges are fixed, the regions between them are
solved exactly, and any fixed edge whose ends come out in the wrong order is released, until none does. Each
release lowers the dual objective, so that ends.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from riata._common.arrays import EPS, Array, frozen, unsigned
from riata._numerics.differences import flows, regions, routing
from riata._numerics.differences.lattice import Lattice
from riata._numerics.jit import kernel
from riata._numerics.threads import in_pieces, own_threads

MIN_THREADED = 20_000  # nodes, from which threads pay
TASKS = 12  # into which such a graph's regions are divided, so that threads finish at about the same time


class Graph:
    """Edges (tail, head) on `n` nodes."""

    def __init__(self, n: int, tails: Array, heads: Array) -> None:
        self.n = n
        self.tails = frozen(np.ascontiguousarray(tails, np.intp))
        self.heads = frozen(np.ascontiguousarray(heads, np.intp))

    @cached_property
    def adjacency(self) -> flows.Adjacency:
        neighbours, arcs = np.empty((2, 2 * len(self.tails)), np.uint32)
        adjacency = flows.Adjacency(np.zeros(self.n + 2, np.uint32), neighbours, arcs)
        flows.list_arcs(self.tails, self.heads, adjacency)
        return adjacency

    @cached_property
    def lattice(self) -> Lattice | None:
        """The edges as a lattice, if they are one."""
        return Lattice.of(self.n, self.tails, self.heads)

    def components(self, joined: Array) -> Array:
        """A label for each node, shared by those that the `joined` edges connect."""
        nodes = np.arange(self.n, dtype=np.uint32)
        roots = nodes.copy()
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
    rounding = 16 * EPS * np.abs(y).max()
    # No edge need carry more than all the excess there is; a larger cost would only cost digits.
    c = np.minimum(costs, 2 * np.einsum("i,i", w, np.abs(centred)), out=np.empty(len(graph.tails)))
    with own_threads(graph.n >= MIN_THREADED):
        if graph.lattice and c.any():
            with np.errstate(all="ignore"):  # what single precision cannot hold only spoils the guess
                flow = graph.lattice.flow(centred, w, c, start)
        else:
            flow = np.zeros(len(c)) if start is None else np.clip(start, -c, c)
        solver = FlowSolver(graph, y, w, c, flow)
        released = True
        while released:
            solver.solve_regions(recursive=True)
            released, tied = solver.release_edges(rounding)
    fitted = solver.state.fitted
    if tied:  # a cut between equal levels, which rounding has set apart
        labels = graph.components(np.abs(graph.differences(fitted)) <= rounding)
        levels = np.empty(graph.n)
        levels[labels] = fitted
        fitted = levels[labels]
    return fitted, solver.flow()


def graph_residual(graph: Graph, gradient: Array, costs: Array, fitted: Array, flow: Array) -> Array:
    """gradient + D'u, where u is `flow` made feasible and complementary, so that every fault shows in it."""
    costs, fitted, flow = (frozen(np.ascontiguousarray(each)) for each in (costs, fitted, flow))
    residual = gradient.copy()
    _add_subgradient(graph.tails, graph.heads, costs, fitted, flow, residual)
    return residual


def least_scale(graph: Graph, supply: Array, costs: Array) -> float:
    """The least multiple of `costs` that can carry `supply`, which is balanced over each connected set.

    Dinkelbach's method: route all that can be, widen the edges until the cut would pass the rest, and go on
    from the same flow.
    """
    cut = graph.differences(supply > 0) != 0
    stranded = supply
    scale = 0.0
    flow = np.zeros(len(costs))
    while costs[cut].any():
        scale = (scale + stranded[stranded > 0].sum() / costs[cut].sum()) * (1 + 16 * EPS)
        solver = FlowSolver(graph, np.array(supply), np.ones(graph.n), scale * costs, flow)
        solver.solve_regions(recursive=False)
        flow = solver.flow()
        cut = solver.state.fixed != 0
        stranded = solver.state.excess
    return float(scale)


class FlowSolver:
    """Improves a flow, whose saturated edges start out fixed. It takes over the array `flow`."""

    def __init__(self, graph: Graph, y: Array, w: Array, c: Array, flow: Array) -> None:
        self.graph = graph
        self.data = flows.FlowData(y, w, c)
        self.state = flows.FlowState(
            fitted=y.copy(),
            excess=np.zeros(graph.n),
            roots=np.arange(graph.n, dtype=np.uint32),
            pending=np.ones(graph.n, np.uint8),
            residual=np.empty(2 * len(c)),
            fixed=np.zeros(len(c), np.int8),
        )
        self._flow = flow
        self._opened = np.empty(len(c), bool)  # since the regions were last solved
        self._releases = np.zeros(len(c), np.int8)
        low, high = y.min(), y.max()
        self._extremes = (2 * low - high, 2 * high - low)
        self._workspaces: dict[int, routing.RoutingWorkspace] = {}
        flows.set_flow(c, self.state, graph.tails, graph.heads, flow, self._opened)

    def solve_regions(self, recursive: bool) -> None:
        """Level or cut each pending region; and, if `recursive`, each side of every cut in its turn."""
        graph, state = self.graph, self.state
        adjacency = graph.adjacency
        count = TASKS if graph.n >= MIN_THREADED else 1
        regions.join(state.roots, graph.tails, graph.heads, self._opened)
        regions.assign_tasks(state.roots, state.pending, count)
        tasks = iter(range(1, count + 1))  # shared by the threads

        def run_tasks(piece: slice) -> None:
            if piece.start not in self._workspaces:
                vectors = np.zeros((len(routing.RoutingWorkspace._fields), graph.n + 1), np.uint32)
                self._workspaces[piece.start] = routing.RoutingWorkspace(*vectors)
            work = self._workspaces[piece.start]
            for task in tasks:
                node = 0
                while node < graph.n:
                    node = routing.solve_regions(
                        adjacency, self.data, state, work, task, node, self._extremes, recursive
                    )

        in_pieces(run_tasks, graph.n, 500 * graph.n)

    def release_edges(self, rounding: float) -> tuple[bool, bool]:
        """See `flows.release_edges`."""
        tails, heads = self.graph.tails, self.graph.heads
        return flows.release_edges(
            self.data.capacities, self.state, tails, heads, rounding, self._releases, self._opened
        )

    def flow(self) -> Array:
        flows.get_flow(self.data.capacities, self.state.fixed, self.state.residual, self._flow)
        return self._flow


@kernel
def _differences(tails: Array, heads: Array, values: Array, steps: Array) -> None:
    for e in range(len(tails)):
        steps[e] = values[unsigned(heads[e])] - values[unsigned(tails[e])]


@kernel
def _add_subgradient(
    tails: Array, heads: Array, c: Array, fitted: Array, flow: Array, residual: Array
) -> None:
    """Add D'u, where u is `flow` clipped to the subdifferential of c |D fitted|."""
    for e in range(len(tails)):
        tail, head = unsigned(tails[e]), unsigned(heads[e])
        cost = c[e if len(c) > 1 else 0]
        lower = cost * (2 * (fitted[head] > fitted[tail]) - 1)
        upper = cost * (1 - 2 * (fitted[head] < fitted[tail]))
        u = min(max(flow[e], lower), upper)
        residual[head] += u
        residual[tail] -= u
