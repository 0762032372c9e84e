"""A matrix whose rows are those of another, each any number of times."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design


class Repeated(Design):
    """base[rows], with no copy. A product costs what it does with `base`."""

    def __init__(self, base: Design, rows: Array) -> None:
        self.base = base
        self.rows = rows
        self.shape = (len(rows), base.shape[1])
        self.sparse = base.sparse
        self.streamed = base.streamed
        self._adding = sp.eye_array(base.shape[0], format="csc")[:, rows]

    def _added(self, values: Array) -> Array:
        """The total over the copies of each row of `base`, along the last axis."""
        return np.ascontiguousarray((self._adding @ values.T).T)

    @property
    def n_entries(self) -> int:
        return self.base.n_entries * self.shape[0] // self.base.shape[0]

    def matmul(self, coefs: Array | Sparse) -> Array:
        return self.base.matmul(coefs)[..., self.rows]

    def rmatmul(self, residuals: Array) -> Array:
        return self.base.rmatmul(self._added(residuals))

    def columns(self, index: Array) -> Array:
        return self.base.columns(index)[self.rows]

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        stored, shift = self.base.sparse_columns(index)
        return stored.tocsr()[self.rows].tocsc(), shift

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        return self.base.gram(self._added(weights), index, centre)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        return self.base.moments(self._added(weights))

    def take(self, rows: Array) -> "Repeated":
        distinct, places = np.unique(self.rows[rows], return_inverse=True)
        return Repeated(self.base.take(distinct), places)

    def matrix(self) -> Array | Sparse:
        return self.base.matrix()[self.rows]
