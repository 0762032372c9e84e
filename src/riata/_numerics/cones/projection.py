"""The projection onto the duals of linear and second-order cones, and its derivative."""

from typing import Any

import numpy as np

from riata._common.arrays import Array


def has_projection(cones: Any) -> bool:
    return not (cones.psd or cones.exp or cones.p3d or cones.pnd)


class DualProjection:
    """Rows come as equalities, inequalities, and then cones ||u|| <= t, each with t first."""

    def __init__(self, cones: Any) -> None:
        self.flat = cones.zero + cones.nonneg
        self.floor = np.repeat([-np.inf, 0.0], [cones.zero, cones.nonneg])
        self.sizes = np.array(cones.soc, dtype=np.intp)
        self.heads = np.cumsum(self.sizes) - self.sizes
        self.cone = np.repeat(np.arange(len(self.sizes)), self.sizes)  # of each row past the flat ones

    def __call__(self, v: Array) -> Array:
        linear = np.maximum(v[: self.flat], self.floor)
        if not len(self.sizes):
            return linear
        t, length, shrink = self.split(v)
        curved = v[self.flat :] * shrink[self.cone]
        curved[self.heads] = np.maximum(t, shrink * length)
        return np.concatenate([linear, curved])

    def split(self, v: Array) -> tuple[Array, Array, Array]:
        """Each cone's t and ||u||, and the factor c in [0, 1] by which the projection shrinks u."""
        squares = v[self.flat :] ** 2
        squares[self.heads] = 0.0
        length = np.sqrt(np.bincount(self.cone, squares))
        t = v[self.flat + self.heads]
        return t, length, np.clip(t + length, 0.0, 2 * length + 1e-300) / (2 * length + 1e-300)

    def derivative(self, v: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        """A diagonal, and pairs (w, e): each cone adds w e e', for its own entry of w and its part of e.

        On the boundary that is c I + (1 - c) e+ e+' - c e- e-', with e = (1, +-u / ||u||) / sqrt(2).
        """
        linear = (v[: self.flat] >= self.floor).astype(float)
        if not len(self.sizes):
            return linear, []
        _, length, shrink = self.split(v)
        boundary = (shrink > 0) & (shrink < 1)
        up = v[self.flat :] / np.where(boundary, np.sqrt(2) * length, np.inf)[self.cone]
        down = -up
        up[self.heads] = down[self.heads] = np.sqrt(0.5)
        return np.r_[linear, shrink[self.cone]], [(boundary * (1 - shrink), up), (boundary * -shrink, down)]
