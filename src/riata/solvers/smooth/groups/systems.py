"""The linear system of a Newton step under a group penalty, solved in its smallest form."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from riata._common.arrays import Array
from riata.penalties.group import norms_of_runs
from riata.solvers.smooth.groups.forms import Form
from riata.solvers.smooth.groups.layout import GRAM, ROWS, SPARSE

MAX_FACTORED = 4_000


class FixedPenalty(NamedTuple):
    """The penalty at one lam, in the problem's units. Block g is coordinates starts[g]:starts[g + 1]."""

    starts: Array
    weights: Array
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class NewtonSystem:
    """P + H on the coordinates that are free at `coef`, where P is the Hessian of the damped penalty.

    P = diag(D) - sum_g bend_g u_g u_g', with u_g = b_g / ||b_g||, bend_g = weight_g / ||b_g||
    and D = m + l2 + bend.
    """

    def __init__(self, form: Form, penalty: FixedPenalty, coef: Array, metric: Array) -> None:
        self.form, self.size = form, len(coef)
        block = np.repeat(np.arange(len(penalty.weights)), np.diff(penalty.starts))
        lengths = norms_of_runs(coef, penalty.starts)
        free = ((coef != 0) | (penalty.l1 == 0)) & (penalty.lower < coef) & (coef < penalty.upper)
        self.free = np.flatnonzero(free & ((lengths > 0) | (penalty.weights == 0))[block])
        self.columns, self.output = np.divmod(self.free, form.outputs)
        blocks, self.firsts, self.block = np.unique(block[self.free], return_index=True, return_inverse=True)
        lengths = np.where(lengths > 0, lengths, np.inf)[blocks]
        self.bend, self.u = penalty.weights[blocks] / lengths, coef[self.free] / lengths[self.block]
        self.ridge = (metric + penalty.l2)[self.free]
        self.D = self.ridge + self.bend[self.block]

    def solve(self, change: Array, product: Array) -> Array:
        """(P + H)^-1 `product` on the free coordinates and zero elsewhere, where `product` is H `change`."""
        form, count, out = self.form, len(self.free), np.zeros(self.size)
        K, n = form.outputs, len(form.weights)
        if count == 0:
            return out
        if form.kind == ROWS and K == 1 and n < min(count, MAX_FACTORED):
            out[self.free] = self._by_rows(form.rows(slice(None)).T @ change)
        elif form.kind != SPARSE and K > 1 and count <= K * MAX_FACTORED and self._alike_in_all_outputs():
            out[self.free] = self._by_columns(product[self.free])
        elif form.kind != SPARSE and count <= MAX_FACTORED:
            out[self.free] = self._directly(product[self.free])
        else:
            out[self.free] = self._iteratively(product[self.free])
        return out

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts)

    def _gram(self, columns: Array) -> Array:
        if self.form.kind == GRAM:
            return self.form.gram[np.ix_(columns, columns)]
        rows = self.form.rows(columns)
        return rows @ rows.T

    def _inverse(self, extra: Array | float) -> tuple[Array, Array]:
        """(P + diag(extra))^-1 = diag(d) + sum_g w_g w_g'. Returns d and w, formed without cancellation."""
        d = 1 / (self.D + extra)
        rest = self._sums(self.u**2 * (self.ridge + extra) * d)
        return d, self.u * d * np.sqrt(self.bend / np.where(rest > 0, rest, 1))[self.block]

    def _directly(self, right: Array) -> Array:
        system = self._gram(self.columns) * (self.output[:, None] == self.output)
        system -= np.outer(self.bend[self.block] * self.u, self.u) * (self.block[:, None] == self.block)
        return _solve_definite(system, self.D, right)

    def _by_rows(self, fitted: Array) -> Array:
        """(P + Z'Z)^-1 Z' = P^-1 Z' (I + Z P^-1 Z')^-1."""
        (d, w), z = self._inverse(0.0), self.form.rows(self.columns)
        halves = np.concatenate([z * np.sqrt(d)[:, None], self._sums(z * w[:, None])])
        pulled = z @ _solve_definite(halves.T @ halves, np.ones(len(fitted)), fitted)
        return d * pulled + w * self._sums(w * pulled)[self.block]

    def _alike_in_all_outputs(self) -> bool:
        K = self.form.outputs
        whole = np.array_equal(self.columns, np.repeat(self.columns[::K], K))
        return whole and np.array_equal(self.D, np.repeat(self.D[::K], K))

    def _by_columns(self, right: Array) -> Array:
        """Invert A = (G + diag(D)) kron I, then restore the groups' radial terms by Woodbury's identity."""
        K = self.form.outputs
        gram, firsts, block = self._gram(self.columns[::K]), self.firsts // K, self.block[::K]
        inverse = _solve_definite(gram, self.D[::K], np.eye(len(gram)))
        u, first = (np.sqrt(self.bend)[self.block] * self.u).reshape(-1, K), inverse @ right.reshape(-1, K)
        radial = -np.add.reduceat(np.add.reduceat(inverse * (u @ u.T), firsts), firsts, axis=1)
        lengths = _solve_definite(radial, np.ones(len(radial)), self._sums((u * first).ravel()))
        return (first + inverse @ (u * lengths[block, None])).ravel()

    def _iteratively(self, right: Array) -> Array:
        """Conjugate gradients, preconditioned by P plus the diagonal of H."""
        from scipy.sparse.linalg import LinearOperator, cg

        (d, w), spread = self._inverse(self.form.diagonal[self.free]), np.zeros(self.size)

        def times(x: Array) -> Array:
            spread[self.free] = x
            radial = self.u * (self.bend * self._sums(self.u * x))[self.block]
            return self.form.times(spread)[self.free] + self.D * x - radial

        def precondition(x: Array) -> Array:
            return d * x + w * self._sums(w * x)[self.block]

        system, inverse = (
            LinearOperator((len(d), len(d)), each, dtype=float) for each in (times, precondition)
        )
        return cg(system, right, rtol=1e-6, maxiter=500, M=inverse)[0]


def _solve_definite(matrix: Array, diagonal: Array, right: Array) -> Array:
    """(matrix + diag(diagonal))^-1 right. If rounding has made it indefinite, the diagonal is raised."""
    entries = matrix.diagonal() + diagonal
    for raised in (0, 1e-13, 1e-10, 1e-7, 1e-4):
        np.fill_diagonal(matrix, entries + raised * (abs(entries) + diagonal))
        try:
            # NumPy's factor, since the threads of SciPy's BLAS would fight those of the last product.
            return cho_solve((np.linalg.cholesky(matrix).T, False), right, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    return np.zeros_like(right)
