"""The nuclear norm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.face import ActiveFace

MIN_SINGULAR_VALUE = 1e-12  # of the largest: a smaller one is rounding


@dataclass(frozen=True, eq=False)
class Nuclear(Atom):
    """The sum of the singular values of the matrix that holds x row by row."""

    shape: tuple[int, int]
    title = "a nuclear norm"
    absolute = False
    homogeneous = True

    def own_size(self, x: Array) -> float:
        return (
            np.linalg.svd(x.reshape(self.shape), compute_uv=False).sum() if np.isfinite(x).all() else np.inf
        )

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.normNuc(cp.reshape(x, self.shape, order="C")), []

    def own_prox(self, v: Array, step: float) -> Array:
        """Soft-threshold the singular values."""
        if not np.isfinite(v).all():
            return np.full(len(v), np.nan)
        left, singular, right = np.linalg.svd(v.reshape(self.shape), full_matrices=False)
        return ((left * np.maximum(singular - step, 0.0)) @ right).ravel()

    def narrow(self, face: ActiveFace, strength: float) -> None:
        """The matrices of the same rank.

        Let x and its subgradient have singular values s and z on vectors u and v. The curvature along
        u_i v_j' +- u_j v_i' is (z_i -+ z_j) / (s_i -+ s_j), where a vector that has no partner counts as 0.
        """
        face.held[self.members] = True
        x = face.coef[self.members].reshape(self.shape)
        if not x.any():
            return
        s = np.linalg.svd(x, compute_uv=False)
        rank = np.count_nonzero(s > MIN_SINGULAR_VALUE * s[0])
        s[rank:] = 0.0
        t = s[0] / strength
        left, both, right = np.linalg.svd(x + t * face.subgradient[self.members].reshape(self.shape))
        z = np.where(s > 0, strength, np.minimum(both / t, strength))

        def outer(i: Array, j: Array) -> Array:
            return (left.T[i, :, None] * right[j, None, :]).reshape(len(i), x.size)

        i, j = np.nonzero(np.arange(rank)[:, None] < np.arange(len(s)))
        own = np.arange(rank)
        rows, of_rows = np.indices((self.shape[0] - len(s), int(rank))).reshape(2, -1)
        columns, of_columns = np.indices((self.shape[1] - len(s), int(rank))).reshape(2, -1)
        kinds = [
            (outer(own, own), np.zeros(rank)),
            ((outer(i, j) + outer(j, i)) / np.sqrt(2), (z[i] - z[j]) / s[i]),
            ((outer(i, j) - outer(j, i)) / np.sqrt(2), (z[i] + z[j]) / (s[i] + s[j])),
            (outer(len(s) + rows, of_rows), strength / s[of_rows]),
            (outer(of_columns, len(s) + columns), strength / s[of_columns]),
        ]
        directions, curvatures = (np.concatenate(part) for part in zip(*kinds, strict=True))
        face.rotated.append((self.members, directions, curvatures))

    def radius(self, level: float) -> float:
        return level

    def restricted(self, place: Array) -> None:
        return None
