"""Two classes."""

from typing import Any

import numpy as np
from scipy.special import expit

from riata.arrays import Array, Expression, frozen
from riata.losses.base import Loss


class Binomial(Loss):
    """mean [log(1 + exp(eta)) - y eta]."""

    def read_response(self, y: Any) -> Array:
        self.classes, codes = np.unique(np.ravel(y), return_inverse=True)
        return frozen(codes.astype(float))

    def row_loss(self, eta: Array) -> Array:
        return np.logaddexp(0, eta) - self.y * eta

    def row_gradient(self, eta: Array) -> Array:
        return expit(eta) - self.y

    def row_curvature(self, eta: Array) -> Array:
        return expit(eta) * expit(-eta)

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.logistic(eta) - cp.multiply(self.y, eta)

    def mean(self, eta: Array) -> Array:
        return expit(eta)
