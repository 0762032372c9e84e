"""Smooth terms, which a solver treats as part of the loss."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata.penalties.term import Term


@dataclass(frozen=True, eq=False)
class SmoothTerm(Term):
    """A convex h with two derivatives on an open domain. `size` is infinite outside it."""

    title = "a smooth function"
    quadratic = False
    nonnegative = False

    @abstractmethod
    def gradient(self, coef: Array) -> Array: ...

    @abstractmethod
    def hessian_diagonal(self, coef: Array) -> Array: ...

    @abstractmethod
    def hessian_block(self, coef: Array, index: Array) -> Array | Sparse:
        """The Hessian among those flat coefficients."""

    @abstractmethod
    def hessian_product(self, coef: Array) -> Callable[[Array], Array]: ...

    def interior(self, coef: Array) -> Array:
        """`coef`, moved into the domain."""
        return coef


@dataclass(frozen=True, eq=False)
class Quadratic(SmoothTerm):
    """||A b - c||^2 / 2 + q'b + constant. A may have no rows."""

    operator: Sparse  # A, with a column for each flat coefficient
    target: Array  # c
    linear: Array  # q
    constant: float = 0.0
    title = "a quadratic"
    quadratic = True

    @property
    def nonnegative(self) -> bool:  # type: ignore[override]
        return not self.linear.any() and self.constant >= 0

    def size(self, coef: Array) -> float:
        residual = self.operator @ coef - self.target
        return float(residual @ residual / 2 + self.linear @ coef + self.constant)

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        squares = cp.sum_squares(self.operator @ coef - self.target) / 2 if len(self.target) else 0.0
        return squares + self.linear @ coef + self.constant, []

    def acts_on(self, size: int) -> Array:
        return (self._diagonal > 0) | (self.linear != 0)

    def gradient(self, coef: Array) -> Array:
        return self._transposed @ (self.operator @ coef - self.target) + self.linear

    def hessian_diagonal(self, coef: Array) -> Array:
        return self._diagonal

    def hessian_block(self, coef: Array, index: Array) -> Sparse:
        columns = self._transposed[index]
        return columns @ columns.T

    def hessian_product(self, coef: Array) -> Callable[[Array], Array]:
        return lambda direction: self._transposed @ (self.operator @ direction)

    @cached_property
    def _transposed(self) -> Sparse:
        return sp.csr_array(self.operator.T)

    @cached_property
    def _diagonal(self) -> Array:
        return self._transposed.power(2).sum(axis=1)


@dataclass(frozen=True, eq=False)
class MinusLogDet(SmoothTerm):
    """-log det S, where S = (T + T') / 2 and T = b[members]. Its gradient is -W, for W the inverse of S."""

    members: Array  # a square matrix of distinct places
    title = "minus a log determinant"

    def size(self, coef: Array) -> float:
        try:
            return float(-2 * np.log(np.linalg.cholesky(self._symmetric(coef)).diagonal()).sum())
        except np.linalg.LinAlgError:
            return np.inf

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        matrix = cp.reshape(coef[self.members.ravel()], self.members.shape, order="C")
        return -cp.log_det((matrix + matrix.T) / 2), []

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.members.ravel(), minlength=size) > 0

    def gradient(self, coef: Array) -> Array:
        return self._flat(-self._inverse(coef), len(coef))

    def hessian_diagonal(self, coef: Array) -> Array:
        inverse = self._inverse(coef)
        return self._flat((np.outer(inverse.diagonal(), inverse.diagonal()) + inverse**2) / 2, len(coef))

    def hessian_block(self, coef: Array, index: Array) -> Array:
        """(W_ik W_jl + W_il W_jk) / 2, between the entries (i, j) and (k, l)."""
        order = len(self.members)
        inverse = np.pad(self._inverse(coef), (0, 1))  # the last row stands for coefficients outside T
        places = np.full((2, len(coef)), order)
        places[:, self.members] = np.indices(self.members.shape)
        i, j = places[:, index]
        crossed = inverse[i][:, j]
        return (inverse[i][:, i] * inverse[j][:, j] + crossed * crossed.T) / 2

    def hessian_product(self, coef: Array) -> Callable[[Array], Array]:
        inverse = self._inverse(coef)
        return lambda direction: self._flat(inverse @ self._symmetric(direction) @ inverse, len(coef))

    def interior(self, coef: Array) -> Array:
        inside = coef.copy()
        inside[self.members] = np.eye(len(self.members))
        return inside

    def _symmetric(self, coef: Array) -> Array:
        matrix = coef[self.members]
        return (matrix + matrix.T) / 2

    def _inverse(self, coef: Array) -> Array:
        if not np.isfinite(self.size(coef)):
            return np.full(self.members.shape, np.nan)
        inverse = np.linalg.inv(self._symmetric(coef))
        return (inverse + inverse.T) / 2

    def _flat(self, matrix: Array, size: int) -> Array:
        return np.bincount(self.members.ravel(), matrix.ravel(), size)
