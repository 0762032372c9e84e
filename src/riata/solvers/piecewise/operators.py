"""Where a ridge-penalised function lives: on columns, or on a kernel matrix.

Either way the penalty is lam <w, w> / 2, and at the solution w = -lift(u) / lam.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array, Sparse
from riata.data.kernels import inner_products
from riata.data.symmetric import combined_rows, submatrix

MAX_DIRECT = 7_000  # the order of the largest system on columns that is factorised
Step = tuple[Array, Array]  # in w, and in the free coefficients


class State(NamedTuple):
    w: Array  # the penalised coefficients
    free: Array  # the others
    u: Array


class Rows(NamedTuple):
    """The loss. Its arrays are read-only."""

    kinks: Array
    below: Array
    above: Array
    reach: float

    def tolerance(self, u: Array, tol: float) -> float:
        """In eta. On separable data u and the objective shrink with lam, and so must this."""
        return tol * self.reach * min(max(10 * float(abs(u).sum()), 1e-4), 1.0)


class Space(ABC):
    """`matrix` @ w is the fitted function. `free` holds the unpenalised columns, the intercept among them."""

    def __init__(self, matrix: Array | Sparse, free: Array) -> None:
        self.matrix, self.free = matrix, free

    def fitted(self, w: Array) -> Array:
        return self.matrix @ w

    def excess(self, state: State, rows: Rows) -> Array:
        """Each row's eta, less its kink."""
        return self.fitted(state.w) + self.free @ state.free - rows.kinks

    @abstractmethod
    def products(self, rows: Array) -> Array:
        """A new array of the inner products of those rows."""

    @abstractmethod
    def lift(self, u: Array) -> Array:
        """The v with <v, w> = u' matrix w for every w."""

    @abstractmethod
    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        """<left, right>, given `matrix` @ right."""

    @abstractmethod
    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> Step:
        """The Newton step for a loss with gradient u, whose curvature is `stiffness` on `rows` alone."""

    def _eliminate(self, solve: Callable[[Array], Array], u: Array, moved: Array, rows: Array) -> Step:
        """The changes du in u[rows] and df in the free part: A du - F df = moved, and F'(u + du) = 0."""
        free = self.free[rows]
        solved = solve(np.column_stack([moved, free]))
        free_step = -solve_definite(free.T @ solved[:, 1:], u @ self.free + free.T @ solved[:, 0])
        return solved[:, 0] + solved[:, 1:] @ free_step, free_step


class GramSpace(Space):
    """`matrix` is K, and w holds a coefficient for each row."""

    def fitted(self, w: Array) -> Array:
        return combined_rows(self.matrix, w)

    def products(self, rows: Array) -> Array:
        return submatrix(self.matrix, rows)

    def lift(self, u: Array) -> Array:
        return u

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right_fitted)

    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> Step:
        step, solve = -w - u / lam, _direct(self.products(rows), lam, stiffness[rows])
        change, free_step = self._eliminate(solve, u, self.fitted(step)[rows], rows)
        step[rows] -= change / lam
        return step, free_step


class ColumnSpace(Space):
    """`matrix` is X, dense or CSR, and w holds a coefficient for each column.

    If some columns are so much longer than others that X X' would lose the short ones, it is `uneven`.
    """

    def __init__(self, matrix: Array | Sparse, free: Array, uneven: bool) -> None:
        super().__init__(matrix, free)
        self.uneven = uneven

    def products(self, rows: Array) -> Array:
        band = self.matrix[rows]
        return np.ascontiguousarray(inner_products(band, band))

    def lift(self, u: Array) -> Array:
        return self.matrix.T @ u

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right)

    def newton(self, u: Array, w: Array, lam: float, rows: Array, stiffness: Array) -> Step:
        band, gradient, p = self.matrix[rows], self.lift(u) + lam * w, len(w)
        if p <= MAX_DIRECT and (p <= max(100, len(rows)) or self.uneven):
            both = (sp.hstack if sp.issparse(band) else np.hstack)([band, self.free[rows]])
            both = both * np.sqrt(stiffness[rows])[:, None]
            hessian = inner_products(both.T, both.T)
            hessian[np.arange(p), np.arange(p)] += lam
            step = -solve_definite(hessian, np.concatenate([gradient, u @ self.free]))
            return step[:p], step[p:]
        if len(rows) <= MAX_DIRECT:
            solve = _direct(self.products(rows), lam, stiffness[rows])
        else:
            solve = partial(_iterative, band, lam, stiffness[rows])
        change, free_step = self._eliminate(solve, u, band @ gradient / -lam, rows)
        return (gradient + band.T @ change) / -lam, free_step


def _direct(gram: Array, lam: float, stiffness: Array) -> Callable[[Array], Array]:
    """Solves with A = gram / lam + diag(1 / stiffness)."""
    system = gram / lam
    system.flat[:: len(system) + 1] += 1 / stiffness
    return partial(solve_definite, system)


def _iterative(band: Array | Sparse, lam: float, stiffness: Array, right: Array) -> Array:
    """Solves with the same A, for gram = band band', by conjugate gradients."""
    jacobi, turned = sp.diags_array(1 / ((band * band).sum(axis=1) / lam + 1 / stiffness)), band.T
    system = LinearOperator(jacobi.shape, lambda v: band @ (turned @ v) / lam + v / stiffness, dtype=float)
    return np.column_stack([cg(system, each, rtol=1e-10, maxiter=2_000, M=jacobi)[0] for each in right.T])


def solve_definite(matrix: Array, right: Array) -> Array:
    """Solve by Cholesky. The diagonal of `matrix` is raised, in place, until rounding lets it factorise.

    A zero on the diagonal counts as 1: the line search finds how far to go where there is no curvature.
    """
    diagonal = matrix.diagonal().copy()
    for jitter in (1e-14, 1e-11, 1e-8, 1e-4, 1.0) if len(matrix) else ():
        matrix.flat[:: len(matrix) + 1] = np.where(diagonal > 0, diagonal * (1 + jitter), 1.0)
        _, solution, failed = lapack.dposv(matrix.T, right, lower=True)
        if not failed:
            return solution
    return np.zeros_like(right)
