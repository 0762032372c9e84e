"""A float64 matrix in either memory order, in memory or mapped from a file, read in place."""

from functools import reduce
from operator import iadd

import numpy as np

from riata._common.arrays import Array, Sparse, frozen
from riata._numerics.threads import in_pieces, own_threads, summed
from riata.data import loops
from riata.data.base import Design
from riata.data.products import dot_products, product

SMALL = 250_000  # entries: a matrix up to this size is copied rather than viewed
CHUNK = 500_000  # entries centred at a time for a Gram matrix
MIN_SHARED = 2_000_000  # entries that repay starting threads for one pass
MIN_SELECTIVE = 2_000_000  # multiplications that repay picking out the columns in use
GATHERED = 50  # multiplications that take as long as fetching one scattered entry


class Dense(Design):
    """The given `rows` (default all) of a contiguous array."""

    def __init__(self, values: Array, rows: Array | None = None, mapped: bool = False) -> None:
        self.values = frozen(values)
        self.rows = rows
        self.streamed = mapped
        self.shape = (len(values) if rows is None else len(rows), values.shape[1])
        self.threaded = values.size > SMALL

    def matmul(self, coefs: Array | Sparse) -> Array:
        if not isinstance(coefs, np.ndarray):
            if coefs.shape[0] * self.shape[0] * self.shape[1] > MIN_SELECTIVE and not self.streamed:
                used = np.unique(coefs.indices)
                if 4 * len(used) < self.shape[1]:
                    return coefs[:, used].toarray() @ self.columns(used).T
            coefs = coefs.toarray()
        elif coefs.ndim == 1 and self.threaded and not self.streamed:
            used = np.flatnonzero(coefs)
            if GATHERED * len(used) < self.shape[1]:
                return self.columns(used) @ coefs[used]
        if self.rows is None:
            return dot_products(coefs, self.values)
        step = max(1, CHUNK // self.shape[1])
        pieces = [coefs @ self._of_rows(self.rows[i : i + step]).T for i in range(0, len(self.rows), step)]
        return np.concatenate(pieces, axis=-1)

    def rmatmul(self, residuals: Array) -> Array:
        return product(self._on_all_rows(residuals), self.values)

    def columns(self, index: Array) -> Array:
        chosen = np.empty((len(index), self.shape[0]))
        self.copy_columns(index, chosen)
        return chosen.T

    def copy_columns(self, index: Array, out: Array) -> None:
        if self.values.flags.c_contiguous and self.values.size > SMALL:
            rows = (np.arange(self.shape[0]) if self.rows is None else self.rows).astype(np.uintp)
            columns = np.array(index, np.uintp)
            in_pieces(
                lambda piece: loops.gather_columns(self.values, rows, columns, piece.start, piece.stop, out),
                len(rows),
                GATHERED * out.size,
            )
        else:
            out[:] = self.values.T[index] if self.rows is None else self.values.T[np.ix_(index, self.rows)]

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        n = self.shape[0]
        step = max(2048, CHUNK // max(1, len(index)))
        every = np.array_equal(index, np.arange(self.shape[1]))
        even = bool((weights == weights[0]).all())
        if every and even and self.rows is None and _nearly_centred(self.values, centre):

            def uncentred(part: slice) -> Array:  # X'X, which needs no copy, above the sums X'1
                block = self.values[part]
                return np.vstack([block.T @ block, np.ones(len(block)) @ block])

            total = summed(uncentred, n, step, len(index) ** 2)
            cross = np.outer(total[-1] - centre * (n / 2), centre)
            return (total[:-1] - (cross + cross.T)) * weights[0]

        def of_rows(part: slice) -> Array:
            rows = part if self.rows is None else self.rows[part]
            block = (self._of_rows(rows) if every else self._part(rows).columns(index)) - centre
            if not even:
                block *= np.sqrt(weights[part])[:, None]
            return block.T @ block

        total = summed(of_rows, n, step, len(index) ** 2)
        return total * weights[0] if even else total

    def _of_rows(self, rows: Array | slice) -> Array:
        """`take` is several times quicker than indexing on short rows, but copies any other layout first."""
        if isinstance(rows, np.ndarray) and self.values.flags.c_contiguous:
            return self.values.take(rows, axis=0)
        return self.values[rows]

    def _part(self, rows: Array | slice) -> "Dense":
        return Dense(self.values[rows]) if isinstance(rows, slice) else Dense(self.values, rows)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        # Measured from the heaviest row, sums of squares do not cancel and a constant gives exact zeros.
        weights = frozen(self._on_all_rows(weights))
        origin = frozen(self.values[np.argmax(weights)].copy())
        x = self.values
        work = 8 * self.values.size

        def of_rows(rows: slice) -> Array:
            sums = np.zeros((2, len(origin)))
            loops.sums_by_row(x[rows], weights[rows], origin, *sums)
            return sums

        def of_columns(columns: slice) -> Array:
            sums = np.zeros((2, len(origin[columns])))
            loops.sums_by_column(x.T[columns], weights, origin[columns], *sums)
            return sums

        with np.errstate(invalid="ignore", over="ignore"), own_threads(x.size > MIN_SHARED):
            if x.flags.c_contiguous:
                first, second = reduce(iadd, in_pieces(of_rows, len(x), work))
            else:
                first, second = np.hstack(in_pieces(of_columns, len(origin), work))
            return origin + first, np.sqrt(np.maximum(second - first**2, 0))

    def take(self, rows: Array) -> "Dense":
        rows = rows if self.rows is None else self.rows[rows]
        if len(rows) * self.shape[1] <= SMALL:
            return Dense(self._of_rows(rows))
        return Dense(self.values, rows, self.streamed)

    def matrix(self) -> Array:
        return self.values if self.rows is None else self.values[self.rows]

    def in_memory(self) -> tuple[Array, Array] | None:
        if self.streamed:
            return None
        return self.values, np.arange(len(self.values)) if self.rows is None else self.rows

    def shifted(self, shift: Array) -> tuple[Design, Array]:
        return super().shifted(shift) if self.streamed else (Dense(self.matrix() - shift), shift)

    def _on_all_rows(self, per_row: Array) -> Array:
        if self.rows is None:
            return per_row
        spread = np.zeros((*per_row.shape[:-1], len(self.values)))
        spread[..., self.rows] = per_row
        return spread


def _nearly_centred(values: Array, centre: Array) -> bool:
    """Whether each centre is within a few deviations of 0, by a sample of the rows."""
    sample = values[:: 1 + len(values) // 64] - centre
    return bool((centre**2 <= 16 * np.mean(sample**2, axis=0)).all())
