"""Smooth functions of a linear map of the coefficients, u = A b + c."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, softmax

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics import jets
from riata._numerics.jets import Derivatives
from riata.penalties.atoms.smooth import SmoothTerm


@dataclass(frozen=True, eq=False)
class SmoothOfMap(SmoothTerm):
    """f(u), where the Hessian of f is diag(d) - v v'."""

    operator: Sparse  # A
    offset: Array  # c

    @abstractmethod
    def at(self, coef: Array) -> tuple[Array, Array, Array]:
        """The gradient of f, d and v."""

    def image(self, coef: Any) -> Any:
        return self.operator @ coef + self.offset

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.operator.indices, minlength=size) > 0

    def gradient(self, coef: Array) -> Array:
        return self._transposed @ self.at(coef)[0]

    def hessian_diagonal(self, coef: Array) -> Array:
        _, d, v = self.at(coef)
        return np.maximum(self._transposed.power(2) @ d - (self._transposed @ v) ** 2, 0.0)

    def hessian_block(self, coef: Array, index: Array) -> Array | Sparse:
        _, d, v = self.at(coef)
        columns = self._transposed[index]
        block = columns @ sp.diags_array(d) @ columns.T
        return block.toarray() - np.outer(columns @ v, columns @ v) if v.any() else block

    def hessian_product(self, coef: Array) -> Callable[[Array], Array]:
        _, d, v = self.at(coef)

        def product(direction: Array) -> Array:
            moved = self.operator @ direction
            return self._transposed @ (d * moved - v * (v @ moved))

        return product

    @cached_property
    def _transposed(self) -> Sparse:
        return sp.csr_array(self.operator.T)


def _squared_positive_part(u: Array) -> Derivatives:
    positive = np.maximum(u, 0.0)
    return Derivatives(positive**2, 2 * positive, 2.0 * (u > 0))


@dataclass(frozen=True, eq=False)
class SmoothRows(SmoothOfMap):
    """sum_i w_i f(u_i), where f is cvxpy's "exp", "logistic" or "huber" (with M = 1), or "squared pos"."""

    weights: Array  # not negative
    function: str
    title = "a smooth function of each row of a linear map"
    nonnegative = True

    def _derivatives(self, coef: Array) -> Derivatives:
        u = self.image(coef)
        if self.function == "huber":
            return jets.huber(u, 1.0)
        if self.function == "squared pos":
            return _squared_positive_part(u)
        with np.errstate(over="ignore"):
            return getattr(jets, self.function)(u)

    def at(self, coef: Array) -> tuple[Array, Array, Array]:
        _, first, second = self._derivatives(coef)
        return self.weights * first, self.weights * second, np.zeros(len(first))

    def size(self, coef: Array) -> float:
        return float(self.weights @ self._derivatives(coef).value)

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        u = self.image(coef)
        rows = cp.square(cp.pos(u)) if self.function == "squared pos" else getattr(cp, self.function)(u)
        return self.weights @ rows, []


@dataclass(frozen=True, eq=False)
class SmoothMaximum(SmoothOfMap):
    """log sum_i exp(u_i). Its gradient is the softmax s, and its Hessian diag(s) - s s'."""

    title = "a log-sum-exp"

    def at(self, coef: Array) -> tuple[Array, Array, Array]:
        shares = softmax(self.image(coef))
        return shares, shares, shares

    def size(self, coef: Array) -> float:
        return float(logsumexp(self.image(coef)))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.log_sum_exp(self.image(coef)), []
