"""A few linear equalities and inequalities. With bounds at 0, one equality gives the simplex."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array, Expression
from riata.penalties.atoms.base import ON_BOUNDARY, ConstraintAtom
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.atoms.shrinkage import Shrinkage

MAX_ROWS = 50  # each step of the projection factorises a matrix of that order
MAX_STEPS = 300  # of the projection; only an empty set takes so many
DAMPING = 1e-12  # for rows of length 1, which may be dependent


@dataclass(frozen=True, eq=False)
class LinearRows(ConstraintAtom):
    """A x <= c, with equality in the rows marked `equal`."""

    matrix: Array  # A, dense, with a column for each member
    limits: Array  # c
    equal: Array
    title = "linear constraints"
    per_member = ("matrix",)
    absolute = False

    def rules(self, x: Expression) -> list[Any]:
        equal = self.equal
        rules = [self.matrix[equal] @ x == self.limits[equal]] if equal.any() else []
        return rules + ([] if equal.all() else [self.matrix[~equal] @ x <= self.limits[~equal]])

    def contains(self, x: Array, allowed: Array) -> bool:
        excess = self.matrix @ x - self.limits
        error = abs(self.matrix) @ (allowed * (x != 0)) + (abs(self.matrix) * allowed).max(axis=1)
        return bool((np.where(self.equal, abs(excess), excess) <= error).all())

    def own_prox(self, v: Array, step: float) -> Array:
        return self.shrunk_prox(v, Shrinkage.none(len(v)), np.zeros(len(self.limits)))

    def shrunk_prox(self, v: Array, shrinkage: Shrinkage, multipliers: Array) -> Array:
        return project(v, shrinkage, self.matrix, self.limits, self.equal, multipliers)

    def narrow(self, face: ActiveFace, strength: float) -> None:
        x = face.coef[self.members]
        active = self.equal | (self.limits - self.matrix @ x <= ON_BOUNDARY * (abs(self.matrix) @ abs(x)))
        normals = np.zeros((np.count_nonzero(active), len(face.coef)))
        normals[:, self.members] = self.matrix[active]
        face.normals.extend(normals)


def project(v: Array, shrinkage: Shrinkage, rows: Array, limits: Array, equal: Array, nu: Array) -> Array:
    """The prox of `shrinkage` within the constraints, or NaN if no point meets them.

    It is x = shrinkage.prox(v - A'nu) at the nu that maximises the dual, whose gradient is A x - c.
    Newton's method starts from `nu`, and overwrites it. The dual is piecewise quadratic, so it ends exactly.
    """
    magnitudes = abs(rows)
    for _ in range(MAX_STEPS):
        z = v - nu @ rows
        x = shrinkage.prox(z)
        free = ~shrinkage.holds(x)
        excess = rows @ x - limits
        rounding = 8 * EPS * (magnitudes @ (abs(x) + free * (abs(v) + abs(nu) @ magnitudes)) + abs(limits))
        active = equal | (nu > 0) | (excess > rounding)
        if not (active & (abs(excess) > rounding)).any():
            return _refined(x, shrinkage, rows[active] * free, excess[active], rounding[active])
        direction = _direction(rows, free, excess, active, ~equal & (nu <= 0))
        falling = np.flatnonzero(~equal & (direction < 0))
        room = -nu[falling] / direction[falling]
        length = min(
            _best_length(z, x, direction @ rows, direction @ excess, shrinkage), room.min(initial=np.inf)
        )
        if not np.isfinite(length):
            break
        nu += length * direction
        nu[falling[room <= length]] = 0.0
    nu[:] = 0.0
    return np.full(len(v), np.nan)


def _refined(x: Array, shrinkage: Shrinkage, rows: Array, excess: Array, rounding: Array) -> Array:
    """Where v is far larger than x, its rounding shows in A x. Take that out along the free entries."""
    if (rounding <= 1e3 * EPS * (abs(rows) @ abs(x))).all():
        return x
    if len(rows) == 1:
        return shrinkage.clip(x - rows[0] * (excess[0] / (rows[0] @ rows[0] or 1.0)))
    return shrinkage.clip(x - np.linalg.lstsq(rows, excess)[0])


def _direction(rows: Array, free: Array, excess: Array, active: Array, at_zero: Array) -> Array:
    """Newton's, over the `active` multipliers, less those at zero that it would make negative."""
    hessian = (rows * free) @ rows.T
    diagonal = hessian.diagonal()
    hessian = hessian + np.diag(DAMPING * np.where(diagonal, diagonal, (rows * rows).sum(axis=1)) + 1e-300)
    if len(rows) == 1:
        return excess / hessian[0]
    while True:
        direction = np.zeros(len(rows))
        direction[active] = np.linalg.solve(hessian[active][:, active], excess[active])
        blocked = at_zero & (direction < 0)
        if not blocked.any():
            return direction
        active = active & ~blocked


def _best_length(z: Array, x: Array, along: Array, slope: float, shrinkage: Shrinkage) -> float:
    """The root in t of the dual's slope, which is slope + along'(shrinkage.prox(z - t along) - x)."""
    if abs(slope + along @ (shrinkage.prox(z - along) - x)) <= 1e-6 * slope:
        return 1.0
    # An entry follows z on two intervals, one for each sign. There the slope falls at the rate along^2.
    l1, lower, upper = shrinkage.take(along != 0)
    z = z[along != 0]
    along = along[along != 0]
    lows = np.array([np.maximum(lower, 0) + l1, np.minimum(lower, 0) - l1])
    highs = np.array([np.maximum(upper, 0) + l1, np.minimum(upper, 0) - l1])
    enters = np.maximum(np.minimum((z - lows) / along, (z - highs) / along), 0.0)
    leaves = np.maximum((z - lows) / along, (z - highs) / along)
    met = leaves > enters
    ends = met & (leaves < np.inf)
    squares = np.broadcast_to(along**2, met.shape)
    times = np.concatenate([enters[met], leaves[ends]])
    if not len(times):
        return np.inf
    order = np.argsort(times)
    times = times[order]
    rates = np.cumsum(np.concatenate([squares[met], -squares[ends]])[order])
    rates[-1] = squares[met & ~ends].sum()
    fallen = np.concatenate([[0.0], np.cumsum(rates[:-1] * np.diff(times))])
    last = max(int(np.count_nonzero(fallen < slope)) - 1, 0)
    if rates[last] > 0:
        return float(times[last] + (slope - fallen[last]) / rates[last])
    return float(times[last]) if slope - fallen[last] <= ON_BOUNDARY * slope else np.inf
