"""Sums of convex functions of each |x_j|: powers, Berhu and Huber."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.face import ActiveFace

MAX_STEPS = 100  # a safeguard: Newton's method converges in a few
LAST_STEP = 1e-9  # relative: the step after it would be rounding


@dataclass(frozen=True, eq=False)
class Powers(Atom):
    """sum_j w_j (|x_j| - t_j)_+^q, for q >= 1. Berhu is the l1 norm plus this with q = 2."""

    weights: Array  # positive
    exponent: float
    thresholds: Array  # t >= 0
    title = "powers of the coefficients"
    per_member = ("weights", "thresholds")

    def own_size(self, x: Array) -> float:
        return self.weights @ np.maximum(abs(x) - self.thresholds, 0.0) ** self.exponent

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        excess = cp.pos(cp.abs(x) - self.thresholds) if self.thresholds.any() else cp.abs(x)
        return self.weights @ cp.power(excess, self.exponent), []

    def own_prox(self, v: Array, step: float) -> Array:
        sizes = abs(v)
        excess = np.maximum(sizes - self.thresholds, 0.0)
        left = _shrunk(excess, step * self.exponent * self.weights, self.exponent - 1)
        return np.copysign(np.minimum(sizes, self.thresholds) + left, v) + 0.0

    def narrow(self, face: ActiveFace, strength: float) -> None:
        q = self.exponent
        excess = abs(face.coef[self.members]) - self.thresholds
        if q < 2:  # a kink, or a curvature with no bound
            face.held[self.members[excess == 0]] = True
        beyond = (excess > 0) | ((q == 2) & (self.thresholds == 0))
        curvatures = strength * q * (q - 1) * self.weights[beyond] * excess[beyond] ** (q - 2)
        face.diagonal[self.members[beyond]] += curvatures

    def radius(self, level: float) -> Array:
        return self.thresholds + (level / self.weights) ** (1 / self.exponent)


def _shrunk(target: Array, c: Array, power: float) -> Array:
    """The u >= 0 with u + c u^power = target."""
    if power == 0:
        return np.maximum(target - c, 0.0)
    if power == 1:
        return target / (1 + c)
    if power == 0.5:
        return (2 * target / (c + np.sqrt(c * c + 4 * target))) ** 2
    # The left side is convex in log u, so Newton's method descends to the root from above.
    u = np.minimum(target, (target / c) ** (1 / power))
    for _ in range(MAX_STEPS):
        pull = c * u**power
        change = np.divide(u + pull - target, u + power * pull, out=np.zeros(len(u)), where=u > 0)
        u *= np.exp(-change)
        if not abs(change).max(initial=0.0) > LAST_STEP:
            break
    return u


@dataclass(frozen=True, eq=False)
class HuberSizes(Atom):
    """sum_j w_j huber(x_j; t_j), with cvxpy's huber: x^2 up to |x| = t, and 2 t |x| - t^2 beyond."""

    weights: Array  # positive
    thresholds: Array  # positive
    title = "Huber's function of the coefficients"
    per_member = ("weights", "thresholds")

    def own_size(self, x: Array) -> float:
        inner = np.minimum(abs(x), self.thresholds)
        return self.weights @ (inner * (2 * abs(x) - inner))

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return (self.weights * self.thresholds**2) @ cp.huber(cp.multiply(1 / self.thresholds, x)), []

    def own_prox(self, v: Array, step: float) -> Array:
        c = 2 * step * self.weights
        return np.copysign(np.maximum(abs(v) / (1 + c), abs(v) - c * self.thresholds), v) + 0.0

    def narrow(self, face: ActiveFace, strength: float) -> None:
        inside = abs(face.coef[self.members]) < self.thresholds
        face.diagonal[self.members] += 2 * strength * self.weights * inside

    def radius(self, level: float) -> Array:
        return (level / (self.weights * self.thresholds) + self.thresholds) / 2
