"""Functions of disjoint groups: Euclidean norms, largest entries, and squared l1 norms."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.face import ActiveFace, RankOnes
from riata.penalties.group import sum_of_norms


@dataclass(frozen=True, eq=False)
class GroupAtom(Atom):
    """sum_g w_g f(x_g)."""

    group_of: Array  # for each member, from 0
    weights: Array  # positive, one for each group
    per_member: ClassVar[tuple[str, ...]] = ("group_of",)

    def totals(self, values: Array) -> Array:
        return np.bincount(self.group_of, values, len(self.weights))

    def threshold(self, sizes: Array, scales: Array | float, offset: Any, slope: Any) -> Array:
        """Each member's t_g >= 0, the root of sum_j a_j (sizes_j - t a_j)_+ = offset + slope t, or else 0.

        a is `scales`. Newton's method from below drops members until none leaves (Michelot, 1986).
        """
        kept = sizes > 0
        products = scales * sizes
        while True:
            slopes = self.totals(kept * scales**2) + slope
            roots = np.maximum(self.totals(kept * products) - offset, 0.0) / np.where(slopes, slopes, 1.0)
            cut = roots[self.group_of]
            leaving = kept & (sizes < cut * scales * (1 - 1e-15))  # rounding must not empty a group
            if not leaving.any():
                return cut
            kept ^= leaving


@dataclass(frozen=True, eq=False)
class EuclideanGroups(GroupAtom):
    """sum_g w_g ||x_g||: one level of a tree of groups."""

    title = "group norms"
    homogeneous = True

    def own_size(self, x: Array) -> float:
        return float(self.weights @ np.sqrt(self.totals(x * x)))

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        starts = np.cumsum([0, *np.bincount(self.group_of)])
        return sum_of_norms(x, np.argsort(self.group_of, kind="stable"), starts, self.weights), []

    def own_prox(self, v: Array, step: float) -> Array:
        limits = step * self.weights
        return v * (1 - limits / np.maximum(np.sqrt(self.totals(v * v)), limits))[self.group_of] + 0.0

    def narrow(self, face: ActiveFace, strength: float) -> None:
        """The Hessian of a group that is not zero is (w / ||x||) (I - x x' / ||x||^2)."""
        x = face.coef[self.members]
        lengths = np.sqrt(self.totals(x * x))[self.group_of]
        face.held[self.members[lengths == 0]] = True
        lengths[(lengths == 0) | (self.totals(~face.held[self.members]) == 1)[self.group_of]] = np.inf
        curvatures = strength * self.weights[self.group_of] / lengths
        face.diagonal[self.members] += curvatures
        face.rank_ones.append(RankOnes(self.members, self.group_of, np.sqrt(curvatures) * x / lengths, -1.0))

    def radius(self, level: float) -> Array:
        return level / self.weights[self.group_of]


@dataclass(frozen=True, eq=False)
class MaxGroups(GroupAtom):
    """sum_g w_g max_j |x_gj|."""

    title = "l-infinity groups"
    homogeneous = True

    def largest(self, x: Array) -> Array:
        largest = np.zeros(len(self.weights))
        np.maximum.at(largest, self.group_of, abs(x))
        return largest

    def own_size(self, x: Array) -> float:
        return float(self.weights @ self.largest(x))

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        largest = cp.Variable(len(self.weights))
        return self.weights @ largest, [x <= largest[self.group_of], -x <= largest[self.group_of]]

    def own_prox(self, v: Array, step: float) -> Array:
        """Clip each group at the height that takes step w_g off its l1 norm."""
        sizes = abs(v)
        return np.copysign(np.minimum(sizes, self.threshold(sizes, 1.0, step * self.weights, 0.0)), v) + 0.0

    def narrow(self, face: ActiveFace, strength: float) -> None:
        x = face.coef[self.members]
        largest = self.largest(x)[self.group_of]
        face.held[self.members[largest == 0]] = True
        top = np.flatnonzero((abs(x) == largest) & (largest > 0))
        leaders = np.zeros(len(self.weights), np.intp)
        leaders[self.group_of[top]] = self.members[top]
        face.tie(self.members[top], leaders[self.group_of[top]], np.sign(x[top]))

    def radius(self, level: float) -> Array:
        return level / self.weights[self.group_of]


@dataclass(frozen=True, eq=False)
class SquaredL1Groups(GroupAtom):
    """sum_g w_g (sum_j a_j |x_gj|)^2 / 2: the exclusive lasso."""

    scales: Array  # a, positive
    title = "squared l1 groups"
    per_member = ("group_of", "scales")

    def own_size(self, x: Array) -> float:
        return self.weights @ self.totals(self.scales * abs(x)) ** 2 / 2

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        entries = np.sqrt(self.weights[self.group_of]) * self.scales
        totals = sp.csr_array((entries, (self.group_of, np.arange(len(entries)))))
        return cp.sum_squares(totals @ cp.abs(x)) / 2, []

    def own_prox(self, v: Array, step: float) -> Array:
        """A soft threshold at a_j t, where t = step w_g sum_j a_j |x_j|."""
        cut = self.scales * self.threshold(abs(v), self.scales, 0.0, 1 / (step * self.weights))
        return v - np.clip(v, -cut, cut)

    def narrow(self, face: ActiveFace, strength: float) -> None:
        x = face.coef[self.members]
        face.held[self.members[x == 0]] = True
        slopes = np.sqrt(strength * self.weights)[self.group_of] * self.scales * np.sign(x)
        face.rank_ones.append(RankOnes(self.members, self.group_of, slopes, 1.0))

    def radius(self, level: float) -> Array:
        return np.sqrt(2 * level / self.weights[self.group_of]) / self.scales
