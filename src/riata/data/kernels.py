"""Kernels between rows, and the matrices that they give."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh, lapack

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata._numerics.exponential import exp_in_place
from riata._numerics.threads import ALIGNED, in_pieces, own_threads

Kernel = Callable[[Any, Any], Any]  # from m rows and n rows to an m x n matrix

TILE = 384  # rows
MAX_BLOCK_ENTRIES = 4_000_000  # kernel entries made at a time for a prediction
INDEFINITE = 1e-6  # of the largest row sum: a negative eigenvalue beyond what float32 entries explain


@dataclass(frozen=True)
class Polynomial:
    """(gamma x'z + c)^degree."""

    degree: int
    c: float
    gamma: float

    def __call__(self, left: Array | Sparse, right: Array | Sparse) -> Array:
        base = self.gamma * inner_products(left, right) + self.c
        power = base.copy()
        for _ in range(1, self.degree):  # far quicker than pow
            power *= base
        return power

    def __str__(self) -> str:
        return "({}x'z + {:g})^{}".format(f"{self.gamma:g} " * (self.gamma != 1), self.c, self.degree)


@dataclass(frozen=True)
class CentredPolynomial:
    """K(x, z) - K(x, m) - K(m, z) + K(m, m) + a constant, for a polynomial K that hardly varies near m.

    Beside an intercept the best coefficients sum to 0, so both kernels have the same ones; only the intercept
    differs. This one keeps the digits that K spends on its nearly constant part.
    """

    plain: Polynomial
    origin: tuple[float, ...]  # m
    variance: float  # of the rows, in all columns together

    def __call__(self, left: Array | Sparse, right: Array | Sparse) -> Array:
        left, a, s = self._moved(left)
        right, b, _ = self._moved(right)
        # With K = (s + a + b + e)^degree, each power follows from the last by sums that do not cancel.
        a = a[:, None]
        e = self.plain.gamma * inner_products(left, right)
        mixed = e
        for k in range(1, self.plain.degree):
            mixed = (
                (s + a + b + e) * mixed
                + _power_difference(s, a, k) * (b + e)
                + _power_difference(s, b, k) * (a + e)
                + s**k * e
            )
        return mixed + s ** (self.plain.degree - 1) * self.plain.gamma * self.variance

    def level(self, rows: Array | Sparse) -> Array:
        """K(x, m) - K(m, m): what a unit coefficient on each row adds to this kernel's intercept."""
        _, a, s = self._moved(rows)
        return _power_difference(s, a, self.plain.degree)

    def _moved(self, rows: Array | Sparse) -> tuple[Array | Sparse, Array, float]:
        """x - m; gamma m'(x - m); and gamma m'm + c."""
        m = np.array(self.origin)
        _, c, gamma = astuple(self.plain)
        rows = rows - (
            sp.csr_array(np.ones((rows.shape[0], 1))) @ sp.csr_array(m[None]) if sp.issparse(rows) else m
        )
        return rows, gamma * (rows @ m), gamma * (m @ m) + c

    def __str__(self) -> str:
        return str(self.plain)


def _power_difference(base: float, step: Array, power: int) -> Array:
    """(base + step)^power - base^power, with no cancellation."""
    return step * sum((base + step) ** k * base ** (power - 1 - k) for k in range(power))


@dataclass(frozen=True)
class Sigmoid:
    """tanh(gamma x'z + c), which is seldom positive semidefinite."""

    c: float
    gamma: float

    def __call__(self, left: Array | Sparse, right: Array | Sparse) -> Array:
        return np.tanh(self.gamma * inner_products(left, right) + self.c)

    def __str__(self) -> str:
        return f"tanh({self.gamma:g} x'z + {self.c:g})"


@dataclass(frozen=True)
class Radial:
    """The Gaussian exp(-d^2 / (2 sigma^2)) or the Laplacian exp(-d / sigma), with d = ||x - z||."""

    sigma: float
    gaussian: bool

    def __call__(self, left: Array | Sparse, right: Array | Sparse) -> Array:
        values = squared_distances(left, right)
        if self.gaussian:
            values *= -0.5 / self.sigma**2
        else:
            np.sqrt(values, out=values)
            values *= -1 / self.sigma
        return exp_in_place(np.maximum(values, -200.0, order="C"))  # subnormal numbers are slow

    def __str__(self) -> str:
        formula = "exp(-||x - z||^2 / (2 sigma^2))" if self.gaussian else "exp(-||x - z|| / sigma)"
        return f"{formula} with sigma = {self.sigma:.6g}"


def inner_products(left: Array | Sparse, right: Array | Sparse) -> Array:
    product = left @ right.T
    return product if isinstance(product, np.ndarray) else product.toarray()


def squared_distances(left: Array | Sparse, right: Array | Sparse) -> Array:
    """By one matrix product; distances that are lost to cancellation in it are then worked out directly."""
    if sp.issparse(left) or sp.issparse(right):
        lengths = (left * left).sum(axis=1)[:, None]
        squares = inner_products(-2 * left, right)
        squares += lengths
        squares += (right * right).sum(axis=1)
    else:  # |x - z|^2 = (x, |x|^2, 1)'(-2 z, 1, |z|^2), from an origin among the rows
        origin = right.mean(axis=0)
        first = _with_lengths(left, origin)
        second = _with_lengths(right, origin)
        second[:, :-2] *= -2
        second[:, -2:] = second[:, :-3:-1]
        lengths = first[:, -2:-1]
        squares = first @ second.T
    rows, columns = np.divmod(np.flatnonzero(squares < 1e-6 * lengths), right.shape[0])
    step = max(1, 1_000_000 // left.shape[1]) if isinstance(left, np.ndarray) else 10_000
    for start in range(0, len(rows), step):
        i = rows[start : start + step]
        j = columns[start : start + step]
        differences = left[i] - right[j]
        squares[i, j] = (differences * differences).sum(axis=1)
    return squares


def _with_lengths(rows: Array, origin: Array) -> Array:
    wider = np.empty((len(rows), len(origin) + 2))
    moved = np.subtract(rows, origin, out=wider[:, :-2])
    wider[:, -2] = np.einsum("ij,ij->i", moved, moved)
    wider[:, -1] = 1.0
    return wider


def symmetric_matrix(kernel: Kernel, rows: Array | Sparse) -> Array:
    """The matrix of a kernel that is known to be symmetric, from its upper tiles."""
    n = rows.shape[0]
    matrix = np.empty((n, n))
    tiles = [slice(start, start + TILE) for start in range(0, n, TILE)]
    pairs = list(combinations_with_replacement(tiles, 2))

    def fill(part: slice) -> None:
        for above, beside in pairs[part]:
            tile = _checked(kernel, rows[above], rows[beside])
            matrix[above, beside] = tile
            matrix[beside, above] = tile.T

    with own_threads(len(pairs) >= 2 * ALIGNED):
        in_pieces(fill, len(pairs), 100.0 * n * n)
    return matrix


def evaluate(kernel: Kernel, left: Array | Sparse, right: Array | Sparse) -> Array:
    """The kernel's matrix. It is made a few rows at a time, which keeps temporaries in cache."""
    m = left.shape[0]
    n = right.shape[0]
    matrix = np.empty((m, n))
    step = max(256, 250_000 // max(n, 1))
    if not n:
        return matrix
    for start in range(0, m, step):
        matrix[start : start + step] = _checked(kernel, left[start : start + step], right)
    return matrix


def kernel_rows(matrix: Array | Sparse, centre: Array | None, scale: Array) -> Array | Sparse:
    """(x - centre) / scale, held by rows however X was: the digits of a product depend on that."""
    if centre is None and sp.issparse(matrix):
        return sp.csr_array(matrix / scale)
    return np.ascontiguousarray((matrix if centre is None else matrix - centre) / scale)


def expansion(kernel: Kernel, rows: Array | Sparse, points: Array | Sparse, weights: Array) -> Array:
    """sum_i c_i K(x, point_i) at each of `rows`, for each row c of `weights`."""
    step = MAX_BLOCK_ENTRIES // (points.shape[0] + 1)
    blocks = (evaluate(kernel, rows[i : i + step], points) for i in range(0, rows.shape[0], step))
    return np.hstack([weights @ block.T for block in blocks])


def _checked(kernel: Kernel, left: Array | Sparse, right: Array | Sparse) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        block = checks.floats(kernel(left, right), "the kernel's matrix", copy=False)
    shape = (left.shape[0], right.shape[0])
    if block.shape != shape:
        raise ValueError(
            f"kernel must return a matrix of shape {shape} for {shape[0]} rows against {shape[1]}, "
            f"but returned shape {block.shape}"
        )
    if not -1e150 < block.min() <= block.max() < 1e150:
        raise ValueError("kernel gives missing, infinite or enormous values: scale the columns of X")
    return block


def semidefinite(matrix: Array) -> Array:
    """The symmetric part of a kernel matrix, if it is symmetric and positive semidefinite to rounding."""
    size = float(abs(matrix).sum(axis=1).max())
    if abs(matrix - matrix.T).max() > INDEFINITE * abs(matrix).max():
        raise ValueError("the kernel matrix is not symmetric, so it is not positive semidefinite")
    matrix = (matrix + matrix.T) / 2
    if size == 0 or _factorises(matrix, 1e-12 * size):
        return matrix
    if not _factorises(matrix, INDEFINITE * size):
        raise ValueError(
            "the kernel matrix is not positive semidefinite: it has a negative eigenvalue, so the problem "
            "is not convex. The Gaussian, Laplacian and polynomial kernels always are; the sigmoid is not"
        )
    values, vectors = eigh(matrix, subset_by_value=(-np.inf, 0.0))  # left by rounding: take them out
    return matrix - (vectors * values) @ vectors.T


def _factorises(matrix: Array, shift: float) -> bool:
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    return bool(lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1] == 0)


def pivoted_cholesky(matrix: Array, tol: float) -> tuple[Array, Array]:
    """L with L L' = `matrix` to `tol` of its largest entry, and the pivots: L[pivots] is lower triangular."""
    if not matrix.diagonal().max() > 0:
        return np.zeros((len(matrix), 1)), np.zeros(0, dtype=np.intp)
    packed, order, rank, _ = lapack.dpstrf(matrix, tol=tol * matrix.diagonal().max(), lower=True)
    return np.tril(packed[:, :rank])[np.argsort(order)], order[:rank] - 1
