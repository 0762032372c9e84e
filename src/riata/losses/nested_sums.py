"""A weighted total of logs of sums of exp(eta), where the sums share their parts.

The sums form a graph. Nodes 0 to N - 1 hold exp(eta); each later node adds up multiples of earlier ones.
One pass over the edges gives the value, and one pass back the gradient. Nothing is ever subtracted, and each
sum is held relative to its own largest term, so no spread of eta overflows or loses accuracy.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse, unsigned
from riata._numerics.exponential import exp_in_place
from riata._numerics.jit import inlined, kernel, vector_kernel
from riata._numerics.jit.vec8 import LANES, spread, table
from riata.losses.curvature import Curvature

MAX_COMMON_SPREAD = 200.0  # the spread of eta within which all sums can be held relative to the largest term
TRANSPOSE_TILE = 256  # rows of lanes that stay in the nearest cache


class NestedSums:
    """sum_v counts[v] log S_v, where S_v = sum_u graph[v, u] S_u, and S_i = exp(eta_i) for i < N."""

    def __init__(self, n: int, graph: Sparse, counts: Array) -> None:
        self.n = n
        self.counts = counts
        # Node v has the edges starts[v]:starts[v + 1], each with its source node and its multiple.
        self.starts = graph.indptr.astype(np.uint64)
        self.sources = graph.indices.astype(np.uint32)
        self.multiples = graph.data
        self.counted = np.flatnonzero(counts)

    def logs(self, eta: Array, nodes: Array) -> Array:
        """log S at those nodes, for one eta."""
        largest, relative, _ = self._sums(eta)
        return largest[nodes] + np.log(relative[nodes])

    def shared_out(self, eta: Array, nodes: Array, amounts: Array) -> Array:
        """What each row gets if those nodes hand these amounts down, by the rows' shares of their sums."""
        counts = np.bincount(nodes, amounts, len(self.counts))
        return _backward(self.starts, self.sources, self._sums(eta)[2], counts)[: self.n]

    def highest_rows(self, eta: Array, nodes: Array) -> Array:
        """The row with the largest eta in each of those sums."""
        order = np.argsort(eta)
        return order[self._sums(np.argsort(order))[0][nodes].astype(np.intp)]

    def value(self, eta: Array) -> Any:
        return self.logs(eta, self.counted) @ self.counts[self.counted]

    def gradient(self, eta: Array) -> Array:
        etas = eta.reshape(-1, self.n)
        top = eta.max()
        if not top - eta.min() < MAX_COMMON_SPREAD:
            flows = [_backward(self.starts, self.sources, self._sums(each)[2], self.counts) for each in etas]
            return np.array(flows)[:, : self.n].reshape(eta.shape)
        risks = exp_in_place(np.subtract(etas, top, order="C"))
        return (risks * self.forward_backward(risks, self.multiples, invert=True)).reshape(eta.shape)

    def forward_backward(self, vectors: Array, weights: Array, invert: bool) -> Array:
        """For each row: form the sums with those weights on the edges, and hand counts times each back down.

        If `invert`, counts over each.
        """
        out = np.empty(vectors.shape)
        work = np.empty((len(self.counts), LANES))
        vectors = np.require(vectors, float, ["C", "W"])
        _forward_backward(self.starts, self.sources, weights, self.counts, invert, vectors, work, out)
        return out

    def curvature(self, eta: Array) -> "NestedSumsCurvature":
        return NestedSumsCurvature(self, self._sums(eta)[2])

    def _sums(self, eta: Array) -> tuple[Array, Array, Array]:
        largest = np.empty(len(self.counts))
        largest[: self.n] = eta
        return largest, *_forward(self.starts, self.sources, self.multiples, self.n, largest)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        """One variable u_v >= log S_v a sum, and one exponential cone an edge; u_v is tight at an optimum."""
        import cvxpy as cp

        filled = self._sums(np.zeros(self.n))[1] > 0  # an empty sum has no log, and gets no variable
        number = np.cumsum(filled) - 1
        live = filled[self.sources]
        sources = number[self.sources[live]]
        targets = np.repeat(number, np.diff(self.starts.astype(np.intp)))[live]
        logs = cp.Variable(number[-1] + 1)
        shares = cp.exp(logs[sources] + np.log(self.multiples[live]) - logs[targets])
        by_sum = sp.csr_array((np.ones(len(targets)), (targets - self.n, np.arange(len(targets)))))
        total = self.counts[self.counted] @ logs[number[self.counted]]
        return total, [logs[: self.n] == eta, by_sum @ shares <= 1]


class NestedSumsCurvature(Curvature):
    """sum_v counts[v] (diag(p_v) - p_v p_v'), where p_v holds each row's share of the sum S_v."""

    def __init__(self, sums: NestedSums, shares: Array) -> None:
        self.sums = sums
        self.shares = shares
        self.flow = _backward(sums.starts, sums.sources, shares, sums.counts)
        self.diagonal = self.flow[: sums.n]

    def root(self, vectors: Array, dtype: Any) -> Array | None:
        # By the law of total variance, each term that a sum takes in adds one square to H.
        sums = self.sums
        squares = len(sums.sources) - int(np.count_nonzero(np.diff(sums.starts)))
        if not 0 < squares <= 3 * sums.n:
            return None
        out = np.empty((len(vectors), squares), dtype)
        work = np.empty((len(self.flow) + squares, LANES))
        _deviations(sums.starts, sums.sources, self.shares, self.flow, vectors, work, out)
        return out

    def apply(self, directions: Array) -> Array:
        flat = directions.reshape(-1, self.sums.n)
        projected = self.sums.forward_backward(flat, self.shares, invert=False)  # sum_v counts[v] p_v p_v'd
        return (self.diagonal * flat - projected).reshape(directions.shape)


@kernel
def _forward(starts: Array, sources: Array, multiples: Array, n: int, largest: Array) -> tuple[Array, Array]:
    """Fill in each sum's largest eta. Return S / exp(largest), and each edge's share of its sum."""
    relative = np.ones(len(largest))
    shares = np.empty(len(sources))
    for node in range(n, len(largest)):
        top = -np.inf
        total = 0.0
        for edge in range(starts[node], starts[node + 1]):
            top = max(top, largest[sources[edge]])
        for edge in range(starts[node], starts[node + 1]):
            source = sources[edge]
            shares[edge] = multiples[edge] * relative[source]
            if largest[source] != top:
                shares[edge] *= np.exp(largest[source] - top)
            total += shares[edge]
        largest[node] = top
        relative[node] = total
        if total != 0:
            for edge in range(starts[node], starts[node + 1]):
                shares[edge] /= total
    return relative, shares


@kernel
def _backward(starts: Array, sources: Array, shares: Array, counts: Array) -> Array:
    """sum_v counts[v] p_v: each sum hands its count down to its parts, by their shares."""
    flow = counts.copy()
    for node in range(len(flow) - 1, -1, -1):
        for edge in range(starts[node], starts[node + 1]):
            flow[sources[edge]] += shares[edge] * flow[node]
    return flow


@inlined
def _into_lanes(vectors: Array, first: int, work: Array) -> None:
    for i in range(vectors.shape[1]):
        for lane in range(LANES):
            work[i, lane] = vectors[unsigned(min(first + lane, len(vectors) - 1)), i]


@inlined
def _out_of_lanes(work: Array, first: int, out: Array) -> None:
    for top in range(0, out.shape[1], TRANSPOSE_TILE):
        for lane in range(min(LANES, len(out) - first)):
            for i in range(unsigned(top), unsigned(min(top + TRANSPOSE_TILE, out.shape[1]))):
                out[first + lane, i] = work[i, lane]


@vector_kernel
def _forward_backward(
    starts: Array,
    sources: Array,
    weights: Array,
    counts: Array,
    invert: bool,
    vectors: Array,
    work: Array,
    out: Array,
) -> None:
    """Eight vectors at a time, each in its own lane of `work`."""
    sums = table(work)
    nodes = len(counts)
    n = vectors.shape[1]
    for first in range(0, len(vectors), LANES):
        _into_lanes(vectors, first, work)
        for node in range(n, nodes):
            total = spread(0.0)
            for edge in range(starts[node], starts[node + 1]):
                total += weights[edge] * sums[sources[edge]]
            sums[node] = total
        for node in range(nodes):
            count = counts[node]
            sums[node] = count / sums[node] if invert and count else count * sums[node]
        for node in range(nodes - 1, n - 1, -1):
            total = sums[node]
            for edge in range(starts[node], starts[node + 1]):
                sums[sources[edge]] += weights[edge] * total
        _out_of_lanes(work, first, out)


@vector_kernel
def _deviations(
    starts: Array, sources: Array, shares: Array, flow: Array, vectors: Array, work: Array, out: Array
) -> None:
    """For each term of a sum but its first: its mean less that of the terms before it, times a weight."""
    means = table(work)
    nodes = len(flow)
    n = vectors.shape[1]
    steps = np.zeros(len(shares))
    weights = np.zeros(len(shares))
    for node in range(n, nodes):
        before = 0.0
        for edge in range(starts[node], starts[node + 1]):
            steps[edge] = shares[edge] / (before + shares[edge]) if shares[edge] else 0.0
            weights[edge] = np.sqrt(flow[node] * before * steps[edge])
            before += shares[edge]
    for first in range(0, len(vectors), LANES):
        _into_lanes(vectors, first, work)
        square = nodes
        for node in range(n, nodes):
            mean = spread(0.0)
            for edge in range(starts[node], starts[node + 1]):
                deviation = means[sources[edge]] - mean
                mean += steps[edge] * deviation
                if edge > starts[node]:
                    means[square] = weights[edge] * deviation
                    square += 1
            means[node] = mean
        _out_of_lanes(work[nodes:], first, out)
