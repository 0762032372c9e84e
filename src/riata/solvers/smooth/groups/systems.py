"""The linear system of a Newton step under a group penalty, solved in its smallest form."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from riata._common.arrays import Array
from riata.penalties.group import norms_of_runs
from riata.solvers.smooth.groups.layout import GRAM, ROWS, SPARSE
from riata.solvers.smooth.groups.scaled_model import ScaledModel

MAX_FACTORED = 4_000  # the order of a dense matrix: 128 MB
CG_TOL = 1e-6
MAX_CG_STEPS = 500


class PenaltyAtLam(NamedTuple):
    """The penalty at one lam, in the problem's units. Block g is coordinates starts[g]:starts[g + 1]."""

    starts: Array
    weights: Array
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class GroupNewtonSystem:
    """P + H on the coordinates that are free at `coef`, where P is the Hessian of the damped penalty.

    P = diag(D) - sum_g c_g u_g u_g', with u_g = b_g / ||b_g||, the norm's curvature c_g = weight_g / ||b_g||,
    and D = metric + l2 + c.
    """

    def __init__(self, model: ScaledModel, penalty: PenaltyAtLam, coef: Array, metric: Array) -> None:
        self.model = model
        block = np.repeat(np.arange(len(penalty.weights)), np.diff(penalty.starts))
        lengths = norms_of_runs(coef, penalty.starts)
        free = ((coef != 0) | (penalty.l1 == 0)) & (penalty.lower < coef) & (coef < penalty.upper)
        self.free = np.flatnonzero(free & ((lengths > 0) | (penalty.weights == 0))[block])
        self.columns, self.output = np.divmod(self.free, model.outputs)
        blocks, self.firsts, self.block = np.unique(block[self.free], return_index=True, return_inverse=True)
        lengths = np.where(lengths > 0, lengths, np.inf)[blocks]
        self.c = penalty.weights[blocks] / lengths
        self.u = coef[self.free] / lengths[self.block]
        self.ridge = (metric + penalty.l2)[self.free]
        self.D = self.ridge + self.c[self.block]

    def solve(self, change: Array, product: Array) -> Array:
        """(P + H)^-1 `product` on the free coordinates and zero elsewhere, where `product` is H `change`."""
        model = self.model
        K = model.outputs
        count = len(self.free)
        out = np.zeros(model.size)
        if count == 0:
            return out
        if model.kind == ROWS and K == 1 and len(model.weights) < min(count, MAX_FACTORED):
            out[self.free] = self._by_rows(model.rows(slice(None)).T @ change)
        elif model.kind != SPARSE and K > 1 and count <= K * MAX_FACTORED and self._alike_in_all_outputs():
            out[self.free] = self._by_columns(product[self.free])
        elif model.kind != SPARSE and count <= MAX_FACTORED:
            out[self.free] = self._directly(product[self.free])
        else:
            out[self.free] = self._iteratively(product[self.free])
        return out

    def _block_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts)

    def _gram(self, columns: Array) -> Array:
        if self.model.kind == GRAM:
            return self.model.gram[np.ix_(columns, columns)]
        rows = self.model.rows(columns)
        return rows @ rows.T

    def _inverse(self, extra: Array | float) -> tuple[Array, Array]:
        """(P + diag(extra))^-1 = diag(d) + sum_g w_g w_g'. Returns d and w, formed without cancellation."""
        d = 1 / (self.D + extra)
        rest = self._block_sums(self.u**2 * (self.ridge + extra) * d)
        return d, self.u * d * np.sqrt(self.c / np.where(rest > 0, rest, 1))[self.block]

    def _apply_inverse(self, d: Array, w: Array, x: Array) -> Array:
        return d * x + w * self._block_sums(w * x)[self.block]

    def _directly(self, right: Array) -> Array:
        system = self._gram(self.columns) * (self.output[:, None] == self.output)
        system -= np.outer(self.c[self.block] * self.u, self.u) * (self.block[:, None] == self.block)
        return _solve_definite(system, self.D, right)

    def _by_rows(self, fitted: Array) -> Array:
        """(P + Z'Z)^-1 Z' = P^-1 Z' (I + Z P^-1 Z')^-1."""
        d, w = self._inverse(0.0)
        z = self.model.rows(self.columns)
        root = np.concatenate([z * np.sqrt(d)[:, None], self._block_sums(z * w[:, None])])
        return self._apply_inverse(d, w, z @ _solve_definite(root.T @ root, np.ones(len(fitted)), fitted))

    def _alike_in_all_outputs(self) -> bool:
        K = self.model.outputs
        whole_rows = np.array_equal(self.columns, np.repeat(self.columns[::K], K))
        return whole_rows and np.array_equal(self.D, np.repeat(self.D[::K], K))

    def _by_columns(self, right: Array) -> Array:
        """Invert A = (G + diag(D)) kron I, then restore the groups' radial terms by Woodbury's identity."""
        K = self.model.outputs
        gram = self._gram(self.columns[::K])
        inverse = _solve_definite(gram, self.D[::K], np.eye(len(gram)))
        solved = inverse @ right.reshape(-1, K)
        u = (np.sqrt(self.c)[self.block] * self.u).reshape(-1, K)
        firsts = self.firsts // K
        radial = -np.add.reduceat(np.add.reduceat(inverse * (u @ u.T), firsts), firsts, axis=1)
        lengths = _solve_definite(radial, np.ones(len(radial)), self._block_sums((u * solved).ravel()))
        return (solved + inverse @ (u * lengths[self.block[::K], None])).ravel()

    def _iteratively(self, right: Array) -> Array:
        """Conjugate gradients, preconditioned by P plus the diagonal of H."""
        from scipy.sparse.linalg import LinearOperator, cg

        d, w = self._inverse(self.model.diagonal[self.free])
        full = np.zeros(self.model.size)

        def times(x: Array) -> Array:
            full[self.free] = x
            radial = self.u * (self.c * self._block_sums(self.u * x))[self.block]
            return self.model.times(full)[self.free] + self.D * x - radial

        shape = (len(d), len(d))
        system = LinearOperator(shape, times, dtype=float)
        preconditioner = LinearOperator(shape, lambda x: self._apply_inverse(d, w, x), dtype=float)
        return cg(system, right, rtol=CG_TOL, maxiter=MAX_CG_STEPS, M=preconditioner)[0]


def _solve_definite(matrix: Array, diagonal: Array, right: Array) -> Array:
    """(matrix + diag(diagonal))^-1 right. If rounding has made it indefinite, the diagonal is raised."""
    entries = matrix.diagonal() + diagonal
    for jitter in (0, 1e-13, 1e-10, 1e-7, 1e-4):
        np.fill_diagonal(matrix, entries + jitter * (abs(entries) + diagonal))
        try:
            # NumPy's factor, since the threads of SciPy's BLAS would fight those of the last product.
            return cho_solve((np.linalg.cholesky(matrix).T, False), right, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    return np.zeros_like(right)
