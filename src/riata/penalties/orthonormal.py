"""The group lasso on each group's fitted values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata.data.base import Design
from riata.penalties.group import Group, sum_of_norms
from riata.penalties.grouping import Grouping
from riata.penalties.reducible import Reducible

MIN_SINGULAR_VALUE = 1e-10  # a singular value below this, among columns of unit length, is rounding
CHUNK = 500_000  # entries of X factored at a time


class OrthonormalGroup(Group):
    """sum_g w_g ||X_g b_g||_N. It depends on the data, so only `group_lasso` can declare it."""

    formula = "sum w_g ||X_g b_g||_N"
    latex = r"\sum_g w_g \lVert X_g\beta_g\rVert_N"


@dataclass(frozen=True, eq=False)
class OrthonormalNorms(Reducible):
    """v = R b and b = T v, where each X_g T_g has orthonormal columns, then zeros beyond its rank.

    Of the b that fit alike, T gives the shortest: the one with `null` @ b = 0. So does the cvxpy form,
    unless `null` is None.
    """

    R: Sparse
    T: Sparse
    null: Sparse | None

    @classmethod
    def of(
        cls, grouping: Grouping, width: int, design: Design, weights: Array, norms: Array
    ) -> "OrthonormalNorms":
        """The term for disjoint groups of a design's columns, with those row weights and column norms."""
        n, p = design.shape
        sizes = np.diff(grouping.starts)
        entries = []
        for size in np.unique(sizes).tolist():
            places = grouping.starts[:-1][sizes == size, None] + np.arange(size)
            for place in np.array_split(places, min(len(places), 1 + places.size * n // CHUNK)):
                index = grouping.members[place]
                blocks = (design.columns(index.ravel()).T * np.sqrt(weights)).reshape(*index.shape, n)
                parts = (place[:, :, None], index[:, None, :], *_whiten(blocks, norms[index]))
                entries.append([part.ravel() for part in np.broadcast_arrays(*parts)])
        row, column, *values = map(np.concatenate, zip(*entries, strict=True))
        shape = (len(grouping.members), p)
        R, T, null = (sp.csr_array((v[v != 0], (row[v != 0], column[v != 0])), shape=shape) for v in values)
        return cls(grouping, width, R, T.T, null[np.diff(null.indptr) > 0])

    @property
    def basis(self) -> Sparse:
        return self.T

    def coordinates(self, coef: Array, guess: Array | None = None) -> Array:
        return (self.R @ coef.reshape(-1, self.width)).ravel()

    def norms(self, column_norms: Array) -> Array:
        return np.ones(self.R.shape[0])

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        starts = self.grouping.starts * self.width
        outputs = sp.eye_array(self.width)
        fitted = sp.kron(self.R, outputs, format="csr") @ coef
        pinned = self.null is not None and self.null.nnz
        constraints = [sp.kron(self.null, outputs, format="csr") @ coef == 0] if pinned else []
        return sum_of_norms(fitted, np.arange(starts[-1]), starts, self.grouping.weights), constraints


def _whiten(blocks: Array, norms: Array) -> tuple[Array, Array, Array]:
    """R_g, T_g' and a basis of the null space, for each of a stack of X_g'."""
    count, size, n = blocks.shape
    triangle = np.zeros((count, size, size))
    triangle[:, :n] = np.linalg.qr(np.swapaxes(blocks, 1, 2), mode="r") / norms[:, None, :]
    _, singular, right = np.linalg.svd(triangle)
    kept = (singular > MIN_SINGULAR_VALUE)[:, :, None]
    forward = kept * singular[:, :, None] * right * norms[:, None, :]
    back = right / norms[:, None, :] / np.where(kept, singular[:, :, None], np.inf)
    null = np.zeros_like(forward)
    for g in np.flatnonzero(~kept.all(axis=(1, 2))):
        lost = ~kept[g, :, 0]
        null[g, lost] = np.linalg.qr((right[g, lost] / norms[g]).T)[0].T
        back[g] -= back[g] @ null[g].T @ null[g]
        back[g][:, ~blocks[g].any(axis=1)] = 0.0  # a constant column
    return forward, back, null
