"""A few vectors that nearly span the residuals of a batch of lams.

Residuals change smoothly along a path, so X' times a short basis gives every gradient of the batch, within
a radius that Cauchy-Schwarz bounds: |x'(r - approximation)| <= |x|_w |r - approximation|_(1/w).
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.products import BUNDLE


class Sketch(NamedTuple):
    basis: Array  # orthonormal rows, under the weights 1 / w
    duals: Array  # basis / w
    radius: float  # the largest error in a product with a column of norm 1

    def mixing(self, residuals: Array) -> Array:
        """The weights on the basis that come nearest to each residual."""
        return residuals @ self.duals.T


def sketch(residuals: Array, weights: Array, most_radius: float) -> Sketch | None:
    """The shortest basis, in whole bundles, that keeps within `most_radius`; None if it would save little."""
    if len(residuals) <= BUNDLE or not most_radius > 0:
        return None
    gram = (residuals / weights) @ residuals.T
    if not np.isfinite(gram).all():
        return None
    squares, vectors = np.linalg.eigh(gram)
    missed = np.cumsum(vectors**2 * squares, axis=1).max(axis=0)  # by leaving out the smallest so many
    needed = max(len(gram) - int(np.count_nonzero(missed <= most_radius**2)), 1)
    rank = min(needed + -needed % BUNDLE, int(np.count_nonzero(squares > 1e-11 * squares[-1])))
    if not 0 < rank <= max(len(gram) * 2 // 3, 2 * BUNDLE):
        return None
    basis = (vectors[:, -rank:] / np.sqrt(squares[-rank:])).T @ residuals
    duals = basis / weights
    error = residuals - (residuals @ duals.T) @ basis
    error *= error
    radius = float(np.sqrt((error @ (1 / weights)).max()))
    return Sketch(basis, duals, radius) if radius <= 2 * most_radius else None
