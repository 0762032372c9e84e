"""What a fit with the hinge loss shows."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riata._common.arrays import Array
from riata.problem.kernel_machine import kernel_norm


class MarginViews:
    if TYPE_CHECKING:  # what `Fit` provides
        declaration: Any
        point: Any
        eta: Any
        tol: float

    saved = ("margin", "support_vectors")

    @cached_property
    def margin(self) -> float:
        """1 / ||b||: the distance from the boundary eta = 0 to the margins eta = 1 and -1.

        It is measured on the scale that the penalty saw, and with a kernel it is 1 / sqrt(c'Kc).
        """
        coef = self.point.coef
        kernel = kernel_norm(self.declaration.problem)
        length = np.sqrt(2 * kernel.size(coef)) if kernel else np.linalg.norm(coef)
        return float(1 / length) if length else np.inf

    @cached_property
    def support_vectors(self) -> Array:
        """The indices of the rows on or inside their margin, s eta <= 1. No other row affects the fit."""
        inside = self.declaration.problem.loss.y * self.eta <= 1 + min(self.tol, 1e-6)
        return np.flatnonzero(self.declaration.loss.weights)[inside]
