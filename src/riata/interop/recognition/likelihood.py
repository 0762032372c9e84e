"""The logistic or Poisson loss that a sum of `logistic` or `exp` atoms and a linear term make."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from riata._common.arrays import Array, Expression, Sparse
from riata.losses.base import Loss
from riata.losses.binomial import Binomial
from riata.losses.poisson import Poisson
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.pieces import AffineRows


def find_response(rows: AffineRows, linear: Array, constants: list[Expression]) -> Array:
    """A y for which the linear term is -sum w_i y_i u_i: one of the problem's own vectors, if one fits."""
    if not linear.any():
        return np.zeros(len(rows.weights))
    for weighted in _candidates(rows, linear, constants):
        term = -(weighted @ rows.matrix)
        multiple = term @ linear / (term @ term or 1.0)
        if np.abs(multiple * term - linear).max() <= 1e-11 * np.abs(linear).max():
            y = multiple * weighted / rows.weights
            return np.where(np.abs(y - np.rint(y)) < 1e-11, np.rint(y), y)
    raise Unrecognised("its linear term is not y @ eta for any y")


def _candidates(rows: AffineRows, linear: Array, constants: list[Expression]) -> Iterator[Array]:
    for constant in constants:
        if constant.size == len(rows.weights):
            vector = value_of(constant).ravel()
            yield from (rows.weights * vector, vector)
    # NumPy may have folded y into y @ X before cvxpy saw it. Any y with that product gives the same problem.
    if sp.issparse(rows.matrix):
        yield sp.linalg.lsqr(rows.matrix.T, -linear, atol=1e-14, btol=1e-14)[0]
    else:
        yield np.linalg.lstsq(rows.matrix.T, -linear)[0]


def likelihood(kind: str, rows: AffineRows, y: Array) -> tuple[Array | Sparse, Loss]:
    """The design and the loss."""
    X = rows.matrix
    offset = rows.constant
    if kind == "logistic" and not y.any():
        # The spelling logistic(-s eta), which is logistic(eta) - eta where s = 1. Turn those rows back.
        signs = row_signs(X)
        X = sp.diags_array(signs) @ X
        offset = signs * offset
        y = (1 - signs) / 2
    options: dict[str, Any] = {"weights": rows.weights, "offset": offset if offset.any() else None}
    if kind == "logistic" and set(np.unique(y)) == {0, 1}:
        return X, Binomial(y, **options)
    if kind == "exp" and y.min() >= 0 < y.max():
        return X, Poisson(y, **options)
    return X, CanonicalLoss(kind, y, **options)


def diagonal_of(X: Array | Sparse) -> Array | None:
    """That of an invertible diagonal matrix; None for any other."""
    count = np.count_nonzero(X) if isinstance(X, np.ndarray) else X.count_nonzero()
    return X.diagonal() if X.shape == (count, count) and X.diagonal().all() else None


def row_signs(X: Array | Sparse) -> Array:
    """Signs for the rows that make a diagonal positive, or one column constant; else signs that alternate."""
    if (diagonal := diagonal_of(X)) is not None:
        return np.sign(diagonal)
    sizes = abs(X)
    least, most = (sp.coo_array(extreme).toarray() for extreme in (sizes.min(axis=0), sizes.max(axis=0)))
    for column in np.flatnonzero((least == most) & (most > 0)):
        return np.sign(X @ (np.arange(X.shape[1]) == column))
    return (-1.0) ** np.arange(X.shape[0])


class CanonicalLoss(Loss):
    """mean [B(eta) - y eta], with B `logistic` or `exp`, for a y that is not labels or counts."""

    def __init__(self, kind: str, y: Array, **options: Any) -> None:
        super().__init__(y, **options)
        self.kind = kind
        self.formula = f"mean [{kind}(eta) - y eta]"

    @property
    def falls_for_ever(self) -> bool:
        return bool(self.y.min() < 0 or (self.kind == "logistic" and self.y.max() > 1))

    def mean(self, eta: Array) -> Array:
        return np.exp(eta) if self.kind == "exp" else expit(eta)

    def row_loss(self, eta: Array) -> Array:
        return (np.exp(eta) if self.kind == "exp" else np.logaddexp(0, eta)) - self.y * eta

    def row_gradient(self, eta: Array) -> Array:
        return self.mean(eta) - self.y

    def row_curvature(self, eta: Array) -> Array:
        return np.exp(eta) if self.kind == "exp" else expit(eta) * expit(-eta)

    def row_expr(self, eta: Expression) -> Expression:
        return getattr(cp, self.kind)(eta) - cp.multiply(self.y, eta)
