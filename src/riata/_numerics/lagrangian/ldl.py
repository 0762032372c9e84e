"""S = L D L' for a sparse S = P + G' diag(w) G, whose values change while its pattern does not."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.jit import leaf_kernel

MIN_PIVOT = 16 * EPS  # of its diagonal entry: anything less is rounding


def pattern_of(matrix: Sparse) -> Sparse:
    """Ones at the stored entries, in CSR."""
    matrix = sp.csr_array(matrix)
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)


class SparseLDL:
    """Given the patterns of P and of G, in CSR. The factor's rows are the unknowns in `order`."""

    def __init__(self, P: Sparse, G: Sparse) -> None:
        size = G.shape[1]
        links = pattern_of(pattern_of(P) + pattern_of(G).T @ pattern_of(G))
        # In a graph's Laplacian nothing cancels, so its factor shows all the fill.
        laplacian = sp.csc_array(sp.diags_array(links.sum(axis=1) + 1e-6) - links)
        lu = splu(laplacian, "MMD_AT_PLUS_A", 0.0, relax=1, options={"SymmetricMode": True})
        self.position = lu.perm_c.astype(np.intp)
        self.order = np.argsort(self.position)
        lower = sp.csr_array(sp.tril(lu.L, -1))
        lower.sort_indices()
        self._lower = (lower.indptr.astype(np.intp), lower.indices.astype(np.intp), np.zeros(lower.nnz))
        self.pivots = np.ones(size)
        self.work = float(np.diff(lower.indptr)[lower.indices].sum())  # multiplications in a factorisation
        self._rows = (G.indptr.astype(np.intp), self.position[G.indices])
        # For each unknown, where its entries of G are stored, and in which rows
        entries = np.argsort(self._rows[1], kind="stable")
        starts = np.searchsorted(self._rows[1][entries], np.arange(size + 1))
        self._columns = (starts, entries, np.repeat(np.arange(G.shape[0]), np.diff(G.indptr))[entries])

    def factorise(self, P: Sparse, values: Array, weights: Array, damping: float) -> None:
        """For G with those stored `values`, and with `damping` added to the diagonal."""
        quadratic = (P.indptr.astype(np.intp), self.position[P.indices], P.data)
        _factorise(
            *quadratic, self.order, *self._rows, values, *self._columns, weights, damping,
            *self._lower, self.pivots, np.zeros(len(self.order)),
        )  # fmt: skip

    def forward(self, vector: Array) -> Array:
        """D^(-1/2) L^(-1) v."""
        result = vector[self.order]
        _forward(*self._lower, result)
        return result / np.sqrt(self.pivots)

    def backward(self, vector: Array) -> Array:
        """The transpose of `forward`."""
        result = vector / np.sqrt(self.pivots)
        _backward(*self._lower, result)
        return result[self.position]

    def forward_rows(
        self, matrix: Array, source: Array, norms: Array, negligible: Array
    ) -> tuple[Array, Array]:
        """`forward` of many vectors, as the rows of the result that are kept, and their values.

        Unknown j has row `source[j]` of the matrix, of length `norms[j]`, or zeros if that length is 0.
        Its row is left out if it stays shorter than `negligible[j]`.
        """
        slots = np.full(len(source), -1)
        result = np.empty((len(source), matrix.shape[1]))
        order = self.order
        count = _forward_rows(
            *self._lower, self.pivots, matrix, source[order], norms[order], negligible[order], slots, result
        )
        return np.flatnonzero(slots >= 0), result[:count]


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
        pivot = row[k]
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
    starts: Array, columns: Array, lower: Array, pivots: Array,
    matrix: Array, source: Array, norms: Array, negligible: Array, slots: Array, result: Array,
) -> int:  # fmt: skip
    count = 0
    width = matrix.shape[1]
    for k in range(len(slots)):
        bound = norms[k]
        for e in range(starts[k], starts[k + 1]):
            if slots[columns[e]] >= 0:
                bound += abs(lower[e]) * norms[columns[e]]
        if bound <= negligible[k]:
            continue
        root = np.sqrt(pivots[k])
        own = 1 / root if norms[k] > 0 else 0.0
        given = source[k]
        for i in range(width):
            result[count, i] = own * matrix[given, i]
        for e in range(starts[k], starts[k + 1]):
            slot = slots[columns[e]]
            if slot >= 0 and lower[e] != 0:
                share = lower[e] * np.sqrt(pivots[columns[e]]) / root
                for i in range(width):
                    result[count, i] -= share * result[slot, i]
        total = 0.0
        for i in range(width):
            total += result[count, i] ** 2
        norms[k] = root * np.sqrt(total)
        slots[k] = count
        count += 1
    return count
