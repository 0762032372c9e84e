"""The l1 and Euclidean balls."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata._numerics.group_prox import group_prox
from riata.penalties.atoms.base import ON_BOUNDARY, ConstraintAtom
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.atoms.linear import project
from riata.penalties.atoms.shrinkage import Shrinkage


@dataclass(frozen=True, eq=False)
class Ball(ConstraintAtom):
    """||w x|| <= bound, in some norm."""

    weights: Array  # positive
    bound: float  # positive
    per_member = ("weights",)
    order = 1

    def norm(self, x: Array) -> float:
        return float(np.linalg.norm(self.weights * x, self.order))

    def rules(self, x: Expression) -> list[Any]:
        import cvxpy as cp

        return [cp.norm(cp.multiply(self.weights, x), self.order) <= self.bound]

    def contains(self, x: Array, allowed: Array) -> bool:
        return self.norm(np.maximum(abs(x) - allowed, 0.0)) <= self.bound

    def radius(self, level: float) -> Array:
        return self.bound / self.weights


@dataclass(frozen=True, eq=False)
class L1Ball(Ball):
    """sum_j w_j |x_j| <= bound."""

    title = "an l1 ball"

    def own_prox(self, v: Array, step: float) -> Array:
        """The sizes are projected as onto a simplex."""
        positive = Shrinkage.none(len(v))._replace(lower=np.zeros(len(v)))
        limit = np.array([self.bound])
        return (
            np.sign(v) * project(abs(v), positive, self.weights[None], limit, np.zeros(1, bool), np.zeros(1))
            + 0.0
        )

    def narrow(self, face: ActiveFace, strength: float) -> None:
        x = face.coef[self.members]
        if self.norm(x) >= (1 - ON_BOUNDARY) * self.bound:
            face.held[self.members[x == 0]] = True
            face.normals.append(np.bincount(self.members, self.weights * np.sign(x), len(face.coef)))


@dataclass(frozen=True, eq=False)
class L2Ball(Ball):
    """sum_j (w_j x_j)^2 <= bound^2."""

    title = "a Euclidean ball"
    order = 2

    def own_prox(self, v: Array, step: float) -> Array:
        """x = v / (1 + t w^2), where t solves the secular equation ||w x|| = bound."""
        if self.norm(v) <= self.bound:
            return v
        squares = self.weights**2
        dual = group_prox(self.weights * v, squares, np.array([0, len(v)]), np.array([float(self.bound)]))
        return v / (1 + np.linalg.norm(dual) / self.bound * squares)

    def narrow(self, face: ActiveFace, strength: float) -> None:
        """On the sphere, the multiplier t adds the curvature t w^2. The subgradient's share is t w^2 x."""
        x = face.coef[self.members]
        if self.norm(x) >= (1 - ON_BOUNDARY) * self.bound:
            squares = self.weights**2
            multiplier = max(float(face.subgradient[self.members] @ x), 0.0) / self.bound**2
            face.diagonal[self.members] += multiplier * squares
            face.normals.append(np.bincount(self.members, squares * x, len(face.coef)))
