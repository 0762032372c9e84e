"""The derivatives of sum_g w_g ||q x_g|| on its face: the groups that are not zero, where it is smooth.

For one group, with t = ||q x||, d = w q^2 / t and the unit vector u = q x / t,

    gradient = d x,    Hessian = diag(d) - r r' = B'B,    r = sqrt(d) u,    B = (I - u u') diag(sqrt(d)).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.jit import kernel


class NormDerivatives(NamedTuple):
    """Each has an entry for each entry of x, which is 0 outside the non-zero groups."""

    diagonal: Array  # d
    unit: Array  # u

    @property
    def radial(self) -> Array:
        """r."""
        return np.sqrt(self.diagonal) * self.unit

    def hessian_root(self, group_of: Array) -> Sparse:
        """B, for all the groups."""
        size = len(self.unit)
        entries = np.flatnonzero(self.unit)
        units = sp.csr_array((self.unit[entries], (group_of[entries], entries)), (size, size))
        return (sp.eye_array(size) - units.T @ units) @ sp.diags_array(np.sqrt(self.diagonal))


def norm_derivatives(x: Array, group_of: Array, weights: Array, scales: Array) -> NormDerivatives:
    """`group_of` has each entry's group, or -1; `weights` has w for each group, `scales` q for each entry."""
    return NormDerivatives(*_derivatives(x, group_of, weights, scales))


@kernel
def _derivatives(x: Array, group_of: Array, weights: Array, scales: Array) -> tuple[Array, Array]:
    squares = np.zeros(len(weights))
    for j in range(len(x)):
        if group_of[j] >= 0:
            squares[group_of[j]] += (scales[j] * x[j]) ** 2
    lengths = np.sqrt(squares)
    diagonal = np.zeros(len(x))
    unit = np.zeros(len(x))
    for j in range(len(x)):
        g = group_of[j]
        if g >= 0 and lengths[g] > 0:
            diagonal[j] = weights[g] * scales[j] ** 2 / lengths[g]
            unit[j] = scales[j] * x[j] / lengths[g]
    return diagonal, unit
