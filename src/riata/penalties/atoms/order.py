"""Constraints that tie coefficients: monotone runs, and symmetric matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from riata._common.arrays import EPS, Array, Expression
from riata.penalties.atoms.base import ConstraintAtom
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.atoms.shrinkage import Shrinkage


@dataclass(frozen=True, eq=False)
class Monotone(ConstraintAtom):
    """x_1 / s_1 <= x_2 / s_2 <= ... For a falling run, reverse the members."""

    scales: Array  # s, positive
    title = "monotone coefficients"
    absolute = False

    def rules(self, x: Expression) -> list[Any]:
        import cvxpy as cp

        return [cp.diff(cp.multiply(1 / self.scales, x)) >= 0]

    def contains(self, x: Array, allowed: Array) -> bool:
        return bool((np.maximum.accumulate((x - allowed) / self.scales) <= (x + allowed) / self.scales).all())

    def own_prox(self, v: Array, step: float) -> Array:
        return self.scales * isotonic_regression(v / self.scales, weights=self.scales**2).x

    def shrunk_prox(self, v: Array, shrinkage: Shrinkage, multipliers: Array) -> Array:
        """Each level set is decided alone: those above 0 see the slope +l1, and those below it -l1."""
        lower, upper = self._bounds(shrinkage)
        x = np.zeros(len(v))
        if upper[-1] > 0:
            x += np.maximum(self.own_prox(v - shrinkage.l1, 1.0), 0.0)
        if lower[0] < 0:
            x += np.minimum(self.own_prox(v + shrinkage.l1, 1.0), 0.0)
        return shrinkage.clip(np.minimum(np.maximum(x, lower[0] * self.scales), upper[-1] * self.scales))

    def takes(self, shrinkage: Shrinkage) -> bool:
        """Whether the bounds come to one interval for the whole run, so that clipping is exact."""
        lower, upper = self._bounds(shrinkage)
        same = np.allclose([lower, upper], [lower[:1], upper[-1:]], rtol=8 * EPS, atol=0)
        return bool(same and lower[0] <= upper[-1])

    def _bounds(self, shrinkage: Shrinkage) -> tuple[Array, Array]:
        """Those on x / s that the order implies."""
        lower = np.maximum.accumulate(shrinkage.lower / self.scales)
        return lower, np.minimum.accumulate((shrinkage.upper / self.scales)[::-1])[::-1]

    def narrow(self, face: ActiveFace, strength: float) -> None:
        levels = face.coef[self.members] / self.scales
        first = np.append(True, np.diff(levels) > 8 * EPS * abs(levels[1:]))
        face.tie(self.members, self.members[first][np.cumsum(first) - 1], self.scales)

    def ties(self) -> Array:
        pairs = np.column_stack([self.members[:-1], self.members[1:]])
        return pairs[self.scales[:-1] == self.scales[1:]]

    def restricted(self, place: Array) -> None:
        return None


@dataclass(frozen=True, eq=False)
class EqualPairs(ConstraintAtom):
    """The first half of x equals the second, as the two triangles of a symmetric matrix do."""

    title = "equal pairs of coefficients"
    absolute = False

    def rules(self, x: Expression) -> list[Any]:
        half = len(self.members) // 2
        return [x[:half] == x[half:]]

    def contains(self, x: Array, allowed: Array) -> bool:
        return bool((abs(x - _partners(x)) <= allowed + _partners(allowed)).all())

    def own_prox(self, v: Array, step: float) -> Array:
        return (v + _partners(v)) / 2

    def shrunk_prox(self, v: Array, shrinkage: Shrinkage, multipliers: Array) -> Array:
        return self._shared(shrinkage).prox(self.own_prox(v, 1.0))

    def takes(self, shrinkage: Shrinkage) -> bool:
        shared = self._shared(shrinkage)
        return bool((shared.lower <= shared.upper).all())

    def _shared(self, shrinkage: Shrinkage) -> Shrinkage:
        l1, lower, upper = shrinkage
        return Shrinkage(
            self.own_prox(l1, 1.0), np.maximum(lower, _partners(lower)), np.minimum(upper, _partners(upper))
        )

    def narrow(self, face: ActiveFace, strength: float) -> None:
        face.tie(self.members, np.minimum(self.members, _partners(self.members)), np.ones(len(self.members)))

    def ties(self) -> Array:
        return self.members.reshape(2, -1).T

    def restricted(self, place: Array) -> "EqualPairs | None":
        members = place[self.members]
        kept = members >= 0
        return EqualPairs(members[kept]) if (kept == _partners(kept)).all() else None


def _partners(x: Array) -> Array:
    return x.reshape(2, -1)[::-1].ravel()
