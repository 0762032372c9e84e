"""Centring and scaling without a copy."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.threads import in_pieces
from riata.data.base import Design

FAR_OFF_CENTRE = 1e4  # a mean this many deviations from 0 would cancel digits in every product


class Scaled(Design):
    """(X - 1 centre') diag(factor), where X is `raw`. A factor of 0 makes a column exactly zero."""

    def __init__(self, raw: Design, centre: Array, factor: Array, balance: Array | None = None) -> None:
        self.raw = raw
        self.centre = centre
        self.factor = factor
        self.balance = balance  # weights under which the columns are known to have mean 0
        self.shape = raw.shape
        self.sparse = raw.sparse
        self.streamed = raw.streamed
        self.threaded = raw.threaded

    @classmethod
    def centred(cls, raw: Design, weights: Array, mean: Array, deviation: Array, scale: Array) -> "Scaled":
        varies = deviation > 0
        far = varies & (np.abs(mean) > FAR_OFF_CENTRE * deviation)
        if far.any():
            raw, shift = raw.shifted(np.where(far, mean, 0.0))
            mean = mean - shift
        return cls(raw, mean, varies / scale, weights)

    @property
    def n_entries(self) -> int:
        return self.raw.n_entries

    def matmul(self, coefs: Array | Sparse) -> Array:
        if not isinstance(coefs, np.ndarray):
            data = coefs.data * self.factor[coefs.indices]
            coefs = sp.csr_array((data, coefs.indices, coefs.indptr), shape=coefs.shape)
        else:
            coefs = coefs * self.factor
        product = self.raw.matmul(coefs)
        product -= np.asarray(coefs @ self.centre)[..., None]
        return product

    def rmatmul(self, residuals: Array) -> Array:
        product = self.raw.rmatmul(residuals)
        product -= residuals.sum(axis=-1, keepdims=True) * self.centre
        product *= self.factor
        return product

    def columns(self, index: Array) -> Array:
        chosen = np.empty((len(index), self.shape[0]))
        self.copy_columns(index, chosen)
        return chosen.T

    def copy_columns(self, index: Array, out: Array) -> None:
        self.raw.copy_columns(index, out)
        centre = self.centre[index, None]
        factor = self.factor[index, None]

        def scale(part: slice) -> None:
            out[part] -= centre[part]
            if (factor != 1).any():
                out[part] *= factor[part]

        in_pieces(scale, len(out), 16 * out.size)

    def sparse_columns(self, index: Array) -> tuple[Sparse, Array]:
        values, shift = self.raw.sparse_columns(index)
        shift = shift + self.centre[index]
        # Centring a column that is mostly stored costs little, and keeps it from mimicking the intercept.
        inside = np.where(2 * np.diff(values.indptr) > self.shape[0], shift, 0.0)
        if inside.any():
            n = self.shape[0]
            means = inside[inside != 0]
            rows = np.tile(np.arange(n), len(means))
            starts = n * np.cumsum([0, *(inside != 0)])
            kind = values.indices.dtype if starts[-1] < 2**31 else np.intp
            values -= sp.csc_array(
                (np.repeat(means, n), rows.astype(kind), starts.astype(kind)), values.shape
            )
        values.data *= np.repeat(self.factor[index], np.diff(values.indptr))
        return values, (shift - inside) * self.factor[index]

    def sums(self, weights: Array) -> Array:
        balanced = self.balance is not None and np.array_equal(weights, self.balance)
        return np.zeros(self.shape[1]) if balanced else self.rmatmul(weights)

    def rmatmul_columns(self, residuals: Array, index: Array) -> Array:
        product = self.raw.rmatmul_columns(residuals, index)
        product -= residuals.sum(axis=1, keepdims=True) * self.centre[index]
        product *= self.factor[index]
        return product

    def product_bounds(self) -> tuple[Array, float] | None:
        if (raw := self.raw.product_bounds()) is None:
            return None
        sizes = raw[0] + 1e-300
        return sizes * self.factor, raw[1] + float((np.abs(self.centre) / sizes).max())

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        factor = self.factor[index]
        raw_centre = self.centre[index] + centre / np.where(factor == 0, np.inf, factor)
        return self.raw.gram(weights, index, raw_centre) * np.outer(factor, factor)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        mean, deviation = self.raw.moments(weights)
        return (mean - self.centre) * self.factor, deviation * self.factor

    def take(self, rows: Array) -> "Scaled":
        return Scaled(self.raw.take(rows), self.centre, self.factor)

    def matrix(self) -> Array | Sparse:
        """Dense if centred. Where `raw` is sparse, use its matrix with `centre` and `factor` instead."""
        return self.columns(np.arange(self.shape[1]))
