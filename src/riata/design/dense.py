"""A float64 matrix in either memory order, in memory or mapped from a file, read in place."""

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse, frozen
from riata.compiled import vector_kernel
from riata.design.base import Design

SMALL = 250_000  # entries: a matrix up to this size is copied rather than viewed
CHUNK = 500_000  # entries centred at a time for a Gram matrix


class Dense(Design):
    """The given `rows` (default all) of a contiguous array."""

    def __init__(self, values: Array, rows: Array | None = None, mapped: bool = False) -> None:
        self.values, self.rows, self.mapped = frozen(values), rows, mapped
        self.shape = (len(values) if rows is None else len(rows), values.shape[1])

    def matmul(self, coefs: Array | Sparse) -> Array:
        if sp.issparse(coefs):
            used = np.unique(coefs.indices)
            if 4 * len(used) < self.shape[1] and not self.mapped:
                return coefs[:, used].toarray() @ self.columns(used).T
            coefs = coefs.toarray()
        if self.rows is None:
            return coefs @ self.values.T
        step = max(1, CHUNK // self.shape[1])
        pieces = [coefs @ self.values[self.rows[i : i + step]].T for i in range(0, len(self.rows), step)]
        return np.concatenate(pieces, axis=-1)

    def rmatmul(self, residuals: Array) -> Array:
        return self._on_all_rows(residuals) @ self.values

    def columns(self, index: Array) -> Array:
        chosen = self.values[:, index]
        return chosen if self.rows is None else chosen[self.rows]

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        total = np.zeros((len(index), len(index)))
        step = max(256, CHUNK // max(1, len(index)))
        for start in range(0, self.shape[0], step):
            part = slice(start, start + step)
            block = self.values[part if self.rows is None else self.rows[part]][:, index] - centre
            block *= np.sqrt(weights[part])[:, None]
            total += block.T @ block
        return total

    def moments(self, weights: Array) -> tuple[Array, Array]:
        # Measured from the heaviest row, sums of squares do not cancel and a constant gives exact zeros.
        weights = frozen(self._on_all_rows(weights))
        origin = frozen(self.values[np.argmax(weights)].copy())
        first, second = np.zeros((2, self.shape[1]))
        if self.values.flags.c_contiguous:
            _sums_by_row(self.values, weights, origin, first, second)
        else:
            _sums_by_column(self.values.T, weights, origin, first, second)
        with np.errstate(invalid="ignore", over="ignore"):
            return origin + first, np.sqrt(np.maximum(second - first**2, 0))

    def take(self, rows: Array) -> "Dense":
        rows = rows if self.rows is None else self.rows[rows]
        if len(rows) * self.shape[1] <= SMALL:
            return Dense(self.values[rows])
        return Dense(self.values, rows, self.mapped)

    def matrix(self) -> Array:
        return self.values if self.rows is None else self.values[self.rows]

    def shifted(self, shift: Array) -> tuple[Design, Array]:
        return super().shifted(shift) if self.mapped else (Dense(self.matrix() - shift), shift)

    def _on_all_rows(self, per_row: Array) -> Array:
        if self.rows is None:
            return per_row
        spread = np.zeros((*per_row.shape[:-1], len(self.values)))
        spread[..., self.rows] = per_row
        return spread


@vector_kernel
def _sums_by_row(x: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    for i in range(x.shape[0]):
        weight = weights[i]
        for j in range(x.shape[1]):
            deviation = x[i, j] - origin[j]
            first[j] += weight * deviation
            second[j] += weight * deviation * deviation


@vector_kernel
def _sums_by_column(xt: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    for j in range(xt.shape[0]):
        total, squares, start = 0.0, 0.0, origin[j]
        for i in range(xt.shape[1]):
            deviation = xt[j, i] - start
            total += weights[i] * deviation
            squares += weights[i] * deviation * deviation
        first[j], second[j] = total, squares
