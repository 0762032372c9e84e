"""Columns that repeat or mix those of another design, without a copy."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design


class Combined(Design):
    """X T, where X is `base` and T is the sparse matrix `recipe`."""

    def __init__(self, base: Design, recipe: Sparse) -> None:
        self.base = base
        self.recipe = sp.csc_array(recipe)
        self.shape = (base.shape[0], recipe.shape[1])
        self.sparse = base.sparse
        self.copies = bool((np.diff(self.recipe.indptr) == 1).all() and (self.recipe.data == 1).all())

    @property
    def n_entries(self) -> int:
        return self.base.n_entries * self.shape[1] // self.base.shape[1]

    def matmul(self, coefs: Array | Sparse) -> Array:
        return self.base.matmul(coefs @ self.recipe.T)

    def rmatmul(self, residuals: Array) -> Array:
        product = self.base.rmatmul(residuals)
        return product.take(self.recipe.indices, axis=-1) if self.copies else product @ self.recipe

    def columns(self, index: Array) -> Array:
        if self.copies:
            return self.base.columns(self.recipe.indices[index])
        used, recipe = self._needed(index)
        return self.base.columns(used) @ recipe

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        used, recipe = self._needed(index)
        values, shift = self.base.sparse_columns(used)
        return sp.csc_array(values @ recipe).sorted_indices(), shift @ recipe

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        used, recipe = self._needed(index)
        # (Z - 1c')' W (Z - 1c') = Z'WZ - s c' - c s', with s = Z'w - c sum(w) / 2
        shift = np.outer(self.rmatmul(weights)[index] - centre * weights.sum() / 2, centre)
        return recipe.T @ self.base.gram(weights, used, np.zeros(len(used))) @ recipe - shift - shift.T

    def moments(self, weights: Array) -> tuple[Array, Array]:
        mean = self.rmatmul(weights)
        pieces = np.array_split(np.arange(self.shape[1]), 1 + self.shape[1] // 256)
        return mean, np.sqrt(np.concatenate([weights @ (self.columns(j) - mean[j]) ** 2 for j in pieces]))

    def take(self, rows: Array) -> "Combined":
        return Combined(self.base.take(rows), self.recipe)

    def matrix(self) -> Array | Sparse:
        return self.base.matrix() @ self.recipe

    def _needed(self, index: Array) -> tuple[Array, Sparse]:
        """The columns of X that those columns draw on, and how."""
        recipe = self.recipe[:, index]
        used = np.unique(recipe.indices)
        return used, recipe[used]
