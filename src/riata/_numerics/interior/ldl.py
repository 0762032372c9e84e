"""S = L D L' for a sparse S = P + G' diag(w) G, whose values change while its pattern does not."""

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.jit import leaf_kernel

MIN_PIVOT = 16 * EPS  # of its diagonal entry: anything less is rounding
MAX_EARLY_LINKS = 100  # of a cluster of unknowns that is eliminated first; it fills a block of that order


def pattern_of(matrix: Sparse) -> Sparse:
    """Ones at the stored entries, in CSR."""
    matrix = sp.csr_array(matrix)
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)


class SparseLDL:
    """Given the patterns of P and of G, in CSR. The factor's rows are the unknowns in `order`.

    `forward_rows` takes a matrix that is zero but for the `bordered` unknowns. Its result is zero but for the
    factor's rows `reached`, and `slots` has the place of each unknown among those.
    """

    def __init__(self, P: Sparse, G: Sparse, bordered: Array) -> None:
        size = G.shape[1]
        G = pattern_of(G)
        links = pattern_of(pattern_of(P) + G.T @ G)
        self.order = _ordering(links, bordered)
        self.position = np.argsort(self.order)
        self._lower = _pattern_of_factor(links, self.order, self.position)
        self.pivots = np.ones(size)
        self._roots = self.pivots
        starts, columns, _ = self._lower
        self.work = float(np.diff(starts)[columns].sum())  # multiplications in a factorisation
        self._rows = (G.indptr.astype(np.intp), self.position[G.indices])
        # For each unknown, where its entries of G are stored, and in which rows
        entries = np.argsort(self._rows[1], kind="stable")
        firsts = np.searchsorted(self._rows[1][entries], np.arange(size + 1))
        self._columns = (firsts, entries, np.repeat(np.arange(G.shape[0]), np.diff(G.indptr))[entries])
        is_reached = bordered[self.order]
        _spread(starts, columns, is_reached)
        self.reached = np.flatnonzero(is_reached)
        self._slots = np.where(is_reached, np.cumsum(is_reached) - 1, -1)
        self.slots = self._slots[self.position]

    def factorise(self, P: Sparse, values: Array, weights: Array, damping: float) -> None:
        """For G with those stored `values`, and with `damping` added to the diagonal."""
        quadratic = (P.indptr.astype(np.intp), self.position[P.indices], P.data)
        _factorise(
            *quadratic, self.order, *self._rows, values, *self._columns, weights, damping,
            *self._lower, self.pivots, np.zeros(len(self.order)),
        )  # fmt: skip
        self._roots = np.sqrt(self.pivots)

    def forward(self, vector: Array) -> Array:
        """D^(-1/2) L^(-1) v."""
        result = vector[self.order]
        _forward(*self._lower, result)
        return result / self._roots

    def backward(self, vector: Array) -> Array:
        """The transpose of `forward`."""
        result = vector / self._roots
        _backward(*self._lower, result)
        return result[self.position]

    def forward_rows(self, matrix: Array, result: Array) -> None:
        """`forward` of each column. Both have a row for each slot."""
        _forward_rows(*self._lower, self._roots, self._slots, matrix, result)


def _ordering(links: Sparse, bordered: Array) -> Array:
    """Approximate minimum degree, but first the small clusters that need then not be reached."""
    size = links.shape[0]
    if not size:
        return np.arange(0)
    degrees = np.diff(links.indptr)
    order = qdldl.Solver(sp.csc_matrix(links + sp.diags_array(degrees + 1.0))).factors()[2].astype(np.intp)
    others = np.flatnonzero(~bordered & (degrees <= MAX_EARLY_LINKS))
    if not (len(others) and bordered.any()):
        return order
    cluster = connected_components(links[others][:, others], directed=False)[1]
    is_late = np.ones(size, dtype=bool)
    is_late[others] = (np.bincount(cluster, degrees[others]) > MAX_EARLY_LINKS)[cluster]
    return order[np.argsort(is_late[order], kind="stable")]


def _pattern_of_factor(links: Sparse, order: Array, position: Array) -> tuple[Array, Array, Array]:
    """L below its diagonal, in CSR, with room for its values. One pass counts, and a second fills in."""
    size = len(order)
    graph = (links.indptr.astype(np.intp), position[links.indices], order)
    starts = np.zeros(size + 1, dtype=np.intp)
    columns = np.zeros(0, dtype=np.intp)
    for _ in range(2):
        columns = np.zeros(starts[-1], dtype=np.intp)
        _row_subtrees(*graph, np.full(size, -1), np.full(size, -1), starts, columns)
    lower = sp.csr_array((np.zeros(len(columns)), columns, starts), shape=(size, size))
    lower.sort_indices()
    return starts, lower.indices.astype(np.intp), lower.data


@leaf_kernel
def _row_subtrees(
    firsts: Array, neighbours: Array, order: Array, parents: Array, seen: Array, starts: Array, columns: Array
) -> None:
    """Row k of L holds the paths in the elimination tree from k's earlier neighbours up to k."""
    count = 0
    for k in range(len(order)):
        for e in range(firsts[order[k]], firsts[order[k] + 1]):
            j = neighbours[e]
            while j < k and seen[j] != k:
                seen[j] = k
                if count < len(columns):
                    columns[count] = j
                count += 1
                if parents[j] < 0:
                    parents[j] = k
                j = parents[j]
        starts[k + 1] = count


@leaf_kernel
def _spread(starts: Array, columns: Array, is_reached: Array) -> None:
    for k in range(len(is_reached)):
        for e in range(starts[k], starts[k + 1]):
            if is_reached[columns[e]]:
                is_reached[k] = True


@leaf_kernel
def _factorise(
    p_starts: Array, p_columns: Array, p_values: Array, order: Array,
    g_starts: Array, g_columns: Array, g_values: Array,
    entry_starts: Array, entries: Array, entry_rows: Array, weights: Array, damping: float,
    starts: Array, columns: Array, lower: Array, pivots: Array, row: Array,
) -> None:  # fmt: skip
    """A row at a time: gather row k of S, solve L y = that row, and set L_k = y / D."""
    for k in range(len(pivots)):
        for e in range(p_starts[order[k]], p_starts[order[k] + 1]):
            if p_columns[e] <= k:
                row[p_columns[e]] += p_values[e]
        for e in range(entry_starts[k], entry_starts[k + 1]):
            r = entry_rows[e]
            weight = weights[r] * g_values[entries[e]]
            if weight != 0:
                for f in range(g_starts[r], g_starts[r + 1]):
                    if g_columns[f] <= k:
                        row[g_columns[f]] += weight * g_values[f]
        pivot = row[k] * (1 + MIN_PIVOT)  # so that rounding leaves S positive definite
        for e in range(starts[k], starts[k + 1]):
            j = columns[e]
            y = row[j]
            for f in range(starts[j], starts[j + 1]):
                y -= lower[f] * row[columns[f]]
            row[j] = y
            lower[e] = y / pivots[j]
            pivot -= y * lower[e]
        pivots[k] = max(pivot, MIN_PIVOT * row[k], 0.0) + damping
        row[k] = 0.0
        for e in range(starts[k], starts[k + 1]):
            row[columns[e]] = 0.0


@leaf_kernel
def _forward(starts: Array, columns: Array, lower: Array, vector: Array) -> None:
    for k in range(len(vector)):
        for e in range(starts[k], starts[k + 1]):
            vector[k] -= lower[e] * vector[columns[e]]


@leaf_kernel
def _backward(starts: Array, columns: Array, lower: Array, vector: Array) -> None:
    for k in range(len(vector) - 1, -1, -1):
        for e in range(starts[k], starts[k + 1]):
            vector[columns[e]] -= lower[e] * vector[k]


@leaf_kernel
def _forward_rows(
    starts: Array, columns: Array, lower: Array, roots: Array, slots: Array, matrix: Array, result: Array
) -> None:
    for k in range(len(slots)):
        if slots[k] < 0:
            continue
        row = result[slots[k]]
        given = matrix[slots[k]]
        inverse = 1 / roots[k]
        for i in range(len(row)):
            row[i] = inverse * given[i]
        for e in range(starts[k], starts[k + 1]):
            if slots[columns[e]] >= 0 and lower[e] != 0:
                known = result[slots[columns[e]]]
                share = lower[e] * roots[columns[e]] * inverse
                for i in range(len(row)):
                    row[i] -= share * known[i]
