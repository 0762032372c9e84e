"""Where a ridge-penalised function lives: on columns, or on a kernel matrix.

Either way the penalty is lam <w, w> / 2, and at the solution w = -lift(u) / lam.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from riata.arrays import Array, Sparse
from riata.design.kernels import inner_products

MOST_DIRECT = 2_000  # the order of the largest system of columns that is factorised


class Space(ABC):
    """`matrix` @ w is the fitted function. `free` holds the unpenalised columns, the intercept among them."""

    def __init__(self, matrix: Array | Sparse, free: Array) -> None:
        self.matrix, self.free = matrix, free

    @abstractmethod
    def lift(self, u: Array) -> Array:
        """The v with <v, w> = u' matrix w for every w."""

    @abstractmethod
    def inner(self, left: Array, right: Array, right_fitted: Array) -> float: ...

    @abstractmethod
    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> tuple[Array, Array]:
        """The Newton step in w and the free coefficients, for a loss with gradient u that is curved on `rows`."""

    def _step_of_rows(
        self, solve: Callable[[Array], Array], u: Array, moved: Array, rows: Array, damping: float
    ) -> tuple[Array, Array]:
        """The changes in u[rows] and the free coefficients, from A du - F dbeta = moved and F'(u + du) = 0."""
        free = self.free[rows]
        solved = solve(np.column_stack([moved, free])) if len(rows) else np.zeros((0, free.shape[1] + 1))
        schur = free.T @ solved[:, 1:]
        schur.flat[:: len(schur) + 1] += 1e-12 * schur.diagonal().max(initial=0.0) or damping
        step = -solve_definite(schur, u @ self.free + free.T @ solved[:, 0])
        return solved[:, 0] + solved[:, 1:] @ step, step


class GramSpace(Space):
    """`matrix` is K, and w holds a coefficient for each row."""

    def lift(self, u: Array) -> Array:
        return u

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right_fitted)

    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> tuple[Array, Array]:
        step, band = -w - u / lam, self.matrix[rows]
        system = band.take(rows, axis=1) / lam
        system.flat[:: len(rows) + 1] += 1 / stiffness[rows]
        change, free_step = self._step_of_rows(
            lambda right: solve_definite(system, right), u, band @ step, rows, stiffness.min()
        )
        step[rows] -= change / lam
        return step, free_step


class ColumnSpace(Space):
    """`matrix` is X, dense or CSR, and w holds a coefficient for each column."""

    def lift(self, u: Array) -> Array:
        return self._transposed @ u

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right)

    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> tuple[Array, Array]:
        band, gradient, p = self.matrix[rows], self.lift(u) + lam * w, len(w)
        if p > MOST_DIRECT or (p > 100 and p > 2 * len(rows)):
            return self._newton_by_rows(u, gradient, lam, rows, stiffness, band)
        root = np.sqrt(stiffness[rows])[:, None]
        both = (sp.hstack if sp.issparse(band) else np.hstack)([band, self.free[rows]]) * root
        hessian = inner_products(both.T, both.T)
        free_curvature = 1e-12 * hessian.diagonal()[p:].max(initial=0.0) or stiffness.min()
        hessian.flat[:: len(hessian) + 1] += np.repeat([lam, free_curvature], [p, len(hessian) - p])
        step = -solve_definite(hessian, np.concatenate([gradient, u @ self.free]))
        return step[:p], step[p:]

    def _newton_by_rows(
        self, u: Array, gradient: Array, lam: float, rows: Array, stiffness: Array, band: Array | Sparse
    ) -> tuple[Array, Array]:
        def solve(right: Array) -> Array:
            if len(rows) <= MOST_DIRECT:
                return solve_definite(inner_products(band, band) / lam + np.diag(1 / stiffness[rows]), right)
            shape, diagonal = (len(rows), len(rows)), (band * band).sum(axis=1) / lam + 1 / stiffness[rows]
            system = LinearOperator(
                shape, lambda v: band @ (band.T @ v) / lam + v / stiffness[rows], dtype=float
            )
            jacobi = sp.diags_array(1 / diagonal)
            return np.column_stack(
                [cg(system, each, rtol=1e-6, maxiter=500, M=jacobi)[0] for each in right.T]
            )

        change, free_step = self._step_of_rows(solve, u, band @ gradient / -lam, rows, stiffness.min())
        return (gradient + band.T @ change) / -lam, free_step

    @cached_property
    def _transposed(self) -> Array | Sparse:
        return self.matrix.T


def solve_definite(matrix: Array, right: Array) -> Array:
    """Solve by Cholesky. The diagonal of `matrix` is raised, in place, until rounding lets it factorise."""
    if len(matrix):
        for jitter in (1e-14, 1e-11, 1e-8, 1e-4, 1.0):
            matrix.flat[:: len(matrix) + 1] *= 1 + jitter
            _, solution, failed = lapack.dposv(matrix.T, right, lower=True)
            if not failed:
                return solution
    return np.zeros_like(right)
