"""What a solver may ask of a matrix of predictors."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse, frozen
from riata.compiled import kernel


class Design(ABC):
    """An N x p matrix X that never changes. Products take a batch of vectors, one a row."""

    shape: tuple[int, int]
    sparse = False  # True if `sparse_columns` is the cheap way to read it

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

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        """A new CSC array S and a shift s, such that X[:, index] = S - 1 s'."""
        return sp.csc_array(self.columns(index)), np.zeros(len(index))

    def large_products(self, residuals: Array, shares: Array, floors: Array) -> tuple[Array, Array]:
        """Some columns in order, and their part of `rmatmul(residuals)`.

        Any column j that is left out has |x_j'r_l| < shares[l] floors[j] for every l.
        """
        products = self.rmatmul(residuals)
        index = reaching(products, shares, floors)
        return index, products.take(index, axis=1)

    def shifted(self, shift: Array) -> tuple["Design", Array]:
        """X with `shift` subtracted from those columns where storage allows, and what was subtracted."""
        return self, np.zeros_like(shift)


def reaching(products: Array, shares: Array, floors: Array) -> Array:
    """The columns j with some |products[l, j]| that is not below shares[l] floors[j]."""
    found = np.zeros(len(floors), bool)
    _mark_reaching(np.ascontiguousarray(products, dtype=float), frozen(shares), frozen(floors), found)
    return np.flatnonzero(found)


@kernel
def _mark_reaching(products: Array, shares: Array, floors: Array, found: Array) -> None:
    for i in range(len(shares)):
        share = shares[i]
        for j in range(len(floors)):
            found[j] |= not abs(products[i, j]) < share * floors[j]
