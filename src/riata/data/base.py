"""What a solver may ask of a matrix of predictors."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse


class Design(ABC):
    """An N x p matrix X that never changes. Products take a batch of vectors, one a row."""

    shape: tuple[int, int]
    sparse = False  # True if `sparse_columns` is the cheap way to read it
    streamed = False  # True if it is not in memory, and so should never be copied whole
    threaded = False  # True if its products use `own_threads`, and so do not need those of BLAS

    @property
    def n_entries(self) -> int:
        """About how many it stores."""
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def matmul(self, coefs: Array | Sparse) -> Array:
        """X b for each b: (p,) to (N,), or (L, p), dense or CSR, to (L, N)."""

    @abstractmethod
    def rmatmul(self, residuals: Array) -> Array:
        """X'r for each r: (N,) to (p,), or (L, N) to (L, p)."""

    @abstractmethod
    def columns(self, index: Array) -> Array:
        """A new dense N x len(index) array of those columns."""

    @abstractmethod
    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        """Z' diag(weights) Z for Z = X[:, index] - centre, with weights >= 0."""

    @abstractmethod
    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Each column's mean and standard deviation under weights that sum to 1.

        A constant column has deviation exactly 0; one with NaN or infinity has a non-finite one.
        """

    @abstractmethod
    def take(self, rows: Array) -> "Design":
        """Those rows, which are distinct."""

    @abstractmethod
    def matrix(self) -> Array | Sparse:
        """The whole matrix in memory, for cvxpy. Sparse stays sparse."""

    def copy_columns(self, index: Array, out: Array) -> None:
        """Write those columns into the rows of a C-ordered `out`."""
        out[:] = self.columns(index).T

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        """A new CSC array S and a shift s, such that X[:, index] = S - 1 s'."""
        return sp.csc_array(self.columns(index)), np.zeros(len(index))

    def sums(self, weights: Array) -> Array:
        """X' weights."""
        return self.rmatmul(weights)

    def rmatmul_columns(self, residuals: Array, index: Array) -> Array:
        """rmatmul(residuals)[:, index], for a batch and few columns."""
        return residuals @ self.columns(index)

    def product_bounds(self) -> tuple[Array, float] | None:
        """For a sparse X, a and c such that |x_j'r| <= a_j (max |r| + c |sum r|)."""
        return None

    def in_memory(self) -> tuple[Array, Array] | None:
        """If it is some rows of a contiguous array in memory: that array, and those rows."""
        return None

    def shifted(self, shift: Array) -> tuple["Design", Array]:
        """X with `shift` subtracted from those columns where storage allows, and what was subtracted."""
        return self, np.zeros_like(shift)
