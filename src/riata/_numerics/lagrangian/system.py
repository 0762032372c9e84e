"""Newton's system H = P + A'JA + U'U, with J the derivative of the projection and U'U the loss's Hessian.

Its sparse part S is factorised. What is dense, U and the long rows of A, enters by Woodbury's formula
in the preconditioner of conjugate gradients. Of U that takes only a working set: the columns that S leaves
free to move. A coefficient that the penalty holds at zero costs no more than its share of a product with U.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array, Sparse
from riata._numerics.lagrangian.ldl import SparseLDL, pattern_of
from riata._numerics.lagrangian.projection import DualProjection

MAX_SHORT_ROW = 10  # entries; such a row is always left in the sparse part
MAX_BLOCK = 60  # entries of a row that may be left there if it meets few other long rows
MAX_OVERLAPS = 12  # that is few
MIN_LEVERAGE = 0.03  # ||U_j||^2 (S^-1)_jj, of a column in the working set
PROBES = 3  # random vectors that estimate the diagonal of S^-1
ACCURACY = 1e-2  # of a Newton step, in its residual
MAX_ITERATIONS = 20  # of conjugate gradients


class HessianRoot(NamedTuple):
    """U, which is zero but for some unknowns."""

    unknowns: Array
    columns: Array  # of U, one a row
    norms: Array

    @classmethod
    def of(cls, unknowns: Array, columns: Array) -> "HessianRoot":
        return cls(unknowns, np.ascontiguousarray(columns), np.sqrt(np.einsum("ij,ij->i", columns, columns)))


class LagrangianHessian:
    """A'JA = G' diag(w) G, where G has the rows of A, and then e'A for each e of each curved cone."""

    def __init__(self, P: Sparse, A: Sparse, projection: DualProjection) -> None:
        self.projection = projection
        self.A = A
        size = A.shape[1]
        curved = A[projection.flat :].tocoo()
        self._curved = curved
        keys, self._merged = np.unique(projection.cone[curved.row] * size + curved.col, return_inverse=True)
        joined = sp.csr_array((np.ones(len(keys)), np.divmod(keys, size)), (len(projection.sizes), size))
        self.G = G = sp.vstack([A, joined, joined], format="csr") if len(keys) else A
        self._is_long = _long_rows(G)
        self._in_short = np.repeat(~self._is_long, np.diff(G.indptr))
        self._long = G[self._is_long].toarray()
        self._long_varies = self._is_long[A.shape[0] :].any()
        self._short = G[~self._is_long]
        self._short_transposed = self._short.T  # shares its values
        self.factor = SparseLDL(P, pattern_of(self._short))
        self._probes = np.random.default_rng(0).standard_normal((PROBES, size))

    def solve(
        self, P: Sparse, v: Array, sigma: float, damping: float, root: HessianRoot, target: Array
    ) -> Array:
        """H^-1 target, roughly, with J taken at v and times sigma, and with `damping` on the diagonal."""
        weights = sigma * self._weights(v)
        short_weights = weights[~self._is_long]
        self.factor.factorise(P, self._short.data, short_weights, damping)
        used = np.flatnonzero(weights[self._is_long])
        long_weights = weights[self._is_long][used]
        long = self._long[used] * np.sqrt(abs(long_weights))[:, None]
        signs = np.sign(long_weights)

        def product(x: Array) -> Array:
            result = P @ x + self._short_transposed @ (short_weights * (self._short @ x)) + damping * x
            result[root.unknowns] += root.columns @ (x[root.unknowns] @ root.columns)
            return result + (signs * (long @ x)) @ long if len(used) else result

        shape = (len(target), len(target))
        inverse = LinearOperator(shape, _Woodbury(self.factor, root, long, signs, self._probes), dtype=float)
        operator = LinearOperator(shape, product, dtype=float)
        return cg(operator, target, rtol=ACCURACY, maxiter=MAX_ITERATIONS, M=inverse)[0]

    def _weights(self, v: Array) -> Array:
        """w. It also writes the rows e'A of G."""
        diagonal, pairs = self.projection.derivative(v)
        if self.G is self.A:
            return diagonal
        curved = self._curved
        rows = [np.bincount(self._merged, curved.data * e[curved.row]) for _, e in pairs]
        self.G.data[self.A.nnz :] = np.concatenate(rows)
        self._short.data[:] = self.G.data[self._in_short]
        if self._long_varies:
            first = self.A.shape[0]
            self._long[self._is_long[:first].sum() :] = self.G[first:][self._is_long[first:]].toarray()
        return np.concatenate([diagonal, *(w for w, _ in pairs)])


def _long_rows(G: Sparse) -> Array:
    """The rows that would fill the sparse factor in, by their length or by how they overlap."""
    lengths = np.diff(G.indptr)
    is_long = lengths > max(MAX_BLOCK, np.sqrt(G.shape[1]))
    doubtful = np.flatnonzero((lengths > MAX_SHORT_ROW) & ~is_long)
    if len(doubtful) > MAX_OVERLAPS:
        rows = pattern_of(G[doubtful])
        is_long[doubtful] = np.diff((rows @ rows.T).indptr) > MAX_OVERLAPS
    return is_long


class _Woodbury:
    """The inverse of R'(I + Y diag(signs) Y')R, for S = R'R and Y'R = [U on the working set; long rows]."""

    def __init__(
        self, factor: SparseLDL, root: HessianRoot, long: Array, signs: Array, probes: Array
    ) -> None:
        self.factor = factor
        size = len(factor.order)
        variances = np.mean([factor.backward(probe) ** 2 for probe in probes], axis=0)
        variances = np.maximum(variances, 1 / factor.pivots[factor.position])
        source = np.zeros(size, dtype=np.intp)
        source[root.unknowns] = np.arange(len(root.unknowns))
        norms = np.zeros(size)
        norms[root.unknowns] = root.norms
        self.kept, self.loss = factor.forward_rows(
            root.columns, source, norms, np.sqrt(MIN_LEVERAGE / variances)
        )
        if len(self.kept) < self.loss.shape[1]:  # the same Y Y' from fewer columns
            self.loss = semidefinite_root(self.loss @ self.loss.T)
        capacitance = self.loss.T @ self.loss
        self.long = None
        if len(long):
            every = np.arange(size)
            self.long = factor.forward_rows(
                np.ascontiguousarray(long.T), every, np.ones(size), -np.ones(size)
            )[1]
            across = self.loss.T @ self.long[self.kept]
            capacitance = np.block([[capacitance, across], [across.T, self.long.T @ self.long]])
        capacitance[np.diag_indices_from(capacitance)] += np.r_[np.ones(self.loss.shape[1]), signs]
        self.lu = lapack.dgetrf(capacitance.T, overwrite_a=True)[:2] if len(capacitance) else None

    def __call__(self, vector: Array) -> Array:
        y = self.factor.forward(vector)
        if self.lu is not None:
            products = y[self.kept] @ self.loss
            count = len(products)
            if self.long is not None:
                products = np.concatenate([products, y @ self.long])
            shares = lapack.dgetrs(*self.lu, products)[0]
            y[self.kept] -= self.loss @ shares[:count]
            if self.long is not None:
                y -= self.long @ shares[count:]
        return self.factor.backward(y)


def semidefinite_root(matrix: Array) -> Array:
    """V with V V' = matrix, by Cholesky's method with pivoting."""
    if not matrix.size:
        return matrix
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    lower, pivots, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), lower=True)
    return np.tril(lower[:, :rank])[np.argsort(pivots)] * scale[:, None]
