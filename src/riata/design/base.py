"""What a solver may ask of a matrix of predictors."""

from abc import ABC, abstractmethod

import numpy as np

from riata.arrays import Array, Sparse


class Design(ABC):
    """An N x p matrix X that never changes. Products take a batch of vectors, one a row."""

    shape: tuple[int, int]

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

    def shifted(self, shift: Array) -> tuple["Design", Array]:
        """X with `shift` subtracted from those columns where storage allows, and what was subtracted."""
        return self, np.zeros_like(shift)
