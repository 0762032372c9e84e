"""The group lasso on each group's fitted values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Expression, Sparse
from riata.design.base import Design
from riata.penalties.group import Group, sum_of_norms
from riata.penalties.grouping import Grouping
from riata.penalties.reducible import Reducible

RANK = 1e-10  # a singular value below this, among columns of unit length, is rounding
CHUNK = 500_000  # entries of X factored at a time


class OrthonormalGroup(Group):
    """sum_g w_g ||X_g b_g||_N. It depends on the data, so only `group_lasso` can declare it."""

    formula = "sum w_g ||X_g b_g||_N"
    latex = r"\sum_g w_g \lVert X_g\beta_g\rVert_N"


@dataclass(frozen=True, eq=False)
class FittedNorms(Reducible):
    """v = R b and b = T v, where each X_g T_g has orthonormal columns, then zeros beyond its rank."""

    R: Sparse
    T: Sparse

    @classmethod
    def of(
        cls, grouping: Grouping, width: int, design: Design, weights: Array, norms: Array
    ) -> "FittedNorms":
        """The term for disjoint groups of a design's columns, with those row weights and column norms."""
        (n, p), sizes, entries = design.shape, np.diff(grouping.starts), []
        for size in np.unique(sizes).tolist():
            places = grouping.starts[:-1][sizes == size, None] + np.arange(size)
            for place in np.array_split(places, min(len(places), 1 + places.size * n // CHUNK)):
                index = grouping.members[place]
                blocks = (design.columns(index.ravel()).T * np.sqrt(weights)).reshape(*index.shape, n)
                parts = (place[:, :, None], index[:, None, :], *_whiten(blocks, norms[index]))
                entries.append([part.ravel() for part in np.broadcast_arrays(*parts)])
        row, column, forward, back = map(np.concatenate, zip(*entries, strict=True))
        R, T = (
            sp.csr_array((each, (row, column)), shape=(len(grouping.members), p)) for each in (forward, back)
        )
        return cls(grouping, width, R, T.T)

    @property
    def basis(self) -> Sparse:
        return self.T

    def coordinates(self, coef: Array, guess: Array | None = None) -> Array:
        return (self.R @ coef.reshape(-1, self.width)).ravel()

    def norms(self, column_norms: Array) -> Array:
        return np.ones(self.R.shape[0])

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        fitted = sp.kron(self.R, sp.eye_array(self.width), format="csr") @ coef
        starts = self.grouping.starts * self.width
        return sum_of_norms(fitted, np.arange(starts[-1]), starts, self.grouping.weights), []


def _whiten(blocks: Array, norms: Array) -> tuple[Array, Array]:
    """R_g and T_g' for each of a stack of X_g'. Of the b_g that fit alike, T_g gives the shortest."""
    count, size, n = blocks.shape
    triangle = np.zeros((count, size, size))
    triangle[:, :n] = np.linalg.qr(np.swapaxes(blocks, 1, 2), mode="r") / norms[:, None, :]
    _, singular, right = np.linalg.svd(triangle)
    kept = (singular > RANK)[:, :, None]
    forward = kept * singular[:, :, None] * right * norms[:, None, :]
    back = right / norms[:, None, :] / np.where(kept, singular[:, :, None], np.inf)
    for g in np.flatnonzero(~kept.all(axis=(1, 2))):
        null = np.linalg.qr((right[g, ~kept[g, :, 0]] / norms[g]).T)[0]
        back[g] -= back[g] @ null @ null.T
        back[g][:, ~blocks[g].any(axis=1)] = 0.0  # a constant column
    return forward, back
