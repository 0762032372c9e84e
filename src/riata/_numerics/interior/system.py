"""Newton's system  (P + V V') dx + G'y = t,  G dx - y / w = r.

V V' is the Hessian of the smooth loss. G has the rows of A, and then e'A for each edge e of each curved cone.
The short rows of G are eliminated, which leaves a sparse matrix with a dense border. The border has V and the
long rows if X is wide, and the dense columns if it is tall. Its Schur complement goes to LAPACK.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.cones.algebra import HALF_ROOT, ConeAlgebra
from riata._numerics.interior.ldl import SparseLDL, pattern_of

MAX_SHORT_ROW = 10  # entries; such a row is always left in the sparse part
MAX_BLOCK = 60  # entries of a row that may be left there if it meets few other long rows
MAX_OVERLAPS = 12  # that is few
MAX_BORDER = 5_000
MAX_ENTRIES = 100_000_000  # of the dense blocks
DENSE_SPEED = 15  # multiplications by LAPACK in the time of one in a sparse factorisation
NEGLIGIBLE_WORK = 1e7  # multiplications by LAPACK: no other partition is worth the search


class TooDenseError(Exception):
    """The border would be too large."""


class Partition(NamedTuple):
    is_dense: Array  # for each unknown
    is_long: Array  # for each row of G
    rank: int  # the columns of V that are in the border

    @property
    def order(self) -> int:
        return int(self.is_dense.sum() + self.is_long.sum() + self.rank)


class BorderedSystem:
    """V has `rank` columns, and is zero but for the rows `unknowns`. P gives only its pattern."""

    def __init__(self, P: Sparse, A: Sparse, cones: ConeAlgebra, unknowns: Array, rank: int) -> None:
        self.cones = cones
        self.unknowns = unknowns
        G = self._with_edges(A)
        self.is_dense, is_long, self.rank = partition = _partition(P, G, unknowns, rank)
        self.dense = np.flatnonzero(self.is_dense)
        self.sparse = np.flatnonzero(~self.is_dense)
        self.long = np.flatnonzero(is_long)
        self.short = np.flatnonzero(~is_long)
        if partition.order > MAX_BORDER or partition.order * max(G.shape) > MAX_ENTRIES:
            raise TooDenseError

        # Each block of `places` holds, for each of its entries, 1 + where G stores it.
        places = sp.csr_array((np.arange(1, G.nnz + 1), G.indices, G.indptr), shape=G.shape)
        short = places[self.short]
        long = places[self.long]
        inner = short[:, self.sparse] if len(self.dense) else short
        outer = short[:, self.dense]
        self.mixed = np.flatnonzero(np.diff(outer.indptr))  # the short rows that have dense columns too
        linked = inner[self.mixed]
        bordered = np.zeros(G.shape[1], dtype=bool)
        bordered[long.indices] = True
        bordered[unknowns] = True
        bordered[P[self.dense].indices] = True
        bordered[self.sparse[linked.indices]] = True
        self.factor = factor = SparseLDL(self._inner(P), inner, bordered[self.sparse])
        slots = np.full(G.shape[1], -1)
        slots[self.sparse] = factor.slots
        self._loss_slots = slots[unknowns]

        # The border's columns are the dense unknowns, the long rows and then V.
        count = len(self.dense)
        self.border = np.zeros((len(factor.reached), partition.order))
        self.corner = np.zeros((partition.order, partition.order))
        self.half = np.zeros(self.border.shape)
        self.inner = inner.astype(float)
        self.inner_transposed = self.inner.T  # shares its values
        self.outer = np.zeros((len(self.mixed), count))
        shape = (len(self.mixed), len(factor.reached))
        self.linked = sp.csr_array(
            (np.zeros(linked.nnz), factor.slots[linked.indices], linked.indptr), shape
        ).T
        outer = outer[self.mixed].tocoo()
        across = long[:, self.sparse].tocoo()
        within = long[:, self.dense].tocoo()
        copies = [
            (self.inner.data, np.arange(inner.nnz), inner.data),
            (self.linked.data, np.arange(linked.nnz), linked.data),
            (self.outer.ravel(), outer.row * count + outer.col, outer.data),
            (
                self.border.ravel(),
                factor.slots[across.col] * partition.order + count + across.row,
                across.data,
            ),
            (self.corner.ravel(), within.col * partition.order + count + within.row, within.data),
            (self.corner.ravel(), (count + within.row) * partition.order + within.col, within.data),
        ]
        self._varying = []  # the copies of the edges' rows
        for target, index, place in copies:
            target[index] = G.data[place - 1]
            if (varies := place > A.nnz).any():
                self._varying.append((target, index[varies], place[varies] - 1 - A.nnz))
        self._root: Array | None = None
        self._gram: Array | float = 0.0

    def _with_edges(self, A: Sparse) -> Sparse:
        """G, with ones for the edges' values."""
        cones = self.cones
        if not cones.count:
            return A
        curved = A[cones.flat :].tocoo()
        cone = np.repeat(np.arange(cones.count), np.diff(cones.starts))[curved.row]
        keys, merged = np.unique(cone * A.shape[1] + curved.col, return_inverse=True)
        shape = (len(keys), cones.size)
        self._along = sp.csr_array((HALF_ROOT * curved.data, (merged, cones.flat + curved.row)), shape)
        self._of_heads = self._along @ cones.identity
        edges = sp.csr_array((np.ones(len(keys)), np.divmod(keys, A.shape[1])), (cones.count, A.shape[1]))
        return sp.vstack([A, edges, edges], format="csr")

    def _inner(self, P: Sparse) -> Sparse:
        return P[self.sparse][:, self.sparse] if len(self.dense) else P

    def use(self, P: Sparse) -> None:
        """Take this P, in CSR, from now on."""
        self.P = self._inner(P)
        self._P_corner: Array | float = 0.0
        self._P_border: Array | float = 0.0
        if len(self.dense) and P.nnz:
            columns = P[:, self.dense]
            self._P_corner = columns[self.dense].toarray()
            self._P_border = columns[self.sparse[self.factor.order[self.factor.reached]]].toarray()

    def factorise(self, weights: Array, damping: float, root: Array | None) -> None:
        """With those w, at the cones' present axes, and with `damping` added to P's diagonal."""
        count = len(self.dense)
        if self._varying:
            along = self._along @ self.cones.axes
            values = np.concatenate([self._of_heads + along, self._of_heads - along])
            for target, index, place in self._varying:
                target[index] = values[place]
        if root is not self._root and root is not None:
            self._take(root)
        self.weights = weights[self.short]
        self.factor.factorise(self.P, self.inner.data, self.weights, damping)
        if not len(self.corner):
            return
        if count:
            weighted = self.outer * self.weights[self.mixed, None]
            self.border[:, :count] = self.linked @ weighted + self._P_border
            self.corner[:count, :count] = self.outer.T @ weighted + self._gram + self._P_corner
        self.factor.forward_rows(self.border, self.half)
        schur = self.corner - self.half.T @ self.half
        diagonal = schur.ravel()[:: len(schur) + 1]
        with np.errstate(divide="ignore"):
            diagonal += np.concatenate(
                [np.full(count, damping), -1 / weights[self.long], -np.ones(self.rank)]
            )
        self.used = np.flatnonzero(np.isfinite(diagonal))  # a long row of no weight has y = 0
        diagonal *= 1 + 16 * EPS
        diagonal[:count] += 16 * EPS * self.corner.diagonal()[:count]  # no pivot is lost to rounding
        self.scales = 1 / np.sqrt(abs(diagonal[self.used]) + 1e-300)
        if len(self.used) < len(schur):
            schur = schur[self.used][:, self.used]
        schur *= self.scales
        schur *= self.scales[:, None]
        self.lu = lapack.dgetrf(schur.T, overwrite_a=True)[:2] if len(schur) else None

    def _take(self, root: Array) -> None:
        self._root = root
        if self.rank:
            columns = self.border[:, -self.rank :]
            columns[self._loss_slots, : root.shape[1]] = root
            columns[:, root.shape[1] :] = 0.0
        else:
            padded = np.zeros((len(self.dense), root.shape[1]))
            padded[np.searchsorted(self.dense, self.unknowns)] = root
            self._gram = padded @ padded.T

    def solve(self, t: Array, r: Array) -> tuple[Array, Array]:
        """dx and y."""
        factor = self.factor
        count = len(self.dense)
        of_short = r[self.short]
        pull = self.weights * of_short
        half = factor.forward(t[self.sparse] + self.inner_transposed @ pull)
        outside = np.zeros(len(self.corner))
        if len(outside) and self.lu is not None:
            target = -(half[factor.reached] @ self.half)
            target[count : count + len(self.long)] += r[self.long]
            if count:
                target[:count] += t[self.dense] + pull[self.mixed] @ self.outer
            outside[self.used] = self.scales * lapack.dgetrs(*self.lu, self.scales * target[self.used])[0]
            half[factor.reached] -= self.half @ outside
        dx = np.empty(len(t))
        dx[self.sparse] = inside = factor.backward(half)
        misfit = self.inner @ inside - of_short
        if count:
            dx[self.dense] = outside[:count]
            misfit[self.mixed] += self.outer @ outside[:count]
        y = np.empty(len(r))
        y[self.short] = self.weights * misfit
        y[self.long] = outside[count : count + len(self.long)]
        return dx, y


def _partition(P: Sparse, G: Sparse, unknowns: Array, rank: int) -> Partition:
    """The smaller of the wide border and the tall one, unless a sparse factorisation is cheaper still."""
    size = G.shape[1]
    longest = max(MAX_BLOCK, np.sqrt(size))
    none = np.zeros(size, dtype=bool)
    wide = best = Partition(none, _long_rows(G, longest), rank)
    is_dense = np.bincount(G[wide.is_long].indices, minlength=size) > MAX_SHORT_ROW
    is_dense[unknowns] = True
    if 0 < is_dense.sum() < wide.order:
        tall = Partition(is_dense, _long_rows(G[:, ~is_dense], longest), 0)
        best = min(wide, tall, key=lambda each: each.order)
    dense_work = best.order**2 * (size + best.order / 1.5) / 2
    banded = Partition(none, np.diff(G.indptr) > longest, rank)
    if dense_work <= NEGLIGIBLE_WORK or 2 * banded.order >= best.order:
        return best
    return banded if DENSE_SPEED * SparseLDL(P, G[~banded.is_long], none).work < dense_work else best


def _long_rows(G: Sparse, longest: float) -> Array:
    """The rows that would fill the sparse factor in, by their length or by how they overlap."""
    lengths = np.diff(G.indptr)
    is_long = lengths > longest
    doubtful = np.flatnonzero((lengths > MAX_SHORT_ROW) & ~is_long)
    if len(doubtful) > MAX_OVERLAPS:
        rows = pattern_of(G[doubtful])
        sharers = np.bincount(rows.indices, minlength=G.shape[1])
        is_long[doubtful] = np.maximum.reduceat(sharers[rows.indices], rows.indptr[:-1]) > MAX_OVERLAPS
    return is_long


def semidefinite_root(matrix: Array) -> Array:
    """V with V V' = matrix, by Cholesky's method with pivoting."""
    if not matrix.size:
        return matrix
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    lower, pivots, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), lower=True)
    return np.tril(lower[:, :rank])[np.argsort(pivots)] * scale[:, None]
