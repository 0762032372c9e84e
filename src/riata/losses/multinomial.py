"""Several classes, in the symmetric form."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from riata.arrays import Array, Expression, frozen
from riata.losses.base import Loss
from riata.losses.curvature import Softmax


class Multinomial(Loss):
    """mean [logsumexp_k eta_k - eta_y]."""

    symmetric = True

    def read_response(self, y: Any) -> Array:
        self.classes, codes = np.unique(np.ravel(y), return_inverse=True)
        return frozen(np.eye(len(self.classes))[codes])

    def row_loss(self, eta: Array) -> Array:
        return logsumexp(eta, axis=-1) - (self.y * eta).sum(axis=-1)

    def row_gradient(self, eta: Array) -> Array:
        return self.mean(eta) - self.y

    def curvature(self, eta: Array) -> Softmax:
        return Softmax(self.mean(eta), self.row_weights)

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(self.y, eta), axis=1)

    def mean(self, eta: Array) -> Array:
        return softmax(eta, axis=-1)
