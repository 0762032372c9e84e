"""A weighted total of logs of sums of exp(eta), where the sums share their parts.

The sums form a graph. Nodes 0 to N - 1 hold exp(eta); each later node adds up multiples of earlier ones.
One pass over the edges gives the value, and one pass back the gradient. Nothing is ever subtracted, and each
sum is held relative to its own largest term, so no spread of eta overflows or loses accuracy.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Expression, Sparse
from riata.compiled import kernel, vector_kernel
from riata.losses.curvature import Curvature


class NestedSums:
    """sum_v counts[v] log S_v, where S_v = sum_u graph[v, u] S_u, and S_i = exp(eta_i) for i < N."""

    def __init__(self, n: int, graph: Sparse, counts: Array) -> None:
        self.n, self.counts = n, counts
        self.starts, self.sources = graph.indptr.astype(np.uint64), graph.indices.astype(np.uint32)
        self.multiples = graph.data
        self.counted = np.flatnonzero(counts)

    def logs(self, eta: Array, nodes: Array) -> Array:
        """log S at those nodes, which are not empty, for one eta."""
        largest, relative, _ = self._sums(eta)
        return largest[nodes] + np.log(relative[nodes])

    def highest_rows(self, eta: Array, nodes: Array) -> Array:
        """The row with the largest eta in each of those sums."""
        order = np.argsort(eta)
        return order[self._sums(np.argsort(order))[0][nodes].astype(np.intp)]

    def value(self, eta: Array) -> Any:
        if eta.ndim > 1:
            return np.array([self.value(each) for each in eta])
        return self.logs(eta, self.counted) @ self.counts[self.counted]

    def gradient(self, eta: Array) -> Array:
        if eta.ndim > 1:
            return np.array([self.gradient(each) for each in eta])
        return _flow_back(self.starts, self.sources, self._sums(eta)[2], self.counts)[: self.n]

    def curvature(self, eta: Array) -> "SumsCurvature":
        return SumsCurvature(self, self._sums(eta)[2])

    def _sums(self, eta: Array) -> tuple[Array, Array, Array]:
        largest = np.empty(len(self.counts))
        largest[: self.n] = eta
        return largest, *_add_up(self.starts, self.sources, self.multiples, self.n, largest)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        """One variable u_v >= log S_v a sum, and one exponential cone an edge; u_v is tight at an optimum."""
        import cvxpy as cp

        filled = self._sums(np.zeros(self.n))[1] > 0  # an empty sum has no log, and gets no variable
        number, live = np.cumsum(filled) - 1, filled[self.sources]
        sources = number[self.sources[live]]
        targets = np.repeat(number, np.diff(self.starts.astype(np.intp)))[live]
        logs = cp.Variable(number[-1] + 1)
        shares = cp.exp(logs[sources] + np.log(self.multiples[live]) - logs[targets])
        by_sum = sp.csr_array((np.ones(len(targets)), (targets - self.n, np.arange(len(targets)))))
        total = self.counts[self.counted] @ logs[number[self.counted]]
        return total, [logs[: self.n] == eta, by_sum @ shares <= 1]


class SumsCurvature(Curvature):
    """sum_v counts[v] (diag(p_v) - p_v p_v'), where p_v holds each row's share of the sum S_v."""

    def __init__(self, sums: NestedSums, shares: Array) -> None:
        self.sums, self.shares = sums, shares
        self.diagonal = _flow_back(sums.starts, sums.sources, shares, sums.counts)[: sums.n]

    def apply(self, directions: Array) -> Array:
        sums, flat = self.sums, directions.reshape(-1, self.sums.n)
        result = self.diagonal * flat
        step = max(4, 250_000 // len(sums.counts))  # directions at a time, to stay in the cache
        for start in range(0, len(flat), step):
            part = flat[start : start + step]
            work = np.zeros((len(sums.counts), len(part)))
            work[: sums.n] = part.T
            _project(sums.starts, sums.sources, self.shares, sums.counts, sums.n, work)
            result[start : start + step] -= work[: sums.n].T
        return result.reshape(directions.shape)


@kernel
def _add_up(starts: Array, sources: Array, multiples: Array, n: int, largest: Array) -> tuple[Array, Array]:
    """Fill in each sum's largest eta. Return S / exp(largest), and each edge's share of its sum."""
    relative, shares = np.ones(len(largest)), np.empty(len(sources))
    for node in range(n, len(largest)):
        top, total = -np.inf, 0.0
        for edge in range(starts[node], starts[node + 1]):
            top = max(top, largest[sources[edge]])
        for edge in range(starts[node], starts[node + 1]):
            source = sources[edge]
            shares[edge] = multiples[edge] * relative[source]
            if largest[source] != top:
                shares[edge] *= np.exp(largest[source] - top)
            total += shares[edge]
        largest[node], relative[node] = top, total
        if total != 0:
            for edge in range(starts[node], starts[node + 1]):
                shares[edge] /= total
    return relative, shares


@kernel
def _flow_back(starts: Array, sources: Array, shares: Array, counts: Array) -> Array:
    """sum_v counts[v] p_v: each sum hands its count down to its parts, by their shares."""
    flow = counts.copy()
    for node in range(len(flow) - 1, -1, -1):
        for edge in range(starts[node], starts[node + 1]):
            flow[sources[edge]] += shares[edge] * flow[node]
    return flow


@vector_kernel
def _project(starts: Array, sources: Array, shares: Array, counts: Array, n: int, work: Array) -> None:
    """Replace each column d of work[:n] by sum_v counts[v] p_v p_v'd. The other rows start at zero."""
    nodes, width = work.shape
    for node in range(n, nodes):
        for edge in range(starts[node], starts[node + 1]):
            source, share = sources[edge], shares[edge]
            for j in range(width):
                work[node, j] += share * work[source, j]
    for node in range(nodes):
        for j in range(width):
            work[node, j] *= counts[node]
    for node in range(nodes - 1, n - 1, -1):
        for edge in range(starts[node], starts[node + 1]):
            source, share = sources[edge], shares[edge]
            for j in range(width):
                work[source, j] += share * work[node, j]
