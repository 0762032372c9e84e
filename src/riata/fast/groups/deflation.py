"""Taking the columns' common factors out of block descent, which would creep along them.

With H = H0 + A A', the sweeps see only H0 + A diag(1 - keep) A', and a multiplier makes up the rest, as in
the augmented Lagrangian method. The *lag* is that multiplier less its true value, so the gradient that
the sweeps see is off by A lag. After each sweep the lag shrinks to keep * lag.
"""

from collections.abc import Callable

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.groups.sweeps import FACTORS, Penalty


def common_factors(
    times: Callable[[Array], Array], weights: Array, directions: Array, passes: int
) -> tuple[Array, Array]:
    """A' for the leading eigenvectors of diag(weights) H, by subspace iteration, and the directions to resume from.

    `times` multiplies rows by H. A A' is a Nystrom approximation, so H - A A' is positive semidefinite.
    """
    for _ in range(passes):
        products = times(directions)
        values, vectors = np.linalg.eigh(products @ directions.T)
        values = np.where(values > 1e-5 * values[-1], values, np.inf) if values[-1] > 0 else values + np.inf
        factors = (vectors / np.sqrt(values)).T @ products
        factors = np.linalg.eigh((factors * weights) @ factors.T)[1].T @ factors
        directions = factors * weights
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-30)
    return factors, directions


@vector_kernel
def coupling(
    penalty: Penalty, factors: Array, own: Array, stiffness: Array, coef: Array, pull: Array, out: Array
) -> None:
    """Set out[0] to how far each coefficient gives under a unit of gradient, and out[1] to that times its residual.

    `own` is the diagonal of H0. A coefficient at zero or at a bound does not give.
    """
    for g in range(len(stiffness)):
        squares = 0.0
        for i in range(np.uintp(penalty.starts[g]), np.uintp(penalty.starts[g + 1])):
            squares += coef[i] ** 2
        bend = penalty.weights[g] / np.sqrt(squares) if squares else 0.0
        for i in range(np.uintp(penalty.starts[g]), np.uintp(penalty.starts[g + 1])):
            free = (coef[i] != 0) & (penalty.lower[i] < coef[i]) & (coef[i] < penalty.upper[i])
            ridge = bend + penalty.l2[i]
            out[0, i] = free / (stiffness[g] * own[i] + ridge)
            out[1, i] = out[0, i] * (pull[i] - ridge * coef[i] - np.copysign(penalty.l1[i], coef[i]))


class Deflation:
    """The factors' part in one descent, from the point `coef`, where minus the gradient is `pull`."""

    def __init__(
        self, penalty: Penalty, factors: Array, own: Array, stiffness: Array, coef: Array, pull: Array
    ) -> None:
        yields = np.empty((2, len(coef)))
        coupling(penalty, factors, own, stiffness, coef, pull, yields)
        self.factors, (self.give, residual) = factors, yields.reshape(2, factors.shape[1], -1)
        strength = (factors * self.give.max(axis=1)) @ factors.T
        # Each factor keeps about as much curvature as one column has of its own.
        self.keep = 1 - 1 / np.maximum(strength.diagonal(), 1)
        self.inverse = np.linalg.inv(strength + np.eye(FACTORS))
        self.lag = -(self.inverse @ (factors @ residual)).T * (
            self.keep > 0
        )  # what best explains the residual

    def closing_step(self, lag: Array) -> Array:
        """The least change in the coefficients that brings the true gradient to the one that the sweeps saw."""
        return -(self.give * (self.factors.T @ (self.inverse @ lag.T))).ravel()
