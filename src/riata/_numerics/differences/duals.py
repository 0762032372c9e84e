"""Edge duals u that balance a gradient g:  g + D'u + s = 0,  lower <= u <= upper,  low <= s <= high.

On a chain they are partial sums, and on a graph a flow. If there are none, the duals are still within their
limits, and the fault shows in what they leave of g.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences.graph import FlowSolver, Graph
from riata._numerics.jit import kernel


@kernel
def chain_duals(gradient: Array, lower: Array, upper: Array, low: Array, high: Array) -> Array:
    """u[i] = u[i - 1] + g[i] + s[i]. Carry forward the interval that u can reach, then choose backwards."""
    edges = len(lower)
    bottoms, tops = np.empty(edges), np.empty(edges)
    bottom = top = 0.0
    for i in range(edges):
        bottom = min(max(bottom + gradient[i] + low[i], lower[i]), upper[i])
        top = min(max(top + gradient[i] + high[i], lower[i]), upper[i])
        bottoms[i], tops[i] = bottom, top
    duals = tops  # each top is read just before it is overwritten
    dual = 0.0
    for i in range(edges, 0, -1):
        wanted = dual - gradient[i] - min(max(0.0, low[i]), high[i])
        dual = min(max(wanted, bottoms[i - 1]), tops[i - 1])
        duals[i - 1] = dual
    return duals


def graph_duals(graph: Graph, gradient: Array, capacities: Array, low: Array, high: Array) -> Array:
    """A maximum flow with |u| <= capacities. Each node's s is the flow on an edge to one extra node."""
    smallest = np.clip(0.0, low, high)
    # No edge need carry more than this, and a larger limit would only cost digits.
    max_flow = 2 * float(np.abs(gradient).sum()) + 2 * float(np.abs(smallest).sum())
    low = np.maximum(low, smallest - max_flow)
    high = np.minimum(high, smallest + max_flow)
    supply = -(gradient + (low + high) / 2)
    limits = np.minimum(capacities, max_flow)
    adjustable = np.flatnonzero(low < high)
    if len(adjustable):
        graph = grounded(graph, adjustable)
        limits = np.append(limits, (high - low)[adjustable] / 2)
        labels = graph.components(limits > 0)
        supply = np.append(supply, -supply[labels[:-1] == labels[-1]].sum())
    solver = FlowSolver(graph, supply, np.ones(graph.n), limits, np.zeros(len(limits)))
    solver.solve_regions(recursive=False)
    return np.clip(solver.flow()[: len(capacities)], -capacities, capacities)


def grounded(graph: Graph, nodes: Array) -> Graph:
    """The graph with one more node, and an edge to it from each of `nodes`."""
    heads = np.append(graph.heads, np.full(len(nodes), graph.n))
    return Graph(graph.n + 1, np.append(graph.tails, nodes), heads)
