"""Edge duals u that balance a gradient g:  g + D'u + s = 0,  least <= u <= most,  low <= s <= high.

On a chain they are partial sums, and on a graph a flow. If there are none, the duals are still within their
limits, and the fault shows in what they leave of g.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences import routing
from riata._numerics.differences.graph import Graph, Router
from riata._numerics.jit import kernel


@kernel
def chain_duals(gradient: Array, least: Array, most: Array, low: Array, high: Array) -> Array:
    """u[i] = u[i - 1] + g[i] + s[i]. Carry forward the interval that u can reach, then choose backwards."""
    edges = len(least)
    bottom = np.empty(edges)
    duals = np.empty(edges)
    lowest = highest = 0.0
    for i in range(edges):
        bottom[i] = lowest = min(max(lowest + gradient[i] + low[i], least[i]), most[i])
        duals[i] = highest = min(max(highest + gradient[i] + high[i], least[i]), most[i])
    after = 0.0
    for i in range(edges, 0, -1):
        wanted = after - gradient[i] - min(max(0.0, low[i]), high[i])
        duals[i - 1] = after = min(max(wanted, bottom[i - 1]), duals[i - 1])
    return duals


def graph_duals(graph: Graph, gradient: Array, capacities: Array, low: Array, high: Array) -> Array:
    """A maximum flow with |u| <= capacities. Each node's s is the flow on an edge to one extra node."""
    enough = 2 * float(np.abs(gradient).sum())  # a larger limit would only cost digits
    base = np.clip(0.0, low, high)
    enough += 2 * float(np.abs(base).sum())
    low, high = np.maximum(low, base - enough), np.minimum(high, base + enough)
    supply, limits = -(gradient + (low + high) / 2), np.minimum(capacities, enough)
    if len(loose := np.flatnonzero(low < high)):
        graph = grounded(graph, loose)
        limits = np.append(limits, (high - low)[loose] / 2)
        labels = graph.components(limits > 0)
        supply = np.append(supply, -supply[labels[:-1] == labels[-1]].sum())
    flow = np.zeros(len(limits))
    router = Router(graph, supply, np.ones(graph.n), limits, flow)
    router.settle(deep=False)
    routing.unload(router.state, flow)
    return np.clip(flow[: len(capacities)], -capacities, capacities)


def grounded(graph: Graph, nodes: Array) -> Graph:
    """The graph with one more node, and an edge to it from each of `nodes`."""
    heads = np.append(graph.heads, np.full(len(nodes), graph.n))
    return Graph(graph.n + 1, np.append(graph.tails, nodes), heads)
