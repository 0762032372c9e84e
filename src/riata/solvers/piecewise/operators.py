"""The linear algebra of a piecewise-linear loss with a ridge penalty, in primal or in dual form.

    minimise  sum_i max(below_i r_i, above_i r_i) + lam <w, w> / 2,    r = A w + F f - kinks

F holds the free (unpenalised) columns. In primal form A is X. In dual form it is a kernel matrix K, and
<w, w> = w'Kw. Either way the dual is

    minimise  u'Ku / (2 lam) + u'kinks    subject to    below <= u <= above,    F'u = 0,

with K = XX' for columns, and at the solution w = -adjoint(u) / lam.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array, Sparse
from riata._numerics.jit import inlined
from riata.data.symmetric import combined_rows, submatrix
from riata.solvers.piecewise.row_major import row_products

MAX_DIRECT = 7_000  # the order of the largest system on columns that is factorised: 400 MB
MAX_GRAM = 5_000  # rows of an X whose XX' is kept: 200 MB
MAX_LONG_SHARE = 0.1  # of the columns, for a step on the rows
FEW_COLUMNS = 100  # a system on so few is cheap, however few rows have curvature
JITTERS = (1e-14, 1e-11, 1e-8, 1e-4, 1.0)  # of the diagonal, added in turn until a matrix factorises


class PrimalDualIterate(NamedTuple):
    w: Array  # the penalised coefficients
    free: Array  # f
    u: Array


class RowLosses(NamedTuple):
    """Each row's kink, and its slopes on either side. The arrays are read-only."""

    kinks: Array
    below: Array
    above: Array
    scale: float  # of the predictor


@inlined
def row_tolerance(scale: float, dual_size: float, tol: float) -> float:
    """In units of r. On separable data sum |u| and the objective shrink with lam, and so must this."""
    return tol * scale * min(max(10 * dual_size, 1e-4), 1.0)


class RidgeOperator(ABC):
    """`matrix` is A, and `free` is F, with the intercept among its columns."""

    def __init__(self, matrix: Array | Sparse, free: Array) -> None:
        self.matrix = matrix
        self.free = free

    def fitted(self, w: Array) -> Array:
        return self.matrix @ w

    def residuals(self, iterate: PrimalDualIterate, losses: RowLosses, fitted: Array | None = None) -> Array:
        """r, given A w if that is known."""
        fitted = self.fitted(iterate.w) if fitted is None else fitted
        return fitted + self.free @ iterate.free - losses.kinks

    def objective(self, iterate: PrimalDualIterate, losses: RowLosses, lam: float) -> float:
        fitted = self.fitted(iterate.w)
        r = self.residuals(iterate, losses, fitted)
        loss = np.maximum(losses.below * r, losses.above * r).sum()
        return float(loss + lam * self.inner(iterate.w, iterate.w, fitted) / 2)

    def from_dual(self, u: Array, free: Array, lam: float) -> PrimalDualIterate:
        return PrimalDualIterate(self.adjoint(u) / -lam, free, u)

    @abstractmethod
    def gram(self, rows: Array) -> Array:
        """A new array of K on those rows."""

    @abstractmethod
    def adjoint(self, u: Array) -> Array:
        """The v with <v, w> = u'Aw for every w."""

    @abstractmethod
    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        """<left, right>, given A right."""

    @abstractmethod
    def newton_step(
        self, u: Array, w: Array, lam: float, rows: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """The steps in w and f, for a loss with gradient u and with `curvature` on `rows` alone."""


class DualOperator(RidgeOperator):
    """`matrix` is K, and w holds a coefficient for each row."""

    def fitted(self, w: Array) -> Array:
        return combined_rows(self.matrix, w)

    def gram(self, rows: Array) -> Array:
        return submatrix(self.matrix, rows)

    def adjoint(self, u: Array) -> Array:
        return u

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right_fitted)

    def newton_step(
        self, u: Array, w: Array, lam: float, rows: Array, curvature: Array
    ) -> tuple[Array, Array]:
        step = -w - u / lam
        solve = _direct_solver(self.gram(rows), lam, curvature[rows])
        right = self.fitted(step)[rows]
        change, free_step = _solve_bordered(solve, right, self.free[rows], u @ self.free, 0.0)
        step[rows] -= change / lam
        return step, free_step


class PrimalOperator(RidgeOperator):
    """`matrix` is X, dense or CSR, and w holds a coefficient for each column.

    The `long` columns are so much longer than the others that XX' would lose those. A Newton step on the
    rows keeps them out of that product, and solves for them beside the free ones.
    """

    def __init__(self, matrix: Array | Sparse, free: Array, long: Array) -> None:
        super().__init__(matrix, free)
        self.long = long

    @cached_property
    def _split(self) -> tuple[Array | Sparse, Array]:
        """X with zeros for its long columns; and those columns."""
        X = self.matrix
        if not len(self.long):
            return X, np.zeros((X.shape[0], 0))
        is_short = np.isin(np.arange(X.shape[1]), self.long, invert=True)
        if isinstance(X, np.ndarray):
            return X * is_short, X[:, self.long]
        return sp.csr_array(X * is_short), X[:, self.long].toarray()

    @cached_property
    def _whole_gram(self) -> Array | None:
        """Of the short columns, if it is small beside X."""
        return row_products(self._split[0]) if has_small_gram(self.matrix) else None

    def _short_gram(self, rows: Array) -> Array:
        whole = self._whole_gram
        return row_products(self._split[0][rows]) if whole is None else submatrix(whole, rows)

    def gram(self, rows: Array) -> Array:
        if self._whole_gram is None:
            return row_products(self.matrix[rows])
        long = self._split[1][rows]
        return self._short_gram(rows) + long @ long.T

    def adjoint(self, u: Array) -> Array:
        return self.matrix.T @ u if u.any() else np.zeros(self.matrix.shape[1])

    def inner(self, left: Array, right: Array, right_fitted: Array) -> float:
        return float(left @ right)

    def newton_step(
        self, u: Array, w: Array, lam: float, rows: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """By a system on the columns or on the rows, whichever is smaller."""
        gradient = self.adjoint(u) + lam * w
        p = len(w)
        n_long = len(self.long)
        # Past MAX_LONG_SHARE, the long columns may well differ as much among themselves.
        by_columns = p <= max(FEW_COLUMNS, len(rows)) or n_long > MAX_LONG_SHARE * p
        if by_columns and p <= MAX_DIRECT:
            X = self.matrix[rows]
            stack = sp.hstack if sp.issparse(X) else np.hstack
            weighted = stack([X, self.free[rows]]) * np.sqrt(curvature[rows])[:, None]
            hessian = row_products(weighted.T)
            hessian[np.arange(p), np.arange(p)] += lam
            step = -_solve_definite(hessian, np.concatenate([gradient, u @ self.free]))
            return step[:p], step[p:]
        short, long = self._split
        X = short[rows]
        if len(rows) <= MAX_DIRECT:
            solve = _direct_solver(self._short_gram(rows), lam, curvature[rows])
        else:
            solve = partial(_solve_iteratively, X, lam, curvature[rows])
        change, border_step = _solve_bordered(
            solve,
            X @ gradient / -lam,
            np.hstack([long[rows], self.free[rows]]),
            np.append(gradient[self.long], u @ self.free),
            np.repeat([lam, 0.0], [n_long, self.free.shape[1]]),
        )
        step = (gradient + X.T @ change) / -lam
        step[self.long] = border_step[:n_long]
        return step, border_step[n_long:]


def has_small_gram(X: Array | Sparse) -> bool:
    """Whether XX' costs little beside X."""
    n = X.shape[0]
    return n <= MAX_GRAM and n * n <= 4 * X.size


def _solve_bordered(
    solve: Callable[[Array], Array], right: Array, border: Array, gradient: Array, ridge: Array | float
) -> tuple[Array, Array]:
    """The changes du in u, and dg in the coefficients of the columns G of the `border`:

        M du - G dg = right,    gradient + G'du + ridge dg = 0.

    `solve` inverts M = K / lam + diag(1 / curvature) on the rows with curvature.
    """
    solved = solve(np.column_stack([right, border]))
    schur = border.T @ solved[:, 1:]
    schur.flat[:: len(schur) + 1] += ridge
    step = -_solve_definite(schur, gradient + border.T @ solved[:, 0])
    return solved[:, 0] + solved[:, 1:] @ step, step


def _direct_solver(gram: Array, lam: float, curvature: Array) -> Callable[[Array], Array]:
    system = gram / lam
    system.flat[:: len(system) + 1] += 1 / curvature
    return partial(_solve_definite, system)


def _solve_iteratively(X: Array | Sparse, lam: float, curvature: Array, right: Array) -> Array:
    """Solve with XX' / lam + diag(1 / curvature), by conjugate gradients."""
    jacobi = sp.diags_array(1 / ((X * X).sum(axis=1) / lam + 1 / curvature))
    transposed = X.T
    system = LinearOperator(jacobi.shape, lambda v: X @ (transposed @ v) / lam + v / curvature, dtype=float)
    return np.column_stack([cg(system, each, rtol=1e-10, maxiter=2_000, M=jacobi)[0] for each in right.T])


def _solve_definite(matrix: Array, right: Array) -> Array:
    """Solve by Cholesky. The diagonal of `matrix` is raised, in place, until rounding lets it factorise.

    A zero on the diagonal counts as 1: the line search finds how far to go where there is no curvature.
    """
    if len(matrix):
        diagonal = matrix.diagonal().copy()
        for jitter in JITTERS:
            matrix.flat[:: len(matrix) + 1] = np.where(diagonal > 0, diagonal * (1 + jitter), 1.0)
            _, solution, failed = lapack.dposv(matrix.T, right, lower=True)
            if not failed:
                return solution
    return np.zeros_like(right)
