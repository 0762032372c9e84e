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
from riata.penalties.whitening import whitening


class OrthonormalGroup(Group):
    """sum_g w_g ||X_g b_g||_N. It depends on the data, so only `group_lasso` can declare it."""

    formula = "sum w_g ||X_g b_g||_N"
    latex = r"\sum_g w_g \lVert X_g\beta_g\rVert_N"


@dataclass(frozen=True, eq=False)
class OrthonormalNorms(Reducible):
    """v = R b and b = T v, where each X_g T_g has orthonormal columns, then zeros beyond its rank.

    Of the b that fit alike, the shortest is meant: the one with `null` @ b = 0. T gives it, but for its part
    along the rows of `loose`. So does the cvxpy form, unless `null` is None.
    """

    R: Sparse
    T: Sparse
    null: Sparse | None
    loose: Sparse

    @classmethod
    def of(
        cls, grouping: Grouping, width: int, design: Design, weights: Array, norms: Array
    ) -> "OrthonormalNorms":
        """The term for disjoint groups of a design's columns, with those row weights and column norms."""
        R, back, null, loose = whitening(grouping, design, weights, norms)
        return cls(grouping, width, R, back.T, *(rows[np.diff(rows.indptr) > 0] for rows in (null, loose)))

    @property
    def basis(self) -> Sparse:
        return self.T

    def shortest(self, coefs: Sparse) -> Sparse:
        if not self.loose.nnz:
            return coefs
        axes = sp.kron(self.loose, sp.eye_array(self.width), format="csr")
        return coefs - coefs @ axes.T @ axes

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
