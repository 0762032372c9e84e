"""Factorisations that stay accurate where columns are nearly dependent, and drop those that are."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array

MIN_SINGULAR_VALUE = 1e-11  # below this, a combination of unit columns is rounding in the data


class Axes(NamedTuple):
    """A = left diag(singular) right, less the directions that A sends to zero."""

    left: Array
    singular: Array
    right: Array

    def solve_normal(self, rhs: Array) -> Array:
        """The x of least norm with A'A x = rhs, found without forming A'A."""
        return (self.right @ rhs / self.singular**2) @ self.right


def principal_axes(matrix: Array, *, atol: float = 0.0, rtol: float = 0.0) -> Axes:
    """The thin SVD, with the singular values above atol + rtol * the largest."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(singular > atol + rtol * singular.max(initial=0.0))
    return Axes(left[:, :rank], singular[:rank], right[:rank])


def column_lengths(matrix: Array) -> Array:
    """What to divide the columns by, so that their scales do not pass for dependence. 1 for a zero column."""
    lengths = np.linalg.norm(matrix, axis=0)
    return np.where(lengths > 0, lengths, 1.0)


def floored_eigh(hessian: Array, floor: float, default: float = 1.0) -> tuple[Array, Array]:
    """Eigenvalues, raised to `floor` times the largest (or `default`, if none is positive); and vectors.

    A loss may be linear along a direction, where a Newton step must be long but finite.
    """
    values, vectors = np.linalg.eigh(hessian)
    largest = values[-1] if values[-1] > 0 else default
    return np.maximum(values, floor * largest), vectors
